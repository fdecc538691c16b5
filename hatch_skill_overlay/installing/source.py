"""Open a source of any kind, and pair each of its skills with the entry that the lock gets."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.packages import Package
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    MissingSkillsError,
    SkillOverlayError,
    error,
    note,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import lies_in
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, digest, read_searchable, text_or_none
from hatch_skill_overlay.document.yaml_editor import with_frontmatter_value
from hatch_skill_overlay.installed.for_others import without_personal_layers
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import File, Offer, Release, distinct
from hatch_skill_overlay.installing.address import Address, SourceKind
from hatch_skill_overlay.installing.destination import Destination
from hatch_skill_overlay.installing.lockfile import Lock, LockEntry, lock_source_text, portable_path
from hatch_skill_overlay.installing.packages import find_package
from hatch_skill_overlay.installing.read import LocalReader
from hatch_skill_overlay.installing.repositories import (
    NoRepositoryError,
    Repositories,
    is_full_commit,
)
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import as_wrapper_file
from hatch_skill_overlay.project.personal import Screen

if TYPE_CHECKING:
    from hatch_skill_overlay.installing.sites import SiteIndex

_LFS_POINTER = b"version https://git-lfs."


@dataclass(frozen=True)
class Wanted:
    """A version of a skill that a command wants in one destination."""

    release: Release
    """The files, ready for the disk. There are none if the source was not or could not be read."""
    destination: Destination
    lock: Lock
    """The lock as it was when the command began."""
    entry: LockEntry
    """The entry that the lock gets once the skill is installed."""

    @property
    def old_entry(self) -> LockEntry | None:
        """The entry that the lock had for this skill when the command began, if any."""
        return self.lock.find(self.entry.name, self.destination.host)

    @property
    def folder(self) -> Path:
        return self.destination.path / self.entry.name

    @property
    def is_lockable(self) -> bool:
        """Whether the skill's source and name can be written into a lock."""
        entry = self.entry
        return bool(entry.source) and f"{entry.source}{entry.path}{entry.name}".isprintable()

    def labelled(self, label: str) -> Wanted:
        """Return a copy that goes by its id in a catalog, unless `label` is empty."""
        release = replace(self.release, source=label or self.release.source)
        return replace(self, release=release, entry=replace(self.entry, label=label))

    def with_remarks(self, *found: Diagnostic) -> Wanted:
        """Return a copy with more diagnostics. An error among them refuses the skill."""
        return replace(self, release=self.release.with_diagnostics(found))


@dataclass(frozen=True)
class OpenSource:
    """A source whose files are on this machine."""

    address: Address
    root: Path
    """A folder, an archive, an `X.yaml`, or a repository's or a site's place in the cache."""
    commit: str = ""
    package: Package | None = None
    site: SiteIndex | None = None
    """A site, whose skills are downloaded once they are asked for."""

    @classmethod
    def at(cls, path: Path) -> OpenSource:
        """Return the source for a local path."""
        return cls(Address(SourceKind.PATH, str(path)), path)

    @property
    def path(self) -> Path:
        return self.root / self.address.path

    @property
    def wrapper(self) -> Path | None:
        """The `X.yaml`, if that is the source."""
        return as_wrapper_file(self.path) if self.address.kind is SourceKind.PATH else None

    def below(self, folder: Path) -> OpenSource:
        """Return the source that is just one folder of this source."""
        if not self.commit:
            return OpenSource.at(folder)
        inner = "/".join(folder.relative_to(self.root).parts)
        return replace(self, address=replace(self.address, path=inner))

    def offer(
        self, destination: Destination, names: Collection[str], places: Places, plain: bool = False
    ) -> Offer:
        """Read the named skills, or all. With `plain`, templates get no variables of the user's."""
        if wrapper := self.wrapper:
            from hatch_skill_overlay.installing.bounded import require_installable

            return Offer([require_installable(wrapper, names, places).release()], ())
        require_folder(self)
        scope = Layer.WORKSPACE if destination.workspace else Layer.PERSONAL
        lookup = places.lookup_for(destination.workspace)
        local = LocalReader(names, destination.host, lookup, frozenset(() if plain else [scope]))
        if self.site:
            named, remarks = self.site.read(local)
            return Offer([_renamed(each, name) for name, each in named.items()], remarks)
        releases, remarks = self._read_for_each_host(local, destination)
        if destination.workspace:
            releases = [_as_upstream_wrote_it(each, places) for each in releases]
        if self.commit:
            releases = [replace(_with_lfs_warning(e), source=self.address.name) for e in releases]
        elif destination.workspace and not self.package:
            releases = _with_personal_text_errors(releases, places)
        return Offer(releases, (*remarks, *self._submodule_notes()))

    def _read_for_each_host(self, local: LocalReader, destination: Destination) -> Offer:
        """Return the first host's skills, with warnings where another host needs other files."""
        try:
            releases, remarks = local.offer(self.package or self.path)
        except MissingSkillsError as problem:
            raise MissingSkillsError(*problem.diagnostics, *self._submodule_notes()) from None
        for host in destination.hosts[1:]:
            ideal = releases
            if any(release.is_checked for release in ideal):  # Only templates differ by host.
                ideal = []
                with suppress(SkillOverlayError):
                    ideal = replace(local, host=host).offer(self.package or self.path).releases
            releases = [
                each.with_diagnostics(destination.sharing_warnings(each, host, ideal))
                for each in releases
            ]
        return Offer(releases, remarks)

    def _submodule_notes(self) -> Iterator[Diagnostic]:
        """Name the submodules in a fetched commit's folder."""
        text = read_searchable(self.root / ".gitmodules") if self.commit else ""
        paths = re.findall(r"^\s*path\s*=\s*(.*\S)", text, re.MULTILINE)
        if inside := [each for each in paths if (self.root / each).is_relative_to(self.path)]:
            message = (
                "the tool does not fetch git submodules, "
                f"so these folders are skipped: {some_of(inside)}"
            )
            hint = "If you need them, run 'git clone --recursive' and install from the clone."
            yield note("git.left-out", message, hint=hint)


@dataclass(frozen=True)
class SourceForDestination:
    """Reads one source for one destination and its lock."""

    source: OpenSource
    destination: Destination
    lock: Lock
    places: Places

    def wanted(self, releases: Sequence[Release], names: Collection[str] = ()) -> list[Wanted]:
        """Prepare each release for the destination, and pair it with its lock entry."""
        typed = {name.rpartition(":")[2]: name for name in names}
        prepared = distinct(map(self.destination.prepare, releases))
        return [self._with_lock_entry(each, typed.get(each.name, each.name)) for each in prepared]

    def wanted_as(self, releases: Sequence[Release], skill: str, name: str) -> Wanted:
        """Prepare the source's `skill` to be installed as `name`, with its lock entry."""
        prepared = distinct(self.destination.prepare(_renamed(each, name)) for each in releases)
        return self._with_lock_entry(next(prepared), skill)

    def find(self, skills: Collection[str]) -> dict[str, list[Release]]:
        """Return the releases of each of these skills that the source still has."""
        try:
            releases = self.source.offer(self.destination, skills, self.places).releases
        except MissingSkillsError:
            # Halving finds the few that are gone without a search of the source for each skill.
            ordered, middle = list(skills), len(skills) // 2
            return self.find(ordered[:middle]) | self.find(ordered[middle:]) if middle else {}
        found: dict[str, list[Release]] = {}
        for release in releases:
            for name in (release.name, f"{release.plugin}:{release.name}"):
                found.setdefault(name, []).append(release)
        return found

    def _with_lock_entry(self, release: Release, skill: str) -> Wanted:
        address, package = self.source.address, self.source.package
        path = address.path
        if package and not self.lock.workspace:
            path = portable_path(package.environment, self.lock, self.places)
        entry = LockEntry(
            name=release.name,
            source=lock_source_text(address, self.lock, self.places),
            path=path,
            skill="" if skill == release.name else skill,
            project=release.project,
            ref=address.ref,
            commit=self.source.commit,
            version=package.version if package else "",
            digest=lock_digest(self._without_variables(release, skill).files),
            hosts=self.destination.hosts,
        )
        wanted = Wanted(release, self.destination, self.lock, entry)
        if wanted.is_lockable:
            return wanted
        message = "this source's path cannot be saved in the lock file, so 'update' will skip it"
        hint = "Move the source to the workspace's drive, and to a path without special characters."
        return wanted.with_remarks(warning("lock.left-out", message, release.path, hint=hint))

    def _without_variables(self, release: Release, skill: str) -> Release:
        """Return the release as everybody gets it, so that a lock holds with anybody's overlays."""
        if release.variables:
            # Some templates render only with the user's variables.
            with suppress(SkillOverlayError):
                plain = self.source.offer(self.destination, [skill], self.places, plain=True)
                return self.destination.prepare(_renamed(plain.releases[0], release.name))
        return release


def open_source(
    address: Address, places: Places, repositories: Repositories, commit: str = ""
) -> OpenSource:
    """Open the source. A repository is opened at `commit`, or else at the newest of its ref."""
    if address.kind is SourceKind.PATH:
        return OpenSource(address, Path(address.location))
    if address.kind is SourceKind.PACKAGE:
        package = find_package(address, places)
        return OpenSource(address, package.dist_info, package=package)
    if address.kind is SourceKind.SITE:
        return _open_site(address, repositories)
    is_ambiguous = address.is_page or address.skill or "/" in address.ref
    try:
        if is_ambiguous and not (commit or is_full_commit(address.ref)):
            address = address.settled(repositories.refs(address))
        commit = commit or repositories.newest_commit(address)
    except NoRepositoryError as problem:
        if not address.may_be_site:
            raise
        return _open_site(address, repositories, problem.diagnostics)
    commit, root = repositories.check_out(address, commit)
    return OpenSource(address, root, commit)


def _open_site(
    address: Address, repositories: Repositories, from_git: Sequence[Diagnostic] = ()
) -> OpenSource:
    """Open a site. `from_git` says why its URL was not taken for a repository's."""
    from hatch_skill_overlay.installing.sites import open_site

    site = repositories.once(("site", address.location), lambda: open_site(address, from_git))
    return OpenSource(replace(site.address, skill=address.skill), site.folder, site=site)


def require_folder(source: OpenSource) -> None:
    """Raise unless the repository has the folder that the address names."""
    path, address = source.path, source.address
    is_there = reader.exists(path) and lies_in(real_path(path), real_path(source.root))
    if address.path and not is_there:
        message = f"the source {address.location} has no folder '{address.path}'"
        hint = f"To list its skills, run 'skill-overlay install {address.location} --list'."
        raise MissingSkillsError(error("source.empty", message, hint=hint))


def lock_digest(files: Mapping[str, File]) -> str:
    """Return a digest of the names and contents that git's line-end conversion does not change."""
    listing = ""
    for name, file in sorted(files.items()):
        is_converted = b"\r" in file.data and b"\0" not in file.data
        own = digest(file.data.replace(b"\r\n", b"\n")) if is_converted else file.digest
        listing += f"{own} {name}\n"
    return f"sha256:{digest(listing.encode(errors='surrogateescape'))}"


def _as_upstream_wrote_it(release: Release, places: Places) -> Release:
    """Return the release without personal layers, or with an error if they cannot be taken off."""
    if release.path is None or SKILL_FILE not in release.files:
        return release
    contents = {name: file.data for name, file in release.files.items()}
    try:
        contents, found = without_personal_layers(release.path, contents, places)
    except SkillOverlayError as problem:
        return replace(release, files={}, diagnostics=problem.diagnostics)
    files = {name: replace(release.files[name], data=data) for name, data in contents.items()}
    return replace(release, files=files).with_diagnostics(found)


def _with_personal_text_errors(releases: Sequence[Release], places: Places) -> list[Release]:
    """Return the releases, each with an error for a file that personal text was pasted into."""
    files = {
        each.path if name == SKILL_FILE else each.path.parent / name: (each.path, file.data)
        for each in releases
        for name, file in each.files.items()
        if each.path
    }
    mains = {main for main, _ in files.values()}

    def read(path: Path) -> str:
        return text_or_none(files.get(path, (path, b""))[1]) or ""

    screen = Screen(places.project, True, mains, read=read, excerpts=places.personal_excerpts)
    errors: dict[Path | None, list[Diagnostic]] = {}
    for found in screen.judge(files, needed=files.keys()).diagnostics:
        if found.is_error and found.path:
            errors.setdefault(files[found.path][0], []).append(found)
    return [each.with_diagnostics(errors.get(each.path, ())) for each in releases]


def _with_lfs_warning(release: Release) -> Release:
    """Return the release, with a warning if any of its files is only a Git LFS pointer."""
    pointers = [name for name, file in release.files.items() if file.data.startswith(_LFS_POINTER)]
    if not pointers:
        return release
    message = (
        "the tool does not use Git LFS, "
        f"so these files lack their real content: {some_of(pointers)}"
    )
    hint = "If you need these files, clone the repository and install from the clone."
    return release.with_diagnostics([warning("git.left-out", message, release.path, hint=hint)])


def _renamed(release: Release, name: str) -> Release:
    """Return the release under a new name, also in its frontmatter, which some agents go by."""
    if name == release.name or SKILL_FILE not in release.files:
        return release
    main, path = release.files[SKILL_FILE], release.path or Path()
    text = with_frontmatter_value(decode(main.data, release.path), path, "name", name)
    files = {**release.files, SKILL_FILE: replace(main, data=text.encode())}
    return replace(release, name=name, files=files)
