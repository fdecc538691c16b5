"""Where overlays are looked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import product
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.copied_overlay import is_copy_of_any, is_marked_as_personal
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    short_path,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import lies_in
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import FOR_ALL, MISNAMED_OVERLAY, OVERLAY_FILE, OWN_FILES
from hatch_skill_overlay.document.text import read_text
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.overlay.parse import Overlay, parse_overlay
from hatch_skill_overlay.overlay.precedence import by_rank


def workspace_folders(root: Path, home: Home) -> tuple[Path, ...]:
    """The root, and its parents up to the git root. The home folder is never among them."""
    top = git_root(root) or root
    folders: list[Path] = []
    for folder in (root, *root.parents):
        if real_path(folder) == real_path(home.path):
            break
        folders.append(folder)
        if folder == top:
            break
    return tuple(folders)


@dataclass(frozen=True)
class Lookup:
    """The folders in which one run looks for overlays."""

    root: Path
    workspaces: tuple[Path, ...]
    home: Home
    within: Callable[[Path], bool] | None = field(default=None, repr=False)
    """For a root that may be a stranger's: whether an overlay below it is its own to read."""

    def candidates(self, layer: Layer, names: Sequence[str], beside: Path | None) -> list[Path]:
        """Every path at which a skill's overlay would count, the winning one first.

        `names` are the skill's overlay folder names, and `beside` is its source folder.
        """
        return self._candidates(layer, names, beside, lambda _: True)

    def _candidates(
        self, layer: Layer, names: Sequence[str], beside: Path | None, keep: Callable[[Path], bool]
    ) -> list[Path]:
        if layer is Layer.PERSONAL:
            return list(_paths_in(list(filter(keep, self._personal_folders)), names))
        by_workspace = [list(filter(keep, folders)) for folders in self._workspace_folders]
        paths = list(_paths_in(by_workspace[0], names)) if by_workspace else []
        if beside and not self.is_personal(beside / OVERLAY_FILE):
            paths.append(beside / OVERLAY_FILE)
        for folders in by_workspace[1:]:
            paths += _paths_in(folders, names)
        return list(dict.fromkeys(paths))

    def find(
        self,
        layers: LayerChoice,
        names: Sequence[str],
        beside: Path | None = None,
        called: Collection[str] = (),
    ) -> tuple[list[Overlay], list[Diagnostic]]:
        """A skill's overlays, the weakest first.

        With the names that the skill is `called`, those for all skills count too.
        """
        overlays: dict[Path, Overlay] = {}
        diagnostics: list[Diagnostic] = []
        # Of the many agents' folders, few are there.
        is_there = cache(reader.is_dir)
        searches = [([FOR_ALL], None)] if called else []
        for layer, (own, folder) in product(sorted(layers), [*searches, (names, beside)]):
            candidates = self._candidates(layer, own, folder, is_there)
            candidates = [path for path in candidates if reader.lexists(path.parent)]
            paths = _existing(candidates)
            if not paths:
                diagnostics += (each for path in candidates for each in _near_misses(path.parent))
                continue
            diagnostics += (self._shadowed(path, paths[0], layer) for path in paths[1:])
            try:
                overlay = self.read(paths[0], layer)
                if layer is Layer.WORKSPACE and self._is_copied(overlay, own, folder):
                    diagnostics.append(_copied_warning(overlay.path))
                elif overlay.is_for(called):
                    # One file that is reached both ways is the workspace's, which comes last.
                    overlays[real_path(overlay.path)] = overlay
            except SkillOverlayError as problem:
                diagnostics += problem.diagnostics
        return by_rank(overlays.values()), diagnostics

    def read(self, path: Path, layer: Layer) -> Overlay:
        """The overlay with its files. Either may be missing."""

        def may_read(each: Path) -> bool:
            return layer is not Layer.WORKSPACE or self._lies_in_workspace(each)

        if not may_read(path):
            message = "this workspace overlay is a link to a file outside the workspace"
            hint = "Copy the text into the workspace, or make it a personal overlay."
            raise SkillOverlayError(error("overlay.outside", message, path, hint=hint))
        if not reader.is_dir(folder := path.with_name(OWN_FILES)):
            return parse_overlay(read_text(path), layer, path)
        from hatch_skill_overlay.context.own_files import read_own_files

        overlay = parse_overlay(read_text(path) if reader.lexists(path) else "", layer, path)
        files, found = read_own_files(folder, may_read, layer is Layer.WORKSPACE)
        return replace(overlay, files=files, diagnostics=(*overlay.diagnostics, *found))

    def all_overlays(self, layer: Layer) -> list[Path]:
        """Each overlay in the layer's folders, whatever skill it is for."""
        by_workspace = (
            [self._personal_folders] if layer is Layer.PERSONAL else self._workspace_folders
        )
        folders = (
            folder for folders in by_workspace for folder in folders if reader.is_dir(folder)
        )
        return _existing([p for each in folders for p in _paths_in([each], reader.names_in(each))])

    def is_personal(self, path: Path) -> bool:
        """Whether the file lies where personal overlays are looked for."""
        return real_path(path.parent).parent in self._real_personal_folders

    def _is_copied(self, overlay: Overlay, names: Sequence[str], beside: Path | None) -> bool:
        """Whether this workspace overlay is a personal one, in a copy of its skill's folder."""
        personal = _paths_in(self._personal_folders, names)
        is_copy = overlay.path.parent == beside and is_copy_of_any(overlay.path, personal)
        return is_copy or is_marked_as_personal(overlay)

    def _lies_in_workspace(self, path: Path) -> bool:
        if self.within and path.is_relative_to(self.root) and not self.within(path):
            return False
        real = real_path(path)
        bounds = [real_path(folder) for folder in (self.root, *self.workspaces)]
        return any(lies_in(real, each) for each in bounds) and not self.is_personal(
            _overlay_of(real)
        )

    def _shadowed(self, path: Path, winner: Path, layer: Layer) -> Diagnostic:
        message = f"this {layer} overlay is not used: {short_path(winner, self.root)} comes first"
        hint = "Move its text into that file, and delete this one."
        return warning("overlay.shadowed", message, path, hint=hint)

    @cached_property
    def _workspace_folders(self) -> list[list[Path]]:
        return [[each / name for name in PROJECT_FOLDERS] for each in self.workspaces]

    @cached_property
    def _personal_folders(self) -> tuple[Path, ...]:
        return (*self.home.skills_folders, self.home.safe_overlays)

    @cached_property
    def _real_personal_folders(self) -> frozenset[Path]:
        # Dotfiles may link a personal folder to a repo's own; that one stays the workspace's.
        own = {real_path(each) / name for each in self.workspaces for name in PROJECT_FOLDERS}
        return frozenset(map(real_path, self._personal_folders)) - own


def _overlay_of(path: Path) -> Path:
    """The overlay that a file belongs to, or else the file itself."""
    return next((each for each in path.parents if each.name == OWN_FILES), path)


def _paths_in(folders: Sequence[Path], names: Sequence[str]) -> Iterator[Path]:
    return (folder.joinpath(name, OVERLAY_FILE) for name in names for folder in folders)


def _copied_warning(path: Path) -> Diagnostic:
    message = "left out: this is a personal overlay that was copied with its skill"
    hint = "Delete it. If it is the team's, put its text into the skill itself."
    return warning("publish.personal", message, path, hint=hint)


def _near_misses(folder: Path) -> Iterator[Diagnostic]:
    """Warn where somebody may believe that this folder gives an overlay."""
    try:
        names = list(reader.entries_in(folder))
    except OSError as problem:
        message = f"any overlay here is left out: {problem.strerror}"
        hint = "Mend the link or the permissions, or remove it."
        yield warning("overlay.unused", message, folder, hint=hint)
        return
    for name in filter(MISNAMED_OVERLAY.fullmatch, names):
        kind, right = (
            ("folder", OWN_FILES) if reader.is_dir(folder / name) else ("file", OVERLAY_FILE)
        )
        message = f"this {kind} is not read as an overlay"
        yield warning("overlay.unused", message, folder / name, hint=f"Name it {right}.")


def is_overlay_at(path: Path) -> bool:
    """Whether an overlay is at this path, if only by the folder of its files."""
    return reader.lexists(path) or reader.is_dir(path.with_name(OWN_FILES))


def _existing(paths: Sequence[Path]) -> list[Path]:
    """The paths that exist, each file once however many links lead to it."""
    found: dict[Path, Path] = {}
    for path in paths:
        if is_overlay_at(path):
            found.setdefault(real_path(path), path)
    return list(found.values())
