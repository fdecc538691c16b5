"""Make an edit to a file of an installed skill, or make a failed edit again."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, closest, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.paths import is_plain_path, path_key
from hatch_skill_overlay.disk.reader import names_in, real_path
from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE, is_overlay_name
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf, with_line_end
from hatch_skill_overlay.document.validate import check_frontmatter, check_leftovers
from hatch_skill_overlay.edits.diff import changed_lines, diff, lines_of
from hatch_skill_overlay.edits.merge import clashes_in, merge_at_likeliest_place, merge_edit
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.edits.text_lines import language_of, parses
from hatch_skill_overlay.installed.adoption import summary
from hatch_skill_overlay.installed.advice import check_added_lines
from hatch_skill_overlay.installed.checkouts import (
    checkout_error,
    marked_if_checkout,
    undeliverable_by_hook,
)
from hatch_skill_overlay.installed.commit import commit_skill, plan_skill, writing
from hatch_skill_overlay.installed.evidence import LARGE, LiveFile
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.revert import find_edit
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record, is_utf8
from hatch_skill_overlay.overlay.precedence import files_of

_CHANGE_OVERLAY_HINT = "Change it in your editor, and run 'apply'."
_REMINDER_START = "#| skill-overlay |"
_Rewrite = Callable[["Draft"], str]
"""A function that returns a file's new text."""


@dataclass(frozen=True)
class EditRequest:
    """The options of one `edit` command."""

    file: str = SKILL_FILE
    why: str = ""
    redo: str | None = None
    """The id of the edit that the new edit replaces. Its reason serves if `why` is empty."""
    allow_large: bool = False


@dataclass(frozen=True)
class Draft:
    """A file that is about to be edited."""

    skill: InstalledSkill
    record: Record
    live: LiveFile
    text: str
    """Upstream's text with the earlier edits, and without overlays."""
    plan: SkillPlan


@dataclass(frozen=True)
class Edited:
    """The result of one `edit` command."""

    plan: SkillPlan
    summary: str
    entry: LedgerEntry | None = None
    """The edit's row. It is `None` for a skill of the user's own, which has no ledger."""
    snapshot: Path | None = None
    replaced: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    """The diagnostics that are not in the plan, such as for changes that were adopted first."""


def edit_skill(
    skill: InstalledSkill, places: Places, request: EditRequest, make: _Rewrite
) -> Edited:
    """Record the change that `make` makes to the file, and write it into the skill."""
    if not reader.exists(places.home.store):
        # A request that is refused leaves no trace, not even a store to hold the lock.
        try:
            _checked_text(draft_of(skill, places, request.file), request, make)
        except SkillOverlayError:
            # With a store there now, we may have seen another run's work half done.
            if not reader.exists(places.home.store):
                raise
    with writing(places):
        draft, notes = draft_of(skill, places, request.file), tuple[Diagnostic, ...]()
        if entry := _unfinished_edit(draft, request, make):
            plan = commit_skill(draft.plan, places)
            return Edited(plan, entry.what, entry, draft.record.folder / entry.snapshot)
        after = _checked_text(draft, request, make)
        if draft.plan.has_adopted or draft.plan.offered:
            # The edit is planned from the record alone, so the changes by hand go in first.
            done = commit_skill(draft.plan, places)
            notes = tuple(d for d in done.diagnostics if d in (*done.adoption_notes, *done.news))
            draft = replace(draft_of(skill, places, request.file), text=draft.text)
        if skill.origin is not Origin.OWN:
            return replace(_record_edit(draft, after, places, request), warnings=notes)
        typed = check_added_lines(draft.live.name, draft.text, after)
        notes += tuple(replace(each, path=draft.live.path) for each in typed)
        return replace(_edit_own(draft, after, places), warnings=notes)


def file_name(skill: InstalledSkill, path: str) -> str:
    """Return the ledger's name for the file that the user typed, or raise if it is off limits."""
    typed = Path(os.path.normpath(os.path.join(skill.folder, path)))
    if typed.is_relative_to(skill.folder):
        typed = _as_on_disk(skill.folder, typed)
    if typed in (skill.folder / SKILL_FILE, _as_on_disk(skill.folder, skill.file)):
        return SKILL_FILE
    if is_overlay_name(typed.name):
        message = "this file is your own overlay, so you can change it directly"
        hint = "Change it in your editor."
    elif not typed.is_relative_to(skill.folder) or ".git" in typed.relative_to(skill.folder).parts:
        message, hint = "this file is outside the skill's folder", "Give a path inside the skill."
    elif not reader.is_file(typed):
        message, hint = "the skill has no such file", "Give a path inside the skill."
    elif is_plain_path(name := typed.relative_to(skill.folder).as_posix()) and name == name.strip():
        return name
    else:
        message = "edits to this file cannot be saved, because some systems refuse its name"
        hint = "Rename the file."
    raise _refused_error(message, typed, hint)


def draft_of(skill: InstalledSkill, places: Places, file: str) -> Draft:
    """Return the skill's file as it is now, ready to be changed. Raise if it cannot be edited."""
    skill = skill if skill.origin is Origin.OWN else marked_if_checkout(skill, places)
    if skill.checkout and not skill.is_hooked:
        raise SkillOverlayError(checkout_error(skill))
    plan = plan_skill(skill, places, named=[file])
    record = plan.require_record()
    if file in plan.added.names:
        source = files_of(plan.overlays.within)[file][1].path
        raise _refused_error(
            "this file is your own, so you can change it directly", source, _CHANGE_OVERLAY_HINT
        )
    [known] = (each for each in plan.files if each.live.name == file)
    if "\0" in (live := known.live).text:
        raise _refused_error(
            "this is not a text file", live.path, "Only text can be edited and merged."
        )
    return Draft(skill, record, live, known.base, plan)


def replacing(old: str, new: str, draft: Draft) -> str:
    """Return the text with the one occurrence of `old` replaced, for `--old` and `--new`."""
    text, end = draft.text, line_end(draft.text)
    old = old if old in text else with_line_end(old, end)
    first = text.find(old)
    if first < 0:
        raise _not_found_error(to_lf(old), draft)
    if not old or text.find(old, first + 1) >= 0:
        line = len(split_lines(text[: first + 1]))
        message = "the text that you want to replace occurs more than once"
        hint = "Give a longer text that occurs only once."
        raise SkillOverlayError(error("edit.not-found", message, draft.live.path, line, hint))
    return text.replace(old, with_line_end(new, end), 1)


def rewriting(opened: str, saved: str, draft: Draft) -> str:
    """Return the file as it is now, with the change that was made in an editor merged into it.

    No lock is held while an editor is open, so the file may have changed meanwhile.
    """
    if line_end(saved) != line_end(opened):
        saved = with_line_end(saved, line_end(opened))
    after = merge_edit(opened, saved, draft.text, draft.live.name, propose=True)
    if after is None:
        message, hint = "the file changed while you were editing it", "Make the edit again."
        raise SkillOverlayError(error("edit.conflict", message, draft.live.path, hint=hint))
    return after


def result_of(edit_id: str, plan: SkillPlan) -> EditResult:
    """Return the outcome of the edit with this id, or raise if the skill has no such edit."""
    entry = find_edit(plan.require_record(), edit_id)
    return next(each for each in plan.edits if each.edit.id == entry.id)


def file_to_redo_in(edit_id: str, plan: SkillPlan, old: str | None) -> str:
    """Return the file of the edit's likeliest place, unless `SKILL.md` has the `old` text."""
    result = result_of(edit_id, plan)
    if old is not None and to_lf(old) in to_lf(plan.files[0].base):
        return SKILL_FILE
    return (result.place and result.place.file) or result.edit.file


def with_failed_edit(edit_id: str, draft: Draft) -> str:
    """Return the text with a failed edit's words at their likeliest place, for `--mine`."""
    result, name = result_of(edit_id, draft.plan), draft.live.name
    texts = result.edit.texts
    if result.status is Status.APPLIED:
        raise _refused_error(
            f"edit {edit_id} is applied already", draft.live.path, "Nothing was recorded."
        )
    after = merge_at_likeliest_place(*texts, draft.text, name) if texts else None
    if texts is None or after is None:
        reason = "no similar text is left in this file"
    elif name != result.edit.file and len(result.clashes) < len(clashes_in(*texts, "", name)):
        reason = f"a part of it still belongs in {result.edit.file}"
    elif parses(language := language_of(name, after), draft.text) and not parses(language, after):
        reason = "the file would no longer parse, or would have a key twice"
    else:
        return after
    redo = f"skill-overlay edit {draft.skill.shell_name} --redo {edit_id}"
    hint = f"To make the edit in your editor, run: {redo}"
    raise _refused_error(
        f"edit {edit_id} cannot be applied unchanged, because {reason}", draft.live.path, hint
    )


def annotated(result: EditResult, draft: Draft) -> tuple[str, int | None]:
    """Return the text with a reminder at each place of the failed edit, and the first such line."""
    if result.edit.texts is None or result.status is Status.APPLIED:
        return draft.text, None
    end, lines = line_end(draft.text), split_lines(draft.text)
    clashes = clashes_in(*result.edit.texts, draft.text, draft.live.name)
    for clash in sorted(clashes, key=lambda each: -(each.line or 0)):
        note = [
            f"Edit {result.edit.id}. Make your change again. Lines like this are not saved.",
            *(f"  was: {line}" for line in clash.base.splitlines()),
            *(f"yours: {line}" for line in clash.yours.splitlines()),
        ]
        below = clash.line - 1 + len(clash.theirs.splitlines()) if clash.line else 0
        # A last line without an end must stay so.
        below = min(below, len(lines) - (not draft.text.endswith(("\n", "\r"))))
        lines[below:below] = [f"{_REMINDER_START} {line}{end}" for line in note]
    return "".join(lines), min((each.line or 1 for each in clashes), default=None)


def without_reminders(text: str) -> str:
    """Return the text without the reminders that `annotated` put into it."""
    return "".join(
        line for line in split_lines(text) if not line.lstrip().startswith(_REMINDER_START)
    )


def _as_on_disk(folder: Path, path: Path) -> Path:
    """Return the path in the spelling that it has on disk.

    Where case does not count, two spellings would give one file two histories.
    """
    for part in path.relative_to(folder).parts:
        alike = [name for name in names_in(folder) if path_key(name) == path_key(part)]
        folder /= alike[0] if len(alike) == 1 else part
    return folder


def _refused_error(message: str, path: Path, hint: str) -> SkillOverlayError:
    return SkillOverlayError(error("edit.refused", message, path, hint=hint))


def _unfinished_edit(draft: Draft, request: EditRequest, make: _Rewrite) -> LedgerEntry | None:
    """Return this same edit's row, if a killed run got it into the ledger but not the skill."""
    last = draft.plan.edits[-1] if draft.plan.edits else None
    if not (last and last.status is Status.APPLIED and draft.plan.needs_writing):
        return None
    texts = last.edit.texts
    with suppress(SkillOverlayError):
        is_same_request = (last.edit.file, last.edit.why) == (request.file, request.why)
        if texts and is_same_request and make(replace(draft, text=texts[0])) == texts[1]:
            return find_edit(draft.record, last.edit.id)
    return None


def _checked_text(draft: Draft, request: EditRequest, make: _Rewrite) -> str:
    """Return the file's new text, or raise every reason to refuse the change."""
    if request.redo:
        find_edit(draft.record, request.redo)
    after = make(draft)
    draft.plan.require_unblocked()

    path, size, problems = draft.live.path, changed_lines(draft.text, after), []
    if to_lf(draft.text) == to_lf(after):
        hint = "Nothing was recorded."
        problems.append(error("edit.refused", "this edit changes nothing", path, hint=hint))
    if not is_utf8(after + request.why):
        hint = "Set your terminal to UTF-8, or make the change in an editor."
        problems.append(error("file.encoding", "what you typed is not valid UTF-8", hint=hint))
    if size > LARGE and not request.allow_large and draft.skill.origin is not Origin.OWN:
        message = f"this edit changes {size} lines, which is more than the limit of {LARGE}"
        hint = (
            "Large edits rarely survive upgrades. Put new text in an overlay, or fork the skill\n"
            "  with 'skill-overlay new NAME --from FILE'. To save the edit, add --allow-large."
        )
        problems.append(error("edit.refused", message, path, hint=hint))
    if draft.skill.checkout:
        problems += undeliverable_by_hook(draft.skill, draft.live.name, draft.text, after)
    known = {found.id for found in _validation_errors(draft.text, draft)}
    for found in _validation_errors(after, draft):
        if found.id not in known:
            problems.append(replace(found, path=path, message=f"after this edit, {found.message}"))
    if problems:
        raise SkillOverlayError(*problems)
    return after


def _validation_errors(text: str, draft: Draft) -> Iterator[Diagnostic]:
    lines = split_lines(text)
    found = list(check_leftovers(lines))
    if draft.live.name == SKILL_FILE:
        found += check_frontmatter(parse_frontmatter(lines), draft.skill.folder.name)
    return (each for each in found if each.is_error)


def _edit_own(draft: Draft, after: str, places: Places) -> Edited:
    """Write the change directly into a skill of the user's own, which has no upstream."""
    if draft.skill.checkout or real_path(draft.live.path) != draft.live.path:
        message, hint = (
            "the path of this file goes through a symbolic link",
            "Edit the file that the link leads to.",
        )
        raise _refused_error(message, draft.live.path, hint)
    # With both texts seen, the change can be brought back if an installer replaces the skill.
    commit_skill(draft.plan, places)
    commit(Plan.of([Change.to(draft.live.path, after.encode())]))
    plan = commit_skill(plan_skill(draft.skill, places), places)
    return Edited(plan, summary(draft.text, after))


def _record_edit(draft: Draft, after: str, places: Places, request: EditRequest) -> Edited:
    skill, live, version = draft.skill, draft.live, draft.plan.version
    record = draft.record.copy()
    snapshot = record.keep_upstream(live.name, live.upstream, version).snapshot
    why = request.why or (find_edit(record, request.redo).why if request.redo else "")
    what = summary(draft.text, after)
    edit_id = f"e{os.urandom(3).hex()}"
    entry = LedgerEntry(Event.EDIT, edit_id, version, live.name, what, why, snapshot)
    if request.redo:
        replaced = [old.edit for old in draft.plan.edits if old.edit.id == request.redo]
    else:
        replaced = [old.edit for old in draft.plan.edits if _is_made_again(old, why, draft, after)]
    for old in replaced:
        redone = f"redone as {edit_id}"
        record.add(LedgerEntry(Event.REVERT, old.id, version, old.file, redone, why))
    record.keep_edit(entry, draft.text, after)
    plan = plan_skill(skill, places, record)
    plan.require_record()
    if plan.beyond_grant:
        raise SkillOverlayError(*plan.beyond_grant)
    plan = commit_skill(plan, places)
    return Edited(plan, what, entry, record.folder / snapshot, tuple(old.id for old in replaced))


def _is_made_again(old: EditResult, why: str, draft: Draft, after: str) -> bool:
    """Return whether a new edit takes the place of this failed edit.

    The new edit must change all of upstream's words that clash with the failed edit, or have the
    same reason and change a line at or next to the failed edit's likeliest place.
    """
    if old.status is Status.APPLIED or old.edit.file != draft.live.name:
        return False
    theirs = [to_lf(clash.theirs) for clash in old.clashes]
    before, after = to_lf(draft.text), to_lf(after)
    is_reworded = all(text.strip() in before and text.strip() not in after for text in theirs)
    if old.status is Status.CONFLICT and theirs and is_reworded:
        return True
    lines = lines_of(before)
    clashing = {line for text in theirs for line in lines_of(text) if line.strip()}
    return old.edit.why == why and any(
        clashing.intersection(lines[start:stop] or lines[max(start - 2, 0) : stop + 2])
        for start, stop, *_ in diff(lines, lines_of(after))
    )


def _not_found_error(old: str, draft: Draft) -> SkillOverlayError:
    """Return the error for old text that the file lacks, with a hint where it may be."""
    for overlay in (each for each in draft.plan.overlays.within if old in each.text):
        return _refused_error("the old text is in your overlay", overlay.path, _CHANGE_OVERLAY_HINT)
    lines = [line.strip() for line in split_lines(draft.text)]
    near = closest(old.strip().partition("\n")[0], lines, cutoff=0.5)
    hint = f"The nearest line is: {near}" if near else "Copy the text from 'skill-overlay show'."
    line = lines.index(near) + 1 if near else None
    message = "the text that you want to replace is not in this file"
    return SkillOverlayError(error("edit.not-found", message, draft.live.path, line, hint))
