"""An anchor stays with the section that it matched, or its loss is reported."""

import json

import pytest

from tests.installed.installers import Copy
from tests.support import skill_text

BODIES = {
    "Test": "Run every suite, and read each failure.",
    "Lint": "Check the style of what changed.",
    "Commit": "Stage the files, and write a short message that says why.",
    "Push": "Send the branch to the remote.",
}
OVERLAY = "<!-- after: Step 2 -->\n## Ticket\n\nName the ticket.\n"


def steps(*names):
    """A skill with these steps. `Commit=Save` is that step under another title."""
    pairs = [(name.partition("=")[0], name.rpartition("=")[2]) for name in names]
    sections = (f"## Step {n}: {t}\n\n{BODIES.get(b, b)}\n" for n, (b, t) in enumerate(pairs, 1))
    return skill_text(body="\n".join(sections))


def above_ticket(qa):
    headings = [line for line in qa.read().splitlines() if line.startswith("## ")]
    return headings[headings.index("## Ticket") - 1]


def ids(report):
    return [each["id"] for each in report["diagnostics"]]


@pytest.fixture
def ship(home, cli):
    qa = Copy(home).install(steps("Test", "Commit", "Push"))
    home.overlay(OVERLAY)
    cli("apply")
    return qa


@pytest.mark.parametrize(
    ("upgrades", "heading"),
    [
        (["Test Lint Commit Push"], "Step 3: Commit"),
        (["Test Lint Commit=Save Push"], "Step 3: Save"),
        (["Commit"], "Step 1: Commit"),
        (["Lint Test Commit Push", "Lint Test Push Commit=Save"], "Step 4: Save"),
    ],
)
def test_an_anchor_follows_its_section_and_says_so(ship, report, upgrades, heading):
    for upgrade in upgrades:
        ship.upgrade(steps(*upgrade.split()))
        [note] = report("apply")["notes"]
    assert above_ticket(ship) == f"## {heading}"
    assert heading in note["message"]
    assert f"after: {heading.split()[-1]} -->" in note["hint"]


def test_a_change_elsewhere_in_the_overlay_keeps_the_anchor(ship, cli, home):
    ship.upgrade(steps("Test", "Lint", "Commit", "Push"))
    home.overlay(OVERLAY.replace("Name", "Link"))
    cli("apply")
    assert above_ticket(ship) == "## Step 3: Commit"


def test_an_anchor_that_is_written_anew_means_what_it_says_now(ship, cli, home):
    ship.upgrade(steps("Test", "Lint", "Commit", "Push"))
    for target, heading in (("Commit", "Step 3: Commit"), ("Step 2", "Step 2: Lint")):
        home.overlay(OVERLAY.replace("Step 2", target))
        assert "anchor" not in cli("apply").output
        assert above_ticket(ship) == f"## {heading}"


def test_a_change_by_hand_is_captured_after_an_anchor_has_followed(ship, cli, report):
    ship.upgrade(steps("Test", "Lint", "Commit", "Push"))
    cli("apply")
    ship.write(ship.read().replace("the remote", "our fork"))
    assert "our fork" in report("edit", "qa", "--why=Ours", "--capture")["summary"]


@pytest.mark.parametrize(
    ("upgrade", "problem", "heading"),
    [
        ("Test Push", "overlay.anchor-missing", "## User overlay (SKILL.local.md)"),
        ("Test Tag Push", "overlay.anchor-unsure", "## Step 2: Tag"),
    ],
)
def test_a_lost_anchor_is_reported_everywhere(ship, cli, report, upgrade, problem, heading):
    ship.upgrade(steps(*upgrade.split()))
    assert "lost anchors in qa" in json.loads(cli("apply", "--hook").stdout)["systemMessage"]
    assert ids(report("apply")) == ids(report("status")) == [problem]
    assert above_ticket(ship) == heading


@pytest.mark.parametrize("upgrade", ["Test", "Test Lint Commit Push"])
@pytest.mark.parametrize("scope", ["personal", "workspace"])
def test_the_other_scopes_anchor_is_watched_too(cli, report, home, project, scope, upgrade):
    has_skill, has_overlay = (home, project) if scope == "personal" else (project, home)
    qa = Copy(has_skill).install(steps("Test", "Commit", "Push"))
    has_overlay.overlay(OVERLAY)
    assert ids(report("apply")) == []
    qa.upgrade(steps(*upgrade.split()))
    assert "lost anchors in qa" in cli("apply", "--hook").stdout
    assert ids(report("apply")) == ids(report("status")) == ["overlay.anchor-missing"]
    has_overlay.overlay(OVERLAY.replace("Step 2", "Test"))
    assert ids(report("apply")) == []
