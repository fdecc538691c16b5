"""Find the catalog that the user means: a manifest, or any source that `install` takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from hatch_skill_overlay.catalog.catalog import (
    Catalog,
    CatalogEntry,
    Condition,
    EntryForm,
    read_catalog,
)
from hatch_skill_overlay.context.plugins import MARKETPLACE, PLUGIN_FOLDER
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.document.data import list_under, read_json, text_under, value_at
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Offer, description_of, names_to_type
from hatch_skill_overlay.installing.address import parse_address
from hatch_skill_overlay.installing.destination import Destination, destinations
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.source import OpenSource, open_source, require_folder
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import is_yaml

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


# PART: Make a catalog of a source that has no manifest, from the words of its skills and plugins.

_WORD = re.compile(r"[@\w][\w@/.#+-]*[\w#+]")
_DENIAL = re.compile(r"\b(not (for|use|trigger)|don.t use|never use)", re.IGNORECASE)
_ALSO_PLAIN_ENGLISH = frozenset(
    """
    anyhow arrow async axe base black bootstrap browser buffer build cache canvas chalk chi child
    click color colors commander compression config connect cookie core coverage create crypto data
    debug diff docs echo email errors events express fiber file fire flow format futures gin glob
    go graph history http image ink install js json lint list log logging marked meta mock model
    moment motion net next node once open packaging path plan process progress prompt prompts q
    random read regex remix request requests resolve retry review rich rocket run schedule schema
    search send serve server session sharp source spring standard stream sync table task test
    testing three time tools tracing ts types url util utils validator version watch web wheel
    write
    """.split()  # noqa: SIM905
)
"""Packages and languages that count only where a text spells them as names."""
_FILES_OF = {
    "docker": ("Dockerfile", "compose.y*ml", "docker-compose.y*ml"),
    "terraform": ("*.tf",),
    "helm": ("Chart.yaml",),
    "kubernetes": ("kustomization.y*ml", "Chart.yaml"),
    "github-actions": (".github/workflows/*.y*ml",),
    "jupyter": ("*.ipynb",),
}


def catalog_of(source: OpenSource, destination: Destination, places: Places) -> Catalog:
    """An entry for each skill, and for each plugin that a marketplace has elsewhere."""
    marketplace = source.path / MARKETPLACE
    plugins = {text_under(p, "name"): p for p in list_under(read_json(marketplace), "plugins")}
    try:
        offer = source.offer(destination, (), places)
    except SkillOverlayError as problem:
        if not plugins or problem.diagnostics[0].id != "source.empty":
            raise
        offer = Offer([], ())
    entries, found = {}, list[Diagnostic]()
    for name, release in zip(names_to_type(offer.releases), offer.releases, strict=True):
        text, plugin = description_of(release), plugins.get(release.plugin or "", {})
        # A plugin's description may tell of any of its skills, so only its keywords count.
        hints = _hints(f"{release.name} {text_under(plugin, 'name')} {_keywords(plugin)}", text)
        entries[name] = CatalogEntry(name, EntryForm.OFFERED, source.path, 1, text, hints=hints)
    for name, plugin in plugins.items():
        if isinstance(value_at(plugin, "source"), dict) and name.isprintable():
            text, address = text_under(plugin, "description"), _address(plugin["source"])
            hints = _hints(f"{name} {_keywords(plugin)}", text)
            if address:
                entries[name] = CatalogEntry(
                    name, EntryForm.OFFERED, marketplace, 1, text, hints=hints, address=address
                )
            else:
                message = f"the plugin '{name}' is in no git repository, so it is not suggested"
                hint = "Install it with your agent's own command."
                found.append(warning("catalog.no-file", message, marketplace, hint=hint))
    return Catalog(source.path, entries, (), tuple(found), source)


def _keywords(plugin: Mapping[str, Any]) -> str:
    return " ".join(map(str, (*list_under(plugin, "keywords"), *list_under(plugin, "tags"))))


def _address(source: Mapping[str, Any]) -> str:
    """Where a marketplace says that a plugin lies. It is never a path on this machine."""
    place, path = text_under(source, "repo", "url"), text_under(source, "path")
    if place and not re.match(r"\w+://|[\w.-]+@", place):
        place = f"https://github.com/{place}"
    folder = f"{place.removesuffix('.git')}.git/{path}" if path else place
    return f"{folder}#{text_under(source, 'sha', 'ref')}" if place else ""


def _hints(names: str, description: str) -> Condition:
    """Each word may be a language, a framework or a dependency that the workspace has."""
    sentences = [s for s in re.split(r"(?<=[.!?]) ", description) if not _DENIAL.search(s)]
    description = " ".join(sentences)
    words = tuple(dict.fromkeys(_telling_words(names, description)))
    # Further on, a language is mostly that of the skill's own scripts.
    first = tuple(dict.fromkeys(_telling_words(names, "".join(sentences[:1]))))
    pairs = map("-".join, pairwise(re.findall(r"\w+", f"{names} . {description}".lower())))
    files = tuple(each for word in (*words, *pairs) for each in _FILES_OF.get(word, ()))
    return Condition(False, files, (), first, words)


def _telling_words(names: str, description: str) -> Iterator[str]:
    parts = (part for name in names.lower().split() for part in (name, *name.split("-")))
    spelt_as_names = {
        word.lower() for word in re.findall(r"(?<=[\w,] )[A-Z][a-z]+|(?<=`)\w+(?=`)", description)
    }
    words = (p for w in _WORD.findall(description.lower()) for p in (w, *re.split(r"/", w)))
    for word in (*parts, *words):
        if len(word) > 1 and (word not in _ALSO_PLAIN_ENGLISH or word in spelt_as_names):
            yield word
