"""One run of `build`: what it finds about each skill, and what it would change on disk."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.skill_files import Selection, is_secret
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    has_errors,
    note,
    short_path,
    some_of,
    unique,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import Memo
from hatch_skill_overlay.disk.git import shared_paths
from hatch_skill_overlay.disk.reads import Reads, unwatched
from hatch_skill_overlay.document.validate import check_upload
from hatch_skill_overlay.overlay.anchors import found_nowhere
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.project import reuse
from hatch_skill_overlay.project.finder import find_skills
from hatch_skill_overlay.project.out_folder import Update, plan_out_folder, shared_outputs
from hatch_skill_overlay.project.outputs import OutputFile, at_source_lines
from hatch_skill_overlay.project.project import Audience, Project, choose_layers, shared_error
from hatch_skill_overlay.project.rendering import (
    Placement,
    Rendering,
    Summary,
    notices_of,
    render_project,
    require_skills,
    screened,
    skills_named,
)
from hatch_skill_overlay.project.templates import Renderer


class BuildRequest(NamedTuple):
    names: Collection[str] = ()
    hosts: Sequence[str] = ()
    layers: LayerChoice | None = None
    in_place: bool = False
    force: bool = False
    may_use_cache: bool = False


class Build(NamedTuple):
    summaries: tuple[Summary, ...]
    """One for each skill and host."""
    diagnostics: tuple[Diagnostic, ...]
    update: Update | None
    """`None` if a skill has an error: then nothing at all is written."""

    @property
    def holds_personal_text(self) -> bool:
        return any(each.holds_personal_text for each in self.summaries)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(summary.name for summary in self.summaries))

    def notices(self) -> list[str]:
        return notices_of(self.summaries)


def plan_build(project: Project, request: BuildRequest) -> Build:
    """Work out the skills, and how the output differs from them.

    The output folder is for you, unless git shares its files.
    """
    if request.in_place:
        return _in_place(project, request)
    layers = choose_layers(project, Audience.YOU, request.layers)
    build = _into_folder(project, request._replace(layers=layers))
    with unwatched():
        shared = shared_outputs(build.update) if build.update and build.holds_personal_text else []
    if not shared:
        return build
    layers = choose_layers(project, Audience.OTHERS, request.layers)
    if Layer.PERSONAL in layers:
        return build._replace(diagnostics=(shared_error(shared[0]),), update=None)
    build = _into_folder(project, request._replace(layers=layers))
    message = "git shares the files of this folder, so they are built without personal overlays"
    said = project.settings.without_ignored([note("output.tracked", message, project.out)])
    return build._replace(diagnostics=(*build.diagnostics, *said))


def _into_folder(project: Project, request: BuildRequest) -> Build:
    hosts = list(dict.fromkeys(request.hosts or [project.settings.host]))
    # The cache knows single skills, which here are all that there is to the output.
    is_whole = not request.names and len(hosts) == 1 and project.settings.layout == "flat"
    if request.may_use_cache and is_whole and (build := _with_cache(project, hosts[0], request)):
        return build
    names, layers = request.names, request.layers
    renderings = [
        render_project(project, Audience.YOU, host=host, names=names, layers=layers)
        for host in hosts
    ]
    renderings = list(map(_screened_if_shared, renderings))
    build = _without_update(renderings)
    if has_errors(build.diagnostics):
        return build
    left_alone = (lambda skill: skill not in build.names) if names else None
    with unwatched():
        update = plan_out_folder(project, renderings, left_alone=left_alone, force=request.force)
    return build._replace(update=update)


def _with_cache(project: Project, host: str, request: BuildRequest) -> Build | None:
    """The same build, without working out unchanged skills again; `None` if it has to."""
    require_skills(project)
    project = project.for_host(host)
    sources = project.skills
    layers = choose_layers(project, Audience.YOU, request.layers)
    key = reuse.key_for(project, host, layers)
    memo = Memo(key)
    kept = reuse.unchanged_skills(memo, project, layers)
    with Reads():
        rendering = render_project(
            project,
            Audience.YOU,
            host=host,
            layers=layers,
            sources=[source for source in sources if source not in kept],
            render=partial(reuse.recall_base, key),
        )
    # What the screen finds may depend on any other skill.
    if _screened_if_shared(rendering).remarks != rendering.remarks:
        return None
    fresh = {skill.source: rendering.summary_of(skill) for skill in rendering.skills}
    summaries = tuple(fresh.get(source) or kept[source] for source in sources)
    # What is said of one namesake depends on the other.
    if _has_namesakes(summaries):
        return None
    own = (each for summary in summaries for each in summary.diagnostics)
    lost = found_nowhere(each for summary in summaries for each in summary.searches)
    lost_anchors = project.settings.without_ignored(lost)
    diagnostics = unique([*own, *project.remarks, *rendering.remarks, *lost_anchors])
    if rendering.failed:
        return Build(summaries, diagnostics, None)
    update = plan_out_folder(
        project,
        [rendering],
        left_alone={each.name for each in kept.values()}.__contains__,
        force=request.force,
    )
    reuse.remember_skills(key, memo, rendering)
    return Build(summaries, diagnostics, update)


def _screened_if_shared(rendering: Rendering) -> Rendering:
    """The rendering, screened if it lacks the personal layer: then it is meant for others."""
    return rendering if Layer.PERSONAL in rendering.layers else screened(rendering)


def _is_made(file: OutputFile) -> bool:
    """Whether a build in place writes the file."""
    return file.is_rendered or file.layer is not None


def _unfitted_warnings(rendering: Rendering) -> Iterator[Diagnostic]:
    """Warn of what the host would change in files that a build in place never writes."""
    project, hint = rendering.project, "Build into a folder."
    plain = [source.folder.name for source in project.skills if not source.is_template]
    if plain and (project.fit.has_keys or project.fit.replace):
        message = f"in place, plain skills are not fitted to {rendering.host}: {some_of(plain)}"
        yield warning("host.in-place", message, hint=hint)
    for skill in rendering.skills:
        kept = {file.path for file in skill.files if not _is_made(file)}
        if names := kept & {change.file for change in skill.host_changes}:
            message = f"in place, these are not fitted to {rendering.host}: {some_of(names)}"
            yield warning("host.in-place", message, skill.folder, hint=hint)


def _in_place(project: Project, request: BuildRequest) -> Build:
    from hatch_skill_overlay.project.in_place import plan_in_place

    sources, host = require_skills(project), next(iter(request.hosts), project.settings.host)
    if request.names:
        sources = tuple(skills_named(request.names, sources, Renderer(project, host)))
    rendering = render_project(
        project,
        Audience.OTHERS,
        host=host,
        layers=request.layers,
        sources=[source for source in sources if source.is_template],
        form=Placement.IN_PLACE,
    )
    build = _without_update([rendering])
    if rendering.failed:
        return build
    remarks = (*shipping_remarks(rendering), *(() if request.names else project.remarks))
    with unwatched():
        update = plan_in_place(rendering, whole=not request.names, force=request.force)
    remarks = (*remarks, *project.settings.without_ignored(_unfitted_warnings(rendering)))
    files = (s.folder / f.path for s in rendering.personal_skills for f in s.files if _is_made(f))
    if shared := shared_paths(files):
        return build._replace(diagnostics=(shared_error(shared[0]),))
    return build._replace(diagnostics=unique([*build.diagnostics, *remarks]), update=update)


def _without_update(renderings: Sequence[Rendering]) -> Build:
    summaries = tuple(each.summary_of(skill) for each in renderings for skill in each.skills)
    return Build(summaries, unique(d for each in renderings for d in each.diagnostics), None)


def _has_namesakes(summaries: Sequence[Summary]) -> bool:
    folders = {summary.name.rpartition(":")[2].casefold() for summary in summaries}
    return min(len(folders), len({summary.own_name for summary in summaries})) < len(summaries)


# PART: What to say before skills go to other people.


def shipping_remarks(rendering: Rendering) -> list[Diagnostic]:
    """Say which text goes into the finished skills although its file looks private."""
    partials = [path for skill in rendering.skills for path in skill.partials]
    return list(rendering.project.settings.without_ignored(needed_notes(rendering, partials)))


def upload_warnings(rendering: Rendering) -> Iterator[Diagnostic]:
    for skill in rendering.skills:
        sizes = {file.path: file.size for file in skill.files}
        yield from at_source_lines(check_upload(skill.frontmatter, sizes), skill.base)


def needed_notes(rendering: Rendering, carried: Iterable[Path]) -> Iterator[Diagnostic]:
    """Name the files that go in although Hatch or git would leave them out."""
    root, publication = rendering.project.root, rendering.publication
    if publication and (needed := set(filter(publication.would_leave_out, carried))):
        names = some_of([short_path(path, root) for path in needed])
        message = f"Hatch excludes or git ignores these, but the build needs them: {names}"
        yield note("publish.needed", message, hint="Their text is published with the skills.")


def left_out_test(rendering: Rendering) -> Callable[[Path], bool]:
    """A test for files among the skills that must not be published raw, by Hatch or by MkDocs."""
    project, publication, taken = rendering.project, rendering.publication, set(rendering.inputs)
    excluded = find_skills(project.found.excluded, Selection(project.root)).skills
    skills = {skill.folder for skill in (*project.skills, *excluded)} - {project.root}
    unbuilt = skills - {skill.folder for skill in rendering.skills}
    listed = {*(path for skill in rendering.skills for path in skill.folders), *project.sources}
    listed.update(rendering.tree.listed if rendering.tree else ())

    def is_left_out(path: Path) -> bool:
        in_skill = not skills.isdisjoint(path.parents)
        if path in taken or not (in_skill or path.parent in listed):
            return False
        if is_secret(path.name) or (publication and publication.withholds(path)):
            return True
        # A folder with code holds more than a skill.
        is_code = path.suffix == ".py" and reader.exists(path.with_name("__init__.py"))
        is_unwanted = project.selection.excludes(path) or not unbuilt.isdisjoint(path.parents)
        return in_skill and is_unwanted and not is_code

    return is_left_out
