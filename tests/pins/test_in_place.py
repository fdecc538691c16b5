"""An installed skill, bounded where it is."""

import pytest
import yaml

from tests.pins.support import DIGEST, STALE, ids, skill
from tests.support import needs_symlinks

LIVE = ".claude/skills/digest/SKILL.md"
LOCAL = "skills-overlays/local/digest/X.yaml"


def blocked(folder):
    return yaml.safe_load(folder.read(LIVE).split("---")[1]).get("disallowed-tools", [])


@pytest.fixture(params=["home", "project"])
def bounded(request, cli):
    folder = request.getfixturevalue(request.param)
    folder.write(LIVE, DIGEST)
    cli("wrap", "digest")
    before = folder.contents()
    assert "pending" in cli("install", LOCAL, "--dry-run").stdout
    assert folder.contents() == before
    cli("install", LOCAL)
    return folder


def test_it_is_a_layer_that_shows_and_is_no_drift(cli, report, bounded):
    assert "Bash" in blocked(bounded)
    result = report("status")
    assert (result["skills"][0]["state"], result["skills"][0]["grant"]) == (
        "current",
        "local/digest",
    )
    assert (result["wrapped"][0]["state"], ids(result)) == ("pinned", [])
    assert "adds to the key 'disallowed-tools'" in cli("show", "digest", "--blame").stdout
    before = bounded.contents()
    cli("install", LOCAL)
    assert "up to date" in cli("wrap", LOCAL, "--repin").stderr
    assert bounded.contents() == before


def test_it_survives_an_upgrade_which_is_drift(cli, report, bounded):
    bounded.write(LIVE, skill("Read, Bash", keys="disallowed-tools: [Task]\n"))
    cli("apply")
    assert blocked(bounded)[0] == "Task"
    assert "Bash" in blocked(bounded)
    [found] = report("check")["diagnostics"]
    assert (found["id"], "upstream changed" in found["message"]) == (STALE, True)
    assert ids(report("install", LOCAL, code=1)) == [STALE]
    cli("wrap", LOCAL, "--repin")
    assert ids(report("status")) == []


def test_it_survives_our_own_upgrade(cli, project, home):
    cli("install", project.write("src/digest/SKILL.md", DIGEST))
    cli("wrap", "digest")
    cli("install", LOCAL)
    cli("install", project.write("src/digest/SKILL.md", DIGEST + "More.\n"))
    assert "More." in home.read(LIVE)
    assert "Bash" in blocked(home)


def test_revert_takes_it_out(cli, report, bounded):
    cli("revert", "digest")
    cli("apply")
    assert bounded.read(LIVE) == DIGEST
    assert ids(report("status")) == []


def test_the_grant_can_come_out_alone_and_go_in_again(cli, bounded):
    cli("edit", "digest", "--why", "Ours", "--old", "brief", "--new", "short")
    assert "Reverted grant: local/digest" in cli("revert", "digest", "grant").stdout
    assert (blocked(bounded), "short" in bounded.read(LIVE)) == ([], True)
    assert "already" in cli("revert", "digest", "grant").stderr
    cli("wrap", LOCAL, "--repin")
    cli("install", LOCAL)
    assert "Bash" in blocked(bounded)


def test_move_says_that_the_grant_stays_behind(report, bounded):
    bounded.write(".claude/skills/news/SKILL.md", DIGEST.replace("digest", "news"))
    bounded.overlay("Use bullets.\n", "digest")
    assert "move.left-behind" in ids(report("move", "digest", "news"))


def test_no_overlay_unblocks_a_tool(cli, report, bounded, project):
    bounded.overlay("---\nset:\n  disallowed-tools: [Task]\n---\n", "digest")
    cli("apply")
    assert {"Task", "Bash"} < set(blocked(bounded))
    if bounded is project:
        assert "your own layers changed" in report("wrap", LOCAL, code=1)["blockers"][0]


def test_a_change_by_hand_is_captured_without_the_grant(cli, report, bounded):
    bounded.write(LIVE, bounded.read(LIVE).replace("brief", "short"))
    assert "an edit by hand" in report("wrap", LOCAL, code=1)["blockers"][0]
    assert "disallowed" not in cli("edit", "digest", "--capture", "--why", "Ours").stdout
    assert "Bash" in blocked(bounded)


def test_a_new_grant_replaces_the_layer(cli, report, bounded):
    cli("wrap", LOCAL, "--grant", "shell.exec", "--why", "It runs jq")
    assert ids(report("status")) == ["wrap.outdated"]
    assert report("install", LOCAL)["enforced"] == []
    assert (bounded.read(LIVE), ids(report("status"))) == (DIGEST, [])


def test_a_lost_copy_of_the_grant_blocks_until_it_is_installed_again(cli, report, bounded):
    [copy] = bounded.path.glob(".skill-overlay/digest/_copies/*/X.yaml.copy")
    copy.unlink()
    assert "store.damaged" in ids(report("apply", code=1))
    assert "Bash" in blocked(bounded)
    cli("install", LOCAL)
    assert ids(report("status")) == []


@needs_symlinks
def test_a_linked_file_is_replaced_and_its_checkout_left_alone(cli, report, home):
    source = home.write("checkout/digest/SKILL.md", DIGEST)
    (home / LIVE).parent.mkdir(parents=True)
    (home / LIVE).symlink_to(source)
    cli("install", report("wrap", "digest")["overlay_path"])
    assert "Bash" in blocked(home)
    assert (source.read_text(), ids(report("status"))) == (DIGEST, [])
