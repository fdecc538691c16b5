"""Tell MkDocs' log what is wrong, at the level that makes a build pass or fail as it should."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.plugins import get_plugin_logger

from hatch_skill_overlay.diagnostics import Diagnostic, has_errors

log = get_plugin_logger("skill-overlay")


def report_build(diagnostics: Sequence[Diagnostic], root: Path) -> None:
    if has_errors(diagnostics):
        raise PluginError("\n".join(found.format(root) for found in diagnostics))
    for found in diagnostics:
        log.log(_level(found), found.format(root))


def report_live(diagnostics: Iterable[Diagnostic], root: Path, strict: bool) -> None:
    """Log the diagnostics of a running server.

    This never fails the rebuild, after which the server would hang every request.
    """
    for found in diagnostics:
        log.log(logging.INFO if strict else _level(found), found.format(root))


def _level(found: Diagnostic) -> int:
    # Advice says how a valid skill could be better, which is no reason to hold back a site.
    if found.severity == "note" or found.id.startswith("advice."):
        return logging.INFO
    return logging.ERROR if found.is_error else logging.WARNING
