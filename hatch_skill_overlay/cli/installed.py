"""What the commands for installed skills share: finding a skill, and printing its state."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output, walk
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.edits.outcome import Clash, Status
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.installed.arrival import Delivery, deliveries
from hatch_skill_overlay.installed.commit import recover
from hatch_skill_overlay.installed.decisions import decision_about
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.names import matching, resolve
from hatch_skill_overlay.installed.places import Places, places_seen_from
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.installing.originals import after_upgrade
from hatch_skill_overlay.overlay.layers import Layer

_STATUS_COLOURS: dict[str, str] = {
    **dict.fromkeys((Status.STALE, "WAITING", "UNREAD", "HIDDEN"), "yellow"),
    Status.CONFLICT: "red",
}
_LAYER_WORDS = {
    Layer.EDIT: "edits",
    Layer.PERSONAL: "personal overlay",
    Layer.WORKSPACE: "workspace overlay",
}
_DELIVERY_WORDS = {
    Delivery.FILE: "in the file",
    Delivery.HOOK: "by hook, when the skill is used",
    Delivery.POINTER: "by a pointer in the file",
    Delivery.NONE: "does not reach it",
    Delivery.WAITING: "at most as it was last applied",
}


def current_places(workspace: Path | None, *, to_write: bool = False) -> Places:
    """Return the places around the current folder. `to_write` first finishes a killed run."""
    places = places_seen_from(Path.cwd(), options.flags_table(workspace=workspace))
    places = replace(places, originals=after_upgrade)
    if to_write:
        recover(places)
    return places


def as_path(word: Path, places: Places) -> Path:
    """Return the word as a path, or else the folder of the installed skill that it names."""
    if not os.path.lexists(word) and matching(word.as_posix(), skills := find_installed(places)):
        return resolve(word.as_posix(), skills).folder
    return absolute_path(word)


def say_none_found(diagnostics: Sequence[Diagnostic]) -> None:
    """Say that no skill is installed, unless an error, such as a misspelt name, explains it."""
    if not has_errors(diagnostics):
        output.say("No skill is installed in your home folder or in this workspace.")


def explain_origins(skills: Iterable[InstalledSkill]) -> None:
    """Explain the origin `marketplace`, if a skill has it only because no record is known."""
    if any(each.origin is Origin.MARKETPLACE and each.version is None for each in skills):
        output.say("'marketplace' is the default origin, also of a skill that you copied or wrote.")


def plan_fields(plan: SkillPlan) -> dict[str, object]:
    """Return the JSON fields for one skill's plan."""
    skill, overlays = plan.skill, plan.overlays
    unsettled = [{"id": each.id, "file": each.file, "date": each.date} for each in plan.unsettled]
    return {
        "name": skill.name,
        "qualified_name": skill.qualified_name,
        "origin": skill.origin,
        "scope": skill.scope,
        "version": plan.version or skill.version,
        "path": skill.file,
        "state": plan.state,
        "edits": [_edit_fields(result) for result in plan.edits],
        **({"unsettled": unsettled} if unsettled else {}),
        **({"grant": plan.grant.why} if plan.grant else {}),
        "overlays": [
            {"layer": overlay.layer, "path": overlay.path, "attached": overlay in overlays.beside}
            for overlay in overlays.every
        ],
    }


def checked_fields(plan: SkillPlan, places: Places) -> dict[str, object]:
    """Return the JSON fields for one skill's plan, including how each agent gets the layers."""
    agents = [
        {
            "host": reach.agent.host,
            "name": reach.name,
            "path": reach.file,
            "loads": reach.obstacle is None,
            "rival": reach.rival,
            "layers": deliveries(plan, reach, places),
        }
        for reach in plan.reaches
    ]
    return {**plan_fields(plan), "agents": agents}


def print_agents(plan: SkillPlan, places: Places) -> None:
    """Print for each agent which file it loads, and how each layer gets to it."""
    name = plan.skill.name_to_type
    if not plan.reaches:
        click.echo(f"\nNo agent is known to read {output.shown(plan.skill.file)}.")
    when = ", after 'apply'" if plan.state is State.PENDING else ""
    for reach in plan.reaches:
        verb = "does not load" if reach.obstacle else "loads"
        rival = f", or else {output.shown(reach.rival)}" if reach.rival else ""
        title = output.styled(reach.agent.title, bold=True)
        click.echo(f"\n{title} {verb} {name} from {output.shown(reach.file)}{rival}")
        rows = [
            (_LAYER_WORDS[layer], _DELIVERY_WORDS[how] + when * (how is not Delivery.NONE))
            for layer, how in deliveries(plan, reach, places).items()
        ]
        output.print_table(rows, indent="  ")


def layers_of(plan: SkillPlan) -> str:
    """Return the skill's layers as a phrase, such as `2 edits, personal overlay`."""
    overlays = plan.overlays
    failed = Counter(each.status for each in plan.edits if each.status is not Status.APPLIED)
    note = ", ".join(f"{number} {status}" for status, number in failed.items())
    parts = [count(len(plan.edits), "edit") + (f" ({note})" if note else "")] if plan.edits else []
    for overlay in overlays.every:
        remark = " (attached)" if overlay in overlays.beside else ""
        parts.append(f"{overlay.layer} {FOR_ALL if overlay.is_for_all else 'overlay'}{remark}")
    parts += [count(len(plan.unsettled), "unsettled change")] if plan.unsettled else []
    times = Counter([*parts, "grant"] if plan.grant else parts)
    return ", ".join(part if number == 1 else f"{part} x{number}" for part, number in times.items())


def print_plan(plan: SkillPlan, state: str | None = None) -> None:
    """Print a heading for the skill, and a row for each of its layers."""
    skill = plan.skill
    name = output.styled(skill.name_to_type, bold=True)
    change = "back at " if plan.was_rolled_back else "upgraded to " if plan.was_upgraded else ""
    version = f"{change}{plan.version or 'unknown version'}"
    click.echo(f"{name} ({skill.origin}, {version}): {state or plan.state}")
    output.print_table(list(_rows(plan)), indent="  ")
    for result in (each for each in plan.edits if each.clashes):
        edit, place = result.edit, _place(result.place or result.clashes[0])
        click.echo(f"\n  {result.status} {edit.id} in {edit.file}{place}")
        walk.print_texts(decision_about(result, plan))
    for copy in plan.saved:
        output.say(f"Saved the file that was changed by hand as {output.shown(copy)}")


def _place(clash: Clash) -> str:
    under = f", under '{clash.heading.lstrip('# ')}'" if clash.heading else ""
    return f"; likeliest place: {clash.file}:{clash.line}{under}" if clash.file else ""


def _rows(plan: SkillPlan) -> Iterator[tuple[str, ...]]:
    def coloured(word: str) -> str:
        return output.styled(word, _STATUS_COLOURS.get(word, "green"))

    def status(word: str) -> str:
        is_final = word == "RESTORED" and not plan.skill.checkout
        return coloured(word if is_final else plan.delivered_as(word))

    for result in plan.edits:
        entry = result.edit
        yield entry.id, coloured(plan.outcome_of(result)), f"{entry.file}: {entry.why}"
    for overlay in plan.overlays.within:
        is_restored = plan.overlays.to_restore is not None and overlay is plan.overlays.inside
        word = status("RESTORED" if is_restored else "APPLIED")
        yield overlay.layer, word, output.shown(overlay.path)
    for overlay in plan.overlays.beside:
        yield overlay.layer, status("ATTACHED"), output.shown(overlay.path)
    if plan.grant:
        yield "grant", status("APPLIED"), plan.grant.why


def _edit_fields(result: EditResult) -> dict[str, object]:
    entry = result.edit
    return {
        "id": entry.id,
        "status": result.status,
        "why": entry.why,
        "file": entry.file,
        "clashes": [vars(clash) for clash in result.clashes],
    }
