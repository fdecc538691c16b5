"""Who gets which layers from a build, and how git is asked about that."""

import os
import shutil

import pytest

from tests.hatch.support import HOOK, PRIVATE, QA, HatchProject
from tests.private.support import holding
from tests.support import Folder, needs_symlinks, skill_text

OUT = "build/skills/qa/SKILL.md"
ALL_TARGETS = ("-t", "sdist", "-t", "wheel", "-t", "skill")


@pytest.fixture
def project(project):
    project.git("init", "-q")
    project.template()
    return HatchProject(project.path).configure()


def test_a_build_writes_your_copy_beside_the_archives_and_says_who_got_what(project, home):
    home.overlay("## Ports\n\nUse port 1.\n\n## Mine\n\nZebra.\n")
    project.overlay("## Ports\n\nUse port 2.\n")
    said = project.build(*ALL_TARGETS)
    team = "the workspace's .claude/skills/qa/SKILL.local.md, and no personal text."
    for archive in ("the sdist", "the wheel", "each zip"):
        assert f"For others: {archive} has {team}" in said
    assert said.count("For you: build/skills/ has 1 skill, with your personal text from") == 1
    mine = project.read(OUT)
    assert ("Zebra" in mine, "port 2" in mine, "port 1" in mine) == (True, True, False)
    assert (holding("zebra", project / "dist"), len(holding("port 2", project / "dist"))) == ([], 3)
    assert PRIVATE not in project.wheel_metadata()
    assert "build/" not in project.git("status", "--porcelain")


@pytest.mark.parametrize("problem", ["file", "overlay", "hand edit"])
def test_a_problem_with_your_copy_does_not_fail_the_archives(project, home, cli, problem):
    if problem == "file":
        project.write("build/skills", "")
    elif problem == "overlay":
        home.overlay("---\nset: [\n---\nZebra.\n")
    else:
        cli("build")
        project.write(OUT, "By hand.\n")
    said = project.build("-t", "wheel")
    assert "warning: the skills were not written to your build folder" in said
    assert "For you" not in said
    assert b"Run the tests." in project.wheel()[QA]
    assert problem != "hand edit" or project.read(OUT) == "By hand.\n"


def test_a_front_end_gets_the_wheel_alone(project, home):
    home.overlay("Zebra.\n")
    project.python("-c", "from hatchling.build import build_wheel; build_wheel('dist')")
    assert (holding("zebra", project.path), (project / "build").exists()) == ([], False)


def test_private_archives_are_marked_and_git_ignores_them(project, home, monkeypatch):
    home.overlay("Zebra.\n")
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    assert "Do not share this archive: the wheel" in project.build(*ALL_TARGETS)
    assert PRIVATE in project.wheel_metadata()
    holders = [name.partition("/")[0] for name in holding("zebra", project / "dist")]
    assert holders == [project.artifact("*.whl").name, "qa.zip"]
    project.git("add", "-A")
    assert project.git("ls-files", "dist", "build") == "dist/acme_tools-1.0.tar.gz\n"


@pytest.mark.parametrize("target", ["wheel", "skill"])
def test_a_private_archive_does_not_replace_a_tracked_one(project, home, monkeypatch, target):
    project.build("-t", target)
    project.commit()
    home.overlay("Zebra.\n")
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    assert "would contain personal text" in project.build("-t", target, code=1)
    assert holding("zebra", project / "dist") == []


@pytest.mark.parametrize("flag", ["--in-place", "--out=shared"])
def test_personal_text_that_is_asked_into_a_shared_file_is_an_error(project, home, cli, flag):
    home.overlay("Zebra.\n")
    project.write("shared/.gitignore", "")
    before = project.contents()
    said = cli("build", flag, "--overlays=workspace,personal", code=1).stderr
    assert "would contain personal text" in said
    assert project.contents() == before


def test_a_build_from_an_sdist_reads_no_personal_overlay_unasked(project, home, monkeypatch):
    project.build("-t", "sdist")
    home.overlay("Zebra.\n", "_all")
    assert b"Zebra" not in project.wheel_from_sdist()[QA]
    unpacked = HatchProject(project.path.with_name("unpacked"))
    assert not (unpacked / "build").exists()
    unpacked.build("--hooks-only")
    assert "Zebra" not in unpacked.read(OUT)
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    assert b"Zebra" in project.wheel_from_sdist()[QA]


def test_overlays_of_several_levels_are_named_and_give_the_same_wheel_through_the_sdist(tmp_path):
    top = Folder(tmp_path / "top")
    project = HatchProject(top / "libs/tools").configure(HOOK)
    project.template()
    places = [
        f"{level}{agent}/skills/{name}"
        for level in ("", "libs/", "libs/tools/")
        for name in ("_all", "qa")
        for agent in (".agents", ".claude")
    ]
    for number, place in enumerate(["libs/tools/skills/qa", *places]):
        top.write(f"{place}/SKILL.local.md", f"## Own {number}\n\nText.\n\n## Same\n\n{place}\n")
        top.write(f"{place}/SKILL.local/same.md", place)
    top.commit()
    said = project.build("-t", "sdist", "-t", "wheel")
    [line] = (each for each in said.splitlines() if each.startswith("For others: the wheel"))
    assert line.count("SKILL.local.md") == 13
    wheel = project.wheel()
    assert wheel[QA].count(b"## Own") == 13
    assert wheel[QA.replace("SKILL.md", "same.md")] == b"libs/tools/.claude/skills/qa"
    shutil.move(project / "dist", (moved := HatchProject(tmp_path / "moved")).path)
    assert moved.wheel_from_sdist() == wheel


@pytest.fixture
def ignored(project):
    """An overlay and a file of the skill that git ignores, beside a team's overlay."""
    project.write(".git/info/exclude", "/.agents/\nnotes.md\n")
    project.overlay("## Ours\n\nGiraffe.\n")
    project.commit()
    project.write(".agents/skills/qa/SKILL.local.md", "## Mine\n\nZebra.\n")
    project.write("skills/qa/notes.md", "Zebra notes.\n")


@pytest.mark.parametrize(
    "oddity",
    [
        "other owner",
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "no git",
        pytest.param("link", marks=needs_symlinks),
    ],
)
def test_ignored_files_stay_out_however_git_is_reached(
    project, ignored, tmp_path, monkeypatch, oddity
):
    other = Folder(tmp_path / "other")
    other.write(".agents/skills/qa/SKILL.local.md", "")
    other.write("skills/qa/notes.md", "")
    other.commit()
    root = project.path
    if oddity == "link":
        (root := tmp_path / "link").symlink_to(project.path)
    else:
        variables = {
            "other owner": ("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1"),
            "GIT_DIR": ("GIT_DIR", other / ".git"),
            "GIT_INDEX_FILE": ("GIT_INDEX_FILE", other / ".git/index"),
            "no git": ("PATH", other.path),
        }
        monkeypatch.setenv(*map(os.fspath, variables[oddity]))
    project.python(
        "-c",
        "import sys\nfrom hatchling.builders import sdist, wheel\n"
        "for builder in (sdist.SdistBuilder, wheel.WheelBuilder):\n"
        "    list(builder(sys.argv[1]).build(versions=['standard']))",
        root,
    )
    assert holding("zebra", project / "dist") == []
    assert len(holding("giraffe", project / "dist")) == 2


@pytest.mark.parametrize("file", ["index", "config", "HEAD"])
def test_a_broken_repository_stops_a_build_for_others(project, ignored, cli, file):
    project.write(f".git/{file}", "[broken")
    assert "git failed to list the files" in project.build("-t", "wheel", code=1)
    assert "git failed to list the files" in cli("build", "--in-place", code=1).stderr
    assert holding("zebra", project / "dist") == []
    assert not (project / "skills/qa/SKILL.md").exists()


@needs_symlinks
def test_an_overlay_reached_through_a_personal_folder_is_yours_until_committed(project, home, cli):
    project.commit()
    (Folder(home / ".claude/skills") / "qa").symlink_to(project / "skills/qa")
    home.overlay("Zebra.\n")
    cli("build", "--in-place")
    assert "Zebra" not in project.read("skills/qa/SKILL.md")
    assert "Zebra" in cli("show", "qa").stdout
    project.commit()
    cli("build", "--in-place")
    assert "Zebra" in project.read("skills/qa/SKILL.md")


def test_an_ignored_overlay_keeps_the_rank_of_its_place(project, home, cli):
    project.write(".gitignore", "/.claude/\n")
    home.overlay("## Ports\n\nUse port 1.\n")
    project.write(".agents/skills/qa/SKILL.local.md", "## Ports\n\nUse port 2.\n")
    project.overlay("## Ports\n\nUse port 3.\n")
    project.build("-t", "wheel")
    assert b"port 2" in project.wheel()[QA]
    assert [f"port {each}" in project.read(OUT) for each in "123"] == [False, False, True]


def test_a_skill_that_is_not_a_template_ships_without_its_ignored_overlay(project):
    project.write("skills/ship/SKILL.md", skill_text("ship"))
    project.write("skills/ship/SKILL.local.md", "Zebra.\n")
    project.write("skills/ship/SKILL.local/notes.md", "Zebra notes.\n")
    project.write(".gitignore", "*.local.md\n")
    project.build(*ALL_TARGETS)
    assert holding("zebra", project / "dist") == []
    assert holding("zebra", project / "build") == ["skills/ship/SKILL.md", "skills/ship/notes.md"]
