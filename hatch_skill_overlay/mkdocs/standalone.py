"""Serve the preview for a folder that has no site of its own."""

from __future__ import annotations

import errno
import json
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from mkdocs.commands.serve import serve

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.mkdocs.plugin import STARTED_IN
from hatch_skill_overlay.mkdocs.reload import log

_HOST = "127.0.0.1"
_THEME = {
    "name": "mkdocs",
    "color_mode": "auto",
    "user_color_mode_toggle": True,
    "highlightjs": False,
}


def serve_preview(folder: Path, port: int, installed: bool, say: Callable[[str], None]) -> None:
    """Serve the skills that are seen from `folder` on loopback, until Ctrl+C."""
    address = f"{_HOST}:{port}"
    logger, handler = logging.getLogger("mkdocs"), _Messages(say, f"http://{address}/")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    settings = {
        "site_name": "skill-overlay",
        "theme": _THEME,
        "plugins": ["search", {"skill-overlay": {"installed": installed}}],
        "extra": {STARTED_IN: os.fsencode(folder).hex()},
    }
    try:
        with tempfile.TemporaryDirectory(prefix="skill-overlay-") as scratch:
            Path(scratch, "docs").mkdir()
            config_file = Path(scratch, "mkdocs.yml")
            config_file.write_text(json.dumps(settings), encoding="ascii")
            serve(str(config_file), dev_addr=address)
    except OSError as problem:
        if problem.filename or problem.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        message = f"cannot serve on port {port}: {problem.strerror}"
        hint = f"Choose another, such as: --port {port + 1 if 1024 <= port < 65535 else 8000}"
        raise SkillOverlayError(error("preview.port", message, hint=hint)) from None
    finally:
        logger.removeHandler(handler)


class _Messages(logging.Handler):
    """Passes on the skills' problems and MkDocs' errors. The rest is about a site of our own."""

    def __init__(self, say: Callable[[str], None], url: str) -> None:
        super().__init__()
        self._say, self._url = say, url

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if record.name == log.logger.name:
            self._say(text.removeprefix(f"{log.prefix}: "))
        elif record.levelno >= logging.ERROR:
            self._say(text)
        elif "Serving on" in text:
            self._say(f"Serving on {self._url} (stop with Ctrl+C)")
