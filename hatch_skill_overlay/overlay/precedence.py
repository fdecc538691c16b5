"""Merge overlays by rank: the nearer one wins, section by section, key by key and file by file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, short_path
from hatch_skill_overlay.document.frontmatter import body_start, key_line_ranges
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf
from hatch_skill_overlay.overlay.layers import Layer, LayeredText, Line, Span, split_spans
from hatch_skill_overlay.overlay.parse import KeyChange, Overlay, OverlayFile, Section


class Part(NamedTuple):
    """A section, with the overlay that it came from."""

    overlay: Overlay
    section: Section

    @classmethod
    def named(cls, overlay: Overlay, name: str, line: int | None, text: str) -> Part:
        """Return a part that stands for a key, a variable or a file."""
        return cls(overlay, Section((), name, ((line or 1, text),), 0, None))

    def place(self, relative_to: Path | None) -> str:
        """Return the overlay's path and the section's line, as `path:line`."""
        return f"{short_path(self.overlay.path, relative_to)}:{self.section.line}"


class Override(NamedTuple):
    """A part of one overlay that gives way to a part of a stronger overlay."""

    loser: Part
    winner: Part
    noun: str = "section"
    """What the two parts are: `section`, `key`, `variable` or `file`."""

    @property
    def what(self) -> str:
        """The overridden part in words for a message, such as `section 'Setup'`."""
        section = self.loser.section
        if self.noun != "section":
            return f"{self.noun} '{section.title}'"
        if section.is_removal:
            return f"removal of '{section.title}'"
        return f"section '{section.title}'" if section.title else "opening text"

    def describe(self, relative_to: Path | None) -> str:
        return (
            f"{self.loser.overlay.layer} {self.what} ({self.loser.place(relative_to)}) "
            f"is overridden by {self.winner.place(relative_to)}"
        )


class Effect(NamedTuple):
    """What an overlay does to a skill, besides adding text."""

    overlay: Overlay
    line: int | None
    verb: str
    noun: str
    """`section`, `key`, `file` or `variable`."""
    name: str
    old: str = ""
    """What the base had there."""

    def describe(self) -> str:
        return f"{self.verb} the {self.noun} '{self.name}'"


@dataclass
class OverlayLog:
    """What the overlays did and what went wrong, collected while they go into a base."""

    effects: list[Effect] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)


def weakest_first(overlays: Iterable[Overlay]) -> list[Overlay]:
    return sorted(overlays, key=lambda overlay: overlay.rank)


def merged_variables(overlays: Iterable[Overlay]) -> dict[str, object]:
    tables = (overlay.header.variables for overlay in weakest_first(overlays))
    return {name: value for table in tables for name, value in table.items()}


def files_of(overlays: Iterable[Overlay]) -> dict[str, tuple[Overlay, OverlayFile]]:
    """Return each added file by its name, with the strongest overlay that has it."""
    return {
        file.name: (overlay, file) for overlay in weakest_first(overlays) for file in overlay.files
    }


def variable_and_file_effects(overlays: Iterable[Overlay]) -> Iterator[Effect]:
    """Yield the variables and files that count, each with the strongest overlay that has it."""
    ranked = weakest_first(overlays)
    for name, overlay in {n: each for each in ranked for n in each.header.variables}.items():
        yield Effect(overlay, overlay.header.variables_line, "sets", "variable", name)
    for name, (overlay, _) in files_of(ranked).items():
        yield Effect(overlay, None, "adds", "file", name)


def variable_and_file_overrides(overlays: Iterable[Overlay]) -> Iterator[Override]:
    """Yield the variables and files that give way to another of the same name."""
    last: dict[tuple[str, str], tuple[Part, object]] = {}
    for overlay in weakest_first(overlays):
        line = overlay.header.variables_line
        own = [("variable", name, line, v) for name, v in overlay.header.variables.items()]
        own += (("file", file.name, None, file.data) for file in overlay.files)
        for noun, name, line, value in own:
            part = Part.named(overlay, name, line, name if noun == "file" else f"{name}: {value}")
            if (weaker := last.get((noun, name))) and weaker[1] != value:
                yield Override(weaker[0], part, noun)
            last[noun, name] = part, value


def merge_overlays(overlays: Iterable[Overlay]) -> tuple[list[Part], list[Override]]:
    """Return the sections that the agent reads, the weakest first, and those that give way."""
    kept: list[Part] = []
    overrides: list[Override] = []
    for overlay in weakest_first(overlays):
        own = [Part(overlay, section) for section in overlay.sections]
        winners = {part.section.key: part for part in reversed(own)}
        weaker, kept = kept, []
        for other, run in groupby(weaker, lambda part: part.overlay):
            # Text without a heading gives way only to the workspace's, in an overlay of its kind.
            is_rival = other.is_for_all == overlay.is_for_all and other.scope is not overlay.scope
            keys = winners.keys() - (set() if is_rival else {()})
            parts = list(run)
            overrides += (
                Override(part, winners[part.section.key])
                for part in parts
                if part.section.key in keys and part.section.has_own_text
            )
            kept += _not_overridden(parts, keys)
        kept += own
    return kept, overrides


def _not_overridden(parts: list[Part], overridden: set[tuple[str, ...]]) -> list[Part]:
    """Return the parts whose keys are not overridden, and the parent headings that they need."""
    kept: list[Part] = []
    parents: set[tuple[str, ...]] = set()
    for part in reversed(parts):
        section, key = part.section, part.section.key
        lineage = {key[:size] for size in range(len(key) + 1)}
        if key not in overridden:
            kept.append(part)
        elif section.heading_size and key in parents:
            # Without its parent's heading, a subsection would seem to belong to the one before.
            heading = section._replace(lines=section.lines[: section.heading_size])
            kept.append(part._replace(section=heading))
        parents = parents & lineage if key in overridden else lineage
    return kept[::-1]


def apply_keys(text: LayeredText, overlays: Iterable[Overlay], log: OverlayLog) -> tuple[Span, ...]:
    """Set the overlays' frontmatter keys. All other lines stay as they are."""
    above, below = split_spans(text.spans, body_start(text.lines))
    end = line_end(text.text)
    rule = Line(f"---{end}", Layer.TOOL)
    first, *block, last = list(LayeredText(tuple(above)).blame()) or [rule, rule]
    made: list[tuple[Part, Effect]] = []
    for overlay in weakest_first(overlays):
        for change in overlay.header.keys:
            try:
                old, new = _change_key(block, change, overlay, end)
            except SkillOverlayError as problem:
                log.diagnostics += problem.diagnostics
                continue
            part = Part.named(overlay, change.key, change.line, change.entry)
            losers = [p for p, e in made if e.name == change.key and not change.is_addition]
            log.overrides += (Override(loser, part, "key") for loser in losers)
            made = [each for each in made if each[0] not in losers]
            if new != old or losers:
                verb = "adds to" if change.is_addition else "sets" if new else "removes"
                made.append((part, Effect(overlay, change.line, verb, "key", change.key, old)))
    log.effects[:0] = (effect for _, effect in made)
    lines = [first, *block, last] if above or block else []
    return (*(Span.of([line.text], line.layer, line.path, line.number) for line in lines), *below)


def _change_key(
    block: list[Line], change: KeyChange, overlay: Overlay, end: str
) -> tuple[str, str]:
    """Make the change in the frontmatter's lines, and return the key's old and new entry."""
    # YAML is slow to import, and few overlays change a key.
    from hatch_skill_overlay.document.appending import append_to_entry
    from hatch_skill_overlay.document.yaml_loader import entry_value, table_or_none

    texts = [to_lf(line.text) for line in block]
    # Of a key that is set twice, the last entry counts.
    *repeats, entry = list(key_line_ranges(texts, change.key)) or [range(len(texts), len(texts))]
    old = "".join(texts[entry.start : entry.stop])
    new: str | None = "" if change.value is None else change.entry
    if change.is_addition and old and entry_value(old) is not None:
        new = append_to_entry(old, change.key, change.value)
    if new is None:
        message = f"your value cannot be added to the skill's '{change.key}', as their types differ"
        hint = "Give a value of the same type, or use 'set' to replace the skill's value."
        raise SkillOverlayError(error("overlay.key", message, overlay.path, change.line, hint))
    if entry and (table := table_or_none("".join(texts))) is not None:
        is_misread = change.is_addition and entry_value(old) != table.get(change.key)
        changed = "".join([*texts[: entry.start], new, *texts[entry.stop :]])
        if is_misread or table_or_none(changed) is None:
            message = f"an overlay cannot safely change '{change.key}', as its YAML is too unusual"
            hint = "Change the key with 'skill-overlay edit' instead."
            raise SkillOverlayError(error("overlay.key", message, overlay.path, change.line, hint))
    if new != old or not change.is_addition:
        unchanged = {texts[index]: block[index] for index in entry}
        block[entry.start : entry.stop] = [
            unchanged.get(text) or Line(text[:-1] + end, overlay.layer, overlay.path, change.line)
            for text in split_lines(new)
        ]
        for repeat in reversed(repeats):
            del block[repeat.start : repeat.stop]
    return old, new
