"""Keep an output folder equal to the rendered skills, touching only what we wrote there."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    short_path,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan
from hatch_skill_overlay.disk.git import git_root, is_tracked, shared_paths, tracks_files_in
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, link_between, stays_inside
from hatch_skill_overlay.disk.reader import bytes_in, parse_stored, read_bytes, real_path
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.names import MANIFEST, SKILL_FILE
from hatch_skill_overlay.document.stamp import (
    APPLIED,
    before_formatting,
    reads_the_same,
    split_stamp,
)
from hatch_skill_overlay.document.text import digest, searchable, text_digest, unified_diff
from hatch_skill_overlay.project.finder import find_skills
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.project import Project, ignore_rule
from hatch_skill_overlay.project.rendering import Rendering

_IGNORE_HEADER = b"# Written by skill-overlay: built skills may hold personal text.\n"


def plan_out_folder(
    project: Project,
    renderings: Sequence[Rendering],
    *,
    left_alone: Callable[[str], bool] | None = None,
    force: bool = False,
) -> Update:
    """The update that brings the output folder into line with `renderings`, one for each host.

    The files of skills that are `left_alone` are no orphans.
    """
    out = project.out
    _require_apart(project)
    written = read_manifest(out)
    entries = {
        name: entry for name, entry in written.items() if left_alone and left_alone(entry.skill)
    }
    changes: list[Change] = []
    problems: list[Diagnostic] = []
    for name, skill, file in _wanted_files(renderings):
        if link := link_between(out, out / name):
            problems.append(_link_error(link))
            continue
        content = file.read()
        entries[name] = ManifestEntry(skill, digest(content))
        changes += _changes_to(out / name, content, file.mode, written.get(name))
    for name, entry in written.items():
        if name not in entries and not link_between(out, out / name):
            for change in compare(out / name, None, None, entry.matches):
                changes.append(change)
                if change.is_hand_edited and not force:
                    entries[name] = entry
    first, last = unfinished_removals(out, written.keys() - entries.keys()), list[Change]()
    if owns_gitignore(out):
        rules = _ignore_rules(out, entries, written) if entries else None
        (first if entries else last).extend(
            compare(out / ".gitignore", rules, None, lambda _: True)
        )
    announced = list(_announcement(out, changes, written, entries))
    first += announced
    old = announced[0].new if announced else reader.content_of(out / MANIFEST)
    if (manifest := manifest_data(entries) if entries else None) != old:
        last.append(Change(out / MANIFEST, old, manifest))
    kept = project.settings.without_ignored(problems)
    paths = tuple(out / name for name in entries)
    return Update(project.root, out, tuple(changes), tuple(first), tuple(last), kept, force, paths)


def shared_outputs(update: Update) -> list[Path]:
    """The files of an output folder that git tracks, or would add in spite of our `.gitignore`."""
    if git_root(real_path(update.folder)) is None:
        return []
    if not owns_gitignore(update.folder):
        return shared_paths(update.outputs)
    return list(filter(is_tracked, update.outputs)) if tracks_files_in(update.folder) else []


def is_as_recorded(out: Path, skills: Collection[str], digests: Mapping[str, str]) -> bool:
    """Whether the manifest has just these files for these skills."""
    entries = read_manifest(out).items()
    return digests == {n: e.sha256 for n, e in entries if e.skill in skills and not e.unfinished}


def plan_clean(project: Project) -> Update:
    """The update that removes what we wrote to the output folder, unless somebody edited it."""
    return plan_out_folder(project, [])


def _announcement(
    out: Path,
    changes: Sequence[Change],
    written: Mapping[str, ManifestEntry],
    goal: Mapping[str, ManifestEntry],
) -> Iterator[Change]:
    """The manifest that names both the old and the new contents, to be written before them.

    After a kill, the next build then knows each file for ours, even if its source has changed.
    """
    names = [each.path.relative_to(out).as_posix() for each in changes if each.new is not None]
    coming = {n: written.get(n, goal[n]._replace(sha256="")).on_the_way_to(goal[n]) for n in names}
    if coming:
        yield Change.to(out / MANIFEST, manifest_data({**written, **coming}))


def _changes_to(
    path: Path, content: bytes, mode: int, last: ManifestEntry | None
) -> Iterator[Change]:
    """The change, if any, that gives an output file this content.

    Built into an agent's folder, a skill gets your layers from `apply`, which is no hand edit. They
    stay until the build has something new, and to `apply` that is an upgrade like any other.
    """
    for change in compare(path, content, mode, last.matches if last else lambda _: False):
        if not (last and change.is_hand_edited and _is_applied(change.old)):
            yield change
        elif last.sha256 != digest(content):
            yield replace(change, is_hand_edited=False)


def _is_applied(content: bytes | None) -> bool:
    text, stamp = split_stamp(searchable(content), APPLIED)
    return stamp is not None and stamp.output == text_digest(text)


def _wanted_files(renderings: Sequence[Rendering]) -> Iterator[tuple[str, str, OutputFile]]:
    for rendering in renderings:
        prefix = f"{rendering.host}/" if len(renderings) > 1 else ""
        for name, (skill, file) in rendering.outputs().items():
            # At the top of the output, these two names are our own.
            if prefix + name not in (".gitignore", MANIFEST):
                yield prefix + name, skill, file


def _require_apart(project: Project) -> None:
    out = real_path(project.out)
    if reader.exists(project.out) and not reader.is_dir(project.out):
        message, hint = "the output folder is a file", "Name another folder."
    elif any(real_path(each).is_relative_to(out) for each in project.sources) or _hides_sources(
        project
    ):
        message = "the output folder holds the skills' sources"
        hint = "Name another folder, or write beside the templates with 'build --in-place'."
    else:
        return
    raise SkillOverlayError(error("output.folder", message, project.out, hint=hint))


def _hides_sources(project: Project) -> bool:
    """Whether a first build into the output folder would hide skills from the search.

    The search skips a folder once it was built into, whatever else lies there.
    """
    out = real_path(project.out)
    if reader.exists(out / MANIFEST) or not any(reader.glob(out, "*")):
        return False
    unbuilt = project.selection._replace(out=None)
    if any(skill.is_template for skill in find_skills([out], unbuilt).skills):
        return True
    # Below the root, plain skills may as well be our output that has lost its manifest.
    may_be_output = project.root in project.sources
    for skill in find_skills(project.sources, unbuilt).skills:
        folder = real_path(skill.folder)
        if skill.folder != project.root and out.is_relative_to(folder):
            return True
        if not may_be_output and folder.is_relative_to(out):
            return True
    return False


def _link_error(link: Path) -> Diagnostic:
    message = "this is a link, and a build does not write through one"
    return error("output.link", message, link, hint="Remove the link, or name another folder.")


def owns_gitignore(out: Path) -> bool:
    path = out / ".gitignore"
    return not reader.exists(path) or read_bytes(path).startswith(_IGNORE_HEADER)


def _ignore_rules(out: Path, names: Collection[str], earlier: Collection[str]) -> bytes:
    """Ignore the whole folder if it is ours alone, else only our files."""
    own = {".gitignore", MANIFEST, *names}
    # People add overlays and skills to an agent's folder later, and git must see those.
    is_shared = any(map(out.match, PROJECT_FOLDERS))
    if not is_shared and all(name in own or name in earlier for name in _files_below(out)):
        return _IGNORE_HEADER + b"*\n"
    return _IGNORE_HEADER + b"".join(map(ignore_rule, sorted(own)))


def _files_below(folder: Path, prefix: str = "") -> Iterator[str]:
    """The files at any depth, by their paths from the folder, but for temporary ones."""
    with suppress(OSError):
        for name, entry in reader.entries_in(folder).items():
            if not (entry.is_folder or name.endswith(TEMPORARY_SUFFIX)):
                yield prefix + name
            elif entry.is_folder and not entry.is_link:
                yield from _files_below(folder / name, f"{prefix}{name}/")


# PART: Compare the files that a build wants with those on disk, and plan the difference.

IsOurs = Callable[[bytes], bool]
"""Whether a file's content is what we last wrote there."""


@dataclass(frozen=True)
class Update:
    """How an output differs from what a build wants, and the plan that follows from that."""

    root: Path
    """The project, where copies of edited files are kept."""
    folder: Path
    """All changes lie below it."""
    changes: tuple[Change, ...] = ()
    first: tuple[Change, ...] = ()
    last: tuple[Change, ...] = ()
    """Bookkeeping, which is no output: the ignore file comes before it, and the manifest after."""
    problems: tuple[Diagnostic, ...] = ()
    force: bool = False
    outputs: tuple[Path, ...] = ()
    """Every file that an output folder is to hold, changed or not."""
    is_stamped: bool = False
    """Whether each `SKILL.md` is the record of its skill's other files, and so follows them."""

    @property
    def to_do(self) -> list[Change]:
        return [change for change in self.changes if self.force or not change.is_hand_edited]

    @property
    def copies(self) -> dict[Path, Change]:
        """By the path of each edited file that is replaced, what saves it first."""
        folder = self.root / ".skill-overlay" / "saved"

        def saving(path: Path, content: bytes) -> Change:
            return Change.to(
                folder / f"{path.parent.name}-{digest(content)[:12]}" / path.name, content
            )

        return {c.path: saving(c.path, c.old or b"") for c in self.to_do if c.is_hand_edited}

    @cached_property
    def plan(self) -> Plan:
        edits = (
            ()
            if self.force
            else (_hand_edit_diagnostic(c) for c in self.changes if c.is_hand_edited)
        )
        if copies := list(self.copies.values()):
            # A copy may hold personal text.
            copies.insert(0, Change.to(copies[0].path.parents[1] / ".gitignore", b"*\n"))
        stamps = [c for c in self.to_do if self.is_stamped and c.path.name == SKILL_FILE]
        others = [c for c in self.to_do if not (self.is_stamped and c.path.name == SKILL_FILE)]
        stages = (copies, [*self.first, *others], stamps, self.last)
        return Plan(tuple(map(tuple, stages)), (*self.problems, *edits), self.folder)

    def findings(self) -> list[Diagnostic]:
        """What `--check` reports: each change is an error."""
        return [*self.problems, *map(_out_of_date, self.changes)]


def diff_of_output(change: Change, relative_to: Path) -> str:
    name = short_path(change.path, relative_to)
    if change.old == change.new:
        return f"The mode of {name} differs\n"
    try:
        old, new = (change.old or b"").decode(), (change.new or b"").decode()
    except UnicodeDecodeError:
        return f"Binary file {name} differs\n"
    old_name = "/dev/null" if change.old is None else f"a/{name}"
    return unified_diff(old, new, old_name, "/dev/null" if change.new is None else f"b/{name}")


def compare(path: Path, new: bytes | None, mode: int | None, is_ours: IsOurs) -> Iterator[Change]:
    """The change, if any, that makes the file at `path` hold `new`, or removes it for `None`."""
    if not reader.is_file(path):
        if new is not None:
            yield Change(path, None, new, mode)
        return
    old = read_bytes(path)
    if old != new and not (path.suffix == ".md" and _is_only_formatted(old, new, is_ours)):
        yield Change(path, old, new, mode, is_hand_edited=not _was_ours(old, is_ours))
    # Git keeps only the executable bit, so the others may differ from clone to clone.
    elif mode is not None and (reader.status(path).st_mode ^ mode) & 0o100 and os.name != "nt":
        yield Change(path, old, new, mode)


def _is_only_formatted(old: bytes, new: bytes | None, is_ours: IsOurs) -> bool:
    """Whether we wrote the file as it should be, and a formatter has added empty lines."""
    if new is None or old.count(b"\n") <= new.count(b"\n"):
        return False
    texts = (each.decode(errors="replace") for each in (old, new))
    return reads_the_same(*texts) and is_ours(new) and not _is_stale(old, new, is_ours)


def _is_stale(old: bytes, new: bytes, is_ours: IsOurs) -> bool:
    """Whether the extra empty lines are our own, from an earlier source."""
    return is_ours(old) and comments.PREFIX.encode() not in new


def _was_ours(content: bytes, is_ours: IsOurs) -> bool:
    if is_ours(content) or comments.PREFIX.encode() not in content:
        return is_ours(content)
    text = content.decode(errors="surrogateescape")
    return bool(before_formatting(text, lambda t: is_ours(t.encode(errors="surrogateescape"))))


def unfinished_removals(folder: Path, names: Iterable[str]) -> list[Change]:
    """A run that was killed may have removed one of these files, and not yet its folder."""
    paths = (folder / name for name in names if not link_between(folder, folder / name))
    return [Change(path, None, None) for path in paths if not reader.lexists(path)]


def _hand_edit_diagnostic(change: Change) -> Diagnostic:
    if change.new is None:
        message = "no skill makes this file any more, but it was edited by hand, so it stays"
        hint = "Delete it, or build with --force, which saves a copy first."
        return warning("output.edited", message, change.path, hint=hint)
    message = "this file was edited by hand, or not written by a build"
    hint = "Move your change into the template or an overlay. --force saves a copy, then writes."
    return error("output.edited", message, change.path, _first_difference(change), hint)


def _first_difference(change: Change) -> int:
    old, new = (change.old or b"").splitlines(), (change.new or b"").splitlines()
    pairs = enumerate(zip(old, new, strict=False), 1)
    return next((n for n, (one, other) in pairs if one != other), min(len(old), len(new)) + 1)


def _out_of_date(change: Change) -> Diagnostic:
    hint = "Run the same build without --check."
    if change.state == "missing":
        return error("output.missing", "this output is missing", change.path, hint=hint)
    if change.state == "orphaned":
        return error("output.orphaned", "no skill makes this any more", change.path, hint=hint)
    if change.is_hand_edited:
        return _hand_edit_diagnostic(change)
    return error("output.stale", "this output is out of date", change.path, hint=hint)


# PART: The list of what a build wrote to its output folder.

VERSION = 1


class ManifestEntry(NamedTuple):
    skill: str
    sha256: str
    unfinished: Sequence[str] = ()
    """What else the file may be, until the build that began to write it is done."""

    def matches(self, content: bytes) -> bool:
        return digest(content) in (self.sha256, *self.unfinished)

    def on_the_way_to(self, goal: ManifestEntry) -> ManifestEntry:
        return self._replace(unfinished=sorted({*self.unfinished, goal.sha256}))


def read_manifest(out: Path) -> dict[str, ManifestEntry]:
    """The entries by path. A damaged manifest reads as empty: then no changed file is ours."""

    def entries(document: Any) -> dict[str, ManifestEntry]:
        files = document["files"].items()
        return {name: ManifestEntry(**entry) for name, entry in files if stays_inside(name)}

    return parse_stored(bytes_in(out / MANIFEST), out / MANIFEST, VERSION, entries) or {}


def manifest_data(entries: Mapping[str, ManifestEntry]) -> bytes:
    files = {
        name: {key: value for key, value in entry._asdict().items() if value != ()}
        for name, entry in sorted(entries.items())
    }
    return json.dumps({"version": VERSION, "files": files}, indent=1).encode() + b"\n"
