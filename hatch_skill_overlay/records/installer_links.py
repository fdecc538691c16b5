"""The record of an installer's links that we have replaced, by which we follow and restore them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.disk.versions import parse_stored
from hatch_skill_overlay.document.text import digest

VERSION = 1
FOLDER = "."
"""The name of the skill's folder itself among the remembered links."""

Links = Mapping[str, str]
"""What each link said, by its path from the skill's folder."""


def remembered_links(home: Home, folder: Path) -> dict[str, str]:
    def parse(document: Any) -> dict[str, str]:
        return {str(name): str(target) for name, target in document["links"].items()}

    path = links_file(home, folder)
    return parse_stored(bytes_in(path), path, VERSION, parse) or {}


def links_data(folder: Path, links: Links) -> bytes | None:
    document = {"version": VERSION, "folder": str(folder), "links": dict(sorted(links.items()))}
    return json.dumps(document, indent=1).encode() if links else None


def target_of(folder: Path, name: str, links: Links) -> Path:
    return (folder / name).parent / links[name]


def steps_to(name: str) -> list[str]:
    """The skill's folder, each folder below it, and at last the file."""
    parts = name.split("/")
    return [FOLDER, *("/".join(parts[: size + 1]) for size in range(len(parts)))]


def links_file(home: Home, folder: Path) -> Path:
    """The file that remembers a folder's links.

    It is in the personal store, since targets are local paths and must stay out of a workspace's.
    """
    return home.store / ".links" / f"{digest(os.fsencode(folder))[:16]}.json"
