"""Tell which of a project's skills a name means."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.document.names import unknown_skill
from hatch_skill_overlay.sources.project.skills import name_of
from hatch_skill_overlay.sources.template.renderer import Renderer


def skills_called(
    name: str, sources: Sequence[SkillSource], renderer: Renderer
) -> list[SkillSource]:
    """The skills that go by the name. With none, one among another's files counts."""
    for group in (sources, renderer.project.found.nested):
        if named := [each for each in group if name in each.answers_to(name_of(each, renderer))]:
            return named
    return []


def skills_named(
    names: Collection[str], sources: Sequence[SkillSource], renderer: Renderer
) -> list[SkillSource]:
    """The skills that go by any of these names, in their own order. Raises for an unknown name."""
    by_name = {name: skills_called(name, sources, renderer) for name in names}
    if unknown := [name for name, named in by_name.items() if not named]:
        known = {source.label(name_of(source, renderer)) for source in sources}
        raise SkillOverlayError(*(unknown_skill(name, known) for name in unknown))
    named = {source for each in by_name.values() for source in each}
    return [source for source in (*sources, *renderer.project.found.nested) if source in named]
