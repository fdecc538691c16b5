"""Work out one finished skill: render it, put its overlays in, and check it."""

from __future__ import annotations

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.context.agents import host_named
from hatch_skill_overlay.context.search.contents import skill_contents
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, os_error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.disk.reads import Reads, own_reads
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.frontmatter import Frontmatter, text_at
from hatch_skill_overlay.document.links import relative_links
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE, is_valid_name, name_from
from hatch_skill_overlay.document.text import is_utf8_data, read_text
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged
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
    from hatch_skill_overlay.context.search.publishing import Publication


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
    reads: Reads | None = field(default=None, compare=False)
    base_reads: Reads | None = field(default=None, compare=False)
    """What the whole skill and its base stand on, if the run notes what it reads."""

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
        sources = [self.source.file, *(file.source for file in self.files)]
        return tuple(dict.fromkeys([*sources, *self.partials]))

    def blame(self) -> Iterator[Line]:
        """Each line of the result, with the template, partial or overlay that it came from."""
        for line in self.merged.blame() if self.merged else ():
            if line.layer is Layer.BASE and line.number:
                line = Line(line.text, line.layer, *self.base.origin(line.number))
            yield line


Render = Callable[[SkillSource, str, Renderer], Rendered]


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


def build_skill(
    source: SkillSource,
    renderer: Renderer,
    layers: LayerChoice,
    publication: Publication | None = None,
    render: Render = render_base,
) -> BuiltSkill:
    """Find the skill's overlays, render it, compose the two, and add its other files."""
    project = renderer.project
    with own_reads() as reads:
        name = name_of(source, renderer)
        overlays, found = project.lookup.find(layers, source.overlay_names(name), source.folder)
        with own_reads() as base_reads:
            base = render(source, name, renderer)
        skill = BuiltSkill(name, source, base, overlays=tuple(overlays))
        outputs = Outputs(
            findings=[*base.diagnostics, *check_source_file(source.file, renderer.host)]
        )
        outputs.findings += (*found, *_check_bare_overlays(skill, renderer, layers))
        skill = _with_text(skill, renderer, outputs)
        folders = _add_other_files(skill, renderer, publication, outputs)
    rendered = [base, *(file.rendered for file in outputs.files if file.rendered)]
    return replace(
        skill,
        files=tuple(outputs.files),
        partials=tuple(dict.fromkeys(path for each in rendered for path in each.partials)),
        folders=tuple(folders),
        diagnostics=project.settings.without_ignored(outputs.findings),
        reads=reads,
        base_reads=base_reads,
    )


def _with_text(skill: BuiltSkill, renderer: Renderer, outputs: Outputs) -> BuiltSkill:
    """Compose the skill's `SKILL.md`, and add it and what its checks find to `outputs`."""
    base = skill.base
    if (text := base.text) is None:
        outputs.findings += (each for overlay in skill.overlays for each in overlay.diagnostics)
        return skill
    composed = compose(Base(text, base.frontmatter), Layers(overlays=skill.overlays))
    outputs.findings += at_source_lines(composed.merged.diagnostics, base)
    if not base.diagnostics:
        own_name = None if skill.source.in_own_folder else composed.frontmatter.text("name")
        outputs.findings += check_result(composed, base, own_name or skill.name, renderer)
    outputs.files.append(_main_file(skill, composed.merged, renderer.host))
    return replace(skill, frontmatter=composed.frontmatter, merged=composed.merged)


def _main_file(skill: BuiltSkill, merged: Merged, host: str) -> OutputFile:
    source = skill.source.file
    content = merged.data
    is_copy = not skill.source.is_template and content == skill.base.data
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
    unwanted = set(withheld)
    for path in (each for each in contents.files if each not in unwanted):
        own = next((each for each in path.parents if each in inner), None) if inner else None
        outputs.add(
            path, skill.folder, renderer, own or skill.folder, own.name if own else skill.name
        )
    return contents.folders


def _check_bare_overlays(
    skill: BuiltSkill, renderer: Renderer, layers: LayerChoice
) -> Iterator[Diagnostic]:
    if skill.source.has_namesake:
        for overlay in renderer.project.lookup.find(layers, [skill.name])[0]:
            message = f"several plugins have a skill '{skill.name}', so none takes this overlay"
            hint = f"For {skill.label}, name the overlay's folder {skill.overlay_names[0]}."
            yield warning("overlay.unused", message, overlay.path, hint=hint)
