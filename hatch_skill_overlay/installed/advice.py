"""Check the user's overlays and edits against one installed skill. Nothing here changes a plan."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.compose import Composed
from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, host_named
from hatch_skill_overlay.diagnostics import Diagnostic, error, note, short_path, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.document.comments import OVERLAY_HEADING
from hatch_skill_overlay.document.frontmatter import ANY_HOST, body_start
from hatch_skill_overlay.document.markdown import outline
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import line_at, split_lines, text_digest, to_lf
from hatch_skill_overlay.document.validate import check_invisible, check_live_syntax
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import Edit
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.checkouts import (
    PATH_END,
    READ_AS_TEXT,
    checkout_error,
    undeliverable_by_hook,
)
from hatch_skill_overlay.installed.installers import installed_from
from hatch_skill_overlay.installed.ledger import BY_HAND
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.stages import Incoming
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.anchors import Sections, check_anchors_outside_file
from hatch_skill_overlay.overlay.layers import BOTH, Layer, Line
from hatch_skill_overlay.overlay.parse import Overlay, fold
from hatch_skill_overlay.overlay.precedence import files_of

_CHARACTERS_IN_A_TOKEN = 4


def with_advice(plan: SkillPlan, observed: Observed, incoming: Incoming | None) -> SkillPlan:
    """Return the plan with the warnings about a lost source, the user's text and failed edits."""
    record = observed.record
    lost = messages.lost_source(plan, observed)
    found = [lost] if lost else []
    if plan.edits or plan.overlays.every:
        found += () if plan.is_blocked else _own_text_warnings(plan, observed, incoming)
        found += messages.left_in_checkout(plan)
    for result in plan.edits:
        if _is_on_another_branch(result.edit, record):
            found.append(messages.left_behind(plan.skill, result.edit, record))
        elif result.status is not Status.APPLIED:
            found.append(messages.failed_edit(plan.skill, result, record))
    return replace(plan, lost_source=lost).reporting(found, observed.places)


def check_added_lines(name: str, before: str, after: str) -> Iterator[Diagnostic]:
    """Yield the warnings that an overlay would get, for the lines that an edit adds to a file."""

    def findings(lines: Sequence[str]) -> list[Diagnostic]:
        numbered = list(enumerate(lines)) if name == SKILL_FILE else []
        found = (*check_live_syntax(numbered), *check_invisible("".join(lines)))
        return [replace(each, line=None) for each in found]

    # What the replaced lines had already is the author's.
    known = findings(_added_lines(after, before))
    return (each for each in findings(_added_lines(before, after)) if each not in known)


def checkout_obstacles(plan: SkillPlan, record: Record) -> Iterator[Diagnostic]:
    """Yield the reasons why the user's changes cannot reach a skill that lies in a checkout."""
    skill, overlays = plan.skill, plan.overlays
    if not skill.is_hooked:
        if overlays.inside or overlays.attached or record.ledger.edits:
            yield checkout_error(skill)
        elif overlays.every:
            # It is one of many skills, and must not fail the run for all of them.
            yield replace(checkout_error(skill), id="overlay.undelivered", severity="warning")
        return
    for entry in record.ledger.edits:
        before, after = record.texts_of(entry) or ("", "")
        for found in undeliverable_by_hook(skill, entry.file, before, after):
            yield replace(found, message=f"{found.message}, as edit {entry.id} does")


def frontmatter_faults(composed: Composed, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """Yield the faults, for the skill's agents, of the frontmatter keys that overlays change."""
    if skill.checkout:
        message = "this key is not applied, because the agent reads the skill from a git checkout"
        hint = "Install a copy of the skill with 'skill-overlay install PATH'."
        for key in composed.keys.values():
            path = key.overlay.path
            yield warning("overlay.undelivered", message, path, key.line, hint)
    elif composed.keys:
        hosts = list(map(host_named, skill.hosts)) or [ANY_HOST]
        found = [d for host in hosts for d in composed.check_frontmatter(skill.folder.name, host)]
        # Where the agents differ about one fault, the strictest counts.
        strictest = {(d.id, d.path, d.line): d for d in sorted(found, key=lambda d: d.is_error)}
        yield from (each for each in strictest.values() if each.path)


def pinned_grant_errors(composed: Composed, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """Yield an error for each layer that allows more than the skill's `X.yaml` grants."""
    for effect, words in composed.widenings():
        if wrapper := installed_from(skill.folder):
            subject = "this overlay" if effect else "an edit"
            message = f"{subject} {words}, which your restrictions on {wrapper} forbid"
            path, line = (effect.overlay.path, effect.line) if effect else (skill.file, None)
            hint = "Remove that change, or permit the tool in X.yaml and install that file again."
            yield error("overlay.widens", message, path, line, hint)


def news(plan: SkillPlan, composed: Composed, notes: dict[str, str]) -> Iterator[Diagnostic]:
    """Yield the warnings that each machine gives only once, and add them to `notes`."""
    skill = plan.skill
    for effect, words in () if skill.checkout else composed.widenings():
        if (key := f"{words} {composed.frontmatter.values.get('hooks')}") not in notes:
            notes[key] = "said"
            subject = f"this {effect.overlay.layer} overlay" if effect else "an edit"
            path, line = (effect.overlay.path, effect.line) if effect else (skill.file, None)
            hint = "If you did not mean to give the skill that permission, remove it."
            yield warning("overlay.widens", f"{subject} {words}", path, line, hint)

    has_cuts = any(anchor.cuts for overlay in plan.overlays.every for anchor in overlay.anchors)
    is_new = plan.was_upgraded or not (skill.checkout or plan.files[0].live.is_ours)
    for effect in plan.effects if has_cuts else ():
        overlay = effect.overlay
        anchor = next((each for each in overlay.anchors if each.line == effect.line), None)
        if not (anchor and effect.noun == "section"):
            continue
        key = f"{overlay.layer} {overlay.is_for_all} {fold(anchor.target)}"
        cut_text = "".join(each.old for each in plan.effects if each[:2] == effect[:2])
        before, notes[key] = notes.get(key), text_digest(" ".join(cut_text.split()))
        if before not in (None, notes[key]) and is_new:
            name = "NAME" if overlay.is_for_all else skill.shell_name
            message = (
                f"the author changed the section '{effect.name}', which your overlay {anchor.side}s"
            )
            hint = f"To see the change, run: skill-overlay diff {name} --upstream"
            yield warning("overlay.section-changed", message, overlay.path, effect.line, hint)


def override_notes(plan: SkillPlan, root: Path) -> Iterator[Diagnostic]:
    """Yield a note for each part of an overlay that is overridden by a nearer overlay."""
    for override in plan.overrides:
        winner = short_path(override.winner.overlay.path, root)
        message = f"the {override.what} is overridden by {winner}"
        yield note("overlay.overridden", message, override.loser.overlay.path)


def lost_anchors(plan: SkillPlan) -> Iterator[Diagnostic]:
    """Yield the faults of the anchors in the overlays that arrive by hook or pointer."""
    is_followed = plan.skill.is_hooked and plan.skill.hosts == (CLAUDE,)

    def faults(overlay: Overlay, lines: Sequence[str]) -> Iterable[Diagnostic]:
        sections = Sections(lines, others=plan.others)
        return check_anchors_outside_file(overlay, sections, plan.earlier, is_followed)

    for overlay in (each for each in plan.overlays.beside if each.anchors):
        # An overlay in the file may have cut the heading out, or brought it in.
        in_base = {each.line for each in faults(overlay, split_lines(plan.files[0].base))}
        finished = faults(overlay, plan.merged.lines if plan.merged else [])
        yield from (each for each in finished if each.line in in_base)


def hidden_edit_warnings(plan: SkillPlan) -> Iterator[Diagnostic]:
    """Warn of each edit whose lines an overlay removes or replaces."""
    for edit_id, cut in plan.hidden_edits.items():
        message = f"this overlay {cut.describe()}, so your edit {edit_id} to it has no effect"
        name = plan.skill.shell_name
        hint = (
            "Copy the edit's text into the overlay, "
            f"then run 'skill-overlay revert {name} {edit_id}'."
        )
        yield warning("edit.hidden", message, cut.overlay.path, cut.line, hint)


def _is_on_another_branch(edit: Edit, record: Record) -> bool:
    """Return whether only other commits have the edit's texts.

    A cherry-pick brings along the rows above the picked ones, and `git revert` may leave a row.
    """
    if edit.texts or not record.is_shared:
        return False
    path = record.edit_path(edit).relative_to(record.folder).as_posix()
    commits = ask_git(record.folder, "rev-list", "-1", "--all", "--reflog", "--", path)
    return bool(commits) and ask_git(record.folder, "cat-file", "-e", f":./{path}") is None


def _own_text_warnings(
    plan: SkillPlan, observed: Observed, incoming: Incoming | None
) -> Iterator[Diagnostic]:
    """Yield the warnings about the user's text that parsing an overlay has not given already."""
    skill = plan.skill

    def missing_files(owner: str, text: str, path: Path) -> Iterator[Diagnostic]:
        for name, line in _skill_files_named_in(text, observed):
            if _is_gone(name, plan, incoming, [path.parent, *observed.places.workspaces]):
                message = f"{owner} mentions the file {name}, which no longer exists"
                hint = "Use the file's current name, or restore the file."
                yield warning("text.missing-file", message, path, line, hint)

    for overlay in plan.overlays.every:
        yield from missing_files("this overlay", overlay.text, overlay.path)
    for edit in (each.edit for each in plan.edits if each.status is Status.APPLIED):
        before, after = edit.texts or ("", "")
        path, owner = skill.path_of(edit.file), f"edit {edit.id}"
        for found in () if skill.checkout else check_added_lines(edit.file, before, after):
            yield replace(found, path=path, message=f"{owner}: {found.message}")
        if edit.file.endswith(READ_AS_TEXT):
            for found in missing_files(owner, "".join(_added_lines(before, after)), path):
                yield replace(found, line=None)
    if not skill.checkout:
        yield from _compaction_warnings(plan, observed.record)


def _skill_files_named_in(text: str, observed: Observed) -> Iterator[tuple[str, int]]:
    """Yield each file that the skill has or once had and that the text names, with the line."""
    start = rf"(?<![\w./-])(?:\.?/)?|\b{re.escape(observed.skill.bare_name)}/"
    for name in sorted({*observed.seen.former, *observed.seen.files}):
        if name in text and (match := re.search(f"(?:{start}){re.escape(name)}{PATH_END}", text)):
            yield name, line_at(text, match.start())


def _is_gone(name: str, plan: SkillPlan, incoming: Incoming | None, others: list[Path]) -> bool:
    """Return whether the skill will lack this file, and the other folders have none so named."""
    if name in files_of(plan.overlays.every) or (incoming and name in incoming.release.files):
        return False
    is_leaving = name in dict(plan.added.changes) or (incoming and name in incoming.dropped)
    if reader.exists(plan.skill.folder / name) and not is_leaving:
        return False
    return not any(reader.exists(each / name) for each in others if each != plan.skill.folder)


def _added_lines(before: str, after: str) -> list[str]:
    old = set(split_lines(to_lf(before)))
    return [line for line in split_lines(to_lf(after)) if line not in old]


def _compaction_warnings(plan: SkillPlan, record: Record) -> Iterator[Diagnostic]:
    """Warn once for each layer that has text in the part which Claude Code drops on compaction."""
    agent, lines = BY_HOST[CLAUDE], plan.merged.lines if plan.merged else []
    start, tokens = body_start(lines), agent.keeps_tokens or 0
    room = tokens * _CHARACTERS_IN_A_TOKEN
    if CLAUDE not in plan.skill.hosts or sum(map(len, lines[start:])) <= room:
        return
    late: dict[Path | None, tuple[int, Line]] = {}
    for index, line in list(enumerate(plan.blame()))[start:]:
        room -= len(line.text)
        if room < 0 and line.text.strip() and line.layer in (*BOTH, Layer.EDIT):
            late.setdefault(line.path, (index, line))

    edits = {record.edit_path(result.edit): result.edit for result in plan.edits}
    headings = outline(lines, start).headings if late else []
    headings = [each for each in headings if f"## {each.title}" != OVERLAY_HEADING]
    anchor = f"<!-- before: {headings[0].title if headings else 'AN EARLY HEADING'} -->"
    cut = f"after the first {tokens:,} tokens, so {agent.title} may drop it in long chats"
    for path, (index, line) in late.items():
        if path not in edits:
            hint = f"To move your text up, put this line above it: {anchor}"
            yield warning("text.past-cut", f"this text comes {cut}", path, line.number, hint)
        # Whoever types into a skill has chosen the place, and a hook must not nag about it.
        elif edits[path].why != BY_HAND:
            message = f"edit {edits[path].id} comes {cut}"
            hint = f"Repeat the edit's text in an overlay, below the line {anchor}"
            # The live file also has our stamp.
            yield warning("text.past-cut", message, plan.skill.file, index + 2, hint)
