"""Render a project: every finished skill, in memory. Checks, previews and writes start here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from posixpath import normpath
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS, host_named
from hatch_skill_overlay.context.plugins import plugin_folders
from hatch_skill_overlay.context.skill_files import SkillSource, setting_line
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    note,
    short_path,
    some_of,
    unique,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import name_from_root, pattern_for
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.names import unknown_skill
from hatch_skill_overlay.document.validate import judged_for_host
from hatch_skill_overlay.overlay.anchors import AnchorSearch, found_nowhere
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.project import links as links
from hatch_skill_overlay.project.finder import source_line
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.personal import Screen, Screened
from hatch_skill_overlay.project.project import Audience, Project, choose_layers
from hatch_skill_overlay.project.skills import (
    BuiltSkill,
    InstallersOverlays,
    Render,
    build_skill,
    name_of,
    render_base,
)
from hatch_skill_overlay.project.templates import Renderer

if TYPE_CHECKING:
    from hatch_skill_overlay.project.publishing import Publication, Target
    from hatch_skill_overlay.project.tree import Tree


class Placement(Enum):
    """How the skills will lie, which decides the links that work and the names that collide."""

    BY_LAYOUT = auto()
    """In a folder or a wheel, as the `layout` setting says."""
    IN_PLACE = auto()
    SEPARATE = auto()
    """Each on its own, as a zip or installed."""


class Summary(NamedTuple):
    """All that a build reports of a skill."""

    name: str
    """`PLUGIN:NAME`, if the name alone is ambiguous."""
    own_name: str
    """The name in its frontmatter."""
    holds_personal_text: bool
    notices: Sequence[str]
    """What a build must say: what an overlay allows, and what was overridden."""
    diagnostics: tuple[Diagnostic, ...]
    searches: Sequence[AnchorSearch] = ()
    personal: Sequence[str] = ()
    """The personal overlays that have a part in it."""


def notices_of(summaries: Sequence[Summary]) -> list[str]:
    """A line for each personal overlay that went in, and then the skills' own notices."""
    skills: dict[str, set[str]] = {}
    for summary in summaries:
        for path in summary.personal:
            skills.setdefault(path, set()).add(summary.name)
    lines = [f"{some_of(own, 3)}: holds personal text from {path}" for path, own in skills.items()]
    return list(dict.fromkeys([*lines, *(line for each in summaries for line in each.notices)]))


@dataclass(frozen=True)
class Rendering:
    """A project's finished skills for one host, in memory."""

    project: Project
    host: str
    layers: LayerChoice
    skills: tuple[BuiltSkill, ...]
    remarks: tuple[Diagnostic, ...] = ()
    """What belongs to no one skill."""
    tree: Tree | None = None
    """`None` unless the output keeps the source's tree."""
    publication: Publication | None = None
    screen: Screen | None = None
    """For an output that may be passed on: what its other files have to go through too."""
    has_personal_files: bool = False

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        own = (each for skill in self.skills for each in skill.diagnostics)
        return unique([*own, *self.remarks])

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)

    @property
    def holds_personal_text(self) -> bool:
        return self.has_personal_files or bool(self.personal_skills)

    def overlay_paths(self, layer: Layer) -> list[Path]:
        """The overlays of this layer that went into any skill."""
        overlays = (each for skill in self.skills for each in skill.overlays)
        return list(dict.fromkeys(each.path for each in overlays if each.layer is layer))

    @property
    def personal_skills(self) -> list[BuiltSkill]:
        """The skills that a personal overlay went into."""
        return [skill for skill in self.skills if self.summary_of(skill).holds_personal_text]

    @property
    def inputs(self) -> list[Path]:
        """Every file that the output is made of, except the overlays."""
        own = [path for skill in self.skills for path in skill.inputs]
        return [*own, *(self.tree.inputs if self.tree else ())]

    def place_of(self, skill: BuiltSkill) -> str:
        """The skill's folder, from the output's own."""
        return name_from_root(skill.folder, self.tree.top) if self.tree else skill.name

    def outputs(self) -> dict[str, tuple[str, OutputFile]]:
        """Each file by its path in the output, with its skill's label, or none if it is shared."""
        files = {file.path: ("", file) for file in self.tree.shared} if self.tree else {}
        # Of two skills that have the same file, the inner one has the last word.
        for skill in sorted(
            self.skills, key=lambda skill: len(skill.folder.parts) if self.tree else 0
        ):
            place = self.place_of(skill)
            files |= {normpath(f"{place}/{file.path}"): (skill.label, file) for file in skill.files}
        return files

    def notices(self) -> list[str]:
        return notices_of(list(map(self.summary_of, self.skills)))

    def summary_of(self, skill: BuiltSkill) -> Summary:
        root, merged = self.project.root, skill.merged
        is_personal = bool(merged and merged.is_personal)
        used = {span.path for span in merged.spans} if merged else set()
        used.update(effect.overlay.path for effect in (merged.effects if merged else ()))
        own = (each for each in skill.overlays if each.layer is Layer.PERSONAL)
        personal = [short_path(each.path, root) for each in own if each.path in used]
        notices = [
            f"{skill.label}: {short_path(effect.overlay.path, root)}:{effect.line} {words}"
            for effect, words in skill.widenings
        ]
        notices += (
            [f"{skill.label}: {o.describe(root)}" for o in merged.overrides] if merged else []
        )
        own_name = skill.frontmatter.text("name") or skill.name
        return Summary(
            skill.label, own_name, is_personal, notices, skill.diagnostics, skill.searches, personal
        )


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
    render: Render = render_base,
    installer: InstallersOverlays | None = None,
    built: dict[SkillSource, BuiltSkill] | None = None,
) -> Rendering:
    """Render `sources`, by default all the project's skills, or only those of them in `names`.

    With a `target`, the output is to be published, and what Hatch or git leave out stays out.
    `built` has the skills that need no building again, and gets the others.
    """
    if sources is None:
        sources = require_skills(project)
    is_whole = bool(sources) and not names and tuple(sources) == project.skills
    host = host or project.settings.host
    if names and project.settings.hosts:
        sources, names = skills_named(names, sources, Renderer(project, host)), ()
    project = project.for_host(host, is_for_others_too=target == "sdist")
    if project.not_for_host:
        sources = (
            project.skills
            if is_whole
            else [s for s in sources if s.file not in project.not_for_host]
        )
    remarks = [
        *project.unheeded,
        *project.host_warnings(host),
        *(project.remarks if is_whole else ()),
    ]
    publication, neighbours = None, project.skills
    if target and sources:
        publication, sources = _published(project, target, sources, remarks)
        neighbours = tuple(sources)
    layers = choose_layers(project, audience, layers)
    renderer = Renderer(project, host)
    chosen = skills_named(names, sources, renderer) if names else list(sources)
    wanted = set(chosen)
    by_layout = form is Placement.BY_LAYOUT
    is_own = wanted <= {*neighbours, *project.found.nested}
    keeps_tree = by_layout and is_own and project.settings.layout == "source"
    if keeps_tree:
        # Where the tree starts, and what it holds, depends on all skills.
        chosen += (source for source in neighbours if source not in wanted)
    built = {} if built is None else built
    new = [source for source in chosen if source not in built]
    templates = (each.file for each in new if each.is_template and project.contains(each.file))
    renderer.expect(list(templates))
    built |= {
        source: build_skill(source, renderer, layers, publication, render, installer)
        for source in new
    }
    skills = [built[source] for source in chosen]
    if is_whole:
        searches = (each for skill in skills for each in skill.searches)
        remarks += project.settings.without_ignored(found_nowhere(searches))
    tree = None
    if keeps_tree:
        from hatch_skill_overlay.project.tree import plan_tree

        tree = plan_tree(skills, renderer, publication)
    skills = [skill for skill in skills if skill.source in wanted]
    works = (
        links.in_place
        if form is Placement.IN_PLACE
        else links.in_flat_layout(skills, neighbours, project)
    )
    skills = [
        links.with_link_warnings(
            skill, tree.has if tree else works, project, by_layout and not tree, publication
        )
        for skill in skills
    ]
    skills = list(_with_duplicates(skills, renderer, form))
    if tree:
        remarks += (each for each in tree.diagnostics if is_whole or each.is_error)
    if is_own and has_errors([*remarks, *(each for s in skills for each in s.diagnostics)]):
        from hatch_skill_overlay.project.ways_out import ways_out

        found = ways_out(skills, tree.shared if tree else (), project)
        remarks += project.settings.without_ignored(found)
    rendering = Rendering(
        project, renderer.host, layers, tuple(skills), tuple(remarks), tree, publication
    )
    return screened(rendering) if target or form is Placement.IN_PLACE else rendering


def screened(rendering: Rendering) -> Rendering:
    """The rendering without personal text from among the project's files, or with an error."""

    screen = screen_for(rendering.project, rendering.layers, rendering.skills)
    skills, tree, found = without_personal_files(screen, rendering.skills, rendering.tree)
    return replace(
        rendering,
        skills=skills,
        tree=tree,
        remarks=(*rendering.remarks, *found.diagnostics),
        screen=screen,
        has_personal_files=found.holds_personal_text,
    )


def require_skills(project: Project) -> tuple[SkillSource, ...]:
    if project.skills:
        return project.skills
    folder = project.source if project.settings.source else project.root
    message = "there is no SKILL.md.tmpl or SKILL.md below this folder"
    if not reader.exists(folder):
        message = "the source folder does not exist"
    hint = (
        "Start a skill with 'skill-overlay new NAME', or name its folder in the 'source' setting."
    )
    if others := project.elsewhere:
        hint = (
            f"To take the skills that lie elsewhere, set: {source_line(others, (), project.root)}"
        )
    elif project.found.excluded:
        message, hint = "no skill below this folder is left", "Narrow the 'exclude' setting."
    raise SkillOverlayError(error("source.empty", message, folder, hint=hint))


def _published(
    project: Project, target: Target, sources: Sequence[SkillSource], remarks: list[Diagnostic]
) -> tuple[Publication, list[SkillSource]]:
    """The rules of a target, and the skills that they let through. Notes go to `remarks`."""
    from hatch_skill_overlay.project.publishing import publication_of

    publication = publication_of(project.selection, target, project.from_sdist)
    if target == "site":
        is_installed = installed_test(project)
        installed = [source.folder for source in sources if is_installed(source.file)]
        remarks += project.settings.without_ignored(installed_notes(installed, project.root))
        if not (sources := [source for source in sources if source.folder not in installed]):
            return publication, []
    kept = [source for source in sources if not publication.withholds(source.file)]
    if not kept and target == "sdist":
        # The wheel is built from the sdist, so the sdist needs what the wheel is to hold.
        return _published(project, "wheel", sources, remarks)
    withheld = [source.folder for source in sources if source not in kept]
    notes = list(publication.notes(withheld, project.root, "these skills"))
    if not kept:
        raise SkillOverlayError(*(replace(each, severity="error") for each in notes))
    remarks += project.settings.without_ignored(notes)
    around = {folder for source in kept for folder in source.file.parents}
    return replace(publication, skills=frozenset(withheld) - around), kept


def _with_duplicates(
    skills: Sequence[BuiltSkill], renderer: Renderer, form: Placement
) -> Iterator[BuiltSkill]:
    project = renderer.project
    by_plugin = form is Placement.IN_PLACE or project.settings.layout == "source"
    by_folder: dict[object, BuiltSkill] = {}
    by_name: dict[object, BuiltSkill] = {}
    for skill in skills:
        plugin = skill.source.plugin if by_plugin else None
        own_name = skill.frontmatter.text("name") or skill.name
        same_folder = by_folder.setdefault((plugin, skill.name.casefold()), skill)
        same_name = by_name.setdefault((plugin, own_name), skill)
        found: Iterable[Diagnostic] = ()
        if same_folder is not skill:
            found = [_duplicate(skill, same_folder, skill.name, project)]
        elif same_name is not skill:
            duplicate = _duplicate(skill, same_name, own_name, project)
            found = judged_for_host(duplicate, Flaw.NAME_TWICE, host_named(renderer.host))
        kept = project.settings.without_ignored(found)
        yield replace(skill, diagnostics=(*skill.diagnostics, *kept)) if kept else skill


def _duplicate(skill: BuiltSkill, other: BuiltSkill, name: str, project: Project) -> Diagnostic:
    path, line = skill.base.origin(skill.frontmatter.key_lines.get("name", 1))
    message = f"{short_path(other.source.file, project.root)} is called '{name}' too"
    if skill.source.plugin != other.source.plugin:
        hint = 'They belong to different plugins. To keep those apart, set: layout = "source"'
    else:
        leave_out = setting_line(
            "exclude", [*project.settings.exclude, pattern_for(skill.folder, project.root)]
        )
        hint = f"Rename one of them, folder and frontmatter, or leave it out: {leave_out}"
    return error("name.duplicate", message, path, line, hint)


# PART: Tell which of a project's skills a name means.


def skills_called(
    name: str, sources: Sequence[SkillSource], renderer: Renderer
) -> list[SkillSource]:
    """The skills that go by the name. With none, one among another's files counts."""
    for group in (sources, renderer.project.found.nested):
        if named := [each for each in group if name in each.answers_to(name_of(each, renderer))]:
            return named
    return []


def skills_named(
    names: Collection[str], sources: Sequence[SkillSource], renderer: Renderer
) -> list[SkillSource]:
    """The skills that go by any of these names, in their own order. Raises for an unknown name."""
    by_name = {name: skills_called(name, sources, renderer) for name in names}
    if unknown := [name for name, named in by_name.items() if not named]:
        known = {source.label(name_of(source, renderer)) for source in sources}
        raise SkillOverlayError(*(unknown_skill(name, known) for name in unknown))
    named = {source for each in by_name.values() for source in each}
    return [source for source in (*sources, *renderer.project.found.nested) if source in named]


# PART: Tell installed skills from a project's own, where its search or its pages reach both.


def installed_test(project: Project) -> Callable[[Path], bool]:
    """A test for the files that lie where agents and installers keep skills."""
    home, root = project.home, project.root
    folders = [*home.skills_folders, *plugin_folders(home), home.workbuddy, home.store]
    # A team may keep its own skills in an agent's folder, and then says so in the settings.
    if not project.settings.source:
        folders += (root.parent / name for name in PROJECT_FOLDERS)
    # A skills folder that is a link to a project makes nothing of that project an installed skill.
    places = {*folders, *(real_path(each.parent) / each.name for each in folders)}
    # Nor does a project count that is developed below one of them.
    places = {each for each in places if each not in real_path(root).parents}
    return lambda path: any(not places.isdisjoint(p.parents) for p in (path, real_path(path)))


def installed_notes(paths: Collection[Path], root: Path) -> Iterator[Diagnostic]:
    if paths:
        names = some_of({short_path(path, root) for path in paths})
        hint = "To see them, run 'mkdocs serve'. To publish your own, move them into a project."
        yield note("publish.left-out", f"not published, as they are installed: {names}", hint=hint)


# PART: Keep personal text that lies among a project's files out of its finished skills.


def screen_for(project: Project, layers: LayerChoice, skills: Sequence[BuiltSkill]) -> Screen:
    """The screen for an output of these skills. Without the personal layer, it is for others."""
    overlays = {o.path for skill in skills for o in skill.overlays if o.layer is Layer.WORKSPACE}
    overlays |= {f.source for skill in skills for f in skill.files if f.layer is Layer.WORKSPACE}
    files = {skill.source.file for skill in skills}
    return Screen(project, Layer.PERSONAL not in layers, files, overlays)


def without_personal_files(
    screen: Screen, skills: Sequence[BuiltSkill], tree: Tree | None
) -> tuple[tuple[BuiltSkill, ...], Tree | None, Screened]:
    """The skills and the tree without the files that are left out, and what the screen found."""
    inputs = [*(path for skill in skills for path in skill.inputs), *(tree.inputs if tree else ())]
    files = [*(file for skill in skills for file in skill.files), *(tree.shared if tree else ())]
    copies = {file.source for file in files if not file.rendered} - {*screen.skill_files}
    needed = {*inputs} - copies | {path for skill in skills for path in skill.partials}
    result = screen.judge(inputs, needed, sorted(screen.team_overlays))

    def kept(files: Sequence[OutputFile]) -> tuple[OutputFile, ...]:
        return tuple(file for file in files if file.source not in result.left_out)

    if tree:
        paths = tuple(path for path in tree.inputs if path not in result.left_out)
        tree = replace(tree, shared=kept(tree.shared), inputs=paths)
    return tuple(replace(skill, files=kept(skill.files)) for skill in skills), tree, result
