"""Find the files that may be an `X.yaml` or a graph, without the cost of a YAML parser."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error, short_path
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.project.finder import searched_paths

WRAPPERS_FOLDER = "skills-overlays"


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def as_wrapper_file(path: Path) -> Path | None:
    """Return the YAML file that a path names, directly or as a folder that `wrap` made."""
    is_folder = WRAPPERS_FOLDER in path.parts and reader.is_dir(path)
    file = path / WRAPPER_FILE if is_folder else path
    return file if is_yaml(file) and reader.is_file(file) else None


def refuse_missing_wrapper(source: str, places: Places) -> None:
    """Raise if the source names a missing `X.yaml`, so that it is not taken for OWNER/REPO."""
    parts, path = Path(source).parts, absolute_path(source)
    if not parts or ":" in source or parts[0].endswith(".com") or reader.exists(path):
        return
    # A repository may be called `owner/js.yaml`.
    if parts[0] == WRAPPERS_FOLDER or path.name == WRAPPER_FILE or (is_yaml(path) and parts[2:]):
        known = [short_path(file, Path.cwd()) for file in wrapper_files(places)]
        hint = f"{did_you_mean(source, known)}To create the file, run 'skill-overlay wrap SKILL'."
        raise SkillOverlayError(
            error("install.source", "this file does not exist", path, hint=hint)
        )


def wrapper_files(places: Places) -> list[Path]:
    """Return the `X.yaml` files that lie where `wrap` puts them."""
    roots = dict.fromkeys([places.project.root, *places.workspaces])
    return [file for root in roots for file in _wrapper_files_below(root / WRAPPERS_FOLDER)]


def yaml_files(top: Path, out: Path) -> Iterator[Path]:
    """Yield the YAML files below `top`, skipping generated and dot-folders except `.runx`."""
    for folder in (*searched_paths(top, out), *searched_paths(top / ".runx", out)):
        files = sorted(reader.glob(folder, "*.y*ml"))
        yield from (file for file in files if is_yaml(file) and reader.is_file(file))
    # A vendor may be called `site` or `dist`.
    yield from _wrapper_files_below(top / WRAPPERS_FOLDER)


def _wrapper_files_below(folder: Path) -> list[Path]:
    return sorted(path for path in reader.everything_below(folder) if path.name == WRAPPER_FILE)
