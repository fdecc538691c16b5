from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, has_errors, some_of
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import unknown_skill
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
            raise SkillOverlayError(unknown_skill(name, known))
    skill = resolve(name, skills)
    if host or variables or layers is not None:
        raise click.UsageError("--host, --overlays and --var are for a project's skills.")
    _show_installed(plan_skill(skill, places), blame, as_json)


def _foreign_project(variables: options.Assignments, workspace: Path | None) -> Project:
    """The current project, kept to its bounds: this is how people look at a download."""
    root, flags = options.current_root(), options.flags_table(variables, workspace=workspace)
    allowed = (absolute_path(workspace),) if workspace else ()
    project = load_project(root, flags, is_foreign=True, allowed=allowed)
    return project.without_outer_workspace(root.parents)


def _show_built(rendering: Rendering, blame: bool, as_json: bool) -> None:
    if not rendering.skills:
        message, hint = (
            f"{rendering.host} does not get this skill",
            "Its table has it in 'exclude'.",
        )
        raise SkillOverlayError(error("skill.unknown", message, hint=hint))
    skill = rendering.skills[0]
    if len(labels := {each.label for each in rendering.skills}) > 1:
        message = f"{len(labels)} skills go by '{skill.name}'"
        hint = f"Name one of them: {some_of(labels)}"
        raise SkillOverlayError(error("skill.ambiguous", message, hint=hint))
    text = skill.merged.text if skill.merged else None
    overrides = skill.merged.overrides if skill.merged else ()
    effects = skill.merged.effects if skill.merged else ()
    if as_json:
        fields = {"name": skill.label, "text": text, "overridden": list(map(_as_json, overrides))}
        blamed_lines = [line._asdict() for line in skill.blame()] if blame else []
        lines: dict[str, object] = (
            {"lines": blamed_lines, **_effect_fields(effects)} if blame else {}
        )
        if blame and skill.host_changes:
            lines["host_changes"] = [
                {"file": f, "change": words} for f, words in skill.host_changes
            ]
        output.print_json({**fields, **lines}, rendering.diagnostics)
    else:
        if blame:
            blamed = list(skill.blame())
            _print_lines(blamed, _places(blamed))
            if skill.host_changes:
                click.echo(f"\nWhat the host {rendering.host} changes:")
                output.print_table(skill.host_changes, indent="  ")
            _print_effects(effects)
            _print_overrides(overrides)
        else:
            output.print_exactly(text or "")
            for notice in rendering.notices():
                output.say(notice)
        output.print_diagnostics(rendering.diagnostics)
    if rendering.failed:
        sys.exit(1)


def _show_installed(plan: SkillPlan, blame: bool, as_json: bool) -> None:
    overrides = plan.overrides
    if as_json:
        output.print_json(_installed_fields(plan, overrides, blame), plan.diagnostics)
    else:
        if blame:
            _print_installed_blame(plan)
            _print_effects(plan.effects)
            _print_overrides(overrides)
        else:
            output.print_exactly(plan.merged.text if plan.merged else "")
            for overlay in plan.overlays.beside:
                output.say(f"{_attachment(overlay)}.")
            for override in overrides:
                output.say(f"The {override.describe(Path.cwd())}.")
        output.print_diagnostics(plan.diagnostics)
        live = output.shown(plan.skill.file)
        if plan.state is State.PENDING:
            output.say(f"The live skill, {live}, is not up to date. Run 'skill-overlay apply'.")
        elif plan.is_blocked:
            output.say(f"The live skill, {live}, is not up to date, and waits for you.")
    if plan.merged is None or has_errors(plan.diagnostics):
        sys.exit(1)


def _installed_fields(
    plan: SkillPlan, overrides: Sequence[Override], blame: bool
) -> dict[str, object]:
    overlay = plan.overlays.beside[-1] if plan.overlays.beside else None
    fields: dict[str, object] = {
        "name": plan.skill.name,
        "text": plan.merged and plan.merged.text,
        "overridden": list(map(_as_json, overrides)),
        "attached": overlay
        and {"layer": overlay.layer, "path": overlay.path, "text": overlay.text},
        "installed": installed.plan_fields(plan),
    }
    if blame:
        fields["lines"] = [
            {**line._asdict(), "edit": edit and {"id": edit.id, "why": edit.why}}
            for line, edit in _with_edits(plan)
        ]
        fields |= _effect_fields(plan.effects)
    return fields


def _with_edits(plan: SkillPlan) -> Iterator[tuple[Line, Edit | None]]:
    record = plan.record
    edits = {record.edit_path(each.edit): each.edit for each in plan.edits} if record else {}
    return ((line, edits.get(line.path) if line.path else None) for line in plan.blame())


def _attachment(overlay: Overlay) -> str:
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

    blamed = list(_with_edits(plan))
    lines = [line for line, _ in blamed]
    _print_lines(lines, [label(*b, place) for b, place in zip(blamed, _places(lines), strict=True)])
    if plan.edits:
        # A deletion, a failed edit and an edit of another file have no line above.
        click.echo("\nEdits:")
        rows = [(r.edit.id, r.status, r.edit.file, r.edit.why) for r in plan.edits]
        output.print_table(rows, indent="  ")
    for overlay in plan.overlays.beside:
        click.echo(f"\n{_attachment(overlay)}:")
        texts = enumerate(split_lines(overlay.text), 1)
        lines = [Line(text, overlay.layer, overlay.path, number) for number, text in texts]
        _print_lines(lines, [f"{place} (attached)" for place in _places(lines)])


def _as_json(override: Override) -> dict[str, object]:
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


def _print_effects(effects: Sequence[Effect]) -> None:
    """List what has no line of its own, or more to it than its lines."""
    lines = [
        Line(each.describe(), each.overlay.layer, each.overlay.path, each.line) for each in effects
    ]
    if lines:
        click.echo("\nWhat overlays do besides adding text:")
        _print_lines(lines, _places(lines))


def _places(lines: Sequence[Line]) -> list[str]:
    paths = {path: output.shown(path) for path in {line.path for line in lines} if path}
    return [
        f"{paths[line.path]}:{line.number or ''}".rstrip(":") if line.path else "" for line in lines
    ]


def _print_lines(lines: Sequence[Line], places: Sequence[str]) -> None:
    width = max(map(len, places), default=0)
    for line, place in zip(lines, places, strict=True):
        colour = _COLOURS.get(line.layer)
        label = output.styled(f"{line.layer:<9} {place:<{width}} |", colour, dim=colour is None)
        click.echo(f"{label} {line.text}".rstrip())


def _print_overrides(overrides: Sequence[Override]) -> None:
    for override in overrides:
        click.echo(f"\nThe {override.describe(Path.cwd())}:")
        for text in override.loser.section.text.split("\n"):
            click.echo(output.styled(f"  - {text}".rstrip(), dim=True))
