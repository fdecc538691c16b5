"""The `skill-overlay` plugin: hands MkDocs the pages, and reports through its log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment
from mkdocs.config.base import ConfigErrors, ConfigWarnings, LegacyConfig
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin, event_priority
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from mkdocs.utils.templates import TemplateContext

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.disk.reads import Reads
from hatch_skill_overlay.document.names import is_overlay_name
from hatch_skill_overlay.mkdocs import pages
from hatch_skill_overlay.mkdocs.contents import (
    searchable_headings,
    searchable_html,
    table_of_contents,
)
from hatch_skill_overlay.mkdocs.nav import with_skills
from hatch_skill_overlay.mkdocs.preview import Preview, plan_preview
from hatch_skill_overlay.mkdocs.private import screen_site
from hatch_skill_overlay.mkdocs.reload import Poller
from hatch_skill_overlay.mkdocs.report import log, report_build, report_live
from hatch_skill_overlay.mkdocs.site import Site, make_site
from hatch_skill_overlay.mkdocs.theme import (
    CompiledTemplates,
    stop_downloads,
    with_working_dark_mode,
)

_ASSETS = Path(__file__).parent / "assets"
_STYLE, _SCRIPT = "assets/skill-overlay.css", "assets/skill-overlay.js"


class SkillOverlayPlugin(BasePlugin[LegacyConfig]):  # type: ignore[no-untyped-call]
    def __init__(self) -> None:
        self._options: dict[str, Any] = {}
        self._serving = False
        self._preview: Preview | None = None
        self._site = Site()
        self._pages: dict[str, pages.Page] = {}
        self._logged: Sequence[Diagnostic] = ()
        self._theme_options: dict[str, object] = {}
        self._templates = CompiledTemplates()
        self._reads = Reads()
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
        config_file = Path(config.config_file_path or "mkdocs.yml").absolute()
        options = {**_free_path(files), **self._options}
        with Reads() as reads:
            preview = plan_preview(config_file, options, self._serving, self._preview)
        if "path" in options and "path" not in self._options and self._preview is None:
            log.info(f"The site has a page at skills/, so the skills are at {preview.folder}/")
        self._preview, self._reads = preview, reads
        self._site = make_site(
            preview.views,
            preview.problems,
            preview.paths,
            config.use_directory_urls,
            self._site,
            preview.index_only,
            preview.grants,
        )
        for file in [file for file in files if _is_unwanted(file, preview)]:
            files.remove(file)
        personal = screen_site(files, config, preview)
        collisions = list(self._add_files(files, config, preview.folder))
        if config.nav:
            config.nav = with_skills(config.nav, preview.folder, self._site.nav)
        self._report([*preview.diagnostics, *personal, *collisions], preview, config.strict)
        return files

    def on_env(self, env: Environment, /, **_: Any) -> Environment:
        if self._serving and env.bytecode_cache is None:
            env.bytecode_cache = self._templates
        return env

    def on_page_markdown(self, markdown: str, /, *, page: Page, **_: Any) -> str:
        if own := self._pages.get(page.file.src_uri):
            # Themes print titles as they are.
            page.meta["title"] = escape(own.title)
            # Material heeds this. MkDocs' own search keeps the title alone.
            page.meta.update({} if own.is_searched else {"search": {"exclude": True}})
        return markdown

    @event_priority(-100)
    def on_page_content(self, html: str, /, *, page: Page, **_: Any) -> str:
        """What search plugins index. The real page takes its place once they have read it."""
        if not (own := self._pages.get(page.file.src_uri)):
            return html
        page.toc = searchable_headings(own)
        return searchable_html(own)

    @event_priority(-100)
    def on_page_context(
        self, context: TemplateContext, /, *, page: Page, config: MkDocsConfig, **_: Any
    ) -> TemplateContext:
        if own := self._pages.get(page.file.src_uri):
            page.content, page.toc = own.html, table_of_contents(own)
            self._theme_options = stop_downloads(config.theme)
        return context

    def on_post_page(self, output: str, /, *, config: MkDocsConfig, **_: Any) -> str:
        config.theme.update(self._theme_options)
        self._theme_options = {}
        return with_working_dark_mode(output)

    def on_serve(self, server: LiveReloadServer, /, **_: Any) -> LiveReloadServer:
        self._poller = Poller(server, lambda: self._reads)
        if self._preview:
            log.info(f"The skills are at {server.url}{self._preview.folder}/")
        return server

    def on_shutdown(self) -> None:
        if self._poller:
            self._poller.stop()

    def _add_files(self, files: Files, config: MkDocsConfig, folder: str) -> Iterator[Diagnostic]:
        config.extra_css.append(_STYLE)
        config.extra_javascript.append(_SCRIPT)
        contents = {uri: (_ASSETS / Path(uri).name).read_bytes() for uri in (_STYLE, _SCRIPT)}
        contents |= {f"{folder}/{uri}": data for uri, data in self._site.downloads.items()}
        # The Markdown is empty, so neither Python-Markdown nor a macro plugin sees a skill's text.
        contents |= {f"{folder}/{uri}": b"" for uri in self._site.pages}
        in_nav = set() if config.nav else {f"{folder}/{uri}" for uri in self._site.nav}
        self._pages = {f"{folder}/{uri}": page for uri, page in self._site.pages.items()}
        taken = {file.dest_uri: file for file in files}
        for uri, content in contents.items():
            inclusion = InclusionLevel.INCLUDED if uri in in_nav else InclusionLevel.NOT_IN_NAV
            file = File.generated(config, uri, content=content, inclusion=inclusion)
            if (other := taken.get(file.dest_uri)) is None:
                files.append(file)
            elif (page := self._pages.pop(uri, None)) and not page.is_gone:
                message = f"this page has the address of a skill's page, {file.url}"
                hint = "Move it, or give the plugin another 'path'."
                yield error(
                    "preview.collision", message, Path(other.abs_src_path or uri), hint=hint
                )

    def _report(self, diagnostics: Sequence[Diagnostic], preview: Preview, strict: bool) -> None:
        for notice in preview.notices:
            log.info(notice)
        # `serve --clean` calls itself a build, so only the poller tells that a server is running.
        if self._serving or self._poller:
            new = [found for found in diagnostics if found not in self._logged]
            report_live(new, preview.paths.root, strict)
            self._logged = diagnostics
        else:
            report_build(diagnostics, preview.paths.root)


def _free_path(files: Files) -> dict[str, str]:
    """The option that makes way for a site's own page about its skills."""
    is_taken = any(file.dest_uri == "skills/index.html" for file in files)
    return {"path": "agent-skills"} if is_taken else {}


def _is_unwanted(file: File, preview: Preview) -> bool:
    path = Path(file.abs_src_path or file.src_uri)
    return is_overlay_name(path.name) or bool(preview.is_left_out and preview.is_left_out(path))
