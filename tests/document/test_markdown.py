import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hatch_skill_overlay.document.markdown import LineKind, find_in_prose, kinds_near, outline
from hatch_skill_overlay.document.text import split_lines

PREFIXES = ["", "", "", " ", "  ", "   ", "    ", "> ", "- ", "1. ", "2) ", "-   ", "  - "]
CONTENTS = ["", "text", "# one", "## two ##", "#no", "```", "````", "~~~", "``` `x`", "---", "==="]
documents = st.lists(st.tuples(st.sampled_from(PREFIXES), st.sampled_from(CONTENTS)), max_size=9)


@settings(max_examples=600)
@given(documents)
def test_headings_and_code_are_those_of_a_commonmark_parser(rows):
    lines = [f"{prefix}{content}\n" for prefix, content in rows]
    tokens = MarkdownIt("commonmark").parse("".join(lines))
    ours = outline(lines)

    assert [(h.start, h.level) for h in ours.headings] == [
        (t.map[0], int(t.tag[1])) for t in tokens if t.type == "heading_open" and t.level == 0
    ]
    code = {i for t in tokens if t.type in ("fence", "code_block") for i in range(*t.map)}
    filled = [index for index, (_, content) in enumerate(rows) if content]
    assert [i for i in filled if ours.kinds[i] is LineKind.CODE] == [i for i in filled if i in code]


def test_a_tag_hides_no_heading_but_a_comment_does():
    lines = split_lines("<example>\n## Seen\n</example>\n<!--\n## Hidden\n-->\n")
    assert [heading.title for heading in outline(lines).headings] == ["Seen"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("a X b", 1),
        ("a `X` b", 0),
        ("a `` ` X`` b", 0),
        ("a `over\nX` lines", 0),
        ("a ` alone\n\nX `", 1),
        ("a \\`X\\` b", 1),
        ("`a` X `b`", 1),
        ("    X", 0),
    ],
)
def test_code_spans_are_not_prose(text, found):
    lines = split_lines(text)
    assert len(list(find_in_prose(re.compile("X"), lines, outline(lines).kinds))) == found


@settings(max_examples=600)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(PREFIXES), st.sampled_from([*CONTENTS, "", "", "X", "X", "<!--", "-->"])
        ),
        max_size=12,
    )
)
def test_skipping_other_blocks_does_not_change_the_kind_of_a_wanted_line(rows):
    lines = ["Text.\n", "\n", *(f"{prefix}{content}\n" for prefix, content in rows), "X\n"]
    near, whole = kinds_near(lines, ["X"]), outline(lines).kinds
    wanted = [index for index, line in enumerate(lines) if "X" in line]
    assert [near[index] for index in wanted] == [whole[index] for index in wanted]
