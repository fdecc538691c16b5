"""Keep personal text out of archives, whatever setting selected it, and private ones out of git."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.settings import PYPROJECT
from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.git import is_ignored, is_tracked
from hatch_skill_overlay.disk.reader import bytes_or_none, real_path
from hatch_skill_overlay.document.names import OUTPUT_MANIFEST, is_in_overlay
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.hatch.config import HatchBuild
from hatch_skill_overlay.project.build import unpublished_file_test
from hatch_skill_overlay.project.out_folder import ignore_rule, shared_file_error
from hatch_skill_overlay.project.project import is_package_skills
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.zips import is_personal_archive

_PRIVATE_FOLDERS = (".claude", ".skill-overlay", *PROJECT_FOLDERS)


def without_private(root: Path, files: list[IncludedFile]) -> list[IncludedFile]:
    """Return the files without raw overlays, agents' folders and the output of earlier builds."""
    # The project's own place says nothing: it may well lie in `.claude/worktrees/`.
    root_and_above = {root, *root.parents}

    @cache
    def is_private_folder(folder: Path) -> bool:
        if folder in root_and_above or folder == folder.parent:
            return False
        is_agents = any(map(folder.match, _PRIVATE_FOLDERS)) and not is_package_skills(folder)
        return is_agents or (folder / OUTPUT_MANIFEST).is_file() or is_private_folder(folder.parent)

    def is_private(path: Path) -> bool:
        if is_private_folder(path.parent) or is_personal_archive(path):
            return True
        return is_in_overlay(path) or is_in_overlay(real_path(path))

    return [file for file in files if not is_private(Path(file.path))]


def without_left_out(
    config: BuilderConfig, rendering: Rendering, files: list[IncludedFile]
) -> list[IncludedFile]:
    """Return the files without those that the skills leave out, unless another hook added them."""
    is_left_out = unpublished_file_test(rendering)

    def is_from_hook(file: IncludedFile) -> bool:
        return not file.relative_path or config.path_is_build_artifact(file.relative_path)

    return [file for file in files if not is_left_out(Path(file.path)) or is_from_hook(file)]


def screened_files(
    hatch: HatchBuild, rendering: Rendering, files: list[IncludedFile], staging: Path
) -> tuple[list[IncludedFile], bool]:
    """Return the files that may ship, and whether they hold personal text even so.

    A file that has personal blocks is replaced by a copy without them in `staging`.
    """
    assert rendering.screen
    root, readme = rendering.project.root, hatch.config.builder.metadata.core.readme_path
    # Hatch copies these into the metadata.
    verbatim = [root / PYPROJECT, *([root / readme] if readme else [])]
    with hatch.aborting_on_error():
        result = rendering.screen.judge((Path(file.path) for file in files), verbatim=verbatim)
        if has_errors(result.diagnostics):
            raise SkillOverlayError(*result.diagnostics)
    hatch.report(result.diagnostics)
    kept = []
    for file in files:
        path = Path(file.path)
        if path in result.left_out:
            continue
        if path in result.cut:
            copy = stage(staging / digest(os.fsencode(path)), result.cut[path], path.stat().st_mode)
            file = IncludedFile(str(copy), file.relative_path, file.distribution_path)
        kept.append(file)
    return kept, result.holds_personal_text


def stage(path: Path, content: bytes, mode: int) -> Path:
    """Write a temporary file and return its path. Hatch reads all that it archives from disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(mode | stat.S_IWUSR)
    return path


def require_untracked(archives: Iterable[Path]) -> None:
    """Raise if git tracks any of these archives, which are to hold personal text."""
    if tracked := list(filter(is_tracked, archives)):
        raise SkillOverlayError(*map(shared_file_error, tracked))


def make_git_ignore(archives: Iterable[Path]) -> None:
    """Add private archives of one folder to its `.gitignore`. Raise if git tracks one."""
    if paths := [path for path in archives if not is_ignored(path, path.parent)]:
        require_untracked(paths)
        file = paths[0].with_name(".gitignore")
        old = bytes_or_none(file) or b"# These archives hold personal text.\n/.gitignore"
        rules = b"".join(ignore_rule(path.name) for path in paths)
        commit(Plan.of([Change.to(file, old.removesuffix(b"\n") + b"\n" + rules)]))
