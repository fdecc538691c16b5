"""What code needs when it runs, and whether it runs further code that no pin covers.

Code is either `shell`, or a `script` in any other language. The scopes of a script are only advice,
since a script always needs the shell, and the shell can do anything.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise, takewhile

from hatch_skill_overlay.pins.needs import commands as shell
from hatch_skill_overlay.pins.needs.commands import Call, word_set
from hatch_skill_overlay.pins.needs.shell_syntax import Command, parse_commands
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    FS_WRITE,
    SECRETS,
    SHELL,
    UNBOUNDED,
    WEB_READ,
    WEB_WRITE,
    Need,
)

SECRET_VARIABLE = (
    r"(?!(?:MAX|NEXT|PAGE|CSRF|HAS)_)(?:[A-Z][A-Z0-9_]{0,60})?"
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|_PAT|CREDENTIALS|DATABASE_URL|WEBHOOK_URL"
    r"|(?:API|ACCESS|SECRET|PRIVATE|AUTH|SERVICE|ROLE|SIGNING)_?KEY)(?![A-Za-z0-9_])"
)
SECRET_FILE = (
    r"(?<![\w\\])(?:\.env(?:\.(?:local|prod\w*|dev\w*))?|\.netrc|\.pypirc|\.git-credentials|\.pgpass"
    r"|\.aws/credentials|\.ssh/id_\w+|\.kube/config|\.docker/config\.json|gh/hosts\.yml"
    r"|\.?credentials\.json|(?:auth|token)\.json|secrets\.(?:json|ya?ml|toml))(?![\w-]|\.\w)"
)

_MAX_NESTING = 4
_BUILTINS = shell.KEYWORDS | word_set(
    "echo printf cd export [ [[ fi done esac true false exit shift break continue trap wait pwd"
)
_NOT_A_FILE = re.compile(r"/dev/|\d$|-$|=|\$null$|NUL$")
_CODE_FLAG = re.compile(r"(?i)-[a-z]?[ce]|--eval|-command|/c")
_COMMENT = re.compile(r"\s*(?:#|//|/\*|\* )")
_STRING = r"""[fr]?(?:"[^"\n]*"|'[^'\n]*'|`[^`]*`)"""
_STRING_LIST = re.compile(rf"(?:[\[\s]*{_STRING},?){{1,40}}")
# Where a script hands a command to the system; the command's text or list follows.
_STARTS_PROCESS = re.compile(
    r"\b(?:subprocess\.\w+|os\.(?:system|popen)|Popen|check_(?:output|call)|create_subprocess_\w+"
    r"|run(?:_(?!git\b|gh\b)\w+|Command)?"
    r"|(?:exec|execFile|spawn|execa)(?:Sync)?|Deno\.Command)\(\s*|(?:\$|= )(?=`)"
    r"|\b(?:cmd|command|args|argv)\w* ?= ?|\b(?:shell_exec|sh|system)[( ]\s*"
    # A list that opens with a program is a command, whichever function is handed it.
    r"""|(?=\[\s*["'](?:git|gh|curl|wget|docker|kubectl|npm|pip|aws|gcloud|ssh|rsync|rm)["'],)"""
    r"|\b_?(?:run_?)?(?P<program>git|gh|kubectl|docker)\(\s*"
)
# One table serves all languages, since libraries copy each other's names.
_LIBRARY_CALLS = {
    FS_READ: r"(?<![\w.])open\((?![^\n]{0,200}['\"][wax][bt+]?['\"])|\bos\.(?:walk|listdir)\("
    r"|\b(?:[rR]ead_?(?:text|bytes|csv|excel|json|File|dir)|r?glob|iterdir)(?:Sync)?\("
    r"|\b(?:load_workbook|PdfReader|\w+\.open|File\.read|file_get_contents)\(",
    FS_WRITE: r"\b(?:f?open|ZipFile)\([^\n]{0,200}?['\"](?:[wax][bt+]?|r\+|w:\w+)['\"]"
    r"|\b(?:(?:write|append|copy|output|to)\w{0,4}File|mkdir|mkdtemp|unlink|rmdir|rmtree)(?:Sync)?\("
    r"|\.(?:(?:write|save)_\w+|makedirs|touch|save|savefig|extractall|to_(?:csv|excel|parquet))\("
    r"|\b(?:File|Files|Bun|os|fs|shutil)(?:\.|::)(?i:write|create|remove|rm|delete|rename|replace"
    r"|copy|cp|move|chmod)|\b(?:tempfile|FileUtils)\.\w|\.(?:screenshot|pdf)\([^)]{0,200}\bpath\b"
    r"|\b(?:urlretrieve|file_put_contents|createWriteStream)\(|\bsqlite3\b",
    WEB_READ: r"(?<![\w.])fetch\(|\b(?:requests|httpx|axios|https?|Net::HTTP)\.(?i:get|request)\b"
    r"|\b(?:urlopen|urlretrieve|WebSocket|curl_exec)\(|\.goto\("
    # A model's client that is handed in, or loaded at run time, shows in no import.
    r"|\.(?:messages|completions|responses|embeddings)\.create\(",
    WEB_WRITE: r"""(?:\bmethod["']?\s?[=:]\s?|\()["'](?:POST|PUT|PATCH|DELETE|post|put)["']"""
    r"|(?:\b(?:requests|httpx|axios|\w{0,20}(?:[sS]ession|[cC]lient)|http|api|Net::HTTP)\.|->)"
    r"(?i:post|put|patch|delete)\b|\b(?:urlopen|Request)\([^\n]{0,200}\bdata="
    r"|\.(?:chat[_.]postMessage|send_?[mM](?:ail|essage)|(?:delete|put|upload)_\w+)\(",
    SECRETS: rf"\b(?i:environ|getenv|env)(?:\.get|\.fetch)?[.(\[]['\"]?{SECRET_VARIABLE}"
    rf"|\b(?:load_dotenv|get_password|Anthropic|OpenAI)\(|['\"/]{SECRET_FILE}",
}

_IMPORT = re.compile(
    r"^\s*from (\w[\w.]*) import |^\s*import ([\w., ]+)(?:[#;]|$)"
    r"""|(?:^(?:import .*|\}) from |\b(?:require|import)\()["'](?:node:|bun:|npm:)?@?(\w[^"']*)"""
)
# Any other package may be a client. A name that is missing here costs a needless `web.read`,
# whereas a name missing from a list of clients would hide a need.
_OFFLINE_PACKAGES = (
    sys.stdlib_module_names - word_set("socket http xmlrpc poplib imaplib smtplib ftplib")
) | word_set(
    "fs path url util child_process process readline crypto stream events buffer assert module "
    "test yaml toml tomli dotenv click typer rich tqdm pytest pydantic jinja2 jsonschema dateutil "
    "markdown bs4 lxml defusedxml numpy pandas scipy sklearn matplotlib seaborn pil cv2 imageio "
    "openpyxl docx pptx pypdf pypdf2 pdfplumber pdf2image fitz reportlab "
    "chalk commander yargs zod glob js-yaml sharp pptxgenjs pdf-lib react react-dom vitest bun"
)
_CLIENT_WRITE = re.compile(
    r"\.((?:create|delete|send|post|put|patch|publish|upload|upsert)(?:_\w+)?"
    r"|(?:update|insert)_\w+)\("
)

_FETCH_CALL = re.compile(
    r"\b(?:urlopen|fetch|(?:requests|httpx|axios|https?)\.get|Download(?:String|Data))\("
)
_EXEC_CALL = re.compile(
    r"(?<![\w.])(?:exec|eval|Function|execSync)\(|\b(?:os\.system|vm\.run\w+)\("
)
_ASSIGNMENT = re.compile(r"\s*(?:(?:const|let|var) )?(\w+) ?=(?!=)(.*)|.* as (\w+):")
_REMOTE_SHELL = re.compile(r"\b(?:ba|z)?sh -i\b.{0,80}/dev/tcp/|\bn(?:c|cat) .{0,80}-e \S*sh\b")
_DIGEST = re.compile(r"\b[0-9a-fA-F]{64}(?:[0-9a-fA-F]{64})?\b")
_CHECKSUM_PROGRAMS = word_set("shasum sha256sum sha512sum get-filehash")


def shell_needs(commands: Sequence[Command], depth: int = 0) -> Iterator[Need]:
    """Yield the needs of shell commands, and of the code that is nested in them."""
    yield from unbounded_needs(commands)
    for command in _with_inner(commands):
        call = command.call
        for scope, reason in _scopes_of_command(command):
            # That a skill runs `echo` is no reason to list `echo` among its programs.
            is_named = call and not (scope == SHELL and call.program in _BUILTINS)
            yield Need(scope, command.line, reason, command=call.title if call and is_named else "")
        if call and depth < _MAX_NESTING:
            yield from _embedded_code_needs(command, call, depth + 1)


def script_needs(
    text: str, first_line: int, own_modules: Collection[str] = (), depth: int = 0
) -> Iterator[Need]:
    """Yield the needs of a script's calls and imports, and of the commands that it starts."""
    lines = ["" if _COMMENT.match(each) else each for each in text.split("\n")]
    yield from _library_call_needs(lines, first_line)
    yield from _client_needs(lines, first_line, own_modules)
    yield from _unbounded_script_needs(lines, first_line)
    for line, command in _started_commands("\n".join(lines), first_line):
        yield from shell_needs(parse_commands(command, line), depth + 1)


def unbounded_needs(commands: Sequence[Command]) -> Iterator[Need]:
    """Yield each command that runs a download or decoded text, or opens a remote shell.

    Such content is followed through pipes, variables and files, to where it is run.
    """
    # By file name or `$=variable`, the kind of unpinned content that is kept there.
    saved: dict[str, str] = {}
    has_digest = any(_DIGEST.search(word) for command in commands for word in command.words)
    piped = None
    for index, command in enumerate(commands):
        yield from unbounded_needs(command.inner)
        piped = piped if command.is_piped else None
        if command.call and (reason := _why_unbounded(command, command.call, piped, saved)):
            yield Need(UNBOUNDED, command.line, reason)
        # The pin covers a digest in the skill, and through it the file that is checked against it.
        if has_digest and any(call.program in _CHECKSUM_PROGRAMS for call in _calls_in(command)):
            for each in _with_inner(commands[max(index - command.is_piped, 0) : index + 1]):
                for word in " ".join(each.words).split():
                    saved.pop(_base_name(word), None)
        piped = _unpinned_output(command, saved) or piped
        if piped:
            saved.update(dict.fromkeys(_output_destinations(command), piped))


def _scopes_of_command(command: Command) -> Iterator[tuple[str, str]]:
    """Yield each scope that a command needs, with the reason."""
    call, text = command.call, " ".join(command.words)
    if variable := re.search(rf"(?:\$|\$\{{|\$env:|^export )({SECRET_VARIABLE})", text):
        yield SECRETS, f"uses ${variable[1]}"
    if not all(map(_NOT_A_FILE.match, command.outputs)):
        yield FS_WRITE, "redirects output into a file"
    if not call:
        return
    scopes = shell.scopes_of_call(call)
    name = call.title if re.fullmatch(r"\w[\w.+-]{0,40}", call.program) else "a command"
    yield from ((scope, f"runs {name}") for scope in (SHELL, *sorted(scopes)))
    if (FS_READ in scopes or call.program == ".") and (file := re.search(SECRET_FILE, text)):
        yield SECRETS, f"reads {file[0]}"


def _embedded_code_needs(command: Command, call: Call, depth: int) -> Iterator[Need]:
    """Yield the needs of the code in `eval '…'`, `bash -c '…'` and `python <<EOF`."""
    if call.program == "eval":
        yield from shell_needs(parse_commands(" ".join(call.arguments), command.line), depth)
    if language := shell.INTERPRETERS.get(call.program):
        inline = (code for flag, code in pairwise(call.arguments) if _CODE_FLAG.fullmatch(flag))
        for code, line in (next(inline, ""), command.line), (command.heredoc, command.line + 1):
            if language == "shell":
                yield from shell_needs(parse_commands(code, line), depth)
            else:
                yield from script_needs(code, line, depth=depth)


def _library_call_needs(lines: Sequence[str], first_line: int) -> Iterator[Need]:
    """Yield a need for each well-known library call."""
    for index, line in enumerate(lines):
        # A formatter puts arguments, such as the mode of `open`, on the lines below the call.
        below = lines[index + 1 : index + 8] if line.endswith(("(", "({")) else ()
        code = line + " ".join(takewhile(lambda text: text.endswith(","), map(str.strip, below)))
        for scope, pattern in _LIBRARY_CALLS.items():
            if call := re.search(pattern, code):
                reason = "the code uses " + re.sub(r"^\W+|\(.*|\W+$", "", call[0])
                yield Need(scope, first_line + index, reason)
                if scope == WEB_WRITE:  # A call that sends may only be asking.
                    yield Need(WEB_READ, first_line + index, reason)


def _client_needs(
    lines: Sequence[str], first_line: int, own_modules: Collection[str]
) -> Iterator[Need]:
    """Yield each import of a package that may be a client, and the later calls that may write."""
    has_client = False
    for number, line in enumerate(lines, first_line):
        imported = _IMPORT.search(line)
        for module in "".join(imported.groups("")).split(",") if imported else ():
            package = re.split(r"[./: ]", module.strip())[0].lower()
            if package and package not in _OFFLINE_PACKAGES and package not in own_modules:
                has_client = True
                yield Need(WEB_READ, number, f"the code imports {package}, which may go online")
        if has_client and (call := _CLIENT_WRITE.search(line)):
            yield Need(WEB_WRITE, number, f"the code calls {call[1]}")


def _started_commands(text: str, line: int) -> Iterator[tuple[int, str]]:
    """Yield each command that a script hands to the system, with the number of its line."""
    position = 0
    for start in _STARTS_PROCESS.finditer(text):
        line += text.count("\n", position, start.start())
        position = start.start()
        if literal := _STRING_LIST.match(text, start.end(), start.end() + 2000):
            parts = [part.lstrip("fr") for part in re.findall(_STRING, literal[0])]
            program = start["program"]
            command = " ".join([program, *parts] if program else [parts[0][1:-1], *parts[1:]])
            if shell.looks_like_command(re.sub("[\"']", "", command)):
                yield line, command


def _unbounded_script_needs(lines: Sequence[str], first_line: int) -> Iterator[Need]:
    """Yield each line on which a script runs a download or decoded text."""
    downloads: set[str] = set()
    for index, line in enumerate(lines):
        if runs := _EXEC_CALL.search(line):
            code = line[runs.end() :] or "".join(lines[index + 1 : index + 2])
            first = re.match(r"\s*(?:await |compile\()*(\w*)", code)
            if _FETCH_CALL.search(line + code) or (first and first[1] in downloads):
                yield Need(UNBOUNDED, first_line + index, "runs a download as code")
            elif re.search(r"\b(?:b64decode|atob)\(", code):
                yield Need(UNBOUNDED, first_line + index, "runs encoded text as code")
        elif re.search(r"\.then\(eval\)|\bimport\(['\"]https?://", line):
            yield Need(UNBOUNDED, first_line + index, "runs a download as code")
        elif assigned := _ASSIGNMENT.match(line):
            source = re.match(r"\s*(?:await )?(\w*)", assigned[2] or "")
            if _FETCH_CALL.search(line) or (source and source[1] in downloads):
                downloads.add(assigned[1] or assigned[3])


def _why_unbounded(
    command: Command, call: Call, piped: str | None, saved: dict[str, str]
) -> str | None:
    """Return how the command runs code that no pin covers, or `None` if it does not."""
    if _REMOTE_SHELL.search(" ".join((*command.words, *command.outputs))):
        return "hands a shell to another machine"
    if call.program in shell.INTERPRETERS or call.program in shell.EVALUATORS:
        return _why_interpreter_is_unbounded(command, call, piped, saved)
    is_substitution = call.path == "$()" or "scriptblock]::create" in call.path.lower()
    if is_substitution and (content := _unpinned_output(command, saved)):
        return f"runs {content} as a command"
    if re.search(r"[/\\$]", call.path) and (content := saved.get(_base_name(call.path))):
        return f"runs {content} that it saved to a file"
    if re.match("https?://", call.path) and "run" in command.words:
        return "runs a script from a URL"
    return None


def _why_interpreter_is_unbounded(
    command: Command, call: Call, piped: str | None, saved: dict[str, str]
) -> str | None:
    """Return how a call of an interpreter runs code that no pin covers, or else `None`."""
    words = [word for word in call.arguments if word not in ("<", "<<<", "run")]
    flags = {word.lower() for word in words}
    if call.program in ("pwsh", "powershell") and flags & {"-e", "-enc", "-encodedcommand"}:
        return "runs encoded text"
    script = next((word for word in words if word in ("-", "-s") or word[:1] != "-"), "-")
    reads_input = script in ("-", "-s", "/dev/stdin") and not command.heredoc
    if piped and (reads_input or command.words[0] == "xargs" or _EXEC_CALL.search(script)):
        return f"pipes {piped} into {call.program}"
    is_substitution = script.startswith(("$()", "()"))
    content = _unpinned_output(command, saved) if is_substitution else _saved_content(script, saved)
    if content:
        return f"runs {content} with {call.program}"
    return "runs a script from a URL" if re.match("https?://", script) else None


def _unpinned_output(command: Command, saved: dict[str, str]) -> str | None:
    """Return the kind of unpinned content that the command, or one inside it, prints."""
    words = (word for each in _with_inner([command]) for word in each.words)
    if any(".downloadstring" in word.lower() for word in words):
        return "a download"
    for call in _calls_in(command):
        if call.program in shell.HTTP_CLIENTS or call.title == "gh api":
            return "a download"
        if call.program == "base64" and {"-d", "-D", "--decode"} & set(call.arguments):
            return "encoded text"
        printed = call.operands if call.program in ("echo", "printf", "cat", "get-content") else ()
        for word in printed:
            if content := _saved_content(word, saved):
                return content
    return None


def _saved_content(word: str, saved: dict[str, str]) -> str | None:
    """Return the kind of unpinned content in the file or variable that the word names."""
    variable = re.match(r"\$\{?(\w+)", word)
    return saved.get(_base_name(word)) or (saved.get(f"$={variable[1]}") if variable else None)


def _output_destinations(command: Command) -> set[str]:
    """Return the files, and any variable as `$=name`, that the command's output is saved in."""
    call, targets = command.call, list(command.outputs)
    if call and call.program in shell.HTTP_CLIENTS:
        targets += shell.saved_files(call)
    elif call and call.program == "tee":
        targets += call.operands
    if assigned := re.match(r"(?:export |local )?\$?(\w+) ?=", " ".join(command.words[:3])):
        targets.append(f"$={assigned[1]}")
    return {_base_name(each) for each in targets if each != "/dev/null"} - {"", "1", "2"}


def _base_name(path: str) -> str:
    """Return the last part of a path, in which `${name}` is written as `$name`."""
    return re.sub(r"[{}]", "", re.split(r"[/\\]", path)[-1])


def _with_inner(commands: Sequence[Command]) -> Iterator[Command]:
    """Yield each command, followed by the commands in its parentheses and backticks."""
    for command in commands:
        yield command
        yield from _with_inner(command.inner)


def _calls_in(command: Command) -> Iterator[Call]:
    """Yield the command's own call, and the calls in its parentheses and backticks."""
    return (each.call for each in _with_inner([command]) if each.call)
