"""The pages that the plugin adds to a site: the index, and one for each skill and text file."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape
from pathlib import PurePosixPath
from textwrap import indent
from typing import NamedTuple

from mkdocs.structure.files import File

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import split_lines, text_or_none, to_lf
from hatch_skill_overlay.mkdocs.body import edit_labels, render_edited, tabs, without_our_comments
from hatch_skill_overlay.mkdocs.commonmark import Document, PageSection, code_block
from hatch_skill_overlay.mkdocs.index import Index, origin_of, search_box_html, size_of
from hatch_skill_overlay.mkdocs.markup import (
    badge,
    command_html,
    decision_html,
    diagnostics_html,
    diff_html,
    files_diff_html,
    link_html,
    table_html,
    title_html,
    wrappers_html,
)
from hatch_skill_overlay.mkdocs.preview import Preview
from hatch_skill_overlay.mkdocs.urls import FILES_ID, Links
from hatch_skill_overlay.mkdocs.view import SkillView
from hatch_skill_overlay.overlay.layers import Layer

HOME_URI = "index.md"

_AUDIENCES = {Layer.PERSONAL: "For you alone", Layer.WORKSPACE: "For everyone in this workspace"}
_OUTCOME_COLOURS = {"APPLIED": "edit", "BY HOOK": "edit", "CONFLICT": "error", "STALE": "error"}


class SitePage(NamedTuple):
    """A page whose HTML is yet to be made. One without a view shows the index, or a removal."""

    title: str
    view: SkillView | None = None
    file: str = SKILL_FILE
    """The file of the view's skill that the page shows."""

    @property
    def is_searched(self) -> bool:
        return bool(self.view and self.view.is_listed)

    @property
    def boost(self) -> float:
        """The page's weight in Material's search, where a skill is to rank above its files."""
        return 1 if self.file == SKILL_FILE else 0.1

    @property
    def markdown(self) -> str:
        """The text that the page shows, without frontmatter, for other plugins."""
        text = self.view and text_or_none(self.view.all_files[self.file])
        if not (text and self.file.lower().endswith(".md")):
            return indent(text or "", "    ")
        lines = split_lines(to_lf(text))
        return without_our_comments("".join(lines[body_start(lines) :]))


class Site:
    """The pages and downloads of one preview, by their URIs."""

    def __init__(self, index: Index, needs_home: bool, earlier_uris: Iterable[str]) -> None:
        self._index, self.preview, self.listed = index, index.preview, index.listed
        self.pages = {self.preview.paths.index_uri: SitePage("Skills")}
        self.downloads = dict(self.preview.for_installers)
        self._link_targets: dict[str, str] = {}
        for view in index.views:
            self._link_targets |= view.link_targets
            self.pages[view.uri] = SitePage(view.name, view)
            for path, uri in view.file_uris.items():
                if uri.endswith(".md"):
                    self.pages[uri] = SitePage(f"{view.name}/{path}", view, path)
                else:
                    self.downloads[uri] = view.files[path]
        # If a skill lies among the files of another, a link to its `SKILL.md` means the skill.
        self._link_targets |= {view.link_path: view.uri for view in index.views}
        if needs_home:
            self.pages[HOME_URI] = SitePage("Skills" if index.has_own_theme else "Home")

        # The server's own 404 page never reloads, so a window that lands on it is stuck there.
        taken = {uri.casefold() for uri in self.pages}
        self.removed = [uri for uri in earlier_uris if uri.casefold() not in taken]
        self.pages |= dict.fromkeys(self.removed, SitePage("Removed"))

    @property
    def outline(self) -> object:
        """All that MkDocs' own build takes from the site. While it stays, no build is needed."""
        titles = {uri: page.title for uri, page in self.pages.items()}
        return titles, self.downloads, [view.uri for view in self.listed]

    def render(self, file: File, is_for_search: bool = False) -> tuple[str, Document]:
        """Return the HTML of the file's page, and the document that has the page's sections."""
        page, links = self.pages[file.src_uri], self._links_on(file)
        document = Document(page.title, links, is_for_search)
        html = search_box_html(links) if self._index.has_own_theme else ""
        if file.src_uri in self.removed:
            html += _removed_page(self.preview, document)
        elif page.view is None:
            html += self._index.page_html(document)
        elif page.file == SKILL_FILE:
            html += _skill_page(page.view, self._index, document)
        else:
            html += _file_page(page.view, page.file, document)
        return f'<div class="so">{html}</div>', document

    def side_list(self, file: File) -> str:
        """Return the HTML of the list of skills that our own theme shows beside the file's page."""
        return self._index.side_list_html(self.pages[file.src_uri].view, self._links_on(file))

    def _links_on(self, file: File) -> Links:
        page = self.pages[file.src_uri]
        skill_folder = page.view.prefix + page.view.folder if page.view else ""
        return Links(file, self._link_targets, skill_folder, page.file)


def _skill_page(view: SkillView, index: Index, document: Document) -> str:
    preview = index.preview
    document.add_words(view.description)
    facts = escape(" · ".join([*origin_of(view), *size_of(view)]))
    # A diff may hold personal text.
    drifts = [each.drift for each in view.wrappers if each.drift and view.paths.is_local]
    parts = [
        title_html(view.name),
        f'<p class="so-facts">{_jump_links(view)}<span class="so-muted">{facts}</span></p>',
        _host_switch(view, document.links),
        "" if preview.problems else _standing_html(view),
        *(decision_html(each, view.paths) for each in view.decisions),
        diagnostics_html([*preview.problems, *_problems_besides_decisions(view)], view.paths),
        _edits_table(view, document.links),
        wrappers_html(view.wrappers, preview.denied, {}, view.paths),
        *(diff_html(drift.diff) for drift in drifts if drift.diff),
        _overlay_invitation(view),
        _host_changes_html(view, index),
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
        document.own_html.append(content)
    skill = link_html(document.links.url_of_uri(view.uri), view.name) + _added_badge(view, path)
    return f'{title_html(path)}<p class="so-muted">A file of {skill}</p>{content}'


def _removed_page(preview: Preview, document: Document) -> str:
    return (
        f"{title_html('Removed')}{diagnostics_html(preview.problems, preview.paths)}"
        "<p>What this page showed was removed or renamed. If it comes back, so does the page.</p>"
        f"<p>{link_html(document.links.url_of_uri(preview.paths.index_uri), 'All skills')}</p>"
    )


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


def _standing_html(view: SkillView) -> str:
    if (standing := view.standing) is None:
        return ""
    word = badge(standing.colour, standing.word) if standing.word else ""
    command = command_html(standing.command) if standing.command else ""
    html = f'<p class="so-standing" role="status">{word} {escape(standing.sentence)} {command}</p>'
    if view.denied and not view.wrappers:
        html += f"<p>Denies {escape(', '.join(view.denied))} in Claude Code.</p>"
    return html


def _problems_besides_decisions(view: SkillView) -> Iterator[Diagnostic]:
    """Yield the skill's problems, except those that only ask for a decision that is shown."""
    commands = [line for each in view.decisions for line in each.command_lines.values()]
    for found in view.diagnostics:
        is_question = any(each.question.startswith(found.message) for each in view.decisions)
        if not (is_question or any(command in (found.hint or "") for command in commands)):
            yield found


def _host_changes_html(view: SkillView, index: Index) -> str:
    """Return what the settings change for this host, and the diff from the first host's files."""
    items = "".join(
        f"<li><code>{escape(file)}</code>: {escape(words)}</li>"
        for file, words in view.host_changes
    )
    html, title = items and f"<ul>{items}</ul>", f"What is changed for {view.host}"
    usual = next((each for each in index.by_source[view.source] if each.is_listed), view)
    if not view.is_listed and view.merged and usual.merged:
        html += files_diff_html(usual.all_files, view.all_files) or "<p>All files are the same.</p>"
        title = f"How {view.host} differs from {usual.host}"
    summary = f"<summary>{escape(title)}</summary>"
    return html and f'<details class="so-fitted" open>{summary}{html}</details>'


def _host_switch(view: SkillView, links: Links) -> str:
    """Return the HTML links to the skill's page for each host, if there are several."""
    if len(view.hosts) <= 1:
        return ""
    items = ""
    for host, gets_skill in view.hosts.items():
        if gets_skill:
            url = links.url_of_uri(replace(view, host=host).uri)
            items += link_html(url, host, ' aria-current="page"' if host == view.host else "")
        else:
            items += f"<span>{escape(host)}: excluded</span>"
    return f'<nav class="so-hosts" aria-label="Host"><span>For</span>{items}</nav>'


def _edits_table(view: SkillView, links: Links) -> str:
    """Return the table of all edits, including failed ones, which leave no mark in the text."""
    if view.plan is None or not view.plan.edits:
        return ""
    rows = []
    for result in view.plan.edits:
        edit, outcome = result.edit, view.plan.outcome_of(result)
        uri = view.file_uris.get(edit.file)
        file = link_html(links.url_of_uri(uri), edit.file) if uri else escape(edit.file)
        status = badge(_OUTCOME_COLOURS.get(outcome, "warning"), outcome)
        rows.append([str(edit.id), status, file, escape(edit.why)])
    return table_html("Your edits", ["Edit", "Status", "File", "Why"], rows)


def _overlay_invitation(view: SkillView) -> str:
    """Return HTML that says where to create an overlay, for a skill that has none."""
    if view.is_changed or not view.new_overlays or view.merged is None:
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
        link = link_html(document.links.url_of_uri(uri), path, download)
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
