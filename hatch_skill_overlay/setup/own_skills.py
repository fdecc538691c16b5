"""The skills that let an agent drive this tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.frontmatter import text_at
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.destination import destinations
from hatch_skill_overlay.installing.install import Install, commit_install, offer_for, plan_installs
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.setup.journal import SetupOffer
from hatch_skill_overlay.setup.new_skill import shipped_templates

DISTRIBUTION = "hatch-skill-overlay"


def install_own_skills(places: Places, *, dry_run: bool) -> list[Install]:
    """Install our own skills in the user's Claude Code folder.

    A wheel holds them finished. In a checkout they are rendered from `templates/`.
    """
    finished = Path(__file__).parent.parent / "skills"
    # With no workspace in sight, so that setting up vouches for no repository's overlay.
    places = Places(Project(places.home.path, home=places.home), ())
    [destination] = destinations(places, Layer.PERSONAL, ["claude"])
    source = finished if finished.is_dir() else shipped_templates()
    releases = [
        replace(release, source=DISTRIBUTION, version=metadata.version(DISTRIBUTION))
        for release in offer_for(destination, source, (), places).releases
    ]
    installs = plan_installs(releases, destination, InstalledIndex(places))
    return installs if dry_run else [commit_install(each, places) for each in installs]


def offer_skills(title: str, places: Places) -> SetupOffer:
    installs = install_own_skills(places, dry_run=True)
    whole = (
        ("upgrade" if each.receipt else "add", each.skill.folder, _purpose(each))
        for each in installs
        if each.needs_writing
    )
    return SetupOffer(title, diagnostics=problems_of(installs), whole=tuple(whole))


def problems_of(installs: Sequence[Install]) -> tuple[Diagnostic, ...]:
    """The installs' diagnostics, with a hint for `init`, which lacks the flags of `install`."""
    hint = "To get ours, rename this skill and run this again."
    found = (each for install in installs for each in install.diagnostics)
    return tuple(replace(each, hint=hint) if each.id == "install.taken" else each for each in found)


def _purpose(install: Install) -> str:
    description = text_at(install.release.files[SKILL_FILE].data.decode(), "description") or ""
    return description.partition(". ")[0]
