import yaml
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.document.comments import Stamp, add_stamp, split_stamp
from hatch_skill_overlay.document.frontmatter import frontmatter_text, parse_frontmatter, quote
from hatch_skill_overlay.document.text import split_lines


@given(st.text())
def test_any_quoted_text_reads_back_the_same(text):
    assert yaml.safe_load(f"key: {quote(text)}") == {"key": text}


@given(st.lists(st.sampled_from([*"a:-[]{}'\"&*!|>#? \t\n\0", "name", "!!int ", "<<", "0x_"])))
def test_any_block_is_read_or_explained(pieces):
    lines = split_lines(f"---\n{''.join(pieces)}\n---\n")
    result = parse_frontmatter(lines)
    assert result.readable or result.diagnostics
    assert all(1 <= found.line <= len(lines) for found in result.diagnostics)


def test_broken_yaml_still_gives_the_name():
    result = parse_frontmatter(split_lines("---\nname: qa\ndescription: Setup: hooks\n---\n"))
    assert (result.readable, result.text("name")) == (False, "qa")


@given(st.lists(st.sampled_from(["---", "name: x", "text", "\n", "\r\n", "```"])))
def test_a_stamp_comes_off_without_a_trace(pieces):
    text, stamp = "".join(pieces), Stamp("me", "1", "2", {"a b/-->=.md": "3"})
    assert split_stamp(add_stamp(text, stamp), "me") == (text, stamp)
    assert split_stamp(add_stamp(text, stamp), "you")[1] is None


def test_a_line_separator_in_a_value_does_not_shift_later_lines():
    lines = ["---\n", 'a: "one\u2028two"\n', "name: qa\n", "---\n"]
    assert parse_frontmatter(lines).key_lines == {"a": 2, "name": 3}


@given(st.text("ab1. :#-[]'\"nul", min_size=1, max_size=8), st.sampled_from(["\n", "\r\n"]))
def test_one_value_reads_as_it_does_in_the_whole_frontmatter(value, end):
    lines = [line + end for line in ("---", "a:", "  key: inner", f"key: {value}", "z: z", "---")]
    whole = parse_frontmatter(lines)
    if (whole.readable or whole.is_repaired) and isinstance(whole.values["key"], str | None):
        assert frontmatter_text("".join(lines), "key") == (whole.text("key") or None)
