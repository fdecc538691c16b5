"""Decide what becomes of a lesson, and record it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.lessons.advice import Advice, open_adviser
from hatch_skill_overlay.lessons.amend import amend, plan_amendment, refuse_secrets
from hatch_skill_overlay.lessons.export import export, plan_export
from hatch_skill_overlay.lessons.lesson import create_lesson, require_free, skills_folder
from hatch_skill_overlay.lessons.library import Member, load_library
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.sources.personal.tracked import exposed_warnings

Situation = Literal["duplicate", "amendment", "new"]

CHOICES: Mapping[Situation, tuple[str, ...]] = {
    "duplicate": ("cancel", "new"),
    "amendment": ("amendment", "new", "cancel"),
    "new": ("new", "cancel"),
}
"""What the user may do in each situation. The first follows the verdict."""


@dataclass(frozen=True)
class NoteRequest:
    places: Places
    layer: Layer
    library: Path | None
    skill: str | None
    """The skill to add to, or with the choice `new` its name."""
    choice: str | None
    export_folder: Path | None
    """Set for an export, which goes there unless it can lie beside the skill."""


@dataclass(frozen=True)
class Lesson:
    """A note that has been compared with the skills."""

    request: NoteRequest
    advice: Advice
    named: Member | None

    @property
    def target(self) -> Member | None:
        return self.named or self.advice.target

    @cached_property
    def texts(self) -> list[str]:
        """What an amendment would add."""
        return self.advice.to_add(insist=self.request.choice == "amendment")

    def situation(self) -> Situation:
        """Whether the note is a duplicate, an amendment or new.

        Raises if the request is for an amendment, and there is nothing to amend.
        """
        request, closest = self.request, self.advice.closest
        if self.target is None and (request.export_folder or request.choice == "amendment"):
            hint = "Name the skill with --skill NAME."
            hint += f" The closest is '{closest.name}'." if closest else ""
            message = "no skill is close enough to be amended"
            raise SkillOverlayError(error("note.no-target", message, hint=hint))
        if self.advice.match.verdict == "duplicate" or (self.target and not self.texts):
            return "duplicate"
        return "amendment" if self.target else "new"


class Recorded(NamedTuple):
    action: str
    change: Change
    diagnostics: tuple[Diagnostic, ...] = ()


def consider(text: str, request: NoteRequest) -> Lesson:
    """Compare the note with the skills."""
    if request.export_folder or request.layer is Layer.WORKSPACE:
        refuse_secrets(text, "an export" if request.export_folder else "a file in the workspace")
    skills = load_library(request.places, request.library)
    if request.export_folder:
        # What your own overlay says is still news to the skill's author.
        skills = skills.without_overlays()
    named = skills.find(request.skill) if request.skill and request.choice != "new" else None
    return Lesson(request, open_adviser(skills, named).advise(text), named)


def planned_addition(lesson: Lesson, target: Member) -> Change:
    """What an amendment of `target` would write."""
    request = lesson.request
    if request.export_folder:
        return plan_export(target, lesson.texts, request.export_folder)
    return plan_amendment(target, lesson.texts, request.layer, request.places)


def record_lesson(lesson: Lesson, choice: str) -> Recorded:
    """Write the lesson as a `new` skill, or as an `amendment`."""
    request, target = lesson.request, lesson.target
    if choice == "new" or target is None:
        done = Recorded("new", _create(lesson))
    elif folder := request.export_folder:
        return Recorded("export", export(target, lesson.texts, folder, request.places))
    else:
        done = Recorded("amendment", *amend(target, lesson.texts, request.layer, request.places))
    is_for_others = request.layer is Layer.WORKSPACE or (done.action == "new" and request.library)
    exposed = exposed_warnings([] if is_for_others else [real_path(done.change.path)])
    kept = request.places.without_ignored(exposed)
    return done._replace(diagnostics=(*done.diagnostics, *kept))


def _create(lesson: Lesson) -> Change:
    request, advice = lesson.request, lesson.advice
    if request.library:
        refuse_secrets(advice.text, "a library")
    folder = request.library or skills_folder(request.layer, request.places)
    if name := None if lesson.named else request.skill:
        require_free(name, folder, advice.library)
    name = name or advice.suggested_name
    return create_lesson(advice.text, name, folder, advice.library, request.places)
