"""The skills that a note is compared with, each as its agent reads it.

This runs before every match, so it checks no skill and traces no template.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start, version_in, written_at
from hatch_skill_overlay.document.text import digest, searchable
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.overlays import find_overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.lessons.engine import SkillText
from hatch_skill_overlay.overlay.layers import BOTH, Layer, LayeredText, Span, split_spans
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.precedence import variables_of
from hatch_skill_overlay.project.finder import find_skills
from hatch_skill_overlay.project.project import Project

_META_TAGS = frozenset({"meta-skill", "pipeline"})


@dataclass(frozen=True)
class Member:
    """One skill, with every place that holds it."""

    entry: SkillText
    installed: tuple[InstalledSkill, ...] = ()
    source: SkillSource | None = None
    is_meta: bool = False
    """It works on other skills, so it would match any note about them."""

    @property
    def name(self) -> str:
        return self.entry.name


@dataclass(frozen=True)
class Library:
    members: tuple[Member, ...]
    diagnostics: tuple[Diagnostic, ...] = ()

    def find(self, name: str) -> Member:
        """The skill that goes by a name in any of the ways that other commands take."""
        from hatch_skill_overlay.document.names import unknown_skill
        from hatch_skill_overlay.installed.names import matching, resolve

        if named := [member for member in self.members if member.name == name]:
            return named[0]
        installed = [skill for member in self.members for skill in member.installed]
        if not matching(name, installed):
            raise SkillOverlayError(unknown_skill(name, [each.name for each in self.members]))
        skill = resolve(name, installed)
        member = next(member for member in self.members if skill in member.installed)
        return replace(member, installed=tuple(dict.fromkeys([skill, *member.installed])))

    def without_overlays(self) -> Library:
        """The skills as their authors know them."""

        def without_overlay_spans(entry: SkillText) -> SkillText:
            return replace(entry, spans=tuple(n for n in entry.spans if n.layer not in BOTH))

        return replace(
            self,
            members=tuple(replace(m, entry=without_overlay_spans(m.entry)) for m in self.members),
        )


def load_library(places: Places, folder: Path | None = None) -> Library:
    """The installed skills and the project's, or only those below `folder`."""
    project, installed = places.project, find_installed(places)
    sources = (
        find_skills([folder], project.selection, [folder]).skills
        if folder
        else _project_skills(project)
    )
    real = {source: real_path(source.folder) for source in sources}
    if folder:
        installed = [skill for skill in installed if real_path(skill.folder) in real.values()]
    taken = {skill.folder for skill in installed}
    problems, members = [*places.diagnostics], []
    # A personal skill hides a workspace's of the same name, so it comes first.
    ordered = sorted(installed, key=lambda skill: skill.workspace is not None)
    others = [source for source in sources if real[source] not in taken]
    skills: list[InstalledSkill | SkillSource] = [*ordered, *others]
    for each in skills:
        try:
            if isinstance(each, InstalledSkill):
                members.append(_from_installed(each, places, problems))
            else:
                members.append(_from_source(each, project, problems))
        except SkillOverlayError as problem:
            problems += problem.diagnostics
    warnings = (replace(each, severity="warning") for each in problems)
    return Library(_merge_duplicates(members), unique(warnings))


def is_meta(text: str) -> bool:
    """Whether the skill is tagged `meta-skill` or `pipeline`, at the top or under `metadata`."""
    tags = " ".join([*written_at(text, "tags"), *written_at(text, "metadata", "tags")])
    return not _META_TAGS.isdisjoint(re.findall(r"\w[\w-]*", tags.lower()))


def _project_skills(project: Project) -> Sequence[SkillSource]:
    return () if project.is_just_home else project.skills


def _from_installed(skill: InstalledSkill, places: Places, problems: list[Diagnostic]) -> Member:
    base = live = _read_leniently(skill.file)
    found = find_overlays(skill, places)
    problems += (each for each in found.diagnostics if each.is_error)
    if comments.PREFIX in live or _has_changes(skill):
        # Only a changed skill is worth loading the merge for.
        from hatch_skill_overlay.installed.commit import plan_skill

        plan = plan_skill(skill, places, overlays=found)
        # A blocked skill stays as it is, so the agent reads the live file.
        if plan.files and not plan.is_blocked:
            base, found = plan.files[0].base, plan.overlays
    overlays = found.every
    version = skill.version or version_in(base)
    entry = SkillText(skill.name, version, _spans(base, overlays, skill.file, live))
    return Member(entry, installed=(skill,), is_meta=is_meta(base))


def _has_changes(skill: InstalledSkill) -> bool:
    try:
        return open_record(skill).ledger.has_changes
    except SkillOverlayError:
        # A damaged record is for `status` to report; the live file still counts.
        return False


def _from_source(source: SkillSource, project: Project, problems: list[Diagnostic]) -> Member:
    from hatch_skill_overlay.project.project import Audience, choose_layers
    from hatch_skill_overlay.project.skills import name_of
    from hatch_skill_overlay.project.templates import Renderer

    renderer = Renderer(project, project.settings.host)
    name, layers = name_of(source, renderer), choose_layers(project, Audience.YOU, None)
    names, called = source.overlay_names(name), source.answers_to(name)
    overlays, found = project.lookup.find(layers, names, source.folder, called)
    base = written = _read_leniently(source.file)
    if source.is_template:
        renderer = replace(renderer, variables=variables_of(overlays))
        rendered = renderer.render(source.file, source.folder, name)
        problems += rendered.diagnostics
        base = rendered.text or written
    problems += (each for each in found if each.is_error)
    spans = _spans(base, overlays, source.file, written)
    entry = SkillText(source.label(name), version_in(base), spans)
    return Member(entry, source=source, is_meta=is_meta(base))


def _read_leniently(path: Path) -> str:
    """The file's text, bad bytes replaced.

    A stray byte is no reason to let somebody write the skill a second time.
    """
    return searchable(read_bytes(path))


def _spans(base: str, overlays: Sequence[Overlay], path: Path, on_disk: str) -> tuple[Span, ...]:
    """The merged text, where each part names the place at which a reader finds it."""

    def located(span: Span) -> Span:
        if span.layer is Layer.TOOL:
            ours = (comments.PREFIX, comments.OVERLAY_HEADING)
            return Span.of(("\n" if n.startswith(ours) else n for n in span.lines), Layer.TOOL)
        if span.layer is Layer.BASE:
            return span._replace(path=path, first=span.first if base == on_disk else None)
        return span

    return tuple(map(located, compose(Base(base), Layers(overlays=overlays)).merged.spans))


def _merge_duplicates(members: Iterable[Member]) -> tuple[Member, ...]:
    """The members, with copies of one text made one; so are namesakes, which share overlays."""
    by_name: dict[str, Member] = {}
    by_text: dict[str, str] = {}
    for member in members:
        key = digest(LayeredText(member.entry.spans).data)
        name = member.name if member.name in by_name else by_text.get(key, member.name)
        by_text.setdefault(key, name)
        by_name[name] = _joined(by_name[name], member) if name in by_name else member
    return tuple(by_name.values())


def _joined(first: Member, other: Member) -> Member:
    entry = replace(
        first.entry, spans=(*first.entry.spans, *_extra_spans(first.entry, other.entry))
    )
    installed = (*first.installed, *other.installed)
    return replace(first, entry=entry, installed=installed, source=first.source or other.source)


def _extra_spans(first: SkillText, other: SkillText) -> list[Span]:
    """The other copy's body, whole so that its fences pair up, if it says anything else."""
    start = body_start(lines := other.texts)
    if {line.strip() for line in lines[start:]} <= {"", *map(str.strip, first.texts)}:
        return []
    return [Span.of(["\n"], Layer.TOOL), *split_spans(other.spans, start)[1]]
