"""Personal text that our own marks give away, whoever wrote it."""

from __future__ import annotations

from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.records.store import SEEN_FOLDER

SITE_MARK = "skill-overlay-personal.txt"
"""Lies in a site that a release before 0.3.0 built with personal text."""

_BEGIN = comments.begin(Layer.PERSONAL)
_BOXES = tuple(f'<section class="so-layer so-{kind}" id=' for kind in ("personal", "overridden"))


def without_personal_blocks(text: str, name: str) -> str:
    """The text of the file `name` without what our comments enclose. Quoted ones do not count."""
    is_marked = text.startswith(_BEGIN) or f"\n{_BEGIN}" in text or f"\r{_BEGIN}" in text
    # In Python they can only be part of a string.
    return without_layer(text, Layer.PERSONAL) if is_marked and not name.endswith(".py") else text


def cut_warning(path: Path) -> Diagnostic:
    message = "the personal text that was built into this file is left out"
    hint = "Delete it here, with the 'begin personal' and 'end personal' comments around it."
    return warning("publish.personal", message, path, hint=hint)


def is_personal_page(text: str, name: str) -> bool:
    """Whether this is a page of the preview that shows personal text."""
    return name.endswith((".html", ".htm")) and any(box in text for box in _BOXES)


def is_personal_folder(folder: Path) -> bool:
    """Whether this is a site or a skill with personal changes, or a part of a store."""
    has_texts = (reader.is_dir(folder / name) for name in ("_edits", "_copies"))
    is_store = reader.is_file(folder / "ledger.md") and any(has_texts)
    is_store |= folder.name == SEEN_FOLDER and any(reader.glob(folder, "*.json"))
    return is_store or reader.is_file(folder / SITE_MARK) or _holds_marked_skill(folder)


def marked_error(path: Path | None) -> Diagnostic:
    message = "this has personal changes that cannot be cut out, and other people would get it"
    hint = "Start from the skill's own source, or from a build with '--overlays workspace'."
    return error("publish.personal", message, path, hint=hint)


def _holds_marked_skill(folder: Path) -> bool:
    data = reader.bytes_in(folder / SKILL_FILE) if reader.is_file(folder / SKILL_FILE) else b""
    return comments.has_personal_mark(decode(data, errors="replace"))
