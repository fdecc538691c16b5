from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.document.yaml_editor import with_value

PATH = Path("X.yaml")
keys = st.sampled_from(["a", "b", "c", "no", "x y"])
texts = st.sampled_from(["", "fs.read", "repo:*", "1.0", "a # b", "one\ntwo\n"]) | st.text(
    max_size=5
)
values = st.recursive(
    st.none() | texts | st.lists(texts, max_size=3),
    lambda inner: st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@given(
    st.dictionaries(keys, values, max_size=4),
    st.lists(keys, min_size=1, max_size=3),
    values,
    st.sampled_from([False, None, True]),
    st.sampled_from([None, '"', "|"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_one_value_changes_and_nothing_else(table, place, value, braces, style, end):
    dumped = yaml.safe_dump(table, default_flow_style=braces, default_style=style, line_break=end)
    text = f"# top{end}{dumped.removesuffix(f'...{end}')}# bottom{end}"
    wanted = inner = yaml.safe_load(text)
    for key in place[:-1]:
        if not isinstance(inner.get(key), dict):
            inner[key] = {}
        inner = inner[key]
    inner[place[-1]] = value
    changed = with_value(text, PATH, place, value)
    assert yaml.safe_load(changed) == wanted
    assert changed.startswith(f"# top{end}")
    assert changed.endswith(f"{end}# bottom{end}")
    assert changed.count("\n") == changed.count(end)
    assert with_value(changed, PATH, place, value) == changed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a:  # why\n  b: 1  # one\n\n# c\nc: 2", "a:  # why\n  b: x  # one\n\n# c\nc: 2"),
        ("a:\n  b: >-\n    long\n\nc: 2\n", "a:\n  b: x\n\nc: 2\n"),
        ("a:\nc: 2\n", "a:\n  b: x\nc: 2\n"),
        ("c: &n 1\na:\n  d: *n\ne: 1\n", "c: &n 1\na:\n  d: *n\n  b: x\ne: 1\n"),
        ("c: &n 1\na:\n  b: *n\n", "c: &n 1\na:\n  b: x\n"),
        ("# Empty.", "# Empty.\na:\n  b: x\n"),
    ],
)
def test_the_layout_around_a_value_stays(old, new):
    assert with_value(old, PATH, ["a", "b"], "x") == new


@pytest.mark.parametrize("text", ["a: &n {b: 1}\nc: *n\n", "a: {b: &n 1}\nc: *n\n"])
def test_a_change_that_would_reach_an_alias_is_refused(text):
    with pytest.raises(SkillOverlayError, match="without changing other values"):
        with_value(text, PATH, ["a", "b"], "x")


def test_a_no_break_space_is_named_with_its_line():
    with pytest.raises(SkillOverlayError, match=r"(?s)X.yaml:1: .*no-break space"):
        with_value("a:\xa01\nb: 2\n", PATH, ["b"], "x")
