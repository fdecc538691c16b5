"""Hold an `X.yaml` against the skill that it wraps."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.pins.borrowed import Borrowed, wrapped_by
from hatch_skill_overlay.pins.drift import Drift, find_drift
from hatch_skill_overlay.pins.grant import check_runner
from hatch_skill_overlay.pins.hazards import invisible_in, not_accepted, secrets_in
from hatch_skill_overlay.pins.wrapper import Wrapper, read_wrapper
from hatch_skill_overlay.records.installers import installed_from


class PinState(StrEnum):
    PINNED = "pinned"
    STALE = "stale"
    UNPINNED = "unpinned"
    UNVERIFIED = "unverified"
    """The skill, or the `X.yaml` itself, could not be read."""


@dataclass(frozen=True)
class Governed:
    """A wrapper, and how its skill stands against it."""

    wrapper: Wrapper
    borrowed: Borrowed | None = None
    drift: Drift | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def state(self) -> PinState:
        if self.borrowed is None:
            return PinState.UNVERIFIED
        if self.wrapper.pin is None:
            return PinState.UNPINNED
        return PinState.STALE if self.drift else PinState.PINNED

    def covers(self, skills: Iterable[InstalledSkill]) -> bool:
        """Whether it wraps one of these, or one was installed from it."""
        file = self.borrowed.file if self.borrowed else None
        return any(s.file == file or installed_from(s.folder) == self.wrapper.name for s in skills)


def examine_files(
    files: Iterable[Path], places: Places, registry: Path | None = None
) -> list[Governed]:
    """Each wrapper among the files, checked against its skill.

    Manifests that wrap nothing are left out, and so are diagnostics that the settings ignore.
    """
    results = []
    for file in files:
        try:
            if wrapper := read_wrapper(file):
                results.append(examine(wrapper, places, registry))
        except SkillOverlayError as problem:
            results.append(Governed(Wrapper(file), diagnostics=problem.diagnostics))
    kept = places.without_ignored
    return [replace(each, diagnostics=kept(each.diagnostics)) for each in results]


def examine(wrapper: Wrapper, places: Places, registry: Path | None = None) -> Governed:
    found = [each for runner in wrapper.runners for each in check_runner(runner, wrapper.path)]
    place = (wrapper.path, wrapper.line)
    if wrapper.pin is None:
        hint = f"Pin it with '{wrapper.command('wrap')}'."
        found.append(warning("wrap.unpinned", "no pin holds the skill's content", *place, hint))
    if "://" in wrapper.target:
        message = "the skill lies at a URL, and we fetch nothing, so its pin is not checked"
        found.append(warning("wrap.unverified", message, *place, "Wrap a vendored copy."))
        return Governed(wrapper, diagnostics=tuple(found))
    try:
        borrowed = wrapped_by(wrapper, places, registry)
        drift = find_drift(wrapper, borrowed)
        found += [drift.diagnostic(wrapper)] if drift else []
        found += not_accepted(secrets_in(borrowed), wrapper)
        found += invisible_in(borrowed)
    except SkillOverlayError as problem:
        return Governed(wrapper, diagnostics=(*problem.diagnostics, *found))
    return Governed(wrapper, borrowed, drift, tuple(found))
