"""Find the installed skills from the current folder, and show a skill's plan as text or JSON."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output, walk
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.installed.commit import recover
from hatch_skill_overlay.installed.decisions import decision_about
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.names import matching, resolve
from hatch_skill_overlay.installed.places import Places, places_seen_from
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installing import originals_after_upgrade

_STATUS_COLOURS: dict[str, str] = {
    **dict.fromkeys((Status.STALE, "WAITING", "UNREAD", "HIDDEN", "CUT"), "yellow"),
    Status.CONFLICT: "red",
}


def current_places(workspace: Path | None, *, to_write: bool = False) -> Places:
    """Return the home folder and the current workspaces. `to_write` first finishes a killed run."""
    places = places_seen_from(Path.cwd(), options.flags_table(workspace=workspace))
    places = replace(places, originals=originals_after_upgrade)
    if to_write:
        recover(places)
    return places


def as_path(word: Path, places: Places) -> Path:
    """Return the word as a path, or else the folder of the installed skill that it names."""
    if not os.path.lexists(word) and matching(word.as_posix(), skills := find_installed(places)):
        return resolve(word.as_posix(), skills).folder
    return absolute_path(word)


def say_saved(copies: Iterable[Path]) -> None:
    """Tell the user where we saved a copy of each file that was changed by hand."""
    for copy in copies:
        output.say(f"Saved the file that was changed by hand as {output.shown(copy)}")


def plan_fields(plan: SkillPlan) -> dict[str, object]:
    """Return the JSON fields for one skill's plan."""
    skill, overlays = plan.skill, plan.overlays
    edits = [
        {
            "id": each.edit.id,
            "status": each.status,
            "why": each.edit.why,
            "file": each.edit.file,
            "clashes": list(map(vars, each.clashes)),
        }
        for each in plan.edits
    ]
    unsettled = [{"id": each.id, "file": each.file, "date": each.date} for each in plan.unsettled]
    return {
        "name": skill.name,
        "qualified_name": skill.qualified_name,
        "origin": skill.origin,
        "source_name": skill.source_name or None,
        "scope": skill.scope,
        "version": plan.version or skill.version,
        "path": skill.file,
        "state": plan.state,
        "edits": edits,
        **({"unsettled": unsettled} if unsettled else {}),
        **({"grant": plan.grant.why} if plan.grant else {}),
        "overlays": [
            {"layer": overlay.layer, "path": overlay.path, "attached": overlay in overlays.beside}
            for overlay in overlays.every
        ],
    }


def layers_phrase(plan: SkillPlan) -> str:
    """Return the skill's layers as a phrase, such as `2 edits, personal overlay`."""
    overlays = plan.overlays
    failed = Counter(each.status for each in plan.edits if each.status is not Status.APPLIED)
    note = ", ".join(f"{number} {status}" for status, number in failed.items())
    parts = [count(len(plan.edits), "edit") + (f" ({note})" if note else "")] if plan.edits else []
    for overlay in overlays.every:
        remark = " (attached)" if overlay in overlays.beside else ""
        parts.append(f"{overlay.layer} {FOR_ALL if overlay.is_for_all else 'overlay'}{remark}")
    parts += [count(len(plan.unsettled), "unsettled change")] if plan.unsettled else []
    parts += ["description cut"] if plan.cut_layers else []
    times = Counter([*parts, "grant"] if plan.grant else parts)
    return ", ".join(part if number == 1 else f"{part} x{number}" for part, number in times.items())


def needs_user(plan: SkillPlan) -> bool:
    """Return whether the user has to decide something, or one of their layers is not in effect."""
    has_failed_layer = any(status in _STATUS_COLOURS for _, status, _ in _layer_rows(plan))
    return bool(plan.is_blocked or plan.unsettled or plan.saved or has_failed_layer)


def print_plan(plan: SkillPlan, state: str | None = None) -> None:
    """Print a heading for the skill, and a row for each of its layers."""
    skill = plan.skill
    name = output.styled(skill.name_to_type, bold=True)
    change = "back at " if plan.was_rolled_back else "upgraded to " if plan.was_upgraded else ""
    version = f"{change}{plan.version or 'unknown version'}"
    origin = f"from {skill.source_name}, " if skill.source_name else ""
    click.echo(f"{name} ({origin}{version}): {state or plan.state}")
    rows = [
        (layer, output.styled(status, _STATUS_COLOURS.get(status, "green")), detail)
        for layer, status, detail in _layer_rows(plan)
    ]
    output.print_table(rows, indent="  ")
    for result in (each for each in plan.edits if each.clashes):
        clash = result.place or result.clashes[0]
        under = f", under '{clash.heading.lstrip('# ')}'" if clash.heading else ""
        place = f"; likeliest place: {clash.file}:{clash.line}{under}" if clash.file else ""
        click.echo(f"\n  {result.status} {result.edit.id} in {result.edit.file}{place}")
        walk.print_versions(decision_about(result, plan))
    say_saved(plan.saved)


def _layer_rows(plan: SkillPlan) -> Iterator[tuple[str, str, str]]:
    """Yield the name, the status and a detail of each edit, overlay and grant."""
    for result in plan.edits:
        yield result.edit.id, plan.outcome_of(result), f"{result.edit.file}: {result.edit.why}"
    for overlay in plan.overlays.within:
        status = plan.delivered_as("APPLIED", overlay.path)
        if plan.overlays.to_restore is not None and overlay is plan.overlays.inside:
            status = status if plan.skill.checkout or status == "CUT" else "RESTORED"
        yield overlay.layer, status, output.shown(overlay.path)
    for overlay in plan.overlays.beside:
        yield overlay.layer, plan.delivered_as("ATTACHED"), output.shown(overlay.path)
    if plan.grant:
        yield "grant", plan.delivered_as("APPLIED"), plan.grant.why
