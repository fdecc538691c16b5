"""Find the files that may be an `X.yaml` or a graph, without the cost of a YAML parser."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.search.finder import source_tree
from hatch_skill_overlay.records.installers import record_in

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import Governed

WRAPPER_FILE = "X.yaml"
WRAPPERS_FOLDER = "skills-overlays"


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def as_wrapper_file(path: Path) -> Path | None:
    """The file that a path means, if it names YAML, or the folder that `wrap` made for a skill."""
    is_folder = WRAPPERS_FOLDER in path.parts and path.is_dir()
    file = path / WRAPPER_FILE if is_folder else path
    return file if is_yaml(file) and file.is_file() else None


def installed_from(folder: Path) -> str | None:
    """The name of the `X.yaml` that a skill came from. Such a copy is not what was pinned."""
    record = record_in(folder)
    name, _, file = (record.source or "" if record else "").rpartition("/")
    return name if file == WRAPPER_FILE else None


def wrapper_folders(places: Places) -> list[Path]:
    roots = dict.fromkeys([places.project.root, *places.workspaces])
    return [root / WRAPPERS_FOLDER for root in roots]


def wrapper_files(places: Places) -> list[Path]:
    """Those that lie where `wrap` puts them."""
    folders = wrapper_folders(places)
    return [file for folder in folders for file in sorted(folder.rglob(WRAPPER_FILE))]


def examine_workspace(places: Places) -> list[Governed]:
    if not (files := wrapper_files(places)):
        return []
    from hatch_skill_overlay.pins.lint import examine_files

    return examine_files(files, places)


def yaml_files(top: Path, out: Path) -> Iterator[Path]:
    """Not in what is generated, nor in a dot-folder other than runx's own."""
    for folder in (*source_tree(top, out), *source_tree(top / ".runx", out)):
        files = sorted(folder.glob("*.y*ml"))
        yield from (file for file in files if is_yaml(file) and os.path.isfile(file))
    # A vendor may be called `site` or `dist`.
    yield from sorted((top / WRAPPERS_FOLDER).rglob(WRAPPER_FILE))
