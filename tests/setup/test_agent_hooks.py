"""Each agent's hook: put in by `init`, run as that agent runs it, and taken out again."""

import json
import os
import subprocess
import sys

import pytest

from hatch_skill_overlay.document.text import read_agent_settings
from tests.installed.installers import V1, V2, shape

SKILL = ".agents/skills/qa/SKILL.md"
OTHERS = {"hooks": {"Stop": [{"command": "true"}]}}
AGENTS = {
    "codex": (".codex/hooks.json", "SessionStart", "command", "systemMessage"),
    "gemini": (".gemini/settings.json", "SessionStart", "command", "systemMessage"),
    "copilot": (".copilot/hooks/skill-overlay.json", "sessionStart", "bash", "additionalContext"),
    "cursor": (".cursor/hooks.json", "sessionStart", "command", "additional_context"),
}


@pytest.mark.skipif(os.name == "nt", reason="it runs the hook in a POSIX shell")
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
        event = json.dumps({"workspace_roots": [str(project.path)]})
        options = {"input": event, "capture_output": True, "text": True, "check": True}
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
    command = f"{sys.executable} -P -m hatch_skill_overlay apply --hook{suffix}".replace("\\", "/")
    old = {"type": "command", "command": command, "timeout": 9}
    home.write(".claude/settings.json", json.dumps({"hooks": {"SessionStart": [{"hooks": [old]}]}}))
    cli("init", "--yes")
    events = json.loads(home.read(".claude/settings.json"))["hooks"]
    [[hook]] = (group["hooks"] for group in events.pop("SessionStart"))
    assert (hook["timeout"], "args" in hook) == (9, is_upgraded)
    assert {event: group.get("matcher") for event, [group] in events.items()} == {
        "UserPromptExpansion": None,
        "PostToolUse": "Skill",
    }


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
