"""Find an installed skill's files as its source has them, to tell what was changed by hand.

An original counts only if the installer's record proves it, by a commit, a tree id or a digest.
"""

from __future__ import annotations

import atexit
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from hatch_skill_overlay.context.plugins import (
    MARKETPLACE,
    PLUGIN_MANIFEST,
    live_plugins,
    marketplace_entries,
)
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import cache_folder
from hatch_skill_overlay.disk.git import ask_git, object_id
from hatch_skill_overlay.document.data import parse_json, table_under, text_under
from hatch_skill_overlay.document.names import OWN_FILES, SKILL_FILE
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.installed.capture import FindOriginals
from hatch_skill_overlay.installed.copies import names_ever_added
from hatch_skill_overlay.installed.installers import is_upstreams, locked_skills, record_paths
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Receipt, read_receipt
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.installing.address import Address, SourceKind, remote_address
from hatch_skill_overlay.installing.lockfile import Lock, LockEntry, lock_file, lock_of
from hatch_skill_overlay.installing.repositories import Repositories, run_git, url_for_git

Files = dict[str, bytes]
Version = Mapping[str, bytes | None]
"""A source's folder. A link or a submodule has `None`."""

_MOST_COMMITS = 500
_SIGNS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
"""As JavaScript's `localeCompare` sorts them, before all digits and letters."""
_NOT_COPIED = re.compile(r"(.*/)?(metadata\.json|__pypackages__/.*)")
"""What `npx skills` counts in its digest and leaves out of its copy, apart from litter."""


def originals_finder(places: Places) -> FindOriginals:
    """Return a function that gives a changed skill's files as they were installed, or `None`."""
    return cache(_Finder(places).originals_of)


def originals_of_upgraded(skill: InstalledSkill, places: Places) -> Files | None:
    """Return the files that an upgrade has just written, if one was changed since."""
    return _Finder(places).originals_of(skill, has_layers=False)


class _Finder:
    def __init__(self, places: Places) -> None:
        self.places, self.git, self.repositories = places, _GitObjects(), Repositories()
        self.plugins = cache(lambda: list(live_plugins(places.home, places.workspaces)))
        self.npx_lock = cache(partial(locked_skills, places.home))
        self.own_lock = cache(partial(lock_of, places.home))
        self.history, self.names_below = cache(_fetch_history), cache(_names_below)
        self.version_in = cache(_version_in)
        self.failed: set[tuple[str, str]] = set()

    def originals_of(self, skill: InstalledSkill, has_layers: bool = True) -> Files | None:
        is_plugins = skill.origin is Origin.PLUGIN
        if skill.checkout or not skill.mark:
            return None
        with suppress(SkillOverlayError, OSError, ValueError):
            own = self._of_install if skill.has_receipt else self._of_npx_skills
            present = _files_of(skill, _names_below(skill.folder))
            held = _without_layers(skill, present) if has_layers else present
            found = (self._of_plugin if is_plugins else own)(skill, held)
            files = _as_copied(skill, found or {}, present)
            if SKILL_FILE in files and files != present:
                # No record speaks of installed packages, so they must not pass for added files.
                below = _names_below(skill.folder, skipped=(".git",))
                return (
                    _files_of(skill, [n for n in below if "node_modules" in n.split("/")]) | files
                )
        return None

    def _of_plugin(self, skill: InstalledSkill, held: Files) -> Version | None:
        plugin = next((p for p in self.plugins() if skill.folder.is_relative_to(p.folder)), None)
        if not (plugin and plugin.clone and re.fullmatch(r"[0-9a-f]{40,64}", plugin.commit)):
            return None
        clone, commit = Path(plugin.clone), plugin.commit
        listed = table_under(parse_json(self.git.file(clone, commit, clone / MARKETPLACE)))
        for entry, folder in marketplace_entries(listed, clone):
            if entry.get("name") == plugin.name:
                manifest = parse_json(self.git.file(clone, commit, folder / PLUGIN_MANIFEST))
                versions = (None, text_under(manifest, "version"), text_under(entry, "version"))
                # A commit that the agent did not renew in an upgrade has another version.
                if plugin.version in versions or commit.startswith(str(plugin.version)[:12]):
                    path = folder / skill.folder.relative_to(plugin.folder)
                    return self.git.version(clone, commit, path, held)
        return None

    def _of_install(self, skill: InstalledSkill, held: Files) -> Version | None:
        receipt = read_receipt(skill.folder) or Receipt("", "")
        if _has_all(receipt, held):
            return {name: held[name] for name in receipt.files}
        from hatch_skill_overlay.installing.restore import each_locked, exactly

        lock = self.own_lock(skill.workspace)
        entries = (each for each in lock.entries if each.name == skill.folder.name)
        for locked in each_locked(lock, entries, self.places):
            source = (locked.entry.source, locked.entry.commit)
            is_here = locked.destination.path == reader.real_path(skill.folder.parent)
            if is_here and source not in self.failed and self._address(locked.entry, lock):
                [answer] = exactly([locked], self.places, self.repositories)
                if any(each.id.startswith("git.") for each in answer.problems):
                    self.failed.add(source)
                files = answer.wanted.release.files if answer.wanted else {}
                if _has_all(receipt, found := {name: file.data for name, file in files.items()}):
                    return found
        return None

    def _of_npx_skills(self, skill: InstalledSkill, held: Files) -> Version | None:
        record = self.npx_lock(skill.workspace).get(skill.folder.name)
        if not (record and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", record.digest)):
            return None
        if record.digest in (_npx_digest(held), _tree_id(held, skill.folder).hex()):
            return held
        lock = Lock(lock_file(self.places.home, skill.workspace), skill.workspace)
        commit = "HEAD" if remote_address(record.location) else ""
        entry = LockEntry(
            name="", source=record.location, ref=record.ref, commit=commit, digest="", hosts=()
        )
        address = self._address(entry, lock) if record.location else None
        tree = record.digest if commit and len(record.digest) == 40 else ""
        versions = self._versions(address, record.path, tree, held) if address else ()
        found = next((v for v in versions if tree or _npx_digest(v) == record.digest), {})
        return {n: data for n, data in found.items() if not _NOT_COPIED.fullmatch(n)}

    def _versions(
        self, address: Address, file: str | None, tree: str, held: Files
    ) -> Iterator[Version]:
        """Yield what may have been installed: each skill of a folder, or each version in git."""
        if address.kind is SourceKind.PATH:
            paths = (Path(address.location, n) for n in self.names_below(Path(address.location)))
            yield from (self.version_in(path.parent) for path in paths if path.name == SKILL_FILE)
        elif (clone := self.history(address)) and tree:
            yield self.git.version(clone, tree, clone, held)
        elif clone:
            path = Path(file or SKILL_FILE).parent
            log = ask_git(clone, "rev-list", "FETCH_HEAD", "--", path.as_posix())
            for commit in (log or b"").decode().split():
                yield self.git.version(clone, commit, clone / path, held)

    def _address(self, entry: LockEntry, lock: Lock) -> Address | None:
        """Return the source's address, if allowed. The lock may have come with a clone."""
        from hatch_skill_overlay.installing.restore import allowed_address

        address = allowed_address(entry, lock, self.places)
        is_remote = address.kind is SourceKind.GIT and not address.is_local
        is_refused = is_remote and lock.workspace and not self.places.trusts(lock.workspace)
        return None if is_refused else address


def _files_of(skill: InstalledSkill, names: list[str]) -> Files:
    paths = {SKILL_FILE if n == skill.file.name else n: skill.folder / n for n in names}
    own = (n for n in paths if is_upstreams(n) and n.partition("/")[0] != OWN_FILES)
    return {name: reader.read_bytes(paths[name]) for name in own if reader.is_file(paths[name])}


def _without_layers(skill: InstalledSkill, present: Files) -> Files:
    """Return the files with a snapshot for each that we wrote, and without those that we added."""
    record = open_record(skill)
    added, latest = set(names_ever_added(record)), record.ledger.of(Event.UPSTREAM)
    kept = {name: data for name, data in present.items() if name not in added}
    for name, entry in {each.file: each for each in latest if each.file in present}.items():
        kept[name] = record.content_of(entry) or present[name]
    return kept


def _as_copied(skill: InstalledSkill, version: Version, present: Files) -> Files:
    """Return the version's files. No record proves what lay behind a link, so that is unchanged."""
    links = tuple(f"{name}/" for name, data in version.items() if data is None)
    files = {SKILL_FILE if n == skill.file.name else n: data for n, data in version.items()}
    behind = {name: data for name, data in present.items() if f"{name}/".startswith(links)}
    return behind | {n: data for n, data in files.items() if data is not None and is_upstreams(n)}


def _has_all(receipt: Receipt, files: Files) -> bool:
    return all(name in files and receipt.covers(name, files[name]) for name in receipt.files)


class _GitObjects:
    """Reads repositories. It asks git once for each tree, and never for a file that we hold."""

    def __init__(self) -> None:
        self.ask = cache(ask_git)
        self.rows = cache(self._rows)

    def file(self, clone: Path, commit: str, path: Path) -> bytes:
        name = path.relative_to(clone).as_posix()
        return self.ask(clone, "cat-file", "blob", f"{commit}:{name}") or b""

    def version(self, clone: Path, tree: str, folder: Path, held: Files) -> Version:
        """Return a folder of a commit or a tree. It is empty unless git has all of it."""
        start = "".join(f"{part}/" for part in folder.relative_to(clone).parts)
        known = {object_id(b"blob", data).hex(): data for data in held.values()}
        found: dict[str, bytes | None] = {}
        for mode, blob, name in (row for row in self.rows(clone, tree) if row[2].startswith(start)):
            data = None
            if mode.startswith("100"):
                data = known[blob] if blob in known else self.ask(clone, "cat-file", "blob", blob)
                if data is None:
                    return {}
            found[name.removeprefix(start)] = data
        return found

    def _rows(self, clone: Path, tree: str) -> list[tuple[str, str, str]]:
        listing = os.fsdecode(ask_git(clone, "ls-tree", "-rz", "--full-tree", tree) or b"")
        return re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", listing)


def _fetch_history(address: Address) -> Path | None:
    """Fetch the latest commits into a folder of the cache, which is removed when we exit."""
    shelf = Path(cache_folder(), "git", "history")
    with suppress(SkillOverlayError, OSError):
        Path(cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        shelf.mkdir(parents=True, exist_ok=True)
        clone = Path(tempfile.mkdtemp(prefix=".", dir=shelf))
        atexit.register(shutil.rmtree, clone, ignore_errors=True)
        run_git(address, clone, "init", "--quiet", "--template=", "--object-format=sha1")
        fetch = (
            "--git-dir=.git",
            "fetch",
            "--quiet",
            "--no-tags",
            f"--depth={_MOST_COMMITS}",
            "--",
        )
        done = run_git(address, clone, *fetch, url_for_git(address), address.ref or "HEAD")
        return None if done.has_failed else clone
    return None


def _names_below(folder: Path, skipped: tuple[str, ...] = (".git", "node_modules")) -> list[str]:
    """Return the paths of a folder's files and links. No link is followed."""
    names = []
    for name, kind in reader.entries_in(folder).items():
        if name not in skipped:
            is_entered = kind.is_folder and not kind.is_link
            below = _names_below(folder / name, skipped) if is_entered else None
            names += [name] if below is None else [f"{name}/{each}" for each in below]
    return names


def _version_in(folder: Path) -> Version:
    paths = {name: folder / name for name in _names_below(folder)}
    return {n: None if reader.is_link(p) else reader.content_of(p) for n, p in paths.items()}


def _npx_digest(version: Version) -> str:
    """Return the SHA-256 that `npx skills` computes, in the order of `localeCompare`."""

    def order(name: str) -> tuple[list[int], str, str]:
        plain = unicodedata.normalize("NFD", name).lower()
        letters = (each for each in plain if not unicodedata.combining(each))
        return [_SIGNS.index(c) if c in _SIGNS else ord(c) for c in letters], plain, name.swapcase()

    names = sorted((n for n in version if "node_modules" not in n.split("/")), key=order)
    return digest(b"".join(os.fsencode(n) + d for n in names if (d := version[n]) is not None))


def _tree_id(files: Files, folder: Path) -> bytes:
    """Return git's id for these files, which have the modes that they have in the folder."""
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


# PART: Tell what was typed into a skill between an upgrade and our next run from the upgrade
# PART: itself.


def after_upgrade(skill: InstalledSkill, places: Places) -> Mapping[str, bytes] | None:
    """Return the skill's files as the upgrade wrote them, if they differ from those it has now.

    A plugin's lie in its marketplace's clone. Those of `npx skills` may have to be fetched, so we
    look for them only if a file is newer than its lock.
    """
    if skill.origin is not Origin.PLUGIN:
        if skill.has_receipt:
            return None
        locks = filter(reader.is_file, record_paths(skill.workspace or places.home.path))
        files = filter(reader.is_file, reader.everything_below(skill.folder))
        locked, written = (
            max((reader.status(path).st_mtime_ns for path in paths), default=0)
            for paths in (locks, files)
        )
        if written <= locked:
            return None

    return originals_of_upgraded(skill, places)
