"""Where overlays are looked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain, product, takewhile
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.skill_files import is_held_back
from hatch_skill_overlay.context.trust import is_trusted
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    os_error,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root, is_ignored, is_tracked
from hatch_skill_overlay.disk.paths import is_safe, lies_in, loops
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.names import (
    FOR_ALL,
    MISNAMED_OVERLAY,
    OVERLAY_FILE,
    OWN_FILES,
    SKILL_FILE,
    SKILL_TEMPLATE,
    is_litter,
)
from hatch_skill_overlay.document.text import read_text, searchable, to_lf
from hatch_skill_overlay.overlay.header import NO_HEADER
from hatch_skill_overlay.overlay.layers import BOTH, Layer, LayerChoice
from hatch_skill_overlay.overlay.parse import Overlay, OwnFile, parse_overlay
from hatch_skill_overlay.overlay.precedence import by_rank
from hatch_skill_overlay.overlay.slot import blocks_of

_AGENT_FOLDERS = tuple(dict.fromkeys(name.partition("/")[0] for name in PROJECT_FOLDERS))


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


class _Candidate(NamedTuple):
    """A path at which an overlay would count."""

    path: Path
    workspace: Path | None
    level: int = 0
    """How many workspaces are nearer."""


@dataclass(frozen=True)
class Lookup:
    """The folders in which one run looks for overlays."""

    root: Path
    workspaces: tuple[Path, ...]
    home: Home
    within: Callable[[Path], bool] | None = field(default=None, repr=False)
    """For a root that may be a stranger's: whether an overlay below it is its own to read."""
    looks_above: bool = True
    """Whether the search goes on above the workspaces, in the folders that the user trusts."""
    is_release: bool = False
    """Whether the root is an unpacked sdist, which holds only the team's overlays."""

    def candidates(self, scope: Layer, names: Sequence[str], beside: Path | None) -> list[Path]:
        """Every path in the home folder or in the workspaces at which an overlay would count.

        The nearest comes first. `names` are the skill's overlay folder names, and `beside` is its
        own folder.
        """
        return [each.path for each in self._candidates(scope, names, beside, lambda _: True, ())]

    def place_for_new(self, layer: Layer, name: str) -> Path | None:
        """Where a new overlay goes: out of every installer's reach, or into the workspace."""
        if layer is Layer.PERSONAL:
            return self.home.safe_overlays / name / OVERLAY_FILE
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
        """A skill's overlays that are of these `layers` and lie in these `scopes`, weakest first.

        With the names that the skill is `called`, those for all skills count too.
        """
        overlays: dict[Path, list[Overlay]] = {}
        diagnostics: list[Diagnostic] = []
        # Of the many agents' folders, few are there.
        is_there = cache(reader.is_dir)
        has_personal = Layer.PERSONAL in layers
        above = self.folders_above() if has_personal and Layer.WORKSPACE in scopes else []
        untrusted = [folder for folder in above if not is_trusted(folder, self.home)]
        above = [folder for folder in above if folder not in untrusted]
        diagnostics += _untrusted_notes(untrusted, [*names, FOR_ALL])
        searches = [([FOR_ALL], None)] if called else []
        scopes = scopes if has_personal else scopes & layers
        for scope, (own, folder) in product(sorted(scopes), [*searches, (names, beside)]):
            candidates = self._candidates(scope, own, folder, is_there, above)
            present = [each for each in candidates if reader.lexists(each.path.parent)]
            for number, place in reversed(list(enumerate(present))):
                if not is_overlay_at(place.path):
                    diagnostics += _near_misses(place.path.parent)
                    continue
                try:
                    found = self._overlays_at(place, layers, is_above=place.workspace in above)
                except SkillOverlayError as problem:
                    diagnostics += problem.diagnostics
                    continue
                if any(self._is_copied(each, own, folder) for each in found):
                    diagnostics.append(_copied_warning(place.path))
                    continue
                nearness = (-place.level, own != [FOR_ALL], -number)
                # One file that is reached in several ways counts once, at the nearest.
                overlays[real_path(place.path)] = [
                    replace(each, nearness=nearness) for each in found if each.is_for(called)
                ]
        return by_rank(chain.from_iterable(overlays.values())), diagnostics

    def read(self, path: Path, layer: Layer, workspace: Path | None = None) -> Overlay:
        """The overlay with its files. Either may be missing."""
        # Also an overlay that git ignores may have come with a download.
        bound = workspace or (self.root if layer is Layer.WORKSPACE else None)

        def may_read(each: Path) -> bool:
            return bound is None or self._lies_in_workspace(each, bound)

        if not may_read(path):
            message = "this workspace overlay is a link to a file outside the workspace"
            hint = "Copy the text into the workspace, or make it a personal overlay."
            raise SkillOverlayError(error("overlay.outside", message, path, hint=hint))
        if not reader.is_dir(folder := path.with_name(OWN_FILES)):
            return replace(parse_overlay(read_text(path), layer, path), workspace=workspace)

        overlay = parse_overlay(read_text(path) if reader.lexists(path) else "", layer, path)
        files, found = read_own_files(folder, may_read, layer is Layer.WORKSPACE)
        diagnostics = (*overlay.diagnostics, *found)
        return replace(overlay, files=files, diagnostics=diagnostics, workspace=workspace)

    def all_overlays(self, scope: Layer) -> list[Path]:
        """Each overlay in the home folder or in the workspaces, whatever skill it is for."""
        if scope is Layer.PERSONAL:
            return overlays_in(self._personal_folders)
        return overlays_in(each / name for each in self.workspaces for name in PROJECT_FOLDERS)

    def folders_above(self) -> list[Path]:
        """The folders above the repository, short of the home folder, that hold an agent's."""
        if not self.looks_above:
            return []
        own = {*self.workspaces, *self._repository_folders}
        return [
            folder
            for folder in self._parents_below_home
            if folder not in own and any(reader.is_dir(folder / name) for name in _AGENT_FOLDERS)
        ]

    def is_private(self, path: Path) -> bool:
        """Whether a workspace's overlay, or one of its files, is not shared by the repository."""
        if self.is_release:
            return False
        return is_ignored(path, self.root) or (not is_tracked(path) and self._is_seen_at_home(path))

    def is_personal(self, path: Path) -> bool:
        """Whether the file lies where personal overlays are looked for."""
        return real_path(path.parent).parent in self._real_personal_folders

    def _candidates(
        self,
        scope: Layer,
        names: Sequence[str],
        beside: Path | None,
        keep: Callable[[Path], bool],
        above: Sequence[Path],
    ) -> list[_Candidate]:
        if scope is Layer.PERSONAL:
            paths = _paths_in(list(filter(keep, self._personal_folders)), names)
            return [_Candidate(path, None) for path in paths]
        found: dict[Path, _Candidate] = {}
        for level, workspace in enumerate([*(self.workspaces or [None]), *above]):
            folders = [workspace / name for name in PROJECT_FOLDERS] if workspace else []
            own = list(_paths_in(list(filter(keep, folders)), names))
            if beside and level == 0 and not self.is_personal(beside / OVERLAY_FILE):
                own.append(beside / OVERLAY_FILE)
            for path in own:
                found.setdefault(path, _Candidate(path, workspace or self.root, level))
        return list(found.values())

    def _overlays_at(self, place: _Candidate, layers: LayerChoice, is_above: bool) -> list[Overlay]:
        """The overlay, if it is of these layers.

        Files of a team's overlay that the repository does not share make a personal one beside it.
        """
        path, workspace = place.path, place.workspace
        has_text = reader.lexists(path)
        is_personal = workspace is None or is_above or (has_text and self.is_private(path))
        if is_personal and Layer.PERSONAL not in layers:
            return []
        overlay = self.read(path, Layer.PERSONAL if is_personal else Layer.WORKSPACE, workspace)
        parts = [overlay]
        if not is_personal and (mine := [f for f in overlay.files if self.is_private(f.path)]):
            shared = tuple(file for file in overlay.files if file not in mine)
            header = NO_HEADER._replace(skills=overlay.header.skills)
            own = Overlay(Layer.PERSONAL, path, (), (), (), header, tuple(mine), "", workspace)
            parts = [replace(overlay, files=shared), own] if has_text or shared else [own]
        return [each for each in parts if each.layer in layers]

    def _is_seen_at_home(self, path: Path) -> bool:
        """Whether a personal folder, or a link in one, leads to this overlay or file of one."""
        overlay = _overlay_of(path).with_name(OVERLAY_FILE)
        for folder in filter(reader.is_dir, self._personal_folders):
            links = (name for name, entry in reader.entries_in(folder).items() if entry.is_link)
            seen = _paths_in([folder], [overlay.parent.name, *links])
            if real_path(overlay) in map(real_path, seen):
                return True
        return False

    def _is_copied(self, overlay: Overlay, names: Sequence[str], beside: Path | None) -> bool:
        """Whether this team's overlay is a personal one, in a copy of its skill's folder."""
        if overlay.layer is not Layer.WORKSPACE:
            return False
        personal = _paths_in(self._personal_folders, names)
        is_copy = overlay.path.parent == beside and is_copy_of_any(overlay.path, personal)
        return is_copy or is_marked_as_personal(overlay)

    def _lies_in_workspace(self, path: Path, workspace: Path) -> bool:
        if self.within and path.is_relative_to(self.root) and not self.within(path):
            return False
        real = real_path(path)
        bounds = [real_path(folder) for folder in (self.root, workspace, *self.workspaces)]
        return any(lies_in(real, each) for each in bounds) and not self.is_personal(
            _overlay_of(real)
        )

    @cached_property
    def _repository_folders(self) -> tuple[Path, ...]:
        return workspace_folders(self.root, self.home)

    @cached_property
    def _parents_below_home(self) -> list[Path]:
        home = real_path(self.home.path)
        return list(takewhile(lambda f: not home.is_relative_to(real_path(f)), self.root.parents))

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


def _untrusted_notes(folders: Iterable[Path], names: Sequence[str]) -> Iterator[Diagnostic]:
    for folder in folders:
        if any(map(is_overlay_at, _paths_in([folder / name for name in PROJECT_FOLDERS], names))):
            message = "the overlays of this folder count only once you trust it"
            hint = "If you do, run 'skill-overlay apply' in that folder once."
            yield note("overlay.untrusted", message, folder, hint)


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


def overlays_in(folders: Iterable[Path]) -> list[Path]:
    """The overlays in these skills folders, each file once however many links lead to it."""
    found: dict[Path, Path] = {}
    for folder in filter(reader.is_dir, folders):
        for path in filter(is_overlay_at, _paths_in([folder], reader.names_in(folder))):
            found.setdefault(real_path(path), path)
    return list(found.values())


# PART: Recognise a personal overlay that came into a workspace with a copy of its skill's folder.


def is_marked_as_personal(overlay: Overlay) -> bool:
    """Whether the skill beside the overlay has its text built in, and as personal text only."""
    files = filter(reader.is_file, map(overlay.path.with_name, (SKILL_FILE, SKILL_TEMPLATE)))
    skill = b"".join(map(reader.bytes_in, files))
    if comments.begin(Layer.PERSONAL).encode() not in skill:
        return False
    text = to_lf(searchable(skill))
    personal, teams = (blocks_of(text, layer) for layer in (Layer.PERSONAL, Layer.WORKSPACE))
    texts = (f"\n{each.text}\n" for each in overlay.sections if each.has_own_text)
    return any(each in personal and each not in teams for each in texts)


def is_copy_of_any(path: Path, personal: Iterable[Path]) -> bool:
    """Whether the overlay equals one of these, and each of the two lies in a finished skill."""

    def content(overlay: Path) -> list[bytes]:
        is_in_skill = reader.is_file(overlay.with_name(SKILL_FILE))
        if not is_in_skill or reader.exists(overlay.with_name(SKILL_TEMPLATE)):
            return []
        # Its text tells it, and its files only where it has none.
        text, files = (
            reader.bytes_in(overlay).strip(),
            reader.everything_below(overlay.with_name(OWN_FILES)),
        )
        return [text] if text else [reader.bytes_in(each) for each in files if reader.is_file(each)]

    own, others = (
        content(path),
        (p for p in personal if reader.real_path(p) != reader.real_path(path)),
    )
    return bool(own) and own in map(content, others)


# PART: Read the files that an overlay adds to its skill.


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
