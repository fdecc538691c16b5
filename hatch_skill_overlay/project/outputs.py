"""Make one file of the output: copy it or render it, fit it to the host, and check it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.context.plugins import PLUGIN_FILES
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, os_error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import FILE_BYTES, TEXT_BYTES, read_bytes, real_path
from hatch_skill_overlay.document.hosts import POLICY_FILE, HostChange
from hatch_skill_overlay.document.markdown import Link, relative_links
from hatch_skill_overlay.document.names import SKILL_FILE, is_in_overlay, is_skill_file, is_template
from hatch_skill_overlay.document.text import encoded_like, split_lines, text_or_none
from hatch_skill_overlay.document.validate import check_leftovers, check_side_file, is_markdown
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.contents import (
    Contents,
    personal_blocks_cut_warning,
    without_personal_blocks,
)
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.templates import Rendered, Renderer


class OutputFile(NamedTuple):
    """One file that a build will write: a copy of a source file, or generated content."""

    path: str
    """Relative to the skill's folder, with forward slashes."""
    source: Path
    mode: int
    content: bytes | None = None
    """`None` for a copy, which is read only when it is needed."""
    links: tuple[Link, ...] = ()
    rendered: Rendered | None = None
    layer: Layer | None = None
    """The layer of the overlay that adds the file, or `None` for a file of the skill."""

    @property
    def is_generated(self) -> bool:
        """Whether a template or an overlay gives the file, so that a build in place writes it."""
        is_from_main = self.path in (SKILL_FILE, POLICY_FILE) and is_template(self.source)
        return bool(self.rendered or self.layer) or is_from_main

    @property
    def size(self) -> int:
        return reader.status(self.source).st_size if self.content is None else len(self.content)

    def read(self) -> bytes:
        return read_bytes(self.source) if self.content is None else self.content


@dataclass
class OutputCollector:
    """Makes output files, and collects them with the diagnostics that came up."""

    renderer: Renderer
    files: dict[str, OutputFile] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    host_changes: list[HostChange] = field(default_factory=list)
    partials: list[Path] = field(default_factory=list)
    """The templates that were used but gave no file of their own."""

    def report_left_out(self, contents: Contents, folder: Path) -> None:
        """Record the files of a listed folder that cannot be read or are held back."""
        project = self.renderer.project
        for path, problem in contents.failures.items():
            self.diagnostics.append(as_left_out(os_error(problem, "read", path)))
        if project.keeps_tree:
            # That layout takes a plugin's own files later.
            held_back = [p for p in contents.held_back if not any(map(p.match, PLUGIN_FILES))]
            contents = replace(contents, held_back=held_back)
        self.diagnostics += contents.notes(folder, project.selection)

    def add(self, path: Path, top: Path, skill_folder: Path, skill_name: str) -> OutputFile | None:
        """Add the file by its path from `top`, and return it unless it is left out."""
        selection = self.renderer.project.selection
        name = selection.output_path(path).relative_to(top).as_posix()
        try:
            _require_utf8_name(name, path)
            status = require_publishable(path, self.renderer.project)
            reader.require_small(status.st_size, FILE_BYTES, path)
            file = OutputFile(name, path, status.st_mode & 0o777)
            if selection.renders(path):
                rendered = self.renderer.render(path, skill_folder, skill_name)
                self.partials += rendered.partials
                if rendered.data is not None and not rendered.data.strip():
                    # Another host may get text from this template.
                    self.partials.append(path)
                    change = HostChange(name, "leaves it out, as it renders to nothing")
                    self.host_changes.append(change)
                    return None
                file = self._with_rendered_text(file, rendered)
            # Reading the file also shows that it can be read.
            text = text_or_none(file.read()) if status.st_size <= TEXT_BYTES else None
        except SkillOverlayError as problem:
            self.diagnostics += map(as_left_out, problem.diagnostics)
            return None
        self.files[name] = self._fitted_and_checked(file, text) if text else file
        return self.files[name]

    def _with_rendered_text(self, file: OutputFile, rendered: Rendered) -> OutputFile:
        self.diagnostics += rendered.diagnostics
        content, text = rendered.data or b"", rendered.text
        if text and is_skill_file(file.source.name):
            # A skill among another's files gets an empty slot here, and its overlays on its own.
            content = compose(Base(text), Layers()).merged.data
        elif text and file.path.endswith(".md") and not rendered.diagnostics:
            errors = (each for each in check_leftovers(split_lines(text)) if each.is_error)
            self.diagnostics += at_source_lines(errors, rendered)
        return file._replace(mode=file.mode | stat.S_IWUSR, content=content, rendered=rendered)

    def _fitted_and_checked(self, file: OutputFile, original_text: str) -> OutputFile:
        """Cut out personal blocks, adapt the text to the host, and record its problems."""
        text = without_personal_blocks(original_text, file.path)
        if text != original_text:
            file = file._replace(content=text.encode())
            self.diagnostics.append(personal_blocks_cut_warning(file.source))
        if fitted := self.renderer.fit(text, is_skill_file(file.source.name)):
            text = fitted.text
            rendered = file.rendered and file.rendered.with_fitted_text(fitted)
            file = file._replace(content=encoded_like(file.read(), text), rendered=rendered)
            self.host_changes += (HostChange(file.path, words) for words in fitted.changes)
        problems = check_side_file(file.path, text)
        self.diagnostics += at_source_lines(problems, file.rendered or file.source)
        links = relative_links(text, file.path) if is_markdown(file.path) else ()
        return file._replace(links=tuple(links))


def as_left_out(problem: Diagnostic) -> Diagnostic:
    """Return the problem as a warning that a file is left out. One odd file fails no skill."""
    return replace(problem, severity="warning", message=f"{problem.message}, so it is left out")


def at_source_lines(
    diagnostics: Iterable[Diagnostic], file: Rendered | Path
) -> Iterator[Diagnostic]:
    """Point diagnostics that have no path at the file, or at the template line behind them."""
    for found in diagnostics:
        if found.path is not None:
            yield found
        elif isinstance(file, Path):
            yield replace(found, path=file)
        else:
            path, line = file.origin(found.line) if found.line else (file.path, None)
            yield replace(found, path=path, line=line)


def require_publishable(path: Path, project: Project) -> os.stat_result:
    """Return the file's status. Raise unless it is a regular file that the project may publish."""
    if is_in_overlay(real_path(path)):
        message = "this file is a link to an overlay, and overlays are never published as files"
        raise SkillOverlayError(error("source.link", message, path, hint="Remove the link."))
    if not project.contains(path):
        message = "this file is a link that points outside the project or into its .git folder"
        hint = "Replace the link with a copy, so that only the project's files are published."
        raise SkillOverlayError(error("source.link", message, path, hint=hint))
    return reader.regular_file_status(path)


def _require_utf8_name(name: str, path: Path) -> None:
    try:
        os.fsencode(name).decode()
    except UnicodeDecodeError:
        message = "this name is not valid UTF-8, which archives and sites need"
        raise SkillOverlayError(error("file.encoding", message, path, hint="Rename it.")) from None
