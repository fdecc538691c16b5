"""Gather a skill's needs from its frontmatter, its documents and its scripts."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import PurePosixPath

from hatch_skill_overlay.document.frontmatter import body_start, parse_frontmatter, split_tools
from hatch_skill_overlay.document.secrets import redact, redact_logins
from hatch_skill_overlay.document.text import printable, to_lf
from hatch_skill_overlay.pins.needs import commands as shell
from hatch_skill_overlay.pins.needs.code import code_clues
from hatch_skill_overlay.pins.needs.commands import word_set
from hatch_skill_overlay.pins.needs.document import (
    changed_document_clues,
    description_clues,
    document_clues,
)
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
    skill = _SkillTexts(
        {path: redact(to_lf(text).lstrip("\ufeff")) for path, text in files.items()}
    )
    found = []
    for path in skill.paths:
        # Logins are hidden only in what is quoted: a password may be a variable, and so a need.
        quotable = redact_logins(skill.texts[path]).split("\n")
        for clue in skill.clues(path):
            line = min(clue.line, len(quotable))
            excerpt = _shorten_for_quoting(quotable[line - 1])
            evidence = CitedLine(path, line, redact_logins(clue.reason), excerpt)
            found.append(Need(clue.scope, clue.tool, evidence, clue.command))
    needs = sorted(dict.fromkeys(found), key=_strongest_first)
    return NeedsFound(
        tuple(need for scope in SCOPES for need in needs if need.scope == scope),
        tuple(need.evidence for need in needs if need.scope == UNBOUNDED),
        tuple(sorted({need.command for need in needs if _runs_program(need)})),
    )


def find_new_scopes(
    old_texts: Mapping[str, str], new_texts: Mapping[str, str]
) -> dict[str, tuple[str, int]]:
    """Return the scopes that only a skill's new version needs, each with a file and a line.

    Reading for needs is slow. Only changed text can bring a new need, and the old version is read
    only until it has shown all the needs of that text.
    """
    old, new = _SkillTexts(old_texts), _SkillTexts(new_texts)
    found: dict[str, tuple[str, int]] = {}
    replaced = []
    for path in new.paths:
        is_read_alike = path in old.paths and old.role_of(path) == new.role_of(path)
        if is_read_alike and old.texts[path] == new.texts[path] and not _is_skill_file(path):
            continue
        before, after = old.clues(path) if path in old.paths else iter(()), new.clues(path)
        if is_read_alike and _file_kind(path) == "document":
            before, after = changed_document_clues(old.lines_of(path), new.lines_of(path))
            before, after = chain(old.main_clues(path), before), chain(new.main_clues(path), after)
        replaced.append(before)
        for clue in after:
            if clue.scope in SCOPES:
                found.setdefault(clue.scope, (path, clue.line))
    known = chain(*replaced, chain.from_iterable(map(old.clues, old.paths)))
    while found and (old_clue := next(known, None)):
        found.pop(old_clue.scope, None)
    return found


class _SkillTexts:
    """The text files of one version of a skill, and the clues in each."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self._main = next((text for path, text in texts.items() if _is_skill_file(path)), "")
        read = (path for path in texts if not _NOT_FOR_THE_AGENT.search(path) or path in self._main)
        self.paths = sorted(read, key=lambda path: (not _is_skill_file(path), path))
        """The files that an agent may read or run, with `SKILL.md` first."""
        scripts = (path.lower() for path in texts if _file_kind(path) == "script")
        self._modules = {part.partition(".")[0] for path in scripts for part in path.split("/")}

    def lines_of(self, path: str) -> list[str]:
        return self.texts[path].split("\n")

    def role_of(self, path: str) -> str | None:
        """Return `document`, `shell`, `script` or `recipes`, or `None` for a file of data."""
        file = PurePosixPath(path)
        if (recipes := _RECIPE_FILES.get(file.name.lower())) and re.search(recipes[0], self._main):
            return "recipes"
        is_compiled = file.suffix in _COMPILED_SUFFIXES
        if is_compiled and (path in self._main or file.parts[0] in ("scripts", "bin")):
            return "script"
        return _file_kind(path, self.texts[path].partition("\n")[0])

    def clues(self, path: str) -> Iterator[Clue]:
        """Yield the signs of needed scopes in one document, script or recipe file."""
        role, lines = self.role_of(path), self.lines_of(path)
        yield from self.main_clues(path)
        if role == "document":
            yield from document_clues(lines)
        elif role == "recipes":
            pattern = _RECIPE_FILES[PurePosixPath(path).name.lower()][1]
            for number, line in enumerate(lines, 1):
                if (command := re.match(pattern, line)) and shell.looks_like_command(command[1]):
                    yield from code_clues("shell", command[1], number)
        elif role and any(lines):
            yield Clue(SHELL, 1, "the skill brings a script")
            yield from code_clues(role, self.texts[path], 1, own_modules=self._modules)

    def main_clues(self, path: str) -> Iterator[Clue]:
        """For `SKILL.md`, yield the clues in its frontmatter and in the files that it names."""
        if _is_skill_file(path):
            yield from _frontmatter_clues(lines := self.lines_of(path))
            yield from _reference_clues(lines, self.texts)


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


def _reference_clues(lines: Sequence[str], paths: Collection[str]) -> Iterator[Clue]:
    """Yield a need for `fs.read` for each bundled document that `SKILL.md` mentions."""
    for path in paths:
        is_data = PurePosixPath(path).suffix not in ("", *_COMPILED_SUFFIXES)
        is_document = is_data and _file_kind(path) in ("document", None)
        if is_document and not _is_skill_file(path) and "license" not in path.lower():
            numbers = (number for number, line in enumerate(lines, 1) if path in line)
            yield from (Clue(FS_READ, n, f"refers to {path}", FS_READ) for n in islice(numbers, 1))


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
