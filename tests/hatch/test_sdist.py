import sys

import pytest

from tests.hatch.support import HOOK, QA, SDIST, WHEEL, HatchProject
from tests.support import Folder, skill_text

OVERLAY = ".claude/skills/qa/SKILL.local.md"
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")


@pytest.mark.parametrize(
    "tables",
    [
        "",
        SDIST + 'include = ["*.py"]',
        SDIST + 'only-include = [".claude", ".agents"]',
        SDIST + 'exclude = ["skills", "templates", "*.toml"]',
        SDIST + 'artifacts = ["*"]',
        SDIST + 'sources = ["skills"]',
        SDIST + 'force-include = {".claude" = "a", ".claude/settings.json" = "b.json"}',
    ],
)
def test_the_sdist_holds_what_the_wheel_needs_whatever_the_file_selection(project, home, tables):
    project.configure(HOOK + tables)
    project.write("skill-overlay.toml", 'variables = {command = "make test"}\n')
    project.template(body='{% include "steps.md" %}\n<<USER_OVERLAY>>\n')
    project.write("templates/steps.md", "Run {{ command }}.\n")
    project.write("skills/qa/logo.png", b"\x89PNG\xff")
    project.overlay("## Team\n\nTeam rule.\n")
    project.overlay("Of no skill.\n", name="gone")
    project.write(".agents/skills/qa/SKILL.local.md", "Second.\n")
    project.write("skills/qa/SKILL.local.md", "Third.\n")
    project.write(".claude/settings.json", "{}")
    project.write(".skill-overlay/saved/SKILL.md", "My rule.\n")
    home.overlay("## Mine\n\nMy rule.\n")
    project.build()
    assert sorted(project.sdist()) == [
        ".agents/skills/qa/SKILL.local.md",
        OVERLAY,
        "PKG-INFO",
        "pyproject.toml",
        "skill-overlay.toml",
        "skills/qa/SKILL.local.md",
        "skills/qa/SKILL.md.tmpl",
        "skills/qa/logo.png",
        "templates/steps.md",
    ]
    assert b"Run make test." in project.wheel()[QA]
    assert project.wheel_from_sdist() == project.wheel()


@pytest.mark.parametrize("beside_a_template", [False, True])
def test_personal_text_that_was_built_into_a_source_stays_out(project, home, beside_a_template):
    project.template()
    project.overlay("## Team\n\nTeam rule.\n")
    overlay = home.overlay("## Mine\n\nMy rule.\n")
    project.python("-m", "hatch_skill_overlay", "build")
    overlay.unlink()
    source = project.write("skills/qa/SKILL.md", project.read("build/skills/qa/SKILL.md"))
    if not beside_a_template:
        (project / "skills/qa/SKILL.md.tmpl").unlink()
    project.build()
    assert b"My rule." not in b"".join(project.sdist().values())
    assert b"Team rule." in project.sdist()["skills/qa/SKILL.md"]
    assert project.wheel_from_sdist() == project.wheel()
    assert b"My rule." in source.read_bytes()


def test_a_git_ignored_overlay_reaches_your_copy_alone_and_needs_no_warning(project):
    project.template()
    project.overlay("My rule.\n")
    project.write(".gitignore", "*.local.md\n")
    project.commit()
    assert "warning" not in project.build()
    assert b"My rule." not in b"".join([*project.sdist().values(), *project.wheel().values()])
    assert "My rule." in project.read("build/skills/qa/SKILL.md")


def test_an_overlay_from_above_the_project_is_carried_inside_it(project):
    member = HatchProject(project / "packages/tools").configure()
    member.template()
    project.overlay("Team rule.\n")
    project.commit()
    member.build()
    assert member.sdist()[f".skill-overlay/workspaces/2/{OVERLAY}"] == b"Team rule.\n"
    assert member.wheel_from_sdist() == member.wheel()


def test_an_overlay_that_is_turned_off_stays_out(project):
    project.configure(HOOK + 'overlays = "none"')
    project.template()
    project.overlay("Team rule.\n")
    project.build("-t", "sdist")
    assert OVERLAY not in project.sdist()


def test_a_project_may_keep_its_skills_in_an_agent_folder_and_lie_in_one(project):
    worktree = HatchProject(project / ".claude/worktrees/fix")
    worktree.configure(HOOK + 'source = ".claude/skills"')
    worktree.write("acme_tools/__init__.py", "")
    worktree.write(".claude/skills/qa/SKILL.md", skill_text())
    worktree.write(".claude/settings.json", "{}")
    worktree.build("-t", "sdist")
    assert ".claude/settings.json" not in worktree.sdist()
    assert sorted(worktree.wheel_from_sdist()) == ["acme_tools/__init__.py", QA]


@needs_links
def test_linked_inputs_and_overlays_are_carried_as_files(project):
    project.template()
    project.write("LICENSE.txt", "Terms.\n")
    (project / "skills/qa/terms.txt").symlink_to(project / "LICENSE.txt")
    (project / "skills/qa/SKILL.local.md").symlink_to(project.write("team.md", "Team rule.\n"))
    project.build()
    assert project.sdist()["skills/qa/terms.txt"] == b"Terms.\n"
    assert b"Team rule." in project.wheel_from_sdist()[QA]


@needs_links
def test_a_source_outside_the_project_must_be_linked_in(project, tmp_path):
    Folder(tmp_path).template()
    project.configure(HOOK + 'source = "../skills"')
    assert "outside the project" in project.build("-t", "sdist", code=1)

    project.configure()
    (project / "skills").symlink_to(tmp_path / "skills")
    project.build()
    assert project.wheel_from_sdist() == project.wheel()


@pytest.mark.parametrize("template", ["skills/qa/SKILL.md.tmpl", "SKILL.md.tmpl"])
def test_earlier_output_with_personal_text_enters_no_archive(project, home, monkeypatch, template):
    project.configure(HOOK + 'out = "first"')
    project.write(template, skill_text())
    home.overlay("My rule.\n")
    project.build("--hooks-only")
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    project.build("-t", "wheel", "-t", "skill")
    project.build("-t", "wheel", "-t", "skill", "-d", "release")
    monkeypatch.delenv("SKILL_OVERLAY_LAYERS")
    project.configure(HOOK + SDIST + 'artifacts = ["*"]')
    project.build()
    rules = {"dist/.gitignore", "release/.gitignore"}
    assert set(project.sdist()) - rules == {"PKG-INFO", "pyproject.toml", template}
    assert not [name for name in project.wheel() if name.endswith((".zip", ".whl"))]


def test_archives_that_are_the_authors_own_data_stay_in(project):
    project.template()
    project.write("tests/empty.zip", b"PK\x05\x06" + bytes(18))
    project.write("tests/broken.whl", "No zip.")
    project.build("-t", "sdist")
    assert {"tests/empty.zip", "tests/broken.whl"} <= set(project.sdist())


def test_a_lone_skill_at_the_root_gives_the_same_wheel_from_the_sdist(project):
    project.write("SKILL.md.tmpl", skill_text())
    project.write("SKILL.local.md", "Team rule.\n")
    project.write("references/guide.md", "Guide.\n")
    project.write("acme_tools/__init__.py", "")
    project.build()
    wheel = project.wheel()
    assert {QA, "acme_tools/__init__.py", "acme_tools/skills/qa/references/guide.md"} <= set(wheel)
    assert b"Team rule." in wheel[QA]
    assert project.wheel_from_sdist() == wheel


def test_the_sdist_follows_settings_that_only_the_wheel_has(project):
    wheel_hook = WHEEL + 'hooks.skill-overlay.source = "agent"\n'
    project.configure(HOOK + wheel_hook + SDIST + 'include = ["*.py"]')
    project.template("other")
    project.write("agent/qa/SKILL.md.tmpl", skill_text())
    project.build("-t", "sdist")
    assert list(project.wheel_from_sdist()) == [QA]
