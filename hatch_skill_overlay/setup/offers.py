"""What `init` would change in the settings of a workspace."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.setup.gitignore import kept_from_the_team, propose_lines
from hatch_skill_overlay.setup.hatch_settings import offer_build_hook
from hatch_skill_overlay.setup.mkdocs_settings import offer_plugin
from hatch_skill_overlay.setup.rewrite import SetupOffer
from hatch_skill_overlay.setup.workspace import is_skill_repo, project_at


def workspace_offers(places: Places) -> Iterator[SetupOffer]:
    if (project := project_at(places)) is None:
        return
    root, builds = project.root, is_skill_repo(project)
    if git_root(root) or (root / ".gitignore").exists():
        yield _offer_or_problem(
            "Keep generated files out of git",
            lambda title: SetupOffer(
                title, propose_lines(project, builds), tuple(kept_from_the_team(root))
            ),
        )
    if builds:
        yield _offer_or_problem(
            "Build these skills with Hatch", lambda title: offer_build_hook(title, root)
        )
        yield _offer_or_problem("Preview them in MkDocs", lambda title: offer_plugin(title, root))


def _offer_or_problem(title: str, make: Callable[[str], SetupOffer]) -> SetupOffer:
    """The offer that `make` gives, or one with its problems: one bad file holds up no other."""
    try:
        return make(title)
    except SkillOverlayError as problem:
        return SetupOffer(title, diagnostics=problem.diagnostics)
