"""The instructions that the hook hands to an agent, for the layers that a loaded skill lacks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from hatch_skill_overlay.compose import Base, compose
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import outline
from hatch_skill_overlay.document.text import decode, split_lines, to_lf
from hatch_skill_overlay.edits.diff import line_origins
from hatch_skill_overlay.installed.overlays import is_built_into
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.anchors import Sections, locate
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, OverlayFile
from hatch_skill_overlay.overlay.pointer import without_stamp_and_pointer
from hatch_skill_overlay.overlay.precedence import Override, files_of, merge_overlays

_LONGEST_QUOTE = 8
_WHOSE = {Layer.WORKSPACE: "this workspace's", Layer.PERSONAL: "the user's own"}


def missing_from_main(plan: SkillPlan) -> str:
    """Return the user's changes that the live `SKILL.md` lacks, as instructions."""
    live = plan.files[0].live if plan.files else None
    if live is None or live.is_hand_edited or plan.overlays.is_unreadable:
        return ""
    # What upstream has changed behind a link is none of the user's changes.
    base = without_stamp_and_pointer(decode(live.made_from or live.upstream))
    wanted = compose(Base.of(base, plan.others), replace(plan.layers, pointer=None)).merged.text
    start = (
        f"The user has changed the skill '{plan.skill.name}', and the text that you were given "
        "lacks these changes. Follow them as part of it."
    )
    return _introduced_by(start, _as_instructions(without_stamp_and_pointer(live.text), wanted))


def missing_from_others(plan: SkillPlan) -> str:
    """Return the changes that the skill's other files lack, and the paths of added files."""
    to_come = {name for name, change in plan.added.changes if change.new is not None}
    files = files_of(plan.overlays.within)
    added = [file for name, (_, file) in files.items() if plan.skill.checkout or name in to_come]
    changed = (
        _introduced_by(
            f"The user has changed {file.live.path}. If you read it, read it with these changes.",
            _as_instructions(file.live.text, file.finished),
        )
        for file in plan.files[1:]
        if file.needs_writing and not file.live.is_hand_edited
    )
    return "\n\n".join([*changed, *map(_file_location_note, added)])


def attached_overlay(plan: SkillPlan, overlay: Overlay) -> tuple[str, str]:
    """Return the instructions for an overlay outside the file, in a full and a short form.

    The short form is for an agent that has attached the overlay's file by itself.
    """
    if plan.merged is None:
        return "", ""
    effects = [each for each in plan.effects if each.overlay.path == overlay.path]
    if is_built_into(plan.files[0].base, overlay):
        return "", ""  # An author has installed their own build.
    lost = [each for each in plan.overrides if each.loser.overlay.path == overlay.path]
    won = [each for each in plan.overrides if each.winner.overlay.path == overlay.path]
    parts = (part for part in merge_overlays(plan.overlays.every)[0] if part.overlay is overlay)
    sections = [p.section for p in parts if p.section not in (each.loser.section for each in lost)]

    blocks, places = [], []
    for anchor, run in groupby(sections, lambda section: section.anchor):
        own, place = list(run), _words_for_place(anchor, overlay, plan)
        text = "\n\n".join(section.text for section in own)
        blocks += [f"This part {place}:"] if place else []
        blocks.append(f"<overlay>\n{text}\n</overlay>")
        places += [f"Its part that starts at line {own[0].line} {place}."] if place else []
    in_file = {each.path for each in plan.overlays.within}
    won = [each for each in won if each.noun == "section" and each.loser.overlay.path in in_file]
    orders = [_override_note(each, "in the skill's text") for each in won]
    for each in (each for each in effects if each.noun == "section"):
        if all(each.line != anchor.line for anchor in overlay.anchors):
            section = f'Its section "{each.name}"'
            orders.append(f"{section} replaces the one of that name in the skill's text.")
        if each.verb == "removes":
            orders.append(f'Ignore the skill\'s whole section "{each.name}".')
    files = files_of(plan.overlays.every).values()
    orders += (_file_location_note(file) for owner, file in files if owner is overlay)
    whose = f"{_WHOSE[overlay.scope]} instructions for the skill '{plan.skill.name}'"
    start = (
        f"These are {whose}, from {overlay.path}. Follow them as part of the skill. Where the "
        "workspace's and the user's instructions disagree, the workspace wins."
    )
    notes = [*(_override_note(each, "in that file") for each in lost), *orders, *places]
    whole = _introduced_by(start, [*orders, *blocks])
    return whole, _introduced_by(f"The attached file {overlay.path} has {whose}.", notes)


def _words_for_place(anchor: Anchor | None, overlay: Overlay, plan: SkillPlan) -> str:
    """Return the words that tell the agent where an anchored part of the overlay belongs."""
    if anchor is None or plan.merged is None:
        return ""
    for lines in (plan.merged.lines, split_lines(plan.files[0].base)):
        sections = Sections(lines, others=plan.others)
        if heading := locate(anchor, sections, plan.earlier, overlay.path)[0]:
            if anchor.cuts:
                return f'replaces the skill\'s whole section "{heading.title}", so ignore that'
            return f'belongs {anchor.side} the section "{heading.title}"'
    return ""


def _override_note(override: Override, where: str) -> str:
    """Return the sentence that tells the agent not to follow an overridden part."""
    what, layer = override.what.replace("'", '"'), override.loser.overlay.scope
    winner = "A stronger overlay" if override.winner.overlay.scope is layer else "The workspace"
    whose = "the user's" if layer is Layer.PERSONAL else "the"
    return f"{winner} overrides {whose} {what} {where}: do not follow that one."


def _file_location_note(file: OverlayFile) -> str:
    return f"The skill's file {file.name} is at {file.path}"


def _introduced_by(start: str, parts: Sequence[str]) -> str:
    """Join the parts under an opening paragraph, or return "" if there are none."""
    return "\n\n".join([start, *parts]) if parts else ""


def _as_instructions(loaded: str, wanted: str) -> list[str]:
    """Return instructions to read the loaded text as the wanted text, apart from frontmatter."""
    old, new = _body_lines(loaded), _body_lines(wanted)
    old_at, new_at = ([i for i, line in enumerate(each) if line.strip()] for each in (old, new))
    origins = line_origins([old[i] for i in old_at], [new[i] for i in new_at])
    # Lines that both have, with a mark before the first and after the last.
    kept = [(-1, -1)]
    for index, origin in zip(new_at, origins, strict=True):
        if origin is not None and old_at[origin] > kept[-1][0]:
            kept.append((old_at[origin], index))
    headings, found = outline(old).headings, []
    for (old_from, new_from), (old_to, new_to) in pairwise([*kept, (len(old), len(new))]):
        gone = "".join(old[old_from + 1 : old_to]).strip("\n")
        come = "".join(new[new_from + 1 : new_to]).strip("\n")
        title = next((h.title for h in reversed(headings) if h.start <= old_from), None)
        where = f'In or right after the section "{title}"' if title else "At the start"
        where += f', below the line "{old[old_from].strip()}"' if old_from >= 0 else ""
        if gone.strip():
            rest = f"and follow this instead:\n<new>\n{come}\n</new>" if come.strip() else ""
            order = f"{where}, ignore this:\n<old>\n{_with_middle_elided(gone)}\n</old>\n{rest}"
            found.append(order.strip())
        elif come.strip():
            below = next((h.title for h in headings if h.start == old_to), None)
            where = f'Before the section "{below}"' if below else where
            where = "At the end" if old_to == len(old) else where
            found.append(f"{where}, add:\n<new>\n{come}\n</new>")
    return found


def _body_lines(text: str) -> list[str]:
    """Return the lines after the frontmatter, without our comments and placeholders."""
    lines = split_lines(to_lf(text).removesuffix("\n") + "\n")
    return [
        line
        for line in lines[body_start(lines) :]
        if not (comments.is_ours(line) or comments.PLACEHOLDER.fullmatch(line.strip()))
    ]


def _with_middle_elided(text: str) -> str:
    lines = text.split("\n")
    if len(lines) <= _LONGEST_QUOTE:
        return text
    return "\n".join([*lines[:3], "[... and all down to ...]", *lines[-3:]])
