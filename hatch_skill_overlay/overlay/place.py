"""Put merged overlays into a base."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.markdown import Heading
from hatch_skill_overlay.document.text import line_end, split_lines
from hatch_skill_overlay.overlay.following import Earlier, Sections, locate
from hatch_skill_overlay.overlay.layers import Layer, LayeredText, Span
from hatch_skill_overlay.overlay.parse import Anchor, NumberedLine, Overlay
from hatch_skill_overlay.overlay.precedence import Override, Part, merge_overlays
from hatch_skill_overlay.overlay.slot import SlottedText, prepare_base

# Insertions at one line come in this order, so each stays next to what it was anchored to.
_AFTER, _USUAL, _BEFORE = range(3)

_Spot = tuple[int, int, int]
"""The index of the base line that follows, the kind of insertion, and the order within it."""


@dataclass(frozen=True)
class Merged(LayeredText):
    """A base with its overlays in. Diagnostics without a path name a line of the base."""

    overrides: tuple[Override, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


def apply_overlays(
    text: str, overlays: Sequence[Overlay], earlier: Earlier | None = None
) -> Merged:
    parts, overrides = merge_overlays(overlays)
    diagnostics = [diagnostic for overlay in overlays for diagnostic in overlay.diagnostics]
    if not parts and "USER_OVERLAY" not in text and comments.PREFIX not in text:
        return Merged((Span.of([text], Layer.BASE, None, 1),), (), tuple(diagnostics))

    base, problems = prepare_base(split_lines(text), {part.section.text for part in parts})
    diagnostics += problems
    built_section = base.overlay_section()
    slots = base.comments(comments.SLOT)
    usual = built_section.stop if built_section else slots[0] + 1 if slots else len(base.lines)

    spots: dict[_Spot, list[Part]] = defaultdict(list)
    # Subsections share their parent's anchor.
    for (anchor, path), run in groupby(parts, lambda p: (p.section.anchor, p.overlay.path)):
        spot = (usual, _USUAL, 0)
        if anchor:
            heading, found = locate(anchor, Sections(base.lines, base.outline), earlier or {}, path)
            diagnostics += [found] if found else []
            spot = _anchored_spot(base, anchor, heading, slots) if heading else spot
        spots[spot] += run

    insertions = [
        (index, _insertion(spots[index, kind, order], kind == _USUAL and not built_section))
        for index, kind, order in sorted(spots)
    ]
    spans = _with_insertions(base, insertions, line_end(text))
    return Merged(tuple(spans), tuple(overrides), unique(diagnostics))


def _anchored_spot(
    base: SlottedText, anchor: Anchor, heading: Heading, slots: Sequence[int]
) -> _Spot:
    if anchor.side == "before":
        index, spot_order = heading.start, (_BEFORE, 0)
    else:
        index, spot_order = base.outline.section_end(heading), (_AFTER, -heading.level)
        # A slot that closes the section starts a section of its own once it is filled.
        if slots and slots[0] < index == base.skip_blanks(slots[0] + 1):
            index = slots[0]
    # Blocks never nest, so text that was built in is not split.
    for block in base.blocks(Layer.WORKSPACE):
        if index in block:
            at_start = index <= block.start + 1 or anchor.side == "before"
            index = block.start if at_start else block.stop
    return (index, *spot_order)


def _insertion(parts: Sequence[Part], with_heading: bool) -> list[Span]:
    """The spans for one spot, with LF line ends."""
    spans = [_tool_line(comments.OVERLAY_HEADING)] if with_heading else []
    for overlay, own_parts in groupby(parts, key=lambda part: part.overlay):
        if spans:
            spans.append(_tool_line(""))
        spans.append(_tool_line(comments.begin(overlay.layer)))
        spans += _overlay_spans(overlay, [part.section.lines for part in own_parts])
        spans.append(_tool_line(comments.end(overlay.layer)))
    return spans


def _overlay_spans(overlay: Overlay, sections: Sequence[Sequence[NumberedLine]]) -> Iterator[Span]:
    lines = [line for section in sections for line in section]
    while not lines[-1][1].strip():
        lines.pop()
    starts = {section[0][0] for section in sections[1:]}
    previous = ""
    for first, run in _consecutive_runs(lines):
        if first in starts and previous.strip():
            yield _tool_line("")
        yield Span.of(run, overlay.layer, overlay.path, first)
        previous = run[-1]


def _with_insertions(
    base: SlottedText, insertions: Iterable[tuple[int, list[Span]]], end: str
) -> list[Span]:
    spans: list[Span] = []
    done = 0
    is_closed = False
    for index, insertion in insertions:
        spans += _base_spans(base, done, index)
        done = index
        around: list[Span] = []
        last = spans[-1].lines[-1] if spans else ""
        if last and not last.endswith(("\n", "\r")):
            spans[-1] = Span.of([spans[-1].text, end], Layer.BASE, None, spans[-1].first)
        if index == len(base.lines) and not is_closed and (unclosed := base.outline.unclosed):
            around.append(_tool_line(unclosed[1]))
            is_closed = True
        if last.strip() or around:
            around.append(_tool_line(""))
        around += insertion
        if index < len(base.lines) and base.lines[index].strip():
            around.append(_tool_line(""))
        spans += (_with_line_end(span, end) for span in around)
    return spans + list(_base_spans(base, done, len(base.lines)))


def _base_spans(base: SlottedText, start: int, stop: int) -> Iterator[Span]:
    numbers = base.numbers[start:stop]
    if numbers and list(numbers) == list(range(numbers[0], numbers[0] + len(numbers))):
        yield Span.of(base.lines[start:stop], Layer.BASE, None, numbers[0])
        return
    for first, run in _consecutive_runs(zip(numbers, base.lines[start:stop], strict=True)):
        yield Span.of(run, Layer.BASE, None, first)


def _consecutive_runs(lines: Iterable[NumberedLine]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Group lines whose numbers follow each other."""
    run: list[str] = []
    first = 0
    for number, text in lines:
        if run and number != first + len(run):
            yield first, tuple(run)
            run = []
        if not run:
            first = number
        run.append(text)
    if run:
        yield first, tuple(run)


def _tool_line(line: str) -> Span:
    return Span.of([line, "\n"], Layer.TOOL)


def _with_line_end(span: Span, end: str) -> Span:
    return Span.of((line[:-1] + end for line in span.lines), span.layer, span.path, span.first)
