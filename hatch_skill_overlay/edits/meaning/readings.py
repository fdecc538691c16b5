"""What a real parser finds in a text, in a form that lets a merge be checked by counting.

A merge that keeps the meaning holds what upstream holds, plus what the user added and less what
they removed. Two strings that ran together, or a value that a `#` cut short, break that sum.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from hatch_skill_overlay.edits.commas import with_commas
from hatch_skill_overlay.edits.languages import Language

_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:export|local|readonly|async) )*"
    r"(?:(?:const|let|var|function|class|def|ARG|ENV) +(\w+)|(\w+)(?:\(\) *\{| ?[:?]?=(?!=)))",
    re.MULTILINE,
)
_IDENTITIES = ("name", "id")


Keys = tuple[str, ...]


@dataclass
class Reading:
    atoms: Counter[tuple[Keys, object]] = field(default_factory=Counter)
    """Each key, word and kind of node, with the keys that it is under."""
    flaws: Counter[Hashable] = field(default_factory=Counter)
    """What the parser lets pass, such as a key that is set twice."""

    @property
    def keys(self) -> set[str]:
        return {key for keys, _ in self.atoms for key in keys}

    def under(self, known: set[str]) -> Counter[Hashable]:
        """The atoms, under these keys alone: one side may have renamed the others."""
        atoms: Counter[Hashable] = Counter()
        for (keys, atom), number in self.atoms.items():
            atoms[tuple(key for key in keys if key in known), atom] += number
        return atoms

    def note_repeats(self, names: Iterable[Hashable]) -> None:
        self.flaws.update({("twice", n): c - 1 for n, c in Counter(names).items() if c > 1})

    def note_value(self, value: object, keys: Keys = (), name: str = "") -> None:
        words = (type(value), *re.findall(r"\w+|\S", str(value)))
        self.atoms.update((keys, (name, word)) for word in words)


class _Pairs(list[tuple[Any, Any]]):
    """A mapping that may have a key twice."""


def read(language: Language, text: str) -> Reading | None:
    """What the text holds; `None` if it does not parse, or we have no parser."""
    try:
        return _READERS[language](text) if language in _READERS else None
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return None


def adds_up(base: Reading | None, local: Reading, upstream: Reading, result: Reading) -> bool:
    """Whether the result has both sides' changes, and no flaw that neither side has."""
    if result.flaws - (local.flaws | upstream.flaws):
        return False
    if base is None:
        return True
    known = base.keys & local.keys & upstream.keys
    old, *new = (each.under(known) for each in (base, local, upstream, result))
    for atom in set(old).union(*new):
        mine, theirs, both = (each[atom] - old[atom] for each in new)
        # What both sides did may be one change.
        least = max(mine, theirs, key=abs) if mine * theirs > 0 else mine + theirs
        if not min(least, mine + theirs) <= both <= max(least, mine + theirs):
            return False
    return True


def keeps_its_names(local: str, upstream: str, result: str) -> bool:
    """For code without a parser: whether the merge left no name undefined, or defined twice."""
    mine, theirs, both = (
        Counter(one or other for one, other in _DEFINITION.findall(text))
        for text in (local, upstream, result)
    )

    def undefined(text: str, defined: Counter[str]) -> set[str]:
        return {*mine, *theirs}.intersection(re.findall(r"\w+", text)).difference(defined)

    known = undefined(local, mine) | undefined(upstream, theirs)
    return undefined(result, both) <= known and not both - (mine | theirs)


def _read_json(text: str) -> Reading:
    import json

    return _read_data(json.loads(text, object_pairs_hook=_Pairs))


def _read_toml(text: str) -> Reading:
    import tomllib

    return _read_data(tomllib.loads(text))


def _read_yaml(text: str) -> Reading:
    import yaml

    from hatch_skill_overlay.document.yaml_loader import ERRORS, Loader

    def plain(node: yaml.Node) -> object:
        if isinstance(node, yaml.MappingNode):
            return _Pairs((str(plain(key)), plain(value)) for key, value in node.value)
        if isinstance(node, yaml.SequenceNode):
            return list(map(plain, node.value))
        return node.value if node.tag.endswith(":str") else (node.tag, node.value)

    try:
        return _read_data(list(map(plain, yaml.compose_all(text, Loader))))
    except ERRORS as problem:
        raise ValueError from problem


def _read_data(document: object) -> Reading:
    reading = Reading()

    def visit(value: object, keys: Keys, key: str = "") -> None:
        inside = (*keys, key) if key else keys
        if isinstance(value, _Pairs | dict):
            pairs = _pairs_of(value)
            reading.note_repeats(name for name, _ in pairs)
            for name, each in pairs:
                visit(each, inside, name)
        elif isinstance(value, list):
            reading.note_repeats(filter(None, map(_identity_of, value)))
            for each in value:
                visit(each, inside)
        else:
            reading.note_value(value, keys, key)

    visit(document, ())
    return reading


def _pairs_of(mapping: _Pairs | dict[Any, Any]) -> list[tuple[Any, Any]]:
    return list(mapping.items()) if isinstance(mapping, dict) else mapping


def _identity_of(item: object) -> str:
    """What tells an item of a list from the others, if anything does."""
    if isinstance(item, _Pairs | dict):
        return "".join(str(value) for key, value in _pairs_of(item) if key in _IDENTITIES)
    return item if isinstance(item, str) else ""


def _read_python(text: str) -> Reading:
    """Compile the text, which runs none of it, and count its nodes."""
    import ast
    import warnings

    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
        compile(module, "<merge>", "exec", dont_inherit=True)
        reading = Reading(flaws=Counter(_undefined_names(text)))
    definitions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    for node in ast.walk(module):
        reading.atoms[(), type(node)] += 1
        if isinstance(node, ast.Constant):
            reading.note_value(node.value)
        elif isinstance(node, ast.Dict):
            reading.note_repeats(ast.dump(key) for key in node.keys if key)
        elif isinstance(node, (ast.Module, *definitions)):
            reading.atoms[(), "docstring"] += ast.get_docstring(node, clean=False) is not None
            reading.note_repeats(each.name for each in node.body if isinstance(each, definitions))
            assignments = (each for each in node.body if isinstance(each, ast.Assign))
            reading.note_repeats(ast.dump(each.targets[0]) for each in assignments)
    return reading


def _undefined_names(text: str) -> set[str]:
    """The global names that Python code uses and does not define."""
    import builtins
    import symtable

    tables = [top := symtable.symtable(text, "<merge>", "exec")]
    for table in tables:
        tables += table.get_children()
    used = {each.get_name() for t in tables for each in t.get_symbols() if each.is_global()}
    defined = {each.get_name() for each in top.get_symbols() if each.is_local()}
    return used - defined - vars(builtins).keys()


_READERS: dict[Language, Callable[[str], Reading]] = {
    Language.JSON: _read_json,
    Language.BARE_JSON: lambda text: _read_json("\n".join(with_commas(text.split("\n")))),
    Language.TOML: _read_toml,
    Language.YAML: _read_yaml,
    Language.PYTHON: _read_python,
}
