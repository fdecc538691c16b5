"""Cut shell text into commands.

Skills hold sketches as often as scripts, with `<placeholders>` and stray quotes, so this never
fails: what it cannot read becomes a word. It is near enough for PowerShell too.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from dataclasses import dataclass, field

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
