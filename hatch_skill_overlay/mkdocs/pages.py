"""The pages that the plugin adds to a site: the index, and one for each skill and text file."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mkdocs.structure.files import File

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import count, estimate_tokens, split_lines, text_or_none
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.installed.skill_plan import State
from hatch_skill_overlay.mkdocs.body import badge, diff_block, edit_labels, render_edited, tabs
from hatch_skill_overlay.mkdocs.commonmark import TITLE_ID, Document, PageSection, code_block
from hatch_skill_overlay.mkdocs.preview import Preview
from hatch_skill_overlay.mkdocs.urls import FILES_ID, Links
from hatch_skill_overlay.mkdocs.view import Paths, SkillView
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.lint import CheckedWrapper, PinState

HOME_URI = "index.md"

_AUDIENCES = {Layer.PERSONAL: "For you alone", Layer.WORKSPACE: "For everyone in this workspace"}
_STATE_COLOURS = {State.PENDING: "warning", State.UNREAD: "warning", State.BLOCKED: "error"}
_OUTCOME_COLOURS = {"APPLIED": "edit", "BY HOOK": "edit", "CONFLICT": "error", "STALE": "error"}
_PIN_COLOURS = {PinState.PINNED: "workspace", PinState.UNVERIFIED: "error"}
_STATE_NOTES = {
    State.PENDING: "The live skill is behind this page. Run <code>skill-overlay apply</code>.",
    State.UNREAD: "Your changes are in place, and no agent loads this skill.",
    State.BLOCKED: "The live skill stays as it is until its errors are settled.",
}


class SitePage(NamedTuple):
    """A page whose HTML is yet to be made."""

    title: str
    make_html: Callable[[Document], str]
    is_searched: bool
    view: SkillView | None = None
    file: str = SKILL_FILE
    """The file of the view's skill that the page shows."""


class Site:
    """The pages and downloads of one preview, by their URIs."""

    def __init__(
        self,
        preview: Preview,
        needs_home: bool,
        earlier_uris: Iterable[str],
        url: str | None = None,
    ) -> None:
        self.preview, self.needs_home = preview, needs_home
        views = list(_with_distinct_folders(preview.views))
        self.listed = [view for view in views if view.is_listed]
        index = partial(_index_page, preview, self.listed, url)
        self.pages = {preview.paths.index_uri: SitePage("Skills", index, is_searched=True)}
        self.downloads = dict(preview.for_installers)
        self._link_targets: dict[str, str] = {}
        for view in views:
            self._add_skill(view)
        # If a skill lies among the files of another, a link to its `SKILL.md` means the skill.
        self._link_targets |= {view.link_path: view.uri for view in views}
        if needs_home:
            self.pages[HOME_URI] = SitePage("Home", index, is_searched=False)

        # The server's own 404 page never reloads, so a window that lands on it is stuck there.
        taken = {uri.casefold() for uri in self.pages}
        self.removed = [uri for uri in earlier_uris if uri.casefold() not in taken]
        for uri in self.removed:
            self.pages[uri] = SitePage("Removed", partial(_removed_page, preview), False)

    @property
    def outline(self) -> object:
        """All that MkDocs' own build takes from the site. While it stays, no build is needed."""
        titles = {uri: page.title for uri, page in self.pages.items()}
        return titles, self.downloads, [view.uri for view in self.listed]

    def render(self, file: File, is_for_search: bool = False) -> tuple[str, Document]:
        """Return the HTML of the file's page, and the document that has the page's sections."""
        page = self.pages[file.src_uri]
        skill_folder = page.view.prefix + page.view.folder if page.view else ""
        links = Links(file, self._link_targets, skill_folder, page.file)
        document = Document(page.title, links, is_for_search)
        return f'<div class="so">{page.make_html(document)}</div>', document

    def _add_skill(self, view: SkillView) -> None:
        self._link_targets |= view.link_targets
        make_html = partial(_skill_page, view, self.preview.problems)
        self.pages[view.uri] = SitePage(view.name, make_html, view.is_listed, view)
        for path, uri in view.file_uris.items():
            if uri.endswith(".md"):
                title, make_html = f"{view.name}/{path}", partial(_file_page, view, path)
                self.pages[uri] = SitePage(title, make_html, view.is_listed, view, path)
            else:
                self.downloads[uri] = view.files[path]


def _with_distinct_folders(views: Iterable[SkillView]) -> Iterator[SkillView]:
    """Yield the views by name. Two skills of one name each need a page to show that error."""
    taken: set[str] = set()
    for view in sorted(views, key=lambda view: view.name):
        while view.site_folder.casefold() in taken:
            view = replace(view, namesakes=view.namesakes + 1)
        taken.add(view.site_folder.casefold())
        yield view


def _index_page(
    preview: Preview, views: Sequence[SkillView], site_url: str | None, document: Document
) -> str:
    links, problems = document.links, (*preview.problems, *preview.index_only)
    own = [view for view in views if not view.plan]
    installed = [view for view in views if view.plan]
    html = _h1_html("Skills") + _diagnostics_html(problems, preview.paths)
    if preview.for_installers:
        command = f"npx skills add {escape(site_url or 'ADDRESS-OF-THIS-SITE')}"
        html += f'<p class="so-invitation">To install these skills, run <code>{command}</code></p>'
    if own or not installed:
        html += _skill_cards_html(own, "overlays", links)
    if not (views or preview.wrappers or problems):
        html += (
            '<p class="so-invitation">Start a skill with <code>skill-overlay new NAME</code>, '
            "or get some with <code>skill-overlay install SOURCE</code>.</p>"
        )
    if preview.wrappers:
        urls = {w.wrapper.path: links.url_of_uri(view.uri) for view in views for w in view.wrappers}
        html += '<h2 id="so-wrapped">Wrapped</h2>'
        html += _wrappers_table(preview.wrappers, urls, preview.paths)
    if installed:
        installed.sort(key=lambda view: not _layer_badges(view))
        html += '<h2 id="so-installed">Installed</h2>'
        html += _skill_cards_html(installed, "changes of yours", links)
    return html


def _skill_page(view: SkillView, problems: Sequence[Diagnostic], document: Document) -> str:
    document.add_words(view.description)
    state_note = _STATE_NOTES.get(view.plan.state) if view.plan else None
    # A diff may hold personal text.
    drifts = [each.drift for each in view.wrappers if each.drift and view.paths.is_local]
    parts = [
        _h1_html(view.name),
        _origin_html(view),
        _host_switch(view, document.links),
        f'<p class="so-facts">{_jump_links(view)}{_line_and_token_count_html(view)}</p>',
        f'<p class="so-invitation" role="status">{state_note}</p>' if state_note else "",
        _diagnostics_html([*problems, *view.diagnostics], view.paths),
        _edits_table(view, document.links),
        _wrappers_table(view.wrappers, {}, view.paths),
        *(diff_block(split_lines(drift.diff)) for drift in drifts if drift.diff),
        _overlay_invitation(view),
        _host_changes_html(view),
        tabs(view, view.merged, document) if view.merged else "",
        _file_list(view, document),
    ]
    return "".join(parts)


def _file_page(view: SkillView, path: str, document: Document) -> str:
    text, hunks = text_or_none(view.files[path]) or "", view.hunks.get(path, ())
    edited = frozenset(number - 1 for hunk in hunks for number in hunk.added)
    if path.lower().endswith(".md"):
        lines = split_lines(text)
        start = body_start(lines)
        numbers = range(start + 1, len(lines) + 1)
        body = edit_labels((hunk for hunk in hunks if hunk.last not in numbers), document)
        body += render_edited("".join(lines[start:]), numbers, hunks, document)
        frontmatter = code_block("".join(lines[:start]), "yaml", edited) if start else ""
        content = f'{frontmatter}<div class="so-body">{body}</div>'
    else:
        language = "" if document.is_for_search else posixpath.splitext(path)[1].lstrip(".")
        content = edit_labels(hunks, document) + code_block(text, language, edited)
        document.add_words(text)
    skill = _link_html(document.links.url_of_uri(view.uri), view.name) + _added_badge(view, path)
    return f'{_h1_html(path)}<p class="so-muted">A file of {skill}</p>{content}'


def _removed_page(preview: Preview, document: Document) -> str:
    return (
        f"{_h1_html('Removed')}{_diagnostics_html(preview.problems, preview.paths)}"
        "<p>What this page showed was removed or renamed. If it comes back, so does the page.</p>"
        f"<p>{_link_html(document.links.url_of_uri(preview.paths.index_uri), 'All skills')}</p>"
    )


def _skill_cards_html(views: Sequence[SkillView], changes_noun: str, links: Links) -> str:
    changed = sum(bool(_layer_badges(view)) for view in views)
    return (
        f'<p class="so-muted">{count(len(views), "skill")}, {changed} with {changes_noun}.</p>'
        f'<ul class="so-cards">{"".join(_skill_card_html(view, links) for view in views)}</ul>'
    )


def _skill_card_html(view: SkillView, links: Links) -> str:
    badges = _layer_badges(view) or [badge(Layer.BASE, "Base only")]
    badges += (_pin_badge(each, each.state.capitalize()) for each in view.wrappers)
    errors = sum(each.is_error for each in view.diagnostics)
    for severity, number in (("error", errors), ("warning", len(view.diagnostics) - errors)):
        if number:
            badges.append(badge(severity, count(number, severity)))
    worst = min(view.diagnostics, key=lambda each: not each.is_error, default=None)
    problem = worst and f'<p class="so-worst so-{worst.severity}">{escape(worst.message)}</p>'
    return (
        f'<li class="so-card"><a class="so-name" href="{links.url_of_uri(view.uri)}">'
        f"{escape(view.name)}</a>{_origin_html(view)}"
        f'<p class="so-description">{escape(view.description)}</p>{problem or ""}'
        f'<p class="so-facts">{" ".join(badges)} {_line_and_token_count_html(view)}</p></li>'
    )


def _layer_badges(view: SkillView) -> list[str]:
    badges = [badge(layer) for layer in view.layers]
    if view.plan and view.plan.edits:
        badges.insert(0, badge(Layer.EDIT, count(len(view.plan.edits), "edit")))
    return [*badges, badge("attached")] if view.attached else badges


def _jump_links(view: SkillView) -> str:
    """Return a badge for each kind of change in the skill, as a link to its text on the page."""
    kinds = [
        Layer.EDIT if view.hunks.get(SKILL_FILE) else "",
        *view.layers,
        "overridden" if view.overrides else "",
        "attached" if view.attached else "",
    ]
    return "".join(
        f'<a class="so-badge so-{kind}" href="#so-{kind}"'
        f' aria-label="Jump to the {kind} text">{kind.capitalize()} ↓</a> '
        for kind in filter(None, kinds)
    )


def _line_and_token_count_html(view: SkillView) -> str:
    if view.merged is None:
        return ""
    lines = count(len(view.merged.lines), "line")
    tokens = count(estimate_tokens(view.merged.text), "token")
    return f'<span class="so-muted">{lines} · about {tokens}</span>'


def _origin_html(view: SkillView) -> str:
    """Return where an installed skill came from, its version and its state."""
    if (plan := view.plan) is None:
        return ""
    words = " · ".join(filter(None, (plan.skill.origin, plan.version or plan.skill.version)))
    state = badge(_STATE_COLOURS.get(plan.state, "base"), plan.state)
    return f'<p class="so-origin"><span class="so-muted">{escape(words)}</span> {state}</p>'


def _host_switch(view: SkillView, links: Links) -> str:
    """Return the HTML links to the skill's page for each host, if there are several."""
    if len(view.hosts) <= 1:
        return ""
    items = ""
    for host, gets_skill in view.hosts.items():
        if gets_skill:
            url = links.url_of_uri(replace(view, host=host).uri)
            items += _link_html(url, host, ' aria-current="page"' if host == view.host else "")
        else:
            items += f"<span>{escape(host)}: excluded</span>"
    return f'<nav class="so-hosts" aria-label="Host"><span>For</span>{items}</nav>'


def _host_changes_html(view: SkillView) -> str:
    items = "".join(
        f"<li><code>{escape(file)}</code>: {escape(words)}</li>"
        for file, words in view.host_changes
    )
    title = f"What the host {escape(view.host)} changes"
    return items and f'<div class="so-invitation so-fitted">{title}:<ul>{items}</ul></div>'


def _diagnostics_html(diagnostics: Iterable[Diagnostic], paths: Paths) -> str:
    html = ""
    for found in sorted(diagnostics, key=lambda found: found.severity):
        place = f"<code>{escape(paths.show(found.path, found.line))}</code> " if found.path else ""
        hint = f'<br><span class="so-muted">{escape(found.hint)}</span>' if found.hint else ""
        html += (
            f'<div class="so-problem so-{found.severity}" role="note">{badge(found.severity)} '
            f'{place}{escape(found.message)} <span class="so-muted">[{found.id}]</span>{hint}</div>'
        )
    return html


def _edits_table(view: SkillView, links: Links) -> str:
    """Return the table of all edits, including failed ones, which leave no mark in the text."""
    if view.plan is None or not view.plan.edits:
        return ""
    rows = []
    for result in view.plan.edits:
        edit, outcome = result.edit, view.plan.outcome_of(result)
        uri = view.file_uris.get(edit.file)
        file = _link_html(links.url_of_uri(uri), edit.file) if uri else escape(edit.file)
        status = badge(_OUTCOME_COLOURS.get(outcome, "warning"), outcome)
        rows.append([str(edit.id), status, file, escape(edit.why) + _conflict_sides(result)])
    return _table_html("Your edits", "so-edits", ["Edit", "Status", "File", "Why"], rows)


def _conflict_sides(result: EditResult) -> str:
    """Return HTML with the original, the user's and the upstream text of each conflict."""
    html = ""
    for clash in result.clashes:
        sides = {"base": clash.base, "yours": clash.yours, "theirs": clash.theirs}
        if clash.file and clash.line:
            sides["at"] = f"{clash.file}:{clash.line}"
        for side, text in sides.items():
            html += f"<dt>{side}</dt><dd>{escape(text.strip()) or '(nothing)'}</dd>"
    return html and f'<dl class="so-clash">{html}</dl>'


def _wrappers_table(
    wrappers: Sequence[CheckedWrapper], urls: Mapping[Path, str], paths: Paths
) -> str:
    """Return a table of each wrapper file's pinned version and allowed scopes and tools."""
    if not wrappers:
        return ""
    rows, below = [], ""
    for governed in wrappers:
        wrapper, pin = governed.wrapper, governed.wrapper.pin
        url = urls.get(wrapper.path)
        name = _link_html(url, wrapper.name) if url else escape(wrapper.name)
        state = f"{_pin_badge(governed, governed.state)} {escape(pin.short) if pin else ''}"
        scopes = escape(", ".join(wrapper.runner.scopes)) or "none"
        rows.append([name, state, scopes, escape(", ".join(wrapper.runner.tools)) or "no list"])
        for label, text in wrapper.decisions:
            below += f"<p>{escape(f'{wrapper.name}: {label} {text}')}</p>"
    # The hints name local paths.
    if paths.is_local:
        below += _diagnostics_html(
            [found for each in wrappers for found in each.diagnostics], paths
        )
    columns = ["Wrapped as", "Pin", "Scopes", "Tools"]
    return _table_html("Pins and grants", "so-wrappers", columns, rows) + below


def _pin_badge(governed: CheckedWrapper, label: str) -> str:
    """Return a badge whose colour tells whether the wrapped skill is at its pinned version."""
    return badge(_PIN_COLOURS.get(governed.state, "warning"), label)


def _overlay_invitation(view: SkillView) -> str:
    """Return HTML that says where to create an overlay, for a skill that has none."""
    if view.layers or not view.new_overlays or view.merged is None:
        return ""
    rows = "".join(
        f"<br>{badge(layer)} {_AUDIENCES[layer]}: <code>{escape(view.paths.show(path))}</code>"
        for layer, path in view.new_overlays.items()
    )
    return f'<p class="so-invitation">To make this skill yours, create an overlay.{rows}</p>'


def _file_list(view: SkillView, document: Document) -> str:
    """Return the skill's source and the list of its other files, which is the last section."""
    source = f"Made from <code>{escape(view.paths.show(view.source))}</code>"
    if not view.files:
        return f'<div class="so-files"><p>{source}.</p></div>'
    document.sections.append(PageSection(2, "Files", FILES_ID))
    # MkDocs' search takes a whole path for one word.
    names = (name for path in map(PurePosixPath, view.files) for name in (path.name, path.stem))
    document.add_words(*dict.fromkeys([*view.files, *names]))
    items = ""
    for path, uri in view.file_uris.items():
        download = "" if uri.endswith(".md") else f' download="{escape(posixpath.basename(path))}"'
        link = _link_html(document.links.url_of_uri(uri), path, download)
        items += f"<li>{link}{_added_badge(view, path)}</li>"
    which = "these among its files" if view.plan else "these files"
    return (
        f'<div class="so-files"><h2 id="{FILES_ID}">Files</h2>'
        f"<p>{source}, with {which}:</p><ul>{items}</ul></div>"
    )


def _added_badge(view: SkillView, path: str) -> str:
    """Return a badge, after a space, if an overlay adds this file to the skill."""
    for effect in view.effects:
        if (effect.noun, effect.name) == ("file", path):
            return " " + badge(effect.overlay.layer, f"Added by the {effect.overlay.layer} overlay")
    return ""


def _h1_html(text: str) -> str:
    return f'<h1 id="{TITLE_ID}">{escape(text)}</h1>'


def _link_html(url: str, text: str, attributes: str = "") -> str:
    return f'<a href="{url}"{attributes}>{escape(text)}</a>'


def _table_html(
    label: str, css_class: str, columns: Sequence[str], rows: Sequence[list[str]]
) -> str:
    head = f"<tr><th>{'</th><th>'.join(columns)}</th></tr>"
    body = "".join(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>" for cells in rows)
    return (
        '<div class="so-scroll" tabindex="0">'
        f'<table class="so-table {css_class}" aria-label="{label}">{head}{body}</table></div>'
    )
