"""What is not certain waits as a decision, which one key or one flag settles."""

import os
import shlex
import shutil

import click
import pytest

from hatch_skill_overlay.cli import walk
from tests.installed.installers import GUIDE_1, V1, write_skill
from tests.support import Folder, typed

STAGING = V1.replace("the server", "the staging server")
LIVE = ".claude/skills/qa/SKILL.md"


@pytest.fixture
def keys(monkeypatch):
    """Pretend to be a terminal, in which these keys are pressed."""

    def press(pressed):
        waiting = list(pressed)
        monkeypatch.setattr(walk, "can_ask", lambda: True)
        monkeypatch.setattr(walk, "read_key", lambda: waiting.pop(0))
        return waiting

    return press


@pytest.fixture
def proposed(qa, edit, cli):
    edit("3000", "8080")
    qa.upgrade(STAGING, GUIDE_1)
    cli("apply", code=1)
    cli("apply", "--upgraded", code=1)
    return qa


@pytest.fixture
def source(project, cli, edit):
    """Gives the source of an installed skill, which has an edit, another text."""
    write_skill(project / "kit/qa", V1, GUIDE_1)
    cli("install", "./kit")
    edit("3000", "8080")
    return lambda text: write_skill(project / "kit/qa", text, GUIDE_1)


def test_a_proposal_has_its_texts_and_the_commands_that_settle_it(proposed, cli, report):
    assert "needs your confirmation" in cli("apply", "--hook").stdout
    [decision] = report("apply", code=1)["decisions"]
    assert [decision[key] for key in ("kind", "base", "yours", "theirs", "proposal")] == [
        "proposal",
        "Start the server on port 3000.",
        "Start the server on port 8080.",
        "Start the staging server on port 3000.",
        "Start the staging server on port 8080.",
    ]
    assert proposed.read() == STAGING
    cli(*shlex.split(decision["commands"]["accept"])[1:])
    assert "staging server on port 8080" in proposed.read()
    assert "decisions" not in report("status")


def test_a_renamed_heading_is_shown_with_the_proposal(qa, edit, report):
    edit("twice", "once")
    qa.upgrade(V1.replace("## Steps", "## Never do"))
    decision = report("apply", code=1)["decisions"][0]
    assert [decision[key].split("\n")[0] for key in ("yours", "proposal")] == [
        "[Steps]",
        "[Never do]",
    ]


def test_a_proposal_for_a_script_shows_what_upstream_changed(qa, edit, report):
    qa.write("cd build\nmake\n", "run.sh")
    edit("make", "make clean", "--file=run.sh")
    qa.upgrade()
    qa.write("cd /\nmake\n", "run.sh")
    assert report("apply", code=1)["decisions"][0]["nearby"] == "- cd build\n+ cd /"


def test_accept_says_which_proposal_it_accepted(qa, edit, cli):
    made = edit("3000", "8080")
    qa.upgrade(STAGING)
    assert f"Accepted the proposal for edit {made} of qa." in cli("apply", "--accept").stderr
    assert "Accepted" not in cli("apply", "--accept").stderr


def test_accept_takes_each_proposal_and_no_conflict(qa, edit, report):
    edit("3000", "8080")
    edit("8080.", "8080, please.")
    edit("twice", "once")
    qa.upgrade(STAGING.replace("twice", "thrice"))
    done = report("apply", "--accept", code=1)
    assert [each["status"] for each in done["skills"][0]["edits"]] == [
        "CONFLICT",
        "APPLIED",
        "APPLIED",
    ]
    assert all(each in qa.read() for each in ("staging server on port 8080, please.", "thrice"))


@pytest.mark.parametrize(
    ("pressed", "code", "port"),
    [("a", 0, "8080"), ("d", 0, "3000"), ("xs", 1, "3000"), ("q", 1, "3000")],
)
def test_one_key_settles_it(pressed, code, port, proposed, keys, cli):
    left = keys(pressed)
    assert "[a]ccept, [e]dit, [d]rop, [s]kip, [q]uit" in cli("apply", code=code).stdout
    assert (left, f"staging server on port {port}" in proposed.read()) == ([], True)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_real_terminal_marks_the_words_and_takes_a_key(proposed, project):
    screen = typed("skill-overlay apply", project, keys="a")
    assert click.style("staging", fg="yellow", underline=True) in screen
    assert "staging server on port 8080" in proposed.read()


@pytest.mark.parametrize(("key", "is_kept"), [("a", True), ("d", False)])
def test_the_walk_takes_a_change_of_unknown_origin(key, is_kept, qa, keys, cli, report):
    cli("apply")
    qa.type("twice", "once")
    keys(key)
    cli("apply")
    assert "decisions" not in report("status")
    qa.upgrade()
    cli("apply", "--hook")
    assert ("once" in qa.read()) == is_kept


def test_the_walk_takes_a_rename_and_a_lost_anchor(qa, edit, home, keys, cli, report):
    edit("3000", "8080")
    shutil.rmtree(qa.folder)
    new = Folder(qa.folder.with_name("verify"))
    new.write("SKILL.md", V1.replace("name: qa", "name: verify"))
    new.write("SKILL.local.md", "<!-- after: Nowhere -->\nMine.\n")
    assert [each["kind"] for each in report("apply")["decisions"]] == ["anchor", "rename"]
    keys("sa")
    cli("apply")
    assert "8080" in new.read("SKILL.md")


def test_the_same_reason_settles_a_failed_edit_only_at_its_place(qa, edit, report):
    failed = edit("3000", "8080", why="Ours")
    qa.upgrade(V1.replace("3000", "4000"))
    words = ("edit", "qa", "--why=Ours")
    assert report(*words, "--old=npm", "--new=pnpm")["replaces"] == []
    assert report(*words, "--old=Start the", "--new=Run the")["replaces"] == [failed]


def test_reverting_one_edit_of_a_script_leaves_the_others(qa, edit, cli):
    qa.write("make all\nmake test\nmake docs\n", "run.sh")
    first = edit("all", "most", "--file=run.sh")
    edit("docs", "site", "--file=run.sh")
    cli("revert", "qa", first)
    assert qa.read("run.sh") == "make all\nmake test\nmake site\n"


@pytest.mark.parametrize("command", ["update", "install ./kit"])
@pytest.mark.parametrize(
    ("text", "flag"),
    [
        (STAGING, "--accept"),
        (V1.replace("3000", "4000"), "--force"),
        (V1.replace("name:", "allowed-tools: Bash\nname:"), "--force"),
        (V1.replace("## Report\n\nList every", "## Summary\n\nSend us"), "--force"),
    ],
    ids=["proposal", "conflict", "tools", "lost section"],
)
def test_one_rule_holds_an_upgrade_back(command, text, flag, source, cli, home):
    home.overlay("<!-- remove: Report -->\n")
    cli("apply")
    before = home.read(LIVE)
    source(text)
    for flags in [[], ["--accept"]][: 1 + (flag == "--force")]:
        assert "[update.held]" in cli(*command.split(), *flags, code=1).stderr
        assert home.read(LIVE) == before
    cli(*command.split(), flag, code=0 if flag == "--accept" else None)
    assert home.read(LIVE) != before
    assert ("8080" in home.read(LIVE)) == ("4000" not in text)


@pytest.mark.parametrize(("pressed", "code"), [("aa", 0), ("as", 1), ("s", 1)])
def test_update_asks_before_it_takes_the_version(pressed, code, source, keys, cli, home):
    before = home.read(LIVE)
    source(STAGING.replace("name:", "allowed-tools: Bash\nname:"))
    keys(pressed)
    cli("update", code=code)
    assert home.read(LIVE) == before if code else "staging server on port 8080" in home.read(LIVE)


def test_a_dry_run_gives_the_verdict_and_then_a_true_diff(source, cli):
    source(V1.replace("every bug", "every\u00a0bug\x1b[2J"))
    said = cli("update", "--dry-run").stdout
    assert said.index("would be upgraded") < said.index("+List every\\xa0bug\\x1b[2J")
