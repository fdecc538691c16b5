"""Finding a catalog, and what a bad one gets."""

import shutil
from pathlib import Path

import pytest

from hatch_skill_overlay.cli.suggest import offer_suggestions
from hatch_skill_overlay.installed.places import places_around
from tests.support import needs_symlinks

EXAMPLE = Path(__file__).parents[2] / "example-project/catalog"


@pytest.mark.parametrize(
    ("text", "problem", "line"),
    [
        ("catalog:\n  - id: @core/qa\n", "yaml.invalid", 2),
        ("", "catalog.invalid", 1),
        ("version: 2\ncatalog: []\n", "catalog.invalid", 1),
        ("version: 1\ncatalog: qa\n", "yaml.invalid", 2),
        ("catalog:\n  - id: a\n  - path: b\n", "catalog.invalid", 3),
        ("catalog:\n  - id: a\n  - id: a\n", "catalog.invalid", 3),
        ('catalog:\n  - id: "a\\n@use b"\n', "catalog.invalid", 2),
        ("suggestionRules:\n  - condition: {always: true}\n", "catalog.invalid", 2),
        ("catalog:\n  - id: a\n    detectionHints: {always: often}\n", "catalog.invalid", 3),
        ("catalog:\n  - id: a\n    detectionHints: {files: [../x]}\n", "catalog.invalid", 3),
        ("catalog:\n  - id: a\n    path: ../a\n", "catalog.invalid", 3),
        ("catalog:\n  - id: a\n    path: /a\n", "catalog.invalid", 3),
        ("catalog:\n  - id: a\n    path: 'C:\\a'\n", "catalog.invalid", 3),
        ("catalog:\n  - id: a\n    extends: a/../../b\n", "catalog.invalid", 3),
    ],
)
def test_a_bad_manifest_gets_file_and_line(catalog, suggest, text, problem, line):
    path = catalog.write("registry-manifest.yaml", text)
    [found] = suggest(code=1)["diagnostics"]
    assert (found["id"], found["path"], found["line"]) == (problem, str(path), line)


def test_a_misspelt_key_gets_the_right_one(catalog, suggest):
    catalog.suggests(catalog.prs("a", extend="b", tags=["x"], targets=["claude"]))
    assert [each["hint"] for each in suggest()["diagnostics"]] == ["Did you mean 'extends'?"]


@needs_symlinks
@pytest.mark.parametrize("link", ["qa/SKILL.md", "qa/notes.md", "other.prs"])
def test_no_link_may_leave_the_catalog(catalog, suggest, project, home, link):
    catalog.suggests(catalog.skill("qa"), catalog.prs("other"), only=["qa"])
    (catalog / link).unlink(missing_ok=True)
    (catalog / link).symlink_to(home.write("private.md", "Private.\n"))
    assert suggest("--yes", code=1)["ids"] == ["catalog.invalid"]
    assert project.contents() == {}


def test_the_catalog_is_found_in_the_workspace_or_by_variable(cli, project, catalog, monkeypatch):
    assert "catalog.invalid" in cli("suggest", code=1).stderr
    assert offer_suggestions(places_around(project.path), None, yes=True) == ()
    shutil.copytree(EXAMPLE, project / "catalog")
    assert "@core/review (skill)" in cli("suggest").stdout
    catalog.suggests(catalog.skill("qa"))
    monkeypatch.setenv("SKILL_OVERLAY_CATALOG", str(catalog / "registry-manifest.yaml"))
    assert cli("suggest").stdout.startswith("qa (skill)\n")
    assert "Correct --catalog" in cli("suggest", "--catalog", "absent", code=1).stderr


def test_the_home_folder_gets_no_picks(catalog, suggest, home, monkeypatch):
    catalog.suggests(catalog.skill("qa"))
    monkeypatch.chdir(home.path)
    assert suggest("--yes", code=1)["ids"] == ["install.scope"]


def test_the_example_catalog_installs(cli, project, snapshot):
    project.write("requirements.txt", "pytest>=8\n")
    project.write("compose.yml", "")
    result = cli("suggest", "--catalog", EXAMPLE, "--yes")
    assert result.stdout == snapshot
    summary, trusted = result.stderr.splitlines()
    assert summary == "1 pick recorded, 2 installed, 1 joined: no problems."
    assert "note: this folder is now trusted" in trusted
