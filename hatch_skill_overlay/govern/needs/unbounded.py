"""Code that runs other code which nobody can read beforehand, so that no pin covers it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from hatch_skill_overlay.govern.needs import programs
from hatch_skill_overlay.govern.needs.commands import Call, call_of, saved_files
from hatch_skill_overlay.govern.needs.shell import Command

_DOWNLOAD = "a download"
_VARIABLE = re.compile(r"\$\{?(\w+)")
_FETCHES = re.compile(
    r"\b(?:urlopen|fetch|(?:requests|httpx|axios|https?)\.get|Download(?:String|Data))\("
)
_EXECUTES = re.compile(r"(?<![\w.])(?:exec|eval|Function|execSync)\(|\b(?:os\.system|vm\.run\w+)\(")
_DECODES = re.compile(r"\b(?:b64decode|atob)\(")
_ASSIGNED = re.compile(r"\s*(?:(?:const|let|var) )?(\w+) ?=(?!=)(.*)|.* as (\w+):")
_REMOTE_SHELL = re.compile(r"\b(?:ba|z)?sh -i\b.{0,80}/dev/tcp/|\bn(?:c|cat) .{0,80}-e \S*sh\b")


def unbounded_commands(commands: Sequence[Command]) -> Iterator[tuple[int, str]]:
    """Follow what was downloaded through pipes, variables and files, to where it is run."""
    held: dict[str, str] = {}
    piped = None
    for command in commands:
        call = call_of(command.words)
        piped = piped if command.is_piped else None
        inner = next(filter(None, map(_unseen_output, command.inner)), None)
        if call and (reason := _what_it_runs(command, call, piped, inner, held)):
            yield command.line, reason
        variables = _VARIABLE.findall(" ".join(command.words))
        passed_on = call and call.program in ("echo", "printf")
        output = _unseen_output(command) or piped
        if not output and passed_on:
            output = next((held[f"${name}"] for name in variables if f"${name}" in held), None)
        if not output and call and call.program == "cat":
            output = next(filter(None, (held.get(_name(word)) for word in call.operands)), None)
        if output:
            held.update(dict.fromkeys(_holders(command, call), output))
        piped = output


def _unseen_output(command: Command) -> str | None:
    call = call_of(command.words)
    if call and (call.program in programs.HTTP_CLIENTS or call.title == "gh api"):
        return _DOWNLOAD
    if any(".downloadstring" in word.lower() for word in command.words):
        return _DOWNLOAD
    if call and call.program == "base64" and {"-d", "-D", "--decode"} & set(call.arguments):
        return "encoded text"
    return next(filter(None, map(_unseen_output, command.inner)), None)


def _holders(command: Command, call: Call | None) -> list[str]:
    files = list(command.outputs)
    if call and call.program in programs.HTTP_CLIENTS:
        files += saved_files(call)
    elif call and call.program == "tee":
        files += call.operands
    assigned = re.match(r"(?:export |local )?\$?(\w+) ?=", " ".join(command.words[:3]))
    names = [_name(file) for file in files if file not in ("/dev/null", "1", "2")]
    return [*filter(None, names), *([f"${assigned[1]}"] if assigned else [])]


def _name(path: str) -> str:
    return re.sub(r"[{}]", "", re.split(r"[/\\]", path)[-1])


def _what_it_runs(
    command: Command, call: Call, piped: str | None, inner: str | None, held: dict[str, str]
) -> str | None:
    if _REMOTE_SHELL.search(" ".join((*command.words, *command.outputs))):
        return "hands a shell to another machine"
    if call.path.startswith("$()") and inner and ".download" not in call.path.lower():
        return f"runs {inner} as a command" if call.path == "$()" and call.arguments else None
    if "/" in call.path.replace("\\", "/") and (source := held.get(_name(call.path))):
        return f"runs {source} that it saved to a file"
    if call.program not in programs.LANGUAGES and call.program not in programs.EVALUATORS:
        return (
            "runs a script from a URL"
            if re.match(r"https?://", call.path) and ("run" in command.words)
            else None
        )
    return _what_is_interpreted(command, call, piped, inner, held)


def _what_is_interpreted(
    command: Command, call: Call, piped: str | None, inner: str | None, held: dict[str, str]
) -> str | None:
    words = [word for word in call.arguments if word not in ("<", "<<<", "run")]
    if call.program in ("pwsh", "powershell") and any(
        word.lower() in ("-e", "-enc", "-encodedcommand") for word in words
    ):
        return "runs encoded text"
    first = next((word for word in words if word in ("-", "-s") or word[:1] != "-"), "-")
    reads_input = first in ("-", "-s", "/dev/stdin") and not command.heredoc
    if piped and (reads_input or "xargs" in command.words[:1] or _EXECUTES.search(first)):
        return f"pipes {piped} into {call.program}"
    if inner and first.startswith("$()"):
        return f"runs {inner} with {call.program}"
    if source := held.get(_name(first)):
        return f"runs {source} with {call.program}"
    return "runs a script from a URL" if re.match(r"https?://", first) else None


def unbounded_lines(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The same for Python and JavaScript, by index of the line."""
    downloads: set[str] = set()
    for index, line in enumerate(lines):
        if runs := _EXECUTES.search(line):
            code = line[runs.end() :] + "".join(lines[index + 1 : index + 2] * line.endswith("("))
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
