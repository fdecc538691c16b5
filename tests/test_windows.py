"""What differs on Windows. `.ci/windows` runs this file there too."""

import os
import subprocess
import sys
import time
import zipfile

import pytest

from hatch_skill_overlay.disk.paths import is_portable
from tests.support import skill_text

on_windows = pytest.mark.skipif(os.name != "nt", reason="only Windows has drives and held files")

LIVE = ".claude/skills/qa/SKILL.md"
REFUSED = [
    *(f"a{sign}b.md" for sign in '<>:"\\|?*\x01'),
    *("nul", "aux.md", "Con.tar.gz", "docs/PRN/a.md", "com1 .txt", "LPT9", "com²", "CONOUT$"),
    *("notes.", "notes ", "docs./a.md", "docs /a.md"),
]


@pytest.mark.parametrize("name", REFUSED)
def test_a_name_that_windows_refuses_is_not_portable(name):
    assert not is_portable(name)


@pytest.mark.parametrize("name", ["auxiliary.md", "a.nul", "com10", ".con", "my aux/é (1).md"])
def test_a_similar_name_is_portable(name):
    assert is_portable(name)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file")
def test_other_systems_keep_an_edit_of_a_file_that_windows_refuses(cli, home):
    home.write(".claude/skills/qa/SKILL.md", skill_text())
    home.write(".claude/skills/qa/aux.md", "Use npm.\n")
    cli("edit", "qa", "--file", "aux.md", "--why", "Ours", "--old", "npm", "--new", "pnpm")
    home.write(".claude/skills/qa/aux.md", "Use npm.\n\nNew.\n")
    cli("apply", "qa", "--upgraded")
    assert home.read(".claude/skills/qa/aux.md") == "Use pnpm.\n\nNew.\n"


@on_windows
@pytest.mark.parametrize("name", ["a:b.md", "z:b.md", "c:docs/b.md"])
def test_an_archive_cannot_name_a_drive_below_a_folder(cli, project, home, name):
    with zipfile.ZipFile(project / "qa.zip", "w") as archive:
        archive.writestr("qa/SKILL.md", skill_text())
        archive.writestr(f"qa/{name}", "Text.\n")
    assert "is not a safe path for a file in an archive" in cli("install", "qa.zip", code=1).stderr
    assert not (home / LIVE).exists()


@pytest.mark.parametrize("text", ["$HOME", "%HOME%", "*.py", "~/notes"])
def test_an_argument_is_kept_as_typed(project, home, text):
    home.write(LIVE, skill_text())
    project.write("a.py", "")
    edit = ["edit", "qa", "--why", "Ours", "--old", "the tests", "--new", text]
    subprocess.run([sys.executable, "-m", "hatch_skill_overlay", *edit], check=True)
    assert f"Run {text}.\n" in home.read(LIVE)


def test_a_path_may_start_with_a_tilde(cli, project, home):
    project.template()
    home.write("work/.claude/skills/qa/SKILL.local.md", "Ask a lynx.\n")
    home.write("source/ship/SKILL.md", skill_text("ship"))
    assert "lynx" in cli("show", "qa", "--workspace", "~/work", "--overlays", "workspace").stdout
    assert "Checked 1 skill" in cli("check", "~/source").stderr
    cli("build", "--out", "~/out")
    assert (home / "out/qa/SKILL.md").is_file()
    cli("install", "~/source")
    assert home.read(".claude/skills/ship/SKILL.md") == skill_text("ship")


@on_windows
@pytest.mark.parametrize("mode", [0o666, 0o444])
def test_a_file_that_stays_open_is_named_and_the_next_run_finishes(cli, home, mode):
    live = home.write(LIVE, skill_text())
    live.chmod(mode)
    home.overlay("Ask a lynx.\n")
    with live.open():
        said = cli("apply", code=1).output
    assert f"~/{LIVE}: error: cannot write this path" in said
    assert "Close the program that has it open" in said
    assert home.read(LIVE) == skill_text()
    assert sorted(os.listdir(live.parent)) == ["SKILL.local.md", "SKILL.md"]
    cli("apply")
    assert "Ask a lynx." in home.read(LIVE)
    assert live.stat().st_mode & 0o777 == mode


@on_windows
def test_a_file_that_is_soon_closed_is_replaced(cli, home, monkeypatch):
    home.overlay("Ask a lynx.\n")
    with home.write(LIVE, skill_text()).open() as held:
        monkeypatch.setattr(time, "sleep", lambda seconds: held.close())
        cli("apply")
    assert "Ask a lynx." in home.read(LIVE)


@on_windows
@pytest.mark.parametrize("held", ["SKILL.md", "guide.md", "old.md"])
def test_an_update_that_an_open_file_stopped_keeps_the_edit(cli, project, home, held):
    project.write("qa/SKILL.md", skill_text())
    project.write("qa/guide.md", "One.\n")
    old = project.write("qa/old.md", "Old.\n")
    cli("install", "./qa")
    cli("edit", "qa", "--why", "Ours", "--old", "Run", "--new", "Skip")
    project.write("qa/SKILL.md", skill_text() + "\nNew.\n")
    project.write("qa/guide.md", "Two.\n")
    old.unlink()
    folder = (home / LIVE).parent
    with (folder / held).open():
        assert f"qa/{held}: error: cannot" in cli("update", code=1).output
    cli("update")
    assert home.read(LIVE).endswith("Skip the tests.\n\nNew.\n")
    assert (folder / "guide.md").read_text() == "Two.\n"
    assert not (folder / "old.md").exists()
