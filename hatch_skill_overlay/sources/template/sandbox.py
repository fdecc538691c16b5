"""Jinja's sandbox, which keeps a template from the machine, with bounds on its time and size.

A timer would need signals or a process of its own, which neither Windows nor the threads of
`mkdocs serve` offer cheaply. So the compiled template itself looks at the clock.
"""

from __future__ import annotations

import functools
import re
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.lexer import Lexer
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.sources.template.lexer import quick_lexer
from hatch_skill_overlay.sources.template.printing import printable, text_filters

_SIZED_FILTERS = {"batch": "linecount", "center": "width", "indent": "width", "slice": "slices"}
"""Their first argument, of this name, sets the size of the result."""
_SIZED_METHODS = ("center", "expandtabs", "ljust", "rjust", "zfill")
_SEQUENCES = (str, bytes, list, tuple)
_MOST_BITS = 100_000


class LimitError(Exception):
    """A template went past a limit. The arguments are a message and a hint."""


class _Generator(CodeGenerator):
    def visit_For(self, node: nodes.For, frame: Frame) -> None:  # noqa: N802
        check = nodes.Call(nodes.EnvironmentAttribute("check_time"), [], [], None, None)
        node.body.insert(0, nodes.ExprStmt(check, lineno=node.lineno))
        super().visit_For(node, frame)

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:  # noqa: N802
        function = nodes.EnvironmentAttribute("finalize")
        node.nodes = [nodes.Call(function, [each], [], None, None) for each in node.nodes]
        with self._checked():
            super().visit_Concat(node, frame)

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:  # noqa: N802
        with self._checked():
            super().visit_Filter(node, frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:  # noqa: N802
        # Only a slice makes a new value.
        with self._checked() if isinstance(node.arg, nodes.Slice) else nullcontext():
            super().visit_Getitem(node, frame)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        self.write("environment.checked(")
        yield
        self.write(")")


class Sandbox(SandboxedEnvironment):
    """The Jinja environment for one rendering. The clock starts when it is made."""

    code_generator_class = _Generator
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self, **options: Any) -> None:
        super().__init__(finalize=printable, **options)
        # Time on the processor, so that a busy machine does not fail a build.
        self._deadline = time.thread_time() + limits.TEMPLATE_SECONDS
        self._work = 0
        self.filters.update({name: _with_small_size(name) for name in _SIZED_FILTERS})
        self.filters.update(text_filters(self.filters))

    @property
    def lexer(self) -> Lexer:
        return quick_lexer()

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up an attribute. A table's key wins over a method of that name."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def check_time(self) -> None:
        if time.thread_time() > self._deadline:
            message = f"the template ran for over {limits.TEMPLATE_SECONDS} seconds"
            raise LimitError(message, "Shorten it or its loops.")

    def checked(self, value: object) -> object:
        self.check_time()
        if isinstance(value, _SEQUENCES):
            _require_small(len(value))
            self._work += len(value)
            _require_small(self._work, limits.TEMPLATE_WORK)
        return value

    def concat(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            if (size := size + len(piece)) > limits.TEXT_BYTES:
                if isinstance(pieces, Generator):
                    # Raised inside the template, the error gets its line.
                    pieces.throw(_too_large(limits.TEXT_BYTES))
                raise _too_large(limits.TEXT_BYTES)
        return "".join(kept)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.check_time()
        owner = getattr(function, "__self__", None)
        if isinstance(owner, _SEQUENCES):
            # A list can grow in place.
            _require_small(len(owner))
            if function.__name__ in _SIZED_METHODS:
                _require_small_numbers([*args, *kwargs.values()])
        if getattr(function, "__name__", None) == "format":
            # A field such as `{0[key]}` needs the value itself.
            text = str(getattr(getattr(function, "__wrapped__", function), "__self__", ""))
            has_fields = bool(re.search(r"\{\w*[.\[]", text))
            args = tuple(
                each if has_fields and not callable(each) else printable(each) for each in args
            )
        return self.checked(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            factor = right if operator == "**" and abs(left) > 1 else 1
            if left.bit_length() * factor > _MOST_BITS:
                raise LimitError("the template works out a huge number", "Mend the expression.")
        elif operator == "%" and isinstance(left, str) and "%(" not in left:
            right = tuple(map(printable, right)) if isinstance(right, tuple) else printable(right)
        elif operator == "*":
            for repeated, times in ((left, right), (right, left)):
                if isinstance(repeated, _SEQUENCES) and isinstance(times, int):
                    _require_small(len(repeated) * times)
        return self.checked(super().call_binop(context, operator, left, right))

    def join_path(self, template: str, parent: str) -> str:
        """Check the time and the depth of includes, and return the name as it is.

        Jinja asks this for every `include`, `import` and `extends`, in each of their forms.
        """
        self.check_time()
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


def _require_small(size: int, limit: int = limits.TEXT_BYTES) -> None:
    if size > limit:
        raise _too_large(limit)


def _too_large(limit: int) -> LimitError:
    message = f"the template makes over {limit:,} characters"
    return LimitError(message, "Shorten its loops, or move the data to a file of its own.")


def _require_small_numbers(arguments: Iterable[object]) -> None:
    _require_small(max((each for each in arguments if isinstance(each, int)), default=0))


@functools.cache
def _with_small_size(name: str) -> Callable[..., object]:
    function = jinja2.filters.FILTERS[name]
    # The filtered value comes before the size, and for some filters Jinja's context before that.
    index = 2 if hasattr(function, "jinja_pass_arg") else 1

    @functools.wraps(function)
    def bounded(*args: object, **kwargs: object) -> object:
        _require_small_numbers([*args[index : index + 1], kwargs.get(_SIZED_FILTERS[name])])
        return function(*args, **kwargs)

    return bounded
