"""Work out the skills that a site shows, from the same settings and plans as the commands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from hatch_skill_overlay.context.settings import (
    HATCH_HOOK_KEYS,
    KEYS,
    PYPROJECT,
    Table,
    read_toml,
    read_values,
    table_at,
)
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, diagnostics_of, unique
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import is_file, real_path
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.decisions import Decision
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.listing import Listing, listings
from hatch_skill_overlay.installed.places import Places, places_seen_from
from hatch_skill_overlay.installed.reach import AgentViews
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.survey import survey_with
from hatch_skill_overlay.mkdocs.view import Paths, SkillView, installed_view, project_view
from hatch_skill_overlay.mkdocs.watching import Cache
from hatch_skill_overlay.overlay.layers import LAYERS_VARIABLE, Layer, layers_from_environment
from hatch_skill_overlay.pins.grant import denied_commands
from hatch_skill_overlay.pins.lint import CheckedWrapper, check_wrapper_files
from hatch_skill_overlay.pins.search import wrapper_files
from hatch_skill_overlay.project.build import skill_cache_key, unpublished_file_test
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
from hatch_skill_overlay.project.well_known import index_files


@dataclass(frozen=True)
class Preview:
    """The skills of a site, and all that there is to report about them."""

    paths: Paths
    views: tuple[SkillView, ...] = ()
    wrappers: tuple[CheckedWrapper, ...] = ()
    denied: Mapping[Path, Sequence[str]] = field(default_factory=dict)
    """For each `X.yaml`, the commands that Claude Code denies its skill now."""
    has_installed: bool = False
    listings: Sequence[Listing] = ()
    """Each agent's list of the installed skills, or else the list that the project's would make."""
    renames: tuple[Decision, ...] = ()
    """The decisions about changed skills that are gone, and so have no page."""
    problems: tuple[Diagnostic, ...] = ()
    """The errors that stopped the planning. Every skill's page shows them."""
    index_only: tuple[Diagnostic, ...] = ()
    log_only: tuple[Diagnostic, ...] = ()
    notices: tuple[str, ...] = ()
    is_left_out: Callable[[Path], bool] | None = None
    """For a built site, whether a skill's file among the site's own pages must stay out."""
    screen: Screen | None = None
    """For a built site, the check of its own pages for personal text."""
    for_installers: Mapping[str, bytes] = field(default_factory=dict)
    """For a built site, the well-known index and the skills' zips, by their paths in the site."""

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        of_skills = (found for view in self.views for found in view.diagnostics)
        return unique([*self.problems, *self.index_only, *of_skills, *self.log_only])


def plan_preview(
    here: Path, options: Table, is_local: bool, last: Preview | None, cache: Cache
) -> Preview:
    """Return the preview of the skills that are seen from the folder `here`.

    An error, such as one in the settings, is not raised: the `last` preview stays and shows it.
    """
    root = find_root(here) or here
    preview = Preview(Paths(root, is_local))
    try:
        problems: list[Diagnostic] = []
        values = read_values(replace(options, label=""), _OPTION_READERS, problems)
        preview = Preview(Paths(root, is_local, values.get("path", "skills")))
        if problems:
            raise SkillOverlayError(*problems)
        settings = replace(options, values={k: v for k, v in options.values.items() if k in KEYS})
        wants_installed = values.get("installed")
        project, places = load_project(root, settings), places_seen_from(here, settings)
        if not is_local:
            layers = choose_layers(project, Audience.PUBLIC)
            preview = replace(preview, screen=screen_for(project, layers, ()))
        is_project, wrappers = False, wrapper_files(places)
        if not (wants_installed and project.is_just_home):
            project = _with_skills_found(project, cache)
            project.program_outputs.clear()
            is_project = bool(project.skills or project.settings.source)
        if is_project or not (wants_installed or wrappers):
            if not project.skills:
                last = None  # The pages of deleted skills must not stay.
            hosts = dict.fromkeys([project.settings.host, *project.settings.hosts])
            renderings = [_render_for_host(project, host, is_local, cache) for host in hosts]
            preview = _with_project_skills(preview, renderings, cache)
            # A served site has personal text, so it offers nothing to install.
            if values.get("well_known", True) and not is_local:
                preview = _with_index(preview, _as_in_wheel(project, settings) or renderings[0])
        # Installed skills are other people's work and hold personal text: no built site has them.
        if wants_installed and is_local:
            preview = _with_installed_skills(preview, places, cache)
        elif is_local:
            offered = [(view.host, view.offered) for view in preview.views if view.merged]
            preview = replace(preview, listings=listings(offered, places))
        return _with_wrappers(preview, wrappers, places) if wrappers else preview
    except (SkillOverlayError, OSError) as problem:
        return replace(last or preview, problems=diagnostics_of(problem, "read"))


def _parse_site_folder(value: object) -> str:
    if not (isinstance(value, str) and stays_inside(value.strip("/"))):
        raise ValueError("Name a folder of the site, such as: skills")
    return value.strip("/")


def _parse_boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("Use true or false.")
    return value


# The project's own settings are checked when it is loaded.
_OPTION_READERS = {
    "path": _parse_site_folder,
    "installed": _parse_boolean,
    "well-known": _parse_boolean,
} | dict.fromkeys(KEYS, str)


def _as_in_wheel(project: Project, options: Table) -> Rendering | None:
    """Render with the settings that Hatch's hook has for a wheel, if these are any different."""
    tables = []
    for name, build in ((PYPROJECT, "tool.hatch.build"), ("hatch.toml", "build")):
        path = project.root / name
        for label in (build, f"{build}.targets.wheel") if is_file(path) else ():
            if hook := table_at(read_toml(path), f"{label}.hooks.skill-overlay", path):
                ours = {k: v for k, v in hook.values.items() if k not in HATCH_HOOK_KEYS}
                tables.append(replace(hook, values=ours))
    settings = load_project(project.root, *tables, options).settings if tables else project.settings
    if settings == project.settings:
        return None
    return render_project(replace(project, settings=settings), Audience.PUBLIC, target="site")


def _with_index(preview: Preview, rendering: Rendering) -> Preview:
    """Return the preview with the files from which installers take the rendering's skills."""
    files, problems = index_files(() if rendering.failed else rendering.skills)
    found = rendering.project.settings.without_ignored([*rendering.diagnostics, *problems])
    return replace(preview, for_installers=files, log_only=(*preview.log_only, *found))


def _with_project_skills(preview: Preview, renderings: list[Rendering], cache: Cache) -> Preview:
    """Return the preview with the skills of these renderings."""
    if not preview.paths.is_local:
        notices = [line for each in renderings for line in each.notices()]
        if Layer.PERSONAL in (layers_from_environment() or ()):
            notices += [f"A built site never has personal text, whatever {LAYERS_VARIABLE} says."]
        preview = replace(
            preview,
            notices=tuple(dict.fromkeys(notices)),
            is_left_out=unpublished_file_test(renderings[0]),
            screen=renderings[0].screen,
        )
    views = _project_views(renderings, preview.paths, cache)
    problems = tuple(found for each in renderings for found in each.diagnostics)
    return replace(preview, views=tuple(views), log_only=problems)


def _with_skills_found(project: Project, cache: Cache, host: str | None = None) -> Project:
    """Return the project, or one host's part of it, with the search for its skills done.

    A project keeps what it learns of folders, so it is used again only while no path comes or goes.
    """

    def search() -> Project:
        part = project.for_host(host) if host else project
        _ = part.skills and (part.remarks, part.kits)  # The cache has to see what these read.
        return part

    # A host's part holds only for the very project that it was taken from.
    inputs = cache.tree_version, project, host and id(project)
    return cache.get_or_make(("project", host), inputs, search)


def _render_for_host(project: Project, host: str, is_local: bool, cache: Cache) -> Rendering:
    """Return the project's rendering. A served site takes the unchanged skills from the cache."""
    if not is_local:
        return render_project(project, Audience.PUBLIC, host=host, target="site")
    require_skills(project)
    part = _with_skills_found(project, cache, host)
    inputs = skill_cache_key(part, host, choose_layers(part, Audience.YOU, None))
    cached = {source: cache.get(("skill", host, source), inputs) for source in part.skills}
    built = {source: skill for source, skill in cached.items() if skill}
    # For a host that gets no skill at all, the project's own are passed, and left out there.
    sources = part.skills or project.skills
    rendering = render_project(part, Audience.YOU, host=host, sources=sources, built=built)
    for source, skill in built.items():
        if not cached.get(source):
            cache.put(("skill", host, source), inputs, skill, skill.file_reads, skill.overlay_reads)
    return rendering


def _project_views(
    renderings: Sequence[Rendering], paths: Paths, cache: Cache
) -> Iterator[SkillView]:
    """Yield the page data of each skill for each host, from the cache where possible."""
    labels = {each.host: {skill.label for skill in each.skills} for each in renderings}
    for rendering in renderings:
        top = rendering.tree and rendering.tree.top
        project = rendering.project
        shared_inputs = paths, top, project.lookup, project.settings, rendering.layers
        for skill in rendering.skills:
            hosts = {host: skill.label in labels[host] for host in labels}
            key, inputs = ("view", rendering.host, skill.source), (skill, [*hosts.items()])
            make = partial(project_view, skill, rendering, paths, hosts)
            yield cache.get_or_make(key, (inputs, shared_inputs), make)


def _with_installed_skills(preview: Preview, places: Places, cache: Cache) -> Preview:
    """Return the preview with the user's installed skills, as `apply` would write them."""
    # One object stands for equal places, which spares comparing them for each skill.
    version = cache.get_or_make("places", places, object)
    trusted = replace(
        places,
        assumes_trust=True,
        memory=lambda key, inputs, make: cache.get_or_make(key, (version, inputs), make),
    )

    def cached_plan(skill: InstalledSkill) -> SkillPlan:
        return trusted.remembered(("plan", skill.file), skill, partial(plan_skill, skill, trusted))

    def view_of(plan: SkillPlan) -> SkillView:
        file = plan.skill.file
        problems = tuple(found for found in survey.general if found.path == file)
        arrival = arrivals.cache_key(plan.skill), [each.get(file) for each in cuts]
        return trusted.remembered(
            ("view", file),
            (plan, arrival, preview.paths, problems),
            lambda: installed_view(arrivals.checked(plan), places, preview.paths, problems),
        )

    survey = survey_with(trusted, (), cached_plan).with_idle_hooks()
    arrivals = Arrivals(survey.arrivals.installed, trusted, survey.plans)
    cuts = [{each.path: each.sent for each in listing.cut} for listing in arrivals.listings]
    views = list(map(view_of, survey.plans))
    sources = {view.source for view in views}
    return replace(
        preview,
        views=(*preview.views, *views),
        index_only=tuple(found for found in survey.general if found.path not in sources),
        renames=survey.renames,
        has_installed=True,
        listings=arrivals.listings,
    )


def _with_wrappers(preview: Preview, files: Sequence[Path], places: Places) -> Preview:
    """Return the preview with these wrapper files, and if local the skills that they wrap.

    Their problems stay off the log: `check` holds the pins, and a site needs no registry.
    """
    wrappers, views = tuple(check_wrapper_files(files, places)), list(preview.views)
    by_skill: dict[Path, list[CheckedWrapper]] = {}
    vendored, denied = {}, {}
    for governed in wrappers:
        if borrowed := governed.borrowed:
            by_skill.setdefault(real_path(borrowed.file), []).append(governed)
            if not (borrowed.plan or governed.has_secret):
                vendored[real_path(borrowed.file)] = borrowed.file
    # A borrowed skill is somebody else's work, so it gets a page only on the user's computer.
    if preview.paths.is_local:
        installed = find_installed(places)
        agents = AgentViews(installed, places)
        for each in (each for each in wrappers if each.wrapper.denied):
            plans = (SkillPlan(s, reaches=agents.of(s)) for s in installed if each.covers([s]))
            denied[each.wrapper.path] = [c for plan in plans for c in denied_commands(plan)]
        shown = {real_path(view.source) for view in views}
        sources = [skill_at(file) for real, file in vendored.items() if real not in shown]
        settings = replace(places.project.settings, hosts={})
        project = replace(places.project, settings=settings, links_may_leave=True)
        rendering = render_project(project, Audience.YOU, sources=sources)
        borrowed_views = (project_view(s, rendering, preview.paths, {}) for s in rendering.skills)
        views += (replace(view, standing=None) for view in borrowed_views)
    for index, view in enumerate(views):
        if own := by_skill.get(real_path(view.source)):
            views[index] = replace(view, wrappers=tuple(own))
    return replace(preview, views=tuple(views), wrappers=wrappers, denied=denied)
