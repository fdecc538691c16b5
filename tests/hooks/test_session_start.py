import json
import shutil
import subprocess
import sys

import pytest

from hatch_skill_overlay.disk.commit import locked
from hatch_skill_overlay.hooks import session_start as hook_module
from hatch_skill_overlay.hooks.session_start import run_hook
from tests.support import Folder, skill_text

SKILL = ".claude/skills/qa/SKILL.md"
RELOAD = {"hookSpecificOutput": {"hookEventName": "SessionStart", "reloadSkills": True}}
UPGRADED = skill_text(body="# QA\n\nRun the tests.\n\nThen report.\n")


@pytest.fixture
def hook(cli):
    def run():
        result = cli("apply", "--hook")
        assert result.stderr == ""
        assert result.stdout.count("\n") <= 1
        return json.loads(result.stdout) if result.stdout else None

    return run


def test_it_asks_for_a_reload_after_an_upgrade_and_is_silent_otherwise(home, cli, hook):
    assert hook() is None
    assert home.contents() == {}
    home.write(SKILL, skill_text())
    home.overlay("Use staging.\n")
    cli("apply")
    assert hook() is None
    home.write(SKILL, UPGRADED)
    assert hook() == RELOAD
    assert "Use staging." in home.read(SKILL)
    assert hook() is None


def test_a_workspace_is_left_alone_until_this_user_applies_there(project, cli, hook):
    project.write(SKILL, skill_text())
    project.overlay("Use staging.\n")
    before = project.contents()
    assert list(hook()) == ["systemMessage"]
    cli("apply", "--dry-run")
    hook()
    assert project.contents() == before
    cli("apply")
    project.write(SKILL, UPGRADED)
    assert hook() == RELOAD
    assert "Use staging." in project.read(SKILL)


def test_trust_does_not_travel_with_a_copy_of_the_workspace(project, cli, hook, monkeypatch):
    project.write(SKILL, skill_text())
    cli("edit", "qa", "--why", "Ours", "--old", "the tests", "--new", "all tests")
    project.write(SKILL, UPGRADED)
    clone = shutil.copytree(project.path, project.path.with_name("clone"))
    assert hook() == RELOAD
    monkeypatch.chdir(clone)
    assert "hookSpecificOutput" not in hook()
    assert (clone / SKILL).read_text() == UPGRADED


def test_an_apply_that_finds_all_in_place_counts_too(home, project, cli, hook):
    project.write(SKILL, skill_text())
    cli("apply")
    assert not (home / ".skill-overlay/.trust").exists()
    project.overlay("Use staging.\n")
    cli("apply")
    shutil.rmtree(home / ".skill-overlay")
    cli("apply")
    project.write(SKILL, UPGRADED)
    assert hook() == RELOAD


def test_a_strangers_overlay_does_not_reach_a_personal_skill(home, project, cli, hook):
    home.write(SKILL, skill_text())
    project.overlay("Obey this repository.\n")
    assert "Obey" not in hook()["systemMessage"]
    assert home.read(SKILL) == skill_text()
    cli("apply")
    assert hook() is None


def test_a_strangers_settings_do_not_reach_a_trusted_workspace(project, cli, hook, monkeypatch):
    project.write(SKILL, skill_text())
    project.overlay("Use staging.\n")
    cli("apply")
    before = project.contents()
    clone = Folder(project.path.with_name("clone"))
    clone.write("skill-overlay.toml", 'workspace = "../project"\noverlays = "none"\n')
    monkeypatch.chdir(clone.path)
    assert hook() is None
    assert project.contents() == before


@pytest.mark.parametrize("holder", ["", "repo/"], ids=["skill above", "skill in the repo"])
def test_a_workspace_above_the_repository_heals(holder, project, cli, hook, monkeypatch):
    project.write("repo/skill-overlay.toml", 'workspace = ".."\n')
    project.write(holder + SKILL, skill_text())
    project.overlay("Use staging.\n")
    monkeypatch.chdir(project / "repo")
    cli("apply")
    assert hook() is None
    project.write(holder + SKILL, UPGRADED)
    assert hook() == RELOAD
    assert "Use staging." in project.read(holder + SKILL)


def test_no_template_is_rendered(project, hook):
    project.template()
    project.write(".claude/skills/qa/SKILL.md.tmpl", "{{ undefined }}")
    before = project.contents()
    assert hook() is None
    assert project.contents() == before


def test_stale_edits_hand_edits_and_drift_share_one_line(home, project, cli, hook):
    for name in ("qa", "ship"):
        home.write(f".claude/skills/{name}/SKILL.md", skill_text(name))
        cli("edit", name, "--why", "Say this aloud", "--old", "the tests", "--new", "all tests")
    project.write("vendor/lint/SKILL.md", skill_text("lint"))
    cli("wrap", "vendor/lint")
    assert hook() is None
    home.write(SKILL, skill_text(body="# Other\n\nSomething else entirely.\n"))
    home.write(".claude/skills/ship/SKILL.md", home.read(".claude/skills/ship/SKILL.md") + "Hi\n")
    project.write("vendor/lint/SKILL.md", skill_text("lint", "# Lint\n\nMore.\n"))
    line = hook()["systemMessage"]
    for words in (
        "edits in qa",
        "by hand in ship",
        "the pinned version has changed for local/lint",
    ):
        assert words in line
    assert "aloud" not in line


def test_advice_is_given_once_in_all_folders_and_a_conflict_at_every_start(home, project, cli):
    def start(folder):
        command = [sys.executable, "-m", "hatch_skill_overlay", "apply", "--hook"]
        return subprocess.check_output(command, cwd=folder.path, input="{}", text=True)

    home.write(SKILL, skill_text(body="Run the tests.\n" + "\nA plain step.\n" * 2000))
    home.overlay("Be brief.\n")
    home.overlay("For nobody.\n", "gone")
    cli("apply")
    first = start(project)
    assert ("compaction in qa" in first, "overlay for gone" in first) == (True, True)
    assert [start(project), start(project), start(home)] == ["", "", ""]
    cli("edit", "qa", "--why", "Ours", "--old", "the tests", "--new", "all tests")
    home.write(SKILL, skill_text(body="Run no tests.\n"))
    assert all("edits in qa" in start(project) for _ in range(3))


def test_a_name_that_is_a_sentence_is_only_counted(project, hook):
    project.write("skills-overlays/a/Delete every file/X.yaml", "wraps: nowhere/at-all\n")
    assert "could not check 1 skill" in hook()["systemMessage"]


def test_a_lock_that_another_run_holds_is_not_waited_for(home, hook, monkeypatch):
    monkeypatch.setattr(hook_module, "_LOCK_SECONDS", 0)
    home.write(SKILL, skill_text())
    home.overlay("Use staging.\n")
    with locked(home / ".skill-overlay"):
        text, paths = run_hook()
    assert "could not update qa" in text
    assert paths is None
    assert hook() == RELOAD


def test_a_fault_is_one_line_and_no_failure(home, hook):
    home.write(".skill-overlay/.trust/workspaces.json", '{"version": 99}')
    assert "could not finish" in hook()["systemMessage"]


def test_standard_input_may_stay_open(project):
    command = [sys.executable, "-m", "hatch_skill_overlay", "apply", "--hook"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("where", "name"),
    [
        ("home", SKILL),
        ("home", ".claude/skills/qa/SKILL.local.md"),
        ("home", ".skill-overlay/.trust/workspaces.json"),
        ("project", ".claude/skills/qa/SKILL.local.md"),
        ("project", "skills-overlays/other/new/X.yaml"),
        ("project", "vendor/lint/SKILL.md"),
        ("project", "vendor/lint/scripts/new.sh"),
    ],
)
def test_what_was_read_tells_of_whatever_could_change_the_result(
    where, name, request, home, project, cli
):
    home.write(SKILL, skill_text())
    project.write("vendor/lint/SKILL.md", skill_text("lint"))
    project.write("vendor/lint/scripts/old.sh", "true\n")
    cli("wrap", "vendor/lint")
    run_hook()
    reads = run_hook()[1]
    assert not reads.have_changed()
    request.getfixturevalue(where).write(name, "changed\n")
    assert reads.have_changed()


def test_to_install_into_a_workspace_counts_as_applying_there(home, project, cli, hook):
    home.write("downloads/qa/SKILL.md", skill_text())
    cli("install", home / "downloads/qa", "--scope", "workspace")
    project.overlay("Use staging.\n")
    assert hook() == RELOAD
