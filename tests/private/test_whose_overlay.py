"""Which overlays count, which workspaces are trusted, and what a hook may do with them."""

import json
import shutil
import time

import pytest

from tests.hatch.support import HatchProject
from tests.private.support import command, handed, holding
from tests.support import Folder, skill_text

SKILL = ".claude/skills/qa/SKILL.md"
OUT = "build/skills/qa/SKILL.md"
STORE = ".skill-overlay/overlays/qa"
TRUSTED = "this folder is now trusted"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository in the folder `acme`."""
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    folder = HatchProject(tmp_path / "acme/orders")
    monkeypatch.chdir(folder.path)
    folder.git("init", "-q")
    return folder


@pytest.fixture
def hooked(home, cli):
    """A skill in the home folder, and the hooks. No workspace is trusted."""
    home.write(SKILL, skill_text())
    command(home, "init", "--yes")


def write_rival(folder, word):
    folder.write(
        "SKILL.local.md",
        f"---\nset:\n  model: {word}-key\nvariables:\n  pet: {word}-variable\n---\n"
        f"{word}-opening\n\n## Same\n\n{word}-section\n\n## About {word}\n\n{word}-own\n",
    )
    folder.write("SKILL.local/notes.md", f"{word}-file\n")


@pytest.mark.parametrize("is_installed", [False, True])
@pytest.mark.parametrize("scope", ["personal", "workspace"])
def test_every_overlay_counts_and_whatever_loses_is_named(project, home, cli, scope, is_installed):
    owner, far = (home, STORE) if scope == "personal" else (project, ".agents/skills/qa")
    project.template(body="# QA\n\n{{ variables.pet | default('') }}\n")
    if is_installed:
        cli("install", ".", f"--scope={scope}")
    write_rival(Folder(owner / ".claude/skills/qa"), "near")
    write_rival(Folder(owner / far), "far")
    if is_installed:
        cli("update")
    said = cli("apply" if is_installed else "build").output
    said += cli("status", "qa").output if is_installed else ""
    out = Folder(owner / ".claude/skills/qa" if is_installed else project / "build/skills/qa")
    words = set((out.read("SKILL.md") + out.read("notes.md")).split())
    assert {word for word in words if word.startswith(("near-", "far-"))} == {
        *(f"near-{each}" for each in ("key", "variable", "section", "file", "opening", "own")),
        "far-opening",
        "far-own",
    }
    lines = "\n".join(line for line in said.splitlines() if far in line)
    losers = ("section 'Same'", "key 'model'", "variable 'pet'", "file 'notes.md'")
    assert [each for each in losers if each not in lines] == []


def test_an_overlay_above_the_repositories_reaches_you_once_you_trust_it(project, cli, hooked):
    acme, shop = Folder(project.path.parent), Folder(project.path.with_name("shop"))
    shop.git("init", "-q")
    acme.overlay("## Ask\n\nZebra.\n\n## Ports\n\nUse port 1.\n")
    project.overlay("## Ports\n\nUse port 2.\n")
    project.configure().template()
    cli("apply")
    assert "Zebra" not in handed(project) + cli("show", "qa").stdout
    command(acme, "apply")
    assert "Zebra" in handed(shop)
    project.build("-t", "sdist", "-t", "wheel", "-t", "skill")
    for text in (handed(project), cli("show", "qa").stdout, project.read(OUT)):
        assert ("Zebra" in text, "port 2" in text, "port 1" in text) == (True, True, False), text
    assert "personal overlay  by hook" in command(shop, "status", "qa")
    cli("build", "--in-place")
    assert holding("zebra", project.path) == ["build/skills/qa/SKILL.md"]


def test_trust_is_said_once_and_moves_with_the_repository(project, cli, hooked, monkeypatch):
    project.overlay("Zebra.\n")
    assert "Zebra" not in handed(project)
    assert TRUSTED in cli("apply").stderr
    assert TRUSTED not in cli("apply").stderr
    assert "Zebra" in handed(project)
    monkeypatch.chdir(project.path.parent)
    assert "Zebra" in handed(Folder(project.path.rename(project.path.with_name("moved"))))


def test_a_worktree_shares_the_trust_of_its_repository_and_a_clone_does_not(project, cli, hooked):
    project.overlay("Zebra.\n")
    project.commit()
    cli("apply")
    project.git("worktree", "add", "-q", "../tree")
    project.git("clone", "-q", ".", "../clone")
    assert "Zebra" in handed(Folder(project.path.with_name("tree")))
    assert "Zebra" not in handed(Folder(project.path.with_name("clone")))


@pytest.mark.parametrize("version", [1, 2])
def test_trust_does_not_pass_to_another_repository_at_the_path(project, home, cli, hooked, version):
    project.overlay("Zebra.\n")
    if version == 1:
        listed = {"version": 1, "workspaces": [str(project.path)]}
        home.write(".skill-overlay/.trust/workspaces.json", json.dumps(listed))
        assert "Zebra" in handed(project)
        command(project, "apply", "--hook")
    else:
        cli("apply")
    assert "Zebra" in handed(project)
    shutil.rmtree(project / ".git")
    project.git("init", "-q")
    assert "Zebra" not in handed(project)


@pytest.mark.parametrize(
    "words",
    [
        ("edit", "qa", "--why=Mine", "--old=the tests", "--new=all tests"),
        ("note", "Feed the cat.", "--skill=qa", "--as=amendment"),
        ("apply", "--dry-run"),
        ("status",),
        ("show", "qa"),
    ],
    ids=lambda words: words[0],
)
def test_a_command_that_does_not_concern_the_workspace_gives_no_trust(project, cli, hooked, words):
    project.overlay("Zebra.\n")
    project.commit()
    assert TRUSTED not in cli(*words, code=None).output
    assert "Zebra" not in handed(project)


def test_a_note_for_the_workspace_trusts_it_and_reaches_the_agent(project, cli, hooked):
    words = ("note", "Feed the zebra.", "--skill=qa", "--as=amendment", "--scope=workspace")
    assert TRUSTED in cli(*words).stderr
    assert "Feed the zebra." in handed(project)


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_note_for_the_workspace_goes_into_the_teams_overlay_and_not_a_nearer_one_of_yours(
    project, home, cli, is_installed
):
    home.write(SKILL, skill_text()) if is_installed else project.configure().template()
    project.write(".gitignore", "/.claude/\n")
    project.overlay("Mine.\n")
    project.write(".agents/skills/qa/SKILL.local.md", "Ours.\n")
    cli("note", "Feed the zebra.", "--skill=qa", "--as=amendment", "--scope=workspace")
    assert holding("zebra", project.path) == [".agents/skills/qa/SKILL.local.md"]


def test_every_overlay_of_a_skill_moves_with_it(project, home, cli):
    home.write(SKILL, skill_text())
    verify = home.write(".claude/skills/verify/SKILL.md", skill_text("verify"))
    home.overlay("## Near\n\nZebra.\n")
    home.write(f"{STORE}/SKILL.local.md", "## Far\n\nGiraffe.\n")
    cli("move", "qa", "verify")
    assert [each in verify.read_text() for each in ("Zebra.", "Giraffe.")] == [True, True]


@pytest.mark.parametrize(
    "place", ["~/.skill-overlay/overlays/_all", f"~/{STORE}", ".agents/skills/qa"]
)
@pytest.mark.parametrize("has_team_overlay", [True, False])
def test_a_personal_overlay_reaches_the_agent_and_changes_no_tracked_file(
    project, home, cli, place, has_team_overlay
):
    project.write(SKILL, skill_text())
    project.write(".git/info/exclude", "/.agents/\n")
    project.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    project.overlay("Giraffe.\n", "qa" if has_team_overlay else "ship")
    cli("init", "--yes")
    cli("apply")
    project.commit()
    folder = Folder(home / place[2:] if place.startswith("~") else project / place)
    folder.write("SKILL.local.md", "## Mine\n\nZebra.\n")
    folder.write("SKILL.local/notes.md", "Zebra notes.\n")
    for words in (["apply", "--hook"], ["apply"]):
        command(project, *words)
        assert "Zebra." in handed(project)
        assert project.git("status", "--porcelain") == ""
    shutil.rmtree(folder.path)
    command(project, "apply", "--hook")
    assert "Zebra" not in handed(project)
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("change", ["rule", "index"])
def test_a_warm_apply_takes_an_overlay_that_turns_personal_out_of_the_teams_file(
    project, hooked, change
):
    project.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    project.overlay("Zebra.\n", "ship")
    if change == "index":
        project.git("add", "-A")
        project.write(".gitignore", "*.local.md\n")
    for words in (["apply"], ["apply"], ["apply", "--hook"]):
        time.sleep(0.05)  # What has only just been written is not remembered.
        command(project, *words)
    assert "Zebra" in project.read(".claude/skills/ship/SKILL.md")
    assert handed(project, "ship") == ""
    if change == "index":
        project.git("rm", "-q", "--cached", ".claude/skills/ship/SKILL.local.md")
    else:
        project.write(".gitignore", "*.local.md\n")
    command(project, "apply")
    assert "Zebra" not in project.read(".claude/skills/ship/SKILL.md")
    assert "Zebra" in handed(project, "ship")


def test_a_hook_writes_nothing_into_a_skill_that_shared_dotfiles_track(project, home, hooked):
    (dotfiles := Folder(home / ".claude")).commit()
    home.write(".skill-overlay/overlays/_all/SKILL.local.md", "Zebra.\n")
    command(project, "apply", "--hook")
    assert "Zebra." in handed(project)
    assert dotfiles.git("status", "--porcelain") == ""


def test_trust_does_not_pass_from_a_folder_to_a_repository_at_its_path(project, hooked):
    acme = Folder(project.path.parent)
    acme.overlay("Zebra.\n")
    command(acme, "apply")
    assert "Zebra" in handed(project)
    acme.git("init", "-q")
    assert "Zebra" not in handed(project) + handed(acme)


class TestAnIgnoredOverlayInAWorkspacesSkill:
    RULE = "/.claude/skills/qa/SKILL.local*\n"

    @pytest.fixture(autouse=True)
    def _installed(self, project, cli, hooked):
        Folder(project.path.with_name("source")).write("qa/SKILL.md", skill_text())
        cli("install", "../source", "--scope=workspace")
        project.write(".gitignore", self.RULE)
        project.commit()
        project.overlay("## Mine\n\nZebra.\n")
        project.write(".claude/skills/qa/SKILL.local/notes.md", "Zebra notes.\n")

    def staged_with_it(self, project):
        project.git("add", "-A")
        return set(project.git("ls-files").splitlines()) & set(holding("zebra", project.path))

    def test_stays_yours_through_an_update_a_rollback_and_an_uninstall(self, project, cli):
        Folder(project.path.with_name("source")).write("qa/SKILL.md", skill_text(body="New.\n"))
        for line in ("apply", "update", "update --rollback", "uninstall qa --scope=workspace"):
            cli(*line.split())
            assert self.staged_with_it(project) == set(), line
            assert len(holding("zebra", project.path)) == 2, line

    def test_stays_yours_when_it_moves_to_another_skill(self, project, cli):
        project.write(".claude/skills/verify/SKILL.md", skill_text("verify"))
        cli("move", "workspace/claude/qa", "verify", code=None)
        assert self.staged_with_it(project) == set()
        assert holding("zebra", project.path)

    def test_is_not_lost_when_an_installer_replaces_the_folder(self, project, home, cli):
        cli("apply")
        shutil.rmtree(project / ".claude/skills/qa")
        project.write(SKILL, skill_text(body="New.\n"))
        cli("apply")
        assert holding("zebra", project.path) + holding("zebra", home / ".skill-overlay")
        assert self.staged_with_it(project) == set()

    def test_leaves_no_copy_in_the_store_if_it_was_applied_before_git_ignored_it(
        self, project, cli
    ):
        project.write(".gitignore", "")
        cli("apply")
        project.write(".gitignore", self.RULE)
        cli("apply")
        assert self.staged_with_it(project) == set()


def test_an_overlay_that_moves_to_the_home_folder_leaves_no_copy_to_commit(project, home, cli):
    project.write(".claude/skills/qa/SKILL.md", skill_text())
    for text in ("My first canary.\n", "My second canary.\n"):
        overlay = project.write(".claude/skills/qa/SKILL.local.md", text)
        cli("apply")
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", overlay.read_text())
    overlay.unlink()
    cli("apply")
    assert holding("canary", project.path) == []
