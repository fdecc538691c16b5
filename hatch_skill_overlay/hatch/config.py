"""Read the project, and the way it was asked to build, from Hatch."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig, env_var_enabled
from hatchling.builders.constants import BuildEnvVars

from hatch_skill_overlay.context.settings import HATCH_HOOK_KEYS, HOOK_TABLE, PYPROJECT, Table
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    os_error,
    short_path,
    warning,
)
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.build import shipping_remarks
from hatch_skill_overlay.project.project import Project, load_project
from hatch_skill_overlay.project.rendering import Rendering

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


# PART: Say what happened through Hatch, which honours `--quiet` and shows no traceback for `abort`.

# Hatch makes a new hook for each target, so only the process knows what was said.
_said: set[tuple[str, str]] = set()


@contextmanager
def aborting_on_error(config: BuilderConfig) -> Iterator[None]:
    try:
        yield
    except SkillOverlayError as failure:
        _abort(config, failure.diagnostics)
    except OSError as failure:
        _abort(config, [os_error(failure, "use")])


def report_rendering(config: BuilderConfig, rendering: Rendering) -> None:
    """Raise for a rendering that failed. Otherwise tell what the archive is about to hold."""
    if rendering.failed:
        raise SkillOverlayError(*rendering.diagnostics)
    # Advice is about finished skills. The sdist has none, and the wheel that follows gives it.
    is_sdist = config.plugin_name == "sdist"
    found = (each for each in rendering.diagnostics if not is_sdist or _is_about_omission(each))
    report_warnings(config, rendering.project, found)
    report_warnings(config, rendering.project, shipping_remarks(rendering))
    report_lines(config, rendering.notices())


def report_audience(config: BuilderConfig, rendering: Rendering, is_private: bool) -> None:
    """Say who the finished archive is for, and name each workspace overlay that is in it."""
    root = rendering.project.root
    names = [short_path(path, root) for path in rendering.overlay_paths(Layer.WORKSPACE)]
    team = f"the workspace's {', '.join(names)}" if names else "no workspace overlay"
    archive = "each zip" if config.plugin_name == "skill" else f"the {config.plugin_name}"
    if is_private:
        line = f"Private, so keep it to yourself: {archive} has your personal text, and {team}."
    else:
        line = f"For others: {archive} has {team}, and no personal text."
    report_lines(config, [line])


def report_lines(config: BuilderConfig, lines: list[str]) -> None:
    _say_once(config, config.builder.app.display_info, lines)


def report_warnings(
    config: BuilderConfig, project: Project, warnings: Iterable[Diagnostic]
) -> None:
    app = config.builder.app
    for found in project.settings.without_ignored(warnings):
        display = app.display_info if found.severity == "note" else app.display_warning
        _say_once(config, display, [found.format(project.root)])


def _is_about_omission(found: Diagnostic) -> bool:
    """Whether the diagnostic may tell of something left out.

    The wheel's build cannot name what the sdist did not carry.
    """
    return found.severity == "note" or found.id.startswith(("source.", "file.", "publish."))


def _say_once(config: BuilderConfig, display: Callable[[str], None], lines: list[str]) -> None:
    for line in lines:
        if (config.root, line) not in _said:
            _said.add((config.root, line))
            display(line)


def _abort(config: BuilderConfig, diagnostics: Iterable[Diagnostic]) -> None:
    config.builder.app.abort("\n".join(item.format(Path(config.root)) for item in diagnostics))
