"""Spare a build the skills whose inputs and outputs are as the last build left them."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import Memo, deciding_variables, recall, remember
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.disk.reads import Reads
from hatch_skill_overlay.document.frontmatter import Frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import digest, split_lines
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.project.out_folder import is_as_recorded
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.rendering import Rendering, Summary
from hatch_skill_overlay.project.skills import BuiltSkill, overlays_of, render_base
from hatch_skill_overlay.project.template_text import LineOrigin
from hatch_skill_overlay.project.templates import Rendered, Renderer


def key_for(project: Project, host: str, layers: LayerChoice) -> object:
    """The cache key: all that a skill's result depends on, but for its own files."""
    settings = replace(project.settings, overlays=frozenset(), ignore=frozenset())
    facts = (project.name, project.version, settings, sorted(project.settings.ignore))
    folders = (project.root, project.sources, project.lookup, project.bounds)
    unwanted = None if Layer.PERSONAL in layers else _digest_of_personal_text(project)
    return (
        __file__,
        folders,
        facts,
        host,
        sorted(layers),
        os.getcwd(),
        deciding_variables(),
        unwanted,
    )


def _digest_of_personal_text(project: Project) -> str:
    from hatch_skill_overlay.project.personal import personal_excerpts

    return digest(ascii(personal_excerpts(project.lookup)).encode())


def unchanged_skills(
    memo: Memo, project: Project, layers: LayerChoice
) -> dict[SkillSource, Summary]:
    """The remembered skills whose inputs and outputs are as they were.

    Overlays are held against the overlays of then, since a new folder for them concerns all skills.
    """
    kept, digests = {}, dict[str, str]()
    for source in project.skills:
        if (fields := memo.get(label := ascii(source))) is None:
            continue
        summary, name, overlays, outputs = fields
        find = partial(_digest_of_overlays, source, name, project, layers)
        read = partial(_fingerprints, outputs, project.out)
        if (
            memo.result(f"overlays of {label}", find) == overlays
            and memo.result(f"output {list(outputs)}", read) == outputs
        ):
            kept[source] = _decode(summary)
            digests |= {file: sha for file, (sha, _) in outputs.items()}
    names = {summary.name for summary in kept.values()}
    return kept if is_as_recorded(project.out, names, digests) else {}


def remember_skills(key: object, memo: Memo, rendering: Rendering) -> None:
    """Remember the skills that were built in this run, beside those that were kept."""
    for skill in filter(_stands_alone, rendering.skills):
        label, overlays = ascii(skill.source), digest(ascii(skill.found_overlays).encode())
        outputs = {f"{skill.name}/{f.path}": _fingerprint(f.read(), f.mode) for f in skill.files}
        summary = _encode(rendering.summary_of(skill))
        memo.put(label, [summary, skill.name, overlays, outputs], skill.file_reads)
        memo.put(f"overlays of {label}", overlays, skill.overlay_reads)
    memo.save()
    if skills := rendering.skills:
        remember(((key, each.source), base) for each in skills if (base := _encode_base(each)))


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


def _digest_of_overlays(
    source: SkillSource, name: str, project: Project, layers: LayerChoice
) -> str:
    return digest(ascii(overlays_of(source, name, project, layers)).encode())


def _stands_alone(skill: BuiltSkill) -> bool:
    """Whether it has no link out of the skill, which works or not by the other skills."""
    links = (link.target for file in skill.files for link in file.links)
    return not any(skill.source.apart or target.startswith("..") for target in links)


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


def _fingerprints(names: Iterable[str], out: Path) -> dict[str, list[object]]:
    """Those of the output's files that are there, and that no link has come before."""
    found = {}
    for name in names:
        with suppress(OSError, SkillOverlayError):
            mode = reader.status(path := out / name).st_mode
            if stat.S_ISREG(mode) and not link_between(out, path):
                found[name] = _fingerprint(read_bytes(path), mode)
    return found


def _fingerprint(content: bytes, mode: int) -> list[object]:
    return [digest(content), os.name != "nt" and bool(mode & stat.S_IXUSR)]


def _encode(summary: Summary) -> dict[str, object]:
    found = [{**vars(each), "path": each.path and str(each.path)} for each in summary.diagnostics]
    return {**summary._asdict(), "diagnostics": found}


def _decode(fields: Mapping[str, Any]) -> Summary:
    found = tuple(
        Diagnostic(**{**each, "path": each["path"] and Path(each["path"])})
        for each in fields["diagnostics"]
    )
    return Summary(**{**fields, "diagnostics": found})
