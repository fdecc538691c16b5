"""Tell what a live file is after git has put it together from two branches.

Git keeps the ledger rows of both, so a file that holds only recorded text can be composed anew,
however its conflicts were resolved. Anything else in it is a change by hand.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.compose import Base, compose
from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import APPLIED, split_stamp
from hatch_skill_overlay.document.text import decode, text_digest, text_in, to_lf
from hatch_skill_overlay.edits.replay import Edit, replay
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.installer_links import Links, is_linked
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.records.written import content_id
from hatch_skill_overlay.sources.installed.conflicts import sides_of, without_stamp_conflict
from hatch_skill_overlay.sources.installed.copies import kept_overlay, kept_overlays
from hatch_skill_overlay.sources.installed.live_file import (
    LiveFile,
    as_made_from,
    is_our_stamp,
    without_personal_text,
)
from hatch_skill_overlay.sources.installed.overlays import layers_of

_RECENT_SNAPSHOTS = 3
_RECENT_COMMITS = 20


def with_merge_decided(
    live: LiveFile, skill: InstalledSkill, record: Record, links: Links
) -> LiveFile:
    """The live file, with the upstream that a merge, rebase or cherry-pick has left it on."""
    is_merged = record.is_merged or _has_our_conflict(live, skill, record)
    if not (is_merged or _is_unexplained(live, skill, record)):
        return live
    latest = record.latest_snapshots(live.name)
    if not latest or is_linked(skill.folder, live.inner_path):
        return live
    if own := next((d for d in latest.values() if to_lf(decode(d)) == _whole(live)), None):
        return LiveFile(live.name, live.path, live.data, own) if is_merged else live

    sides = sides_of(live.text, list(map(decode, latest.values())))
    is_intact = live.is_ours and not live.is_hand_edited and not live.unconflicted
    upstream = _closest(list(latest.values()), sides)
    is_contested = len({_closest(list(latest.values()), [side]) for side in sides}) > 1
    if not (is_intact or is_contested):
        upstream = _with_unapplied_upgrade(upstream, sides, live, skill, record, latest)
    rivals = [
        entry for entry, data in latest.items() if upstream in latest.values() and data != upstream
    ]
    is_recorded = is_intact or (
        not is_contested and _has_only_recorded_text(sides, upstream, rivals, live, skill, record)
    )
    if not (is_merged or _shows_a_merge(upstream, is_recorded, live, record)):
        return live
    if skill.origin is Origin.OWN:
        # You are its upstream, so what git made of your changes stands.
        if is_intact or not (live.is_ours or sides[1:]):
            return live
        is_recorded = False
    if not (is_recorded or live.is_ours or sides[1:]):
        return live
    return replace(
        as_made_from(upstream, live, skill, record, links, by_hand=not is_recorded),
        # Neither branch's digest is that of the merged text.
        stamp=live.stamp and replace(live.stamp, output=""),
        is_merged=True,
        has_conflict=len(sides) > 1 and not is_recorded,
        passed_over=tuple(each for each in rivals if is_intact or each.replaces),
    )


def is_on_another_branch(edit: Edit, record: Record) -> bool:
    """Whether only other commits have the edit's texts.

    A cherry-pick brings the rows above the picked ones along, and `git revert` may leave a row.
    """
    if edit.texts or not record.is_shared:
        return False
    path = record.edit_path(edit).relative_to(record.folder).as_posix()
    commits = ask_git(record.folder, "rev-list", "-1", "--all", "--reflog", "--", path)
    return bool(commits) and ask_git(record.folder, "cat-file", "-e", f":./{path}") is None


def _whole(live: LiveFile) -> str:
    return to_lf(decode(live.data, live.path))


def _has_our_conflict(live: LiveFile, skill: InstalledSkill, record: Record) -> bool:
    """Whether git left a conflict in a file that we wrote on either branch."""
    if b"<<<<<<<" not in live.data:
        return False
    upstreams = list(map(decode, record.latest_snapshots(live.name).values()))
    if len(sides := sides_of(decode(live.data, live.path), upstreams)) < 2:
        return False
    if live.name != SKILL_FILE:
        return record.is_shared and any(edit.file == live.name for edit in record.ledger.edits)
    stamps = (split_stamp(side, APPLIED)[1] for side in sides)
    return any(stamp and is_our_stamp(stamp, skill, record) for stamp in stamps)


def _is_unexplained(live: LiveFile, skill: InstalledSkill, record: Record) -> bool:
    """Whether a committed skill's file may hold our text, and is not as we wrote it."""
    if not record.is_shared or live.is_ours:
        return record.is_shared and live.is_hand_edited
    if live.name != SKILL_FILE:
        return any(edit.file == live.name for edit in record.ledger.edits)
    stamp = live.stamp
    return bool(
        stamp and is_our_stamp(stamp, skill, record) and stamp.output != text_digest(live.text)
    )


def _shows_a_merge(upstream: bytes, is_recorded: bool, live: LiveFile, record: Record) -> bool:
    """Whether the text alone shows a merge, where the ledger and the markers do not."""
    if live.made_from is not None:
        return _distance(upstream, [live.text]) < _distance(live.made_from, [live.text])
    if live.name == SKILL_FILE:
        return is_recorded
    # Upstream may ship your very edit. Then it is the same upstream that we last met.
    is_other = content_id(upstream) != record.ledger.of(Event.UPSTREAM, live.name)[-1].id
    edited = replay(record.edits_of(live.name), decode(upstream))[0]
    return is_other and to_lf(edited) == to_lf(live.text)


def _lines(text: str) -> list[str]:
    return [line for line in without_our_marks(to_lf(text)).split("\n") if line.strip()]


def _distance(upstream: bytes, sides: Sequence[str]) -> int:
    """The number of lines in which the nearer side differs from this upstream."""
    theirs = Counter(_lines(decode(upstream)))
    counts = (Counter(_lines(side)) for side in sides)
    return min((own - theirs).total() + (theirs - own).total() for own in counts)


def _closest(upstreams: Sequence[bytes], sides: Sequence[str]) -> bytes:
    """The upstream that the text is nearest to; of equals, the last."""
    return min(reversed(upstreams), key=lambda upstream: _distance(upstream, sides))


def _with_unapplied_upgrade(
    upstream: bytes,
    sides: Sequence[str],
    live: LiveFile,
    skill: InstalledSkill,
    record: Record,
    latest: dict[LedgerEntry, bytes],
) -> bytes:
    """This upstream, or a nearer one that a branch committed and no snapshot has."""
    if not record.is_shared or skill.origin is Origin.OWN:
        return upstream
    snapshot = next(entry.snapshot for entry, data in latest.items() if data == upstream)
    known = {entry.id for entry in record.ledger.of(Event.UPSTREAM, live.name)}
    found = [
        without_personal_text(data, skill)
        for data in _committed_since(str(record.folder / snapshot), live)
        if content_id(data) not in known and _is_an_installers(data, live, record)
    ]
    # Where the upgrade is all in a conflict, each side is as near to one as to the other.
    best = _closest([upstream, *found] if sides[1:] else [*found, upstream], sides)
    if live.name == SKILL_FILE or _has_only_recorded_text(sides, best, (), live, skill, record):
        return best
    return upstream


def _committed_since(snapshot: str, live: LiveFile) -> Iterator[bytes]:
    """The file's contents in the commits that the snapshot's own lacks, oldest first."""
    folder, name = live.path.parent, live.path.name
    listing = ("rev-list", "--full-history", "--ignore-missing", "--all", "--reflog", "MERGE_HEAD")
    if taken := (ask_git(folder, *listing, "--", snapshot) or b"").split():
        limits = (f"-{_RECENT_COMMITS}", f"^{taken[-1].decode()}")
        for commit in reversed((ask_git(folder, *listing, *limits, "--", name) or b"").split()):
            if data := ask_git(folder, "cat-file", "blob", f"{commit.decode()}:./{name}"):
                yield data


def _is_an_installers(data: bytes, live: LiveFile, record: Record) -> bool:
    """Whether a committed content has no stamp, no edit of yours and no conflict."""
    text = text_in(data)
    if text is None or to_lf(text) == _whole(live) or sides_of(text, [live.text])[1:]:
        return False
    if live.name == SKILL_FILE:
        return split_stamp(without_stamp_conflict(text), APPLIED)[1] is None
    return all(replay([edit], text)[1][0].text != text for edit in _all_edits(live, record))


def _all_edits(live: LiveFile, record: Record) -> list[Edit]:
    """The file's edits, with those that were reverted: the other branch may still have them."""
    entries = record.ledger.of(Event.EDIT, live.name)
    return [Edit(entry.id, entry.file, entry.why, record.texts_of(entry)) for entry in entries]


def _has_only_recorded_text(
    sides: Sequence[str],
    upstream: bytes,
    rivals: Sequence[LedgerEntry],
    live: LiveFile,
    skill: InstalledSkill,
    record: Record,
) -> bool:
    """Whether each side has only lines that we know, and all that no branch can have changed."""
    entries = record.ledger.of(Event.UPSTREAM, live.name)
    ids = [*dict.fromkeys(e.id for e in reversed(entries))][:_RECENT_SNAPSHOTS]
    ids += [live.stamp.base] if live.stamp else []
    older = (record.snapshot(live.name, each) for each in {*ids} - {e.id for e in rivals})
    bases = {upstream, *filter(None, older)}
    known = [_lines(text) for base in bases for text in _versions(base, live, skill, record)]
    edit_texts = (text for edit in _all_edits(live, record) for text in edit.texts or ())
    allowed = {line for lines in (*known, *map(_lines, edit_texts)) for line in lines}
    counts = list(map(Counter, known))
    fixed = {line for line, times in counts[0].items() if all(c[line] == times for c in counts)}
    orders = [[line for line in lines if line in fixed] for lines in known]
    return all(
        allowed.issuperset(lines) and [line for line in lines if line in fixed] in orders
        for lines in map(_lines, sides)
    )


def _versions(
    upstream: bytes, live: LiveFile, skill: InstalledSkill, record: Record
) -> Iterator[str]:
    """The texts that a branch may have made of this upstream."""
    yield (text := without_our_marks(decode(upstream)))
    for edits in (_all_edits(live, record), record.edits_of(live.name)):
        edited, results = replay(edits, text)
        yield from (result.text for result in results if result.text is not None)
    entries = (*record.ledger.of(Event.OVERLAY), *record.ledger.of(Event.FOR_ALL))
    copies = {(entry.event, entry.id): entry for entry in entries if live.name == SKILL_FILE}
    overlays = filter(None, (kept_overlay(entry, skill, record) for entry in copies.values()))
    has_grant = record.ledger.grant and live.name == SKILL_FILE
    for own in (*([each] for each in overlays), list(kept_overlays(skill, record))):
        if (own and copies) or has_grant:
            layers = replace(layers_of(skill, text, (), own, record), pointer=None)
            yield compose(Base(edited), layers).merged.text
