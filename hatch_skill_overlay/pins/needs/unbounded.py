"""Code that runs other code which nobody can read beforehand, so that no pin covers it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from hatch_skill_overlay.pins.needs import programs
from hatch_skill_overlay.pins.needs.commands import Call, Command, call_of, saved_files

_DOWNLOAD = "a download"
_URL = re.compile(r"https?://")
_DIGEST = re.compile(r"\b[0-9a-fA-F]{64}(?:[0-9a-fA-F]{64})?\b")
_CHECKSUMS = programs.names("shasum sha256sum sha512sum get-filehash")
_VARIABLE = re.compile(r"\$\{?(\w+)")
_FETCHES = re.compile(
    r"\b(?:urlopen|fetch|(?:requests|httpx|axios|https?)\.get|Download(?:String|Data))\("
)
_EXECUTES = re.compile(r"(?<![\w.])(?:exec|eval|Function|execSync)\(|\b(?:os\.system|vm\.run\w+)\(")
_DECODES = re.compile(r"\b(?:b64decode|atob)\(")
_ASSIGNED = re.compile(r"\s*(?:(?:const|let|var) )?(\w+) ?=(?!=)(.*)|.* as (\w+):")
_REMOTE_SHELL = re.compile(r"\b(?:ba|z)?sh -i\b.{0,80}/dev/tcp/|\bn(?:c|cat) .{0,80}-e \S*sh\b")


def unbounded_commands(commands: Sequence[Command]) -> Iterator[tuple[int, str]]:
    """The line and reason of each command that runs code which no pin covers.

    It follows what was downloaded through pipes, variables and files, to where it is run.
    """
    held: dict[str, str] = {}
    has_digest = any(_DIGEST.search(word) for command in commands for word in command.words)
    piped = None
    for index, command in enumerate(commands):
        call = call_of(command.words)
        piped = piped if command.is_piped else None
        if call and (reason := _what_it_runs(command, call, piped, held)):
            yield command.line, reason
        # The pin covers a digest in the skill, and through it the file that is checked against it.
        if has_digest and _takes_checksum(command):
            pipeline = commands[max(index - command.is_piped, 0) : index + 1]
            for word in _words(pipeline):
                held.pop(_name(word), None)
        piped = _unpinned_output(command) or piped or _passed_on(call, held)
        if piped:
            held.update(dict.fromkeys(_output_destinations(command, call), piped))


def _takes_checksum(command: Command) -> bool:
    call = call_of(command.words)
    return bool(call and call.program in _CHECKSUMS) or any(map(_takes_checksum, command.inner))


def _words(commands: Sequence[Command]) -> Iterator[str]:
    for command in commands:
        yield from " ".join(command.words).split()
        yield from _words(command.inner)


def _passed_on(call: Call | None, held: dict[str, str]) -> str | None:
    if call and call.program in ("echo", "printf", "cat", "get-content"):
        return next(filter(None, (_source_of(word, held) for word in call.operands)), None)
    return None


def _source_of(word: str, held: dict[str, str]) -> str | None:
    variable = _VARIABLE.match(word)
    return held.get(_name(word)) or (held.get(f"$={variable[1]}") if variable else None)


def _unpinned_output(command: Command) -> str | None:
    call = call_of(command.words)
    if call and (call.program in programs.HTTP_CLIENTS or call.title == "gh api"):
        return _DOWNLOAD
    if any(".downloadstring" in word.lower() for word in command.words):
        return _DOWNLOAD
    if call and call.program == "base64" and {"-d", "-D", "--decode"} & set(call.arguments):
        return "encoded text"
    return next(filter(None, map(_unpinned_output, command.inner)), None)


def _output_destinations(command: Command, call: Call | None) -> list[str]:
    """The files that keep the command's output, and as `$=name` the variable that does."""
    files = list(command.outputs)
    if call and call.program in programs.HTTP_CLIENTS:
        files += saved_files(call)
    elif call and call.program == "tee":
        files += call.operands
    assigned = re.match(r"(?:export |local )?\$?(\w+) ?=", " ".join(command.words[:3]))
    names = [_name(file) for file in files if file not in ("/dev/null", "1", "2")]
    return [*filter(None, names), *([f"$={assigned[1]}"] if assigned else [])]


def _name(path: str) -> str:
    return re.sub(r"[{}]", "", re.split(r"[/\\]", path)[-1])


def _what_it_runs(
    command: Command, call: Call, piped: str | None, held: dict[str, str]
) -> str | None:
    if _REMOTE_SHELL.search(" ".join((*command.words, *command.outputs))):
        return "hands a shell to another machine"
    if call.program in programs.LANGUAGES or call.program in programs.EVALUATORS:
        return _what_is_interpreted(command, call, piped, held)
    is_substitution = call.path == "$()" or "scriptblock]::create" in call.path.lower()
    if is_substitution and (source := _unpinned_output(command)):
        return f"runs {source} as a command"
    if re.search(r"[/\\$]", call.path) and (source := held.get(_name(call.path))):
        return f"runs {source} that it saved to a file"
    if _URL.match(call.path) and "run" in command.words:
        return "runs a script from a URL"
    return None


def _what_is_interpreted(
    command: Command, call: Call, piped: str | None, held: dict[str, str]
) -> str | None:
    words = [word for word in call.arguments if word not in ("<", "<<<", "run")]
    flags = {word.lower() for word in words}
    if call.program in ("pwsh", "powershell") and flags & {"-e", "-enc", "-encodedcommand"}:
        return "runs encoded text"
    first = next((word for word in words if word in ("-", "-s") or word[:1] != "-"), "-")
    reads_input = first in ("-", "-s", "/dev/stdin") and not command.heredoc
    if piped and (reads_input or command.words[0] == "xargs" or _EXECUTES.search(first)):
        return f"pipes {piped} into {call.program}"
    source = _source_of(first, held)
    if first.startswith(("$()", "()")):
        passed_on = (_passed_on(call_of(inner.words), held) for inner in command.inner)
        source = _unpinned_output(command) or next(filter(None, passed_on), None)
    if source:
        return f"runs {source} with {call.program}"
    return "runs a script from a URL" if _URL.match(first) else None


def unbounded_lines(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The index and reason of each Python or JavaScript line that runs code which no pin covers."""
    downloads: set[str] = set()
    for index, line in enumerate(lines):
        if runs := _EXECUTES.search(line):
            code = line[runs.end() :] or "".join(lines[index + 1 : index + 2])
            first = re.match(r"\s*(?:await |compile\()*(\w*)", code)
            if _FETCHES.search(line + code) or (first and first[1] in downloads):
                yield index, "runs a download as code"
            elif _DECODES.search(code):
                yield index, "runs encoded text as code"
        elif re.search(r"\.then\(eval\)|\bimport\(['\"]https?://", line):
            yield index, "runs a download as code"
        elif assigned := _ASSIGNED.match(line):
            source = re.match(r"\s*(?:await )?(\w*)", assigned[2] or "")
            if _FETCHES.search(line) or (source and source[1] in downloads):
                downloads.add(assigned[1] or assigned[3])
