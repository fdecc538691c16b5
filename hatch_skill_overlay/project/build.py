"""Plan a build: render the skills, and work out which files to write or must not be published.

A cache spares the build each skill whose inputs and outputs are as the last build left them.
"""

from __future__ import annotations

import os
import pickle
import stat
import sys
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from hatch_skill_overlay.context.skill_files import FileSelection, SkillSource, is_secret_name
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    has_errors,
    note,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import (
    Reads,
    ResultCache,
    load_cached,
    relevant_environment,
    store_cached,
    unwatched,
)
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.text import digest, split_lines
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.project.finder import find_skills
from hatch_skill_overlay.project.out_folder import (
    OutputUpdate,
    manifest_lists_exactly,
    plan_in_place,
    plan_out_folder,
    shared_file_error,
)
from hatch_skill_overlay.project.project import Audience, Project, choose_layers
from hatch_skill_overlay.project.rendering import (
    Placement,
    Rendering,
    SkillSummary,
    render_project,
    require_skills,
)
from hatch_skill_overlay.project.skills import BuiltSkill, find_skill_overlays, render_base
from hatch_skill_overlay.project.templates import Rendered, Renderer

_MOST_UNSAVED_ENTRIES = 200
"""Cache entries are large, so a build of many skills does not hold them all until its end."""


class BuildRequest(NamedTuple):
    """The options of one build: which skills, hosts and layers, and how to write them."""

    names: Collection[str] = ()
    hosts: Sequence[str] = ()
    layers: LayerChoice | None = None
    in_place: bool = False
    force: bool = False
    may_use_cache: bool = False


class Build(NamedTuple):
    """A planned build. Nothing is written until `update.plan` is committed."""

    summaries: Sequence[SkillSummary]
    """One for each skill and host."""
    diagnostics: tuple[Diagnostic, ...]
    update: OutputUpdate | None
    """`None` if a skill has an error: then nothing at all is written."""

    @property
    def names(self) -> list[str]:
        """The label of each skill in the build, once."""
        return list(dict.fromkeys(summary.label for summary in self.summaries))


def plan_build(project: Project, request: BuildRequest) -> Build:
    """Render the skills, and compare them with the output on disk.

    The output folder gets your personal overlays, unless git would share its files.
    """
    require_skills(project)
    audience = Audience.OTHERS if request.in_place else Audience.YOU
    layers = choose_layers(project, audience, request.layers)
    build = _plan_with_layers(project, request, layers)
    if not (build.update and build.update.shared_personal_files):
        return build
    layers = choose_layers(project, Audience.OTHERS, request.layers)
    if Layer.PERSONAL in layers:
        refusal = shared_file_error(build.update.shared_personal_files[0])
        return Build(build.summaries, (refusal,), None)
    message = "your personal overlays are left out, because git does not ignore this folder"
    return _plan_with_layers(project, request, layers, note("output.tracked", message, project.out))


def _plan_with_layers(
    project: Project, request: BuildRequest, layers: LayerChoice, *remarks: Diagnostic
) -> Build:
    hosts = list(dict.fromkeys(request.hosts or [project.settings.host]))
    renderings = [_render(project, host, request, layers) for host in hosts]
    summaries = [summary for each in renderings for summary in each.summaries]
    found = [diagnostic for each in renderings for diagnostic in each.diagnostics]
    update = None
    if not has_errors(found):
        with unwatched():
            if request.in_place:
                update = plan_in_place(renderings[0], not request.names, request.force)
                found += _unfitted_warnings(renderings[0])
            else:
                update = plan_out_folder(project, renderings, not request.names, request.force)
    return Build(summaries, project.settings.without_ignored([*found, *remarks]), update)


def _render(project: Project, host: str, request: BuildRequest, layers: LayerChoice) -> Rendering:
    """Render the project for one host, skipping the skills that the cache knows as unchanged."""
    render = partial(
        render_project,
        project,
        Audience.YOU,
        host=host,
        names=request.names,
        layers=layers,
        form=Placement.IN_PLACE if request.in_place else Placement.BY_LAYOUT,
        is_screened=request.in_place or Layer.PERSONAL not in layers,
    )
    # The cache knows single skills, which are the whole output only in a flat folder.
    is_flat_folder = len(set(request.hosts)) < 2 and not (project.keeps_tree or request.in_place)
    if request.names or not (request.may_use_cache and is_flat_folder):
        return render()
    cache = SkillCache(project, host, layers)
    with Reads():
        rendering = render(render=cache.render_base, unchanged=cache.unchanged_skills())
    # With either of these, what is reported about one skill depends on the others.
    if rendering.has_screen_findings or _has_duplicate_names(rendering.summaries):
        return render() if rendering.unchanged else rendering
    if not rendering.failed:
        cache.save(rendering.skills)
    return rendering


def _has_duplicate_names(summaries: Sequence[SkillSummary]) -> bool:
    folders = {summary.label.rpartition(":")[2].casefold() for summary in summaries}
    names = {summary.frontmatter_name for summary in summaries}
    return min(len(folders), len(names)) < len(summaries)


def _unfitted_warnings(rendering: Rendering) -> Iterator[Diagnostic]:
    """Warn of files that the host needs changed, but that a build in place never writes."""
    project, hint = rendering.project, "To get a version for that agent, build without --in-place."
    plain = [source.folder.name for source in project.skills if not source.is_template]
    if plain and (project.fit.has_keys or project.fit.replace):
        message = (
            f"--in-place does not adapt these skills to {rendering.host}, "
            f"as they are not templates: {some_of(plain)}"
        )
        yield warning("host.in-place", message, hint=hint)
    for skill in rendering.skills:
        unwritten = {file.path for file in skill.files if not file.is_generated}
        if names := unwritten & {change.file for change in skill.host_changes}:
            message = (
                f"--in-place does not adapt these files to {rendering.host}, "
                f"as they are not templates: {some_of(names)}"
            )
            yield warning("host.in-place", message, skill.folder, hint=hint)


def unpublished_file_test(rendering: Rendering) -> Callable[[Path], bool]:
    """Return a test for files that the skills leave out, which Hatch and MkDocs must not ship."""
    project, publication, taken = rendering.project, rendering.publication, set(rendering.inputs)
    excluded = find_skills(project.found.excluded, FileSelection(project.root)).skills
    skills = {skill.folder for skill in (*project.skills, *excluded)} - {project.root}
    unbuilt = skills - {skill.folder for skill in rendering.skills}
    listed = {*(path for skill in rendering.skills for path in skill.folders), *project.sources}
    listed.update(rendering.tree.listed if rendering.tree else ())

    def is_left_out(path: Path) -> bool:
        is_in_skill = not skills.isdisjoint(path.parents)
        if path in taken or not (is_in_skill or path.parent in listed):
            return False
        if is_secret_name(path.name) or (publication and publication.withholds(path)):
            return True
        # A folder with Python code holds more than a skill.
        is_code = path.suffix == ".py" and reader.exists(path.with_name("__init__.py"))
        is_unwanted = project.selection.excludes(path) or not unbuilt.isdisjoint(path.parents)
        return is_in_skill and is_unwanted and not is_code

    return is_left_out


def skill_cache_key(project: Project, host: str, layers: LayerChoice) -> object:
    """Return the cache key: all that a skill's result depends on, but for its own files."""
    # The order of a set differs from run to run.
    settings = replace(project.settings, overlays=frozenset(), ignore=frozenset())
    kits = [(k.folder, k.settings.variables, k.settings.imports) for k in project.kits]
    metadata = (project.metadata, project.version, project.hatch)
    facts = (metadata, kits, settings, sorted(project.settings.ignore))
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
        self._key = _digest_of(skill_cache_key(self._project, host, layers))
        self._memo = ResultCache(self._key)
        self._new_entries: list[tuple[object, object]] = []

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
                unchanged[source] = _unpacked(summary)
                digests |= {file: sha256 for file, (sha256, _) in outputs.items()}
        labels = {summary.label for summary in unchanged.values()}
        return unchanged if manifest_lists_exactly(self._project.out, labels, digests) else {}

    def render_base(self, source: SkillSource, name: str, renderer: Renderer) -> Rendered:
        """Return the skill's base. From the cache, that needs neither Jinja nor YAML."""
        states, packed = load_cached((self._key, source)) or ({}, "")
        with Reads() as reads:
            if packed and reads.adopt(states):
                return cast(Rendered, _unpacked(packed))
            # If only a partial or a setting has changed, Jinja compiles nothing.
            code_key = (__file__, sys.executable, sys.version, source.file)
            base = render_base(source, name, renderer, a2b_base64(load_cached(code_key) or ""))
        if base.compiled:
            self._new_entries.append((code_key, b2a_base64(base.compiled).decode()))
        parsed = parse_frontmatter(split_lines(base.text or ""))
        base = base._replace(frontmatter=None if parsed.diagnostics else parsed, compiled=None)
        if not has_errors(base.diagnostics) and (states := reads.cacheable_states()):
            self._new_entries.append(((self._key, source), [states, _packed(base)]))
        if len(self._new_entries) > _MOST_UNSAVED_ENTRIES:
            store_cached(self._new_entries)
            self._new_entries.clear()
        return base

    def save(self, skills: Iterable[BuiltSkill]) -> None:
        """Remember these newly built skills, beside the unchanged ones."""
        for skill in filter(_has_only_inner_links, skills):
            label, overlays = ascii(skill.source), _digest_of(skill.found_overlays)
            summary = _packed(SkillSummary.of(skill, self._project.root))
            outputs = {
                f"{skill.name}/{f.path}": _fingerprint(f.read(), f.mode) for f in skill.files
            }
            self._memo.put(label, [summary, skill.name, overlays, outputs], skill.file_reads)
            self._memo.put(f"overlays of {label}", overlays, skill.overlay_reads)
        self._memo.save()
        if self._new_entries:
            store_cached(self._new_entries)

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
    """Return the digest of a file's content, and whether the file is executable."""
    return [digest(content), os.name != "nt" and bool(mode & stat.S_IXUSR)]


def _packed(value: object) -> str:
    """Return the value as text for the cache, whose entries only this very code reads back."""
    return b2a_base64(pickle.dumps(value)).decode()


def _unpacked(text: str) -> Any:
    return pickle.loads(a2b_base64(text))
