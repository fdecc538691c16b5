"""Jinja's sandbox, which keeps a template from the machine. `worker` bounds its time and memory."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from datetime import date, time
from functools import cache
from types import FrameType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.environment import TemplateModule
from jinja2.lexer import Lexer
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.document.frontmatter import quote
from hatch_skill_overlay.project.template_text import COSTLY_HINT


class LimitError(Exception):
    """A template went past a limit. The arguments are a message and a hint."""


class _Generator(CodeGenerator):
    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:  # noqa: N802
        function = nodes.EnvironmentAttribute("finalize")
        node.nodes = [nodes.Call(function, [each], [], None, None) for each in node.nodes]
        super().visit_Concat(node, frame)


class Sandbox(SandboxedEnvironment):
    """The Jinja environment for one rendering."""

    code_generator_class = _Generator
    # Jinja would work the others out while it compiles, where an error has no line.
    intercepted_binops = frozenset(("%", "+", "*", "**"))

    def __init__(self, **options: Any) -> None:
        super().__init__(finalize=printable, **options)
        self.filters.update(text_filters(self.filters))

    @property
    def lexer(self) -> Lexer:
        return quick_lexer()

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up an attribute. A table's key wins over a method of that name."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def concat(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            if (size := size + len(piece)) > limits.TEXT_BYTES:
                message = f"the template makes over {limits.TEXT_BYTES:,} characters"
                if isinstance(pieces, Generator):
                    # Raised inside the template, the error gets its line.
                    pieces.throw(LimitError(message, COSTLY_HINT))
                raise LimitError(message, COSTLY_HINT)
        return "".join(kept)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(function, "__name__", None) == "format":
            # A field such as `{0[key]}` needs the value itself.
            text = str(getattr(getattr(function, "__wrapped__", function), "__self__", ""))
            has_fields = bool(re.search(r"\{\w*[.\[]", text))
            args = tuple(
                each if has_fields and not callable(each) else printable(each) for each in args
            )
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, str) and "%(" not in left:
            right = tuple(map(printable, right)) if isinstance(right, tuple) else printable(right)
        return super().call_binop(context, operator, left, right)

    def join_path(self, template: str, parent: str) -> str:
        """Check the depth of includes, and return the name as it is.

        Jinja asks this for every `include`, `import` and `extends`, in each of their forms.
        """
        if sum(each.f_code.co_name == "root" for each in template_frames()) > limits.INCLUDE_DEPTH:
            message = f"templates include each other more than {limits.INCLUDE_DEPTH} deep"
            raise LimitError(message, "Break the cycle.")
        return template


def template_frames() -> Iterator[FrameType]:
    """The templates that are running, from the innermost out."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if "__jinja_template__" in frame.f_globals:
            yield frame
        frame = frame.f_back


# PART: How a template's values become text. No Python object is ever printed.

_PLAIN = (str, int, float, date, time, jinja2.Undefined, TemplateModule)
_TEXT_FILTERS = (
    *("capitalize", "center", "e", "escape", "forceescape", "format", "lower", "replace"),
    *("safe", "string", "striptags", "title", "trim", "upper", "urlize"),
)
"""These call `str` on whatever they are given."""


class UnprintableError(Exception):
    """A template printed a value that is no text. The arguments are a message and a hint."""


def printable(value: object) -> object:
    """The value itself if it reads as text. A list or a table comes as JSON, which is also YAML."""
    if value is None:
        return ""
    return value if isinstance(value, _PLAIN) else as_yaml(value)


def as_yaml(value: object) -> str:
    return quote(_as_data(value))


def text_filters(filters: Mapping[str, Any]) -> dict[str, Callable[..., object]]:
    """Those of Jinja's filters that make text, each made to take only what is printable."""
    guarded = {name: _on_printable(filters[name]) for name in _TEXT_FILTERS}
    guarded |= {"join": _join, "pprint": as_yaml}
    guarded["urlencode"] = lambda value: filters["urlencode"](_as_data(value))
    return guarded


def _as_data(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_data, value))
    if isinstance(value, jinja2.Undefined):
        return str(value)
    if value is None or isinstance(value, _PLAIN):
        return value
    if isinstance(value, Iterable):
        hint = "Turn it into text with a filter, such as: | join(', ')"
        raise UnprintableError("this expression gives a sequence, not text", hint)
    name = getattr(value, "__name__", None) or getattr(value, "name", None)
    if callable(value) and isinstance(name, str):
        hint = f"Call it, as in {name}(), or correct the name."
        raise UnprintableError(f"'{name}' is a macro or a method, not text", hint)
    raise UnprintableError("this expression gives no text", "Print one of its attributes.")


@functools.cache
def _on_printable(function: Callable[..., object]) -> Callable[..., object]:
    # Some filters get Jinja's context before the value.
    start = 1 if hasattr(function, "jinja_pass_arg") else 0

    @functools.wraps(function)
    def guarded(*args: object, **kwargs: object) -> object:
        given = (each if each is None else printable(each) for each in args[start + 1 :])
        return function(*args[:start], printable(args[start]), *given, **kwargs)

    return guarded


@jinja2.pass_environment
def _join(
    environment: jinja2.Environment, value: Any, d: str = "", attribute: str | int | None = None
) -> str:
    if attribute is not None:
        value = map(jinja2.filters.make_attrgetter(environment, attribute), value)
    return str(d).join(str(printable(each)) for each in value)


# PART: Jinja's lexer, made to skip plain text quickly.
# PART:
# PART: Its pattern tries every kind of tag at every character, which is a third of a build of
# PART: skills that
# PART: are mostly prose. Ours goes straight to the next opening brace, and finds the same tokens.

_ANY_TEXT = "(.*?)"
_TEXT_BEFORE_A_TAG = r"((?>(?:[^{]++|\{(?![{%#]))*))"


class _Lexer(Lexer):
    def _normalize_newlines(self, value: str) -> str:
        """Return the text as it is: Jinja has made all line ends LF by now, as we want them."""
        return value


@cache
def quick_lexer() -> Lexer:
    lexer = _Lexer(jinja2.Environment(keep_trailing_newline=True))
    rules = lexer.rules["root"]
    pattern = rules[0].pattern
    # Should a later Jinja write the rule another way, it stays as it is.
    if pattern.pattern.startswith(_ANY_TEXT):
        quick = _TEXT_BEFORE_A_TAG + pattern.pattern.removeprefix(_ANY_TEXT)
        rules[0] = rules[0]._replace(pattern=re.compile(quick, pattern.flags))
    return lexer
