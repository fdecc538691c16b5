"""Hold an `X.yaml` against the skill that it wraps."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.govern.borrowed import Borrowed, missing, wrapped_by
from hatch_skill_overlay.govern.drift import Drift, find_drift
from hatch_skill_overlay.govern.grant import check_runner
from hatch_skill_overlay.govern.hazards import secrets_in
from hatch_skill_overlay.govern.wrapper import Wrapper
from hatch_skill_overlay.installed.places import Places


@dataclass(frozen=True)
class Governed:
    """A wrapper, and how its skill stands against it."""

    wrapper: Wrapper
    borrowed: Borrowed | None
    drift: Drift | None
    diagnostics: tuple[Diagnostic, ...]


def examine(wrapper: Wrapper, places: Places, registry: Path | None = None) -> Governed:
    found = [each for runner in wrapper.runners for each in check_runner(runner, wrapper.path)]
    target, place = wrapper.wrapped_path or wrapper.ref or "", (wrapper.path, wrapper.line)
    borrowed = drift = None
    try:
        if "://" in target:
            message = "the skill lies at a URL, and we fetch nothing, so its pin is not checked"
            found.append(warning("wrap.unverified", message, *place, "Wrap a vendored copy."))
        elif (borrowed := wrapped_by(wrapper, places, registry)) is None:
            hint = "Correct 'wraps', install the skill, or give --registry."
            found.append(missing(repr(target), hint, *place))
        else:
            drift = find_drift(wrapper, borrowed)
            found += [*([drift.diagnostic(wrapper)] if drift else []), *secrets_in(borrowed)]
    except SkillOverlayError as problem:
        found += problem.diagnostics
    if wrapper.pin is None:
        hint = "Pin it with 'skill-overlay wrap X.yaml'."
        found.append(warning("wrap.unpinned", "no pin holds the skill's content", *place, hint))
    return Governed(wrapper, borrowed, drift, tuple(found))
