"""Open an address, of whatever kind, and read its skills for a destination."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.places import Places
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
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import text_in
from hatch_skill_overlay.installed.destination import Destination
from hatch_skill_overlay.installed.install import offer_for
from hatch_skill_overlay.installing.locks import environments
from hatch_skill_overlay.pins.search import as_wrapper_file
from hatch_skill_overlay.sources.address import Address, SourceKind
from hatch_skill_overlay.sources.packages import Distribution, find_distribution
from hatch_skill_overlay.sources.personal.screen import Screen
from hatch_skill_overlay.sources.release import Offer, Release
from hatch_skill_overlay.sources.repositories import Repositories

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
            from hatch_skill_overlay.pins.enforce import bounded_release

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
