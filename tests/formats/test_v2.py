"""Format 2 opens, and a ledger of format 1 becomes one only when it has to."""

import shutil

import pytest

from tests.formats.record import QA
from tests.formats.support import unpack
from tests.support import Folder, skill_text

TRIAGE = ".claude/skills/triage"


@pytest.fixture
def recorded(tmp_path, home, monkeypatch):
    unpack("v2", Folder(tmp_path))
    monkeypatch.chdir(home.path)


def test_an_upgrade_that_deletes_the_folder_loses_nothing(recorded, home, report):
    assert "ledger v2" in home.read(".skill-overlay/triage/ledger.md")
    assert report("status", "triage")["skills"][0]["state"] == "current"
    shutil.rmtree(home / TRIAGE)
    home.write(f"{TRIAGE}/SKILL.md", upgraded := skill_text("triage", QA + "\n## New\n"))
    report("apply", "triage")
    text = home.read(f"{TRIAGE}/SKILL.md")
    assert ("model: opus" in text, "One line each." in text, "npm" in text) == (True, True, False)
    assert home.read(f"{TRIAGE}/notes/runbook.md") == "Page the owner.\n"
    report("revert", "triage")
    assert (home.read(f"{TRIAGE}/SKILL.md"), (home / TRIAGE / "notes").exists()) == (
        upgraded,
        False,
    )


def test_a_ledger_is_migrated_by_its_first_new_row_and_keeps_the_rest(project, home, report):
    ledger = ".skill-overlay/qa/ledger.md"
    before, edits = home.read(ledger), report("status", "qa")["skills"][0]["edits"]
    home.overlay("<!-- remove: Report -->\n")
    report("apply", "qa")
    assert home.read(ledger).startswith(before)
    home.write(".claude/skills/qa/SKILL.local/mine.md", "Mine.\n")
    assert report("apply", "qa")["skills"][0]["edits"] == edits
    assert home.read(ledger).startswith(before.replace("ledger v1", "ledger v2"))
