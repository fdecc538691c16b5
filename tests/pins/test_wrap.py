import pytest
import yaml

from tests.installed.installers import NpxSkills
from tests.pins.support import (
    DIGEST,
    MISSING,
    OVERLAY,
    PIPE,
    PUSH,
    STALE,
    UNBOUNDED,
    VENDORED,
    ids,
    noise,
    pin,
    skill,
)
from tests.support import needs_symlinks

LOCAL = "skills-overlays/local/digest/X.yaml"
READING = ["fs.read", "web.read"]


@pytest.fixture
def refused(report, project):
    """Run a `wrap` that must exit 1 and write nothing."""

    def run(*arguments):
        before = project.contents()
        result = report("wrap", *arguments, code=1)
        assert project.contents() == before
        assert result["blockers"]
        return result["decision"], ids(result)

    return run


def test_a_ready_proposal_is_written_and_the_skill_is_left_alone(report, project, vendored):
    result = report("wrap", "vendor/digest", "--ref", "acme/digest", "--objective", "News daily")
    assert result["decision"] == "ready"
    assert result["wraps"] == {"ref": "acme/digest", "path": VENDORED, "digest": pin(DIGEST)}
    assert result["overlay_path"] == OVERLAY
    assert result["success_checkpoint"]["description"] == "News daily"
    assert result["blockers"] == result["needs_input"] == []
    assert ids(result) == ["wrap.intent"]
    assert ["SKILL.md:4" in reason for reason in result["rationale"]] == [True, True]
    assert set(project.contents()) == {OVERLAY, VENDORED}
    assert project.read(VENDORED) == DIGEST
    assert project.read(OVERLAY).startswith(
        "skill: acme/digest\n"
        f'wraps: {{path: ./{VENDORED}, version: "{pin(DIGEST)}"}}\n'
        "runners:\n  default:\n    type: agent\n    scopes: [fs.read, web.read]\n"
        "    runx:\n      allowed_tools: [fs.read, web.search]\n"
    )


def test_a_dry_run_and_a_second_run_write_nothing(cli, project, vendored):
    assert f"Would write {LOCAL}" in cli("wrap", vendored, "--dry-run").stderr
    assert set(project.contents()) == {VENDORED}
    cli("wrap", vendored)
    assert "up to date" in cli("wrap", vendored).stderr


def test_the_output_and_the_help_call_the_scopes_advice(cli, vendored):
    for arguments in ([vendored], ["--help"]):
        assert "are advice" in " ".join(cli("wrap", *arguments).stdout.split())


def test_neither_path_nor_ref_needs_input(refused):
    assert refused() == ("needs_input", ["wrap.input"])


@pytest.mark.parametrize("ref", ["acme/other", "acme/digest"])
def test_a_path_and_a_ref_of_different_skills_need_input(refused, project, vendored, ref):
    project.write("reg/acme/digest/SKILL.md", skill("Read"))
    assert refused(vendored, "--ref", ref, "--registry", "reg") == ("needs_input", ["wrap.input"])


@pytest.mark.parametrize(
    "arguments", [["nope"], ["--ref", "acme/nope"], ["--ref", "../../x"], ["a.py"], ["a.yaml"]]
)
def test_what_does_not_resolve_is_missing(refused, project, arguments):
    project.write("a.py", "import os\n")
    project.write("a.yaml", "a: b\n")
    assert refused(*arguments) == ("needs_input", [MISSING])


def test_no_scopes_is_an_error_whose_hint_works(report, refused, project):
    path = project.write(VENDORED, skill(tools=None))
    assert refused(path) == ("needs_input", ["runx.overlay.scope.empty"])
    flags = report("wrap", path, code=1)["needs_input"][0].split()[-4:]
    assert report("wrap", path, *flags)["runner"]["scopes"] == ["fs.read"]


def test_harmless_scopes_without_tools_are_only_a_warning(report, vendored):
    result = report("wrap", vendored, "--scope", "fs.read", "--scope", "web.read")
    assert (ids(result), result["runner"]["allowed_tools"]) == ([UNBOUNDED], [])


def test_scopes_that_change_things_are_not_ready_without_tools(refused, project):
    path = project.write(VENDORED, skill("Write"))
    assert refused(path, "--scope", "fs.write") == ("needs_input", [UNBOUNDED])


@pytest.mark.parametrize(
    "flags",
    [
        ["--scope", "fs.read,web.read,shell.exec", "--tool", "Read,WebSearch,Bash(git add *)"],
        ["--scope", "*", "--scope", "fs.read,web.read", "--tool", "fs.read,web.search"],
        ["--intent", "Run the tests and push the result"],
    ],
)
def test_more_than_the_skill_needs_is_never_granted(report, vendored, flags):
    result = report("wrap", vendored, *flags)
    assert ids(result) == ["wrap.narrowed", *(["wrap.intent"] if "--intent" in flags else [])]
    assert result["runner"]["scopes"] == READING
    assert result["runner"]["allowed_tools"] == ["fs.read", "web.search"]


def test_an_intent_can_withhold_a_need(report, vendored):
    result = report("wrap", vendored, "--intent", "Work offline")
    assert (result["runner"]["scopes"], ids(result)) == (["fs.read"], ["wrap.ungranted"])


def test_a_download_piped_into_a_shell_is_rejected(refused, project):
    assert refused(project.write(VENDORED, DIGEST + PIPE)) == ("reject", ["wrap.unbounded"])


@pytest.mark.parametrize("name", ["SKILL.md", "scripts/run.sh"])
def test_a_secret_is_rejected_and_never_printed(cli, refused, project, wrapped, name):
    project.commit()
    secret = noise(36)
    line = f'curl -H "Authorization: token ghp_{secret}" https://example.invalid'
    project.write(f"vendor/digest/{name}", f"{DIGEST}\n```sh\n{line}\n```\n")
    assert refused(OVERLAY, "--repin")[0] == "reject"
    for command in (
        ["wrap", wrapped],
        ["wrap", OVERLAY],
        ["check"],
        ["status"],
        ["install", OVERLAY],
    ):
        for flags in ([], ["--json"]):
            printed = cli(*command, *flags, code=1).output
            assert "secret.found" in printed
            assert secret[:12] not in printed
    assert "[redacted]" in cli("wrap", OVERLAY, code=1).stdout


def test_a_diff_does_not_show_the_middle_of_a_private_key(cli, project, wrapped):
    lines = [noise(64, seed) for seed in range(12)]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----", ""])
    project.write(VENDORED, DIGEST + key)
    project.write(OVERLAY, project.read(OVERLAY).replace(pin(DIGEST), pin(DIGEST + key)))
    project.commit()
    project.write(VENDORED, DIGEST + key + "More.\n")
    printed = cli("wrap", OVERLAY, code=1).output
    assert "+More." in printed
    assert not any(line in printed for line in lines)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_password_in_a_url_is_never_quoted(cli, project, wrapped, flags):
    project.commit()
    url = "https://me:correcthorse@example.invalid"
    project.write(VENDORED, skill(f"Bash(curl {url})", f"```sh\ncurl {url}\n```\n"))
    printed = cli("wrap", OVERLAY, "--repin", "--scope", "web.read", "--dry-run", *flags).output
    assert "https://me:[redacted]@example.invalid" in printed
    assert "correcthorse" not in printed


def test_a_placeholder_is_no_secret(report, project):
    path = project.write(VENDORED, DIGEST + 'The form has password = "password123".\n')
    assert report("wrap", path)["decision"] == "ready"


def test_a_stale_pin_shows_the_diff_the_new_need_and_the_way_on(report, refused, project, wrapped):
    project.commit()
    project.write(VENDORED, DIGEST + PUSH)
    assert refused(wrapped, "--ref", "acme/digest", "--tool", "fs.read")[1][0] == STALE
    assert refused(wrapped) == ("needs_input", [STALE])
    result = report("wrap", OVERLAY, code=1)
    [stale] = result["diagnostics"]
    assert "+git push origin main" in result["diff"]
    assert "upstream changed SKILL.md" in stale["message"]
    assert "shell.exec (SKILL.md:12)" in stale["message"]
    assert f"skill-overlay wrap {OVERLAY} --repin" in stale["hint"]


def test_repin_moves_the_pin_and_grants_nothing_unasked(report, project, wrapped):
    old = project.read(OVERLAY).replace("web.read]", "web.read, mail:read]  # ours")
    project.write(OVERLAY, old)
    project.write(VENDORED, DIGEST + PUSH)
    result = report("wrap", OVERLAY, "--repin")
    assert project.read(OVERLAY) == old.replace(pin(DIGEST), pin(DIGEST + PUSH))
    hint = next(d["hint"] for d in result["diagnostics"] if "shell.exec" in d["message"])
    runner = report("wrap", OVERLAY, *hint.split()[-4:])["runner"]
    assert "shell.exec" in runner["scopes"]
    assert "shell.exec" in runner["allowed_tools"]


def test_converted_line_ends_are_named_as_the_cause(report, project, wrapped):
    project.write(VENDORED, DIGEST.replace("\n", "\r\n"))
    assert "line ends" in report("wrap", OVERLAY, code=1)["blockers"][0]


def test_the_other_public_shape_is_repinned_where_it_has_the_pin(cli, project, vendored):
    old = (
        "# Reviewed.\r\nskill: acme/digest\r\nrunx:\r\n  overlay:\r\n    wraps:\r\n"
        f"      path: ./{VENDORED}\r\n      version: {pin('')}\r\n    pinned_digest: {pin('')}\r\n"
        "runners:\r\n  main:\r\n    type: agent-task\r\n    runx:\r\n      scopes:\r\n"
        "        - repo:read  # enough\r\n        - web.read\r\n      allowed_tools: [fs.read]\r\n"
        "  other: {scopes: [fs.read], allowed_tools: [fs.read]}\r\n"
    )
    project.write(OVERLAY, old)
    cli("check", "--strict", code=1)
    cli("wrap", OVERLAY, "--repin")
    new = project.read(OVERLAY).replace(pin(DIGEST), "").replace('""', pin(""))
    assert new.replace("    format: 1\r\n    bundled_files: {}\r\n", "") == old
    cli("check", "--strict")


def test_a_ref_resolves_in_a_registry_and_moves_only_by_repin(cli, report, refused, project):
    for version in ("1.2.0", "1.10.0", "1.10.0-rc1"):
        project.write(f"reg/acme/digest/{version}/SKILL.md", f"{DIGEST}{version}\n")
    cli("wrap", "--ref", "acme/digest@1.2.0", "--registry", "reg", "--runner", "agent-task")
    written = yaml.safe_load(project.read(OVERLAY))
    assert written["wraps"] == "acme/digest@1.2.0"
    assert written["runx"]["overlay"]["pinned_digest"] == pin(f"{DIGEST}1.2.0\n")
    assert refused("--ref", "acme/digest", "--registry", "reg")[1] == ["wrap.input"]
    assert refused("--ref", "acme/digest@3", "--registry", "reg")[1] == [MISSING]
    result = report("wrap", "--ref", "acme/digest", "--registry", "reg", "--repin")
    assert (result["wraps"]["ref"], result["runner"]["type"]) == (
        "acme/digest@1.10.0",
        "agent-task",
    )
    cli("check", "--strict")


def test_a_path_in_the_registry_names_its_vendor(report, project):
    path = project.write("reg/acme/digest/1.0/SKILL.md", DIGEST)
    assert report("wrap", path, "--registry", "reg")["overlay_path"] == OVERLAY


@needs_symlinks
def test_an_installers_record_names_the_vendor(report, refused, home):
    NpxSkills(home).install(DIGEST.replace("digest", "qa"))
    assert refused("--ref", "other/qa")[1] == [MISSING]
    assert report("wrap", home / ".claude/skills/qa")["wraps"]["ref"] == "acme/qa"


def test_a_workspaces_skill_tells_its_layers_from_upstream(cli, report, project):
    project.write(".claude/skills/digest/SKILL.md", DIGEST)
    cli("wrap", "--ref", "local/digest")
    project.overlay("Use bullets.\n", "digest")
    cli("apply")
    result = report("wrap", LOCAL, code=1)
    assert "your own layers changed SKILL.md" in result["blockers"][0]
    assert "+Use bullets." in result["diff"]

    cli("wrap", LOCAL, "--repin")
    project.write(".claude/skills/digest/SKILL.md", DIGEST.replace("brief", "short"))
    cli("apply")
    result = report("wrap", LOCAL, code=1)
    assert "upstream changed SKILL.md" in result["blockers"][0]
    assert "+Be short." in result["diff"]
    assert "Use bullets" not in result["diff"]


@needs_symlinks
def test_nothing_is_written_through_a_link(refused, project, home, vendored):
    (project / "skills-overlays").symlink_to(home.path)
    assert refused(vendored)[1] == ["output.folder"]
    assert home.contents() == {}


def test_tools_alone_narrow_the_scopes_too(report, vendored):
    result = report("wrap", vendored, "--tool", "Read")
    assert result["runner"]["scopes"] == ["fs.read"]
    assert ids(result) == ["wrap.ungranted"]


def test_a_new_tool_within_a_granted_scope_is_a_need_that_the_pin_lacks(report, project, wrapped):
    project.write(VENDORED, skill("Read, WebSearch, WebFetch"))
    [found] = report("check")["diagnostics"]
    assert "it needs the tool web.fetch (SKILL.md:4)" in found["message"]


def test_the_flags_in_a_hint_leave_no_need_ungranted(report, project, wrapped):
    project.write(VENDORED, DIGEST + PUSH)
    hint = report("wrap", OVERLAY, "--repin")["diagnostics"][-1]["hint"]
    assert ids(report("wrap", OVERLAY, *hint.partition(": ")[2].split())) == ["wrap.widened"]


def test_a_mistyped_registry_does_not_fall_back_on_an_installed_skill(cli, report, vendored):
    cli("install", vendored)
    assert ids(report("wrap", "--ref", "acme/digest", "--registry", "nope", code=1)) == [MISSING]
