"""The diffs that `diff` prints: the user's changes, the last upgrade, and a patch for upstream."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import is_plain_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, to_lf, unified_diff
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.for_others import require_shareable_edits, without_built_in_text
from hatch_skill_overlay.installed.installers import locked_skills
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.links import steps_to, target_of
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.pointer import without_stamp_and_pointer


def your_changes(plan: SkillPlan) -> Iterator[str]:
    """Yield the diff of each file from upstream's text, each failed edit and each open change."""
    for file in plan.files:
        live, yours = file.live, file.finished
        if live.is_hand_edited:
            yours = live.text
        elif live.name == SKILL_FILE and plan.merged:
            yours = plan.merged.text
        yield _diff_as_lf(live.upstream_text, yours, f"upstream/{live.name}", f"yours/{live.name}")
    for edit in (each.edit for each in plan.edits if each.text is None):
        if edit.texts:
            yield _diff_as_lf(*edit.texts, f"before/{edit.file}", f"failed-{edit.id}/{edit.file}")
    for change in plan.offered:
        before, after = decode(change.before or b""), decode(change.after)
        name = f"unsettled-{change.id}/{change.file}"
        yield _diff_as_lf(before, after, f"before/{change.file}", f"{name}\t{change.date}")


def edit_diffs(record: Record) -> Iterator[str]:
    """Yield the diff of each edit as it was made, for a skill that is no longer installed."""
    for entry in record.ledger.edits:
        if texts := record.texts_of(entry):
            yield _diff_as_lf(*texts, f"upstream/{entry.file}", f"{entry.id}/{entry.file}")


def last_upgrade(record: Record) -> Iterator[str]:
    """Yield for each file that has snapshots the diff from its previous snapshot to its newest."""
    for name in dict.fromkeys(entry.file for entry in record.ledger.of(Event.UPSTREAM)):
        snapshots = (
            (entry.version, to_lf(decode(data)))
            for entry in reversed(record.ledger.of(Event.UPSTREAM, name))
            if (data := record.content_of(entry)) is not None
        )
        new = next(snapshots, None)
        # A new version that left this file as it was gives an empty diff.
        old = next((each for each in snapshots if each != new), None)
        if new and old:
            yield _diff_as_lf(old[1], new[1], f"{old[0]}/{name}", f"{new[0]}/{name}")


class Patch(NamedTuple):
    """The user's edits in a form that `git apply` takes in upstream's repository."""

    text: str
    is_from_root: bool
    """Whether the patch's paths start at the repository's root, and not at the skill's folder."""


def patch_of(plan: SkillPlan | None, record: Record, places: Places) -> Patch:
    """Return the edits that apply as a patch, without overlays and in upstream's line ends.

    A skill that is no longer installed has no plan, and its patch has each edit as it was made.
    """

    def shareable_diff(file: str, texts: tuple[str, str], old_name: str, new_name: str) -> str:
        # Upstream may be a private build, whose personal text must not show as context.
        old, new = (without_built_in_text(file, t.encode(), record.path).decode() for t in texts)
        return unified_diff(old, new, old_name, new_name)

    parts = []
    if plan is None:
        require_shareable_edits(record)
        for edit in record.edits():
            names = f"upstream/{edit.file}", f"{edit.id}/{edit.file}"
            parts += [shareable_diff(edit.file, edit.texts, *names)] if edit.texts else []
        return Patch(to_lf("".join(parts)), False)

    edited = [f for f in plan.files if f.base != without_stamp_and_pointer(f.live.upstream_text)]
    if edited:
        # Only `SKILL.md` shows whether any of the files was rendered with personal variables.
        without_built_in_text(SKILL_FILE, plan.files[0].live.upstream, plan.skill.file)
    paths = [_path_in_repository(file.live, plan, places) for file in edited]
    for file, path in zip(edited, paths, strict=True):
        name = path if all(paths) else _path_in_skill(file.live, plan)
        mark = "\ufeff" if file.live.upstream.startswith(BOM_UTF8) else ""
        texts = mark + without_stamp_and_pointer(file.live.upstream_text), mark + file.base
        # With this line git takes the paths from the root, and without it from where it runs.
        header = f"diff --git a/{name} b/{name}\n" if all(paths) else ""
        if diff := shareable_diff(file.live.name, texts, f"a/{name}", f"b/{name}"):
            parts.append(header + diff)
    return Patch("".join(parts), all(paths))


def _diff_as_lf(old: str, new: str, old_name: str, new_name: str) -> str:
    return unified_diff(to_lf(old), to_lf(new), old_name, new_name)


def _path_in_repository(live: LiveFile, plan: SkillPlan, places: Places) -> str | None:
    """Return the file's path in upstream's repository, if a link or a lock tells it."""
    skill, name = plan.skill, _path_in_skill(live, plan)
    steps = [step for step in steps_to(name) if step in plan.links][-1:]
    paths = [
        target_of(skill.folder, s, plan.links) / PurePosixPath(name).relative_to(s) for s in steps
    ]
    for target in map(real_path, paths or ([live.path] if skill.source or skill.checkout else [])):
        if (target != live.path or skill.checkout) and (root := git_root(target.parent)):
            return target.relative_to(root).as_posix()
    locked = locked_skills(places.home, skill.workspace).get(skill.folder.name)
    if locked and locked.path and is_plain_path(locked.path):
        return PurePosixPath(locked.path).parent.joinpath(name).as_posix()
    return None


def _path_in_skill(live: LiveFile, plan: SkillPlan) -> str:
    return live.path.relative_to(plan.skill.folder).as_posix()
