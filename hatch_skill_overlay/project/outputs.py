"""Work out one file of the output: copy it or render it, and check it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, os_error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.limits import FILE_BYTES, TEXT_BYTES
from hatch_skill_overlay.disk.reader import read_bytes, real_path, require_small
from hatch_skill_overlay.document.hosts import POLICY_FILE, HostChange
from hatch_skill_overlay.document.markdown import Link, relative_links
from hatch_skill_overlay.document.names import (
    SKILL_FILE,
    is_in_overlay,
    is_skill_file,
    is_template,
)
from hatch_skill_overlay.document.text import encoded_like, split_lines, text_in
from hatch_skill_overlay.document.validate import check_leftovers, check_side_file, is_markdown
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.personal import cut_warning, without_personal_blocks
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.templates import Rendered, Renderer


@dataclass(frozen=True)
class OutputFile:
    path: str
    """Relative to the skill's folder, with forward slashes."""
    source: Path
    mode: int
    content: bytes | None = None
    """`None` for a copy, which is read only when it is needed."""
    links: tuple[Link, ...] = ()
    rendered: Rendered | None = field(default=None, compare=False)
    layer: Layer | None = None
    """That of the overlay which adds it, if it is not the skill's own."""

    @property
    def is_rendered(self) -> bool:
        return bool(self.rendered) or (
            self.path in (SKILL_FILE, POLICY_FILE) and is_template(self.source)
        )

    @property
    def size(self) -> int:
        return reader.status(self.source).st_size if self.content is None else len(self.content)

    def read(self) -> bytes:
        return read_bytes(self.source) if self.content is None else self.content


@dataclass
class Outputs:
    """Files for the output, and what was met while they were made."""

    files: list[OutputFile] = field(default_factory=list)
    findings: list[Diagnostic] = field(default_factory=list)
    host_changes: list[HostChange] = field(default_factory=list)
    empty: list[Rendered] = field(default_factory=list)
    """The templates that gave nothing, and so no file."""

    def add(self, path: Path, top: Path, renderer: Renderer, folder: Path, name: str) -> None:
        """Add a file below `top`. A template is rendered for the skill `name` in `folder`."""
        selection = renderer.project.selection
        inner = selection.output_of(path).relative_to(top).as_posix()
        try:
            _require_text_name(inner, path)
            status = require_publishable(path, renderer.project)
            require_small(status.st_size, FILE_BYTES, path)
            file = OutputFile(inner, path, mode_of(status))
            if selection.renders(path):
                file = self._render(file, renderer, folder, name)
            if file.rendered and file.rendered.data is not None and not file.rendered.data.strip():
                self.empty.append(file.rendered)
                self.host_changes.append(
                    HostChange(inner, "leaves it out, as it renders to nothing")
                )
                return
            # Reading it also shows that it can be read.
            text = text_in(file.read()) if status.st_size <= TEXT_BYTES else None
        except SkillOverlayError as problem:
            self.findings += map(as_left_out, problem.diagnostics)
            return
        if text and (shared := without_personal_blocks(text, inner)) != text:
            file, text = replace(file, content=shared.encode()), shared
            self.findings.append(cut_warning(path))
        if text and (fitted := renderer.fit(text, is_skill_file(path.name))):
            content, text = encoded_like(file.read(), fitted.text), fitted.text
            file = replace(
                file, content=content, rendered=file.rendered and file.rendered.fitted(fitted)
            )
            self.host_changes += (HostChange(inner, words) for words in fitted.changes)
        if text:
            self.findings += at_source_lines(check_side_file(inner, text), file.rendered or path)
            if is_markdown(inner):
                file = replace(file, links=tuple(relative_links(text, inner)))
        self.files.append(file)

    def _render(self, file: OutputFile, renderer: Renderer, folder: Path, name: str) -> OutputFile:
        rendered = renderer.render(file.source, folder, name)
        self.findings += rendered.diagnostics
        content, text = rendered.data or b"", rendered.text
        if text and is_skill_file(file.source.name):
            # A skill among the files of another has its slot, and gets its overlays on its own.
            content = compose(Base(text), Layers()).merged.data
        elif text and file.path.endswith(".md") and not rendered.diagnostics:
            found = (each for each in check_leftovers(split_lines(text)) if each.is_error)
            self.findings += at_source_lines(found, rendered)
        return replace(file, mode=file.mode | stat.S_IWUSR, content=content, rendered=rendered)


def _require_text_name(name: str, path: Path) -> None:
    try:
        os.fsencode(name).decode()
    except UnicodeDecodeError:
        message = "this name is not valid UTF-8, which archives and sites need"
        raise SkillOverlayError(error("file.encoding", message, path, hint="Rename it.")) from None


def as_left_out(found: Diagnostic) -> Diagnostic:
    """The problem as a warning that a file is left out. One odd file never costs a whole skill."""
    return replace(found, severity="warning", message=f"left out: {found.message}")


def require_publishable(path: Path, project: Project) -> os.stat_result:
    """The status of a plain file that is the project's to publish."""
    if is_in_overlay(real_path(path)):
        message = "this is a link to an overlay, which never ships as a file"
        raise SkillOverlayError(error("source.link", message, path, hint="Remove the link."))
    if not project.contains(path):
        message = "this is reached by a link that leaves the project, or leads into its .git"
        hint = "Copy it into the project, so that a build publishes only the project's files."
        raise SkillOverlayError(error("source.link", message, path, hint=hint))
    try:
        status = reader.status(path)
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None
    if not stat.S_ISREG(status.st_mode):
        message = "this is neither a file nor a folder"
        raise SkillOverlayError(error("file.inaccessible", message, path, hint="Remove it."))
    return status


def mode_of(status: os.stat_result) -> int:
    return status.st_mode & 0o777


def at_source_lines(
    diagnostics: Iterable[Diagnostic], file: Rendered | Path
) -> Iterator[Diagnostic]:
    """Point diagnostics about a text at its file, or at the template line that wrote it."""
    for found in diagnostics:
        if found.path is not None:
            yield found
        elif isinstance(file, Path):
            yield replace(found, path=file)
        else:
            path, line = file.origin(found.line) if found.line else (file.path, None)
            yield replace(found, path=path, line=line)
