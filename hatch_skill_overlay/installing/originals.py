"""Find an installed skill's files as its source has them, to tell what was changed by hand.

An original counts only if the installer's record proves it, by a commit, a tree id or a digest.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from hatch_skill_overlay.context.plugins import (
    MARKETPLACE,
    PLUGIN_MANIFEST,
    loaded_plugins,
    marketplace_entries,
)
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import ask_git, object_id
from hatch_skill_overlay.document.names import FILES_FOLDER, SKILL_FILE
from hatch_skill_overlay.document.text import digest, parse_json, table_under, text_under
from hatch_skill_overlay.installed.capture import FindOriginals
from hatch_skill_overlay.installed.copies import names_ever_added
from hatch_skill_overlay.installed.installers import (
    locked_skills,
    may_come_from_source,
    record_paths,
)
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Receipt, read_receipt
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.installing.address import Address, SourceKind, parse_remote
from hatch_skill_overlay.installing.lockfile import (
    Lock,
    LockEntry,
    allowed_address,
    lock_file,
    open_lock,
)
from hatch_skill_overlay.installing.repositories import Repositories

_Files = dict[str, bytes]
_Version = Mapping[str, bytes | None]
"""The files of a skill's folder in its source. A link or a submodule has `None`."""

_SIGNS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
"""In the order of JavaScript's `localeCompare`, which puts them before all digits and letters."""
_NOT_COPIED_BY_NPX = re.compile(r"(.*/)?(metadata\.json|__pypackages__/.*)")
"""The files that `npx skills` counts in its digest and leaves out of its copy."""


def originals_finder(places: Places) -> FindOriginals:
    """Return a function that gives a changed skill's files as they were installed, or `None`."""
    return cache(_Finder(places).find_originals)


def after_upgrade(skill: InstalledSkill, places: Places) -> Mapping[str, bytes] | None:
    """Return the files that the last upgrade wrote, or `None` if none was changed since.

    A plugin's originals lie in its marketplace's clone. Those of `npx skills` may have to be
    fetched, so we look for them only if a file is newer than that installer's lock.
    """

    if skill.origin is not Origin.PLUGIN:
        if skill.has_receipt:
            return None
        locked = max(map(reader.modified_at, record_paths(skill.workspace or places.home.path)))
        files = filter(reader.is_file, reader.everything_below(skill.folder))
        if all(reader.modified_at(file) <= locked for file in files):
            return None
    return _Finder(places).find_originals(skill, has_layers=False)


class _Finder:
    """Finds originals for one run. Its skills share the records and trees that it has read.

    The methods take `upstream`, our best knowledge of a skill's files without the user's layers.
    Whatever the record proves of those files needs no fetch.
    """

    def __init__(self, places: Places) -> None:
        self.places, self.repositories = places, Repositories()
        self.plugins = cache(lambda: list(loaded_plugins(places.home, places.workspaces)))
        self.npx_lock = cache(partial(locked_skills, places.home))
        self.skills_in_folder = cache(_read_all_skills_below)
        self.list_tree, self.read_object = cache(_list_tree), cache(_read_git_blob)

    def find_originals(self, skill: InstalledSkill, has_layers: bool = True) -> _Files | None:
        """Return a changed skill's files as they were installed, or else `None`."""
        if skill.checkout or not skill.mark:
            return None
        with suppress(SkillOverlayError, OSError, ValueError):
            present = _read_skill_files(skill, _names_below(skill.folder))
            upstream = _without_layers(skill, present) if has_layers else present
            if skill.origin is Origin.PLUGIN:
                version = self._originals_from_marketplace(skill, upstream)
            elif skill.has_receipt:
                version = self._originals_from_our_lock(skill, upstream)
            else:
                version = self._originals_from_npx_lock(skill, upstream)
            files = _as_copied(skill, version, present)
            if SKILL_FILE in files and files != present:
                # No record speaks of installed packages, so they must not pass for added files.
                below = _names_below(skill.folder, skipped=(".git",))
                packages = [name for name in below if "node_modules" in name.split("/")]
                return _read_skill_files(skill, packages) | files
        return None

    def _originals_from_marketplace(self, skill: InstalledSkill, upstream: _Files) -> _Version:
        plugin = next((p for p in self.plugins() if skill.folder.is_relative_to(p.folder)), None)
        if not (plugin and plugin.clone and re.fullmatch(r"[0-9a-f]{40,64}", plugin.commit)):
            return {}
        clone, commit = Path(plugin.clone), plugin.commit

        def json_at(path: Path) -> object:
            name = f"{commit}:{path.relative_to(clone).as_posix()}"
            return parse_json(self.read_object(clone, name) or b"")

        for entry, folder in marketplace_entries(table_under(json_at(clone / MARKETPLACE)), clone):
            if entry.get("name") == plugin.name:
                manifest = json_at(folder / PLUGIN_MANIFEST)
                versions = (None, text_under(manifest, "version"), text_under(entry, "version"))
                # A commit that the agent did not renew in an upgrade has another version.
                if plugin.version in versions or commit.startswith(str(plugin.version)[:12]):
                    path = folder / skill.folder.relative_to(plugin.folder)
                    return self._read_tree(clone, commit, path.relative_to(clone), upstream)
        return {}

    def _originals_from_our_lock(self, skill: InstalledSkill, upstream: _Files) -> _Version:
        receipt = read_receipt(skill.folder) or Receipt("", "")
        if _matches_receipt(upstream, receipt):
            return {name: upstream[name] for name in receipt.files}
        from hatch_skill_overlay.installing.versions import locked_versions, skills_of_lock

        lock = open_lock(self.places.home, skill.workspace)
        for locked in skills_of_lock(lock, [skill.folder.name], self.places):
            is_here = locked.destination.path == reader.real_path(skill.folder.parent)
            if is_here and self._trusted_address(locked.entry, lock):
                [found] = locked_versions([locked], self.places, self.repositories)
                files = {name: file.data for name, file in found.release.files.items()}
                if _matches_receipt(files, receipt):
                    return files
        return {}

    def _originals_from_npx_lock(self, skill: InstalledSkill, upstream: _Files) -> _Version:
        record = self.npx_lock(skill.workspace).get(skill.folder.name)
        if not (record and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", record.digest)):
            return {}
        if record.digest in (_npx_digest(upstream), _tree_id(upstream, skill.folder).hex()):
            return upstream
        # That installer's lock may have come with a clone too, so it is checked as ours is.
        lock = Lock(lock_file(self.places.home, skill.workspace), skill.workspace)
        commit = "HEAD" if parse_remote(record.location) else ""
        entry = LockEntry(
            name="", source=record.location, ref=record.ref, commit=commit, digest="", hosts=()
        )
        if not (record.location and (address := self._trusted_address(entry, lock))):
            return {}
        if address.kind is SourceKind.GIT and len(record.digest) == 40:
            clone = self.repositories.fetch_history(address)
            found = self._read_tree(clone, record.digest, Path(), upstream)
        else:
            versions = self._candidates(address, Path(record.path or SKILL_FILE).parent, upstream)
            found = next((each for each in versions if _npx_digest(each) == record.digest), {})
        return {
            name: data for name, data in found.items() if not _NOT_COPIED_BY_NPX.fullmatch(name)
        }

    def _candidates(self, address: Address, folder: Path, upstream: _Files) -> Iterable[_Version]:
        """Return what may have been installed: each skill of a path, or each version in git."""
        if address.kind is SourceKind.PATH:
            return self.skills_in_folder(Path(address.location))
        clone = self.repositories.fetch_history(address)
        log = ask_git(clone, "rev-list", "FETCH_HEAD", "--", folder.as_posix()) or b""
        return (self._read_tree(clone, commit, folder, upstream) for commit in log.decode().split())

    def _read_tree(self, clone: Path, tree: str, folder: Path, upstream: _Files) -> _Version:
        """Return a folder of a commit or a tree; or nothing unless git has all of its files."""
        start = "".join(f"{part}/" for part in folder.parts)
        known = {object_id(b"blob", data).hex(): data for data in upstream.values()}
        found: dict[str, bytes | None] = {}
        for mode, blob, name in self.list_tree(clone, tree):
            if name.startswith(start):
                data = None
                if mode.startswith("100"):
                    data = known[blob] if blob in known else self.read_object(clone, blob)
                    if data is None:
                        return {}
                found[name.removeprefix(start)] = data
        return found

    def _trusted_address(self, entry: LockEntry, lock: Lock) -> Address | None:
        """Return the entry's address, unless an untrusted workspace would have us ask a server."""
        address = allowed_address(entry, lock, self.places)
        is_remote = address.kind in (SourceKind.GIT, SourceKind.SITE) and not address.is_local
        is_refused = is_remote and lock.workspace and not self.places.trusts(lock.workspace)
        return None if is_refused else address


def _read_skill_files(skill: InstalledSkill, names: list[str]) -> _Files:
    """Read those of the named files that may be upstream's."""
    paths = {SKILL_FILE if name == skill.file.name else name: skill.folder / name for name in names}
    own = (n for n in paths if may_come_from_source(n) and n.partition("/")[0] != FILES_FOLDER)
    return {name: reader.read_bytes(paths[name]) for name in own if reader.is_file(paths[name])}


def _without_layers(skill: InstalledSkill, present: _Files) -> _Files:
    """Return the skill's files as upstream wrote them, without the user's edits and additions."""
    record = open_record(skill)
    added = set(names_ever_added(record))
    files = {name: data for name, data in present.items() if name not in added}
    latest = {each.file: each for each in record.ledger.of(Event.UPSTREAM) if each.file in present}
    return files | {name: record.content_of(each) or present[name] for name, each in latest.items()}


def _as_copied(skill: InstalledSkill, version: _Version, present: _Files) -> _Files:
    """Return the version's files as installed, taking those behind a link from `present`."""
    links = tuple(f"{name}/" for name, data in version.items() if data is None)
    files = {SKILL_FILE if n == skill.file.name else n: data for n, data in version.items()}
    behind = {name: data for name, data in present.items() if f"{name}/".startswith(links)}
    return behind | {
        n: data for n, data in files.items() if data is not None and may_come_from_source(n)
    }


def _matches_receipt(files: _Files, receipt: Receipt) -> bool:
    """Return whether each file in the receipt is there, with the recorded content."""
    return all(name in files and receipt.covers(name, files[name]) for name in receipt.files)


def _read_git_blob(clone: Path, name: str) -> bytes | None:
    return ask_git(clone, "cat-file", "blob", name)


def _list_tree(clone: Path, tree: str) -> list[tuple[str, str, str]]:
    """Return the mode, the object id and the path of each file in a commit or a tree."""
    listing = os.fsdecode(ask_git(clone, "ls-tree", "-rz", "--full-tree", tree) or b"")
    return re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", listing)


def _names_below(folder: Path, skipped: tuple[str, ...] = (".git", "node_modules")) -> list[str]:
    """Return the paths of a folder's files and links. No link is followed."""
    names: list[str] = []
    for name, kind in reader.entries_in(folder).items():
        if name not in skipped and kind.is_folder and not kind.is_link:
            names += (f"{name}/{each}" for each in _names_below(folder / name, skipped))
        elif name not in skipped:
            names.append(name)
    return names


def _read_all_skills_below(root: Path) -> list[_Version]:
    paths = (root / name for name in _names_below(root))
    return [_read_files_below(path.parent) for path in paths if path.name == SKILL_FILE]


def _read_files_below(folder: Path) -> _Version:
    paths = {name: folder / name for name in _names_below(folder)}
    return {n: None if reader.is_link(p) else reader.bytes_or_none(p) for n, p in paths.items()}


def _npx_digest(version: _Version) -> str:
    """Return the SHA-256 that `npx skills` computes, in the order of `localeCompare`."""

    def order(name: str) -> tuple[list[int], str, str]:
        plain = unicodedata.normalize("NFD", name).lower()
        letters = (each for each in plain if not unicodedata.combining(each))
        return [_SIGNS.index(c) if c in _SIGNS else ord(c) for c in letters], plain, name.swapcase()

    names = sorted((n for n in version if "node_modules" not in n.split("/")), key=order)
    return digest(b"".join(os.fsencode(n) + d for n in names if (d := version[n]) is not None))


def _tree_id(files: _Files, folder: Path) -> bytes:
    """Return git's id for a tree of these files, with the modes that they have in the folder."""
    rows = b""
    for top in sorted({"".join(name.partition("/")[:2]) for name in files}, key=os.fsencode):
        if top in files:
            mode = b"100755" if reader.permissions_of(folder / top) & 0o100 else b"100644"
            own = object_id(b"blob", files[top])
        else:
            below = {n.removeprefix(top): data for n, data in files.items() if n.startswith(top)}
            mode, own = b"40000", _tree_id(below, folder / top)
        rows += b"%b %b\0%b" % (mode, os.fsencode(top.rstrip("/")), own)
    return object_id(b"tree", rows)
