"""The flags that exclude each other, and the keys that answer a question."""

import os
import sys

import pytest

from hatch_skill_overlay.cli import walk


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("apply --watch --json --force", "--watch does not go with --json or --force."),
        ("apply --force --upgraded", "--force does not go with --upgraded."),
        ("apply --accept --dry-run", "--accept does not go with --dry-run."),
        ("diff qa --patch --upstream", "--patch does not go with --upstream."),
        ("update --rollback --to=", "--rollback does not go with --to."),
        ("edit qa --overlay --capture", "--overlay does not go with --capture."),
        ("edit qa --redo 1 --mine --old a --new=", "--mine does not go with --old."),
        ("edit qa --why x --mine", "--mine goes with --redo"),
        ("edit qa --why x --change 1", "--change goes with --capture"),
        ("edit qa --why x --scope workspace", "--scope goes with --overlay"),
    ],
)
def test_a_wrong_pair_of_flags_is_named(cli, typed, message):
    assert message in cli(*typed.split(), code=2).stderr


@pytest.mark.parametrize("up", ["\x1b[A", "\x1bOA"])
def test_the_up_arrow_is_not_read_as_the_a_of_accept(monkeypatch, up):
    tty = pytest.importorskip("tty")
    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        tty.setcbreak(terminal)
        monkeypatch.setattr(sys, "stdin", terminal)
        keyboard.write(f"{up}s".encode())
        assert [walk.read_key(), walk.read_key()] == [up, "s"]
