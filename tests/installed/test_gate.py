"""`check --strict` is the team's gate, also for installed skills."""

import pytest

from tests.installed.installers import V1, V2, Copy
from tests.support import Folder, skill_text


@pytest.fixture
def gate(report):
    """Run the check, and return the ids of what fails it."""

    def run(*paths, code=1):
        found = report("check", "--strict", *paths, code=code)["diagnostics"]
        return [each["id"] for each in found if each["severity"] != "note"]

    return run


@pytest.fixture
def team(project, cli, edit):
    """A committed skill, with an edit, a change by hand and an overlay that are all applied."""
    qa = Copy(project).install()
    project.commit()
    project.overlay("Be brief.\n")
    edit("npm", "pnpm")
    qa.type("twice", "thrice")
    cli("apply")
    return qa


@pytest.fixture
def as_ci(project, tmp_path, monkeypatch):
    """Commit, and go on in a fresh clone with an empty home folder."""

    def run():
        project.commit()
        project.git("clone", "-q", ".", str(tmp_path / "clone"))
        monkeypatch.chdir(tmp_path / "clone")
        for name in ("HOME", "USERPROFILE"):
            monkeypatch.setenv(name, str(Folder(tmp_path / "empty").path))
        return Folder(tmp_path / "clone")

    return run


def test_it_passes_in_a_fresh_clone_when_all_is_applied(team, gate, as_ci):
    assert gate(code=0) == []
    clone = as_ci()
    assert (gate(code=0), clone.git("status", "--porcelain", "--ignored")) == ([], "")


@pytest.mark.parametrize("in_ci", [False, True])
@pytest.mark.parametrize("cause", ["overlay changed", "overlay deleted", "upgraded"])
def test_it_fails_for_a_committed_skill_that_is_stale(cause, in_ci, team, gate, as_ci, cli):
    {
        "overlay changed": lambda: team.write("Be thorough.\n", "SKILL.local.md"),
        "overlay deleted": (team.folder / "SKILL.local.md").unlink,
        "upgraded": team.upgrade,
    }[cause]()
    if in_ci:
        as_ci()
    assert gate() == ["installed.stale"]
    cli("apply")
    assert gate(code=0) == []


def test_it_fails_for_an_edit_that_has_failed(team, gate, as_ci, cli):
    team.upgrade(V2.replace("with npm", "with bun"))
    cli("apply", code=1)
    as_ci()
    assert gate() == ["edit.conflict"]


@pytest.mark.parametrize(
    ("anchor", "found"), [("Steps", []), ("Nowhere", ["overlay.anchor-missing"])]
)
def test_it_checks_a_workspaces_overlay_for_a_skill_at_home(anchor, found, qa, project, gate):
    project.overlay(f"<!-- after: {anchor} -->\nBe brief.\n")
    project.commit()
    assert (gate(code=len(found)), qa.read()) == (found, V1)


def test_at_home_it_judges_what_the_agent_loads_and_renders_no_template(qa, home, gate, cli):
    qa.write(skill_text(body="{{PREAMBLE}}\n{% theirs %}\n"), "SKILL.md.tmpl")
    qa.write("Be brief.\n", "SKILL.local.md")
    home.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    home.write(".claude/skills/_all/SKILL.local.md", "Be kind.\n")
    cli("apply")
    assert all(words in qa.read() for words in ("Be brief.", "Be kind."))
    assert gate(home / ".claude/skills", code=0) == []
    home.write(".claude/skills/ship/SKILL.md", "---\nname: [ship\n---\n")
    assert gate(home / ".claude/skills")
