"""`show`: print a project's skill or an installed one, and with `--blame` each line's origin."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, has_errors, some_of
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import unknown_skill_error
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.edits.replay import Edit
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.names import matching, project_skills_meant, resolve
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.precedence import Effect, Override
from hatch_skill_overlay.project.project import Audience, Project, load_project
from hatch_skill_overlay.project.rendering import Rendering, render_project
from hatch_skill_overlay.project.skills import BuiltSkill

_COLOURS = {Layer.EDIT: "blue", Layer.PERSONAL: "magenta", Layer.WORKSPACE: "cyan"}
_LONGEST_LABEL = 48


def _answer_hook(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        from hatch_skill_overlay.hooks.use import answer_use

        answer_use()
        context.exit()


@click.command()
@click.argument("name")
@click.option("--blame", is_flag=True, help="Label each line with its layer and file.")
@click.option(
    "--installed", "only_installed", is_flag=True, help="Show the installed skill of this name."
)
@click.option(
    "--hook",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_answer_hook,
    help="Run as Claude Code's hook: print what the skill that it has loaded lacks.",
)
@options.host_option
@options.overlays_option
@options.workspace_option
@options.var_option
@options.json_option
@output.reports_problems
def show(
    name: str,
    blame: bool,
    only_installed: bool,
    host: str | None,
    layers: LayerChoice | None,
    workspace: Path | None,
    variables: options.Assignments,
    as_json: bool,
) -> None:
    """Print a skill as the agent will read it.

    NAME is a skill of this project, or else an installed one.
    """
    places = installed.current_places(workspace)
    skills = find_installed(places, named=[name])
    namesakes = matching(name, skills)
    if not (only_installed or "/" in name):
        project = _foreign_project(variables, workspace)
        if project_skills_meant(name, project, skills):
            if namesakes:
                names = ", ".join(skill.qualified_name for skill in namesakes)
                output.say(f"This is the project's '{name}'. With --installed: {names}")
            built = render_project(project, Audience.YOU, host=host, names=[name], layers=layers)
            _show_built(built, blame, as_json)
            return
        if not namesakes:
            known = {s.folder.name for s in project.skills} | {s.name for s in skills}
            raise SkillOverlayError(unknown_skill_error(name, known))
    skill = resolve(name, skills)
    if host or variables or layers is not None:
        raise click.UsageError("--host, --overlays and --var are for a project's skills.")
    _show_installed(plan_skill(skill, places), blame, as_json)


def _foreign_project(variables: options.Assignments, workspace: Path | None) -> Project:
    """Load the current project as a stranger's, since people use `show` to look at a download."""
    root, flags = options.current_root(), options.flags_table(variables, workspace=workspace)
    allowed = (absolute_path(workspace),) if workspace else ()
    project = load_project(root, flags, is_foreign=True, allowed=allowed)
    return project.without_outer_workspace(root.parents)


def _show_built(rendering: Rendering, blame: bool, as_json: bool) -> None:
    skill = _only_skill(rendering)
    text = skill.merged.text if skill.merged else None
    overrides = skill.merged.overrides if skill.merged else ()
    effects = skill.merged.effects if skill.merged else ()
    if as_json:
        fields: dict[str, object] = {"name": skill.label, "text": text}
        fields["overridden"] = list(map(_override_fields, overrides))
        if blame:
            fields["lines"] = [line._asdict() for line in skill.blame()]
            fields |= _effect_fields(effects)
        if blame and skill.host_changes:
            fields["host_changes"] = [
                {"file": f, "change": words} for f, words in skill.host_changes
            ]
        output.print_json(fields, rendering.diagnostics)
    elif blame:
        _print_lines(list(skill.blame()))
        if skill.host_changes:
            click.echo(f"\nWhat the host {rendering.host} changes:")
            output.print_table(skill.host_changes, indent="  ")
        _print_effects_and_overrides(effects, overrides)
    else:
        output.print_exactly(text or "")
        for notice in rendering.notices():
            output.say(notice)
    if not as_json:
        output.print_diagnostics(rendering.diagnostics)
    if rendering.failed:
        sys.exit(1)


def _only_skill(rendering: Rendering) -> BuiltSkill:
    labels = {each.label for each in rendering.skills}
    if not labels:
        message = f"{rendering.host} does not get this skill"
        hint = "Its table has it in 'exclude'."
        raise SkillOverlayError(error("skill.unknown", message, hint=hint))
    if len(labels) > 1:
        message = f"{len(labels)} skills go by '{rendering.skills[0].name}'"
        hint = f"Name one of them: {some_of(labels)}"
        raise SkillOverlayError(error("skill.unknown", message, hint=hint))
    return rendering.skills[0]


def _show_installed(plan: SkillPlan, blame: bool, as_json: bool) -> None:
    if as_json:
        output.print_json(_installed_fields(plan, blame), plan.diagnostics)
    else:
        if blame:
            _print_installed_blame(plan)
        else:
            output.print_exactly(plan.merged.text if plan.merged else "")
            for overlay in plan.overlays.beside:
                output.say(f"{_describe_attached(overlay)}.")
            for override in plan.overrides:
                output.say(f"The {override.describe(Path.cwd())}.")
        output.print_diagnostics(plan.diagnostics)
        live = output.shown(plan.skill.file)
        if plan.state is State.PENDING:
            output.say(f"The live skill, {live}, is not up to date. Run 'skill-overlay apply'.")
        elif plan.is_blocked:
            output.say(f"The live skill, {live}, is not up to date, and waits for you.")
    if plan.merged is None or has_errors(plan.diagnostics):
        sys.exit(1)


def _installed_fields(plan: SkillPlan, blame: bool) -> dict[str, object]:
    attached = [{"layer": o.layer, "path": o.path, "text": o.text} for o in plan.overlays.beside]
    fields: dict[str, object] = {
        "name": plan.skill.name,
        "text": plan.merged and plan.merged.text,
        "overridden": list(map(_override_fields, plan.overrides)),
        "attached": attached[-1] if attached else None,
        "installed": installed.plan_fields(plan),
    }
    if blame:
        fields["lines"] = [
            {**line._asdict(), "edit": edit and {"id": edit.id, "why": edit.why}}
            for line, edit in _lines_with_edits(plan)
        ]
        fields |= _effect_fields(plan.effects)
    return fields


def _lines_with_edits(plan: SkillPlan) -> list[tuple[Line, Edit | None]]:
    """Return each line of the skill, with the edit that wrote it, if any."""
    record = plan.record
    edits = {record.edit_path(each.edit): each.edit for each in plan.edits} if record else {}
    return [(line, edits.get(line.path) if line.path else None) for line in plan.blame()]


def _describe_attached(overlay: Overlay) -> str:
    return (
        f"The {overlay.layer} overlay, {output.shown(overlay.path)}, is attached: "
        "the agent gets it by hook or pointer, and merges it itself"
    )


def _print_installed_blame(plan: SkillPlan) -> None:
    def label(line: Line, edit: Edit | None, place: str) -> str:
        if edit:
            return textwrap.shorten(f"{edit.id} {edit.why}", _LONGEST_LABEL, placeholder="...")
        # The number is not one of the live file, which has our lines too.
        return f"upstream:{line.number}" if line.layer is Layer.BASE and line.number else place

    blamed = _lines_with_edits(plan)
    lines = [line for line, _ in blamed]
    _print_lines(lines, [label(*b, place) for b, place in zip(blamed, _places(lines), strict=True)])
    if plan.edits:
        # A deletion, a failed edit and an edit of another file have no line above.
        click.echo("\nEdits:")
        rows = [(r.edit.id, r.status, r.edit.file, r.edit.why) for r in plan.edits]
        output.print_table(rows, indent="  ")
    for overlay in plan.overlays.beside:
        click.echo(f"\n{_describe_attached(overlay)}:")
        texts = enumerate(split_lines(overlay.text), 1)
        lines = [Line(text, overlay.layer, overlay.path, number) for number, text in texts]
        _print_lines(lines, [f"{place} (attached)" for place in _places(lines)])
    _print_effects_and_overrides(plan.effects, plan.overrides)


def _override_fields(override: Override) -> dict[str, object]:
    loser, winner = override.loser, override.winner
    return {
        "heading": loser.section.title,
        "text": loser.section.text,
        "path": loser.overlay.path,
        "line": loser.section.line,
        "by": {"path": winner.overlay.path, "line": winner.section.line},
    }


def _effect_fields(effects: Sequence[Effect]) -> dict[str, object]:
    listed = [
        {"layer": e.overlay.layer, "path": e.overlay.path, "line": e.line, "verb": e.verb}
        | {"kind": e.noun, "name": e.name}
        for e in effects
    ]
    return {"effects": listed} if listed else {}


def _print_effects_and_overrides(effects: Sequence[Effect], overrides: Sequence[Override]) -> None:
    if effects:
        click.echo("\nWhat overlays do besides adding text:")
        _print_lines([Line(e.describe(), e.overlay.layer, e.overlay.path, e.line) for e in effects])
    for override in overrides:
        click.echo(f"\nThe {override.describe(Path.cwd())}:")
        for text in override.loser.section.text.split("\n"):
            click.echo(output.styled(f"  - {text}".rstrip(), dim=True))


def _places(lines: Sequence[Line]) -> list[str]:
    """Return `path:line` for each line, or as much of that as is known."""
    paths = {path: output.shown(path) for path in {line.path for line in lines} if path}
    return [f"{paths[e.path]}:{e.number or ''}".rstrip(":") if e.path else "" for e in lines]


def _print_lines(lines: Sequence[Line], labels: Sequence[str] = ()) -> None:
    """Print each line behind its layer and its label, which by default is its place."""
    labels = labels or _places(lines)
    width = max(map(len, labels), default=0)
    for line, label in zip(lines, labels, strict=True):
        colour = _COLOURS.get(line.layer)
        margin = output.styled(f"{line.layer:<9} {label:<{width}} |", colour, dim=colour is None)
        click.echo(f"{margin} {line.text}".rstrip())
