"""Tell what a user cannot see in the table of an install or an update.

That is what the new skills need and lack, and what a source has gained.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.diagnostics import Diagnostic, note, some_of, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.hosts import unfilled_variables
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import digest, searchable
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.source import Wanted

_OFFERED = ".sources/offered.json"
_OFFERED_FORMAT = 1
_TAGS = "refs/tags/"
_VERSION_TAG = re.compile(r"(.*?)(\d{1,18}(?:[.-]\d{1,18})*)([.-]?(?:a|b|rc|pre|dev)[\w.-]*)?")
"""A tag's prefix, its numbers, and the mark of a pre-release."""


def unmet_need_warnings(skills: Sequence[Wanted]) -> Iterator[Diagnostic]:
    """Warn of the siblings and the variables that these skills use, and that their agent lacks."""
    coming = {each.folder for each in skills}
    siblings: dict[str, list[str]] = {}
    variables: dict[str, dict[str, list[str]]] = {}
    for each in skills:
        for name in each.release.needs:
            folder = each.destination.path / name
            if folder not in coming and not reader.is_file(folder / SKILL_FILE):
                siblings.setdefault(name, []).append(each.entry.name)
        for host in each.destination.hosts:
            for path, file in each.release.files.items():
                # Claude Code fills in only a SKILL.md, so its other files lose nothing here.
                if path == SKILL_FILE or (host != CLAUDE and path.endswith(".md")):
                    for _, name in unfilled_variables(searchable(file.data), host):
                        variables.setdefault(host, {}).setdefault(name, []).append(each.entry.name)
    if siblings:
        users = _users(siblings.values())
        message = f"{users} may need these skills, which are not installed: {some_of(siblings)}"
        hint = "To install those skills too, add their names to the command."
        yield warning("install.sibling", message, hint=hint)
    for host, uses in variables.items():
        who = (
            "outside a plugin, no agent fills in" if host == CLAUDE else f"{host} might not fill in"
        )
        message = f"{who} {some_of(uses)}, used by {_users(uses.values())}"
        hint = "Use 'skill-overlay edit NAME' to replace the variable with its value."
        yield warning("host.variable", message, hint=hint)


class News(NamedTuple):
    """What a locked skill's source has gained, and `update` does not take."""

    new_skills: list[str]
    """The skills that the source did not have at the last update, or at the first install."""
    newer_release: str | None


def find_news(skills: Sequence[Wanted], places: Places, repositories: Repositories) -> list[News]:
    """Return the news of each skill's source, in the same order."""
    known, found = _read_offered(places), []
    locked: dict[str, set[str]] = {}
    for lock in {each.lock.file: each.lock for each in skills}.values():
        for entry in lock.entries:
            locked.setdefault(entry.source, set()).add(entry.name_in_source.rpartition(":")[2])
    for each in skills:
        seen = (known.get(_key_of(each), ()), locked.get(each.entry.source, ()))
        new_skills = sorted(each.release.siblings.difference(*seen))
        found.append(News(new_skills, _newer_release(each, repositories)))
    return found


def news_notes(skills: Sequence[Wanted], news: Sequence[News]) -> Iterator[Diagnostic]:
    """Yield a note for each source with new skills, and for each with a newer release."""
    gained: dict[str, set[str]] = {}
    behind: dict[tuple[str, str, str], set[str]] = {}
    for skill, (new_skills, newest) in zip(skills, news, strict=True):
        entry = skill.entry
        if new_skills:
            gained.setdefault(entry.origin, set()).update(new_skills)
        if newest:
            behind.setdefault((entry.source, entry.ref, newest), set()).add(entry.name)
    for source, names in gained.items():
        message = f"{source} has new skills: {some_of(names)}"
        yield note("update.available", message, hint="To get one, run 'install SOURCE NAME'.")
    for (source, tag, newest), names in behind.items():
        message = f"{source} has a newer release, {newest}, than your {tag}"
        command = shlex.join(["skill-overlay", "update", *sorted(names), "--to", newest])
        yield note("update.available", message, hint=f"To upgrade, run: {command}")


def remember_offered(skills: Sequence[Wanted], places: Places, is_update: bool) -> list[Change]:
    """Return the change, if any, that records which skills these skills' sources have.

    An install names no new skills, so it records only a source that is not known yet.
    """
    before = _read_offered(places)
    after = dict(before)
    for key, names in {(_key_of(each), each.release.siblings) for each in skills}:
        if names and (is_update or key not in before):
            after[key] = sorted(names.union(after.get(key, ())))
    if after == before:
        return []
    text = json.dumps({"version": _OFFERED_FORMAT, "sources": after}, indent=1, sort_keys=True)
    return [Change.to(places.home.store / _OFFERED, f"{text}\n".encode())]


def _newer_release(skill: Wanted, repositories: Repositories) -> str | None:
    """Return the highest release above the skill's tag, among the tags with the same prefix."""
    entry, tag = skill.entry, skill.entry.ref.removeprefix(_TAGS)
    own = _VERSION_TAG.fullmatch(tag)
    if not (own and entry.commit and skill.release.files) or entry.commit.startswith(tag):
        return None
    # For a skill that could be read, the server has sent its refs already.
    refs = repositories.refs(skill.lock.address_of(entry))
    tags = (
        _VERSION_TAG.fullmatch(ref.removeprefix(_TAGS)) for ref in refs if ref.startswith(_TAGS)
    )
    releases = [own, *(each for each in tags if each and each[1] == own[1] and not each[3])]
    newest = max(releases, key=lambda m: (list(map(int, re.split("[.-]", m[2]))), not m[3]))
    return newest[0] if newest is not own and f"{_TAGS}{tag}" in refs else None


def _users(groups: Iterable[Collection[str]]) -> str:
    return some_of({name for group in groups for name in group}, 5)


def _key_of(skill: Wanted) -> str:
    """Return the key of the skill's lock and source in the record of offered skills."""
    return digest(ascii((str(skill.lock.workspace), skill.entry.origin)).encode())[:16]


def _read_offered(places: Places) -> dict[str, list[str]]:
    path = places.home.store / _OFFERED
    known = reader.parse_stored(
        reader.bytes_or_empty(path),
        path,
        _OFFERED_FORMAT,
        lambda document: {key: list(map(str, names)) for key, names in document["sources"].items()},
    )
    return known or {}
