"""Render one template to text, in the template's own line ends."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.document.frontmatter import Frontmatter
from hatch_skill_overlay.document.text import line_end, read_text, split_lines, to_lf, with_line_end
from hatch_skill_overlay.sources.template.includes import Includes
from hatch_skill_overlay.sources.template.literals import has_syntax
from hatch_skill_overlay.sources.template.origins import LineOrigin, read_origins

if TYPE_CHECKING:
    from hatch_skill_overlay.sources.template.engine import Compiled

_BLANKS_ABOVE_FRONTMATTER = re.compile(r"\A\s*\n(?=---[ \t]*\n)")


@dataclass(frozen=True)
class Rendered:
    path: Path
    data: bytes | None
    """UTF-8, or `None` if the template failed. An undefined name gives text and an error."""
    partials: tuple[Path, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    trace: Callable[[], Sequence[LineOrigin]] | None = field(default=None, compare=False)
    frontmatter: Frontmatter | None = None
    """That of the text, if an earlier run has read it."""

    @property
    def text(self) -> str | None:
        return None if self.data is None else self.data.decode()

    def origin(self, line: int) -> LineOrigin:
        """Where a line of `text` was written."""
        if self.trace is None:
            return LineOrigin(self.path, line)
        origins = self.trace()
        return origins[line - 1] if line <= len(origins) else LineOrigin(self.path, None)


@dataclass(frozen=True)
class Renderer:
    """Renders the templates of one project for one host, from the files as they first are read."""

    project: Project
    host: str
    compiled: Compiled = field(default_factory=dict)

    def render(self, path: Path, skill_folder: Path, name: str) -> Rendered:
        try:
            source = read_text(path)
        except SkillOverlayError as problem:
            return Rendered(path, None, diagnostics=problem.diagnostics)
        if not has_syntax(source):
            return Rendered(path, source.encode())

        from hatch_skill_overlay.sources.template.engine import Run

        arguments = (path, Includes(self.project, skill_folder), self._variables(name))
        run = Run(*arguments, self.compiled)
        output = run.render()
        partials = tuple(dict.fromkeys(file for file in run.files if file != path))
        if output is None:
            return Rendered(path, None, partials, unique(run.diagnostics))
        text = to_lf(output)
        if source.lstrip().startswith("{"):
            # Tags such as `import` and `set` leave their line ends above the frontmatter.
            text = _BLANKS_ABOVE_FRONTMATTER.sub("", text)

        data = text.encode()

        @cache
        def trace() -> list[LineOrigin]:
            marked = Run(*arguments, self.compiled, traced=True).render()
            return read_origins(marked or "", data.decode(), path)

        with_ends = _restore_line_ends(text, source, path, trace)
        final = data if with_ends is text else with_ends.encode()
        return Rendered(path, final, partials, unique(run.diagnostics), trace)

    def _variables(self, name: str) -> dict[str, object]:
        project = self.project
        facts = {"name": project.name or project.root.name, "version": project.version}
        return {
            **project.settings.variables,
            "variables": project.settings.variables,
            "name": name,
            "host": self.host,
            "project": {key: value for key, value in facts.items() if value is not None},
        }


def _restore_line_ends(
    text: str, source: str, path: Path, trace: Callable[[], list[LineOrigin]]
) -> str:
    end = line_end(source)
    if "\r" not in source:
        return text
    if with_line_end(source, end) == source:
        return text.replace("\n", end)
    own_ends = {
        LineOrigin(path, number): line[len(line.rstrip("\r\n")) :]
        for number, line in enumerate(split_lines(source), 1)
    }
    return "".join(
        line.replace("\n", own_ends.get(origin) or end)
        for line, origin in zip(split_lines(text), trace(), strict=True)
    )
