"""Jinja, set up for skills. Importing this is slow, so as a rule only `worker` does."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import CodeType
from typing import Any, ClassVar, NamedTuple

import jinja2
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.project.sandbox import (
    LimitError,
    Sandbox,
    UnprintableError,
    as_yaml,
    template_frames,
)
from hatch_skill_overlay.project.template_text import (
    COSTLY_HINT,
    Job,
    Load,
    Result,
    TemplateText,
    has_syntax,
    mark_lines,
    mask_literals,
    without_marks,
)

# PART: The `frontmatter` variable: a template's own, from the moment that it has been printed.

NAME = "frontmatter"
_WHOLE = re.compile(r"---[ \t]*\n(?:.*\n)*?---[ \t]*\n")
_LONGEST = 100_000


@dataclass
class OwnFrontmatter:
    """Its YAML is parsed only if some template of the run has the variable's name in it."""

    values: dict[str, object] = field(default_factory=dict)
    _text: str = ""
    _is_named: bool = False

    def notice(self, source: str) -> None:
        self._is_named |= NAME in source
        self._fill()

    def watch(self, pieces: Iterator[str]) -> Iterator[str]:
        """Pass the output on. Jinja works out each piece only when it is asked for it."""
        head = ""
        for piece in pieces:
            yield piece
            head = (head + without_marks(piece)).lstrip()
            if whole := _WHOLE.match(head):
                self._text = whole[0]
                self._fill()
            if whole or len(head) > _LONGEST or not "---".startswith(head[:3]):
                break
        yield from pieces

    def _fill(self) -> None:
        if self._is_named and self._text:
            self.values.update(parse_frontmatter(split_lines(self._text)).values)
            self._text = ""


_RAW_HINT = "To keep the braces as text, wrap them in {% raw %}."
_MAIN = "<main>"

_LONGEST_MESSAGE = 1000
_MOST_DIAGNOSTICS = 1000

_compiled: dict[tuple[TemplateText, str, bool], CodeType] = {}
"""The latest templates, so that each is compiled once."""


@dataclass
class Run:
    """One rendering of one template, and what it met on the way."""

    job: Job
    load: Load
    files: set[Path] = field(default_factory=set)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    frontmatter: OwnFrontmatter = field(default_factory=OwnFrontmatter)

    def render(self) -> Result:
        if sum(len(source.text) for source, _, _ in _compiled) > limits.MIB:
            _compiled.clear()
        missing = None
        try:
            if not has_syntax(self.job.source.text):
                return Result(self.job.source.text, is_plain=True)
            environment = self._environment()
            for name in self.job.imports:
                exported = vars(environment.get_template(name).module).items()
                own = {k: v for k, v in exported if k[0] != "_" and k not in self.job.variables}
                environment.globals.update(own)
            pieces = environment.get_template(_MAIN).generate()
            text = environment.concat(self.frontmatter.watch(pieces))
            # An escape, or a folder's name in another encoding, can give what no file can hold.
            text.encode()
            return Result(text, tuple(self.diagnostics))
        except SkillOverlayError as problem:
            self.diagnostics += problem.diagnostics
        except Exception as problem:  # A template can raise whatever Python can.
            self.diagnostics.append(_shortened(self._explain(problem)))
            if isinstance(problem, jinja2.TemplateNotFound):
                missing = str(problem.name)[:_LONGEST_MESSAGE]
        return Result(None, tuple(self.diagnostics), missing)

    def compile(self) -> None:
        self._environment().get_template(_MAIN)

    def report_undefined(self, name: str | None, message: str, is_variable: bool) -> None:
        if is_variable and name:
            message = f"'{name}' is not defined"
            hint = self._undefined_name_hint(name) + _RAW_HINT
        else:
            hint = "Correct the name, or give a fallback with the 'default' filter."
        path, line = self._current_place()
        found = _shortened(error("template.undefined", message, path, line, hint))
        if len(self.diagnostics) < _MOST_DIAGNOSTICS and found not in self.diagnostics:
            self.diagnostics.append(found)

    def _undefined_name_hint(self, name: str) -> str:
        for key in self.job.variables:
            if key.startswith(f"{name}-"):
                return f'Jinja reads a hyphen as a minus, so write variables["{key}"]. '
        return did_you_mean(name, self.job.variables) or "Add it to the 'variables' setting. "

    def _environment(self) -> Sandbox:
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
        environment.globals[NAME] = self.frontmatter.values
        # As globals, imported macros see them too; as a copy, no skill changes another's.
        environment.globals.update(copy.deepcopy(self.job.variables))
        return environment

    def _current_place(self) -> tuple[Path, int | None]:
        for frame in template_frames():
            template = frame.f_globals["__jinja_template__"]
            return Path(template.filename), template.get_corresponding_lineno(frame.f_lineno)
        return self.job.source.path, None

    def _explain(self, problem: Exception) -> Diagnostic:
        path, line = self._place_of(problem)
        if isinstance(problem, jinja2.TemplateSyntaxError):
            if tag := unclosed_tag(problem):
                message, hint = f"this {tag.opener} is never closed", f"Add its {tag.closer}. "
                return error("template.syntax", message, path, tag.line, hint + _RAW_HINT)
            message = (problem.message or "invalid syntax").rstrip(".")
            return error("template.syntax", message, path, line, f"Mend the tag. {_RAW_HINT}")
        if isinstance(problem, jinja2.TemplateNotFound):
            return error("template.include", "a partial is missing", path, line)
        # With no memory left even for a traceback, Python loses its error and gives a SystemError.
        if isinstance(problem, MemoryError | OverflowError | SystemError):
            message = "the template works out a value that is too large for its memory"
            return error("template.limit", message, path, line, COSTLY_HINT)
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
        place: tuple[Path, int | None] = (self.job.source.path, None)
        entry = problem.__traceback__
        while entry:
            if (path := Path(entry.tb_frame.f_code.co_filename)) in self.files:
                place = (path, entry.tb_lineno)
            entry = entry.tb_next
        return place


def _shortened(found: Diagnostic) -> Diagnostic:
    """The diagnostic with a message of bearable length: it may quote any value of the template."""
    return replace(found, message=found.message[:_LONGEST_MESSAGE])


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
        source = run.job.source if name == _MAIN else run.load(str(name)[:_LONGEST_MESSAGE])
        if not isinstance(source, TemplateText):
            raise SkillOverlayError(*source) if source else jinja2.TemplateNotFound(name)
        run.files.add(source.path)
        run.frontmatter.notice(source.text)
        key = (source, name, run.job.traced)
        if (code := _compiled.get(key)) is None:
            masked, self.mask = mask_literals(source.text)
            try:
                code = environment.compile(masked, name, str(source.path))
            except jinja2.TemplateSyntaxError as problem:
                # Jinja names no file for a comment or a raw block that never ends.
                problem.filename = str(source.path)
                raise
            _compiled[key] = code
        return environment.template_class.from_code(environment, code, globals or {})


class _Unmask(Extension):
    """An extension that restores the braces hidden from the lexer, and marks origins when asked."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        loader = self.environment.loader
        assert isinstance(loader, _Loader)
        path = Path(stream.filename or "")
        for token in stream:
            if token.type == "variable_begin" and loader.run.job.traced:
                yield Token(token.lineno, "data", mark_lines("", path, token.lineno))
            if token.type in ("data", "string"):
                value = token.value.replace(loader.mask, "{")
                if token.type == "data" and loader.run.job.traced:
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


# PART: Find the tag that a template leaves open. Jinja notices it only later, often at the very
# PART: end.

_CLOSERS = {"{{": "}}", "{%": "%}"}
_INNERMOST = re.compile(r"innermost block that needs to be closed is '(\w+)'")
_WRONG_END = re.compile(r"unknown tag '(end\w*)'")
_UNKNOWN_TAG = re.compile(r"unknown tag '(?!end)")


class OpenTag(NamedTuple):
    line: int
    opener: str
    closer: str


def unclosed_tag(problem: jinja2.TemplateSyntaxError) -> OpenTag | None:
    """The tag whose missing end is the cause of the problem, if there is one."""
    source, message = problem.source or "", problem.message or ""
    tags, last = _tags(source)
    if (block := _INNERMOST.search(message)) and not _UNKNOWN_TAG.search(message):
        name, opened = block[1], list[int]()
        wrong_end = _WRONG_END.search(message)
        for line, words in tags:
            if wrong_end and line == problem.lineno and words[:1] == [wrong_end[1]]:
                break
            if words[:1] == [name] and not (name == "set" and _is_assignment(words)):
                opened.append(line)
            elif words[:1] == [f"end{name}"]:
                del opened[-1:]
        # An end tag that matches no block at all is itself at fault.
        is_stray = wrong_end and [wrong_end[1][3:]] not in (words[:1] for _, words in tags)
        if opened and not is_stray:
            return OpenTag(opened[-1], f"{{% {name} %}}", f"{{% end{name} %}}")
        return None
    if last and last.line <= problem.lineno:
        own_line, *later = source.split("\n")[last.line - 1 :]
        rest = "\n".join([own_line.rpartition(last.opener)[2], *later])
        if last.closer not in re.split(r"\{[{%]", rest)[0]:
            return last
    return None


def _tags(source: str) -> tuple[list[tuple[int, list[str]]], OpenTag | None]:
    """The line and the words of each `{% %}`, and the tag in which the reading ended, if any."""
    tags: list[tuple[int, list[str]]] = []
    last, words = None, list[str]()
    with suppress(jinja2.TemplateSyntaxError):
        for line, kind, text in jinja2.Environment().lex(source):
            if kind in ("block_begin", "variable_begin"):
                opener = text.strip()[:2]
                last, words = OpenTag(line, opener, _CLOSERS[opener]), []
                tags += [(line, words)] if kind == "block_begin" else []
            elif kind in ("block_end", "variable_end"):
                last = None
            elif last and kind != "whitespace":
                words.append(text)
    return tags, last


def _is_assignment(words: list[str]) -> bool:
    """Whether a `set` has its value in the tag, and so needs no end."""
    return next((word for word in words if word in ("=", "|")), None) == "="
