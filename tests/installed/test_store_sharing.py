"""The store: leaving it behind, sharing it among machines, and going back with it."""

import json
import shutil
import sys

import pytest

from hatch_skill_overlay.installed import decide
from tests.installed.installers import V1, WITH_RECORD, WITHOUT_RECORD, Copy, Versions, shape
from tests.support import QA, Folder, skill_text

OVERLAY = ".skill-overlay/overlays/qa/SKILL.local.md"
MANUAL = "---\nset:\n  disable-model-invocation: true\n---\nBe brief.\n"


def outside_the_stores(home):
    found = shape(home.path)
    found.get(".workbuddy", {}).pop("skills-overlays", None)
    return {
        n: each for n, each in found.items() if n not in (".skill-overlay", ".cache", "Library")
    }


@pytest.mark.parametrize("installer", WITH_RECORD + WITHOUT_RECORD, indirect=True)
def test_reverting_all_leaves_no_trace_in_any_skill(installer, cli, edit, home):
    qa = installer.install()
    home.write(".codex/skills/ship/SKILL.md", skill_text("ship"))
    before = outside_the_stores(home)
    home.write(".skill-overlay/overlays/_all/SKILL.local.md", MANUAL)
    edit("links", "anchors", "--file", "references/guide.md")
    cli("apply")
    qa.type("npm", "pnpm")
    cli("apply")
    assert all(word in qa.read() for word in ("pnpm", "Be brief."))
    cli("revert", "--all")
    assert outside_the_stores(home) == before


def test_the_stores_of_two_machines_merge_in_dotfiles(tmp_path, monkeypatch, cli, edit):
    def move_to(machine):
        for name in ("HOME", "USERPROFILE"):
            monkeypatch.setenv(name, str(machine.path))
        return Folder(machine / ".skill-overlay")

    desk, laptop = Folder(tmp_path / "desk"), Folder(tmp_path / "laptop")
    skills = [Versions(each).install() for each in (desk, laptop)]
    first = move_to(desk)
    edit("npm", "pnpm")
    first.commit()
    laptop.git("clone", "-q", str(first.path), ".skill-overlay")
    for qa, change in zip(skills, [("twice", "thrice"), ("every bug", "each fault")], strict=True):
        store = move_to(qa.home)
        cli("apply")
        qa.type(*change)
        cli("apply")
        store.commit()
    store.git("pull", "-q", "--no-rebase", "--no-edit")
    first.git("pull", "-q", str(store.path))
    for qa in skills:
        store = move_to(qa.home)
        cli("apply")
        assert [qa.read().count(each) for each in ("pnpm", "thrice", "each fault")] == [1, 1, 1]
        store.git("add", "-A")
        for name in store.git("ls-files").splitlines():
            assert ".seen" not in name
            assert tmp_path.name not in store.read(name)


@pytest.fixture
def seen_file(home, cli, edit):
    """What this machine saw of a plugin's skill that has an edit."""
    Versions(home).install()
    edit("npm", "pnpm")
    cli("apply")
    [path] = (home / ".skill-overlay/.seen").glob("*.json")
    return path


@pytest.mark.parametrize("damage", [b"", b"\xff\0", b"[]", b'{"version": 1}', b'{"version": 1, "f'])
def test_a_damaged_sighting_costs_no_edit_and_is_made_anew(damage, seen_file, home, cli):
    seen_file.write_bytes(damage)
    cli("apply")
    qa = Versions(home)
    qa.use(1)
    qa.type("console", "log", "references/guide.md")
    cli("apply")
    shutil.rmtree(qa.folder)
    qa.count = 1
    qa.upgrade()
    cli("apply")
    assert ("pnpm" in qa.read(), "the log." in qa.read("references/guide.md")) == (True, True)


def test_a_sighting_from_a_newer_release_is_left_alone(seen_file, home, cli):
    seen_file.write_text(json.dumps({**json.loads(seen_file.read_text()), "version": 99}))
    home.write(OVERLAY, "Be brief.\n")
    before = seen_file.read_bytes(), shape(home / ".claude")
    assert "newer" in cli("apply", code=1).stderr
    assert (seen_file.read_bytes(), shape(home / ".claude")) == before


@pytest.fixture
def release(tmp_path, cli):
    """Install `qa` and `ship` from a repository. The function publishes another `qa`."""
    kit = Folder(tmp_path / "kit")

    def publish(body):
        kit.write("skills/qa/SKILL.md", skill_text(body=body))
        kit.commit()

    kit.write("skills/ship/SKILL.md", skill_text("ship", "Tag it.\n"))
    publish(QA)
    cli("install", kit.path.as_uri())
    return publish


def test_a_rollback_brings_back_the_edits_that_the_version_had(release, cli, edit, home):
    qa, first = Copy(home), edit("port 3000", "port 8080")
    qa.type("each bug", "each fault")
    cli("apply")
    before = qa.read()
    release(QA.replace("Use port 3000.", "Ask the server for its address."))
    cli("update", "--force", code=None)
    cli("edit", "qa", "--redo", first, "--old", "its address", "--new", "its port")
    assert all(words in qa.read() for words in ("its port", "each fault"))
    cli("update", "--rollback")
    assert qa.read() == before
    cli("check", "--strict", qa.folder)


def test_a_rollback_concerns_only_the_skills_that_moved(release, cli, report, edit, home):
    release(QA.replace("3000", "5173"))
    cli("update")
    edit("Tag", "Sign", name="ship")
    before = shape(home / ".claude/skills/ship")
    done = report("update", "--rollback")
    assert ([each["name"] for each in done["skills"]], done["diagnostics"]) == (["qa"], [])
    assert ("3000" in Copy(home).read(), shape(home / ".claude/skills/ship")) == (True, before)


def test_an_update_plans_a_skill_at_most_twice(release, cli, edit, home):
    edit("npm", "pnpm")
    home.write(OVERLAY, "Be brief.\n")
    Copy(home).type("each bug", "each fault")
    release(QA.replace("3000", "5173"))
    planned, original = [], decide.decide.__code__

    def count(frame, event, _):
        if event == "call" and frame.f_code is original:
            planned.append(frame.f_locals["observed"].skill.name)

    # A profiler sees the calls however a module has imported the function.
    sys.setprofile(count)
    try:
        cli("update")
    finally:
        sys.setprofile(None)
    assert all(word in Copy(home).read() for word in ("5173", "pnpm", "each fault", "Be brief."))
    assert 1 <= planned.count("qa") <= 2
    assert planned.count("ship") <= 2


@pytest.mark.parametrize("shipped", [None, "interface:\n  display_name: QA\n"])
def test_an_overlay_makes_a_skill_manual_for_codex_too(shipped, cli, home):
    qa = Folder(home / ".codex/skills/qa")
    qa.write("SKILL.md", V1)
    if shipped:
        qa.write("agents/openai.yaml", shipped)
    before = shape(qa.path)
    overlay = home.write(OVERLAY, MANUAL)
    cli("apply")
    assert "allow_implicit_invocation: false" in qa.read("agents/openai.yaml")
    assert (shipped or "") in qa.read("agents/openai.yaml")
    overlay.unlink()
    cli("apply")
    assert shape(qa.path) == before
