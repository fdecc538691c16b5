"""Spare a build the skills whose inputs and outputs are as the last build left them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.disk.cache import Files, recall, remember
from hatch_skill_overlay.document.frontmatter import Frontmatter
from hatch_skill_overlay.document.links import Link
from hatch_skill_overlay.document.text import digest, split_lines
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.sources.project.rendering import Rendering, Summary
from hatch_skill_overlay.sources.project.skills import BuiltSkill, render_base
from hatch_skill_overlay.sources.template.origins import LineOrigin
from hatch_skill_overlay.sources.template.renderer import Rendered, Renderer
from hatch_skill_overlay.targets.out_folder import is_as_recorded
from hatch_skill_overlay.targets.watch import paths_of


@dataclass(frozen=True)
class Kept:
    """What is remembered of one skill."""

    summary: Summary
    states: Mapping[str, object]
    outputs: Mapping[str, Sequence[Any]]
    """The digest and the executable bit of each file, by its path from the output folder."""


def key_for(project: Project, host: str, layers: LayerChoice) -> object:
    """All but a skill's own files that its result depends on."""
    settings = project.settings
    facts = (project.name, project.version, settings.variables, sorted(settings.ignore))
    folders = (project.root, project.sources, project.out, project.lookup, project.bounds)
    return (
        __file__,
        folders,
        facts,
        settings.exclude,
        settings.copy,
        host,
        sorted(layers),
        os.getcwd(),
    )


def still_good(key: object, project: Project, files: Files) -> dict[SkillSource, Kept]:
    remembered = recall(key) or {}
    kept = {}
    for source in project.skills:
        if fields := remembered.get(ascii(source)):
            each = _decode(fields)
            if files.are_as(each.states) and _are_on_disk(each.outputs, project.out):
                kept[source] = each
    names = {each.summary.name for each in kept.values()}
    digests = {name: sha for each in kept.values() for name, (sha, _) in each.outputs.items()}
    return kept if is_as_recorded(project.out, names, digests) else {}


def newly_kept(plan: Rendering, files: Files) -> Iterator[tuple[SkillSource, Kept]]:
    for skill in plan.skills:
        # Whether a link out of the skill works depends on files that are not remembered.
        if any(_leaves(link, skill) for file in skill.files for link in file.links):
            continue
        states = files.settled(paths_of(skill, plan))
        if states and all(states[str(path)] for path in _read_by(skill)):
            outputs = {
                f"{skill.name}/{file.path}": _fingerprint(file.read(), file.mode)
                for file in skill.files
            }
            yield skill.source, Kept(plan.summary_of(skill), states, outputs)


def keep(key: object, kept: Mapping[SkillSource, Kept], plan: Rendering, files: Files) -> None:
    skills = {ascii(source): _encode(each) for source, each in kept.items()}
    bases = (((key, skill.source), _encode_base(skill, files)) for skill in plan.skills)
    remember(chain([(key, skills)], ((name, base) for name, base in bases if base)))


def recall_base(key: object, files: Files, source: SkillSource, renderer: Renderer) -> BuiltSkill:
    """When only an overlay changed, neither Jinja nor YAML has to be loaded."""
    fields = recall((key, source))
    if fields is None or not files.are_as(fields[0]):
        return render_base(source, renderer)
    _, name, text, partials, sought, values, key_lines, cut_short = fields

    @cache
    def trace() -> list[LineOrigin]:
        again = render_base(source, renderer).base
        return [again.origin(line) for line in range(1, len(split_lines(base.text or "")) + 1)]

    base = Rendered(source.file, text.encode(), _paths(partials), (), trace, _paths(sought))
    frontmatter = Frontmatter(values, key_lines, readable=True, cut_short=frozenset(cut_short))
    return BuiltSkill(name, source, base, frontmatter)


def _encode_base(skill: BuiltSkill, files: Files) -> list[object] | None:
    base, frontmatter = skill.base, skill.frontmatter
    read = [base.path, *base.partials]
    states = files.settled([*read, *base.sought])
    if frontmatter.diagnostics or not states or not all(states[str(path)] for path in read):
        return None
    # Of a value that is no text, the checks ask only whether it is a table.
    values: dict[str, object] = {
        k: v if v is None or isinstance(v, str) else {} if isinstance(v, dict) else []
        for k, v in frontmatter.values.items()
    }
    paths = ([str(path) for path in each] for each in (base.partials, base.sought))
    keys = [frontmatter.key_lines, sorted(frontmatter.cut_short)]
    return [states, skill.name, base.text, *paths, values, *keys]


def _leaves(link: Link, skill: BuiltSkill) -> bool:
    return link.target.startswith("..") or bool(skill.source.apart)


def _paths(names: Sequence[str]) -> tuple[Path, ...]:
    return tuple(map(Path, names))


def _read_by(skill: BuiltSkill) -> list[Path]:
    return [*skill.inputs, *(overlay.path for overlay in skill.overlays)]


def _are_on_disk(outputs: Mapping[str, Sequence[Any]], out: Path) -> bool:
    """We wrote these a moment after their inputs were read, so only their content tells."""
    try:
        for name, fingerprint in outputs.items():
            mode = os.stat(path := os.path.join(out, name)).st_mode
            if not stat.S_ISREG(mode):
                return False
            with open(path, "rb") as file:
                if _fingerprint(file.read(), mode) != fingerprint:
                    return False
    except OSError:
        return False
    return True


def _fingerprint(content: bytes, mode: int) -> list[object]:
    return [digest(content), os.name != "nt" and bool(mode & stat.S_IXUSR)]


def _encode(kept: Kept) -> list[object]:
    summary = kept.summary
    found = [{**vars(each), "path": each.path and str(each.path)} for each in summary.diagnostics]
    return [{**vars(summary), "diagnostics": found}, kept.states, kept.outputs]


def _decode(fields: Sequence[Any]) -> Kept:
    summary, states, outputs = fields
    found = tuple(
        Diagnostic(**{**each, "path": each["path"] and Path(each["path"])})
        for each in summary["diagnostics"]
    )
    return Kept(Summary(**{**summary, "diagnostics": found}), states, outputs)
