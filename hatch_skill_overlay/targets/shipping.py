"""What to say before skills go to other people."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.context.search.contents import is_secret
from hatch_skill_overlay.context.search.finder import find_skills
from hatch_skill_overlay.context.search.selection import Selection
from hatch_skill_overlay.diagnostics import Diagnostic, note, short_path, some_of
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document.upload import check_upload
from hatch_skill_overlay.sources.project.outputs import at_source_lines
from hatch_skill_overlay.sources.project.rendering import Rendering


def shipping_remarks(rendering: Rendering) -> list[Diagnostic]:
    """Say which text goes into the finished skills although its file looks private."""
    partials = [path for skill in rendering.skills for path in skill.partials]
    return list(rendering.project.settings.without_ignored(needed_notes(rendering, partials)))


def upload_warnings(rendering: Rendering) -> Iterator[Diagnostic]:
    for skill in rendering.skills:
        sizes = {file.path: file.size for file in skill.files}
        yield from at_source_lines(check_upload(skill.frontmatter, sizes), skill.base)


def needed_notes(rendering: Rendering, carried: Iterable[Path]) -> Iterator[Diagnostic]:
    """Name the files that go in although Hatch or git would leave them out."""
    root, publication = rendering.project.root, rendering.publication
    if publication and (needed := set(filter(publication.would_leave_out, carried))):
        names = some_of([short_path(path, root) for path in needed])
        message = f"Hatch excludes or git ignores these, but the build needs them: {names}"
        yield note("publish.needed", message, hint="Their text is published with the skills.")


def left_out_test(rendering: Rendering) -> Callable[[Path], bool]:
    """A test for files among the skills that must not be published raw, by Hatch or by MkDocs."""
    project, publication, taken = rendering.project, rendering.publication, set(rendering.inputs)
    excluded = find_skills(project.found.excluded, Selection(project.root)).skills
    skills = {skill.folder for skill in (*project.skills, *excluded)} - {project.root}
    unbuilt = skills - {skill.folder for skill in rendering.skills}
    listed = {*(path for skill in rendering.skills for path in skill.folders), *project.sources}
    listed.update(rendering.tree.listed if rendering.tree else ())

    def is_left_out(path: Path) -> bool:
        in_skill = not skills.isdisjoint(path.parents)
        if path in taken or not (in_skill or path.parent in listed):
            return False
        if is_secret(path.name) or (publication and publication.withholds(path)):
            return True
        # A folder with code holds more than a skill.
        is_code = path.suffix == ".py" and reader.exists(path.with_name("__init__.py"))
        is_unwanted = project.selection.excludes(path) or not unbuilt.isdisjoint(path.parents)
        return in_skill and is_unwanted and not is_code

    return is_left_out
