"""What must hold for any overlay, however its blocks and comments are jumbled."""

from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hatch_skill_overlay.document.comments import SLOT, end
from hatch_skill_overlay.document.validate import check_leftovers
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.overlay.place import apply_overlays
from hatch_skill_overlay.overlay.slot import without_layer
from tests.support import skill_text

ANCHOR, END = "<!-- after: A -->", end("personal")
MARKDOWN = ["\n", "\n", "\n", "\r\n", " ", "\t", "# A", "## B", "```", "~~~", "- ", "> ", "==="]
PIECES = [*MARKDOWN, "<!--", "-->", ANCHOR, f"\n{SLOT}\n", f"{END}\n", "WORD", "WORD\n"]
overlays = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)
bodies = st.lists(st.sampled_from([*MARKDOWN, "<<USER_OVERLAY>>", "TEXT"]), max_size=12)


def merge(body, personal, workspace=""):
    texts = {Layer.PERSONAL: personal, Layer.WORKSPACE: workspace}
    parsed = [parse_overlay(text, layer, Path(layer)) for layer, text in texts.items()]
    return apply_overlays(skill_text(body=body), parsed)


@settings(max_examples=300)
@given(bodies.map("".join), overlays)
@example("", f"{ANCHOR} WORD {ANCHOR}")
@example("", f"<!--\n{ANCHOR}\n~~~\nWORD -->")
@example("", f"<!--\n{SLOT}\n```\nWORD -->")
@example("", f" {END}\nWORD")
def test_personal_text_goes_in_whole_and_comes_out_whole(body, overlay):
    merged = merge(body, overlay).text
    assert merged.count("WORD") == overlay.count("WORD")
    shared = without_layer(merged, Layer.PERSONAL)
    assert (shared.count("WORD"), shared.count("TEXT")) == (0, body.count("TEXT"))


def test_a_second_placeholder_in_a_line_is_reported_and_no_text_is_lost():
    merged = merge(" a <<USER_OVERLAY>> b <<USER_OVERLAY>> c\n", "")
    assert merged.text.endswith(f"\n a\n{SLOT}\nb <<USER_OVERLAY>> c\n")
    assert [each.id for each in check_leftovers(merged.lines)] == ["placeholder.leftover"]


@pytest.mark.parametrize("piece", ["> ", "1. ", "\\", "_"])
def test_a_long_run_of_one_marker_is_kept(piece):
    """This takes minutes if the work grows with the square of the run."""
    run = f"{piece * 200_000}x"
    text = f"# a{run}\n{run}\n<<USER_OVERLAY>>\n"
    assert merge(text, text).text.count(run) == 4


def test_thousands_of_like_sections_are_overridden_together():
    merged = merge("", "## a\nWORD\n" * 5_000, "## a\nTEXT\n")
    assert (len(merged.overrides), "WORD" in merged.text) == (5_000, False)


def test_a_heading_is_the_same_however_its_accent_is_encoded():
    assert "WORD" not in merge("", "## Cafe\u0301\nWORD\n", "## Caf\xe9\nTEXT\n").text
