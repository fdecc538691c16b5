"""Find a catalog, and read its entries and the rules that suggest them.

A catalog is a PromptScript `registry-manifest.yaml`, or else any source that `install` takes.
Without a manifest, the words of each skill or plugin tell which workspaces it suits.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from itertools import pairwise
from pathlib import Path

from hatch_skill_overlay.catalog import prs
from hatch_skill_overlay.catalog.detect import Condition
from hatch_skill_overlay.context.plugins import MARKETPLACE, PLUGIN_FOLDER
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    MissingSkillsError,
    SkillOverlayError,
    closest,
    did_you_mean,
    error,
    warning,
)
from hatch_skill_overlay.disk.paths import lies_in, stays_inside
from hatch_skill_overlay.disk.reader import names_in, real_path
from hatch_skill_overlay.document.names import OVERLAY_FILE, is_skill_file
from hatch_skill_overlay.document.text import list_under, read_json, read_text, text_under, value_at
from hatch_skill_overlay.document.yaml_editor import YamlValue, parse_yaml
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import description_of, names_to_type
from hatch_skill_overlay.installing.address import SourceError, parse_address
from hatch_skill_overlay.installing.destination import Destination, destinations
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.source import OpenSource, open_source, require_folder
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import is_yaml

MANIFEST_NAMES = ("registry-manifest.yaml", "registry-manifest.yml")
CATALOG_VARIABLE = "SKILL_OVERLAY_CATALOG"
_USUAL_FOLDERS = (".", "catalog", "registry", ".promptscript/registry")

# An id is written into a `.prs` line and into a comment, and must not be able to end either.
_ID = re.compile(r"[\w@][\w@./^~+-]*")
_ENTRY_KEYS = ("id", "path", "description", "extends", "detectionHints", "targets", "dependencies")
_CONDITION_KEYS = ("always", "files", "dependencies", "languages", "frameworks")
_HOST_BY_TARGET = {"github": "copilot", "claude-code": "claude", "gemini-cli": "gemini"}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_WORD = re.compile(r"[@\w][\w@/.#+-]*[\w#+]")
_SPELT_AS_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+|(?<=`)\w+(?=`)")
_SAYS_NOT_TO_USE = re.compile(r"\b(not (for|use|trigger)|don.t use|never use)", re.IGNORECASE)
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
"""Packages and languages that count only where a description spells them as names."""
_FILES_BY_TOOL = {
    "docker": ("Dockerfile", "compose.y*ml", "docker-compose.y*ml"),
    "terraform": ("*.tf",),
    "helm": ("Chart.yaml",),
    "kubernetes": ("kustomization.y*ml", "Chart.yaml"),
    "github-actions": (".github/workflows/*.y*ml",),
    "jupyter": ("*.ipynb",),
}


class SuggestionKind(StrEnum):
    """The ways in which a rule can suggest an entry, in the order in which they are listed."""

    INHERIT = "inherit"
    USE = "use"
    SKILL = "skill"


_KIND_BY_KEY = dict(zip(("inherit", "use", "skills"), SuggestionKind, strict=True))


class EntryForm(Enum):
    """The kind of thing that an entry's path leads to."""

    SKILL = auto()
    OVERLAY = auto()
    PRS = auto()
    WITHOUT_MANIFEST = auto()
    """A skill or a plugin of a source that has no manifest."""


@dataclass(frozen=True)
class CatalogEntry:
    """One skill, overlay, plugin or `.prs` file that a catalog can suggest."""

    id: str
    form: EntryForm
    path: Path
    """A skill's folder, or else the entry's file. The path need not exist."""
    line: int = 1
    description: str | None = None
    extends: str | None = None
    hints: Condition = field(default_factory=Condition)
    """The condition under which the entry is suggested even without a rule."""
    hosts: tuple[str, ...] = ()
    """The agents that the entry is for. An empty tuple means all."""
    dependencies: tuple[str, ...] = ()
    address: str = ""
    """The source of a marketplace's plugin that lies in another repository."""


@dataclass(frozen=True)
class Rule:
    """The entries to suggest, by kind and id, when a workspace meets the condition."""

    condition: Condition
    suggests: Sequence[tuple[SuggestionKind, str]]


@dataclass(frozen=True)
class Catalog:
    """The entries that `suggest` can offer, and the rules that say when to offer them."""

    manifest: Path
    """The manifest file, or the path of a source that has no manifest."""
    entries: Mapping[str, CatalogEntry]
    """The entries by id, including those that only a rule or another entry names."""
    rules: Sequence[Rule]
    diagnostics: Sequence[Diagnostic]
    source: OpenSource

    @property
    def root(self) -> Path:
        return self.manifest.parent if os.path.isfile(self.manifest) else self.manifest


def open_catalog(named: str | None, places: Places, repositories: Repositories) -> Catalog | None:
    """Return the named catalog, or else the catalog in a usual place, or else `None`."""
    usual = [workspace / name for workspace in places.workspaces for name in _USUAL_FOLDERS]
    address = named or os.environ.get(CATALOG_VARIABLE) or _find_first_manifest_file(usual)
    if not address:
        return None
    try:
        source = open_source(parse_address(str(address)), places, repositories)
        if skill := source.address.skill:
            message = f"a catalog's address cannot name one skill, so leave out '@{skill}'"
            raise SkillOverlayError(error("catalog.invalid", message, hint="Take that out."))
        require_folder(source)
        if is_yaml(source.path) and os.path.isfile(source.path):
            return _read_manifest(source.path, source)
        if manifest := _find_first_manifest_file([source.path]):
            return _read_manifest(manifest, source)
        return _catalog_without_manifest(source, places)
    except (SourceError, MissingSkillsError) as problem:
        cause = problem.diagnostics[0]
        message = f"the catalog cannot be read, because {cause.message}"
        hint = f"Correct {'--catalog' if named else CATALOG_VARIABLE}."
        raise SkillOverlayError(error("catalog.invalid", message, cause.path, hint=hint)) from None


def workspace_destination(places: Places) -> Destination:
    """Return the workspace's skills folder, into which picks are installed."""
    if places.usual_workspace is None:
        message = "'suggest' does not work in your home folder"
        raise SkillOverlayError(error("install.scope", message, hint="Run it in a project."))
    return destinations(places, Layer.WORKSPACE, [places.project.settings.host])[0]


def require_inside_catalog(path: Path, manifest: Path, line: int) -> None:
    """Raise if a link leads the path out of the manifest's folder."""
    if not lies_in(real_path(path), real_path(manifest.parent)):
        name = path.relative_to(manifest.parent).as_posix()
        message, hint = (
            f"'{name}' is a link out of the catalog",
            "Replace the link with a copy of the file.",
        )
        raise SkillOverlayError(error("catalog.invalid", message, manifest, line, hint))


def _find_first_manifest_file(folders: Sequence[Path]) -> Path | None:
    paths = (folder / name for folder in folders for name in MANIFEST_NAMES)
    return next(filter(os.path.isfile, paths), None)


def _read_manifest(manifest: Path, source: OpenSource) -> Catalog:
    """Return the manifest's catalog, or raise with the line of a bad entry or rule."""
    document = parse_yaml(read_text(manifest), manifest)
    if not (document.is_table and {"catalog", "suggestionRules"} & set(document.table())):
        hint = "Add the key 'catalog', with a list of entries below it."
        raise _invalid_catalog_error(document, "this file is not a catalog", hint)
    version = document["version"]
    if version.text().partition(".")[0] not in ("", "1"):
        hint = "Write version '1', the only one that this tool reads."
        raise _invalid_catalog_error(version, f"version '{version.text()}' is unknown", hint)
    entries: dict[str, CatalogEntry] = {}
    for value in document["catalog"].items():
        _parse_and_add_entry(value, entries)
    rules = [_parse_suggestion_rule(each, entries) for each in document["suggestionRules"].items()]
    for value in document["catalog"].items():
        for reference in (*_list_items(value["extends"]), *_list_items(value["dependencies"])):
            _add_implied_entry(reference, entries)
    return Catalog(manifest, entries, rules, list(_unknown_key_warnings(document)), source)


def _parse_and_add_entry(value: YamlValue, entries: dict[str, CatalogEntry]) -> None:
    entry_id = _parse_entry_id(value["id"])
    if entry_id in entries:
        message = f"line {entries[entry_id].line} already has an entry with the id '{entry_id}'"
        raise _invalid_catalog_error(value, message, "Rename one of the two entries.")
    targets = (item.text().lower() for item in _list_items(value["targets"]))
    entries[entry_id] = CatalogEntry(
        entry_id,
        *_locate(entry_id, value["path"]),
        line=value.line,
        description=value["description"].text() or None,
        extends=_parse_entry_id(value["extends"]) if value["extends"].text() else None,
        hints=_read_condition(value["detectionHints"]),
        hosts=tuple(_HOST_BY_TARGET.get(target, target) for target in targets),
        dependencies=tuple(map(_parse_entry_id, _list_items(value["dependencies"]))),
    )


def _add_implied_entry(reference: YamlValue, entries: dict[str, CatalogEntry]) -> str:
    """Return the id that is referred to, and add an entry for it if the manifest lists none."""
    entry_id = _parse_entry_id(reference)
    if entry_id not in entries:
        no_path = YamlValue(reference.path, None, reference.line)
        entries[entry_id] = CatalogEntry(entry_id, *_locate(entry_id, no_path), reference.line)
    return entry_id


def _parse_suggestion_rule(value: YamlValue, entries: dict[str, CatalogEntry]) -> Rule:
    for key in ("condition", "suggest"):
        if key not in value.table():
            hint = "Add the key, or remove the rule."
            raise _invalid_catalog_error(value, f"this rule has no '{key}'", hint)
    suggests = [
        (kind, _add_implied_entry(item, entries))
        for key, kind in _KIND_BY_KEY.items()
        for item in _list_items(value["suggest"][key])
    ]
    return Rule(_read_condition(value["condition"]), suggests)


def _read_condition(value: YamlValue) -> Condition:
    """Parse a rule's `condition` or an entry's `detectionHints`, and raise if it is invalid."""
    always = _BOOLEANS.get(value["always"].text().lower() or "false")
    if always is None:
        hint = "Write 'always: true', or remove the key."
        raise _invalid_catalog_error(value["always"], "'always' is neither true nor false", hint)
    for item in _list_items(value["files"]):
        if ".." in re.split(r"[/\\{},]", item.text()) or not item.text().isprintable():
            hint = "Write the path without '..'."
            raise _invalid_catalog_error(
                item, "this pattern matches files outside the workspace", hint
            )
    return Condition(always, *(value[key].texts() for key in _CONDITION_KEYS[1:]))


def _parse_entry_id(value: YamlValue) -> str:
    if not _ID.fullmatch(text := value.text()):
        message = f"{text!r} is not a valid id" if text else "this entry has no 'id'"
        hint = "Write an id such as '@team/review', with the quotes."
        raise _invalid_catalog_error(value, message, hint)
    return prs.without_version(text)


def _list_items(value: YamlValue) -> list[YamlValue]:
    """Return a list's items that are not empty. A single name counts as a list of one."""
    if not value.texts():
        return []
    is_single = value.node is not None and isinstance(value.node.value, str)
    return [value] if is_single else [item for item in value.items() if item.text()]


def _locate(entry_id: str, value: YamlValue) -> tuple[EntryForm, Path]:
    """Return the form and full path of an entry. Without a `path` value, its id is tried as one."""
    name = value.text().replace("\\", "/") or entry_id
    if name not in (".", "./") and not stays_inside(name):
        hint = "Give the path from the manifest's folder, without '..'."
        raise _invalid_catalog_error(value, f"{name!r} leads out of the catalog", hint)
    names = (name, f"{name}.prs") if value.text() else (f"{name}.prs", name, f"@skills/{name}")
    guesses = [value.path.parent / each for each in names]
    path = next(filter(os.path.exists, guesses), guesses[0])
    if os.path.isfile(path / OVERLAY_FILE) and not any(map(is_skill_file, names_in(path))):
        path /= OVERLAY_FILE
    require_inside_catalog(path, value.path, value.line)
    if path.suffix == ".prs":
        return EntryForm.PRS, path
    if path.name.lower() == OVERLAY_FILE.lower():
        return EntryForm.OVERLAY, path
    return EntryForm.SKILL, path.parent if is_skill_file(path.name) else path


def _unknown_key_warnings(document: YamlValue) -> Iterator[Diagnostic]:
    # At the top and in an entry, PromptScript has more keys than we read.
    yield from _warn_of_keys_not_in(document, ("catalog", "suggestionRules"), only_typos=True)
    for entry in document["catalog"].items():
        yield from _warn_of_keys_not_in(entry, _ENTRY_KEYS, only_typos=True)
        yield from _warn_of_keys_not_in(entry["detectionHints"], _CONDITION_KEYS)
    for rule in document["suggestionRules"].items():
        yield from _warn_of_keys_not_in(rule["suggest"], _KIND_BY_KEY)
        yield from _warn_of_keys_not_in(rule["condition"], _CONDITION_KEYS)


def _warn_of_keys_not_in(
    table: YamlValue, known: Collection[str], only_typos: bool = False
) -> Iterator[Diagnostic]:
    for key, value in table.table().items():
        if key not in known and (not only_typos or closest(key, known, cutoff=0.8)):
            message = f"the key {key!r} is unknown, and is ignored"
            hint = did_you_mean(key, known).strip() or f"The keys are: {', '.join(known)}"
            yield warning("catalog.flawed", message, value.path, value.line, hint)


def _invalid_catalog_error(value: YamlValue, message: str, hint: str) -> SkillOverlayError:
    return SkillOverlayError(error("catalog.invalid", message, value.path, value.line, hint))


def _catalog_without_manifest(source: OpenSource, places: Places) -> Catalog:
    """Return a catalog of the source's skills, and of its marketplace's plugins elsewhere."""
    if source.path.name == PLUGIN_FOLDER:
        source = source.below(source.path.parent)
    elif source.path.match(MARKETPLACE):
        source = source.below(source.path.parent.parent)
    marketplace = source.path / MARKETPLACE
    listed = list_under(read_json(marketplace), "plugins")
    plugins = {text_under(plugin, "name"): plugin for plugin in listed}
    try:
        releases = source.offer(workspace_destination(places), (), places).releases
    except MissingSkillsError:
        if not plugins:
            raise
        releases = []
    form, entries, warnings = EntryForm.WITHOUT_MANIFEST, {}, []
    for name, release in zip(names_to_type(releases), releases, strict=True):
        # A plugin's description may be about any of its skills, so only its keywords count.
        keywords = _plugin_keywords(plugins.get(release.plugin or ""))
        text = description_of(release)
        hints = _condition_from_words(f"{release.name} {keywords}", text)
        entries[name] = CatalogEntry(name, form, source.path, description=text, hints=hints)
    for name, plugin in plugins.items():
        if not (isinstance(value_at(plugin, "source"), dict) and name.isprintable()):
            continue
        if address := _plugin_address(plugin["source"]):
            text = text_under(plugin, "description")
            hints = _condition_from_words(_plugin_keywords(plugin), text)
            entries[name] = CatalogEntry(
                name, form, marketplace, description=text, hints=hints, address=address
            )
        else:
            message = f"the plugin '{name}' is not in a git repository, so it is not suggested"
            hint = "Install the plugin with your agent's own command."
            warnings.append(warning("catalog.flawed", message, marketplace, hint=hint))
    return Catalog(source.path, entries, (), warnings, source)


def _plugin_keywords(plugin: object) -> str:
    """Return a marketplace plugin's name, keywords and tags, joined by spaces."""
    keywords = (*list_under(plugin, "keywords"), *list_under(plugin, "tags"))
    return " ".join([text_under(plugin, "name"), *map(str, keywords)])


def _plugin_address(source: object) -> str:
    """Return the git address in a plugin's `source`, which is never a path on this machine."""
    url, folder = text_under(source, "repo", "url"), text_under(source, "path")
    if not url:
        return ""
    if not re.match(r"\w+://|[\w.-]+@", url):
        url = f"https://github.com/{url}"
    if folder:
        url = f"{url.removesuffix('.git')}.git/{folder}"
    return f"{url}#{text_under(source, 'sha', 'ref')}"


def _condition_from_words(keywords: str, description: str) -> Condition:
    """Return a condition that matches the languages, packages and tools that the texts name."""
    sentences = re.split(r"(?<=[.!?]) ", description)
    sentences = [sentence for sentence in sentences if not _SAYS_NOT_TO_USE.search(sentence)]
    description = " ".join(sentences)
    words = _possible_names(keywords, description)
    pairs = map("-".join, pairwise(re.findall(r"\w+", f"{keywords} {description}".lower())))
    files = tuple(file for word in (*words, *pairs) for file in _FILES_BY_TOOL.get(word, ()))
    # After the first sentence, a language is mostly that of the skill's own scripts.
    languages = _possible_names(keywords, "".join(sentences[:1]))
    return Condition(files=files, languages=languages, frameworks=words)


def _possible_names(keywords: str, description: str) -> tuple[str, ...]:
    """Return the words, in lower case, that may name a language, a package or a tool."""
    words = []
    for keyword in keywords.lower().split():
        words += [keyword, *keyword.split("-")]
    for word in _WORD.findall(description.lower()):
        words += [word, *word.split("/")]
    ordinary = _ALSO_PLAIN_ENGLISH - {word.lower() for word in _SPELT_AS_NAME.findall(description)}
    return tuple(dict.fromkeys(word for word in words if len(word) > 1 and word not in ordinary))
