"""Change a skill's frontmatter key by key. Every line that is no such key's stays as it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document.appending import value_of, with_more
from hatch_skill_overlay.document.frontmatter import body_start, entries_of
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf
from hatch_skill_overlay.document.yaml_loader import ERRORS, load
from hatch_skill_overlay.overlay.header import KeyChange
from hatch_skill_overlay.overlay.layers import Layer, LayeredText, Line, Span, split_spans
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.precedence import Effect, Override, Part, by_rank


@dataclass
class Rekeyed:
    """A frontmatter's lines, and what the overlays did to them."""

    block: list[Line]
    end: str
    spans: list[Span] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def change(self, change: KeyChange, overlay: Overlay) -> None:
        texts = [to_lf(line.text) for line in self.block]
        entries = list(entries_of(texts, change.key))
        # Of a key that is set twice, the last counts.
        last = entries[-1] if entries else range(len(texts), len(texts))
        old = "".join(texts[last.start : last.stop])
        new = "" if change.value is None else change.entry
        if change.is_addition and old and value_of(old) is not None:
            if (longer := with_more(old, change.key, change.value)) is None:
                message = (
                    f"the skill's '{change.key}' is no text and no list, so it cannot be added to"
                )
                hint = "Give its whole value below 'set'."
                self.diagnostics.append(
                    error("overlay.key", message, overlay.path, change.line, hint)
                )
                return
            new = longer
        if _harms_the_rest(texts, last, new, change):
            message = f"the skill's '{change.key}' is written so that it cannot be changed alone"
            hint = "It has a YAML anchor, or lines that are not indented. Use 'skill-overlay edit'."
            self.diagnostics.append(error("overlay.key", message, overlay.path, change.line, hint))
            return
        has_rival = any(each.name == change.key for each in self.effects)
        if not change.is_addition:
            self._override(change, overlay)
        if new == old and change.is_addition:
            return
        kept = dict(
            zip(texts[last.start : last.stop], self.block[last.start : last.stop], strict=True)
        )
        self.block[last.start : last.stop] = [
            kept.get(text) or Line(text[:-1] + self.end, overlay.layer, overlay.path, change.line)
            for text in split_lines(new)
        ]
        for entry in reversed(entries[:-1]):
            del self.block[entry.start : entry.stop]
        if new != old or has_rival:
            verb = "adds to" if change.is_addition else "sets" if new else "removes"
            self.effects.append(Effect(overlay, change.line, verb, "key", change.key, old))

    def _override(self, change: KeyChange, overlay: Overlay) -> None:
        for effect in [each for each in self.effects if each.name == change.key]:
            self.effects.remove(effect)
            [lost] = (each for each in effect.overlay.header.keys if _is_cause(each, effect))
            self.overrides.append(
                Override(_part(lost, effect.overlay), _part(change, overlay), "key")
            )


def with_keys(text: LayeredText, overlays: Sequence[Overlay]) -> Rekeyed:
    """The text with the overlays' keys, the weakest first. One without frontmatter gets one."""
    above, below = split_spans(text.spans, body_start(text.lines))
    end = line_end(text.text)
    rule = Line(f"---{end}", Layer.TOOL)
    first, *block, last = list(LayeredText(tuple(above)).blame()) or [rule, rule]
    result = Rekeyed(block, end)
    for overlay in by_rank(overlays):
        for change in overlay.header.keys:
            result.change(change, overlay)
    lines = [first, *result.block, last] if above or result.block else []
    result.spans = [*(Span.of([n.text], n.layer, n.path, n.number) for n in lines), *below]
    return result


def _harms_the_rest(texts: Sequence[str], entry: range, new: str, change: KeyChange) -> bool:
    """Whether valid YAML would break, or the key's lines alone do not give its value."""
    if not entry or (before := _table_in(texts)) is None:
        return False
    own = "".join(texts[entry.start : entry.stop])
    is_misread = change.is_addition and value_of(own) != before.get(change.key)
    return is_misread or _table_in([*texts[: entry.start], new, *texts[entry.stop :]]) is None


def _table_in(lines: Sequence[str]) -> dict[object, object] | None:
    try:
        return table if isinstance(table := load("".join(lines)) or {}, dict) else None
    except ERRORS:
        return None


def _is_cause(change: KeyChange, effect: Effect) -> bool:
    return (change.key, change.is_addition) == (effect.name, effect.verb == "adds to")


def _part(change: KeyChange, overlay: Overlay) -> Part:
    return Part.named(overlay, change.key, change.line, change.entry)
