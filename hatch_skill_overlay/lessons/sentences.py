"""Cut Markdown into sentences and words, and tell what kind of thing a sentence says.

A note and a skill are cut alike, so that a copy is found.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal

from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.text import to_lf

NOT = "not"
"""Stands for every negation, since "never" in place of "don't" changes nothing."""
FUNCTION_WORDS = frozenset(
    """a about also always an and any are as at be because been but by can do does each every for
    from had has have how i if in into is it its just may must my need now of on or our please s
    should so than that the their them then there these they this to us use was we were what when
    which while will with you your""".split()  # noqa: SIM905
)
_NEGATION = re.compile(r"(?i)\b(?:not?|never|cannot|without|avoid|dont|\w+n['\u2019]t)\b")
_NUMBER = re.compile(r"\W*\d.*|.*\d|once|twice|one|two|three|four|five|six|seven|eight|nine|ten")
_FLAG_OR_NAME = re.compile(r"^--?\w|\w[_./=~^]\w|^[<>]=?$")
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.{1,500}?)(?<!`)\1(?!`)")
_SPAN_OR_WORD = re.compile(rf"{_CODE_SPAN.pattern}|[^\s`]+")
_SPAN_OR_STOP = re.compile(
    rf"{_CODE_SPAN.pattern}|(?<=[^\s.])(?<!\b\w\.\w)(?<!\bvs)(?<!\betc)"
    r"(?:[.!?][*_]*|[.!?][\"'*_)]+(?!\s+[a-z]))\s+"
)
_MARKERS = re.compile(r"\s*(?:(?:>|(?:[-+*]|\d{1,9}[.)]|#{1,6}|\[[ xX]\])(?=\s))\s*)*")
_FENCE = re.compile(r"(?:```|~~~)[`~]*[\w+-]*")
_CODE_LINES_PER_PASSAGE = 6


@dataclass(frozen=True)
class Passage:
    """A sentence, a heading or some lines of code."""

    text: str
    line: int
    """The index of the passage's first line."""
    is_code: bool = False
    is_heading: bool = False
    is_below_negation: bool = False

    @cached_property
    def words(self) -> list[str]:
        """The words in lower case and without punctuation. Code and flags stay as they are."""
        if self.is_code:
            return " ".join(code_lines(self.text)).split()
        words: list[str] = []
        for found in _SPAN_OR_WORD.finditer(self.text):
            if found[2]:
                words += found[2].split()
            elif word := found[0].lstrip("\"'*_([|").rstrip("\"'*_)]|.,;:!?"):
                plain = word if word.startswith("-") else word.lower()
                words.append(NOT if _NEGATION.fullmatch(word) else plain)
        return words

    @cached_property
    def literals(self) -> set[str]:
        """What no synonym can replace: code, flags, file names, and numbers with their units."""
        if self.is_code:
            return {*self.words, *code_lines(self.text)}
        found = {span[2].strip() for span in _CODE_SPAN.finditer(self.text)}
        for word, following in pairwise([*self.words, ""]):
            if _NUMBER.fullmatch(word) or _FLAG_OR_NAME.search(word):
                found.add(word)
            if word[-1].isdigit() and keywords(following):
                found.add(f"{word} {following.removesuffix('s')}")
        return found

    def has_literal(self, literal: str) -> bool:
        """Return whether the passage has the literal, other than as the start of a longer one."""
        if literal == "one":  # As in "one another", unless the passage has a number to differ from.
            return not any(map(_NUMBER.fullmatch, self.literals - {"one", "1"}))
        whole = rf"(?<![\w.-]){re.escape(literal)}s?(?![\w-]|\.\w| -)"
        return literal in self.literals or (self.is_code and bool(re.search(whole, self.text)))


def keywords(text: str) -> list[str]:
    """Return the distinct words that tell what the text is about, in lower case."""
    words = re.findall(r"[^\W_]+", _NEGATION.sub("", text).lower())
    return [word for word in dict.fromkeys(words) if word not in FUNCTION_WORDS]


def code_lines(block: str) -> list[str]:
    """Return a code block's lines without indents, fences and empty lines."""
    lines = map(str.strip, block.split("\n"))
    return [line for line in lines if line and not _FENCE.fullmatch(line)]


def read_note(text: str) -> list[Passage]:
    """Return a note's sentences without list markers. A code block stays whole."""
    lines = to_lf(text).encode(errors="replace").decode().strip().split("\n")
    return list(_cut(lines, 0))


def read_passages(lines: Sequence[str]) -> list[Passage]:
    """Return the passages of a skill's body. A code block is cut into a few lines at a time."""
    passages: list[Passage] = []
    is_below_negation = False
    for passage in _cut([line.rstrip("\r\n") for line in lines], body_start(lines)):
        if passage.is_code:
            passages += _split_code_block(passage)
            continue
        passages.append(replace(passage, is_below_negation=True) if is_below_negation else passage)
        if passage.is_heading or passage.text.rstrip("*_").endswith(":"):
            is_below_negation = NOT in passage.words
    return passages


def _cut(lines: Sequence[str], first: int) -> Iterator[Passage]:
    """Yield each code block, and the sentences of each paragraph, list item and table row."""
    kinds = outline(lines, first).kinds

    def continues_block(index: int) -> bool:
        if kinds[index] is LineKind.MORE_TEXT:
            return not lines[index].lstrip().startswith("|")
        return index > 0 and kinds[index] is kinds[index - 1] is LineKind.CODE

    starts = [index for index in range(first, len(lines)) if not continues_block(index)]
    for start, stop in pairwise([*starts, len(lines)]):
        if kinds[start] is LineKind.CODE:
            yield Passage("\n".join(lines[start:stop]).rstrip(), start, is_code=True)
        elif kinds[start] is not LineKind.BLANK:
            yield from _split_into_sentences(lines[start:stop], start)


def _split_into_sentences(lines: Sequence[str], first: int) -> Iterator[Passage]:
    bare = [_MARKERS.sub("", line, count=1).rstrip() + " " for line in lines]
    text, line_ends = "".join(bare), list(accumulate(map(len, bare)))
    stops = [found.end() for found in _SPAN_OR_STOP.finditer(text) if not found[1]]
    for start, stop in pairwise([0, *stops, len(text)]):
        if re.search(r"[^\W_]", sentence := text[start:stop].strip()):
            line = first + bisect_right(line_ends, start)
            yield Passage(sentence, line, is_heading=lines[0].startswith("#"))


def _split_code_block(block: Passage) -> Iterator[Passage]:
    run: list[str] = []
    for index, line in enumerate([*block.text.split("\n"), ""], block.line):
        code = code_lines(line)
        if run and (not code or len(run) == _CODE_LINES_PER_PASSAGE):
            yield Passage("\n".join(run), index - len(run), is_code=True)
            run = []
        run += code


SentenceKind = Literal["trigger", "error_prevented", "action"]

_CONDITION = r"(?:when(?:ever)?|if|before|after|while|during|every time)\b"
_OCCASION = re.compile(rf"(?i)\b{_CONDITION} (?:`[^`]*`|(?! because )[^,;`])+")
_REASON = re.compile(r"(?i)\b(?:because|otherwise|or else|to avoid|to prevent),? ([^;]+)")
_ONLY_OCCASION = re.compile(rf"(?:also )?use (?:this|it) |this applies|{_CONDITION}[^,]*$")
_ADVICE = re.compile(
    rf"\b(?:always|never|don't|must|should|needs?)\b|^{_CONDITION}|[,;:] so |(?:^|[,;:] | and )"
    r"(?:add|call|check|create|give|keep|list|make|pass|put|read|run|set|stop|use|write) "
)
# People tell what went wrong in the past tense, and what to do about it in the present.
_PAST = re.compile(
    r"\b(?:was|were|did|didn't|went|got|took|gave|came|ran|kept|lost|threw|broke|froze"
    r"|(?<!is )(?<!are )(?<!be )\w{2,}[^e\W]ed)\b"
)
_FAILURE = re.compile(r"\b(?:fail\w*|\w*errors?|crash\w*|breaks?|broken|bugs?|hangs?|leaks?)\b")


def is_story(sentence: str) -> bool:
    """Return whether a sentence tells what happened, and gives no advice."""
    return kind_of(sentence) == "error_prevented" and bool(_PAST.search(sentence.lower()))


def kind_of(sentence: str) -> SentenceKind:
    """Return whether a sentence names an occasion, tells of an error, or says what to do."""
    text = _CODE_SPAN.sub("code", sentence).lower()
    if _ONLY_OCCASION.match(text):
        return "trigger"
    is_mishap = _PAST.search(text) or _FAILURE.search(text)
    return "error_prevented" if is_mishap and not _ADVICE.search(text) else "action"


def parts_by_kind(sentences: Sequence[str]) -> dict[SentenceKind, list[str]]:
    """Sort sentences by kind. An action's "when" and "because" clauses are listed as well."""
    parts: dict[SentenceKind, list[str]] = {"trigger": [], "error_prevented": [], "action": []}
    for sentence in sentences:
        parts[kind_of(sentence)].append(sentence)
    for action in parts["action"]:
        parts["trigger"] += (clause.rstrip(".!: ") for clause in _OCCASION.findall(action))
        parts["error_prevented"] += (clause.rstrip(".!: ") for clause in _REASON.findall(action))
    return parts
