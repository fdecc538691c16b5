"""Tab, as the shell asks for it: through the installed program."""

import json
import os
import shutil
import subprocess
import sysconfig

import pytest

from tests.support import skill_text

PROGRAM = shutil.which("skill-overlay", path=sysconfig.get_path("scripts"))


def offered(line, shell="bash"):
    asked = {
        "_SKILL_OVERLAY_COMPLETE": f"{shell}_complete",
        "COMP_WORDS": f"skill-overlay {line}",
        "COMP_CWORD": str(len(line.split(" "))),
    }
    done = subprocess.run([PROGRAM], env=os.environ | asked, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    return (
        lines[1::3] if shell == "zsh" else [each.removeprefix("plain,") for each in lines if each]
    )


@pytest.fixture(autouse=True)
def _skills(home, project):
    project.template("deploy")
    home.write(".claude/skills/qa/SKILL.md", skill_text("qa"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("re", ["revert"]),
        ("build --in", ["--in-place"]),
        ("build ", ["deploy"]),
        ("apply ", ["qa"]),
        ("show ", ["deploy", "qa"]),
        ("note --skill d", ["deploy"]),
        ("build --host co", ["codebuddy", "codex", "copilot"]),
        ("install sk", ["file,sk"]),
    ],
)
def test_it_offers_what_fits_there(line, words):
    assert offered(line) == words


def test_it_offers_the_edits_of_the_named_skill(cli):
    edit = cli("edit", "qa", "--why", "Ours", "--old", "tests", "--new", "suite", "--json")
    assert offered("revert qa ") == [json.loads(edit.stdout)["id"]]


def test_bash_gets_a_plugins_skill_without_the_colon(cli, home):
    home.write("kit/skills/plan/SKILL.md", skill_text("plan"))
    plugins = {"acme@market": [{"scope": "user", "installPath": str(home / "kit")}]}
    home.write(".claude/plugins/installed_plugins.json", json.dumps({"plugins": plugins}))
    assert offered("status a", "zsh") == ["acme:plan"]
    [word] = offered("status a")
    assert ":" not in word
    assert "acme:plan" in cli("status", word).stdout


def test_a_name_that_the_shell_would_act_on_is_left_out(project):
    project.write(".claude/skills/a;b/SKILL.md", skill_text("ab"))
    assert offered("status ") == ["qa"]


def test_broken_settings_leave_the_prompt_alone(project):
    project.write("skill-overlay.toml", "source = [")
    assert offered("build ") == []
    assert offered("status ") == ["qa"]
