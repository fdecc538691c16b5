"""Recognise a personal overlay that came into a workspace with a copy of its skill's folder."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.names import OWN_FILES, SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.text import decode, to_lf
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.slot import blocks_of


def is_marked_as_personal(overlay: Overlay) -> bool:
    """Whether the skill beside the overlay has its text built in, and as personal text only."""
    files = filter(reader.is_file, map(overlay.path.with_name, (SKILL_FILE, SKILL_TEMPLATE)))
    skill = b"".join(map(reader.bytes_in, files))
    if comments.begin(Layer.PERSONAL).encode() not in skill:
        return False
    text = to_lf(decode(skill, errors="replace"))
    personal, teams = (blocks_of(text, layer) for layer in (Layer.PERSONAL, Layer.WORKSPACE))
    texts = (f"\n{each.text}\n" for each in overlay.sections if each.has_own_text)
    return any(each in personal and each not in teams for each in texts)


def is_copy_of_any(path: Path, personal: Iterable[Path]) -> bool:
    """Whether the overlay equals one of these, and each of the two lies in a finished skill."""

    def content(overlay: Path) -> list[bytes]:
        is_in_skill = reader.is_file(overlay.with_name(SKILL_FILE))
        if not is_in_skill or reader.exists(overlay.with_name(SKILL_TEMPLATE)):
            return []
        # Its text tells it, and its files only where it has none.
        text, files = (
            reader.bytes_in(overlay).strip(),
            reader.everything_below(overlay.with_name(OWN_FILES)),
        )
        return [text] if text else [reader.bytes_in(each) for each in files if reader.is_file(each)]

    own, others = (
        content(path),
        (p for p in personal if reader.real_path(p) != reader.real_path(path)),
    )
    return bool(own) and own in map(content, others)
