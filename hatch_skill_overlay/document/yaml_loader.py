"""Load YAML within our limits. Importing PyYAML is slow, so import this only where it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.disk.reader import MIB
from hatch_skill_overlay.document.text import DIGITS

YAML_CHARACTERS = 2 * MIB
YAML_DEPTH = 64
YAML_REPEATED_CHARACTERS = 2 * MIB
"""The limit on the total length of the text that a document's aliases stand for."""
YAML_ERRORS = (yaml.YAMLError, ValueError, LookupError, OverflowError)
"""PyYAML lets the last three through, for an escape such as `\\UFFFFFFFF` or a tag `!!int x`."""


class TooLargeError(yaml.MarkedYAMLError):
    def diagnostic(self, path: Path | None, first_line: int = 1) -> Diagnostic:
        line = first_line + (self.problem_mark.line if self.problem_mark else 0)
        hint = "Simplify the YAML, or move its data to another file."
        return error("file.too-large", f"the YAML is too large: {self.problem}", path, line, hint)


class Loader(yaml.SafeLoader):
    """A loader that refuses a document that is too long, too deep or blown up by its aliases."""

    def __init__(self, text: str) -> None:
        if len(text) > YAML_CHARACTERS:
            raise TooLargeError(problem=f"it has over {YAML_CHARACTERS:,} characters")
        super().__init__(text)
        self._depth = self._deepest = self._repeated = 0
        self._extents: dict[int, tuple[int, int]] = {}
        """The length and the depth of each finished node, with its aliases expanded."""

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        repeated_before, deepest_before = self._repeated, self._deepest
        self._depth += 1
        self._deepest = self._depth
        self._require_small(event.start_mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if node.tag.endswith(":int") and len(node.value) > DIGITS:
            problem = f"it has a number of over {DIGITS:,} digits"
            raise TooLargeError(problem=problem, problem_mark=event.start_mark)
        if isinstance(event, yaml.AliasEvent):
            # An alias inside its own anchor has no end.
            length, depth = self._extents.get(id(node), (0, YAML_DEPTH))
            self._repeated += length
            self._deepest = self._depth + depth
            self._require_small(event.start_mark)
        else:
            length = node.end_mark.index - node.start_mark.index + self._repeated - repeated_before
            self._extents[id(node)] = (length, self._deepest - self._depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))

    def _require_small(self, mark: Any) -> None:
        if self._deepest > YAML_DEPTH:
            problem = f"it is nested more than {YAML_DEPTH} levels deep"
        elif self._repeated > YAML_REPEATED_CHARACTERS:
            problem = f"its aliases repeat over {YAML_REPEATED_CHARACTERS:,} characters"
        else:
            return
        raise TooLargeError(problem=problem, problem_mark=mark)


# Agents take a date, or a lone `=`, as text, so `2025-13-45` must be no error.
for _tag in ("timestamp", "value"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", Loader.construct_text)


class _SpellingLoader(Loader):
    """A loader that keeps a number or a boolean as text if parsing would respell it."""

    def construct_spelt(self, node: yaml.ScalarNode) -> object:
        """Return the parsed scalar, or its text if the parsed value would print differently."""
        value = Loader.yaml_constructors[node.tag](self, node)
        return value if str(value).lower() == node.value.lower() else node.value


for _tag in ("bool", "int", "float"):
    _SpellingLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _SpellingLoader.construct_spelt)


def parse_nodes(text: str) -> yaml.Node | None:
    return Loader(text).get_single_node()


def nodes_or_none(text: str) -> yaml.Node | None:
    """Return the document's top node, or `None` if it is empty or invalid."""
    with suppress(*YAML_ERRORS):
        return parse_nodes(text)
    return None


def load(text: str) -> object:
    return Loader(text).get_single_data()


def load_keeping_spelling(text: str) -> object:
    """Load YAML, but keep a value as text if parsing would change its spelling: `1.10`, `no`."""
    return _SpellingLoader(text).get_single_data()


def table_or_none(text: str) -> dict[object, object] | None:
    """Return the document's mapping, or `None` if it is invalid or of another kind."""
    with suppress(*YAML_ERRORS):
        if isinstance(table := load(text) or {}, dict):
            return table
    return None


def entry_value(entry: str) -> object:
    """Return the value of one `key: value` text. If that is invalid, return all after the colon."""
    values = list((table_or_none(entry) or {}).values())
    return values[0] if len(values) == 1 else entry.partition(":")[2].strip()


def scalars_at(text: str, keys: Sequence[str]) -> list[str]:
    """Return the scalar or list items under these nested keys as written. Invalid YAML has none."""
    node = nodes_or_none(text)
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        node = next((value for name, value in pairs if name.value == key), None)
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    scalars = (each for each in items if isinstance(each, yaml.ScalarNode))
    texts = (each.value.strip() for each in scalars if not each.tag.endswith(":null"))
    return list(filter(None, texts))
