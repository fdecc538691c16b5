"""The tabs of a skill's page: merged, base only, diff and raw."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from html import escape

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.document.frontmatter import body_start, parse_frontmatter
from hatch_skill_overlay.document.text import split_lines, to_lf, unified_diff
from hatch_skill_overlay.mkdocs.body import Document, merged_body, readable
from hatch_skill_overlay.mkdocs.marks import EDITED
from hatch_skill_overlay.mkdocs.view import SkillView, frontmatter_rows
from hatch_skill_overlay.overlay.layers import Layer

_DIFF_CLASSES = {"+": "so-added", "-": "so-removed", "@": "so-hunk"}


def tabbed_panels(view: SkillView, document: Document) -> str:
    assert view.merged is not None
    facts, differs = view.installed, view.differs_from_base
    keys = {effect.name: effect.overlay.layer for effect in view.effects if effect.noun == "key"}
    edited = dict.fromkeys(facts.edited_keys if facts else (), Layer.EDIT)
    table = base_table = _frontmatter(view.frontmatter, edited | keys)
    if differs and (facts or keys):
        lines = split_lines(view.base)
        base_table = _frontmatter(frontmatter_rows(parse_frontmatter(lines), lines), {})
    panels = {
        "merged": ("Merged", f'{table}<div class="so-body">{merged_body(view, document)}</div>'),
        "base": ("Base only", base_table + _base(view, document) if differs else ""),
        "diff": ("Diff", "".join(_diff(view))),
        "raw": ("Raw", _raw(view.merged.text)),
    }
    tabs = "".join(
        f'<label><input type="radio" name="so-view" value="{key}"'
        f"{' checked' if key == 'merged' else ''}><span>{label}</span></label>"
        for key, (label, _) in panels.items()
    )
    # With no layer, the merged panel serves as the base's too.
    contents = "".join(
        f'<div class="so-panel" data-view="{key}'
        f'{" base" if key == "merged" and not differs else ""}">{html}</div>'
        for key, (_, html) in panels.items()
        if html
    )
    return f'<div class="so-tabs" role="radiogroup" aria-label="View">{tabs}</div>{contents}'


def _frontmatter(values: Sequence[tuple[str, str]], changed: Mapping[str, Layer]) -> str:
    """The table of keys, with each changed one in the colour of its layer."""
    rows = "".join(
        (f'<tr class="{EDITED} so-{changed[key]}">' if key in changed else "<tr>")
        + f'<th scope="row">{escape(key)}</th><td>{escape(value)}</td></tr>'
        for key, value in values
    )
    return f'<table class="so-frontmatter" aria-label="Frontmatter">{rows}</table>' if rows else ""


def _bare_base(view: SkillView) -> str:
    return compose(Base(view.base), Layers()).merged.text


def _base(view: SkillView, document: Document) -> str:
    lines = split_lines(_bare_base(view))
    body = readable("".join(lines[body_start(lines) :]))
    return f'<div class="so-body">{document.aside(body)}</div>'


def _diff(view: SkillView) -> Iterator[str]:
    assert view.merged is not None
    if not view.differs_from_base:
        yield '<p class="so-muted">No layer of yours changes this file.</p>'
        return
    diff = unified_diff(to_lf(_bare_base(view)), to_lf(view.merged.text), "base", "merged")
    yield from diff_block(split_lines(diff)[2:])


def diff_block(lines: Sequence[str]) -> Iterator[str]:
    yield '<pre class="so-code so-diff"><code class="nohighlight">'
    for line in lines:
        yield f'<span class="{_DIFF_CLASSES.get(line[0], "")}">{escape(line)}</span>'
    yield "</code></pre>"


def _raw(text: str) -> str:
    # A browser turns a literal CR into LF, and the copy must be the file.
    content = escape(text).replace("\r", "&#13;")
    return (
        '<p class="so-copy"><span role="status"></span> <button type="button">Copy</button></p>'
        f'<pre class="so-code so-raw"><code class="nohighlight">{content}</code></pre>'
    )
