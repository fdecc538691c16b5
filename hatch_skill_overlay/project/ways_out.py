"""Name the setting that gets a failed build going."""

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
    """Whether another tool seems to have made a `SKILL.md` from this template."""
    finished = read_searchable(source.folder / SKILL_FILE)
    if not (source.is_template and finished) or PREFIX in finished:
        return False
    return not PLACEHOLDER.search(read_searchable(source.file))


def ways_out(
    skills: Sequence[BuiltSkill], shared: Sequence[OutputFile], project: Project
) -> Iterator[Diagnostic]:
    """Notes for failures that may be no fault: another tool's template, or a skill's skeleton."""
    settings, root = project.settings, project.root
    foreign = [s for s in skills if s.base.diagnostics and has_foreign_output(s.source)]
    assets = [
        file.source
        for file in (*shared, *(file for skill in skills for file in skill.files))
        if file.rendered and file.rendered.diagnostics
    ]
    folders = {skill.folder for skill in skills}
    inner = (s for s in skills if s.source.is_template and not folders.isdisjoint(s.folder.parents))
    failed = [*(s.source.file for s in foreign), *assets]
    failed += (skill.source.file for skill in inner if skill.base.diagnostics)
    if failed:
        templates = sum(source.is_template for source in project.skills)
        are_all_foreign = len(foreign) * 2 >= templates
        patterns = (
            EVERY_TEMPLATE if are_all_foreign else [pattern_for(path, root) for path in failed]
        )
        line = setting_line("copy", [*settings.copy, *patterns])
        message = "the templates that failed may be another tool's"
        yield note("template.foreign", message, hint=f"To take them as they are, set: {line}")
    broken = [
        pattern_for(skill.folder, root)
        for skill in skills
        if not skill.source.is_template and skill.folder != root and _is_at_fault(skill)
    ]
    if 0 < len(broken) < len(project.skills):
        line = setting_line("exclude", [*settings.exclude, *broken])
        message = "the other skills can be built without those that have errors"
        yield note("source.excludable", message, hint=f"To leave these out, set: {line}")


def _is_at_fault(skill: BuiltSkill) -> bool:
    """Whether the skill has an error that is best settled by excluding it.

    Its overlay is not the skill's fault, and a template or a namesake has a better way out.
    """
    own = {file.source for file in skill.files if not file.rendered} | {skill.source.file}
    is_solved = skill.source.has_namesake
    found = (each for each in skill.diagnostics if each.path in own)
    return has_errors(each for each in found if not (is_solved and each.id == "name.duplicate"))
