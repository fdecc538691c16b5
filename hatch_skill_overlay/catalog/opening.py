"""Find the catalog that the user means: a manifest, or any source that `install` takes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from hatch_skill_overlay.catalog.catalog import Catalog, read_catalog
from hatch_skill_overlay.catalog.plain import catalog_of
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.search.plugins import MARKETPLACE, PLUGIN_FOLDER
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.installed.destination import Destination, destinations
from hatch_skill_overlay.installing.source import open_source, require_folder
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import is_yaml
from hatch_skill_overlay.sources.address import parse_address
from hatch_skill_overlay.sources.repositories import Repositories

MANIFEST_NAMES = ("registry-manifest.yaml", "registry-manifest.yml")
USUAL_FOLDERS = (".", "catalog", "registry", ".promptscript/registry")
VARIABLE = "SKILL_OVERLAY_CATALOG"


def open_catalog(named: str | None, places: Places, repositories: Repositories) -> Catalog | None:
    """The named catalog, or else one in a usual place, or else `None`."""
    usual = [each / name for each in places.workspaces for name in USUAL_FOLDERS]
    if not (given := named or os.environ.get(VARIABLE) or _first_manifest(usual)):
        return None
    try:
        return _open(str(given), places, repositories)
    except SkillOverlayError as problem:
        first = problem.diagnostics[0]
        if first.id not in ("install.source", "source.empty"):
            raise
        message = f"this is no catalog and no source of skills: {first.message}"
        hint = f"Correct {'--catalog' if named else VARIABLE}."
        raise SkillOverlayError(
            error("catalog.not-found", message, first.path, hint=hint)
        ) from None


def destination_of_picks(places: Places) -> Destination:
    if places.usual_workspace is None:
        message = "suggestions are for a workspace, and the home folder is never one"
        raise SkillOverlayError(error("install.scope", message, hint="Run this in a project."))
    return destinations(places, Layer.WORKSPACE, [places.project.settings.host])[0]


def _open(text: str, places: Places, repositories: Repositories) -> Catalog:
    source = open_source(parse_address(text), places, repositories)
    require_folder(source)
    path = source.path
    is_manifest = is_yaml(path) and os.path.isfile(path)
    if manifest := path if is_manifest else _first_manifest([path]):
        return read_catalog(manifest, source)
    if path.name == PLUGIN_FOLDER or path.match(MARKETPLACE):
        source = source.below(path.parents[path.name != PLUGIN_FOLDER])
    return catalog_of(source, destination_of_picks(places), places)


def _first_manifest(folders: Sequence[Path]) -> Path | None:
    paths = (folder / name for folder in folders for name in MANIFEST_NAMES)
    return next(filter(os.path.isfile, paths), None)
