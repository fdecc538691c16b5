"""What each release stored goes through each command, and nothing of the user's is lost."""

import json
import re
import shlex
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress

import pytest

from hatch_skill_overlay.cli.main import COMMANDS
from tests.formats.support import stored
from tests.formats.test_v1 import EDITS, applied_edits
from tests.support import skill_text, wait_for

X_YAML = "skills-overlays/acme/digest/X.yaml"
UPGRADE = "install ../home/source --scope workspace"
STEPS = {
    "new": {"new release": "release"},
    "build": {
        "build --check": "up to date",
        "build --in-place --check": "up to date",
        "build --host claude --host codex": "deploy|Built",
    },
    "check": {"check": r"\d wrapped skill", "check ../home/.claude/skills": "0 errors|no problems"},
    "show": {
        "show deploy --blame": r"workspace .*\| Ask first\.",
        "show qa": "with pnpm(?s:.*)worst bug",
        "show acme:plan": "Plan a day",
    },
    "note": {
        "note 'Retry a flaky test once.' --skill qa --as amendment": "qa",
        "show qa": "worst bug(?s:.*)Retry a flaky test once",
    },
    "match": {"match 'Put the worst bug first.'": "Duplicate of qa"},
    "edit": {
        "edit ship --old Push --new Merge --why Ours": "ship",
        "show ship": "Merge to main",
    },
    "apply": {
        "apply": "in place",
        "apply --hook": "",
        "apply --verbose": "APPLIED",
        "apply --dry-run --verbose": "qa .*: current",
    },
    "status": {"status": "review +.*current", "status qa": "current +2 edits"},
    "diff": {"diff review --patch": r"\+Read the diff twice", "diff ship": r"\+Push to main"},
    "log": {"log qa": "A mistake", "log acme:plan": "We plan daily"},
    "revert": {"revert acme:plan": "", "show acme:plan": "Plan a week"},
    "move": {"move acme:plan planner": "planner", "show planner": "Plan a day"},
    "init": {"init --yes": "", "init": "", "init --undo --yes": ""},
    "install": {
        UPGRADE: "review +upgraded",
        "install --verbose": "review +unchanged",
        f"install {X_YAML}": "digest +installed",
        "show review": "twice(?s:.*)Then rest",
    },
    "update": {
        # The first release kept no lock, so a skill joins it by being installed once more.
        UPGRADE: "review +upgraded",
        "update --check": "unchanged",
        "update --verbose": "review +unchanged",
    },
    "uninstall": {"uninstall review": "Uninstalled .*review", UPGRADE: "review +installed"},
    "suggest": {"suggest --catalog ../home/catalog --yes": "lint", "show lint": "no warning"},
    "wrap": {f"wrap {X_YAML}": "acme/digest: ready", f"wrap {X_YAML} --repin": "ready"},
}
"""For each command, the lines to run in turn, and a pattern of what each prints."""

EDITS_AFTER = {
    "edit": {"ship": [*EDITS["ship"], "Ours"]},
    "revert": {"acme:plan": None},
    "move": {"acme:plan": None, "planner": EDITS["acme:plan"]},
}
SERVERS = {"preview"}
HISTORY = re.compile(r"\.orig$|/_edits/|/_copies/|/ledger\.md$|/SKILL\.local\.md$|AMENDMENT")


@pytest.fixture(params=["v1", "v2", "v3"])
def release(request):
    return request.param


def test_no_command_is_left_out():
    assert {*STEPS, *SERVERS} == {name for names in COMMANDS.values() for name in names}
    for command, lines in STEPS.items():
        assert command in (line.split()[0] for line in lines)


@pytest.mark.parametrize("command", STEPS)
def test_a_command_works_and_loses_nothing(cli, report, home, tmp_path, command):
    home.write("source/review/SKILL.md", home.read("source/review/SKILL.md") + "\nThen rest.\n")
    home.write(".claude/skills/planner/SKILL.md", skill_text("planner", "# Plan\n\nPlan a week.\n"))
    history = {name: data for name, data in stored(tmp_path).items() if HISTORY.search(name)}
    before = report("status")
    assert applied_edits(before).items() >= EDITS.items()
    for line, printed in STEPS[command].items():
        output = cli(*shlex.split(line)).output
        assert re.search(printed, output), f"{line}\n{output}"
    now = stored(tmp_path)
    assert [name for name, data in history.items() if not now.get(name, b"").startswith(data)] == []
    status, edits = report("status"), applied_edits(before) | EDITS_AFTER.get(command, {})
    assert applied_edits(status) == {name: whys for name, whys in edits.items() if whys}
    assert status["diagnostics"] == []


def test_the_preview_shows_every_layer_and_writes_nothing(project, tmp_path):
    pytest.importorskip("mkdocs")
    before = stored(tmp_path)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetched(path):
        with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/{path}", timeout=30) as page:
            return page.read().decode()
        return ""

    command = [sys.executable, "-m", "hatch_skill_overlay", "preview", "--installed"]
    with subprocess.Popen([*command, "--port", str(port)]) as server:
        try:
            wait_for(lambda: server.poll() is not None or fetched(""), seconds=60)
            index = json.loads(fetched("search/search_index.json"))
            pages = {each["location"].partition("#")[0] for each in index["docs"]}
            site = "".join(map(fetched, pages))
        finally:
            server.terminate()
    for text in ("Ask first.", "worst bug", "make test", "pnpm", "Be kind.", "We plan daily"):
        assert text in site
    assert stored(tmp_path) == before


def test_init_adds_the_new_hook_and_doubles_none(cli, home):
    cli("init", "--yes")
    hooks = json.loads(home.read(".claude/settings.json"))["hooks"]
    assert (len(hooks["SessionStart"]), len(hooks["PostToolUse"])) == (1, 1)
    cli("init", "--undo", "--yes")
    assert not (home / ".claude/settings.json").exists()


@pytest.mark.parametrize("release", ["v1"])
def test_update_says_how_an_old_install_joins_the_lock(report):
    [found] = report("update", code=1)["diagnostics"]
    assert (found["id"], "install SOURCE" in found["hint"]) == ("lock.invalid", True)
