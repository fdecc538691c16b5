import pytest

from hatch_skill_overlay import render_skills
from tests.support import Folder, needs_symlinks


def rendered(root=".", **options):
    result = render_skills(root, **options)
    return result.skills["qa"].text, [found.id for found in result.diagnostics]


@pytest.mark.parametrize(
    "folder",
    [".claude/skills", ".codex/skills", ".config/opencode/skills", ".skill-overlay/overlays"],
)
def test_a_personal_overlay_is_found_in_any_agents_folder(project, home, folder):
    project.template()
    home.write(f"{folder}/qa/SKILL.local.md", "mine")
    assert "begin personal -->\nmine\n" in rendered()[0]


def test_claude_config_dir_is_honoured(project, home, monkeypatch):
    project.template()
    home.overlay("usual")
    home.write("elsewhere/skills/qa/SKILL.local.md", "moved")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "elsewhere"))
    assert "moved" in rendered()[0]


def test_every_overlay_counts_and_the_nearest_comes_last(project):
    project.template()
    project.overlay("first")
    project.write(".agents/skills/qa/SKILL.local.md", "second")
    project.write("skills/qa/SKILL.local.md", "third")
    text, ids = rendered()
    assert text.index("third") < text.index("second") < text.index("first")
    assert ids == []


def test_parents_are_searched_up_to_the_git_root_only(project):
    inner = Folder(project / "repo/package")
    inner.template()
    project.overlay("above")
    Folder(project / "repo").git("init", "-q")
    assert "above" not in rendered(inner.path)[0]
    assert "above" in rendered(inner.path, workspace=project.path)[0]
    Folder(project / "repo").overlay("repository")
    assert "repository" in rendered(inner.path)[0]


def test_the_home_folder_is_never_a_workspace(home):
    home.git("init", "-q")
    home.overlay("mine")
    Folder(home / "code").template()
    assert "mine" not in rendered(home / "code", overlays="workspace")[0]
    assert render_skills(home / "code", workspace=home.path).diagnostics[0].id == "settings.invalid"


def test_an_overlay_beside_a_template_in_a_personal_folder_is_personal(home):
    home.write(".claude/skills/qa/SKILL.md.tmpl", "---\nname: qa\ndescription: d\n---\n")
    home.overlay("mine")
    assert "mine" not in rendered(home / ".claude/skills/qa", overlays="workspace")[0]


@needs_symlinks
def test_only_a_personal_overlay_may_link_anywhere(project, home):
    project.template()
    secret = home.write("notes.md", "private")
    for folder in (project, home):
        (folder / ".claude/skills/qa").mkdir(parents=True)
        (folder / ".claude/skills/qa/SKILL.local.md").symlink_to(secret)
    text, ids = rendered()
    assert ids == ["source.link"]
    assert "begin personal -->\nprivate" in text


@needs_symlinks
def test_two_ways_to_one_file_are_one_overlay(project, home):
    project.template()
    home.write(".agents/skills/qa/SKILL.local.md", "mine")
    (home / ".claude").mkdir()
    (home / ".claude/skills").symlink_to(home / ".agents/skills")
    text, ids = rendered()
    assert (text.count("mine"), ids) == (1, [])
