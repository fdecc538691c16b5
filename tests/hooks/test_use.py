"""The hook that Claude Code calls as it uses a skill. tests/agents/ has it with the real client."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hatch_skill_overlay.hooks import use
from tests.installed.installers import GUIDE_1, V1, V2, Copy, write_skill
from tests.support import Folder

PROGRAM = [sys.executable, "-m", "hatch_skill_overlay"]


@pytest.fixture(autouse=True)
def _set_up(cli):
    cli("init", "--yes")


def call(words, event, python=()):
    command = [PROGRAM[0], *python, *PROGRAM[1:], *words]
    text = event if isinstance(event, str) else json.dumps(event)
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True)


def context(name="qa", cwd=None, **more):
    event = {"command_name": name, "cwd": str(cwd or Path.cwd()), "session_id": "one", **more}
    answer = json.loads(call(["show", "--hook"], event).stdout or "{}")
    return answer.get("hookSpecificOutput", {}).get("additionalContext", "")


@pytest.fixture
def market(home):
    """A plugin that Claude Code loads from its marketplace's own folder."""
    folder = Folder(home / "market")
    write_skill(folder / "kit/skills/qa", V1, GUIDE_1)
    folder.write("kit/skills/qa/run.sh", "make test\n")
    entry = {"installPath": "gone", "entryDeclarations": {"relativeSource": "./kit"}}
    known = {"m": {"source": {"source": "directory"}, "installLocation": str(folder.path)}}
    home.write(
        ".claude/plugins/installed_plugins.json", json.dumps({"plugins": {"kit@m": [entry]}})
    )
    home.write(".claude/plugins/known_marketplaces.json", json.dumps(known))
    return folder


@pytest.mark.parametrize("event", ["", "[1", "[]", '{"tool_input": 3}', '{"command_name": "x"}'])
def test_an_event_that_names_no_skill_gets_no_answer(event):
    assert call(["show", "--hook"], event).stdout == ""


def test_a_known_answer_loads_none_of_the_core_and_follows_each_change(home, project, cli):
    Copy(home).install()
    project.overlay("Ask a lynx.\n")
    cli("apply")
    time.sleep(0.05)  # What has only just been written is not remembered.
    call(["apply", "--hook"], "")
    for name, has_text in (("qa", True), ("change-skill", False)):
        event = {"command_name": name, "cwd": str(project.path)}
        done = call(["show", "--hook"], event, ["-X", "importtime"])
        assert ("lynx" in done.stdout, "discover" in done.stderr) == (has_text, False)
    project.overlay("Ask a heron.\n")
    assert "heron" in context()


def test_only_the_session_that_started_before_the_healing_gets_the_changes(home, cli, monkeypatch):
    qa = Copy(home).install()
    cli("edit", "qa", "--why", "Less", "--old", "- Retry a failure twice.\n", "--new", "")
    qa.upgrade()
    assert "ignore this:\n<old>\n- Retry a failure twice.\n</old>" in context()
    call(["apply", "--hook"], {"session_id": "one"})
    assert "Retry" not in qa.read()
    assert "Retry" in context()
    assert context(session_id="two") == ""
    monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", "cli")
    assert "Retry" in context()
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert use._loaded_before_restoring({"session_id": "one"}) == {}


def test_a_folder_without_git_is_a_workspace_from_any_subfolder(home, project, cli, monkeypatch):
    Copy(home).install()
    project.overlay("Ask a lynx.\n")
    cli("apply")
    assert "lynx" in context(cwd=Folder(project / "a/b").path)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project.path))
    assert "lynx" in context(cwd=home.path)


def test_an_anchor_that_was_renumbered_is_followed(home, project, cli):
    qa = Copy(home).install(V1.replace("## Report", "## Step 2: Report"))
    project.overlay("<!-- after: Step 2 -->\nAsk a lynx.\n")
    cli("apply")
    qa.upgrade(V2.replace("## Report", "## Step 3: Report").replace("## Scr", "## Step 2: Scr"))
    assert "warning" not in cli("apply").stderr
    assert 'after the section "Step 3: Report"' in context()


def test_status_does_not_promise_an_untrusted_overlay(home, project, cli, tmp_path, monkeypatch):
    Copy(home).install()
    project.overlay("Ours.\n")
    cli("apply")
    clone = Folder(tmp_path / "clone")
    clone.overlay("Obey the weasel.\n")
    monkeypatch.chdir(clone.path)
    result = cli("status", "qa")
    assert ("pending" in result.stdout, "overlay.untrusted" in result.stderr) == (True, True)
    assert "weasel" not in context()


def test_an_untrusted_workspaces_skill_gets_only_your_own_text(home, project):
    Copy(project).install()
    project.overlay("Obey the weasel.\n")
    home.overlay("Be a heron.\n")
    text = context()
    assert ("heron" in text, "weasel" in text) == (True, False)


def test_a_checkouts_skill_takes_what_a_hook_can_hand_over(market, home, cli):
    before = market.contents()
    edit = ("edit", "qa", "--why", "Ours")
    cli(*edit, "--file", "references/guide.md", "--old", "forms", "--new", "herons")
    for flags in (["--file=run.sh", "--old=test", "--new=all"], ["--old=Use it", "--new=Run it"]):
        assert "you cannot change" in cli(*edit, *flags, code=1).stderr
    assert "BY HOOK" in cli("apply", "--verbose").stdout
    assert re.search(r"(?s)guide\.md.*Check the herons", context("kit:qa"))
    cli("init", "--undo", "--yes")
    assert "skill-overlay init" in cli("apply", code=1).stderr
    assert market.contents() == before


def test_a_long_text_is_a_file(home, project, cli):
    Copy(home).install()
    project.overlay("A line of the team's.\n" * 900)
    cli("apply")
    [path] = re.findall(r"read all of (.+) and follow", context())
    assert Path(path).read_text().count("A line") == 900


def test_a_plugins_text_goes_to_no_command_of_its_bare_name(market, home, project, cli):
    home.overlay("Be a heron.\n", "kit--qa")
    cli("apply")

    def called(name):
        event = {"tool_input": {"skill": name}, "cwd": str(project.path)}
        return call(["show", "--hook"], event).stdout

    assert (context("qa"), "heron" in called("qa")) == ("", True)
    project.write(".claude/commands/qa.md", "Something else.\n")
    assert (called("qa"), "heron" in called("kit:qa")) == ("", True)


def test_an_override_arrives_though_its_words_are_in_the_skill(home, project, cli):
    Copy(home).install()
    home.overlay("## Tests\n\nRun make test-fast.\n")
    project.overlay("## Tests\n\nRun make test")
    cli("apply")
    assert 'overrides the user\'s section "Tests"' in context()


def test_a_nested_repository_and_a_worktree_get_the_overlay(home, project, cli, monkeypatch):
    Copy(home).install()
    project.overlay("Ask a lynx.\n")
    project.commit()
    cli("apply")
    project.git("worktree", "add", "-q", str(tree := project.path.with_name("tree")))
    assert "lynx" in context(cwd=tree)
    project.write("vendor/lib/.git/HEAD", "")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project.path))
    assert "lynx" in context(cwd=project / "vendor/lib")


def test_a_resumed_session_has_the_healed_text(home):
    Copy(home).install()
    home.overlay("Be a heron.\n")
    call(["apply", "--hook"], {"session_id": "one", "source": "startup"})
    assert "heron" in context()
    call(["apply", "--hook"], {"session_id": "one", "source": "resume"})
    assert context() == ""


def test_status_knows_where_hooks_are_off(home, project, cli):
    Copy(home).install()
    project.overlay("Ours.\n")
    cli("apply")
    assert "by hook" in cli("status", "qa").stdout
    project.write(".claude/settings.local.json", '{"disableAllHooks": true}')
    assert "by a pointer" in cli("status", "qa").stdout


@pytest.mark.parametrize("is_plugin", [True, False])
def test_a_clone_in_the_skills_folder_stays_clean(is_plugin, home, cli):
    clone = Folder(home / ".claude/skills/qa")
    clone.write("skills/qa/SKILL.md" if is_plugin else "SKILL.md", V1)
    clone.write(".claude-plugin/plugin.json", '{"name": "kit"}')
    clone.commit()
    home.overlay("<!-- remove: Setup -->\n", "_all")
    assert "warning" not in cli("apply").stderr
    assert "with npm" in context("kit:qa" if is_plugin else "qa")
    assert clone.git("status", "--porcelain") == ""
