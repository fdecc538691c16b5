"""A skill in memory, as its source offers it, and what makes one fit to install."""

from __future__ import annotations

import codecs
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.context.agents import BY_HOST, host_named
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors
from hatch_skill_overlay.document.codex_policy import (
    MANUAL_KEY,
    POLICY_FILE,
    is_manual,
    with_policy,
)
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.frontmatter import text_at, version_in
from hatch_skill_overlay.document.names import SKILL_FILE, is_valid_name
from hatch_skill_overlay.document.text import (
    decode,
    digest,
    is_utf8_data,
)
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.installers import is_upstreams
from hatch_skill_overlay.records.receipt import Receipt
from hatch_skill_overlay.sources.portable_paths import check_name, odd_paths
from hatch_skill_overlay.sources.project.outputs import as_left_out


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = 0o644

    @property
    def is_executable(self) -> bool:
        return bool(self.mode & 0o100)


@dataclass(frozen=True)
class Release:
    name: str
    files: Mapping[str, File]
    """By their paths from the skill's folder, with forward slashes."""
    version: str | None
    source: str
    """A label. It gets committed with the skill, so it is no local path."""
    path: Path | None = None
    """Where its `SKILL.md` came from, for diagnostics."""
    diagnostics: tuple[Diagnostic, ...] = ()
    plugin: str | None = None
    is_checked: bool = False
    """Whether `diagnostics` already speaks of its `SKILL.md`, by the lines of a template."""
    variables: str = ""
    """The digest of the installing user's variables, if it was rendered with any."""
    project: str = ""
    """The name of the project that made it, if it has one, as packages spell it."""
    is_prepared: bool = False


class Offer(NamedTuple):
    releases: list[Release]
    remarks: tuple[Diagnostic, ...]
    """What there is to say of the source as a whole."""


def prepare(
    releases: Sequence[Release], host: str = "claude", sharing: Sequence[str] = ()
) -> Iterator[Release]:
    """Each release as it goes to disk, with a version; or else with errors.

    It gets what the hosts that are `sharing` its folder need as well.
    """
    # A repository may keep the same skill in several places.
    releases = [
        release
        for index, release in enumerate(releases)
        if not any(
            (each.name, each.files) == (release.name, release.files) for each in releases[:index]
        )
    ]
    uses = Counter(release.name.casefold() for release in releases)
    for release in releases:
        try:
            is_done = release.is_prepared or has_errors(release.diagnostics)
            ready = release if is_done else _prepare(release, host, sharing)
        except SkillOverlayError as problem:
            ready = replace(release, diagnostics=(*release.diagnostics, *problem.diagnostics))
        if uses[release.name.casefold()] > 1:
            message = f"the source has more than one skill called '{release.name}'"
            hint = "Install from the folder of the one that you want."
            if release.plugin:
                hint = f"To install this one, name it: {release.plugin}:{release.name}"
            found = error("name.duplicate", message, release.path, hint=hint)
            ready = replace(ready, diagnostics=(*ready.diagnostics, found))
        yield ready


def own_name(data: bytes, fallback: str) -> str:
    """The name of a skill that is the whole source, whose folder may be called anything."""
    name = text_at(decode(data, errors="replace"), "name")
    return name if name and is_valid_name(name) else fallback


def names_to_type(releases: Sequence[Release]) -> list[str]:
    """Each one's name, after its plugin's where that is needed to tell it from another."""
    uses = Counter(release.name for release in releases)
    return [f"{e.plugin}:{e.name}" if e.plugin and uses[e.name] > 1 else e.name for e in releases]


def description_of(release: Release) -> str:
    main = release.files.get(SKILL_FILE)
    return text_at(decode(main.data, errors="replace"), "description") or "" if main else ""


def _prepare(release: Release, host: str, sharing: Sequence[str]) -> Release:
    files = {name: file for name, file in release.files.items() if is_upstreams(name)}
    if problems := list(check_name(release.name, release.path)):
        raise SkillOverlayError(*problems)
    odd = dict(odd_paths(sorted(files, key=lambda name: name != SKILL_FILE), release.path))
    files = {name: file for name, file in files.items() if name not in odd}
    release = replace(release, diagnostics=(*release.diagnostics, *map(as_left_out, odd.values())))
    if SKILL_FILE not in files:
        message, hint = f"'{release.name}' has no {SKILL_FILE}", "Every skill needs one."
        raise SkillOverlayError(error("source.empty", message, release.path, hint=hint))
    main = files.pop(SKILL_FILE)
    original = decode(main.data, release.path)
    text, warnings = _finished_text(original, release, host)
    agents = [BY_HOST[each] for each in (host, *sharing) if each in BY_HOST]
    drops_mark = main.data.startswith(codecs.BOM_UTF8) and any(
        Flaw.BYTE_ORDER_MARK in each.drops for each in agents
    )
    if any(each.needs_policy for each in agents) and is_manual(
        {MANUAL_KEY: text_at(text, MANUAL_KEY)}
    ):
        old = files.get(POLICY_FILE, File(b""))
        policy, faults = with_policy(old.data, (release.path or Path()).parent / POLICY_FILE)
        files[POLICY_FILE], warnings = replace(old, data=policy), [*warnings, *faults]
    if text != original or drops_mark or not is_utf8_data(main.data):
        main = replace(main, data=text.encode())
    # It comes last, so that an agent sees a new skill only once it is whole.
    files = {**dict(sorted(files.items())), SKILL_FILE: main}
    version = release.version or version_in(text) or _digest_of_all(files)
    found = (*release.diagnostics, *warnings)
    return replace(release, files=files, version=version, diagnostics=found, is_prepared=True)


def _finished_text(original: str, release: Release, host: str) -> tuple[str, list[Diagnostic]]:
    """The text with its slot and with nobody's personal text, stamp or pointer; and warnings."""
    composed = compose(Base(original), Layers())
    found = [*composed.check(release.name, host_named(host)), *composed.merged.diagnostics]
    found = [replace(each, path=release.path) for each in found]
    if errors := [each for each in found if each.is_error]:
        raise SkillOverlayError(*errors)
    # Advice is for the author.
    warnings = [each for each in found if not (release.is_checked or each.id.startswith("advice."))]
    return without_our_marks(composed.merged.text), warnings


def _digest_of_all(files: Mapping[str, File]) -> str:
    listing = "".join(f"{digest(file.data)} {name}\n" for name, file in files.items())
    return digest(listing.encode())[:12]


def receipt_for(release: Release) -> Receipt:
    digests = {name: digest(file.data) for name, file in sorted(release.files.items())}
    return Receipt(release.source, release.version or "", digests, variables=release.variables)
