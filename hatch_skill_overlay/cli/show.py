"""`show`: print a project's skill or an installed one, and with `--blame` each line's origin."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, has_errors, some_of
from hatch_skill_overlay.disk.paths import absolute_path, name_from_root
from hatch_skill_overlay.document.names import unknown_skill_error
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.edits.replay import Edit
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.names import matching, project_skills_meant, resolve
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, Line
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.precedence import Effect, Override
from hatch_skill_overlay.project.kits import Kit
from hatch_skill_overlay.project.project import Audience, load_project
from hatch_skill_overlay.project.rendering import Rendering, render_project
from hatch_skill_overlay.project.skills import BuiltSkill

_COLOURS = {Layer.EDIT: "blue", Layer.PERSONAL: "magenta", Layer.WORKSPACE: "cyan"}
_LONGEST_LABEL = 48


def _answer_hook(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    """Run `--hook` before click can ask for a NAME."""
    if is_given and not context.resilient_parsing:
        from hatch_skill_overlay.hooks.use import answer_use

        answer_use()
        context.exit()


@options.json_command
@click.argument("name")
@flag("--blame", help="Label each line with its layer and file.")
@flag("--installed", "only_installed", help="Show the installed skill of this name.")
@flag(
    "--hook",
    is_eager=True,
    expose_value=False,
    callback=_answer_hook,
    help="Run as Claude Code's hook: print what the skill that it has loaded lacks.",
)
@options.host_option
@options.overlays_option
@options.workspace_option
@options.var_option
@options.allow_commands_option
def show(
    name: str,
    blame: bool,
    only_installed: bool,
    host: str | None,
    layers: LayerChoice | None,
    workspace: Path | None,
    variables: options.Assignments,
    allow_commands: bool,
    as_json: bool,
) -> None:
    """Print a skill as the agent will read it.

    NAME is a skill of this project, or else an installed one.
    """
    places = installed.current_places(workspace)
    skills = find_installed(places, named=[name])
    namesakes = matching(name, skills)
    if not (only_installed or "/" in name):
        # The project is loaded as a stranger's, since people use `show` to look at a download.
        root = options.current_root()
        flags = options.flags_table(variables, allow_commands, workspace=workspace)
        allowed = (absolute_path(workspace),) if workspace else ()
        project = load_project(root, flags, is_foreign=True, allowed=allowed)
        project = project.without_outer_workspace(root.parents)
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


def _show_built(rendering: Rendering, blame: bool, as_json: bool) -> None:
    """Print a project's skill as `build` renders it, or the origin of each line."""
    skill = _only_skill(rendering)
    overrides = skill.merged.overrides if skill.merged else ()
    effects = skill.merged.effects if skill.merged else ()
    lines, kits = list(skill.blame()), rendering.project.kits
    if as_json:
        fields = _text_fields(skill.label, skill.merged, overrides)
        if blame:
            named = ((line, _kit_of(line, kits)) for line in lines)
            listed = [line._asdict() | ({"kit": kit.name} if kit else {}) for line, kit in named]
            fields |= _blame_fields(listed, effects)
        if blame and skill.host_changes:
            fields["host_changes"] = [{"file": f, "change": c} for f, c in skill.host_changes]
        output.print_json(fields, rendering.diagnostics)
    else:
        if blame:
            _print_lines(lines, _locations(lines, kits))
            if skill.host_changes:
                click.echo(f"\nWhat the host {rendering.host} changes:")
                output.print_table(skill.host_changes, indent="  ")
            _print_effects_and_overrides(effects, overrides)
        else:
            output.print_exactly(skill.merged.text if skill.merged else "")
            output.say(*rendering.notices())
        output.print_diagnostics(rendering.diagnostics)
    if rendering.failed:
        sys.exit(1)


def _only_skill(rendering: Rendering) -> BuiltSkill:
    """Return the rendered skill, or raise if the name gave no skill or several."""
    labels = {each.label for each in rendering.skills}
    if not labels:
        message = f"your settings exclude this skill from the builds for {rendering.host}"
        hint = "To build it, remove the skill from that agent's 'exclude' setting."
        raise SkillOverlayError(error("skill.unknown", message, hint=hint))
    if len(labels) > 1:
        message = f"{len(labels)} skills are called '{rendering.skills[0].name}'"
        hint = f"Use one of these longer names: {some_of(labels)}"
        raise SkillOverlayError(error("skill.unknown", message, hint=hint))
    return rendering.skills[0]


def _show_installed(plan: SkillPlan, blame: bool, as_json: bool) -> None:
    if as_json:
        fields = _text_fields(plan.skill.name, plan.merged, plan.overrides)
        beside = [{"layer": o.layer, "path": o.path, "text": o.text} for o in plan.overlays.beside]
        fields["attached"] = beside[-1] if beside else None
        fields["installed"] = installed.plan_fields(plan)
        if blame:
            lines = [
                {**line._asdict(), "edit": edit and {"id": edit.id, "why": edit.why}}
                for line, edit in _lines_with_edits(plan)
            ]
            fields |= _blame_fields(lines, plan.effects)
        output.print_json(fields, plan.diagnostics)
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
            output.say(f"The live skill, {live}, is not up to date, and needs your decision.")
    if plan.merged is None or has_errors(plan.diagnostics):
        sys.exit(1)


def _lines_with_edits(plan: SkillPlan) -> list[tuple[Line, Edit | None]]:
    """Return each line of the skill, with the edit that wrote it, if any."""
    record = plan.record
    edits = {record.edit_path(each.edit): each.edit for each in plan.edits} if record else {}
    return [(line, edits.get(line.path) if line.path else None) for line in plan.blame()]


def _describe_attached(overlay: Overlay) -> str:
    """Return the sentence that says an overlay reaches the agent by hook or pointer."""
    return (
        f"The {overlay.layer} overlay, {output.shown(overlay.path)}, is attached: "
        "the agent gets it by hook or pointer, and merges it itself"
    )


def _print_installed_blame(plan: SkillPlan) -> None:
    blamed = _lines_with_edits(plan)
    lines = [line for line, _ in blamed]
    labels = _locations(lines)
    for index, (line, edit) in enumerate(blamed):
        if edit:
            labels[index] = shorten(f"{edit.id} {edit.why}", _LONGEST_LABEL, placeholder="...")
        elif line.layer is Layer.BASE and line.number:
            # The number does not hold for the live file, which has our lines too.
            labels[index] = f"upstream:{line.number}"
    _print_lines(lines, labels)
    if plan.edits:
        # A deletion, a failed edit and an edit of another file have no line above.
        click.echo("\nEdits:")
        rows = [(r.edit.id, r.status, r.edit.file, r.edit.why) for r in plan.edits]
        output.print_table(rows, indent="  ")
    for overlay in plan.overlays.beside:
        click.echo(f"\n{_describe_attached(overlay)}:")
        texts = enumerate(split_lines(overlay.text), 1)
        lines = [Line(text, overlay.layer, overlay.path, number) for number, text in texts]
        _print_lines(lines, [f"{place} (attached)" for place in _locations(lines)])
    _print_effects_and_overrides(plan.effects, plan.overrides)


def _text_fields(
    name: str, merged: Merged | None, overrides: Sequence[Override]
) -> dict[str, object]:
    """Return the JSON fields for a skill's text, and for the sections that other overlays beat."""
    overridden = [
        {
            "heading": each.loser.section.title,
            "text": each.loser.section.text,
            "path": each.loser.overlay.path,
            "line": each.loser.section.line,
            "by": {"path": each.winner.overlay.path, "line": each.winner.section.line},
        }
        for each in overrides
    ]
    return {"name": name, "text": merged and merged.text, "overridden": overridden}


def _blame_fields(lines: Sequence[object], effects: Sequence[Effect]) -> dict[str, object]:
    """Return the JSON fields for `--blame`: the lines, and any effects of overlays."""
    listed = [
        {"layer": e.overlay.layer, "path": e.overlay.path, "line": e.line, "verb": e.verb}
        | {"kind": e.noun, "name": e.name}
        for e in effects
    ]
    return {"lines": lines, "effects": listed} if listed else {"lines": lines}


def _print_effects_and_overrides(effects: Sequence[Effect], overrides: Sequence[Override]) -> None:
    if effects:
        click.echo("\nWhat overlays do besides adding text:")
        _print_lines([Line(e.describe(), e.overlay.layer, e.overlay.path, e.line) for e in effects])
    for override in overrides:
        click.echo(f"\nThe {override.describe(Path.cwd())}:")
        for text in override.loser.section.text.split("\n"):
            click.echo(output.styled(f"  - {text}".rstrip(), dim=True))


def _kit_of(line: Line, kits: Sequence[Kit]) -> Kit | None:
    return next((kit for kit in kits if line.path and kit.is_partial_or_overlay(line.path)), None)


def _locations(lines: Sequence[Line], kits: Sequence[Kit] = ()) -> list[str]:
    """Return `path:line` for each line, or as much of that as is known."""
    paths = {}
    for line in {line.path: line for line in lines}.values():
        if line.path and (kit := _kit_of(line, kits)):
            paths[line.path] = f"kit: {kit.name}/{name_from_root(line.path, kit.folder)}"
        elif line.path:
            paths[line.path] = output.shown(line.path)
    return [f"{paths[e.path]}:{e.number or ''}".rstrip(":") if e.path else "" for e in lines]


def _print_lines(lines: Sequence[Line], labels: Sequence[str] = ()) -> None:
    """Print each line behind its layer and its label, which by default is `path:line`."""
    labels = labels or _locations(lines)
    width = max(map(len, labels), default=0)
    for line, label in zip(lines, labels, strict=True):
        colour = _COLOURS.get(line.layer)
        margin = output.styled(f"{line.layer:<9} {label:<{width}} |", colour, dim=colour is None)
        click.echo(f"{margin} {line.text}".rstrip())
