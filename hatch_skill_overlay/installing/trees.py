"""Write one folder of a git commit to disk, with the same bytes on every machine.

Git's own checkout is not used, since it obeys settings for links, line ends and filters.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from hatch_skill_overlay.context.plugins import PLUGIN_FOLDER
from hatch_skill_overlay.context.settings import PYPROJECT, SETTINGS_FILE
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.paths import folders_above, is_portable, path_key
from hatch_skill_overlay.disk.reader import FILE_BYTES, MIB
from hatch_skill_overlay.document.names import is_in_overlay, is_skill_file, is_template

_LINK, _SUBMODULE, _PROGRAM = "120000", "160000", "100755"
_MOST_LINKS = 40
_MOST_BYTES, _LEAST_FILE_BYTES = 4 * FILE_BYTES, 4096
"""A small repository can name one file a million times. Even an empty file takes room."""


class CommitTree:
    """The files of a commit, whose contents are fetched only when they are needed."""

    def __init__(
        self, listing: str, objects: IO[bytes], copy_blobs: Callable[[Sequence[str]], None]
    ) -> None:
        """Take the output of `ls-tree -rz`. `copy_blobs` adds `cat-file --batch` to `objects`."""
        rows = re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", listing)
        self._modes = {name: mode for mode, _, name in rows if _can_be_written(name)}
        self._ids = {name: blob for mode, blob, name in rows if mode != _SUBMODULE}
        self._objects, self._copy_blobs = objects, copy_blobs
        self._spans: dict[str, tuple[int, int]] = {}

    def write(self, folder: str, root: Path) -> None:
        """Write the folder and all that it needs below `root`.

        Every other skill gets an empty main file, which tells the installer that it is there.
        """
        names = self._needed_for(posixpath.normpath(folder))
        self._load(names)
        others = [name for name in self._modes if _is_main_file(name) and name not in names]
        sizes = (self._spans.get(self._ids.get(name, ""), (0, 0))[1] for name in (*names, *others))
        if sum(max(size, _LEAST_FILE_BYTES) for size in sizes) > _MOST_BYTES:
            message = f"this commit's files are larger than the limit of {_MOST_BYTES // MIB} MiB"
            hint = "Fetch only the folder that has the skills, as in OWNER/REPO/skills."
            raise SkillOverlayError(error("file.too-large", message, hint=hint))
        folders = {posixpath.dirname(name) for name in (*names, *others)}
        folders |= {name for name in names if self._modes[name] == _SUBMODULE}
        # Links come last and nothing is replaced, so that nothing is written through a link.
        for name in ("", *folders):
            (root / name).mkdir(parents=True, exist_ok=True)
        for name in sorted(names):
            if self._modes[name] not in (_LINK, _SUBMODULE):
                self._write_file(name, root / name)
        for name in others:
            (root / name).touch()
        for name in sorted(names):
            if self._modes[name] == _LINK:
                self._write_link(name, root)
        # This marks the root for us, and keeps git from using a repository further up.
        (root / ".git").touch()

    def _needed_for(self, folder: str) -> set[str]:
        """Return the names of the folder's files, and of those that its links lead to."""
        self._load([*self._names_below(folder), ".gitmodules"])
        names = {".gitmodules"} & self._modes.keys()
        folder = self._resolve(folder, names) or folder
        # A catalog's manifest speaks of the files beside it.
        if folder in self._ids and folder.lower().endswith((".json", ".yaml", ".yml")):
            folder = posixpath.dirname(folder) or "."
        if posixpath.basename(folder) == PLUGIN_FOLDER:
            folder = posixpath.dirname(folder) or "."
        own, new = set[str](), set(self._names_below(folder))
        while new := new - own:
            own |= new
            self._load(new)
            targets = (self._target_of(name, names) for name in new if self._modes[name] == _LINK)
            new = {name for target in targets if target for name in self._names_below(target)}
        return set(self._modes) if self._is_project(folder, own) else names | own

    def _is_project(self, folder: str, names: Iterable[str]) -> bool:
        """Return whether the folder is built, and so may read any file of its repository."""
        settings = posixpath.normpath(f"{folder}/{SETTINGS_FILE}")
        pyproject = posixpath.normpath(f"{folder}/{PYPROJECT}")
        if pyproject in self._ids and (
            b"skill-overlay" in self._read(pyproject)
            or any(is_in_overlay(Path(name)) for name in self._modes)
        ):
            return True
        return any(n == settings or (_is_main_file(n) and is_template(Path(n))) for n in names)

    def _names_below(self, path: str) -> list[str]:
        start = "" if path == "." else f"{path}/"
        return [path] if path in self._modes else [n for n in self._modes if n.startswith(start)]

    def _target_of(self, link: str, passed: set[str]) -> str | None:
        """Return where a link leads, unless that is outside or a folder around the link."""
        target = self._resolve(link, passed)
        return None if target == "." or target in folders_above(link) else target

    def _resolve(self, path: str, passed: set[str]) -> str | None:
        """Return the real path, or `None` if it leads out. Add the links on the way to `passed`."""
        done, rest, links = list[str](), path.split("/"), 0
        while rest:
            part = rest.pop(0)
            if part == "..":
                if not done:
                    return None
                done.pop()
            elif self._modes.get(name := "/".join([*done, part])) == _LINK:
                passed.add(name)
                text, links = self._read(name).decode(errors="surrogateescape"), links + 1
                if text.startswith("/") or links > _MOST_LINKS:
                    return None
                rest[:0] = text.split("/")
            elif part not in ("", "."):
                done.append(part)
        return "/".join(done) or "."

    def _write_file(self, name: str, path: Path) -> None:
        mode = 0o777 if self._modes[name] == _PROGRAM else 0o666
        with (
            suppress(FileExistsError),  # Two names may differ only in case.
            open(path, "xb", opener=lambda each, flags: os.open(each, flags, mode)) as file,
        ):
            file.write(self._read(name))

    def _write_link(self, name: str, root: Path) -> None:
        """Make the link; or, where the user may make none, a copy of what it leads to."""
        path, target = root / name, self._resolve(name, set())
        try:
            # The folders on the link's own way may not have been fetched.
            text = os.path.relpath(root / target, path.parent) if target else self._read(name)
            os.symlink(text, path, target_is_directory=target not in self._modes)
        except (FileExistsError, ValueError):
            return
        except OSError:
            self._copy_target(name, path, ())

    def _copy_target(self, link: str, path: Path, around: tuple[str, ...]) -> None:
        target = self._target_of(link, set())
        if target is None or link in around or is_in_overlay(Path(target)):
            return
        for name in self._names_below(target):
            copy = path / name[len(target) + 1 :]
            copy.parent.mkdir(parents=True, exist_ok=True)
            if self._modes[name] == _LINK:
                self._copy_target(name, copy, (*around, link))
            elif self._modes[name] != _SUBMODULE:
                self._write_file(name, copy)

    def _read(self, name: str) -> bytes:
        self._load([name])
        if (span := self._spans.get(self._ids[name])) is None:
            message, hint = f"git did not get {name!r} from the server", "Run the command again."
            raise SkillOverlayError(error("git.failed", message, hint=hint))
        self._objects.seek(span[0])
        return self._objects.read(span[1])

    def _load(self, names: Iterable[str]) -> None:
        """Fetch these files in one go, and note where each lies in the file of objects."""
        ids = {self._ids[name] for name in names if name in self._ids}
        if missing := sorted(each for each in ids if each not in self._spans):
            end = self._objects.seek(0, os.SEEK_END)
            self._copy_blobs(missing)
            self._objects.seek(end)
            while header := self._objects.readline().split():
                if len(header) == 3:
                    self._spans[header[0].decode()] = self._objects.tell(), int(header[2])
                    self._objects.seek(int(header[2]) + 1, os.SEEK_CUR)


def checksum_of(folder: str | Path) -> str:
    """Return a digest of the names, contents, links and executable bits below the folder."""
    rows = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                rows.append((entry.name, "link", os.readlink(entry)))
            elif entry.is_dir():
                rows.append((entry.name, "folder", checksum_of(entry.path)))
            else:
                with open(entry, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                rows.append((entry.name, str(entry.stat().st_mode & 0o100), content))
    return hashlib.sha256(ascii(sorted(rows)).encode()).hexdigest()


def _is_main_file(name: str) -> bool:
    return is_skill_file(posixpath.basename(name))


def _can_be_written(name: str) -> bool:
    """Return whether the path stays below the root, outside `.git`, and this system can hold it."""
    is_plain = {"", ".", ".."}.isdisjoint(name.split("/"))
    is_git = ".git" in path_key(name).split("/")
    return is_plain and not is_git and (os.name != "nt" or is_portable(name))
