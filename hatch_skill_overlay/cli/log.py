from __future__ import annotations

from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.installed.survey import find_record


@click.command()
@click.argument("name")
@options.workspace_option
@options.json_option
@output.reports_problems
def log(name: str, workspace: Path | None, as_json: bool) -> None:
    """Print the history of your changes to an installed skill."""
    _, record = find_record(name, installed.current_places(workspace))
    entries = record.ledger.entries
    if as_json:
        fields = {"name": record.ledger.name, "ledger": record.path if entries else None}
        output.print_json({**fields, "entries": list(map(vars, entries))}, ())
    elif entries:
        rows = []
        for each in entries:
            what = f"{each.why}: {each.what}" if each.why else each.what
            rows.append((each.date[:10], each.event, each.id[:7], each.version, each.file, what))
        output.print_table(rows, header=("Date", "Event", "Id", "Version", "File", "What"))
        output.say(f"The ledger is {output.shown(record.path)}")
    else:
        output.say(f"{name} has no history yet.")
