"""Have the last word on the files that Hatch puts in an archive.

Hatch lets a hook add files, but not withhold any: `artifacts` and `force-include` beat every
exclusion, and `sources` rewrites the paths that a hook adds. So the list itself is revised, on
its way from the builder to the archive.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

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
