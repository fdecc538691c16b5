"""Stop a run at each of its writes, and run many at once."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hatch_skill_overlay.cli.main import cli as command
from tests.faults import Fault
from tests.installed.installers import (
    GUIDE_2,
    V2,
    ClaudePlugin,
    Gstack,
    LinkedFolder,
    NpxSkills,
    shape,
)
from tests.support import Folder, needs_symlinks

pytestmark = needs_symlinks

GUIDE = "references/guide.md"
OVERLAY = "SKILL.local.md"
TONE = "## Tone\n\nBe brief.\n"
EDIT = ("edit", "qa", "--why", "Ours", "--old", "twice.\n", "--new", "twice.\n- Rest.\n")


def first_edit(qa, cli, edit):
    Folder(qa.home / ".skill-overlay/overlays/qa").write(OVERLAY, TONE)
    return EDIT


def apply_after_an_upgrade(qa, cli, edit):
    edit("3000", "8080")
    edit("the links", "the anchors", "--file", GUIDE)
    qa.write(TONE, OVERLAY)
    cli("apply")
    qa.upgrade()
    return ("apply",)


def capture(qa, cli, edit):
    edit("3000", "8080")
    qa.write(qa.read().replace("npm", "pnpm"))
    return ("edit", "qa", "--why", "Ours", "--capture")


def revert(qa, cli, edit):
    edit("3000", "8080")
    edit("the links", "the anchors", "--file", GUIDE)
    qa.write(TONE, OVERLAY)
    cli("apply")
    return ("revert", "qa")


def revert_one(qa, cli, edit):
    return ("revert", "qa", edit("the links", "the anchors", "--file", GUIDE))


def what_the_agent_reads(qa):
    return [qa.read(name) if (qa.folder / name).exists() else None for name in ("SKILL.md", GUIDE)]


def litter(home):
    return [path for path in home.path.rglob(".*") if re.search("-(tmp|new|old)$", path.name)]


def reasons(home):
    """Those of the edits in the ledger, so that one recorded twice shows."""
    rows = [row for path in home.path.rglob("ledger.md") for row in path.read_text().splitlines()]
    why = (row.split(" | ")[5] for row in rows if row.startswith("| edit |"))
    # After a kill, `apply` may take a change by hand before `edit` gives it its reason.
    return [each.replace("changed by hand", "Ours") for each in why]


def stop_at_each_write(kind, qa, arguments, cli, home, tmp_path, may_vanish=False):
    start = shutil.copytree(home.path, tmp_path / "start", symlinks=True)
    old, checkout = what_the_agent_reads(qa), Folder(qa.checkout).contents()
    store = Folder(home / ".skill-overlay").contents()
    history = {name: data for name, data in store.items() if not name.startswith(".")}
    cli(*arguments)
    new, end = what_the_agent_reads(qa), (shape(qa.folder), reasons(home))
    assert new != old

    seen = []
    for writes in range(200):
        shutil.rmtree(home.path)
        shutil.copytree(start, home.path, symlinks=True)
        fault, result = Fault(kind, writes), None
        with fault.striking():
            result = CliRunner().invoke(command, arguments, catch_exceptions=False)
        if not fault.has_struck:
            break
        if kind == "full disk":
            assert result.exit_code == 1, result.output
            assert "No space left on device" in result.stderr
        if (state := shape(home.path)) in seen:
            continue
        seen.append(state)

        for now, *whole in zip(what_the_agent_reads(qa), old, new, strict=True):
            assert now in whole or (may_vanish and now is None), writes
        assert Folder(qa.checkout).contents() == checkout
        for name, data in history.items():
            assert (home / ".skill-overlay" / name).read_bytes().startswith(data)

        if "--capture" in arguments:
            # Recorded or not, the change by hand must outlast a plain `apply`.
            CliRunner().invoke(command, ["apply"], catch_exceptions=False)
            assert "pnpm" in qa.read(), writes
        is_done = what_the_agent_reads(qa) == new and arguments[0] == "edit"
        cli(*(["apply"] if is_done else arguments))
        assert (shape(qa.folder), reasons(home)) == end, writes
        assert litter(home) == [], writes
    assert not fault.has_struck
    assert len(seen) > 1


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.mark.parametrize(
    ("kind", "installer"),
    [
        *(("kill", each) for each in (Gstack, LinkedFolder, NpxSkills, ClaudePlugin)),
        *(("full disk", each) for each in (LinkedFolder, NpxSkills)),
    ],
)
@pytest.mark.parametrize("story", [first_edit, apply_after_an_upgrade, capture, revert])
def test_a_run_stopped_at_any_write_loses_nothing_and_the_next_finishes(
    story, installer, kind, cli, edit, home, tmp_path
):
    qa = installer(home).install()
    stop_at_each_write(kind, qa, story(qa, cli, edit), cli, home, tmp_path)


@pytest.mark.parametrize("story", [first_edit, revert_one])
def test_where_names_cannot_be_swapped_a_skill_lost_between_two_renames_returns(
    story, cli, edit, home, tmp_path, monkeypatch
):
    monkeypatch.setattr("hatch_skill_overlay.disk.commit.exchange", lambda one, other: False)
    qa = LinkedFolder(home).install()
    stop_at_each_write("kill", qa, story(qa, cli, edit), cli, home, tmp_path, may_vanish=True)


def test_a_file_that_changes_while_the_record_is_saved_is_not_overwritten(
    qa, cli, edit, monkeypatch
):
    edit("3000", "8080")
    qa.upgrade()
    newest, real = V2 + "Newest.\n", os.replace

    def replace(source, target):
        real(source, target)
        if Path(target).name == "ledger.md":
            qa.write(newest)

    monkeypatch.setattr(os, "replace", replace)
    assert "[installed.unverified]" in cli("apply", code=1).stderr
    assert qa.read() == newest


def test_a_file_that_changes_just_after_it_was_written_is_not_reported_as_applied(
    qa, cli, edit, monkeypatch
):
    edit("3000", "8080")
    qa.upgrade()
    real = os.replace

    def replace(source, target):
        real(source, target)
        if Path(target).name == "SKILL.md":
            qa.write(V2)

    monkeypatch.setattr(os, "replace", replace)
    assert "[installed.unverified]" in cli("apply", code=1).stderr


@pytest.mark.parametrize("installer", [LinkedFolder, NpxSkills])
def test_eight_runs_at_once_keep_every_edit(installer, cli, home):
    qa = installer(home).install(V2, GUIDE_2)
    home.write(f".skill-overlay/overlays/qa/{OVERLAY}", TONE)
    checkout = Folder(qa.checkout).contents()
    changes = [
        ("SKILL.md", "3000", "8080"),
        ("SKILL.md", "every bug", "each defect"),
        ("SKILL.md", "home page", "front door"),
        (GUIDE, "the links", "the anchors"),
        (GUIDE, "login", "sign-up"),
    ]
    runs = [
        ["edit", "qa", "--why", new, "--file", file, "--old", old, "--new", new]
        for file, old, new in changes
    ]
    # Each says when its imports are done and then waits, so that all really start together.
    script = (
        "import sys; from hatch_skill_overlay.cli import apply, edit, main; "
        "print(flush=True); sys.stdin.read(); main.main()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    processes = [
        subprocess.Popen([sys.executable, "-c", script, *arguments], **pipes)
        for arguments in [*runs, ["apply"], ["apply"], ["apply", "qa"]]
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            said = process.stdout.read().decode()
        assert process.returncode == 0, said

    assert [qa.read(file).count(new) for file, _, new in changes] == [1] * 5
    assert qa.read().count("Be brief.") == 1
    [skill] = json.loads(cli("status", "--json").stdout)["skills"]
    assert (skill["state"], len(skill["edits"]), litter(home)) == ("current", 5, [])
    assert Folder(qa.checkout).contents() == checkout
