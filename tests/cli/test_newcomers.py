"""The mistakes that newcomers make, and the look that all commands share."""

import json
import re

import click
import pytest

from hatch_skill_overlay.cli.main import cli as group
from tests.support import skill_text

CONTEXT = click.Context(group)
COMMANDS = {name: group.get_command(CONTEXT, name) for name in group.list_commands(CONTEXT)}


@pytest.fixture(autouse=True)
def _by_words(monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")


@pytest.fixture
def qa(home):
    return home.write(".claude/skills/qa/SKILL.md", skill_text("qa", "# QA\n\nRun `make test`.\n"))


@pytest.mark.parametrize("flag", ["--yes", "--dry-run", "--json", "--workspace", "--host"])
def test_a_shared_flag_is_spelled_the_same_in_every_command(flag):
    spellings = [
        option.get_help_record(CONTEXT)[0]
        for command in COMMANDS.values()
        for option in command.params
        if flag in option.opts
    ]
    assert len(spellings) > 1
    assert len(set(spellings)) == 1


@pytest.mark.parametrize(
    "text",
    ["- Tag each release.", "-y skips the prompt.", "--jobs=4 is faster.", "--file is slow."],
)
def test_a_note_may_start_with_a_dash(cli, home, qa, text):
    for arguments in ([text, "--json"], ["--json", text], ["--json", "--", text]):
        assert json.loads(cli("match", *arguments).stdout)["extracted_pattern"]["text"] == text
    cli("note", text, "--skill", "qa", "--as", "amendment")
    assert text in home.read(".skill-overlay/overlays/qa/SKILL.local.md")


def test_a_value_with_a_space_still_belongs_to_its_flag(cli, project, qa):
    project.write("my note.md", "Tag each release.")
    for arguments in (["--file", "my note.md"], ["--file=my note.md"]):
        assert "Tag each release." in cli("match", *arguments, "--json").stdout


def test_a_wrong_flag_is_not_taken_for_a_note(cli, qa):
    assert "No such option" in cli("match", "--jsno", code=2).stderr
    assert "requires an argument" in cli("note", "- Tag it.", "--skill", code=2).stderr


def test_a_note_in_several_arguments_gets_the_way_out(cli):
    assert "put it in quotes" in cli("match", "tag", "each", "release", code=2).stderr
    assert "with --skill" in cli("note", "qa", "Tag each release.", code=2).stderr


def test_a_duplicate_names_the_flag_that_records_it_all_the_same(cli, home, qa):
    assert "--as amendment" not in cli("note", "Run `make test`.", "-y").stderr
    assert "--as amendment" in cli("note", "Run `make test` now.", "-y").stderr
    cli("note", "Run `make test` now.", "-y", "--as", "amendment")
    assert "Run `make test` now." in home.read(".skill-overlay/overlays/qa/SKILL.local.md")


def test_help_works_as_a_command(cli):
    assert cli("help").stdout == cli("--help").stdout
    assert cli("help", "edit").stdout == cli("edit", "--help").stdout
    assert "Did you mean 'edit'?" in cli("help", "edti", code=2).stderr


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("list", "'status'"),
        ("upgrade qa", "'apply'"),
        ("build --dry-run", "--check"),
        ("note text --dry-run", "'match'"),
        ("edit qa --why x --old y", "--new ''"),
        ("edit qa --why x --old y --new z --capture", "cannot be used with"),
    ],
)
def test_a_habit_from_elsewhere_is_answered_with_ours(cli, typed, advice):
    assert advice in cli(*typed.split(), code=2).stderr


def test_check_and_wrap_take_a_name_like_the_other_commands(cli, project, qa):
    def checked():
        return [each["path"] for each in json.loads(cli("check", "qa", "--json").stdout)["skills"]]

    assert checked() == [str(qa)]
    wrapped = json.loads(cli("wrap", "qa", "--dry-run", "--json").stdout)
    assert wrapped["wraps"]["path"] == "~/.claude/skills/qa/SKILL.md"
    template = project.template()
    assert checked() == [str(template)]
    folder = project.write("qa/SKILL.md", skill_text())
    assert checked() == [str(folder)]


@pytest.mark.parametrize("command", ["status", "apply"])
def test_nothing_found_is_not_reported_as_a_count(cli, home, command):
    assert "No skill is installed" in cli(command).stderr
    home.write(".claude/skills/qa/SKILL.md", skill_text())
    assert cli(command, "qaa", code=1).stderr.endswith("The skills are: qa\n")


def test_show_with_no_skill_anywhere_names_the_skill(cli):
    assert "there is no skill called 'qa'" in cli("show", "qa", code=1).stderr


def test_the_origin_is_the_sources_name_or_unknown(cli, project, home):
    project.write("kit/ship/SKILL.md", skill_text("ship"))
    cli("install", "kit")
    home.write(".claude/skills/mine/SKILL.md", skill_text("mine"))
    rows = [line.split()[:2] for line in cli("status").stdout.splitlines()[1:]]
    assert rows == [["mine", "unknown"], ["ship", "kit"]]


def test_install_has_a_header_and_a_closing_line_like_the_others(cli, project):
    project.write("kit/qa/SKILL.md", skill_text())
    cli("install", "kit")
    project.write("kit/ship/SKILL.md", skill_text("ship"))
    result = cli("install", "kit")
    assert re.match(r"Skill +Result +Version +Folder\n", result.stdout)
    assert result.stderr == "1 skill installed, 1 unchanged: no problems.\n"


def test_an_editor_that_does_not_start_gets_the_way_out(cli, qa, monkeypatch):
    monkeypatch.setenv("VISUAL", "no-such-editor")
    assert "VISUAL or EDITOR" in cli("edit", "qa", "--why", "Tone", code=1).stderr
