"""The entry point. A run that would only repeat the last one ends here, before click is loaded."""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from hatch_skill_overlay.disk.cache import Files

_VARIABLES = ("HOME", "USERPROFILE", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "SKILL_OVERLAY_")
_HOOK = ["apply", "--hook"]
_LANDMARKS = (".git", "pyproject.toml", "skill-overlay.toml", "PKG-INFO")


def main() -> None:
    # click deals with both, but only once it runs.
    try:
        _run()
        if sys.stdout:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit("\nAborted!")
    except BrokenPipeError:
        # Python would try to write the rest again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    finally:
        # Otherwise Python looks through every object for cycles as it exits.
        gc.freeze()


def _run() -> None:
    if _repeat_last_run():
        return
    # Imports and templates make many small objects that stay, so frequent collections find nothing.
    # Rarer ones would let compiled templates pile up.
    gc.set_threshold(20_000)
    if sys.argv[1:] == _HOOK:
        from hatch_skill_overlay.hooks.answer import answer_hook

        answer_hook()
    else:
        from hatch_skill_overlay.cli.main import main as run_command

        run_command()


def offer_repeat(files: Files, paths: Iterable[object], out: str, err: str) -> None:
    """This run wrote nothing and succeeded, and would again while `paths` stay as they are."""
    from hatch_skill_overlay.disk.cache import remember

    states = files.settled(paths) if _is_repeatable() else None
    # A file that went missing during the run shows only in the time stamp of its folder.
    missing = (path for path, state in (states or {}).items() if not state)
    if states and files.settled(set(map(os.path.dirname, missing))) is not None:
        remember([(_circumstances(), [states, out, err])])


def _is_repeatable() -> bool:
    """A terminal gets colour, and a person there does not count milliseconds."""
    is_plain_build = sys.argv[1:2] == ["build"] and not (sys.stderr and sys.stderr.isatty())
    return is_plain_build or sys.argv[1:] == _HOOK


def _repeat_last_run() -> bool:
    if not _is_repeatable():
        return False
    from hatch_skill_overlay.disk.cache import Files, recall

    try:
        last = recall(_circumstances())
    except OSError:  # The current folder is gone.
        return False
    if last is None:
        return False
    states, out, err = last
    if not Files().are_as(states):
        return False
    for stream, text in ((sys.stdout, out), (sys.stderr, err)):
        if stream:
            stream.buffer.write(text.encode(errors="backslashreplace"))
    return True


def _circumstances() -> object:
    """All but files that decides a run: its words, its settings, and where its project starts."""
    folders = [os.getcwd()]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    paths = (os.path.join(folder, name) for folder in folders for name in _LANDMARKS)
    landmarks = list(filter(os.path.exists, paths))
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    return __file__, sys.argv[1:], folders[0], variables, landmarks
