"""Work out one finished skill: render it, put its overlays in, and check it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    os_error,
    unique,
    warning,
)
from hatch_skill_overlay.files import real_path
from hatch_skill_overlay.limits import FILE_BYTES
from hatch_skill_overlay.overlay.find import is_overlay_name
from hatch_skill_overlay.overlay.layers import Layer, Layers, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged, apply_overlays
from hatch_skill_overlay.render.project import Project
from hatch_skill_overlay.render.sources import (
    SKILL_FILE,
    SKILL_TEMPLATE,
    TEMPLATE_SUFFIX,
    SkillSource,
    companion_files,
    is_template,
)
from hatch_skill_overlay.render.templates import Rendered, Renderer
from hatch_skill_overlay.skill.frontmatter import Frontmatter, parse_frontmatter
from hatch_skill_overlay.skill.validate import (
    check_body,
    check_frontmatter,
    check_leftovers,
    is_valid_name,
    name_from,
)
from hatch_skill_overlay.text import encoding_of, read_bytes, read_text, require_small, split_lines


@dataclass(frozen=True)
class OutputFile:
    path: str
    """Relative to the skill's folder, with forward slashes."""
    source: Path
    mode: int
    content: bytes | None = None
    """`None` for a copy, which is read only when it is needed."""

    def read(self) -> bytes:
        return read_bytes(self.source) if self.content is None else self.content


@dataclass(frozen=True)
class PlannedSkill:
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
    """Where its partials were looked for."""
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def folder(self) -> Path:
        return self.source.folder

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


def render_base(source: SkillSource, renderer: Renderer) -> PlannedSkill:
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


def finish_skill(skill: PlannedSkill, renderer: Renderer, layers: Layers) -> PlannedSkill:
    project = renderer.project
    overlays, lookup_findings = project.lookup.find(layers, [skill.name], skill.folder)
    skill = replace(skill, overlays=tuple(overlays))
    # A failure leaves something out of the result, so `ignore` cannot silence it.
    failures = [*skill.base.diagnostics, *(each for each in lookup_findings if each.is_error)]
    findings = [*_check_file_name(skill.source.file), *lookup_findings]
    files, partials, sought = [], list(skill.base.partials), list(skill.base.sought)
    if (text := skill.base.text) is None:
        findings += (each for overlay in overlays for each in overlay.diagnostics)
    else:
        merged = apply_overlays(text, overlays)
        skill = replace(skill, merged=merged)
        findings += _located(merged.diagnostics, skill.base)
        if not skill.base.diagnostics:
            findings += _check(skill, merged)
        files.append(_main_file(skill, merged))

    def unlisted(folder: Path, problem: OSError) -> None:
        failures.append(os_error(problem, "read", folder))

    for path in companion_files(skill.source, project.root, project.out, unlisted):
        try:
            file, rendered = _companion(path, skill, renderer)
        except SkillOverlayError as problem:
            failures.extend(problem.diagnostics)
            continue
        files.append(file)
        if rendered:
            failures.extend(rendered.diagnostics)
            partials += rendered.partials
            sought += rendered.sought
            findings += _check_companion(file, rendered)
    kept = [each for each in findings if each.id not in project.settings.ignore]
    return replace(
        skill,
        files=tuple(files),
        partials=tuple(dict.fromkeys(partials)),
        sought=tuple(sought),
        diagnostics=unique([*failures, *kept]),
    )


def _render_as(name: str, source: SkillSource, renderer: Renderer) -> PlannedSkill:
    try:
        _require_publishable(source.file, renderer.project)
        if source.is_template:
            base = renderer.render(source.file, source.folder, name)
        else:
            base = Rendered(source.file, read_text(source.file).encode())
    except SkillOverlayError as problem:
        base = Rendered(source.file, None, diagnostics=problem.diagnostics)
    if (text := base.text) is None:
        return PlannedSkill(name, source, base)
    return PlannedSkill(name, source, base, parse_frontmatter(split_lines(text)))


def _main_file(skill: PlannedSkill, merged: Merged) -> OutputFile:
    source = skill.source.file
    content = merged.data
    if not skill.source.is_template and content == skill.base.data:
        original = read_bytes(source)
        if encoding_of(original) == "utf-8":
            content = original
    return OutputFile(SKILL_FILE, source, _mode(_status(source)) | stat.S_IWUSR, content)


def _companion(
    path: Path, skill: PlannedSkill, renderer: Renderer
) -> tuple[OutputFile, Rendered | None]:
    _require_publishable(path, renderer.project)
    status = _status(path)
    require_small(status.st_size, FILE_BYTES, path)
    name, mode = path.relative_to(skill.folder).as_posix(), _mode(status)
    if not is_template(path) or path.name == TEMPLATE_SUFFIX:
        return OutputFile(name, path, mode), None
    rendered = renderer.render(path, skill.folder, skill.name)
    content = rendered.data or b""
    return OutputFile(name[: -len(TEMPLATE_SUFFIX)], path, mode | stat.S_IWUSR, content), rendered


def _require_publishable(path: Path, project: Project) -> None:
    if is_overlay_name(real_path(path).name):
        message = "this is a link to an overlay, which never ships as a file"
        raise SkillOverlayError(error("source.link", message, path, hint="Remove the link."))
    if not project.contains(path):
        message = "this is reached by a link that leaves the project"
        hint = "Copy it into the project, so that a build publishes only the project's files."
        raise SkillOverlayError(error("source.link", message, path, hint=hint))
    if not stat.S_ISREG(_status(path).st_mode):
        message = "this is neither a file nor a folder"
        raise SkillOverlayError(error("file.inaccessible", message, path, hint="Remove it."))


def _mode(status: os.stat_result) -> int:
    return status.st_mode & 0o777


def _status(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None


def _check_file_name(path: Path) -> Iterator[Diagnostic]:
    right = SKILL_TEMPLATE if is_template(path) else SKILL_FILE
    if path.name != right and path.name.lower() == right.lower():
        message = f"agents look for {SKILL_FILE}, in that spelling; a build writes it so"
        yield warning("advice.file-name", message, path, hint=f"Rename the file to {right}.")


def _check(skill: PlannedSkill, merged: Merged) -> Iterator[Diagnostic]:
    name = (
        skill.name if skill.source.in_own_folder else skill.frontmatter.text("name") or skill.name
    )
    for found in _located(check_frontmatter(skill.frontmatter, name), skill.base):
        yield _suggest_filter(found) if skill.source.is_template else found
    blamed: list[Line] = []
    for found in check_body(merged.lines):
        if found.line is None:
            yield replace(found, path=skill.source.file)
            continue
        blamed = blamed or list(merged.blame())
        line = blamed[found.line - 1]
        # Each overlay was checked when it was read.
        if line.layer is Layer.BASE:
            yield from _located([replace(found, line=line.number)], skill.base)


def _check_companion(file: OutputFile, rendered: Rendered) -> Iterator[Diagnostic]:
    if file.path.endswith(".md") and rendered.text and not rendered.diagnostics:
        found = check_leftovers(split_lines(rendered.text))
        yield from _located((each for each in found if each.is_error), rendered)


def _located(diagnostics: Iterable[Diagnostic], rendered: Rendered) -> Iterator[Diagnostic]:
    """Point diagnostics about rendered text at the template line that wrote it."""
    for found in diagnostics:
        if found.path is None:
            path, line = rendered.origin(found.line) if found.line else (rendered.path, None)
            found = replace(found, path=path, line=line)
        yield found


def _suggest_filter(found: Diagnostic) -> Diagnostic:
    is_about_yaml = found.id in ("frontmatter.invalid", "description.invalid")
    if not (is_about_yaml and found.path and found.line):
        return found
    line = "".join(split_lines(read_text(found.path))[found.line - 1 : found.line])
    # With an invisible character in the template's own text, the variable is not to blame.
    if "{{" not in line or not line.rstrip("\r\n").isprintable():
        return found
    hint = "Let the 'yaml' filter quote the whole value: key: {{ (\"Text \" ~ variable) | yaml }}"
    return replace(found, hint=hint)
