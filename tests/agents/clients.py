"""The real agents' clients, each with a scratch home, a dummy key and no way out."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / ".venv/agents/node_modules/.bin"
SANDBOX = Path(__file__).with_name("sandbox.py")
QUIET = {
    "ANTHROPIC_API_KEY": "dummy",
    "ANTHROPIC_BASE_URL": "{url}",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "COPILOT_OFFLINE": "true",
    "DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
}


def program(name):
    if found := shutil.which(str(FOLDER / name)):
        return found
    report = pytest.fail if os.environ.get("CI") else pytest.skip
    return report(f"{name} is not installed; 'bash .ci/agents' does that")


@functools.cache
def isolation():
    command = ["unshare", "--map-root-user", "--net"]
    works = shutil.which("unshare") and not subprocess.run([*command, "true"]).returncode
    return command if works else []


def run_client(name, *arguments, cwd, calls=(), site=None, **variables):
    """Its output, and the requests that the model got. The folder `site` is served at {url}."""
    job = {
        "command": [program(name), *map(str, arguments)],
        "env": {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **QUIET, **variables},
        "calls": calls,
        "site": site and str(site),
        "is_isolated": bool(isolation()),
    }
    command = [*isolation(), sys.executable, SANDBOX]
    done = subprocess.run(command, cwd=cwd, input=json.dumps(job), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["code"] == 0, result["output"] + done.stderr
    return result["output"], result["requests"]


def texts_in(value):
    """Every string in a request."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for each in value for text in texts_in(each)]
    return [value] if isinstance(value, str) else []


def claude_reads(way, name, cwd, *options, then=()):
    """All that the model has before it once the user, or the model, has invoked the skill."""
    calls = [("Skill", {"skill": name})] if way == "model" else []
    arguments = ("-p", "Go." if calls else f"/{name}", "--allowedTools", "Skill", *options)
    _, requests = run_client("claude", *arguments, cwd=cwd, calls=[*calls, *then])
    return "\n".join(texts_in(requests[-1]["messages"]))
