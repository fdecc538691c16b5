"""Note which files a run reads, and cache results for as long as those files are unchanged.

Watchers use the same notes. The cache lies in the user's own cache folder, so it cannot arrive with
a clone. An entry that is missing, damaged or in doubt is worked out again.

Every start of an agent runs this module, so it imports only `json` and the modules that Python has
loaded anyway.
"""

from __future__ import annotations

import json
import os
import stat
import sys
import time
import zlib
from contextlib import nullcontext
from contextvars import ContextVar
from itertools import chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

UNUSED_SECONDS = 30 * 24 * 3600
"""A cached file is removed once it has not been used for this long."""

_LIBRARIES = ("jinja2", "yaml")
_MOST_FILES, _MOST_BYTES = 2000, 128 * 2**20

_recalled_code: dict[bytes, dict[str, State]] = {}
"""The code files behind the entries that this run recalled. New entries may depend on them."""

HOOK_ARGUMENTS = ["apply", "--hook"]
USE_HOOK_ARGUMENTS = ["show", "--hook"]

_ENDS_OF_VARIABLES = ("HOME", "USERPROFILE", "_CONFIG_DIR", "_CACHE_DIR", "_PROJECT_DIR")
_STARTS_OF_VARIABLES = ("SKILL_OVERLAY_", "GIT_CONFIG", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEF")

State = list[int | str]
"""A path's mode and link target, then its two time stamps, size and inode.

A missing path has an empty state. If the content was not read, only the first two items are kept.
"""

_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_SHORT_STATE = 2
"""The length of a state whose path's content was not read."""

_current: ContextVar[Reads | None] = ContextVar("reads", default=None)


def cache_folder() -> str:
    chosen = os.environ.get("XDG_CACHE_HOME", "")
    if os.path.isabs(chosen):
        return os.path.join(chosen, "skill-overlay")
    usual = {"darwin": "Library/Caches", "win32": "AppData/Local"}.get(sys.platform, ".cache")
    return os.path.join(home_folder(), usual, "skill-overlay")


def home_folder() -> str:
    """Return the user's home folder.

    Some containers have none. The result is then a missing path whose name explains a failed write.
    """
    path = os.path.expanduser("~")
    is_unknown = path == "~" or (path == os.sep and os.environ.get("HOME") == "")
    return os.path.abspath(f"{os.sep}HOME-is-not-set" if is_unknown else path)


def load_cached(key: object) -> Any:
    """Return the value cached under this key, or `None` if there is none from this very code."""
    try:
        with open(_entry_path(key), "rb") as file:
            checksum, _, content = file.read().partition(b"\n")
        if int(checksum) != zlib.crc32(content):
            return None
        full_key, code, value = content.rsplit(b"\n", 2)
        is_valid = full_key == ascii(key).encode() and _is_this_code(code)
        return json.loads(value) if is_valid else None
    except (OSError, ValueError):
        return None


def _is_this_code(code: bytes) -> bool:
    """Return whether an entry's code files are unchanged. Each list of them is checked once."""
    if code not in _recalled_code and are_unchanged(states := json.loads(code)):
        _recalled_code[code] = states
    return code in _recalled_code


def store_cached(entries: Iterable[tuple[object, object]]) -> None:
    """Cache each value under its key."""
    if not os.path.isdir(home_folder()):
        return
    files = sorted(_code_files().union(*_recalled_code.values()))
    code = json.dumps({path: state_of(path) for path in files})
    has_grown = False
    for key, value in entries:
        has_grown |= not os.path.exists(_entry_path(key))
        content = f"{key!a}\n{code}\n{json.dumps(value)}".encode()
        write_cache_file(_entry_path(key), b"%d\n%b" % (zlib.crc32(content), content))
    if has_grown:
        _prune()


def write_cache_file(path: str, data: bytes) -> None:
    """Write a file that can be made again. Do not wait for the disk, and ignore a failure."""
    temporary = f"{path}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(temporary, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.unlink(temporary)


class ResultCache:
    """A cache of named JSON values, each valid while the files that it came from are unchanged.

    It lets a run redo only the skills that changed. Many values depend on the same paths, so the
    state of each path is stored and checked once, and a value refers to it by its place in a list.
    """

    def __init__(self, key: object) -> None:
        self._key = key
        self._states: list[tuple[str, State]]
        self._stored: dict[str, tuple[list[int], Any]]
        self._states, self._stored = load_cached(key) or ([], {})
        with Reads() as reads:
            self._outdated = {
                place
                for place, (path, old) in enumerate(self._states)
                if not reads.adopt_state(path, old)
            }
        self._used: dict[str, tuple[list[int], Any]] = {}
        self._places: dict[tuple[str, int], int] | None = None

    def get(self, name: str) -> Any:
        """Return the cached value, or `None` if it is missing or out of date."""
        entry = self._stored.get(name)
        if entry is None or not self._outdated.isdisjoint(entry[0]):
            return None
        self._used[name] = entry
        return entry[1]

    def put(self, name: str, value: object, reads: Reads | None) -> None:
        """Cache the value, unless `reads` could miss a change to its files."""
        self._used.pop(name, None)
        if reads and (states := reads.cacheable_states()) is not None:
            self._used[name] = list(self._places_of(states)), value

    def result(self, name: str, work: Callable[[], object]) -> Any:
        """Return the cached value, or else call `work` and cache its result."""
        if (value := self.get(name)) is None:
            with Reads() as reads:
                value = work()
            self.put(name, value, reads)
        return value

    def save(self) -> None:
        """Store the values that this run used or added, and drop all others."""
        if self._places is None and len(self._used) == len(self._stored):
            return
        needed = sorted(set(chain.from_iterable(places for places, _ in self._used.values())))
        renumbered = {old: new for new, old in enumerate(needed)}
        entries = {
            name: ([renumbered[place] for place in places], value)
            for name, (places, value) in self._used.items()
        }
        store_cached([(self._key, ([self._states[place] for place in needed], entries))])

    def _places_of(self, states: dict[str, State]) -> Iterator[int]:
        """Yield the place of each state in the shared list, and append the states that are new."""
        # A run sees one state of each path, in its long or its short form.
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


def cache_run_output(reads: Reads, out: str, err: str) -> None:
    """Cache the output of a run that wrote no file, for `repeat_last_run` to print next time."""
    if _is_repeatable() and (states := reads.cacheable_states()):
        store_cached([(_run_key(), [states, out, err])])


def repeat_last_run() -> bool:
    """Print the same command's cached output if that is still valid. Return whether it was."""
    try:
        last = load_cached(_run_key()) if _is_repeatable() else None
    except OSError:  # The current folder is gone.
        return False
    if last is None or not are_unchanged(last[0]):
        return False
    for stream, text in zip((sys.stdout, sys.stderr), last[1:], strict=True):
        if stream:
            stream.buffer.write(text.encode(errors="backslashreplace"))
    return True


def relevant_environment() -> list[tuple[str, str]]:
    """Return the environment variables that can change the result of a run."""
    return sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith(_STARTS_OF_VARIABLES) or name.endswith(_ENDS_OF_VARIABLES)
    )


class Reads:
    """The paths that were read inside a `with` block, each with its state before the read.

    Blocks can be nested. An outer block also gets the paths of the blocks inside it.
    """

    def __init__(self, *, is_watched: bool = True) -> None:
        self.states: dict[str, State] = {}
        self.unwatched: dict[str, State] = {}
        """The paths that outdate a cache but wake no watcher, such as the output."""
        self.is_complete = True
        """False once the run has used an input that is no file, such as git's history."""
        self._is_watched = is_watched
        self._outer = _current.get()
        self._began: int = self._outer._began if self._outer else time.time_ns()
        self._seen: dict[str, State] = self._outer._seen if self._outer else {}

    def __enter__(self) -> Reads:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        if outer := self._outer:
            _merge_states(self.states, outer.states if self._is_watched else outer.unwatched)
            _merge_states(self.unwatched, outer.unwatched)
            outer.is_complete &= self.is_complete

    def note(self, path: str, with_content: bool) -> bool:
        """Note a path and the folders above it, and return whether the path exists."""
        state = self.states.get(path)
        if state is None:
            # Below a missing folder there is nothing to look at.
            if (folder := os.path.dirname(path)) not in (path, "") and not self.note(folder, False):
                return False
        elif not with_content or len(state) != _SHORT_STATE:
            return bool(state)
        self.states[path] = state = self._state(path, with_content)
        return bool(state)

    def have_changed(self) -> bool:
        return not are_unchanged(self.states)

    def cacheable_states(self) -> dict[str, State] | None:
        """Return the states to cache, or `None` if a change could go unnoticed.

        Two writes within one tick of the file system's clock leave the same time stamp.
        """
        states = dict(self.unwatched)
        _merge_states(self.states, states)
        stamps = (int(each) for state in states.values() for each in state[2:4])
        if not (self.is_complete and all(map(self._is_older_than_a_tick, stamps))):
            return None
        return {path: state for path, state in states.items() if not _is_implied(path, states)}

    def adopt(self, states: Mapping[str, State]) -> bool:
        """Record a cached result's files as read, and return whether all are unchanged."""
        return all(self.adopt_state(path, old) for path, old in states.items())

    def adopt_state(self, path: str, old: State) -> bool:
        """Note the path's old state if it is unchanged, and return whether it is."""
        if self._state(path, len(old) > _SHORT_STATE) != old:
            return False
        if len(old) >= len(self.states.get(path, ())):
            self.states[path] = old
        return True

    def _state(self, path: str, with_content: bool) -> State:
        """Return the path's state, which is looked up only once in a run."""
        if path not in self._seen:
            self._seen[path] = state_of(path)
        return self._seen[path] if with_content else self._seen[path][:_SHORT_STATE]

    def _is_older_than_a_tick(self, stamp: int) -> bool:
        """Return whether the time stamp precedes this run by over one file system clock tick."""
        tick = _FINE_TICK_NS if stamp % 1_000_000_000 else _COARSE_TICK_NS
        return stamp < self._began - tick


def unwatched() -> Reads | nullcontext[None]:
    """Return a context in which reads invalidate caches, but are not watched for changes."""
    return Reads(is_watched=False) if _current.get() else nullcontext()


def separate_reads() -> Reads | nullcontext[None]:
    """Return a context that collects the paths read inside it, if reads are being recorded."""
    return Reads() if _current.get() else nullcontext()


def note_read(path: str | os.PathLike[str], with_content: bool = True) -> None:
    """Note a read in the current `Reads`, if any. A folder's content is its list of names."""
    if reads := _current.get():
        reads.note(os.fspath(path), with_content)


def note_unknown_input() -> None:
    """Note that the run used an input that is no file, so that its result is not cached."""
    if reads := _current.get():
        reads.is_complete = False


def are_unchanged(states: Mapping[str, State]) -> bool:
    return all(state_of(path)[: len(old) or 1] == old for path, old in states.items())


def state_of(path: str) -> State:
    """Return the path's mode, link target, times, size and inode, or `[]` if it is missing."""
    try:
        status, target = os.lstat(path), ""
    except (OSError, ValueError):
        return []
    if stat.S_ISLNK(status.st_mode):
        target = f"{os.readlink(path)}\0{os.path.realpath(path)}"
        status = os.stat(path) if os.path.exists(path) else status
    times = [status.st_mtime_ns, status.st_ctime_ns]
    return [status.st_mode, target, *times, status.st_size, status.st_ino]


def _prune() -> None:
    """Remove the files that were not used for long, and the oldest entries beyond the limits."""
    too_old, size = time.time() - UNUSED_SECONDS, 0
    try:
        runs = sorted(_files_in(os.path.join(cache_folder(), "runs")), reverse=True)
        unwanted = [path for used, _, path in _files_in(cache_folder()) if used < too_old]
        for number, (used, own_size, path) in enumerate(runs):
            size += own_size
            if used < too_old or number >= _MOST_FILES or size > _MOST_BYTES:
                unwanted.append(path)
        for path in unwanted:
            os.unlink(path)
    except OSError:  # Another run is pruning too. The next run will finish the job.
        return


def _files_in(folder: str) -> list[tuple[float, int, str]]:
    """Return the time of last use, the size and the path of each file in the folder."""
    with os.scandir(folder) as entries:
        found = [(each.stat(), each.path) for each in entries if each.is_file()]
    return [(max(status.st_atime, status.st_mtime), status.st_size, path) for status, path in found]


def _entry_path(key: object) -> str:
    return os.path.join(cache_folder(), "runs", f"{zlib.crc32(ascii(key).encode()):08x}")


def _code_files() -> set[str]:
    """Return the files of Python, this package and the libraries that shape cached results."""
    from importlib.util import find_spec

    package = os.path.dirname(os.path.dirname(__file__))
    files = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    libraries = (spec.origin for spec in map(find_spec, _LIBRARIES) if spec and spec.origin)
    # The process that renders templates loads modules from this folder that this one may not.
    folder = os.path.join(package, "project")
    workers = (os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".py"))
    return {
        sys.executable,
        *libraries,
        *workers,
        *(file for file in files if file.startswith(package)),
    }


def _is_repeatable() -> bool:
    """Return whether this run is the hook, or a build whose output has no colour."""
    is_plain_build = sys.argv[1:2] == ["build"] and not (sys.stderr and sys.stderr.isatty())
    return is_plain_build or sys.argv[1:3] == HOOK_ARGUMENTS


def _run_key() -> object:
    """Return the inputs of this run other than files: its arguments, folder and environment."""
    return __file__, sys.argv[1:], os.getcwd(), relevant_environment()


def _merge_states(states: Mapping[str, State], into: dict[str, State]) -> None:
    """Copy the file states to `into`, keeping the more detailed one where both have a path."""
    for path, state in states.items():
        if path not in into or len(state) > len(into[path]):
            into[path] = state


def _is_implied(path: str, states: Mapping[str, State]) -> bool:
    """Return whether the path is missing and the state of its folder already shows that."""
    return not states[path] and len(states.get(os.path.dirname(path), ())) > _SHORT_STATE
