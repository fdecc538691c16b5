"""A YAML file with its line numbers, in which single values can be set without losing comments."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.frontmatter import NO_BREAK_SPACE_HINT, quote
from hatch_skill_overlay.document.text import line_end

if TYPE_CHECKING:
    import yaml

_PLAIN = re.compile(
    r"(?!(?:null|true|false|yes|no|on|off|y|n)$)(?:[a-z_]|\.\.?/)[\w./@-]*|\d+\.\d+\.\d+", re.I
)
_ALIAS = re.compile(r"\*[\w-]+")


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
        import yaml

        return isinstance(self.node, yaml.MappingNode)

    def at(self, keys: Sequence[str]) -> Value:
        return self[keys[0]].at(keys[1:]) if keys else self

    def table(self) -> dict[str, Value]:
        import yaml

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
        import yaml

        self._require(yaml.SequenceNode, "a list, such as [a, b]")
        nodes = self.node.value if self and self.node else ()
        label = f"an item of {self.label}"
        return [Value(self.path, node, node.start_mark.line + 1, label) for node in nodes]

    def text(self) -> str:
        import yaml

        self._require(yaml.ScalarNode, "one line of text")
        return str(self.node.value).strip() if self and self.node else ""

    def texts(self) -> tuple[str, ...]:
        """A list of names. One name needs no brackets."""
        import yaml

        is_one = isinstance(self.node, yaml.ScalarNode) and not re.search(r"[\s,]", self.text())
        return tuple(filter(None, (item.text() for item in ([self] if is_one else self.items()))))

    def invalid(self, message: str, hint: str) -> SkillOverlayError:
        return SkillOverlayError(error("yaml.invalid", message, self.path, self.line, hint))

    def _require(self, kind: type[yaml.Node], form: str) -> None:
        if self and not isinstance(self.node, kind):
            raise self.invalid(f"{self.label} has the wrong form", f"Write it as {form}.")


def parse_yaml(text: str, path: Path) -> Value:
    from hatch_skill_overlay.document.yaml_loader import ERRORS, TooLargeError, parse_nodes

    try:
        return Value(path, parse_nodes(text))
    except TooLargeError as problem:
        raise SkillOverlayError(problem.diagnostic(path)) from None
    except ERRORS as problem:
        mark = getattr(problem, "problem_mark", None)
        reason = getattr(problem, "problem", None) or str(problem).partition("\n")[0]
        hint = (
            "Indent with spaces, and put quotes around a value that holds ': ' or starts with '@'."
        )
        at = Value(path, None, mark.line + 1 if mark else 1)
        if spaced := re.search(r"(?:^ *|:)\xa0", text, re.MULTILINE):
            at = Value(path, None, text.count("\n", 0, spaced.start()) + 1)
            hint = NO_BREAK_SPACE_HINT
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
    from hatch_skill_overlay.document.yaml_loader import ERRORS, load

    document = parse_yaml(text, path)
    # Anchors and aliases let one change reach other values, so the result is read back.
    with suppress(*ERRORS):
        before = load(text)
        wanted = _updated(before, keys, load(flow(value)))
        if wanted == before:
            return text
        changed = _changed(text, document.node, keys, value)
        if load(changed) == wanted:
            return changed
    message = f"we cannot set '{'.'.join(keys)}' without changing other values"
    raise document.invalid(message, "Spell out the file's anchors, aliases and tags.")


def with_item(text: str, collection: yaml.CollectionNode, name: str) -> str:
    """Add a name to the end of a list, or as a key with no options to the end of a table."""
    import yaml

    is_list = isinstance(collection, yaml.SequenceNode)
    item = name if is_list else f"{name}: {{}}"
    if not collection.value:
        end = collection.end_mark.index - 1
        return text[:end] + item + text[end:]
    # What stands before the last value tells whether that is an alias.
    start = yaml.Node("", None, collection.start_mark, collection.start_mark)
    end = value_end(text, *([start, *collection.value][-2:] if is_list else collection.value[-1]))
    if collection.flow_style:
        return f"{text[:end]}, {item}{text[end:]}"
    indent = " " * collection.start_mark.column
    return with_lines_below(text, end, f"{indent}{'- ' if is_list else ''}{item}\n")


def with_lines_below(text: str, index: int, lines: str) -> str:
    """Put whole lines below the line that the position is in."""
    stop = _end_of_line(text, index)
    return f"{text[:stop]}\n{lines}{text[stop + 1 :]}"


def _updated(table: object, keys: Sequence[str], value: object) -> dict[object, object]:
    old = table if isinstance(table, dict) else {}
    return {**old, keys[0]: _updated(old.get(keys[0]), keys[1:], value) if keys[1:] else value}


def _changed(text: str, node: yaml.Node | None, keys: Sequence[str], value: object) -> str:
    import yaml

    end, entry = line_end(text), _nested(keys, value)
    if not isinstance(node, yaml.MappingNode):
        gap = end if text and not text.endswith(("\n", "\r")) else ""
        return text + gap + "".join(line + end for line in _block(entry, 0))
    pair = next(((name, child) for name, child in node.value if name.value == keys[0]), None)
    if pair is None and node.flow_style:
        at = text.index("{", node.start_mark.index) + 1
        return f"{text[:at]}{flow(entry)[1:-1]}{', ' if node.value else ''}{text[at:]}"
    if pair is None:
        at = _end_of_line(text, value_end(text, *node.value[-1]))
        block = _block(entry, node.value[0][0].start_mark.column)
        return text[:at] + "".join(end + line for line in block) + text[at:]
    name, child = pair
    if keys[1:] and isinstance(child, yaml.MappingNode):
        return _changed(text, child, keys[1:], value)
    lines = [flow(entry)[1:-1]] if node.flow_style else _block(entry, name.start_mark.column)
    return text[: name.start_mark.index] + end.join(lines).lstrip() + text[value_end(text, *pair) :]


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


def value_end(text: str, before: yaml.Node, node: yaml.Node) -> int:
    """Where a value's last character is. A block's own end mark lies at the next key."""
    import yaml

    if node.start_mark.index < before.end_mark.index:
        # An alias has the marks of its anchor.
        alias = _ALIAS.search(text, before.end_mark.index)
        return alias.end() if alias else len(text)
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        return value_end(text, *node.value[-1])
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        return value_end(text, *[before, *node.value][-2:])
    return len(text[: node.end_mark.index].rstrip())


def _end_of_line(text: str, index: int) -> int:
    return index + len(re.split(r"[\r\n]", text[index:], maxsplit=1)[0])
