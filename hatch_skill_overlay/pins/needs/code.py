"""What code needs when it runs, and whether it runs further code that no pin covers.

Code is either `shell`, or a `script` in any other language. The scopes of a script are only advice,
since a script always needs the shell, and the shell can do anything.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from hatch_skill_overlay.pins.needs import commands as shell
from hatch_skill_overlay.pins.needs.commands import Call, parse_call, word_set
from hatch_skill_overlay.pins.needs.shell_syntax import Command, parse_commands
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    FS_WRITE,
    SECRETS,
    SHELL,
    UNBOUNDED,
    WEB_READ,
    WEB_WRITE,
    Clue,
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
_COMMENT = re.compile(r"\s*(?:#|//|/\*|\* )")
_DOCSTRING = re.compile(r'(?:\A|(?<=:\n)|(?<=\n\n)|\A#![^\n]*\n)[ \t]*"""(?>(?:[^"]|"(?!""))*)"""')
_STRING = r"""[fr]?(?:"[^"\n]*"|'[^'\n]*'|`[^`]*`)"""
_STRING_LIST = re.compile(rf"(?:[\[\s]*{_STRING},?){{1,40}}")
# Where a script hands a command to the system; the command's text or list follows.
_STARTS_PROCESS = re.compile(
    r"\b(?:subprocess\.\w+|os\.(?:system|popen)|Popen|check_(?:output|call)|create_subprocess_\w+"
    r"|run(?:_(?!git\b|gh\b)\w+|Command)?"
    r"|(?:exec|execFile|spawn|execa)(?:Sync)?|Deno\.Command)\(\s*|(?:\$|= )(?=`)"
    r"|\b(?:cmd|command|args|argv)\w* ?= ?|\b(?:exec\.Command|shell_exec|sh|system)[( ]\s*"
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
    r"|\b(?:(?:write|append|copy|output|to)\w{0,4}File|mkdir|mkdtemp|unlink|rmdir)(?:Sync)?\("
    r"|\.(?:(?:write|save)_\w+|makedirs|touch|save|savefig|extractall|to_(?:csv|excel|parquet))\("
    r"|\b(?:File|Files|Bun|os|fs|shutil)(?:\.|::)(?i:write|create|remove|rm|delete|rename|replace"
    r"|copy|cp|move|chmod)|\b(?:tempfile|FileUtils)\.\w|\.(?:screenshot|pdf)\([^)]{0,200}\bpath\b"
    r"|\b(?:urlretrieve|file_put_contents|createWriteStream)\(|\bsqlite3\b",
    WEB_READ: r"(?<![\w.])fetch\(|\b(?:requests|httpx|axios|https?|Net::HTTP)\.(?i:get|request)\b"
    r"|\b(?:urlopen|urlretrieve|WebSocket|curl_exec)\(|\.goto\(|\bnet/http\b"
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
    r"""^[ \t]*(?:
    from[ ](?P<module>[\w.]+)[ ]import[ ](?P<members>\([^()]{0,2000}\)|.*)
    |(?:import|const|let|var)[ ](?P<names>[\w$\s,*{}:]{1,2000}?)
        (?:from[ ]?|=[ ]?(?:require|await[ ]import)\()
        ["'](?:node:|bun:|npm:)?@?(?P<package>[^"'\n]+)
    |import[ ](?P<modules>\w[\w.:, ]*)
    )""",
    re.MULTILINE | re.VERBOSE,
)
_IDENTIFIER = re.compile(r"(?<![\w$.])[A-Za-z_$][\w$]*")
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
_GIT_PACKAGES = word_set("git pygit2 dulwich simple-git isomorphic-git")
_CLIENT_VERBS = shell.VERBS_OF_CHANGE - word_set("close start stop exec set write replace push")
_CLIENT_VERBS |= word_set("post insert upsert reply execute")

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


@dataclass(frozen=True)
class _Import:
    """A name that a script imports: a whole module, or one member of a module."""

    index: int
    module: str
    local_name: str
    member: str | None = None


def code_clues(
    language: str, text: str, line: int, depth: int = 0, own_modules: Collection[str] = ()
) -> Iterator[Clue]:
    """Yield the clues in a piece of code that starts at the line with this number."""
    if depth > _MAX_NESTING:
        return
    if language == "shell":
        yield from _command_clues(parse_commands(text, line), depth)
        return
    text = _DOCSTRING.sub(lambda match: "\n" * match[0].count("\n"), text)
    lines = ["" if _COMMENT.match(each) else each for each in text.split("\n")]
    imports = list(_find_imports("\n".join(lines)))
    found = list(_package_uses(lines, imports, own_modules))
    lines = _with_full_names(lines, imports)
    for index, scope, action in [*_library_calls(lines), *found, *_unbounded_lines(lines)]:
        yield Clue(scope, line + index, action)
    for index, command in _started_commands("\n".join(lines)):
        yield from code_clues("shell", command, line + index, depth + 1)


def unbounded_clues(commands: Sequence[Command]) -> Iterator[Clue]:
    """Yield a clue for each command that runs a download or decoded text, or opens a remote shell.

    Such content is followed through pipes, variables and files, to where it is run.
    """
    # By file name or `$=variable`, the kind of unpinned content that is kept there.
    saved: dict[str, str] = {}
    has_digest = any(_DIGEST.search(word) for command in commands for word in command.words)
    piped = None
    for index, command in enumerate(commands):
        call = parse_call(command.words)
        piped = piped if command.is_piped else None
        if call and (reason := _why_unbounded(command, call, piped, saved)):
            yield Clue(UNBOUNDED, command.line, reason)
        # The pin covers a digest in the skill, and through it the file that is checked against it.
        calls = filter(None, (parse_call(each.words) for each in _with_inner([command])))
        if has_digest and any(each.program in _CHECKSUM_PROGRAMS for each in calls):
            for each in _with_inner(commands[max(index - command.is_piped, 0) : index + 1]):
                for word in " ".join(each.words).split():
                    saved.pop(_base_name_without_braces(word), None)
        piped = _unpinned_output(command) or piped or _echoed_content(command, saved)
        if piped:
            saved.update(dict.fromkeys(_output_destinations(command, call), piped))


def _command_clues(commands: Sequence[Command], depth: int) -> Iterator[Clue]:
    """Yield the signs of needed scopes in shell commands, and in the code nested in them."""
    yield from unbounded_clues(commands)
    # As in `KUBECTL=kubectl`, and later `"$KUBECTL" delete`.
    aliases: dict[str, str] = {}
    for command in commands:
        text = " ".join(command.words)
        alias = re.fullmatch(r"(?:export |local )?(\w+)=(?:\$\{\w+:-)?([\w-]+)\}?", text)
        if alias and alias[2] in shell.KNOWN_PROGRAMS:
            aliases |= dict.fromkeys((f"${alias[1]}", f"${{{alias[1]}}}"), alias[2])
        call = parse_call([aliases.get(word, word) for word in command.words])
        for scope, reason in _command_needs(command, call):
            # That a skill runs `echo` is no reason to list `echo` among its programs.
            is_named = call and not (scope == SHELL and call.program in _BUILTINS)
            yield Clue(scope, command.line, reason, command=call.title if call and is_named else "")
        yield from _command_clues(command.inner, depth)
        if call:
            yield from _embedded_code_clues(command, call, depth + 1)


def _command_needs(command: Command, call: Call | None) -> Iterator[tuple[str, str]]:
    """Yield each scope that a command needs, with the reason."""
    text = " ".join(command.words)
    # A bare `NAME=value` is a line of a sample `.env`; handed to a program, it is in use.
    handed_over = call and re.match(rf"(?:export )?({SECRET_VARIABLE})=", text)
    if variable := re.search(rf"\$(?:\{{|env:)?({SECRET_VARIABLE})", text) or handed_over:
        yield SECRETS, f"uses ${variable[1]}"
    is_comparison = call and call.program in ("[", "[[")
    if not is_comparison and not all(map(_NOT_A_FILE.match, command.outputs)):
        yield FS_WRITE, "redirects output into a file"
    if not call:
        return
    # What is piped in is no file, unless `xargs` turns it into names.
    reads_input = bool(command.heredoc) or (command.is_piped and "xargs" not in command.words)
    scopes = shell.scopes_of_call(call, reads_input=reads_input)
    name = call.title if re.fullmatch(r"\w[\w.+-]{0,40}", call.program) else "a command"
    yield from ((scope, f"runs {name}") for scope in (SHELL, *sorted(scopes)))
    if (FS_READ in scopes or call.program == ".") and (file := re.search(SECRET_FILE, text)):
        yield SECRETS, f"reads {file[0]}"


def _embedded_code_clues(command: Command, call: Call, depth: int) -> Iterator[Clue]:
    """Yield the clues from the code in `eval '…'`, `bash -c '…'` and `python <<EOF`."""
    if call.program == "eval":
        yield from code_clues("shell", " ".join(call.arguments), command.line, depth)
    if language := shell.INTERPRETERS.get(call.program):
        for flag, code in pairwise(call.arguments):
            if re.fullmatch(r"(?i)-[a-z]?[ce]|--eval|-command|/c", flag):
                yield from code_clues(language, code, command.line, depth)
                break
        yield from code_clues(language, command.heredoc, command.line + 1, depth)


def _find_imports(text: str) -> Iterator[_Import]:
    """Yield each name that a script imports."""
    for index, match in _matches_by_line(_IMPORT, text):
        if match["modules"]:
            for module, name in _names_and_aliases(match["modules"]):
                yield _Import(index, module, name.partition(".")[0])
            continue
        module = match["module"] or match["package"]
        whole, _, members = (match["names"] or "{" + match["members"]).partition("{")
        yield from (_Import(index, module, name) for _, name in _names_and_aliases(whole))
        yield from (_Import(index, module, name, old) for old, name in _names_and_aliases(members))


def _names_and_aliases(listed: str) -> Iterator[tuple[str, str]]:
    """Yield the original and the local name for each item of an import list, like `a as b`."""
    for each in filter(str.strip, re.sub("[(){}]|#.*", "", listed).split(",")):
        parts = re.split(" as |:", each)
        yield parts[0].strip(), parts[-1].strip()


def _matches_by_line(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each match with the index of its line."""
    index = position = 0
    for match in pattern.finditer(text):
        index += text.count("\n", position, match.start())
        position = match.start()
        yield index, match


def _with_full_names(lines: Sequence[str], imports: Sequence[_Import]) -> list[str]:
    """Spell imported names in full: after `from os import system`, `system` is `os.system`."""
    full_names = {}
    for each in imports:
        module = each.module.partition("/")[0]
        if each.member:
            full_names[each.local_name] = f"{module}.{each.member}"
        elif re.fullmatch(r"\w+", module):
            full_names[each.local_name] = module
    return [_IDENTIFIER.sub(lambda word: full_names.get(word[0], word[0]), line) for line in lines]


def _library_calls(lines: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yield the line's index, the scope and the reason for each well-known library call."""
    for index, line in enumerate(lines):
        # A formatter puts arguments, such as the mode of `open`, on the lines below the call.
        below = lines[index + 1 : index + 8] if line.endswith(("(", "({")) else ()
        code = line + " ".join(takewhile(lambda text: text.endswith(","), map(str.strip, below)))
        for scope, pattern in _LIBRARY_CALLS.items():
            if call := re.search(pattern, code):
                reason = "the code uses " + re.sub(r"^\W+|\(.*|\W+$", "", call[0])
                yield index, scope, reason
                if scope == WEB_WRITE:  # A call that sends may only be asking.
                    yield index, WEB_READ, reason


def _package_uses(
    lines: Sequence[str], imports: Sequence[_Import], own_modules: Collection[str]
) -> Iterator[tuple[int, str, str]]:
    """Yield the line's index, the scope and the reason for each use of git or a possible client.

    A package's objects are followed through assignments, and their methods are judged by the verb.
    """
    packages = {}
    for each in imports:
        package = re.split(r"[./:]", each.module)[0].lower()
        is_offline = package in _OFFLINE_PACKAGES or package in own_modules
        if re.match("[a-z_]", package) and not is_offline:
            packages[each.local_name] = package
            if package not in _GIT_PACKAGES:
                yield each.index, WEB_READ, f"the code imports {each.module}, which may go online"
    for index, text in enumerate(lines if packages else ()):
        line = re.sub(r"\b(?:self|this)\.", "", text)
        if not (user := next((w for w in _IDENTIFIER.finditer(line) if w[0] in packages), None)):
            continue
        for verb, rest in re.findall(r"\.([a-z]+)(\w*)\(", line[user.end() :]):
            if packages[user[0]] in _GIT_PACKAGES:
                scopes = shell.SCOPES_BY_COMMAND.get(("git", verb), ())
            else:
                scopes = (WEB_WRITE,) if verb in _CLIENT_VERBS else ()
            yield from ((index, scope, f"the code calls {verb}{rest}") for scope in scopes)
        if ".json(" not in line and (assigned := _ASSIGNMENT.match(line)):
            packages[assigned[1] or assigned[3]] = packages[user[0]]


def _started_commands(text: str) -> Iterator[tuple[int, str]]:
    """Yield each command that a script hands to the system, with the index of its line."""
    for index, start in _matches_by_line(_STARTS_PROCESS, text):
        if literal := _STRING_LIST.match(text, start.end(), start.end() + 2000):
            parts = [part.lstrip("fr") for part in re.findall(_STRING, literal[0])]
            program = start["program"]
            command = " ".join([program, *parts] if program else [parts[0][1:-1], *parts[1:]])
            if shell.looks_like_command(re.sub("[\"']", "", command)):
                yield index, command


def _unbounded_lines(lines: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yield the line's index, `UNBOUNDED` and the reason wherever a script runs unpinned code."""
    downloads: set[str] = set()
    for index, line in enumerate(lines):
        if runs := _EXEC_CALL.search(line):
            code = line[runs.end() :] or "".join(lines[index + 1 : index + 2])
            first = re.match(r"\s*(?:await |compile\()*(\w*)", code)
            if _FETCH_CALL.search(line + code) or (first and first[1] in downloads):
                yield index, UNBOUNDED, "runs a download as code"
            elif re.search(r"\b(?:b64decode|atob)\(", code):
                yield index, UNBOUNDED, "runs encoded text as code"
        elif re.search(r"\.then\(eval\)|\bimport\(['\"]https?://", line):
            yield index, UNBOUNDED, "runs a download as code"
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
    if is_substitution and (content := _unpinned_output(command)):
        return f"runs {content} as a command"
    if re.search(r"[/\\$]", call.path) and (
        content := saved.get(_base_name_without_braces(call.path))
    ):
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
    content = _saved_content(script, saved)
    if script.startswith(("$()", "()")):
        echoed = (_echoed_content(inner, saved) for inner in command.inner)
        content = _unpinned_output(command) or next(filter(None, echoed), None)
    if content:
        return f"runs {content} with {call.program}"
    return "runs a script from a URL" if re.match("https?://", script) else None


def _unpinned_output(command: Command) -> str | None:
    """Return the kind of unpinned content that the command, or one inside it, prints."""
    for each in _with_inner([command]):
        call = parse_call(each.words)
        is_request = call and (call.program in shell.HTTP_CLIENTS or call.title == "gh api")
        if is_request or any(".downloadstring" in word.lower() for word in each.words):
            return "a download"
        if call and call.program == "base64" and {"-d", "-D", "--decode"} & set(call.arguments):
            return "encoded text"
    return None


def _echoed_content(command: Command, saved: dict[str, str]) -> str | None:
    """Return the kind of unpinned content that an `echo` or a `cat` passes on."""
    call = parse_call(command.words)
    if call and call.program in ("echo", "printf", "cat", "get-content"):
        return next(filter(None, (_saved_content(word, saved) for word in call.operands)), None)
    return None


def _saved_content(word: str, saved: dict[str, str]) -> str | None:
    """Return the kind of unpinned content in the file or variable that the word names."""
    variable = re.match(r"\$\{?(\w+)", word)
    return saved.get(_base_name_without_braces(word)) or (
        saved.get(f"$={variable[1]}") if variable else None
    )


def _output_destinations(command: Command, call: Call | None) -> list[str]:
    """Return the files, and any variable as `$=name`, that the command's output is saved in."""
    files = list(command.outputs)
    if call and call.program in shell.HTTP_CLIENTS:
        files += shell.saved_files(call)
    elif call and call.program == "tee":
        files += call.operands
    names = [
        _base_name_without_braces(file) for file in files if file not in ("/dev/null", "1", "2")
    ]
    if assigned := re.match(r"(?:export |local )?\$?(\w+) ?=", " ".join(command.words[:3])):
        names.append(f"$={assigned[1]}")
    return [name for name in names if name]


def _with_inner(commands: Sequence[Command]) -> Iterator[Command]:
    """Yield each command, followed by the commands in its parentheses and backticks."""
    for command in commands:
        yield command
        yield from _with_inner(command.inner)


def _base_name_without_braces(path: str) -> str:
    return re.sub(r"[{}]", "", re.split(r"[/\\]", path)[-1])
