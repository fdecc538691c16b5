"""Jinja, set up for skills. Importing this is slow, so only `renderer` does, when it must."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any, ClassVar

import jinja2
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk.reads import note_read
from hatch_skill_overlay.document.text import read_text, to_lf
from hatch_skill_overlay.sources.template.includes import Includes
from hatch_skill_overlay.sources.template.literals import mask_literals
from hatch_skill_overlay.sources.template.origins import mark_lines
from hatch_skill_overlay.sources.template.printing import UnprintableError, as_yaml
from hatch_skill_overlay.sources.template.sandbox import LimitError, Sandbox, template_frames

_RAW_HINT = "To keep the braces as text, wrap them in {% raw %}."
_MAIN = "<main>"

Compiled = dict[tuple[Path, str, bool], CodeType]
"""The partials of one run, so that each is compiled once for all skills."""


@dataclass
class Run:
    """One rendering of one template, and what it met on the way."""

    path: Path
    includes: Includes
    variables: Mapping[str, object]
    compiled: Compiled
    traced: bool = False
    """Whether to mark each line of the output with its origin."""
    files: list[Path] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def render(self) -> str | None:
        try:
            text = self._environment().get_template(_MAIN).render()
            # An escape, or a folder's name in another encoding, can give what no file can hold.
            text.encode()
            return text
        except SkillOverlayError as problem:
            self.diagnostics += problem.diagnostics
        except Exception as problem:  # A template can raise whatever Python can.
            self.diagnostics.append(self._explain(problem))
        return None

    def report_undefined(self, name: str | None, message: str, is_variable: bool) -> None:
        if is_variable and name:
            message = f"'{name}' is not defined"
            hint = self._undefined_name_hint(name) + _RAW_HINT
        else:
            hint = "Correct the name, or give a fallback with the 'default' filter."
        path, line = self._current_place()
        self.diagnostics.append(error("template.undefined", message, path, line, hint))

    def _undefined_name_hint(self, name: str) -> str:
        for key in self.variables:
            if key.startswith(f"{name}-"):
                return f'Jinja reads a hyphen as a minus, so write variables["{key}"]. '
        return did_you_mean(name, self.variables) or "Add it to the 'variables' setting. "

    def _environment(self) -> jinja2.Environment:
        environment = Sandbox(
            loader=_Loader(self),
            undefined=type("Undefined", (_Undefined,), {"_run": self}),
            extensions=[_Unmask],
            auto_reload=False,
            # Each template runs once, so folding constants would only cost time.
            optimized=False,
        )
        environment.filters["yaml"] = as_yaml
        # Builds are reproducible.
        del environment.filters["random"], environment.globals["lipsum"]
        # As globals, imported macros see them too; as a copy, no skill changes another's.
        environment.globals.update(copy.deepcopy(self.variables))
        return environment

    def _current_place(self) -> tuple[Path, int | None]:
        for frame in template_frames():
            template = frame.f_globals["__jinja_template__"]
            return Path(template.filename), template.get_corresponding_lineno(frame.f_lineno)
        return self.path, None

    def _explain(self, problem: Exception) -> Diagnostic:
        path, line = self._place_of(problem)
        if isinstance(problem, jinja2.TemplateSyntaxError):
            message = (problem.message or "invalid syntax").rstrip(".")
            return error("template.syntax", message, path, line, f"Mend the tag. {_RAW_HINT}")
        if isinstance(problem, jinja2.TemplateNotFound):
            message, hint = self.includes.explain_missing(str(problem.name))
            return error("template.include", message, path, line, hint)
        if isinstance(problem, LimitError):
            return error("template.limit", problem.args[0], path, line, problem.args[1])
        if isinstance(problem, UnprintableError):
            return error("template.object", problem.args[0], path, line, problem.args[1])
        if isinstance(problem, UnicodeEncodeError):
            message = f"the template gives {problem.object[problem.start]!r}, which is no character"
            hint = "Correct the escape; if it comes from the folder's name, use a UTF-8 locale."
            return error("template.failed", message, path, line, hint)
        if isinstance(problem, RecursionError):
            message = "macros call each other without end, or tags are nested too deep"
            return error("template.failed", message, path, line, "Break the cycle.")
        message = f"the template failed: {problem}"
        return error("template.failed", message, path, line, f"Mend the expression. {_RAW_HINT}")

    def _place_of(self, problem: Exception) -> tuple[Path, int | None]:
        """The template and line at which an exception arose.

        Jinja rewrites the traceback so that it names templates and their lines.
        """
        if isinstance(problem, jinja2.TemplateSyntaxError) and problem.filename:
            return Path(problem.filename), problem.lineno
        place: tuple[Path, int | None] = (self.path, None)
        entry = problem.__traceback__
        while entry:
            if (path := Path(entry.tb_frame.f_code.co_filename)) in self.files:
                place = (path, entry.tb_lineno)
            entry = entry.tb_next
        return place


class _Loader(jinja2.BaseLoader):
    def __init__(self, run: Run) -> None:
        self.run = run
        self.mask = ""

    def load(
        self,
        environment: jinja2.Environment,
        name: str,
        globals: MutableMapping[str, Any] | None = None,  # noqa: A002
    ) -> jinja2.Template:
        run = self.run
        path = run.path if name == _MAIN else run.includes.find(name)
        if path is None:
            raise jinja2.TemplateNotFound(name)
        run.files.append(path)
        # Another skill may have had it compiled already.
        note_read(path)
        key = (path, name, run.traced)
        if (code := run.compiled.get(key)) is None:
            source, self.mask = mask_literals(to_lf(read_text(path)))
            code = environment.compile(source, name, str(path))
            if name != _MAIN:
                run.compiled[key] = code
        return environment.template_class.from_code(environment, code, globals or {})


class _Unmask(Extension):
    """An extension that restores the braces hidden from the lexer, and marks origins when asked."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        loader = self.environment.loader
        assert isinstance(loader, _Loader)
        assert isinstance(self.environment, Sandbox)
        path = Path(stream.filename or "")
        for token in stream:
            if token.type == "variable_begin" and loader.run.traced:
                yield Token(token.lineno, "data", mark_lines("", path, token.lineno))
            if token.type in ("data", "string"):
                self.environment.check_time()
                value = token.value.replace(loader.mask, "{")
                if token.type == "data" and loader.run.traced:
                    value = mark_lines(value, path, token.lineno)
                token = Token(token.lineno, token.type, value)
            yield token


class _Undefined(jinja2.StrictUndefined):
    """An undefined value that reports an error and lets the run go on, so that all are reported."""

    _run: ClassVar[Run]
    """Jinja takes a class rather than a factory, so each run sets this in a subclass."""

    def _report(self, *_: object, **__: object) -> Any:
        is_variable = self._undefined_obj is jinja2.utils.missing and not self._undefined_hint
        self._run.report_undefined(self._undefined_name, self._undefined_message, is_variable)
        return self

    def _report_as_number(self) -> Any:
        self._report()
        return 0

    def __str__(self) -> str:  # type: ignore[override]
        self._report()
        return f"{{{{ {self._undefined_name} }}}}"

    __repr__ = __str__

    def __bool__(self) -> bool:  # type: ignore[override]
        self._report()
        return False

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._report()
        return iter(())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._report()

    __call__ = __getitem__ = __contains__ = __pos__ = __neg__ = _report
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _report
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _report
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _report
    __len__ = __int__ = __hash__ = _report_as_number
