"""A skill's Markdown as HTML in which nothing of the skill can run or load.

Python-Markdown, which MkDocs uses, reads most real skills with another block structure than
CommonMark does, and lets raw tags through.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from hatch_skill_overlay.mkdocs.urls import IMAGES, WORD, Links, is_web

ID_GAP = "\0"
"""Stands where a heading's id goes. The parser takes this character out of every input."""

_FORMATTER: HtmlFormatter[str] = HtmlFormatter(nowrap=True, classprefix="so-")
_LARGEST_HIGHLIGHTED = 200_000
_MISSING, _NOT_SHOWN = "This is no file of the skill", "The preview has no page for this"
_TAKEN_IDS = re.compile(r"__|mkdocs[-_](search|keyboard)|(toc|navbar)-collapse$|theme-menu$|so-")
"""Scripts look these up. Material even reads its settings from the element `__config`."""


@dataclass(frozen=True)
class Fragment:
    html: str
    sections: tuple[tuple[int, str, str], ...]
    """The level, title and plain text of each heading; level 0 is the text above the first."""


@lru_cache(maxsize=512)
def render_markdown(
    text: str, links: Links, references: str = "", marks: tuple[Mark, ...] = ()
) -> Fragment:
    """The text as HTML, with its sections.

    `references` is the whole document, if link definitions may lie outside `text`.
    """
    parser = _parser()
    env: dict[str, Any] = {"links": links, "closers": []}
    if references:
        parser.parse(references, env)
    tokens = parser.parse(text, env)
    sections = tuple(_sections(tokens))
    if links.is_for_search:
        return Fragment(ID_GAP * (len(sections) - 1), sections)
    html = parser.renderer.render(with_marks(tokens, marks), parser.options, env)
    return Fragment(html, sections)


@lru_cache(maxsize=4096)
def code_block(code: str, language: str, edited: frozenset[int] = frozenset()) -> str:
    """The code as a highlighted block. `edited` has the indexes of the lines to colour."""
    lexer = _lexer(language.lower()) if len(code) < _LARGEST_HIGHLIGHTED else None
    html = highlight(code, lexer, _FORMATTER) if lexer else escape(code)
    if edited:
        # Pygments closes its tags at each line's end.
        lines = enumerate(re.findall(r".*\n|.+", html))
        html = "".join(f'<span class="{EDITED}">{s}</span>' if i in edited else s for i, s in lines)
    return f'<pre class="so-code"><code class="nohighlight" tabindex="0">{html}</code></pre>\n'


def slug(title: str) -> str:
    """The id that GitHub gives a heading, which is what links in skills are written for."""
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") or "section"
    return f"section-{anchor}" if _TAKEN_IDS.match(anchor) else anchor


@cache
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False) if language else None
    except ClassNotFound:
        return None


@cache
def _parser() -> MarkdownIt:
    options = {"html": False, "tasklists": True, "alerts": True}
    parser = MarkdownIt("commonmark", options, renderer_cls=_Renderer)
    return parser.enable(["table", "strikethrough"])


def _sections(tokens: Sequence[Token]) -> Iterator[tuple[int, str, str]]:
    level, title, texts = 0, "", list[str]()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            yield level, title, " ".join(texts)
            level, title, texts = int(token.tag[1]), _plain(tokens[index + 1]), []
        elif token.content and tokens[index - 1].type != "heading_open":
            texts.append(_plain(token))
    yield level, title, " ".join(texts)


def _plain(token: Token) -> str:
    if not token.children:
        return token.content
    return "".join(" " if "break" in child.type else child.content for child in token.children)


class _Renderer(RendererHTML):
    """The HTML renderer for skills. Each method renders the token of its name."""

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        token = tokens[idx]
        language = next(iter(token.info.split()), "")
        return code_block(token.content, language, token.meta.get(EDITED, frozenset()))

    code_block = fence

    def heading_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        return f"<{tokens[idx].tag}{self.renderAttrs(tokens[idx])}{ID_GAP}>"

    def softbreak(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Render a line break, as `<br>` beside a tag.

        Skills use tags such as `<example>` as structure, so those keep their own lines.
        """
        around = "\n".join(token.content for token in tokens[max(idx - 1, 0) : idx + 2])
        return "<br>\n" if ">\n\n" in around or "\n\n<" in around else "\n"

    def table_open(self, *_: object) -> str:
        return '<div class="so-scroll" tabindex="0"><table class="so-table">\n'

    def table_close(self, *_: object) -> str:
        return "</table></div>\n"

    def link_open(self, tokens: Sequence[Token], idx: int, _: object, env: EnvType) -> str:
        href = str(tokens[idx].attrs["href"])
        if url := env["links"].resolve(href):
            env["closers"].append("</a>")
            return f'<a href="{escape(url)}">'
        env["closers"].append(f' <span class="so-muted">({escape(href)})</span></span>')
        title = _MISSING if env["links"].is_missing(href) else _NOT_SHOWN
        return f'<span class="so-dead-link" title="{title}">'

    def code_inline(self, tokens: Sequence[Token], idx: int, _: object, env: EnvType) -> str:
        """Render code in backticks, in which each name of a file with a page is a link."""
        pieces = re.split(f"({WORD.pattern})", tokens[idx].content)
        html = list(map(escape, pieces))
        for index in range(1, 0 if env["closers"] else len(pieces), 2):
            if url := env["links"].named(pieces[index]):
                html[index] = f'<a href="{escape(url)}">{html[index]}</a>'
        return f"<code>{''.join(html)}</code>"

    def link_close(self, _tokens: object, _idx: int, _options: object, env: EnvType) -> str:
        return str(env["closers"].pop())

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        source, label = str(tokens[idx].attrs["src"]), escape(_plain(tokens[idx]))
        url = env["links"].resolve(source)
        if url and not is_web(url) and url.lower().endswith(IMAGES):
            return f'<img src="{escape(url)}" alt="{label}">'
        text = f"Image: {label or escape(source)}"
        if url and not env["closers"]:
            return f'<a class="so-image" href="{escape(url)}">{text}</a>'
        return f'<span class="so-image">{text}</span>'


# PART: Colour the blocks that an edit wrote, and put its label next to them.
# PART:
# PART: An edit may lie inside a list, a table or a fence, so the text is parsed whole and marked
# PART: after.

EDITED = "so-edited"

_CODE = ("fence", "code_block")
_LEAVES = ("paragraph_open", "heading_open", "table_open", "hr", *_CODE)


@dataclass(frozen=True)
class Mark:
    """The lines that one edit wrote, and its label.

    Lines are indexes into the text that is rendered.
    """

    lines: frozenset[int]
    last: int
    """The label goes below this line, as near as a block can stand."""
    label: str


def with_marks(tokens: Sequence[Token], marks: Sequence[Mark]) -> Sequence[Token]:
    if not marks:
        return tokens
    edited = {line for mark in marks for line in mark.lines}
    for index, token in enumerate(tokens):
        if token.map and not edited.isdisjoint(range(*token.map)):
            _colour(tokens, index, edited)
    labels = defaultdict(list)
    for mark in marks:
        labels[_place_of(mark, tokens)].append(Token("html_block", "", 0, content=mark.label))
    marked = [each for index, token in enumerate(tokens) for each in (*labels[index], token)]
    return [*marked, *labels[len(tokens)]]


def _colour(tokens: Sequence[Token], index: int, edited: set[int]) -> None:
    token = tokens[index]
    assert token.map is not None
    if token.type in _CODE:
        first = token.map[0] + (token.type == "fence")
        token.meta[EDITED] = frozenset(line - first for line in edited)
    elif token.type in (*_LEAVES, "tr_open"):
        token.attrSet("class", EDITED)
        if token.hidden:
            # The item of a tight list has no paragraph, and a real one would bring margins.
            for each in (token, tokens[index + 2]):
                each.hidden, each.tag = False, "span"


def _place_of(mark: Mark, tokens: Sequence[Token]) -> int:
    """The index of the token that follows the label."""
    if not mark.lines:
        # What was deleted between two blocks belonged to neither.
        tops = ((i, t.map) for i, t in enumerate(tokens) if t.map and t.level == 0)
        index, (start, _) = next(
            (top for top in tops if top[1][1] > mark.last + 1), (len(tokens), (mark.last + 1, 0))
        )
        if start > mark.last:
            return index
    return max((stop for line, stop in _leaves(tokens) if line <= mark.last), default=0)


def _leaves(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """The first line of each block that holds no other, and the index after its last token."""
    for index, token in enumerate(tokens):
        if token.type in _LEAVES and token.map:
            later = range(index + 1, len(tokens)) if token.nesting else ()
            end = next((i for i in later if tokens[i].level == token.level), index)
            yield token.map[0], end + 1
