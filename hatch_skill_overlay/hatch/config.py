"""Read our settings from Hatch, and print through Hatch, which obeys `--quiet`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hatchling.builders.config import BuilderConfig

from hatch_skill_overlay.context.settings import (
    HATCH_HOOK_KEYS,
    HOOK_TABLE,
    PYPROJECT,
    Permission,
    Table,
)
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    diagnostics_of,
    grouped,
    warning,
)
from hatch_skill_overlay.document.text import value_at
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.project import Project, load_project
from hatch_skill_overlay.project.rendering import Rendering

HOOK_NAME = "skill-overlay"

_WITHOUT_HOOK = {
    "sdist": "the sdist may include private files, because the build hook is off for it",
    "wheel": "the build hook does not run for the wheel, so the wheel has no finished skills",
}

# Hatch makes a new hook for each target, so only the process knows what was printed and run.
_printed: set[tuple[str, str]] = set()
_program_outputs: dict[str, dict[str, str | SkillOverlayError]] = {}


@dataclass(frozen=True)
class HatchBuild:
    """Hatch's build of one target."""

    config: BuilderConfig

    @cached_property
    def project(self) -> Project:
        """The project, with the hook's settings for this target."""
        # Every target starts from the wheel's settings, so that all hold the same skills.
        return self.load_project("wheel", self.config.plugin_name)

    def load_project(self, *targets: str) -> Project:
        """Load the project with the hook's general table, and then the tables of these targets."""
        tables = filter(None, map(self._hook_table, (None, *targets)))
        root, hosted = self.config.root, Table({}, permission=Permission.HOSTED)
        version = self.config.builder.metadata.version
        project = load_project(Path(root), *tables, hosted, version=version)
        return replace(project, program_outputs=_program_outputs.setdefault(root, {}))

    def missing_hook_warnings(self) -> Iterator[Diagnostic]:
        """Warn if the hook is off for the sdist or the wheel, where it cannot say so itself."""
        hint = f"To run the hook for every target, add the table [{HOOK_TABLE}]."
        for target, message in _WITHOUT_HOOK.items():
            if not (self._hook_table(None) or self._hook_table(target)):
                yield warning("hatch.hook-missing", message, self._config_file(), hint=hint)

    @contextmanager
    def aborting_on_error(self) -> Iterator[None]:
        """End the build on an error in the block, with its diagnostics and without a traceback."""
        try:
            yield
        except (SkillOverlayError, OSError) as fault:
            found = diagnostics_of(fault, "use")
            root = Path(self.config.root)
            self.config.builder.app.abort("\n".join(each.format(root) for each in found))

    def report_rendering(self, rendering: Rendering) -> None:
        """Raise if the rendering failed. Otherwise print its warnings and notices."""
        if rendering.failed:
            raise SkillOverlayError(*rendering.diagnostics)
        found = rendering.diagnostics
        if self.config.plugin_name == "sdist":
            # The wheel that follows warns about each file that the sdist carries.
            overlays = (each.path for skill in rendering.skills for each in skill.overlays)
            carried = {*rendering.inputs, *overlays}
            found = tuple(d for d in found if d.severity == "note" or d.path not in carried)
        self.report(found)
        self.say(*rendering.notices())

    def report_audience(self, rendering: Rendering, is_private: bool) -> None:
        """Say who the finished archive is for, and name each workspace overlay that is in it."""
        overlays = (each for skill in rendering.skills for each in skill.overlays)
        paths = dict.fromkeys(each.path for each in overlays if each.layer is Layer.WORKSPACE)
        names = ", ".join(map(rendering.project.label_of, paths))
        team = f"the workspace's {names}" if names else "no workspace overlay"
        target = self.config.plugin_name
        archive = "each zip" if target == "skill" else f"the {target}"
        if is_private:
            self.say(f"Do not share this archive: {archive} has your personal text, and {team}.")
        else:
            self.say(f"For others: {archive} has {team}, and no personal text.")

    def report(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Print the diagnostics that the `ignore` setting does not hide, with repeats grouped."""
        found = self.project.settings.without_ignored(diagnostics)
        is_verbose = self.config.builder.app.verbosity > 0
        for each in found if is_verbose else grouped(found, "Run 'hatch -v build'"):
            self.say(each.format(self.project.root), is_warning=each.severity != "note")

    def say(self, *lines: str, is_warning: bool = False) -> None:
        """Print each line that this process has not yet printed for the project."""
        app = self.config.builder.app
        display = app.display_warning if is_warning else app.display_info
        for line in lines:
            if (self.config.root, line) not in _printed:
                _printed.add((self.config.root, line))
                display(line)

    def _hook_table(self, target: str | None) -> Table | None:
        """Return the hook's settings for a target, or its general ones for `None`."""
        route = [*(("targets", target) if target else ()), "hooks", HOOK_NAME]
        if not isinstance(values := value_at(self.config.build_config, *route), dict):
            return None
        ours = {key: value for key, value in values.items() if key not in HATCH_HOOK_KEYS}
        return Table(ours, self._config_file(), ".".join(["tool.hatch.build", *route]))

    def _config_file(self) -> Path:
        hatch_toml = Path(self.config.root, "hatch.toml")
        if hatch_toml.is_file() and HOOK_NAME.encode() in hatch_toml.read_bytes():
            return hatch_toml
        return Path(self.config.root, PYPROJECT)
