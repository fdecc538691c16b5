"""Test the skills as an agent will read them, with the team's overlays in.

After an intended change, run `pytest --snapshot-update` and review the diff.
"""

from pathlib import Path

import pytest

from hatch_skill_overlay import render_skills


@pytest.fixture(scope="module")
def result():
    # Without the personal layer, every teammate gets the same text.
    return render_skills(Path(__file__).parent.parent, overlays="workspace")


def test_the_skills_have_no_errors_or_warnings(result):
    assert not result.diagnostics


def test_investigate_asks_for_the_codebase_before_it_starts(result):
    text = result.skills["investigate"].text
    assert text.index("## Ask which codebase") < text.index("## Phase 1")


def test_ship_reads_as_it_did_when_last_reviewed(result, snapshot):
    assert result.skills["ship"].text == snapshot
