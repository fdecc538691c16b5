"""Split a text that was changed by hand into changes to the base and changes to overlays."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.comments import is_blank_beside_our_comment, reads_the_same
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf
from hatch_skill_overlay.edits.diff import Hunk, diff
from hatch_skill_overlay.overlay.layers import Layer, Line

_LABEL = r"(?: .*|\r)?"
_LINES = rf"(?:(?![<|=>]{{7}}{_LABEL}$).*\n)*"
_CONFLICT = re.compile(
    rf"^<{{7}}{_LABEL}\n({_LINES})(?:\|{{7}}{_LABEL}\n{_LINES})?"
    rf"={{7}}\r?\n({_LINES})>{{7}}{_LABEL}(?:\n|\Z)",
    re.MULTILINE,
)


def typed_into(
    written: Sequence[Line], live: str, base: str, overlays: Mapping[Path, str]
) -> tuple[str, dict[Path, str]]:
    """Carry each typed change back to its source, and return the base and each changed overlay.

    Our comments may be gone from the live text. Text that was typed into the block of an overlay
    which is not among `overlays` goes to the base, so that it is not lost.
    """
    sources: dict[Path | None, list[str]] = {None: split_lines(base)}
    sources |= {path: split_lines(text) for path, text in overlays.items()}
    # The new lines for each line of a source. Number 0 is the place above its first line.
    results = {path: [[], *([line] for line in lines)] for path, lines in sources.items()}

    def place_of(line: Line) -> tuple[Path | None, int] | None:
        if line.layer is Layer.BASE and line.number:
            return None, line.number
        own = sources.get(line.path, ())[(line.number or 1) - 1 :] if line.path else ()
        # A key of the frontmatter is spelt differently in its overlay.
        is_same = own and own[0].rstrip("\r\n") == line.text.rstrip("\r\n")
        return (line.path, line.number or 1) if is_same else None

    lines = split_lines(live)
    for hunk in _changed_places([each.text for each in written], lines):
        gone = (each for each in written[hunk.start : hunk.stop] if not comments.is_ours(each.text))
        places = list(filter(None, map(place_of, gone)))
        new = [
            lines[index]
            for index in range(hunk.new_start, hunk.new_stop)
            if not (comments.is_ours(lines[index]) or _is_formatters_gap(lines, index, hunk))
        ]
        for path, number in places:
            results[path][number] = []
        path, number = places[0] if places else _place_after(written, hunk.start, place_of)
        results[path][number] += new
    texts = {path: _joined(parts, "".join(sources[path])) for path, parts in results.items()}
    changed = {p: text for p, text in texts.items() if p and not reads_the_same(text, overlays[p])}
    return texts[None], changed


def each_place(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Yield the text before and after each changed place in turn. Empty lines split no place."""
    old, new = split_lines(before), split_lines(after)
    hunks, text = _changed_places(old, new), before
    for hunk, following in zip(hunks, [*hunks[1:], None], strict=False):
        if following and not "".join(old[hunk.stop : following.start]).strip():
            continue
        step = _joined([new[: hunk.new_stop], old[hunk.stop :]], before) if following else after
        if not (following and reads_the_same(text, step)):
            yield text, step
            text = step
    if not hunks and before != after:
        yield before, after


def with_name_of(before: str, after: str) -> str:
    """Return `before` with the `name` line of `after`, since installers add a prefix to that."""
    old, new = split_lines(before), split_lines(after)
    names = [line for line in new[: body_start(new)] if line.startswith("name:")]
    own = [index for index in range(body_start(old)) if old[index].startswith("name:")]
    if names and own:
        old[own[0]] = names[0]
    return "".join(old)


def sides_of(text: str, upstream: str) -> list[str]:
    """Return the text as each side of git's conflicts has it, or just the text if it has none.

    A conflict that upstream has too is an author's example, and stays.
    """

    def side(number: int) -> str:
        return _CONFLICT.sub(lambda m: m[0 if to_lf(m[0]) in to_lf(upstream) else number], text)

    return list(dict.fromkeys([side(1), side(2)])) if "<<<<<<<" in text else [text]


def lines_in(text: str) -> set[str]:
    """Return the text's lines that are not empty and are not our comments."""
    lines = (line.strip() for line in split_lines(text) if not comments.is_ours(line))
    return {line for line in lines if line and line != comments.OVERLAY_HEADING}


def _place_after(
    written: Sequence[Line], index: int, place_of: Callable[[Line], tuple[Path | None, int] | None]
) -> tuple[Path | None, int]:
    """Return the source and line after which text goes that was typed above line `index`."""
    marks = (each.text for each in reversed(written[:index]) if comments.is_ours(each.text))
    is_in_block = ":begin " in next(marks, "")
    if is_in_block and comments.is_ours(written[index - 1].text):
        if first := place_of(written[index]):
            return first[0], first[1] - 1
        is_in_block = False
    above = (each for each in reversed(written[:index]) if is_in_block or each.layer is Layer.BASE)
    return next(filter(None, map(place_of, above)), (None, 0))


def _is_formatters_gap(lines: Sequence[str], index: int, hunk: Hunk) -> bool:
    """Return whether a formatter put this empty line next to one of our comments."""
    return (
        is_blank_beside_our_comment(lines, index)
        and not "".join(lines[hunk.new_start : hunk.new_stop]).strip()
    )


def _joined(parts: Iterable[Sequence[str]], like: str) -> str:
    """Join the lines, and give each but the last the line end that `like` uses."""
    lines, end = [line for part in parts for line in part], line_end(like)
    ended = (line if line.endswith(("\n", "\r")) else line + end for line in lines[:-1])
    return "".join([*ended, *lines[-1:]])


def _changed_places(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Return the places where the lines differ in more than their line ends."""
    return diff([line.rstrip("\r\n") for line in old], [line.rstrip("\r\n") for line in new])
