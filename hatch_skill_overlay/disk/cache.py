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
from itertools import chain

from hatch_skill_overlay.disk.reads import Reads, are_as_noted, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from hatch_skill_overlay.disk.reads import State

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
    # The process that renders templates loads some of these.
    folder = os.path.join(package, "project")
    workers = (os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".py"))
    return {
        sys.executable,
        *libraries,
        *workers,
        *(file for file in files if file.startswith(package)),
    }


# PART: Remember a result for each of many skills, so that a run works out only those that changed.


class Memo:
    """JSON values by name, each of which holds while the files that it came from are unchanged.

    Most paths count for many values, so each is stored, and looked at, only once.
    """

    def __init__(self, key: object) -> None:
        self._key = key
        self._states: list[tuple[str, State]]
        self._stored: dict[str, tuple[list[int], Any]]
        self._states, self._stored = recall(key) or ([], {})
        with Reads() as reads:
            self._outdated = {
                place
                for place, (path, old) in enumerate(self._states)
                if not reads.adopt_one(path, old)
            }
        self._used: dict[str, tuple[list[int], Any]] = {}
        self._places: dict[tuple[str, int], int] | None = None

    def get(self, name: str) -> Any:
        """The value, or `None` if there is none that still holds."""
        entry = self._stored.get(name)
        if entry is None or not self._outdated.isdisjoint(entry[0]):
            return None
        self._used[name] = entry
        return entry[1]

    def put(self, name: str, value: object, reads: Reads | None) -> None:
        """Keep the value, unless `reads` may miss a change."""
        self._used.pop(name, None)
        if reads and (states := reads.for_cache()) is not None:
            self._used[name] = list(self._places_of(states)), value

    def result(self, name: str, work: Callable[[], object]) -> Any:
        """The value that still holds, or else what `work` gives."""
        if (value := self.get(name)) is None:
            with Reads() as reads:
                value = work()
            self.put(name, value, reads)
        return value

    def save(self) -> None:
        """Remember what this run has used or put, and nothing else."""
        if self._places is None and len(self._used) == len(self._stored):
            return
        needed = sorted(set(chain.from_iterable(places for places, _ in self._used.values())))
        new_place = {old: new for new, old in enumerate(needed)}.__getitem__
        entries = {n: (list(map(new_place, own)), value) for n, (own, value) in self._used.items()}
        remember([(self._key, ([self._states[place] for place in needed], entries))])

    def _places_of(self, states: dict[str, State]) -> Iterator[int]:
        # A run sees one state of each path, of which it may note the kind alone.
        if self._places is None:
            self._places = {
                (path, len(state)): place
                for place, (path, state) in enumerate(self._states)
                if place not in self._outdated
            }
        for path, state in states.items():
            place = self._places.setdefault((path, len(state)), len(self._states))
            if place == len(self._states):
                self._states.append((path, state))
            yield place


# PART: Answer a run that would only repeat the last one, before anything slow is imported.

HOOK_ARGUMENTS = ["apply", "--hook"]
USE_HOOK_ARGUMENTS = ["show", "--hook"]

_ENDS_OF_FOLDER_VARIABLES = ("HOME", "USERPROFILE", "_CONFIG_DIR", "_CACHE_DIR", "_PROJECT_DIR")
_STARTS_OF_VARIABLES = ("SKILL_OVERLAY_", "GIT_CONFIG", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEF")


def offer_repeat(reads: Reads, out: str, err: str) -> None:
    """Keep what this run printed. It wrote nothing, nor would it while `reads` are unchanged."""
    if _is_repeatable() and (states := reads.for_cache()):
        remember([(_run_key(), [states, out, err])])


def repeat_last_run() -> bool:
    """Print what the same run printed last time, if nothing that it read has changed."""
    try:
        last = recall(_run_key()) if _is_repeatable() else None
    except OSError:  # The current folder is gone.
        return False
    if last is None or not are_as_noted(last[0]):
        return False
    for stream, text in zip((sys.stdout, sys.stderr), last[1:], strict=True):
        if stream:
            stream.buffer.write(text.encode(errors="backslashreplace"))
    return True


def deciding_variables() -> list[tuple[str, str]]:
    """The environment, as far as it may decide a run."""
    return sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith(_STARTS_OF_VARIABLES) or name.endswith(_ENDS_OF_FOLDER_VARIABLES)
    )


def _is_repeatable() -> bool:
    """Whether this is the hook, or a build that prints to no terminal and so has no colour."""
    is_plain_build = sys.argv[1:2] == ["build"] and not (sys.stderr and sys.stderr.isatty())
    return is_plain_build or sys.argv[1:3] == HOOK_ARGUMENTS


def _run_key() -> object:
    """All but files that decides a run: its words, its folder and its environment."""
    return __file__, sys.argv[1:], os.getcwd(), deciding_variables()
