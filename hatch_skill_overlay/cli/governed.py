"""What `check`, `status` and `install` print of an `X.yaml`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from hatch_skill_overlay.cli import output

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.grant import Limits
    from hatch_skill_overlay.pins.lint import CheckedWrapper
    from hatch_skill_overlay.pins.wrapper import Wrapper


def checked_wrapper_fields(governed: CheckedWrapper) -> dict[str, object]:
    """Return the JSON fields of a checked `X.yaml`."""
    wrapper, borrowed, drift = governed.wrapper, governed.borrowed, governed.drift
    return {
        "skill": wrapper.name,
        "overlay_path": wrapper.path,
        "path": borrowed and borrowed.file,
        "pin": wrapper.pin and wrapper.pin.digest,
        "state": governed.state,
        "drift": drift and {"files": drift.files, "causes": drift.causes, "diff": drift.diff},
        "scopes": wrapper.runner.scopes,
        "allowed_tools": wrapper.runner.tools,
        **decision_fields(wrapper),
    }


def decision_fields(wrapper: Wrapper | None) -> dict[str, object]:
    """Return the JSON fields for the denied commands, added scopes and waived findings."""
    return {
        "denied_commands": wrapper.denied if wrapper else (),
        "granted": wrapper.granted if wrapper else {},
        "accepted": wrapper.accepted if wrapper else {},
    }


def print_limits(limits: Limits) -> None:
    for title, lines in (("Enforced", limits.enforced), ("Not enforced", limits.not_enforced)):
        click.echo(output.styled(title, bold=True))
        for line in lines or ["Nothing."]:
            click.echo(f"  {line}")


def print_checked_wrappers(results: Sequence[CheckedWrapper]) -> None:
    rows = [
        (
            each.wrapper.name,
            each.wrapper.pin.short if each.wrapper.pin else "none",
            each.state,
            ", ".join(each.wrapper.runner.scopes) or "none",
            ", ".join(each.wrapper.runner.tools) or "no list",
        )
        for each in results
    ]
    output.print_table(rows, header=("Wrapped skill", "Pin", "State", "Scopes", "Tools"))
    decisions = [(each.wrapper.name, *line) for each in results for line in each.wrapper.decisions]
    output.print_table(decisions, indent="  ")
