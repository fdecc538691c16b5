"""Which names a skill and its files may have. A team's systems differ, so all rules hold on all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.disk.paths import folded, folders_above, is_safe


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
