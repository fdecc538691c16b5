"""How a template's values become text. No Python object is ever printed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time
from typing import Any

import jinja2
from jinja2.environment import TemplateModule

from hatch_skill_overlay.document.frontmatter import quote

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
