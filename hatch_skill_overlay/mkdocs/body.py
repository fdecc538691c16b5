"""The HTML of a skill's text in its four tabs, with each layer's text in a labelled box."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import groupby, islice, pairwise
from pathlib import Path

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start, parse_frontmatter
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.installed.decisions import compared_words
from hatch_skill_overlay.mkdocs.commonmark import EDITED_CLASS, Document, EditMark
from hatch_skill_overlay.mkdocs.markup import COPY_BUTTON, badge, files_diff_html, marked_html
from hatch_skill_overlay.mkdocs.view import EditHunk, SkillView
from hatch_skill_overlay.overlay.layers import BOTH, Layer, LayeredText, Line
from hatch_skill_overlay.overlay.precedence import Effect, Override, merged_variables

_TABS = {"merged": "Merged", "base": "Base only", "diff": "Diff", "raw": "Raw"}


def tabs(view: SkillView, merged: LayeredText, document: Document) -> str:
    """Return the HTML of a skill's four tabs: merged, base only, diff and raw."""
    document.whole_text = merged.text
    hunks = view.hunks.get(SKILL_FILE, ())
    table = _frontmatter_table(view.frontmatter, merged.lines, view.effects, hunks)
    merged_html = f'{table}<div class="so-body">{_merged_body(view, merged, document)}</div>'
    if view.overlays or view.is_changed:
        panels = {"merged": merged_html, **_base_and_diff(view, document)}
    else:
        no_diff = '<p class="so-muted">No layer of yours changes this file.</p>'
        panels = {"merged base": merged_html, "diff": no_diff}
    # A browser turns a literal CR into LF, and the copy must equal the file.
    raw = escape(merged.text).replace("\r", "&#13;")
    panels["raw"] = (
        f'{COPY_BUTTON}<pre class="so-code so-raw"><code class="nohighlight">{raw}</code></pre>'
    )
    switch = "".join(
        f'<label><input type="radio" name="so-view" value="{tab}"'
        f"{' checked' if tab == 'merged' else ''}><span>{label}</span></label>"
        for tab, label in _TABS.items()
    )
    html = "".join(f'<div class="so-panel" data-view="{tab}">{panels[tab]}</div>' for tab in panels)
    return f'<div class="so-tabs" role="radiogroup" aria-label="View">{switch}</div>{html}'


def _base_and_diff(view: SkillView, document: Document) -> dict[str, str]:
    """Return the tab with the skill before the user's layers, and the tab with their diff."""
    if view.base is None:
        note = "<p>The template has no text without your overlays, as it needs their variables.</p>"
        return {"base diff": note}
    base, note = compose(Base(view.base), Layers()).merged, ""
    if view.plan and view.plan.skill.variables:
        names = escape(", ".join(merged_variables(view.plan.overlays.within)))
        note = f"<p>The base is the text as it was installed, with your variables in: {names}</p>"
    body = without_our_comments("".join(base.lines[body_start(base.lines) :]))
    table = _frontmatter_table(parse_frontmatter(base.lines), base.lines, (), ())
    base_files = view.all_files | {SKILL_FILE: base.data, **view.base_files}
    diff = files_diff_html(base_files, view.all_files)
    return {
        "base": f'{note}{table}<div class="so-body">{document.render_aside(body)}</div>',
        "diff": note + (diff or '<p class="so-muted">No layer of yours changes a file.</p>'),
    }


def render_edited(
    text: str, numbers: Sequence[int | None], hunks: Iterable[EditHunk], document: Document
) -> str:
    """Render Markdown with its edits marked. `numbers` has each line's number in the file."""
    indexes = {number: index for index, number in enumerate(numbers)}
    marks = []
    for hunk in hunks:
        lines = frozenset(indexes[number] for number in hunk.added if number in indexes)
        label = edit_labels([hunk], document) if hunk.last in indexes else ""
        marks.append(EditMark(lines, indexes.get(hunk.last, -1), label))
    return document.render(text, marks)


def edit_labels(hunks: Iterable[EditHunk], document: Document) -> str:
    """Return a label for each hunk, with the edit's reason and the words that it replaced."""
    html = ""
    for hunk in hunks:
        name, before, after = f"Edit {hunk.edit.id}", hunk.removed, hunk.written
        old = before and f"<del>{marked_html(compared_words(before, after))}</del>"
        new = before and after and f"<ins>{marked_html(compared_words(after, before))}</ins>"
        html += (
            f'<div class="so-note so-edit" id="{document.unique_id("so-edit")}" role="note"'
            f' aria-label="{name}" tabindex="-1">{badge(Layer.EDIT, name)} '
            f"{escape(hunk.edit.why)}{old}{new}</div>\n"
        )
    return html


def _frontmatter_table(
    frontmatter: Frontmatter,
    lines: Sequence[str],
    effects: Sequence[Effect],
    hunks: Sequence[EditHunk],
) -> str:
    """Return the table of keys, with a badge for each layer that changes a key."""
    rows = ""
    starts = [*frontmatter.key_lines.items(), ("", body_start(lines))]
    for (key, start), (_, stop) in pairwise(starts):
        # Text is shown as YAML reads it; lists, tables and numbers as they were written.
        written = "".join(lines[start - 1 : stop - 1]).partition(":")[2].replace("\r", "")
        value = frontmatter.text(key) or textwrap.dedent(written).strip("\n")
        is_edited = any(hunk.added.intersection(range(start, stop)) for hunk in hunks)
        layers = [Layer.EDIT] if is_edited else []
        layers += (each.overlay.layer for each in effects if (each.noun, each.name) == ("key", key))
        badges = "".join(f" {badge(layer)}" for layer in dict.fromkeys(layers))
        colour = layers[0] if len(set(layers)) == 1 else Layer.BASE
        rows += f'<tr class="{EDITED_CLASS} so-{colour}">' if layers else "<tr>"
        rows += f'<th scope="row">{escape(key)}</th><td>{escape(value)}{badges}</td></tr>'
    return rows and f'<table class="so-frontmatter" aria-label="Frontmatter">{rows}</table>'


def _merged_body(view: SkillView, merged: LayeredText, document: Document) -> str:
    """Return the HTML of the finished skill's body, with each overlay's text in a box."""
    lines = list(islice(merged.blame(), body_start(merged.lines), None))
    hunks, shown = view.hunks.get(SKILL_FILE, ()), set(_base_line_numbers(lines))
    # Edits that have no line in the body, such as those of the frontmatter, come first.
    html = [edit_labels((hunk for hunk in hunks if hunk.last not in shown), document)]
    for overlay in {effect.overlay.path: effect.overlay for effect in view.effects}.values():
        effects = [effect for effect in view.effects if effect.overlay.path == overlay.path]
        items = "".join(_effect_item(effect, view, document) for effect in effects)
        place, note = view.paths.show(overlay.path), _for_all_badge(overlay.path)
        html.append(_layer_box(overlay.layer, place, note, items, document))

    overrides = list(view.overrides)
    for layer, path, run in _runs_by_source(lines):
        text = "".join(line.text for line in run)
        if path:
            places = {(line.path, line.number) for line in run}
            for override in list(overrides):
                if (override.winner.overlay.path, override.winner.section.line) in places:
                    overrides.remove(override)
                    html.append(_overridden_box(override, view, document))
            place, note = view.paths.show(path, run[0].number), _for_all_badge(path)
            html.append(_layer_box(layer, place, note, document.render(text), document))
        elif layer is Layer.TOOL:
            pointer = document.render_aside(without_our_comments(text))
            html.append(_layer_box("pointer", "", "", pointer, document))
        else:
            numbers = _base_line_numbers(run)
            html.append(render_edited(without_our_comments(text), numbers, hunks, document))
    html += (_overridden_box(override, view, document) for override in overrides)

    for overlay in view.attached:
        note = (
            f"{_for_all_badge(overlay.path)}<span>The {overlay.layer} overlay is not in the "
            "skill's file. The agent gets it by hook or pointer, and does this merge.</span>"
        )
        place = view.paths.show(overlay.path)
        html.append(_layer_box("attached", place, note, document.render(overlay.text), document))
    return "".join(html)


def _runs_by_source(lines: Iterable[Line]) -> Iterator[tuple[Layer, Path | None, list[Line]]]:
    """Yield each run of lines from one source, with its layer, and its path if it is an overlay.

    The lines that this tool adds go with the base, except blank lines and the pointer.
    """
    layer, path = Layer.BASE, None
    begin, end = comments.begin("pointer"), comments.end("pointer")

    def source_of(line: Line) -> tuple[Layer, Path | None]:
        nonlocal layer, path
        if line.layer is not Layer.TOOL:
            layer, path = line.layer, line.path
        elif line.text.startswith(begin):
            layer = Layer.TOOL
        elif line.text.startswith(end) or (line.text.strip() and layer is not Layer.TOOL):
            layer = Layer.BASE
        return layer, path if layer in BOTH else None

    return ((*source, list(run)) for source, run in groupby(lines, source_of))


def _base_line_numbers(lines: Iterable[Line]) -> list[int | None]:
    return [line.number if line.layer is Layer.BASE else None for line in lines]


def without_our_comments(text: str) -> str:
    """Return the text with blank lines for this tool's comments, which only the raw tab shows."""
    if comments.PREFIX not in text:
        return text
    lines = split_lines(text)
    return "".join(
        "\n" if kind is LineKind.COMMENT and comments.is_ours(line) else line
        for line, kind in zip(lines, outline(lines).kinds, strict=True)
    )


def _layer_box(kind: str, place: str, note: str, content: str, document: Document) -> str:
    """Return `content` in an HTML box, labelled with its layer and the file it comes from."""
    return (
        f'<section class="so-layer so-{kind}" id="{document.unique_id(f"so-{kind}")}"'
        f' aria-label="{kind.capitalize()} text" tabindex="-1"><div class="so-label">'
        f"{badge(kind)} <code>{escape(place)}</code> {note}</div>{content}</section>\n"
    )


def _for_all_badge(overlay: Path) -> str:
    """Return a badge if the overlay applies to several skills, or else an empty string."""
    return badge(Layer.BASE, "For several skills") if overlay.parent.name == FOR_ALL else ""


def _effect_item(effect: Effect, view: SkillView, document: Document) -> str:
    """Describe one thing that an overlay does besides adding text, with what the base had."""
    words = escape(effect._replace(verb=effect.verb.capitalize()).describe())
    if effect.noun == "section":
        old = document.render_aside(without_our_comments(effect.old))
        return f"<details><summary>{words}</summary><del>{old}</del></details>"
    if effect.noun == "file" and effect.name in view.files:
        words = f'<a href="{document.links.url_of_uri(view.file_uris[effect.name])}">{words}</a>'
    elif effect.verb == "adds to":
        entries = (each.entry for each in effect.overlay.header.keys if each.line == effect.line)
        words += f'<ins class="so-old">{escape("".join(entries).partition(":")[2].strip())}</ins>'
    elif effect.noun == "key" and effect.old:
        words += f'<del class="so-old">{escape(effect.old.rstrip())}</del>'
    return f"<div>{words}</div>"


def _overridden_box(override: Override, view: SkillView, document: Document) -> str:
    """Return an HTML box with an overlay's section that a stronger overlay replaced."""
    loser, winner = override.loser, override.winner
    fate = "which the agent is told to drop for" if view.attached else "replaced by"
    whose = "the workspace's" if winner.overlay.layer is Layer.WORKSPACE else "your nearer"
    note = (
        f"<span>{loser.overlay.layer.capitalize()} text, {fate} {whose} "
        f"<code>{escape(view.paths.show(winner.overlay.path, winner.section.line))}</code></span>"
    )
    place = view.paths.show(loser.overlay.path, loser.section.line)
    old = f"<del>{document.render_aside(loser.section.text)}</del>"
    return _layer_box("overridden", place, note, old, document)
