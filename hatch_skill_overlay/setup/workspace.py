"""Offer settings for a workspace's `.gitignore`, `pyproject.toml` and `mkdocs.yml`, and undo them.

Each file is edited as text, since loading and dumping it would lose comments and tags.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomlkit
import yaml

from hatch_skill_overlay.context.settings import HOOK_TABLE, PYPROJECT, read_toml
from hatch_skill_overlay.diagnostics import SkillOverlayError, warning
from hatch_skill_overlay.disk.git import git_root, is_ignored, tracks_files_in
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.reader import bytes_or_none
from hatch_skill_overlay.document.names import SITE_SETTINGS, valid_name_from
from hatch_skill_overlay.document.text import list_under, parse_toml, table_under, value_at
from hatch_skill_overlay.document.yaml_editor import parse_yaml, with_item, with_lines_below
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import LEDGER, WORKSPACE_STORE
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.setup.offers import (
    DISTRIBUTION,
    FileKind,
    SetupOffer,
    by_hand_error,
    propose_rewrite,
    unreadable_error,
)

_SUPPORT_FOLDERS = ("test", "tests", "scripts", "node_modules", "venv")
_CODE_SUFFIXES = (
    *(".py", ".js", ".jsx", ".mjs", ".ts", ".tsx", ".vue", ".svelte", ".rb", ".php", ".ex", ".lua"),
    *(".c", ".cpp", ".cs", ".go", ".rs", ".zig", ".java", ".kt", ".scala", ".swift", ".dart"),
)
_GITIGNORE_HEADING = "# skill-overlay: generated files, which may hold personal text"
_PLUGIN = "skill-overlay"
_BACKEND = "hatchling.build"
_OUR_REQUIREMENT = re.compile(r"\s*hatch[-_.]skill[-_.]overlay(?![\w.-])", re.IGNORECASE)
# Naming any plugin turns off MkDocs' default plugin, so we name that too.
_PLUGIN_ITEMS = f"  - search\n  - {_PLUGIN}\n"


def project_to_set_up(places: Places) -> Project | None:
    """Return the project, or its repository if it has no settings, but never the home folder."""
    project = places.project
    if project.root not in places.workspaces or not project.lookup.workspaces:
        return None
    has_settings = project.settings_files or places.diagnostics
    return project if has_settings else replace(project, root=places.workspaces[-1])


def has_own_skills(project: Project) -> bool:
    """Return whether skills are written in this project, and not just downloaded or borrowed."""
    root = project.root
    if not (project.settings_files or git_root(root) or (root / "skills").is_dir()):
        return False
    return any(
        project.source != root
        or skill.is_template
        or skill.plugin
        or root in (skill.folder, skill.folder.parent)
        for skill in project.skills
    )


def workspace_offers(places: Places) -> Iterator[SetupOffer]:
    """Yield an offer for each file that needs our settings. One bad file holds up no other."""
    project = project_to_set_up(places)
    if project is None:
        return
    root, builds = project.root, _is_about_skills(project)
    makers: list[Callable[[], SetupOffer]] = []
    if git_root(root) or (root / ".gitignore").exists():
        makers.append(lambda: _offer_ignores(project, builds))
    if builds:
        makers += [lambda: _offer_build_hook(root), lambda: _offer_plugin(root)]
    for make_offer in makers:
        try:
            yield make_offer()
        except SkillOverlayError as problem:
            yield SetupOffer("", diagnostics=problem.diagnostics)


def without_ignores(text: str, before: str, after: str, path: Path) -> str:
    """Remove the `.gitignore` lines that `after` added to `before`, unless they were changed."""
    block = after.removeprefix(before).removeprefix("" if before.endswith("\n") else "\n")
    start, _, end = text.rpartition(block)
    return start + end if f"\n{block}" in f"\n{text}" else text


def without_build_hook(text: str, before: str, after: str, path: Path) -> str:
    """Remove what `after` added to `before`, unless the user has changed the hook's table."""
    now, old, new = (read_toml(path, each) for each in (text, before, after))
    if _get_setting(now, HOOK_TABLE):
        return text
    shorter = _without_block(text, f"[{HOOK_TABLE}]\n")
    if _get_setting(read_toml(path, shorter), HOOK_TABLE) is not None:
        return text
    for table in ("build-system", "project"):
        if table not in old:
            if now.get(table) != new.get(table):
                break  # A `build-system` that stays needs its `project` too.
            shorter = _without_block(shorter, tomlkit.dumps({table: new[table]}))
    remaining = _our_requirements(read_toml(path, shorter))
    for requirement in (_our_requirements(new) - _our_requirements(old)) & remaining:
        document = _parse_toml_for_editing(shorter, path)
        document["build-system"]["requires"].remove(requirement)
        shorter = tomlkit.dumps(document)
    return shorter


def without_plugin(text: str, before: str, after: str, path: Path) -> str:
    """Remove our plugin from MkDocs' settings, unless the user has given it options."""
    start = next((index for index, old in enumerate(before) if old != after[index]), len(before))
    added = after[start : start + len(after) - len(before)]
    attempts = [text.replace(added, "", 1)] if before else []
    # If we added the whole list and the user has added to it since, only our own line goes.
    attempts.append(text.replace(f"  - {_PLUGIN}\n", "", 1))
    others = [name for name in _mkdocs_plugin_names(text, path) if name != _PLUGIN]
    return next((attempt for attempt in attempts if _has_plugins(attempt, others, path)), text)


def _is_about_skills(project: Project) -> bool:
    """Return whether the project uses this tool, or has more files in its skills than code."""
    if not has_own_skills(project):
        return False
    if project.uses_tool or any(skill.is_template for skill in project.skills):
        return True
    skill_folders = {skill.folder for skill in project.skills}
    inside, outside = 0, 0.0
    for folder, subfolders, names in os.walk(project.root):
        subfolders[:] = [n for n in subfolders if n[0] != "." and n not in _SUPPORT_FOLDERS]
        if skill_folders.isdisjoint([Path(folder), *Path(folder).parents]):
            # Other files count for less, and not at all at the root, where every project has some.
            other = 0 if folder == str(project.root) else 0.1
            outside += sum(1 if name.endswith(_CODE_SUFFIXES) else other for name in names)
        else:
            inside += len(names)
    return inside > outside


def _offer_ignores(project: Project, builds: bool) -> SetupOffer:
    """Offer to keep our temporary files out of git, and the output if the project `builds`."""
    root, path = project.root, project.root / ".gitignore"
    if b"\0" in (bytes_or_none(path) or b""):
        reason = "git does not read UTF-16, so it ignores all the rules in this file"
        raise by_hand_error(reason, path, "Save it as UTF-8, then run this again.")
    outputs = [project.out, root / "dist", root / "site"] if builds else []
    example_by_rule = {
        f"/{folder.relative_to(root).as_posix()}/": folder / "any"
        for folder in outputs
        if root in folder.parents
        and not any(source.is_relative_to(folder) for source in project.sources)
        and not tracks_files_in(folder)
    }
    example_by_rule[f"*{TEMPORARY_SUFFIX}"] = root / f".any{TEMPORARY_SUFFIX}"
    rules = [
        rule for rule, file in example_by_rule.items() if not (git_root(root) and is_ignored(file))
    ]

    def with_rules(text: str) -> str:
        present = {line.strip().strip("/") for line in text.split("\n")}
        missing = [rule for rule in rules if rule.strip("/") not in present]
        return _with_block(text, "\n".join([_GITIGNORE_HEADING, *missing, ""])) if missing else text

    changes = propose_rewrite(FileKind.GITIGNORE, path, with_rules)
    warnings = []
    ledger = f"{WORKSPACE_STORE}/any/{LEDGER}"
    if is_ignored(root / ledger):
        message = f"git ignores the edits in {WORKSPACE_STORE}/, so your team will not get them"
        hint = f"Remove the rule from .gitignore. To find it, run: git check-ignore -v {ledger}"
        warnings.append(warning("init.ignored", message, path, hint=hint))
    return SetupOffer("Keep generated files out of git", changes, warnings)


def _offer_build_hook(root: Path) -> SetupOffer:
    """Return the offer to add our Hatch build hook to `pyproject.toml`."""
    path, ours = root / PYPROJECT, _requirement_by_url()
    changes = propose_rewrite(FileKind.HATCH, path, lambda text: _with_build_hook(text, path, ours))
    warnings = []
    if ours and "file:" in ours and any(ours.encode() in (each.new or b"") for each in changes):
        message = "the build now requires this tool by a path that exists only on your computer"
        hint = f"So that others can build, change the requirement to '{DISTRIBUTION} @ git+URL'."
        warnings.append(warning("init.by-hand", message, path, hint=hint))
    return SetupOffer("Build these skills with Hatch", changes, warnings)


def _requirement_by_url() -> str | None:
    """Return `NAME @ URL` for the URL that this package was installed from, if that is known."""
    try:
        origin = json.loads(metadata.distribution(DISTRIBUTION).read_text("direct_url.json") or "")
        url = origin["url"]
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return None
    if vcs := origin.get("vcs_info"):
        revision = vcs.get("requested_revision")
        url = f"{vcs['vcs']}+{url}" + (f"@{revision}" if revision else "")
    folder = origin.get("subdirectory")
    return f"{DISTRIBUTION} @ {url}" + (f"#subdirectory={folder}" if folder else "")


def _with_build_hook(text: str, path: Path, requirement: str | None) -> str:
    """Add the hook's table, and the tables that it needs. Raise if that is not safe."""
    settings, hatch_toml = read_toml(path, text), path.with_name("hatch.toml")
    overriding = read_toml(hatch_toml).get("build") if hatch_toml.is_file() else None
    if _has_build_hook(_get_setting(settings, "tool.hatch.build")) or _has_build_hook(overriding):
        return text
    shown = requirement or f"{DISTRIBUTION} @ git+URL"
    hint = f'To use the plugin, add "{shown}" to build-system.requires, and add [{HOOK_TABLE}].'
    if _needs_other_backend(settings, path.parent):
        raise by_hand_error("this project is not built with Hatchling", path, hint)
    if overriding is not None:
        reason = "this file overrides the build settings in pyproject.toml"
        raise by_hand_error(reason, hatch_toml, hint.replace("[tool.hatch.", "["))
    if not (requirement or _our_requirements(settings)):
        raise by_hand_error("the URL that this tool was installed from is unknown", path, hint)
    if "build-system" not in settings:
        system = {"requires": ["hatchling", requirement], "build-backend": _BACKEND}
        text = _with_block(text, tomlkit.dumps({"build-system": system}))
    elif not isinstance(_get_setting(settings, "build-system.requires"), list):
        raise by_hand_error("build-system.requires is not a list", path, hint)
    elif not _our_requirements(settings):
        document = _parse_toml_for_editing(text, path)
        document["build-system"]["requires"].append(requirement)
        text = tomlkit.dumps(document)
    if "project" not in settings:
        project = {"name": valid_name_from(path.parent.name), "version": "0.1.0"}
        text = _with_block(text, tomlkit.dumps({"project": project}))
    text = _with_block(text, f"[{HOOK_TABLE}]\n")
    with suppress(ValueError):
        parse_toml(text)
        return text
    raise by_hand_error("an inline table leaves no place for the hook's table", path, hint)


def _has_build_hook(build: object) -> bool:
    """Return whether Hatch's build settings have our hook, for every target or for one."""
    tables = [build, *table_under(build, "targets").values()]
    return any(value_at(table, "hooks", _PLUGIN) is not None for table in tables)


def _needs_other_backend(settings: Mapping[str, Any], root: Path) -> bool:
    """Return whether the project has another build backend, or relies on the default backend."""
    if "build-system" in settings:
        return bool(_get_setting(settings, "build-system.build-backend") != _BACKEND)
    keys = ("tool.poetry", "tool.setuptools", "tool.uv.package", "project.dynamic")
    if any(_get_setting(settings, key) is not None for key in keys):
        return True
    if (root / "setup.py").exists() or (root / "setup.cfg").exists():
        return True
    # Setuptools ships any code that it finds, and Hatchling only that with the project's name.
    patterns = ("*.py", "*/__init__.py", "src/*.py", "src/*/*.py")
    paths = (path.relative_to(root) for pattern in patterns for path in root.glob(pattern))
    modules = {Path(path.parts[1 if path.parts[0] == "src" else 0]).stem for path in paths}
    own = re.sub(r"[-.]+", "_", str(_get_setting(settings, "project.name"))).lower()
    return "project" in settings and bool(modules - {own, "conftest", "noxfile", "test", "tests"})


def _our_requirements(settings: object) -> set[str]:
    """Return the entries of `build-system.requires` that name this package."""
    requirements = map(str, list_under(settings, "build-system", "requires"))
    return set(filter(_OUR_REQUIREMENT.match, requirements))


def _get_setting(settings: object, dotted_key: str) -> Any:
    return value_at(settings, *dotted_key.split("."))


def _parse_toml_for_editing(text: str, path: Path) -> Any:
    try:
        return tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError as problem:
        raise unreadable_error(f"this TOML cannot be edited: {problem}", path) from None


def _with_block(text: str, block: str) -> str:
    """Add the block to the end of the text, after an empty line."""
    if not text or text.endswith("\n\n"):
        return text + block
    return text + ("\n" if text.endswith("\n") else "\n\n") + block


def _without_block(text: str, block: str) -> str:
    """Cut the block and its empty line out as text. tomlkit would cut the comments below it too."""
    lines = re.escape(block.removesuffix("\n")) + r"(?:\n|\Z)"
    return re.sub(rf"(?m)\A{lines}\n?|(^\n)?^{lines}", "", text, count=1)


def _offer_plugin(root: Path) -> SetupOffer:
    """Return the offer to add our plugin to `mkdocs.yml`, which is created if it is missing."""
    if path := next(filter(Path.exists, (root / name for name in SITE_SETTINGS)), None):
        changes = propose_rewrite(FileKind.MKDOCS, path, lambda text: _with_plugin(text, path))
    elif (root / "site").exists():
        hint = f"Write a mkdocs.yml with another 'site_dir', and '{_PLUGIN}' among its plugins."
        raise by_hand_error(
            "the preview was not set up, as 'mkdocs build' would empty this folder",
            root / "site",
            hint,
        )
    else:
        name = json.dumps(root.name, ensure_ascii=False)
        settings = f"site_name: {name}\n\nplugins:\n{_PLUGIN_ITEMS}"
        changes = propose_rewrite(FileKind.MKDOCS, root / "mkdocs.yml", lambda _: settings)
        if not (root / "docs").exists():
            index = root / "docs" / "index.md"
            changes += propose_rewrite(FileKind.FILE, index, lambda _: f"# {root.name}\n")
    warnings = []
    if changes and not all(map(find_spec, ("mkdocs", "markdown_it"))):
        message = "the preview needs the 'mkdocs' extra, which is not installed here"
        hint = "Install hatch-skill-overlay[mkdocs] wherever this site is built, CI included."
        warnings.append(warning("init.by-hand", message, changes[0].path, hint=hint))
    return SetupOffer("Preview these skills in MkDocs", changes, warnings)


def _with_plugin(text: str, path: Path) -> str:
    """Add our plugin to MkDocs' settings. Raise unless the result reads back as it should."""
    names = _mkdocs_plugin_names(text, path)
    if _PLUGIN in names:
        return text
    settings = _parse_mkdocs(text, path)
    plugins = settings.get("plugins")
    if plugins is None:
        # A list here would replace an inherited list.
        new = text if "INHERIT" in settings else _with_block(text, f"plugins:\n{_PLUGIN_ITEMS}")
    elif isinstance(plugins, yaml.CollectionNode):
        new = with_item(text, plugins, _PLUGIN)
    else:
        new = with_lines_below(text, plugins.end_mark.index, _PLUGIN_ITEMS)
    if not _has_plugins(new, [*names, _PLUGIN], path):
        hint = f"Add '{_PLUGIN}' to the plugins, and keep 'search' among them."
        raise by_hand_error("the tool cannot safely add its plugin to this file", path, hint)
    return new


def _has_plugins(text: str, names: list[str], path: Path) -> bool:
    """Return whether the text is valid, and has exactly these plugins."""
    with suppress(SkillOverlayError):
        return _mkdocs_plugin_names(text, path) == names
    return False


def _mkdocs_plugin_names(text: str, path: Path) -> list[str]:
    plugins = _parse_mkdocs(text, path).get("plugins")
    if isinstance(plugins, yaml.MappingNode):
        nodes = [key for key, _ in plugins.value]
    elif isinstance(plugins, yaml.SequenceNode):
        # A plugin with options is a table whose only key is the name.
        nodes = [
            item.value[0][0] if isinstance(item, yaml.MappingNode) and item.value else item
            for item in plugins.value
        ]
    else:
        return [plugins.value] if plugins and plugins.value else ["search"]
    return [node.value if isinstance(node.value, str) else "" for node in nodes]


def _parse_mkdocs(text: str, path: Path) -> dict[str, yaml.Node]:
    """Return the top-level settings as nodes and not values, so that no `!!python` tag is run."""
    try:
        top = parse_yaml(text, path).node
    except SkillOverlayError as problem:
        [cause] = problem.diagnostics
        raise unreadable_error(cause.message, path, cause.line) from None
    if top is not None and not isinstance(top, yaml.MappingNode):
        raise unreadable_error("the settings must be a YAML mapping", path, 1)
    return {str(key.value): value for key, value in top.value} if top else {}
