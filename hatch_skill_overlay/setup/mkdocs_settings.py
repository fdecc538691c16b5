"""Our plugin in `mkdocs.yml`. It is put in as text: loading and dumping loses comments and tags."""

from __future__ import annotations

import json
import re
from importlib.util import find_spec
from pathlib import Path

import yaml

from hatch_skill_overlay.diagnostics import SkillOverlayError, warning
from hatch_skill_overlay.document.yaml_editor import parse_yaml, with_item, with_lines_below
from hatch_skill_overlay.records.journal import FileKind, SetupChange
from hatch_skill_overlay.setup.rewrite import (
    SetupOffer,
    appended,
    by_hand,
    propose_rewrite,
    unreadable,
)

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
