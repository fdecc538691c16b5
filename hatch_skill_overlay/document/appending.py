"""Append to one key of a frontmatter in its own style. An entry is the lines of one key."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import indent

import yaml

from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.document.frontmatter import (
    ALLOWED_TOOLS,
    DISALLOWED_TOOLS,
    quote,
    split_tools,
)
from hatch_skill_overlay.document.yaml_editor import inline_yaml, with_item, with_value
from hatch_skill_overlay.document.yaml_loader import (
    entry_value,
    load_keeping_spelling,
    nodes_or_none,
)


def append_to_entry(entry: str, key: str, more: object) -> str | None:
    """Append the parts of `more` that the entry lacks. Return `None` if their kinds differ."""
    old, is_tools = entry_value(entry), key in (ALLOWED_TOOLS, DISALLOWED_TOOLS)
    if isinstance(more, dict):
        try:
            return _add_keys(entry, [key], old, more) if isinstance(old, dict) else None
        except SkillOverlayError:
            return None
    items = split_tools(more) if is_tools else more if isinstance(more, list) else [more]
    if isinstance(old, list):
        for item in items:
            entry = _append_item(entry, key, item)
        return entry
    if not isinstance(old, str):
        return None
    is_listing = is_tools or isinstance(more, list)
    for text in (str(item).strip() for item in items):
        has_commas = is_listing and "," in re.sub(r"\(.*?\)", "", old)
        known = split_tools(old) if is_tools else re.split(r"\s*,\s*", old.strip())
        if not (text in known if is_tools or has_commas else _contains_phrase(old, text)):
            entry = _append_text(entry, key, f"{', ' if has_commas else ' '}{text}")
            old = str(entry_value(entry))
    return entry


def _add_keys(
    entry: str, keys: Sequence[str], old: Mapping[str, object], more: Mapping[str, object]
) -> str:
    """Give the table under `keys` more keys. Tables and lists grow, and texts are replaced."""
    for name, value in more.items():
        present = old.get(name)
        if isinstance(present, dict) and isinstance(value, dict):
            entry = _add_keys(entry, [*keys, name], present, value)
            continue
        if isinstance(present, list):
            items = value if isinstance(value, list) else [value]
            value = [*present, *(item for item in items if item not in present)]
        entry = with_value(entry, Path(), [*keys, name], value)
    return entry


def _contains_phrase(text: str, words: str) -> bool:
    pattern = r"\s+".join(map(re.escape, words.split()))
    return bool(re.search(rf"(?<![\w-]){pattern}(?![\w-])", text))


def _append_item(entry: str, key: str, item: object) -> str:
    """Return a key's YAML lines with the item added to its list, unless it is there already."""
    old, node = entry_value(entry), _value_node(entry)
    assert isinstance(old, list)
    table = load_keeping_spelling(entry)
    typed = next(iter(table.values())) if isinstance(table, dict) else old
    if item in (split_tools(old) if key in (ALLOWED_TOOLS, DISALLOWED_TOOLS) else typed):
        return entry
    if isinstance(node, yaml.SequenceNode):
        last = node.value[-1] if node.value else None
        is_quoted = isinstance(last, yaml.ScalarNode) and last.style in ("'", '"')
        for written in (quote(item) if is_quoted else str(item), inline_yaml(item)):
            if entry_value(longer := with_item(entry, node, written)) == [*old, item]:
                return longer
    return f"{key}: {inline_yaml([*typed, item])}\n"


def _append_text(entry: str, key: str, text: str) -> str:
    """Return a key's YAML lines with the text added to the end of its value."""
    wanted = (str(entry_value(entry)).rstrip() + text).strip()
    node = _value_node(entry)
    for longer in _ways_to_append(entry, node, text):
        is_as_valid = (_value_node(longer) is None) is (node is None)
        value = entry_value(longer)
        if is_as_valid and isinstance(value, str) and value.split() == wanted.split():
            return longer
    return f"{key}: {quote(wanted)}\n"


def _ways_to_append(entry: str, node: yaml.Node | None, text: str) -> Iterator[str]:
    """Yield entries with the text appended in the value's own style. The caller checks each."""
    if not isinstance(node, yaml.ScalarNode):
        if "\n" not in text:
            yield f"{entry.rstrip()}{text}\n"
        return
    end = node.end_mark.index
    if node.style in ("|", ">"):
        margin = re.search(r"\n( +)\S", entry)
        lines = text.strip() if text[0] == " " else ""
        yield entry + indent(lines, margin[1] if margin else "  ") + "\n"
        yield f"{entry.rstrip()}{text}\n"
    elif node.style:
        escaped = quote(text)[1:-1] if node.style == '"' else text.replace("'", "''")
        yield entry[: end - 1] + escaped + entry[end - 1 :]
    else:
        yield entry[:end] + text + entry[end:]


def _value_node(entry: str) -> yaml.Node | None:
    """Return the YAML node of the entry's value, or `None` unless it is one valid `key: value`."""
    table = nodes_or_none(entry)
    pairs = table.value if isinstance(table, yaml.MappingNode) else []
    return pairs[0][1] if len(pairs) == 1 else None
