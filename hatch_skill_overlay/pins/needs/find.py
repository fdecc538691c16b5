"""Gather a skill's needs from its frontmatter, its documents and its scripts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import PurePosixPath

from hatch_skill_overlay.document.frontmatter import body_start, parse_frontmatter, split_tools
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.secrets import redact, redact_logins
from hatch_skill_overlay.document.text import printable, to_lf
from hatch_skill_overlay.pins.needs.code import script_needs, shell_needs
from hatch_skill_overlay.pins.needs.commands import (
    INTERPRETERS,
    KNOWN_PROGRAMS,
    looks_like_command,
    parse_call,
    word_set,
)
from hatch_skill_overlay.pins.needs.document import (
    description_needs,
    document_needs,
    split_passages,
)
from hatch_skill_overlay.pins.needs.shell_syntax import parse_commands
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    SCOPES,
    SECRETS,
    SHELL,
    UNBOUNDED,
    WEB_WRITE,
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
    skill, found = _SkillTexts(texts), []
    for path in skill.paths:
        # Logins are hidden only in what is quoted: a password may be a variable, and so a need.
        quotable = redact_logins(texts[path]).split("\n")
        for need in skill.needs_in(path):
            line, reason = min(need.line, len(quotable)), redact_logins(need.reason)
            excerpt = printable(quotable[line - 1][: _EXCERPT_LENGTH * 4])
            if len(excerpt) > _EXCERPT_LENGTH:
                excerpt = f"{excerpt[: _EXCERPT_LENGTH - 1]}…"
            found.append(replace(need, file=path, line=line, reason=reason, excerpt=excerpt))
    # The strongest evidence comes first: `SKILL.md` before other files, and commands before words.
    found.sort(key=lambda need: (need.file != SKILL_FILE, not need.command, need.file, need.line))
    return NeedsFound(
        tuple(need for scope in SCOPES for need in found if need.scope == scope),
        tuple(dict.fromkeys(need for need in found if need.scope == UNBOUNDED)),
        tuple(sorted({need.command for need in found if _runs_program(need)})),
    )


def find_new_scopes(
    old_texts: Mapping[str, str], new_texts: Mapping[str, str]
) -> dict[str, tuple[str, int]]:
    """Return the scopes that only a skill's new version needs, each with a file and a line.

    Reading for needs is slow. Only changed text can bring a new need, and the old version is read
    only until it has shown all the needs of that text, starting with the text that was replaced.
    """
    old, new = _SkillTexts(old_texts), _SkillTexts(new_texts)
    found: dict[str, tuple[str, int]] = {}
    replaced = []
    for path in new.paths:
        # An unchanged `SKILL.md` may refer to a new file, and a new one may use an old Makefile.
        is_linked = path == SKILL_FILE or PurePosixPath(path).name.lower() in _RECIPE_FILES
        if is_linked or path not in old.paths or old_texts[path] != new_texts[path]:
            replaced += [old.needs_in(path, new)] if path in old.paths else []
            for need in new.needs_in(path, old):
                found.setdefault(need.scope, (path, need.line))
    found.pop(UNBOUNDED, None)
    known = chain(*replaced, *map(old.needs_in, old.paths))
    while found and (old_need := next(known, None)):
        found.pop(old_need.scope, None)
    return found


class _SkillTexts:
    """The text files of one version of a skill, and the needs in each."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        main = texts.get(SKILL_FILE, "")
        read = (path for path in texts if not _NOT_FOR_THE_AGENT.search(path) or path in main)
        self.paths = sorted(read, key=lambda path: (path != SKILL_FILE, path))
        """The files that an agent may read or run, with `SKILL.md` first."""
        scripts = (path.lower() for path in texts if _file_kind(path) == "script")
        self._modules = {part.partition(".")[0] for path in scripts for part in path.split("/")}
        lines = main.split("\n")
        self.frontmatter = [f"{line}\n" for line in lines[: body_start(lines)]]
        self.passages = cache(lambda path: list(split_passages(texts[path].split("\n"))))

    def needs_in(self, path: str, other: _SkillTexts | None = None) -> Iterator[Need]:
        """Yield the needs in one file, skipping the passages that the `other` version has too."""
        text = self._texts[path]
        lines = text.split("\n")
        kind = _file_kind(path, lines[0])
        if path == SKILL_FILE:
            if other is None or other.frontmatter != self.frontmatter:
                yield from _frontmatter_needs(self.frontmatter)
            yield from self._reference_needs(lines)
        if kind == "document":
            shared = set(other.passages(path) if other and path in other.paths else ())
            yield from document_needs(each for each in self.passages(path) if each not in shared)
        elif recipes := _RECIPE_FILES.get(PurePosixPath(path).name.lower()):
            is_used = re.search(recipes[0], self._texts.get(SKILL_FILE, ""))
            for number, line in enumerate(lines if is_used else (), 1):
                if (command := re.match(recipes[1], line)) and looks_like_command(command[1]):
                    yield from shell_needs(parse_commands(command[1], number))
        elif kind and any(lines):
            yield Need(SHELL, 1, "the skill brings a script")
            if kind == "shell":
                yield from shell_needs(parse_commands(text, 1))
            else:
                yield from script_needs(text, 1, self._modules)

    def _reference_needs(self, lines: Sequence[str]) -> Iterator[Need]:
        """Yield a need for `fs.read` for each bundled document that `SKILL.md` mentions."""
        for path in self._texts:
            is_document = PurePosixPath(path).suffix and _file_kind(path) in ("document", None)
            if is_document and path != SKILL_FILE and "license" not in path.lower():
                numbers = (number for number, line in enumerate(lines, 1) if path in line)
                for number in islice(numbers, 1):
                    yield Need(FS_READ, number, f"refers to {path}", FS_READ)


def _runs_program(need: Need) -> bool:
    """Return whether the need is to run a real program, and not a script's own function."""
    program = need.command.partition(" ")[0]
    if need.scope != SHELL or not re.fullmatch(r"[a-z][\w.+-]{1,40}", program, re.ASCII):
        return False
    # In a script, an unknown word is mostly a function of the script.
    return program in KNOWN_PROGRAMS or _file_kind(need.file) == "document"


def _file_kind(path: str, first_line: str = "") -> str | None:
    """Return `document`, `shell` or `script`, from the file's suffix or else its `#!` line."""
    if kind := _KIND_BY_SUFFIX.get(PurePosixPath(path).suffix.lower()):
        return kind
    if first_line.startswith("#!") and (call := parse_call(first_line[2:].split())):
        return INTERPRETERS.get(call.program, "script")
    return None


def _frontmatter_needs(block: Sequence[str]) -> Iterator[Need]:
    """Yield the needs in the frontmatter's tools, hooks and description."""
    frontmatter = parse_frontmatter(block)
    for key, value in frontmatter.values.items():
        start = frontmatter.key_lines.get(key, 1)
        if key in ("allowed-tools", "allowed_tools", "tools"):
            for tool in split_tools(value):
                yield from _tool_needs(tool, _line_with(tool, block, start), f"{key} lists {tool}")
        elif key == "hooks":
            yield from _hook_needs(value, block, start)
        elif key in ("description", "compatibility"):
            yield from description_needs(frontmatter.text(key) or "", start)


def _tool_needs(tool: str, line: int, reason: str) -> Iterator[Need]:
    """Yield the needs of a pre-approved tool, and of the command in `Bash(git add:*)`."""
    pairs = scopes_of_tool(tool)
    yield from (Need(scope, line, reason, our_name) for scope, our_name in pairs)
    if pairs == [(SHELL, SHELL)]:
        command = tool.partition("(")[2].removesuffix(")").replace(":*", " *")
        needs = shell_needs(parse_commands(command, line))
        yield from (replace(need, reason=reason) for need in needs if need.scope != SHELL)


def _hook_needs(value: object, block: Sequence[str], start: int) -> Iterator[Need]:
    """Yield the needs of the hooks anywhere in a value of the frontmatter `block`."""
    if isinstance(value, dict):
        if isinstance(command := value.get("command"), str):
            line = _line_with(re.split("[\n'\"]", command)[0], block, start)
            yield Need(SHELL, line, "a hook runs a command")
            yield from shell_needs(parse_commands(command, line))
        if "url" in value:
            yield Need(WEB_WRITE, _line_with("url", block, start), "a hook posts to a URL", None)
        if "allowedEnvVars" in value:
            yield Need(SECRETS, start, "a hook sends variables", None)
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _hook_needs(each, block, start)


def _line_with(text: str, lines: Sequence[str], start: int) -> int:
    """Return the number of the first line from `start` on that has the text, or else `start`."""
    return next((n for n, line in enumerate(lines[start - 1 :], start) if text in line), start)
