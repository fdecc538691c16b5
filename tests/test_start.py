"""The tour in docs/start.md, typed into a shell as its reader would."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

PAGE = Path(__file__).parent.parent / "docs/start.md"


@pytest.mark.skipif(os.name == "nt", reason="the tour is written for a POSIX shell")
def test_the_tour_runs_in_an_empty_home_folder_and_prints_what_it_says(home, monkeypatch):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    script = "".join(text for language, text in blocks if language == "sh")
    [promised] = [text for language, text in blocks if language == "text"]
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    done = subprocess.run(
        ["sh", "-ec", script], cwd=home.path, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert promised in done.stdout
    assert "One edit needs a decision." in done.stdout
    assert "port 5173" in home.read(".claude/skills/qa/SKILL.md")
