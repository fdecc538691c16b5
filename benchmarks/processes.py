"""Run and time whole processes, in a scratch home folder."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PYTHON = sys.executable
TOOL = str(Path(sysconfig.get_path("scripts"), "skill-overlay"))

# The last one would have Python compile our code in every run.
_UNSET = ("SKILL_OVERLAY_", "XDG_", "CLAUDE_", "PYTHONDONTWRITEBYTECODE")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float
    """The time on the processor, with that of the child processes that the command waited for."""


def run(command: list[str], folder: Path, home: Path, stdin: str = "", **variables: str) -> Cost:
    """Run a command and return its cost, or end the benchmark if it fails. Not for Windows."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_UNSET)}
    environment |= {"HOME": str(home), **variables}
    with tempfile.TemporaryFile() as output:
        source = subprocess.PIPE if stdin else subprocess.DEVNULL
        streams = {"stdin": source, "stdout": output, "stderr": output}
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, **streams)
        if process.stdin:
            with process.stdin:
                process.stdin.write(stdin.encode())
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()[-2000:]}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(seconds, megabytes, usage.ru_utime + usage.ru_stime)


def judged(value: float, target: float) -> str:
    return "met" if value <= target else "MISSED"
