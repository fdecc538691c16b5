"""Read YAML with line numbers, and change single values without losing comments or layout."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.frontmatter import NO_BREAK_SPACE_HINT, body_start, quote
from hatch_skill_overlay.document.text import line_at, line_end, split_lines

if TYPE_CHECKING:
    import yaml

_PLAIN = re.compile(
    r"(?!(?:null|true|false|yes|no|on|off|y|n)$)(?:[a-z_]|\.\.?/)[\w./@-]*|\d+\.\d+\.\d+", re.I
)
_ALIAS = re.compile(r"\*[\w-]+")


class OneLine(dict[str, str | None]):
    """A mapping that is written to YAML on one line, as `{key: value}`."""


@dataclass(frozen=True)
class YamlValue:
    """A value in a YAML file, or a missing one. Scalars are read as the text that they are."""

    path: Path
    node: yaml.Node | None
    line: int = 1
    label: str = "the file"

    def __bool__(self) -> bool:
        return self.node is not None and self.node.tag != "tag:yaml.org,2002:null"

    def __getitem__(self, key: str) -> YamlValue:
        absent = YamlValue(self.path, None, self.line, f"'{key}'")
        return self.table().get(key, absent)

    @property
    def is_table(self) -> bool:
        return self._kind == "mapping"

    def at(self, keys: Sequence[str]) -> YamlValue:
        """Return the value under these nested keys."""
        return self[keys[0]].at(keys[1:]) if keys else self

    def table(self) -> dict[str, YamlValue]:
        """Return the mapping's values by key. Raise if it is no mapping or repeats a key."""
        self._require_kind("mapping", "a table of keys and values")
        merged: dict[str, YamlValue] = {}
        own: dict[str, YamlValue] = {}
        for key, node in self.node.value if self and self.node else ():
            value = YamlValue(self.path, node, key.start_mark.line + 1, f"'{key.value}'")
            if key.value == "<<" and value.is_table and node.end_mark.index <= key.start_mark.index:
                merged |= value.table()
            elif str(key.value) in own:
                raise value.invalid(f"{value.label} is set twice", "Remove one of the two.")
            else:
                own[str(key.value)] = value
        return merged | own

    def items(self) -> list[YamlValue]:
        self._require_kind("sequence", "a list, such as [a, b]")
        nodes = self.node.value if self and self.node else ()
        label = f"an item of {self.label}"
        return [YamlValue(self.path, node, node.start_mark.line + 1, label) for node in nodes]

    def text(self) -> str:
        self._require_kind("scalar", "one line of text")
        return str(self.node.value).strip() if self and self.node else ""

    def texts(self) -> tuple[str, ...]:
        """Return a list of names. A single name needs no brackets."""
        is_one = self._kind == "scalar" and not re.search(r"[\s,]", self.text())
        return tuple(filter(None, (item.text() for item in ([self] if is_one else self.items()))))

    def invalid(self, message: str, hint: str) -> SkillOverlayError:
        """Return an error that points at this value's line."""
        return SkillOverlayError(error("yaml.invalid", message, self.path, self.line, hint))

    @property
    def _kind(self) -> str | None:
        return getattr(self.node, "id", None)

    def _require_kind(self, kind: str, form: str) -> None:
        if self and self._kind != kind:
            raise self.invalid(f"{self.label} has the wrong form", f"Write it as {form}.")


def parse_yaml(text: str, path: Path) -> YamlValue:
    from hatch_skill_overlay.document.yaml_loader import YAML_ERRORS, TooLargeError, parse_nodes

    try:
        return YamlValue(path, parse_nodes(text))
    except TooLargeError as problem:
        raise SkillOverlayError(problem.diagnostic(path)) from None
    except YAML_ERRORS as problem:
        mark = getattr(problem, "problem_mark", None)
        reason = getattr(problem, "problem", None) or str(problem).partition("\n")[0]
        line = mark.line + 1 if mark else 1
        hint = "Indent with spaces, and quote any value that contains ': ' or starts with '@'."
        if spaced := re.search(r"(?:^ *|:)\xa0", text, re.MULTILINE):
            line, hint = line_at(text, spaced.start()), NO_BREAK_SPACE_HINT
        raise YamlValue(path, None, line).invalid(
            f"the YAML is not valid: {reason}", hint
        ) from None


def inline_yaml(value: object) -> str:
    """Return the value as one line of YAML."""
    if isinstance(value, Mapping):
        pairs = (f"{inline_yaml(key)}: {inline_yaml(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline_yaml, value))}]"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else quote(value)


def with_value(text: str, path: Path, keys: Sequence[str], value: object) -> str:
    """Set one value, and leave every other byte of the file as it is."""
    from hatch_skill_overlay.document.yaml_loader import YAML_ERRORS, load

    document = parse_yaml(text, path)
    # Anchors and aliases let one change reach other values, so the result is read back.
    with suppress(*YAML_ERRORS):
        before = load(text)
        wanted = _with_nested_value(before, keys, load(inline_yaml(value)))
        if wanted == before:
            return text
        changed = _set_in_text(text, document.node, keys, value)
        if load(changed) == wanted:
            return changed
    message = f"the tool cannot set '{'.'.join(keys)}' without changing other values"
    raise document.invalid(
        message, "Replace the file's YAML anchors, aliases and tags with plain values."
    )


def with_frontmatter_value(text: str, path: Path, key: str, value: object) -> str:
    """Set one key of a skill's frontmatter. A text without frontmatter stays as it is."""
    lines = split_lines(text)
    if not (stop := body_start(lines)):
        return text
    # The opening `---` is YAML too, and keeps the line numbers right.
    return with_value("".join(lines[: stop - 1]), path, [key], value) + "".join(lines[stop - 1 :])


def with_item(text: str, collection: yaml.CollectionNode, name: str) -> str:
    """Append a name to a list, or to a table as a key with an empty value."""
    import yaml

    is_list = isinstance(collection, yaml.SequenceNode)
    item = name if is_list else f"{name}: {{}}"
    if not collection.value:
        end = collection.end_mark.index - 1
        return text[:end] + item + text[end:]
    # The node before the last value is needed to tell whether the last value is an alias.
    start = yaml.Node("", None, collection.start_mark, collection.start_mark)
    end = _value_end(text, *([start, *collection.value][-2:] if is_list else collection.value[-1]))
    if collection.flow_style:
        return f"{text[:end]}, {item}{text[end:]}"
    indent = " " * collection.start_mark.column
    return with_lines_below(text, end, f"{indent}{'- ' if is_list else ''}{item}\n")


def with_lines_below(text: str, index: int, lines: str) -> str:
    """Insert whole lines below the line that holds the position `index`."""
    stop = _end_of_line(text, index)
    return f"{text[:stop]}\n{lines}{text[stop + 1 :]}"


def _with_nested_value(table: object, keys: Sequence[str], value: object) -> dict[str, object]:
    old = table if isinstance(table, dict) else {}
    return {
        **old,
        keys[0]: _with_nested_value(old.get(keys[0]), keys[1:], value) if keys[1:] else value,
    }


def _set_in_text(text: str, node: yaml.Node | None, keys: Sequence[str], value: object) -> str:
    """Return the YAML text with the value set under these nested keys of `node`."""
    import yaml

    end, entry = line_end(text), _with_nested_value({}, keys, value)
    if not isinstance(node, yaml.MappingNode):
        gap = end if text and not text.endswith(("\n", "\r")) else ""
        return text + gap + "".join(line + end for line in _indented_yaml_lines(entry, 0))
    pair = next(((name, child) for name, child in node.value if name.value == keys[0]), None)
    if pair is None and node.flow_style:
        at = text.index("{", node.start_mark.index) + 1
        return f"{text[:at]}{inline_yaml(entry)[1:-1]}{', ' if node.value else ''}{text[at:]}"
    if pair is None:
        at = _end_of_line(text, _value_end(text, *node.value[-1]))
        block = _indented_yaml_lines(entry, node.value[0][0].start_mark.column)
        return text[:at] + "".join(end + line for line in block) + text[at:]
    name, child = pair
    if keys[1:] and isinstance(child, yaml.MappingNode):
        return _set_in_text(text, child, keys[1:], value)
    lines = (
        [inline_yaml(entry)[1:-1]]
        if node.flow_style
        else _indented_yaml_lines(entry, name.start_mark.column)
    )
    return (
        text[: name.start_mark.index] + end.join(lines).lstrip() + text[_value_end(text, *pair) :]
    )


def _indented_yaml_lines(table: Mapping[str, object], column: int) -> list[str]:
    lines = []
    for key, value in table.items():
        start = f"{' ' * column}{inline_yaml(key)}:"
        if isinstance(value, Mapping) and value and not isinstance(value, OneLine):
            lines += [start, *_indented_yaml_lines(value, column + 2)]
        else:
            lines.append(f"{start} {inline_yaml(value)}")
    return lines


def _value_end(text: str, before: yaml.Node, node: yaml.Node) -> int:
    """Return the position after a value's text. A block's own end mark lies at the next key."""
    import yaml

    if node.start_mark.index < before.end_mark.index:
        # An alias has the marks of its anchor.
        alias = _ALIAS.search(text, before.end_mark.index)
        return alias.end() if alias else len(text)
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        return _value_end(text, *node.value[-1])
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        return _value_end(text, *[before, *node.value][-2:])
    return len(text[: node.end_mark.index].rstrip())


def _end_of_line(text: str, index: int) -> int:
    return index + len(re.split(r"[\r\n]", text[index:], maxsplit=1)[0])
