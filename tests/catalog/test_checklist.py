"""The checklist, on a real pseudo-terminal."""

import os
import select
import subprocess
import sys

import pytest

termios = pytest.importorskip("termios")
DOWN, END = b"\x1b[B", b"\x1b[F"


@pytest.mark.parametrize(
    ("keys", "installed"),
    [(b"a" + DOWN + b" " + END + b" \r", ["s1", "s19"]), (b"\x1b", [])],
    ids=["enter", "escape"],
)
def test_a_long_list_is_ticked_in_a_small_window(catalog, project, keys, installed):
    catalog.suggests(*(catalog.skill(f"s{number}") for number in range(20)))
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (8, 40))
    before = termios.tcgetattr(theirs)
    command = [sys.executable, "-m", "hatch_skill_overlay", "suggest", "--catalog", catalog.path]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(command, env={**os.environ, "TERM": "xterm"}, **streams)
    try:
        screen = b""
        while b"arrows move" not in screen:
            assert select.select([ours], [], [], 30)[0], screen
            screen += os.read(ours, 4096)
        assert b"20 of 20 ticked" in screen
        assert screen.count(b"\n") < 8
        os.write(ours, keys)
        while process.poll() is None:
            if select.select([ours], [], [], 0.05)[0]:
                os.read(ours, 4096)
        assert process.returncode == 0
        assert termios.tcgetattr(theirs) == before
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert sorted(path.name for path in project.path.glob(".claude/skills/*")) == installed
