"""The HTML of the index, of a skill's page, and of the page for one of its files."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import PurePosixPath

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.frontmatter import body_start, parse_frontmatter
from hatch_skill_overlay.document.text import count, split_lines, text_in, to_lf, unified_diff
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.installed.skill_plan import State
from hatch_skill_overlay.mkdocs.body import Document, PageSection, layer_id, merged_body, readable
from hatch_skill_overlay.mkdocs.commonmark import EDITED, code_block
from hatch_skill_overlay.mkdocs.urls import FILES_ID, INDEX, Links, page_uri
from hatch_skill_overlay.mkdocs.view import (
    EditedStretch,
    GrantView,
    Paths,
    SkillView,
    frontmatter_rows,
)
from hatch_skill_overlay.overlay.layers import Layer

TOP = "so-top"
_BYTES_PER_TOKEN = 4
_AUDIENCES = {Layer.PERSONAL: "For you alone", Layer.WORKSPACE: "For everyone in this workspace"}
_STATE_KINDS = {State.PENDING: "warning", State.UNREAD: "warning", State.BLOCKED: "error"}
_OUTCOME_KINDS = {"APPLIED": "edit", "BY HOOK": "edit", "CONFLICT": "error", "STALE": "error"}
_NO_SKILLS = (
    "Start a skill with <code>skill-overlay new NAME</code>, "
    "or get some with <code>skill-overlay install SOURCE</code>."
)
_STATE_NOTES = {
    State.PENDING: "The live skill is behind this page. Run <code>skill-overlay apply</code>.",
    State.UNREAD: "Your changes are in place, and no agent loads this skill.",
    State.BLOCKED: "The live skill stays as it is until its errors are settled.",
}


@dataclass(frozen=True)
class Content:
    html: str
    sections: tuple[PageSection, ...] = ()


def index_page(
    links: Links,
    views: Sequence[SkillView],
    problems: Sequence[Diagnostic],
    paths: Paths,
    grants: Sequence[GrantView],
) -> Content:
    def cards(group: Sequence[SkillView], what: str) -> str:
        layered = sum(bool(_badges(view)) for view in group)
        return (
            f'<p class="so-muted">{count(len(group), "skill")}, {layered} with {what}.</p>'
            f'<ul class="so-cards">{"".join(_card(view, links) for view in group)}</ul>'
        )

    own = [view for view in views if not view.installed]
    installed = sorted((view for view in views if view.installed), key=lambda v: not _badges(v))
    html = f'<h1 id="{TOP}">Skills</h1>{_problems(problems, paths)}'
    if own or not installed:
        html += cards(own, "overlays")
    if not (views or grants or problems):
        html += f'<p class="so-invitation">{_NO_SKILLS}</p>'
    if grants:
        pages = {grant: links.to_uri(page_uri(v.slug)) for v in views for grant in v.grants}
        html += f'<h2 id="so-wrapped">Wrapped</h2>{_grants_table(grants, pages, paths)}'
    if installed:
        html += f'<h2 id="so-installed">Installed</h2>{cards(installed, "changes of yours")}'
    return Content(_in_page_div(html))


def skill_page(links: Links, view: SkillView) -> Content:
    document = Document(links, view.merged.text if view.merged else "")
    document.sections.append(PageSection(0, "", "", view.description))
    panels = tabbed_panels(view, document) if view.merged else ""
    html = (
        f'<h1 id="{TOP}">{escape(view.name)}</h1>{_origin(view)}{_host_switch(view, links)}'
        f'<p class="so-facts">{_jump_links(view)}<span class="so-muted">{_size(view)}</span></p>'
        f"{_state_note(view)}{_problems(view.diagnostics, view.paths)}{_edits_table(view, links)}"
        f"{_grants_table(view.grants, {}, view.paths)}{''.join(map(_drift, view.grants))}"
        f"{_overlay_invitation(view)}{_host_changes(view)}{panels}{_files(view, document)}"
    )
    return Content(_in_page_div(html), tuple(document.sections))


def file_page(
    links: Links,
    name: str,
    slug: str,
    data: bytes,
    changes: Sequence[EditedStretch],
    added_by: Layer | None,
) -> Content:
    document, path, text = Document(links), links.file, text_in(data) or ""
    edited = frozenset(number - 1 for change in changes for number in change.added)
    if path.lower().endswith(".md"):
        lines = split_lines(text)
        start = body_start(lines)
        frontmatter = code_block("".join(lines[:start]), "yaml", edited) if start else ""
        numbers = range(start + 1, len(lines) + 1)
        body = document.notes_outside(numbers, changes)
        body += document.add_edited("".join(lines[start:]), numbers, changes)
        content = f'{frontmatter}<div class="so-body">{body}</div>'
    else:
        content = document.notes_outside((), changes)
        language = "" if links.is_for_search else posixpath.splitext(path)[1].lstrip(".")
        content += code_block(text, language, edited)
        document.sections.append(PageSection(0, "", "", text))
    back = f'<a href="{links.to_uri(page_uri(slug))}">{escape(name)}</a>'
    back += f" {_added_badge(added_by)}" if added_by else ""
    html = f'<h1 id="{TOP}">{escape(path)}</h1><p class="so-muted">A file of {back}</p>{content}'
    return Content(_in_page_div(html), tuple(document.sections))


def gone_page(links: Links, problems: Sequence[Diagnostic], paths: Paths) -> Content:
    html = (
        f'<h1 id="{TOP}">Removed</h1>{_problems(problems, paths)}'
        "<p>What this page showed was removed or renamed. If it comes back, so does the page.</p>"
        f'<p><a href="{links.to_uri(INDEX)}">All skills</a></p>'
    )
    return Content(_in_page_div(html))


def _in_page_div(html: str) -> str:
    return f'<div class="so">{html}</div>'


def _badges(view: SkillView) -> list[str]:
    """A badge for each layer of yours."""
    edits = len(view.installed.edits) if view.installed else 0
    return [
        *([_badge(Layer.EDIT, count(edits, "edit"))] if edits else []),
        *map(_badge, view.layers),
        *([_badge("attached")] if view.attached else []),
    ]


def _origin(view: SkillView) -> str:
    if (facts := view.installed) is None:
        return ""
    state = _badge(_STATE_KINDS.get(facts.state, "base"), facts.state)
    words = " · ".join(filter(None, (facts.origin, facts.version)))
    return f'<p class="so-origin"><span class="so-muted">{escape(words)}</span> {state}</p>'


def _host_switch(view: SkillView, links: Links) -> str:
    def item(host: str, has_it: bool) -> str:
        if not has_it:
            return f"<span>{escape(host)}: excluded</span>"
        url = links.to_uri(page_uri(replace(view, host=host).slug))
        current = ' aria-current="page"' if host == view.host else ""
        return f'<a href="{url}"{current}>{escape(host)}</a>'

    items = "".join(item(*each) for each in view.hosts)
    return items and f'<nav class="so-hosts" aria-label="Host"><span>For</span>{items}</nav>'


def _host_changes(view: SkillView) -> str:
    items = "".join(
        f"<li><code>{escape(file)}</code>: {escape(words)}</li>"
        for file, words in view.host_changes
    )
    title = f"What the host {escape(view.host)} changes"
    return items and f'<div class="so-invitation so-fitted">{title}:<ul>{items}</ul></div>'


def _state_note(view: SkillView) -> str:
    note = _STATE_NOTES.get(view.installed.state) if view.installed else None
    return f'<p class="so-invitation" role="status">{note}</p>' if note else ""


def _edits_table(view: SkillView, links: Links) -> str:
    """The table of your edits.

    It also has those that leave no mark in the text: failed ones, and those of other files.
    """
    if (facts := view.installed) is None:
        return ""

    def row(result: EditResult, outcome: str) -> str:
        entry, file = result.edit, escape(result.edit.file)
        if uri := view.file_uris.get(entry.file):
            file = f'<a href="{links.to_uri(uri)}">{file}</a>'
        status = _badge(_OUTCOME_KINDS.get(outcome, "warning"), outcome)
        sides = "".join(
            f"<dt>{side}</dt><dd>{escape(text.strip()) or '(nothing)'}</dd>"
            for clash in result.clashes
            for side, text in (
                ("base", clash.base),
                ("yours", clash.yours),
                ("theirs", clash.theirs),
                ("at", f"{clash.file}:{clash.line}" if clash.file and clash.line else ""),
            )
            if text or side != "at"
        )
        why = escape(entry.why) + (f'<dl class="so-clash">{sides}</dl>' if sides else "")
        return f"<tr><td>{entry.id}</td><td>{status}</td><td>{file}</td><td>{why}</td></tr>"

    rows = "".join(map(row, facts.edits, facts.outcomes))
    return rows and (
        '<div class="so-scroll" tabindex="0">'
        '<table class="so-table so-edits" aria-label="Your edits">'
        f"<tr><th>Edit</th><th>Status</th><th>File</th><th>Why</th></tr>{rows}</table></div>"
    )


def _grants_table(grants: Sequence[GrantView], pages: Mapping[GrantView, str], paths: Paths) -> str:
    def row(grant: GrantView) -> str:
        name = escape(grant.name)
        cells = (
            f'<a href="{pages[grant]}">{name}</a>' if grant in pages else name,
            f"{_badge(grant.kind, grant.state)} {escape(grant.pin)}",
            escape(", ".join(grant.scopes)) or "none",
            escape(", ".join(grant.tools)) or "no list",
        )
        return f'<tr><td class="so-wrapped">{"</td><td>".join(cells)}</td></tr>'

    rows = "".join(map(row, grants))
    return rows and (
        '<div class="so-scroll" tabindex="0"><table class="so-table" aria-label="Pins and grants">'
        f"<tr><th>Wrapped as</th><th>Pin</th><th>Scopes</th><th>Tools</th></tr>{rows}</table></div>"
        + "".join(f"<p>{escape(f'{g.name}: {line}')}</p>" for g in grants for line in g.decisions)
        + _problems([each for grant in grants for each in grant.diagnostics], paths)
    )


def _drift(grant: GrantView) -> str:
    return grant.diff and "".join(diff_block(split_lines(grant.diff)))


def _card(view: SkillView, links: Links) -> str:
    badges = _badges(view) or [_badge("base", "Base only")]
    badges += (_badge(grant.kind, grant.state.capitalize()) for grant in view.grants)
    errors = sum(each.is_error for each in view.diagnostics)
    for severity, number in (("error", errors), ("warning", len(view.diagnostics) - errors)):
        if number:
            badges.append(_badge(severity, count(number, severity)))
    return (
        f'<li class="so-card"><a class="so-name" href="{links.to_uri(page_uri(view.slug))}">'
        f"{escape(view.name)}</a>{_origin(view)}"
        f'<p class="so-description">{escape(view.description)}</p>'
        f"{_worst_problem(view)}"
        f'<p class="so-facts">{" ".join(badges)} '
        f'<span class="so-muted">{_size(view)}</span></p></li>'
    )


def _worst_problem(view: SkillView) -> str:
    if not view.diagnostics:
        return ""
    found = min(view.diagnostics, key=lambda found: not found.is_error)
    return f'<p class="so-worst so-{found.severity}">{escape(found.message)}</p>'


def _badge(kind: str, label: str = "") -> str:
    return f'<span class="so-badge so-{kind}">{label or kind.capitalize()}</span>'


def _size(view: SkillView) -> str:
    if view.merged is None:
        return ""
    tokens = -(-len(view.merged.data) // _BYTES_PER_TOKEN)
    return f"{count(len(view.merged.lines), 'line')} · about {count(tokens, 'token')}"


def _jump_links(view: SkillView) -> str:
    kinds = [
        *([Layer.EDIT] if view.changes else []),
        *view.layers,
        *(["overridden"] if view.overrides else []),
        *(["attached"] if view.attached else []),
    ]
    return "".join(
        f'<a class="so-badge so-{kind}" href="#{layer_id(kind)}"'
        f' aria-label="Jump to the {kind} text">{kind.capitalize()} ↓</a> '
        for kind in kinds
    )


def _problems(diagnostics: Sequence[Diagnostic], paths: Paths) -> str:
    def item(found: Diagnostic) -> str:
        place = f"<code>{escape(paths.show(found.path, found.line))}</code> " if found.path else ""
        hint = f'<br><span class="so-muted">{escape(found.hint)}</span>' if found.hint else ""
        return (
            f'<div class="so-problem so-{found.severity}" role="note">{_badge(found.severity)} '
            f'{place}{escape(found.message)} <span class="so-muted">[{found.id}]</span>{hint}</div>'
        )

    return "".join(map(item, sorted(diagnostics, key=lambda found: found.severity)))


def _overlay_invitation(view: SkillView) -> str:
    if view.layers or not view.to_create or view.merged is None:
        return ""
    rows = "".join(
        f"<br>{_badge(layer)} {_AUDIENCES[layer]}: <code>{escape(view.paths.show(path))}</code>"
        for layer, path in view.to_create
    )
    return f'<p class="so-invitation">To make this skill yours, create an overlay.{rows}</p>'


def _added_badge(layer: Layer) -> str:
    return _badge(layer, f"Added by the {layer} overlay")


def _files(view: SkillView, document: Document) -> str:
    """The skill's source, and the list of its other files, which is a section of the page."""

    def item(path: str, uri: str) -> str:
        attribute = "" if uri.endswith(".md") else f' download="{escape(posixpath.basename(path))}"'
        badge = f" {_added_badge(layer)}" if (layer := view.added_by(path)) else ""
        url = document.links.to_uri(uri)
        return f'<li><a href="{url}"{attribute}>{escape(path)}</a>{badge}</li>'

    source = f"Made from <code>{escape(view.paths.show(view.source))}</code>"
    if not view.files:
        return f'<div class="so-files"><p>{source}.</p></div>'
    # MkDocs' search takes a whole path for one word.
    names = (name for path in map(PurePosixPath, view.file_uris) for name in (path.name, path.stem))
    words = " ".join(dict.fromkeys([*view.file_uris, *names]))
    document.sections.append(PageSection(2, "Files", FILES_ID, words))
    items = "".join(item(path, uri) for path, uri in view.file_uris.items())
    which = "these among its files" if view.installed else "these files"
    return (
        f'<div class="so-files"><h2 id="{FILES_ID}">Files</h2>'
        f"<p>{source}, with {which}:</p><ul>{items}</ul></div>"
    )


# PART: The tabs of a skill's page: merged, base only, diff and raw.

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
