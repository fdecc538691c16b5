"""Say what happened through Hatch, which honours `--quiet` and shows no traceback for `abort`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hatchling.builders.config import BuilderConfig

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, os_error, short_path
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.sources.project.rendering import Rendering
from hatch_skill_overlay.targets.shipping import shipping_remarks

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
