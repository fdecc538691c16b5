"""A description that the model does not get is not reported as in effect."""

import json
import re

import pytest

from tests.support import skill_text

ADDED = "---\nadd:\n  description: Also for herons.\n---\n"


@pytest.fixture
def budget(home):
    home.write(".claude/skills/qa/SKILL.md", skill_text())

    def set_to(characters):
        variables = {"SLASH_COMMAND_TOOL_CHAR_BUDGET": str(characters)}
        home.write(".claude/settings.json", json.dumps({"env": variables}))

    return set_to


@pytest.mark.parametrize("is_edit", [False, True])
def test_a_change_to_a_description_that_is_left_out(is_edit, budget, home, cli):
    budget(100)
    if is_edit:
        said = cli("edit", "qa", "--why", "Ours", "--old", "for qa", "--new", "for herons").stderr
        assert "text.unlisted" in said
    else:
        home.overlay(ADDED)
    for command in (("apply", "--dry-run"), ("apply",)):
        result = cli(*command)
        assert re.findall("CUT|APPLIED", result.stdout) == ["CUT"]
        assert "has none of your description" in result.stderr
    assert "cut from its list" in cli("status", "qa").stdout
    assert "It leaves out 1 description: qa." in cli("status").stderr
    budget(9000)
    assert re.findall("CUT|APPLIED|warning", cli("apply", "--verbose").output) == ["APPLIED"]
    assert "of 9,000 characters" in cli("status", "--verbose").stderr


def test_a_change_to_the_body_is_in_effect_whatever_the_list_holds(budget, home, cli):
    budget(100)
    home.overlay("Be brief.\n")
    assert re.findall("CUT|APPLIED|warning", cli("apply").output) == ["APPLIED"]


def test_of_a_shortened_description_only_a_change_past_the_cut_is_reported(home, cli):
    home.write(".claude/skills/qa/SKILL.md", skill_text().replace("qa.", "qa." + " More." * 20))
    home.write(".claude/settings.json", '{"skillListingMaxDescChars": 40}')
    assert (
        "unlisted" not in cli("edit", "qa", "--why", "x", "--old", "Use it", "--new", "Try").stderr
    )
    home.overlay(ADDED)
    assert "only the first 40 characters" in cli("apply").stderr


@pytest.mark.parametrize("value", ['"many"', "-1", "1e999", "[]", "true"])
def test_a_setting_that_is_no_number_counts_as_unset(value, home, cli):
    home.write(".claude/skills/qa/SKILL.md", skill_text())
    home.write(".claude/settings.json", f'{{"skillListingBudgetFraction": {value}}}')
    home.write(".claude.json", f'{{"skillUsage": {{"qa": {{"usageCount": {value}}}}}}}')
    assert "of 30,000 characters" in cli("status", "--verbose").stderr
