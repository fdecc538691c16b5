"""Keep personal text and installed skills out of a built site's own pages."""

from __future__ import annotations

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import Files, InclusionLevel

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.mkdocs.preview import Preview
from hatch_skill_overlay.sources.project.installed import installed_notes, installed_test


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
