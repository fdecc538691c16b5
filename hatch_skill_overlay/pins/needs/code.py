"""What code does when it runs, be it a block of commands or a bundled script."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from hatch_skill_overlay.pins.needs import credentials, programs
from hatch_skill_overlay.pins.needs.commands import (
    Call,
    call_of,
    looks_like_command,
    scopes_of_call,
)
from hatch_skill_overlay.pins.needs.imports import (
    imports_in,
    library_needs,
    unexplained,
    with_full_names,
    with_unknown_marked,
)
from hatch_skill_overlay.pins.needs.libraries import STARTS_PROCESS, calls_of
from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    FS_WRITE,
    SECRETS,
    SHELL,
    UNBOUNDED,
    WEB_READ,
    WEB_WRITE,
    Clue,
    Source,
)
from hatch_skill_overlay.pins.needs.shell import Command, parse_commands
from hatch_skill_overlay.pins.needs.unbounded import unbounded_commands, unbounded_lines

_MAX_NESTING = 4
_TRIVIAL_PROGRAMS = programs.KEYWORDS | programs.names(
    "echo printf cd export [ [[ fi done esac true false exit shift break continue trap wait pwd"
)
_SECRET_VARIABLE = re.compile(rf"\$(?:\{{|env:)?({credentials.VARIABLE})")
_SETS_SECRET = re.compile(rf"({credentials.VARIABLE})=")
_SETS_PROGRAM = re.compile(r"(?:export |local )?(\w+)=(?:\$\{\w+:-)?([\w-]+)\}?")
_SECRET_FILE = re.compile(credentials.FILE)
_NO_FILE = re.compile(r"/dev/|\d$|-$|=|\$null$|NUL$")
_CODE_FLAG = re.compile(r"(?i)-[a-z]?[ce]|--eval|-command|/c")
_COMMENT = re.compile(r"\s*(?:#|//|/\*|\* )")
_DOCSTRING = re.compile(r'(?:\A|(?<=:\n)|(?<=\n\n)|\A#![^\n]*\n)[ \t]*"""(?>(?:[^"]|"(?!""))*)"""')
_STRING = r"""[fr]?(?:"[^"\n]*"|'[^'\n]*'|`[^`]*`)"""
_COMMAND_TEXT = re.compile(rf"(?:[\[\s]*{_STRING},?){{1,40}}")


def code_clues(
    language: str, text: str, line: int, source: Source, depth: int = 0, own: Collection[str] = ()
) -> Iterator[Clue]:
    """The clues in a piece of code.

    `line` is the number of the text's first line, and `own` names the skill's own modules.
    """
    if depth > _MAX_NESTING:
        return
    lines = _without_comments(text)
    imports = [] if language == "shell" else imports_in(lines)
    if language != "other":
        imports = with_unknown_marked(imports, own)
    inferred = list(library_needs(lines, imports))
    lines = with_full_names(lines, imports)
    found = [
        (index, scope, "uses " + re.sub(r"^\W+|\W+$", "", call[0].partition("(")[0]))
        for index, code in enumerate(_whole_calls(lines))
        for scope, calls in calls_of(language)
        if (call := calls.search(code))
    ]
    found += inferred
    # A call that sends may only be asking, as it does of a model or a search.
    found += [(index, WEB_READ, what) for index, scope, what in found if scope == WEB_WRITE]
    for index, scope, what in [*found, *unexplained(imports, {each[1] for each in found})]:
        yield Clue(scope, SHELL, line + index, f"the code {what}", source)
    if language == "shell":
        yield from _command_clues(parse_commands(text, line), source, depth)
        return
    for index, reason in unbounded_lines(lines):
        yield Clue(UNBOUNDED, SHELL, line + index, reason, source)
    for index, command in _started_commands(lines):
        yield from code_clues("shell", command, line + index, source, depth + 1)


def shell_clues(text: str, line: int, source: Source) -> Iterator[Clue]:
    return code_clues("shell", text, line, source)


def _without_comments(text: str) -> list[str]:
    text = _DOCSTRING.sub(lambda match: "\n" * match[0].count("\n"), text)
    return ["" if _COMMENT.match(line) else line for line in text.split("\n")]


def _whole_calls(lines: Sequence[str]) -> Iterator[str]:
    """Each line, with the arguments of a call that it leaves open.

    A formatter puts arguments, such as the mode of `open`, on the lines below the call.
    """
    for index, line in enumerate(lines):
        below = lines[index + 1 : index + 8] if line.endswith(("(", "({")) else ()
        yield line + " ".join(takewhile(lambda text: text.endswith(","), map(str.strip, below)))


def _started_commands(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    text = "\n".join(lines)
    index = position = 0
    for start in STARTS_PROCESS.finditer(text):
        index += text.count("\n", position, start.start())
        position = start.start()
        if literal := _COMMAND_TEXT.match(text, start.end(), start.end() + 2000):
            parts = [part.lstrip("fr") for part in re.findall(_STRING, literal[0])]
            helper = start["program"]
            command = " ".join([helper, *parts] if helper else [parts[0][1:-1], *parts[1:]])
            if looks_like_command(re.sub("[\"']", "", command)):
                yield index, command


def _command_clues(commands: Sequence[Command], source: Source, depth: int) -> Iterator[Clue]:
    for line, reason in unbounded_commands(commands):
        yield Clue(UNBOUNDED, SHELL, line, reason, source)
    held: dict[str, str] = {}
    for command in commands:
        # As in `KUBECTL=kubectl`, and later `"$KUBECTL" delete`.
        if (sets := _SETS_PROGRAM.fullmatch(" ".join(command.words))) and sets[2] in programs.KNOWN:
            held |= dict.fromkeys((f"${sets[1]}", f"${{{sets[1]}}}"), sets[2])
        call = call_of([held.get(word, word) for word in command.words])
        for scope, reason in _needs_of(command, call):
            # That a skill runs `echo` is the least telling reason to give it a shell.
            is_trivial = scope == SHELL and call is not None and call.program in _TRIVIAL_PROGRAMS
            rank = Source.PROSE if is_trivial else source
            title = call.title if call and not is_trivial else ""
            yield Clue(scope, SHELL, command.line, reason, rank, title)
        yield from _command_clues(command.inner, source, depth)
        if call:
            yield from _embedded_clues(command, call, source, depth + 1)


def _needs_of(command: Command, call: Call | None) -> Iterator[tuple[str, str]]:
    text = " ".join(command.words)
    # A bare `NAME=value` is a line of a sample `.env`; handed to a program, it is in use.
    handed_over = _SETS_SECRET.match(text.removeprefix("export ")) if call else None
    if variable := _SECRET_VARIABLE.search(text) or handed_over:
        yield SECRETS, f"uses ${variable[1]}"
    is_test = call is not None and call.program in ("[", "[[")
    if not is_test and not all(map(_NO_FILE.match, command.outputs)):
        yield FS_WRITE, "redirects output into a file"
    if not call:
        return
    reason = f"runs {call.title}" if re.fullmatch(r"\w[\w.+-]{0,40}", call.program) else None
    yield SHELL, reason or "runs a command"
    # What is piped in is no file, unless `xargs` turns it into names.
    is_piped = command.is_piped and "xargs" not in command.words
    scopes = scopes_of_call(call, is_piped=is_piped or bool(command.heredoc))
    for scope in sorted(scopes):
        yield scope, reason or "runs a command"
    if (FS_READ in scopes or call.program == ".") and (file := _SECRET_FILE.search(text)):
        yield SECRETS, f"reads {file[0]}"


def _embedded_clues(command: Command, call: Call, source: Source, depth: int) -> Iterator[Clue]:
    """The clues from the code in `bash -c '…'`, `eval '…'` and `python <<EOF`."""
    if call.program == "eval":
        yield from code_clues("shell", " ".join(call.arguments), command.line, source, depth)
    if not (language := programs.LANGUAGES.get(call.program)):
        return
    for index, word in enumerate(call.arguments[:-1]):
        if _CODE_FLAG.fullmatch(word):
            yield from code_clues(language, call.arguments[index + 1], command.line, source, depth)
            break
    if command.heredoc:
        yield from code_clues(language, command.heredoc, command.line + 1, source, depth)
