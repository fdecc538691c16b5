"""Read the project, and the way it was asked to build, from Hatch."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig, env_var_enabled
from hatchling.builders.constants import BuildEnvVars

from hatch_skill_overlay.context.project import Project, load_project
from hatch_skill_overlay.context.settings import HATCH_HOOK_KEYS, HOOK_TABLE, PYPROJECT, Table
from hatch_skill_overlay.diagnostics import Diagnostic, warning

HOOK_NAME = "skill-overlay"

_WITHOUT_HOOK = {
    "sdist": "the hook is off for the sdist, which may then hold private files and lack overlays",
    "wheel": "the hook is off for the wheel, which then holds no finished skills",
}


def project_of(config: BuilderConfig, is_for_archive: bool = True) -> Project:
    """The project, with the settings of Hatch's tables.

    Every target starts from the wheel's settings, so that all hold the same skills.
    """
    targets = (None, "wheel", config.plugin_name) if is_for_archive else (None, "wheel")
    tables = [_hook_table(config, target) for target in targets]
    version = config.builder.metadata.version
    return load_project(Path(config.root), *filter(None, tables), version=version)


def missing_hook_warnings(config: BuilderConfig) -> list[Diagnostic]:
    """A warning for the sdist or the wheel, if the hook is off for it.

    The hook cannot speak up in a target that does not run it, so the other one does.
    """
    if _hook_table(config):
        return []
    hint = f"Name the table [{HOOK_TABLE}] to run it for every target."
    return [
        warning("hatch.hook-missing", message, _config_file(config), hint=hint)
        for target, message in _WITHOUT_HOOK.items()
        if not _hook_table(config, target)
    ]


def runs_as_command() -> bool:
    """Whether `hatch build` or `hatchling build` runs, and no front end such as pip."""
    return "hatchling.cli.build" in sys.modules


def runs_hooks_only() -> bool:
    # Hatch does not tell a hook. It starts `python -m hatchling build` with this flag.
    return "--hooks-only" in sys.argv or env_var_enabled(BuildEnvVars.HOOKS_ONLY)


def _hook_table(config: BuilderConfig, target: str | None = None) -> Table | None:
    parent: Mapping[str, Any] = config.build_config
    label = HOOK_TABLE
    if target:
        parent = parent.get("targets", {}).get(target, {})
        label = f"tool.hatch.build.targets.{target}.hooks.{HOOK_NAME}"
    values = parent.get("hooks", {}).get(HOOK_NAME)
    if not isinstance(values, dict):
        return None
    ours = {key: value for key, value in values.items() if key not in HATCH_HOOK_KEYS}
    return Table(ours, _config_file(config), label)


def _config_file(config: BuilderConfig) -> Path:
    hatch_toml = Path(config.root, "hatch.toml")
    if hatch_toml.is_file() and HOOK_NAME.encode() in hatch_toml.read_bytes():
        return hatch_toml
    return Path(config.root, PYPROJECT)
