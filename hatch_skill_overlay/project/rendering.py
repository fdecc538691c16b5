"""Render a project: every finished skill, in memory. Builds, checks and previews start here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from pathlib import Path
from posixpath import normpath
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, PROJECT_FOLDERS, host_named
from hatch_skill_overlay.context.plugins import plugin_folders
from hatch_skill_overlay.context.skill_files import (
    EVERY_TEMPLATE,
    SkillSource,
    SourceTotal,
    setting_line,
)
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    MissingSkillsError,
    SkillOverlayError,
    error,
    has_errors,
    note,
    short_path,
    some_of,
    unique,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import is_portable, name_from_root, pattern_for
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.comments import PLACEHOLDER, PREFIX
from hatch_skill_overlay.document.frontmatter import Flaw
from hatch_skill_overlay.document.hosts import unfilled_variables
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import read_searchable
from hatch_skill_overlay.document.validate import check_upload, rate_for_host
from hatch_skill_overlay.overlay.anchors import AnchorSearch, unmatched_anchor_warnings
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.project.contents import Publication, Target
from hatch_skill_overlay.project.finder import first_named, require_named, source_setting_for
from hatch_skill_overlay.project.links import (
    LinkTest,
    Tree,
    TreeBuilder,
    check_links,
    flat_layout_link_test,
    may_be_linked_in,
    works_in_place,
)
from hatch_skill_overlay.project.outputs import OutputFile, at_source_lines
from hatch_skill_overlay.project.project import Audience, Project, choose_layers
from hatch_skill_overlay.project.skills import (
    BuiltSkill,
    InstallersOverlays,
    RenderBase,
    build_skill,
    render_base,
    skill_name_of,
)
from hatch_skill_overlay.project.templates import Renderer

if TYPE_CHECKING:
    from hatch_skill_overlay.project.personal import Screen


class Placement(Enum):
    """How the skills will lie, which decides the links that work and the names that collide."""

    BY_LAYOUT = auto()
    """In a folder or a wheel, as the `layout` setting says."""
    IN_PLACE = auto()
    """Each beside its template. Plain skills are left as they are."""
    SEPARATE = auto()
    """Each on its own, as a zip."""
    INSTALLED = auto()
    """In an agent's folder, where the install judges which names collide."""


class SkillSummary(NamedTuple):
    """All that a build reports about a skill. Unlike the skill, a summary can be cached."""

    label: str
    frontmatter_name: str
    holds_personal_text: bool
    personal_overlays: Sequence[str]
    notices: Sequence[str]
    """A line for each thing that an overlay newly allows, and for each overridden section."""
    diagnostics: tuple[Diagnostic, ...]
    anchor_searches: Sequence[AnchorSearch]

    @classmethod
    def of(cls, skill: BuiltSkill, root: Path) -> SkillSummary:
        """Summarize a built skill, with paths shown relative to `root`."""
        notices = [
            f"{skill.label}: {short_path(effect.overlay.path, root)}:{effect.line} {words}"
            for effect, words in skill.widenings
        ]
        used = set()
        if merged := skill.merged:
            notices += (f"{skill.label}: {each.describe(root)}" for each in merged.overrides)
            used = {span.path for span in merged.spans} | {e.overlay.path for e in merged.effects}
        personal = (each.path for each in skill.overlays if each.layer is Layer.PERSONAL)
        return cls(
            skill.label,
            skill.frontmatter.text("name") or skill.name,
            bool(merged and merged.is_personal),
            [short_path(path, root) for path in personal if path in used],
            notices,
            skill.diagnostics,
            skill.anchor_searches,
        )


@dataclass(frozen=True)
class Rendering:
    """A project's finished skills for one host, in memory."""

    project: Project
    host: str
    layers: LayerChoice
    skills: tuple[BuiltSkill, ...]
    remarks: tuple[Diagnostic, ...]
    """The diagnostics that belong to no one skill."""
    tree: Tree | None
    """`None` unless the output keeps the source's tree."""
    publication: Publication | None
    unchanged: Mapping[SkillSource, SkillSummary]
    """The skills that were skipped, since the output folder already has them."""
    screen: Screen | None = None
    """For an output that others may get: the search for personal text in its other files."""
    has_personal_files: bool = False
    has_screen_findings: bool = False

    @cached_property
    def summaries(self) -> list[SkillSummary]:
        """A summary of each skill, whether it was built or unchanged."""
        found = {skill.source: SkillSummary.of(skill, self.project.root) for skill in self.skills}
        order = self.project.skills if self.unchanged else found
        return [found.get(source) or self.unchanged[source] for source in order]

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        of_skills = (each for summary in self.summaries for each in summary.diagnostics)
        return unique([*of_skills, *self.remarks])

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)

    @property
    def holds_personal_text(self) -> bool:
        return self.has_personal_files or any(each.holds_personal_text for each in self.summaries)

    @property
    def inputs(self) -> list[Path]:
        """Every file that the output is made of, except the overlays."""
        of_skills = [path for skill in self.skills for path in skill.inputs]
        return [*of_skills, *(self.tree.inputs if self.tree else ())]

    def place_of(self, skill: BuiltSkill) -> str:
        """Return the path of the skill's folder in the output."""
        return name_from_root(skill.folder, self.tree.top) if self.tree else skill.name

    def outputs(self) -> dict[str, tuple[str, OutputFile]]:
        """Return each file by its path in the output, with the label of its skill, if any."""
        files = {file.path: ("", file) for file in self.tree.shared} if self.tree else {}
        # If a skill and a skill inside it have the same file, the inner one wins.
        for skill in sorted(self.skills, key=lambda s: len(s.folder.parts) if self.tree else 0):
            place = self.place_of(skill)
            files |= {normpath(f"{place}/{file.path}"): (skill.label, file) for file in skill.files}
        return files

    def notices(self) -> list[str]:
        """Return the lines that tell the user what the overlays changed in the skills."""
        return notices_of(self.summaries)

    def upload_warnings(self) -> Iterator[Diagnostic]:
        """Warn of each rule of claude.ai and the Skills API that a skill breaks."""
        for skill in self.skills:
            sizes = {file.path: file.size for file in skill.files}
            yield from at_source_lines(check_upload(skill.frontmatter, sizes), skill.base)


def render_project(
    project: Project,
    audience: Audience,
    *,
    host: str | None = None,
    names: Collection[str] = (),
    layers: LayerChoice | None = None,
    sources: Sequence[SkillSource] | None = None,
    form: Placement = Placement.BY_LAYOUT,
    target: Target | None = None,
    is_screened: bool = False,
    installer: InstallersOverlays | None = None,
    render: RenderBase = render_base,
    built: dict[SkillSource, BuiltSkill] | None = None,
    unchanged: Mapping[SkillSource, SkillSummary] | None = None,
) -> Rendering:
    """Render `sources`, by default all the project's skills, or only those of them in `names`.

    With a `target`, the output is to be published, so what Hatch or git leave out stays out. Such
    an output, or one that `is_screened`, is searched for personal text.

    The last three arguments are for caches. `render` gives a skill's base. `built` holds skills
    that need no building again, and receives the others. Skills in `unchanged` are skipped.
    """
    sources = require_skills(project) if sources is None else sources
    host, unchanged = host or project.settings.host, unchanged or {}
    is_whole = bool(sources) and not names and tuple(sources) == project.skills
    if names:
        name_of = partial(skill_name_of, renderer=Renderer(project, host))
        sources = require_named(names, [sources, project.found.nested], name_of)
    project = project.for_host(host, keep_excluded=target == "sdist")
    excluded = project.excluded_by_host or ()
    sources = project.skills if is_whole else [s for s in sources if s.file not in excluded]
    remarks = [*project.settings_remarks, *project.host_warnings(host)]
    remarks += project.remarks if is_whole else ()
    publication, neighbours = None, project.skills
    if target and sources:
        publication, neighbours = _published_skills(project, target, sources, remarks)
        sources = neighbours
    if form is Placement.IN_PLACE:
        sources = [source for source in sources if source.is_template]
        is_whole &= len(sources) == len(project.skills)

    renderer = Renderer(project, host, total=SourceTotal(project.root, project.is_foreign))
    layers = choose_layers(project, audience, layers)
    are_own = {*neighbours, *project.found.nested}.issuperset(sources)
    keeps_tree = are_own and form is Placement.BY_LAYOUT and project.keeps_tree
    # Where the tree starts, and what it holds, depends on all skills.
    needed = dict.fromkeys([*sources, *(neighbours if keeps_tree else ())])
    built = {} if built is None else built
    for source in needed:
        if source not in built and source not in unchanged:
            built[source] = build_skill(source, renderer, layers, publication, render, installer)
    skills = tuple(built[source] for source in sources if source not in unchanged)

    if is_whole:
        searched: list[BuiltSkill | SkillSummary] = [*skills, *unchanged.values()]
        remarks += unmatched_anchor_warnings(
            each for skill in searched for each in skill.anchor_searches
        )
    tree = None
    if keeps_tree:
        tree = TreeBuilder([built[source] for source in needed], renderer, publication).build()
        remarks += (each for each in tree.diagnostics if is_whole or each.is_error)
    if publication:
        partials = {path for skill in skills for path in skill.partials}
        remarks += publication.needed_notes(p for p in partials if not project.packaged_kit_of(p))
    rendering = Rendering(
        project, host, layers, skills, tuple(remarks), tree, publication, unchanged
    )
    rendering = _with_link_and_name_checks(rendering, form, neighbours)
    if target or is_screened:
        rendering = _screened_for_personal_text(rendering)
    return _ready_to_report(rendering, suggests_settings=are_own)


def notices_of(summaries: Sequence[SkillSummary]) -> list[str]:
    """Return a line for each personal overlay that went in, and then the skills' own notices."""
    users: dict[str, set[str]] = {}
    for summary in summaries:
        for path in summary.personal_overlays:
            users.setdefault(path, set()).add(summary.label)
    lines = [f"{some_of(each, 3)}: holds personal text from {path}" for path, each in users.items()]
    return list(dict.fromkeys([*lines, *(line for each in summaries for line in each.notices)]))


def require_skills(project: Project) -> tuple[SkillSource, ...]:
    """Return the project's skills, or raise if it has none."""
    if project.skills:
        return project.skills
    folder = project.source if project.settings.source else project.root
    message = "there is no SKILL.md.tmpl or SKILL.md in this folder or its subfolders"
    hint = "Start a skill with 'skill-overlay new NAME', "
    hint += "or name its folder in the 'source' setting."
    if not reader.exists(folder):
        message = "the source folder does not exist"
    if project.elsewhere:
        line = source_setting_for(project.elsewhere, (), project.root)
        hint = f"To include the skills in other folders, set: {line}"
    elif project.found.excluded:
        message, hint = "every skill below this folder is excluded", "Narrow the 'exclude' setting."
    raise MissingSkillsError(error("source.empty", message, folder, hint=hint))


def skills_called(
    name: str, sources: Sequence[SkillSource], renderer: Renderer
) -> list[SkillSource]:
    """Return the skills with this name. If none has it, look among the skills inside others."""
    groups = [sources, renderer.project.found.nested]
    return first_named([name], groups, partial(skill_name_of, renderer=renderer))[name]


def installed_file_test(project: Project) -> Callable[[Path], bool]:
    """Return a test for files that lie where agents and installers keep skills."""
    home, root = project.home, project.root
    folders = [*home.skills_folders, *plugin_folders(home), home.workbuddy, home.store]
    # A team may keep its own skills in an agent's folder, and then says so in the settings.
    if not project.settings.source:
        folders += (root.parent / name for name in PROJECT_FOLDERS)
    # A skills folder that is a link to a project does not make that project's skills installed.
    places = {*folders, *(real_path(each.parent) / each.name for each in folders)}
    # Nor are the skills of a project installed that is developed below one of these folders.
    places -= set(real_path(root).parents)
    return lambda path: any(not places.isdisjoint(p.parents) for p in (path, real_path(path)))


def installed_left_out_notes(paths: Collection[Path], root: Path) -> Iterator[Diagnostic]:
    """Yield a note that these installed skills or files are left out of a built site."""
    if paths:
        names = some_of({short_path(path, root) for path in paths})
        hint = "'mkdocs serve' still shows them. To publish a skill, move it into a project."
        message = f"these skills are not published, as you installed them from elsewhere: {names}"
        yield note("publish.left-out", message, hint=hint)


def screen_for(project: Project, layers: LayerChoice, skills: Sequence[BuiltSkill]) -> Screen:
    """Return the search for personal text in an output of these skills."""
    from hatch_skill_overlay.project.personal import Screen

    teams = {o.path for skill in skills for o in skill.overlays if o.layer is Layer.WORKSPACE}
    teams |= {f.source for skill in skills for f in skill.files if f.layer is Layer.WORKSPACE}
    skill_files = {skill.source.file for skill in skills}
    return Screen(project, Layer.PERSONAL not in layers, skill_files, teams)


def has_foreign_output(source: SkillSource) -> bool:
    """Return whether another tool seems to have made a `SKILL.md` from this template."""
    finished = read_searchable(source.folder / SKILL_FILE)
    if not (source.is_template and finished) or PREFIX in finished:
        return False
    return not PLACEHOLDER.search(read_searchable(source.file))


def _published_skills(
    project: Project, target: Target, sources: Sequence[SkillSource], remarks: list[Diagnostic]
) -> tuple[Publication, tuple[SkillSource, ...]]:
    """Return the target's rules and the skills that they allow. Add notes to `remarks`."""
    publication = Publication.for_target(project, target)
    if target == "site":
        is_installed = installed_file_test(project)
        installed = [source.folder for source in sources if is_installed(source.file)]
        remarks += installed_left_out_notes(installed, project.root)
        sources = [source for source in sources if source.folder not in installed]
    kept = tuple(source for source in sources if not publication.withholds(source.file))
    if not kept and target == "sdist":
        # The wheel is built from the sdist, so the sdist needs what the wheel is to hold.
        return _published_skills(project, "wheel", sources, remarks)
    withheld = [source.folder for source in sources if source not in kept]
    notes = list(publication.withheld_notes(withheld, project.root))
    if withheld and not kept:
        raise SkillOverlayError(*(replace(each, severity="error") for each in notes))
    remarks += notes
    around_kept = {folder for source in kept for folder in source.file.parents}
    return replace(publication, withheld_skills=frozenset(withheld) - around_kept), kept


def _with_link_and_name_checks(
    rendering: Rendering, form: Placement, neighbours: Sequence[SkillSource]
) -> Rendering:
    """Add the checks that need all skills: of their links, and of their names."""
    project, tree, publication = rendering.project, rendering.tree, rendering.publication
    host = rendering.host
    works: LinkTest = works_in_place
    if form is not Placement.IN_PLACE:
        works = tree.has if tree else flat_layout_link_test(rendering.skills, neighbours, project)

    def source_layout_takes(path: Path) -> bool:
        if form is not Placement.BY_LAYOUT or tree or not may_be_linked_in(path, project):
            return False
        return not (publication and publication.withholds(path))

    duplicates = {} if form is Placement.INSTALLED else _duplicate_names(rendering, form)
    skills = []
    for skill in rendering.skills:
        links = check_links(skill, works, source_layout_takes)
        found = (*skill.diagnostics, *links, *duplicates.get(skill.source, ()))
        if form is not Placement.INSTALLED:  # An install has these checks for every kind of source.
            found += (*_check_portable(skill.files, skill.name), *_check_variables(skill, host))
        skills.append(replace(skill, diagnostics=found))
    remarks = (*rendering.remarks, *_check_portable(tree.shared if tree else ()))
    return replace(rendering, skills=tuple(skills), remarks=remarks)


def _check_portable(files: Iterable[OutputFile], folder: str = "") -> Iterator[Diagnostic]:
    """Warn of each file of the output that some system cannot hold."""
    for file in files:
        if not is_portable(name := f"{folder}/{file.path}".lstrip("/")):
            message = (
                f"'install' will skip this file, because Windows does not allow the name {name!r}"
            )
            yield warning("file.unloadable", message, file.source, hint="Rename it.")


def _check_variables(skill: BuiltSkill, host: str) -> Iterator[Diagnostic]:
    """Warn of the first use of each of Claude Code's variables in a skill for another agent."""
    if skill.merged and host in BY_HOST and host != CLAUDE:
        uses = reversed(list(unfilled_variables(skill.merged.text, host)))
        for name, number in {name: number for number, name in uses}.items():
            line = skill.with_origin(skill.merged.line(number))
            message = f"{name} is a variable of Claude Code, and {host} might not fill it in"
            hint = f"Give the variable a value for {host} in that agent's 'replace' setting."
            yield warning("host.variable", message, line.path, line.number, hint)


def _duplicate_names(
    rendering: Rendering, form: Placement
) -> dict[SkillSource, Iterable[Diagnostic]]:
    """Return the diagnostics of each skill whose folder or name an earlier skill has too."""
    project, host = rendering.project, host_named(rendering.host)
    keeps_plugins_apart = form is Placement.IN_PLACE or project.keeps_tree
    by_folder: dict[object, BuiltSkill] = {}
    by_name: dict[object, BuiltSkill] = {}
    found: dict[SkillSource, Iterable[Diagnostic]] = {}
    for skill in rendering.skills:
        plugin = skill.source.plugin if keeps_plugins_apart else None
        name = skill.frontmatter.text("name") or skill.name
        same_folder = by_folder.setdefault((plugin, skill.name.casefold()), skill)
        same_name = by_name.setdefault((plugin, name), skill)
        if same_folder is not skill:
            found[skill.source] = [_duplicate_name_error(skill, same_folder, skill.name, project)]
        elif same_name is not skill:
            duplicate = _duplicate_name_error(skill, same_name, name, project)
            found[skill.source] = rate_for_host(duplicate, Flaw.NAME_TWICE, host)
    return found


def _duplicate_name_error(
    skill: BuiltSkill, other: BuiltSkill, name: str, project: Project
) -> Diagnostic:
    path, line = skill.base.origin(skill.frontmatter.key_lines.get("name", 1))
    message = (
        f"{short_path(other.source.file, project.root)} has the same name as this skill, '{name}'"
    )
    patterns = [*project.settings.exclude, pattern_for(skill.folder, project.root)]
    setting = setting_line("exclude", patterns)
    hint = f"Rename one skill and its folder, or skip this skill with the setting {setting}"
    if skill.source.plugin != other.source.plugin:
        hint = 'They belong to different plugins. To keep those apart, set: layout = "source"'
    return error("name.duplicate", message, path, line, hint)


def _screened_for_personal_text(rendering: Rendering) -> Rendering:
    """Return the rendering without files of personal text, or with an error for such a file."""
    skills, tree = rendering.skills, rendering.tree
    screen = screen_for(rendering.project, rendering.layers, skills)
    files = [*(file for skill in skills for file in skill.files), *(tree.shared if tree else ())]
    copies = {file.source for file in files if not file.rendered} - set(screen.skill_files)
    needed = set(rendering.inputs) - copies | {path for skill in skills for path in skill.partials}
    result = screen.judge(rendering.inputs, needed, sorted(screen.team_overlays))
    screen.judge_commands(result)

    def remaining(files: Sequence[OutputFile]) -> tuple[OutputFile, ...]:
        return tuple(file for file in files if file.source not in result.left_out)

    if tree:
        inputs = tuple(path for path in tree.inputs if path not in result.left_out)
        tree = tree._replace(shared=remaining(tree.shared), inputs=inputs)
    return replace(
        rendering,
        skills=tuple(replace(skill, files=remaining(skill.files)) for skill in skills),
        tree=tree,
        remarks=(*rendering.remarks, *result.diagnostics),
        screen=screen,
        has_personal_files=result.holds_personal_text,
        has_screen_findings=bool(result.diagnostics),
    )


def _ready_to_report(rendering: Rendering, suggests_settings: bool) -> Rendering:
    """Apply the `ignore` setting. If errors remain, name the settings that would avoid them."""
    without_ignored = rendering.project.settings.without_ignored
    skills = tuple(replace(s, diagnostics=without_ignored(s.diagnostics)) for s in rendering.skills)
    rendering = replace(rendering, skills=skills, remarks=without_ignored(rendering.remarks))
    if suggests_settings and rendering.failed:
        return replace(rendering, remarks=(*rendering.remarks, *_suggest_settings(rendering)))
    return rendering


def _suggest_settings(rendering: Rendering) -> Iterator[Diagnostic]:
    """Yield a note on `copy` if templates may be another tool's, and on `exclude` for skills."""
    project, skills = rendering.project, rendering.skills
    settings, root = project.settings, project.root
    shared = rendering.tree.shared if rendering.tree else ()
    unrendered = [skill.source for skill in skills if skill.base.is_unreadable]
    foreign = [source.file for source in unrendered if has_foreign_output(source)]
    files = (*shared, *(file for skill in skills for file in skill.files))
    failed = [*foreign, *(f.source for f in files if f.rendered and f.rendered.is_unreadable)]
    # A template inside another skill may be a skeleton that the outer skill fills in.
    folders = {skill.folder for skill in skills}
    failed += (s.file for s in unrendered if s.is_template and folders & set(s.folder.parents))
    if failed:
        patterns = [pattern_for(path, root) for path in failed]
        if len(foreign) * 2 >= sum(source.is_template for source in project.skills):
            patterns = list(EVERY_TEMPLATE)
        line = setting_line("copy", [*settings.copy, *patterns])
        message = "the templates that failed may be meant for another tool"
        yield note(
            "template.foreign",
            message,
            hint=f"To copy them without rendering, add this to the project's settings: {line}",
        )
    broken = [pattern_for(s.folder, root) for s in skills if s.folder != root and _is_broken(s)]
    if 0 < len(broken) < len(project.skills):
        line = setting_line("exclude", [*settings.exclude, *broken])
        message = "you can build the other skills if you exclude the ones that have errors"
        yield note("source.excludable", message, hint=f"To exclude them, set: {line}")


def _is_broken(skill: BuiltSkill) -> bool:
    """Return whether a plain skill has an error in its own files, rather than in an overlay."""
    # The errors of a template, or of a skill that two plugins have, come with better advice.
    if skill.source.is_template or skill.source.has_namesake:
        return False
    own_files = {file.source for file in skill.files if not file.rendered} | {skill.source.file}
    return has_errors(each for each in skill.diagnostics if each.path in own_files)
