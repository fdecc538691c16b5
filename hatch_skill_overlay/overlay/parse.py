"""Parse an overlay: its sections, their anchors, and the frontmatter with keys and variables."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    closest,
    did_you_mean,
    error,
    warning,
)
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import (
    NO_BREAK_SPACE_HINT,
    body_start,
    has_keys,
    key_line_ranges,
)
from hatch_skill_overlay.document.markdown import Heading, LineKind, Outline, outline
from hatch_skill_overlay.document.names import FOR_ALL, RESERVED_VARIABLES
from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.document.validate import (
    check_invisible,
    check_leftovers,
    check_live_syntax,
)
from hatch_skill_overlay.overlay.layers import Layer

if TYPE_CHECKING:
    from hatch_skill_overlay.document.yaml_editor import YamlValue

_KEYS = ("set", "add", "variables", "skills")
_KEY_LINE = rf"""["']?(?:{"|".join(_KEYS)})["']?\s*:\s*(?:[#\[{{].*|\S*)\s*"""
"""A line that starts one of an overlay's keys, in any spelling, and is no prose."""


class KeyChange(NamedTuple):
    """One key below `set` or `add`."""

    is_addition: bool
    key: str
    value: object
    """To set `None` removes the key."""
    line: int
    entry: str
    """The key and its value as lines of a skill's frontmatter, spelt as the user did."""


class Header(NamedTuple):
    """What an overlay's frontmatter says."""

    keys: tuple[KeyChange, ...] = ()
    variables: Mapping[str, object] = MappingProxyType({})
    variables_line: int | None = None
    skills: tuple[str, ...] | None = None
    """Patterns of the names that an overlay for all skills is narrowed to."""


NO_HEADER = Header()


def _at_margin(block: Sequence[str]) -> list[str]:
    """Return frontmatter lines, dedented by the indent of their first key."""
    lines, margin = [], None
    for line in block:
        if line.strip() and not line.lstrip().startswith("#"):
            if margin is None:
                margin = line[: len(line) - len(line.lstrip())]
            margin = margin if line.startswith(margin) else ""
        lines.append(line.removeprefix(margin or "") if margin is not None else line.lstrip(" \t"))
    return lines


def _read_header(block: Sequence[str], first: int, path: Path) -> tuple[Header, list[Diagnostic]]:
    """Parse an overlay's frontmatter lines, of which the first has the line number `first`."""
    known = {index for key in _KEYS for entry in key_line_ranges(block, key) for index in entry}
    found = [
        _unknown_key_warning(line.partition(":")[0].strip(" \t\n"), path, first + index)
        for index, line in enumerate(block)
        if index not in known and line[0] not in " \t\n-#"
    ]
    if not known:
        return NO_HEADER, found
    # Only our keys are parsed, so that a fault in another one costs nothing.
    lines = (line if index in known else "\n" for index, line in enumerate(block))
    try:
        return _parse_header("\n" * (first - 1) + "".join(lines), path, found), found
    except SkillOverlayError as problem:
        return NO_HEADER, [*found, *problem.diagnostics]


def _unknown_key_warning(key: str, path: Path, line: int) -> Diagnostic:
    message = f"the key '{key}' is ignored, because overlays have no such key"
    hint = (
        did_you_mean(key, _KEYS)
        or "To change the skill's frontmatter, indent the key below a line 'set:'."
    )
    hint = NO_BREAK_SPACE_HINT if "\xa0" in key else hint
    return warning("overlay.frontmatter", message, path, line, hint.strip())


def _parse_header(text: str, path: Path, found: list[Diagnostic]) -> Header:
    """Return the header and add its warnings to `found`, or raise its errors."""
    from hatch_skill_overlay.document.yaml_editor import parse_yaml
    from hatch_skill_overlay.document.yaml_loader import YAML_ERRORS, load, load_keeping_spelling

    document = parse_yaml(text, path)
    tables = {key: document[key].table() for key in ("set", "add", "variables")}
    try:
        loaded: Any = load(text)
        typed: Any = load_keeping_spelling(text)
    except YAML_ERRORS as problem:
        raise document.invalid(
            f"this frontmatter cannot be read: {problem}", "Quote the value."
        ) from None
    values = {key: list((loaded.get(key) or {}).items()) for key in tables}
    if any(not isinstance(name, str) for pairs in values.values() for name, _ in pairs):
        raise document.invalid("YAML does not read one of these keys as text", "Quote the key.")
    if any(name not in tables[key] for key, pairs in values.items() for name, _ in pairs):
        raise document.invalid(
            "an overlay cannot use YAML's merge key '<<'", "Write out each key and its value."
        )
    keys = tuple(
        _key_change(action == "add", key, value, typed[action].get(key), tables[action][key], text)
        for action in ("set", "add")
        for key, value in values[action]
    )
    if faults := list(_header_errors(keys, tables["variables"], path)):
        raise SkillOverlayError(*faults)
    for change in (each for each in keys if each.is_addition and isinstance(each.value, str)):
        rest = re.search(r"\s(#\S+)", change.entry)
        if rest and rest[1].strip("\"'") not in str(change.value):
            message = f"' #' starts a comment in YAML, so the value is cut off before {rest[1]!r}"
            hint = "Put the value in double quotes."
            found.append(warning("overlay.frontmatter", message, path, change.line, hint))
    for name, value in values["variables"]:
        if not isinstance(value, bool) and typed["variables"].get(name) != value:
            message = (
                f"YAML reads the variable '{name}' as {value}, which differs from what you typed"
            )
            line = tables["variables"][name].line
            hint = "To keep the value as you typed it, put it in quotes."
            found.append(warning("overlay.frontmatter", message, path, line, hint))
    skills = document["skills"]
    if skills and path.parent.name != FOR_ALL:
        message = f"the key 'skills' is ignored, as it works only in the {FOR_ALL} overlay"
        found.append(warning("overlay.frontmatter", message, path, skills.line, "Remove the key."))
    patterns = skills.texts() if skills else None
    return Header(keys, dict(values["variables"]), document["variables"].line, patterns)


def _key_change(
    is_addition: bool, key: str, value: object, typed: object, at: YamlValue, text: str
) -> KeyChange:
    """Return the change, with the user's own lines for its entry wherever they can be copied."""
    from textwrap import dedent

    from hatch_skill_overlay.document.yaml_editor import inline_yaml
    from hatch_skill_overlay.document.yaml_loader import entry_value

    lines = text.splitlines(keepends=True)[at.line - 1 :]
    margin = len(lines[0]) - len(lines[0].lstrip(" "))
    below = (n for n, line in enumerate(lines) if line.strip() and line[:margin].strip())
    block = dedent("".join(lines[: next(below, len(lines))])).splitlines(keepends=True)
    # `1.10` and dates stay as they were typed: as text, where they cannot be copied.
    written = next(("".join(block[e.start : e.stop]) for e in key_line_ranges(block, key)), "")
    if not written and at.node:  # It stands in braces.
        written = f"{inline_yaml(key)}: {text[at.node.start_mark.index : at.node.end_mark.index]}\n"
    has_anchor = "&" in written.partition("\n")[0]
    is_faithful = written and entry_value(written) == value and not has_anchor
    entry = written if is_faithful else f"{inline_yaml(key)}: {inline_yaml(typed)}\n"
    return KeyChange(is_addition, key, typed if is_addition else value, at.line, entry)


def _header_errors(
    keys: Sequence[KeyChange], variables: Mapping[str, YamlValue], path: Path
) -> Iterator[Diagnostic]:
    for change in keys:
        if change.key == "name":
            hint = (
                "Remove the line. To copy the skill under a new name, use 'new NAME --from FILE'."
            )
            yield error(
                "overlay.key", "an overlay cannot change a skill's name", path, change.line, hint
            )
        elif change.is_addition and change.value is None:
            message = f"'add' cannot set '{change.key}' to true, false, null or a number"
            yield error(
                "overlay.key", message, path, change.line, "Move the key from 'add' to 'set'."
            )
    for name in (name for name in RESERVED_VARIABLES if name in variables):
        message = f"the variable '{name}' is built in, so an overlay cannot set it"
        yield error("overlay.key", message, path, variables[name].line, "Rename it.")


_SIDES = ("before", "after", "replace", "remove")
_ANCHOR = re.compile(rf" {{0,3}}<!--\s*({'|'.join(_SIDES)})\s*:(?>(.*?)-->)\s*", re.IGNORECASE)
_LIKE_AN_ANCHOR = re.compile(r"\s*<!--\s*([A-Za-z]{4,9})(?:\s*[:=]| +(?=[A-Z#]))")
_SYNONYMS = {"delete": "remove", "drop": "remove", "above": "before", "below": "after"}

NumberedLine = tuple[int, str]


class Anchor(NamedTuple):
    """A `before:`, `after:`, `replace:` or `remove:` line."""

    side: str
    """The word before the colon."""
    target: str
    """The words that name a heading."""
    line: int

    @property
    def cuts(self) -> bool:
        """Whether the anchor takes the named section out of the skill."""
        return self.side in _SIDES[2:]


class OverlayFile(NamedTuple):
    """A file that an overlay adds to the skill."""

    name: str
    path: Path
    data: bytes
    mode: int


class Section(NamedTuple):
    """A heading with its own text; its subsections are sections of their own."""

    key: tuple[str, ...]
    """The parents' titles and the section's own, as compared. Empty before the first heading."""
    title: str
    lines: tuple[NumberedLine, ...]
    heading_size: int
    """How many of `lines` the heading takes."""
    anchor: Anchor | None

    @property
    def line(self) -> int:
        return self.lines[0][0]

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.lines).strip("\n")

    @property
    def has_own_text(self) -> bool:
        return any(text.strip() for _, text in self.lines[self.heading_size :])

    @property
    def cuts(self) -> bool:
        """Whether the section's anchor removes or replaces a section of the skill."""
        return self.anchor is not None and self.anchor.cuts

    @property
    def is_removal(self) -> bool:
        return self.anchor is not None and self.anchor.side == "remove"


@dataclass(frozen=True)
class Overlay:
    """A parsed `SKILL.local.md`, with the files beside it."""

    layer: Layer
    """Whose the overlay is. One that its repository does not share is personal."""
    path: Path
    sections: tuple[Section, ...]
    diagnostics: tuple[Diagnostic, ...]
    removals: tuple[Section, ...] = ()
    """A section for each `remove:`, which holds just that line."""
    header: Header = field(default=NO_HEADER, hash=False)
    files: tuple[OverlayFile, ...] = ()
    text: str = ""
    workspace: Path | None = None
    """The workspace that the overlay lies in, if any."""
    nearness: tuple[int, ...] = ()
    """The overlay's rank among the overlays of its scope."""

    @property
    def scope(self) -> Layer:
        """Where the overlay lies, which decides its rank."""
        return Layer.WORKSPACE if self.workspace else self.layer

    @property
    def is_for_all(self) -> bool:
        """Whether the overlay lies in the `_all` folder, and so is meant for every skill."""
        return self.path.parent.name == FOR_ALL

    @property
    def rank(self) -> tuple[int, ...]:
        """A key to sort by: of two overlays, the one with the higher rank wins."""
        return self.scope is Layer.WORKSPACE, *(self.nearness or (0, not self.is_for_all, 1))

    @property
    def anchors(self) -> list[Anchor]:
        sections = (*self.sections, *self.removals)
        return list(dict.fromkeys(each.anchor for each in sections if each.anchor))

    @property
    def has_instructions(self) -> bool:
        """Whether the overlay has sections, removals or files, and not only frontmatter."""
        return bool(self.sections or self.removals or self.files)

    def is_for(self, names: Collection[str]) -> bool:
        """Tell whether a skill with these names gets the overlay. A `!` pattern excludes skills."""
        if not self.is_for_all or (patterns := self.header.skills) is None:
            return True

        def matches(pattern: str) -> bool:
            return any(fnmatchcase(name, pattern) for name in names)

        wanted = [each for each in patterns if not each.startswith("!")]
        is_wanted = any(map(matches, wanted)) or (bool(patterns) and not wanted)
        return is_wanted and not any(matches(each[1:]) for each in patterns if each not in wanted)

    def with_text(self, text: str) -> Overlay:
        """Return the overlay with another text, at the same place and with the same files."""
        parsed = parse_overlay(text, self.layer, self.path)
        return replace(parsed, files=self.files, workspace=self.workspace, nearness=self.nearness)

    def without_variables(self) -> Overlay:
        return replace(self, header=self.header._replace(variables={}))


def fold(title: str) -> str:
    """Return a heading as it is compared: without case, emphasis or extra spaces."""
    if not title.isascii():
        import unicodedata

        # An accent may be a character of its own, as in text copied from a file name on macOS.
        title = unicodedata.normalize("NFC", title)
    return " ".join(re.sub(r"[*`]|\b_+|(?<!_)_++\b", "", title).casefold().split())


def is_anchor_line(line: str) -> bool:
    return bool(_ANCHOR.fullmatch(line))


@lru_cache(maxsize=8)  # The overlay for all skills is asked for again with each.
def parse_overlay(text: str, layer: Layer, path: Path) -> Overlay:
    lines = split_lines(to_lf(text))
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    header, diagnostics, start = _read_frontmatter(lines, path)
    structure = outline(lines, start)
    if structure.unclosed:
        index, closer = structure.unclosed
        message = "this code block or comment is never closed, so it runs to the overlay's end"
        hint = f"Add a line with {closer} where the block should end."
        diagnostics.append(warning("overlay.unclosed", message, path, index + 1, hint))
        lines.append(f"{closer}\n")
        structure = outline(lines, start)
    diagnostics += _check_lines(lines, structure, path)
    for index, line in enumerate(lines):
        # Leaving this line out would leave the comment above it open.
        if _continues_comment(lines, structure, index) and comments.is_ours(line):
            lines[index] = "-->\n"
    anchors = _find_anchors(lines, structure)
    sections = tuple(_split_into_sections(lines, structure, anchors))
    removals = tuple(
        Section((), anchor.target, ((anchor.line, lines[index]),), 0, anchor)
        for index, anchor in anchors.items()
        if anchor.side == "remove"
    )
    diagnostics += _check_anchors(lines, structure, anchors, sections, path)
    return Overlay(layer, path, sections, tuple(diagnostics), removals, header, text=text)


def _find_anchors(lines: Sequence[str], structure: Outline) -> dict[int, Anchor]:
    """Return the anchors by the indexes of their lines."""
    return {
        index: Anchor(match[1].lower(), match[2].strip(), index + 1)
        for index, kind in enumerate(structure.kinds)
        if kind is LineKind.COMMENT
        and not _continues_comment(lines, structure, index)
        and (match := _ANCHOR.fullmatch(lines[index]))
    }


def _check_anchors(
    lines: Sequence[str],
    structure: Outline,
    anchors: Mapping[int, Anchor],
    sections: Sequence[Section],
    path: Path,
) -> Iterator[Diagnostic]:
    """Warn of a `replace:` without text, and of a comment that looks like a mistyped anchor."""
    used = {section.anchor for section in sections}
    for anchor in anchors.values():
        if anchor.side == "replace" and anchor not in used:
            message = "this 'replace:' comment has no effect, because no text follows it"
            hint = f"Put the new text below the comment, or write: <!-- remove: {anchor.target} -->"
            yield warning("overlay.directive", message, path, anchor.line, hint)
    for index, kind in enumerate(structure.kinds):
        if kind is LineKind.COMMENT and index not in anchors:
            word = match[1].lower() if (match := _LIKE_AN_ANCHOR.match(lines[index])) else ""
            if meant := word and (_SYNONYMS.get(word) or closest(word, _SIDES, 0.72)):
                message = "this comment has no effect, because it is not one that the tool knows"
                hint = f"Did you mean <!-- {meant}: HEADING -->, on a line of its own?"
                yield warning("overlay.directive", message, path, index + 1, hint)


def _continues_comment(lines: Sequence[str], structure: Outline, index: int) -> bool:
    kinds = structure.kinds
    is_below_comment = index > 0 and kinds[index] is kinds[index - 1] is LineKind.COMMENT
    return is_below_comment and "-->" not in lines[index - 1]


def _read_frontmatter(lines: Sequence[str], path: Path) -> tuple[Header, list[Diagnostic], int]:
    """Return the header, what is wrong with it, and the index of the first line below it."""
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    size = body_start(lines[first:])
    block = lines[first + 1 : first + size - 1] if size else lines[first + 1 : first + 2]
    is_ours = any(re.fullmatch(_KEY_LINE, line) for line in _at_margin(block))
    if size and (is_ours or has_keys(block)):
        return *_read_header(_at_margin(block), first + 2, path), first + size
    if is_ours and lines[first].rstrip() == "---":
        hint = "Add a line with '---' after the last key."
        found = error(
            "frontmatter.unclosed", "the frontmatter has no closing line", path, first + 1, hint
        )
        return NO_HEADER, [found], 0
    return NO_HEADER, [], 0


def _check_lines(lines: Sequence[str], structure: Outline, path: Path) -> Iterator[Diagnostic]:
    """Warn of an overlay's leftover markers, invisible characters and syntax that agents run."""
    kept = []
    for number, (line, kind) in enumerate(zip(lines, structure.kinds, strict=True), 1):
        if kind is LineKind.COMMENT and comments.is_ours(line):
            message = "this line is ignored, as only the tool may write 'skill-overlay:' comments"
            yield warning("overlay.own-comment", message, path, number, "Remove the line.")
        elif kind is not LineKind.FRONTMATTER:
            kept.append((number, line))
    start = structure.kinds.count(LineKind.FRONTMATTER)
    leftovers = check_leftovers(["\n"] * start + [*lines[start:]], in_overlay=True)
    for found in (*check_live_syntax(kept), *check_invisible("".join(lines)), *leftovers):
        yield replace(found, path=path)


def _split_into_sections(
    lines: Sequence[str], structure: Outline, anchors: Mapping[int, Anchor]
) -> Iterator[Section]:
    headings = {heading.start: heading for heading in structure.headings}
    # A title above all else is no parent, so that sections match with and without one.
    titles = [heading for heading in structure.headings if heading.level == 1]
    title = titles[0] if len(titles) == 1 and titles[0] is structure.headings[0] else None
    parents: list[tuple[Heading, Anchor | None]] = []
    for anchor, indexes in _chunks(lines, structure, anchors):
        heading = headings.get(indexes[0])
        if not heading and anchor and anchor.cuts:
            # It goes below the heading that it names, which stands in for one of its own.
            heading = Heading(indexes[0], indexes[0], 2, anchor.target)
        if heading:
            parents = [parent for parent in parents if parent[0].level < heading.level]
            anchor = anchor or (parents[-1][1] if parents else None)
            parents.append((heading, anchor))
        path = [parent for parent, _ in parents]
        yield Section(
            key=tuple(fold(each.title) for each in path if each is not title or each is path[-1]),
            title=path[-1].title if path else "",
            lines=tuple((index + 1, lines[index]) for index in indexes),
            heading_size=heading.stop - heading.start if heading else 0,
            anchor=anchor,
        )


def _chunks(
    lines: Sequence[str], structure: Outline, anchors: Mapping[int, Anchor]
) -> Iterator[tuple[Anchor | None, list[int]]]:
    """Yield the lines between headings and anchors, as indexes, with the anchor right above."""
    starts = {heading.start for heading in structure.headings}
    anchor: Anchor | None = None
    indexes: list[int] = []
    for index, (line, kind) in enumerate(zip(lines, structure.kinds, strict=True)):
        own = anchors.get(index)
        if own and own.side == "remove":
            continue
        if indexes and (own or index in starts):
            yield anchor, indexes
            anchor, indexes = None, []
        if own:
            anchor = own
        elif kind is LineKind.FRONTMATTER or (kind is LineKind.COMMENT and comments.is_ours(line)):
            continue
        elif indexes or line.strip():
            indexes.append(index)
    if indexes:
        yield anchor, indexes
