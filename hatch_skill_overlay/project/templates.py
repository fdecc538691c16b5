"""Render one template to text, in a worker process that a runaway template cannot escape.

One process serves all the templates of a run, and asks this one for each input. It is started
anew, since Windows cannot fork and a fork is not safe among the threads of `mkdocs serve`.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.context.skill_files import SourceTotal
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.document.comments import PLACEHOLDER
from hatch_skill_overlay.document.frontmatter import Frontmatter
from hatch_skill_overlay.document.hosts import Fitted, fit_text
from hatch_skill_overlay.document.markdown import find_in_prose, kinds_near
from hatch_skill_overlay.document.names import is_skill_file
from hatch_skill_overlay.document.text import line_end, read_text, split_lines, to_lf, with_line_end
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.template_inputs import TemplateInputs
from hatch_skill_overlay.project.template_text import (
    COSTLY_HINT,
    JINJA_OPENER,
    Ask,
    JobResult,
    OriginSpan,
    RenderJob,
    Request,
    RequestKind,
    TemplateText,
)

if TYPE_CHECKING:
    from subprocess import Popen

TEMPLATE_SECONDS = 5
_WORKER_PROGRAM = f"""
import gc, sys
gc.disable()
sys.path[:] = sys.argv[1:]
from {__package__}.jinja import serve
serve()
"""


class LineOrigin(NamedTuple):
    """The source file and line that wrote a line of output."""

    path: Path
    line: int

    def read(self) -> str:
        return "".join(split_lines(read_text(self.path))[self.line - 1 : self.line])


class Rendered(NamedTuple):
    """The output of a template, or the text of a plain file, with the origin of each line."""

    path: Path
    data: bytes | None
    """UTF-8, or `None` if the template failed. An undefined name gives text and an error."""
    partials: tuple[Path, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    origins: Sequence[OriginSpan] = ()
    """Empty if each line comes from the same line of `path`."""
    unfitted_lines: Sequence[int] = ()
    """If the text was fitted to a host: the number that each line had before."""
    frontmatter: Frontmatter | None = None
    """The text's frontmatter, if it has been parsed already."""
    quoted: tuple[Path, ...] = ()
    """Those of `partials` that `read_file` gave, which are files in their own right too."""
    uses_inputs: bool = False
    """Whether the template asked for a file, a command or metadata. No other tool's would."""
    lacks_permission: bool = False
    """Whether the template failed because the project's code may not run."""
    compiled: bytes | None = None
    """The template's code, if a cache asked for it and has none for this text."""

    @property
    def text(self) -> str | None:
        return None if self.data is None else self.data.decode()

    @property
    def is_unreadable(self) -> bool:
        """Whether the template failed, and may be meant for another tool's generator."""
        return has_errors(self.diagnostics) and not self.uses_inputs

    def origin(self, line: int) -> LineOrigin:
        """Return the file and line that wrote this line of `text`."""
        if line <= len(self.unfitted_lines):
            line = self.unfitted_lines[line - 1]
        if not self.origins:
            return LineOrigin(self.path, line)
        index = bisect_right(self.origins, line, key=lambda span: span[0]) - 1
        first_line, path, source_line, step = self.origins[index]
        return LineOrigin(Path(path), source_line + step * (line - first_line))

    def with_fitted_text(self, fitted: Fitted) -> Rendered:
        """Return a copy with the text as adapted for a host, whose lines keep their origins."""
        data = fitted.text.encode()
        return self._replace(data=data, unfitted_lines=fitted.numbers, frontmatter=None)


@dataclass(frozen=True)
class Renderer:
    """Renders the templates of one project for one host."""

    project: Project
    host: str
    variables: Mapping[str, object] = field(default_factory=dict)
    """The variables of one skill's overlays."""
    partial_texts: dict[Path, str] = field(default_factory=dict)
    """Each partial is read once, so that all skills of a build get the same text."""
    total: SourceTotal = field(default_factory=lambda: SourceTotal(Path(), is_limited=False))
    """What all templates have cost so far. A stranger's skills are limited as a whole too."""

    def fit(self, text: str, is_skill: bool) -> Fitted | None:
        """Return the text for the host, or `None` if the host changes nothing."""
        users_text = list(_printed_forms(self.variables))
        return fit_text(text, self.project.fit, is_skill, users_text)

    def render(
        self, path: Path, skill_folder: Path, name: str, compiled: bytes | None = None
    ) -> Rendered:
        """Render a template of the skill `name`, and keep the template's line ends.

        A cache passes `compiled` from an earlier result, or empty if it has none yet.
        """
        self.total.add()
        try:
            source = read_text(path)
        except SkillOverlayError as problem:
            return Rendered(path, None, diagnostics=problem.diagnostics)
        started, rendered = time.monotonic(), Rendered(path, source.encode())
        if JINJA_OPENER.search(source):
            inputs = TemplateInputs(self.project, path, skill_folder, self.partial_texts)
            job = self._job(TemplateText(path, to_lf(source)), name, compiled)
            rendered = self._run(job, source, inputs)
        self.total.add(size=len(rendered.data or b""), started=started)
        return rendered

    def _run(self, job: RenderJob, source: str, inputs: TemplateInputs) -> Rendered:
        """Have the worker render the job, whose template is written as `source` in its file."""
        path, result = job.template.path, _WORKER.render(job, inputs.answer)
        rendered = Rendered(
            path,
            None,
            tuple(dict.fromkeys(e for e in (*inputs.partials, *inputs.quoted) if e != path)),
            unique([*inputs.warnings, *result.diagnostics]),
            result.origins,
            quoted=tuple(inputs.quoted),
            uses_inputs=inputs.has_asked,
            lacks_permission=inputs.lacks_permission,
            compiled=result.compiled,
        )
        if result.text is None:
            return rendered
        text = _with_line_ends_of(source, result.text, rendered)
        may_quote = inputs.has_asked and is_skill_file(path.name)
        found = (*rendered.diagnostics, *(_quoted_slot_errors(text, rendered) if may_quote else ()))
        return rendered._replace(data=text.encode(), diagnostics=found)

    def _job(self, template: TemplateText, name: str, compiled: bytes | None) -> RenderJob:
        settings = self.project.settings
        weakest_first = [*(kit.settings for kit in self.project.kits), settings]
        variables = {key: value for each in weakest_first for key, value in each.variables.items()}
        variables |= {k: v for k, v in self.variables.items() if k not in settings.assigned}
        names = {**variables, "variables": variables, "name": name, "host": self.host}
        imports = tuple(partial for each in weakest_first for partial in each.imports)
        fields = dict.fromkeys(["name", *self.project.metadata, *self.project.hatch.fields])
        tables: dict[RequestKind, list[str]] = {"project": [f for f in fields if f != "dynamic"]}
        if settings.commands or "commands" not in variables:
            tables["commands"] = list(settings.commands)
        return RenderJob(template, names, TEMPLATE_SECONDS, imports, tables, compiled)


def _quoted_slot_errors(text: str, rendered: Rendered) -> Iterator[Diagnostic]:
    """Refuse a placeholder from a quoted file or a command, which would become the slot."""
    lines = split_lines(text)
    for index, match in find_in_prose(PLACEHOLDER, lines, kinds_near(lines, ["USER_OVERLAY"])):
        origin = rendered.origin(index + 1)
        if not PLACEHOLDER.search(origin.read()):
            message = f"this line inserts {match[0]}, which would count as the place for overlays"
            hint = "To show it as plain text, wrap this line in a code block."
            yield error("placeholder.leftover", message, *origin, hint)


def _printed_forms(value: object) -> Iterator[str]:
    """Yield each line of text in a value, both plain and as `yaml` or `tojson` would print it."""
    if isinstance(value, str):
        for line in filter(None, map(str.strip, value.splitlines())):
            yield from (line, json.dumps(line)[1:-1], json.dumps(line, ensure_ascii=False)[1:-1])
    elif isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _printed_forms(each)


def _with_line_ends_of(source: str, text: str, rendered: Rendered) -> str:
    """Return `text` with each line ending as the line of `source` that wrote it does."""
    if "\r" not in source:
        return text
    usual_end = line_end(source)
    if with_line_end(source, usual_end) == source:
        return text.replace("\n", usual_end)
    ends = {
        LineOrigin(rendered.path, number): line[len(line.rstrip("\r\n")) :]
        for number, line in enumerate(split_lines(source), 1)
    }
    return "".join(
        line.replace("\n", ends.get(rendered.origin(number)) or usual_end)
        for number, line in enumerate(split_lines(text), 1)
    )


class _RenderWorker:
    """The process that runs `jinja.serve`. It starts on first use, and again after a runaway."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Popen[bytes] | None = None
        atexit.register(self._stop)

    def render(self, job: RenderJob, ask: Ask) -> JobResult:
        """Render the job in the worker process, and stop that process if it hits a limit."""
        if not _is_plain_data(job.variables):
            # Only a caller of the API can give Python objects, and those cannot leave its process.
            from hatch_skill_overlay.project.jinja import TemplateRun

            return TemplateRun(job, ask).render()
        result = None
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start(job.template.path)
                result = self._run(job, ask)
            finally:
                # A runaway may have left the process short of memory, or halfway through a message.
                if result is None or result.hit_limit:
                    self._stop()
        message = f"the template ran for over {job.seconds:g} seconds, or used too much memory"
        stopped = error("template.limit", message, job.template.path, hint=COSTLY_HINT)
        return result or JobResult(None, (stopped,))

    def _run(self, job: RenderJob, ask: Ask) -> JobResult | None:
        """Send the job, and then each input that is asked for. Return `None` for a runaway."""
        # The search for inputs counts as the template's time too, but the wait for a command not.
        deadline = time.thread_time() + job.seconds
        message = self._exchange(job)
        while isinstance(message, Request) and time.thread_time() < deadline:
            message = self._exchange(ask(message))
        return message if isinstance(message, JobResult) else None

    def _exchange(self, message: object) -> object:
        """Send a message and return the answer, or `None` if the process has ended."""
        import pickle

        assert self._process and self._process.stdin and self._process.stdout  # noqa: PT018
        try:
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def _start(self, template: Path) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        self._stop()
        paths = [*map(os.path.abspath, filter(None, sys.path)), str(Path(__file__).parents[2])]
        # With -P, no module of the current folder is imported.
        command = [sys.executable or "", "-P", "-c", _WORKER_PROGRAM, *paths]
        with suppress(OSError):
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, cwd=sys.prefix)
        if self._process is None or self._exchange("ready?") is None:
            message = "cannot start the process that renders templates"
            hint = f"Check that {sys.executable} runs, and can import jinja2."
            raise SkillOverlayError(error("template.failed", message, template, hint=hint))

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving the block closes the pipes, and waits.
            with suppress(OSError), process:
                process.kill()


_WORKER = _RenderWorker()


def _is_plain_data(value: object) -> bool:
    """Return whether the value is one that a settings file could give."""
    if type(value) is dict:
        return all(map(_is_plain_data, value.items()))
    if type(value) is list or type(value) is tuple:
        return all(map(_is_plain_data, value))
    return type(value).__module__ == "datetime" or type(value) in (str, int, float, bool, NoneType)
