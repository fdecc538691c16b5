"""Put merged overlays into a base."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import Heading, LineKind
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf
from hatch_skill_overlay.overlay.anchors import (
    Earlier,
    Located,
    Others,
    Sections,
    locate_for,
    namesakes_to_remove,
)
from hatch_skill_overlay.overlay.layers import Layer, LayeredText, Span, split_spans
from hatch_skill_overlay.overlay.parse import Anchor, NumberedLine, Overlay, Section
from hatch_skill_overlay.overlay.precedence import (
    Effect,
    Override,
    Part,
    merge_overlays,
    outer_effects,
    outer_overrides,
)
from hatch_skill_overlay.overlay.slot import (
    SlottedText,
    blocks_of,
    built_in_sections,
    prepare_base,
    without_built_in,
)

# Insertions at one line come in this order, so each stays next to what it was anchored to.
_AFTER, _USUAL, _BEFORE, _INSTEAD = range(4)

_Spot = tuple[int, int, int]
"""The index of the base line that follows, the kind of insertion, and the order within it."""


@dataclass(frozen=True)
class Merged(LayeredText):
    """A base with its overlays in. Diagnostics without a path name a line of the base."""

    overrides: tuple[Override, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    effects: tuple[Effect, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """The other files into which anchors have followed their sections, as they then read."""

    @property
    def is_personal(self) -> bool:
        mark = comments.PERSONAL_MARK.encode()
        has_mark = any(mark in span.data for span in self.spans)
        return self.holds(Layer.PERSONAL) or (has_mark and comments.has_personal_mark(self.text))

    def with_own_lines(self, lines: Sequence[str]) -> Merged:
        """The text with lines of ours at the top of its body.

        With no frontmatter they go at the end, where they are not taken for the description.
        """
        own, end = self.lines, line_end(self.text)
        above, below = split_spans(self.spans, body_start(own) or len(own))
        if above and not above[-1].text.endswith(("\n", "\r")):
            above[-1] = above[-1]._replace(data=above[-1].data + end.encode())
        span = Span.of((line + end for line in lines), Layer.TOOL)
        return replace(self, spans=(*above, span, *below))


def apply_overlays(
    text: str,
    overlays: Sequence[Overlay],
    earlier: Earlier | None = None,
    others: Others | None = None,
) -> Merged:
    merged = _with_sections(text, overlays, earlier or {}, others or {})
    if any(overlay.header.keys for overlay in overlays):
        # YAML is slow to import.
        from hatch_skill_overlay.overlay.keys import with_keys

        keyed = with_keys(merged, overlays)
        merged = Merged(
            tuple(keyed.spans),
            (*merged.overrides, *keyed.overrides),
            (*merged.diagnostics, *keyed.diagnostics),
            (*keyed.effects, *merged.effects),
            merged.files,
        )
    merged = replace(
        merged,
        overrides=(*merged.overrides, *outer_overrides(overlays)),
        effects=(*merged.effects, *outer_effects(overlays)),
    )
    is_personal = any(effect.overlay.layer is Layer.PERSONAL for effect in merged.effects)
    # Personal text is cut out of a built `SKILL.md` again, but out of no other file.
    is_personal |= any(comments.begin(Layer.PERSONAL) in each for each in merged.files.values())
    if is_personal and not comments.has_personal_mark(text):
        return merged.with_own_lines([comments.PERSONAL_MARK])
    return merged


def _with_sections(
    text: str, overlays: Sequence[Overlay], earlier: Earlier, others: Others
) -> Merged:
    parts, overrides = merge_overlays(overlays)
    parts = [
        part for part in parts if not any(_is_built_in(part, t) for t in (text, *others.values()))
    ]
    removals = [Part(overlay, each) for overlay in overlays for each in overlay.removals]
    diagnostics = [diagnostic for overlay in overlays for diagnostic in overlay.diagnostics]
    if not (parts or removals) and "USER_OVERLAY" not in text and comments.PREFIX not in text:
        return Merged((Span.of([text], Layer.BASE, None, 1),), (), tuple(diagnostics))

    own_texts = {part.section.text for part in parts}
    base, problems = prepare_base(split_lines(text), own_texts)
    diagnostics += problems
    base, replaced = without_authors_sections(base, parts)
    sections = (
        Sections(base.lines, base.outline, others) if any(o.anchors for o in overlays) else None
    )
    places: dict[tuple[Path, Anchor | None], Located] = defaultdict(lambda: Located(None))
    for part in (*parts, *removals):
        if (
            sections
            and (anchor := part.section.anchor)
            and (part.overlay.path, anchor) not in places
        ):
            found = locate_for(part.overlay, anchor, sections, earlier)
            places[part.overlay.path, anchor] = found
            diagnostics += [found.said] if found.said else []
            for each in (
                () if found.heading else namesakes_to_remove(part.overlay, anchor, sections)
            ):
                own = anchor._replace(target=f"{anchor.target} {each.start}")
                places[part.overlay.path, own] = Located(each)
                removals.append(part._replace(section=part.section._replace(anchor=own)))

    def place_of(part: Part) -> Located:
        return places[part.overlay.path, part.section.anchor]

    spans: dict[str, list[Span]] = {}
    for name in dict.fromkeys(["", *(each.file for each in places.values())]):
        spans[name], cuts = _placed(
            prepare_base(split_lines(others[name]), own_texts)[0] if name else base,
            [part for part in (*parts, *removals) if place_of(part).file == name],
            lambda part: place_of(part).heading,
            line_end(others.get(name, text)),
        )
        overrides += cuts.overrides
        replaced += cuts.effects
    # To a plan, an empty text is no text.
    files = {n: LayeredText(tuple(own)).text or "\n" for n, own in spans.items() if n}
    return Merged(tuple(spans[""]), tuple(overrides), unique(diagnostics), tuple(replaced), files)


def _placed(
    base: SlottedText, parts: Sequence[Part], heading_of: Callable[[Part], Heading | None], end: str
) -> tuple[list[Span], Cuts]:
    """One file, with the parts that belong in it."""
    cuts = find_cuts(base, parts, heading_of)
    lost = [override.loser for override in cuts.overrides]
    texts = [p for p in parts if not (p.section.anchor and p.section.anchor.side == "remove")]
    insertions = list(_insertions(base, [part for part in texts if part not in lost], heading_of))
    if gone := sorted(cuts.lines):
        insertions = [(index - bisect_left(gone, index), spans) for index, spans in insertions]
        base = base.without(cuts.lines)
    return _with_insertions(base, insertions, end), cuts


def _is_built_in(part: Part, text: str) -> bool:
    """Whether an earlier build has made this replacement, so that its heading is gone."""
    anchor, begin = part.section.anchor, comments.begin(Layer.WORKSPACE)
    if not (anchor and anchor.cuts and part.overlay.layer is Layer.WORKSPACE and begin in text):
        return False
    built = blocks_of(to_lf(text), Layer.WORKSPACE)
    return all(f"\n{s.text}\n" in built for s in part.overlay.sections if s.anchor == anchor)


def _insertions(
    base: SlottedText, parts: Sequence[Part], heading_of: Callable[[Part], Heading | None]
) -> Iterator[tuple[int, list[Span]]]:
    """The spans that go in, each with the index of the base's line that follows."""
    built_section = base.overlay_section()
    slots = base.comments(comments.SLOT)
    usual = built_section.stop if built_section else slots[0] + 1 if slots else len(base.lines)
    spots: dict[_Spot, list[Part]] = defaultdict(list)
    # Subsections share their parent's anchor.
    for _, run in groupby(parts, lambda part: (part.section.anchor, part.overlay.path)):
        own = list(run)
        heading = heading_of(own[0])
        spot = _anchored_spot(base, own[0].section, heading, slots) if heading else None
        spots[spot or (usual, _USUAL, 0)] += own
    for index, kind, order in sorted(spots):
        yield index, _insertion(spots[index, kind, order], kind == _USUAL and not built_section)


def _anchored_spot(
    base: SlottedText, section: Section, heading: Heading, slots: Sequence[int]
) -> _Spot:
    anchor = section.anchor
    assert anchor is not None
    if anchor.side == "replace":
        index = heading.start if section.heading_size else heading.stop
        spot_order = (_INSTEAD, 0)
    elif anchor.side == "before":
        index, spot_order = heading.start, (_BEFORE, 0)
    else:
        index, spot_order = base.outline.section_end(heading), (_AFTER, -heading.level)
        # A slot that closes the section starts a section of its own once it is filled.
        if slots and slots[0] < index == base.skip_blanks(slots[0] + 1):
            index = slots[0]
    # Blocks never nest, so text that was built in is not split.
    for block in base.blocks(Layer.WORKSPACE):
        if index in block:
            at_start = index <= block.start + 1 or anchor.side != "after"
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


# PART: Work out which sections of a base go, by `replace:` and `remove:`, and whose directive
# PART: counts.


class Cuts(NamedTuple):
    lines: set[int]
    """The indexes of the base's lines that go."""
    effects: list[Effect]
    overrides: list[Override]


class _Cut(NamedTuple):
    part: Part
    heading: Heading
    lines: range


def find_cuts(
    base: SlottedText, parts: Sequence[Part], heading_of: Callable[[Part], Heading | None]
) -> Cuts:
    """A cut gives way to a stronger overlay's cut of the same section, or of one around it."""
    cuts = [
        _Cut(part, heading, range(heading.start, base.outline.section_end(heading)))
        for part in parts
        if part.section.anchor and part.section.anchor.cuts and (heading := heading_of(part))
    ]
    result, seen = Cuts(set(), [], []), set()
    for part, heading, lines in cuts:
        overlay, anchor = part.overlay, part.section.anchor
        assert anchor is not None
        stronger = [c for c in cuts if c.part.overlay.rank > overlay.rank and lines[0] in c.lines]
        if stronger:
            winner = max(stronger, key=lambda cut: cut.part.overlay.rank)
            result.overrides.append(Override(part, winner.part))
        # Subsections share their parent's directive.
        elif (overlay.path, anchor) not in seen:
            seen.add((overlay.path, anchor))
            keeps_heading = anchor.side == "replace" and not part.section.heading_size
            result.lines.update(range(heading.stop, lines.stop) if keeps_heading else lines)
            old = "".join(base.lines[heading.stop : lines.stop])
            verb = f"{anchor.side}s"
            result.effects.append(Effect(overlay, anchor.line, verb, "section", heading.title, old))
    return result._replace(lines=_sparing_our_comments(base, result.lines))


def without_authors_sections(
    base: SlottedText, parts: Sequence[Part]
) -> tuple[SlottedText, list[Effect]]:
    """Drop each section of a built-in overlay that the user has under the same heading.

    Its heading stays for as long as a subsection of it does.
    """
    if comments.begin(Layer.WORKSPACE) not in base.text:
        return base, []
    plain = (p for p in parts if not (p.section.anchor and p.section.anchor.cuts))
    own = {p.section.key: p for p in plain if p.section.key and p.section.has_own_text}
    built, gone, effects = list(built_in_sections(base)), set[int](), []
    staying = [s.key for s, _ in built if s.key not in own and s.has_own_text]
    for section, lines in built:
        key, part = section.key, own.get(section.key)
        is_parent = any(other[: len(key)] == key != other for other in staying)
        if part or (key and not section.has_own_text and any(k[: len(key)] == key for k in own)):
            gone.update(lines[section.heading_size + 1 :] if is_parent else lines)
        if part:
            old = "".join(text for _, text in section.lines[section.heading_size :])
            effects.append(
                Effect(part.overlay, part.section.line, "replaces", "section", section.title, old)
            )
    return without_built_in(base, gone) if gone else base, effects


def _sparing_our_comments(base: SlottedText, cut: set[int]) -> set[int]:
    """The lines without the author's slot and the like, and without the empty line below each."""
    for index in sorted(cut):
        if base.outline.kinds[index] is LineKind.COMMENT and comments.is_ours(base.lines[index]):
            cut -= {index, *range(index + 1, base.skip_blanks(index + 1))[:1]}
    # Nor does the text end in empty lines where its last section was.
    last = len(base.lines) - 1
    while (
        last >= 0 and len(base.lines) - 1 in cut and (last in cut or not base.lines[last].strip())
    ):
        cut.add(last)
        last -= 1
    return cut
