"""Work out one finished skill: render it, put its overlays in, and check it."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import Flaw, drops
from hatch_skill_overlay.context.search.contents import skill_contents
from hatch_skill_overlay.context.search.publishing import Publication
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, os_error, unique, warning
from hatch_skill_overlay.document.frontmatter import Frontmatter, parse_frontmatter
from hatch_skill_overlay.document.links import relative_links
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE, is_valid_name, name_from
from hatch_skill_overlay.document.text import encoding_of, read_bytes, read_text, split_lines
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged, apply_overlays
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
    sought: tuple[Path, ...] = ()
    """Where its partials were looked for, and the folders that were listed for its files."""
    diagnostics: tuple[Diagnostic, ...] = ()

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


def render_base(source: SkillSource, renderer: Renderer) -> BuiltSkill:
    """The first step, which settles the skill's name."""
    project = renderer.project
    name = source.folder.name
    if not source.in_own_folder:
        name = name_from(project.name or project.root.name)
    skill = _render_as(name, source, renderer)
    own_name = skill.frontmatter.text("name") or name
    if not source.in_own_folder and own_name != name and is_valid_name(own_name):
        return _render_as(own_name, source, renderer)
    return skill


def finish_skill(
    skill: BuiltSkill,
    renderer: Renderer,
    layers: LayerChoice,
    publication: Publication | None = None,
) -> BuiltSkill:
    project, base = renderer.project, skill.base
    overlays, lookup_findings = project.lookup.find(layers, skill.overlay_names, skill.folder)
    skill = replace(skill, overlays=tuple(overlays))
    outputs = Outputs(
        failures=[*base.diagnostics, *(each for each in lookup_findings if each.is_error)],
        findings=[
            *check_source_file(skill.source.file, renderer.host),
            *lookup_findings,
            *_check_bare_overlays(skill, renderer, layers),
        ],
    )
    if (text := base.text) is None:
        outputs.findings += (each for overlay in overlays for each in overlay.diagnostics)
    else:
        merged = apply_overlays(text, overlays)
        skill = replace(skill, merged=merged)
        outputs.findings += at_source_lines(merged.diagnostics, base)
        if not base.diagnostics:
            own_name = None if skill.source.in_own_folder else skill.frontmatter.text("name")
            name = own_name or skill.name
            outputs.findings += check_result(base, skill.frontmatter, merged, name, renderer)
        outputs.files.append(_main_file(skill, merged, renderer.host))
    listed = _add_other_files(skill, renderer, publication, outputs)
    rendered = [base, *(file.rendered for file in outputs.files if file.rendered)]
    kept = [each for each in outputs.findings if each.id not in project.settings.ignore]
    return replace(
        skill,
        files=tuple(outputs.files),
        partials=tuple(dict.fromkeys(path for each in rendered for path in each.partials)),
        sought=(*(path for each in rendered for path in each.sought), *listed),
        diagnostics=unique([*outputs.failures, *kept]),
    )


def _render_as(name: str, source: SkillSource, renderer: Renderer) -> BuiltSkill:
    try:
        require_publishable(source.file, renderer.project)
        if source.is_template:
            base = renderer.render(source.file, source.folder, name)
        else:
            base = Rendered(source.file, read_text(source.file).encode())
    except SkillOverlayError as problem:
        base = Rendered(source.file, None, diagnostics=problem.diagnostics)
    if (text := base.text) is None:
        return BuiltSkill(name, source, base)
    return BuiltSkill(name, source, base, parse_frontmatter(split_lines(text)))


def _main_file(skill: BuiltSkill, merged: Merged, host: str) -> OutputFile:
    source = skill.source.file
    content = merged.data
    is_copy = not skill.source.is_template and content == skill.base.data
    if is_copy and not drops(host, Flaw.BYTE_ORDER_MARK):
        original = read_bytes(source)
        if encoding_of(original) == "utf-8":
            content = original
    links = tuple(relative_links(merged.lines, SKILL_FILE))
    return OutputFile(SKILL_FILE, source, mode_of(source.stat()) | stat.S_IWUSR, content, links)


def _add_other_files(
    skill: BuiltSkill, renderer: Renderer, publication: Publication | None, outputs: Outputs
) -> list[Path]:
    """Add the skill's other files to `outputs`. Returns the folders that were listed."""
    project = renderer.project
    contents = skill_contents(skill.source, project.selection, in_project=True)
    for folder, problem in contents.failures.items():
        outputs.failures.append(as_left_out(os_error(problem, "read", folder)))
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
