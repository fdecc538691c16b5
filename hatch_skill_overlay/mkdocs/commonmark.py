"""Render a skill's Markdown as HTML in which nothing of the skill can run or load.

Python-Markdown, which MkDocs uses, reads most real skills with another block structure than
CommonMark does, and lets raw tags through.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from html import escape
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from mkdocs.structure.toc import AnchorLink, TableOfContents
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from hatch_skill_overlay.mkdocs.urls import FILES_ID, IMAGES, PATH_LIKE_WORD, Links, is_web_link

TITLE_ID = "so-top"
EDITED_CLASS = "so-edited"

_FORMATTER: HtmlFormatter[str] = HtmlFormatter(nowrap=True, classprefix="so-")
_LARGEST_HIGHLIGHTED = 200_000
_CODE_BLOCKS = ("fence", "code_block")
_LEAF_BLOCKS = ("paragraph_open", "heading_open", "table_open", "hr", *_CODE_BLOCKS)
_RESERVED_IDS = re.compile(r"__|mkdocs[-_](search|keyboard)|(toc|navbar)-collapse$|theme-menu$|so-")
"""Scripts look these up. Material even reads its settings from the element `__config`."""


@dataclass
class PageSection:
    """A heading and the plain text below it, for the table of contents and the search."""

    level: int
    title: str
    id: str
    text: str = ""


class EditMark(NamedTuple):
    """The lines that one edit wrote, as indexes into the rendered text, and the edit's label."""

    lines: frozenset[int]
    last: int
    """The label goes below this line, as near as a block can stand."""
    label: str


class Document:
    """Renders the pieces of one page in turn, and collects their sections."""

    def __init__(self, title: str, links: Links, is_for_search: bool) -> None:
        self.links = links
        self.is_for_search = is_for_search
        """Whether only the sections are wanted, which spares the work on the HTML."""
        self.sections = [PageSection(0, title, "")]
        self.whole_text = ""
        """The file that the pieces come from, whose link definitions count in every piece."""
        self.own_html: list[str] = []
        """The HTML of the file's own text, without the rest of the page."""
        self._ids: set[str] = set()

    def render(self, text: str, marks: Sequence[EditMark] = ()) -> str:
        """Return the Markdown as HTML, and add its headings and words to the sections."""
        tokens = _parse(text, self.whole_text if "]:" in self.whole_text else "")
        first_new = len(self.sections)
        words: list[str] = []
        for index, token in enumerate(tokens):
            if token.type == "heading_open":
                self.add_words(*words)
                title, words = _plain_text(tokens[index + 1]), []
                anchor = self.unique_id(_heading_id(title))
                self.sections.append(PageSection(int(token.tag[1]), title, anchor))
            elif token.content and tokens[index - 1].type != "heading_open":
                words.append(_plain_text(token))
        self.add_words(*words)
        heading_ids = [section.id for section in self.sections[first_new:]]
        html = self._tokens_to_html(_with_marks(tokens, marks) if marks else tokens, heading_ids)
        self.own_html.append(html)
        return html

    def render_aside(self, text: str) -> str:
        """Return the Markdown as HTML, which stays out of the table of contents and the search."""
        return "" if self.is_for_search else self._tokens_to_html(_parse(text, ""), ())

    def add_words(self, *texts: str) -> None:
        """Let the search find these texts in the last section."""
        section = self.sections[-1]
        section.text = " ".join(" ".join([section.text, *texts]).split())

    def unique_id(self, wanted: str) -> str:
        """Return `wanted` as an HTML id, with a number added if the page already has it."""
        anchor, number = wanted, 0
        while anchor in self._ids:
            number += 1
            anchor = f"{wanted}-{number}"
        self._ids.add(anchor)
        return anchor

    def table_of_contents(self) -> TableOfContents:
        """Return the headings below one root, as Material shows only what is below the first."""
        top, *headings = self.sections
        root = AnchorLink(escape(top.title), TITLE_ID, 1)
        levels = [section.level for section in headings]
        has_title = levels.count(1) == 1
        if has_title and levels[0] == 1:
            del headings[0]  # The root stands for the title.
        parents = [(0, root)]
        for section in headings:
            level = max(section.level, 2) if has_title else section.level
            while len(parents) > 1 and (parents[-1][0] >= level or section.id == FILES_ID):
                parents.pop()
            link = AnchorLink(escape(section.title), section.id, len(parents) + 1)
            parents[-1][1].children.append(link)
            parents.append((level, link))
        return TableOfContents([root])

    def _tokens_to_html(self, tokens: Sequence[Token], heading_ids: Iterable[str]) -> str:
        if self.is_for_search:
            return ""
        env = {"links": self.links, "heading_ids": iter(heading_ids), "link_ends": []}
        return str(_markdown_parser().renderer.render(tokens, _markdown_parser().options, env))


@lru_cache(maxsize=4096)
def code_block(code: str, language: str, edited: frozenset[int] = frozenset()) -> str:
    """Return the code as a highlighted block. `edited` has the indexes of the lines to colour."""
    lexer = _lexer_for_language(language.lower()) if len(code) < _LARGEST_HIGHLIGHTED else None
    html = highlight(code, lexer, _FORMATTER) if lexer else escape(code)
    if edited:
        # Pygments closes its tags at each line's end.
        html = "".join(
            f'<span class="{EDITED_CLASS}">{line}</span>' if index in edited else line
            for index, line in enumerate(re.findall(r".*\n|.+", html))
        )
    return f'<pre class="so-code"><code class="nohighlight" tabindex="0">{html}</code></pre>\n'


@cache
def _lexer_for_language(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False) if language else None
    except ClassNotFound:
        return None


@cache
def _markdown_parser() -> MarkdownIt:
    options = {"html": False, "tasklists": True, "alerts": True}
    parser = MarkdownIt("commonmark", options, renderer_cls=_Renderer)
    return parser.enable(["table", "strikethrough"])


@lru_cache(maxsize=64)
def _parse(text: str, link_definitions: str) -> Sequence[Token]:
    """Return the text's tokens. They are cached, so nobody may change them."""
    env: EnvType = {}
    if link_definitions != text:
        _markdown_parser().parse(link_definitions, env)
    return _markdown_parser().parse(text, env)


def _plain_text(token: Token) -> str:
    if not token.children:
        return token.content
    return "".join(" " if "break" in child.type else child.content for child in token.children)


def _heading_id(title: str) -> str:
    """Return the id that GitHub gives a heading, since links in skills are written for GitHub."""
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") or "section"
    return f"section-{anchor}" if _RESERVED_IDS.match(anchor) else anchor


def _with_marks(tokens: Sequence[Token], marks: Sequence[EditMark]) -> list[Token]:
    """Return the tokens with the edited blocks coloured, and each label next to its block.

    An edit may lie inside a list, a table or a fence, so the text is parsed whole and marked after.
    """
    edited = {line for mark in marks for line in mark.lines}
    marked = list(tokens)
    for index, token in enumerate(tokens):
        if not token.map or edited.isdisjoint(range(*token.map)):
            continue
        if token.type in _CODE_BLOCKS:
            first = token.map[0] + (token.type == "fence")
            marked[index] = token.copy(meta={"edited": frozenset(line - first for line in edited)})
        elif token.hidden:
            # The item of a tight list has no paragraph, and a real one would bring margins.
            marked[index] = token.copy(attrs={"class": EDITED_CLASS}, hidden=False, tag="span")
            marked[index + 2] = tokens[index + 2].copy(hidden=False, tag="span")
        elif token.type in (*_LEAF_BLOCKS, "tr_open"):
            marked[index] = token.copy(attrs={**token.attrs, "class": EDITED_CLASS})
    labels = defaultdict[int, str](str)
    for mark in marks:
        labels[_label_index(mark, tokens)] += mark.label
    for index in sorted(labels, reverse=True):
        marked.insert(index, Token("html_block", "", 0, content=labels[index]))
    return marked


def _label_index(mark: EditMark, tokens: Sequence[Token]) -> int:
    """Return the index of the token that is to follow the mark's label."""
    place, is_inside_block = 0, False
    for index, token in enumerate(tokens):
        if not token.map:
            continue
        start, stop = token.map
        if start > mark.last:
            # Text that was deleted between two blocks belonged to neither.
            return place if mark.lines or is_inside_block else index
        if token.level == 0:
            is_inside_block = stop > mark.last + 1
        if token.type in _LEAF_BLOCKS:
            later = range(index + 1, len(tokens)) if token.nesting else ()
            place = 1 + next((end for end in later if tokens[end].level == token.level), index)
    return place if mark.lines or is_inside_block else len(tokens)


class _Renderer(RendererHTML):
    """The HTML renderer for skills. Each method renders the token of its name."""

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        token = tokens[idx]
        language = next(iter(token.info.split()), "")
        return code_block(token.content, language, token.meta.get("edited", frozenset()))

    code_block = fence

    def heading_open(self, tokens: Sequence[Token], idx: int, _: object, env: EnvType) -> str:
        anchor = next(env["heading_ids"], None)
        attributes = self.renderAttrs(tokens[idx]) + (f' id="{anchor}"' if anchor else "")
        return f"<{tokens[idx].tag}{attributes}>"

    def softbreak(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Keep a line break beside a tag, since skills use tags like `<example>` as structure."""
        around = "\n".join(token.content for token in tokens[max(idx - 1, 0) : idx + 2])
        return "<br>\n" if ">\n\n" in around or "\n\n<" in around else "\n"

    def table_open(self, *_: object) -> str:
        return '<div class="so-scroll" tabindex="0"><table class="so-table">\n'

    def table_close(self, *_: object) -> str:
        return "</table></div>\n"

    def link_open(self, tokens: Sequence[Token], idx: int, _: object, env: EnvType) -> str:
        """Open a link, or a plain span if the preview has no page for its target."""
        href = str(tokens[idx].attrs["href"])
        if url := env["links"].url_of_link(href):
            env["link_ends"].append("</a>")
            return f'<a href="{escape(url)}">'
        env["link_ends"].append(f' <span class="so-muted">({escape(href)})</span></span>')
        return '<span class="so-dead-link" title="The preview has no page for this">'

    def link_close(self, _tokens: object, _idx: int, _options: object, env: EnvType) -> str:
        return str(env["link_ends"].pop())

    def code_inline(self, tokens: Sequence[Token], idx: int, _: object, env: EnvType) -> str:
        """Render code in backticks, in which each name of a file with a page is a link."""
        html = ""
        for index, piece in enumerate(re.split(f"({PATH_LIKE_WORD.pattern})", tokens[idx].content)):
            may_be_link = index % 2 and not env["link_ends"]
            url = may_be_link and env["links"].url_of_word(piece)
            html += f'<a href="{escape(url)}">{escape(piece)}</a>' if url else escape(piece)
        return f"<code>{html}</code>"

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """Render one of the skill's own images, and any other image as a link or as text."""
        source, label = str(tokens[idx].attrs["src"]), escape(_plain_text(tokens[idx]))
        url = env["links"].url_of_link(source)
        if url and not is_web_link(url) and url.lower().endswith(IMAGES):
            return f'<img src="{escape(url)}" alt="{label}">'
        text = f"Image: {label or escape(source)}"
        if url and not env["link_ends"]:
            return f'<a class="so-image" href="{escape(url)}">{text}</a>'
        return f'<span class="so-image">{text}</span>'
