"""Bound an installed skill where it is: its grant becomes a layer, which the ledger keeps."""

from __future__ import annotations

from dataclasses import replace

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.tools import BLOCKED
from hatch_skill_overlay.document.yaml_editor import flow
from hatch_skill_overlay.installed.commit import commit_skill, plan_skill, writing
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.enforce import Sound, tools_in
from hatch_skill_overlay.pins.limits import to_block
from hatch_skill_overlay.pins.wrapper import Wrapper
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record, open_record


def bound_in_place(
    sound: Sound, skill: InstalledSkill, places: Places, *, dry_run: bool
) -> SkillPlan:
    if skill.checkout:
        message = "this skill is loaded from a checkout, and we never write into one"
        hint = "Copy it to a folder such as vendor/, wrap it there, and install that."
        raise SkillOverlayError(error("wrap.installed", message, skill.file, hint=hint))
    if dry_run:
        return _plan(sound, skill, places)
    with writing(places):
        return commit_skill(_plan(sound, skill, places), places)


def grant_layer(wrapper: Wrapper, borrowed: Borrowed) -> bytes | None:
    """The overlay that blocks what is not granted, if anything can be blocked.

    It only adds, so it fits whatever frontmatter an upgrade brings.
    """
    blocked = to_block(wrapper, tools_in(borrowed)[0])
    return f"---\nadd:\n  {BLOCKED}: {flow(blocked)}\n---\n".encode() if blocked else None


def layer_in(record: Record) -> bytes | None:
    return record.content_of(entry) if (entry := record.ledger.grant) else None


def _plan(sound: Sound, skill: InstalledSkill, places: Places) -> SkillPlan:
    record, layer = open_record(skill), grant_layer(sound.wrapper, sound.borrowed)
    entry, last = LedgerEntry(Event.GRANT, file=WRAPPER_FILE), record.ledger.grant
    if layer and not (last and (last.why, layer_in(record)) == (sound.wrapper.name, layer)):
        record.keep_copy(replace(entry, what="bounded by its grant", why=sound.wrapper.name), layer)
    elif last and not layer:
        record.add(replace(entry, what="taken out of the skill: nothing is left to block"))
    plan = plan_skill(skill, places, record)
    if plan.is_blocked or plan.record is None:
        raise SkillOverlayError(*plan.diagnostics)
    return plan
