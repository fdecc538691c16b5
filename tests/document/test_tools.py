import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.document.frontmatter import split_tools


@pytest.mark.parametrize(
    ("value", "tools"),
    [
        ("Bash(git add *) Read", ["Bash(git add *)", "Read"]),
        ("Read, Grep,Glob\nRead", ["Read", "Grep", "Glob"]),
        ("Bash(a, $(b c)), Edit", ["Bash(a, $(b c))", "Edit"]),
        (["Read Grep", "mcp__a__b", None, 3], ["Read", "Grep", "mcp__a__b"]),
        ('["Read", "Bash(ls *)"]', ["Read", "Bash(ls *)"]),
        ([{"Bash(git commit": "*)"}], ["Bash(git commit: *)"]),
        ({"read": True, "write": False}, ["read"]),
        ("Read Bash(git add", ["Read", "Bash(git add"]),
        (None, []),
        ("", []),
    ],
)
def test_every_form_of_a_tool_list_is_read(value, tools):
    assert split_tools(value) == tools


tools = st.from_regex(r"[A-Z][a-z_]{0,3}(\([a-z ,:*]{0,5}(\([a, ]{0,3}\))?\))?", fullmatch=True)


@given(st.lists(tools, unique=True), st.sampled_from([" ", ",", ", ", " ,\n", "\t"]))
def test_tools_read_back_whatever_stands_between_them(listed, gap):
    assert split_tools(gap.join(listed)) == split_tools(listed) == listed
