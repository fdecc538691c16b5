"""What we tell the user about an installed skill, with the command that settles it."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import Diagnostic, error, warning
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.edits import Clash, Status
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.live_file import LiveFile

_OUT_OF_CHECKOUT = (
    "To change its files, install it as a copy, link its folder right into a skills folder, or let "
    "git ignore it."
)


def hand_edit(skill: InstalledSkill, live: LiveFile) -> Diagnostic:
    name, file = shlex.quote(skill.name_to_type), _file_flag(live.name)
    hint = (
        f'Record it: skill-overlay edit {name}{file} --capture --why "..."\n  '
        f"Or undo it, keeping a copy: skill-overlay apply {name} --force\n  "
        f"If an installer did it: skill-overlay apply {name} --upgraded"
    )
    message = "this file was changed by hand, so the skill is left as it is"
    return error("installed.edited", message, live.path, hint=hint)


def in_checkout(skill: InstalledSkill) -> Diagnostic:
    message = "this skill is loaded from a checkout, and we do not write into one"
    hint = _OUT_OF_CHECKOUT
    if any(way.host == CLAUDE and not way.is_too_deep for way in skill.ways):
        hint = f"Run 'skill-overlay init': its hook hands your changes to Claude Code.\n  {hint}"
    return error("installed.checkout", message, skill.file, hint=hint)


def beyond_the_hook(skill: InstalledSkill, name: str, what: str) -> Diagnostic:
    message = f"this skill is loaded from a checkout, and a hook cannot change {what}"
    return error("installed.checkout", message, skill.path_of(name), hint=_OUT_OF_CHECKOUT)


def misnamed(skill: InstalledSkill) -> Diagnostic:
    message = "this skill's name is not valid UTF-8, so no change to it can be recorded"
    return error("file.encoding", message, skill.folder, hint="Rename its folder.")


def source_gone(skill: InstalledSkill, target: Path) -> Diagnostic:
    message = f"upstream has removed or renamed '{skill.name}'; your version of it stays installed"
    hint = "Delete the skill's folder to let it go. Your changes are kept in the store."
    return warning("installed.missing", message, absolute_path(target), hint=hint)


def gap(skill: InstalledSkill) -> Diagnostic:
    message = "the store has lost this skill's history, so its ledger starts afresh"
    hint = "Earlier edits are still in the file, but the next upgrade drops them: make them again."
    return warning("store.gap", message, skill.file, hint=hint)


def of_edits(
    skill: InstalledSkill, results: Sequence[EditResult], record: Record
) -> Iterator[Diagnostic]:
    for result in results:
        entry, name = result.edit, shlex.quote(skill.name_to_type)
        if result.status is Status.APPLIED:
            continue
        what, place = f"edit {entry.id} ({entry.why})", result.place
        redo = f"skill-overlay edit {name} --redo {entry.id}"
        hint = f"Redo it: {redo}\n  Or drop it: skill-overlay revert {name} {entry.id}"
        if entry.texts is None:
            message = f"the store has lost the text of {what}"
            yield error("store.damaged", message, record.edit_path(entry), hint=hint)
        elif place is None:
            message = f"the place of {what} is gone"
            yield error("edit.stale", message, skill.path_of(entry.file), hint=hint)
        else:
            hint = f"Put your words here: {redo} --mine\n  {hint.replace('Redo it', 'Or redo it')}"
            message, path = _cause(result, place, what), skill.path_of(place.file or entry.file)
            if result.status is Status.STALE:
                yield error("edit.stale", message, path, place.line, hint)
            else:
                yield error("edit.conflict", message, path, place.line, hint)


def _cause(result: EditResult, place: Clash, what: str) -> str:
    if place.file not in (None, result.edit.file):
        return f"upstream seems to have moved the text of {what} here, from {result.edit.file}"
    if all(each.is_word_for_word for each in result.clashes):
        return f"upstream moved the text of {what}, or changed what it stands in"
    return f"upstream changed the words of {what}"


def missing(record: Record) -> Diagnostic:
    name = record.ledger.name
    message = f"'{name}' is no longer installed; your changes are kept, and return with it"
    hint = f"See them with 'skill-overlay diff {name}', or let them go with 'revert'."
    return warning("installed.missing", message, record.path, hint=hint)


def _file_flag(name: str) -> str:
    return "" if name == SKILL_FILE else f" --file {shlex.quote(name)}"
