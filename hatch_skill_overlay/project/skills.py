"""Build one skill in memory: render it, put its overlays in, add its other files, and check it."""

from __future__ import annotations

import codecs
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.compose import Base, Composed, Layers, compose
from hatch_skill_overlay.context.agents import BY_HOST, host_named
from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import Reads, separate_reads
from hatch_skill_overlay.disk.reader import bytes_or_empty, read_bytes
from hatch_skill_overlay.document.frontmatter import (
    Flaw,
    Frontmatter,
    body_start,
    frontmatter_text,
    parse_frontmatter,
)
from hatch_skill_overlay.document.hosts import HostChange, can_drop_keys_safely, is_manual
from hatch_skill_overlay.document.markdown import relative_links
from hatch_skill_overlay.document.names import (
    SKILL_FILE,
    SKILL_TEMPLATE,
    is_template,
    is_valid_name,
    valid_name_from,
)
from hatch_skill_overlay.document.text import is_utf8_data, read_text, searchable, split_lines
from hatch_skill_overlay.overlay.anchors import AnchorSearch, search_anchors
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.precedence import Effect, merged_variables, weakest_first
from hatch_skill_overlay.project.built_in_place import BuiltInPlace
from hatch_skill_overlay.project.contents import Contents, Publication, skill_contents
from hatch_skill_overlay.project.outputs import (
    OutputCollector,
    OutputFile,
    at_source_lines,
    require_publishable,
)
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.templates import LineOrigin, Rendered, Renderer

FoundOverlays = tuple[list[Overlay], list[Diagnostic]]
RenderBase = Callable[[SkillSource, str, Renderer], Rendered]
InstallersOverlays = Callable[[Sequence[str], Collection[str]], Sequence[Overlay]]
"""Finds the installing user's overlays, given a skill's overlay folder names and its own names."""

_YAML_FILTER_HINT = (
    "Quote the whole value with the 'yaml' filter, as in {{ (\"Text \" ~ variable) | yaml }}"
)


@dataclass(frozen=True)
class BuiltSkill:
    """One skill after a build in memory: its finished files, overlays and diagnostics."""

    name: str
    source: SkillSource
    base: Rendered
    """The skill's `SKILL.md` without its overlays."""
    overlays: tuple[Overlay, ...]
    frontmatter: Frontmatter = field(default_factory=Frontmatter)
    merged: Merged | None = None
    """The finished `SKILL.md`, or `None` if the base could not be read or rendered."""
    files: tuple[OutputFile, ...] = ()
    partials: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()
    """The folders that were listed to find the skill's files."""
    diagnostics: tuple[Diagnostic, ...] = ()
    anchor_searches: tuple[AnchorSearch, ...] = ()
    widenings: tuple[tuple[Effect, str], ...] = ()
    """Each overlay change that lets the skill do more, with its description."""
    host_changes: tuple[HostChange, ...] = ()
    dropped_keys: Mapping[str, object] = field(default_factory=dict)
    """The frontmatter's and the overlays' keys that the host does not get, with their values."""
    given_variables: Mapping[str, object] = field(default_factory=dict)
    """The variables from the installing user's overlays."""
    found_overlays: FoundOverlays | None = field(default=None, compare=False)
    overlay_reads: Reads | None = field(default=None, compare=False)
    file_reads: Reads | None = field(default=None, compare=False)
    """For caches: the paths that were read to find the overlays, and all other paths."""

    @property
    def folder(self) -> Path:
        return self.source.folder

    @property
    def label(self) -> str:
        """The skill's name in messages, which is `PLUGIN:NAME` if the name is ambiguous."""
        return self.source.label(self.name)

    @property
    def text(self) -> str:
        """The text of `merged`, which is empty if the skill failed."""
        return self.merged.text if self.merged else ""

    @property
    def overlay_names(self) -> list[str]:
        """The names of the folders in which this skill's overlays are looked for."""
        return self.source.overlay_names(self.name)

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that the skill is made of, except its overlays."""
        sources = [self.source.file, *(file.source for file in self.files if not file.layer)]
        return tuple(dict.fromkeys([*sources, *self.partials]))

    @property
    def renderings(self) -> list[Rendered]:
        """The result of each of the skill's templates."""
        return [self.base, *(file.rendered for file in self.files if file.rendered)]

    def with_main_text(self, text: str) -> BuiltSkill:
        """Return the skill with another text in the file `SKILL.md`, for an archive."""
        files = (
            f._replace(content=text.encode()) if f.path == SKILL_FILE else f for f in self.files
        )
        # A message must point at the source, where no line is gone.
        parsed = replace(parse_frontmatter(split_lines(text)), key_lines=self.frontmatter.key_lines)
        return replace(self, files=tuple(files), frontmatter=parsed)

    def blame(self) -> Iterator[Line]:
        """Yield each line of `SKILL.md`, with the template, partial or overlay that wrote it."""
        return map(self.with_origin, self.merged.blame() if self.merged else ())

    def with_origin(self, line: Line) -> Line:
        """Return a line of `merged`, pointed at its template or partial if it is from the base."""
        if line.layer is Layer.BASE and line.number:
            return Line(line.text, line.layer, *self.base.origin(line.number))
        return line


def render_base(
    source: SkillSource, name: str, renderer: Renderer, compiled: bytes | None = None
) -> Rendered:
    """Return the skill's `SKILL.md` without its overlays. `compiled` is as for `render`."""
    try:
        require_publishable(source.file, renderer.project)
        if source.is_template:
            return renderer.render(source.file, source.folder, name, compiled)
        return Rendered(source.file, read_text(source.file).encode())
    except SkillOverlayError as problem:
        return Rendered(source.file, None, diagnostics=problem.diagnostics)


def skill_name_of(source: SkillSource, renderer: Renderer) -> str:
    """Return the name of the skill's folder, or its frontmatter's name if it has no folder."""
    if source.in_own_folder:
        return source.folder.name
    fallback = valid_name_from(renderer.project.name or renderer.project.root.name)
    return own_name(render_base(source, fallback, renderer).data, fallback)


def own_name(data: bytes | None, fallback: str) -> str:
    """Return the `name` in a `SKILL.md` if it is valid, and otherwise `fallback`."""
    name = frontmatter_text(searchable(data), "name")
    return name if name and is_valid_name(name) else fallback


def find_skill_overlays(
    source: SkillSource, name: str, project: Project, layers: LayerChoice
) -> FoundOverlays:
    """Return the skill's overlays in these layers, and the problems met in finding them."""
    names, called = source.overlay_names(name), source.accepted_names(name)
    overlays, problems = project.lookup.find(layers, names, source.folder, called)
    if not project.kits:
        return overlays, problems
    from hatch_skill_overlay.project.kits import kit_overlays

    variables = project.settings.variables
    shared, faults = kit_overlays(project.kits, project.bounds, variables, layers, names, called)
    # A kit that is also a workspace around the project counts once, as that workspace.
    shared = [each for each in shared if all(each.path != own.path for own in overlays)]
    return weakest_first([*shared, *overlays]), [*faults, *problems]


def build_skill(
    source: SkillSource,
    renderer: Renderer,
    layers: LayerChoice,
    publication: Publication | None,
    render: RenderBase,
    installer: InstallersOverlays | None,
) -> BuiltSkill:
    """Return the finished skill. Only a stranger's source that passes a limit raises."""
    project, reads_except_overlays = renderer.project, separate_reads()
    with reads_except_overlays:
        name = skill_name_of(source, renderer)
    with separate_reads() as overlay_reads:
        overlays, overlay_problems = found = find_skill_overlays(source, name, project, layers)
    with reads_except_overlays as file_reads:
        contents = skill_contents(source, project.selection, in_project=True)
        given = _installers_variables(installer, source, name) if installer else []
        overlays, unused = _drop_unused_variables([*given, *overlays], source, contents, project)
        if variables := merged_variables(overlays):
            # `render` may answer from a cache, which knows nothing of these variables.
            renderer, render = replace(renderer, variables=variables), render_base
        base = render(source, name, renderer)
        problems = (
            *base.diagnostics,
            *_check_file_name_case(source.file),
            *unloadable_warnings(source.file, renderer.host),
            *overlay_problems,
            *unused,
            *_check_ambiguous_overlays(source, name, project, layers),
        )
        skill = BuiltSkill(name, source, base, tuple(overlays), diagnostics=problems)
        outputs = _other_files(skill, contents, renderer, publication)
        skill = _compose_and_check(_fit_to_host(skill, renderer), outputs)
    files = (*skill.files, *outputs.files.values())
    if project.is_foreign:  # The total has the rendered bytes already.
        renderer.total.add(len(files), sum(file.size for file in files if not file.rendered))
    return replace(
        skill,
        files=files,
        partials=tuple(dict.fromkeys([*base.partials, *outputs.partials])),
        folders=tuple(contents.folders),
        diagnostics=(*skill.diagnostics, *outputs.diagnostics),
        host_changes=(*skill.host_changes, *outputs.host_changes),
        given_variables=merged_variables(given) if variables else {},
        found_overlays=found,
        overlay_reads=overlay_reads,
        file_reads=file_reads,
    )


def unloadable_warnings(path: Path, host: str) -> Iterator[Diagnostic]:
    """Warn if the host would not load this plain `SKILL.md` as it is. A build mends that."""
    if is_template(path):
        return
    drops = host_named(host).drops
    if drops(Flaw.BYTE_ORDER_MARK) and bytes_or_empty(path).startswith(codecs.BOM_UTF8):
        message = f"{host} will not load this file, because it starts with a byte order mark"
        yield warning("file.unloadable", message, path, 1, "Save the file as plain UTF-8.")
    if drops(Flaw.LINKED_FILE) and reader.is_link(path):
        message = f"{host} will not load this {SKILL_FILE}, because it is a symbolic link"
        yield warning("file.unloadable", message, path, hint="Link the skill's folder instead.")


def _installers_variables(
    find: InstallersOverlays, source: SkillSource, name: str
) -> list[Overlay]:
    """Return just the variables of an installing user's overlays. `apply` adds the rest later."""
    return [
        Overlay(each.layer, each.path, (), (), header=each.header._replace(keys=()))
        for each in find(source.overlay_names(name), source.accepted_names(name))
        if each.header.variables
    ]


def _drop_unused_variables(
    overlays: list[Overlay], source: SkillSource, contents: Contents, project: Project
) -> FoundOverlays:
    """Take the variables out of the overlays, with warnings, if the skill has no template."""
    with_variables = [overlay for overlay in overlays if overlay.header.variables]
    if not with_variables or any(map(project.selection.renders, [source.file, *contents.files])):
        return overlays, []
    message, hint = "the skill has no template, so these variables change nothing", "Remove them."
    warnings = [
        warning("overlay.undelivered", message, each.path, each.header.variables_line, hint)
        for each in with_variables
        if not each.is_for_all
    ]
    return [overlay.without_variables() for overlay in overlays], warnings


def _other_files(
    skill: BuiltSkill, contents: Contents, renderer: Renderer, publication: Publication | None
) -> OutputCollector:
    """Copy or render every file of the skill except its `SKILL.md`."""
    outputs = OutputCollector(renderer)
    outputs.report_left_out(contents, skill.folder)
    # The files that a build in place put beside the template are not sources.
    top, built = skill.folder, BuiltInPlace(skill.folder)
    names = set(built.names) - {SKILL_FILE} if skill.source.is_template else ()
    skipped = {top / name for name in names if built.wrote(name, bytes_or_empty(top / name))}
    if publication:
        withheld = list(filter(publication.withholds, contents.files))
        outputs.diagnostics += publication.withheld_notes(withheld, skill.folder)
        skipped.update(withheld)
    inner_skills = {p.parent for p in contents.files if p.name == SKILL_TEMPLATE} - {top}
    for path in contents.files:
        if path not in skipped:
            folder = max(filter(path.is_relative_to, inner_skills), default=top)
            outputs.add(path, top, folder, skill.name if folder == top else folder.name)
    return outputs


def _compose_and_check(skill: BuiltSkill, outputs: OutputCollector) -> BuiltSkill:
    """Compose and check `SKILL.md`. The overlays' changes to other files go to `outputs`."""
    renderer, files = outputs.renderer, outputs.files
    base, text, problems = skill.base, skill.base.text, list(skill.diagnostics)
    if text is None:
        problems += (each for overlay in skill.overlays for each in overlay.diagnostics)
        return replace(skill, diagnostics=tuple(problems))
    was_manual = is_manual(skill.dropped_keys)
    needs_policy = renderer.host in BY_HOST and BY_HOST[renderer.host].needs_policy
    composed = compose(
        Base(text, base.frontmatter, list(files), lambda name: files[name].read(), was_manual),
        Layers(overlays=skill.overlays, needs_policy=needs_policy),
    )
    problems += at_source_lines(composed.merged.diagnostics, base)
    if not has_errors(base.diagnostics):
        problems += _check_finished_text(skill, composed, renderer)
    _add_composed_files(skill, composed, outputs)
    return replace(
        skill,
        frontmatter=composed.frontmatter,
        merged=composed.merged,
        files=(_main_file(skill, composed.merged, renderer.host),),
        diagnostics=tuple(problems),
        anchor_searches=tuple(search_anchors(skill.overlays, text, {}, composed.others)),
        widenings=tuple((effect, words) for effect, words in composed.widenings() if effect),
    )


def _fit_to_host(skill: BuiltSkill, renderer: Renderer) -> BuiltSkill:
    """Return the skill with the host's base text, and without overlay keys that the host drops."""
    fit, text = renderer.project.fit, skill.base.text or ""
    changes: list[str] = []
    values = dict(parse_frontmatter(split_lines(text)).values) if fit.has_keys else {}
    if not can_drop_keys_safely(text, fit):
        message = f"the build cannot apply the 'drop-keys' setting for {renderer.host} here"
        hint = "Start each key on a new line, indent long values, and use no YAML aliases."
        problem = error("host.keys", message, skill.base.path, 1, hint)
        skill = replace(skill, diagnostics=(*skill.diagnostics, problem))
    elif fitted := renderer.fit(text, is_skill=True):
        skill = replace(skill, base=skill.base.with_fitted_text(fitted))
        changes += fitted.changes
    overlays = []
    for overlay in weakest_first(skill.overlays):
        values |= {each.key: each.value for each in overlay.header.keys}
        if dropped := [each.key for each in overlay.header.keys if fit.drops(each.key)]:
            changes += (f"drops the key '{key}' of the {overlay.layer} overlay" for key in dropped)
            keys = tuple(each for each in overlay.header.keys if each.key not in dropped)
            overlay = replace(overlay, header=overlay.header._replace(keys=keys))
        overlays.append(overlay)
    host_changes = tuple(HostChange(SKILL_FILE, words) for words in changes)
    dropped_keys = {key: value for key, value in values.items() if fit.drops(key)}
    return replace(
        skill, overlays=tuple(overlays), host_changes=host_changes, dropped_keys=dropped_keys
    )


def _add_composed_files(skill: BuiltSkill, composed: Composed, outputs: OutputCollector) -> None:
    """Put the files that overlays or the host add or change into `outputs`."""
    files = outputs.files
    for name, file in composed.files.items():
        if file.added:
            overlay, added = file.added
            files[name] = OutputFile(name, added.path, added.mode, file.data, layer=overlay.layer)
        elif name in composed.merged.files:
            links = tuple(relative_links(composed.merged.files[name], name))
            files[name] = files[name]._replace(content=file.data, links=links)
        else:
            policy = files.get(name, OutputFile(name, skill.base.path, 0o644))
            files[name] = policy._replace(content=file.data)
            outputs.host_changes.append(HostChange(name, "makes the skill manual-only"))
    faults = composed.file_diagnostics
    outputs.diagnostics += (replace(d, path=skill.folder / d.path) for d in faults if d.path)


def _main_file(skill: BuiltSkill, merged: Merged, host: str) -> OutputFile:
    """Return the finished `SKILL.md`. A plain one that nothing changed keeps its exact bytes."""
    source, content = skill.source.file, merged.data
    is_copy = not (skill.source.is_template or skill.host_changes) and content == skill.base.data
    if is_copy and not host_named(host).drops(Flaw.BYTE_ORDER_MARK):
        original = read_bytes(source)
        content = original if is_utf8_data(original) else content
    mode = reader.permissions_of(source) | stat.S_IWUSR
    links = tuple(relative_links(merged.text, SKILL_FILE))
    return OutputFile(SKILL_FILE, source, mode, content, links)


def _check_file_name_case(path: Path) -> Iterator[Diagnostic]:
    right = SKILL_TEMPLATE if is_template(path) else SKILL_FILE
    if path.name != right and path.name.lower() == right.lower():
        message = (
            f"agents will not find this file, because they look for the exact name {SKILL_FILE}"
        )
        yield warning("advice.file-name", message, path, hint=f"Rename the file to {right}.")


def _check_ambiguous_overlays(
    source: SkillSource, name: str, project: Project, layers: LayerChoice
) -> Iterator[Diagnostic]:
    """Warn of each overlay that names the skill without its plugin, if several plugins have it."""
    if source.has_namesake:
        message = f"this overlay is not used, because several plugins have a skill called '{name}'"
        folder = source.overlay_names(name)[0]
        hint = f"For {source.label(name)}, name the overlay's folder {folder}."
        for overlay in project.lookup.find(layers, [name])[0]:
            yield warning("overlay.unused", message, overlay.path, hint=hint)


def _check_finished_text(
    skill: BuiltSkill, composed: Composed, renderer: Renderer
) -> Iterator[Diagnostic]:
    """Yield the problems of the finished `SKILL.md`, each at the source line that wrote it."""
    name = None if skill.source.in_own_folder else composed.frontmatter.text("name")
    problems = composed.check(name or skill.name, host_named(renderer.host))
    for problem in at_source_lines(problems, skill.base):
        if skill.source.is_template and problem.is_yaml_fault and problem.path and problem.line:
            line = LineOrigin(problem.path, problem.line).read()
            # With an invisible character in the template's own text, the variable is not to blame.
            if "{{" in line and line.rstrip("\r\n").isprintable():
                problem = replace(problem, hint=_YAML_FILTER_HINT)
        yield problem
    if skill.source.is_template and "\\n" in repr(renderer.project.settings.variables):
        yield from _check_split_values(skill.base, composed.frontmatter)


def _check_split_values(base: Rendered, frontmatter: Frontmatter) -> Iterator[Diagnostic]:
    """Warn if a line break in a variable starts a new key, or ends the frontmatter."""
    parts = {line: f"the key '{key}'" for key, line in frontmatter.key_lines.items()}
    parts[body_start(split_lines(base.text or ""))] = "the end of the frontmatter"
    for line, part in parts.items():
        # A tag at the start of its line is meant to give whole lines.
        is_split = line > 2 and (origin := base.origin(line)) == base.origin(line - 1)
        if is_split and not origin.read().lstrip().startswith("{"):
            message = f"a variable contains a line break, so YAML reads the rest as {part}"
            yield warning("frontmatter.split-value", message, *origin, _YAML_FILTER_HINT)
