"""Keep personal text and installed skills out of a built site's own pages."""

from __future__ import annotations

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.mkdocs.preview import Preview
from hatch_skill_overlay.sources.personal.marks import SITE_MARK
from hatch_skill_overlay.sources.personal.tracked import tracked_warnings
from hatch_skill_overlay.sources.project.installed import installed_notes, installed_test

_MARK_TEXT = "This site holds personal text, so skill-overlay keeps it out of archives.\n"


def screen_site(files: Files, config: MkDocsConfig, preview: Preview) -> list[Diagnostic]:
    """Change `files` as the screen says, and mark a site that holds personal text even so."""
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
    if preview.holds_personal_text or found.holds_personal_text:
        files.append(File.generated(config, SITE_MARK, content=_MARK_TEXT))
        site = Path(config.site_dir)
        said += tracked_warnings([site / preview.folder / "index.html"], site)
    return list(project.settings.without_ignored(said))
