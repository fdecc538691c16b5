"""Compare rendered skills with the files on disk, and plan the writes that make them equal.

A build replaces or removes only files that it wrote. In an output folder, a manifest records those.
Beside the templates, stamps and checksums do, since a fresh clone has no manifest.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import filterfalse, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, unique, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan
from hatch_skill_overlay.disk.git import (
    git_root,
    is_tracked,
    paths_git_would_share,
    tracks_files_in,
)
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, link_between, stays_inside
from hatch_skill_overlay.disk.reader import bytes_or_empty, parse_stored, read_bytes, real_path
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.comments import (
    APPLY_OWNER_PREFIX,
    BUILD_OWNER_PREFIX,
    Stamp,
    add_stamp,
    before_formatting,
    reads_the_same,
    split_stamp,
)
from hatch_skill_overlay.document.names import OUTPUT_MANIFEST, SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.text import digest, searchable, text_digest, to_lf
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.built_in_place import BuiltInPlace, changed_sources, sources_record
from hatch_skill_overlay.project.finder import find_skills
from hatch_skill_overlay.project.links import with_folders
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill

_MANIFEST_VERSION = 1
_IGNORE_HEADER = b"# Written by skill-overlay: built skills may hold personal text.\n"

_IsOurs = Callable[[bytes], bool]
"""Tells whether a file's content is what a build last wrote there."""


@dataclass(frozen=True)
class OutputUpdate:
    """The differences between an output and the rendered skills, and the plan to write them."""

    project_root: Path
    folder: Path
    """All changes lie below this folder."""
    force: bool
    """Whether files that were edited by hand are replaced too."""
    changes: Sequence[Change]
    before: Sequence[Change]
    after: Sequence[Change] = ()
    """With `before`, the bookkeeping around the changes: the ignore file and the manifest."""
    problems: Sequence[Diagnostic] = ()
    shared_personal_files: Sequence[Path] = ()
    """The files that may get personal text although git tracks them or would add them."""
    is_in_place: bool = False
    labels: Mapping[Path, str] = field(default_factory=dict)
    """The label of the skill that each file belongs to, or belonged to."""

    @property
    def differences(self) -> list[Change]:
        """The changes that `--check` fails on. A stamp in its other form is none."""
        if self.is_in_place and not self.changes:
            return [change for change in self.after if change.old != change.new]
        return list(filterfalse(_changes_only_stamp_form, self.changes))

    def changed_skills(self) -> dict[Path, list[Change]]:
        """Return the differences of each skill, by the path of its `SKILL.md`."""
        found: dict[Path, list[Change]] = {}
        for change in self.differences:
            if label := self.labels.get(change.path):
                mains = (folder / SKILL_FILE for folder in reversed(change.path.parents))
                if main := next((each for each in mains if self.labels.get(each) == label), None):
                    found.setdefault(main, []).append(change)
        return found

    @property
    def to_do(self) -> list[Change]:
        """The changes to carry out. Files that were edited by hand count only with `force`."""
        return [change for change in self.changes if self.force or not change.is_hand_edited]

    @property
    def backups(self) -> dict[Path, Change]:
        """For each edited file that is replaced, the change that saves a copy first."""
        backups = {}
        for change in self.to_do:
            if change.is_hand_edited:
                path, content = change.path, change.old or b""
                name = f".skill-overlay/saved/{path.parent.name}-{digest(content)[:12]}/{path.name}"
                backups[path] = Change.to(self.project_root / name, content)
        return backups

    @cached_property
    def plan(self) -> Plan:
        """The writes in a safe order, with a diagnostic for each hand edit that stays."""
        refused = [each for each in self.changes if each.is_hand_edited and not self.force]
        if backups := list(self.backups.values()):
            # A copy may hold personal text.
            backups.insert(0, Change.to(backups[0].path.parents[1] / ".gitignore", b"*\n"))
        files, stamped = list(self.before), list[Change]()
        for change in self.to_do:
            # A stamp is the record of its skill's other files, so it is written after them.
            is_stamped = self.is_in_place and change.path.name == SKILL_FILE
            (stamped if is_stamped else files).append(change)
        stages = tuple(map(tuple, (backups, files, stamped, self.after)))
        return Plan(stages, (*self.problems, *map(_hand_edit_diagnostic, refused)), self.folder)

    def out_of_date_errors(self) -> list[Diagnostic]:
        """Return what `--check` reports: an error for each change."""
        return [*self.problems, *map(_out_of_date_error, self.differences)]


class _ManifestEntry(NamedTuple):
    """The record of one file that a build wrote: its skill and its content's digest."""

    skill: str
    sha256: str
    unfinished: Sequence[str] = ()
    """Other digests that the file may have, until the build that began to write it is done."""
    sources: str | None = None
    """For a `SKILL.md` that an install may have to take as it is, the record of its sources."""

    def matches(self, content: bytes) -> bool:
        return digest(content) in (self.sha256, *self.unfinished)


def plan_out_folder(
    project: Project, renderings: Sequence[Rendering], is_whole: bool = True, force: bool = False
) -> OutputUpdate:
    """Plan the output folder for `renderings`, one for each host. With none, plan to empty it.

    If the renderings are of the whole project, the files of all other skills are removed.
    """
    out = project.out
    _require_apart_from_sources(project)
    old_entries = _read_manifest(out)
    rebuilt = {skill.label for each in renderings for skill in each.skills}
    unchanged = {summary.label for each in renderings for summary in each.unchanged.values()}
    entries = {
        name: entry
        for name, entry in old_entries.items()
        if entry.skill in unchanged or not (is_whole or entry.skill in rebuilt)
    }
    changes: list[Change] = []
    problems: list[Diagnostic] = []
    sources = {s.source.file: _sources_of(s, project) for each in renderings for s in each.skills}
    for name, skill, file in _wanted_files(renderings):
        if link := link_between(out, out / name):
            message = "this path is a link, so a build would change files somewhere else"
            hint = "Remove the link, or choose another output folder."
            problems.append(error("output.folder", message, link, hint=hint))
        else:
            content = file.read()
            entries[name] = _ManifestEntry(skill, digest(content), sources=sources.get(file.source))
            changes += _change_in_out_folder(out / name, content, file.mode, old_entries.get(name))
    for name, entry in old_entries.items():
        if name not in entries and not link_between(out, out / name):
            for removal in _change_to(out / name, None, None, entry.matches):
                changes.append(removal)
                if removal.is_hand_edited and not force:
                    entries[name] = entry
    before, after = _bookkeeping(out, changes, old_entries, entries)
    is_personal = any(each.holds_personal_text for r in renderings for each in r.summaries)
    shared = _files_that_git_shares(out, [out / name for name in entries]) if is_personal else []
    update = OutputUpdate(
        project.root, out, force, changes, before, after, unique(problems), shared
    )
    return replace(update, labels={out / n: e.skill for n, e in (old_entries | entries).items()})


def plan_in_place(rendering: Rendering, is_whole: bool, force: bool) -> OutputUpdate:
    """Plan to write each skill beside its template. For a whole project, also remove orphans."""
    project = rendering.project
    changes: list[Change] = []
    unfinished: list[Change] = []
    personal: list[Path] = []
    records: list[Change] = []
    labels: dict[Path, str] = {}
    wanted = {skill.folder / file.path for skill in rendering.skills for file in skill.files}
    for skill in rendering.skills:
        # Beside a template any build's stamp is ours, even if the folder or project was renamed.
        built, files = BuiltInPlace(skill.folder), _generated_files(skill, project)
        # Checksums must travel with their files, and personal text must leave none.
        is_personal = bool(skill.merged and skill.merged.is_personal)
        is_shared = not (is_personal or built.is_ignored_by_git(project.root))
        changes += _changes_in_place(skill, project, files, built, is_shared)
        contents = {name: file.read() for name, file in files.items() if is_shared}
        records += built.record_changes(contents, _sources_of(skill, project))
        labels |= {skill.folder / name: skill.label for name in (*built.names, *files)}
        gone = [name for name in built.names if skill.folder / name not in wanted]
        unfinished += _unfinished_removals(skill.folder, gone)
        if is_personal:
            personal += (skill.folder / file.path for file in skill.files if file.is_generated)
    for source in project.skills:
        if is_whole and not source.is_template:
            has_template = reader.exists(source.folder / SKILL_TEMPLATE)
            owner = BUILD_OWNER_PREFIX if has_template else _stamp_owner(project, source.folder)
            if (built := BuiltInPlace(source.folder, owner)).stamp:
                changes += _removals_in_place(built, kept=())
                records += built.record_changes({})
                labels |= {source.folder / name: source.folder.name for name in built.names}
    folder = project.source if len(project.sources) == 1 else project.root
    update = OutputUpdate(
        project.root, folder, force, changes, unfinished, records, is_in_place=True
    )
    return replace(update, shared_personal_files=paths_git_would_share(personal), labels=labels)


def sources_changed_since_build(folder: Path, project: Project) -> list[Path]:
    """Return the sources that have changed since a build wrote the skill in this folder."""
    record = BuiltInPlace(folder).sources
    if folder.parent == project.out:
        entry = _read_manifest(project.out).get(f"{folder.name}/{SKILL_FILE}")
        record = str(entry and entry.sources)
    return changed_sources(record, project.bounds)


def _sources_of(skill: BuiltSkill, project: Project) -> str | None:
    """Return the record of the skill's sources, if an install may be unable to render the skill."""
    has_code = project.settings.commands or project.hatch.runs_code
    if not (project.kits or (has_code and any(each.uses_inputs for each in skill.renderings))):
        return None
    paths = [*(each.path for each in skill.renderings), *skill.partials]
    paths += (each.path for each in skill.overlays if each.layer is Layer.WORKSPACE)
    return sources_record(filterfalse(project.packaged_kit_of, paths), project.root)


def manifest_lists_exactly(out: Path, skills: Collection[str], digests: Mapping[str, str]) -> bool:
    """Return whether the manifest has just these files and digests for these skills."""
    entries = _read_manifest(out).items()
    return digests == {n: e.sha256 for n, e in entries if e.skill in skills and not e.unfinished}


def shared_file_error(path: Path) -> Diagnostic:
    """Return the error for an output that was asked to hold personal text, and that git shares."""
    message = "this file would contain personal text, but git does not ignore it"
    hint = "Untrack the file and add it to .gitignore, or build without personal overlays."
    return error("publish.personal", message, path, hint=hint)


def ignore_rule(name: str) -> bytes:
    """Return the line of a `.gitignore` that ignores just this path."""
    return b"/" + os.fsencode(re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)) + b"\n"


def _wanted_files(renderings: Sequence[Rendering]) -> Iterator[tuple[str, str, OutputFile]]:
    """Yield the path in the output folder, the skill's label and the file, for each output."""
    for rendering in renderings:
        prefix = f"{rendering.host}/" if len(renderings) > 1 else ""
        for name, (skill, file) in rendering.outputs().items():
            # At the top of the output, these two names are our own.
            if prefix + name not in (".gitignore", OUTPUT_MANIFEST):
                yield prefix + name, skill, file


def _require_apart_from_sources(project: Project) -> None:
    holds_source = any(real_path(s).is_relative_to(real_path(project.out)) for s in project.sources)
    if reader.exists(project.out) and not reader.is_dir(project.out):
        message, hint = "the output folder is a file", "Name another folder."
    elif holds_source or _would_hide_sources(project):
        message = "the output folder contains the skills' source files"
        hint = "Choose another folder, or use 'build --in-place' to write beside the templates."
    else:
        return
    raise SkillOverlayError(error("output.folder", message, project.out, hint=hint))


def _would_hide_sources(project: Project) -> bool:
    """Return whether a first build would hide skills, since the search skips an output folder."""
    out = real_path(project.out)
    if reader.exists(out / OUTPUT_MANIFEST) or not reader.names_in(out):
        return False
    selection = project.selection._replace(out=None)
    if any(skill.is_template for skill in find_skills([out], selection).skills):
        return True
    # Below the root, plain skills may as well be our output that has lost its manifest.
    may_be_output = project.root in project.sources
    for skill in find_skills(project.sources, selection).skills:
        folder = real_path(skill.folder)
        if skill.folder != project.root and out.is_relative_to(folder):
            return True
        if not may_be_output and folder.is_relative_to(out):
            return True
    return False


def _change_in_out_folder(
    path: Path, content: bytes, mode: int, entry: _ManifestEntry | None
) -> Iterator[Change]:
    """Yield the change, if any, that gives a file of the output folder this content.

    Built into an agent's folder, a skill gets your layers from `apply`, which is no hand edit. They
    stay until the build has something new, and to `apply` that is an upgrade like any other.
    """
    for change in _change_to(path, content, mode, entry.matches if entry else lambda _: False):
        if not (entry and change.is_hand_edited and _was_written_by_apply(change.old)):
            yield change
        elif entry.sha256 != digest(content):
            yield replace(change, is_hand_edited=False)


def _was_written_by_apply(content: bytes | None) -> bool:
    text, stamp = split_stamp(searchable(content), APPLY_OWNER_PREFIX)
    return stamp is not None and stamp.output == text_digest(text)


def _bookkeeping(
    out: Path,
    changes: Sequence[Change],
    old_entries: Mapping[str, _ManifestEntry],
    entries: Mapping[str, _ManifestEntry],
) -> tuple[list[Change], list[Change]]:
    """Return the changes to `.gitignore` and the manifest that go before and after `changes`."""
    before, after = _unfinished_removals(out, old_entries.keys() - entries.keys()), list[Change]()
    if _owns_gitignore(out):
        rules = _ignore_rules(out, entries, old_entries) if entries else None
        (before if entries else after).extend(
            _change_to(out / ".gitignore", rules, None, lambda _: True)
        )
    manifest = reader.bytes_or_none(out / OUTPUT_MANIFEST)
    # The manifest first names both the old and the new contents. After a kill, the next build then
    # knows each file for ours, even if its source has changed.
    coming = {}
    for name in (each.path.relative_to(out).as_posix() for each in changes if each.new is not None):
        old = old_entries.get(name, entries[name]._replace(sha256=""))
        coming[name] = old._replace(unfinished=sorted({*old.unfinished, entries[name].sha256}))
    if coming:
        manifest = _manifest_as_json({**old_entries, **coming})
        before.append(Change.to(out / OUTPUT_MANIFEST, manifest))
    final_manifest = _manifest_as_json(entries) if entries else None
    if final_manifest != manifest:
        after.append(Change(out / OUTPUT_MANIFEST, manifest, final_manifest))
    return before, after


def _read_manifest(out: Path) -> dict[str, _ManifestEntry]:
    """Return the entries by path. A damaged manifest reads as empty: then no file is ours."""

    def entries(document: Any) -> dict[str, _ManifestEntry]:
        files = document["files"].items()
        return {name: _ManifestEntry(**entry) for name, entry in files if stays_inside(name)}

    path = out / OUTPUT_MANIFEST
    return parse_stored(bytes_or_empty(path), path, _MANIFEST_VERSION, entries) or {}


def _manifest_as_json(entries: Mapping[str, _ManifestEntry]) -> bytes:
    files = {
        name: {key: value for key, value in entry._asdict().items() if value not in ((), None)}
        for name, entry in sorted(entries.items())
    }
    return json.dumps({"version": _MANIFEST_VERSION, "files": files}, indent=1).encode() + b"\n"


def _owns_gitignore(out: Path) -> bool:
    path = out / ".gitignore"
    return not reader.exists(path) or read_bytes(path).startswith(_IGNORE_HEADER)


def _ignore_rules(out: Path, names: Collection[str], old_names: Collection[str]) -> bytes:
    """Return a `.gitignore` for the whole folder if it is ours alone, else for just our files."""
    ours = {".gitignore", OUTPUT_MANIFEST, *names}
    # People add overlays and skills to an agent's folder later, and git must see those.
    if not any(map(out.match, PROJECT_FOLDERS)):
        known = {out / name for name in with_folders([*ours, *old_names])}
        others = (path for path in reader.everything_below(out) if path not in known)
        if all(path.name.endswith(TEMPORARY_SUFFIX) or reader.is_dir(path) for path in others):
            return _IGNORE_HEADER + b"*\n"
    return _IGNORE_HEADER + b"".join(map(ignore_rule, sorted(ours)))


def _files_that_git_shares(out: Path, files: Sequence[Path]) -> list[Path]:
    """Return the output files that git tracks, or would add in spite of our `.gitignore`."""
    if git_root(real_path(out)) is None:
        return []
    if not _owns_gitignore(out):
        return paths_git_would_share(files)
    return list(filter(is_tracked, files)) if tracks_files_in(out) else []


def _generated_files(skill: BuiltSkill, project: Project) -> dict[str, OutputFile]:
    """Return the files that a build writes beside the template. An inner skill writes its own."""
    inner = {s.folder for s in project.skills if s.is_template and skill.folder in s.folder.parents}
    return {
        file.path: file
        for file in skill.files
        if file.layer or (file.is_generated and inner.isdisjoint(file.source.parents))
    }


def _changes_in_place(
    skill: BuiltSkill,
    project: Project,
    files: Mapping[str, OutputFile],
    built: BuiltInPlace,
    is_shared: bool,
) -> Iterator[Change]:
    """Yield the changes that update the generated files beside a skill's template."""
    digests = {name: text_digest(searchable(file.read())) for name, file in files.items()}
    base, output = text_digest(skill.base.text or ""), digests.pop(SKILL_FILE)
    owner = _stamp_owner(project, skill.folder)
    stamp = Stamp(owner) if is_shared else Stamp(owner, base, output, digests)

    def is_ours(name: str, content: bytes) -> bool:
        # Nothing is lost with a file that the template gives again, as after `new --from`.
        text = split_stamp(searchable(content), BUILD_OWNER_PREFIX)[0]
        is_given_again = name == SKILL_FILE and text_digest(text) in (base, output)
        return is_given_again or built.wrote(name, content)

    for name, file in files.items():
        content = add_stamp(skill.text, stamp).encode() if name == SKILL_FILE else file.read()
        changes = _change_to(skill.folder / name, content, file.mode, partial(is_ours, name))
        yield from filterfalse(_changes_only_line_ends, changes)
    yield from _removals_in_place(built, kept=files)


def _removals_in_place(built: BuiltInPlace, kept: Collection[str]) -> Iterator[Change]:
    """Yield a removal for each file that an earlier build wrote to the folder, unless `kept`."""
    for name in built.names:
        if name not in kept:
            yield from _change_to(built.folder / name, None, None, partial(built.wrote, name))


def _stamp_owner(project: Project, folder: Path) -> str:
    """Return an id that is the same in every clone, and differs for a copy in another project."""
    place = Path(os.path.relpath(folder, project.root)).as_posix()
    return BUILD_OWNER_PREFIX + text_digest(f"{project.name}:{place}")[:8]


def _changes_only_stamp_form(change: Change) -> bool:
    """Return whether the change only moves a stamp's digests into checksums, or back."""
    old, old_stamp = split_stamp(searchable(change.old), BUILD_OWNER_PREFIX)
    new, new_stamp = split_stamp(searchable(change.new), BUILD_OWNER_PREFIX)
    is_other_form = old_stamp and new_stamp and bool(old_stamp.output) != bool(new_stamp.output)
    return bool(is_other_form) and to_lf(old) == to_lf(new)


def _changes_only_line_ends(change: Change) -> bool:
    # Git may check a file out with other line ends than its template has.
    old, new = searchable(change.old), searchable(change.new)
    return change.state == "stale" and old != new and to_lf(old) == to_lf(new)


def _change_to(
    path: Path, new: bytes | None, mode: int | None, is_ours: _IsOurs
) -> Iterator[Change]:
    """Yield the change, if any, that makes the file hold `new`, or removes it for `None`."""
    old = reader.bytes_or_none(path)
    if old is None:
        if new is not None:
            yield Change(path, None, new, mode)
    elif old != new and not (path.suffix == ".md" and _is_only_formatted(old, new, is_ours)):
        yield Change(path, old, new, mode, is_hand_edited=not _is_ours_if_unformatted(old, is_ours))
    # Git keeps only the executable bit, so the others may differ from clone to clone.
    elif mode is not None and (reader.status(path).st_mode ^ mode) & 0o100 and os.name != "nt":
        yield Change(path, old, new, mode)


def _is_only_formatted(old: bytes, new: bytes | None, is_ours: _IsOurs) -> bool:
    """Return whether a build wrote `new`, and a formatter has since added empty lines."""
    if new is None or old.count(b"\n") <= new.count(b"\n"):
        return False
    # The extra empty lines may also be our own, from an earlier source.
    is_earlier_output = is_ours(old) and comments.PREFIX.encode() not in new
    texts = (each.decode(errors="replace") for each in (old, new))
    return not is_earlier_output and is_ours(new) and reads_the_same(*texts)


def _is_ours_if_unformatted(content: bytes, is_ours: _IsOurs) -> bool:
    """Return whether a build wrote the content, even if a formatter has changed it since."""
    if is_ours(content):
        return True
    text = content.decode(errors="surrogateescape")
    return bool(before_formatting(text, lambda t: is_ours(t.encode(errors="surrogateescape"))))


def _unfinished_removals(folder: Path, names: Iterable[str]) -> list[Change]:
    """Return the removal of each file that is gone. A killed run may have left its folder."""
    paths = (folder / name for name in names if not link_between(folder, folder / name))
    return [Change(path, None, None) for path in paths if not reader.lexists(path)]


def _hand_edit_diagnostic(change: Change) -> Diagnostic:
    if change.new is None:
        message = "the build no longer makes this file, but keeps it because you edited it"
        hint = "Delete the file, or build with --force to remove it and keep a backup."
        return warning("output.edited", message, change.path, hint=hint)
    pairs = zip_longest((change.old or b"").splitlines(), change.new.splitlines())
    line = next((number for number, (old, new) in enumerate(pairs, 1) if old != new), None)
    message = "this file has changes that the build did not make"
    hint = "Move your change to the template or an overlay, or add --force to overwrite."
    return error("output.edited", message, change.path, line, hint)


def _out_of_date_error(change: Change) -> Diagnostic:
    if change.state == "stale" and change.is_hand_edited:
        return _hand_edit_diagnostic(change)
    words = {
        "missing": "missing",
        "orphaned": "no longer part of the project",
        "stale": "out of date",
    }
    hint = "To update the built files, run the same command without --check."
    return error(
        "output.stale", f"this built file is {words[change.state]}", change.path, hint=hint
    )
