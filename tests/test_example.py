"""The example project, as each mix of overlays generates it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hatch_skill_overlay import render_skills

EXAMPLE = Path(__file__).parent.parent / "example-project"


@pytest.fixture(autouse=True)
def example(project):
    outputs = shutil.ignore_patterns("build", "dist", "__pycache__")
    shutil.copytree(EXAMPLE, project.path, ignore=outputs, dirs_exist_ok=True)


@pytest.fixture
def workspace_overlays(project):
    return project / ".claude"


@pytest.fixture(autouse=True)
def personal_overlays(home):
    return shutil.copytree(EXAMPLE / "sample-home/.skill-overlay", home / ".skill-overlay")


def generated():
    result = render_skills(allow_commands=True)
    assert result.ok, result.diagnostics
    return {name: skill.text for name, skill in result.skills.items()}


def test_the_skills_with_no_overlays(workspace_overlays, personal_overlays, snapshot):
    shutil.rmtree(workspace_overlays)
    shutil.rmtree(personal_overlays)
    assert generated() == snapshot


def test_the_skills_with_only_personal_overlays(workspace_overlays, snapshot):
    shutil.rmtree(workspace_overlays)
    assert generated() == snapshot


def test_the_skills_with_only_workspace_overlays(personal_overlays, snapshot):
    shutil.rmtree(personal_overlays)
    assert generated() == snapshot


def test_the_skills_with_both_kinds_of_overlay(snapshot):
    assert generated() == snapshot


def test_the_workspace_overrides_one_personal_section_and_the_other_stays():
    qa = generated()["qa"]
    assert "--last-failed" not in qa
    assert qa.index("Put failures first") < qa.index("make test")


def test_the_example_passes_a_strict_check(cli):
    cli("check", "--strict", "--allow-commands")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no executable bit")
def test_the_built_qa_script_lists_the_changed_files(cli, project):
    cli("build", "qa")
    project.commit()
    project.write("README.md", "Changed.\n")
    project.write("new.txt", "New.\n")

    script = project / "build/skills/qa/scripts/changed-files.sh"
    listed = subprocess.check_output([script, "HEAD"], text=True)

    assert listed.split() == ["README.md", "new.txt"]


def test_the_tests_of_the_example_pass_until_the_program_changes(project):
    run = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

    program = project.read("team_skills/__main__.py")
    project.write("team_skills/__main__.py", program.replace("SHOP-12", "WEB-7"))
    run = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert "2 failed" in run.stdout
    assert "test_skill[branch-claude]" in run.stdout
