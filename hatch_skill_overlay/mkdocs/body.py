"""A skill's body as HTML, with the text of each layer in a labelled box."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import groupby, islice

from hatch_skill_overlay.mkdocs.commonmark import ID_GAP, render_markdown, slug
from hatch_skill_overlay.mkdocs.links import Links
from hatch_skill_overlay.mkdocs.view import SkillView
from hatch_skill_overlay.overlay.layers import Layer, Line
from hatch_skill_overlay.overlay.merge import Override
from hatch_skill_overlay.skill import comments
from hatch_skill_overlay.skill.frontmatter import body_start
from hatch_skill_overlay.skill.markdown import Kind, outline
from hatch_skill_overlay.text import split_lines


@dataclass(frozen=True)
class Section:
    """A heading and the plain text below it, for the table of contents and the search."""

    level: int
    title: str
    id: str
    text: str


@dataclass
class Document:
    """Renders the pieces of one page in turn, and keeps their ids apart."""

    links: Links
    whole: str = ""
    sections: list[Section] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)

    def add(self, text: str) -> str:
        references = self.whole if "]:" in self.whole and text != self.whole else ""
        fragment = render_markdown(text, self.links, references)
        html = []
        for piece, (level, title, plain) in zip(
            fragment.html.split(ID_GAP), fragment.sections, strict=True
        ):
            anchor = self.new_id(slug(title)) if level else ""
            self.sections.append(Section(level, title, anchor, plain))
            html.append(f' id="{anchor}"{piece}' if level else piece)
        return "".join(html)

    def aside(self, text: str) -> str:
        """Text that stays out of the table of contents and the search."""
        return render_markdown(text, self.links).html.replace(ID_GAP, "")

    def new_id(self, wanted: str) -> str:
        anchor, number = wanted, 0
        while anchor in self.ids:
            number += 1
            anchor = f"{wanted}-{number}"
        self.ids.add(anchor)
        return anchor


def layer_id(layer: str) -> str:
    return f"so-{layer}"


def merged_body(view: SkillView, document: Document) -> str:
    assert view.merged is not None
    lines = list(islice(view.merged.blame(), body_start(view.merged.lines), None))
    pending = list(view.overrides)
    html = []
    for layer, run in _runs(lines):
        text = "".join(line.text for line in run)
        if layer is Layer.BASE:
            html.append(document.add(readable(text)))
        else:
            if layer is Layer.WORKSPACE:
                numbers = {line.number for line in run}
                due = [each for each in pending if each.workspace.section.line in numbers]
                pending = [each for each in pending if each not in due]
                html += (_overridden(each, view, document) for each in due)
            assert run[0].path is not None
            place = view.paths.show(run[0].path, run[0].number)
            html.append(layer_box(layer, place, document.add(text), document))
    return "".join([*html, *(_overridden(each, view, document) for each in pending)])


def readable(text: str) -> str:
    """The text without our comments, which only the raw view shows."""
    if comments.PREFIX not in text:
        return text
    lines = split_lines(text)
    kinds = outline(lines).kinds
    return "".join(
        "\n" if kind is Kind.COMMENT and comments.is_ours(line) else line
        for line, kind in zip(lines, kinds, strict=True)
    )


def layer_box(kind: str, place: str, content: str, document: Document, note: str = "") -> str:
    label = kind.capitalize()
    return (
        f'<section class="so-layer so-{kind}" id="{document.new_id(layer_id(kind))}"'
        f' aria-label="{label} text" tabindex="-1">'
        f'<div class="so-label"><span class="so-badge so-{kind}">{label}</span> '
        f"<code>{escape(place)}</code> {note}</div>{content}</section>\n"
    )


def _overridden(override: Override, view: SkillView, document: Document) -> str:
    personal, workspace = override.personal, override.workspace
    winner = view.paths.show(workspace.overlay.path, workspace.section.line)
    return layer_box(
        "overridden",
        view.paths.show(personal.overlay.path, personal.section.line),
        f"<del>{document.aside(personal.section.text)}</del>",
        document,
        f"<span>Personal text, replaced by the workspace's <code>{escape(winner)}</code></span>",
    )


def _runs(lines: Iterable[Line]) -> Iterator[tuple[Layer, Sequence[Line]]]:
    """Consecutive lines of one layer. Our own lines go with the base, except blank ones."""
    previous = Layer.BASE

    def layer_of(line: Line) -> Layer:
        nonlocal previous
        if line.layer is not Layer.TOOL:
            previous = line.layer
        elif line.text.strip():
            previous = Layer.BASE
        return previous

    return ((layer, list(run)) for layer, run in groupby(lines, layer_of))
