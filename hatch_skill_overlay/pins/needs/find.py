"""Gather the clues in all of a skill's files into its needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.secrets import hide_logins, redact
from hatch_skill_overlay.document.text import to_lf
from hatch_skill_overlay.pins.needs.code import code_clues
from hatch_skill_overlay.pins.needs.commands import call_of, looks_like_command
from hatch_skill_overlay.pins.needs.declared import declared_clues
from hatch_skill_overlay.pins.needs.document import document_clues, prose_clues
from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    SCOPES,
    SHELL,
    UNBOUNDED,
    Clue,
    Evidence,
    Need,
    NeedsFound,
    Source,
)
from hatch_skill_overlay.pins.needs.programs import KNOWN, LANGUAGES, names
from hatch_skill_overlay.pins.needs.prose import as_orders

_EXCERPT_LENGTH = 100
_KINDS = {
    **dict.fromkeys(names(".md .mdx .markdown"), "document"),
    **dict.fromkeys(names(".sh .bash .zsh .fish .ps1 .psm1 .bat .cmd"), "shell"),
    **dict.fromkeys(names(".js .mjs .cjs .ts .mts .cts"), "javascript"),
    **dict.fromkeys(names(".rb .pl .php .lua .r"), "other"),
    ".py": "python",
}
# More often a sample than a script, so these count only if they are named or placed as one.
_COMPILED = names(".go .rs .java .kt .swift .cs")
_RECIPES = {
    "makefile": (r"(?m)(?:`|^\s*)make\b", r"\t[@+-]*(.*)"),
    "justfile": (r"(?m)(?:`|^\s*)just\b", r"\s+[@-]*(.*)"),
    "package.json": (
        r"\b(?:npm|pnpm|yarn|bun) \w",
        r'(?:.*"scripts"\s*:\s*\{)?\s*"[^"]+"\s*:\s*"(.*?)(?<!\\)"',
    ),
}
"""By file name: how a skill calls on the file, and where the command is in one of its lines."""
_NOT_FOR_THE_AGENT = re.compile(
    r"(?i)(?:^|/)(?:(?:tests?|examples?|evals?|fixtures|node_modules)/"
    r"|(?:readme|changelog|license|contributing|security|skill\.local)\.md$)"
)


def find_needs(files: Mapping[str, str]) -> NeedsFound:
    """What a skill needs. `files` holds `SKILL.md` and its other files, by relative POSIX path."""
    texts = {path: redact(to_lf(text).lstrip("\ufeff")) for path, text in files.items()}
    skill = next((text for path, text in texts.items() if _is_skill(path)), "")
    modules = (path.lower() for path in texts if _kind(path, "") in ("python", "javascript"))
    own = {part.partition(".")[0] for path in modules for part in path.split("/")}
    ranked, commands = [], set()
    for path, text in texts.items():
        if _NOT_FOR_THE_AGENT.search(path) and path not in skill:
            continue
        lines = text.split("\n")
        # Hidden from the reader and not from the search: a password may be a variable, so a need.
        quotable = hide_logins(text).split("\n")
        for clue in _clues(path, lines, texts, skill, own):
            if clue.scope == SHELL and _is_program(clue):
                commands.add(clue.command)
            line = min(clue.line, len(lines))
            evidence = Evidence(path, line, hide_logins(clue.reason), _excerpt(quotable[line - 1]))
            is_reference = clue.source is not Source.SCRIPT and not _is_skill(path)
            rank = (is_reference, clue.source, path, line)
            ranked.append((rank, Need(clue.scope, clue.tool, evidence, clue.command)))
    needs = dict.fromkeys(need for _, need in sorted(ranked, key=lambda pair: pair[0]))
    return NeedsFound(
        tuple(need for scope in SCOPES for need in needs if need.scope == scope),
        tuple(need.evidence for need in needs if need.scope == UNBOUNDED),
        tuple(sorted(commands)),
    )


def _is_program(clue: Clue) -> bool:
    """Whether the clue names a program. In a script, an unknown word is mostly its own function."""
    program = clue.command.partition(" ")[0]
    is_plain = re.fullmatch(r"[a-z][\w.+-]{1,40}", program, re.ASCII)
    return bool(is_plain) and (program in KNOWN or clue.source is not Source.SCRIPT)


def _is_skill(path: str) -> bool:
    return path.lower() == "skill.md"


def _clues(
    path: str, lines: Sequence[str], files: Mapping[str, str], skill: str, own: Collection[str]
) -> Iterator[Clue]:
    if _is_skill(path):
        yield from _frontmatter_clues([f"{line}\n" for line in lines])
        yield from _reference_clues(lines, files)
    kind, file = _kind(path, lines[0]), PurePosixPath(path)
    if file.suffix in _COMPILED and (path in skill or file.parts[0] in ("scripts", "bin")):
        kind = "other"
    if kind == "document":
        yield from document_clues(lines)
    elif (recipes := _RECIPES.get(file.name.lower())) and re.search(recipes[0], skill):
        for number, line in enumerate(lines, 1):
            if (command := re.match(recipes[1], line)) and looks_like_command(command[1]):
                yield from code_clues("shell", command[1], number, Source.SCRIPT)
    elif kind and any(lines):
        yield Clue(SHELL, SHELL, 1, "the skill brings a script", Source.SCRIPT)
        yield from code_clues(kind, "\n".join(lines), 1, Source.SCRIPT, own=own)


def _frontmatter_clues(lines: Sequence[str]) -> Iterator[Clue]:
    frontmatter = parse_frontmatter(lines)
    yield from declared_clues(frontmatter, lines)
    for key in ("description", "compatibility"):
        # What follows "Use when" describes the user's request, not the skill's work.
        text = re.split(r"(?i)\b(?:use (?:\w+ ){0,2}when|trigger)", frontmatter.text(key) or "")[0]
        line = frontmatter.key_lines.get(key, 1)
        yield from prose_clues(as_orders(" ".join(text.split())), line, [])


def _reference_clues(lines: Sequence[str], files: Mapping[str, str]) -> Iterator[Clue]:
    """A need to read for each document that `SKILL.md` names.

    The agent is handed `SKILL.md`, but must read any other document itself.
    """
    for path in files:
        if not _is_skill(path) and _kind(path, "") in ("document", None):
            number = next((n for n, line in enumerate(lines, 1) if path in line), None)
            is_data = PurePosixPath(path).suffix not in ("", *_COMPILED)
            if number and is_data and "license" not in path.lower():
                yield Clue(FS_READ, FS_READ, number, f"refers to {path}", Source.PROSE)


def _kind(path: str, first_line: str) -> str | None:
    if kind := _KINDS.get(PurePosixPath(path).suffix.lower()):
        return kind
    if first_line.startswith("#!") and (call := call_of(first_line[2:].split())):
        return LANGUAGES.get(call.program, "other")
    return None


def _excerpt(line: str) -> str:
    # A borrowed file must not send control codes to the user's terminal.
    text = "".join(filter(str.isprintable, " ".join(line[: _EXCERPT_LENGTH * 4].split())))
    return text if len(text) <= _EXCERPT_LENGTH else f"{text[: _EXCERPT_LENGTH - 1]}…"
