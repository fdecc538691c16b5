"""Cut shell text into commands.

Skills hold sketches as often as scripts, with `<placeholders>` and stray quotes. So the parser
never fails: what it cannot read becomes a word. It is near enough for PowerShell too.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property

from hatch_skill_overlay.pins.needs.commands import Call, parse_call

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
_QUOTED_PIECE = re.compile(r'\\.|\$\((?!\()|[^"\\$`]+|.', re.DOTALL)


@dataclass
class Command:
    """One command of a pipeline or list, as the shell would cut it."""

    is_piped: bool = False
    """Whether the command reads the output of the command before it."""
    line: int = 0
    words: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    """The files that the command's output is redirected into."""
    inner: list[Command] = field(default_factory=list)
    """The commands in parentheses and backticks, which leave `()` or `$()` in `words`."""
    heredoc: str = ""

    @cached_property
    def call(self) -> Call | None:
        """The program that the command runs, with its arguments, if it runs any."""
        return parse_call(self.words)


def parse_commands(text: str, first_line: int) -> list[Command]:
    return _Parser(text, first_line).read_commands("", 0)


@dataclass
class _Draft:
    """A command that is being read, with the pieces of its unfinished word."""

    command: Command
    word: list[str] = field(default_factory=list)
    is_output: bool = False

    def end_word(self) -> None:
        """Add the unfinished word to the command, as an argument or as a redirect's target."""
        if self.word:
            target = self.command.outputs if self.is_output else self.command.words
            target.append("".join(self.word))
            self.word, self.is_output = [], False


class _Parser:
    """Reads shell text into commands, token by token."""

    def __init__(self, text: str, first_line: int) -> None:
        self.text = text
        self.first_line = first_line
        self.position = 0
        self.line_ends = [match.start() for match in re.finditer("\n", text)] + [len(text)]
        self.after_heredocs = 0

    def read_commands(self, closer: str, depth: int) -> list[Command]:
        """Read up to the closing bracket or backtick, or else to the end of the text."""
        drafts = [_Draft(Command())]
        while token := _TOKEN.match(self.text, self.position):
            self.position = token.end()
            if token[0] == closer:
                break
            if token[0].startswith("#") and not drafts[-1].word:
                self.position = self._line_end(token.start())
            elif token.lastgroup in ("end", "pipe"):
                drafts[-1].end_word()
                if "\n" in token[0]:
                    self.position = max(self.position, self.after_heredocs)
                if token[0] == ")":  # What stands before a lone bracket is a pattern of `case`.
                    while drafts.pop().command.is_piped:
                        pass
                drafts.append(_Draft(Command(is_piped=token.lastgroup == "pipe")))
            else:
                self._add_token(token, drafts[-1], depth)
        drafts[-1].end_word()
        return [draft.command for draft in drafts if draft.command.line]

    def _add_token(self, token: re.Match[str], draft: _Draft, depth: int) -> None:
        kind = token.lastgroup
        if kind in ("space", "redirect", "heredoc"):
            draft.end_word()
        if kind == "space":
            return
        if not draft.command.line:
            draft.command.line = self.first_line + bisect_left(self.line_ends, token.start())
        if kind == "redirect":
            draft.is_output = True
        elif kind == "heredoc":
            draft.command.heredoc = self._read_heredoc(token["marker"])
        elif kind == "open":
            self._read_substitution(token[0], draft, depth)
        elif kind == "double":
            self._read_double_quoted(draft, depth)
        else:
            draft.word.append(token[0][1:-1] if kind == "single" else token[0])

    def _read_substitution(self, opener: str, draft: _Draft, depth: int) -> None:
        """Read the commands in `$(...)`, parentheses or backticks into the draft's command."""
        if depth < _MAX_DEPTH:
            is_array = opener == "(" and bool(draft.word) and draft.word[-1].endswith("=")
            inner = self.read_commands("`" if opener == "`" else ")", depth + 1)
            draft.command.inner += [] if is_array else inner
        if "".join(draft.word[-2:]).lower() in ("iex", "invoke-expression"):
            draft.end_word()
        draft.word.append("()" if opener == "(" else "$()")

    def _read_double_quoted(self, draft: _Draft, depth: int) -> None:
        draft.word.append("")
        if self.text.find('"', self.position) < 0:
            return
        while piece := _QUOTED_PIECE.match(self.text, self.position):
            self.position = piece.end()
            if piece[0] == '"':
                return
            if piece[0] in ("$(", "`"):
                self._read_substitution(piece[0], draft, depth)
            else:
                draft.word.append(piece[0][1] if piece[0] in ('\\"', "\\$") else piece[0])

    def _read_heredoc(self, marker: str) -> str:
        """Return the text of the here-document that ends at the marker, and note where it ends."""
        start = stop = max(self._line_end(self.position) + 1, self.after_heredocs)
        while stop < len(self.text):
            end = self._line_end(stop)
            if self.text[stop:end].strip() == marker:
                self.after_heredocs = end
                return self.text[start:stop]
            stop = end + 1
        self.after_heredocs = len(self.text)
        return self.text[start:]

    def _line_end(self, position: int) -> int:
        return self.line_ends[bisect_left(self.line_ends, position)]
