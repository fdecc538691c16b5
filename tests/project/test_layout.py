"""The two layouts, namesakes in plugins, and links."""

import json

import pytest

from hatch_skill_overlay import render_skills
from tests.support import Folder, needs_symlinks, skill_text

SOURCE = "layout = 'source'\n"


def marketplace(project):
    entries = [{"name": name, "source": f"./plugins/{name}"} for name in "ab"]
    project.write(".claude-plugin/marketplace.json", json.dumps({"plugins": entries}, indent=1))
    for name in "ab":
        project.write(f"plugins/{name}/.claude-plugin/plugin.json", f'{{"name": "{name}"}}')
        project.write(f"plugins/{name}/skills/qa/SKILL.md.tmpl", skill_text(body=f"From {name}.\n"))
    project.write("plugins/a/commands/go.md", "Go.")
    project.write("plugins/b/agents/helper.md", "Help.")


def built(project):
    return set(Folder(project / "build/skills").contents()) - {".gitignore", ".skill-overlay.json"}


def broken():
    found = render_skills().diagnostics
    return [(each.path.name, each.line, each.message) for each in found if each.id == "link.broken"]


@pytest.mark.parametrize("source", ["", "source = 'plugins'"])
def test_the_output_of_a_marketplace_is_a_marketplace(cli, project, source):
    marketplace(project)
    wanted = {name.removesuffix(".tmpl") for name in project.contents()}
    project.write("skill-overlay.toml", source)
    project.write(".env", "KEY=1")
    project.overlay("Only b.\n", "b--qa")
    cli("build")
    assert built(project) == wanted
    assert "Only b." in project.read("build/skills/plugins/b/skills/qa/SKILL.md")
    assert "Only b." not in project.read("build/skills/plugins/a/skills/qa/SKILL.md")
    cli("build", "a:qa")
    cli("build", "--check")


def test_namesakes_go_by_their_plugins(cli, project):
    marketplace(project)
    project.write("skill-overlay.toml", SOURCE)
    project.overlay("Whose?\n")
    assert list(render_skills().skills) == ["a:qa", "b:qa"]
    assert "longer names: a:qa, b:qa" in cli("show", "qa", code=1).stderr
    shown = cli("show", "b:qa")
    assert shown.stdout == skill_text(body="From b.\n")
    assert "name the overlay's folder b--qa" in shown.stderr


def test_namesakes_build_in_place_in_either_layout(cli, project):
    marketplace(project)
    cli("build", "--in-place")
    assert "From b." in project.read("plugins/b/skills/qa/SKILL.md")


def test_a_manifest_that_names_what_is_left_out_is_reported(project):
    marketplace(project)
    project.write("skill-overlay.toml", SOURCE + "exclude = ['plugins/b']")
    message = "the link './plugins/b' points to a file that the built skill does not have"
    assert broken() == [("marketplace.json", 9, message)]


def test_the_tree_starts_at_the_source_until_a_link_leaves_it(cli, project):
    project.write("skill-overlay.toml", SOURCE)
    project.write("skills/group/qa/SKILL.md", skill_text())
    project.write("skills/shared.md", "")
    project.write("src/code.py", "")
    cli("build")
    assert built(project) == {"group/qa/SKILL.md", "shared.md"}
    project.write("skills/shared.md", "[a](../docs/a.md), [all](..) and [key](../.env)")
    project.write("docs/a.md", "[b](b.md)")
    project.write("docs/b.md", "")
    project.write(".env", "")
    said = cli("build").stderr
    assert "an extra folder level, skills/" in said
    assert "the link '../.env'" in said
    wanted = {"skills/group/qa/SKILL.md", "skills/shared.md", "docs/a.md", "docs/b.md"}
    assert built(project) == wanted


def test_an_overlays_link_publishes_nothing(cli, project):
    project.write("skill-overlay.toml", SOURCE)
    project.template()
    project.write("diary.md", "")
    project.overlay("\nSee [mine](../../diary.md).\n")
    assert "SKILL.local.md:2: warning: the link" in cli("build").stderr
    assert built(project) == {"qa/SKILL.md"}


@needs_symlinks
def test_a_plugin_that_links_to_a_skill_gets_the_finished_one(cli, project):
    project.write("skill-overlay.toml", SOURCE + "source = '.'")
    project.template()
    project.overlay("Ours.\n")
    (project / "plugin/skills").mkdir(parents=True)
    (project / "plugin/skills/qa").symlink_to("../../skills/qa")
    cli("build")
    assert built(project) == {"skills/qa/SKILL.md", "plugin/skills/qa/SKILL.md"}
    assert "Ours." in project.read("build/skills/plugin/skills/qa/SKILL.md")


def test_a_broken_link_says_when_the_other_layout_would_mend_it(project):
    project.write(
        "skills/a/qa/SKILL.md", skill_text(body="[x](../../b/ship/SKILL.md)\n[y](gone.md)")
    )
    project.write("skills/b/ship/SKILL.md", skill_text("ship"))
    gone = ("SKILL.md", 7, "the link 'gone.md' points to a file that the built skill does not have")
    mended, other = broken()
    assert (mended[1], other) == (6, gone)
    hints = [each.hint for each in render_skills().diagnostics if each.id == "link.broken"]
    assert ['layout = "source"' in each for each in hints] == [True, False]
    project.write("skill-overlay.toml", SOURCE)
    assert broken() == [gone]


@pytest.mark.parametrize(
    "text",
    [
        "[a](gone.md#part)",
        '![a](img/gone.png "Title")',
        "[a](<gone file.md>)",
        "[a]: ./gone.md",
        '<img alt="a" src="gone.png">',
        "[a](GUIDE.md)",
        "[a](../ship/gone.md)",
        "[a](guide.md.tmpl)",
    ],
)
def test_each_form_of_a_dead_link_is_reported_where_it_was_written(project, text):
    project.template(body="{% include 'part.md' %}")
    project.template("ship")
    project.write("skills/qa/guide.md.tmpl", "")
    project.write("templates/part.md", f"\n\n{text}\n")
    assert [each[:2] for each in broken()] == [("part.md", 3)]


@pytest.mark.parametrize(
    "text",
    [
        "[a](a%20b.md) [b](./) [c](../SKILL.md#top) [d](../../ship/) [e](../../ship/made.md?raw=1)",
        "[from the skill's folder](references/a%20b.md)",
        "[a](https://example.com/a.md) [b](#top) [c](/docs/a.md) [d](mailto:a@example.com)",
        "`[a](gone.md)`\n\n```\n[a](gone.md)\n```\n\n<!-- [a](gone.md) -->",
        "[text](url) [b]({folder}/a.md) [c](${ROOT}/a.md) items[0](x, y)",
        "[^1]: note.md\n\n[Step]: Do it now.",
    ],
)
def test_links_that_work_and_examples_are_not_reported(cli, project, text):
    project.template()
    project.template("ship")
    project.write("skills/ship/made.md.tmpl", "Text.")
    project.write("skills/qa/references/a b.md", text)
    assert broken() == []
    assert "link.broken" not in cli("show", "qa").stderr


def test_one_skill_installed_for_two_agents_passes_the_check(cli, project, home, tmp_path):
    Folder(tmp_path / "kit").write("qa/SKILL.md", skill_text())
    home.overlay("Mine.\n")
    cli("install", tmp_path / "kit", "--scope=workspace", "--host=claude", "--host=codex")
    assert "Checked 2 skills: no problems" in cli("check", "--strict").stderr
