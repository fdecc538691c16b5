"""What code does when it runs, be it a block of commands or a bundled script."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import takewhile

from hatch_skill_overlay.pins.needs import model, programs
from hatch_skill_overlay.pins.needs.commands import (
    Call,
    Command,
    call_of,
    looks_like_command,
    parse_commands,
    scopes_of_call,
)
from hatch_skill_overlay.pins.needs.imports import (
    imports_in,
    library_needs,
    unexplained,
    with_full_names,
    with_unknown_marked,
)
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
from hatch_skill_overlay.pins.needs.unbounded import unbounded_commands, unbounded_lines

_MAX_NESTING = 4
_TRIVIAL_PROGRAMS = programs.KEYWORDS | programs.names(
    "echo printf cd export [ [[ fi done esac true false exit shift break continue trap wait pwd"
)
_SECRET_VARIABLE = re.compile(rf"\$(?:\{{|env:)?({model.VARIABLE})")
_SETS_SECRET = re.compile(rf"({model.VARIABLE})=")
_SETS_PROGRAM = re.compile(r"(?:export |local )?(\w+)=(?:\$\{\w+:-)?([\w-]+)\}?")
_SECRET_FILE = re.compile(model.FILE)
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


# PART: What calls to well-known libraries do, in Python, JavaScript, PowerShell and some others.

_CHANGES_REMOTE = (
    r"""\bmethod["']?\s?[=:]\s?["'](?i:POST|PUT|PATCH|DELETE)|\.request\(["'](?:POST|PUT|PATCH|DEL)"""
    r"|\b(?:requests|httpx|axios|got|ky|\w{0,20}(?:[sS]ession|[cC]lient)|http|api)"
    r"\.(?:post|put|patch|delete)\b|\.(?:chat[_.]postMessage|send_?[mM]ail|send_message"
    r"|upload_file|put_?[oO]bject|delete_?[oO]bject|insert_?(?:[oO]ne|[mM]any)|create_issue"
    r"|create_pull|push_to_hub)\(|\bsmtplib\.|\bparamiko\."
)
# A client that is handed in, or loaded at run time, shows in no import.
_ASKS_MODEL = r"\b(?:Anthropic|OpenAI)\(|\.(?:messages|completions|responses|embeddings)\.create\("
_CALLS = {
    "python": {
        FS_READ: r"(?<![\w.])open\((?![^\n]{0,200}['\"][wax][bt+]?['\"])|\bos\.(?:walk|listdir)\("
        r"|\.(?:read_(?:text|bytes|csv|excel|json|parquet)|r?glob|iterdir|upload_file|imread)\("
        r"|\b(?:load_workbook|PdfReader|(?:Image|pdfplumber|fitz|gzip|tarfile)\.open)\("
        r"""|\b(?:Document|Presentation)\([^)]|\.open\((?:["']rb?["']|encoding|\))""",
        FS_WRITE: r"\b(?:open|ZipFile)\([^\n]{0,200}?['\"](?:[wax][bt+]?|r\+|w:\w+)['\"]"
        r"|\.(?:write_text|write_bytes|mkdir|makedirs|unlink|rmdir|touch|save|savefig|extractall"
        r"|to_(?:csv|excel|parquet)|symlink_to)\(|\bos\.(?:remove|rename|replace|chmod)\("
        r"|\bshutil\.(?:copy|move|rmtree|make_archive)|\btempfile\.\w|\burlretrieve\("
        r"|\.rename\((?!\s*(?:\w+=|\{))|\.screenshot\(path|\.(?:imwrite|download_file|write_(?:html|image|pdf)|save_\w+)\("
        r"|\b(?:FileHandler|Pdf(?:Writer|Merger)|Workbook|SimpleDocTemplate|shelve\.open)\(|\.to_\w+\(f?['\"][^'\"]+\.\w",
        WEB_READ: r"\b(?:requests|httpx|aiohttp)\.(?:get|head|request|stream|\w*Session|\w*Client)"
        r"\(|\b(?:urlopen|urlretrieve|HTTPS?Connection)\("
        rf"|\.goto\(|{_ASKS_MODEL}",
        WEB_WRITE: rf"{_CHANGES_REMOTE}|\b(?:urlopen|Request)\([^\n]{{0,200}}\bdata=",
        SECRETS: rf"\b(?:environ(?:\.get)?|getenv)[(\[]['\"]{model.VARIABLE}"
        rf"|\b(?:load_dotenv|get_password|get_secret_value|Anthropic|OpenAI)\("
        rf"|['\"/]{model.FILE}",
    },
    "javascript": {
        FS_READ: r"\b(?:readFile|readdir|createReadStream|readTextFile|readJson|glob)(?:Sync)?\("
        r"|\b(?:Bun\.file|sharp)\(",
        FS_WRITE: r"\b(?:writeFile|appendFile|mkdir|mkdtemp|unlink|rmdir|copyFile|writeTextFile"
        r"|createWriteStream|outputFile|writeJson|toFile)(?:Sync)?\(|\b(?:rm|cp|rename)Sync\("
        r"|\bfs\.(?:promises\.)?(?:rm|cp|rename)\(|\bBun\.write\("
        r"|\.(?:screenshot|pdf)\(\s*\{[^}]{0,200}\bpath\b",
        WEB_READ: r"(?<![\w.])(?:fetch|axios|got)\(|\b(?:axios|https?|got|ky)\.(?:get|request)\("
        r"|\bnew (?:WebSocket|XMLHttpRequest|EventSource)\(|\.goto\("
        rf"|{_ASKS_MODEL}",
        WEB_WRITE: _CHANGES_REMOTE,
        SECRETS: rf"\benv(?:\.get\(['\"]|\.|\[['\"]){model.VARIABLE}|['\"]dotenv\b"
        rf"|{model.VARIABLE}[\w, ]{{0,80}}\}} = process\.env|['\"/]{model.FILE}",
    },
    # Ruby, Perl, PHP, Go, Rust, Java and the like, besides what they share with those above.
    "other": {
        FS_READ: r"\b(?:File|IO|Dir|Files|os|ioutil|fs)(?:\.|::)(?:[rR]ead\w*|Open|glob|foreach)\b"
        r"|\bfile_get_contents\(",
        FS_WRITE: r"\b(?:File|IO|Dir|Files|os|ioutil|fs)(?:\.|::)"
        r"(?i:(?:bin)?write|create|remove|delete|rename|mkdir|copy|move|append)\w*|\bFileUtils\."
        r"""|\b(?:file_put_contents|unlink|make_path|rmtree)\b"""
        r"""|\bf?open\b.{0,80},\s*["'](?:>|[wa]b?["'])""",
        WEB_READ: r"\bNet::HTTP\.(?:get|start|new)|\bURI\.open|\bhttp\.(?:Get|Head)\b|\bcurl_exec\("
        r"""|\bfile_get_contents\(["']https?:""",
        WEB_WRITE: r"\b(?:Net::HTTP|HTTParty|Faraday|RestClient|http)(?:\.|::)(?:Method)?"
        r"""(?i:post|put|patch|delete)|\bNewRequest\w*\([^\n]{0,40}"(?:POST|PUT|PATCH|DELETE)"""
        r"|\bCURLOPT_POST",
        SECRETS: rf"(?:\bENV[\[{{]|\bENV\.fetch\(|\bGetenv\(|\benv::var\()"
        rf"['\"]?{model.VARIABLE}",
    },
    "shell": {
        FS_READ: r"File\]::Read",
        FS_WRITE: r"File\]::(?:Write|Append|Delete)|\.DownloadFile\(",
        WEB_READ: r"\.Download(?:String|File|Data)\(",
        WEB_WRITE: r"\.Upload(?:String|File|Data|Values)\(",
    },
}
# Where a script hands a command to the system; the command's text or list follows.
STARTS_PROCESS = re.compile(
    r"\b(?:subprocess\.\w+|os\.(?:system|popen)|Popen|check_(?:output|call)|create_subprocess_\w+"
    r"|run(?:_(?!git\b|gh\b)\w+|Command)?"
    r"|(?:exec|execFile|spawn|execa)(?:Sync)?|Deno\.Command)\(\s*|(?:\$|= )(?=`)"
    r"|\b(?:cmd|command|args|argv)\w* ?= ?|\b(?:exec\.Command|shell_exec|sh|system)[( ]\s*"
    # A list that opens with a program is a command, whichever function is handed it.
    r"""|(?=\[\s*["'](?:git|gh|curl|wget|docker|kubectl|npm|pip|aws|gcloud|ssh|rsync|rm)["'],)"""
    r"|\b_?(?:run_?)?(?P<program>git|gh|kubectl|docker)\(\s*"
)


@cache
def calls_of(language: str) -> list[tuple[str, re.Pattern[str]]]:
    """Each scope with the pattern of the language's calls that need it.

    The language `other` borrows every table, since libraries copy each other's names.
    """
    tables = _CALLS.values() if language == "other" else [_CALLS[language]]
    return [(scope, re.compile(calls)) for table in tables for scope, calls in table.items()]
