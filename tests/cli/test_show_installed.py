"""`show` on skills that an installer put there."""

import json
from pathlib import Path

import pytest

from tests.installed.installers import V1, Copy
from tests.support import skill_text


@pytest.fixture
def qa(home):
    return Copy(home).install()


def edit(cli, old, new, why):
    result = cli("edit", "qa", "--why", why, "--old", old, "--new", new, "--json")
    return json.loads(result.stdout)["id"]


def test_an_untouched_skill_is_printed_as_it_is_with_no_project(cli, qa):
    result = cli("show", "qa")
    assert (result.stdout, result.stderr) == (V1, "")


def test_after_an_upgrade_it_prints_the_plan_says_so_and_writes_nothing(cli, home, qa):
    edit(cli, "with npm", "with pnpm", "We use pnpm")
    assert cli("show", "qa").stderr == ""
    qa.upgrade()
    before = home.contents()
    result = cli("show", "qa")
    assert "with pnpm" in result.stdout
    assert "## Screenshots" in result.stdout
    assert "not up to date" in result.stderr
    assert home.contents() == before


def test_blame_labels_an_edit_and_lists_a_deletion(cli, qa):
    changed = edit(cli, "with npm", "with pnpm", "We use pnpm")
    deleted = edit(cli, "- Retry a failure twice.\n", "", "No retries")
    rows = [" ".join(line.split()) for line in cli("show", "qa", "--blame").stdout.splitlines()]
    assert f"edit {changed} We use pnpm | Install the dependencies with pnpm." in rows
    assert "base upstream:6 | # QA" in rows
    assert f"{deleted} APPLIED SKILL.md No retries" in rows
    lines = json.loads(cli("show", "qa", "--blame", "--json").stdout)["lines"]
    edits = [(line["layer"], line["edit"]) for line in lines if line["edit"]]
    assert edits == [("edit", {"id": changed, "why": "We use pnpm"})]


def test_the_other_scope_is_attached_with_what_it_overrides(cli, home, project, qa):
    home.overlay("## Command\n\nRun pytest.\n")
    project.overlay("## Command\n\nRun make.\n")
    plain = cli("show", "qa")
    assert "Run make." not in plain.stdout
    assert "is attached" in plain.stderr
    assert "section 'Command'" in plain.stderr
    assert "SKILL.local.md:3 (attached) | Run make." in cli("show", "qa", "--blame").stdout
    report = json.loads(cli("show", "qa", "--json").stdout)
    assert report["attached"]["text"] == "## Command\n\nRun make.\n"
    assert [each["heading"] for each in report["overridden"]] == ["Command"]
    assert report["installed"]["state"] == "pending"


def test_the_projects_skill_wins_unless_the_installed_one_is_asked_for(cli, project, qa):
    project.template(body="Ours.\n")
    result = cli("show", "qa")
    assert "Ours." in result.stdout
    assert "personal/claude/qa" in result.stderr
    assert cli("show", "qa", "--installed").stdout == V1
    assert cli("show", "personal/claude/qa").stdout == V1


@pytest.mark.parametrize("folder", [".", ".claude/skills", ".claude/skills/qa"])
def test_the_home_folder_and_an_agents_folder_are_no_project(cli, home, qa, monkeypatch, folder):
    home.write("checkout/qa/SKILL.md", V1)
    edit(cli, "with npm", "with pnpm", "We use pnpm")
    monkeypatch.chdir(home / folder)
    assert "We use pnpm" in cli("show", "qa", "--blame").stdout


def test_a_name_is_never_guessed(cli, home, project, qa):
    project.template("ship")
    assert "The skills are: qa, ship" in cli("show", "deploy", code=1).stderr
    home.write(".codex/skills/qa/SKILL.md", skill_text())
    result = cli("show", "qa", code=1)
    assert result.stdout == ""
    assert "personal/claude/qa, personal/codex/qa" in result.stderr


def test_a_failed_edit_is_an_error_below_upstreams_text(cli, qa):
    edit(cli, "port 3000", "port 8080", "3000 is taken")
    qa.upgrade(V1.replace("3000", "5173"))
    result = cli("show", "qa", code=1)
    assert "port 5173" in result.stdout
    assert "edit.conflict" in result.stderr


def test_each_blamed_line_stands_at_its_path_and_number(cli, qa):
    def check():
        lines = json.loads(cli("show", "qa", "--blame", "--json").stdout)["lines"]
        base = [line for line in lines if line["layer"] == "base"]
        assert len(base) > 15
        for line in base:
            source = Path(line["path"]).read_text(encoding="utf-8").splitlines(keepends=True)
            assert source[line["number"] - 1] == line["text"]

    check()
    edit(cli, "# QA\n", "# QA\n\nBe quick.\n", "Speed")
    check()
    qa.upgrade()
    check()
