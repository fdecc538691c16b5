"""Personal text reaches no output for others, wherever it lies; and other text is left alone."""

import re
import shutil

import pytest

from tests.hatch.support import PRIVATE, QA, HatchProject
from tests.mkdocs import support as mkdocs
from tests.private.support import handed, holding
from tests.support import Folder, needs_symlinks, skill_text

LIVE = ".claude/skills/qa"
HABIT = "Ask Marguerite before you touch the billing tables.\n"
BLOCK = "<!-- skill-overlay:begin personal -->\n{}<!-- skill-overlay:end personal -->\n"
PROSE = "# Guide\n\n" + "This is what the whole team does on any ordinary day.\n" * 4


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    project.git("init", "-q")
    return HatchProject(project.path).configure()


@pytest.mark.parametrize("is_applied", [True, False])
def test_a_copied_skill_ships_without_its_overlay(project, home, cli, is_applied):
    home.write(f"{LIVE}/SKILL.md", skill_text())
    home.overlay("Zebra.\n")
    if is_applied:
        cli("apply")
    shutil.copytree(home / LIVE, project / "skills/qa")
    project.commit()
    assert "a copy of a personal overlay" in project.build()
    assert holding("zebra", project / "dist") == []


@pytest.mark.parametrize("file", ["SKILL.md", "run.sh"])
def test_a_copied_skill_with_a_personal_edit_is_refused(project, home, cli, monkeypatch, file):
    home.write(f"{LIVE}/SKILL.md", skill_text())
    home.write(f"{LIVE}/run.sh", "Run the tests.\n")
    cli("edit", "qa", "--why", "Mine", "--file", file, "--old", "tests", "--new", "zebra")
    shutil.copytree(home / LIVE, project / "skills/qa")
    project.commit()
    for target in ("sdist", "wheel"):
        assert f"skills/qa/{file}:" in project.build("-t", target, code=1)
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    project.build("-t", "wheel")
    assert PRIVATE in project.wheel_metadata()
    assert "publish.personal" in cli("install", home / LIVE, "--scope=workspace").stderr


@pytest.mark.parametrize(
    "name", ["skills/qa/notes.md", "templates/part.md", "docs/old.md", "acme_tools/old.txt"]
)
def test_anybodys_marked_text_is_cut_out_of_any_file(project, name):
    project.template(body="> {% include 'part.md' ignore missing %}\n")
    project.write("acme_tools/__init__.py", "")
    project.write(name, BLOCK.format("Zebra.\n") + "\nShared giraffe.\n")
    mkdocs.configure(project)
    mkdocs.build(project)
    assert f"{name}: warning" in project.build("-t", "sdist", "-t", "wheel", "-t", "skill")
    assert holding("zebra", project / "dist") + holding("zebra", project / "site") == []
    assert holding("giraffe", project / "dist")


@pytest.mark.parametrize("text", [HABIT, "Zebra.\n"])
def test_a_copy_of_an_overlay_is_left_out(project, home, cli, text):
    project.template()
    mkdocs.configure(project)
    home.overlay(text)
    for name in ("skills/qa/notes.md", "docs/notes.md", "backup.txt"):
        project.write(name, text)
    project.commit()
    mkdocs.build(project)
    cli("build", "--overlays=workspace", "--out=release")
    assert re.search(
        "backup.txt: warning: .* left out", project.build("-t", "sdist", "-t", "wheel")
    )
    assert not any(
        holding(text[:14].strip(), project / each) for each in ("dist", "site", "release")
    )


def test_a_pasted_sentence_stops_a_release_until_it_is_committed(project, home, cli):
    project.template(body="{% include 'part.md' %}\n")
    mkdocs.configure(project)
    home.overlay(f"- {HABIT}- Be brief.\n")
    project.write("templates/part.md", PROSE + HABIT.upper())
    for target in ("sdist", "wheel", "skill"):
        assert "templates/part.md:7: error" in project.build("-t", target, code=1)
    assert "publish.personal" in mkdocs.build(project, code=1)
    cli("build", "--in-place", code=1)
    project.commit()
    assert "the repository already shares" in project.build()


def test_a_wheel_with_personal_text_in_its_package_is_refused_or_marked(project, home, monkeypatch):
    project.template("ship")
    home.overlay(HABIT)
    project.write("acme_tools/__init__.py", f'"""{PROSE}{HABIT}"""')
    said = project.build("-t", "wheel", code=1)
    assert ("__init__.py:7: error" in said, "no personal text" in said) == (True, False)
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    said = project.build("-t", "wheel")
    assert "__init__.py:7: warning" in said
    assert "Do not share this archive" in said
    assert PRIVATE in project.wheel_metadata()


def test_a_readme_with_personal_text_does_not_become_metadata(project):
    project.template()
    project.configure(version='version = "1.0"\nreadme = "README.md"')
    project.write("README.md", BLOCK.format("Zebra.\n"))
    assert "README.md: error" in project.build("-t", "sdist", code=1)


def test_a_copy_of_the_store_stays_out(project, home, cli):
    project.template()
    home.write(f"{LIVE}/SKILL.md", skill_text())
    cli("edit", "personal/claude/qa", "--why", "Zebra", "--old", "tests", "--new", "zebra")
    shutil.copytree(home / ".skill-overlay", project / "backup")
    assert re.search("backup/qa: warning: .* left out", project.build("-t", "sdist"))
    assert holding("zebra", project / "dist") == []


def test_quoted_marks_and_common_or_shared_text_raise_no_alarm(project, home):
    example = BLOCK.format("An example.\n")
    quoted = f"Write `{example.splitlines()[0]}`, as in:\n\n```\n{example}```\n"
    project.template(body="Be brief.\n")
    project.overlay(HABIT)
    home.overlay(
        f"Be brief.\n\n{HABIT}\n```\nfrom collections.abc import Iterable, Iterator\n```\n"
    )
    files = {
        "skills/qa/marks.md": quoted,
        "docs/habits.md": f"{PROSE}Be brief.\n{HABIT}",
        "acme_tools/__init__.py": "from collections.abc import Iterable, Iterator\n",
    }
    for name, text in files.items():
        project.write(name, text)
    assert "publish." not in project.build()
    assert {name: project.sdist()[name].decode() for name in files} == files
    assert HABIT.encode() in project.wheel()[QA]
    assert PRIVATE not in project.wheel_metadata()


@pytest.mark.parametrize("docs", ["docs", "skills"])
def test_a_site_in_the_agents_folder_has_no_installed_skill(home, docs):
    home.write(f"{LIVE}/SKILL.md", skill_text(body="Zebra.\n"))
    mkdocs.configure(folder := Folder(home / ".claude"), docs_dir=docs)
    assert "you installed them from elsewhere" in mkdocs.build(folder, "--strict")
    assert holding("zebra", folder / "site") == []


@needs_symlinks
def test_skills_that_the_agents_folder_links_to_are_still_the_projects(project, home, cli):
    project.write("skills/qa/SKILL.md", skill_text(body="Giraffe.\n"))
    mkdocs.configure(project)
    project.commit()
    Folder(home / ".claude")
    (home / ".claude/skills").symlink_to(project / "skills")
    mkdocs.build(project)
    assert holding("giraffe", project / "site")


@needs_symlinks
@pytest.mark.parametrize("command", ["apply", "edit", "note", "install"])
def test_a_skill_in_shared_dotfiles_gets_personal_text_by_hook(
    project, home, cli, tmp_path, command
):
    dotfiles, source = Folder(tmp_path / "dotfiles"), Folder(tmp_path / "source")
    dotfiles.write("skills/qa/SKILL.md", skill_text())
    dotfiles.commit()
    Folder(home / ".claude")
    (home / ".claude/skills").symlink_to(dotfiles / "skills")
    cli("init", "--yes")
    source.write("ship/SKILL.md", skill_text("ship"))
    if name := {"apply": "qa", "install": "ship"}.get(command):
        home.write(f".skill-overlay/overlays/{name}/SKILL.local.md", "Zebra.\n")
    words = {
        "apply": ["apply"],
        "edit": ["edit", "qa", "--why", "Mine", "--old", "tests", "--new", "zebra"],
        "note": ["note", "Feed the zebra.", "--skill", "qa", "--as", "amendment"],
        "install": ["install", source.path],
    }
    cli(*words[command])
    assert holding("zebra", dotfiles.path) == []
    assert "zebra" in handed(project, name or "qa").lower()


def test_a_new_personal_skill_among_tracked_ones_gets_a_warning(home, cli):
    home.write(f"{LIVE}/SKILL.md", skill_text())
    Folder(home / ".claude").commit()
    assert "output.tracked" in cli("note", "Feed the zebra.", "--as", "new").stderr


def test_a_home_folder_that_tracks_other_files_gets_no_warning(home, cli):
    home.write(".profile", "")
    home.commit()
    home.write(f"{LIVE}/SKILL.md", skill_text())
    home.overlay("Zebra.\n")
    assert "output.tracked" not in cli("apply").stderr


def test_a_tracked_output_folder_gets_no_personal_text(project, home, cli):
    project.template()
    cli("build", "--out", "out")
    project.git("add", "-f", "out")
    home.overlay("Zebra.\n")
    assert "out: note: your personal overlays are left out" in cli("build", "--out", "out").stderr
    assert holding("zebra", project / "out") == []
    assert "warning" not in cli("build").stderr


def test_an_overlays_private_files_ship_neither_with_a_copy_nor_from_a_workspace(project, home):
    home.write(f"{LIVE}/SKILL.md", skill_text())
    home.write(f"{LIVE}/SKILL.local/n.md", "Zebra.\n")
    shutil.copytree(home / LIVE, project / "skills/qa")
    project.template("ship")
    project.write(".claude/skills/ship/SKILL.local/bin/.env", "KEY=zebra\n")
    project.commit()
    said = project.build()
    assert "a copy of a personal overlay" in said
    assert "these files look private, so they are skipped: bin/.env" in said
    assert holding("zebra", project / "dist") == []
