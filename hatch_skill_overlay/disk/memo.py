"""Remember a result for each of many skills, so that a run works out only those that changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from hatch_skill_overlay.disk.cache import recall, remember
from hatch_skill_overlay.disk.reads import Reads

if TYPE_CHECKING:
    from hatch_skill_overlay.disk.reads import State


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
