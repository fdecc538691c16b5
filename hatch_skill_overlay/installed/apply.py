"""`apply`: bring every installed skill, or the named ones, into line with its plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.installed.commit import apply_plan, plan_skill, trust
from hatch_skill_overlay.installed.decide import AS_RECORDED, Wish
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.prefixes import follow_prefixes
from hatch_skill_overlay.installed.sight import trusted_part
from hatch_skill_overlay.installed.survey import Survey, plan_skills
from hatch_skill_overlay.overlay.layers import Layer


def apply_skills(
    places: Places,
    names: Sequence[str] = (),
    wish: Wish = AS_RECORDED,
    trusts: bool = True,
) -> Survey:
    """Apply your layers to these skills, or to all, and return what became of each.

    With `trusts`, the user vouches for the workspaces that have anything for those skills.
    """
    places = replace(places, assumes_trust=trusts)
    followed = () if names else tuple(follow_prefixes(find_installed(places), places))
    found = plan_skills(
        places, names, lambda skill: apply_plan(plan_skill(skill, places, wish=wish), places, wish)
    )
    if trusts and not (names and all(plan.record is None for plan in found.plans)):
        # In a fresh clone all may be in place, and the user has vouched for it all the same.
        # The hook may keep a change by hand to an installer's skill only in a trusted workspace.
        concerned = [p.skill.workspace for p in found.plans if p.is_yours or p.skill.mark]
        concerned += (each.workspace for plan in found.yours for each in plan.overlays.beside)
        overlays = () if names else places.lookup_for(None).all_overlays(Layer.WORKSPACE)
        concerned += (w for w in places.workspaces for each in overlays if w == each.parents[3])
        found = replace(found, general=(*found.general, *trust(concerned, places)))
    return replace(found, general=(*followed, *found.general)).checked()


def renew_pointers(places: Places) -> Iterator[Diagnostic]:
    """Word the pointers of the home folder's skills anew, once the hook has come or gone."""
    places = trusted_part(places, is_home_only=True)
    for plan in (plan_skill(skill, places) for skill in find_installed(places)):
        if plan.record and plan.record.ledger.pointers and not plan.skill.checkout:
            yield from (each for each in apply_plan(plan, places).diagnostics if each.is_error)
