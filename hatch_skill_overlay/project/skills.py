"""Work out one finished skill: render it, put its overlays in, and check it."""

from __future__ import annotations

import codecs
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.compose import Base, Composed, Layers, compose
from hatch_skill_overlay.context.agents import BY_HOST, host_named
from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, os_error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import bytes_in, read_bytes
from hatch_skill_overlay.disk.reads import Reads, own_reads
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start, text_at
from hatch_skill_overlay.document.hosts import MANUAL_KEY, HostChange, drops_cleanly, is_manual
from hatch_skill_overlay.document.markdown import relative_links
from hatch_skill_overlay.document.names import (
    SKILL_FILE,
    SKILL_TEMPLATE,
    is_template,
    is_valid_name,
    name_from,
)
from hatch_skill_overlay.document.stamp import BUILT, split_stamp
from hatch_skill_overlay.document.text import (
    is_utf8_data,
    read_searchable,
    read_text,
    searchable,
    split_lines,
    text_digest,
)
from hatch_skill_overlay.overlay.anchors import AnchorSearch, search_anchors
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.precedence import Effect, by_rank, variables_of
from hatch_skill_overlay.project.contents import skill_contents
from hatch_skill_overlay.project.outputs import (
    OutputFile,
    Outputs,
    as_left_out,
    at_source_lines,
    mode_of,
    require_publishable,
)
from hatch_skill_overlay.project.templates import Rendered, Renderer

if TYPE_CHECKING:
    from hatch_skill_overlay.project.project import Project
    from hatch_skill_overlay.project.publishing import Publication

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
        stamp = split_stamp(read_searchable(output), BUILT)[1]
        for name, digest in stamp.files.items() if stamp else ():
            data = reader.bytes_in(source.folder / name) if stays_inside(name) else b""
            if text_digest(searchable(data)) == digest:
                yield source.folder / name


def _check_bare_overlays(
    skill: BuiltSkill, renderer: Renderer, layers: LayerChoice
) -> Iterator[Diagnostic]:
    if skill.source.has_namesake:
        for overlay in renderer.project.lookup.find(layers, [skill.name])[0]:
            message = f"several plugins have a skill '{skill.name}', so none takes this overlay"
            hint = f"For {skill.label}, name the overlay's folder {skill.overlay_names[0]}."
            yield warning("overlay.unused", message, overlay.path, hint=hint)


# PART: Fit one skill of a project to its host: its base, and its overlays' keys.


def fitted_base(base: Rendered, renderer: Renderer, outputs: Outputs) -> Rendered:
    if not drops_cleanly(base.text or "", renderer.project.fit):
        message = f"the keys that {renderer.host} does not get cannot be taken out of this YAML"
        hint = "Start a line with each key, indent all other lines, and spell out any alias."
        outputs.findings.append(error("host.keys", message, base.path, 1, hint))
        return base
    if fitted := renderer.fit(base.text or "", is_skill=True):
        outputs.host_changes += (HostChange(SKILL_FILE, words) for words in fitted.changes)
        return base.fitted(fitted)
    return base


def fitted_overlays(
    overlays: Sequence[Overlay], renderer: Renderer, outputs: Outputs
) -> list[Overlay]:
    """The overlays, less their changes to keys that the host does not get."""
    fit, kept = renderer.project.fit, []
    for overlay in overlays:
        keys = tuple(each for each in overlay.header.keys if not fit.drops(each.key))
        outputs.host_changes += (
            HostChange(SKILL_FILE, f"drops the key '{each.key}' of the {overlay.layer} overlay")
            for each in overlay.header.keys
            if each not in keys
        )
        is_same = keys == overlay.header.keys
        kept.append(
            overlay if is_same else replace(overlay, header=overlay.header._replace(keys=keys))
        )
    return kept


def is_manual_by_dropped_key(base: Rendered, overlays: Sequence[Overlay]) -> bool:
    """Whether the skill is manual-only. `base` and `overlays` still have all their keys."""
    values: dict[str, object] = {MANUAL_KEY: text_at(base.text or "", MANUAL_KEY)}
    keys = (each for overlay in by_rank(overlays) for each in overlay.header.keys)
    return is_manual(values | {each.key: each.value for each in keys})


# PART: Check a finished `SKILL.md`, and point each finding at the line that wrote it.

_FILTER_HINT = (
    "Let the 'yaml' filter quote the whole value: key: {{ (\"Text \" ~ variable) | yaml }}"
)


def check_result(
    composed: Composed, base: Rendered, folder_name: str, renderer: Renderer
) -> Iterator[Diagnostic]:
    for found in at_source_lines(composed.check(folder_name, host_named(renderer.host)), base):
        yield _suggest_filter(found) if is_template(base.path) else found
    if is_template(base.path) and "\\n" in repr(renderer.project.settings.variables):
        yield from _check_split_values(base, composed.frontmatter)


def check_source_file(path: Path, host: str) -> Iterator[Diagnostic]:
    """Warn of what a build or an install mends, and what an agent would not load as it lies."""
    right = SKILL_TEMPLATE if is_template(path) else SKILL_FILE
    if path.name != right and path.name.lower() == right.lower():
        message = f"agents look for {SKILL_FILE}, in that spelling; a build writes it so"
        yield warning("advice.file-name", message, path, hint=f"Rename the file to {right}.")
    if is_template(path):
        return
    if host_named(host).drops(Flaw.BYTE_ORDER_MARK) and bytes_in(path).startswith(codecs.BOM_UTF8):
        message = f"{host} drops a skill that starts with a byte order mark; a build writes none"
        yield warning("file.unloadable", message, path, 1, "Save it as UTF-8 without the mark.")
    if host_named(host).drops(Flaw.LINKED_FILE) and reader.is_link(path):
        message = f"{host} drops a skill whose {SKILL_FILE} is a link; a build writes a copy"
        yield warning("file.unloadable", message, path, hint="Link the skill's folder instead.")


def _check_split_values(base: Rendered, frontmatter: Frontmatter) -> Iterator[Diagnostic]:
    """Find a key, or the frontmatter's end, that comes from the middle of another key's value."""
    lines = {line: f"the key '{key}'" for key, line in frontmatter.key_lines.items()}
    lines[body_start(split_lines(base.text or ""))] = "the end of the frontmatter"
    for line, what in lines.items():
        path, number = origin = base.origin(max(line, 1))
        is_split = line > 2 and origin == base.origin(line - 1)
        # A tag at the start of its line is meant to give whole lines.
        if is_split and number and not _line_of(path, number).lstrip().startswith("{"):
            message = f"a variable's value has a line break, and what follows it became {what}"
            yield warning("frontmatter.split-value", message, path, number, _FILTER_HINT)


def _suggest_filter(found: Diagnostic) -> Diagnostic:
    is_about_yaml = found.id in ("frontmatter.invalid", "description.invalid")
    if not (is_about_yaml and found.path and found.line):
        return found
    line = _line_of(found.path, found.line)
    # With an invisible character in the template's own text, the variable is not to blame.
    if "{{" not in line or not line.rstrip("\r\n").isprintable():
        return found
    return replace(found, hint=_FILTER_HINT)


def _line_of(path: Path, number: int) -> str:
    return "".join(split_lines(read_text(path))[number - 1 : number])
