"""The `skill-overlay` plugin: hands MkDocs the pages, and reports through its log."""

from __future__ import annotations

import copy
import logging
import os
import re
import threading
from collections.abc import Collection, Iterator
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import click
from jinja2 import Environment
from mkdocs.config.base import ConfigErrors, ConfigWarnings, LegacyConfig
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin, CombinedEvent, event_priority, get_plugin_logger
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from mkdocs.utils.templates import TemplateContext

from hatch_skill_overlay.context.settings import Permission, Table
from hatch_skill_overlay.diagnostics import Diagnostic, error, grouped, has_errors, note
from hatch_skill_overlay.document.names import is_overlay_name
from hatch_skill_overlay.mkdocs.commonmark import Document
from hatch_skill_overlay.mkdocs.index import Index
from hatch_skill_overlay.mkdocs.markup import title_html
from hatch_skill_overlay.mkdocs.pages import HOME_URI, Site
from hatch_skill_overlay.mkdocs.preview import Preview, plan_preview
from hatch_skill_overlay.mkdocs.search import words_to_index
from hatch_skill_overlay.mkdocs.server import STAND_IN, PageServer
from hatch_skill_overlay.mkdocs.watching import Cache, Watcher
from hatch_skill_overlay.project.rendering import installed_file_test, installed_left_out_notes
from hatch_skill_overlay.project.well_known import earlier_index_files

OWN_COMMAND = "skill-overlay-preview"
"""The key of `extra` under which `skill-overlay preview` passes its folder and its `Permission`."""
log = get_plugin_logger("skill-overlay")

_SKILLS_PAGE = "skills/index.html"
_STYLE = "assets/skill-overlay.css"
_SCRIPTS = ("assets/skill-overlay.js", "assets/skill-overlay-search.js")
_FIRST, _LAST = event_priority(1000), event_priority(-1000)
"""Run an event's method before, or after, those of all other plugins."""
_TEMPLATE_OPENER = re.compile(r"\{(?=[{%#])")
_EMPTY_STYLES = '<style id="hljs-light"></style><style id="hljs-dark"></style>'


class SkillOverlayPlugin(BasePlugin[LegacyConfig]):  # type: ignore[no-untyped-call]
    """The MkDocs plugin that adds a page for each skill, and keeps it current when serving."""

    # MkDocs' latest build sets these.
    _config: MkDocsConfig
    _env: Environment
    _addresses: set[str]
    """The addresses of the site's own pages."""
    _site: Site
    _site_problems: list[Diagnostic]
    _files: dict[str, File]

    def __init__(self) -> None:
        self._options: dict[str, object] = {}
        self._is_serving = False
        self._preview: Preview | None = None
        self._rendered: dict[str, tuple[str, Document]] = {}
        self._logged: Collection[Diagnostic] = ()
        self._cache = Cache()
        # Beside a busy thread, Python makes each look at a file wait 5 ms. So threads take turns.
        self._lock = threading.Condition()
        self._page_server: PageServer | None = None
        self._watcher: Watcher | None = None

    def load_config(
        self, options: dict[str, Any], config_file_path: str | None = None
    ) -> tuple[ConfigErrors, ConfigWarnings]:
        """Keep the plugin's options from `mkdocs.yml`, without checking them yet."""
        # Each build checks the options, so that a typo cannot stop the server.
        self._options = {str(key): value for key, value in options.items()}
        return [], []

    def on_startup(self, *, command: str, dirty: bool) -> None:
        """Note whether MkDocs is serving the site or only building it."""
        self._is_serving = command == "serve"

    def _files_in_turn(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        return files if "i18n" in config.plugins else self._with_skills(files, config, "")

    @_LAST
    def _files_after_i18n(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        """Follow mkdocs-static-i18n, which takes no generated file and reads all others anew."""
        if (i18n := config.plugins.get("i18n")) is None:
            return files
        language, default = (getattr(i18n, f"{n}_language", "") for n in ("current", "default"))
        return self._with_skills(files, config, "" if language == default else f"{language}/")

    on_files = CombinedEvent(_files_in_turn, _files_after_i18n)

    def _with_skills(self, files: Files, config: MkDocsConfig, language_folder: str) -> Files:
        """Add the skills' pages to the site's files, and take private files out."""
        is_first, self._config = self._preview is None, config
        self._addresses = {file.dest_uri.removeprefix(language_folder) for file in files}
        if is_first and _SKILLS_PAGE in self._addresses and "path" not in self._options:
            log.info("The site has a page at skills/, so the skills are at agent-skills/")
        if is_first and self._is_serving and _has_live_reload(config):
            self._page_server = PageServer(self._lock)

        preview = self._plan(self._cache.changed_paths())
        self._site_problems = _remove_private_files(files, config, preview)
        if taken := _make_room_for_index(files, config, preview):
            self._site_problems += taken
            preview = replace(preview, for_installers={})
        earlier_uris = self._site.pages if self._is_serving and not is_first else ()
        self._site = self._make_site(preview, earlier_uris)
        self._site_problems += self._add_files(files, config, language_folder)
        if config.nav:
            config.nav = _nav_with_skills(config.nav, self._site)
        if self._page_server:
            if not language_folder:
                self._page_server.deferred.clear()
            self._page_server.show(self._site, config)
        self._report(preview)
        return files

    def on_env(self, env: Environment, /, **_: Any) -> Environment:
        """Keep the theme's Jinja environment, to render pages on request later."""
        self._env = env
        env.globals["side_list"] = lambda page: self._site.side_list(page.file)
        return env

    @_FIRST
    def _offer_markdown(self, markdown: str, /, *, page: Page, **_: Any) -> str:
        """Give other plugins the skill's text, in a form that none can run as a template."""
        if not self._is_plugin_page(page):
            return markdown
        site_page = self._site.pages[page.file.src_uri]
        # Themes print titles without escaping them.
        page.meta.update(title=escape(site_page.title), render_macros=False)
        # Material heeds this. MkDocs' own search keeps the title of an excluded page.
        page.meta["search"] = {"exclude": not site_page.is_searched, "boost": site_page.boost}
        text = "" if self._page_server else site_page.markdown
        page.markdown = _TEMPLATE_OPENER.sub("&#123;", text)
        return page.markdown

    @_LAST
    def _withhold_markdown(self, markdown: str, /, *, page: Page, **_: Any) -> str:
        """Keep the skill's text from Python-Markdown, whose extensions may run or include files."""
        return "" if self._is_plugin_page(page) else markdown

    on_page_markdown = CombinedEvent(_offer_markdown, _withhold_markdown)

    @_FIRST
    def on_page_content(self, html: str, /, *, page: Page, **_: Any) -> str:
        """Give other plugins the HTML of the skill's text alone, without the tabs and labels."""
        if not self._is_plugin_page(page):
            return html
        if self._page_server:
            page.meta["template"] = STAND_IN
            return ""
        html, document = self._site.render(page.file)
        self._rendered[page.file.src_uri] = html, document
        site_page = self._site.pages[page.file.src_uri]
        page.markdown = site_page.markdown
        page.toc = document.table_of_contents()
        page.content = title_html(site_page.title) + "".join(document.own_html)
        return page.content

    @_FIRST
    def _offer_words(self, context: TemplateContext, /, *, page: Page, **_: Any) -> TemplateContext:
        """Give search plugins the words of the page."""
        if self._is_plugin_page(page) and not self._page_server:
            words, page.toc = words_to_index(self._rendered[page.file.src_uri][1].sections)
            page.content = words if self._site.pages[page.file.src_uri].is_searched else ""
        return context

    @_LAST
    def _show_page(self, context: TemplateContext, /, *, page: Page, **_: Any) -> TemplateContext:
        """Put the real page in place, now that search plugins have read the text."""
        if not self._is_plugin_page(page):
            return context
        context["config"] = _without_downloads(context["config"])
        if self._page_server:
            del page.meta["template"]
            template = self._env.get_template("main.html")
            self._page_server.deferred[page.file.dest_uri] = page, template, context
        else:
            page.content, document = self._rendered.pop(page.file.src_uri)
            page.toc = document.table_of_contents()
        return context

    on_page_context = CombinedEvent(_offer_words, _show_page)

    def on_post_page(self, output: str, /, **_: Any) -> str:
        """Add empty style sheets for highlight.js, without which MkDocs' dark mode throws."""
        head, end, body = output.partition("</head>")
        if end and 'js/darkmode.js"' in body and 'id="hljs-light"' not in head:
            return f"{head}{_EMPTY_STYLES}{end}{body}"
        return output

    @event_priority(-100)
    def on_serve(self, server: LiveReloadServer, /, **_: Any) -> LiveReloadServer:
        """Start serving the skills' pages on request, and watching their files."""
        if self._page_server:
            self._page_server.attach_to(server)
        self._watcher = Watcher(server, self._cache, self._refresh, self._lock)
        if OWN_COMMAND not in self._config.extra:
            log.info(f"The skills are at {server.url}{self._site.preview.paths.site_folder}/")
        return server

    def on_shutdown(self) -> None:
        """Stop the thread that watches the skills' files."""
        if self._watcher:
            self._watcher.stop()

    def _plan(self, changed: Collection[str]) -> Preview:
        """Work out the preview again, after these paths have changed."""
        config_file = Path(self._config.config_file_path or "mkdocs.yml").absolute()
        under_mkdocs = config_file.parent, Permission.HOSTED
        here, permission = self._config.extra.get(OWN_COMMAND, under_mkdocs)
        values = {"path": "agent-skills" if _SKILLS_PAGE in self._addresses else "skills"}
        options = Table(values | self._options, config_file, "skill-overlay", permission=permission)
        with self._cache.planning(changed):
            preview = plan_preview(here, options, self._is_serving, self._preview, self._cache)
        self._preview = preview
        return preview

    def _refresh(self, changed: Collection[str]) -> bool:
        """Show a change without a build by MkDocs. Return false if the change needs a build."""
        if self._page_server is None:
            return False
        try:
            site = self._make_site(self._plan(changed), self._site.pages)
        except Exception as problem:  # The build meets it again and reports it; we keep watching.
            log.debug(f"Building the whole site, after: {problem!r}")
            return False
        if site.outline != self._site.outline:
            return False
        self._report(site.preview)
        if site.preview != self._site.preview:
            self._site = site
            self._page_server.show(site, self._config)
        return True

    def _make_site(self, preview: Preview, earlier_uris: Collection[str]) -> Site:
        index = Index(preview, self._config.site_url, OWN_COMMAND in self._config.extra)
        return Site(index, "index.html" not in self._addresses, earlier_uris)

    def _is_plugin_page(self, page: Page) -> bool:
        return self._files.get(page.file.src_uri) is page.file

    def _add_files(
        self, files: Files, config: MkDocsConfig, language_folder: str
    ) -> Iterator[Diagnostic]:
        """Add the pages, downloads and assets. Yield an error for each address that is taken."""
        site, self._files = self._site, {}
        if _STYLE not in config.extra_css:
            config.extra_css.append(_STYLE)
            config.extra_javascript.extend(_SCRIPTS)
        assets = {uri: (Path(__file__).parent / uri).read_bytes() for uri in (_STYLE, *_SCRIPTS)}
        # The Markdown is empty, so neither Python-Markdown nor a macro plugin sees a skill's text.
        contents = assets | site.downloads | dict.fromkeys(site.pages, b"")
        # MkDocs' own theme shows no menu that has one item, so the home page is in it too.
        menu = {HOME_URI, site.preview.paths.index_uri, *(view.uri for view in site.listed)}
        taken = {file.dest_uri: file for file in files}
        for uri, content in contents.items():
            is_in_menu = uri in menu and not config.nav
            inclusion = InclusionLevel.INCLUDED if is_in_menu else InclusionLevel.NOT_IN_NAV
            file = File.generated(config, uri, content=content, inclusion=inclusion)
            if uri not in assets and uri not in site.preview.for_installers:
                file.dest_uri = language_folder + file.dest_uri
            if file.dest_uri not in taken:
                files.append(file)
                self._files[uri] = file
            elif uri in site.pages and uri not in site.removed:
                message = f"this page and a skill's page would both have the address {file.url}"
                hint = "Move this page, or set the plugin's 'path' option to another folder."
                path = Path(taken[file.dest_uri].abs_src_path or uri)
                yield error("preview.failed", message, path, hint=hint)

    def _report(self, preview: Preview) -> None:
        """Log the new diagnostics, at the levels that make a build pass or fail as it should."""
        diagnostics, root = [*preview.diagnostics, *self._site_problems], preview.paths.root
        for notice in preview.notices:
            log.info(notice)
        # A rebuild must never fail, or the server hangs every request. `serve --clean` calls itself
        # a build, so only the watcher tells that a server is running.
        is_live = self._is_serving or self._watcher is not None
        if has_errors(diagnostics) and not is_live:
            raise PluginError("\n".join(found.format(root) for found in diagnostics))
        new = [found for found in diagnostics if found not in self._logged]
        for found in new if log.isEnabledFor(logging.DEBUG) else grouped(new, "Add --verbose"):
            level = logging.INFO if is_live and self._config.strict else _log_level(found)
            log.log(level, found.format(root))
        self._logged = set(diagnostics) if is_live else ()


def _log_level(found: Diagnostic) -> int:
    # Advice says how a valid skill could be better, which is no reason to hold back a site.
    if found.severity == "note" or found.is_advice:
        return logging.INFO
    return logging.ERROR if found.is_error else logging.WARNING


def _has_live_reload(config: MkDocsConfig) -> bool:
    """Return whether `on_serve` will follow, which MkDocs does not tell before its first build."""
    command = click.get_current_context(silent=True)
    return OWN_COMMAND in config.extra or bool(command and command.params.get("livereload"))


def _without_downloads(config: MkDocsConfig) -> MkDocsConfig:
    """Return a copy of the config for templates, in which the theme loads nothing from the web."""
    config = copy.copy(config)
    config["theme"] = {**config.theme, "highlightjs": False, "font": False}
    return config


def _remove_private_files(files: Files, config: MkDocsConfig, preview: Preview) -> list[Diagnostic]:
    """Take the overlays out of the site's own files, and return the problems to report.

    A built site also loses personal text, installed skills, and the unpublished files of skills.
    """
    for file in list(files):
        path = Path(file.abs_src_path or file.src_uri)
        if is_overlay_name(path.name) or (preview.is_left_out and preview.is_left_out(path)):
            files.remove(file)
    if preview.screen is None:
        return []
    project = preview.screen.project
    docs = {
        Path(config.docs_dir, file.src_uri): file
        for file in files
        if file.src_dir == config.docs_dir and file.inclusion is not InclusionLevel.EXCLUDED
    }
    installed = set(filter(installed_file_test(project), docs))
    screened = preview.screen.judge(path for path in docs if path not in installed)
    for path, content in screened.cut.items():
        docs[path].content_bytes = content
    for path in installed | screened.left_out:
        files.remove(docs[path])
    diagnostics = [*installed_left_out_notes(installed, project.root), *screened.diagnostics]
    return list(project.settings.without_ignored(diagnostics))


def _make_room_for_index(files: Files, config: MkDocsConfig, preview: Preview) -> list[Diagnostic]:
    """Remove the last build's index and zips. Return a note on each user's file in the way."""
    # MkDocs never cleans a hidden folder, so a withdrawn skill would stay published.
    for path in earlier_index_files(Path(config.site_dir)):
        path.unlink()
    taken = []
    for uri in preview.for_installers:
        own = files.get_file_from_path(uri)
        if own and own.inclusion not in (InclusionLevel.EXCLUDED, InclusionLevel.DRAFT):
            taken.append(Path(own.abs_src_path or uri))
        elif os.path.lexists(path := Path(config.site_dir, uri)):
            taken.append(path)
        elif own:
            files.remove(own)
    message = "the plugin did not write its list of skills, because you have your own here"
    hint = "Delete this file to get the plugin's list, or set 'well-known: false'."
    return [note("publish.left-out", message, path, hint) for path in taken]


def _nav_with_skills(nav: list[Any], site: Site) -> list[Any]:
    """Return the user's `nav` with the skills' section in the place of an entry for their folder.

    If `nav` names neither that folder nor one of the skills' pages, the section comes last.
    """
    paths = site.preview.paths
    section: list[object] = [{"Overview": paths.index_uri}]
    section += (view.uri for view in site.listed if not view.plan)
    if installed := [view.uri for view in site.listed if view.plan]:
        section.append({"Installed": installed})
    folders = {paths.site_folder, f"{paths.site_folder}/"}
    named = set()

    def expand(item: object, has_title: bool = False) -> Any:
        if isinstance(item, list):
            return [expand(child) for child in item]
        if isinstance(item, dict):
            return {title: expand(child, has_title=True) for title, child in item.items()}
        named.add(item)
        if item not in folders:
            return item
        return section if has_title else {"Skills": section}

    expanded: list[Any] = expand(nav)
    is_placed = named & {*folders, paths.index_uri, *(view.uri for view in site.listed)}
    return expanded if is_placed else [*nav, {"Skills": section}]
