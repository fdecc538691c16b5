"""What a wheel holds: finished skills, in the place of what they were made from."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.plugin.interface import IncludedFile
from hatchling.builders.wheel import WheelBuilderConfig

from hatch_skill_overlay.hatch.private import (
    PRIVATE_CLASSIFIER,
    is_personal_archive,
    screened_files,
    without_left_out,
    without_private,
)
from hatch_skill_overlay.hatch.selection import Revision, revised, with_files
from hatch_skill_overlay.hatch.wheel_layout import layout_of, raw_material, wheel_places
from hatch_skill_overlay.sources.project.outputs import OutputFile
from hatch_skill_overlay.sources.project.rendering import Rendering


@contextmanager
def skills_in_wheel(
    config: WheelBuilderConfig, rendering: Rendering, *, editable: bool
) -> Iterator[None]:
    root = rendering.project.root
    # Otherwise Hatch refuses a project that has skills and no Python code.
    config.bypass_selection = True
    with TemporaryDirectory(prefix="skill-overlay-") as folder:
        staging = Path(folder)

        def screened(files: list[IncludedFile]) -> list[IncludedFile]:
            kept, holds_personal_text = screened_files(config, rendering, files, staging)
            if holds_personal_text:
                _mark_as_private(config)
            return kept

        def revise(selected: list[IncludedFile]) -> list[IncludedFile]:
            selected = without_private(root, selected)
            layout = layout_of(config, selected)
            raw = raw_material(layout, rendering)
            others = without_left_out(
                config, rendering, [f for f in selected if Path(f.path) not in raw]
            )
            finished = {
                place: _staged(file, staging / "finished" / place)
                for place, file in wheel_places(layout, rendering).items()
                if not is_personal_archive(file.source)
            }
            return with_files(screened(others), finished)

        if editable:
            revision = revised(
                config, "recurse_forced_files", partial(_editable_copies, config, revise)
            )
        else:
            revision = revised(config, "recurse_included_files", revise)
        # `shared-data` and its kin reach the archive by a route of their own.
        shared = revised(
            config, "recurse_explicit_files", lambda files: screened(without_private(root, files))
        )
        with revision, shared, _marked_if_personal(config, rendering):
            yield


def _editable_copies(
    config: WheelBuilderConfig, revise: Revision, forced: list[IncludedFile]
) -> list[IncludedFile]:
    """The part of a standard wheel that an editable one cannot leave in the tree."""
    live = list(config.builder.recurse_selected_project_files())
    # A copied `__init__.py` would be imported in the place of the package in the tree.
    inits = {file.distribution_path for file in live if Path(file.path).name == "__init__.py"}
    copies = set(revise(live + forced)).difference(live)
    return sorted(
        (file for file in copies if file.distribution_path not in inits),
        key=lambda file: file.distribution_path,
    )


def _staged(file: OutputFile, path: Path) -> Path:
    """Write a file outside the project, since Hatch reads what it archives from disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(file.read())
    path.chmod(file.mode | stat.S_IWUSR)
    return path


@contextmanager
def _marked_if_personal(config: WheelBuilderConfig, rendering: Rendering) -> Iterator[None]:
    classifiers = config.builder.metadata.core.classifiers
    original = classifiers.copy()
    if rendering.holds_personal_text:
        _mark_as_private(config)
    try:
        yield
    finally:
        # An sdist that the same process builds next reads the same list.
        classifiers[:] = original


def _mark_as_private(config: WheelBuilderConfig) -> None:
    classifiers = config.builder.metadata.core.classifiers
    if PRIVATE_CLASSIFIER not in classifiers:
        classifiers.append(PRIVATE_CLASSIFIER)
