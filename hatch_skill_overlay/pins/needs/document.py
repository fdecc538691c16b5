"""What a Markdown document asks for, in its commands and in its words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.pins.needs.code import code_clues, shell_clues
from hatch_skill_overlay.pins.needs.commands import Command, looks_like_command, parse_commands
from hatch_skill_overlay.pins.needs.model import SHELL, UNBOUNDED, Clue, Source
from hatch_skill_overlay.pins.needs.programs import SCOPES_OF, names
from hatch_skill_overlay.pins.needs.prose import (
    introduces_bad_example,
    is_bad_label,
    is_listed_as_banned,
    sentence_needs,
    without_prohibitions,
)
from hatch_skill_overlay.pins.needs.unbounded import unbounded_commands

_SHELL_FENCES = names("bash sh shell zsh fish ! powershell pwsh ps1 ps cmd bat batch shellscript")
_PLAIN_FENCES = {"", *names("text txt plain plaintext console terminal shell-session")}
_SCRIPT_FENCES = {
    **dict.fromkeys(names("python py python3"), "python"),
    **dict.fromkeys(names("javascript js typescript ts node"), "javascript"),
}
_RUNS_AT_LOAD = re.compile(r"(?<!\S)!`([^`]+)`")
_STEP = re.compile(r"\s*\d+[.)] |[^\u2192]*\u2192 ")
_CODE_SPAN = re.compile(r"`([^`]+)`")
_SENTENCE = re.compile(r"(?>(?:`[^`]{0,600}`|e\.g\.|i\.e\.|[^.!?]|[.!?](?!\**\s)){1,600})[.!?]?")
_ORDER_TO_RUN = re.compile(
    r"(?i)\b(?:run|execute)(?: (?:this|it|the following|the \w+ below)\b|:)|\b(?:run|execute) "
    r"(?:\w+ ){0,3}(?:code|script|snippet|python)\b"
)
_BARE_COMMAND = re.compile(
    r"\b(?:[Rr]un|[Ee]xecute|[Uu]se|with)(?= ((?:git|gh|npm|pnpm|pip|cargo|docker|kubectl) [a-z]+"
    r"(?: [a-z]+)?))|\b[Rr]un (pytest|jest|vitest|mypy|ruff|eslint|tsc|curl|make)\b"
)
_BARE_DOWNLOAD = re.compile(r"\b(?:curl|wget|irm|iwr) [^`|]{1,300}\|[^`,]{1,80}")


def document_clues(lines: Sequence[str]) -> Iterator[Clue]:
    """The clues in a Markdown document, whose lines come without their ends."""
    start = body_start(lines)
    # The agent runs these as it loads the skill, whatever the words around them say.
    for number, line in enumerate(lines[start:], start + 1):
        for command in _RUNS_AT_LOAD.findall(line):
            yield from shell_clues(command, number, Source.COMMAND)
    commands: list[Command] = []
    for passage in passages(lines, start):
        if introduces_bad_example(passage.lead_in):
            continue
        if passage.language is not None:
            yield from _block_clues(passage, commands)
        elif not _is_forbidden(passage):
            yield from prose_clues(passage.text, passage.line, commands)
    # One step may save a download, and a later one run it.
    for line_number, reason in unbounded_commands(commands):
        yield Clue(UNBOUNDED, SHELL, line_number, reason, Source.COMMAND)


def _is_forbidden(passage: ReadingUnit) -> bool:
    heading, lead_in = passage.heading, passage.lead_in
    is_labelled = lead_in == heading and is_bad_label(heading)
    return is_labelled or is_listed_as_banned(passage.text, heading, lead_in)


def prose_clues(text: str, first_line: int, commands: list[Command]) -> Iterator[Clue]:
    """The clues in a passage of prose. The commands that it meets are added to `commands`."""
    for match in _SENTENCE.finditer(text):
        sentence = without_prohibitions(match[0].replace("\n", " "))
        start = match.end() - len(match[0].lstrip())
        line = first_line + text.count("\n", 0, start)
        for scope, tool, reason in sentence_needs(" ".join(sentence.replace("**", "").split())):
            yield Clue(scope, tool, line, reason, Source.PROSE)
        for span in _CODE_SPAN.finditer(sentence):
            if looks_like_command(span[1]):
                own_line = first_line + text.count("\n", 0, match.start() + span.start())
                yield from _command_clues(
                    span[1].replace("\\|", "|"), own_line, Source.INLINE, commands
                )
        yield from _unmarked_clues(_CODE_SPAN.sub("`", sentence), line)


def _command_clues(text: str, line: int, source: Source, commands: list[Command]) -> Iterator[Clue]:
    commands += parse_commands(text, line)
    return shell_clues(text, line, source)


def _unmarked_clues(sentence: str, line: int) -> Iterator[Clue]:
    """The clues from commands in a sentence without backticks, if they are unmistakable."""
    for match in _BARE_COMMAND.finditer(sentence):
        command = match[1] or match[2]
        if match[2] or tuple(command.split()[:2]) in SCOPES_OF or command.startswith("gh pr "):
            yield from shell_clues(command, line, Source.PROSE)
    for command in _BARE_DOWNLOAD.findall(sentence):
        pipeline = re.sub(r"(\|\s*(?:sudo )?\w+).*", r"\1", command)
        clues = list(shell_clues(pipeline, line, Source.INLINE))
        if any(clue.scope == UNBOUNDED for clue in clues):
            yield from clues


def _block_clues(block: ReadingUnit, commands: list[Command]) -> Iterator[Clue]:
    if block.language in _SHELL_FENCES:
        yield from _command_clues(
            _without_bad_examples(block.text), block.line, Source.COMMAND, commands
        )
    elif block.language in _PLAIN_FENCES:
        text = _only_commands(_without_bad_examples(block.text))
        yield from _command_clues(text, block.line, Source.INLINE, commands)
        for number, line in enumerate(block.text.split("\n"), block.line):
            if _STEP.match(line):
                yield from prose_clues(line, number, commands)
    elif block.language in _SCRIPT_FENCES and _ORDER_TO_RUN.search(block.lead_in):
        yield Clue(SHELL, SHELL, block.line, "tells the agent to run this code", Source.INLINE)
        yield from code_clues(_SCRIPT_FENCES[block.language], block.text, block.line, Source.INLINE)


def _without_bad_examples(text: str) -> str:
    """Blank the commands under a comment such as `# Bad`, up to the next gap or comment."""
    lines, is_bad = [], False
    for line in text.split("\n"):
        if not line.strip() or line.lstrip().startswith("#"):
            is_bad = is_bad_label(line)
        lines.append("" if is_bad or is_bad_label(line.partition(" # ")[2]) else line)
    return "\n".join(lines)


def _only_commands(text: str) -> str:
    """Blank what is output, a diagram or prose."""
    lines, goes_on = [], False
    for line in text.split("\n"):
        is_command = goes_on or line.lstrip().startswith("$ ") or looks_like_command(line)
        lines.append(line if is_command else "")
        goes_on = is_command and line.rstrip().endswith(("\\", "|"))
    return "\n".join(lines)


# PART: Cut Markdown into paragraphs and fenced blocks, the way an agent reads it.
# PART:
# PART: `document.markdown` follows CommonMark, where a fence in a fence ends it and turns the
# PART: rest of the
# PART: file inside out, and where text indented under an XML tag is code. An agent is fooled by
# PART: neither.

_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d+[.)]) +)?(`{3,}+|~{3,}+)[ \t]*+([^`\s]*+)[^`]*$")
_HEADING = re.compile(r" {0,3}#{1,6} |\s*<[a-z_-]+>\s*$|\*\*[^*]+\*\*:?\s*$")
_ITEM = re.compile(r"[ \t>]*+(?:[-*+] |\d+[.)] |\|)")
_TEMPLATES = ("markdown", "md", "mdx")


@dataclass(frozen=True)
class ReadingUnit:
    line: int
    text: str
    language: str | None
    """`None` for prose, and empty for a fence that names no language."""
    heading: str
    lead_in: str
    """The paragraph before a block or a list, or the head of a table."""


def passages(lines: Sequence[str], start: int) -> Iterator[ReadingUnit]:
    blocks = _blocks(lines, start)
    heading = lead_in = previous = ""
    index = start
    while index < len(lines):
        line, stop = lines[index], index + 1
        if index in blocks:
            language, stop = blocks[index]
            body = lines[index + 1 : stop]
            if line.lstrip().startswith(">"):
                body = [quoted.lstrip(" >") for quoted in body]
            yield ReadingUnit(index + 2, "\n".join(body), language, heading, previous)
            previous = ""
        elif line.strip() and not _FENCE.match(line):
            if _HEADING.match(line):
                heading = line
            else:
                while stop < len(lines) and _continues(lines[stop]):
                    stop += 1
            text = "\n".join(lines[index:stop])
            is_item = bool(_ITEM.match(line))
            yield ReadingUnit(index + 1, text, None, heading, lead_in if is_item else "")
            if not is_item or (line.lstrip().startswith("|") and "|" not in lines[index - 1]):
                lead_in = text
            previous = text
        index = stop


def _continues(line: str) -> bool:
    return bool(line.strip()) and not any(p.match(line) for p in (_FENCE, _HEADING, _ITEM))


def _blocks(lines: Sequence[str], start: int) -> dict[int, tuple[str, int]]:
    """By the index of each opening fence, its language and where its text stops."""
    blocks = {}
    opened: list[tuple[int, str, str]] = []
    for index in range(start, len(lines)):
        if not (fence := _FENCE.match(lines[index])):
            continue
        marks, language = fence[1], fence[2].lower().strip("{.}")
        if opened and not marks.startswith(opened[-1][1]):
            continue
        if opened and (not language or opened[-1][2] not in _TEMPLATES):
            # Outside a template, a second opening fence shows that the first was left open.
            first, _, first_language = opened.pop()
            blocks[first] = (first_language, index)
            if not language:
                continue
        opened.append((index, marks, language))
    for first, _, language in opened:
        if language not in _TEMPLATES:
            blocks[first] = (language, len(lines))
    return blocks
