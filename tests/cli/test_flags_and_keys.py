"""The flags that exclude each other, and the keys that answer a question."""

import os
import sys

import pytest

from hatch_skill_overlay.cli import walk


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("apply --watch --json --force", "--watch cannot be used with --json or --force."),
        ("apply --force --upgraded", "--force cannot be used with --upgraded."),
        ("apply --accept --dry-run", "--accept cannot be used with --dry-run."),
        ("diff qa --patch --upstream", "--patch cannot be used with --upstream."),
        ("update --rollback --to=", "--rollback cannot be used with --to."),
        ("edit qa --overlay --capture", "--overlay cannot be used with --capture."),
        ("edit qa --redo 1 --mine --old a --new=", "--mine cannot be used with --old."),
        ("edit qa --why x --mine", "--mine can only be used with --redo"),
        ("edit qa --why x --change 1", "--change can only be used with --capture"),
        ("edit qa --why x --scope workspace", "--scope can only be used with --overlay"),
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
