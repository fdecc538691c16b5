"""Add to one value of a frontmatter, in the form that it has, and keep its other bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from textwrap import indent

import yaml

from hatch_skill_overlay.document.frontmatter import ALLOWED, BLOCKED, quote, split_tools
from hatch_skill_overlay.document.yaml_editor import flow, with_item
from hatch_skill_overlay.document.yaml_loader import ERRORS, load, load_as_typed, parse_nodes


def value_of(entry: str) -> object:
    """The value in the lines of one key. Where they are no YAML, agents take the rest as text."""
    with suppress(*ERRORS):
        if isinstance(table := load(entry), dict) and len(table) == 1:
            return next(iter(table.values()))
    return entry.partition(":")[2].strip()


def with_more(entry: str, key: str, more: object) -> str | None:
    """The key's lines with what they lack of `more`; `None` if they hold no text and no list."""
    old, is_tools = value_of(entry), key in (ALLOWED, BLOCKED)
    items = split_tools(more) if is_tools else more if isinstance(more, list) else [more]
    if isinstance(old, list):
        for item in items:
            entry = _with_item(entry, key, item)
        return entry
    if not isinstance(old, str):
        return None
    for text in (str(item).strip() for item in items):
        is_listing = is_tools or isinstance(more, list)
        has_commas = is_listing and "," in re.sub(r"\(.*?\)", "", old)
        known = split_tools(old) if is_tools else re.split(r"\s*,\s*", old.strip())
        if not (text in known if is_tools or has_commas else _has_words(old, text)):
            entry = _with_text(entry, key, f"{', ' if has_commas else ' '}{text}")
            old = str(value_of(entry))
    return entry


def _has_words(text: str, words: str) -> bool:
    pattern = r"\s+".join(map(re.escape, words.split()))
    return bool(re.search(rf"(?<![\w-]){pattern}(?![\w-])", text))


def _with_item(entry: str, key: str, item: object) -> str:
    old, node = value_of(entry), _node_of(entry)
    assert isinstance(old, list)
    table = load_as_typed(entry)
    typed = next(iter(table.values())) if isinstance(table, dict) else old
    if item in (split_tools(old) if key in (ALLOWED, BLOCKED) else typed):
        return entry
    if isinstance(node, yaml.SequenceNode):
        last = node.value[-1] if node.value else None
        is_quoted = isinstance(last, yaml.ScalarNode) and last.style in ("'", '"')
        for written in (quote(item) if is_quoted else str(item), flow(item)):
            if value_of(longer := with_item(entry, node, written)) == [*old, item]:
                return longer
    return f"{key}: {flow([*typed, item])}\n"


def _with_text(entry: str, key: str, text: str) -> str:
    wanted = (str(value_of(entry)).rstrip() + text).strip()
    node = _node_of(entry)
    for longer in _in_its_style(entry, node, text):
        is_as_valid = (_node_of(longer) is None) is (node is None)
        if is_as_valid and _words(value_of(longer)) == _words(wanted):
            return longer
    return f"{key}: {quote(wanted)}\n"


def _in_its_style(entry: str, node: yaml.Node | None, text: str) -> Iterator[str]:
    if not isinstance(node, yaml.ScalarNode):
        yield from [f"{entry.rstrip()}{text}\n"] if "\n" not in text else []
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


def _node_of(entry: str) -> yaml.Node | None:
    with suppress(*ERRORS):
        if isinstance(table := parse_nodes(entry), yaml.MappingNode) and len(table.value) == 1:
            node: yaml.Node = table.value[0][1]
            return node
    return None


def _words(value: object) -> Sequence[str] | None:
    return value.split() if isinstance(value, str) else None
