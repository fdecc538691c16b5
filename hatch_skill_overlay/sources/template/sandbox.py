"""Jinja's sandbox, which keeps a template from the machine. `worker` bounds its time and memory."""

from __future__ import annotations

import re
import sys
from collections.abc import Generator, Iterable, Iterator
from types import FrameType
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.lexer import Lexer
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.sources.template.job import COSTLY_HINT
from hatch_skill_overlay.sources.template.lexer import quick_lexer
from hatch_skill_overlay.sources.template.printing import printable, text_filters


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
