"""The skills that let an agent drive this tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.installed.install.destination import destinations
from hatch_skill_overlay.installed.install.plan import Install
from hatch_skill_overlay.installed.install.sources import read_source
from hatch_skill_overlay.installed.install.write import install_skills
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.onboarding.change import Offer
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.render.project import Project
from hatch_skill_overlay.render.scaffold import shipped_templates
from hatch_skill_overlay.render.sources import SKILL_FILE
from hatch_skill_overlay.skill.frontmatter import peek

DISTRIBUTION = "hatch-skill-overlay"


def install_own_skills(places: Places, *, dry_run: bool) -> list[Install]:
    """A wheel holds them finished. In a checkout they are rendered from `templates/`."""
    finished = Path(__file__).parent.parent / "skills"
    # With no workspace in sight, so that setting up vouches for no repository's overlay.
    places = Places(Project(places.home.path, home=places.home), ())
    [destination] = destinations(places, Layer.PERSONAL, ["claude"])
    source = finished if finished.is_dir() else shipped_templates()
    releases = [
        replace(release, source=DISTRIBUTION, version=metadata.version(DISTRIBUTION))
        for release in read_source(source, (), destination, places).releases
    ]
    return install_skills(releases, destination, places, dry_run=dry_run)


def offer_skills(title: str, places: Places) -> Offer:
    installs = install_own_skills(places, dry_run=True)
    whole = (
        ("upgrade" if each.receipt else "add", each.skill.folder, _purpose(each))
        for each in installs
        if each.is_due
    )
    return Offer(title, diagnostics=problems_of(installs), whole=tuple(whole))


def problems_of(installs: Sequence[Install]) -> tuple[Diagnostic, ...]:
    """The hint of `install` names flags that `init` does not have."""
    hint = "To get ours, rename this skill and run this again."
    found = (each for install in installs for each in install.diagnostics)
    return tuple(replace(each, hint=hint) if each.id == "install.taken" else each for each in found)


def _purpose(install: Install) -> str:
    description = peek(install.release.files[SKILL_FILE].data.decode(), "description") or ""
    return description.partition(". ")[0]
