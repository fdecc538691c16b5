"""Remember results for as long as the files that they came from stay as they were.

The cache lies in the user's own cache folder, so none can arrive with a clone. It holds JSON and
never code. Whatever is missing, damaged or in doubt is simply worked out again.

Every start of an agent comes through here, so this imports only what Python has loaded anyway,
and `json`.
"""

from __future__ import annotations

import json
import os
import sys
import time
import zlib

from hatch_skill_overlay.disk.reads import are_as_noted, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

UNUSED_SECONDS = 30 * 24 * 3600

_LIBRARIES = ("jinja2", "yaml")
_MOST_FILES, _MOST_BYTES = 2000, 128 * 2**20

_recalled_code: set[str] = set()
"""What this run remembers may stand on what it recalled, and so on modules that it never loaded."""


def cache_folder() -> str:
    if os.path.isabs(chosen := os.environ.get("XDG_CACHE_HOME", "")):
        return os.path.join(chosen, "skill-overlay")
    usual = {"darwin": "Library/Caches", "win32": "AppData/Local"}.get(sys.platform, ".cache")
    return os.path.join(home_folder(), usual, "skill-overlay")


def home_folder() -> str:
    """The user's home folder.

    With none, as in some containers, it is a path that holds nothing and says why a write fails.
    """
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
    if full_key != ascii(key) or not are_as_noted(code):
        return None
    _recalled_code.update(code)
    return value


def remember(entries: Iterable[tuple[object, object]]) -> None:
    """Keep each value under its key."""
    if not os.path.isdir(home_folder()):
        return
    code = json.dumps({path: state_of(path) for path in _code_files() | _recalled_code})
    has_grown = False
    for key, value in entries:
        has_grown |= not os.path.exists(_path(key))
        content = f"[{json.dumps(ascii(key))}, {code}, {json.dumps(value)}]".encode()
        write_disposable(_path(key), b"%d\n%b" % (zlib.crc32(content), content))
    if has_grown:
        _prune()


def write_disposable(path: str, data: bytes) -> None:
    """Write a file that can be made again: nobody waits for the disk, or hears of failure."""
    temporary = f"{path}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(temporary, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.unlink(temporary)


def _prune() -> None:
    """Remove each file that was not used for long, and the oldest runs beyond the limits."""
    too_old, size = time.time() - UNUSED_SECONDS, 0
    try:
        runs = sorted(_files_in(os.path.join(cache_folder(), "runs")), reverse=True)
        unwanted = [path for used, _, path in _files_in(cache_folder()) if used < too_old]
        for number, (used, own_size, path) in enumerate(runs):
            if used < too_old or number >= _MOST_FILES or (size := size + own_size) > _MOST_BYTES:
                unwanted.append(path)
        for path in unwanted:
            os.unlink(path)
    except OSError:  # Another run is at it, and the next will finish.
        return


def _files_in(folder: str) -> list[tuple[float, int, str]]:
    """When each file was last used, its size and its path."""
    with os.scandir(folder) as entries:
        found = [(each.stat(), each.path) for each in entries if each.is_file()]
    return [(max(status.st_atime, status.st_mtime), status.st_size, path) for status, path in found]


def _path(key: object) -> str:
    return os.path.join(cache_folder(), "runs", f"{zlib.crc32(ascii(key).encode()):08x}")


def _code_files() -> set[str]:
    """Our modules, and the libraries that shape results: an upgrade of any outdates the cache."""
    from importlib.util import find_spec

    package = os.path.dirname(os.path.dirname(__file__))
    files = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    libraries = (spec.origin for spec in map(find_spec, _LIBRARIES) if spec and spec.origin)
    # Another process loads most of these.
    folder = os.path.join(package, "sources", "template")
    workers = (os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".py"))
    return {
        sys.executable,
        *libraries,
        *workers,
        *(file for file in files if file.startswith(package)),
    }
