"""One run of `build`: what it finds about each skill, and what it changes on disk."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.disk.cache import Files
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.sources.project.rendering import (
    Audience,
    Placement,
    Rendering,
    Summary,
    choose_layers,
    render_project,
    require_skills,
)
from hatch_skill_overlay.targets import reuse
from hatch_skill_overlay.targets.out_folder import plan_out_folder
from hatch_skill_overlay.targets.update import Update


@dataclass(frozen=True)
class Build:
    summaries: tuple[Summary, ...]
    """One for each skill and host."""
    diagnostics: tuple[Diagnostic, ...]
    update: Update | None
    """`None` if a skill has an error: then nothing at all is written."""
    plans: tuple[Rendering, ...] = ()
    """Of the skills that were worked out in this run."""
    inputs: Collection[str] | None = None
    """Every path that the skills stand on, if all of them are remembered."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(summary.name for summary in self.summaries))

    def notices(self) -> list[str]:
        return list(dict.fromkeys(line for each in self.summaries for line in each.notices))


def plan_build(
    project: Project,
    *,
    names: Collection[str] = (),
    hosts: Sequence[str] = (),
    layers: LayerChoice | None = None,
    force: bool = False,
) -> Build:
    plans = tuple(
        render_project(project, Audience.PERSON, host=host, names=names, layers=layers)
        for host in dict.fromkeys(hosts or [project.settings.host])
    )
    build = _from_plans(plans)
    if any(plan.failed for plan in plans):
        return build
    built = set(build.names)
    left_alone = (lambda skill: skill not in built) if names else None
    return replace(
        build, update=plan_out_folder(project, plans, left_alone=left_alone, force=force)
    )


def plan_build_in_place(
    project: Project,
    *,
    names: Collection[str] = (),
    hosts: Sequence[str] = (),
    layers: LayerChoice | None = None,
    force: bool = False,
) -> Build:
    from hatch_skill_overlay.targets.in_place import plan_in_place
    from hatch_skill_overlay.targets.shipping import shipping_remarks

    templates = [source for source in require_skills(project) if source.is_template]
    plain = {
        name
        for source in project.skills
        if not source.is_template
        for name in source.answers_to(source.folder.name)
    }
    plain -= {source.folder.name for source in templates}
    wanted = set(names) - plain
    plan = render_project(
        project,
        Audience.SHARED,
        host=next(iter(hosts), None),
        names=wanted,
        layers=layers,
        sources=templates if wanted or not names else (),
        form=Placement.IN_PLACE,
    )
    build = _from_plans((plan,))
    if plan.failed:
        return build
    remarks = () if names else project.remarks
    diagnostics = unique([*build.diagnostics, *shipping_remarks(plan), *remarks])
    update = plan_in_place(plan, whole=not names, force=force)
    return replace(build, diagnostics=diagnostics, update=update)


def plan_rebuild(
    project: Project,
    files: Files,
    *,
    host: str | None = None,
    layers: LayerChoice | None = None,
    force: bool = False,
) -> Build:
    """What `plan_build` gives for the whole project, without working out unchanged skills again."""
    sources, host = require_skills(project), host or project.settings.host
    if project.settings.layout == "source":
        return plan_build(project, hosts=[host], layers=layers, force=force)
    layers = choose_layers(project, Audience.PERSON, layers)
    key = reuse.key_for(project, host, layers)
    is_in_sight = not project.found.failures
    kept = reuse.still_good(key, project, files) if is_in_sight else {}
    changed = [source for source in sources if source not in kept]
    plan = render_project(
        project,
        Audience.PERSON,
        host=host,
        layers=layers,
        sources=changed,
        render=partial(reuse.recall_base, key, files),
    )
    fresh = {skill.source: plan.summary_of(skill) for skill in plan.skills}
    summaries = tuple(fresh.get(source) or kept[source].summary for source in sources)
    if kept and _has_namesakes(summaries):
        return plan_build(project, hosts=[host], layers=layers, force=force)
    diagnostics = unique(
        [*(d for each in summaries for d in each.diagnostics), *project.remarks, *plan.remarks]
    )
    if plan.failed:
        return Build(summaries, diagnostics, None, (plan,))
    update = plan_out_folder(
        project,
        [plan],
        left_alone={each.summary.name for each in kept.values()}.__contains__,
        holds_personal_text=any(each.holds_personal_text for each in summaries),
        force=force,
    )
    # What is said of namesakes would outlive the other one.
    if not _has_namesakes(summaries) and (new := dict(reuse.newly_kept(plan, files))):
        kept |= new
        reuse.keep(key, kept, plan, files)
    is_known = len(kept) == len(sources) and is_in_sight
    inputs = {path for each in kept.values() for path in each.states} if is_known else None
    return Build(summaries, diagnostics, update, (plan,), inputs)


def _from_plans(plans: tuple[Rendering, ...]) -> Build:
    summaries = tuple(plan.summary_of(skill) for plan in plans for skill in plan.skills)
    return Build(summaries, unique(d for plan in plans for d in plan.diagnostics), None, plans)


def _has_namesakes(summaries: Sequence[Summary]) -> bool:
    folders = {summary.name.rpartition(":")[2].casefold() for summary in summaries}
    return min(len(folders), len({summary.own_name for summary in summaries})) < len(summaries)
