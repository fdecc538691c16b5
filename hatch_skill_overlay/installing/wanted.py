"""A skill that is to be installed, with the entry that the lock then gets."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, digest, split_lines
from hatch_skill_overlay.installed.destination import Destination
from hatch_skill_overlay.installing.locks import path_text, source_text
from hatch_skill_overlay.installing.source import OpenSource
from hatch_skill_overlay.records.lockfile import Lock, LockEntry
from hatch_skill_overlay.sources.release import File, Release

_NOT_THERE = ("skill.unknown", "source.empty")


@dataclass(frozen=True)
class Wanted:
    release: Release
    """Prepared, and so perhaps with errors."""
    destination: Destination
    lock: Lock
    entry: LockEntry

    @property
    def old(self) -> LockEntry | None:
        return self.lock.find(self.entry.name, self.destination.host)

    @property
    def folder(self) -> Path:
        return self.destination.path / self.entry.name

    def labelled(self, label: str) -> Wanted:
        """The same under its id in a catalog, if it has one."""
        release = replace(self.release, source=label or self.release.source)
        return replace(self, release=release, entry=replace(self.entry, label=label))

    def remarked(self, *found: Diagnostic) -> Wanted:
        """The same with more to say. An error among that refuses the skill."""
        diagnostics = (*self.release.diagnostics, *found)
        return replace(self, release=replace(self.release, diagnostics=diagnostics))


@dataclass(frozen=True)
class SourceReading:
    """A source, as it is read for one destination."""

    source: OpenSource
    destination: Destination
    lock: Lock
    places: Places

    def wanted(self, releases: Sequence[Release], names: Collection[str] = ()) -> list[Wanted]:
        """These releases under their own names. `names` are those that the user typed."""
        ready = list(self.destination.prepare(releases))
        typed = {name.rpartition(":")[2]: name for name in names}
        return [self._wanted(e, typed.get(e.name, e.name)) for e in ready]

    def wanted_as(self, releases: Sequence[Release], skill: str, name: str) -> Wanted:
        """The skill that the source calls `skill`, to be installed as `name`."""
        renamed = [_renamed(each, name) for each in releases]
        return self._wanted(next(self.destination.prepare(renamed)), skill)

    def find(self, skills: Collection[str]) -> dict[str, list[Release]]:
        """The releases of each of these skills that the source still has."""
        try:
            releases = self.source.offer(self.destination, skills, self.places).releases
        except SkillOverlayError as problem:
            if any(each.id not in _NOT_THERE for each in problem.diagnostics):
                raise
            # Halving finds the few that are gone without a search of the source for each skill.
            ordered, middle = list(skills), len(skills) // 2
            return self.find(ordered[:middle]) | self.find(ordered[middle:]) if middle else {}
        found = {skill: [each for each in releases if _answers_to(each, skill)] for skill in skills}
        return {skill: own for skill, own in found.items() if own}

    def _wanted(self, release: Release, skill: str) -> Wanted:
        source, package = self.source, self.source.package
        is_personal_package = package and not self.lock.workspace
        entry = LockEntry(
            name=release.name,
            source=source_text(source.address, self.lock, self.places),
            path=(
                path_text(package.environment, self.lock, self.places)
                if package and is_personal_package
                else source.address.path
            ),
            skill="" if skill == release.name else skill,
            project=release.project,
            ref=source.address.ref,
            commit=source.commit,
            version=package.version if package else "",
            digest=digest_of(self._without_variables(release, skill).files),
            hosts=self.destination.hosts,
        )
        return Wanted(release, self.destination, self.lock, entry)

    def _without_variables(self, release: Release, skill: str) -> Release:
        """The release as it is for everybody. A lock holds whatever your overlays say."""
        if release.variables:
            # Some templates render only with the user's variables.
            with suppress(SkillOverlayError):
                plain = self.source.offer(self.destination, [skill], self.places, True).releases
                return next(self.destination.prepare([_renamed(plain[0], release.name)]))
        return release


def digest_of(files: Mapping[str, File]) -> str:
    """A digest of names and contents, which git's line-end conversion does not change."""

    def lines() -> Iterator[str]:
        for name, file in sorted(files.items()):
            data = file.data if b"\0" in file.data else file.data.replace(b"\r\n", b"\n")
            yield f"{digest(data)} {name}\n"

    return f"sha256:{digest(''.join(lines()).encode(errors='surrogateescape'))}"


def _answers_to(release: Release, skill: str) -> bool:
    return skill in (release.name, f"{release.plugin}:{release.name}")


def _renamed(release: Release, name: str) -> Release:
    """The release under this name, also in its frontmatter, by which some agents go."""
    if name == release.name or SKILL_FILE not in release.files:
        return release
    from hatch_skill_overlay.document.yaml_editor import with_value

    main = release.files[SKILL_FILE]
    lines = split_lines(decode(main.data, release.path))
    if stop := body_start(lines):
        block = with_value("".join(lines[: stop - 1]), release.path or Path(), ["name"], name)
        main = replace(main, data=(block + "".join(lines[stop - 1 :])).encode())
    return replace(release, name=name, files={**release.files, SKILL_FILE: main})
