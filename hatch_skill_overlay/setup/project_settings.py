"""Our build hook in a skill repository's `pyproject.toml`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomlkit
import yaml
from tomlkit.exceptions import ParseError, TOMLKitError

from hatch_skill_overlay.context.settings import PYPROJECT, read_toml
from hatch_skill_overlay.diagnostics import SkillOverlayError, warning
from hatch_skill_overlay.document.data import ExcessError, parse_toml, require_modest
from hatch_skill_overlay.document.names import name_from
from hatch_skill_overlay.document.yaml_editor import parse_yaml, with_item, with_lines_below
from hatch_skill_overlay.setup.journal import (
    FileKind,
    SetupChange,
    SetupOffer,
    appended,
    by_hand,
    propose_rewrite,
    unreadable,
)
from hatch_skill_overlay.setup.own_skills import DISTRIBUTION

_HOOK = "tool.hatch.build.hooks.skill-overlay"
_REQUIRES = "build-system.requires"
_BACKEND = "hatchling.build"
_NOT_SHIPPED = ("conftest", "noxfile", "test", "tests")
_OURS = re.compile(r"\s*hatch[-_.]skill[-_.]overlay(?![\w.-])", re.IGNORECASE)


def requirement() -> str | None:
    """A requirement for this package by the URL that it was installed from, if that is known.

    Our bare name could fetch a stranger's package.
    """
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


def offer_build_hook(title: str, root: Path) -> SetupOffer:
    path, ours = root / PYPROJECT, requirement()
    changes = propose_rewrite(FileKind.HATCH, path, lambda text: _with_build_hook(text, path, ours))
    if ours and "file:" in ours and any(ours.encode() in (each.new or b"") for each in changes):
        message = "the requirement is a path on this computer, since we were installed from there"
        hint = f"Before others build this, make it '{DISTRIBUTION} @ git+URL'."
        return SetupOffer(title, changes, (warning("init.by-hand", message, path, hint=hint),))
    return SetupOffer(title, changes)


def without_build_hook(text: str, before: str, after: str, path: Path) -> str:
    """The text without what `init` added for the build hook.

    Settings that the user has put in the hook's table keep it, and what it needs.
    """
    document = _parse(text, path)
    if _at(document, _HOOK):
        return text
    old, new = (_parse(each, path) for each in (before, after))
    for name in ("build-system", "project"):
        if name not in old:
            # The one was added only for the other's sake.
            if document.get(name) != new.get(name):
                break
            text = _without_block(text, tomlkit.dumps({name: new[name].unwrap()}))
    text = _without_block(text, f"[{_HOOK}]\n")
    document = _parse(text, path)
    requires, had, got = (_at(each, _REQUIRES) or [] for each in (document, old, new))
    for added in got:
        if _OURS.match(str(added)) and added in requires and added not in had:
            requires.remove(added)
    text = tomlkit.dumps(document)
    if _at(document := _parse(text, path), _HOOK) is None:
        return text
    del _at(document, _HOOK.rpartition(".")[0])["skill-overlay"]
    return tomlkit.dumps(document)


def _without_block(text: str, block: str) -> str:
    """Cut a block out as text, since tomlkit would take the comments below a table along."""
    return re.sub(rf"(?m)\A{re.escape(block)}\n?|(^\n)?^{re.escape(block)}", "", text, count=1)


def _with_build_hook(text: str, path: Path, ours: str | None) -> str:
    document, hatch_toml = _parse(text, path), path.with_name("hatch.toml")
    overriding = read_toml(hatch_toml).get("build") if hatch_toml.is_file() else None
    if _has_hook(_at(document, "tool.hatch.build")) or _has_hook(overriding):
        return text
    wanted = ours or f"{DISTRIBUTION} @ git+URL"
    hint = f'With Hatchling, add "{wanted}" to build-system.requires, and the table [{_HOOK}].'
    if _has_other_backend(document, path):
        raise by_hand("this project is not built with Hatchling", path, hint)
    if overriding is not None:
        hint = hint.replace("[tool.hatch.", "[")
        raise by_hand("this file overrides the build settings in pyproject.toml", hatch_toml, hint)
    requires = _at(document, _REQUIRES)
    is_required = isinstance(requires, list) and any(_OURS.match(str(each)) for each in requires)
    if not (is_required or ours):
        raise by_hand("we cannot tell which URL we were installed from", path, hint)
    if "build-system" not in document:
        system = {"requires": ["hatchling", ours], "build-backend": _BACKEND}
        text = appended(text, tomlkit.dumps({"build-system": system}))
    elif not isinstance(requires, list):
        raise by_hand("build-system.requires is not a list", path, hint)
    elif not is_required:
        requires.append(ours)
        text = tomlkit.dumps(document)
    if "project" not in document:
        project = {"name": name_from(path.parent.name), "version": "0.1.0"}
        text = appended(text, tomlkit.dumps({"project": project}))
    text = appended(text, f"[{_HOOK}]\n")
    if not _is_valid(text):
        raise by_hand("an inline table leaves no place for the hook's table", path, hint)
    return text


def _has_hook(build: Any) -> bool:
    """Whether the build settings have our hook, for every target or for one."""
    targets = _at(build, "targets")
    tables = [build, *(targets.values() if isinstance(targets, Mapping) else ())]
    return any(_at(table, "hooks.skill-overlay") is not None for table in tables)


def _has_other_backend(document: Mapping[str, Any], path: Path) -> bool:
    if "build-system" in document:
        return bool(_at(document, "build-system.build-backend") != _BACKEND)
    labels = ("tool.poetry", "tool.setuptools", "tool.uv.package", "project.dynamic")
    return (
        any(_at(document, label) is not None for label in labels)
        or any(path.with_name(name).exists() for name in ("setup.py", "setup.cfg"))
        or ("project" in document and _would_lose_code(path.parent, _at(document, "project.name")))
    )


def _would_lose_code(root: Path, name: object) -> bool:
    """Whether a change to Hatchling would leave code out of the wheel.

    Setuptools, the default, ships any code that it finds; Hatchling only the project's name.
    """
    patterns = ("*.py", "*/__init__.py", "src/*.py", "src/*/*.py")
    paths = (path.relative_to(root) for pattern in patterns for path in root.glob(pattern))
    found = {Path(path.parts[path.parts[0] == "src"]).stem for path in paths}
    return bool(found - {re.sub(r"[-.]+", "_", str(name)).lower(), *_NOT_SHIPPED})


def _is_valid(text: str) -> bool:
    """Whether the text is TOML to the parser of build tools, which is stricter than tomlkit."""
    try:
        parse_toml(text)
    except ValueError:
        return False
    return True


def _parse(text: str, path: Path) -> tomlkit.TOMLDocument:
    try:
        document = tomlkit.parse(text)
        require_modest(document.unwrap())
        return document
    except (ExcessError, RecursionError) as problem:
        raise unreadable(f"this TOML is refused: {problem}", path, None) from None
    except TOMLKitError as problem:
        line = problem.line if isinstance(problem, ParseError) else None
        raise unreadable(f"this is not valid TOML: {problem}", path, line) from None


def _at(value: Any, label: str) -> Any:
    for key in label.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


# PART: Our plugin in `mkdocs.yml`. It is put in as text: loading and dumping loses comments and
# PART: tags.

_PLUGIN = "skill-overlay"
# To name any plugin turns the default one off.
_ITEMS = f"  - search\n  - {_PLUGIN}\n"


def offer_plugin(title: str, root: Path) -> SetupOffer:
    changes = _changes(root)
    if not changes or all(map(find_spec, ("mkdocs", "markdown_it"))):
        return SetupOffer(title, changes)
    message = "the preview needs the 'mkdocs' extra, which is not installed here"
    hint = "Install hatch-skill-overlay[mkdocs] wherever this site is built, CI included."
    return SetupOffer(
        title, changes, (warning("init.by-hand", message, changes[0].path, hint=hint),)
    )


def _changes(root: Path) -> tuple[SetupChange, ...]:
    if path := next(filter(Path.exists, (root / "mkdocs.yml", root / "mkdocs.yaml")), None):
        return propose_rewrite(FileKind.MKDOCS, path, lambda text: _with_plugin(text, path))
    if (root / "site").exists():
        hint = f"Write a mkdocs.yml with another 'site_dir', and '{_PLUGIN}' among its plugins."
        raise by_hand("'mkdocs build' would empty this folder", root / "site", hint)
    settings = f"site_name: {json.dumps(root.name, ensure_ascii=False)}\n\nplugins:\n{_ITEMS}"
    changes = propose_rewrite(FileKind.MKDOCS, root / "mkdocs.yml", lambda _: settings)
    if (root / "docs").exists():
        return changes
    return changes + propose_rewrite(
        FileKind.FILE, root / "docs" / "index.md", lambda _: f"# {root.name}\n"
    )


def without_plugin(text: str, before: str, after: str, path: Path) -> str:
    """The text without our plugin, unless the user has given it options."""
    start = next((n for n, old in enumerate(before) if old != after[n]), len(before))
    added = after[start : start + len(after) - len(before)]
    entries = (
        rf"(?m)^ *(- +{_PLUGIN}|{_PLUGIN}: \{{\}}) *\n",
        rf", {_PLUGIN}(: \{{\}})?(?=[\s,\]}}])",
    )
    attempts = [text.replace(added, "", 1)] if before else []
    attempts += [re.sub(entry, "", text, count=1) for entry in entries]
    wanted = [name for name in _plugin_names(text, path) if name != _PLUGIN]
    for attempt in attempts:
        try:
            if _plugin_names(attempt, path) == wanted:
                return attempt
        except SkillOverlayError:
            continue
    return text


def _with_plugin(text: str, path: Path) -> str:
    if _PLUGIN in (names := _plugin_names(text, path)):
        return text
    settings = _settings(text, path)
    plugins = settings.get("plugins")
    if plugins is None:
        # A list here would replace the one that is inherited.
        new = text if "INHERIT" in settings else appended(text, f"plugins:\n{_ITEMS}")
    elif isinstance(plugins, yaml.CollectionNode):
        new = with_item(text, plugins, _PLUGIN)
    else:
        new = with_lines_below(text, plugins.end_mark.index, _ITEMS)
    try:
        if _plugin_names(new, path) == [*names, _PLUGIN]:
            return new
    except SkillOverlayError:
        pass
    hint = f"Add '{_PLUGIN}' to the plugins, and keep 'search' among them."
    raise by_hand("we cannot safely add to the plugins here", path, hint)


def _plugin_names(text: str, path: Path) -> list[object]:
    plugins = _settings(text, path).get("plugins")
    if isinstance(plugins, yaml.MappingNode):
        return [key.value for key, _ in plugins.value]
    if isinstance(plugins, yaml.SequenceNode):
        return [_name_of(item) for item in plugins.value]
    return [plugins.value] if plugins and plugins.value else ["search"]


def _name_of(item: yaml.Node) -> str:
    name = item.value[0][0] if isinstance(item, yaml.MappingNode) and item.value else item
    return name.value if isinstance(name.value, str) else ""


def _settings(text: str, path: Path) -> dict[str, yaml.Node]:
    """The top-level settings, as nodes and not values, so that no `!!python` tag is ever run."""
    try:
        top = parse_yaml(text, path).node
    except SkillOverlayError as problem:
        [found] = problem.diagnostics
        raise unreadable(found.message, path, found.line) from None
    if top is not None and not isinstance(top, yaml.MappingNode):
        raise unreadable("the settings must be a YAML mapping", path, 1)
    return {str(key.value): value for key, value in top.value} if top else {}
