"""Work out which sections of a base go, by `replace:` and `remove:`, and whose directive counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.markdown import Heading, LineKind
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.precedence import Effect, Override, Part
from hatch_skill_overlay.overlay.slot import SlottedText, built_in_sections, without_built_in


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
