"""Suggest the setting that gets a failed build going."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hatch_skill_overlay.context.skill_files import EVERY_TEMPLATE, SkillSource, setting_line
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, note
from hatch_skill_overlay.disk.paths import pattern_for
from hatch_skill_overlay.document.comments import PLACEHOLDER, PREFIX
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import read_searchable
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.skills import BuiltSkill


def has_foreign_output(source: SkillSource) -> bool:
    """Return whether another tool seems to have made a `SKILL.md` from this template."""
    finished = read_searchable(source.folder / SKILL_FILE)
    if not (source.is_template and finished) or PREFIX in finished:
        return False
    return not PLACEHOLDER.search(read_searchable(source.file))


def suggest_settings(
    skills: Sequence[BuiltSkill], shared: Sequence[OutputFile], project: Project
) -> Iterator[Diagnostic]:
    """Yield a note on `copy` if templates may be another tool's, and on `exclude` for skills."""
    settings, root = project.settings, project.root
    unrendered = [skill.source for skill in skills if skill.base.diagnostics]
    foreign = [source.file for source in unrendered if has_foreign_output(source)]
    files = (*shared, *(file for skill in skills for file in skill.files))
    failed = [*foreign, *(f.source for f in files if f.rendered and f.rendered.diagnostics)]
    # A template inside another skill may be a skeleton that the outer skill fills in.
    folders = {skill.folder for skill in skills}
    failed += (s.file for s in unrendered if s.is_template and folders & set(s.folder.parents))
    if failed:
        patterns = [pattern_for(path, root) for path in failed]
        if len(foreign) * 2 >= sum(source.is_template for source in project.skills):
            patterns = list(EVERY_TEMPLATE)
        line = setting_line("copy", [*settings.copy, *patterns])
        message = "the templates that failed may be another tool's"
        yield note("template.foreign", message, hint=f"To take them as they are, set: {line}")
    broken = [pattern_for(s.folder, root) for s in skills if s.folder != root and _is_broken(s)]
    if 0 < len(broken) < len(project.skills):
        line = setting_line("exclude", [*settings.exclude, *broken])
        message = "the other skills can be built without those that have errors"
        yield note("source.excludable", message, hint=f"To leave these out, set: {line}")


def _is_broken(skill: BuiltSkill) -> bool:
    """Return whether a plain skill has an error in its own files, rather than in an overlay."""
    # The errors of a template, or of a skill that two plugins have, come with better advice.
    if skill.source.is_template or skill.source.has_namesake:
        return False
    own_files = {file.source for file in skill.files if not file.rendered} | {skill.source.file}
    return has_errors(each for each in skill.diagnostics if each.path in own_files)
