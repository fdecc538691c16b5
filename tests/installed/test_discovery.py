import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.installed.ledger import Event, Ledger, LedgerEntry, parse_ledger
from tests.installed.installers import V1, ClaudePlugin, Copy, relink
from tests.support import Folder, needs_symlinks, skill_text

OWN = V1.replace("name: qa", "name: qa\nagent_created: true")


def names(report):
    return [skill["qualified_name"] for skill in report("status")["skills"]]


def test_every_agents_skills_are_found(report, project, home):
    for folder in (".codex", ".cursor", ".gemini", ".copilot", ".config/opencode", ".codebuddy"):
        home.write(f"{folder}/skills/a/SKILL.md", skill_text("a"))
    project.write(".agents/skills/b/skill.md", skill_text("b"))
    project.overlay("an overlay alone is no skill", "c")
    agents = ["codebuddy", "codex", "copilot", "cursor", "gemini", "opencode"]
    assert names(report) == [*(f"personal/{each}/a" for each in agents), "workspace/agents/b"]


def test_any_sign_of_an_installer_makes_a_skill_not_your_own(qa, report):
    qa.install(OWN)
    assert report("status")["skills"][0]["origin"] == "own"
    qa.write("{}", "_skillhub_meta.json")
    assert report("status")["skills"][0]["origin"] == "marketplace"


@needs_symlinks
def test_a_linked_agent_folder_gives_one_skill(report, edit, home):
    home.write(".agents/skills/qa/SKILL.md", V1)
    relink(home / ".claude/skills", home / ".agents/skills")
    assert len(names(report)) == 1
    edit("3000", "8080")
    assert "8080" in home.read(".agents/skills/qa/SKILL.md")
    assert (home / ".claude/skills").is_symlink()


def test_a_shared_name_is_never_guessed_and_its_records_do_not_collide(
    qa, cli, edit, project, home
):
    ours = Copy(project).install()
    home.write(".codex/skills/qa/SKILL.md", V1)
    refused = cli("edit", "qa", "--why", "w", "--old", "3000", "--new", "1", code=1).stderr
    assert "personal/claude/qa, personal/codex/qa, workspace/claude/qa" in refused
    for name, port in (
        ("personal/claude/qa", "1111"),
        ("codex/qa", "2222"),
        ("workspace/qa", "3333"),
    ):
        edit("3000", port, name=name)
    assert "[installed.hidden]" in cli("apply").stderr
    assert "1111" in qa.read()
    assert "2222" in home.read(".codex/skills/qa/SKILL.md")
    assert "3333" in ours.read()


def test_a_plugins_skill_takes_the_bare_overlay_only_while_no_other_has_the_name(cli, home):
    plugin = ClaudePlugin(home).install()
    home.overlay("bare")
    cli("apply", "kit:qa")
    assert "bare" in plugin.read()
    Copy(home).install()
    home.overlay("qualified", "kit--qa")
    cli("apply")
    assert ("bare" in plugin.read(), "qualified" in plugin.read()) == (False, True)


def test_this_projects_plugin_entry_comes_first(report, project, home):
    entries = []
    for version, extra in (("1", {}), ("2", {"projectPath": str(project.path)})):
        home.write(f"cache/{version}/skills/qa/SKILL.md", V1)
        entries.append({"installPath": str(home / "cache" / version), "version": version, **extra})
    home.write(".claude/plugins/installed_plugins.json", json.dumps({"plugins": {"k@m": entries}}))
    assert [skill["version"] for skill in report("status")["skills"]] == ["2"]


def test_a_broken_project_or_skill_holds_up_no_other(qa, cli, project, home):
    project.write("pyproject.toml", "not toml")
    home.write(".claude/skills/bad/SKILL.md", b"\x97")
    home.overlay("mine")
    cli("apply")
    assert "mine" in qa.read()


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("| SKILL.md |", "| ../../../x |", "store.damaged"),
        ("ledger v1", "ledger v99", "format.newer"),
    ],
)
def test_a_ledger_that_cannot_be_trusted_is_refused_untouched(
    qa, cli, edit, home, old, new, problem
):
    edit("3000", "8080")
    qa.upgrade()
    ledger = ".skill-overlay/qa/ledger.md"
    home.write(ledger, home.read(ledger).replace(old, new))
    before = home.contents()
    assert f"[{problem}]" in cli("apply", code=1).stderr
    assert home.contents() == before


@needs_symlinks
def test_a_cloned_store_that_is_a_link_is_not_written_through(cli, project, tmp_path):
    Copy(project).install()
    project.overlay("ours")
    outside = Folder(tmp_path / "outside")
    relink(project / ".skill-overlay", outside.path)
    assert "[store.damaged]" in cli("apply", code=1).stderr
    assert outside.contents() == {}


words = st.text(st.sampled_from("ab |\\<\n\r`n-→")).map(lambda text: text.strip(" "))


@given(words, words, words)
def test_any_entry_reads_back_from_its_row(version, what, why):
    entry = LedgerEntry(Event.EDIT, "e1", version, "a b/c.md", what, why, "1/c.md.orig")
    ledger = Ledger("a b", ".claude/skills/a b", (entry,))
    assert parse_ledger(f"{ledger.heading()}A note.\n{entry}", None) == ledger


@given(st.lists(st.sampled_from(["|", " edit ", "\\", "\n", "x", "..", "-"])).map("".join))
def test_any_row_is_read_or_refused_with_its_line(row):
    text = Ledger("qa", "place").heading() + row
    try:
        parse_ledger(text, None)
    except SkillOverlayError as problem:
        assert text.split("\n")[problem.diagnostics[0].line - 1].startswith("|")  # noqa: PT017


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_in_the_place_of_an_installers_record_is_not_waited_for(cli, project):
    os.mkfifo(project / "skills-lock.json")
    assert "error" not in cli("status").output


@pytest.mark.parametrize(
    ("where", "folder", "host"),
    [
        ("home", ".pi/agent", "pi"),
        ("project", ".pi", "pi"),
        ("project", ".factory", "droid"),
        ("home", ".kilocode", "kilo"),
        ("project", ".kilocode", "kilo"),
    ],
)
def test_an_agents_own_folder_is_searched(where, folder, host, request, report):
    request.getfixturevalue(where).write(f"{folder}/skills/qa/SKILL.md", skill_text())
    assert [each["host"] for each in report("status", "qa")["skills"][0]["agents"]] == [host]


@pytest.mark.parametrize(
    ("text", "loads"),
    [
        ("\ufeff" + skill_text(), True),
        (skill_text().replace("Use it", "Use when: asked"), True),
        (skill_text().replace("name: qa", "name: qa\ndescription: Twice."), True),
        (skill_text().replace("name: qa\n", ""), False),
    ],
)
def test_gemini_needs_only_a_name_and_a_description(text, loads, home, report):
    home.write(".gemini/skills/qa/SKILL.md", text)
    assert [each["loads"] for each in report("status", "qa")["skills"][0]["agents"]] == [loads]
