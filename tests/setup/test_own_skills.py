"""The skills in templates/ are sound, ship finished, and every command in them really runs."""

import json
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from hatch_skill_overlay import render_skills
from hatch_skill_overlay.lessons.library import is_meta
from tests.support import skill_text

ROOT = Path(__file__).parents[2]
NAMES = ["adopt-skill", "change-skill", "record-lesson"]
# Commands, and what these runs do not come to.
NO_FIELDS = {"apply", "install", "status", "hint", "own", "reject", "proposal"}
SKILL = ".claude/skills/qa/SKILL.md"


@pytest.fixture
def skills():
    result = render_skills(ROOT, overlays="none")
    assert result.diagnostics == ()
    return {name: skill.text for name, skill in result.skills.items()}


def commands_in(text):
    return re.findall(r"(?:^|`)skill-overlay ([^`\n]+)", text, re.MULTILINE)


def test_each_is_a_meta_skill_with_a_place_for_overlays(skills):
    assert sorted(skills) == NAMES
    for text in skills.values():
        assert is_meta(text)
        assert "<!-- skill-overlay:slot -->" in text


@pytest.mark.parametrize("name", NAMES)
def test_every_command_succeeds_with_no_terminal(name, skills, home, project, cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    home.write(SKILL, skill_text(body="# QA\n\nRun the tests.\n"))
    home.write(".claude/skills/qa/guide.md", "Run the tests.\n")
    project.write("vendor/lint/SKILL.md", skill_text("lint", "```sh\nruff check\n```\n"))
    words = {
        "NAME": "qa",
        "NEW_NAME": "staging",
        "FILE": "guide.md",
        "OLD": "Run",
        "PATH": "vendor/lint",
        "PURPOSE": "Run the linter",
        "WRAPPER": "skills-overlays/local/lint/X.yaml",
        "SCOPE": "shell.exec",
        "TOOL": "shell.exec",
    }
    commands = commands_in(skills[name])
    assert commands
    printed = ""
    for number, command in enumerate(commands):
        words |= {"NEW": f"Run {number}", "TEXT": f"Reset database {number} before each run."}
        if "--capture" in command:
            home.write(SKILL, home.read(SKILL).replace("# QA", "# Quality"))
        if "--mine" in command:
            cli("edit", "qa", "--why", "Ours", "--old", "Report.", "--new", "Report all.")
            home.write(
                SKILL, skill_text(body="# QA\n\nRun the tests.\n\n## More\n\nReport none.\n")
            )
            printed += cli("apply", "--json", code=1).stdout
        if " ID " in command:
            [status] = json.loads(cli("status", "qa", "--json", code=None).stdout)["skills"]
            words["ID"] = status["edits"][-1]["id"]
        if "--upstream" in command:
            home.write(SKILL, skill_text(body="# QA\n\nRun the tests.\n\n## More\n\nReport.\n"))
            cli("apply")
        printed += cli(*(words.get(word, word) for word in shlex.split(command))).stdout
    named = set(re.findall(r"`([a-z_]+)`", skills[name])) - NO_FIELDS
    assert not [field for field in named if f'"{field}"' not in printed]


def test_the_wheel_holds_them_finished_and_without_personal_text(skills, home, tmp_path):
    home.overlay("My secret.\n", "change-skill")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    [wheel] = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        for name, text in skills.items():
            assert archive.read(f"hatch_skill_overlay/skills/{name}/SKILL.md").decode() == text
        assert "hatch_skill_overlay/templates/starter/skill.md.jinja" in archive.namelist()
        assert not [name for name in archive.namelist() if name.endswith(".tmpl")]
