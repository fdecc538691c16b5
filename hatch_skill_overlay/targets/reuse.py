"""Spare a build the skills whose inputs and outputs are as the last build left them."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import recall, remember
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.disk.reads import Reads
from hatch_skill_overlay.document.frontmatter import Frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import digest, split_lines
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.sources.project.rendering import Rendering, Summary
from hatch_skill_overlay.sources.project.skills import BuiltSkill, render_base
from hatch_skill_overlay.sources.template.origins import LineOrigin
from hatch_skill_overlay.sources.template.renderer import Rendered, Renderer
from hatch_skill_overlay.targets.out_folder import is_as_recorded

if TYPE_CHECKING:
    from hatch_skill_overlay.disk.reads import State


@dataclass(frozen=True)
class Kept:
    """What is remembered of one skill."""

    summary: Summary
    states: Mapping[str, State]
    outputs: Mapping[str, Sequence[Any]]
    """The digest and the executable bit of each file, by its path from the output folder."""


def key_for(project: Project, host: str, layers: LayerChoice) -> object:
    """The cache key: all that a skill's result depends on, but for its own files."""
    settings = replace(project.settings, overlays=frozenset(), ignore=frozenset())
    facts = (project.name, project.version, settings, sorted(project.settings.ignore))
    folders = (project.root, project.sources, project.lookup, project.bounds)
    unwanted = None if Layer.PERSONAL in layers else _digest_of_personal_text(project)
    return __file__, folders, facts, host, sorted(layers), os.getcwd(), unwanted


def _digest_of_personal_text(project: Project) -> str:
    from hatch_skill_overlay.sources.personal.excerpts import personal_excerpts

    return digest(ascii(personal_excerpts(project.home)).encode())


def unchanged_skills(key: object, project: Project) -> dict[SkillSource, Kept]:
    """The remembered skills whose inputs and outputs are as they were."""
    remembered = recall(key) or {}
    kept = {}
    with Reads() as reads:
        for source in project.skills:
            if fields := remembered.get(ascii(source)):
                each = _decode(fields)
                if reads.adopt(each.states) and _are_on_disk(each.outputs, project.out):
                    kept[source] = each
    names = {each.summary.name for each in kept.values()}
    digests = {name: sha for each in kept.values() for name, (sha, _) in each.outputs.items()}
    return kept if is_as_recorded(project.out, names, digests) else {}


def remember_skills(key: object, kept: Mapping[SkillSource, Kept], rendering: Rendering) -> None:
    """Remember the skills that were built in this run, beside those that were `kept`."""
    if new := dict(_worth_keeping(rendering)):
        skills = {ascii(source): _encode(each) for source, each in {**kept, **new}.items()}
        bases = (((key, skill.source), _encode_base(skill)) for skill in rendering.skills)
        remember(chain([(key, skills)], ((name, base) for name, base in bases if base)))


def recall_base(key: object, source: SkillSource, name: str, renderer: Renderer) -> Rendered:
    """The skill's base, remembered or else rendered. The first needs neither Jinja nor YAML."""
    fields = recall((key, source))
    with Reads() as reads:
        if fields is None or not reads.adopt(fields[0]):
            return render_base(source, name, renderer)
    _, text, partials, values, key_lines, cut_short = fields

    @cache
    def trace() -> list[LineOrigin]:
        again = render_base(source, name, renderer)
        return [again.origin(line) for line in range(1, len(split_lines(text)) + 1)]

    frontmatter = Frontmatter(values, key_lines, readable=True, cut_short=frozenset(cut_short))
    return Rendered(source.file, text.encode(), tuple(map(Path, partials)), (), trace, frontmatter)


def _worth_keeping(rendering: Rendering) -> Iterator[tuple[SkillSource, Kept]]:
    for skill in rendering.skills:
        # Whether a link out of the skill works depends on other skills.
        links = [link.target for file in skill.files for link in file.links]
        if any(skill.source.apart or target.startswith("..") for target in links):
            continue
        if skill.reads and (states := skill.reads.for_cache()):
            outputs = {
                f"{skill.name}/{file.path}": _fingerprint(file.read(), file.mode)
                for file in skill.files
            }
            yield skill.source, Kept(rendering.summary_of(skill), states, outputs)


def _encode_base(skill: BuiltSkill) -> list[object] | None:
    """The skill's base for the cache; `None` unless it would come back exactly as it is."""
    base, frontmatter = skill.base, skill.frontmatter
    states = skill.base_reads and skill.base_reads.for_cache()
    values = json.loads(json.dumps(frontmatter.values, default=repr, skipkeys=True))
    if any(overlay.header.keys or overlay.header.variables for overlay in skill.overlays):
        return None
    # What is remembered is the base before it is fitted.
    if any(change.file == SKILL_FILE for change in skill.host_changes):
        return None
    if base.frontmatter or frontmatter.diagnostics or not states or values != frontmatter.values:
        return None
    keys = [frontmatter.key_lines, sorted(frontmatter.cut_short)]
    return [states, base.text, list(map(str, base.partials)), values, *keys]


def _are_on_disk(outputs: Mapping[str, Sequence[Any]], out: Path) -> bool:
    """Whether the files have this content. Their times tell nothing: we wrote them just now."""
    try:
        for name, fingerprint in outputs.items():
            mode = reader.status(path := out / name).st_mode
            if not stat.S_ISREG(mode) or _fingerprint(read_bytes(path), mode) != fingerprint:
                return False
    except (OSError, SkillOverlayError):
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
