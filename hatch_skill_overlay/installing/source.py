"""Open an address, of whatever kind, and read its skills for a destination."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import lies_in
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, digest, split_lines, text_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import File, Offer, Release
from hatch_skill_overlay.installing.address import (
    Address,
    Distribution,
    SourceKind,
    find_distribution,
)
from hatch_skill_overlay.installing.destination import Destination
from hatch_skill_overlay.installing.install import offer_for
from hatch_skill_overlay.installing.lockfile import (
    Lock,
    LockEntry,
    environments,
    path_text,
    source_text,
)
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.pins.search import as_wrapper_file
from hatch_skill_overlay.project.personal import Screen

_LFS_POINTER = b"version https://git-lfs."


@dataclass(frozen=True)
class OpenSource:
    """An address, with its files at hand."""

    address: Address
    root: Path
    """A folder, an archive, an `X.yaml`, or a repository's files in the cache."""
    commit: str = ""
    package: Distribution | None = None

    @property
    def path(self) -> Path:
        return self.root / self.address.path

    @property
    def wrapper(self) -> Path | None:
        return as_wrapper_file(self.path) if self.address.kind is SourceKind.PATH else None

    def below(self, folder: Path) -> OpenSource:
        """The source that is just this folder of it."""
        if not self.commit:
            return OpenSource(Address(SourceKind.PATH, str(folder)), folder)
        inner = "/".join(folder.relative_to(self.root).parts)
        return replace(self, address=replace(self.address, path=inner))

    def offer(
        self, destination: Destination, names: Collection[str], places: Places, plain: bool = False
    ) -> Offer:
        """The named skills, or all. With `plain`, templates get none of the user's variables."""
        if wrapper := self.wrapper:
            from hatch_skill_overlay.installing.bounded import bounded_release

            return Offer([bounded_release(wrapper, list(names), places)], ())
        require_folder(self)
        offer = offer_for(destination, self.package or self.path, names, places, plain)
        if destination.workspace and self.address.kind is SourceKind.PATH:
            return offer._replace(releases=_screened(offer.releases, places))
        if not self.commit:
            return offer
        releases = [replace(_with_lfs_noted(e), source=self.address.name) for e in offer.releases]
        return Offer(releases, (*offer.remarks, *self._submodules(releases)))

    def _submodules(self, releases: Sequence[Release]) -> Iterator[Diagnostic]:
        text = reader.bytes_in(self.root / ".gitmodules").decode(errors="replace")
        paths = re.findall(r"^\s*path\s*=\s*(.*\S)", text, re.MULTILINE)
        if inside := [each for each in paths if (self.root / each).is_relative_to(self.path)]:
            message = f"submodules are not fetched, so these are left out: {some_of(inside)}"
            hint = "If you need one, clone the repository with them and install from the folder."
            groups = {each.path.parents[1] for each in releases if each.path} - {self.root}
            is_among_skills = any(groups.intersection((self.root / e).parents) for e in inside)
            yield (
                warning("git.left-out", message, hint=hint)
                if is_among_skills
                else note("git.left-out", message, hint=hint)
            )


def open_source(
    address: Address,
    places: Places,
    repositories: Repositories,
    commit: str = "",
    environment: str = "",
) -> OpenSource:
    """The source at this commit, or else at the newest of its ref."""
    if address.kind is SourceKind.PATH:
        return OpenSource(address, Path(address.location))
    if address.kind is SourceKind.PACKAGE:
        package = find_distribution(address.location, environments(places, environment))
        return OpenSource(address, package.metadata, package=package)
    commit, root = repositories.files_of(address, commit or repositories.newest(address))
    return OpenSource(address, root, commit)


def require_folder(source: OpenSource) -> None:
    """Raise unless the repository has the folder that the address names."""
    path, address = source.path, source.address
    if address.path and not (
        reader.exists(path) and lies_in(real_path(path), real_path(source.root))
    ):
        message = f"{address.location} has no '{address.path}' at {source.commit[:7]}"
        hint = f"'skill-overlay install {address.location} --list' shows what it has."
        raise SkillOverlayError(error("source.empty", message, hint=hint))


def _screened(releases: Sequence[Release], places: Places) -> list[Release]:
    """Return the releases, each with an error for a file that personal text was pasted into."""
    files = {
        each.path if name == SKILL_FILE else each.path.parent / name: (each.path, file.data)
        for each in releases
        for name, file in each.files.items()
        if each.path
    }
    mains = {main for main, _ in files.values()}
    screen = Screen(
        places.project, True, mains, read=lambda p: text_in(files.get(p, (p, b""))[1]) or ""
    )
    errors: dict[Path | None, list[Diagnostic]] = {}
    for found in screen.judge(files, needed=files.keys()).diagnostics:
        if found.is_error and found.path:
            errors.setdefault(files[found.path][0], []).append(found)
    return [replace(e, diagnostics=(*e.diagnostics, *errors.get(e.path, ()))) for e in releases]


def _with_lfs_noted(release: Release) -> Release:
    pointers = [name for name, file in release.files.items() if file.data.startswith(_LFS_POINTER)]
    if not pointers:
        return release
    message = f"Git LFS is not run, so these hold only its pointer: {some_of(pointers)}"
    hint = "If you need them, clone the repository and install from the folder."
    found = warning("git.left-out", message, release.path, hint=hint)
    return replace(release, diagnostics=(*release.diagnostics, found))


# PART: A skill that is to be installed, with the entry that the lock then gets.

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
