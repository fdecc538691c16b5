"""Find the kits that a project `extends`: shared partials, variables and overlays.

A kit is a folder of the repository, or a folder in a Python package. It is only ever read.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.overlays import OverlayFinder
from hatch_skill_overlay.context.packages import (
    PACKAGE_PREFIX,
    current_environment,
    list_packages,
    normalize_package_name,
)
from hatch_skill_overlay.context.settings import (
    PYPROJECT,
    SETTINGS_FILE,
    Permission,
    Settings,
    merge_tables,
    own_tables,
    place_of_setting,
    read_toml,
)
from hatch_skill_overlay.context.skill_files import Bounds
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, lies_in, name_from_root
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.overlay.parse import Overlay

CARRIED_KITS = ".skill-overlay/kits"
"""Where an sdist has what its skills use of each kit, in numbered folders."""

_OVERLAY_FOLDERS = ("overlays", *PROJECT_FOLDERS)
_PACKAGE_NAME = re.compile(r"[\w.-]+")
_KIT_KEYS = ("variables", "imports", "extends")
_KIT_LEVEL = -1000
"""Workspaces count down from 0 as they get farther away, so every workspace outranks a kit."""


@dataclass(frozen=True)
class Kit:
    """A folder of partials, variables and overlays that several projects share."""

    name: str
    folder: Path
    is_packaged: bool
    """Whether the kit came in a package, where git has no say in who may read its files."""
    settings: Settings
    settings_files: tuple[Path, ...]
    unused_settings: tuple[Diagnostic, ...]
    """A warning for each key that only a project can set."""

    def is_partial_or_overlay(self, path: Path) -> bool:
        """Return whether the path lies among the kit's partials or overlays."""
        return any(path.is_relative_to(self.folder / n) for n in ("templates", *_OVERLAY_FOLDERS))


class _KitNotFoundError(Exception):
    """An entry of `extends` leads to no kit. The arguments are the reason and a hint."""


def find_kits(bounds: Bounds, settings: Settings, files: Sequence[Path]) -> list[Kit]:
    """Return the kits of the project with these settings, and theirs, the weakest first."""
    kits: list[Kit] = []
    seen = {real_path(bounds.root)}

    def add_all(entries: Sequence[str], files: Sequence[Path], parent: Kit | None) -> None:
        for entry in entries:
            try:
                if is_package := entry.startswith(PACKAGE_PREFIX):
                    folder = _kit_in_package(entry, bounds, settings.permission)
                else:
                    folder = _kit_in_folder(entry, bounds, parent)
            except _KitNotFoundError as problem:
                message, hint = f"the kit '{entry}' {problem.args[0]}", problem.args[1]
                place = place_of_setting("extends", files)
                raise SkillOverlayError(error("kit.missing", message, *place, hint)) from None
            if real_path(folder) not in seen:
                seen.add(real_path(folder))
                name = entry if is_package else name_from_root(folder, bounds.root)
                kit = read_kit(name, folder, is_package)
                add_all(kit.settings.extends, kit.settings_files, kit)
                kits.append(kit)

    add_all(settings.extends, files, None)
    return kits


def kit_overlays(
    kits: Sequence[Kit],
    bounds: Bounds,
    own_variables: Collection[str],
    layers: LayerChoice,
    names: Sequence[str],
    called: Collection[str],
) -> tuple[list[Overlay], list[Diagnostic]]:
    """Return a skill's overlays in the kits, ranked below every workspace's, and any problems."""
    overlays, problems = [], list[Diagnostic]()
    for index, kit in enumerate(kits):
        finder = OverlayFinder(
            kit.folder if kit.is_packaged else bounds.root,
            (kit.folder,),
            bounds.home,
            looks_above=False,
            is_release=kit.is_packaged,
            folder_names=_OVERLAY_FOLDERS,
        )
        found, faults = finder.find(layers, names, None, called, frozenset({Layer.WORKSPACE}))
        stronger = set(own_variables).union(*(e.settings.variables for e in kits[index + 1 :]))
        for each in found:
            variables = {k: v for k, v in each.header.variables.items() if k not in stronger}
            nearness = (_KIT_LEVEL + index, *each.nearness[1:])
            header = each.header._replace(variables=variables)
            overlays.append(replace(each, nearness=nearness, header=header))
        # A workspace around the project has its other settings for its own sake.
        problems += () if bounds.root.is_relative_to(kit.folder) else kit.unused_settings
        problems += faults
    return overlays, problems


def read_kit(name: str, folder: Path, is_packaged: bool) -> Kit:
    files = tuple(filter(reader.is_file, (folder / PYPROJECT, folder / SETTINGS_FILE)))
    if links := [each for each in files if not lies_in(real_path(each), real_path(folder))]:
        message, hint = (
            "this link leads out of the kit",
            "Replace the link with a copy of the file.",
        )
        raise SkillOverlayError(error("source.link", message, links[0], hint=hint))
    pyproject = read_toml(folder / PYPROJECT) if folder / PYPROJECT in files else {}
    tables = list(own_tables(folder, pyproject))
    hint = f"Move the setting to the project. A shared kit can set only: {', '.join(_KIT_KEYS)}."
    unused = tuple(
        warning(
            "settings.invalid", f"a shared kit cannot set '{key}'", t.path, t.line_of(key), hint
        )
        for t in tables
        for key in t.values
        if key not in _KIT_KEYS
    )
    return Kit(name, folder, is_packaged, merge_tables(tables), files, unused)


def _kit_in_folder(entry: str, bounds: Bounds, parent: Kit | None) -> Path:
    folder = absolute_path(entry, parent.folder if parent else bounds.root)
    if (parent and parent.is_packaged) or not bounds.contains(folder):
        hint = f'Name a folder of this repository, or a package: "{PACKAGE_PREFIX}NAME".'
        raise _KitNotFoundError("lies outside the repository", hint)
    if not reader.is_dir(folder):
        name = entry if _PACKAGE_NAME.fullmatch(entry) else "NAME"
        hint = f'Correct the path. For an installed package, write "{PACKAGE_PREFIX}{name}".'
        raise _KitNotFoundError("is not a folder", hint)
    return folder


def _kit_in_package(entry: str, bounds: Bounds, permission: Permission) -> Path:
    """Return the folder with the package's settings file, which is what makes it a kit.

    Without that rule, a stranger's project could read the templates of any installed package.
    """
    if not _PACKAGE_NAME.fullmatch(name := entry.removeprefix(PACKAGE_PREFIX)):
        hint = "Give only the name. Put the version or URL in the project's requirements."
        raise _KitNotFoundError("is not a package's name", hint)
    name = normalize_package_name(name)
    environment = current_environment(bounds.folders)
    own = list(list_packages(environment)) if environment else []
    running = list(list_packages(Path(sys.prefix), [Path(each) for each in sys.path if each]))
    packages = running + own if permission is Permission.HOSTED else own + running
    if (package := next((each for each in packages if each.name == name), None)) is None:
        hint = did_you_mean(name, [each.name for each in packages])
        hint += f"Install {name} in this environment, and add it to build-system.requires."
        raise _KitNotFoundError("is not installed", hint)
    files = [package.dist_info.parent / each for each in package.installed_files()]
    if root := package.editable_root():
        files += (f for top in (root, root / "src") for f in reader.glob(top, f"*/{SETTINGS_FILE}"))
    if folders := [each.parent for each in files if each.name == SETTINGS_FILE]:
        return min(folders, key=lambda folder: len(folder.parts))
    hint = f"Check the name. If the package is yours, add an empty {SETTINGS_FILE} to it."
    raise _KitNotFoundError(f"has no {SETTINGS_FILE}", hint)
