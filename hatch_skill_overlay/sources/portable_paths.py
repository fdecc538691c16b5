"""Which names a skill and its files may have. A team's systems differ, so all rules hold on all."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.document.names import is_overlay_name
from hatch_skill_overlay.records.installers import record_paths

_UNSAFE = re.compile(r"[\\:\x00-\x1f\x7f\ud800-\udfff]")
_LONGEST_PART = 255
_LITTER = frozenset({".git", ".ds_store", "__macosx", "__pycache__"})
_RECORDS = frozenset(path.as_posix() for path in record_paths(Path()))


def is_safe(name: str) -> bool:
    """Whether the path names one file below its folder. Windows drops a final dot or space."""
    return not _UNSAFE.search(name) and all(
        part.rstrip(". ") and len(part.encode()) <= _LONGEST_PART for part in name.split("/")
    )


def folded(name: str) -> str:
    """Equal for two paths that some file system takes for one."""
    parts = unicodedata.normalize("NFC", name).casefold().split("/")
    return "/".join(part.rstrip(". ") for part in parts)


def folders_above(name: str) -> list[str]:
    return [name[:index] for index, letter in enumerate(name) if letter == "/"]


def is_upstreams(name: str) -> bool:
    """No source may bring or remove an overlay, an installer's record or a repository."""
    parts = folded(name).split("/")
    return not (
        is_overlay_name(parts[-1])
        or folded(name) in _RECORDS
        or name.endswith(TEMPORARY_SUFFIX)
        or _LITTER.intersection(parts)
    )


def check_name(name: str, source: Path | None) -> Iterator[Diagnostic]:
    if not is_safe(name) or "/" in name or name.startswith(".") or name.endswith((".", " ")):
        hint = "Rename the skill's folder to lower-case letters, digits and hyphens."
        yield error("install.unsafe", f"{name!r} cannot name a skill's folder", source, hint=hint)


def odd_paths(names: Iterable[str], source: Path | None) -> Iterator[tuple[str, Diagnostic]]:
    """Each path that some system cannot hold beside those before it, with the reason."""
    seen: dict[str, str] = {}
    for name in names:
        if not is_safe(name):
            yield name, unsafe(name, "is no plain path inside the skill's folder", source)
            continue
        for path in (*(f"{folder}/" for folder in folders_above(name)), name):
            other = seen.setdefault(folded(path.removesuffix("/")), path)
            if other != path:
                yield name, unsafe(name, f"and {other!r} are one path on some systems", source)
                break


def unsafe(name: str, reason: str, source: Path | None) -> Diagnostic:
    hint = "Rename or remove it in the source, or ask the skill's author to."
    return error("install.unsafe", f"{name!r} {reason}", source, hint=hint)
