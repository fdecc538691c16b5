"""Show each open decision, ask for one key, and run the command that the answer stands for."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from io import StringIO

import click

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.edits.diff import kept
from hatch_skill_overlay.installed.decisions import ACCEPT, EDIT, Decision

SKIP, QUIT = "skip", "quit"
_COLOURS = {"base": "red", "yours": "green", "theirs": "yellow", "proposal": "green"}
_MOST_LINES = 40


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def walk(
    waiting: Sequence[Decision],
    open_now: Callable[[], Iterable[Decision]],
    only_proposals: bool = False,
) -> bool:
    """Ask about each decision in turn, and return whether any was answered.

    `open_now` looks the decisions up anew after each answer. With `only_proposals`, every proposal
    is accepted and nothing is asked.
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
            settle(decision, answer)
            has_answered, waiting = True, list(open_now())
    return has_answered


def ask(decision: Decision, left: int) -> str:
    """Print the decision, and return the answer."""
    place = output.shown(decision.path) if decision.path else ""
    place += f":{decision.line}" if decision.line else ""
    more = f" ({left} more)" if left else ""
    click.echo(f"\n{output.styled(decision.skill, bold=True)}  {place}{more}")
    click.echo(output.visible(decision.question))
    print_texts(decision)
    answers = {each[0]: each for each in (*decision.commands, SKIP, QUIT)}
    click.echo(", ".join(f"[{key}]{each[1:]}" for key, each in answers.items()) + "? ", nl=False)
    # As in `git add -p`, y takes it and n leaves it.
    answers |= {"y": ACCEPT} if ACCEPT in decision.commands else {}
    answers |= {"n": SKIP, "": QUIT, "\x04": QUIT}
    while (answer := answers.get(read_key().lower())) is None:
        pass
    click.echo(answer)
    return answer


def read_key() -> str:
    """Return the next key. Click's own function would throw away a key that was typed ahead."""
    if sys.platform == "win32":
        return click.getchar()
    import termios
    import tty

    before = termios.tcgetattr(terminal := sys.stdin.fileno())
    try:
        tty.setcbreak(terminal, termios.TCSANOW)
        return os.read(terminal, 1).decode(errors="replace")
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)


def settle(decision: Decision, answer: str) -> None:
    """Run the answer's command. What it prints is shown only if it fails, or opens an editor."""
    context, said = click.get_current_context(), StringIO()
    root, workspace = context.find_root().command, context.params.get("workspace")
    arguments = [*decision.commands[answer]] + (
        ["--workspace", str(workspace)] if workspace else []
    )
    try:
        with ExitStack() as stack:
            if answer != EDIT:
                stack.enter_context(redirect_stdout(said))
                stack.enter_context(redirect_stderr(said))
            root.main(arguments, standalone_mode=False)
    except click.ClickException as problem:
        problem.show()
    except SystemExit:
        click.echo(said.getvalue(), err=True, nl=False)


def print_texts(decision: Decision) -> None:
    """Print each version, with the words marked that differ from the one that it was made from."""
    texts = decision.texts
    sources = {"base": "yours", "yours": "base", "theirs": "base", "proposal": "theirs"}
    for label, text in texts.items():
        marked = output.visible(text)
        if label in sources:
            marked = _with_changed_words_marked(
                marked, output.visible(texts[sources[label]]), _COLOURS[label]
            )
        lines = marked.split("\n") if text else ["(nothing)"]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES} more lines"]
        for number, line in enumerate(lines):
            click.echo(f"    {'' if number else label:<8} | {line.rstrip()}")


def fields_of(decisions: Sequence[Decision]) -> dict[str, object]:
    """Return the JSON field for the decisions, or no field if there are none."""

    def fields(decision: Decision) -> dict[str, object]:
        commands = {k: shlex.join(["skill-overlay", *v]) for k, v in decision.commands.items()}
        own = {key: value for key, value in vars(decision).items() if key != "texts"}
        return {**own, **decision.texts, "commands": commands}

    return {"decisions": list(map(fields, decisions))} if decisions else {}


def _with_changed_words_marked(text: str, other: str, colour: str) -> str:
    words, others = (re.findall(r"\w+|.|\n", each) for each in (text, other))
    same = {index for index, _ in kept(words, others)}
    return "".join(
        word if index in same or word.isspace() else click.style(word, fg=colour, underline=True)
        for index, word in enumerate(words)
    )
