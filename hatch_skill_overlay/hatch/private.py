"""Recognise the files that may hold personal text, whatever setting selected them."""

import os
import stat
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.settings import PYPROJECT
from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import MANIFEST, ZIP_MARK, is_in_overlay
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.hatch.config import aborting_on_error, report_warnings
from hatch_skill_overlay.project.build import left_out_test
from hatch_skill_overlay.project.project import is_package_skills
from hatch_skill_overlay.project.rendering import Rendering

PRIVATE_CLASSIFIER = "Private :: Do Not Upload"

_PRIVATE_FOLDERS = (".claude", ".skill-overlay", *PROJECT_FOLDERS)


def without_private(root: Path, files: list[IncludedFile]) -> list[IncludedFile]:
    return [file for file in files if not is_private(root, Path(file.path))]


def is_private(root: Path, path: Path) -> bool:
    """Whether this is a raw overlay, a file of an agent, or the output of an earlier build."""
    folders = _folders_above(root, path)
    return (
        is_in_overlay(path)
        or is_in_overlay(real_path(path))
        or any(map(_is_agent_folder, folders))
        or any((folder / MANIFEST).is_file() for folder in folders)
        or is_personal_archive(path)
    )


def without_left_out(
    config: BuilderConfig, rendering: Rendering, files: list[IncludedFile]
) -> list[IncludedFile]:
    """The files without those that are left out of the skills.

    Those must not ship raw, unless another build hook asks for them.
    """
    is_left_out = left_out_test(rendering)

    def is_asked_for(file: IncludedFile) -> bool:
        return not file.relative_path or config.path_is_build_artifact(file.relative_path)

    return [file for file in files if not is_left_out(Path(file.path)) or is_asked_for(file)]


def screened_files(
    config: BuilderConfig, rendering: Rendering, files: list[IncludedFile], staging: Path
) -> tuple[list[IncludedFile], bool]:
    """The files that may ship, and whether they hold personal text even so.

    One that has to be cut gives way to a copy in `staging`.
    """
    assert rendering.screen
    root, readme = rendering.project.root, config.builder.metadata.core.readme_path
    # Hatch copies these into the metadata.
    verbatim = [root / PYPROJECT, *([root / readme] if readme else [])]
    found = rendering.screen.judge((Path(file.path) for file in files), verbatim=verbatim)
    with aborting_on_error(config):
        if has_errors(found.diagnostics):
            raise SkillOverlayError(*found.diagnostics)
    report_warnings(config, rendering.project, found.diagnostics)

    def shippable(file: IncludedFile) -> IncludedFile:
        if (content := found.cut.get(path := Path(file.path))) is None:
            return file
        copy = staging / digest(os.fsencode(path))
        copy.write_bytes(content)
        copy.chmod(path.stat().st_mode | stat.S_IWUSR)
        return IncludedFile(str(copy), file.relative_path, file.distribution_path)

    kept = [shippable(file) for file in files if Path(file.path) not in found.left_out]
    return kept, found.holds_personal_text


def is_personal_archive(path: Path) -> bool:
    """Whether this is a skill's zip of ours, or a wheel that is marked as private.

    It goes by content, since `hatch build LOCATION` may have left an archive anywhere.
    """
    if path.suffix == ".zip":
        return zip_comment(path).startswith(ZIP_MARK)
    return path.suffix == ".whl" and _has_private_classifier(path)


def zip_comment(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment
    except (OSError, zipfile.BadZipFile):
        return b""


def _is_agent_folder(folder: Path) -> bool:
    return any(map(folder.match, _PRIVATE_FOLDERS)) and not is_package_skills(folder)


def _has_private_classifier(wheel: Path) -> bool:
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
            lines = [line for name in names for line in archive.read(name).splitlines()]
    except (OSError, zipfile.BadZipFile):
        return False
    return f"Classifier: {PRIVATE_CLASSIFIER}".encode() in lines


def _folders_above(root: Path, path: Path) -> list[Path]:
    # The project's own place says nothing: it may well lie in `.claude/worktrees/`.
    return [folder for folder in path.parents if not root.is_relative_to(folder)]


# PART: Have the last word on the files that Hatch puts in an archive.
# PART:
# PART: Hatch lets a hook add files, but not withhold any: `artifacts` and `force-include` beat
# PART: every
# PART: exclusion, and `sources` rewrites the paths that a hook adds. So the list itself is
# PART: revised, on
# PART: its way from the builder to the archive.

Revision = Callable[[list[IncludedFile]], list[IncludedFile]]


@contextmanager
def revised(config: BuilderConfig, method: str, revision: Revision) -> Iterator[None]:
    """Pass what one of the builder's `recurse_*` methods finds through `revision`."""
    original = getattr(config.builder, method)
    setattr(config.builder, method, lambda *arguments: revision(list(original(*arguments))))
    try:
        yield
    finally:
        setattr(config.builder, method, original)


def with_files(selected: list[IncludedFile], added: dict[Path, Path]) -> list[IncludedFile]:
    """Add files, given as place in the archive and file to read. They replace what is there."""
    kept = [file for file in selected if Path(file.distribution_path) not in added]
    return kept + [
        IncludedFile(str(added[place]), "", str(place))
        for place in sorted(added, key=Path.as_posix)
    ]
