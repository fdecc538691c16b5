import pytest
import yaml

from tests.pins.support import DIGEST, OVERLAY, PIPE, STALE, UNBOUNDED, VENDORED, ids, pin, skill
from tests.support import needs_modes, needs_symlinks

LIVE = ".claude/skills/digest/SKILL.md"
BLOCKED = ["Write", "Edit", "MultiEdit", "NotebookEdit", "Bash", "PowerShell", "WebFetch"]


def frontmatter(text):
    return yaml.safe_load(text.split("---")[1])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_tools_outside_the_grant_are_disallowed_and_the_rest_stays(cli, project, home, end):
    text = skill(keys="when: 2025-01-01  # kept\nnotes: >-\n  Folded\n  text.\n").replace("\n", end)
    cli("wrap", project.write(VENDORED, text), "--ref", "acme/digest")
    before = project.contents()
    printed = cli("install", OVERLAY).stdout
    line = f"disallowed-tools: [{', '.join(BLOCKED)}]{end}"
    assert home.read(LIVE) == text.replace(f"text.{end}", f"text.{end}{line}")
    assert project.contents() == before
    assert f"for the turn in which the skill runs: {', '.join(BLOCKED)}." in printed
    assert "do not promise that runx" in printed
    assert "are not blocked, although" not in printed
    assert "unchanged" in cli("install", "skills-overlays/acme/digest").stderr
    assert "up to date" in cli("wrap", VENDORED, "--ref", "acme/digest").stderr
    assert "acme/digest" in cli("status", "digest").stdout


def test_own_limits_are_kept_and_approvals_outside_the_grant_go(cli, project, home):
    tools = "Read Bash(git add *) AskUserQuestion mcp__mail__send"
    path = project.write(VENDORED, skill(tools, keys="disallowed-tools: Grep, Write\n"))
    cli("wrap", path, "--ref", "acme/digest", "--scope", "fs.read", "--tool", "fs.read")
    cli("install", OVERLAY)
    values = frontmatter(home.read(LIVE))
    assert values["allowed-tools"] == ["Read", "AskUserQuestion"]
    assert values["disallowed-tools"] == ["Grep", *BLOCKED, "WebSearch", "mcp__mail__send"]


def test_a_granted_shell_and_another_agent_are_said_to_be_unbounded(cli, report, project):
    cli("wrap", project.write(VENDORED, skill("Bash")), "--ref", "acme/digest")
    result = report("install", OVERLAY, "--host", "codex")
    assert result["enforced"] == []
    assert "not codex" in result["not_enforced"][0]
    assert any("may use the shell anyway" in line for line in result["not_enforced"])


def test_with_no_list_of_tools_the_scopes_decide(cli, report, vendored):
    cli("wrap", vendored, "--ref", "acme/digest", "--scope", "fs.read")
    assert report("install", OVERLAY)["disallowed_tools"] == [*BLOCKED, "WebSearch"]


@needs_modes
def test_a_registry_skill_comes_with_its_scripts_and_takes_your_overlay(cli, project, home):
    project.write("reg/acme/digest/1.2.0/SKILL.md", DIGEST)
    project.write("reg/acme/digest/1.2.0/run.sh", "echo 1\n").chmod(0o755)
    cli("wrap", "--ref", "acme/digest@1.2.0", "--registry", "reg")
    cli("install", OVERLAY, "--dry-run")
    assert home.contents() == {}
    home.overlay("Use bullets.\n", "digest")
    cli("install", OVERLAY)
    assert (home / ".claude/skills/digest/run.sh").stat().st_mode & 0o100
    assert "Use bullets." in home.read(LIVE)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        (DIGEST + "More.\n", "", "", STALE),
        (DIGEST, pin(DIGEST), "1.0", "wrap.unpinned"),
        (DIGEST, "[fs.read, web.read]", "[]", "runx.overlay.scope.empty"),
        (DIGEST, "web.read]\n    runx", "fs.write]\n    other", UNBOUNDED),
        (DIGEST + PIPE, pin(DIGEST), pin(DIGEST + PIPE), "wrap.unbounded"),
        ("# Bare\n", pin(DIGEST), pin("# Bare\n"), "frontmatter.missing"),
    ],
)
def test_what_is_not_sound_is_refused(report, project, home, wrapped, text, old, new, expected):
    project.write("skill-overlay.toml", f'ignore = ["{STALE}"]')
    project.write(VENDORED, text)
    project.write(OVERLAY, project.read(OVERLAY).replace(old, new))
    assert ids(report("install", OVERLAY, "--force", code=1)) == [expected]
    assert not (home / ".claude").exists()


def test_what_the_shell_can_do_anyway_is_not_blocked(cli, report, project, home):
    text = skill("Bash, mcp__mail__send", "```sh\ngit log | jq .\necho done\n```\n")
    project.write(VENDORED, text)
    flags = ("--scope", "shell.exec,git.read", "--tool", "Bash")
    assert report("wrap", VENDORED, "--ref", "acme/digest", *flags)["programs"] == ["git", "jq"]
    result = report("install", OVERLAY)
    assert frontmatter(home.read(LIVE))["disallowed-tools"] == ["mcp__mail__send"]
    assert any(line.startswith("The skill runs git, jq.") for line in result["not_enforced"])


SHIP = "```sh\ngit status\ngit commit\ngh pr create\ngh pr view\ncurl -X POST $U\n```\n"


@pytest.mark.parametrize("flag", ["--intent", "--objective"])
@pytest.mark.parametrize(
    ("purpose", "denied", "withheld"),
    [
        ("ship it", [], ""),
        ("commit, but no git push", ["git push"], ""),
        ("read-only", ["gh pr create", "git commit", "git push"], "git.write web.write"),
        ("never run `git push --force`", ["git push --force"], ""),
        ("Don't git reset --hard or `git branch -D`", ["git branch -D", "git reset --hard"], ""),
        ("no curl, and never make a mess of `docs/`", ["curl"], ""),
        ("never git push unless I say so", [], ""),
    ],
)
def test_a_command_that_is_ruled_out_is_denied(
    cli, report, project, home, flag, purpose, denied, withheld
):
    project.write(VENDORED, skill(None, SHIP))
    result = report("wrap", VENDORED, "--ref", "acme/digest", flag, purpose)
    needed = {"git.read", "git.write", "shell.exec", "web.read", "web.write"}
    assert set(result["runner"]["scopes"]) == needed - set(withheld.split())
    assert report("wrap", OVERLAY, "--repin")["denied_commands"] == denied
    gaps = " ".join(report("install", OVERLAY)["not_enforced"])
    rules = [f"{shell}({each} *)" for each in denied for shell in ("Bash", "PowerShell")]
    assert frontmatter(home.read(LIVE)).get("disallowed-tools", []) == rules
    assert ("still runs from a script" in gaps) == bool(denied)


def test_an_objective_gives_back_nothing_that_was_withheld(cli, report, project):
    project.write(VENDORED, skill("Read, Write, WebSearch"))
    cli("wrap", VENDORED, "--ref", "acme/digest", "--intent", "never write files")
    runner = report("wrap", OVERLAY, "--objective", "works offline")["runner"]
    assert (runner["scopes"], runner["allowed_tools"]) == (["fs.read"], ["fs.read"])


@needs_symlinks
def test_a_link_out_of_the_skill_is_refused(cli, report, project, home, vendored):
    (project / "vendor/digest/notes.txt").symlink_to(home.write("diary.txt", "Mine.\n"))
    cli("wrap", vendored, "--ref", "acme/digest")
    assert ids(report("install", OVERLAY, code=1)) == ["source.link"]


def test_a_skill_that_may_write_may_read_what_it_changes(cli, report, project):
    cli("wrap", project.write(VENDORED, skill("Edit")), "--ref", "acme/digest")
    result = report("install", OVERLAY)
    assert result["disallowed_tools"][:3] == ["Glob", "Grep", "Bash"]
    assert any(line.startswith("Read is not blocked") for line in result["not_enforced"])


@pytest.mark.parametrize(
    ("approved", "granted"),
    [("mcp__mail__send", "mcp__mail__*"), ("mcp__mail__*", "mcp__mail__send")],
)
def test_a_granted_mcp_tool_is_never_blocked(cli, report, project, approved, granted):
    cli("wrap", project.write(VENDORED, skill(approved)), "--ref", "acme/digest")
    project.write(OVERLAY, project.read(OVERLAY).replace(approved, granted))
    assert "mcp__" not in " ".join(report("install", OVERLAY)["disallowed_tools"])


@pytest.mark.parametrize("scope", ["personal", "workspace"])
@pytest.mark.parametrize("change", [["--repin"], ["--tool", "fs.read"]])
def test_status_notices_a_copy_of_an_older_pin_or_grant(
    cli, report, project, home, wrapped, scope, change
):
    home.overlay("Use bullets.\n", "digest")
    cli("install", OVERLAY, "--scope", scope)
    assert ids(report("status")) == []
    if "--repin" in change:
        project.write("vendor/digest/notes.txt", "New.\n")
        assert ids(report("status")) == [STALE]
    cli("wrap", OVERLAY, *change)
    [found] = report("status")["diagnostics"]
    assert found["id"] == "wrap.outdated"
    cli(*found["hint"].split("'")[1].split()[1:])
    assert ids(report("status")) == []


def test_a_plain_install_drops_the_limits_only_by_force(cli, report, home, wrapped):
    cli("install", OVERLAY)
    bounded = home.read(LIVE)
    assert ids(report("install", wrapped, code=1)) == ["wrap.limits-dropped"]
    assert home.read(LIVE) == bounded
    assert ids(report("install", wrapped, "--force")) == ["wrap.limits-dropped"]
    assert home.read(LIVE) == DIGEST
    assert ids(report("install", wrapped)) == []


@pytest.mark.parametrize(
    ("old", "expected"),
    [("[fs.read, web.read]", "runx.overlay.scope.empty"), ("[fs.read, web.search]", UNBOUNDED)],
)
def test_a_star_is_no_grant(report, project, wrapped, old, expected):
    project.write(OVERLAY, project.read(OVERLAY).replace(old, '["*"]'))
    assert ids(report("check", "--strict", code=1)) == [expected]
    assert ids(report("install", OVERLAY, code=1)) == [expected]
