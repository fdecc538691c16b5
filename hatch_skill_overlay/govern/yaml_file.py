"""A YAML file with its line numbers, in which single values can be set without losing comments."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.skill.frontmatter import quote
from hatch_skill_overlay.text import line_end

_PLAIN = re.compile(r"(?!(?:null|true|false|yes|no|on|off|y|n)$)(?:[a-z_]|\.\.?/)[\w./@-]*", re.I)


class OneLine(dict[str, str | None]):
    """A table that is written in braces."""


@dataclass(frozen=True)
class Value:
    """A value of a YAML file, or the absence of one. Scalars are read as the text they are."""

    path: Path
    node: yaml.Node | None
    line: int = 1
    label: str = "the file"

    def __bool__(self) -> bool:
        return self.node is not None and self.node.tag != "tag:yaml.org,2002:null"

    def __getitem__(self, key: str) -> Value:
        absent = Value(self.path, None, self.line, f"'{key}'")
        return self.table().get(key, absent)

    @property
    def is_table(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    def table(self) -> dict[str, Value]:
        self._require(yaml.MappingNode, "a table of keys and values")
        merged: dict[str, Value] = {}
        own: dict[str, Value] = {}
        for key, node in self.node.value if self and self.node else ():
            value = Value(self.path, node, key.start_mark.line + 1, f"'{key.value}'")
            if key.value == "<<" and value.is_table and node.end_mark.index <= key.start_mark.index:
                merged |= value.table()
            elif str(key.value) in own:
                raise value.invalid(f"{value.label} is set twice", "Keep one of them.")
            else:
                own[str(key.value)] = value
        return merged | own

    def items(self) -> list[Value]:
        self._require(yaml.SequenceNode, "a list, such as [a, b]")
        nodes = self.node.value if self and self.node else ()
        label = f"an item of {self.label}"
        return [Value(self.path, node, node.start_mark.line + 1, label) for node in nodes]

    def text(self) -> str:
        self._require(yaml.ScalarNode, "one line of text")
        return str(self.node.value).strip() if self and self.node else ""

    def texts(self) -> tuple[str, ...]:
        return tuple(filter(None, (item.text() for item in self.items())))

    def invalid(self, message: str, hint: str) -> SkillOverlayError:
        return SkillOverlayError(error("yaml.invalid", message, self.path, self.line, hint))

    def _require(self, kind: type[yaml.Node], form: str) -> None:
        if self and not isinstance(self.node, kind):
            raise self.invalid(f"{self.label} has the wrong form", f"Write it as {form}.")


def parse_yaml(text: str, path: Path) -> Value:
    try:
        return Value(path, yaml.compose(text, yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as problem:
        mark = getattr(problem, "problem_mark", None)
        reason = getattr(problem, "problem", None) or str(problem).partition("\n")[0]
        hint = (
            "Indent with spaces, and put quotes around a value that holds ': ' or starts with '@'."
        )
        at = Value(path, None, mark.line + 1 if mark else 1)
        raise at.invalid(f"this is not valid YAML: {reason}", hint) from None


def flow(value: object) -> str:
    """A value on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else quote(value)


def with_value(text: str, path: Path, keys: Sequence[str], value: object) -> str:
    """Set one value, and leave every other byte of the file as it is."""
    node, end = parse_yaml(text, path).node, line_end(text)
    assert isinstance(node, yaml.MappingNode)
    for depth, key in enumerate(keys):
        pair = next(((name, child) for name, child in node.value if name.value == key), None)
        if pair is None and node.flow_style:
            at, entry = node.start_mark.index + 1, flow(_nested(keys[depth:], value))[1:-1]
            return f"{text[:at]}{entry}{', ' if node.value else ''}{text[at:]}"
        if pair is None:
            at = _line_stop(text, _stop(node))
            block = _block(_nested(keys[depth:], value), node.value[0][0].start_mark.column)
            return text[:at] + "".join(end + line for line in block) + text[at:]
        name, child = pair
        is_alias = child.start_mark.index < name.start_mark.index
        if depth + 1 < len(keys) and isinstance(child, yaml.MappingNode) and not is_alias:
            node = child
            continue
        if is_alias:
            at_alias = Value(path, child, name.start_mark.line + 1)
            raise at_alias.invalid(f"'{key}' is an alias, which we cannot change", "Spell it out.")
        start, rest = name.start_mark, _nested(keys[depth:], value)
        lines = [flow(rest)[1:-1]] if node.flow_style else _block(rest, start.column)
        return text[: start.index] + end.join(lines).lstrip() + text[_stop(child) :]
    return text


def _nested(keys: Sequence[str], value: object) -> dict[str, object]:
    return {keys[0]: _nested(keys[1:], value) if keys[1:] else value}


def _block(table: Mapping[str, object], column: int) -> list[str]:
    lines = []
    for key, value in table.items():
        start = f"{' ' * column}{flow(key)}:"
        if isinstance(value, Mapping) and value and not isinstance(value, OneLine):
            lines += [start, *_block(value, column + 2)]
        else:
            lines.append(f"{start} {flow(value)}")
    return lines


def _stop(node: yaml.Node) -> int:
    """A block's own end mark lies at the next key, beyond the comments in between."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _line_stop(text: str, index: int) -> int:
    if text[index - 1 : index] == "\n":  # After a block of text, which takes its line end along.
        return len(text[:index].rstrip("\r\n"))
    return len(text[:index]) + len(re.split(r"[\r\n]", text[index:], maxsplit=1)[0])
