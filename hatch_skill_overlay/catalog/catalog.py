"""A PromptScript `registry-manifest.yaml`: its entries, and the rules that suggest them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import TypeVar

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    closest,
    did_you_mean,
    error,
    warning,
)
from hatch_skill_overlay.disk.paths import lies_in, stays_inside
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import (
    OVERLAY_FILE,
    SKILL_FILE,
    SKILL_TEMPLATE,
    is_skill_file,
)
from hatch_skill_overlay.document.text import line_end, read_text
from hatch_skill_overlay.document.yaml_editor import Value, parse_yaml
from hatch_skill_overlay.installing.source import OpenSource

# An id is written into a `.prs` line and into a comment, and must not be able to end either.
_ID = re.compile(r"[\w@][\w@./^~+-]*")
_LISTS = ("files", "dependencies", "languages", "frameworks")
_ENTRY_KEYS = ("id", "path", "description", "extends", "detectionHints", "targets", "dependencies")
_HOSTS_OF_TARGETS = {"github": "copilot", "claude-code": "claude", "gemini-cli": "gemini"}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_T = TypeVar("_T")


class SuggestionKind(StrEnum):
    """How an entry is suggested, in the order of the list."""

    INHERIT = "inherit"
    USE = "use"
    SKILL = "skill"


class EntryForm(Enum):
    """What an entry's path leads to."""

    SKILL = auto()
    OVERLAY = auto()
    PRS = auto()
    OFFERED = auto()
    """A skill or a plugin of a source that has no manifest."""


@dataclass(frozen=True)
class Condition:
    """What a workspace must have for a suggestion. Any one match is enough."""

    always: bool = False
    files: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()


@dataclass(frozen=True)
class CatalogEntry:
    id: str
    form: EntryForm
    path: Path
    """A skill's folder, or else the file. It need not exist."""
    line: int
    description: str | None = None
    extends: str | None = None
    hints: Condition = Condition()
    targets: tuple[str, ...] = ()
    """The hosts that it is for, if not all."""
    dependencies: tuple[str, ...] = ()
    address: str = ""
    """Of a plugin that a marketplace lists, and another repository has."""


@dataclass(frozen=True)
class Rule:
    condition: Condition
    suggests: tuple[tuple[SuggestionKind, str], ...]


@dataclass(frozen=True)
class Catalog:
    manifest: Path
    """Or the source that has none."""
    entries: Mapping[str, CatalogEntry]
    """With those that only a rule or an `extends` names."""
    rules: tuple[Rule, ...]
    diagnostics: tuple[Diagnostic, ...]
    source: OpenSource

    @property
    def root(self) -> Path:
        return self.manifest.parent if os.path.isfile(self.manifest) else self.manifest


def read_catalog(manifest: Path, source: OpenSource) -> Catalog:
    """The catalog that a manifest describes. Raises with every fault of the manifest."""
    document = _document(manifest)
    found = list(_misspelt(document, ("catalog", "suggestionRules")))
    entries: dict[str, CatalogEntry] = {}

    def each_of(values: Sequence[Value], read: Callable[[Value], _T]) -> Iterator[_T]:
        for value in values:
            try:
                yield read(value)
            except SkillOverlayError as problem:
                found.extend(problem.diagnostics)

    listed = document["catalog"].items()
    for entry in each_of(listed, lambda value: _entry(value, found)):
        if (first := entries.setdefault(entry.id, entry)) is not entry:
            message, hint = f"line {first.line} has the id '{entry.id}' too", "Rename one of them."
            found.append(error("catalog.invalid", message, manifest, entry.line, hint))
    rules = document["suggestionRules"].items()
    read_rules = tuple(each_of(rules, lambda value: _rule(value, entries, found)))
    if errors := [each for each in found if each.is_error]:
        raise SkillOverlayError(*errors)
    for value in listed:
        for each in (*_items(value["extends"]), *_items(value["dependencies"])):
            _add_implied_entry(each, entries)
    return Catalog(manifest, entries, read_rules, tuple(found), source)


def require_inside(path: Path, manifest: Path, line: int) -> None:
    if not lies_in(real_path(path), real_path(manifest.parent)):
        name = path.relative_to(manifest.parent).as_posix()
        message, hint = f"'{name}' is a link out of the catalog", "Replace the link by a copy."
        raise SkillOverlayError(error("catalog.outside", message, manifest, line, hint))


def _document(manifest: Path) -> Value:
    document = parse_yaml(read_text(manifest), manifest)
    if not (document.is_table and {"catalog", "suggestionRules"} & set(document.table())):
        raise _invalid(document, "this is no catalog", "It needs a 'catalog' list of entries.")
    if (version := document["version"]).text().partition(".")[0] not in ("", "1"):
        raise _invalid(version, f"version '{version.text()}' is unknown", "We read version '1'.")
    return document


def _entry(value: Value, found: list[Diagnostic]) -> CatalogEntry:
    found += _misspelt(value, _ENTRY_KEYS)
    name = _id(value["id"])
    form, path = _locate(value["path"]) if value["path"].text() else _locate_by_id(value["id"])
    extends = _id(value["extends"]) if value["extends"].text() else None
    hints = _condition(value["detectionHints"], found)
    targets = (each.text().lower() for each in _items(value["targets"]))
    return CatalogEntry(
        name,
        form,
        path,
        value.line,
        value["description"].text() or None,
        extends,
        hints,
        targets=tuple(_HOSTS_OF_TARGETS.get(each, each) for each in targets),
        dependencies=tuple(map(_id, _items(value["dependencies"]))),
    )


def _rule(value: Value, entries: dict[str, CatalogEntry], found: list[Diagnostic]) -> Rule:
    for key in ("condition", "suggest"):
        if key not in value.table():
            raise _invalid(value, f"this rule has no '{key}'", "Add it, or remove the rule.")
    action = value["suggest"]
    keys = {
        "inherit": SuggestionKind.INHERIT,
        "use": SuggestionKind.USE,
        "skills": SuggestionKind.SKILL,
    }
    found += _unknown(action, list(keys))
    suggests = tuple(
        (kind, _add_implied_entry(item, entries))
        for key, kind in keys.items()
        for item in _items(action[key])
    )
    return Rule(_condition(value["condition"], found), suggests)


def _condition(value: Value, found: list[Diagnostic]) -> Condition:
    found += _unknown(value, ("always", *_LISTS))
    always = _BOOLEANS.get(value["always"].text().lower() or "false")
    if always is None:
        raise _invalid(value["always"], "'always' has the wrong form", "Write true or false.")
    for item in _items(value["files"]):
        if ".." in re.split(r"[/\\{},]", item.text()) or not item.text().isprintable():
            raise _invalid(item, "this pattern leaves the workspace", "Write it without '..'.")
    return Condition(always, *(tuple(item.text() for item in _items(value[k])) for k in _LISTS))


def _items(value: Value) -> list[Value]:
    """The items of a list that are not empty. One name needs no brackets."""
    if not value.texts():
        return []
    is_one = value.node is not None and isinstance(value.node.value, str)
    return [item for item in ([value] if is_one else value.items()) if item.text()]


def _id(value: Value) -> str:
    if not _ID.fullmatch(value.text()):
        message = f"{value.text()!r} is no id" if value.text() else "this entry has no 'id'"
        raise _invalid(value, message, "An id reads like '@team/review', with the quotes.")
    return without_version(value.text())


def _add_implied_entry(value: Value, entries: dict[str, CatalogEntry]) -> str:
    """The id in `value`, which is added to `entries` if it is not there.

    Real manifests name files of the registry that their `catalog` does not list.
    """
    if (name := _id(value)) not in entries:
        entries[name] = CatalogEntry(name, *_locate_by_id(value), value.line)
    return name


def _locate_by_id(value: Value) -> tuple[EntryForm, Path]:
    name = _id(value)
    places = [_locate(value, each) for each in (f"{name}.prs", name, f"@skills/{name}")]
    return next((place for place in places if os.path.exists(place[1])), places[0])


def _locate(value: Value, name: str | None = None) -> tuple[EntryForm, Path]:
    name = (name or value.text()).replace("\\", "/")
    if name not in (".", "./") and not stays_inside(name):
        message = f"{value.text()!r} leads out of the catalog"
        hint = "Give the path from the manifest's folder, without '..'."
        raise SkillOverlayError(error("catalog.outside", message, value.path, value.line, hint))
    root = value.path.parent
    path = root / name
    if not os.path.exists(path) and os.path.isfile(root / f"{name}.prs"):
        path = root / f"{name}.prs"
    has_skill = any(os.path.isfile(path / each) for each in (SKILL_FILE, SKILL_TEMPLATE))
    if os.path.isfile(path / OVERLAY_FILE) and not has_skill:
        path /= OVERLAY_FILE
    require_inside(path, value.path, value.line)
    if path.suffix == ".prs":
        return EntryForm.PRS, path
    if path.name.lower() == OVERLAY_FILE.lower():
        return EntryForm.OVERLAY, path
    return EntryForm.SKILL, path.parent if is_skill_file(path.name) else path


def _misspelt(table: Value, known: Sequence[str]) -> Iterator[Diagnostic]:
    """A warning for each key that is nearly a known one.

    PromptScript has more keys here than we read, so other unknown keys pass.
    """
    near = {key for key in table.table() if closest(key, known, cutoff=0.8)}
    return _unknown(table, [*known, *(table.table().keys() - near)])


def _unknown(table: Value, known: Sequence[str]) -> Iterator[Diagnostic]:
    for key, value in table.table().items():
        if key not in known:
            hint = did_you_mean(key, known).strip() or f"The keys are: {', '.join(known)}"
            message = f"nothing reads {key!r}"
            yield warning("catalog.unknown-key", message, value.path, value.line, hint)


def _invalid(value: Value, message: str, hint: str) -> SkillOverlayError:
    return SkillOverlayError(error("catalog.invalid", message, value.path, value.line, hint))


# PART: As much of PromptScript's `.prs` language as tells what a file imports and extends.

_NOT_CODE = re.compile(
    r'"""(?s:.*?)(?:"""|\Z)'
    r'|"(?:\\[^\r\n]|[^"\\\r\n])*"?'
    r"|(?<!\w)'(?:\\[^\r\n]|[^'\\\r\n])*'?"
    r"|#[^\r\n]*"
)
_IMPORT = re.compile(
    r"(?<![\w/])@(?P<word>use|inherit)\s+(?P<path>[^\s(){}]+)"
    r"(?:\s*\((?:[^()]|\([^()]*\))*\))?(?:\s+as\s+(?P<alias>[\w-]+))?"
)
_EXTEND = re.compile(r"(?<![\w/])@extend\s+([\w-]+)\.skills\.[\w-]")
_SKILLS = re.compile(r"(?<![\w/])@skills\s*\{")
_META = re.compile(r"(?<![\w/])@meta\s*\{")


@dataclass(frozen=True)
class PrsImport:
    word: str
    """`use` or `inherit`."""
    path: str
    """Without version and `.prs`."""
    alias: str | None
    end: int


def without_version(path: str) -> str:
    return re.sub(r"(?<=[^/])@[^/]*$", "", path)


def imports(text: str) -> list[PrsImport]:
    return [
        PrsImport(m["word"], without_version(m["path"]).removesuffix(".prs"), m["alias"], m.end())
        for m in _IMPORT.finditer(_code(text))
    ]


def extended_paths(text: str) -> list[str]:
    """What the file uses under an alias, and changes a skill of."""
    aliases = {each.alias: each.path for each in imports(text) if each.word == "use"}
    used = (aliases[alias] for alias in _EXTEND.findall(_code(text)) if alias in aliases)
    return list(dict.fromkeys(used))


def has_skills(text: str) -> bool:
    code = _code(text)
    return bool(_SKILLS.search(code) or _EXTEND.search(code))


def new_project(name: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", name)
    return f'@meta {{\n  id: "{name}"\n  syntax: "1.0.0"\n}}\n'


def with_import(text: str, word: str, path: str) -> str:
    """Add one line where PromptScript expects it: `@meta`, then `@inherit`, then each `@use`."""
    code, end = _code(text), line_end(text)
    before = [each.end for each in imports(text)] if word == "use" else []
    anchors = before or _meta_end(code)
    if not anchors:
        return f"@{word} {path}{end}{text}"
    at = _line_stop(text, anchors[-1])
    return f"{text[:at]}{end if before else end * 2}@{word} {path}{text[at:] or end}"


def _code(text: str) -> str:
    """The text at its full length, with comments and quoted text blanked out."""
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), text)


def _meta_end(code: str) -> list[int]:
    depth = 0
    start = meta.start() if (meta := _META.search(code)) else len(code)
    for brace in re.finditer(r"[{}]", code[start:]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return [start + brace.end()]
    return []


def _line_stop(text: str, at: int) -> int:
    """The end of the line, so that a comment stays with its code; unless more code follows."""
    rest = re.split(r"[\r\n]", text[at:], maxsplit=1)[0]
    return at + len(rest) if rest.lstrip()[:1] in ("", "#") else at
