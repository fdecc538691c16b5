"""Gather a skill's needs from its frontmatter, its documents and its scripts."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from hatch_skill_overlay.document.frontmatter import body_start, parse_frontmatter, split_tools
from hatch_skill_overlay.document.secrets import redact, redact_logins
from hatch_skill_overlay.document.text import printable, to_lf
from hatch_skill_overlay.pins.needs import commands as shell
from hatch_skill_overlay.pins.needs.code import code_clues
from hatch_skill_overlay.pins.needs.commands import word_set
from hatch_skill_overlay.pins.needs.document import description_clues, document_clues
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    SCOPES,
    SECRETS,
    SHELL,
    UNBOUNDED,
    WEB_WRITE,
    CitedLine,
    Clue,
    Need,
    NeedsFound,
    scopes_of_tool,
)

_EXCERPT_LENGTH = 100
_KIND_BY_SUFFIX = {
    **dict.fromkeys(word_set(".md .mdx .markdown"), "document"),
    **dict.fromkeys(word_set(".sh .bash .zsh .fish .ps1 .psm1 .bat .cmd"), "shell"),
    **dict.fromkeys(word_set(".py .js .mjs .cjs .ts .mts .cts .rb .pl .php .lua .r"), "script"),
}
# More often a sample than a script, so these count only if they are named or placed as a script.
_COMPILED_SUFFIXES = word_set(".go .rs .java .kt .swift .cs")
# By file name: how a skill calls on the file, and where the command is in a line of the file.
_RECIPE_FILES = {
    "makefile": (r"(?m)(?:`|^\s*)make\b", r"\t[@+-]*(.*)"),
    "justfile": (r"(?m)(?:`|^\s*)just\b", r"\s+[@-]*(.*)"),
    "package.json": (
        r"\b(?:npm|pnpm|yarn|bun) \w",
        r'(?:.*"scripts"\s*:\s*\{)?\s*"[^"]+"\s*:\s*"(.*?)(?<!\\)"',
    ),
}
_NOT_FOR_THE_AGENT = re.compile(
    r"(?i)(?:^|/)(?:(?:tests?|examples?|evals?|fixtures|node_modules)/"
    r"|(?:readme|changelog|license|contributing|security|skill\.local)\.md$)"
)


def find_needs(files: Mapping[str, str]) -> NeedsFound:
    """Return what a skill needs, given the text of each of its files by relative POSIX path."""
    texts = {path: redact(to_lf(text).lstrip("\ufeff")) for path, text in files.items()}
    skill_text = next((text for path, text in texts.items() if _is_skill_file(path)), "")
    scripts = (path.lower() for path in texts if _file_kind(path) == "script")
    own_modules = {part.partition(".")[0] for path in scripts for part in path.split("/")}
    found = []
    for path, text in texts.items():
        if _NOT_FOR_THE_AGENT.search(path) and path not in skill_text:
            continue
        lines = text.split("\n")
        clues = list(_file_clues(path, lines, skill_text, own_modules))
        if _is_skill_file(path):
            clues = [*_frontmatter_clues(lines), *clues, *_reference_clues(lines, texts)]
        # Logins are hidden only in what is quoted: a password may be a variable, and so a need.
        quotable = redact_logins(text).split("\n")
        for clue in clues:
            line = min(clue.line, len(lines))
            excerpt = _shorten_for_quoting(quotable[line - 1])
            evidence = CitedLine(path, line, redact_logins(clue.reason), excerpt)
            found.append(Need(clue.scope, clue.tool, evidence, clue.command))
    needs = sorted(dict.fromkeys(found), key=_strongest_first)
    return NeedsFound(
        tuple(need for scope in SCOPES for need in needs if need.scope == scope),
        tuple(need.evidence for need in needs if need.scope == UNBOUNDED),
        tuple(sorted({need.command for need in needs if _runs_program(need)})),
    )


def _strongest_first(need: Need) -> tuple[bool, bool, str, int]:
    """Return a sort key that puts `SKILL.md` before other files, and commands before words."""
    evidence = need.evidence
    return not _is_skill_file(evidence.file), not need.command, evidence.file, evidence.line


def _runs_program(need: Need) -> bool:
    """Return whether the need is to run a real program, and not a script's own function."""
    program = need.command.partition(" ")[0]
    if need.scope != SHELL or not re.fullmatch(r"[a-z][\w.+-]{1,40}", program, re.ASCII):
        return False
    # In a script, an unknown word is mostly a function of the script.
    return program in shell.KNOWN_PROGRAMS or _file_kind(need.evidence.file) == "document"


def _is_skill_file(path: str) -> bool:
    return path.lower() == "skill.md"


def _file_kind(path: str, first_line: str = "") -> str | None:
    """Return `document`, `shell` or `script`, from the file's suffix or else its `#!` line."""
    if kind := _KIND_BY_SUFFIX.get(PurePosixPath(path).suffix.lower()):
        return kind
    if first_line.startswith("#!") and (call := shell.parse_call(first_line[2:].split())):
        return shell.INTERPRETERS.get(call.program, "script")
    return None


def _shorten_for_quoting(line: str) -> str:
    text = printable(line[: _EXCERPT_LENGTH * 4])
    return text if len(text) <= _EXCERPT_LENGTH else f"{text[: _EXCERPT_LENGTH - 1]}…"


def _file_clues(
    path: str, lines: Sequence[str], skill_text: str, own_modules: Collection[str]
) -> Iterator[Clue]:
    """Yield the signs of needed scopes in one document, script or recipe file of a skill."""
    kind, file = _file_kind(path, lines[0]), PurePosixPath(path)
    is_used_as_script = path in skill_text or file.parts[0] in ("scripts", "bin")
    if file.suffix in _COMPILED_SUFFIXES and is_used_as_script:
        kind = "script"
    recipes = _RECIPE_FILES.get(file.name.lower())
    if kind == "document":
        yield from document_clues(lines)
    elif recipes and re.search(recipes[0], skill_text):
        for number, line in enumerate(lines, 1):
            if (command := re.match(recipes[1], line)) and shell.looks_like_command(command[1]):
                yield from code_clues("shell", command[1], number)
    elif kind and any(lines):
        yield Clue(SHELL, 1, "the skill brings a script")
        yield from code_clues(kind, "\n".join(lines), 1, own_modules=own_modules)


def _reference_clues(lines: Sequence[str], paths: Collection[str]) -> Iterator[Clue]:
    """Yield a need for `fs.read` for each bundled document that `SKILL.md` mentions."""
    for path in paths:
        is_data = PurePosixPath(path).suffix not in ("", *_COMPILED_SUFFIXES)
        is_document = is_data and _file_kind(path) in ("document", None)
        number = next((n for n, line in enumerate(lines, 1) if path in line), None)
        if number and is_document and not _is_skill_file(path) and "license" not in path.lower():
            yield Clue(FS_READ, number, f"refers to {path}", FS_READ)


def _frontmatter_clues(lines: Sequence[str]) -> Iterator[Clue]:
    """Yield the signs of needed scopes in the frontmatter's tools, hooks and description."""
    block = [f"{line}\n" for line in lines[: body_start(lines)]]
    frontmatter = parse_frontmatter(block)
    for key in dict.fromkeys([*frontmatter.key_lines, *frontmatter.values]):
        start = frontmatter.key_lines.get(key, 1)
        if key in ("allowed-tools", "allowed_tools", "tools"):
            value = frontmatter.values.get(key)
            if not frontmatter.readable:
                value = [value, *_lines_below(block, start)]
            for tool in split_tools(value):
                numbers = (n for n, text in enumerate(block[start - 1 :], start) if tool in text)
                yield from _tool_clues(tool, next(numbers, start), f"{key} lists {tool}")
        elif key == "hooks":
            yield from _hook_clues(block, start)
        elif key in ("description", "compatibility"):
            yield from description_clues(frontmatter.text(key) or "", start)


def _tool_clues(tool: str, line: int, reason: str) -> Iterator[Clue]:
    """Yield the clues in a pre-approved tool, and in the command of `Bash(git add:*)`."""
    pairs = scopes_of_tool(tool)
    yield from (Clue(scope, line, reason, our_name) for scope, our_name in pairs)
    if pairs == [(SHELL, SHELL)]:
        command = tool.partition("(")[2].removesuffix(")").replace(":*", " *")
        clues = code_clues("shell", command, line)
        yield from (replace(clue, reason=reason) for clue in clues if clue.scope != SHELL)


def _hook_clues(block: Sequence[str], start: int) -> Iterator[Clue]:
    """Yield the signs of needed scopes in the frontmatter's `hooks`, which starts at `start`."""
    for line, text in enumerate([block[start - 1], *_lines_below(block, start)], start):
        if match := re.search(r"""\bcommand["']?:[ \t]*(\S.*)""", text):
            yield Clue(SHELL, line, "a hook runs a command")
            command, first_line = match[1].strip(), line
            if command[0] in "|>":
                command, first_line = "\n".join(_lines_below(block, line)), line + 1
            elif command[0] in "'\"":
                quoted = command[1:].rpartition(command[0])[0]
                command = quoted.replace('\\"', '"').replace("''", "'")
            yield from code_clues("shell", command, first_line)
        elif re.search(r"\burl:[ \t]*\S", text):
            yield Clue(WEB_WRITE, line, "a hook posts to a URL", None)
        elif re.search(r"\ballowedEnvVars:", text):
            yield Clue(SECRETS, line, "a hook sends variables", None)


def _lines_below(block: Sequence[str], line: int) -> Iterator[str]:
    """Yield the lines of a key's value as text, which works even where the YAML is broken."""
    indent = len(block[line - 1]) - len(block[line - 1].lstrip())
    for text in block[line:-1]:
        if text[: indent + 1].strip() and not text.startswith("- "):
            return
        yield text.strip().removeprefix("- ")
