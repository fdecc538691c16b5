"""Say where a host is ill served by the skills of a folder that it shares with another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors, warning
from hatch_skill_overlay.installed.destination import Destination
from hatch_skill_overlay.sources.release import Offer, Release, prepare


def with_sharer_judged(
    offer: Offer, destination: Destination, host: str, read_for_host: Callable[[], Offer]
) -> Offer:
    """The offer, with a warning for each skill that `host` would drop, or get otherwise."""
    own = {release.path: release for release in offer.releases}
    if any(release.is_checked for release in offer.releases):
        own = {}
        with suppress(SkillOverlayError):
            own = {release.path: release for release in read_for_host().releases}
    hint = f"Install for {host} in the other scope, where it may have a folder of its own."

    def judged(release: Release) -> Release:
        reasons = _reasons(release, own.get(release.path), destination, host)
        found = [warning("host.shared", each, release.path, hint=hint) for each in reasons]
        return replace(release, diagnostics=(*release.diagnostics, *found))

    message = f"{host} shares its folder with {destination.host}, which does not get this skill"
    paths = {release.path for release in offer.releases}
    lacking = [
        warning(
            "host.shared",
            message,
            path,
            hint=hint,
        )
        for path in own
        if path not in paths
    ]
    return Offer(list(map(judged, offer.releases)), (*offer.remarks, *lacking))


def _reasons(
    release: Release, own: Release | None, destination: Destination, host: str
) -> Iterator[str]:
    if has_errors(release.diagnostics):
        return
    start = f"{host} shares its folder with {destination.host}"
    [shared] = destination.prepare([release])
    [as_loaded] = prepare([replace(shared, diagnostics=(), is_prepared=False)], host)
    yield from (
        f"{start}, and drops this skill: {d.message}" for d in as_loaded.diagnostics if d.is_error
    )
    if own is None:
        yield f"{start}, and so gets this skill although it is not for it"
    elif own is not release and next(destination.prepare([own])).files != shared.files:
        yield f"{start}, and so gets this skill as it is rendered for that"
