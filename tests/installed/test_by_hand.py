"""A change by hand is judged by evidence: it is yours, upstream's, or of unknown origin."""

import json
import re
import shutil
import time

import pytest

from tests.installed.installers import (
    GUIDE_1,
    GUIDE_2,
    V1,
    V2,
    WITH_RECORD,
    WITHOUT_RECORD,
    Copy,
    GitCheckout,
    GitPull,
    LinkedFolder,
    NpxSkills,
    Versions,
    WorkBuddyConnector,
    relink,
    shape,
    write_skill,
)
from tests.installed.test_originals import Plugin
from tests.private.support import command, handed
from tests.support import LARGE, Folder, needs_symlinks, skill_text

GUIDE = "references/guide.md"
OVERLAY = ".skill-overlay/overlays/qa/SKILL.local.md"
MINE = "- Ask Dana first.\n"
STEP = "- Open the home page.\n"

with_record = pytest.mark.parametrize("installer", WITH_RECORD, indirect=True)
without_record = pytest.mark.parametrize("installer", WITHOUT_RECORD, indirect=True)
any_installer = pytest.mark.parametrize("installer", WITH_RECORD + WITHOUT_RECORD, indirect=True)


@pytest.fixture
def seen(installer, cli):
    """The installed skill, after our first look at it."""
    installer.install()
    cli("apply")
    return installer


@pytest.fixture
def reasons(report):
    """The file and the reason of each edit."""

    def run():
        [skill] = report("status", "qa", code=None)["skills"]
        return sorted((edit["file"], edit["why"]) for edit in skill["edits"])

    return run


def offered(cli, text):
    """The id of the one unsettled change that adds this text, as `diff` shows it."""
    parts = re.split(r"(?m)^\+\+\+ unsettled-(\w+)/", cli("diff", "qa").stdout)
    [found] = (
        id_ for id_, diff in zip(parts[1::2], parts[2::2], strict=True) if f"+{text}" in diff
    )
    return found


@with_record
@pytest.mark.parametrize(("overlay", "end"), [(False, "\n"), (True, "\n"), (True, "\r\n")])
def test_each_place_becomes_an_edit_that_survives(installer, overlay, end, cli, home, reasons):
    qa = installer.install(V1.replace("\n", end), GUIDE_1.replace("\n", end))
    if overlay:
        home.write(OVERLAY, "Be brief.\n")
    cli("apply")
    qa.type("npm", "pnpm")
    qa.type("twice.", f"twice.{end}- Then give up.")
    qa.type("console", "log", GUIDE)
    qa.write("My notes.\n", "notes.md")
    said = cli("apply").stderr
    assert all(words in said for words in ("manual change", "skill-overlay revert", "--why"))
    expected = [(file, "changed by hand") for file in ("SKILL.md", "SKILL.md", GUIDE)]
    assert reasons() == expected

    qa.upgrade(V2.replace("\n", end), GUIDE_2.replace("\n", end))
    cli("apply")
    assert reasons() == expected
    words = ("pnpm", f"twice.{end}- Then give up.{end}", "like a new user", "Be brief.")
    assert [qa.read().count(each) for each in words] == [1, 1, 1, overlay]
    assert qa.read(GUIDE) == GUIDE_2.replace("console", "log").replace("\n", end)
    assert qa.read("notes.md") == "My notes.\n"


@with_record
@pytest.mark.parametrize("words", ["apply", "edit qa --why=Ours --old=npm --new=pnpm"])
@pytest.mark.parametrize("names", [["a.md"], ["a.md", "b.md"]], ids=["one", "two"])
def test_added_files_stay_whichever_command_meets_them(seen, words, names, cli):
    for name in names:
        seen.write(name, name)
    cli(*words.split())
    assert list(map(seen.read, names)) == names
    seen.upgrade()
    cli("apply")
    assert list(map(seen.read, names)) == names


def test_what_is_typed_right_after_an_upgrade_is_told_from_it_by_the_source(home, tmp_path, cli):
    plugin = Plugin(home, tmp_path, cli)
    plugin.install()
    cli("apply")
    plugin.release()
    plugin.install()
    plugin.live.write("SKILL.md", V2 + MINE)
    cli("apply")
    plugin.release(V2.replace("3000", "4000"))
    plugin.install()
    cli("apply")
    assert MINE in plugin.live.read("SKILL.md") or offered(cli, MINE)


@any_installer
@pytest.mark.parametrize("has_edit", [False, True])
def test_an_upgrade_is_never_taken_for_yours(seen, has_edit, cli, edit, reasons):
    if has_edit:
        edit("npm", "pnpm")
    for number in range(3):
        text, guide = V2.replace("3000", f"400{number}"), f"{GUIDE_2}Check {number}.\n"
        seen.upgrade(text, guide)
        cli("apply")
        assert reasons() == [("SKILL.md", "We use pnpm")] * has_edit
        assert (f"400{number}" in seen.read(), seen.read(GUIDE)) == (True, guide)


@without_record
def test_our_stamp_is_evidence_where_no_record_is(seen, cli, edit, reasons):
    edit("npm", "pnpm")
    seen.type(STEP, STEP + MINE)
    cli("apply")
    seen.upgrade()
    cli("apply")
    assert reasons() == [("SKILL.md", "We use pnpm"), ("SKILL.md", "changed by hand")]
    assert seen.read().count(MINE) == 1


@without_record
@pytest.mark.parametrize("when", ["at once", "upgraded", "upgraded and applied"])
@pytest.mark.parametrize("by_id", [False, True])
def test_with_no_evidence_one_command_makes_it_yours(seen, when, by_id, cli, reasons):
    seen.type(STEP, STEP + MINE)
    cli("apply")
    assert (reasons(), MINE in seen.read()) == ([], True)
    if when != "at once":
        seen.upgrade()
    if when == "upgraded and applied":
        assert "skill-overlay diff" in cli("apply").stderr
    change = offered(cli, MINE)
    cli("edit", "qa", "--capture", *["--change", change] * by_id)
    assert reasons() == [("SKILL.md", "changed by hand")]
    seen.upgrade(V2.replace("3000", "4000"))
    cli("apply")
    assert [seen.read().count(each) for each in (MINE, "4000", "Screenshots")] == [1, 1, 1]


@without_record
def test_a_change_that_only_an_edit_has_met_is_offered_after_the_upgrade(seen, cli, edit):
    seen.type(STEP, STEP + MINE)
    edit("npm", "pnpm")
    seen.upgrade()
    cli("apply")
    cli("edit", "qa", "--capture", "--change", offered(cli, MINE))
    assert [seen.read().count(each) for each in (MINE, "pnpm", "Screenshots")] == [1, 1, 1]


def test_an_added_file_with_no_evidence_is_offered_after_the_upgrade(home, cli):
    qa = WorkBuddyConnector(home).install()
    cli("apply")
    qa.write(MINE, "notes.md")
    cli("apply")
    qa.upgrade()
    cli("apply")
    cli("edit", "qa", "--capture", "--change", offered(cli, MINE))
    assert qa.read("notes.md") == MINE


@without_record
def test_force_does_not_undo_an_upgrade(seen, cli, edit):
    edit("npm", "pnpm")
    seen.upgrade()
    cli("apply", "qa", "--force")
    assert [seen.read().count(each) for each in ("pnpm", "Screenshots")] == [1, 1]


def test_force_spares_the_offer_of_a_change_that_an_upgrade_wiped(qa, cli, edit):
    cli("apply")
    qa.type(STEP, STEP + MINE)
    cli("apply")
    qa.upgrade()
    edit("npm", "pnpm")
    qa.type("twice", "thrice")
    cli("apply", "qa", "--force")
    assert "thrice" not in qa.read()
    assert offered(cli, MINE)


@needs_symlinks
@pytest.mark.parametrize("installer", [GitPull, LinkedFolder], indirect=True)
@pytest.mark.parametrize("undone", ["everything", "another edit"])
def test_upgrades_still_arrive_after_typing_through_a_link(seen, undone, cli, edit):
    name = "SKILL.md" if undone == "everything" else GUIDE
    seen.write(seen.read(name) + MINE, name)
    cli("apply")
    other = edit("forms", "fields", "--file", GUIDE)
    cli("edit", "qa", "--capture", "--change", offered(cli, MINE))
    cli("revert", "qa", *[other] * (undone == "another edit"))
    seen.upgrade()
    if undone == "everything":
        seen.type("twice", "thrice")
    cli("apply")
    assert "Screenshots" in seen.read()
    assert "login" in seen.read(GUIDE)


@with_record
@pytest.mark.parametrize("lines", [50, 51])
def test_over_fifty_lines_are_offered_and_not_taken(seen, lines, cli, reasons):
    text = "".join(f"- Try case {number}.\n" for number in range(lines))
    seen.type(STEP, STEP + text)
    cli("apply")
    assert (len(reasons()), text in seen.read()) == (lines == 50, True)
    seen.upgrade()
    cli("apply")
    if lines > 50:
        cli("edit", "qa", "--capture", "--change", offered(cli, "- Try case 50."), "--allow-large")
    assert [seen.read().count(each) for each in (text, "Screenshots")] == [1, 1]


@needs_symlinks
def test_a_prefix_that_the_installer_switches_is_not_yours(home, cli, reasons):
    qa = GitCheckout(home).install()
    cli("apply")
    for old, new in [("qa", "gstack-qa"), ("gstack-qa", "qa")]:
        qa.type(f"name: {old}", f"name: {new}")
        cli("apply")
        assert (reasons(), f"name: {new}\n" in qa.read()) == ([], True)


@any_installer
@pytest.mark.parametrize("how", ["in the block", "without comments"])
def test_text_in_an_overlaid_file_is_neither_dropped_nor_doubled(seen, how, cli, home):
    home.write(OVERLAY, "Be brief.\n")
    cli("apply")
    if how == "in the block":
        seen.type("Be brief.\n", f"Be brief.\n{MINE}")
    else:
        seen.write(re.sub(r"<!--.*?-->\n", "", seen.read()).replace(STEP, STEP + MINE))
    for step in (seen.read, seen.upgrade):
        step()
        cli("apply")
        words = (MINE, "Be brief.", "## User overlay")
        assert [seen.read().count(each) for each in words] == [1, 1, 1]


def test_text_typed_into_the_block_of_a_deleted_overlay_is_not_lost(home, cli):
    qa, overlay = Versions(home).install(), home.write(OVERLAY, "Be brief.\n")
    home.write(".skill-overlay/overlays/qa/SKILL.local/notes.md", "My notes.\n")
    cli("apply")
    qa.type("Be brief.\n", f"Be brief.\n{MINE}")
    overlay.unlink()
    cli("apply")
    qa.upgrade()
    cli("apply")
    assert qa.read().count(MINE) == 1 or offered(cli, MINE)


def test_text_in_a_block_that_clashes_with_its_overlay_is_offered_after_the_upgrade(qa, home, cli):
    home.write(OVERLAY, "Be brief.\n")
    cli("apply")
    qa.type("Be brief.", "Be curt.")
    home.write(OVERLAY, "Be thorough.\n")
    assert "[installed.edited]" in cli("apply", code=1).stderr
    qa.upgrade()
    cli("apply")
    assert offered(cli, "Be curt.")


def test_an_agents_own_skill_gets_no_edit_but_its_text_is_kept(qa, cli, reasons):
    own = V1.replace("name: qa", "name: qa\nagent_created: true")
    qa.install(own)
    cli("apply")
    qa.type(STEP, STEP + MINE)
    cli("apply")
    assert (reasons(), qa.read()) == ([], own.replace(STEP, STEP + MINE))
    qa.install(own)
    cli("apply")
    cli("edit", "qa", "--capture", "--change", offered(cli, MINE))
    assert qa.read().count(MINE) == 1


@pytest.mark.parametrize("hook", ["start-up", "use"])
def test_either_hook_alone_saves_a_change_from_the_upgrade(hook, home, project):
    def run():
        return handed(project, "kit:qa") if hook == "use" else command(project, "apply", "--hook")

    qa = Versions(home).install()
    run()
    qa.type(STEP, STEP + MINE)
    run()
    shutil.rmtree(qa.folder)
    qa.upgrade()
    command(project, "apply", "--hook")
    assert [qa.read().count(each) for each in (MINE, "Screenshots")] == [1, 1]


@needs_symlinks
@pytest.mark.parametrize("words", ["edit --capture", "init --yes"])
def test_changes_from_before_our_first_look_are_adopted_in_one_step(words, home, cli, reasons):
    qa = GitCheckout(home).install()
    qa.type(STEP, STEP + MINE)
    cli(*words.split())
    qa.upgrade()
    cli("apply")
    assert (reasons(), qa.read().count(MINE)) == ([("SKILL.md", "changed by hand")], 1)


def test_a_change_by_hand_can_get_a_better_reason_or_be_undone(home, cli, report, reasons):
    qa = Versions(home).install()
    cli("apply")
    qa.type(STEP, STEP + MINE)
    cli("apply")
    cli("edit", "qa", "--capture", "--why", "Dana knows")
    assert reasons() == [("SKILL.md", "Dana knows")]
    cli("revert", "qa", report("status", "qa")["skills"][0]["edits"][0]["id"])
    cli("apply")
    assert (reasons(), qa.read()) == ([], V1)


@needs_symlinks
def test_nothing_is_written_into_a_checkout_behind_links(home, cli, edit):
    qa = GitCheckout(home).install()
    cli("apply")
    qa.type(STEP, STEP + MINE)
    qa.type("console", "log", GUIDE)
    home.write(OVERLAY, "Be brief.\n")
    before = shape(qa.checkout)
    cli("apply")
    edit("links", "anchors", "--file", GUIDE)
    assert (qa.read().count(MINE), shape(qa.checkout)) == (1, before)
    cli("revert", "--all")
    assert shape(qa.checkout) == before


@needs_symlinks
def test_an_edit_by_hand_ends_once_you_commit_it_in_the_checkout(home, cli, reasons):
    qa = GitCheckout(home).install()
    cli("apply")
    qa.type("3000", "8080")
    cli("apply")
    assert reasons() == [("SKILL.md", "changed by hand")]
    Folder(qa.checkout).commit()
    cli("apply")
    assert (reasons(), "8080" in qa.read()) == ([], True)
    qa.upgrade(V1)
    cli("apply")
    assert qa.read() == V1


def test_a_checkouts_root_skill_gets_the_change_by_hook_and_is_never_written(qa, cli, project):
    clone = Folder(qa.folder)
    clone.commit()
    cli("init", "--yes")
    qa.type(STEP, STEP + MINE)
    before = shape(qa.folder)
    cli("apply")
    assert shape(qa.folder) == before
    assert MINE.strip() not in handed(project)
    write_skill(qa.folder, V2, GUIDE_2)
    clone.commit()
    before = shape(qa.folder)
    cli("apply")
    assert MINE.strip() in handed(project)
    cli("revert", "--all")
    assert shape(qa.folder) == before


@needs_symlinks
def test_an_editor_may_put_a_file_in_the_place_of_a_link(home, cli, reasons):
    qa = GitCheckout(home).install()
    cli("apply")
    (qa.folder / "SKILL.md").unlink()
    qa.write(V1 + MINE)
    cli("apply")
    assert reasons() == [("SKILL.md", "changed by hand")]
    qa.upgrade()
    cli("apply")
    assert [qa.read().count(each) for each in (MINE, "Screenshots")] == [1, 1]


@needs_symlinks
@pytest.mark.parametrize("was_upgraded", [False, True], ids=["still a link", "our file"])
@pytest.mark.parametrize("names", [("qa", "kit-qa"), ("kit-qa", "qa")], ids=["on", "off"])
def test_a_change_follows_the_prefix(names, was_upgraded, home, cli):
    kit, skills = Folder(home / "kit"), home / ".claude/skills"

    def set_up(name, text=V1):
        """Like gstack, name the skill in the checkout, and remove only links."""
        source = kit.write("qa/SKILL.md", text.replace("name: qa", f"name: {name}"))
        for link in [path for path in skills.glob("*/SKILL.md") if path.is_symlink()]:
            shutil.rmtree(link.parent)
        relink(skills / name / "SKILL.md", source)

    set_up(names[0])
    kit.commit()
    cli("apply")
    home.write("kit/qa/SKILL.md", kit.read("qa/SKILL.md") + MINE)
    cli("apply")
    if was_upgraded:
        set_up(names[0], V2)
        kit.commit()
        cli("apply")
    set_up(names[1], V2 if was_upgraded else V1)
    cli("apply", "--hook")
    assert [path.name for path in skills.iterdir()] == [names[1]]
    assert (skills / names[1] / "SKILL.md").read_text().count(MINE) == 1
    assert "warning" not in cli("status").stderr


@needs_symlinks
def test_using_any_skill_saves_a_change_to_another(home, project):
    qa = NpxSkills(home).install()
    home.write(".claude/skills/upgrade/SKILL.md", V1.replace("qa", "upgrade"))
    command(project, "apply", "--hook")
    handed(project, "upgrade")
    qa.type(STEP, STEP + MINE)
    handed(project, "upgrade")
    qa.upgrade()
    command(project, "apply", "--hook")
    assert qa.read().count(MINE) == 1


@pytest.mark.parametrize("first", ["apply --hook", "apply", "init --yes"])
def test_a_workspaces_skill_takes_a_change_once_you_trust_it(first, project, cli):
    def install(text, version):
        lock = {"skills": {"qa": {"source": "acme/kit", "computedHash": version}}}
        project.write("skills-lock.json", json.dumps(lock))
        return Copy(project).install(text)

    qa = install(V1, "one")
    cli(*first.split())
    qa.type(STEP, STEP + MINE)
    said = cli("apply", "--hook").stdout
    install(V2, "two")
    cli("apply", "--hook")
    assert ("if you trust it" in said) == (MINE not in qa.read()) == (first == "apply --hook")
    cli("apply")
    assert [qa.read().count(each) for each in (MINE, "Screenshots")] == [1, 1]


def test_a_change_that_you_commit_under_our_stamp_is_yours(project, cli, edit, reasons):
    qa = Copy(project).install()
    edit("npm", "pnpm")
    project.commit()
    qa.type(STEP, STEP + MINE)
    project.commit()
    cli("apply")
    assert ("SKILL.md", "changed by hand") in reasons()


def test_a_tracked_skill_is_quiet_about_a_change_until_it_is_wiped(project, cli):
    qa = Copy(project).install()
    project.commit()
    cli("apply")
    qa.type(STEP, STEP + MINE)
    assert "unsettled" not in cli("apply").stderr + cli("status").stdout
    qa.upgrade()
    assert "[installed.unsettled]" in cli("apply").stderr
    cli("edit", "qa", "--capture", "--change", offered(cli, MINE))
    assert [qa.read().count(each) for each in (MINE, "Screenshots")] == [1, 1]


def test_diff_shows_the_words_of_a_change_that_no_longer_fits(home, cli):
    qa = Versions(home).install()
    cli("apply")
    qa.type("3000", "8080")
    cli("apply")
    assert "8080" in cli("edit", "qa", "--capture").stdout
    qa.upgrade(V1.replace("3000", "4000"))
    cli("apply", code=1)
    assert "+Start the server on port 8080." in cli("diff", "qa").stdout


def test_an_added_file_outlasts_an_uninstall(home, project, cli):
    write_skill(project / "kit/qa", V1, GUIDE_1)
    cli("install", "./kit")
    home.write(".claude/skills/qa/notes.md", MINE)
    home.write(".claude/skills/qa/SKILL.md", V1 + MINE)
    assert "[edit.adopted]" in cli("uninstall", "qa").stderr
    cli("install", "./kit")
    assert [home.read(f".claude/skills/qa/{n}").count(MINE) for n in ("notes.md", "SKILL.md")] == [
        1,
        1,
    ]


def test_a_replaced_file_with_another_version_is_never_offered_as_yours(cli, home):
    live, text = ".claude/skills/qa/SKILL.md", "---\nname: qa\ndescription: QA.\nversion: {}\n---\n"
    home.write(live, text.format(1) + "Use npm.\n")
    home.write(OVERLAY, "Be brief.\n")
    cli("apply")
    home.write(live, text.format(2) + "Use yarn.\n")
    cli("apply")
    assert "unsettled" not in cli("diff", "qa").output
    assert "you have not changed this file" in cli("edit", "qa", "--capture", code=1).stderr


@pytest.mark.parametrize("command", [["apply"], ["apply", "--hook"], ["edit", "--capture"]])
def test_text_typed_into_the_overlay_for_all_reaches_every_skill_at_once(command, cli, home):
    for name in ("a", "b", "c"):
        home.write(f".claude/skills/{name}/SKILL.md", skill_text(name))
    home.write(".skill-overlay/overlays/_all/SKILL.local.md", "Be brief.\n")
    for _ in range(2):
        cli(*command)
        time.sleep(0.05)  # What has only just been written is not cached.
    cli(*command)
    # The first skill has a write of its own, before the typed text is met.
    home.write(".claude/skills/a/SKILL.md", skill_text("a"))
    live = ".claude/skills/b/SKILL.md"
    home.write(live, home.read(live).replace("Be brief.", "Be very brief."))
    said = cli(*command).output
    assert all("Be very brief." in home.read(f".claude/skills/{n}/SKILL.md") for n in "abc")
    assert ("by hand in b" if "--hook" in command else "edit.adopted") in said


@pytest.mark.parametrize("has_overlay", [False, True])
@pytest.mark.parametrize("command", ["revert", "apply"])
def test_update_replaces_a_large_change_that_you_call_the_authors(
    command, has_overlay, cli, home, report
):
    source, live = Folder(home / "source"), Folder(home / ".claude/skills/qa")
    source.write("qa/SKILL.md", V1)
    if has_overlay:
        home.write(OVERLAY, MINE)
    cli("install", source.path)
    live.write("SKILL.md", live.read("SKILL.md").replace(STEP, f"{STEP}{LARGE}\n"))
    [change] = report("apply", code=None)["decisions"]
    cli(command, "qa", change["id"] if command == "revert" else "--upgraded")
    assert report("status")["skills"][0]["state"] == ("current" if has_overlay else "untouched")
    source.write("qa/SKILL.md", V2)
    cli("update")
    assert [each in live.read("SKILL.md") for each in ("Screenshots", LARGE)] == [True, False]
    copies = Folder(home / ".skill-overlay/qa/_copies").contents()
    assert any(LARGE.encode() in data for data in copies.values())
    assert report("update")["skills"][0]["action"] == "unchanged"


def test_the_status_of_an_uninstalled_skill_does_not_deny_the_others(cli, home):
    for name in ("a", "b"):
        home.write(f".claude/skills/{name}/SKILL.md", skill_text(name))
    cli("edit", "a", "--why", "Ours", "--old", "for a", "--new", "for us")
    shutil.rmtree(home / ".claude/skills/a")
    said = cli("status", "a").stderr
    assert "installed.missing" in said
    assert "No skill is installed" not in said
