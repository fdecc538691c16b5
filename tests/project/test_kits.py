"""`extends`: a kit's partials, variables and overlays as the weakest of the team's layers."""

import json

import pytest

from tests.support import Folder, needs_symlinks

BODY = '{% include "rules.md" %}{{ branch }} {{ runner }} {{ shout("a") }}\n\n<<USER_OVERLAY>>\n'


def fill_kit(kit):
    kit.write(
        "skill-overlay.toml", 'imports = ["m.md"]\nvariables = {branch = "kit", runner = "tox"}'
    )
    kit.write("templates/rules.md", "Kit rule.\n")
    kit.write("templates/m.md", "{% macro shout(x) %}{{ x | upper }}{% endmacro %}")
    kit.write("overlays/_all/SKILL.local.md", "## Style\n\nKit style.\n\n## Tests\n\nKit tests.\n")
    kit.write("__init__.py", "raise SystemExit('The kit ran.')")
    return kit


def install_package(environment, name="acme_kit"):
    site = Folder(environment / "lib/python3/site-packages")
    kit = fill_kit(Folder(site / name))
    record = "".join(f"{name}/{file},,\n" for file in kit.contents())
    site.write(f"{name}-1.0.dist-info/RECORD", record)
    return kit


def extend(project, *kits):
    project.write(
        "skill-overlay.toml", f'extends = {json.dumps(kits)}\nvariables.branch = "main"\n'
    )
    project.template(body=BODY)


@pytest.fixture(params=["py:Acme.Kit", "shared/kit"])
def kit(request, project):
    extend(project, request.param)
    project.write(".gitignore", ".venv\n")
    is_package = request.param.startswith("py:")
    kit = (
        install_package(project / ".venv")
        if is_package
        else fill_kit(Folder(project / "shared/kit"))
    )
    project.commit()
    kit.name = request.param
    return kit


def test_the_kit_gives_way_to_the_workspace_and_not_to_the_person(cli, project, home, kit):
    project.overlay("## Tests\n\nOur tests.\n", "_all")
    home.overlay("## Style\n\nMy style.\n\n## Tone\n\nMy tone.\n")
    text = cli("show", "qa").stdout
    assert "Kit rule.\nmain tox A\n" in text
    assert [each in text for each in ("Kit style", "Our tests", "My tone")] == [True] * 3
    assert [each in text for each in ("My style", "Kit tests")] == [False] * 2
    assert "Kit style" in cli("show", "qa", "--overlays", "workspace").stdout
    assert "Kit style" not in cli("show", "qa", "--overlays", "none").stdout


@pytest.mark.usefixtures("kit")
def test_the_projects_partial_replaces_the_kits(cli, project):
    project.write("templates/rules.md", "Our rule.\n")
    assert "Our rule.\nmain" in cli("show", "qa").stdout


def test_blame_names_the_kit(cli, kit):
    blamed = cli("show", "qa", "--blame").stdout
    assert f"kit: {kit.name}/templates/rules.md:1" in blamed
    assert f"kit: {kit.name}/overlays/_all/SKILL.local.md:3" in blamed
    lines = json.loads(cli("show", "qa", "--blame", "--json").stdout)["lines"]
    assert {line["text"]: line.get("kit") for line in lines}["Kit style.\n"] == kit.name


@pytest.mark.parametrize(
    ("file", "old"),
    [
        ("skill-overlay.toml", "tox"),
        ("templates/rules.md", "rule"),
        ("overlays/_all/SKILL.local.md", "style"),
    ],
)
def test_a_build_follows_an_upgrade_of_the_kit(cli, project, kit, file, old):
    cli("build")
    cli("build")
    kit.write(file, kit.read(file).replace(old, "upgraded"))
    cli("build")
    assert "upgraded" in project.read("build/skills/qa/SKILL.md")


def test_a_later_kit_wins_and_a_kit_may_extend_another(cli, project):
    extend(project, "kits/team", "kits/last")
    fill_kit(Folder(project / "kits/company"))
    project.write(
        "kits/team/skill-overlay.toml",
        'extends = ["../company", "../team"]\nvariables.runner = "nox"',
    )
    project.write("kits/last/.claude/skills/qa/SKILL.local.md", "## Style\n\nLast style.\n")
    text = cli("show", "qa").stdout
    assert "Kit rule.\nmain nox A\n" in text
    assert "Last style." in text
    assert "Kit style." not in text


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("py:acme-kti", "Did you mean 'acme-kit'?"),
        ("py:jinja2", "has no skill-overlay.toml"),
        ("acme-kit", 'write "py:acme-kit"'),
        ("git+https://example.org/kit", 'write "py:NAME"'),
        ("py:acme-kit>=1", "Give only the name"),
        ("../outside", "lies outside the repository"),
    ],
)
def test_a_kit_that_is_not_found_is_an_error_at_its_setting(cli, project, entry, words):
    install_package(project / ".venv")
    fill_kit(Folder(project / "../outside"))
    extend(project, entry)
    output = cli("build", code=1).output
    assert "skill-overlay.toml:1: error:" in output
    assert words in output
    cli("status")


@needs_symlinks
def test_a_kits_link_reads_nothing_outside(cli, home, kit):
    (kit / "templates/rules.md").unlink()
    (kit / "templates/rules.md").symlink_to(home.write("secret.md", "SECRET"))
    assert "SECRET" not in cli("show", "qa", code=1).output


def test_no_command_of_a_kit_runs(cli, project, kit):
    kit.write("skill-overlay.toml", 'commands.usage = ["python", "-c", "print(1)"]')
    project.template(body="{{ commands.usage }}")
    output = cli("build", "--allow-commands", code=1).output
    assert "'commands.usage' is not defined" in output
    assert "skill-overlay.toml:1: warning: a shared kit cannot set 'commands'" in output


def test_the_projects_variable_wins_over_that_of_a_kits_overlay(cli, kit):
    kit.write("overlays/qa/SKILL.local.md", "---\nvariables: {branch: other, runner: nox}\n---\n")
    assert "main nox A" in cli("show", "qa").stdout


@pytest.mark.parametrize("rule", ["kit/", "kit/overlays/"])
def test_the_overlay_of_a_kit_that_git_ignores_is_personal(cli, project, rule):
    extend(project, "kit")
    fill_kit(Folder(project / "kit"))
    project.write(".gitignore", rule)
    project.commit()
    assert "Kit style" in cli("show", "qa").stdout
    assert "Kit style" not in cli("show", "qa", "--overlays", "workspace").stdout


def test_install_takes_the_finished_files_where_the_kit_is_missing(cli, project, home):
    extend(project, "py:acme-kit")
    assert "is not installed" in cli("install", ".", code=1).output
    install_package(project / ".venv")
    cli("build", "--in-place")
    (project / ".venv").rename(home / "elsewhere")
    cli("install", ".")
    assert "Kit style." in home.read(".claude/skills/qa/SKILL.md")
