"""Render one template to text, in the template's own line ends."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    short_path,
    unique,
)
from hatch_skill_overlay.disk import limits, reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.disk.reads import note_read
from hatch_skill_overlay.document.frontmatter import Frontmatter
from hatch_skill_overlay.document.hosts import Fitted, fit_text
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE, is_overlay_name
from hatch_skill_overlay.document.text import line_end, read_text, split_lines, to_lf, with_line_end
from hatch_skill_overlay.project.personal import without_personal_blocks
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.template_text import LineOrigin, may_have_syntax, read_origins

if TYPE_CHECKING:
    from hatch_skill_overlay.project.template_text import Result

_WORTH_TWO_WORKERS = 16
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

    def fitted(self, fitted: Fitted) -> Rendered:
        """The same with the host's text, whose lines keep their origins."""
        trace = cache(lambda: list(map(self.origin, fitted.numbers)))
        return replace(self, data=fitted.text.encode(), trace=trace, frontmatter=None)


@dataclass(frozen=True)
class Renderer:
    """Renders the templates of one project for one host, from the files as they first are read."""

    project: Project
    host: str
    partials: dict[Path, str] = field(default_factory=dict)
    expected: dict[Path, tuple[int, int, Path | None]] = field(default_factory=dict)
    """For a template: which of how many workers renders it, and what that one gets next."""
    variables: Mapping[str, object] = field(default_factory=dict)
    """Those of one skill's overlays."""

    def expect(self, templates: Sequence[Path]) -> None:
        """Let workers compile these ahead, in this order. Jinja takes twice as long as the rest."""
        workers = 2 if len(templates) >= _WORTH_TWO_WORKERS and (os.cpu_count() or 1) > 1 else 1
        for number, (path, following) in enumerate(zip_longest(templates, templates[workers:])):
            self.expected[path] = number % workers, workers, following

    def fit(self, text: str, is_skill: bool) -> Fitted | None:
        """The text for the host, if that differs. An overlay's variables are the user's text."""
        return fit_text(text, self.project.fit, is_skill, list(_texts_in(self.variables)))

    def render(self, path: Path, skill_folder: Path, name: str) -> Rendered:
        try:
            source = read_text(path)
        except SkillOverlayError as problem:
            return Rendered(path, None, diagnostics=problem.diagnostics)
        if not may_have_syntax(source):
            return Rendered(path, source.encode())
        # `trace` keeps this for each skill, and one emoji makes a `str` four times as large.
        run = partial(self._run, path, source.encode(), Includes(self.project, skill_folder), name)
        result, partials = run(traced=False)
        if result.is_plain:
            return Rendered(path, source.encode())
        if result.text is None:
            return Rendered(path, None, partials, unique(result.diagnostics))
        text = to_lf(result.text)
        if source.lstrip().startswith("{"):
            # Tags such as `import` and `set` leave their line ends above the frontmatter.
            text = _BLANKS_ABOVE_FRONTMATTER.sub("", text)

        data = text.encode()

        @cache
        def trace() -> list[LineOrigin]:
            marked = run(traced=True)[0].text
            return read_origins(marked or "", data.decode(), path)

        with_ends = _restore_line_ends(text, source, path, trace)
        final = data if with_ends is text else with_ends.encode()
        return Rendered(path, final, partials, unique(result.diagnostics), trace)

    def _run(
        self, path: Path, data: bytes, includes: Includes, name: str, traced: bool
    ) -> tuple[Result, tuple[Path, ...]]:
        """The result of one rendering, and the partials that it took."""
        from hatch_skill_overlay.project.template_text import Job, TemplateText
        from hatch_skill_overlay.project.worker import render_bounded

        taken: list[Path] = []

        def load(wanted: str) -> TemplateText | tuple[Diagnostic, ...]:
            if (file := includes.find(wanted)) is None:
                return ()
            taken.append(file)
            # Another skill may have had it read already.
            note_read(file)
            if file not in self.partials:
                try:
                    self.partials[file] = without_personal_blocks(to_lf(read_text(file)), file.name)
                except SkillOverlayError as problem:
                    return problem.diagnostics
            return TemplateText(file, self.partials[file])

        source = TemplateText(path, to_lf(data.decode()))
        worker, workers, following = self.expected.pop(path, (0, 1, None))
        seconds, imports = limits.TEMPLATE_SECONDS, self.project.settings.imports
        job = Job(source, self._variables(name), seconds, traced, following, imports)
        result = render_bounded(job, load, worker, workers)
        if result.missing is not None:
            *others, last = result.diagnostics
            message, hint = includes.explain_missing(result.missing)
            last = replace(last, message=message, hint=hint)
            result = result._replace(diagnostics=(*others, last))
        return result, tuple(dict.fromkeys(file for file in taken if file != path))

    def _variables(self, name: str) -> dict[str, object]:
        project = self.project
        facts = {"name": project.name or project.root.name, "version": project.version}
        own = {k: v for k, v in self.variables.items() if k not in project.settings.assigned}
        variables = {**project.settings.variables, **own}
        return {
            **variables,
            "variables": variables,
            "name": name,
            "host": self.host,
            "project": {key: value for key, value in facts.items() if value is not None},
        }


def _texts_in(value: object) -> Iterator[str]:
    """Each line of each text in a value, also as a filter such as `yaml` or `tojson` prints it."""
    if isinstance(value, str):
        for line in filter(None, map(str.strip, value.splitlines())):
            yield from (line, json.dumps(line)[1:-1], json.dumps(line, ensure_ascii=False)[1:-1])
    elif isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(each)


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


# PART: Where `include`, `import` and `extends` may read from.


class Includes(NamedTuple):
    project: Project
    skill_folder: Path

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys([self.skill_folder, *self.project.search_folders]))

    def find(self, name: str) -> Path | None:
        path = self._first(name)
        return None if path is None or self._objection(path) else path

    def explain_missing(self, name: str) -> tuple[str, str]:
        """The message and the hint for a name that `find` did not give."""
        if (path := self._first(name)) and (objection := self._objection(path)):
            return f"'{name}' cannot be included: {objection}", "Move the text into a partial."
        places = ", ".join(f"{short_path(folder, self.project.root)}/" for folder in self.folders)
        if not _is_plain(name):
            hint = f"Name a file below one of these, without '..' or hidden folders: {places}"
            return f"'{name}' cannot be included from there", hint
        parent = PureWindowsPath(name).parent.as_posix()
        neighbours = {
            path.relative_to(folder).as_posix()
            for folder in self.folders
            for path in reader.glob(folder / parent, "*")
        }
        hint = f"{did_you_mean(name, neighbours)}It is looked for in: {places}"
        return f"there is no file '{name}' to include", hint

    def _candidates(self, name: str) -> list[Path]:
        parts = PureWindowsPath(name).parts
        return [folder.joinpath(*parts) for folder in self.folders] if _is_plain(name) else []

    def _first(self, name: str) -> Path | None:
        return next((path for path in self._candidates(name) if reader.is_file(path)), None)

    def _objection(self, path: Path) -> str | None:
        if is_overlay_name(path.name) or is_overlay_name(real_path(path).name):
            return "an overlay is never run as a template"
        if path.name == SKILL_FILE and reader.exists(path.with_name(SKILL_TEMPLATE)):
            return "it is the output of the template beside it"
        if not self.project.contains(path):
            return "it is a link to a file outside the project, or in its .git"
        return None


def _is_plain(name: str) -> bool:
    return stays_inside(name) and not any(
        part.startswith(".") for part in PureWindowsPath(name).parts
    )
