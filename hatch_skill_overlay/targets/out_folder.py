"""Keep an output folder equal to the rendered skills, touching only what we wrote there."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.audience import ignore_rule
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.search.finder import find_skills
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root, is_tracked, shared_paths, tracks_files_in
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, link_between
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.names import MANIFEST
from hatch_skill_overlay.document.stamp import APPLIED, split_stamp
from hatch_skill_overlay.document.text import decode, digest, text_digest
from hatch_skill_overlay.records.manifest import ManifestEntry, manifest_data, read_manifest
from hatch_skill_overlay.sources.project.outputs import OutputFile
from hatch_skill_overlay.sources.project.rendering import Rendering
from hatch_skill_overlay.targets.update import Update, compare, unfinished_removals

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
    text, stamp = split_stamp(decode(content or b"", errors="replace"), APPLIED)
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
