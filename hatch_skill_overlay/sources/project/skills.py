"""Work out one finished skill: render it, put its overlays in, and check it."""

from __future__ import annotations

import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.context.agents import BY_HOST, host_named
from hatch_skill_overlay.context.search.contents import skill_contents
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, os_error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.disk.reads import Reads, own_reads
from hatch_skill_overlay.document.codex_policy import MANUAL_KEY
from hatch_skill_overlay.document.fitting import HostChange
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.frontmatter import Frontmatter, text_at
from hatch_skill_overlay.document.links import relative_links
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE, is_valid_name, name_from
from hatch_skill_overlay.document.stamp import BUILT, split_stamp
from hatch_skill_overlay.document.text import decode, is_utf8_data, read_text, text_digest
from hatch_skill_overlay.overlay.following import AnchorSearch, search_anchors
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.precedence import Effect, variables_of
from hatch_skill_overlay.sources.project.fitting import (
    fitted_base,
    fitted_overlays,
    is_manual_by_dropped_key,
)
from hatch_skill_overlay.sources.project.outputs import (
    OutputFile,
    Outputs,
    as_left_out,
    at_source_lines,
    mode_of,
    require_publishable,
)
from hatch_skill_overlay.sources.project.skill_checks import check_result, check_source_file
from hatch_skill_overlay.sources.template.renderer import Rendered, Renderer

if TYPE_CHECKING:
    from hatch_skill_overlay.context.project import Project
    from hatch_skill_overlay.context.search.publishing import Publication

FoundOverlays = tuple[list[Overlay], list[Diagnostic]]


@dataclass(frozen=True)
class BuiltSkill:
    name: str
    source: SkillSource
    base: Rendered
    frontmatter: Frontmatter = field(default_factory=Frontmatter)
    overlays: tuple[Overlay, ...] = ()
    merged: Merged | None = None
    """`None` if the base could not be read or rendered."""
    files: tuple[OutputFile, ...] = ()
    partials: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()
    """Those that were listed for its files."""
    diagnostics: tuple[Diagnostic, ...] = ()
    searches: tuple[AnchorSearch, ...] = ()
    widenings: tuple[tuple[Effect, str], ...] = ()
    host_changes: tuple[HostChange, ...] = ()
    given_variables: Mapping[str, object] = field(default_factory=dict)
    """Those of whoever installs it."""
    found_overlays: FoundOverlays | None = field(default=None, compare=False)
    overlay_reads: Reads | None = field(default=None, compare=False)
    file_reads: Reads | None = field(default=None, compare=False)
    base_reads: Reads | None = field(default=None, compare=False)
    """What its overlays, all else, and its base alone stand on, if the run notes its reads."""

    @property
    def folder(self) -> Path:
        return self.source.folder

    @property
    def label(self) -> str:
        return self.source.label(self.name)

    @property
    def overlay_names(self) -> list[str]:
        return self.source.overlay_names(self.name)

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that the skill is made of, except its overlays."""
        sources = [self.source.file, *(file.source for file in self.files if not file.layer)]
        return tuple(dict.fromkeys([*sources, *self.partials]))

    def blame(self) -> Iterator[Line]:
        """Each line of the result, with the template, partial or overlay that it came from."""
        for line in self.merged.blame() if self.merged else ():
            if line.layer is Layer.BASE and line.number:
                line = Line(line.text, line.layer, *self.base.origin(line.number))
            yield line


Render = Callable[[SkillSource, str, Renderer], Rendered]
InstallersOverlays = Callable[[Sequence[str], Collection[str]], Sequence[Overlay]]
"""Finds the overlays of whoever installs a skill, from its overlay names and what it is called."""


def render_base(source: SkillSource, name: str, renderer: Renderer) -> Rendered:
    """The skill's `SKILL.md` without its overlays."""
    try:
        require_publishable(source.file, renderer.project)
        if source.is_template:
            return renderer.render(source.file, source.folder, name)
        return Rendered(source.file, read_text(source.file).encode())
    except SkillOverlayError as problem:
        return Rendered(source.file, None, diagnostics=problem.diagnostics)


def name_of(source: SkillSource, renderer: Renderer) -> str:
    """The name of the skill's folder. With none of its own, that in its frontmatter counts."""
    if source.in_own_folder:
        return source.folder.name
    name = name_from(renderer.project.name or renderer.project.root.name)
    own = text_at(render_base(source, name, renderer).text or "", "name")
    return own if own and is_valid_name(own) else name


def overlays_of(
    source: SkillSource, name: str, project: Project, layers: LayerChoice
) -> FoundOverlays:
    names, called = source.overlay_names(name), source.answers_to(name)
    return project.lookup.find(layers, names, source.folder, called)


def build_skill(
    source: SkillSource,
    renderer: Renderer,
    layers: LayerChoice,
    publication: Publication | None = None,
    render: Render = render_base,
    installer: InstallersOverlays | None = None,
) -> BuiltSkill:
    """Find the skill's overlays, render it, compose the two, and add its other files."""
    project = renderer.project
    with (all_but_overlays := own_reads()):
        name = name_of(source, renderer)
    with own_reads() as overlay_reads:
        overlays, found = found_overlays = overlays_of(source, name, project, layers)
    with all_but_overlays as file_reads:
        names, called = source.overlay_names(name), source.answers_to(name)
        given = _only_variables(installer(names, called)) if installer else []
        overlays, unused = _with_usable_variables([*given, *overlays], source, renderer)
        if variables := variables_of(overlays):
            renderer, render = replace(renderer, variables=variables), render_base
        with own_reads() as base_reads:
            base = render(source, name, renderer)
        outputs = Outputs(
            findings=[*base.diagnostics, *check_source_file(source.file, renderer.host)]
        )
        skill = BuiltSkill(
            name,
            source,
            fitted_base(base, renderer, outputs),
            overlays=tuple(fitted_overlays(overlays, renderer, outputs)),
            given_variables=variables_of(given) if variables else {},
        )
        outputs.findings += (*found, *unused, *_check_bare_overlays(skill, renderer, layers))
        own = Outputs()
        folders = _add_other_files(skill, renderer, publication, own)
        is_manual = renderer.project.fit.drops(MANUAL_KEY) and is_manual_by_dropped_key(
            base, overlays
        )
        skill = _composed(skill, renderer, own, is_manual, outputs)
    rendered = [base, *outputs.empty, *(file.rendered for file in outputs.files if file.rendered)]
    return replace(
        skill,
        files=tuple(outputs.files),
        # Another host may need the templates that gave nothing.
        partials=tuple(
            dict.fromkeys(
                [
                    *(p for each in rendered for p in each.partials),
                    *(each.path for each in outputs.empty),
                ]
            )
        ),
        host_changes=tuple(outputs.host_changes),
        folders=tuple(folders),
        diagnostics=project.settings.without_ignored(outputs.findings),
        found_overlays=found_overlays,
        overlay_reads=overlay_reads,
        file_reads=file_reads,
        base_reads=base_reads,
    )


def _composed(
    skill: BuiltSkill, renderer: Renderer, own: Outputs, is_manual: bool, outputs: Outputs
) -> BuiltSkill:
    """Compose the skill, whose other files are in `own`. `outputs` gets all files and findings."""
    base, files = skill.base, {file.path: file for file in own.files}
    outputs.empty += own.empty
    if (text := base.text) is None:
        outputs.findings += (each for overlay in skill.overlays for each in overlay.diagnostics)
        outputs.findings += own.findings
        outputs.files += own.files
        return skill
    needs_policy = renderer.host in BY_HOST and BY_HOST[renderer.host].needs_policy
    composed = compose(
        Base(text, base.frontmatter, files.keys(), lambda name: files[name].read(), is_manual),
        Layers(overlays=skill.overlays, needs_policy=needs_policy),
    )
    outputs.findings += at_source_lines(composed.merged.diagnostics, base)
    if not base.diagnostics:
        own_name = None if skill.source.in_own_folder else composed.frontmatter.text("name")
        outputs.findings += check_result(composed, base, own_name or skill.name, renderer)
    outputs.files.append(
        _main_file(skill, composed.merged, renderer.host, bool(outputs.host_changes))
    )
    faults = (replace(d, path=skill.folder / d.path) for d in composed.file_faults if d.path)
    outputs.findings += (*own.findings, *faults)
    outputs.host_changes += own.host_changes
    for name, file in composed.files.items():
        if file.added:
            overlay, added = file.added
            files[name] = OutputFile(name, added.path, added.mode, file.data, layer=overlay.layer)
        elif name in composed.merged.files:
            links = tuple(relative_links(composed.merged.files[name], name))
            files[name] = replace(files[name], content=file.data, links=links)
        else:
            files[name] = replace(
                files.get(name, OutputFile(name, base.path, 0o644)), content=file.data
            )
            outputs.host_changes.append(HostChange(name, "makes the skill manual-only"))
    outputs.files += files.values()
    return replace(
        skill,
        frontmatter=composed.frontmatter,
        merged=composed.merged,
        searches=tuple(search_anchors(skill.overlays, text, {}, composed.others)),
        widenings=tuple((effect, words) for effect, words in composed.widenings() if effect),
    )


def _only_variables(overlays: Sequence[Overlay]) -> list[Overlay]:
    """The rest of an installing user's overlays goes on later, as their layers."""
    return [
        Overlay(each.layer, each.path, (), (), header=each.header._replace(keys=()))
        for each in overlays
        if each.header.variables
    ]


def _with_usable_variables(
    overlays: list[Overlay], source: SkillSource, renderer: Renderer
) -> tuple[list[Overlay], list[Diagnostic]]:
    """The overlays, without their variables if the skill has no template; and what to say of it."""
    own = [overlay for overlay in overlays if overlay.header.variables]
    if not own or source.is_template:
        return overlays, []
    selection = renderer.project.selection
    if any(map(selection.renders, skill_contents(source, selection, in_project=True).files)):
        return overlays, []
    message, hint = "the skill has no template, so these variables change nothing", "Remove them."
    return [overlay.without_variables() for overlay in overlays], [
        warning("overlay.undelivered", message, each.path, each.header.variables_line, hint)
        for each in own
        if not each.is_for_all
    ]


def _main_file(skill: BuiltSkill, merged: Merged, host: str, is_fitted: bool) -> OutputFile:
    source = skill.source.file
    content = merged.data
    is_copy = not (skill.source.is_template or is_fitted) and content == skill.base.data
    if is_copy and not host_named(host).drops(Flaw.BYTE_ORDER_MARK):
        original = read_bytes(source)
        if is_utf8_data(original):
            content = original
    links = tuple(relative_links(merged.text, SKILL_FILE))
    return OutputFile(
        SKILL_FILE, source, mode_of(reader.status(source)) | stat.S_IWUSR, content, links
    )


def _add_other_files(
    skill: BuiltSkill, renderer: Renderer, publication: Publication | None, outputs: Outputs
) -> list[Path]:
    """Add the skill's other files to `outputs`. Returns the folders that were listed."""
    project = renderer.project
    contents = skill_contents(skill.source, project.selection, in_project=True)
    for folder, problem in contents.failures.items():
        outputs.findings.append(as_left_out(os_error(problem, "read", folder)))
    named = contents.without_plugin_files() if project.settings.layout == "source" else contents
    outputs.findings += named.notes(skill.folder, project.selection)
    withheld = list(filter(publication.withholds, contents.files)) if publication else []
    if publication:
        outputs.findings += publication.notes(withheld, skill.folder, "these files")
    inner = {path.parent for path in contents.files if path.name == SKILL_TEMPLATE} - {skill.folder}
    unwanted = {*withheld, *_added_in_place(skill.source)}
    for path in (each for each in contents.files if each not in unwanted):
        own = next((each for each in path.parents if each in inner), None) if inner else None
        outputs.add(
            path, skill.folder, renderer, own or skill.folder, own.name if own else skill.name
        )
    return contents.folders


def _added_in_place(source: SkillSource) -> Iterator[Path]:
    """The files beside a template that an in-place build put there. They are not its own."""
    if source.is_template and reader.is_file(output := source.folder / SKILL_FILE):
        stamp = split_stamp(decode(reader.bytes_in(output), errors="replace"), BUILT)[1]
        for name, digest in stamp.files.items() if stamp else ():
            data = reader.bytes_in(source.folder / name) if stays_inside(name) else b""
            if text_digest(decode(data, errors="replace")) == digest:
                yield source.folder / name


def _check_bare_overlays(
    skill: BuiltSkill, renderer: Renderer, layers: LayerChoice
) -> Iterator[Diagnostic]:
    if skill.source.has_namesake:
        for overlay in renderer.project.lookup.find(layers, [skill.name])[0]:
            message = f"several plugins have a skill '{skill.name}', so none takes this overlay"
            hint = f"For {skill.label}, name the overlay's folder {skill.overlay_names[0]}."
            yield warning("overlay.unused", message, overlay.path, hint=hint)
