"""Find the skills in a source folder, and the files that belong to each."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.agents import PROJECT_FOLDERS
from hatch_skill_overlay.files import TEMPORARY_SUFFIX, real_path
from hatch_skill_overlay.overlay.find import is_overlay_name
from hatch_skill_overlay.render.settings import PYPROJECT, SETTINGS_FILE

SKILL_FILE = "SKILL.md"
TEMPLATE_SUFFIX = ".tmpl"
SKILL_TEMPLATE = SKILL_FILE + TEMPLATE_SUFFIX
MANIFEST = ".skill-overlay.json"
"""Lists what we wrote to an output folder, and so marks that folder as no source."""

_OUTPUT_FOLDERS = frozenset({"dist", "site", "out"})
_LITTER = frozenset(
    {
        *(folder.partition("/")[0] for folder in PROJECT_FOLDERS),
        *(".git", ".hg", ".svn", ".idea", ".vscode", ".skill-overlay", ".env", ".env.local"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
        *("node_modules", ".DS_Store", "Thumbs.db", "desktop.ini"),
    }
)
_LITTER_ENDINGS = (".pyc", ".pyo", ".swp", ".swo", "~", TEMPORARY_SUFFIX)
_PROJECT_FILES = frozenset(
    {PYPROJECT, SETTINGS_FILE, "hatch.toml", "mkdocs.yml", "uv.lock", "PKG-INFO", "build", "tests"}
)

_Entries = Mapping[str, "os.DirEntry[str]"]
OnError = Callable[[Path, OSError], object]
"""Is told of a folder that cannot be listed, or of a link that leads nowhere."""


@dataclass(frozen=True)
class SkillSource:
    """A skill's template, or its plain `SKILL.md`."""

    file: Path
    in_own_folder: bool = True
    """False directly in the source folder, where the frontmatter names the skill."""

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def is_template(self) -> bool:
        return is_template(self.file)


def is_template(path: Path) -> bool:
    return path.name.lower().endswith(TEMPLATE_SUFFIX)


def is_skill_file(name: str) -> bool:
    return name.lower() in (SKILL_FILE.lower(), SKILL_TEMPLATE.lower())


def find_skills(
    source: Path, out: Path | None, on_error: OnError | None = None
) -> Iterator[SkillSource]:
    """Every skill at any depth, in the order of their paths."""
    for folder, entries in _walk(source, out, on_error):
        if file := _skill_file(entries):
            yield SkillSource(folder / file, in_own_folder=folder != source)


def source_tree(source: Path, out: Path) -> Iterator[Path]:
    """Every folder that may come to hold a skill or a partial, and every link that may break."""
    for folder, entries in _walk(source, out):
        yield folder
        # One that is skipped today may turn into a source.
        yield from (
            folder / name
            for name, entry in entries.items()
            if _may_matter(name)
            and (entry.is_symlink() or _is_folder(entry))
            and folder / name != out
        )


def companion_folders(skill: SkillSource, out: Path) -> Iterator[Path]:
    """Every folder whose list of files decides the skill's."""
    pending = [skill.folder]
    while pending:
        yield (folder := pending.pop())
        entries = _entries(folder, None)
        if folder == skill.folder or not (
            _skill_file(entries) or _is_generated(folder, entries, out)
        ):
            inner = (folder / n for n, e in entries.items() if n not in _LITTER and _is_folder(e))
            pending += (path for path in inner if not (path.is_symlink() and _loops(path)))


def _may_matter(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER


def _walk(
    source: Path, out: Path | None, on_error: OnError | None = None
) -> Iterator[tuple[Path, _Entries]]:
    seen: set[Path] = set()
    pending = [source]
    while pending:
        folder = pending.pop()
        entries = _entries(folder, on_error)
        if folder != source and _is_no_source(folder, entries, out):
            continue
        yield folder, entries
        for name, entry in reversed(list(entries.items())):
            if not _may_matter(name):
                continue
            if _is_folder(entry):
                if not entry.is_symlink() or _is_new_link(folder / name, source, seen):
                    pending.append(folder / name)
            elif on_error and entry.is_symlink():
                try:
                    entry.stat()
                except OSError as problem:
                    on_error(folder / name, problem)


def companion_files(
    skill: SkillSource, root: Path, out: Path, on_error: OnError | None = None
) -> Iterator[Path]:
    """The skill's other files, without overlays, litter and the skills nested in it."""
    listed = _entries(skill.folder, on_error)
    entries = {name: entry for name, entry in listed.items() if not is_skill_file(name)}
    if skill.folder == root:
        entries = {
            name: entry
            for name, entry in entries.items()
            if not (name.startswith(".") or name in _PROJECT_FILES or name in _OUTPUT_FOLDERS)
        }
    yield from _files_in(skill.folder, entries, out, on_error)


def _files_in(
    folder: Path, entries: _Entries, out: Path, on_error: OnError | None
) -> Iterator[Path]:
    for name, entry in entries.items():
        path = folder / name
        if name in _LITTER or name.endswith(_LITTER_ENDINGS) or is_overlay_name(name):
            continue
        if not _is_folder(entry):
            # A template beats the file beside it. `.#name` is an Emacs lock.
            if name + TEMPLATE_SUFFIX not in entries and not name.startswith(".#"):
                yield path
        elif not (entry.is_symlink() and _loops(path)):
            inner = _entries(path, on_error)
            if not (_skill_file(inner) or _is_generated(path, inner, out)):
                yield from _files_in(path, inner, out, on_error)


def _entries(folder: Path, on_error: OnError | None) -> _Entries:
    try:
        with os.scandir(folder) as scan:
            return {entry.name: entry for entry in sorted(scan, key=lambda entry: entry.name)}
    except OSError as problem:
        if on_error:
            on_error(folder, problem)
        return {}


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that loops.
        return False


def _skill_file(entries: _Entries) -> str | None:
    """A template beats a plain file, and the right spelling beats any other."""
    names = [name for name in entries if is_skill_file(name) and not _is_folder(entries[name])]
    return min(names, key=lambda name: (-len(name), name), default=None)


def _is_generated(folder: Path, entries: _Entries, out: Path | None) -> bool:
    return folder == out or any(name in entries for name in (MANIFEST, "pyvenv.cfg", "conda-meta"))


def _is_no_source(folder: Path, entries: _Entries, out: Path | None) -> bool:
    # A skill may itself be called `site`.
    is_output = folder.name in _OUTPUT_FOLDERS and not _skill_file(entries)
    return is_output or _is_generated(folder, entries, out)


def _loops(link: Path) -> bool:
    target = real_path(link)
    return any(real_path(parent).is_relative_to(target) for parent in link.parents)


def _is_new_link(link: Path, source: Path, seen: set[Path]) -> bool:
    """Whether a linked folder leads to skills that the search does not reach anyway."""
    target = real_path(link)
    if target in seen or _loops(link):
        return False
    seen.add(target)
    real_source = real_path(source)
    return not target.is_relative_to(real_source) or any(
        part.startswith(".") for part in target.relative_to(real_source).parts
    )
