"""What `note` asks at a terminal: where the lesson goes, and what a new skill is called."""

from __future__ import annotations

import sys

import click

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.lessons.engine import Verdict
from hatch_skill_overlay.lessons.library import Member
from hatch_skill_overlay.lessons.recording import Lesson


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask_where(lesson: Lesson, situation: Verdict) -> tuple[str, Lesson]:
    """The choice, and the lesson for the chosen skill. The first entry follows the verdict."""
    entries: list[tuple[str, str, Member | None]] = [
        (f"add to {each.name}", "amendment", each) for each in lesson.advice.nearest
    ]
    entries.insert(0 if situation == "new" else len(entries), ("write a new skill", "new", None))
    if situation == "duplicate":
        entries.insert(0, ("leave it out, as a duplicate", "duplicate", None))
    entries.append(("cancel", "cancel", None))
    output.say("")
    for number, (label, _, _) in enumerate(entries, 1):
        output.say(f"  {number}  {label}")
    picked: int = click.prompt("Your choice", 1, type=click.IntRange(1, len(entries)), err=True)
    _, choice, member = entries[picked - 1]
    return choice, lesson.for_skill(member) if member and picked > 1 else lesson


def ask_name_and_description(lesson: Lesson) -> Lesson:
    """Ask for whichever the flags did not give, until it is valid."""
    given, suggested = lesson.request, lesson.new_skill

    def checked(name: str | None, description: str | None) -> Lesson:
        try:
            return lesson.called(name, description)
        except SkillOverlayError as problem:
            found = problem.diagnostics[0]
            raise click.BadParameter(f"{found.message}. {found.hint}") from None

    if given.name is None:
        lesson = click.prompt(
            "Name", suggested.name, err=True, value_proc=lambda name: checked(name, None)
        )
    if given.description is None:
        name = lesson.request.name
        return click.prompt(
            "Description (what it is for, and when to use it)",
            suggested.description,
            err=True,
            value_proc=lambda description: checked(name, description),
        )
    return lesson.called(lesson.request.name, given.description)
