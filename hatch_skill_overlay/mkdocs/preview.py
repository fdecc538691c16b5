"""Work out the skills for one build of the site, as `build` would."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hatch_skill_overlay.context.settings import KEYS, Table
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    os_error,
    unique,
)
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.places import Places, places_seen_from
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.survey import Survey, plan_skills
from hatch_skill_overlay.mkdocs.installed import installed_view
from hatch_skill_overlay.mkdocs.reload import Memory
from hatch_skill_overlay.mkdocs.view import GrantView, Paths, SkillView, view_of, views_for_hosts
from hatch_skill_overlay.overlay.layers import LAYERS_VARIABLE, Layer, layers_from_environment
from hatch_skill_overlay.pins.lint import Governed, PinState
from hatch_skill_overlay.pins.search import wrapper_files
from hatch_skill_overlay.project.build import left_out_test, shipping_remarks
from hatch_skill_overlay.project.finder import skill_at
from hatch_skill_overlay.project.personal import Screen
from hatch_skill_overlay.project.project import (
    Audience,
    Project,
    choose_layers,
    find_root,
    load_project,
)
from hatch_skill_overlay.project.rendering import (
    Rendering,
    render_project,
    require_skills,
    screen_for,
)
from hatch_skill_overlay.project.reuse import key_for

OWN_OPTIONS = ("path", "installed")


@dataclass(frozen=True)
class Preview:
    paths: Paths
    folder: str = "skills"
    views: tuple[SkillView, ...] = ()
    problems: tuple[Diagnostic, ...] = ()
    """Those that belong to no one skill."""
    index_only: tuple[Diagnostic, ...] = ()
    grants: tuple[GrantView, ...] = ()
    log_only: tuple[Diagnostic, ...] = ()
    notices: tuple[str, ...] = ()
    is_left_out: Callable[[Path], bool] | None = None
    """For a built site, in case skills lie among its own pages."""
    screen: Screen | None = None
    """For a built site: what its own pages have to go through."""

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        own = (each for view in self.views for each in view.diagnostics)
        return unique([*self.problems, *self.index_only, *own, *self.log_only])


def plan_preview(
    here: Path,
    config_file: Path,
    options: Mapping[str, object],
    is_local: bool,
    last: Preview | None,
    memory: Memory,
) -> Preview:
    """Work out all that the site shows of the skills that are seen from `here`.

    It never raises: after a fault in the settings, the last pages stay, with the fault on them.
    """
    root = find_root(here) or here
    table = Table({str(key): value for key, value in options.items()}, config_file, "skill-overlay")
    preview = Preview(Paths(root, is_local))
    try:
        preview = replace(preview, folder=_folder(table))
        _require_known_options(table)
        settings = {key: value for key, value in options.items() if key not in OWN_OPTIONS}
        wants_installed, table = _wants_installed(table), replace(table, values=settings)
        project, places = load_project(root, table), places_seen_from(here, table)
        if not is_local:
            layers = choose_layers(project, Audience.PUBLIC)
            preview = replace(preview, screen=screen_for(project, layers, ()))
        has_skills = False
        if not (wants_installed and project.is_just_home):
            project = searched(project, memory)
            has_skills = bool(project.skills or project.settings.source)
        if has_skills or not (wants_installed or wrapper_files(places)):
            preview = _with_skills(preview, project, memory)
        # Installed skills are other people's work and hold personal text: no built site has them.
        if wants_installed and is_local:
            preview = _with_installed(preview, places, memory)
        return _with_grants(preview, places)
    except SkillOverlayError as problem:
        problems = problem.diagnostics
    except OSError as problem:
        problems = (os_error(problem, "read"),)
    if last and problems[0].id != "source.empty":
        preview = last
    return replace(preview, problems=problems)


def _with_skills(preview: Preview, project: Project, memory: Memory) -> Preview:
    is_local = preview.paths.is_local
    render: Callable[..., Rendering] = partial(remembered_rendering, project, memory)
    if not is_local:
        render = partial(render_project, project, Audience.PUBLIC, target="site")
    hosts = dict.fromkeys([project.settings.host, *project.settings.hosts])
    first, *_ = renderings = [render(host=host) for host in hosts]
    remarks = (
        d
        for each in renderings
        for d in (*each.diagnostics, *(() if is_local else shipping_remarks(each)))
    )
    notices = [] if is_local else [line for each in renderings for line in each.notices()]
    if not is_local and Layer.PERSONAL in (layers_from_environment() or ()):
        notices.append(f"A built site never has personal text, whatever {LAYERS_VARIABLE} says.")
    return replace(
        preview,
        views=tuple(views_for_hosts(renderings, preview.paths, memory)),
        log_only=tuple(remarks),
        notices=tuple(dict.fromkeys(notices)),
        is_left_out=None if is_local else left_out_test(first),
        screen=first.screen,
    )


def _with_installed(preview: Preview, places: Places, memory: Memory) -> Preview:
    found, views = remembered_survey(places, memory), []
    for plan in found.plans:
        general = tuple(each for each in found.general if each.path == plan.skill.file)
        inputs = plan, places, preview.paths, general
        key = "installed view", plan.skill.file
        views.append(memory.recall(key, inputs, partial(installed_view, *inputs)))
    sources = {view.source for view in views}
    return replace(
        preview,
        views=(*preview.views, *views),
        index_only=tuple(each for each in found.general if each.path not in sources),
    )


def _with_grants(preview: Preview, places: Places) -> Preview:
    """The preview with each `X.yaml`, and on your own computer the skills that they wrap.

    Their findings stay off the log: `check` holds the pins, and a site needs no registry.
    """
    if not (files := wrapper_files(places)):
        return preview
    from hatch_skill_overlay.pins.lint import examine_files

    results = examine_files(files, places)
    grants = tuple(grant_of(each, preview.paths) for each in results)
    views = list(preview.views)
    # A borrowed skill is somebody else's work, so it gets a page only on your own computer.
    if preview.paths.is_local:
        shown = {real_path(view.source) for view in views}
        clean = (e for e in results if all(d.id != "secret.found" for d in e.diagnostics))
        vendored = (e.borrowed.file for e in clean if e.borrowed and not e.borrowed.plan)
        sources = [skill_at(f) for f in dict.fromkeys(vendored) if real_path(f) not in shown]
        settings = replace(places.project.settings, hosts={})
        project = replace(places.project, settings=settings, links_may_leave=True)
        rendering = render_project(project, Audience.YOU, sources=sources)
        views += (view_of(skill, rendering, preview.paths) for skill in rendering.skills)

    def with_own(view: SkillView) -> SkillView:
        own = [g for g in grants if g.wrapped and real_path(g.wrapped) == real_path(view.source)]
        return replace(view, grants=tuple(own)) if own else view

    return replace(preview, views=tuple(map(with_own, views)), grants=grants)


def _wants_installed(table: Table) -> bool:
    value = table.values.get("installed", False)
    if isinstance(value, bool):
        return value
    raise _invalid(table, "installed", "Use true or false.")


def _require_known_options(table: Table) -> None:
    known = (*OWN_OPTIONS, *KEYS)

    def unknown(key: str) -> Diagnostic:
        message = f"'{key}' is not an option of the plugin"
        hint = f"{did_you_mean(key, known)}The options are: {', '.join(known)}."
        return error("settings.unknown-key", message, table.path, table.line_of(key), hint)

    if problems := [unknown(key) for key in table.values if key not in known]:
        raise SkillOverlayError(*problems)


def _folder(table: Table) -> str:
    value = table.values.get("path", "skills")
    if isinstance(value, str) and stays_inside(value.strip("/")):
        return value.strip("/")
    raise _invalid(table, "path", "Name a folder of the site, such as: skills")


def _invalid(table: Table, key: str, hint: str) -> SkillOverlayError:
    message, line = f"'{key}' cannot be {table.values[key]!r}", table.line_of(key)
    return SkillOverlayError(error("settings.invalid", message, table.path, line, hint))


# PART: The pin, drift and grant of each `X.yaml`, for the index and for the wrapped skill's page.

_KINDS = {PinState.PINNED: "workspace", PinState.UNVERIFIED: "error"}


def grant_of(governed: Governed, paths: Paths) -> GrantView:
    wrapper, borrowed, drift = governed.wrapper, governed.borrowed, governed.drift
    return GrantView(
        wrapper.name,
        wrapper.path,
        borrowed.file if borrowed else None,
        wrapper.pin.short if wrapper.pin else "",
        governed.state,
        _KINDS.get(governed.state, "warning"),
        wrapper.runner.scopes,
        wrapper.runner.tools,
        # Hints name local paths, and a diff may hold personal text.
        governed.diagnostics if paths.is_local else (),
        drift.diff if drift and paths.is_local else "",
        tuple(f"{label} {text}" for label, text in wrapper.decisions),
    )


# PART: Call the core so that it works out only the skills whose files have changed.


def searched(project: Project, memory: Memory, host: str | None = None) -> Project:
    """The project, or the host's part of it, with its skills found.

    A project keeps what it learns of folders, so it is used again only while no path comes or goes.
    """

    def search() -> Project:
        own = project.for_host(host) if host else project
        _ = own.skills and own.remarks
        return own

    # A host's part holds only for the very project that it was taken from.
    return memory.recall(("project", host), (memory.shape, project, host and id(project)), search)


def remembered_rendering(project: Project, memory: Memory, host: str) -> Rendering:
    """What `render_project` gives. All that skills know of each other is worked out anew."""
    require_skills(project)
    own = searched(project, memory, host)
    inputs = key_for(own, host, choose_layers(own, Audience.YOU, None))
    found = ((source, memory.find(("skill", host, source), inputs)) for source in own.skills)
    known = {source: skill for source, skill in found if skill}
    built = dict(known)
    # For a host that gets no skill at all, the project's own are passed, and left out there.
    sources = own.skills or project.skills
    rendering = render_project(own, Audience.YOU, host=host, sources=sources, built=built)
    for source in built.keys() - known.keys():
        skill = built[source]
        memory.keep(("skill", host, source), inputs, skill, skill.file_reads, skill.overlay_reads)
    return rendering


def remembered_survey(places: Places, memory: Memory) -> Survey:
    """What `survey` gives."""

    places = replace(places, assumes_trust=True)

    def planner(skill: InstalledSkill) -> SkillPlan:
        return memory.recall(
            ("plan", skill.file), (skill, places), partial(plan_skill, skill, places)
        )

    return plan_skills(places, (), planner).checked()
