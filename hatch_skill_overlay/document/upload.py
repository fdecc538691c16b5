"""The rules by which claude.ai and the Skills API reject a zip."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping

from hatch_skill_overlay.diagnostics import Diagnostic, some_of, warning
from hatch_skill_overlay.document.frontmatter import Frontmatter

UPLOAD = "upload"
"""The host that gets only these keys."""
UPLOAD_KEYS = ("name", "description", "license", "allowed-tools", "compatibility", "metadata")
_RESERVED_WORDS = ("claude", "anthropic")
_MOST_BYTES = 30_000_000
_MOST_FILES = 200


def check_upload(frontmatter: Frontmatter, sizes: Mapping[str, int]) -> Iterator[Diagnostic]:
    """Warn of each rule that an upload would break.

    `sizes` has each of the skill's files, by its path.
    """
    for rule, key, hint in (*_broken_by_keys(frontmatter), *_broken_by_files(sizes)):
        message = f"an upload would be rejected: {rule}"
        yield warning("upload.rejected", message, None, frontmatter.key_lines.get(key), hint)


def _broken_by_keys(frontmatter: Frontmatter) -> Iterator[tuple[str, str, str]]:
    name, description = frontmatter.text("name") or "", frontmatter.text("description") or ""
    if others := [key for key in frontmatter.values if key not in UPLOAD_KEYS]:
        rule = f"the frontmatter may not have {some_of(others)}"
        yield (
            rule,
            others[0],
            f"The host '{UPLOAD}' keeps only those that it takes: {', '.join(UPLOAD_KEYS)}.",
        )
    if not name.isascii():
        yield "the name must be ASCII", "name", "Use only a to z, digits and hyphens."
    for word in (each for each in _RESERVED_WORDS if each in name.lower()):
        yield f"the name may not hold the reserved word '{word}'", "name", "Rename the skill."
    if "<" in description or ">" in description:
        rule = "the description may not hold an angle bracket, < or >"
        yield rule, "description", "Say it in words."


def _broken_by_files(sizes: Mapping[str, int]) -> Iterator[tuple[str, str, str]]:
    fewer = "Leave files out with the 'exclude' setting."
    if (size := sum(sizes.values())) >= _MOST_BYTES:
        yield f"it unpacks to {size:,} bytes, and must stay under 30 MB", "", fewer
    if len(sizes) > _MOST_FILES:
        yield f"it has {len(sizes):,} files, and claude.ai takes {_MOST_FILES}", "", fewer
    inner = [n for n in sizes if "/" in n and posixpath.basename(n).lower() == "skill.md"]
    if inner:
        rule = f"claude.ai takes exactly one SKILL.md, and there is also {some_of(inner, 3)}"
        yield rule, "", f"Rename the others. Or: {fewer}"
    if zips := [name for name in sizes if name.lower().endswith(".zip")]:
        yield f"claude.ai takes no zip inside the zip: {some_of(zips, 3)}", "", fewer
