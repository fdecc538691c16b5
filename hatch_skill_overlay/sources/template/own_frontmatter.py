"""The `frontmatter` variable: a template's own, from the moment that it has been printed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.sources.template.origins import without_marks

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
