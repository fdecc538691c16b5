from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, has_errors, without_notes
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import LOCK_NAME
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.capture import plan_adoption
from hatch_skill_overlay.installed.commit import commit_skill, keep_seen, trust
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.overlays import find_overlays, safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import has_use_hook
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import WORKSPACE_STORE
from hatch_skill_overlay.installed.survey import renew_pointers
from hatch_skill_overlay.installing.originals import originals_finder
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.project import Audience
from hatch_skill_overlay.project.rendering import render_project
from hatch_skill_overlay.setup import journal
from hatch_skill_overlay.setup.journal import SetupOffer, diff_of
from hatch_skill_overlay.setup.workspace import has_own_skills, project_at


@click.command()
@click.option(
    "--catalog",
    type=click.Path(),
    metavar="SOURCE",
    help="Suggest skills from this catalog, as 'suggest' does.",
)
@options.yes_option(help="Make every change without asking.")
@click.option("--undo", is_flag=True, help="Take out what 'init' added.")
@output.reports_problems
def init(catalog: str | None, yes: bool, undo: bool) -> None:
    """Set yourself up, so that upgrades heal by themselves.

    Each change is shown first. With no terminal and no --yes, nothing is written.
    """
    if undo and catalog:
        raise click.UsageError("--undo does not go with --catalog.")
    places, dialogue = installed.current_places(None, to_write=yes), _Dialogue(yes)
    dialogue.report(*places.diagnostics)
    had_hook = has_use_hook(places.home)
    if undo:
        _undo(places, dialogue)
    else:
        _set_up(places, catalog, dialogue)
    if has_use_hook(places.home) != had_hook:
        dialogue.report(*renew_pointers(places))
    if dialogue.unanswered:
        output.say("\nNothing was written. To make these changes, add --yes or use a terminal.")
    elif dialogue.made:
        rest = ", but see the messages above" if without_notes(dialogue.diagnostics) else ""
        way_back = "" if undo else " 'skill-overlay init --undo' takes it back."
        output.say(f"\n{'Undone' if undo else 'Done'}{rest}.{way_back}")
    else:
        output.say("\nNothing was changed.")
    if dialogue.unanswered or has_errors(dialogue.diagnostics):
        sys.exit(1)


@dataclass
class _Dialogue:
    """Shows each offer, asks, and remembers how it all went."""

    yes: bool
    made: int = 0
    unanswered: int = 0
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def report(self, *diagnostics: Diagnostic) -> None:
        new = [each for each in diagnostics if each not in self.diagnostics]
        output.print_diagnostics(new)
        self.diagnostics += new

    def offer(self, offer: SetupOffer, carry_out: Callable[[], None]) -> None:
        if needs_writing := bool(offer.changes or offer.whole):
            click.echo(f"\n{output.styled(offer.title, bold=True)}")
        rows = [(action, output.shown(path), purpose) for action, path, purpose in offer.whole]
        output.print_table(rows, indent="  ")
        for change in offer.changes:
            output.print_diff(diff_of(change, output.shown(change.path)))
        self.report(*offer.diagnostics)
        if needs_writing and self._agrees(offer.title):
            try:
                carry_out()
                self.made += 1
            except SkillOverlayError as problem:
                self.report(*problem.diagnostics)

    def _agrees(self, title: str) -> bool:
        if self.yes:
            return True
        if sys.stdin.isatty() and sys.stderr.isatty():
            return click.confirm(f"{title}?", default=True, err=True)
        self.unanswered += 1
        return False


def _set_up(places: Places, catalog: str | None, dialogue: _Dialogue) -> None:
    from hatch_skill_overlay.setup.agent_hooks import hook_offers
    from hatch_skill_overlay.setup.own_skills import install_own_skills, offer_skills, problems_of
    from hatch_skill_overlay.setup.workspace import workspace_offers

    home = places.home
    workspace = real_path(places.workspaces[-1]) if places.workspaces else None
    journal.read_journal(home)  # A damaged one must stop us before anything is written.
    _print_skills(places)
    if catalog or workspace:
        _suggest(places, catalog, workspace, dialogue)
    for offer in workspace_offers(places):
        dialogue.offer(offer, partial(journal.make_changes, offer.changes, home, workspace))

    def install() -> None:
        with journal.recording([real_path(home.claude / "skills")], home, None):
            dialogue.report(*problems_of(install_own_skills(places, dry_run=False)))

    dialogue.offer(
        offer_skills("Install the skills that let your agent drive this tool", places), install
    )
    for hook in hook_offers(home):
        dialogue.offer(hook, partial(journal.make_changes, hook.changes, home, None))
    _adopt(places, dialogue)


def _adopt(places: Places, dialogue: _Dialogue) -> None:
    """Offer to keep the changes that were made by hand, and remember each skill as it is."""
    find = originals_finder(places)
    plans = [plan_adoption(skill, places, find(skill)) for skill in find_installed(places)]
    changed = [plan for plan in plans if plan.adopted or plan.adopted_into]

    def keep() -> None:
        for plan in changed:
            done = commit_skill(plan_adoption(plan.skill, places, find(plan.skill)), places)
            dialogue.report(
                *(d for d in done.diagnostics if d.id in ("edit.adopted", "workspace.trusted"))
            )

    rows = tuple(("keep", plan.skill.folder, _adopted_words(plan)) for plan in changed)
    dialogue.offer(SetupOffer("Keep the changes that you made by hand", whole=rows), keep)
    waiting = {p.skill.workspace for p in plans if p.skill.mark and p.skill.workspace}
    untrusted = sorted(each for each in waiting if not places.trusts(each))
    rows = tuple(("trust", each, "the hooks use its skills and overlays") for each in untrusted)
    offer = SetupOffer("Keep later changes to this workspace's installed skills", whole=rows)
    dialogue.offer(offer, lambda: dialogue.report(*trust(untrusted, places)))
    if dialogue.yes or dialogue.made:
        for plan in (each for each in plans if each not in changed):
            keep_seen(plan, places)


def _adopted_words(plan: SkillPlan) -> str:
    return "; ".join([*(each.what for each in plan.adopted), *(p.name for p in plan.adopted_into)])


def _suggest(
    places: Places, catalog: str | None, workspace: Path | None, dialogue: _Dialogue
) -> None:
    from hatch_skill_overlay.cli.suggest import offer

    names = (*PROJECT_FOLDERS, WORKSPACE_STORE, LOCK_NAME, ".promptscript")
    folders = [each / name for each in places.workspaces for name in names]
    steps = journal.read_journal(places.home)
    try:
        with journal.recording(folders, places.home, workspace):
            dialogue.report(*offer(places, catalog, yes=dialogue.yes))
    except SkillOverlayError as problem:
        dialogue.report(*problem.diagnostics)
    dialogue.made += journal.read_journal(places.home) != steps


def _undo(places: Places, dialogue: _Dialogue) -> None:
    from hatch_skill_overlay.setup.undo import plan_undo

    undo = plan_undo(places)
    take_back = partial(journal.take_back, undo.changes, undo.steps, places.home)
    edited = tuple(each for each in undo.changes if each.new is not None)
    whole = tuple(("remove", each.path, "") for each in undo.changes if each.new is None)
    whole = whole or tuple(("remove", folder, "") for folder in undo.empty_folders)
    dialogue.offer(
        SetupOffer("Take out what 'init' added", edited, undo.diagnostics, whole), take_back
    )
    for workspace in undo.elsewhere:
        output.say(f"{output.shown(workspace)} stays set up; to undo that too, run this there.")


def _print_skills(places: Places) -> None:
    rows, skills = [], find_installed(places)
    for skill in skills:
        overlay = find_overlays(skill, places).inside
        path = overlay.path if overlay else safest_place(skill, places, skill.scope)
        rows.append((skill.name_to_type, skill.origin.value, output.shown(path)))
    if (project := project_at(places)) and has_own_skills(project):
        for own in render_project(project, Audience.OTHERS).skills:
            paths = project.lookup.candidates(Layer.WORKSPACE, [own.name], own.folder)
            path = next(filter(Path.is_file, paths), paths[0])
            rows.append((own.name, "this project", output.shown(path)))
    click.echo(output.styled(f"Found {count(len(rows), 'skill')}", bold=True))
    output.print_table(rows, ("Skill", "Origin", "Its overlay goes in"), indent="  ")
    installed.explain_origins(skills)
