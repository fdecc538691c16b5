from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.overlay.place import apply_overlays
from tests.support import skill_text

SLOT = "<!-- skill-overlay:slot -->"
HEADING = "## User overlay (SKILL.local.md)"
PHASES = skill_text(
    body="# QA\n\n## Phase 1: Root cause\n\none\n\n### Detail\n\nmore\n\n## Phase 10\n\nten\n"
)


def merge(base, personal=None, workspace=None):
    texts = {Layer.PERSONAL: personal, Layer.WORKSPACE: workspace}
    overlays = [parse_overlay(text, layer, Path(layer)) for layer, text in texts.items() if text]
    return apply_overlays(base, overlays)


def in_order(text, *pieces):
    positions = [text.index(piece) for piece in pieces]
    return positions == sorted(positions)


def ids(merged):
    return [(found.id, found.line) for found in merged.diagnostics]


class TestWorkspaceWins:
    def test_case_and_level_are_ignored_and_other_sections_stay_ahead(self):
        merged = merge(PHASES, "### TESTS\nmine\n### Tone\nshort\n", "## Tests\nours\n")
        assert "mine" not in merged.text
        assert in_order(merged.text, "short", "ours")
        assert [each.loser.section.title for each in merged.overrides] == ["TESTS"]

    def test_a_lone_title_is_no_parent(self):
        merged = merge(PHASES, "# Me\n## Tests\nmine\n", "# Team\n## Tests\nours\n")
        assert "mine" not in merged.text

    def test_the_same_heading_under_another_parent_stays(self):
        merged = merge(PHASES, "## Go\n### Tests\nmine\n", "## Rust\n### Tests\nours\n")
        assert in_order(merged.text, "mine", "ours")
        assert merged.overrides == ()

    def test_a_subsection_that_stays_keeps_its_parents_heading(self):
        personal = "## Tone\nshort\n## Tools\nlost\n### Lint\ngone\n### Format\nkept\n"
        merged = merge(PHASES, personal, "## Tools\n### Lint\nours\n")
        assert "short\n## Tools\n\n### Format\nkept\n" in merged.text
        assert [each.loser.section.line for each in merged.overrides] == [3, 5]

    def test_of_two_files_without_headings_only_the_workspace_appears(self):
        merged = merge(PHASES, "mine\n", "ours\n")
        assert not merged.holds(Layer.PERSONAL)
        assert "personal" not in merged.text
        assert len(merged.overrides) == 1

    def test_a_heading_in_a_fence_is_no_heading(self):
        merged = merge(PHASES, "## Mine\n```\n## Tests\nkept\n```\n", "## Tests\nours\n")
        assert "```\n## Tests\nkept\n```\n" in merged.text


class TestPlacement:
    @pytest.mark.parametrize("placeholder", ["<<USER_OVERLAY>>", "{{USER_OVERLAY}}", SLOT])
    def test_the_spot_keeps_its_slot(self, placeholder):
        base = skill_text(body=f"above\n\n{placeholder}\n\nbelow\n")
        assert merge(base).text == base.replace(placeholder, SLOT)
        assert in_order(merge(base, "mine").text, "above", SLOT, HEADING, "mine", "below")

    def test_a_placeholder_within_a_line_gets_a_line_of_its_own(self):
        assert f"one\n{SLOT}\ntwo\n" in merge(skill_text(body="one <<USER_OVERLAY>> two\n")).text

    def test_in_code_the_placeholder_is_text(self):
        base = skill_text(body="`<<USER_OVERLAY>>`\n\n```\n<<USER_OVERLAY>>\n```\n")
        assert merge(base, "mine").text.startswith(f"{base}\n{HEADING}\n")

    def test_a_second_placeholder_is_an_error(self):
        merged = merge(skill_text(body="<<USER_OVERLAY>>\n\n{{USER_OVERLAY}}\n"))
        assert ids(merged) == [("placeholder.duplicate", 8)]

    def test_an_empty_overlay_changes_nothing(self):
        assert merge(PHASES, " \n\n").text == PHASES

    def test_an_open_fence_swallows_nothing(self):
        merged = merge(skill_text(body="````\ncode"), "~~~\nmine")
        assert f"code\n````\n\n{HEADING}" in merged.text
        assert "mine\n~~~\n<!-- skill-overlay:end personal -->" in merged.text
        assert ids(merged) == [("overlay.unclosed", 1)]

    def test_frontmatter_is_left_out_but_text_between_rules_is_not(self):
        merged = merge(PHASES, "---\nmodel: big\n---\nmine\n", "---\nBe brief.\n\n---\n## A\nb\n")
        assert "model" not in merged.text
        assert ids(merged) == [("overlay.frontmatter", 2)]
        assert "Be brief." in merged.text

    def test_text_is_literal_with_a_warning_where_the_agent_changes_it(self):
        text = "{{ x }} {% y %} \\1 \\g<0>\n`awk '{print $1}'`\n"
        merged = merge(PHASES, text)
        assert text in merged.text
        assert ("overlay.argument", 2) in ids(merged)


class TestAnchors:
    def test_before_matches_the_start_of_a_heading_but_not_a_longer_number(self):
        merged = merge(PHASES, "<!-- before: phase 1 -->\n## Ask\nfirst\n### Sub\nalong\n## B\nend")
        assert in_order(merged.text, "first", "along", "## Phase 1:", "ten", HEADING, "## B")
        assert ids(merged) == []

    def test_after_skips_the_whole_section(self):
        merged = merge(PHASES, "<!-- after: Phase 1 -->\n\nlate\n")
        assert in_order(merged.text, "more", "late", "## Phase 10")
        assert HEADING not in merged.text

    def test_after_and_before_at_one_line_each_stay_by_their_heading(self):
        overlay = "<!-- before: Phase 10 -->\n## B\n<!-- after: Phase 1 -->\n## A\n"
        assert in_order(merge(PHASES, overlay).text, "## A", "## B", "## Phase 10")

    def test_after_the_last_section_stays_out_of_the_overlay_section(self):
        overlay = "## Usual\n<!-- after: Phase 10 -->\n## Late\n"
        merged = merge(PHASES + "\n<<USER_OVERLAY>>\n", overlay)
        assert in_order(merged.text, "ten", "## Late", SLOT, "## Usual")

    @pytest.mark.parametrize(
        ("target", "problem"), [("Phase 2", "missing"), ("Phase", "ambiguous")]
    )
    def test_without_one_heading_the_text_goes_to_the_usual_place(self, target, problem):
        merged = merge(PHASES, f"\n<!-- before: {target} -->\n## Ask\nfirst\n")
        assert in_order(merged.text, "ten", HEADING, "first")
        assert ids(merged) == [(f"overlay.anchor-{problem}", 2)]


class TestABaseThatWasBuilt:
    base = skill_text(body="# QA\n\n<<USER_OVERLAY>>\n\n## Steps\n")

    def test_the_authors_personal_text_is_dropped(self):
        built = merge(self.base, "## A\ntheirs\n<!-- after: Steps -->\n## B\ntheirs\n").text
        assert merge(built).text == merge(self.base).text

    def test_the_authors_workspace_text_stays_under_one_heading(self):
        text = merge(merge(self.base, "theirs", "## Team\nauthor").text, "mine").text
        assert text.count(HEADING) == 1
        assert in_order(text, "author", "mine", "## Steps")

    def test_the_same_workspace_text_never_shows_twice(self):
        built = merge(self.base, None, "## A\none\n\n## B\ntwo\n").text
        assert merge(built, None, "## A\none\n\n## B\ntwo\n").text == built
        text = merge(built, None, "## A\none\n").text
        assert (text.count("one"), text.count("two")) == (1, 1)

    def test_texts_without_a_heading_that_share_a_place_never_show_twice(self):
        overlay = "<!-- before: Steps -->\none\n\n<!-- before: Steps -->\ntwo\n"
        built = merge(self.base, None, overlay).text
        assert merge(built, None, overlay).text == built


LINES = [
    "",
    "text",
    "# A",
    "## B",
    "### b",
    "```",
    "- item",
    "<!-- before: B -->",
    "<!-- after: A -->",
]
texts = st.lists(st.sampled_from(LINES), max_size=8).map("\n".join)


@given(texts, texts, texts)
def test_no_line_is_lost_and_each_knows_its_place(body, personal, workspace):
    base = skill_text(body=body)
    merged = merge(base, personal, workspace)
    sources = {Layer.BASE: base, Layer.PERSONAL: personal, Layer.WORKSPACE: workspace}
    overridden = [text for each in merged.overrides for _, text in each.loser.section.lines]
    for layer, source in sources.items():
        lines = source.split("\n")
        kept = [line for line in merged.blame() if line.layer is layer and line.text.strip("`\n")]
        assert all(lines[line.number - 1] == line.text.rstrip("\n") for line in kept)
        lost = overridden.count("text\n") if layer is Layer.PERSONAL else 0
        assert [line.text.strip() for line in kept].count("text") + lost == lines.count("text")


@given(texts, texts)
def test_crlf_gives_the_same_result_in_the_bases_line_ends(body, overlay):
    base, expected = skill_text(body=body), merge(skill_text(body=body), overlay).text
    assert merge(base, overlay.replace("\n", "\r\n")).text == expected
    assert merge(base.replace("\n", "\r\n"), overlay).text == expected.replace("\n", "\r\n")
