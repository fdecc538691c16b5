"""What the first release stored. Every later release has to pass this as it stands."""

import json
import os
import shutil

from tests.support import needs_symlinks, skill_text

QA = ".claude/skills/qa"
OLD_QA = "# QA\n\n## Setup\n\nInstall with npm.\n\nStart the server on port 3000.\n\n"
OLD_QA += "## Report\n\nList each bug.\n"
EDITS = {
    "qa": ["We use pnpm | not <npm>, naïvely", "3000 is taken"],
    "ship": ["Our branch is main"],
    "acme:plan": ["We plan daily"],
    "review": ["Once misses things"],
}


def applied_edits(result):
    return {
        skill["name"]: [edit["why"] for edit in skill["edits"] if edit["status"] == "APPLIED"]
        for skill in result["skills"]
        if skill["edits"]
    }


def test_it_opens_whole(report):
    status = report("status")
    assert status["diagnostics"] == []
    assert applied_edits(status) == EDITS
    assert {
        (skill["name"], overlay["layer"], overlay["attached"])
        for skill in status["skills"]
        for overlay in skill["overlays"]
    } == {
        ("qa", "personal", False),
        ("qa", "workspace", True),
        ("review", "personal", True),
        ("lint", "workspace", False),
    }


def test_the_log_has_every_event(report):
    entries = report("log", "qa")["entries"]
    assert " ".join(entry["event"] for entry in entries) == (
        "overlay pointer upstream edit upstream edit edit revert upstream upstream replay replay "
        "saved"
    )
    folder = os.path.dirname(report("log", "qa")["ledger"])
    assert all(os.path.isfile(f"{folder}/{e['snapshot']}") for e in entries if e["snapshot"])


def test_the_diffs_come_from_the_snapshots(cli):
    assert "-Install with npm.\n+Install with pnpm.\n" in cli("diff", "qa").stdout
    assert "-Serve on port 3000.\n+Start the server" in cli("diff", "qa", "--upstream").stdout


def test_the_old_comments_are_not_doubled(cli, home):
    home.overlay("## Mine\n\nPut the newest bug first.\n")
    cli("apply")
    text = home.read(f"{QA}/SKILL.md")
    assert "worst bug" not in text
    for once in ("newest bug", "skill-overlay:stamp", f"@{QA}/SKILL.local.md"):
        assert text.count(once) == 1


def test_everything_returns_after_an_upgrade_that_deletes_the_folder(report, home):
    shutil.rmtree(home / QA)
    home.write(f"{QA}/SKILL.md", skill_text("qa", OLD_QA + "\nAdd a screenshot.\n"))
    home.write(f"{QA}/notes/ports.md", "All ports\r\n\r\nTry 3000 first.\r\n")
    assert applied_edits(report("apply")) == EDITS
    text = home.read(f"{QA}/SKILL.md")
    for kept in ("with pnpm", "worst bug", "List each bug", "screenshot", f"@{QA}/SKILL.local.md"):
        assert kept in text
    assert home.read(f"{QA}/notes/ports.md") == "All ports\r\n\r\nTry 8080 first.\r\n"
    assert "worst bug" in home.read(f"{QA}/SKILL.local.md")


def test_a_plugins_edit_follows_it_to_a_new_folder(cli, home):
    listed = ".claude/plugins/installed_plugins.json"
    home.write(listed, home.read(listed).replace("1.0.0", "2.0.0"))
    new = ".claude/plugins/cache/market/acme/2.0.0/skills/plan/SKILL.md"
    home.write(new, skill_text("plan", "# Planning\n\nPlan a week.\n"))
    cli("apply", "--accept")
    assert "# Planning\n\nPlan a day.\n" in home.read(new)


def test_the_stamp_still_shows_a_change_by_hand(cli, home):
    by_hand = home.read(f"{QA}/SKILL.md") + "By hand, again.\n"
    home.write(f"{QA}/SKILL.md", by_hand)
    assert "[edit.adopted]" in cli("apply").stderr
    assert home.read(f"{QA}/SKILL.md").count("By hand, again.") == 1


def test_one_edit_or_all_can_be_reverted(cli, report, home):
    cli("revert", "qa", report("status", "qa")["skills"][0]["edits"][0]["id"])
    assert "with npm" in home.read(f"{QA}/SKILL.md")
    assert "8080" in home.read(f"{QA}/notes/ports.md")
    cli("revert", "qa")
    assert home.read(f"{QA}/SKILL.md") == skill_text("qa", OLD_QA)
    assert home.read(f"{QA}/notes/ports.md") == "Ports\r\n\r\nTry 3000 first.\r\n"


@needs_symlinks
def test_a_remembered_link_is_followed_and_put_back(cli, home):
    home.write("kit/ship/SKILL.md", skill_text("ship", "# Ship it\n\nPush to master.\n"))
    cli("apply", "--accept")
    assert "# Ship it\n\nPush to main.\n" in home.read(".claude/skills/ship/SKILL.md")
    cli("revert", "ship")
    assert os.readlink(home / ".claude/skills/ship/SKILL.md") == "../../../kit/ship/SKILL.md"


def test_the_receipt_lets_install_upgrade(cli, home, project):
    home.write("source/review/SKILL.md", skill_text("review", "# Reviews\n\nRead the diff once.\n"))
    cli("install", home / "source", "--scope", "workspace", "--accept")
    assert "# Reviews\n\nRead the diff twice.\n" in project.read(".claude/skills/review/SKILL.md")


def test_the_hooks_command_heals_the_trusted_workspace(cli, home, project):
    [group] = json.loads(home.read(".claude/settings.json"))["hooks"]["SessionStart"]
    project.write(".claude/skills/review/SKILL.md", home.read("source/review/SKILL.md"))
    answer = cli(*group["hooks"][0]["command"].rpartition("skill-overlay ")[2].split()).stdout
    assert json.loads(answer)["hookSpecificOutput"]["reloadSkills"]
    assert "twice" in project.read(".claude/skills/review/SKILL.md")


def test_the_journal_undoes_init(cli, home, project):
    cli("init", "--undo", "--yes")
    for added in (".claude/settings.json", ".claude/skills/change-skill"):
        assert not (home / added).exists()
    assert not (project / ".gitignore").exists()


def test_built_files_are_still_known_as_ours(cli, project):
    project.template("deploy", "# Deploy\n")
    (project / "skills/deploy/hosts.md.tmpl").unlink()
    cli("build", "--in-place")
    cli("build")
    for folder in ("skills/deploy", "build/skills/deploy"):
        assert "# Deploy" in project.read(f"{folder}/SKILL.md")
        assert not (project / folder / "hosts.md").exists()


def test_the_pin_holds_and_notices_drift(report, project):
    [wrapped] = report("check")["wrapped"]
    assert wrapped["state"] == "pinned"
    assert wrapped["allowed_tools"] == ["fs.read", "shell.exec", "web.search"]
    project.write("vendor/digest/style.md", "Be long.\n")
    assert report("check")["wrapped"][0]["drift"]["files"] == ["style.md"]


def test_an_export_grows(cli, project):
    old = project.read("AMENDMENT.yaml")
    cli("note", "Check the licence.", "--skill", "review", "--as", "amendment", "--export")
    assert project.read("AMENDMENT.yaml") == old + "- Check the licence.\n"


def test_a_catalogs_overlay_is_not_joined_again(cli, home, project):
    reworded = project.read(".claude/skills/lint/SKILL.local.md").replace("no warning", "none")
    project.overlay(reworded, "lint")
    cli("suggest", "--catalog", home / "catalog", "--yes")
    assert project.read(".claude/skills/lint/SKILL.local.md") == reworded
