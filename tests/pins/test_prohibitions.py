"""What an intent denies, what it says when it cannot, and how long its denials last."""

import shlex

import pytest
import yaml

from tests.pins.support import STALE, VENDORED, noise, skill

LIVE = ".claude/skills/digest/SKILL.md"
LOCAL = "skills-overlays/local/digest/X.yaml"
SHIP = ("git commit -m A", "git push", "gh pr create", "npm test", "npm publish", "rm -rf dist")
COMMIT_TO_PUBLISH = ["git commit", "git push", "npm publish"]
INTENT, WIDENED = "wrap.intent", "wrap.widened"


def running(*commands):
    return skill(None, "# Ship\n\n```sh\n" + "\n".join(commands) + "\n```\n")


def said(result, name):
    return " ".join(each["message"] for each in result["diagnostics"] if each["id"] == name)


def blocked(home):
    return sorted(yaml.safe_load(home.read(LIVE).split("---")[1])["disallowed-tools"])


@pytest.fixture
def wrap(report, project):
    project.write(VENDORED, running(*SHIP))
    return lambda *flags: report("wrap", VENDORED, *flags)


@pytest.fixture
def bounded(cli, home):
    home.write(LIVE, running("git commit -m A", "git push"))
    cli("wrap", "digest", "--intent", "never push")
    cli("install", LOCAL)


@pytest.mark.parametrize(
    ("intent", "denied"),
    [
        ("git push is forbidden", ["git push"]),
        ("pushing is not allowed", ["git push"]),
        ("commit, pushing isn't allowed", ["git push"]),
        ("you are not allowed to push", ["git push"]),
        ("pushing and publishing are forbidden", ["git push", "npm publish"]),
        ("Never delete anything", ["rm"]),
        ("never run rm -rf", ["rm -rf"]),
        ("never push", ["git push"]),
        ("no git push, npm publish", ["git push", "npm publish"]),
        ("Review it. Pushing, committing and publishing are banned", COMMIT_TO_PUBLISH),
        ("never push\ncommit often", ["git push"]),
        ("commit and push, do not open a PR", ["gh pr create"]),
        ("don't forget to push, and don't publish", ["npm publish"]),
        ("No publishing to npm", ["npm publish"]),
        ("push, but never force-push", ["git push --force", "git push -f"]),
        ("never run `git push --no-verify`", ["git push --no-verify"]),
        ("do not use npm for anything", ["npm"]),
    ],
)
def test_just_what_is_named_is_denied(wrap, report, intent, denied):
    result = wrap("--intent", intent)
    assert (result["denied_commands"], said(result, INTENT)) == (denied, "")
    assert "web.write" in result["runner"]["scopes"]
    rules = report("install", LOCAL)["disallowed_tools"]
    assert [rule for rule in rules if rule.startswith("Bash")] == [f"Bash({c} *)" for c in denied]


def test_a_scope_goes_with_its_last_use(wrap):
    assert "web.write" in wrap("--intent", "never push or publish")["runner"]["scopes"]
    result = wrap("--intent", "never push or publish, and no pull requests")
    assert "web.write" not in result["runner"]["scopes"]


def test_an_action_without_a_command_takes_its_scope(report, project):
    project.write(VENDORED, skill("Read, mcp__slack__post_message"))
    assert report("wrap", VENDORED, "--intent", "never post")["runner"]["scopes"] == ["fs.read"]


@pytest.mark.parametrize("flag", ["--intent", "--objective"])
@pytest.mark.parametrize(
    "words",
    [
        "do not forget to push",
        "pushing would be a pity",
        "never frobnicate",
        "never create a release",
        "never push unless I say so",
        "push the branch, but never push to main",
        "never read my secrets",
    ],
)
def test_words_that_narrow_nothing_get_a_wording_that_works(wrap, flag, words):
    result = wrap(flag, words)
    [found] = result["diagnostics"]
    assert (found["id"], result["denied_commands"]) == (INTENT, [])
    assert f"{flag} has no effect" in found["message"]
    again = wrap(*shlex.split(found["hint"].partition("as in: ")[2]))
    assert (len(again["denied_commands"]), said(again, INTENT)) == (1, "")


@pytest.mark.parametrize(
    ("intent", "phrase"),
    [
        ("never push or frobnicate", "frobnicate"),
        ("never push; do not be rude", "be rude"),
        ("never push, open a PR", "open a pr"),
    ],
)
def test_a_part_that_is_not_understood_is_quoted(wrap, intent, phrase):
    result = wrap("--intent", intent)
    assert result["denied_commands"] == ["git push"]
    assert said(result, INTENT).startswith(f'"{phrase}" in --intent')


def test_the_commands_that_stay_free_are_shown(cli, wrap):
    printed = cli("wrap", VENDORED, "--intent", "never push; publishing is a pity").stdout
    assert "npm publish" in next(line for line in printed.splitlines() if "Still runs" in line)
    assert "runs git push" not in printed


def test_a_secret_in_an_intent_is_neither_stored_nor_printed(cli, project, wrap):
    printed = cli("wrap", VENDORED, "--intent", f"never leak ghp_{noise(36)}").output
    assert "never leak" in project.read(LOCAL)
    assert noise(36).lower() not in (printed + project.read(LOCAL)).lower()


@pytest.mark.parametrize("first", ["commit, but never push", "offline"])
def test_a_second_intent_only_narrows(wrap, first):
    before, after = wrap("--intent", first), wrap("--intent", "never run rm -rf")
    assert after["denied_commands"] == [*before["denied_commands"], "rm -rf"]
    assert after["runner"] == before["runner"]


def test_only_a_reset_gives_a_denied_command_back_and_says_so(wrap):
    wrap("--intent", "never push")
    result = wrap("--intent", "commit and push")
    assert result["denied_commands"] == ["git push"]
    assert "--intent has no effect" in said(result, INTENT)
    assert said(wrap("--reset"), WIDENED).endswith(": git push")
    assert wrap("--repin")["denied_commands"] == []


def test_flags_that_widen_say_so_and_keep_the_denials(wrap):
    before = wrap("--intent", "offline")
    assert "web.write" not in wrap("--tool", "Bash")["runner"]["scopes"]
    result = wrap("--scope", "shell.exec,web.write", "--tool", "Bash")
    assert said(result, WIDENED).endswith(": web.write")
    assert result["denied_commands"] == before["denied_commands"]
    assert "web.write" in wrap("--repin")["runner"]["scopes"]


def test_an_intent_takes_its_part_of_a_wider_scope(wrap):
    wrap("--scope", "shell.exec,repo:write", "--tool", "Bash")
    scopes = wrap("--intent", "never write files")["runner"]["scopes"]
    assert scopes == ["git.write", "shell.exec"]


def test_denials_follow_an_upgrade_as_a_fresh_wrap_would(cli, report, project, home, bounded):
    home.write(LIVE, running("git commit -m A", "git push", "docker push app", "npm publish"))
    cli("apply")
    stale = said(report("check"), STALE)
    assert "it runs docker push, which you forbade" in stale
    assert "it needs web.write" in stale
    assert "nothing denies npm publish" in said(report("wrap", LOCAL, "--repin"), "wrap.ungranted")
    assert "is not granted: npm publish." in " ".join(report("install", LOCAL)["not_enforced"])
    upgraded = blocked(home)
    assert "Bash(docker push *)" in upgraded
    (project / LOCAL).unlink()
    cli("wrap", "digest", "--intent", "never push")
    cli("install", LOCAL)
    assert blocked(home) == upgraded


def test_a_file_without_its_prohibitions_reports_what_it_misses(
    cli, report, project, home, bounded
):
    lines = project.read(LOCAL).splitlines(keepends=True)
    project.write(LOCAL, "".join(line for line in lines if "prohibitions" not in line))
    home.write(LIVE, running("git push", "docker push app"))
    cli("apply")
    result = report("wrap", LOCAL, "--repin")
    assert result["denied_commands"] == ["git push"]
    assert "nothing denies docker push" in said(result, "wrap.ungranted")


@pytest.mark.parametrize(
    "flags", [["--intent", "never push"], ["--scope", "shell.exec", "--tool", "Bash"]]
)
def test_a_need_that_was_refused_is_not_new_after_a_note(cli, report, project, flags):
    project.write(LIVE, running("git commit -m A", "git push"))
    cli("wrap", "digest", *flags)
    cli("install", LOCAL)
    for note in ("Keep the summary short.", "Name the ticket in the title."):
        cli("note", note, "--skill", "digest", "--as", "amendment", "--scope=workspace")
        stale = said(report("check", "--strict", code=1), STALE)
        assert stale.endswith("your own layers changed SKILL.md")
        cli("wrap", LOCAL, "--repin")
        cli("check", "--strict")


def test_a_refused_need_is_not_new_where_the_pinned_text_is_lost(wrap, report, project):
    wrap("--intent", "offline")
    project.write(VENDORED, running(*SHIP, "git log"))
    stale = said(report("check"), STALE)
    assert ("git.read" in stale, "web.write" in stale) == (True, False)


@pytest.mark.parametrize(
    "path", ["skills-overlays/a/s1/X.yaml", "skills-overlays/a/s1", "a/X.yaml"]
)
def test_a_missing_wrapper_is_no_repository(report, monkeypatch, path):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    assert said(report("install", path, code=1), "install.source") == "this file does not exist"


@pytest.mark.parametrize(
    ("line", "denied"),
    [
        ("aws s3 sync dist s3://b", "aws s3 sync"),
        ("aws ec2 terminate-instances --instance-ids i-1", "aws ec2 terminate-instances"),
        ("kubectl delete -n prod pod web", "kubectl delete"),
        ("helm upgrade --install app ./chart", "helm upgrade"),
    ],
)
def test_a_denied_command_is_the_start_of_the_line_that_runs_it(report, project, line, denied):
    project.write(VENDORED, running(line))
    assert denied in report("wrap", VENDORED, "--intent", "no network")["denied_commands"]
