"""Hold the skills that were installed from an `X.yaml` against what it says now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.pins.enforce import with_grant
from hatch_skill_overlay.pins.in_place import grant_layer, layer_in
from hatch_skill_overlay.pins.lint import Governed, PinState
from hatch_skill_overlay.records.installers import installed_from
from hatch_skill_overlay.records.receipt import read_receipt
from hatch_skill_overlay.sources.release import prepare, receipt_for


def outdated_copies(governed: Governed, skills: Sequence[InstalledSkill]) -> Iterator[Diagnostic]:
    """A warning for each installed copy that a new install would change.

    A pin that is not sound gets none, since it has its own diagnostic.
    """
    wrapper, borrowed = governed.wrapper, governed.borrowed
    plan = borrowed.plan if borrowed else None
    if borrowed and plan and plan.record and plan.grant and governed.state is PinState.PINNED:
        with suppress(SkillOverlayError):
            is_own = plan.grant.why == wrapper.name
            if is_own and layer_in(plan.record) != grant_layer(wrapper, borrowed):
                message = f"this skill is bounded by an earlier grant of {wrapper.name}"
                hint = f"Renew it with '{wrapper.command('install')}'."
                yield warning("wrap.outdated", message, plan.skill.file, hint=hint)
    copies = [skill for skill in skills if installed_from(skill.folder) == wrapper.name]
    if not (copies and borrowed and governed.state is PinState.PINNED):
        return
    wanted = []
    with suppress(SkillOverlayError):
        # A folder that Codex reads may have its policy too.
        bounded = with_grant(wrapper, borrowed)
        wanted = [
            receipt_for(next(prepare([bounded], sharing=s))).files for s in ((), list(BY_HOST))
        ]
    for skill in copies:
        with suppress(SkillOverlayError):
            if (receipt := read_receipt(skill.folder)) and receipt.files not in wanted:
                message = f"this copy was installed under another pin or grant of {wrapper.name}"
                hint = f"Renew it with '{wrapper.command('install')}{_flags(skill)}'."
                yield warning("wrap.outdated", message, skill.file, hint=hint)


def _flags(skill: InstalledSkill) -> str:
    scope = " --scope workspace" if skill.workspace else ""
    return scope + ("" if "claude" in skill.hosts else f" --host {skill.hosts[0]}")
