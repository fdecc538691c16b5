"""Which skills and files a build takes, and what it says of the others."""

import json
import re

import pytest

from hatch_skill_overlay import render_skills
from hatch_skill_overlay.context.skill_files import FileSelection
from hatch_skill_overlay.project.finder import find_skills
from tests.support import needs_symlinks, skill_text


@pytest.fixture
def skills(project):
    def write(*folders):
        for folder in folders:
            project.write(f"{folder}/SKILL.md", skill_text(folder.rpartition("/")[2]))

    return write


def files():
    result = render_skills()
    assert result.ok, result.diagnostics
    return {name: set(skill.files) for name, skill in result.skills.items()}


def follow_advice(cli, project, key, code=0):
    """Paste the line that a message names into the settings."""
    [line] = re.findall(rf": ({key} = .*)", cli("check", code=code).stdout)
    project.write("skill-overlay.toml", line)


def test_a_nested_skill_is_a_file_until_it_is_asked_for(cli, project, skills):
    skills("skills/qa", "skills/qa/debugging")
    assert files() == {"qa": {"SKILL.md", "debugging/SKILL.md"}}
    assert cli("show", "debugging").stdout == skill_text("debugging")
    assert "Checked 1 skill" in cli("check", "debugging").stderr
    follow_advice(cli, project, "source")
    assert files() == {"qa": {"SKILL.md", "debugging/SKILL.md"}, "debugging": {"SKILL.md"}}


def test_a_nested_template_is_a_skill_and_a_file(cli, project):
    project.template()
    project.write("skills/qa/inner/SKILL.md.tmpl", skill_text("{{ name }}", "<<USER_OVERLAY>>\n"))
    project.overlay("Ours.\n", "inner")
    built = render_skills().skills
    assert "Ours." in built["inner"].text
    assert b"name: inner" in built["qa"].files["inner/SKILL.md"]
    assert b"USER_OVERLAY" not in built["qa"].files["inner/SKILL.md"]
    cli("build", "--in-place")
    assert "Ours." in project.read("skills/qa/inner/SKILL.md")
    cli("build", "--in-place", "--check")


@pytest.mark.parametrize("top", ["", "plugin/"])
def test_a_skill_at_the_root_of_a_project_or_plugin_swallows_no_other(project, skills, top):
    project.write(f"{top}SKILL.md", skill_text("plugin"))
    project.write(f"{top}.claude-plugin/plugin.json", "{}")
    skills(f"{top}qa", f"{top}group/ship", f"{top}references/style")
    found = files()
    assert set(found) == {"plugin", "qa", "ship"}
    assert {name for name in found["plugin"] if "." not in name[0]} == {
        "SKILL.md",
        "references/style/SKILL.md",
    }


def test_fixtures_are_no_skills_but_a_skill_or_group_may_be_called_tests(project, skills):
    skills("tests/a", "lib/test/data/b", "p/skills/fixtures/c")
    skills("p/skills/tests", "q/skills/test/unit", "p/skills/.curated/pdf")
    assert set(files()) == {"tests", "unit", "pdf"}


@pytest.mark.parametrize("other", ["plugins/p/skills/two", ".github/skills/two", "two"])
def test_a_skill_outside_the_source_is_named_with_the_line_that_takes_it(
    cli, project, skills, other
):
    skills("skills/one", other)
    assert other in cli("build").stderr
    report = json.loads(cli("check", "--strict", "--json").stdout)
    assert (report["diagnostics"], report["notes"][0]["id"]) == ([], "source.left-out")
    follow_advice(cli, project, "source")
    assert set(files()) == {"one", "two"}
    assert cli("check").stdout == ""


def test_a_repository_with_only_an_agents_folder_is_told_the_setting(cli, project, skills):
    skills(".claude/skills/qa")
    assert 'source = [".claude/skills"]' in cli("build", code=1).stderr


def test_an_installed_copy_of_an_own_skill_is_not_mentioned(cli, skills):
    skills("skills/qa", ".claude/skills/qa")
    assert cli("check").stdout == ""


def test_exclude_leaves_out_skills_and_files(cli, project, skills):
    skills("skills/qa", "skills/drafts/a", "skills/drafts/keep")
    project.write("skills/qa/evals/a.json", "")
    project.write("skills/qa/a.log", "")
    project.write(
        "skill-overlay.toml", "exclude = ['skills/drafts/*', '!keep/', 'evals/', '*.log']"
    )
    assert files() == {"qa": {"SKILL.md"}, "keep": {"SKILL.md"}}


def test_a_file_that_is_held_back_is_named_and_can_be_asked_for(cli, project, skills):
    skills("skills/qa")
    project.write("skills/qa/assets/.vscode/settings.json", "{}")
    follow_advice(cli, project, "exclude")
    project.write("skills/qa/.env", "KEY=1")
    assert files() == {"qa": {"SKILL.md", "assets/.vscode/settings.json"}}
    project.write("skill-overlay.toml", "exclude = ['skills/*', '!skills/qa']")
    assert files() == {"qa": {"SKILL.md"}}


def test_another_tools_templates_get_the_line_that_copies_them(cli, project, skills):
    skills("qa")
    project.write("qa/SKILL.md.tmpl", "{{PREAMBLE}}")
    project.write("qa/part.md.tmpl", "{{PART}}")
    project.write("qa/part.md", "Done.")
    follow_advice(cli, project, "copy", code=1)
    assert files() == {"qa": {"SKILL.md", "SKILL.md.tmpl", "part.md", "part.md.tmpl"}}
    cli("build", "--in-place")
    assert project.read("qa/SKILL.md") == skill_text()


def test_one_foreign_template_among_ours_gets_a_narrow_pattern(cli, project):
    project.template(body="{{ host }}")
    project.write("skills/qa/assets/main.go.tmpl", "{{ .Name }}")
    follow_advice(cli, project, "copy", code=1)
    assert files() == {"qa": {"SKILL.md", "assets/main.go.tmpl"}}
    assert render_skills().skills["qa"].text.endswith("claude")


def test_a_broken_skeleton_gets_the_line_that_leaves_it_out(cli, project, skills):
    skills("skills/qa")
    project.write("skills/skeleton/SKILL.md", "---\ndescription: [what it does]\n---\n")
    follow_advice(cli, project, "exclude", code=1)
    assert set(files()) == {"qa"}


@needs_symlinks
@pytest.mark.parametrize("target", ["nowhere", "../../../home/key"])
def test_one_odd_file_is_named_and_costs_no_skill(cli, project, home, skills, target):
    skills("skills/qa")
    home.write("key", "Private.")
    (project / "skills/qa/odd").symlink_to(target)
    assert re.search("odd: warning: .* left out", cli("build").stderr)
    assert files() == {"qa": {"SKILL.md"}}


@pytest.mark.parametrize(
    "line",
    ["source = []", "exclude = [1]", "copy = ['a\\b']", "layout = 'tree'", "exclude = ['!']"],
)
def test_a_bad_value_names_its_line(project, line):
    project.write("skill-overlay.toml", f"\n{line}")
    [found] = render_skills().diagnostics
    assert (found.id, found.line) == ("settings.invalid", 2)


def test_a_skill_at_the_root_is_built_with_those_in_the_skills_folder(cli, project, skills):
    skills("skills/qa")
    project.write("SKILL.md", skill_text("kit"))
    assert files() == {"kit": {"SKILL.md"}, "qa": {"SKILL.md"}}
    cli("build")
    assert cli("check").stdout == ""
    project.write("build/server.js", "")
    assert "are not for agents: build" in cli("check").stdout


def test_a_folder_that_is_known_to_be_one_skill_keeps_the_skills_below_it(project, skills):
    skills("qa", "qa/skills/inner")
    top, selection = project / "qa", FileSelection(project / "qa")
    assert len(find_skills([top], selection).skills) == 2
    found = find_skills([top], selection, is_one_skill=True)
    assert [(each.folder, each.apart) for each in found.skills] == [(top, ())]
    assert [each.folder.name for each in found.nested] == ["inner"]
