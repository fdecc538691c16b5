"""Your edits as a patch for upstream's repository."""

from __future__ import annotations

from codecs import BOM_UTF8
from pathlib import PurePosixPath
from typing import NamedTuple

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import is_safe
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import to_lf, unified_diff
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.for_others import require_shareable_edits, without_built_in_text
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.installer_links import steps_to, target_of
from hatch_skill_overlay.records.installers import locked_skills
from hatch_skill_overlay.records.store import Record


class Patch(NamedTuple):
    text: str
    is_from_root: bool
    """Whether its paths start at the repository's root, rather than at the skill's folder."""


def patch_of(plan: SkillPlan | None, record: Record, places: Places) -> Patch:
    """The edits that apply, without overlays or our marks, in upstream's own line ends.

    For a skill that is no longer installed, and so has no plan, it is each edit as it was made.
    """
    if plan is None:
        require_shareable_edits(record)
        edits = [
            (e.file, e.id, texts) for e in record.ledger.edits if (texts := record.texts_of(e))
        ]
        diffs = (_diff(n, texts, f"upstream/{n}", f"{id_}/{n}", record) for n, id_, texts in edits)
        return Patch(to_lf("".join(diffs)), False)
    edited = [f for f in plan.files if f.base != without_our_marks(f.live.upstream_text)]
    if edited:
        # Only `SKILL.md` shows whether any of the files was rendered with personal variables.
        without_built_in_text(SKILL_FILE, plan.files[0].live.upstream, plan.skill.file)
    paths = [_path_in_repository(file.live, plan, places) for file in edited]
    is_from_root, parts = all(paths), []
    for file, path in zip(edited, paths, strict=True):
        name = path if is_from_root else _inner_path(file.live, plan)
        mark = "\ufeff" if file.live.upstream.startswith(BOM_UTF8) else ""
        old, new = mark + without_our_marks(file.live.upstream_text), mark + file.base
        # With this line git takes the paths from the root, and without it from where it runs.
        header = f"diff --git a/{name} b/{name}\n" if is_from_root else ""
        diff = _diff(file.live.name, (old, new), f"a/{name}", f"b/{name}", record)
        parts.append(diff and header + diff)
    return Patch("".join(parts), is_from_root)


def _diff(file: str, texts: tuple[str, str], old_name: str, new_name: str, record: Record) -> str:
    """Upstream may be a private build, whose personal text must not show as context."""
    old, new = (without_built_in_text(file, each.encode(), record.path).decode() for each in texts)
    return unified_diff(old, new, old_name, new_name)


def _path_in_repository(live: LiveFile, plan: SkillPlan, places: Places) -> str | None:
    """Where upstream's repository has the file, if an installer's link or record tells."""
    skill, name = plan.skill, _inner_path(live, plan)
    steps = [step for step in steps_to(name) if step in plan.links][-1:]
    paths = [
        target_of(skill.folder, s, plan.links) / PurePosixPath(name).relative_to(s) for s in steps
    ]
    for target in map(real_path, paths or ([live.path] if skill.source or skill.checkout else [])):
        if (target != live.path or skill.checkout) and (root := git_root(target.parent)):
            return target.relative_to(root).as_posix()
    locked = locked_skills(places.home, skill.workspace).get(skill.folder.name)
    if locked and locked.path and is_safe(locked.path):
        return PurePosixPath(locked.path).parent.joinpath(name).as_posix()
    return None


def _inner_path(live: LiveFile, plan: SkillPlan) -> str:
    return live.path.relative_to(plan.skill.folder).as_posix()
