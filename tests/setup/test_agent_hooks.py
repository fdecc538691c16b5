"""Each agent's hook: put in by `init`, run as that agent runs it, and taken out again."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hatch_skill_overlay.document.text import read_agent_settings
from hatch_skill_overlay.setup import agent_hooks
from tests.installed.installers import V1, V2, shape
from tests.support import needs_modes

SKILL = ".agents/skills/qa/SKILL.md"
OTHERS = {"hooks": {"Stop": [{"command": "true"}]}}
AGENTS = {
    "codex": (".codex/hooks.json", "SessionStart", "command", "systemMessage"),
    "gemini": (".gemini/settings.json", "SessionStart", "command", "systemMessage"),
    "copilot": (".copilot/hooks/skill-overlay.json", "sessionStart", "bash", "additionalContext"),
    "cursor": (".cursor/hooks.json", "sessionStart", "command", "additional_context"),
}


@pytest.mark.parametrize("host", AGENTS)
def test_it_heals_and_answers_in_the_agents_protocol(host, home, project, cli):
    file, event, key, notice = AGENTS[host]
    home.write(f".{host}/other", "")
    project.write(SKILL, V1)
    cli("edit", "qa", "--why", "Taken", "--old", "3000", "--new", "8080")
    cli("init", "--yes")
    assert {name for name in AGENTS if (home / f".{name}").exists()} == {host}
    settings = json.loads(home.read(file))
    assert settings.get("version") == (1 if event == "sessionStart" else None)
    [entry] = settings["hooks"][event]
    [hook] = entry["hooks"] if event == "SessionStart" else [entry]

    def start():
        folder = home / ".cursor" if host == "cursor" else project.path
        # On Windows, Cursor sends `/c:/Users/...`, and PowerShell adds a byte order mark.
        event = "\ufeff" + json.dumps(
            {"workspace_roots": ["/" + project.path.as_posix().lstrip("/")]}
        )
        options = {"input": event, "capture_output": True, "encoding": "utf-8", "check": True}
        return subprocess.run(hook[key], shell=True, cwd=folder, **options).stdout

    project.write(SKILL, V2)
    assert start() == ""
    assert "8080" in project.read(SKILL)
    project.write(SKILL, V2.replace("3000", "5173"))
    [(name, line)] = json.loads(start()).items()
    assert name == notice
    assert "conflicting edits in qa" in line


@pytest.mark.parametrize("host", AGENTS)
@pytest.mark.parametrize("has_file", [True, False])
def test_undo_restores_every_byte(host, has_file, home, cli):
    home.write(AGENTS[host][0] if has_file else f".{host}/other", json.dumps(OTHERS, indent=3))
    before = shape(home / f".{host}")
    cli("init", "--yes")
    assert shape(home / f".{host}") != before
    assert "Nothing was changed" in cli("init", "--yes").stderr
    cli("init", "--undo", "--yes")
    assert shape(home / f".{host}") == before


def test_undo_leaves_what_came_since(home, cli):
    home.write(".cursor/other", "")
    cli("init", "--yes")
    settings = json.loads(home.read(".cursor/hooks.json"))
    settings["hooks"]["sessionStart"].append({"command": "true"})
    home.write(".cursor/hooks.json", json.dumps(settings))
    cli("init", "--undo", "--yes")
    wanted = {"version": 1, "hooks": {"sessionStart": [{"command": "true"}]}}
    assert json.loads(home.read(".cursor/hooks.json")) == wanted


@pytest.mark.parametrize(("suffix", "is_upgraded"), [("", True), (" || true", False)])
def test_an_earlier_hook_is_upgraded_unless_the_user_reworded_it(suffix, is_upgraded, home, cli):
    command = f"'{Path(shutil.which('skill-overlay')).as_posix()}' apply --hook{suffix}"
    old = {"type": "command", "command": command, "timeout": 9}
    home.write(".claude/settings.json", json.dumps({"hooks": {"SessionStart": [{"hooks": [old]}]}}))
    cli("init", "--yes")
    events = json.loads(home.read(".claude/settings.json"))["hooks"]
    [[hook]] = (group["hooks"] for group in events.pop("SessionStart"))
    assert (hook["timeout"], hook != old) == (9, is_upgraded)
    assert {event: group.get("matcher") for event, [group] in events.items()} == {
        "UserPromptExpansion": None,
        "PostToolUse": "Skill",
    }


def hooks_in(home, file=".claude/settings.json"):
    events = json.loads(home.read(file))["hooks"].values()
    return [hook for groups in events for group in groups for hook in group["hooks"]]


@pytest.mark.parametrize("is_module", [False, True])
def test_an_editor_that_drops_the_arguments_is_not_blocked(is_module, home, cli, monkeypatch):
    if is_module:
        command = [Path(sys.executable).as_posix(), "-P", "-m", "hatch_skill_overlay"]
        monkeypatch.setattr(agent_hooks, "_own_command", lambda: command)
    cli("init", "--yes")
    for hook in hooks_in(home):
        done = subprocess.run(hook["command"], shell=True, input=b'{"a":true}', capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert subprocess.run(["skill-overlay"], input=b"", capture_output=True).returncode == 2


@needs_modes
@pytest.mark.parametrize("folder", ["Zoë Smith", "O'Brien (x86)", "a$b's & `c`"])
def test_an_odd_path_is_mended_to_one_line_for_every_shell(folder, home, cli, monkeypatch):
    program = home.write(f"{folder}/skill-overlay", '#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    monkeypatch.setattr(agent_hooks, "_own_command", lambda: [str(program)])
    earlier = {
        ".claude/settings.json": {"command": str(program), "args": ["apply", "--hook"]},
        ".codex/hooks.json": {"command": f"{shlex.quote(str(program))} apply --hook --host codex"},
    }
    for file, hook in earlier.items():
        home.write(file, json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}))
    cli("init", "--yes")
    assert "Nothing was changed" in cli("init", "--yes").stderr
    hooks = [hook for file in earlier for hook in hooks_in(home, file)]
    assert [hook["command"][0] for hook in hooks if "args" not in hook] == ["/"] * 4
    for shell in filter(shutil.which, ("sh", "bash", "pwsh")):
        said = subprocess.check_output([shell, "-c", hooks[-1]["command"]], text=True)
        assert said == "apply --hook --host codex\n"


def idle_messages(cli):
    """What `status` and `apply` both say of the hooks."""
    reports = (json.loads(cli(command, "--json").stdout) for command in ("status", "apply"))
    status, applied = (
        [d["message"] for d in each["diagnostics"] + each.get("notes", []) if "hook" in d["id"]]
        for each in reports
    )
    assert status == applied
    return "\n".join(status)


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        (None, 0),
        pytest.param("#!/gone/python\n", 0o755, marks=needs_modes),
        pytest.param(
            "#!/bin/sh\n'''exec' \"/gone away/python\" \"$0\"\n", 0o755, marks=needs_modes
        ),
        pytest.param("#!/bin/sh\n", 0o644, marks=needs_modes),
    ],
)
def test_a_dead_hook_is_reported_until_init_mends_it(text, mode, home, cli, monkeypatch):
    for host in AGENTS:
        home.write(f".{host}/other", "")
    if text:
        home.write("old/skill-overlay", text).chmod(mode)
    with monkeypatch.context() as patch:
        patch.setattr(
            agent_hooks, "_own_command", lambda: [(home / "old/skill-overlay").as_posix()]
        )
        cli("init", "--yes")
    assert idle_messages(cli).count("cannot run") == 5
    cli("init", "--yes")
    assert "cannot run" not in idle_messages(cli)


@pytest.mark.parametrize(
    ("where", "file", "text", "key"),
    [
        ("project", ".claude/settings.local.json", '{"disableAllHooks": true}', "disableAllHooks"),
        ("project", ".gemini/settings.json", '{"hooksConfig": {"enabled": false}}', "hooksConfig"),
        ("home", ".codex/config.toml", "features.hooks = false", "features.hooks"),
        ("home", ".copilot/settings.json", '{"disableAllHooks": true}', "disableAllHooks"),
    ],
)
def test_a_hook_that_is_switched_off_is_reported(where, file, text, key, home, cli, request):
    home.write(f"{Path(file).parent}/other", "")
    cli("init", "--yes")
    assert idle_messages(cli) == ""
    request.getfixturevalue(where).write(file, text)
    assert key in idle_messages(cli)


def test_a_hook_that_awaits_the_agents_trust_is_reported(home, project, cli):
    for host in ("codex", "gemini"):
        home.write(f".{host}/skills/qa/SKILL.md", V1)
    cli("init", "--yes")
    assert [line.split()[0] for line in idle_messages(cli).splitlines()] == ["Codex", "Gemini"]
    state = f"[hooks.state.'{home / '.codex/hooks.json'}:session_start:0:0']\ntrusted_hash = 'a'\n"
    home.write(".codex/config.toml", state)
    rules = {str(project.path.with_name("a")): "TRUST_PARENT"}
    home.write(".gemini/trustedFolders.json", json.dumps(rules))
    assert idle_messages(cli) == ""
    home.write(".codex/config.toml", state + "enabled = false\n")
    home.write(
        ".gemini/trustedFolders.json", json.dumps({**rules, str(project.path): "DO_NOT_TRUST"})
    )
    assert all(each in idle_messages(cli) for each in ("off in Codex", "trust this folder"))


def test_settings_with_comments_keep_them(home, cli):
    text = '{\n  // Mine.\n  "url": "http://a/*", /* b */\n  "hooks": { // None.\n  }\n}\n'
    home.write(".gemini/settings.json", text)
    cli("init", "--yes")
    assert all(each in home.read(".gemini/settings.json") for each in ("// None.", "--host gemini"))
    assert "Nothing was changed" in cli("init", "--yes").stderr


@pytest.mark.parametrize("others", ["", '"Stop": []'])
def test_undo_keeps_comments_beside_the_hook_in_settings_that_were_edited(others, home, cli):
    file = ".gemini/settings.json"
    home.write(file, f'{{\n  "hooks": {{ // Before.\n    {others}\n  }}\n}}\n')
    cli("init", "--yes")
    home.write(file, home.read(file).replace('"SessionStart"', '// Since, too.\n"SessionStart"'))
    cli("init", "--undo", "--yes")
    wanted = f'{{ "hooks": {{ // Before. {others} // Since, too. }} }}'
    assert home.read(file).split() == wanted.split()
    assert read_agent_settings(home / file) == json.loads(f'{{"hooks": {{{others}}}}}')


def test_untouched_lines_keep_their_own_line_ends(home, cli):
    start = b'{\r\n  "model": "x",\n  "theme": "dark",\r\n'
    path = home.write(".claude/settings.json", start + b'  "verbose": true\r\n}\n')
    cli("init", "--yes")
    written = path.read_bytes()
    assert written.startswith(start + b'  "verbose": true,\r\n  "hooks": {\r\n')
    assert written.endswith(b"\r\n}\n")
    path.write_bytes(written.replace(b"dark", b"light"))
    cli("init", "--undo", "--yes")
    assert path.read_bytes() == start.replace(b"dark", b"light") + b'  "verbose": true\r\n}\n'
