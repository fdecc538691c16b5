import os
import sys

import pytest

from tests.hatch.support import HOOK, PRIVATE, QA, WHEEL, zip_modes
from tests.support import skill_text


def test_a_repo_of_skills_alone_gets_a_wheel_for_others_and_a_copy_with_both_overlays(
    project, home
):
    project.template()
    project.overlay("## Tests\n\nUse the team's command.\n")
    home.overlay("## Tests\n\nUse my command.\n\n## Tone\n\nBe brief.\n")
    output = project.build("-t", "wheel")
    assert list(project.wheel()) == [QA]
    assert b"the team's command" in project.wheel()[QA]
    assert b"Be brief." not in project.wheel()[QA]
    text = project.read("build/skills/qa/SKILL.md")
    assert "the team's command" in text
    assert "Be brief." in text
    assert "my command" not in text
    assert "SKILL.local.md" in output


def test_a_rebuild_has_the_new_template_and_both_overlays(project, home):
    project.template()
    project.overlay("## Team\n\nTeam rule.\n")
    home.overlay("## Mine\n\nMy rule.\n")
    project.build("-t", "wheel")
    project.template(body="# QA\n\nA new step.\n\n<<USER_OVERLAY>>\n")
    project.build("-t", "wheel")
    shipped = project.wheel()[QA]
    assert shipped.index(b"A new step.") < shipped.index(b"Team rule.")
    text = project.read("build/skills/qa/SKILL.md")
    assert text.index("A new step.") < text.index("My rule.") < text.index("Team rule.")


@pytest.mark.parametrize(
    ("modules", "tables", "place"),
    [
        (["acme_tools/__init__.py"], "", "acme_tools/skills"),
        (["src/acme_tools/__init__.py"], "", "acme_tools/skills"),
        (["acme_tools.py"], "", "acme_tools/skills"),
        (["corp/acme_tools/__init__.py"], "", "corp/acme_tools/skills"),
        (["lib/kit/__init__.py"], WHEEL + 'packages = ["lib/kit"]', "kit/skills"),
        (["lib/kit/run.py"], WHEEL + 'packages = ["lib/kit"]', "kit/skills"),
        (["kit/__init__.py"], WHEEL + 'include = ["kit"]\nsources = {"" = "a"}', "a/kit/skills"),
        (
            ["able/__init__.py", "acme_tools/__init__.py"],
            WHEEL + 'packages = ["able", "acme_tools"]',
            "acme_tools/skills",
        ),
        (["acme_tools/__init__.py"], 'wheel-dir = "share/agent"', "share/agent"),
        ([], WHEEL + 'only-include = ["skills"]', "skills"),
        ([], WHEEL + 'force-include = {skills = "acme/data"}', "acme/data"),
    ],
)
def test_skills_follow_the_layout_of_the_project(project, modules, tables, place):
    project.configure(HOOK + tables)
    project.template()
    for module in modules:
        project.write(module, "")
    project.build("-t", "wheel")
    names = list(project.wheel())
    assert [name for name in names if not name.endswith(".py")] == [f"{place}/qa/SKILL.md"]
    assert len(names) == len(modules) + 1


@pytest.mark.parametrize(
    "tables",
    ["", WHEEL + 'exclude = ["*.tmpl"]', WHEEL + 'artifacts = ["*.md", "*.tmpl"]'],
)
def test_skills_inside_a_package_replace_what_they_are_made_from(project, tables):
    project.configure(HOOK + 'source = "src/acme_tools/agent"\n' + tables)
    files = {
        "__init__.py": "",
        "agent/__init__.py": "",
        "agent/_parts/steps.md": "Shared steps.\n",
        "agent/_parts/unused.md.tmpl": "Unused.\n",
        "agent/qa/SKILL.md.tmpl": skill_text(body='{% include "_parts/steps.md" %}'),
        "agent/qa/SKILL.md": "Stale.\n",
        "agent/qa/SKILL.local.md": "Team rule.\n",
        "agent/qa/SKILL.local.md~": "Old team rule.\n",
        "agent/qa/notes.md.tmpl": "About {{ name }}.\n",
        "agent/qa/notes.md": "Stale.\n",
        "agent/qa/run.py": "print()\n",
    }
    for name, text in files.items():
        project.write(f"src/acme_tools/{name}", text)
    project.build()
    wheel = project.wheel()
    assert sorted(name.removeprefix("acme_tools/") for name in wheel) == [
        "__init__.py",
        "agent/__init__.py",
        "agent/qa/SKILL.md",
        "agent/qa/notes.md",
        "agent/qa/run.py",
    ]
    assert b"Shared steps." in wheel["acme_tools/agent/qa/SKILL.md"]
    assert b"Team rule." in wheel["acme_tools/agent/qa/SKILL.md"]
    assert wheel["acme_tools/agent/qa/notes.md"] == b"About qa.\n"
    assert project.wheel_from_sdist() == wheel


def test_a_package_keeps_its_own_templates_and_the_data_that_a_skill_quotes(project):
    own = ["acme_tools/__init__.py", "acme_tools/page.html.tmpl", "acme_tools/schema.json"]
    for name in own:
        project.write(name, "")
    project.write(f"{QA}.tmpl", skill_text(body='{% include "acme_tools/schema.json" %}Go.\n'))
    project.build("-t", "wheel")
    assert sorted(project.wheel()) == [*own, QA]


def test_wheel_dir_moves_a_skill_out_of_its_package(project):
    project.configure(HOOK + 'wheel-dir = "share"')
    project.write("acme_tools/__init__.py", "")
    project.write(QA, skill_text())
    project.build("-t", "wheel")
    assert sorted(project.wheel()) == ["acme_tools/__init__.py", "share/qa/SKILL.md"]


def test_shared_data_lets_no_raw_overlay_in(project):
    project.configure(HOOK + WHEEL + 'shared-data = {skills = "share"}')
    project.write("acme_tools.py", "")
    project.write("skills/qa/SKILL.md", skill_text())
    project.write("skills/qa/SKILL.local.md", "Team rule.\n")
    project.build("-t", "wheel")
    shared = "acme_tools-1.0.data/data/share/qa/SKILL.md"
    assert sorted(project.wheel()) == [shared, "acme_tools.py", QA]


def test_only_a_wheel_with_personal_text_is_marked_private(project, home, monkeypatch):
    project.template()
    project.overlay("## Team\n\nTeam rule.\n")
    home.overlay("## Mine\n\nMy rule.\n")
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    project.build("-t", "wheel", "-t", "sdist")
    assert PRIVATE in project.wheel_metadata()
    assert PRIVATE not in project.sdist()["PKG-INFO"]

    monkeypatch.delenv("SKILL_OVERLAY_LAYERS")
    project.build("-t", "wheel")
    assert PRIVATE not in project.wheel_metadata()
    assert b"My rule." not in project.wheel()[QA]


def test_templates_see_a_dynamic_version(project):
    project.configure(HOOK + '[tool.hatch.version]\npath = "v.py"', version='dynamic = ["version"]')
    project.write("v.py", '__version__ = "2.5"\n')
    project.template(body="Version {{ project.version }}.\n")
    project.build()
    assert b"Version 2.5." in project.wheel()[QA]
    assert project.wheel_from_sdist() == project.wheel()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no executable bit")
def test_every_archive_is_reproducible_and_keeps_scripts_executable(project):
    template = project.template()
    script = project.write("skills/qa/run.sh", "#!/bin/sh\n")
    script.chmod(0o775)
    targets = ("-t", "sdist", "-t", "wheel", "-t", "skill")
    project.build(*targets)
    first = project.contents()

    script.chmod(0o700)
    template.chmod(0o600)
    os.utime(script, (1e9, 1e9))
    project.build(*targets)
    assert project.contents() == first
    assert zip_modes(project / "dist/qa.zip") == {"qa/SKILL.md": 0o644, "qa/run.sh": 0o755}
    modes = zip_modes(project.artifact("*.whl"))
    assert (modes[QA], modes["acme_tools/skills/qa/run.sh"]) == (0o644, 0o755)


def test_an_editable_wheel_does_not_hide_a_package_that_is_itself_a_skill(project):
    project.configure(HOOK + WHEEL + 'packages = ["qa"]\ndev-mode-dirs = ["."]')
    project.write("qa/__init__.py", "")
    project.write("qa/SKILL.md.tmpl", skill_text())
    project.build("-t", "wheel:editable")
    assert [name for name in project.wheel() if name.startswith("qa/")] == ["qa/SKILL.md"]
