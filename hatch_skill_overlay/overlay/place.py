"""Put overlays into a base: cut the sections that they remove or replace, and insert their text."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import Heading, LineKind
from hatch_skill_overlay.document.text import line_end, to_lf
from hatch_skill_overlay.overlay.anchors import Earlier, Located, Others, Sections, locate_for
from hatch_skill_overlay.overlay.layers import Layer, LayeredText, Span, split_spans
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, Section
from hatch_skill_overlay.overlay.precedence import (
    Effect,
    OverlayLog,
    Override,
    Part,
    apply_keys,
    merge_overlays,
    variable_and_file_effects,
    variable_and_file_overrides,
)
from hatch_skill_overlay.overlay.slot import (
    SlottedText,
    built_in_text,
    prepare_base,
    without_overridden_sections,
)

# Insertions at one line come in this order, so each stays next to what it was anchored to.
_AFTER, _USUAL, _BEFORE, _INSTEAD = range(4)

_Spot = tuple[int, int, int]
"""The index of the base line that follows, the kind of insertion, and the order within it."""


@dataclass(frozen=True)
class Merged(LayeredText):
    """A skill's text with its overlays applied. Diagnostics without a path refer to the base."""

    overrides: tuple[Override, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    effects: tuple[Effect, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    """The new text of each other file into which an anchor has followed its section."""

    @property
    def is_personal(self) -> bool:
        """Whether a personal overlay has changed the text."""
        mark = comments.PERSONAL_MARK.encode()
        has_mark = any(mark in span.data for span in self.spans)
        return self.holds(Layer.PERSONAL) or (has_mark and comments.has_personal_mark(self.text))

    def with_tool_lines(self, lines: Sequence[str]) -> Merged:
        """Return the text with lines of this tool at the top of its body.

        With no frontmatter they go at the end, where they are not taken for the description.
        """
        old, end = self.lines, line_end(self.text)
        above, below = split_spans(self.spans, body_start(old) or len(old))
        span = Span.of((line + end for line in lines), Layer.TOOL)
        return replace(self, spans=(*_with_last_line_ended(above, end), span, *below))


class _Placed(NamedTuple):
    """A part of an overlay, with the heading that its anchor has found."""

    part: Part
    heading: Heading | None


def apply_overlays(
    text: str,
    overlays: Sequence[Overlay],
    earlier: Earlier | None = None,
    others: Others | None = None,
) -> Merged:
    """Return the text with the overlays' sections and frontmatter keys in it."""
    log = OverlayLog(diagnostics=[found for overlay in overlays for found in overlay.diagnostics])
    finished = _apply_sections(text, overlays, earlier or {}, others or {}, log)
    spans = finished.pop("").spans
    # To a plan, an empty text is no text.
    files = {name: each.text or "\n" for name, each in finished.items()}
    if any(overlay.header.keys for overlay in overlays):
        spans = apply_keys(LayeredText(spans), overlays, log)
    effects = (*log.effects, *variable_and_file_effects(overlays))
    overrides = (*log.overrides, *variable_and_file_overrides(overlays))
    merged = Merged(spans, overrides, unique(log.diagnostics), effects, files)

    # Personal sections can be cut out of a built `SKILL.md` again, but no other change can.
    needs_mark = any(effect.overlay.layer is Layer.PERSONAL for effect in effects)
    needs_mark |= any(comments.begin(Layer.PERSONAL) in each for each in files.values())
    if needs_mark and not comments.has_personal_mark(text):
        return merged.with_tool_lines([comments.PERSONAL_MARK])
    return merged


def _apply_sections(
    text: str, overlays: Sequence[Overlay], earlier: Earlier, others: Others, log: OverlayLog
) -> dict[str, LayeredText]:
    """Apply the overlays' sections, and return each changed file by name. `SKILL.md` is `""`."""
    parts, overrides = merge_overlays(overlays)
    log.overrides += overrides
    parts = [part for part in parts if not _is_replaced_already(part, [text, *others.values()])]
    removals = [Part(overlay, each) for overlay in overlays for each in overlay.removals]
    if not (parts or removals) and "USER_OVERLAY" not in text and comments.PREFIX not in text:
        return {"": LayeredText((Span.of([text], Layer.BASE, None, 1),))}

    incoming = {part.section.text for part in parts}
    base = prepare_base(text, incoming)
    log.diagnostics += base.check_slots()
    bases = {name: prepare_base(other, incoming) for name, other in others.items()}
    bases[""] = without_overridden_sections(base, parts, log)
    return {
        name: _apply_to_file(bases[name], placed, line_end(others.get(name, text)), log)
        for name, placed in _locate_parts(bases, [*parts, *removals], earlier, log).items()
    }


def _locate_parts(
    bases: dict[str, SlottedText], parts: list[Part], earlier: Earlier, log: OverlayLog
) -> dict[str, list[_Placed]]:
    """Sort the parts by the file that their anchors lead into."""
    by_file: dict[str, list[_Placed]] = {"": []}
    others = {name: base.text for name, base in bases.items() if name}
    sections = None
    for (overlay, anchor), run in groupby(parts, _overlay_and_anchor):
        found = Located(None)
        if anchor:
            sections = sections or Sections(bases[""].lines, bases[""].outline, others)
            found = locate_for(overlay, anchor, sections, earlier)
            log.diagnostics += [found.diagnostic] if found.diagnostic else []
        headings = found.namesakes or (found.heading,)
        placed = by_file.setdefault(found.file, [])
        placed += (_Placed(part, heading) for part in run for heading in headings)
    return by_file


def _overlay_and_anchor(part: Part) -> tuple[Overlay, Anchor | None]:
    return part.overlay, part.section.anchor


def _is_replaced_already(part: Part, texts: Iterable[str]) -> bool:
    """Tell whether an earlier build has made this replacement, so that its heading is gone."""
    if not (part.section.cuts and part.overlay.layer is Layer.WORKSPACE):
        return False
    wanted = [f"\n{s.text}\n" for s in part.overlay.sections if s.anchor == part.section.anchor]
    built_in = (built_in_text(to_lf(text), Layer.WORKSPACE) for text in texts)
    return any(all(section in blocks for section in wanted) for blocks in built_in)


def _apply_to_file(
    base: SlottedText, placed: list[_Placed], end: str, log: OverlayLog
) -> LayeredText:
    """Return one file with the overlays' removals, replacements and insertions made."""
    cut, losers = _lines_to_cut(base, placed, log)
    texts = [
        each for each in placed if each.part not in losers and not each.part.section.is_removal
    ]
    insertions = [
        (index - bisect_left(cut, index), lines) for index, lines in _insertions(base, texts, end)
    ]
    return _insert(base.without(set(cut)) if cut else base, insertions, end)


def _lines_to_cut(
    base: SlottedText, placed: Sequence[_Placed], log: OverlayLog
) -> tuple[list[int], list[Part]]:
    """Return the lines that `remove:` and `replace:` take, and the parts that give way.

    A cut gives way to a stronger overlay's cut of the same section, or of a section around it.
    """
    cuts = [
        (part, anchor, heading, range(heading.start, base.outline.section_end(heading)))
        for part, heading in placed
        if heading and (anchor := part.section.anchor) and anchor.cuts
    ]
    gone, losers, seen = set[int](), [], set()
    for part, anchor, heading, lines in cuts:
        overlay = part.overlay
        rivals = [other for other, _, _, around in cuts if heading.start in around]
        winner = max(rivals, key=lambda rival: rival.overlay.rank)
        if winner.overlay.rank > overlay.rank:
            losers.append(part)
            log.overrides.append(Override(part, winner))
        # Subsections share their parent's anchor.
        elif (overlay.path, anchor, heading) not in seen:
            seen.add((overlay.path, anchor, heading))
            keeps_heading = anchor.side == "replace" and not part.section.heading_size
            gone.update(range(heading.stop, lines.stop) if keeps_heading else lines)
            verb, old = f"{anchor.side}s", "".join(base.lines[heading.stop : lines.stop])
            log.effects.append(Effect(overlay, anchor.line, verb, "section", heading.title, old))

    # The slot and our other comments stay, with the blank line below each.
    for index in sorted(gone):
        if base.outline.kinds[index] is LineKind.COMMENT and comments.is_ours(base.lines[index]):
            gone -= {index, index + 1} if base.skip_blanks(index + 1) > index + 1 else {index}
    # The text does not end in blank lines where its last section was.
    if (last := len(base.lines) - 1) in gone:
        while last >= 0 and (last in gone or not base.lines[last].strip()):
            gone.add(last)
            last -= 1
    return sorted(gone), losers


def _insertions(
    base: SlottedText, placed: Sequence[_Placed], end: str
) -> Iterator[tuple[int, list[Span]]]:
    """Yield the spans that go in, each with the index of the base's line that follows."""
    built_section = base.overlay_section()
    slots = base.comments(comments.SLOT)
    usual = built_section.stop if built_section else slots[0] + 1 if slots else len(base.lines)
    spots: dict[_Spot, list[Part]] = defaultdict(list)
    # Subsections share their parent's anchor, and go where it goes.
    for (_, anchor), run in groupby(placed, lambda each: _overlay_and_anchor(each.part)):
        (first, heading), *rest = run
        spot = (usual, _USUAL, 0)
        if anchor and heading:
            spot = _anchored_spot(base, anchor.side, heading, first.section.heading_size > 0)
        spots[spot] += [first, *(each.part for each in rest)]
    for (index, kind, _), parts in sorted(spots.items()):
        needs_heading = kind == _USUAL and not built_section
        spans = [_tool_line(comments.OVERLAY_HEADING, end)] if needs_heading else []
        for overlay, run_parts in groupby(parts, lambda part: part.overlay):
            spans += [_tool_line("", end)] if spans else []
            spans += _marked_block(overlay, [part.section for part in run_parts], end)
        yield index, spans


def _anchored_spot(base: SlottedText, side: str, heading: Heading, has_heading: bool) -> _Spot:
    """Return where text goes that is anchored before, after or in place of the heading."""
    if side == "replace":
        index, kind, order = heading.start if has_heading else heading.stop, _INSTEAD, 0
    elif side == "before":
        index, kind, order = heading.start, _BEFORE, 0
    else:
        index, kind, order = base.outline.section_end(heading), _AFTER, -heading.level
        # A slot that closes the section starts a section of its own once it is filled.
        slots = base.comments(comments.SLOT)
        if slots and slots[0] < index == base.skip_blanks(slots[0] + 1):
            index = slots[0]
    # Blocks never nest, so text that was built in is not split.
    for block in base.blocks(Layer.WORKSPACE):
        if index in block:
            index = block.stop if side == "after" and index > block.start + 1 else block.start
    return index, kind, order


def _marked_block(overlay: Overlay, sections: Sequence[Section], end: str) -> Iterator[Span]:
    """Yield sections of one overlay, between the comments that name its layer."""
    lines = [line for section in sections for line in section.lines]
    while not lines[-1][1].strip():
        lines.pop()
    starts = {section.line for section in sections[1:]}
    yield _tool_line(comments.begin(overlay.layer), end)
    previous = ""
    for first, run in _consecutive_runs(*zip(*lines, strict=True)):
        if first in starts and previous.strip():
            yield _tool_line("", end)
        yield Span.of((line[:-1] + end for line in run), overlay.layer, overlay.path, first)
        previous = run[-1]
    yield _tool_line(comments.end(overlay.layer), end)


def _insert(
    base: SlottedText, insertions: Iterable[tuple[int, list[Span]]], end: str
) -> LayeredText:
    """Return the base with the insertions, and with a blank line on either side of each."""
    spans: list[Span] = []
    done, is_closed = 0, False
    for index, insertion in insertions:
        spans = _with_last_line_ended([*spans, *_base_spans(base, done, index)], end)
        done = index
        # A fence or comment that the base leaves open would swallow the overlay.
        if index == len(base.lines) and not is_closed and (unclosed := base.outline.unclosed):
            spans.append(_tool_line(unclosed[1], end))
            is_closed = True
        if spans and spans[-1].lines[-1].strip():
            spans.append(_tool_line("", end))
        spans += insertion
        if index < len(base.lines) and base.lines[index].strip():
            spans.append(_tool_line("", end))
    return LayeredText((*spans, *_base_spans(base, done, len(base.lines))))


def _base_spans(base: SlottedText, start: int, stop: int) -> Iterator[Span]:
    """Return the base's lines from `start` to `stop`, as spans with their original numbers."""
    runs = _consecutive_runs(base.numbers[start:stop], base.lines[start:stop])
    return (Span.of(run, Layer.BASE, None, first) for first, run in runs)


def _consecutive_runs(
    numbers: Sequence[int], lines: Sequence[str]
) -> list[tuple[int, Sequence[str]]]:
    """Group lines whose numbers follow each other, and give each group's first number."""
    gaps = [i for i, (above, own) in enumerate(pairwise(numbers), 1) if own != above + 1]
    return [(numbers[i], lines[i:stop]) for i, stop in pairwise([0, *gaps, len(lines)]) if lines]


def _with_last_line_ended(spans: list[Span], end: str) -> list[Span]:
    if not spans or spans[-1].data.endswith((b"\n", b"\r")):
        return spans
    return [*spans[:-1], spans[-1]._replace(data=spans[-1].data + end.encode())]


def _tool_line(line: str, end: str) -> Span:
    """Return a span for a line that this tool adds itself, such as a comment or a blank line."""
    return Span.of([line, end], Layer.TOOL)
