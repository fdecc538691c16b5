"""Find and read a skill's overlays, and decide which are personal and which are the team's.

An overlay in a workspace is personal if git does not share it. A personal overlay that came into a
workspace with a copy of its skill is left out, so that it is never published.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import chain, product, takewhile
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS, Home, workspace_folders
from hatch_skill_overlay.context.skill_files import is_litter_or_private
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import is_ignored, is_tracked
from hatch_skill_overlay.disk.paths import is_looping_link, is_plain_path, lies_in
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.names import (
    FILES_FOLDER,
    FOR_ALL,
    MISNAMED_OVERLAY,
    OVERLAY_FILE,
    SKILL_FILE,
    SKILL_TEMPLATE,
    is_litter,
)
from hatch_skill_overlay.document.text import read_text, searchable, to_lf
from hatch_skill_overlay.overlay.layers import BOTH, Layer, LayerChoice
from hatch_skill_overlay.overlay.parse import NO_HEADER, Overlay, OverlayFile, parse_overlay
from hatch_skill_overlay.overlay.precedence import weakest_first
from hatch_skill_overlay.overlay.slot import built_in_text

_AGENT_FOLDERS = tuple(dict.fromkeys(name.partition("/")[0] for name in PROJECT_FOLDERS))


class _Candidate(NamedTuple):
    """A path at which an overlay would count."""

    path: Path
    workspace: Path | None
    level: int = 0
    """The number of workspaces that are nearer than this one."""


@dataclass(frozen=True)
class OverlayFinder:
    """The folders in which one run looks for overlays."""

    root: Path
    workspaces: tuple[Path, ...]
    home: Home
    within: Callable[[Path], bool] | None = field(default=None, repr=False)
    """The test of whether a file below the root may be read, if the root may be a stranger's."""
    looks_above: bool = True
    """Whether the search goes on above the workspaces, in the folders that the user trusts."""
    is_release: bool = False
    """Whether the root came out of a package, which holds only the team's overlays."""
    folder_names: tuple[str, ...] = PROJECT_FOLDERS
    """The folders of a workspace that hold its overlays."""

    def candidates(self, scope: Layer, names: Sequence[str], beside: Path | None) -> list[Path]:
        """Return every path at which an overlay would count, the nearest first.

        `scope` chooses the home folder or the workspaces. `names` are the folder names that the
        skill's overlay may have, and `beside` is the skill's own folder.
        """
        return [each.path for each in self._candidates(scope, names, beside, lambda _: True, ())]

    def path_for_new_overlay(self, layer: Layer, name: str) -> Path | None:
        """Return the path for a new overlay. A personal one goes where no installer deletes it."""
        if layer is Layer.PERSONAL:
            return self.home.stored_overlays / name / OVERLAY_FILE
        paths = self.candidates(layer, [name], None)
        return next((path for path in paths if not reader.link_target(path.parent)), None)

    def find(
        self,
        layers: LayerChoice,
        names: Sequence[str],
        beside: Path | None = None,
        called: Collection[str] = (),
        scopes: LayerChoice = BOTH,
    ) -> tuple[list[Overlay], list[Diagnostic]]:
        """Return a skill's overlays of these `layers`, the weakest first, and any problems.

        `scopes` says where to look: in the home folder, in the workspaces or in both. If the names
        that the skill is `called` are given, the `_all` overlays that match them are included.
        """
        overlays: dict[Path, list[Overlay]] = {}
        diagnostics: list[Diagnostic] = []
        above: list[Path] = []
        if Layer.PERSONAL not in layers:
            scopes &= layers
        elif Layer.WORKSPACE in scopes:
            above, diagnostics = self._trusted_folders_above(names)
        # Few of the agents' folders exist, so each is tested once before its paths are built.
        is_folder = cache(reader.is_dir)
        searches = [([FOR_ALL], None), (names, beside)] if called else [(names, beside)]
        for scope, (folder_names, skill_folder) in product(sorted(scopes), searches):
            candidates = self._candidates(scope, folder_names, skill_folder, is_folder, above)
            present = [each for each in candidates if reader.lexists(each.path.parent)]
            for number, place in reversed(list(enumerate(present))):
                if not is_overlay_at(place.path):
                    diagnostics += _warn_of_misnamed_overlays(place.path.parent)
                    continue
                try:
                    found = self._overlays_at(place, layers, is_above=place.workspace in above)
                except SkillOverlayError as problem:
                    diagnostics += problem.diagnostics
                    continue
                if any(self._is_personal_copy(each, folder_names, skill_folder) for each in found):
                    message = "this file is a copy of a personal overlay, so it is ignored"
                    hint = "Delete the file, or move its text into the skill to share it."
                    diagnostics.append(warning("publish.personal", message, place.path, hint=hint))
                    continue
                nearness = (-place.level, folder_names != [FOR_ALL], -number)
                # One file that is reached in several ways counts once, at the nearest.
                overlays[real_path(place.path)] = [
                    replace(each, nearness=nearness) for each in found if each.is_for(called)
                ]
        return weakest_first(chain.from_iterable(overlays.values())), diagnostics

    def read(self, path: Path, layer: Layer, workspace: Path | None = None) -> Overlay:
        """Read an overlay's text and its files. It may lack one of the two."""
        # The bound holds for an overlay that git ignores too, since a download may contain one.
        bound = workspace or (self.root if layer is Layer.WORKSPACE else None)

        def may_read(each: Path) -> bool:
            return bound is None or self._lies_in_workspace(each, bound)

        if not may_read(path):
            message = "this workspace overlay is a link to a file outside the workspace"
            hint = "Copy the text into the workspace, or make it a personal overlay."
            raise SkillOverlayError(error("source.link", message, path, hint=hint))
        folder = path.with_name(FILES_FOLDER)
        if not reader.is_dir(folder):
            return replace(parse_overlay(read_text(path), layer, path), workspace=workspace)

        overlay = parse_overlay(read_text(path) if reader.lexists(path) else "", layer, path)
        files, found = _read_added_files(folder, may_read, layer is Layer.WORKSPACE)
        diagnostics = (*overlay.diagnostics, *found)
        return replace(overlay, files=files, diagnostics=diagnostics, workspace=workspace)

    def all_overlays(self, scope: Layer) -> list[Path]:
        """Return the overlays of all skills, in the home folder or in the workspaces."""
        if scope is Layer.PERSONAL:
            return overlays_in(self._personal_folders)
        return overlays_in(each / name for each in self.workspaces for name in PROJECT_FOLDERS)

    def folders_above(self) -> list[Path]:
        """Return the folders between repository and home folder that hold an agent's folder."""
        return [
            folder
            for folder in (self._parents_above_repository if self.looks_above else ())
            if any(reader.is_dir(folder / name) for name in _AGENT_FOLDERS)
        ]

    def is_private(self, path: Path) -> bool:
        """Return whether a workspace's overlay, or a file of one, is not shared through git."""
        if self.is_release:
            return False
        return is_ignored(path, self.root) or (
            not is_tracked(path) and self._is_reached_from_home(path)
        )

    def is_personal(self, path: Path) -> bool:
        """Return whether the file lies in a folder for personal overlays."""
        return real_path(path.parent).parent in self._real_personal_folders

    def _trusted_folders_above(self, names: Sequence[str]) -> tuple[list[Path], list[Diagnostic]]:
        """Return the trusted `folders_above`, and a note for each other that has an overlay."""
        folders = self.folders_above()
        if not folders:
            return [], []
        from hatch_skill_overlay.context.trust import is_trusted

        trusted, notes = [], []
        for folder in folders:
            paths = _overlay_paths(_folders_in(folder, PROJECT_FOLDERS), [*names, FOR_ALL])
            if is_trusted(folder, self.home):
                trusted.append(folder)
            elif any(map(is_overlay_at, paths)):
                message = "this folder's overlays are not used, because you have not trusted it yet"
                hint = "To trust the folder, run 'skill-overlay apply' in it once."
                notes.append(note("overlay.untrusted", message, folder, hint))
        return trusted, notes

    def _candidates(
        self,
        scope: Layer,
        names: Sequence[str],
        beside: Path | None,
        keep: Callable[[Path], bool],
        above: Sequence[Path],
    ) -> list[_Candidate]:
        """Return each path in this scope at which the skill may have an overlay, nearest first."""
        if scope is Layer.PERSONAL:
            paths = _overlay_paths(list(filter(keep, self._personal_folders)), names)
            return [_Candidate(path, None) for path in paths]
        found: dict[Path, _Candidate] = {}
        for level, workspace in enumerate([*(self.workspaces or [None]), *above]):
            folders = _folders_in(workspace, self.folder_names) if workspace else ()
            own = list(_overlay_paths(list(filter(keep, folders)), names))
            if beside and level == 0 and not self.is_personal(beside / OVERLAY_FILE):
                own.append(beside / OVERLAY_FILE)
            for path in own:
                found.setdefault(path, _Candidate(path, workspace or self.root, level))
        return list(found.values())

    def _overlays_at(self, place: _Candidate, layers: LayerChoice, is_above: bool) -> list[Overlay]:
        """Read the overlay at this place, and return its parts that belong to these layers.

        The files of a team's overlay that git does not share become a separate, personal overlay.
        """
        path, workspace = place.path, place.workspace
        has_text = reader.lexists(path)
        is_personal = workspace is None or is_above or (has_text and self.is_private(path))
        if is_personal and Layer.PERSONAL not in layers:
            return []
        overlay = self.read(path, Layer.PERSONAL if is_personal else Layer.WORKSPACE, workspace)
        parts = [overlay]
        private = [] if is_personal else [f for f in overlay.files if self.is_private(f.path)]
        if private:
            shared = tuple(file for file in overlay.files if file not in private)
            header = NO_HEADER._replace(skills=overlay.header.skills)
            own = Overlay(Layer.PERSONAL, path, (), (), (), header, tuple(private), "", workspace)
            parts = [replace(overlay, files=shared), own] if has_text or shared else [own]
        return [each for each in parts if each.layer in layers]

    def _is_reached_from_home(self, path: Path) -> bool:
        """Return whether a personal folder, or a link in one, leads to the file's overlay."""
        overlay = _overlay_of(path).with_name(OVERLAY_FILE)
        for folder in filter(reader.is_dir, self._personal_folders):
            links = (name for name, entry in reader.entries_in(folder).items() if entry.is_link)
            seen = _overlay_paths([folder], [overlay.parent.name, *links])
            if real_path(overlay) in map(real_path, seen):
                return True
        return False

    def _is_personal_copy(
        self, overlay: Overlay, names: Sequence[str], beside: Path | None
    ) -> bool:
        """Return whether a workspace overlay is a personal one that was copied with its skill."""
        if overlay.layer is not Layer.WORKSPACE:
            return False
        if overlay.path.parent == beside and (content := _content_in_built_skill(overlay.path)):
            for path in _overlay_paths(self._personal_folders, names):
                is_other_file = real_path(path) != real_path(overlay.path)
                if is_other_file and _content_in_built_skill(path) == content:
                    return True
        return _is_built_in_as_personal(overlay)

    def _lies_in_workspace(self, path: Path, workspace: Path) -> bool:
        """Return whether the file, with links resolved, is in a workspace and not personal."""
        if self.within and path.is_relative_to(self.root) and not self.within(path):
            return False
        real = real_path(path)
        bounds = [real_path(folder) for folder in (self.root, workspace, *self.workspaces)]
        is_inside = any(lies_in(real, each) for each in bounds)
        return is_inside and not self.is_personal(_overlay_of(real))

    @cached_property
    def _parents_above_repository(self) -> list[Path]:
        home = real_path(self.home.path)
        inside = {*self.workspaces, *workspace_folders(self.root, self.home)}
        parents = takewhile(
            lambda each: not home.is_relative_to(real_path(each)), self.root.parents
        )
        return [folder for folder in parents if folder not in inside]

    @cached_property
    def _personal_folders(self) -> tuple[Path, ...]:
        return (*self.home.skills_folders, self.home.stored_overlays)

    @cached_property
    def _real_personal_folders(self) -> frozenset[Path]:
        # Dotfiles may link a personal folder to a repo's own; that one stays the workspace's.
        own = {real_path(each) / name for each in self.workspaces for name in PROJECT_FOLDERS}
        return frozenset(map(real_path, self._personal_folders)) - own


def is_overlay_at(path: Path) -> bool:
    """Return whether the overlay's text or its folder of files exists."""
    return reader.lexists(path) or reader.is_dir(path.with_name(FILES_FOLDER))


def overlays_in(folders: Iterable[Path]) -> list[Path]:
    """Return the overlays in these skills folders, each once however many links lead to it."""
    found: dict[Path, Path] = {}
    for folder in filter(reader.is_dir, folders):
        for path in filter(is_overlay_at, _overlay_paths([folder], reader.names_in(folder))):
            found.setdefault(real_path(path), path)
    return list(found.values())


def _overlay_of(path: Path) -> Path:
    """Return the `SKILL.local` folder that holds the file, or else the file itself."""
    return next((each for each in path.parents if each.name == FILES_FOLDER), path)


@lru_cache  # The same paths are needed for every skill, and are slow to build.
def _folders_in(workspace: Path, names: tuple[str, ...]) -> Sequence[Path]:
    return [workspace / name for name in names]


def _overlay_paths(folders: Sequence[Path], names: Sequence[str]) -> Iterator[Path]:
    return (folder.joinpath(name, OVERLAY_FILE) for name in names for folder in folders)


def _warn_of_misnamed_overlays(folder: Path) -> Iterator[Diagnostic]:
    """Warn if the folder cannot be listed, or holds a name that is nearly an overlay's."""
    try:
        names = list(reader.entries_in(folder))
    except OSError as problem:
        message = f"this path cannot be searched for overlays: {problem.strerror}"
        hint = "If the path is a broken link, remove it. Otherwise, check its permissions."
        yield warning("overlay.unused", message, folder, hint=hint)
        return
    for name in filter(MISNAMED_OVERLAY.fullmatch, names):
        is_folder = reader.is_dir(folder / name)
        kind, right = ("folder", FILES_FOLDER) if is_folder else ("file", OVERLAY_FILE)
        message = f"this {kind} is ignored, because overlays must have an exact name"
        yield warning("overlay.unused", message, folder / name, hint=f"Name it {right}.")


def _is_built_in_as_personal(overlay: Overlay) -> bool:
    """Return whether the skill beside the overlay holds its text, and only as personal text."""
    files = filter(reader.is_file, map(overlay.path.with_name, (SKILL_FILE, SKILL_TEMPLATE)))
    skill = b"".join(map(reader.bytes_or_empty, files))
    if comments.begin(Layer.PERSONAL).encode() not in skill:
        return False
    text = to_lf(searchable(skill))
    personal, teams = (built_in_text(text, layer) for layer in (Layer.PERSONAL, Layer.WORKSPACE))
    texts = (f"\n{each.text}\n" for each in overlay.sections if each.has_own_text)
    return any(each in personal and each not in teams for each in texts)


def _content_in_built_skill(overlay: Path) -> list[bytes]:
    """Return the overlay's text, or else its files. Return none unless it lies in a built skill."""
    is_in_skill = reader.is_file(overlay.with_name(SKILL_FILE))
    if not is_in_skill or reader.exists(overlay.with_name(SKILL_TEMPLATE)):
        return []
    if text := reader.bytes_or_empty(overlay).strip():
        return [text]
    files = reader.everything_below(overlay.with_name(FILES_FOLDER))
    return [reader.bytes_or_empty(each) for each in files if reader.is_file(each)]


def _read_added_files(
    top: Path, may_read: Callable[[Path], bool], is_shared: bool
) -> tuple[tuple[OverlayFile, ...], tuple[Diagnostic, ...]]:
    """Return the files that an overlay adds to its skill, and warnings for those left out.

    Raise if a file cannot be read, so that it is not mistaken for a file that the user deleted.
    """
    files, found, private = [], [], []
    with reader.reporting_os_errors("read"):
        for path in _files_below(top, may_read):
            name = path.relative_to(top).as_posix()
            if is_shared and is_litter_or_private(path, top):
                private.append(name)
            elif is_plain_path(name) and name == name.strip() and reader.is_file(path):
                data, mode = reader.read_bytes(path), reader.permissions_of(path)
                files.append(OverlayFile(name, path, data, mode))
            else:
                message = "this file is skipped, as its type or its name is not portable"
                hint = "Rename or remove it."
                found.append(warning("overlay.file-clash", message, path, hint=hint))
    if private:
        message = f"these files look private, so they are skipped: {some_of(private)}"
        hint = "Your team can read this overlay, so move private files to a personal overlay."
        found.append(warning("overlay.file-clash", message, top, hint=hint))
    return tuple(files), tuple(found)


def _files_below(folder: Path, may_read: Callable[[Path], bool]) -> Iterator[Path]:
    for name, entry in reader.entries_in(folder).items():
        path = folder / name
        if is_litter(name):
            continue
        if not may_read(path):
            message = "this file of a workspace overlay is a link that leads out of the workspace"
            raise SkillOverlayError(error("source.link", message, path, hint="Copy it in."))
        if entry.is_folder and not (entry.is_link and is_looping_link(path)):
            yield from _files_below(path, may_read)
        else:
            yield path
