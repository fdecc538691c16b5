"""Show each open decision, ask for one key, and run the command that the answer stands for."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO

import click

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.installed.decisions import ACCEPT, EDIT, Decision

SKIP, QUIT = "skip", "quit"
_COLOURS = {"base": "red", "yours": "green", "theirs": "yellow", "proposal": "green"}
_MOST_LINES = 40
_KEY_STARTS = (b"\x1b", b"\x1b[", b"\x1bO")


def can_ask() -> bool:
    """Return whether input and output are a terminal, so that we can ask the user."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def settle_all(
    waiting: Sequence[Decision],
    find_open: Callable[[], Iterable[Decision]],
    only_proposals: bool = False,
) -> bool:
    """Ask about each decision in turn, and return whether any was answered.

    `find_open` looks the decisions up anew after each answer. With `only_proposals`, every
    proposal is accepted and nothing is asked.
    """
    met: set[tuple[str, str]] = set()
    has_answered = False
    while decision := next((d for d in waiting if (d.skill, d.id) not in met), None):
        met.add((decision.skill, decision.id))
        if only_proposals:
            answer = ACCEPT if decision.kind == "proposal" else SKIP
        else:
            answer = ask(decision, sum((d.skill, d.id) not in met for d in waiting))
        if answer == QUIT:
            break
        if answer != SKIP:
            if settle(decision, answer) and only_proposals:
                output.say(f"Accepted the proposal for edit {decision.id} of {decision.skill}.")
            has_answered, waiting = True, list(find_open())
    return has_answered


def ask(decision: Decision, left: int) -> str:
    """Print the decision, and return the answer."""
    place = output.shown(decision.path) if decision.path else ""
    place += f":{decision.line}" if decision.line else ""
    more = f" ({left} more)" if left else ""
    click.echo(f"\n{output.styled(decision.skill, bold=True)}  {place}{more}")
    click.echo(output.visible(decision.question))
    print_versions(decision)
    answers = {each[0]: each for each in (*decision.commands, SKIP, QUIT)}
    click.echo(", ".join(f"[{key}]{each[1:]}" for key, each in answers.items()) + "? ", nl=False)
    # As in `git add -p`, y accepts and n skips.
    answers |= {"y": ACCEPT} if ACCEPT in decision.commands else {}
    answers |= {"n": SKIP, "\x04": QUIT}
    while (answer := answers.get(read_key().lower())) is None:
        pass
    click.echo(answer)
    return answer


def read_key() -> str:
    with keyboard(one_by_one=True) as read_keys:
        return read_keys()


@contextmanager
def keyboard(one_by_one: bool = False) -> Iterator[Callable[[], str]]:
    """Give a function that waits for keys, and returns them without an echo.

    With `one_by_one`, the keys that were typed ahead are kept, and each call returns one key.
    """
    if sys.platform == "win32":
        yield click.getchar
        return
    # Here `click.getchar` would drop and echo the keys that are typed between two of its calls.
    import select
    import termios
    import tty

    terminal, size = sys.stdin.fileno(), 1 if one_by_one else 4096

    def read_keys() -> str:
        data = os.read(terminal, size)
        # An arrow key may arrive in parts, and the first part looks like Esc.
        while data.endswith(_KEY_STARTS) and select.select([terminal], [], [], 0.05)[0]:
            data += os.read(terminal, size) or b"\x04"
        return data.decode("ascii", "replace") or "\x04"

    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSANOW if one_by_one else termios.TCSAFLUSH)
        yield read_keys
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)


def settle(decision: Decision, answer: str) -> bool:
    """Run the answer's command, and return whether it succeeded.

    The command's output is shown only if it fails, or opens an editor.
    """
    context, printed = click.get_current_context(), StringIO()
    arguments = list(decision.commands[answer])
    if workspace := context.params.get("workspace"):
        arguments += ["--workspace", str(workspace)]
    try:
        with ExitStack() as stack:
            if answer != EDIT:
                stack.enter_context(redirect_stdout(printed))
                stack.enter_context(redirect_stderr(printed))
            context.find_root().command.main(arguments, standalone_mode=False)
        return True
    except click.ClickException as problem:
        problem.show()
    except SystemExit:
        click.echo(printed.getvalue(), err=True, nl=False)
    return False


def print_versions(decision: Decision) -> None:
    """Print each version of the text, and mark the words that differ from its counterpart."""
    for label, text in decision.texts.items():
        mark = partial(click.style, fg=_COLOURS.get(label), underline=True)
        words = ((output.visible(word), is_new) for word, is_new in decision.words_of(label))
        marked = "".join(mark(word) if is_new else word for word, is_new in words)
        lines = marked.split("\n") if text else ["(nothing)"]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES} more lines"]
        for number, line in enumerate(lines):
            click.echo(f"    {'' if number else label:<8} | {line.rstrip()}")


def decision_fields(decisions: Sequence[Decision]) -> dict[str, object]:
    """Return the JSON field for the decisions, or no field if there are none."""
    listed = []
    for decision in decisions:
        own = {key: value for key, value in vars(decision).items() if key != "texts"}
        listed.append({**own, **decision.texts, "commands": decision.command_lines})
    return {"decisions": listed} if listed else {}
