"""With many skills, a command prints what needs the user and counts the rest."""

import json

import pytest

from tests.support import Folder, skill_text

NAMES = [f"skill-{number:02}" for number in range(60)]


def lines_of(result):
    return len(result.output.splitlines())


@pytest.fixture
def kit(tmp_path):
    """Sixty skills, each with a broken link."""
    folder = Folder(tmp_path / "kit")
    for name in NAMES:
        folder.write(f"{name}/SKILL.md", skill_text(name, "Use npm. Read [this](gone.md).\n"))
    return folder


@pytest.fixture
def one_change(cli, kit):
    cli("install", kit.path)
    cli("edit", "skill-42", "--why", "Ours", "--old", "npm", "--new", "pnpm")


def test_an_install_counts_its_skills_and_warnings(cli, kit):
    result = cli("install", kit.path)
    assert lines_of(result) <= 12
    assert "60 skills installed: 0 errors, 60 warnings." in result.stderr


@pytest.mark.usefixtures("one_change")
@pytest.mark.parametrize(
    ("command", "most"), [("init --yes", 20), ("status", 8), ("apply", 3), ("update", 3)]
)
def test_a_command_stays_short(cli, command, most):
    assert 0 < lines_of(cli(*command.split())) <= most


@pytest.mark.usefixtures("one_change")
def test_status_lists_the_changed_skill_under_its_sources_name(cli):
    rows = [line.split()[:2] for line in cli("status").stdout.splitlines()[1:]]
    assert rows == [["skill-42", "kit"]]


@pytest.mark.usefixtures("one_change")
@pytest.mark.parametrize("command", ["status", "update"])
def test_verbose_and_json_leave_nothing_out(cli, command):
    listed = cli(command, "--verbose").stdout
    assert [name for name in NAMES if name not in listed] == []
    assert [each["name"] for each in json.loads(cli(command, "--json").stdout)["skills"]] == NAMES


@pytest.mark.usefixtures("one_change")
def test_a_skill_that_needs_a_decision_is_never_only_counted(cli, kit):
    for name in NAMES:
        kit.write(f"{name}/SKILL.md", skill_text(name, "Use yarn.\n"))
    result = cli("update", code=1)
    assert result.stdout.splitlines()[1].split()[:2] == ["skill-42", "held"]
    assert "59 skills upgraded" in result.stderr


def test_repeated_warnings_are_grouped(cli, kit):
    said = cli("check", kit.path).output
    assert (said.count("[link.broken]"), "59 more warnings like this" in said) == (1, True)
    assert cli("check", kit.path, "--verbose").output.count("[link.broken]") == 60
    assert len(json.loads(cli("check", kit.path, "--json").stdout)["diagnostics"]) == 60
