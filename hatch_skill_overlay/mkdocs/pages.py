"""The pages that the plugin adds to a site: the index, and one for each skill and text file."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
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
    """A page whose HTML is yet to be made."""

    title: str
    make_html: Callable[[Document], str]
    is_searched: bool
    view: SkillView | None = None
    file: str = SKILL_FILE
    """The file of the view's skill that the page shows."""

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

    def __init__(
        self,
        preview: Preview,
        needs_home: bool,
        earlier_uris: Iterable[str],
        url: str | None = None,
        has_own_theme: bool = False,
    ) -> None:
        self.preview, self.needs_home, self._has_own_theme = preview, needs_home, has_own_theme
        views = list(_with_distinct_folders(preview.views))
        self._index = Index(preview, views)
        self.listed = self._index.listed
        self._for_first_host = {view.source: view for view in self.listed}
        index = partial(self._index.page_html, url, has_own_theme)
        self.pages = {preview.paths.index_uri: SitePage("Skills", index, is_searched=False)}
        self.downloads = dict(preview.for_installers)
        self._link_targets: dict[str, str] = {}
        for view in views:
            self._add_skill(view)
        # If a skill lies among the files of another, a link to its `SKILL.md` means the skill.
        self._link_targets |= {view.link_path: view.uri for view in views}
        if needs_home:
            self.pages[HOME_URI] = SitePage(
                "Skills" if has_own_theme else "Home", index, is_searched=False
            )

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
        page, links = self.pages[file.src_uri], self._links_on(file)
        document = Document(page.title, links, is_for_search)
        box = search_box_html(links) if self._has_own_theme else ""
        return f'<div class="so">{box}{page.make_html(document)}</div>', document

    def side_list(self, file: File) -> str:
        """Return the HTML of the list of skills that our own theme shows beside the file's page."""
        return self._index.side_list_html(self.pages[file.src_uri].view, self._links_on(file))

    def _links_on(self, file: File) -> Links:
        page = self.pages[file.src_uri]
        skill_folder = page.view.prefix + page.view.folder if page.view else ""
        return Links(file, self._link_targets, skill_folder, page.file)

    def _add_skill(self, view: SkillView) -> None:
        self._link_targets |= view.link_targets
        make_html = partial(
            _skill_page, view, self._for_first_host.get(view.source, view), self.preview
        )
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


def _skill_page(view: SkillView, usual: SkillView, preview: Preview, document: Document) -> str:
    """Return a skill's page. `usual` is the same skill for its first host."""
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
        _host_changes_html(view, usual),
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


def _host_changes_html(view: SkillView, usual: SkillView) -> str:
    """Return what the settings change for this host, and the diff from the first host's files."""
    html = "".join(
        f"<li><code>{escape(file)}</code>: {escape(words)}</li>"
        for file, words in view.host_changes
    )
    html, title = html and f"<ul>{html}</ul>", f"What is changed for {view.host}"
    if view.host != usual.host and view.merged and usual.merged:
        html += files_diff_html(usual.all_files, view.all_files) or "<p>All files are the same.</p>"
        title = f"How {view.host} differs from {usual.host}"
    return (
        html
        and f'<details class="so-fitted" open><summary>{escape(title)}</summary>{html}</details>'
    )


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
