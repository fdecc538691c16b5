"""The skills that let an agent drive this tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from hatch_skill_overlay.installed.install.destination import destinations
from hatch_skill_overlay.installed.install.plan import Install
from hatch_skill_overlay.installed.install.sources import read_source
from hatch_skill_overlay.installed.install.write import install_skills
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.onboarding.change import Change, Kind, content_of
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.render.project import Project
from hatch_skill_overlay.render.scaffold import shipped_templates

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
        for release in read_source(source, (), destination, places)
    ]
    return install_skills(releases, destination, places, dry_run=dry_run)


def changes_in(installs: Sequence[Install]) -> tuple[Change, ...]:
    return tuple(
        Change(Kind.FILE, path := install.skill.path_of(name), content_of(path), file.data)
        for install in installs
        if install.is_due
        for name, file in install.release.files.items()
    )
