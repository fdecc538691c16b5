"""Tell an upgrade from a skill of the same name that comes from another source."""

from __future__ import annotations

import re
from pathlib import Path, PurePath

from hatch_skill_overlay.diagnostics import error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.installing.locks import address_of
from hatch_skill_overlay.installing.wanted import Wanted
from hatch_skill_overlay.records.installers import record_in
from hatch_skill_overlay.records.lockfile import LockEntry
from hatch_skill_overlay.sources.address import ARCHIVE_ENDING, SourceKind, package_key

_VERSION_IN_NAME = re.compile(
    r"(?:^v|[-_.]v?)\d[\w.+-]*$|-(main|master|[0-9a-f]{7,40})$| ?\(\d+\)$"
)
_COMMON_NAMES = frozenset({"skills", "agent-skills", "claude-skills", "my-skills"})
"""Too many projects have these for the name to tell one from another."""


def with_rival_judged(wanted: Wanted, force: bool) -> Wanted:
    """Refuse the skill if it would replace another source's; with `force`, say that it does."""
    record, old = record_in(wanted.folder), wanted.old
    if not (record and record.spares_overlay and record.source):
        return wanted
    # A pin says itself what it wraps, and dropping one has its own refusal.
    if any(each.endswith(f"/{WRAPPER_FILE}") for each in (record.source, wanted.release.source)):
        return wanted
    if _is_same_source(old, wanted) if old else _may_be_same_source(record.source, wanted):
        return wanted
    first = "/".join(filter(None, [old.source, old.commit and old.path])) if old else record.source
    message = f"'{wanted.entry.name}' was installed from {first}, and this is another source"
    if force:
        hint = "Your overlays and edits now go into this one."
        return wanted.remarked(warning("install.other-source", message, wanted.folder, hint=hint))
    hint = "'install --force' replaces it, and 'install --as NAME' puts this one beside it."
    return wanted.remarked(error("install.other-source", message, wanted.folder, hint=hint))


def is_from(entry: LockEntry, wanted: Wanted) -> bool:
    """Whether the source that has the wanted skill would have the entry's too, if it were there."""
    before, now = address_of(entry, wanted.lock), address_of(wanted.entry, wanted.lock)
    if before.kind is not now.kind:
        return False
    if now.kind is SourceKind.GIT:
        is_below = PurePath(before.path).is_relative_to(now.path)
        return before.repository == now.repository and is_below
    is_wheel = before.name.endswith(".whl") and now.name.endswith(".whl")
    return before.location == now.location or (is_wheel and entry.project == wanted.entry.project)


def _is_same_source(old: LockEntry, wanted: Wanted) -> bool:
    new = wanted.entry
    if old.digest == new.digest:
        return True
    (plugin, _, skill), (new_plugin, _, new_skill) = (
        (each.skill or each.name).rpartition(":") for each in (old, new)
    )
    if skill != new_skill or (plugin and new_plugin and plugin != new_plugin):
        return False
    before, now = address_of(old, wanted.lock), address_of(new, wanted.lock)
    if before.kind is now.kind is SourceKind.GIT:
        is_one = before.repository == now.repository
        return is_one and _nest(PurePath(before.path), PurePath(now.path))
    is_built = any(
        e.kind is SourceKind.PACKAGE or ARCHIVE_ENDING.search(e.name) for e in (before, now)
    )
    if old.project and new.project and (is_built or old.project not in _COMMON_NAMES):
        return old.project == new.project
    if before.is_local and now.is_local:
        if _nest(real_path(Path(before.location)), real_path(Path(now.location))):
            return True
        if before.name == now.name:
            return not reader.exists(before.location)  # It was moved.
    elif before.name == now.name and not (old.project or new.project):
        return False
    one, other = (
        {_without_version(a.name), e.project} - {""} for a, e in ((before, old), (now, new))
    )
    return _without_version(before.name) == _without_version(now.name) or bool(
        (one & other) - _COMMON_NAMES
    )


def _may_be_same_source(label: str, wanted: Wanted) -> bool:
    """For a skill that is in no lock, whose record has only the name of a folder or a file."""
    release = wanted.release
    folders = release.path.parts if release.path else ()
    names = {release.name, release.project, release.source, *folders}
    is_just_the_skill = _without_version(release.source) == package_key(release.name)
    return is_just_the_skill or _without_version(label) in map(_without_version, names - {""})


def _nest(one: PurePath, other: PurePath) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _without_version(name: str) -> str:
    """`kit` for `kit-1.2.zip`, `kit-main` and `kit (1).zip`: downloads of one thing."""
    return package_key(_VERSION_IN_NAME.sub("", ARCHIVE_ENDING.sub("", name)))
