"""Recognise the files that may hold personal text, whatever setting selected them."""

import zipfile
from pathlib import Path

from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.agents import PROJECT_FOLDERS
from hatch_skill_overlay.files import real_path
from hatch_skill_overlay.overlay.find import is_overlay_name
from hatch_skill_overlay.render.sources import MANIFEST

PRIVATE_CLASSIFIER = "Private :: Do Not Upload"
ZIP_MARK = b"skill-overlay:"

_PRIVATE_FOLDERS = (".claude", ".skill-overlay", *PROJECT_FOLDERS)


def without_private(root: Path, files: list[IncludedFile]) -> list[IncludedFile]:
    return [file for file in files if not is_private(root, Path(file.path))]


def is_private(root: Path, path: Path) -> bool:
    """Whether this is a raw overlay, a file of an agent, or the output of an earlier build."""
    folders = _folders_above(root, path)
    return (
        is_overlay_name(path.name)
        or (path.is_symlink() and is_overlay_name(real_path(path).name))
        or any(folder.match(name) for folder in folders for name in _PRIVATE_FOLDERS)
        or any((folder / MANIFEST).is_file() for folder in folders)
        or is_personal_archive(path)
    )


def is_personal_archive(path: Path) -> bool:
    """Go by content, since `hatch build LOCATION` may have left an archive anywhere."""
    if path.suffix == ".zip":
        return zip_comment(path).startswith(ZIP_MARK)
    return path.suffix == ".whl" and _has_private_classifier(path)


def zip_comment(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment
    except (OSError, zipfile.BadZipFile):
        return b""


def _has_private_classifier(wheel: Path) -> bool:
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
            lines = [line for name in names for line in archive.read(name).splitlines()]
    except (OSError, zipfile.BadZipFile):
        return False
    return f"Classifier: {PRIVATE_CLASSIFIER}".encode() in lines


def _folders_above(root: Path, path: Path) -> list[Path]:
    # The project's own place says nothing: it may well lie in `.claude/worktrees/`.
    return [folder for folder in path.parents if not root.is_relative_to(folder)]
