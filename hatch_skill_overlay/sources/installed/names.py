"""Tell which installed skill a name means, and which skills hide each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import unknown_skill
from hatch_skill_overlay.sources.installed.discover import bare_name


def matching(name: str, skills: Sequence[InstalledSkill]) -> list[InstalledSkill]:
    """The skills that go by a name, a qualified name or part of one, or the path of a folder."""
    *qualifiers, last = name.split("/")
    if qualifiers and (exact := [skill for skill in skills if skill.qualified_name == name]):
        return exact[:1] if len({skill.workspace for skill in exact}) == len(exact) else exact
    named = [
        skill
        for skill in skills
        if last in (skill.name, bare_name(skill), *skill.overlay_names)
        and set(qualifiers) <= {*skill.qualified_name.split("/")[:2], *skill.hosts}
    ]
    if named or Path(name).name == name:
        return named or [skill for skill in skills if skill.own_name == name]
    path = real_path(absolute_path(name))
    return [skill for skill in skills if path in (real_path(skill.folder), real_path(skill.file))]


def resolve(name: str, skills: Sequence[InstalledSkill]) -> InstalledSkill:
    found = matching(name, skills)
    if not found:
        raise SkillOverlayError(unknown_skill(name, {skill.name for skill in skills}))
    if len(found) > 1:
        names = [skill.qualified_name for skill in found]
        choices = names if len(set(names)) == len(names) else [str(s.folder) for s in found]
        hint = f"Name one of them: {', '.join(choices)}"
        raise SkillOverlayError(
            error("skill.ambiguous", f"{len(found)} skills go by '{name}'", hint=hint)
        )
    return found[0]


def hidden_skills(skills: Sequence[InstalledSkill]) -> Iterator[tuple[InstalledSkill, Diagnostic]]:
    """Each skill that an agent may not load, because another has its name."""
    first: dict[tuple[str, str], InstalledSkill] = {}
    for skill in sorted(skills, key=lambda skill: skill.workspace is not None):
        names = {skill.name} if ":" in skill.name else {skill.name, skill.own_name or skill.name}
        keys = [(host, name) for host in skill.hosts for name in sorted(names)]
        if other := next((first[key] for key in keys if key in first), None):
            message = f"{other.qualified_name} has the same name, and hides this skill"
            hint = "Remove or rename one. To adapt a skill in one workspace, use an overlay alone."
            yield skill, warning("installed.hidden", message, skill.file, hint=hint)
        for key in keys:
            first.setdefault(key, skill)
