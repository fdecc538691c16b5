"""`build`: render a project's skills, and write them or compare them with the disk."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors
from hatch_skill_overlay.disk.cache import Reads, cache_run_output, note_read, unwatched
from hatch_skill_overlay.disk.commit import Change, commit
from hatch_skill_overlay.disk.reader import bytes_or_empty
from hatch_skill_overlay.document.text import count, estimate_tokens, text_or_none, unified_diff
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.project.build import Build, BuildRequest, plan_build
from hatch_skill_overlay.project.out_folder import OutputUpdate
from hatch_skill_overlay.project.rendering import notices_of


@options.json_command
@options.names_argument
@options.folder_option("--out", help="Write to this folder, and ignore the 'out' setting.")
@flag("--in-place", help="Write beside each template, to commit the output.")
@options.hosts_option(
    type=options.HOST, help="The agent to build for. Repeat it to get a folder for each agent."
)
@options.overlays_option
@options.workspace_option
@options.var_option
@options.allow_commands_option
@flag("--check", help="Write nothing, and fail if the output is out of date.")
@flag("--watch", help="Build again whenever an input changes.")
@flag("--force", help="Replace output edited by hand, after saving a copy.")
def build(
    names: tuple[str, ...],
    out: Path | None,
    in_place: bool,
    hosts: tuple[str, ...],
    layers: LayerChoice | None,
    workspace: Path | None,
    variables: options.Assignments,
    allow_commands: bool,
    check: bool,
    watch: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Render the project's skills with their overlays."""
    if in_place and (out or len(set(hosts)) > 1):
        raise click.UsageError("--in-place cannot be used with --out or with a second --host.")
    options.forbid("--watch", "--check", "--json")
    flags = options.flags_table(variables, allow_commands, out=out, workspace=workspace)
    load = partial(options.current_project, flags)
    request = BuildRequest(names, hosts, layers, in_place, force, not (check or watch))
    if watch:
        from hatch_skill_overlay.cli.watch import run_on_every_change

        run_on_every_change(lambda: _write(plan_build(load(), request), as_json=False))
        return
    with Reads() as reads, output.progress("Building"):
        planned = plan_build(load(), request)
    if check:
        _compare(planned, as_json)
        return
    _write(planned, as_json)
    update = planned.update
    if update and not (as_json or any(update.plan.changes)):
        found = (*planned.diagnostics, *update.plan.diagnostics)
        lines = output.diagnostic_lines(found)
        lines += (*notices_of(planned.summaries), _summary_line(planned, update))
        cache_run_output(reads, "", "\n".join(lines) + "\n")


def _compare(planned: Build, as_json: bool) -> None:
    """Print how the output on disk differs from the build, and exit with 1 if it does."""
    update = planned.update
    differences = update.differences if update else []
    diagnostics = [*planned.diagnostics, *(update.out_of_date_errors() if update else ())]
    if as_json:
        _print_json(planned, diagnostics, differences)
    else:
        for skill in _changed_skills(planned):
            click.echo(skill.describe())
        for change in differences:
            output.print_diff(_diff_of(change))
        output.print_diagnostics(diagnostics)
        if not has_errors(diagnostics):
            output.say(f"The output of {count(len(planned.names), 'skill')} is up to date.")
    output.exit_on_errors(diagnostics)


def _write(planned: Build, as_json: bool) -> None:
    """Write the build and report on it. If the build has errors, write nothing and exit with 1."""
    update = planned.update
    diagnostics = [*planned.diagnostics, *(update.plan.diagnostics if update else ())]
    if not as_json:
        output.print_diagnostics(diagnostics)
    if update is None or update.plan.failed:
        if as_json:
            _print_json(planned, diagnostics, update.changes if update else ())
        output.say(f"Nothing was written: {output.tally(diagnostics)}.")
        # `--watch` is to try again once a file that stood in the way has changed.
        for path in filter(None, (each.path for each in diagnostics if each.is_error)):
            note_read(path)
        sys.exit(1)
    with unwatched():
        commit(update.plan)
    for path, backup in update.backups.items():
        output.say(f"Saved the edited {output.shown(path)} as {output.shown(backup.path)}")
    output.say(*notices_of(planned.summaries))
    if as_json:
        _print_json(planned, diagnostics, update.changes)
        return
    for change in update.to_do if output.lists_all(update.to_do) else ():
        click.echo(f"{'removed' if change.new is None else 'wrote'} {output.shown(change.path)}")
    output.say(_summary_line(planned, update))


def _summary_line(planned: Build, update: OutputUpdate) -> str:
    skills, changed = count(len(planned.names), "skill"), count(len(update.to_do), "file")
    return f"Built {skills} in {output.shown(update.folder)}: {changed} changed."


def _diff_of(change: Change) -> str:
    name = output.shown(change.path)
    if change.old == change.new:
        return f"The mode of {name} differs\n"
    try:
        old, new = (change.old or b"").decode(), (change.new or b"").decode()
    except UnicodeDecodeError:
        return f"Binary file {name} differs\n"
    old_name = "/dev/null" if change.old is None else f"a/{name}"
    return unified_diff(old, new, old_name, "/dev/null" if change.new is None else f"b/{name}")


class _ChangedSkill(NamedTuple):
    """The estimated size of a skill's `SKILL.md` before and after a build."""

    name: str
    path: Path
    tokens_before: int
    tokens_after: int
    other_tokens_added: int
    """How much the skill's other text files grow. Agents read those on demand."""

    def describe(self) -> str:
        """Return the line that tells a reviewer how the skill's size changes."""
        sizes = f"{self.tokens_before:,} -> {self.tokens_after:,} tokens"
        others = f", {self.other_tokens_added:+,} in other files" if self.other_tokens_added else ""
        return f"{self.name}: about {sizes} in {output.shown(self.path)}{others}"


def _changed_skills(planned: Build) -> Iterator[_ChangedSkill]:
    def tokens(content: bytes | None) -> int:
        return estimate_tokens(text_or_none(content or b"") or "")

    if update := planned.update:
        for path, changes in sorted(update.changed_skills().items()):
            sizes = {each.path: (tokens(each.old), tokens(each.new)) for each in changes}
            before, after = sizes.pop(path, None) or [tokens(bytes_or_empty(path))] * 2
            added = sum(new - old for old, new in sizes.values())
            yield _ChangedSkill(update.labels[path], path, before, after, added)


def _print_json(planned: Build, diagnostics: list[Diagnostic], changes: Sequence[Change]) -> None:
    listed = [{"path": change.path, "state": change.state} for change in changes]
    changed = [skill._asdict() for skill in _changed_skills(planned)]
    fields = {"skills": planned.names, "changed_skills": changed, "changes": listed}
    output.print_json(fields, diagnostics)
