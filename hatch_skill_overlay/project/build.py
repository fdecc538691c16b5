"""Plan a build: render the skills, and work out which files to write or must not be published."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.skill_files import FileSelection, is_secret_name
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, note, some_of, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import Reads, unwatched
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.project.finder import find_skills
from hatch_skill_overlay.project.out_folder import (
    OutputUpdate,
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
from hatch_skill_overlay.project.reuse import SkillCache


class BuildRequest(NamedTuple):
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
        return list(dict.fromkeys(summary.label for summary in self.summaries))


def plan_build(project: Project, request: BuildRequest) -> Build:
    """Render the skills, and compare them with the output on disk.

    The output folder gets your personal overlays, unless git would share its files.
    """
    require_skills(project)
    audience = Audience.OTHERS if request.in_place else Audience.YOU
    layers = choose_layers(project, audience, request.layers)
    build = _plan(project, request, layers, [])
    if not (build.update and build.update.shared_personal_files):
        return build
    layers = choose_layers(project, Audience.OTHERS, request.layers)
    if Layer.PERSONAL in layers:
        refusal = shared_file_error(build.update.shared_personal_files[0])
        return Build(build.summaries, (refusal,), None)
    message = "git shares the files of this folder, so they are built without personal overlays"
    return _plan(project, request, layers, [note("output.tracked", message, project.out)])


def _plan(
    project: Project, request: BuildRequest, layers: LayerChoice, remarks: list[Diagnostic]
) -> Build:
    hosts = list(dict.fromkeys(request.hosts or [project.settings.host]))
    renderings = []
    for host in hosts:
        renderings.append(_render(project, host, request, layers, is_only_host=len(hosts) == 1))
    summaries = [summary for each in renderings for summary in each.summaries]
    found = [diagnostic for each in renderings for diagnostic in each.diagnostics]
    update = None
    if not has_errors(found):
        with unwatched():
            if request.in_place:
                update = plan_in_place(renderings[0], not request.names, request.force)
                remarks = [*remarks, *_unfitted_warnings(renderings[0])]
            else:
                update = plan_out_folder(project, renderings, not request.names, request.force)
    return Build(summaries, project.settings.without_ignored([*found, *remarks]), update)


def _render(
    project: Project, host: str, request: BuildRequest, layers: LayerChoice, is_only_host: bool
) -> Rendering:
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
    is_flat_folder = is_only_host and project.settings.layout == "flat" and not request.in_place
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
    project, hint = rendering.project, "Build into a folder."
    plain = [source.folder.name for source in project.skills if not source.is_template]
    if plain and (project.fit.has_keys or project.fit.replace):
        message = f"in place, plain skills are not fitted to {rendering.host}: {some_of(plain)}"
        yield warning("host.in-place", message, hint=hint)
    for skill in rendering.skills:
        unwritten = {file.path for file in skill.files if not file.is_generated}
        if names := unwritten & {change.file for change in skill.host_changes}:
            message = f"in place, these are not fitted to {rendering.host}: {some_of(names)}"
            yield warning("host.in-place", message, skill.folder, hint=hint)


def needed_partial_notes(rendering: Rendering) -> tuple[Diagnostic, ...]:
    """Name the partials whose text is published although Hatch or git would leave them out."""
    partials = (path for skill in rendering.skills for path in skill.partials)
    notes = rendering.publication.needed_notes(partials) if rendering.publication else ()
    return rendering.project.settings.without_ignored(notes)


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
