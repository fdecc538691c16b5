"""Test the skills as an agent will read them, with the team's overlays in.

After an intended change, run `pytest --snapshot-update` and review the diff.
"""

import pytest


@pytest.mark.skill_overlay(hosts=["claude", "codex"])
def test_skill(rendered_skill, snapshot):
    assert rendered_skill == snapshot


@pytest.mark.skill_overlay(hosts=["codex"], skills=["ship"])
def test_codex_ships_only_when_asked(rendered_skill):
    assert b"allow_implicit_invocation: false" in rendered_skill.files["agents/openai.yaml"]


def test_there_is_no_warning(rendered_skill):
    assert not rendered_skill.diagnostics


@pytest.mark.skill_overlay(skills=["investigate"])
def test_the_codebase_is_asked_for_before_the_work_starts(rendered_skill):
    text = rendered_skill.text
    assert text.index("## Ask which codebase") < text.index("## Phase 1")
