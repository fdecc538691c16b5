"""What a build gets right with few settings or none."""

import pytest

from tests.support import skill_text

HEAD = "---\nname: qa\ndescription: Tests.\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "metadata:\n  team: web\n"),
        ("metadata: {v: 1.10}\n", "metadata: {team: web, v: 1.10}\n"),
        ("metadata:\n    v: 1.10 # Kept.\n", "metadata:\n    v: 1.10 # Kept.\n    team: web\n"),
        ("metadata:\n  team: api\n  v: 'x'\n", "metadata:\n  team: web\n  v: 'x'\n"),
    ],
)
def test_add_gives_metadata_one_key_and_revert_takes_it_away(cli, project, home, before, after):
    original, installed = f"{HEAD}{before}---\nRun.\n", ".claude/skills/qa/SKILL.md"
    project.write("skills/qa/SKILL.md", original)
    home.write(installed, original)
    home.overlay("---\nadd:\n  metadata:\n    team: web\n---\n")
    cli("build")
    cli("apply")
    assert project.read("build/skills/qa/SKILL.md").startswith(f"{HEAD}{after}---\n")
    assert home.read(installed).startswith(f"{HEAD}{after}---\n")
    cli("revert", "qa")
    assert home.read(installed) == original


def test_two_layers_add_to_one_table(cli, project, home):
    project.write("skills/qa/SKILL.md", f"{HEAD}metadata:\n  tags: [a]\n---\nRun.\n")
    home.overlay("---\nadd: {metadata: {team: me, v: 1.10, tags: [b]}}\n---\n")
    project.overlay("---\nadd: {metadata: {team: web}}\n---\n")
    cli("build")
    wanted = 'metadata:\n  tags: [a, b]\n  team: web\n  v: "1.10"\n---\n'
    assert wanted in project.read("build/skills/qa/SKILL.md")


def test_keys_cannot_be_added_to_a_text(cli, project):
    project.template()
    project.overlay("---\nadd: {description: {team: web}}\n---\n")
    assert "[overlay.key]" in cli("build", code=1).stderr


@pytest.mark.parametrize(
    "tag", ['{% include "a.md" %}', "{%- if a %}", '{{ read_file("a") }}', "{{ a | upper }}"]
)
def test_a_tag_in_a_plain_skill_gets_a_warning_unless_it_is_code(cli, project, tag):
    project.write("skills/qa/SKILL.md", skill_text(body=f"{tag}\n"))
    assert "[advice.unrendered]" in cli("build").stderr
    project.write("skills/qa/SKILL.md", skill_text(body=f"`{tag}`\n"))
    assert "[advice.unrendered]" not in cli("build").stderr


@pytest.mark.parametrize(
    ("schema", "has_server"), [("https://agent-plugins.org/plugin.json", True), ("other", False)]
)
def test_the_source_layout_keeps_a_root_manifest(cli, project, schema, has_server):
    project.write("pyproject.toml", '[tool.skill-overlay]\nlayout = "source"\n')
    project.template()
    project.write("plugin.json", f'{{"$schema": "{schema}"}}')
    project.write("mcp.json", "{}")
    project.write("bin/server.js", "run()")
    cli("build")
    for name in ("plugin.json", "mcp.json", "skills/qa/SKILL.md"):
        assert (project / "build/skills" / name).exists()
    assert (project / "build/skills/bin/server.js").exists() is has_server
