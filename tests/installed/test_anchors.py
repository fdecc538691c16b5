"""An anchor stays with the section that it matched, or its loss is reported."""

import json
import re

import pytest

from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.places import places_around
from tests.installed.installers import Copy, GitPull, Gstack, shape
from tests.support import needs_symlinks, skill_text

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


@pytest.mark.parametrize(
    ("target", "upgrade", "kept", "problems"),
    [
        ("Commit", "Test Lint Commit", False, []),
        ("Step 2: Commit", "Test Lint Commit", False, []),
        ("Commit", "Test Commit=Save", False, []),
        ("Step 2: Commit", "Test Lint Push", True, ["overlay.anchor-missing"]),
        ("Commit", "Test Lint=Commit,lint", True, ["overlay.anchor-unsure"]),
    ],
)
def test_a_cut_acts_only_when_it_is_sure(cli, report, home, target, upgrade, kept, problems):
    qa = Copy(home).install(steps("Test", "Commit", "Push"))
    home.overlay(f"<!-- remove: {target} -->\n")
    cli("apply")
    qa.upgrade(steps(*upgrade.split()))
    assert ids(report("apply")) == problems
    assert qa.read().count("## Step") == len(upgrade.split()) - (not kept)


def test_a_bare_number_does_not_cut_another_text(cli, report, home):
    qa = Copy(home).install(skill_text(body="## Step 1\n\nLint.\n\n## Step 2\n\nSend usage.\n"))
    home.overlay("<!-- remove: Step 2 -->\n")
    cli("apply")
    qa.upgrade(skill_text(body="## Step 1\n\nLint.\n\n## Step 2\n\nBack up.\n"))
    [warning] = report("apply")["diagnostics"]
    assert "Back up" in qa.read()
    home.overlay(warning["hint"].partition(": ")[2])
    cli("apply")
    assert "Back up" not in qa.read()


def test_a_cut_by_number_is_told_the_words_that_it_first_meant(ship, cli, home):
    ship.upgrade(steps("Test", "Lint", "Commit", "Push"))
    home.overlay("<!-- remove: Step 2 -->\n")
    before = ship.read()
    assert "write: <!-- remove: Commit -->" in cli("apply", code=1).stderr
    assert ship.read() == before


MOVED = f"## Step 7: Commit\n\n{BODIES['Commit']} Sign it.\n\n## Step 8: Tag\n\nTag it.\n"


def move_commit(qa, path="references/steps.md"):
    qa.upgrade(steps("Test", "Push") + f"\nRead `{path}`.\n")
    (qa.checkout if isinstance(qa, Gstack) else qa.folder).joinpath(
        "references/steps.md"
    ).write_bytes(MOVED.encode())


@pytest.mark.parametrize(
    "installer",
    [Copy, pytest.param(Gstack, marks=needs_symlinks), pytest.param(GitPull, marks=needs_symlinks)],
)
@pytest.mark.parametrize(
    ("line", "headings"),
    [
        ("remove: Commit", ["Step 8: Tag"]),
        ("replace: Commit", ["Ticket", "Step 8: Tag"]),
        ("after: Step 2", ["Step 7: Commit", "Ticket", "Step 8: Tag"]),
    ],
)
def test_an_anchor_follows_into_another_file_until_revert(cli, home, installer, line, headings):
    qa = installer(home).install(steps("Test", "Commit", "Push"))
    home.overlay(OVERLAY.replace("after: Step 2", line))
    cli("apply")
    move_commit(qa)
    theirs = shape(qa.checkout) if installer is not Copy else None
    cli("apply")
    assert re.findall("## (.*)", qa.read("references/steps.md")) == headings
    assert "lost anchors" not in cli("apply", "--hook").stdout
    qa.type("every suite", "one suite")
    cli("apply")
    assert "one suite" in qa.read()
    assert qa.read().count("## Ticket") == line.startswith("remove")
    cli("revert", "qa")
    assert qa.read("references/steps.md") == MOVED
    assert theirs is None or shape(qa.checkout) == theirs


def test_a_file_is_restored_when_the_anchor_goes_and_keeps_its_edits(cli, home):
    qa = Copy(home).install()
    move_commit(qa)
    home.overlay("<!-- remove: Commit -->\n")
    cli("apply")
    cli("edit", "qa", "--file=references/steps.md", "--why=x", "--old=Tag it", "--new=Tag all")
    assert qa.read("references/steps.md") == "## Step 8: Tag\n\nTag all.\n"
    assert "-## Step 7: Commit" in cli("diff", "qa").stdout
    home.overlay("<!-- remove: Tag -->\n")
    assert "HIDDEN" in cli("apply").output
    home.overlay("Mine.\n")
    cli("apply")
    assert qa.read("references/steps.md") == MOVED.replace("Tag it", "Tag all")


def test_a_namesake_in_an_old_file_is_not_cut(cli, report, home):
    guide, mention = "## Commit\n\nHow we commit.\n", "\nSee references/guide.md.\n"
    qa = Copy(home).install(steps("Commit", "Test") + mention, guide)
    home.overlay("<!-- remove: Commit -->\n")
    cli("apply")
    qa.upgrade(steps("Test") + mention, guide)
    assert ids(report("apply")) == ["overlay.anchor-missing"]
    assert qa.read("references/guide.md") == guide


@pytest.mark.parametrize("owner", ["personal", "workspace", "_all"])
def test_a_plan_names_the_cuts_that_have_lost_their_sections(cli, home, project, owner):
    def lost():
        places = places_around(project.path)
        [skill] = find_installed(places)
        return [anchor.target for _, anchor in plan_skill(skill, places).lost_cuts]

    qa = Copy(home).install(steps("Test", "Commit"))
    lines = "<!-- remove: Commit -->\n" + "<!-- remove: Absent -->\n" * (owner == "_all")
    (project if owner == "workspace" else home).overlay(lines, "_all" if owner == "_all" else "qa")
    cli("apply")
    assert lost() == []
    qa.upgrade(steps("Test", "Lint"))
    assert lost() == ["Commit"]
