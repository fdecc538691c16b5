"""The HTML of the index, of a skill's page, and of the page for one of its files."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.text import count, split_lines, text_in
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.mkdocs.body import Document, PageSection, layer_id
from hatch_skill_overlay.mkdocs.commonmark import code_block
from hatch_skill_overlay.mkdocs.edits import EditedStretch
from hatch_skill_overlay.mkdocs.panels import diff_block, tabbed_panels
from hatch_skill_overlay.mkdocs.urls import INDEX, Links, file_uri, page_uri
from hatch_skill_overlay.mkdocs.view import GrantView, Paths, SkillView
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.targets.agent.skill_plan import State

TOP = "so-top"
_BYTES_PER_TOKEN = 4
_AUDIENCES = {Layer.PERSONAL: "For you alone", Layer.WORKSPACE: "For everyone in this workspace"}
_STATE_KINDS = {State.PENDING: "warning", State.BLOCKED: "error"}
_STATE_NOTES = {
    State.PENDING: "The live skill is behind this page. Run <code>skill-overlay apply</code>.",
    State.BLOCKED: "The live skill stays as it is until its errors are settled.",
}


@dataclass(frozen=True)
class Page:
    title: str
    html: str
    sections: tuple[PageSection, ...] = ()
    is_gone: bool = False
    is_searched: bool = True


def index_page(
    views: Sequence[SkillView],
    problems: Sequence[Diagnostic],
    paths: Paths,
    links: Links,
    grants: Sequence[GrantView],
) -> Page:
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
    if grants:
        pages = {grant: links.to_uri(page_uri(v.slug)) for v in views for grant in v.grants}
        html += f'<h2 id="so-wrapped">Wrapped</h2>{_grants_table(grants, pages, paths)}'
    if installed:
        html += f'<h2 id="so-installed">Installed</h2>{cards(installed, "changes of yours")}'
    return Page("Skills", _in_page_div(html))


def skill_page(view: SkillView, links: Links) -> Page:
    document = Document(links, view.merged.text if view.merged else "")
    document.sections.append(PageSection(0, "", "", view.description))
    panels = tabbed_panels(view, document) if view.merged else ""
    html = (
        f'<h1 id="{TOP}">{escape(view.name)}</h1>{_origin(view)}{_host_switch(view, links)}'
        f'<p class="so-facts">{_jump_links(view)}<span class="so-muted">{_size(view)}</span></p>'
        f"{_state_note(view)}{_problems(view.diagnostics, view.paths)}{_edits_table(view, links)}"
        f"{_grants_table(view.grants, {}, view.paths)}{''.join(map(_drift, view.grants))}"
        f"{_overlay_invitation(view)}{_host_changes(view)}{panels}{_files(view, links)}"
    )
    return Page(view.name, _in_page_div(html), tuple(document.sections))


def file_page(
    name: str, slug: str, path: str, text: str, links: Links, changes: Sequence[EditedStretch]
) -> Page:
    document = Document(links)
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
        content += code_block(text, posixpath.splitext(path)[1].lstrip("."), edited)
        document.sections.append(PageSection(0, "", "", text))
    back = f'<a href="{links.to_uri(page_uri(slug))}">{escape(name)}</a>'
    html = f'<h1 id="{TOP}">{escape(path)}</h1><p class="so-muted">A file of {back}</p>{content}'
    return Page(f"{name}/{path}", _in_page_div(html), tuple(document.sections))


def gone_page(problems: Sequence[Diagnostic], paths: Paths, links: Links) -> Page:
    html = (
        f'<h1 id="{TOP}">Removed</h1>{_problems(problems, paths)}'
        "<p>What this page showed was removed or renamed. If it comes back, so does the page.</p>"
        f'<p><a href="{links.to_uri(INDEX)}">All skills</a></p>'
    )
    return Page("Removed", _in_page_div(html), is_gone=True)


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
    files = dict(view.files)

    def row(result: EditResult) -> str:
        entry, file = result.edit, escape(result.edit.file)
        if entry.file in files:
            url = links.to_uri(file_uri(view.slug, entry.file, files[entry.file]))
            file = f'<a href="{url}">{file}</a>'
        status = _badge("error" if result.text is None else Layer.EDIT, result.status)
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

    rows = "".join(map(row, view.installed.edits if view.installed else ()))
    return rows and (
        '<div class="so-scroll" tabindex="0"><table class="so-table" aria-label="Your edits">'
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


def _files(view: SkillView, links: Links) -> str:
    def item(path: str, content: bytes) -> str:
        download = posixpath.basename(path) if text_in(content) is None else ""
        attribute = f' download="{escape(download)}"' if download else ""
        url = links.to_uri(file_uri(view.slug, path, content))
        return f'<li><a href="{url}"{attribute}>{escape(path)}</a></li>'

    items = "".join(item(path, content) for path, content in view.files)
    source = f"Made from <code>{escape(view.paths.show(view.source))}</code>"
    which = "these among its files" if view.installed else "these files"
    listing = f", with {which}:</p><ul>{items}</ul>" if items else ".</p>"
    return f'<div class="so-files"><p>{source}{listing}</div>'
