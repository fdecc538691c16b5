"""Write each skill beside its template, for repositories that commit their output.

A fresh clone has no manifest, so the stamp in `SKILL.md` is the whole record.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.paths import link_between, stays_inside
from hatch_skill_overlay.disk.reader import read_bytes, require_known_format
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.stamp import BUILT, VERSION, Stamp, add_stamp, split_stamp
from hatch_skill_overlay.document.text import searchable, text_digest, to_lf
from hatch_skill_overlay.project.out_folder import IsOurs, Update, compare, unfinished_removals
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill


def plan_in_place(rendering: Rendering, *, whole: bool, force: bool = False) -> Update:
    """The update that writes each skill beside its template.

    `rendering` holds templates only. If it is the `whole` project, look for orphaned skills too.
    """
    project = rendering.project
    changes = [change for skill in rendering.skills for change in _skill_changes(skill, project)]
    for source in project.skills if whole else ():
        if not source.is_template:
            changes += _orphans(source.folder, project)
    folder = project.source if len(project.sources) == 1 else project.root
    made = {skill.folder / file.path for skill in rendering.skills for file in skill.files}
    gone = (
        change
        for skill in rendering.skills
        for change in unfinished_removals(skill.folder, written_in_place(project, skill.folder))
        if change.path not in made
    )
    return Update(project.root, folder, tuple(changes), tuple(gone), force=force, is_stamped=True)


def written_in_place(project: Project, folder: Path) -> Mapping[str, str]:
    """The names and digests of the files that an in-place build wrote to a skill's folder."""
    path = folder / SKILL_FILE
    if not reader.is_file(path):
        return {}
    # Beside a template any build's stamp is ours, even if the folder or the project was renamed.
    owner = BUILT if reader.exists(folder / SKILL_TEMPLATE) else _owner(project, folder)
    _, stamp = split_stamp(searchable(read_bytes(path)), owner)
    if stamp is None:
        return {}
    require_known_format(stamp.version, VERSION, path)
    files = {
        name: digest
        for name, digest in stamp.files.items()
        if stays_inside(name) and not link_between(folder, folder / name)
    }
    return {**files, SKILL_FILE: stamp.output}


def _skill_changes(skill: BuiltSkill, project: Project) -> Iterator[Change]:
    assert skill.merged is not None
    assert skill.base.text is not None
    folder, owner = skill.folder, _owner(project, skill.folder)
    written = written_in_place(project, folder)
    # A skill among its files is written for itself.
    inner = {
        each.folder for each in project.skills if each.is_template and folder in each.folder.parents
    }
    rendered = {
        file.path: file
        for file in skill.files
        if file.layer or (file.is_rendered and inner.isdisjoint(file.source.parents))
    }
    digests = {name: text_digest(searchable(file.read())) for name, file in rendered.items()}
    base, output = text_digest(skill.base.text), digests.pop(SKILL_FILE)
    for name, file in rendered.items():
        content, harmless = file.read(), {written.get(name)}
        if name == SKILL_FILE:
            content = add_stamp(skill.merged.text, Stamp(owner, base, output, digests)).encode()
            # Nothing is lost with a file that the template gives again, as after `new --from`.
            harmless |= {base, output}
        for change in compare(folder / name, content, file.mode, _has_digest(harmless)):
            if not _only_line_ends(change):
                yield change
    yield from _orphans(folder, project, keep=rendered)


def _orphans(folder: Path, project: Project, keep: Collection[str] = ()) -> Iterator[Change]:
    for name, digest in written_in_place(project, folder).items():
        if name not in keep:
            yield from compare(folder / name, None, None, _has_digest({digest}))


def _owner(project: Project, folder: Path) -> str:
    """The owner to name in a skill's stamp.

    It is the same in every clone, and different for a copy in somebody else's project.
    """
    place = Path(os.path.relpath(folder, project.root)).as_posix()
    return BUILT + text_digest(f"{project.name}:{place}")[:8]


def _has_digest(digests: Collection[str | None]) -> IsOurs:
    return lambda content: text_digest(split_stamp(searchable(content), BUILT)[0]) in digests


def _only_line_ends(change: Change) -> bool:
    """Whether the change is one of line ends alone.

    Git may check a file out with other line ends than its template.
    """
    old, new = (
        searchable(change.old),
        searchable(change.new),
    )
    return change.state == "stale" and old != new and to_lf(old) == to_lf(new)
