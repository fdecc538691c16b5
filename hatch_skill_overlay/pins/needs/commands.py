"""The scopes of one command, from its program, its subcommands and its flags."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from hatch_skill_overlay.pins.needs import programs
from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    FS_WRITE,
    GIT_WRITE,
    SECRETS,
    WEB_READ,
    WEB_WRITE,
)

_ASSIGNMENT = re.compile(r"\$?[A-Za-z_][\w:]*\+?=")
_SCRIPT = re.compile(r"\.(?:sh|bash|py|[cm]?js|ts|ps1|rb)$")
_PATH_TO_PROGRAM = re.compile(r"(?:\./|(?:\S*/)?\.?bin/)[\w/-]+$")
_SQL_CHANGE = re.compile(
    r"(?i)\b(?:insert|update|delete|drop|alter|create|truncate|grant|del|flush|set\b)|\.sql\b"
)
_SENDS_DATA = re.compile(
    r"-[sSLfkiv]*[dFT]|--(?:data|form|json|upload-file|post-|body-)|-Body$|-InFile$"
)
_CHANGING_METHOD = re.compile(r"(?i)(?:-[a-z]*X|--request=|--method=)?(?:POST|PUT|PATCH|DELETE)")
_SAVES = re.compile(r"-[sSLfkJ#]*[oO][sSLfJ]*$|--output|--remote-name|-Out[Ff]ile$|-Destination$")
_PRINTS = re.compile(r"(?:^| )-(?:[a-zA-Z]*O ?(?:-|/dev/null)|-spider|-output-document=-)")
_REWRITES = programs.names(
    "--fix --write --in-place --inplace --output --outfile --out --out-dir --output-dir --outdir"
)
_SKIPS_NEXT = programs.FLAGS_WITH_VALUE | {"-u"}
_RUNS_NEXT = {
    *((tool, "run") for tool in ("uv", "poetry", "pdm", "pipenv", "pipx")),
    *((tool, "exec") for tool in ("bundle", "pnpm", "npm")),
    ("python", "-m"),
}


@dataclass(frozen=True)
class Call:
    """A command without what only stands before it, such as `sudo` or `NAME=value`."""

    path: str
    program: str
    arguments: tuple[str, ...]

    @property
    def operands(self) -> list[str]:
        return [
            word
            for before, word in pairwise(("", *self.arguments))
            if not word.startswith("-") and before not in programs.FLAGS_WITH_VALUE
        ]

    @property
    def title(self) -> str:
        """The program with its subcommands, as in `gh pr create`."""
        is_service = self.program in programs.SERVICES
        words = self.operands[:2] if is_service else _table_key(self)[1:]
        return " ".join([self.program, *(w for w in words if re.fullmatch("[a-z:-]{1,24}", w))])

    @property
    def known_title(self) -> str:
        """Like `title`, for a command in a sentence, where any word may follow it."""
        words = self.title.split()
        if self.program not in programs.SERVICES:
            return self.title
        verbs = [n for n, word in enumerate(words) if word in programs.VERBS_OF_CHANGE]
        return " ".join(words[: verbs[0] + 1] if verbs else words[:1])


def call_of(words: Sequence[str]) -> Call | None:
    index = 0
    while index < len(words):
        word, following = words[index], (*words[index + 1 : index + 2], "")[0]
        program = _program(word)
        if word == "command" and following in ("-v", "-V"):
            return Call(word, "which", ())
        if word in _SKIPS_NEXT or following == "=" or (program, following) in _RUNS_NEXT:
            index += 2
        elif (
            program in programs.WRAPPERS
            or _ASSIGNMENT.match(word)
            or re.match(r"-|\d+[smh]?$", word)
            or (program in programs.RUNNERS and _program(following) in programs.KNOWN)
        ):
            index += 1
        else:
            return Call(word, program, tuple(words[index + 1 :]))
    return None


def _program(word: str) -> str:
    name = re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe").removesuffix("@latest")
    return re.sub(r"^(python|pip)[\d.]+$", r"\1", name)


def looks_like_command(text: str) -> bool:
    """Whether text that nothing marks as shell, such as inline code, is a command."""
    words = text.split()[:40]
    call = call_of(words)
    if not call:
        return False
    if _SCRIPT.search(call.path):
        return call.path.startswith("./") or any(w.startswith("-") for w in call.arguments)
    if len(call.path) < 200 and _PATH_TO_PROGRAM.match(call.path):
        return "bin/" in call.path or bool(call.arguments)
    if call.program not in programs.KNOWN or not call.arguments or call.arguments[0][0] in "=:({":
        return False
    if call.path[0].isupper() and "-" not in call.path and call.program != "iex":
        return False
    if call.program in programs.ALSO_WORDS and len(_table_key(call)) < 2:
        is_target = call.program in ("make", "just") and len(words) == 2
        return is_target or any(re.match(r"""--?\w|["'$~.]|\w+[/.:][\w/]""", w) for w in words[1:3])
    return True


def scopes_of_call(call: Call, *, is_piped: bool) -> set[str]:
    if call.arguments in (("--version",), ("--help",), ("version",)):
        return set()
    scopes = _usual_scopes(call, is_piped=is_piped)
    if is_piped and scopes == {FS_READ}:
        scopes.clear()
    if _rewrites_files(call):
        scopes.add(FS_WRITE)
    if WEB_WRITE in scopes and any(word.startswith("--dry-run") for word in call.arguments):
        scopes = scopes - {WEB_WRITE} | {WEB_READ}
    return scopes


def _usual_scopes(call: Call, *, is_piped: bool) -> set[str]:
    entry = _table_key(call)
    if call.program in programs.HTTP_CLIENTS:
        return _request_scopes(call)
    if call.program in programs.SERVICES and len(entry) < 2:
        return _service_scopes(call)
    if call.program in programs.DATABASES:
        changes = is_piped or _SQL_CHANGE.search(" ".join(call.arguments))
        return {WEB_WRITE if changes else WEB_READ}
    if call.program == "git" and _changes_refs(call):
        return {GIT_WRITE}
    if call.program == "rsync" and any(re.match(r"[\w@.$-]+:", w) for w in call.operands):
        return {FS_READ, FS_WRITE, WEB_WRITE}
    if entry:
        return set(programs.SCOPES_OF[entry])
    return _guessed_scopes(call) | ({WEB_READ} if call.program in programs.RUNNERS else set())


def _guessed_scopes(call: Call) -> set[str]:
    """The scopes of a program that no table knows, from a verb, a URL or an output flag."""
    if not re.fullmatch(r"[\w$.@-]+", call.program) or call.program in programs.KEYWORDS:
        return set()
    scopes = {FS_WRITE} if "-o" in call.arguments else set()
    if any(re.match(r"https?://", word) for word in call.operands):
        scopes.add(WEB_READ)
    # A function that wraps `curl` is handed its flags.
    if any(a == "-X" and _CHANGING_METHOD.fullmatch(b) for a, b in pairwise(call.arguments)):
        scopes.add(WEB_WRITE)
    for word in call.operands[:2]:
        scopes.update(programs.SCOPES_OF_VERB.get(re.split("[-:_.]", _program(word))[0], ()))
    return scopes


def _table_key(call: Call) -> tuple[str, ...]:
    words = (call.program, *call.operands[:3])
    return next((words[:n] for n in (4, 3, 2, 1) if words[:n] in programs.SCOPES_OF), ())


def _rewrites_files(call: Call) -> bool:
    flags = {word.partition("=")[0] for word in call.arguments if word.startswith("-")}
    if call.program in ("sed", "perl", "yq"):
        return any(re.match(r"-[Epn]*i|--in-?place", flag) for flag in flags)
    if call.program == "find":
        return not {"-delete", "rm", "mv", "cp", "-i"}.isdisjoint(call.arguments)
    if call.program in ("gofmt", "goimports", "prettier") and "-w" in flags:
        return True
    return call.program not in programs.SERVICES and not flags.isdisjoint(_REWRITES)


def _changes_refs(call: Call) -> bool:
    """Whether `git branch`, `git tag` or `git config` sets something, and does not just list."""
    action, *rest = call.operands or [""]
    if action == "config":
        return len(rest) > 1 and not any(word.startswith("--get") for word in call.arguments)
    lists = re.compile(r"-[lr]$|--(?:list|contains|merged|no-merged|points-at|sort|format|show)")
    return action in ("branch", "tag") and bool(rest) and not any(map(lists.match, call.arguments))


def _request_scopes(call: Call) -> set[str]:
    arguments = call.arguments
    sends = any(map(_SENDS_DATA.match, arguments)) and {"-G", "--get"}.isdisjoint(arguments)
    # Nothing tells a POST that asks from one that changes, so it counts as both.
    scopes = {WEB_READ}
    if sends or any(map(_CHANGING_METHOD.fullmatch, arguments)):
        scopes.add(WEB_WRITE)
    if saved_files(call):
        scopes.add(FS_WRITE)
    if "--netrc" in arguments:
        scopes.add(SECRETS)
    return scopes


def saved_files(call: Call) -> list[str]:
    """The files into which an HTTP client saves its download."""
    targets = [after for flag, after in pairwise((*call.arguments, "")) if _SAVES.match(flag)]
    named = [target for target in targets if target and not re.match("-.|.*://", target)]
    if not named and (targets or call.program in ("wget", "aria2c")):
        if _PRINTS.search(" ".join(call.arguments)):
            return []
        return [word.partition("?")[0].rpartition("/")[2] for word in call.operands]
    return [target for target in named if target not in ("-", "/dev/null", "NUL", "$null")]


def _service_scopes(call: Call) -> set[str]:
    operands, arguments = call.operands, call.arguments
    if operands[:1] == ["api"]:
        has_fields = not {"-f", "-F", "--field", "--raw-field", "--input"}.isdisjoint(arguments)
        if "graphql" in operands:
            has_fields = any("mutation" in word for word in arguments)
        changes = any(map(_CHANGING_METHOD.fullmatch, arguments))
        changes |= has_fields and "GET" not in arguments
    else:
        depth = 5 if call.program in ("az", "gcloud", "gws") else 2
        verbs = {word.partition("-")[0] for word in operands[:depth]}
        changes = not verbs.isdisjoint(programs.VERBS_OF_CHANGE) or "--prod" in arguments
        changes |= operands[:2] == ["workflow", "run"]
    return {WEB_WRITE if changes else WEB_READ}


# PART: Cut shell text into commands.
# PART:
# PART: Skills hold sketches as often as scripts, with `<placeholders>` and stray quotes, so this
# PART: never
# PART: fails: what it cannot read becomes a word. It is near enough for PowerShell too.

_MAX_DEPTH = 30
_TOKEN = re.compile(
    r"""(?P<space>[ \t]+|[\\`]\n)
    |(?P<pipe>\|(?!\|)&?\s*)
    |(?P<heredoc><<-?[ \t]*['"\\]?(?P<marker>[A-Za-z_]\w*)['"]?)
    |(?P<placeholder><[A-Za-z][^<>\n;&]{0,80}(?<![ ]\d)(?<![ ])>|\$?\(\([^():\n]{0,200}\)\))
    |(?P<redirect>[\d&]?>>?[|&]?(?!\())
    |(?P<end>\n|;|&&?|\|\||\))
    |(?P<open>[$<>]?\(|`)
    |(?P<single>(?:(?<![A-Za-z])|(?!'(?:t|s|re|ll|ve)\b))'[^']*')
    |(?P<double>")
    |(?P<word><<<|\\.|\$\{[^{}\n(]{0,200}\}|[^\s|&;()<>`'"\\$]+|[^\n])""",
    re.VERBOSE,
)
_QUOTED = re.compile(r'\\.|\$\((?!\()|[^"\\$`]+|.', re.DOTALL)


@dataclass(frozen=True)
class Command:
    line: int
    words: tuple[str, ...]
    outputs: tuple[str, ...]
    """The files that it redirects into."""
    inner: tuple[Command, ...]
    """The commands in its parentheses and backticks, which leave `()` or `$()` in `words`."""
    is_piped: bool
    """Whether it reads what the command before it prints."""
    heredoc: str


def parse_commands(text: str, first_line: int) -> list[Command]:
    return _Parser(text, first_line).commands("", 0)


@dataclass
class _Draft:
    is_piped: bool = False
    start: int | None = None
    words: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    inner: list[Command] = field(default_factory=list)
    heredoc: str = ""
    word: list[str] = field(default_factory=list)
    redirects: bool = False

    def end_word(self) -> None:
        if self.word:
            (self.outputs if self.redirects else self.words).append("".join(self.word))
            self.word, self.redirects = [], False


class _Parser:
    def __init__(self, text: str, first_line: int) -> None:
        self.text = text
        self.first_line = first_line
        self.position = 0
        self.line_ends = [match.start() for match in re.finditer("\n", text)] + [len(text)]
        self.resume = 0
        """Where the next line starts, if here-documents stand in between."""

    def commands(self, closer: str, depth: int) -> list[Command]:
        drafts = [_Draft()]
        while token := _TOKEN.match(self.text, self.position):
            self.position = token.end()
            draft = drafts[-1]
            if token[0] == closer:
                break
            if token[0].startswith("#") and not draft.word:
                self.position = self._line_end(token.start())
            elif token.lastgroup in ("end", "pipe"):
                if "\n" in token[0]:
                    self.position = max(self.position, self.resume)
                if token[0] == ")":  # What stands before a lone one is a pattern of `case`.
                    while drafts.pop().is_piped:
                        pass
                drafts.append(_Draft(is_piped=token.lastgroup == "pipe"))
            else:
                self._take(token, draft, depth)
        return [self._finish(draft, draft.start) for draft in drafts if draft.start is not None]

    def _take(self, token: re.Match[str], draft: _Draft, depth: int) -> None:
        kind = token.lastgroup
        if kind in ("space", "redirect", "heredoc"):
            draft.end_word()
        if kind == "space":
            return
        if draft.start is None:
            draft.start = token.start()
        if kind == "redirect":
            draft.redirects = True
        elif kind == "heredoc":
            draft.heredoc = self._heredoc(token["marker"])
        elif kind == "open":
            self._substitute(token[0], draft, depth)
        elif kind == "double":
            self._quoted(draft, depth)
        else:
            draft.word.append(token[0][1:-1] if kind == "single" else token[0])

    def _substitute(self, opener: str, draft: _Draft, depth: int) -> None:
        if depth < _MAX_DEPTH:
            is_array = opener == "(" and bool(draft.word) and draft.word[-1].endswith("=")
            inner = self.commands("`" if opener == "`" else ")", depth + 1)
            draft.inner += [] if is_array else inner
        if "".join(draft.word[-2:]).lower() in ("iex", "invoke-expression"):
            draft.end_word()
        draft.word.append("()" if opener == "(" else "$()")

    def _quoted(self, draft: _Draft, depth: int) -> None:
        draft.word.append("")
        if self.text.find('"', self.position) < 0:
            return
        while piece := _QUOTED.match(self.text, self.position):
            self.position = piece.end()
            if piece[0] == '"':
                return
            if piece[0] in ("$(", "`"):
                self._substitute(piece[0], draft, depth)
            else:
                draft.word.append(piece[0][1] if piece[0] in ('\\"', "\\$") else piece[0])

    def _heredoc(self, marker: str) -> str:
        start = stop = max(self._line_end(self.position) + 1, self.resume)
        while stop < len(self.text):
            end = self._line_end(stop)
            if self.text[stop:end].strip() == marker:
                self.resume = end
                return self.text[start:stop]
            stop = end + 1
        self.resume = len(self.text)
        return self.text[start:]

    def _line_end(self, position: int) -> int:
        return self.line_ends[bisect_left(self.line_ends, position)]

    def _finish(self, draft: _Draft, start: int) -> Command:
        draft.end_word()
        line = self.first_line + bisect_left(self.line_ends, start)
        words, outputs, inner = tuple(draft.words), tuple(draft.outputs), tuple(draft.inner)
        return Command(line, words, outputs, inner, draft.is_piped, draft.heredoc)
