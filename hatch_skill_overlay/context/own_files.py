"""Read the files that an overlay adds to its skill."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from hatch_skill_overlay.context.search.contents import is_held_back
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    os_error,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import is_safe, loops
from hatch_skill_overlay.document.names import is_litter
from hatch_skill_overlay.overlay.parse import OwnFile


def read_own_files(
    top: Path, may_read: Callable[[Path], bool], is_shared: bool
) -> tuple[tuple[OwnFile, ...], tuple[Diagnostic, ...]]:
    """The files below the folder, and a warning for each that is left out.

    Raises for one that cannot be read, which must not pass for one that the user has deleted.
    """
    files, found, private = [], [], []
    try:
        for path in _files_below(top, may_read):
            name = path.relative_to(top).as_posix()
            if is_shared and is_held_back(path, top):
                private.append(name)
            elif is_safe(name) and name == name.strip() and reader.is_file(path):
                data, mode = reader.read_bytes(path), reader.permissions_of(path)
                files.append(OwnFile(name, path, data, mode))
            else:
                message = "left out: this is no plain file, or has a name that some systems refuse"
                found.append(
                    warning("overlay.file-clash", message, path, hint="Rename or remove it.")
                )
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "read")) from None
    if private:
        message = f"left out as private: {some_of(private)}"
        hint = "A workspace's overlay is shared. Keep such files in a personal one."
        found.append(warning("overlay.file-clash", message, top, hint=hint))
    return tuple(files), tuple(found)


def _files_below(folder: Path, may_read: Callable[[Path], bool]) -> Iterator[Path]:
    for name, entry in reader.entries_in(folder).items():
        path = folder / name
        if is_litter(name):
            continue
        if not may_read(path):
            message = (
                "this file of a workspace overlay is reached by a link that leaves the workspace"
            )
            raise SkillOverlayError(error("overlay.outside", message, path, hint="Copy it in."))
        if entry.is_folder and not (entry.is_link and loops(path)):
            yield from _files_below(path, may_read)
        else:
            yield path
