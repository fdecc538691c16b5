"""The `skill-overlay` plugin: hands MkDocs the pages, and reports through its log."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import click
from jinja2 import Environment
from mkdocs.config.base import ConfigErrors, ConfigWarnings, LegacyConfig
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin, event_priority
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from mkdocs.utils.templates import TemplateContext

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document.names import is_overlay_name
from hatch_skill_overlay.mkdocs.on_demand import (
    STAND_IN,
    CompiledTemplates,
    OnDemand,
    stop_downloads,
    with_working_dark_mode,
)
from hatch_skill_overlay.mkdocs.preview import Preview, plan_preview
from hatch_skill_overlay.mkdocs.reload import Memory, Poller, Remedy, log, report_build, report_live
from hatch_skill_overlay.mkdocs.site import (
    PagePlan,
    Site,
    make_site,
    searchable_headings,
    searchable_html,
    table_of_contents,
)
from hatch_skill_overlay.mkdocs.urls import INDEX, INSTALLED
from hatch_skill_overlay.project.rendering import installed_notes, installed_test

_ASSETS = Path(__file__).parent / "assets"
_STYLE, _SCRIPT = "assets/skill-overlay.css", "assets/skill-overlay.js"
_REAL_TEMPLATE = "skill-overlay-template"
STARTED_IN = "skill-overlay-started-in"
"""The key of `extra` by which `skill-overlay preview` names its folder, in hexadecimal, since
YAML cannot hold every name."""


class SkillOverlayPlugin(BasePlugin[LegacyConfig]):  # type: ignore[no-untyped-call]
    _config: MkDocsConfig
    _env: Environment
    _free_path: dict[str, str]
    _site_problems: list[Diagnostic]
    """These four are from MkDocs' latest build."""

    def __init__(self) -> None:
        self._options: dict[str, Any] = {}
        self._serving = False
        self._preview: Preview | None = None
        self._site = Site()
        self._pages: dict[str, PagePlan] = {}
        self._files: dict[str, File] = {}
        self._logged: Collection[Diagnostic] = ()
        self._theme_options: dict[str, object] = {}
        self._templates = CompiledTemplates()
        self._memory = Memory()
        # Beside a busy thread, Python makes each look at a file wait 5 ms. So they take turns.
        self._turn = threading.RLock()
        self._on_demand: OnDemand | None = None
        self._poller: Poller | None = None

    def load_config(
        self, options: dict[str, Any], config_file_path: str | None = None
    ) -> tuple[ConfigErrors, ConfigWarnings]:
        # The project's one loader checks the options, so that a typo cannot stop the server.
        self._options = dict(options)
        return [], []

    def on_startup(self, *, command: str, dirty: bool) -> None:
        self._serving = command == "serve"

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        is_first = self._preview is None
        if is_first and self._serving and _will_reload(config):
            self._on_demand = OnDemand(self._turn)
        self._config, self._free_path = config, _free_path(files)
        preview = self._plan(self._memory.changes())
        if is_first and self._free_path and "path" not in self._options:
            log.info(f"The site has a page at skills/, so the skills are at {preview.folder}/")
        for file in [file for file in files if _is_unwanted(file, preview)]:
            files.remove(file)
        personal = screen_site(files, config, preview)
        self._site_problems = [*personal, *self._add_files(files, config, preview.folder)]
        if config.nav:
            config.nav = with_skills(config.nav, preview.folder, self._site.nav)
        if self._on_demand:
            self._on_demand.begin_build(self._pages)
        self._report(preview)
        return files

    def on_env(self, env: Environment, /, **_: Any) -> Environment:
        if self._serving and env.bytecode_cache is None:
            env.bytecode_cache = self._templates
        self._env = env
        return env

    def on_page_markdown(self, markdown: str, /, *, page: Page, **_: Any) -> str:
        if own := self._plan_of(page):
            # Themes print titles as they are.
            page.meta["title"] = escape(own.title)
            # Material heeds this. MkDocs' own search keeps the title alone.
            page.meta.update({} if own.is_searched else {"search": {"exclude": True}})
        return markdown

    @event_priority(-100)
    def on_page_content(self, html: str, /, *, page: Page, **_: Any) -> str:
        """What search plugins index. The real page takes its place once they have read it."""
        if not (own := self._plan_of(page)):
            return html
        if self._on_demand:
            page.meta[_REAL_TEMPLATE] = page.meta.get("template", "main.html")
            page.meta["template"] = STAND_IN
            return ""
        page.toc = searchable_headings(own)
        return searchable_html(own)

    @event_priority(-100)
    def on_page_context(
        self, context: TemplateContext, /, *, page: Page, config: MkDocsConfig, **_: Any
    ) -> TemplateContext:
        if not (own := self._plan_of(page)):
            return context
        if self._on_demand:
            page.meta["template"] = page.meta.pop(_REAL_TEMPLATE)
            self._on_demand.defer(page, context, self._env.get_template(page.meta["template"]))
        else:
            page.content, page.toc = own.content.html, table_of_contents(own)
            self._theme_options = stop_downloads(config.theme)
        return context

    def on_post_page(self, output: str, /, *, config: MkDocsConfig, **_: Any) -> str:
        config.theme.update(self._theme_options)
        self._theme_options = {}
        return with_working_dark_mode(output)

    @event_priority(-100)
    def on_serve(
        self, server: LiveReloadServer, /, *, config: MkDocsConfig, **_: Any
    ) -> LiveReloadServer:
        if self._on_demand:
            self._on_demand.attach(server)
        self._poller = Poller(server, self._memory, self._refresh, self._turn)
        if self._preview and STARTED_IN not in config.extra:
            log.info(f"The skills are at {server.url}{self._preview.folder}/")
        return server

    def on_shutdown(self) -> None:
        if self._poller:
            self._poller.stop()

    def _plan(self, changed: Collection[str]) -> Preview:
        """Work out the preview and its site again, after these paths have changed."""
        config, options = self._config, {**self._free_path, **self._options}
        config_file = Path(config.config_file_path or "mkdocs.yml").absolute()
        here = config_file.parent
        if started_in := config.extra.get(STARTED_IN):
            here = Path(os.fsdecode(bytes.fromhex(started_in)))
        with self._memory.planning(changed):
            self._preview = plan_preview(
                here, config_file, options, self._serving, self._preview, self._memory
            )
        self._site = make_site(self._preview, config.use_directory_urls, self._site)
        return self._preview

    def _refresh(self, changed: Collection[str]) -> Remedy:
        """Follow a change without MkDocs' build, if the site keeps its pages and its menu."""
        if self._on_demand is None or self._preview is None:
            return Remedy.REBUILD
        folder, before = self._preview.folder, self._site
        preview = self._plan(changed)
        if (preview.folder, self._site.outline) != (folder, before.outline):
            return Remedy.REBUILD
        self._report(preview)
        if self._site.pages == before.pages:
            return Remedy.NOTHING
        self._pages = self._site.pages_below(folder, has_home=INDEX in self._pages)
        self._on_demand.show(self._pages)
        return Remedy.RELOAD

    def _plan_of(self, page: Page) -> PagePlan | None:
        """What we have for the page, unless it is the site's own or another plugin's."""
        uri = page.file.src_uri
        return self._pages.get(uri) if self._files.get(uri) is page.file else None

    def _add_files(self, files: Files, config: MkDocsConfig, folder: str) -> Iterator[Diagnostic]:
        config.extra_css.append(_STYLE)
        config.extra_javascript.append(_SCRIPT)
        taken = {file.dest_uri: file for file in files}
        self._pages = self._site.pages_below(folder, has_home="index.html" not in taken)
        self._files = {}
        contents = {uri: (_ASSETS / Path(uri).name).read_bytes() for uri in (_STYLE, _SCRIPT)}
        contents |= {f"{folder}/{uri}": data for uri, data in self._site.downloads.items()}
        # The Markdown is empty, so neither Python-Markdown nor a macro plugin sees a skill's text.
        contents |= dict.fromkeys(self._pages, b"")
        # MkDocs' own theme shows no menu that has one item, so the home page is in it too.
        in_nav = set() if config.nav else {INDEX, *(f"{folder}/{uri}" for uri in self._site.nav)}
        for uri, content in contents.items():
            inclusion = InclusionLevel.INCLUDED if uri in in_nav else InclusionLevel.NOT_IN_NAV
            file = File.generated(config, uri, content=content, inclusion=inclusion)
            if (other := taken.get(file.dest_uri)) is None:
                files.append(file)
                self._files[uri] = file
            elif (page := self._pages.get(uri)) and not page.is_gone:
                message = f"this page has the address of a skill's page, {file.url}"
                hint = "Move it, or give the plugin another 'path'."
                yield error(
                    "preview.collision", message, Path(other.abs_src_path or uri), hint=hint
                )

    def _report(self, preview: Preview) -> None:
        diagnostics = [*preview.diagnostics, *self._site_problems]
        for notice in preview.notices:
            log.info(notice)
        # `serve --clean` calls itself a build, so only the poller tells that a server is running.
        if self._serving or self._poller:
            new = [found for found in diagnostics if found not in self._logged]
            report_live(new, preview.paths.root, self._config.strict)
            self._logged = set(diagnostics)
        else:
            report_build(diagnostics, preview.paths.root)


def _will_reload(config: MkDocsConfig) -> bool:
    """Whether `on_serve` will follow, which MkDocs does not tell before its first build."""
    command = click.get_current_context(silent=True)
    return STARTED_IN in config.extra or bool(command and command.params.get("livereload"))


def _free_path(files: Files) -> dict[str, str]:
    """The option that makes way for a site's own page about its skills."""
    is_taken = any(file.dest_uri == "skills/index.html" for file in files)
    return {"path": "agent-skills"} if is_taken else {}


def _is_unwanted(file: File, preview: Preview) -> bool:
    path = Path(file.abs_src_path or file.src_uri)
    return is_overlay_name(path.name) or bool(preview.is_left_out and preview.is_left_out(path))


# PART: Give the skills their place in a `nav` that the user wrote.


def with_skills(nav: list[object], folder: str, uris: Sequence[str]) -> list[object]:
    """The `nav` with the skills' section, in the place of an entry for their folder.

    If `nav` names none of our pages, the section comes last.
    """
    installed = [f"{folder}/{uri}" for uri in uris if uri.startswith(INSTALLED)]
    section = [
        {"Overview": f"{folder}/{INDEX}"},
        *(f"{folder}/{uri}" for uri in uris if uri != INDEX and not uri.startswith(INSTALLED)),
        *([{"Installed": installed}] if installed else []),
    ]
    spots = {folder, f"{folder}/"}
    named = set(_targets(nav))
    if named & spots:
        return [_expanded(item, spots, section) for item in nav]
    if named & {f"{folder}/{uri}" for uri in uris}:
        return nav
    return [*nav, {"Skills": section}]


def _targets(item: object) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, dict | list):
        for child in item.values() if isinstance(item, dict) else item:
            yield from _targets(child)


def _expanded(
    item: object, spots: set[str], section: Sequence[object], titled: bool = False
) -> object:
    if isinstance(item, list):
        return [_expanded(child, spots, section) for child in item]
    if isinstance(item, dict):
        return {title: _expanded(child, spots, section, True) for title, child in item.items()}
    if item in spots:
        return section if titled else {"Skills": section}
    return item


# PART: Keep personal text and installed skills out of a built site's own pages.


def screen_site(files: Files, config: MkDocsConfig, preview: Preview) -> list[Diagnostic]:
    """Change `files` as the screen says."""
    if preview.screen is None:
        return []
    project = preview.screen.project
    own = {
        Path(config.docs_dir, file.src_uri): file
        for file in files
        if file.src_dir == config.docs_dir and file.inclusion is not InclusionLevel.EXCLUDED
    }
    installed = set(filter(installed_test(project), own))
    found = preview.screen.judge(path for path in own if path not in installed)
    for path, content in found.cut.items():
        own[path].content_bytes = content
    for path in installed | found.left_out:
        files.remove(own[path])
    said = [*installed_notes(installed, project.root), *found.diagnostics]
    return list(project.settings.without_ignored(said))
