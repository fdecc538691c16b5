"""What differs on Windows. `.ci/windows` runs this file there too."""

import os

import pytest

from hatch_skill_overlay.disk.paths import is_portable
from tests.support import skill_text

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
    cli("apply")
    assert home.read(".claude/skills/qa/aux.md") == "Use pnpm.\n\nNew.\n"
