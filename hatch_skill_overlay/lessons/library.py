"""The skills that a note is compared with, each as its agent reads it.

This runs before every match, so it checks no skill and traces no template.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import (
    body_start,
    frontmatter_text,
    frontmatter_texts,
    version_in,
)
from hatch_skill_overlay.document.names import SKILL_FILE, unknown_skill_error
from hatch_skill_overlay.document.text import read_searchable, searchable, split_lines
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.overlays import find_overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.overlay.layers import BOTH, Layer, LayeredText, Span, split_spans
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.precedence import merged_variables
from hatch_skill_overlay.project.finder import find_skills
from hatch_skill_overlay.project.project import Audience, Project, choose_layers


class SourceLine(NamedTuple):
    """A line of a skill, with the place at which a reader finds it."""

    text: str
    path: Path | None
    number: int | None


@dataclass(frozen=True, eq=False)
class LibrarySkill:
    """A skill with its overlays merged in, and every place that holds a copy of it."""

    name: str
    spans: tuple[Span, ...] = field(repr=False)
    """The text. A span with a path and no line number differs from its file, as a template does."""
    version: str | None = None
    installed: tuple[InstalledSkill, ...] = ()
    source: SkillSource | None = None

    @property
    def text(self) -> str:
        """The skill's whole text, with its overlays merged in."""
        return LayeredText(self.spans).text

    @property
    def body(self) -> str:
        """The skill's text after the frontmatter."""
        lines = LayeredText(self.spans).lines
        return "".join(lines[body_start(lines) :])

    @cached_property
    def summary(self) -> str:
        """What the skill is for: its name and description, or else its opening."""
        description = frontmatter_text(self.text, "description") or self.body[:600]
        summary = f"{self.name.replace('-', ' ')}: {description}"
        return " ".join(summary.split())[:600].encode(errors="replace").decode()

    @cached_property
    def lines(self) -> list[SourceLine]:
        """The skill's lines, each with the file and line number that it comes from."""
        lines = []
        for span in self.spans:
            numbers: dict[str, int] = {}
            if span.path and not span.first:
                for index, text in enumerate(split_lines(read_searchable(span.path))):
                    numbers.setdefault(text, index + 1)
            for offset, text in enumerate(span.lines):
                number = span.first + offset if span.first else numbers.get(text)
                lines.append(SourceLine(text, span.path, number))
        return lines

    def shared_version(self, places: Places) -> str | None:
        """Return the version as other people know it, without personal edits and variables."""
        from hatch_skill_overlay.installed.for_others import without_personal_layers

        if self.source and not self.installed:
            return _from_source(self.source, places.project, [], Audience.PUBLIC).version
        skill = self.installed[0]
        if skill.version or not self.version:
            return skill.version
        files, _ = without_personal_layers(skill.file, {SKILL_FILE: read_bytes(skill.file)}, places)
        return version_in(searchable(files[SKILL_FILE]))


@dataclass(frozen=True)
class Library:
    """The skills that were found, and warnings about those that could not be read in full."""

    skills: tuple[LibrarySkill, ...]
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def names(self) -> list[str]:
        return [skill.name for skill in self.skills]

    def find(self, name: str) -> LibrarySkill:
        """Return the skill that goes by this name, in any form that other commands accept."""
        from hatch_skill_overlay.installed.names import matching, resolve

        if name in self.names:
            return self.skills[self.names.index(name)]
        copies = {copy: skill for skill in self.skills for copy in skill.installed}
        if not matching(name, list(copies)):
            raise SkillOverlayError(unknown_skill_error(name, self.names))
        copy = resolve(name, list(copies))
        skill = copies[copy]
        return replace(skill, installed=tuple(dict.fromkeys([copy, *skill.installed])))

    def without_overlays(self) -> Library:
        """Return the skills as their authors know them."""
        skills = []
        for skill in self.skills:
            spans = tuple(span for span in skill.spans if span.layer not in BOTH)
            skills.append(replace(skill, spans=spans))
        return replace(self, skills=tuple(skills))


def load_library(places: Places, folder: Path | None = None) -> Library:
    """Read the installed skills and the project's, or only the skills below `folder`."""
    project, installed = places.project, find_installed(places)
    if folder:
        sources = find_skills([folder], project.selection, [folder]).skills
        wanted = {real_path(source.folder) for source in sources}
        installed = [skill for skill in installed if real_path(skill.folder) in wanted]
    else:
        sources = [] if project.is_just_home else list(project.skills)
    # A personal skill hides a workspace's of the same name, so it comes first.
    found: list[InstalledSkill | SkillSource] = []
    found += sorted(installed, key=lambda skill: skill.workspace is not None)
    taken = {skill.folder for skill in installed}
    found += (source for source in sources if real_path(source.folder) not in taken)
    problems, skills = [*places.diagnostics], []
    for each in found:
        try:
            if isinstance(each, InstalledSkill):
                skills.append(_from_installed(each, places, problems))
            else:
                skills.append(_from_source(each, project, problems, Audience.YOU))
        except SkillOverlayError as problem:
            problems += problem.diagnostics
    warnings = (replace(each, severity="warning") for each in problems)
    return Library(_merge_copies(skills), unique(warnings))


def is_meta(text: str) -> bool:
    """Return whether a skill is tagged as working on other skills, and so would match any note."""
    tags = [*frontmatter_texts(text, "tags"), *frontmatter_texts(text, "metadata", "tags")]
    words = re.findall(r"\w[\w-]*", " ".join(tags).lower())
    return "meta-skill" in words or "pipeline" in words


def _from_installed(
    skill: InstalledSkill, places: Places, problems: list[Diagnostic]
) -> LibrarySkill:
    """Read an installed skill with the user's changes, and add any errors to `problems`."""
    # A stray byte is no reason to let somebody write the skill a second time.
    base = live = searchable(read_bytes(skill.file))
    overlays = find_overlays(skill, places)
    problems += (each for each in overlays.diagnostics if each.is_error)
    if comments.PREFIX in live or _has_recorded_changes(skill):
        # Only a changed skill is worth loading the merge for.
        from hatch_skill_overlay.installed.commit import plan_skill

        plan = plan_skill(skill, places, overlays=overlays)
        # A blocked skill stays as it is, so the agent reads the live file.
        if plan.files and not plan.is_blocked:
            base, overlays = plan.files[0].base, plan.overlays
    spans = _merged_spans(base, overlays.every, skill.file, live)
    version = skill.version or version_in(base)
    return LibrarySkill(skill.name, spans, version, installed=(skill,))


def _has_recorded_changes(skill: InstalledSkill) -> bool:
    try:
        return open_record(skill).ledger.has_changes
    except SkillOverlayError:
        # A damaged record is for `status` to report; the live file still counts.
        return False


def _from_source(
    source: SkillSource, project: Project, problems: list[Diagnostic], audience: Audience
) -> LibrarySkill:
    """Read a project's skill with its overlays, and add what is wrong to `problems`."""
    from hatch_skill_overlay.project.skills import find_skill_overlays, skill_name_of
    from hatch_skill_overlay.project.templates import Renderer

    renderer = Renderer(project, project.settings.host)
    name, layers = skill_name_of(source, renderer), choose_layers(project, audience, None)
    overlays, found = find_skill_overlays(source, name, project, layers)
    base = written = searchable(read_bytes(source.file))
    if source.is_template:
        renderer = replace(renderer, variables=merged_variables(overlays))
        rendered = renderer.render(source.file, source.folder, name)
        problems += rendered.diagnostics
        base = rendered.text or ""
    problems += (each for each in found if each.is_error)
    version, base = version_in(base), base or written
    spans = _merged_spans(base, overlays, source.file, written)
    return LibrarySkill(source.label(name), spans, version, source=source)


def _merged_spans(
    base: str, overlays: Sequence[Overlay], path: Path, on_disk: str
) -> tuple[Span, ...]:
    """Return the base with its overlays in, and with our own comments and heading blanked."""
    spans = []
    for span in compose(Base(base), Layers(overlays=overlays)).merged.spans:
        if span.layer is Layer.BASE:
            span = span._replace(path=path, first=span.first if base == on_disk else None)
        elif span.layer is Layer.TOOL:
            ours = (comments.PREFIX, comments.OVERLAY_HEADING)
            lines = ("\n" if line.startswith(ours) else line for line in span.lines)
            span = Span.of(lines, Layer.TOOL)
        spans.append(span)
    return tuple(spans)


def _merge_copies(skills: Iterable[LibrarySkill]) -> tuple[LibrarySkill, ...]:
    """Join skills that have the same text, or the same name and thus the same overlays."""
    by_name: dict[str, LibrarySkill] = {}
    name_by_text: dict[bytes, str] = {}
    for skill in skills:
        text = LayeredText(skill.spans).data
        name = skill.name if skill.name in by_name else name_by_text.get(text, skill.name)
        name_by_text.setdefault(text, name)
        by_name[name] = _join(by_name[name], skill) if name in by_name else skill
    return tuple(by_name.values())


def _join(first: LibrarySkill, other: LibrarySkill) -> LibrarySkill:
    """Combine two copies of a skill, appending the other's body if it has new lines."""
    spans, lines = first.spans, LayeredText(other.spans).lines
    start, known = body_start(lines), {line.strip() for line in LayeredText(spans).lines}
    if any(line.strip() not in known for line in lines[start:] if line.strip()):
        # The other body is added whole, so that its fences pair up.
        spans += (Span.of(["\n"], Layer.TOOL), *split_spans(other.spans, start)[1])
    installed = (*first.installed, *other.installed)
    return replace(first, spans=spans, installed=installed, source=first.source or other.source)
