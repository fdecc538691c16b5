"""What there is to say of the overlays that do more to an installed skill than add text."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from hatch_skill_overlay.compose import Composed
from hatch_skill_overlay.context.agents import CLAUDE, host_named
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import Diagnostic, error, note, short_path, warning
from hatch_skill_overlay.document.flaws import ANY_HOST
from hatch_skill_overlay.document.text import split_lines, text_digest
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.following import Sections, check_unplaced
from hatch_skill_overlay.overlay.parse import fold
from hatch_skill_overlay.records.installers import installed_from

SAID_ONCE = {"overlay.section-changed": "diff NAME --upstream", "overlay.widens": "diff NAME"}
"""The ids of the `news`, each with the command that shows it afterwards."""


def key_faults(composed: Composed, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """What the skill's agents would drop or misread in the keys that overlays have changed."""
    if skill.checkout:
        for effect in composed.keys.values():
            message = (
                "this skill is loaded from a checkout, and a hook cannot change its frontmatter"
            )
            yield warning(
                "overlay.undelivered", message, effect.overlay.path, effect.line, "Install a copy."
            )
    elif composed.keys:
        hosts = list(map(host_named, skill.hosts)) or [ANY_HOST]
        found = [d for host in hosts for d in composed.check_frontmatter(skill.folder.name, host)]
        # Of one fault, the strictest agent's verdict counts.
        strictest = {(d.id, d.path, d.line): d for d in sorted(found, key=lambda d: d.is_error)}
        yield from (each for each in strictest.values() if each.path)


def pinned_grant_errors(composed: Composed, skill: InstalledSkill) -> Iterator[Diagnostic]:
    for effect, words in composed.widenings():
        if wrapper := installed_from(skill.folder):
            message = (
                f"{'this' if effect else 'an edit'} {words}, beyond the pinned grant of {wrapper}"
            )
            path, line = (effect.overlay.path, effect.line) if effect else (skill.file, None)
            hint = "Take it out, or widen the grant in its X.yaml and install that again."
            yield error("overlay.widens-grant", message, path, line, hint)


def news(
    plan: SkillPlan, composed: Composed, notes: dict[str, str], root: Path
) -> Iterator[Diagnostic]:
    """What is said only once on each machine. `notes` has what was said, and gets the rest."""
    skill = plan.skill
    for effect, words in () if skill.checkout else composed.widenings():
        if (key := f"{words} {composed.frontmatter.values.get('hooks')}") not in notes:
            notes[key] = "said"
            path, line = (effect.overlay.path, effect.line) if effect else (skill.file, None)
            message = f"{f'this {effect.overlay.layer} overlay' if effect else 'an edit'} {words}"
            yield warning(
                "overlay.widens", message, path, line, "If you did not mean that, take it out."
            )
    has_cuts = any(anchor.cuts for overlay in plan.overlays.every for anchor in overlay.anchors)

    is_new = plan.was_upgraded or not (skill.checkout or plan.files[0].live.is_ours)
    for effect in plan.effects if has_cuts else ():
        anchor = next((a for a in effect.overlay.anchors if a.line == effect.line), None)
        if anchor and effect.noun == "section":
            key = f"{effect.overlay.layer} {effect.overlay.is_for_all} {fold(anchor.target)}"
            old = (e.old for e in plan.effects if e[:2] == effect[:2])
            before, notes[key] = notes.get(key), text_digest(" ".join("".join(old).split()))
            if before not in (None, notes[key]) and is_new:
                name = "NAME" if effect.overlay.is_for_all else shlex.quote(skill.name_to_type)
                message = (
                    f"upstream has changed the section '{effect.name}', which you {anchor.side}"
                )
                hint = f"See how: skill-overlay diff {name} --upstream"
                yield warning(
                    "overlay.section-changed", message, effect.overlay.path, effect.line, hint
                )
    for override in plan.overrides:
        winner, loser = short_path(override.winner.overlay.path, root), override.loser
        yield note(
            "overlay.overridden", f"the {override.what} gives way to {winner}", loser.overlay.path
        )


def lost_anchors(plan: SkillPlan) -> Iterator[Diagnostic]:
    """What is wrong with the anchors of the overlays outside the file."""
    is_followed = plan.skill.is_hooked and plan.skill.hosts == (CLAUDE,)
    for overlay in (each for each in plan.overlays.beside if each.anchors):
        # The heading may be one that an overlay in the file has cut out, or brought in.
        finished, base = (
            list(
                check_unplaced(
                    overlay, Sections(lines, others=plan.others), plan.earlier, is_followed
                )
            )
            for lines in (plan.merged.lines if plan.merged else [], split_lines(plan.files[0].base))
        )
        yield from (each for each in finished if each.line in {other.line for other in base})


def hidden_edit_warnings(plan: SkillPlan) -> Iterator[Diagnostic]:
    for edit_id, cut in plan.hidden_edits.items():
        message = f"this {cut.describe()}, and so hides your edit {edit_id} of '{plan.skill.name}'"
        name = shlex.quote(plan.skill.name_to_type)
        hint = f"Put its words into the overlay, then run 'skill-overlay revert {name} {edit_id}'."
        yield warning("edit.hidden", message, cut.overlay.path, cut.line, hint)
