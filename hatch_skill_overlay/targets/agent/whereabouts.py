"""Give each failed edit its likeliest place: a file of the skill, and a line as you see it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document.names import SKILL_FILE, is_litter
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.edits import Clash, Status, line_origins, replay_edit
from hatch_skill_overlay.edits.likeliest import LIKELY, resemblance
from hatch_skill_overlay.edits.merge import clashes_in
from hatch_skill_overlay.edits.replay import EditResult

_MOST_FILES = 500
_CLEARLY_ALIKE = 0.6


class Texts(NamedTuple):
    edited: str
    """Upstream with the edits that apply."""
    finished: str
    """With our stamp and your overlays too."""


def with_places(
    result: EditResult, skill: InstalledSkill, planned: Mapping[str, Texts]
) -> EditResult:
    """The result with its clashes placed. `planned` has the files that we write, by name."""
    edit = result.edit
    if result.status is Status.APPLIED or edit.texts is None:
        return result
    own = planned.get(edit.file, Texts("", ""))
    found = replay_edit(*edit.texts, own.edited, edit.file).clashes or result.clashes
    clashes = [_in_file(clash, edit.file, own) for clash in found]
    lost = [clash for clash in clashes if _likeness(clash, clash.theirs) < LIKELY]
    others = dict(_files_like(edit.file, skill, planned)) if lost else {}
    for clash in lost:
        scores = {name: _likeness(clash, texts.edited) for name, texts in others.items()}
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best] >= _CLEARLY_ALIKE:
            for there in clashes_in(*edit.texts, others[best].edited, best):
                if there.theirs and (there.base, there.yours) == (clash.base, clash.yours):
                    clashes[clashes.index(clash)] = _in_file(there, best, others[best])
                    break
    is_here = any(clash.file == edit.file for clash in clashes)
    return replace(
        result, status=result.status if is_here else Status.STALE, clashes=tuple(clashes)
    )


def _likeness(clash: Clash, text: str) -> float:
    return resemblance(clash.base.splitlines(), text.splitlines())


def _in_file(clash: Clash, name: str, texts: Texts) -> Clash:
    if clash.line is None:
        return clash
    origins = line_origins(split_lines(texts.edited), split_lines(texts.finished))
    line = origins.index(clash.line - 1) + 1 if clash.line - 1 in origins else clash.line
    return replace(clash, file=name, line=line)


def _files_like(
    name: str, skill: InstalledSkill, planned: Mapping[str, Texts]
) -> Iterator[tuple[str, Texts]]:
    """The skill's other files that have this one's suffix."""
    for path in islice(_files_below(skill.folder), _MOST_FILES):
        other = SKILL_FILE if path == skill.file else path.relative_to(skill.folder).as_posix()
        if other != name and path.suffix.lower() == PurePosixPath(name).suffix.lower():
            text = decode(reader.bytes_in(path), errors="replace")
            yield other, planned.get(other, Texts(text, text))


def _files_below(top: Path) -> Iterator[Path]:
    """A skill's files, the nearest first, also behind links. Skills inside it are left out."""
    folders, seen = [top], {reader.real_path(top)}
    for folder in folders:
        for path in (folder / name for name in reader.names_in(folder) if not is_litter(name)):
            if reader.is_file(path):
                yield path
            elif not (reader.real_path(path) in seen or reader.exists(path / SKILL_FILE)):
                seen.add(reader.real_path(path))
                folders.append(path)
