import errno
import json
import os
import shutil
import subprocess
import sys
from itertools import count

import pytest

from hatch_skill_overlay.installed.installers import INSTALL_RECORD
from tests.support import LARGE, Folder, needs_modes, needs_symlinks, skill_text

NEWER = skill_text(body="# QA\n\nWarm up.\n\nRun the tests.\n\nReport the faults.\n")


def test_a_first_install_writes_the_files_and_a_record_with_no_local_path(
    install, source, project, tmp_path
):
    skill = install("--scope", "workspace")
    files = Folder(project / ".claude/skills/qa").contents()
    record = json.loads(files.pop(INSTALL_RECORD))
    assert files == Folder(source / "qa").contents()
    assert (skill["action"], skill["origin"]) == ("installed", "marketplace")
    assert (record["format"], record["version"]) == (1, skill["version"])
    assert set(record["files"]) == set(files)
    assert not any(tmp_path.name.encode() in data for data in project.contents().values())


def test_an_identical_install_touches_no_file(install, edit, live, home):
    live.write("SKILL.local.md", "Be brief.\n")
    install()
    edit("Run the tests.", "Run pytest.")

    def times():
        return {n: (home / n).stat().st_mtime_ns for n in home.contents() if ".lock" not in n}

    before = times()
    assert install()["action"] == "unchanged"
    assert times() == before


def test_the_same_files_by_another_way_are_no_upgrade(install, source):
    install()
    assert install(path=source / "qa")["action"] == "unchanged"


def test_an_installed_skill_is_not_its_own_source(install, refusal, live):
    install()
    assert refusal(path=live.path) == ["install.source"]


def test_an_upgrade_keeps_what_is_yours_and_drops_what_upstream_did(install, edit, source, live):
    source.write("qa/old/notes.md", "Old.\n")
    first = install()
    edit("Run the tests.", "Run pytest.")
    edit("Then ask.", "Then ask Ops.", "--file", "guide.md")
    live.write("SKILL.local.md", "Be brief.\n")
    live.write("mine.txt", "Mine.\n")
    source.write("qa/SKILL.md", NEWER)
    source.write("qa/guide.md", "Read the whole log first.\n\nThen ask.\n")
    shutil.rmtree(source / "qa/old")
    skill = install()
    assert (skill["action"], skill["previous_version"]) == ("upgraded", first["version"])
    assert [each["status"] for each in skill["edits"]] == ["APPLIED", "APPLIED"]
    assert all(text in live.read("SKILL.md") for text in ("Warm up", "Run pytest", "Be brief"))
    assert live.read("guide.md") == "Read the whole log first.\n\nThen ask Ops.\n"
    assert live.read("mine.txt") == "Mine.\n"
    assert not (live / "old").exists()


def test_an_overlay_that_you_deleted_does_not_return_with_an_upgrade(install, source, live):
    overlay = live.write("SKILL.local.md", "Be brief.\n")
    install()
    overlay.unlink()
    source.write("qa/SKILL.md", NEWER)
    install()
    assert (live.read("SKILL.md"), overlay.exists()) == (NEWER, False)


def test_a_dry_run_foresees_a_conflict_and_writes_nothing(install, edit, source, home, live):
    assert (install("--dry-run")["action"], home.contents()) == ("installed", {})
    install()
    edit("Run the tests.", "Run the checks.")
    source.write("qa/SKILL.md", NEWER.replace("the tests", "the linters"))
    before = home.contents()
    foreseen = install("--dry-run", code=1)["edits"]
    assert home.contents() == before
    assert foreseen[0]["status"] == "CONFLICT"
    assert install("--force", code=1)["edits"] == foreseen
    assert "the linters" in live.read("SKILL.md")


@pytest.mark.parametrize("flags", [(), ("--force",)])
def test_somebody_elses_skill_is_never_replaced(refusal, live, home, flags):
    live.write("SKILL.md", skill_text(body="My own.\n"))
    before = home.contents()
    assert refusal(*flags) == ["install.taken"]
    assert home.contents() == before


@pytest.mark.parametrize("name", ["SKILL.md", "guide.md"])
@pytest.mark.parametrize("overlay", ["", "Be brief.\n"])
def test_a_large_change_by_hand_goes_only_by_force_and_is_saved(
    install, refusal, live, name, overlay
):
    live.write("SKILL.local.md", overlay)
    install()
    written = live.read(name)
    live.write(name, written + "By hand.\n" + LARGE)
    assert refusal() == ["install.edited"]
    assert "By hand." in live.read(name)
    [copy] = install("--force")["saved"]
    assert live.read(copy) == written + "By hand.\n" + LARGE
    assert live.read(name) == written


def test_a_change_by_hand_can_be_recorded_as_the_hint_says(install, cli, source, live):
    install()
    live.write("SKILL.md", live.read("SKILL.md").replace("the faults", "the bugs"))
    cli("edit", "qa", "--capture", "--why", "Our word")
    source.write("qa/SKILL.md", NEWER)
    install()
    assert all(text in live.read("SKILL.md") for text in ("Warm up", "the bugs"))


def test_a_change_by_hand_under_a_later_overlay_is_kept(install, source, cli, live):
    install()
    live.write("SKILL.md", live.read("SKILL.md") + "By hand.\n")
    live.write("SKILL.local.md", "Be brief.\n")
    cli("apply")
    source.write("qa/SKILL.md", NEWER)
    install()
    assert [live.read("SKILL.md").count(each) for each in ("Warm up", "By hand.")] == [1, 1]


def test_your_file_is_not_replaced_by_a_new_one_of_its_name(install, refusal, source, live):
    install()
    live.write("notes.md", "Mine.\n")
    source.write("qa/notes.md", "Theirs.\n")
    assert (refusal(), live.read("notes.md")) == (["install.taken"], "Mine.\n")


def test_a_checkout_with_other_line_ends_is_no_change(install, live):
    install()
    live.write("guide.md", live.read("guide.md").replace("\n", "\r\n"))
    assert install()["action"] == "unchanged"


@needs_symlinks
@pytest.mark.parametrize("name", [".", "refs", "guide.md"])
def test_nothing_is_written_through_a_link(install, refusal, source, live, tmp_path, name):
    source.write("qa/refs/a.md", "One.\n")
    install()
    checkout = Folder(tmp_path / "checkout")
    (live / name).rename(checkout / "moved")
    (live / name).symlink_to(checkout / "moved")
    source.write("qa/refs/a.md", "Two.\n")
    before = checkout.contents()
    assert refusal("--force") == ["install.taken"]
    assert checkout.contents() == before


@needs_symlinks
def test_a_link_to_another_agents_copy_is_the_same_skill(install, source, home):
    install("--host", "codex")
    Folder(home / ".claude/skills")
    (home / ".claude/skills/qa").symlink_to(home / ".agents/skills/qa")
    source.write("qa/SKILL.md", NEWER)
    assert install()["action"] == "upgraded"
    assert home.read(".agents/skills/qa/SKILL.md") == NEWER


@needs_modes
def test_a_new_executable_bit_is_an_upgrade(install, source, live):
    install()
    (source / "qa/guide.md").chmod(0o4777)
    assert install()["action"] == "upgraded"
    assert (live / "guide.md").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"files": {"../other/SKILL.md": "0"}}, "store.damaged"),
        ({"files": {"SKILL.local.md": "0"}}, "store.damaged"),
        ({"files": []}, "store.damaged"),
        ({"format": 2}, "format.newer"),
    ],
)
def test_a_record_that_cannot_be_trusted_stops_the_install(
    install, refusal, live, change, expected
):
    install()
    live.write(INSTALL_RECORD, json.dumps(json.loads(live.read(INSTALL_RECORD)) | change))
    assert refusal("--force") == [expected]


def test_a_full_disk_leaves_the_old_skill_whole(install, refusal, source, live, monkeypatch):
    install()
    before = live.read("SKILL.md"), live.read("guide.md")
    source.write("qa/SKILL.md", NEWER)
    (source / "qa/guide.md").unlink()
    syncs = count()

    def sync(descriptor):
        if next(syncs):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        assert refusal() == ["file.inaccessible"]
    assert (live.read("SKILL.md"), live.read("guide.md")) == before
    assert install()["action"] == "upgraded"


class Killed(BaseException):
    pass


def killed_at(step, action, monkeypatch):
    """Run until that write, and let none follow, so that nothing is cleaned up either."""
    steps = count()

    def dying(function):
        def call(path, *arguments, **options):
            if not str(path).endswith(".lock") and next(steps) >= step:
                raise Killed
            return function(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, dying(getattr(os, name)))
        try:
            action()
        except Killed:
            return True
    return False


@pytest.mark.parametrize("is_upgrade", [False, True])
def test_after_a_kill_at_any_write_the_next_install_ends_right(
    install, edit, source, live, home, tmp_path, monkeypatch, is_upgrade
):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    live.write("SKILL.local.md", "Be brief.\n")
    if is_upgrade:
        for name in ("gone/deep/a.md", "was-file", "was-folder/deep/a.md"):
            source.write(f"qa/{name}", "Old.\n")
        install()
        edit("Run the tests.", "Run pytest.")
        edit("Then ask.", "Then ask Ops.", "--file", "guide.md")
        shutil.rmtree(source / "qa")
    source.write("qa/SKILL.md", NEWER)
    source.write("qa/guide.md", "Read the whole log first.\n\nThen ask.\n")
    source.write("qa/was-file/a.md", "New.\n")
    source.write("qa/was-folder", "New.\n")
    shutil.copytree(home.path, tmp_path / "start")
    install()
    expected = live.contents(), sorted(live.path.rglob("*"))
    for step in count():
        shutil.rmtree(home.path)
        shutil.copytree(tmp_path / "start", home.path)
        if not killed_at(step, install, monkeypatch):
            break
        install()
        assert (live.contents(), sorted(live.path.rglob("*"))) == expected, step
    assert step > 5


def test_eight_installs_at_once_make_one(source, live, project):
    live.write("SKILL.local.md", "Be brief.\n")
    command = [sys.executable, "-m", "hatch_skill_overlay", "install", source.path, "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(8)]
    actions = [json.loads(run.communicate()[0])["skills"][0]["action"] for run in runs]
    assert sorted(actions) == ["installed", *["unchanged"] * 7]
    assert live.read("SKILL.md").count("Be brief.") == 1
