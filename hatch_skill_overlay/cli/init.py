"""The `init` command: show each offer, ask, and make the changes that the user accepts."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.cli.suggest import offer_suggestions
from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    has_errors,
    unique,
    without_notes,
)
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import INSTALL_LOCK
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.capture import plan_adoption
from hatch_skill_overlay.installed.commit import commit_skill, keep_seen, trust
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.hook_health import has_use_hook
from hatch_skill_overlay.installed.overlays import find_overlays, safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import WORKSPACE_STORE
from hatch_skill_overlay.installed.survey import renew_pointers
from hatch_skill_overlay.installing.originals import originals_finder
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.commands import may_run_code
from hatch_skill_overlay.project.project import Audience
from hatch_skill_overlay.project.rendering import render_project
from hatch_skill_overlay.setup import journal
from hatch_skill_overlay.setup.agent_hooks import hook_offers
from hatch_skill_overlay.setup.offers import SetupOffer
from hatch_skill_overlay.setup.own_skills import install_own_skills, offer_own_skills
from hatch_skill_overlay.setup.workspace import has_own_skills, project_to_set_up, workspace_offers


@click.command()
@options.catalog_option(help="Suggest skills from this catalog, as 'suggest' does.")
@options.yes_option(help="Make every change without asking.")
@flag("--undo", help="Take out what 'init' added.")
@options.verbose_option
@output.reports_problems
def init(catalog: str | None, yes: bool, undo: bool) -> None:
    """Set yourself up, so that your changes return after upgrades.

    It adds a hook to your agents that brings your changes back after each upgrade. It shows each
    change and asks before it writes. Without a terminal, it writes only if you give --yes.
    """
    options.forbid("--undo", "--catalog")
    places = installed.current_places(None, to_write=yes)
    dialogue = _Dialogue(yes, places)
    dialogue.report(places.diagnostics)
    had_hook = has_use_hook(places.home)
    if undo:
        _undo(places, dialogue)
    else:
        _set_up(places, catalog, dialogue)
    if has_use_hook(places.home) != had_hook:
        dialogue.report(renew_pointers(places))
    if dialogue.could_not_ask:
        output.say("\nNothing was written. To make these changes, add --yes or use a terminal.")
    elif dialogue.has_written:
        rest = ", but see the messages above" if without_notes(dialogue.diagnostics) else ""
        way_back = "" if undo else " To undo this, run 'skill-overlay init --undo'."
        output.say(f"\n{'Undone' if undo else 'Done'}{rest}.{way_back}")
    else:
        output.say("\nNothing was changed.")
    if dialogue.could_not_ask or has_errors(dialogue.diagnostics):
        sys.exit(1)


@dataclass
class _Dialogue:
    """The questions of one run, and their results."""

    yes: bool
    places: Places
    has_written: bool = False
    could_not_ask: bool = False
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def report(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Print the diagnostics that were not printed before."""
        new = [each for each in unique(diagnostics) if each not in self.diagnostics]
        output.print_diagnostics(new)
        self.diagnostics += new

    def offer(self, offer: SetupOffer, carry_out: Callable[[], None]) -> None:
        """Show the offer, and call `carry_out` if the user accepts it."""
        has_work = offer.changes or offer.summary
        if has_work:
            _print_offer(offer, is_brief=self.yes and not output.is_verbose())
        self.report(self.places.without_ignored(offer.diagnostics))
        if has_work and (self.yes or self._confirm(offer.title)):
            try:
                carry_out()
                self.has_written = True
            except SkillOverlayError as problem:
                self.report(problem.diagnostics)

    def _confirm(self, title: str) -> bool:
        if sys.stdin.isatty() and sys.stderr.isatty():
            return click.confirm(f"{title}?", default=True, err=True)
        self.could_not_ask = True
        return False


def _print_offer(offer: SetupOffer, is_brief: bool) -> None:
    """Print what the offer changes. A user who will not be asked gets file names, and no diffs."""
    title = output.styled(offer.title, bold=True)
    rows = [(action, output.shown(path), purpose) for action, path, purpose in offer.summary]
    if is_brief:
        files = ", ".join(output.shown(change.path) for change in offer.changes)
        click.echo(f"{title}: {files}" if files else title)
    else:
        click.echo(f"\n{title}")
    if is_brief and not (output.lists_all(rows) or any(purpose for *_, purpose in rows)):
        output.print_names((action, path) for action, path, _ in rows)
    else:
        output.print_table(rows, indent="  ")
    for change in () if is_brief else offer.changes:
        output.print_diff(change.diff(output.shown(change.path)))


def _set_up(places: Places, catalog: str | None, dialogue: _Dialogue) -> None:
    """List the skills found, then offer each step of the setup to the user."""
    home = places.home
    workspace = real_path(places.workspaces[-1]) if places.workspaces else None
    steps = journal.read_journal(home)  # A damaged journal stops us before anything is written.
    _print_skills(places)
    if catalog or workspace:
        # The journal gets the files that the picks write, so that `--undo` can take them out.
        names = (*PROJECT_FOLDERS, WORKSPACE_STORE, INSTALL_LOCK, ".promptscript")
        paths = [folder / name for folder in places.workspaces for name in names]
        try:
            with journal.record_writes(paths, home, workspace):
                dialogue.report(offer_suggestions(places, catalog, yes=dialogue.yes))
        except SkillOverlayError as problem:
            dialogue.report(problem.diagnostics)
        dialogue.has_written = journal.read_journal(home) != steps
    for offer in workspace_offers(places):
        dialogue.offer(offer, partial(journal.commit_changes, offer.changes, home, workspace))

    def install() -> None:
        with journal.record_writes([real_path(home.claude / "skills")], home, None):
            dialogue.report(install_own_skills(home))

    dialogue.offer(offer_own_skills(home), install)
    for offer in hook_offers(places):
        dialogue.offer(offer, partial(journal.commit_changes, offer.changes, home, None))
    _adopt_changes_by_hand(places, dialogue)


def _print_skills(places: Places) -> None:
    rows = []
    for skill in find_installed(places):
        overlay = find_overlays(skill, places).inside
        path = overlay.path if overlay else safest_place(skill, places, skill.scope)
        rows.append((skill.name_to_type, skill.origin_name, output.shown(path)))
    project = project_to_set_up(places)
    if project and has_own_skills(project):
        for own in render_project(project, Audience.OTHERS).skills:
            paths = project.lookup.candidates(Layer.WORKSPACE, [own.name], own.folder)
            path = next(filter(Path.is_file, paths), paths[0])
            rows.append((own.name, "this project", output.shown(path)))
    found = output.styled(f"Found {count(len(rows), 'skill')}", bold=True)
    if output.lists_all(rows):
        click.echo(found)
        output.print_table(rows, ("Skill", "Origin", "Its overlay goes in"), indent="  ")
    else:
        click.echo(f"{found}. Add --verbose to list them, and to see where their overlays go.")


def _adopt_changes_by_hand(places: Places, dialogue: _Dialogue) -> None:
    """Offer to keep the changes that were made by hand, and record each skill's present state."""
    find = originals_finder(places)
    plans = [plan_adoption(skill, places, find(skill)) for skill in find_installed(places)]
    changed = [plan for plan in plans if plan.has_adopted]

    def keep() -> None:
        for skill in (each.skill for each in changed):
            plan = plan_adoption(skill, places, find(skill))
            # The commit adds a note if it trusts a workspace. Other problems are for `apply`.
            others = set(plan.diagnostics) - set(plan.adoption_notes)
            dialogue.report(d for d in commit_skill(plan, places).diagnostics if d not in others)

    rows = []
    for plan in changed:
        kept = [edit.what for edit in plan.adopted] + [path.name for path in plan.adopted_into]
        rows.append(("keep", plan.skill.folder, "; ".join(kept)))
    dialogue.offer(SetupOffer("Keep the changes that you made by hand", summary=rows), keep)

    _offer_trust({plan.skill.workspace for plan in plans if plan.skill.mark}, places, dialogue)
    if dialogue.yes or dialogue.has_written:
        for plan in plans:
            if plan not in changed:
                keep_seen(plan, places)


def _offer_trust(with_skills: Iterable[Path | None], places: Places, dialogue: _Dialogue) -> None:
    """Offer to trust the workspaces that have installed skills, or templates that run programs.

    It is one question, since one trust allows both.
    """
    untrusted = sorted(each for each in with_skills if each and not places.trusts(each))
    rows = [("trust", each, "the hooks use its skills and overlays") for each in untrusted]
    project = places.project
    lines = list(map(shlex.join, project.settings.commands.values()))
    if project.hatch.runs_code and has_own_skills(project):
        lines.append("the code that computes its metadata")
    if lines and not may_run_code(project):
        rows += (("trust", project.root, f"builds run: {line}") for line in lines)
    folders = sorted({folder for _, folder, _ in rows})
    offer = SetupOffer("Trust this workspace", summary=rows)
    dialogue.offer(offer, lambda: dialogue.report(trust(folders, places)))


def _undo(places: Places, dialogue: _Dialogue) -> None:
    """Offer to take out what `init` added, and do so if the user agrees."""
    undo = journal.plan_undo(places)
    edited = [change for change in undo.changes if change.new is not None]
    removed = [change.path for change in undo.changes if change.new is None]
    if not removed:
        # An undo that was killed may have left nothing but empty folders.
        folders = filter(Path.is_dir, undo.new_folders)
        removed = sorted(folder for folder in folders if not any(folder.iterdir()))
    rows = [("remove", path, "") for path in removed]
    offer = SetupOffer("Take out what 'init' added", edited, undo.diagnostics, rows)
    dialogue.offer(offer, partial(journal.commit_undo, undo, places.home))
    for workspace in undo.other_workspaces:
        output.say(f"{output.shown(workspace)} is still set up. Run this command there to undo it.")
