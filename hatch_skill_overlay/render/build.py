"""One run of `build`: the plans for its hosts, and what they change on disk."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.overlay.layers import Layers
from hatch_skill_overlay.render.in_place import plan_in_place
from hatch_skill_overlay.render.out_folder import plan_out_folder
from hatch_skill_overlay.render.plan import Audience, Plan, plan_skills, require_skills
from hatch_skill_overlay.render.project import Project
from hatch_skill_overlay.render.shipping import ignored_overlay_warnings
from hatch_skill_overlay.render.update import Update


@dataclass(frozen=True)
class Build:
    plans: tuple[Plan, ...]
    diagnostics: tuple[Diagnostic, ...]
    update: Update | None
    """`None` if a skill has an error: then nothing at all is written."""

    def notices(self) -> list[str]:
        return list(dict.fromkeys(line for plan in self.plans for line in plan.notices()))


def plan_build(
    project: Project,
    *,
    names: Collection[str] = (),
    hosts: Sequence[str] = (),
    layers: Layers | None = None,
    in_place: bool = False,
    force: bool = False,
) -> Build:
    audience, sources = Audience.PERSON, require_skills(project)
    whole = not names
    if in_place:
        audience = Audience.SHARED
        plain = {source.folder.name for source in sources if not source.is_template}
        sources = tuple(source for source in sources if source.is_template)
        if names and not (names := set(names) - plain):
            sources = ()
    plans = tuple(
        plan_skills(project, audience, host=host, names=names, layers=layers, sources=sources)
        for host in dict.fromkeys(hosts or [project.settings.host])
    )
    diagnostics = unique(each for plan in plans for each in plan.diagnostics)
    if any(plan.failed for plan in plans):
        return Build(plans, diagnostics, None)
    if not in_place:
        return Build(plans, diagnostics, plan_out_folder(project, plans, names=names, force=force))
    update = plan_in_place(plans[0], whole=whole, force=force)
    return Build(plans, (*diagnostics, *ignored_overlay_warnings(plans[0])), update)
