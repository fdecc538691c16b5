"""The reference pages name what the code has, and nothing else."""

import ast
import dataclasses
import re
import tomllib
from pathlib import Path

import click
import pytest

import hatch_skill_overlay
from hatch_skill_overlay.cli.main import COMMANDS, cli
from hatch_skill_overlay.context.settings import KEYS
from hatch_skill_overlay.diagnostics import DIAGNOSTIC_IDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def reference(name):
    return (ROOT / "docs/reference" / name).read_text(encoding="utf-8")


def sections(page):
    """The text below each heading that is just a `name`."""
    return dict(re.findall(r"^##+ `([\w-]+)`\n(.*?)(?=^##|\Z)", page, re.MULTILINE | re.DOTALL))


def synopsis(section):
    """The section's first code block."""
    return section.split("```")[1]


def list_items(page):
    """The text of each item in the page's lists, with the lines that continue it."""
    return re.findall(r"^- (.*(?:\n  .*)*)", page, re.MULTILINE)


def names_in(text):
    return re.findall(r"`([^`]+)`", text)


def diagnostics_in_the_source():
    for path in (ROOT / "hatch_skill_overlay").rglob("*.py"):
        constants = {}
        # The walk is breadth first, so it meets a module's constants before their uses.
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Assign([ast.Name(name)], ast.Constant(value)):
                    constants[name] = value
                case ast.Call(ast.Name("error" | "warning" | "note" as severity), [first, *_]):
                    is_name = isinstance(first, ast.Name)
                    yield (constants[first.id] if is_name else first.value), severity


def commands():
    context = click.Context(cli)
    return {name: cli.get_command(context, name) for name in cli.list_commands(context)}


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_diagnostic_is_documented_with_its_severity():
    severities = {"Errors": "error", "Warnings": "warning", "Notes": "note"}
    documented = [
        (name, severities[item.partition(":")[0]])
        for item in list_items(reference("diagnostics.md"))
        for name in names_in(item)
    ]
    assert sorted(documented) == sorted(set(diagnostics_in_the_source()))


def test_the_ignore_setting_knows_every_diagnostic():
    assert {name for name, _ in diagnostics_in_the_source()} == DIAGNOSTIC_IDS


def test_every_command_is_documented_with_its_flags():
    documented = {
        name: set(re.findall(r"--[\w-]+", synopsis(text)))
        for name, text in sections(reference("commands.md")).items()
    }
    assert documented == {
        name: {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        for name, command in commands().items()
    }


def test_every_setting_is_documented():
    names = [names_in(item)[0] for item in list_items(reference("settings.md"))]
    assert {name for name in names if name.islower()} == set(KEYS)


def test_every_export_is_documented():
    assert set(sections(reference("api.md"))) == set(hatch_skill_overlay.__all__)


@pytest.mark.parametrize("name", ["RenderResult", "RenderedSkill", "Diagnostic"])
def test_every_field_of_an_exported_class_is_documented(name):
    fields = {field.name for field in dataclasses.fields(getattr(hatch_skill_overlay, name))}
    public = {field for field in fields if not field.startswith("_")}
    assert public <= set(names_in(sections(reference("api.md"))[name]))


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]+\.md)", PAGES[0].read_text(encoding="utf-8")))
    # The README links to the changelog itself, and not to the page that includes it.
    unlinked = {"docs/index.md", "docs/changelog.md"}
    assert linked == {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} - unlinked


def test_the_changelog_starts_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[0] == version


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_list_of_commands_has_each_commands_own_summary(cli):
    for name, summary in (each for group in COMMANDS.values() for each in group.items()):
        assert summary in " ".join(cli(name, "--help").stdout.split())
