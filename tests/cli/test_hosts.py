"""What is an error depends on what the agent does with it."""

import json

import pytest

from tests.support import needs_symlinks, skill_text

HOSTS = ("claude", "codex", "copilot", "opencode", "gemini", "unknown")
NAME, DESCRIPTION = "name: qa\n", "description: d\n"
BOTH = NAME + DESCRIPTION


def worst(cli, host):
    """`e` for an error, `w` for a warning and `-` for neither."""
    result = cli("check", "qa", "--json", "--host", host, code=None)
    found = json.loads(result.stdout)["diagnostics"]
    letter = min((e["severity"][0] for e in found if e["id"] != "host.unknown"), default="-")
    assert result.exit_code == (letter == "e")
    return letter


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (DESCRIPTION, "wwweee"),
        (NAME, "wewwee"),
        (f"name: {'a' * 65}\n{DESCRIPTION}", "weewwe"),
        (f"name: Nice Title\n{DESCRIPTION}", "wwwwwe"),
        (f"name: 404\n{DESCRIPTION}", "wweewe"),
        (f"name: qä\n{DESCRIPTION}", "wwewww"),
        (f"{NAME}description: {'a' * 1025}\n", "wwewwe"),
        (f"{NAME}description: Setup: hooks\n", "wwewwe"),
        (f"{BOTH}argument-hint: [from] [to]\n", "wweewe"),
        (f"{BOTH}argument-hint: [file]\n", "--e---"),
        (f"{BOTH}metadata: text\n", "-e----"),
        (f"{BOTH}metadata:\n\ta: b\n", "weewwe"),
        (NAME + BOTH, "weeewe"),
        (f"{BOTH}anything: else\n", "------"),
    ],
)
def test_a_breach_is_an_error_only_for_a_host_that_drops_it(cli, project, keys, expected):
    project.write("qa/SKILL.md", f"---\n{keys}---\n")
    assert "".join(worst(cli, host) for host in HOSTS) == expected


def test_a_skill_with_no_frontmatter_loads_in_claude_code_alone(cli, project):
    project.write("qa/SKILL.md", "# QA\n")
    assert "".join(worst(cli, host) for host in HOSTS) == "weeeee"


def test_a_byte_order_mark_fails_as_it_lies_and_is_mended_by_a_build(cli, project):
    project.write("qa/SKILL.md", f"\ufeff{skill_text()}")
    assert "".join(worst(cli, host) for host in HOSTS) == "-e----"
    cli("build", "--host=codex")
    assert project.read("build/skills/qa/SKILL.md") == skill_text()


@needs_symlinks
def test_codex_drops_a_skill_whose_file_is_a_link(cli, project):
    (project / "qa").mkdir()
    (project / "qa/SKILL.md").symlink_to(project.write("real.md", skill_text()))
    assert "".join(worst(cli, host) for host in HOSTS) == "-e----"


MARKERS = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("references/a.md", MARKERS, "e"),
        ("run.py", MARKERS.replace("\n", "\r\n").encode("utf-16"), "e"),
        ("a.md", f"```\n{MARKERS}```\n", "w"),
        ("examples/a.txt", MARKERS, "w"),
        ("a.bin", f"\0\n{MARKERS}", "-"),
        ("a.md", "Read it.\U000e0068\U000e0069", "w"),
        ("run.py", "a = '\u202e'", "w"),
        ("SKILL.md", skill_text(body="pass\u200dword"), "w"),
        ("SKILL.local.md", "pass\u200bword", "w"),
        ("a.md", "😀\ufe00\ufe01\ufe02", "w"),
        ("a.md", "\ufeff👩\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 می\u200cروم", "-"),
        ("a.md", "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", "-"),
        ("SKILL.local.md", "Today is !`date`.", "w"),
        ("SKILL.local.md", "```!\ndate\n```\n", "w"),
        ("SKILL.local.md", "Use `println!` or `dbg!`.", "-"),
    ],
)
def test_markers_invisible_characters_and_commands_are_found(cli, project, name, content, expected):
    project.write("qa/SKILL.md", skill_text())
    project.write(f"qa/{name}", content)
    assert worst(cli, "claude") == expected


def test_an_edit_that_claude_code_would_run_gets_a_warning(cli, home):
    home.write(".claude/skills/qa/SKILL.md", skill_text())
    said = cli("edit", "qa", "--why=x", "--old=Run the tests.", "--new=Say `done !` then `x`.")
    assert "[text.command]" in said.stderr


def test_wrap_reports_invisible_characters(cli, project):
    project.write("vendor/qa/SKILL.md", skill_text(body="Read the file README.md.\U000e0068\n"))
    assert "SKILL.md:6: warning" in cli("wrap", "vendor/qa", "--dry-run").stderr
