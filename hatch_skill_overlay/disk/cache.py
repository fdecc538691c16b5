"""Remember results for as long as the files that they came from stay as they were.

The cache lies in the user's own cache folder, so none can arrive with a clone. It holds JSON and
never code. Whatever is missing, damaged or in doubt is simply worked out again.

Every start of an agent comes through here, so this imports only what Python has loaded anyway,
and `json`.
"""

from __future__ import annotations

import json
import os
import stat
import sys
import time
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    State = list[int | str] | None
    """Empty for a missing file, and `None` if its folder is missing too."""
    States = dict[str, State]

_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_LIBRARIES = ("jinja2", "yaml")

_recalled_code: set[str] = set()
"""What this run remembers may stand on what it recalled, and so on modules that it never loaded."""


def cache_folder() -> str:
    if os.path.isabs(chosen := os.environ.get("XDG_CACHE_HOME", "")):
        return os.path.join(chosen, "skill-overlay")
    usual = {"darwin": "Library/Caches", "win32": "AppData/Local"}.get(sys.platform, ".cache")
    return os.path.join(home_folder(), usual, "skill-overlay")


def home_folder() -> str:
    """With none, as in some containers, a path that holds nothing and says why a write fails."""
    path = os.path.expanduser("~")
    is_unknown = path == "~" or (path == os.sep and os.environ.get("HOME") == "")
    return os.path.abspath(f"{os.sep}HOME-is-not-set" if is_unknown else path)


def recall(key: object) -> Any:
    """What `remember` was given for this key by this very code, or `None`."""
    try:
        with open(_path(key), "rb") as file:
            checksum, _, content = file.read().partition(b"\n")
        if int(checksum) != zlib.crc32(content):
            return None
        full_key, code, value = json.loads(content)
    except (OSError, ValueError):
        return None
    if full_key != ascii(key) or not Files().are_as(code):
        return None
    _recalled_code.update(code)
    return value


def remember(entries: Iterable[tuple[object, object]]) -> None:
    """Keep each value under its key."""
    from pathlib import Path

    from hatch_skill_overlay.disk.paths import write_disposable

    if not os.path.isdir(home_folder()):
        return
    files = Files()
    code = json.dumps({path: files.state(path) for path in _code() | _recalled_code})
    for key, value in entries:
        content = f"[{json.dumps(ascii(key))}, {code}, {json.dumps(value)}]".encode()
        write_disposable(Path(_path(key)), b"%d\n%b" % (zlib.crc32(content), content))


class Files:
    """The states of files, each looked up once. Make it before reading what a result stands on."""

    def __init__(self) -> None:
        self._began = time.time_ns()
        self._states: States = {}
        self._folders: dict[str, str] = {}

    def state(self, path: str) -> State:
        if path not in self._states:
            self._states[path] = self._look_up(path)
        return self._states[path]

    def are_as(self, states: Mapping[str, object]) -> bool:
        return all(self.state(path) == state for path, state in states.items())

    def settled(self, paths: Iterable[object]) -> States | None:
        """The states of these paths, unless one changed so lately that it could again unseen.

        Two writes within one tick of the file system's clock leave the same time stamp.
        """
        states = {str(path): self.state(str(path)) for path in paths}
        times = (each for state in states.values() if state for each in state[:2])
        return states if all(self._is_long_ago(int(each)) for each in times) else None

    def _is_long_ago(self, stamp: int) -> bool:
        tick = _FINE_TICK_NS if stamp % 1_000_000_000 else _COARSE_TICK_NS
        return stamp < self._began - tick

    def _look_up(self, path: str) -> State:
        folder = os.path.dirname(path)
        try:
            status = os.lstat(path)
        except (OSError, ValueError):
            return [] if folder in self._folders or os.path.isdir(folder) else None
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(folder)
        place = self._folders[folder]
        if stat.S_ISLNK(status.st_mode):
            place = os.path.realpath(path)
            status = os.stat(path) if os.path.exists(path) else status
        return [status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino, place]


def _path(key: object) -> str:
    return os.path.join(cache_folder(), "runs", f"{zlib.crc32(ascii(key).encode()):08x}")


def _code() -> set[str]:
    """Our modules, and the libraries that shape results: an upgrade of any outdates the cache."""
    from importlib.util import find_spec

    package = os.path.dirname(os.path.dirname(__file__))
    files = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    libraries = (spec.origin for spec in map(find_spec, _LIBRARIES) if spec and spec.origin)
    return {sys.executable, *libraries, *(file for file in files if file.startswith(package))}
