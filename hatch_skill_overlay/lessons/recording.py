"""Decide what becomes of a lesson, and record it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, note, warning
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.lessons.advice import Advice, Adviser, open_adviser, tidy
from hatch_skill_overlay.lessons.amend import amend, plan_amendment, refuse_secrets
from hatch_skill_overlay.lessons.anonymise import anonymise
from hatch_skill_overlay.lessons.engine import Verdict
from hatch_skill_overlay.lessons.export import export, plan_export
from hatch_skill_overlay.lessons.lesson import (
    NewSkill,
    create_lesson,
    require_description,
    require_free,
    require_plain_body,
    skills_folder,
)
from hatch_skill_overlay.lessons.library import Member, load_library
from hatch_skill_overlay.lessons.naming import suggest_description
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.project import is_shared_from_home


@dataclass(frozen=True)
class NoteRequest:
    places: Places
    layer: Layer
    library: Path | None = None
    skill: str | None = None
    """The skill to add to."""
    choice: str | None = None
    export_folder: Path | None = None
    """Set for an export, which goes there unless it can lie beside the skill."""
    name: str | None = None
    description: str | None = None
    is_verbatim: bool = False

    @property
    def shared_as(self) -> str | None:
        """What others will read, if the note goes there."""
        if self.export_folder:
            return "an export"
        return "a file in the workspace" if self.layer is Layer.WORKSPACE else None

    def fit_to_share(self, text: str) -> tuple[str, tuple[Diagnostic, ...]]:
        """The text as it may be written, and a note if that differs. Raises for a secret."""
        if not self.shared_as:
            return text, ()
        refuse_secrets(text, self.shared_as)
        shared, placeholders = anonymise(text, self.places.home.path)
        if self.is_verbatim or shared == text:
            return text, ()
        message = f"others read {self.shared_as}, so it gets placeholders: {' '.join(placeholders)}"
        return shared, (note("note.anonymised", message, hint="--verbatim keeps what you typed."),)


@dataclass(frozen=True)
class Lesson:
    """A note that has been compared with the skills."""

    request: NoteRequest
    typed: str
    adviser: Adviser
    advice: Advice
    diagnostics: tuple[Diagnostic, ...]

    @property
    def named(self) -> Member | None:
        return self.adviser.only

    @property
    def target(self) -> Member | None:
        return self.named or self.advice.target

    @cached_property
    def addition(self) -> str:
        """What an amendment would add. Nothing, if the note is a copy of the skill's text."""
        return self.advice.to_add(insist=self.request.choice == "amendment")

    @property
    def new_skill(self) -> NewSkill:
        request, body = self.request, self.advice.text
        name = request.name or self.advice.suggested_name
        if request.description is None:
            return NewSkill(name, suggest_description(body) or name, body)
        return NewSkill(name, request.fit_to_share(request.description.strip())[0], body)

    @property
    def folder(self) -> Path:
        """Where a new skill goes."""
        return self.request.library or skills_folder(self.request.layer, self.request.places)

    def situation(self) -> Verdict:
        """Whether the note is a duplicate, an amendment or new.

        Raises if the request is for an amendment, and there is nothing to amend.
        """
        request = self.request
        if self.target is None and (request.export_folder or request.choice == "amendment"):
            hint = "Name the skill with --skill NAME."
            names = ", ".join(each.name for each in self.advice.nearest)
            hint += f" The closest: {names}." if names else ""
            message = "no skill is close enough to be amended"
            raise SkillOverlayError(error("note.no-target", message, hint=hint))
        if self.advice.match.verdict == "duplicate" or (self.target and not self.addition):
            return "duplicate"
        return "amendment" if self.target else "new"

    def for_skill(self, member: Member) -> Lesson:
        """The lesson once the user has chosen its skill."""
        adviser = replace(self.adviser, only=member)
        request = replace(self.request, skill=member.name, choice="amendment")
        advice = adviser.advise(self.advice.text)
        return replace(self, request=request, adviser=adviser, advice=advice)

    def called(self, name: str | None, description: str | None) -> Lesson:
        """The lesson once the user has named or described its new skill."""
        if name is not None:
            require_free(name, self.folder, self.advice.library)
        if description is not None:
            require_description(description)
        return replace(self, request=replace(self.request, name=name, description=description))


class Recorded(NamedTuple):
    action: str
    change: Change
    diagnostics: tuple[Diagnostic, ...] = ()


def consider(text: str, request: NoteRequest) -> Lesson:
    """Compare the note with the skills."""
    shared, notes = request.fit_to_share(text)
    skills = load_library(request.places, request.library)
    if request.export_folder:
        # What your own overlay says is still news to the skill's author.
        skills = skills.without_overlays()
    adviser = open_adviser(skills, skills.find(request.skill) if request.skill else None)
    notes = notes or request.fit_to_share(request.description or "")[1]
    return Lesson(request, tidy(text), adviser, adviser.advise(shared), notes)


def planned_change(lesson: Lesson, choice: str) -> Change:
    """What `record_lesson` would write."""
    request, target = lesson.request, lesson.target
    if choice == "new" or target is None:
        skill = lesson.new_skill
        path = lesson.folder / skill.name / SKILL_FILE
        return Change(path, None, skill.text_as(skill.name).encode())
    if request.export_folder:
        return plan_export(target, lesson.addition, request.export_folder, request.places)
    return plan_amendment(target, lesson.addition, request.layer, request.places)


def record_lesson(lesson: Lesson, choice: str) -> Recorded:
    """Write the lesson as a `new` skill, or as an `amendment`."""
    request, target = lesson.request, lesson.target
    if choice == "new" or target is None:
        done = Recorded("new", _create(lesson.called(request.name, request.description)))
    elif folder := request.export_folder:
        return Recorded("export", export(target, lesson.addition, folder, request.places))
    else:
        done = Recorded("amendment", *amend(target, lesson.addition, request.layer, request.places))
    is_own_skill = done.action == "new" and request.layer is Layer.PERSONAL and not request.library
    if is_own_skill and is_shared_from_home(done.change.path, request.places.home):
        message = "this new skill lies among files that git tracks"
        hint = "Unless the repository is yours alone, let git ignore the skill's folder."
        found = [warning("output.tracked", message, done.change.path, hint=hint)]
        return done._replace(diagnostics=request.places.without_ignored(found))
    return done


def _create(lesson: Lesson) -> Change:
    skill = lesson.new_skill
    require_plain_body(skill.body)
    if lesson.request.library:
        refuse_secrets(f"{skill.body}\n{skill.description}", "a library")
    return create_lesson(skill, lesson.folder, lesson.advice.library, lesson.request.places)
