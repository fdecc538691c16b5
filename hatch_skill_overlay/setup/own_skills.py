"""Install our own skills, which let an agent drive this tool, for Claude Code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.frontmatter import frontmatter_text
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.destination import destinations
from hatch_skill_overlay.installing.install import Install, commit_install, plan_installs
from hatch_skill_overlay.installing.source import OpenSource
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.setup.new_skill import shipped_templates
from hatch_skill_overlay.setup.offers import DISTRIBUTION, SetupOffer


def offer_own_skills(home: Home) -> SetupOffer:
    """Return the offer to install or upgrade the skills that this tool ships."""
    installs, summary = _plan_own_skill_installs(_without_workspace(home)), []
    for install in installs:
        if install.needs_writing:
            text = install.release.files[SKILL_FILE].data.decode()
            purpose = (frontmatter_text(text, "description") or "").partition(". ")[0]
            summary.append(("upgrade" if install.receipt else "add", install.skill.folder, purpose))
    title = "Install the skills that let your agent use this tool"
    return SetupOffer(title, diagnostics=_diagnostics_for_init(installs), summary=summary)


def install_own_skills(home: Home) -> list[Diagnostic]:
    places = _without_workspace(home)
    installs = [commit_install(each, places) for each in _plan_own_skill_installs(places)]
    return _diagnostics_for_init(installs)


def _without_workspace(home: Home) -> Places:
    """Return places with no workspace, so that setting up trusts no repository's overlay."""
    return Places(Project(home.path, home=home), ())


def _plan_own_skill_installs(places: Places) -> list[Install]:
    # A wheel holds the skills finished. In a checkout they are rendered from the templates.
    finished = Path(__file__).parent.parent / "skills"
    source = finished if finished.is_dir() else shipped_templates()
    [destination] = destinations(places, Layer.PERSONAL, ["claude"])
    version = metadata.version(DISTRIBUTION)
    releases = [
        destination.prepare(replace(release, source=DISTRIBUTION, version=version))
        for release in OpenSource.at(source).offer(destination, (), places).releases
    ]
    return plan_installs(releases, destination, InstalledIndex(places))


def _diagnostics_for_init(installs: Sequence[Install]) -> list[Diagnostic]:
    """Return the installs' diagnostics, without hints at flags that only `install` has."""
    hint = "To get this tool's skill of that name, rename yours and run this again."
    return [
        replace(each, hint=hint) if install.is_taken and each.is_error else each
        for install in installs
        for each in install.diagnostics
    ]
