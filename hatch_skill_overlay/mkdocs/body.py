"""A skill's body as HTML, with the text of each layer in a labelled box."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import groupby, islice
from pathlib import Path

from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.mkdocs.commonmark import ID_GAP, Mark, render_markdown, slug
from hatch_skill_overlay.mkdocs.urls import Links
from hatch_skill_overlay.mkdocs.view import EditedStretch, SkillView, edit_note
from hatch_skill_overlay.overlay.layers import BOTH, Layer, Line
from hatch_skill_overlay.overlay.precedence import Effect, Override


@dataclass(frozen=True)
class PageSection:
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
    sections: list[PageSection] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)

    def add(self, text: str, marks: tuple[Mark, ...] = ()) -> str:
        references = self.whole if "]:" in self.whole and text != self.whole else ""
        fragment = render_markdown(text, self.links, references, marks)
        html = []
        for piece, (level, title, plain) in zip(
            fragment.html.split(ID_GAP), fragment.sections, strict=True
        ):
            anchor = self.new_id(slug(title)) if level else ""
            self.sections.append(PageSection(level, title, anchor, plain))
            html.append(f' id="{anchor}"{piece}' if level else piece)
        return "".join(html)

    def add_edited(
        self, text: str, numbers: Sequence[int | None], changes: Sequence[EditedStretch]
    ) -> str:
        """Render the text with its edits marked.

        `numbers` has each line's number in the edited file.
        """
        if not changes:
            return self.add(text)
        indexes = {number: index for index, number in enumerate(numbers)}
        marks = (
            Mark(
                frozenset(indexes[number] for number in change.added if number in indexes),
                indexes.get(change.last, -1),
                self.note(change) if change.last in indexes else "",
            )
            for change in changes
        )
        return self.add(text, tuple(marks))

    def note(self, change: EditedStretch) -> str:
        return edit_note(change, self.new_id(layer_id(Layer.EDIT)))

    def notes_outside(self, numbers: Iterable[int | None], changes: Sequence[EditedStretch]) -> str:
        """The labels that these lines have no place for, such as those of the frontmatter."""
        shown = set(numbers)
        return "".join(self.note(change) for change in changes if change.last not in shown)

    def aside(self, text: str) -> str:
        """Render text that stays out of the table of contents and the search."""
        if self.links.is_for_search:
            return ""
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
    html = [document.notes_outside(_base_numbers(lines), view.changes)]
    html += _effect_boxes(view, document)
    for layer, run in _runs(lines):
        text = "".join(line.text for line in run)
        if layer is Layer.BASE:
            html.append(document.add_edited(readable(text), _base_numbers(run), view.changes))
        elif layer is Layer.TOOL:
            html.append(layer_box("pointer", "", document.aside(readable(text)), document))
        else:
            places = {(line.path, line.number) for line in run}
            due = [o for o in pending if (o.winner.overlay.path, o.winner.section.line) in places]
            pending = [each for each in pending if each not in due]
            html += (_overridden(each, view, document) for each in due)
            assert run[0].path is not None
            place = view.paths.show(run[0].path, run[0].number)
            html.append(
                layer_box(layer, place, document.add(text), document, _scope_note(run[0].path))
            )
    html += (_overridden(each, view, document) for each in pending)
    for attached in view.attached:
        note = (
            f"<span>The {attached.layer} overlay is not in the skill's file. "
            "The agent gets it by hook or pointer, and does this merge.</span>"
        )
        place, content = view.paths.show(attached.path), document.add(attached.text)
        note = _scope_note(attached.path) + note
        html.append(layer_box("attached", place, content, document, note))
    return "".join(html)


def _effect_boxes(view: SkillView, document: Document) -> Iterator[str]:
    """For each overlay that does more than add text, a list of that, with what the base had."""

    def item(effect: Effect) -> str:
        words = escape(effect._replace(verb=effect.verb.capitalize()).describe())
        if effect.noun == "file" and effect.name in view.file_uris:
            url = document.links.to_uri(view.file_uris[effect.name])
            return f'<div><a href="{url}">{words}</a></div>'
        if effect.noun == "key" and effect.old and effect.verb != "adds to":
            return f'<div>{words}<del class="so-old">{escape(effect.old.rstrip())}</del></div>'
        if effect.noun != "section":
            return f"<div>{words}</div>"
        old = f"<del>{document.aside(readable(effect.old))}</del>"
        return f"<details><summary>{words}</summary>{old}</details>"

    by_path = {effect.overlay.path: effect.overlay.layer for effect in view.effects}
    for path, layer in by_path.items():
        items = "".join(item(effect) for effect in view.effects if effect.overlay.path == path)
        yield layer_box(layer, view.paths.show(path), items, document, _scope_note(path))


def _scope_note(overlay: Path) -> str:
    is_for_all = overlay.parent.name == FOR_ALL
    return '<span class="so-badge so-base">For several skills</span>' if is_for_all else ""


def _base_numbers(lines: Iterable[Line]) -> list[int | None]:
    return [line.number if line.layer is Layer.BASE else None for line in lines]


def readable(text: str) -> str:
    """The text without our comments, which only the raw view shows."""
    if comments.PREFIX not in text:
        return text
    lines = split_lines(text)
    kinds = outline(lines).kinds
    return "".join(
        "\n" if kind is LineKind.COMMENT and comments.is_ours(line) else line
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
    loser, stronger = override.loser, override.winner.overlay
    winner = view.paths.show(stronger.path, override.winner.section.line)
    whose = "the workspace's" if stronger.layer is Layer.WORKSPACE else "your nearer"
    fate = "which the agent is told to drop for" if view.attached else "replaced by"
    note = f"{loser.overlay.layer.capitalize()} text, {fate} {whose} <code>{escape(winner)}</code>"
    return layer_box(
        "overridden",
        view.paths.show(loser.overlay.path, loser.section.line),
        f"<del>{document.aside(loser.section.text)}</del>",
        document,
        f"<span>{note}</span>",
    )


def _runs(lines: Iterable[Line]) -> Iterator[tuple[Layer, Sequence[Line]]]:
    """Consecutive lines of one overlay, or of the base.

    Ours go with the base, but for blanks and the pointer.
    """
    previous, overlay = Layer.BASE, None
    begin, end = comments.begin("pointer"), comments.end("pointer")

    def source_of(line: Line) -> tuple[Layer, Path | None]:
        nonlocal previous, overlay
        if line.layer is not Layer.TOOL:
            previous, overlay = line.layer, line.path
        elif line.text.startswith(begin):
            previous = Layer.TOOL
        elif line.text.startswith(end) or (line.text.strip() and previous is not Layer.TOOL):
            previous = Layer.BASE
        return previous, overlay if previous in BOTH else None

    return ((layer, list(run)) for (layer, _), run in groupby(lines, source_of))
