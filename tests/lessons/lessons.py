"""A small library, and notes whose verdict is beyond doubt."""

import json

from tests.support import skill_text

SAID = "Run the database migrations inside a transaction."
ALSO_SAID = "Take a backup of the production database before a schema migration."
ADDED = "Announce the maintenance window in the operations channel."
AMENDMENT = f"{SAID} {ALSO_SAID} {ADDED}"
NEW = "Screen readers skip unlabelled icon buttons. Give each icon button an aria-label."
MIGRATE = skill_text("migrate", f"# Migrate\n\n{SAID}\n\n{ALSO_SAID}\n").replace(
    "---\n\n", "version: 1.2.0\n---\n\n"
)
SKILL = ".claude/skills/migrate/SKILL.md"
OVERLAY = ".claude/skills/migrate/SKILL.local.md"
NEW_OVERLAY = ".skill-overlay/overlays/migrate/SKILL.local.md"
# In two parts, so that no scanner takes this file for a leak.
SECRET = "ghp_" + "k9Xq2LmZ7vRt4NwB8cYd3FhJ6sPa1GuE5oTi"


def report(cli, *arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def ids(result):
    return [each["id"] for each in result["diagnostics"] if not each["id"].startswith("match.")]
