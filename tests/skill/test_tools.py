import pytest

from hatch_skill_overlay.skill.tools import split_tools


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
