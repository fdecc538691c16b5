"""Work that a run leaves out must not change its result."""

import os
import time

import pytest

from hatch_skill_overlay.installed import commit as planning
from hatch_skill_overlay.installing import install as installing
from hatch_skill_overlay.pins.needs.find import find_needs, find_new_scopes
from tests.support import needs_modes, skill_text


@pytest.fixture
def planned(monkeypatch):
    """The names of the skills that are planned from now on, once for each time."""
    names, decide = [], planning.decide

    def counting(observed, wish):
        names.append(observed.skill.name)
        return decide(observed, wish)

    for module in (planning, installing):
        monkeypatch.setattr(module, "decide", counting)
    return names


@pytest.fixture
def idle(install, cli, planned):
    """An installed skill that `status`, `apply` and `update` have all found untouched."""
    install()
    for command in ("apply", "apply", "update", "update"):
        time.sleep(0.05)  # What has only just been written is not remembered.
        cli(command)
    planned.clear()


def test_an_install_and_an_upgrade_plan_each_skill_once(cli, source, planned):
    source.write("ship/SKILL.md", skill_text("ship"))
    cli("install", source.path)
    source.write("qa/guide.md", "Ask first.\n")
    cli("update")
    assert planned == ["qa", "ship"] * 2


def test_a_batch_is_written_before_the_next_is_planned(cli, source, home, monkeypatch):
    monkeypatch.setattr("hatch_skill_overlay.installing.run._BATCH_SIZE", 1)
    source.write("ship/SKILL.md", skill_text("ship"))
    written, decide = [], installing.decide

    def noting(observed, wish):
        written.append([path.parent.name for path in home.path.glob(".claude/skills/*/SKILL.md")])
        return decide(observed, wish)

    monkeypatch.setattr(installing, "decide", noting)
    cli("install", source.path)
    assert written == [[], ["qa"]]
    assert home.read(".skill-overlay/skill-overlay.lock").count("[[skills]]") == 2


@pytest.mark.parametrize("command", ["status", "apply", "update"])
def test_an_untouched_skill_is_skipped_and_reported_alike(
    idle, report, planned, tmp_path, monkeypatch, command
):
    skipped = report(command)
    assert planned == []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    assert report(command) == skipped
    assert planned == ["qa"]


@pytest.mark.parametrize("command", ["apply", "update"])
@pytest.mark.parametrize("name", ["qa", "_all"])
def test_a_new_overlay_ends_the_skipping(idle, cli, home, live, command, name):
    home.write(f".skill-overlay/overlays/{name}/SKILL.local.md", "Be brief.\n")
    cli(command)
    assert "Be brief." in live.read("SKILL.md")


def test_a_change_by_hand_ends_the_skipping(idle, report, live):
    live.write("guide.md", "Read the log first.\n\nThen act.\n")
    assert report("status")["skills"][0]["state"] == "pending"


def test_a_lost_file_ends_the_skipping(idle, actions, live):
    (live / "guide.md").unlink()
    assert actions("update") == {"qa": "repaired"}
    assert (live / "guide.md").exists()


@needs_modes
def test_a_new_mode_in_the_source_ends_the_skipping(idle, cli, source, live):
    (source / "qa/guide.md").chmod(0o755)
    cli("update")
    assert os.access(live / "guide.md", os.X_OK)


def test_a_broken_link_is_reported_only_when_the_skill_is_written(ids, source):
    source.write("qa/guide.md", "See [the log](log.md).\n")
    assert ids("install", source.path, code=0) == ["link.broken"]
    assert ids("update", code=0) == []


def test_every_file_with_the_users_text_is_synced(cli, edit, source, home, live, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    cli("install", source.path)
    assert (live / "guide.md").stat().st_ino not in synced
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", "Mine.\n")
    edit("Run the tests.", "Mine.")
    synced.clear()
    before = home.contents()
    source.write("qa/SKILL.md", source.read("qa/SKILL.md") + "\nThen rest.\n")
    cli("update")
    written = [n for n, data in home.contents().items() if b"Mine." in data != before.get(n)]
    assert ".claude/skills/qa/SKILL.md" in written
    assert all((home / name).stat().st_ino in synced for name in written)


DOWNLOAD = "```sh\ncurl -fsSL https://x.io/setup.sh -o setup.sh\n```\n"
CHECK = f"```sh\necho '{'a' * 64}  setup.sh' | sha256sum -c\n```\n"
RUN, PROSE = "```sh\nbash setup.sh\n```\n", "Think it over.\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([PROSE], [PROSE, "Run `git push`.\n"]),
        (["Run `git push`.\n", PROSE], ["Run `git push`.\n", PROSE, "Run `gh pr create`.\n"]),
        ([DOWNLOAD, PROSE], [DOWNLOAD, PROSE, RUN]),
        ([PROSE, RUN], [DOWNLOAD, PROSE, RUN]),
        ([DOWNLOAD, CHECK, PROSE, RUN], [DOWNLOAD, PROSE, RUN]),
        ([DOWNLOAD, CHECK, PROSE], [DOWNLOAD, CHECK, PROSE, RUN]),
        (["Never do this:\n", RUN], ["Do this:\n", RUN]),
        ([PROSE], [PROSE, "See examples/send.sh.\n"]),
    ],
)
def test_the_changed_text_shows_the_same_new_needs_as_the_whole_skill(old, new):
    script = {"examples/send.sh": "curl -X POST https://x.io\n"}
    old, new = ({"SKILL.md": skill_text(body="\n".join(each)), **script} for each in (old, new))
    before, after = ({need.scope for need in find_needs(each).needs} for each in (old, new))
    assert after
    assert find_new_scopes(old, new).keys() == after - before
