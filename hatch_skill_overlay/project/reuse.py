"""Spare a build the skills whose inputs and outputs are as the last build left them."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import (
    Reads,
    ResultCache,
    load_cached,
    relevant_environment,
    store_cached,
)
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.frontmatter import Frontmatter, parse_frontmatter
from hatch_skill_overlay.document.text import digest, split_lines
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.project.out_folder import manifest_lists_exactly
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.rendering import SkillSummary
from hatch_skill_overlay.project.skills import BuiltSkill, find_skill_overlays, render_base
from hatch_skill_overlay.project.templates import Rendered, Renderer


def skill_cache_key(project: Project, host: str, layers: LayerChoice) -> object:
    """Return the cache key: all that a skill's result depends on, but for its own files."""
    # The order of a set differs from run to run.
    settings = replace(project.settings, overlays=frozenset(), ignore=frozenset())
    facts = (project.name, project.version, settings, sorted(project.settings.ignore))
    folders = (project.root, project.sources, project.lookup, project.bounds, os.getcwd())
    personal_text = None
    if Layer.PERSONAL not in layers:
        from hatch_skill_overlay.project.personal import personal_excerpts

        personal_text = _digest_of(personal_excerpts(project.lookup))
    return __file__, folders, facts, host, sorted(layers), relevant_environment(), personal_text


class SkillCache:
    """What the last build into a flat output folder made of each skill.

    An unchanged skill is skipped whole. If only its overlay changed, its rendered base is reused.
    """

    def __init__(self, project: Project, host: str, layers: LayerChoice) -> None:
        self._project, self._layers = project.for_host(host), layers
        self._key = skill_cache_key(self._project, host, layers)
        self._memo = ResultCache(self._key)
        self._new_bases: list[tuple[object, object]] = []

    def unchanged_skills(self) -> dict[SkillSource, SkillSummary]:
        """Return the summary of each skill whose inputs and outputs are as they were."""
        unchanged, digests = {}, dict[str, str]()
        for source in self._project.skills:
            label = ascii(source)
            if (entry := self._memo.get(label)) is None:
                continue
            summary, name, overlays, outputs = entry
            # Compared by content, since a new folder for overlays concerns every skill.
            digest_overlays = partial(self._digest_of_overlays, source, name)
            read_outputs = partial(_read_fingerprints, outputs, self._project.out)
            if (
                self._memo.result(f"overlays of {label}", digest_overlays) == overlays
                and self._memo.result(f"output {list(outputs)}", read_outputs) == outputs
            ):
                unchanged[source] = _summary_from_json(summary)
                digests |= {file: sha256 for file, (sha256, _) in outputs.items()}
        labels = {summary.label for summary in unchanged.values()}
        return unchanged if manifest_lists_exactly(self._project.out, labels, digests) else {}

    def render_base(self, source: SkillSource, name: str, renderer: Renderer) -> Rendered:
        """Return the skill's base. From the cache, that needs neither Jinja nor YAML."""
        entry = load_cached((self._key, source))
        with Reads() as reads:
            if entry and reads.adopt(entry[0]):
                _, text, partials, origins, values, key_lines, cut_short = entry
                parsed = Frontmatter(
                    values, key_lines, readable=True, cut_short=frozenset(cut_short)
                )
                partials = tuple(map(Path, partials))
                return Rendered(source.file, text.encode(), partials, (), origins, (), parsed)
            base = render_base(source, name, renderer)
        text, states = base.text or "", reads.cacheable_states()
        parsed = parse_frontmatter(split_lines(text))
        if base.diagnostics or parsed.diagnostics or not states:
            return base
        # A date, for one, would not come back from JSON as it is.
        values = json.loads(json.dumps(parsed.values, default=repr, skipkeys=True))
        if values == parsed.values:
            entry = [states, text, list(map(str, base.partials)), base.origins]
            entry += [values, parsed.key_lines, sorted(parsed.cut_short)]
            self._new_bases.append(((self._key, source), entry))
        return replace(base, frontmatter=parsed)

    def save(self, skills: Iterable[BuiltSkill]) -> None:
        """Remember these newly built skills, beside the unchanged ones."""
        for skill in filter(_has_only_inner_links, skills):
            label, overlays = ascii(skill.source), _digest_of(skill.found_overlays)
            summary = _summary_as_json(SkillSummary.of(skill, self._project.root))
            outputs = {
                f"{skill.name}/{f.path}": _fingerprint(f.read(), f.mode) for f in skill.files
            }
            self._memo.put(label, [summary, skill.name, overlays, outputs], skill.file_reads)
            self._memo.put(f"overlays of {label}", overlays, skill.overlay_reads)
        self._memo.save()
        if self._new_bases:
            store_cached(self._new_bases)

    def _digest_of_overlays(self, source: SkillSource, name: str) -> str:
        return _digest_of(find_skill_overlays(source, name, self._project, self._layers))


def _digest_of(value: object) -> str:
    return digest(ascii(value).encode())


def _has_only_inner_links(skill: BuiltSkill) -> bool:
    """Return whether no link leaves the skill. Such a link works or breaks with other skills."""
    targets = (link.target for file in skill.files for link in file.links)
    return not any(skill.source.apart or target.startswith("..") for target in targets)


def _read_fingerprints(names: Iterable[str], out: Path) -> dict[str, list[object]]:
    """Return the fingerprint of each of these output files that exists and is behind no link."""
    found = {}
    for name in names:
        with suppress(OSError, SkillOverlayError):
            mode = reader.status(out / name).st_mode
            if stat.S_ISREG(mode) and not link_between(out, out / name):
                found[name] = _fingerprint(read_bytes(out / name), mode)
    return found


def _fingerprint(content: bytes, mode: int) -> list[object]:
    return [digest(content), os.name != "nt" and bool(mode & stat.S_IXUSR)]


def _summary_as_json(summary: SkillSummary) -> dict[str, object]:
    found = [{**vars(each), "path": each.path and str(each.path)} for each in summary.diagnostics]
    return {**summary._asdict(), "diagnostics": found}


def _summary_from_json(fields: Mapping[str, Any]) -> SkillSummary:
    found = tuple(
        Diagnostic(**{**each, "path": each["path"] and Path(each["path"])})
        for each in fields["diagnostics"]
    )
    return SkillSummary(**{**fields, "diagnostics": found})
