"""An installed skill as this machine last saw it: its text files, and its installer's record.

A later difference is judged against these sightings. Each skill has one file in the personal store,
which holds each text once. Git ignores the file, since it means nothing on another machine.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.context.agents import SEEN_FOLDER, Home
from hatch_skill_overlay.disk.reader import parse_stored
from hatch_skill_overlay.document.text import decode, digest
from hatch_skill_overlay.installed.by_hand import lines_in
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.store import content_id

_VERSION = 1


class Sighting(NamedTuple):
    """One text file of a skill, as a run saw it."""

    live: bytes
    """The content that the agent read."""
    source: bytes | None
    """The installer's own file, which may lie behind a link. `None` if a layer adds the file."""
    upstream: bytes
    """The installer's file without the text that the user typed into it."""

    @property
    def is_ours(self) -> bool:
        """Whether we had put our text in the place of the installer's."""
        return self.source not in (None, self.live)


class Unsettled(NamedTuple):
    """A change that may be the user's. Both versions are kept until the user says whose it is."""

    file: str
    before: bytes | None
    """The file before the change, or `None` if the file was added."""
    after: bytes
    upstream: bytes | None
    """The installer's text that `before` was made from."""
    date: str
    is_yours: bool = False
    """Whether the change is proven to be the user's, and only waits for the workspace's trust."""
    is_rewrite: bool = False
    """Whether the change replaced our whole file, as an installer without a record does."""

    @property
    def added_lines(self) -> set[str]:
        return lines_in(decode(self.after)) - lines_in(decode(self.before or b""))

    @property
    def id(self) -> str:
        """The id by which the user names this change, derived from its file and texts."""
        return f"c{digest(b'%b %b %b' % (self.file.encode(), self.before or b'', self.after))[:6]}"


@dataclass(frozen=True)
class Seen:
    """Everything that this machine remembers of one skill from the last run."""

    folder: str = ""
    mark: str = ""
    """The state of the installer's record. It is empty if the installer keeps none."""
    files: Mapping[str, Sighting] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    """The target of each text file that was a link."""
    coming: Mapping[str, Sighting] = field(default_factory=dict)
    """The files that a run is about to write, so that the next run knows them after a kill."""
    earlier: Mapping[str, Mapping[str, Sighting]] = field(default_factory=dict)
    """The files that we left in a plugin's earlier folders, to which a rollback may return."""
    overlays: Mapping[str, bytes] = field(default_factory=dict)
    """The overlays that the live `SKILL.md` was made with, by name and weakest first."""
    private: Mapping[str, bytes] = field(default_factory=dict)
    """A personal overlay's files in a workspace skill's folder. No shared store may copy them."""
    anchors: Mapping[str, bytes] = field(default_factory=dict)
    """For each anchor of an overlay outside the file, the upstream in which it first matched."""
    unsettled: tuple[Unsettled, ...] = ()
    former: tuple[str, ...] = ()
    """The names of the text files that the skill once had."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """The keys of the warnings that the user was given already, and gets only once."""

    def encode(self) -> bytes:
        """Return the sighting as JSON, in which each distinct text is stored once."""
        texts: dict[str, str] = {}

        def stored(data: bytes) -> str:
            texts[name := content_id(data)] = data.decode(errors="surrogateescape")
            return name

        document = json.dumps({"version": _VERSION, **vars(self)}, default=stored, sort_keys=True)
        return f'{document[:-1]}, "texts": {json.dumps(texts, sort_keys=True)}}}\n'.encode()


def seen_file(skill: InstalledSkill, home: Home) -> Path:
    """Return the file that holds the skill's sighting. All versions of a plugin share one."""
    is_plugins = skill.origin is Origin.PLUGIN
    place = os.fsencode(f"{skill.store}\n{skill.places[0] if is_plugins else skill.folder}")
    return home.store / SEEN_FOLDER / f"{digest(place)[:16]}.json"


def parse_seen(data: bytes | None, path: Path) -> Seen:
    """Parse a sighting's file. If that file is missing or damaged, nothing was seen."""
    return parse_stored(data or b"", path, _VERSION, _from_json) or Seen()


def _from_json(document: Any) -> Seen:
    texts = {key: text.encode(errors="surrogateescape") for key, text in document["texts"].items()}

    def sightings(files: Any) -> dict[str, Sighting]:
        return {
            name: Sighting(texts[live], texts.get(source), texts.get(upstream, b""))
            for name, (live, source, upstream) in files.items()
        }

    def contents(key: str) -> dict[str, bytes]:
        return {name: texts[each] for name, each in document[key].items()}

    return Seen(
        document["folder"],
        document["mark"],
        sightings(document["files"]),
        document["links"],
        sightings(document["coming"]),
        {folder: sightings(files) for folder, files in document["earlier"].items()},
        contents("overlays"),
        contents("private"),
        contents("anchors"),
        tuple(
            Unsettled(file, texts.get(before), texts[after], texts.get(upstream), *rest)
            for file, before, after, upstream, *rest in document["unsettled"]
        ),
        tuple(document["former"]),
        document["notes"],
    )
