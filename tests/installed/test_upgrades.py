import os
import shutil

import pytest

from tests.installed.installers import (
    GUIDE_1,
    GUIDE_2,
    V1,
    V2,
    Copy,
    LinkedFolder,
    NpxSkills,
    shape,
)
from tests.support import Folder, needs_symlinks

GUIDE = "references/guide.md"


def ids(report):
    return [found["id"] for found in report["diagnostics"]]


@pytest.mark.parametrize("end", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_one_command_brings_everything_back(installer, end, cli, edit, report, project, home):
    installer.install(V1.replace("\n", end), GUIDE_1.replace("\n", end))
    edit("port 3000", "port 8080")
    edit("twice.\n", "twice.\n- Clear the cache.\n")
    edit("the links", "the anchors", "--file", GUIDE)
    installer.write("## Tone\n\nBe brief.\n", "SKILL.local.md")
    project.overlay("## Tests\n\nRun make test.\n")
    cli("apply")

    installer.upgrade(V2.replace("\n", end), GUIDE_2.replace("\n", end))
    checkout = Folder(installer.checkout).contents()
    [skill] = report("apply")["skills"]

    assert skill["origin"] == installer.origin
    assert [each["status"] for each in skill["edits"]] == ["APPLIED"] * 3
    text = installer.read()
    for piece in ("like a new user", "port 8080", "- Clear the cache.", "Be brief.", "@.claude/"):
        assert text.count(piece) == 1
    assert "make test" not in text
    assert text.count("\n") == text.count(end)
    assert installer.read(GUIDE) == GUIDE_2.replace("links", "anchors").replace("\n", end)
    assert installer.read("SKILL.local.md") == "## Tone\n\nBe brief.\n"
    assert Folder(installer.checkout).contents() == checkout

    before = shape(home.path)
    assert report("apply")["skills"][0]["state"] == "current"
    assert shape(home.path) == before


def test_revert_gives_back_what_the_installer_wrote(installer, cli, edit, home):
    installer.install()
    before = shape(installer.folder), installer.read(), installer.read(GUIDE)
    edit("port 3000", "port 8080")
    edit("the links", "the anchors", "--file", GUIDE)
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", "mine")
    cli("apply")
    assert "mine" in installer.read()
    assert "is kept" in cli("revert", "qa").stderr
    assert (shape(installer.folder), installer.read(), installer.read(GUIDE)) == before


def test_a_skill_with_no_change_of_yours_is_not_touched(installer, report, home):
    installer.install()
    before = shape(home.path)
    assert report("apply")["skills"] == []
    ours = {".skill-overlay": {}, ".cache": {}}
    assert shape(home.path) | ours == before | ours


def test_reading_commands_write_nothing(qa, cli, edit, home):
    edit("port 3000", "port 8080")
    qa.upgrade()
    before = shape(home.path)
    assert "pending" in cli("apply", "--dry-run").stdout
    assert "pending" in cli("status").stdout
    assert "+Start the server on port 8080." in cli("diff", "qa").stdout
    assert "+## Screenshots" in cli("diff", "qa", "--upstream").stdout
    assert "We use port 8080" in cli("log", "qa").stdout
    assert shape(home.path) == before


class TestAFailedEdit:
    @pytest.fixture
    def edits(self, qa, edit):
        made = [edit("3000", "8080"), edit("every bug", "each defect"), edit("twice", "once")]
        qa.upgrade(V2.replace("3000", "4000").partition("\n## Report")[0])
        return made

    def test_blocks_no_other_and_leaves_upstreams_text(self, edits, qa, cli, report, home):
        [skill] = report("apply", code=1)["skills"]
        assert [each["status"] for each in skill["edits"]] == ["CONFLICT", "STALE", "APPLIED"]
        assert "port 4000" in qa.read()
        assert "a failure once" in qa.read()
        shown = cli("apply", code=1).stdout
        for line in ("base     | Start the server on port 3000.", "port 8080.", "port 4000."):
            assert line in shown
        assert home.read(".skill-overlay/qa/ledger.md").count("| CONFLICT |") == 1

    def test_is_settled_by_redo_or_revert(self, edits, qa, cli, report):
        cli("edit", "qa", "--redo", edits[0], "--old", "4000", "--new", "8080")
        cli("apply", code=1)
        cli("revert", "qa", edits[1])
        [skill] = report("apply")["skills"]
        assert [each["why"] for each in skill["edits"]] == ["We use once", "We use 8080"]

    def test_is_redone_by_an_edit_of_the_words_that_clashed(self, edits, edit, report):
        edit("4000", "9090")
        [skill] = report("apply", code=1)["skills"]
        assert edits[0] not in [each["id"] for each in skill["edits"]]


class TestOverlays:
    def test_one_that_the_user_deleted_leaves_the_skill_and_stays_in_the_history(
        self, qa, cli, home
    ):
        overlay = home.overlay("my words")
        cli("apply")
        overlay.unlink()
        cli("apply")
        assert qa.read() == V1
        qa.upgrade()
        cli("apply")
        assert not overlay.exists()
        assert b"my words" in Folder(home / ".skill-overlay").contents().values()

    def test_one_deleted_after_revert_does_not_return(self, qa, cli, home):
        overlay = home.overlay("mine")
        cli("apply")
        cli("revert", "qa")
        overlay.unlink()
        cli("apply")
        assert (qa.read(), overlay.exists()) == (V1, False)

    @needs_symlinks
    def test_a_safe_folder_is_suggested_where_an_upgrade_takes_the_folder(self, cli, home):
        NpxSkills(home).install().write("mine", "SKILL.local.md")
        assert "~/.skill-overlay/overlays/qa/SKILL.local.md" in cli("apply").stderr

    def test_conflict_markers_never_reach_the_skill(self, qa, cli, home):
        home.overlay("<<<<<<< HEAD\nmine\n")
        assert "[skill.conflict]" in cli("apply", code=1).stderr
        assert qa.read() == V1

    def test_a_pointer_stays_in_other_workspaces(self, qa, cli, project, tmp_path, monkeypatch):
        project.overlay("ours")
        cli("apply")
        text = qa.read()
        assert text.index("@.claude/skills/qa/SKILL.local.md ") < text.index("# QA")
        monkeypatch.chdir(Folder(tmp_path / "other").path)
        cli("apply")
        assert qa.read() == text

    def test_text_that_was_built_in_never_shows_twice(self, qa, cli, project, home):
        project.template(body="# QA\n\n<<USER_OVERLAY>>\n")
        project.overlay("## Team\nours\n")
        home.overlay("## Me\nthe author\n")
        cli("build")
        qa.upgrade(project.read("build/skills/qa/SKILL.md"))
        home.overlay("## Me\nthe user\n")
        cli("apply")
        counts = [qa.read().count(text) for text in ("ours", "the author", "the user", "@.claude")]
        assert counts == [1, 0, 1, 0]

    def test_broken_frontmatter_is_no_obstacle(self, qa, cli, edit, home):
        qa.install(V1.replace("Use it for qa.", "Setup: hooks"))
        home.overlay("mine")
        edit("3000", "8080")
        assert qa.read().startswith("---\nname: qa\ndescription: Setup: hooks\n---\n")
        assert "mine" in qa.read()


@needs_symlinks
class TestAnUnfoldedFolder:
    def test_follows_the_checkouts_files(self, cli, edit, home):
        qa = LinkedFolder(home).install()
        edit("3000", "8080")
        shutil.rmtree(qa.checkout / "references")
        Folder(qa.checkout).write("run.sh", "new")
        cli("apply")
        assert sorted(os.listdir(qa.folder)) == ["SKILL.md", "run.sh"]
        assert qa.read("run.sh") == "new"

    def test_gives_up_its_overlay_to_become_a_link_again(self, cli, edit, home):
        qa = LinkedFolder(home).install()
        edit("3000", "8080")
        qa.write("mine", "SKILL.local.md")
        cli("revert", "qa")
        assert qa.folder.is_symlink()
        assert home.read(".skill-overlay/overlays/qa/SKILL.local.md") == "mine"


def test_a_removed_skill_is_reported_and_its_changes_return_with_it(qa, cli, edit, report):
    edit("3000", "8080")
    shutil.rmtree(qa.folder)
    assert ids(report("apply")) == ["installed.missing"]
    assert "+Start the server on port 8080." in cli("diff", "qa").stdout
    qa.upgrade()
    cli("apply")
    assert "8080" in qa.read()
    shutil.rmtree(qa.folder)
    cli("revert", "qa")
    assert ids(report("apply")) == []


def test_a_lost_store_starts_afresh_and_notes_the_gap(qa, cli, edit, report, home):
    home.overlay("old words")
    edit("3000", "8080")
    shutil.rmtree(home / ".skill-overlay")
    home.overlay("new words")
    assert ids(report("apply")) == ["store.gap"]
    assert "| gap |" in home.read(".skill-overlay/qa/ledger.md")
    assert [word in qa.read() for word in ("8080", "old words", "new words")] == [True, False, True]
    assert ids(report("apply")) == []


def test_a_change_of_line_ends_alone_is_no_upgrade(qa, cli, edit):
    edit("3000", "8080")
    qa.write(qa.read().replace("\n", "\r\n"))
    assert "current" in cli("apply", "--verbose").stdout
    qa.upgrade(V1.replace("\n", "\r\n"))
    assert "upgraded" not in cli("apply").stdout
    assert "port 8080.\r\n" in qa.read()


class TestAWorkspacesSkill:
    @pytest.fixture
    def qa(self, project):
        return Copy(project).install()

    def test_commits_no_personal_text_or_local_path(self, qa, edit, project, home, tmp_path):
        home.overlay("my secret")
        project.overlay("our rule")
        edit("3000", "8080")
        assert "our rule" in qa.read()
        assert "@~/.claude/skills/qa/SKILL.local.md " in qa.read()
        for content in project.contents().values():
            assert b"my secret" not in content
            assert os.fsencode(tmp_path) not in content

    def test_works_at_once_in_a_second_clone(self, qa, cli, edit, project, tmp_path, monkeypatch):
        edit("3000", "8080")
        project.commit()
        project.git("clone", "-q", "-c", "core.autocrlf=true", ".", str(tmp_path / "clone"))
        clone = Folder(tmp_path / "clone")
        monkeypatch.chdir(clone.path)
        cli("apply")
        assert clone.git("status", "--porcelain") == ""
        theirs = Copy(clone).upgrade()
        cli("apply")
        assert "8080" in theirs.read()

    def test_merges_entries_from_two_branches(self, qa, cli, edit, report, project):
        project.commit()
        project.git("checkout", "-qb", "side")
        edit("3000", "8080")
        project.commit()
        project.git("checkout", "-q", "-")
        edit("every bug", "each defect")
        project.commit()
        with pytest.raises(Exception, match="merge"):
            project.git("merge", "side")
        assert (
            project.git("diff", "--name-only", "--diff-filter=U") == ".claude/skills/qa/SKILL.md\n"
        )
        assert len(report("apply")["skills"][0]["edits"]) == 2
        assert [word in qa.read() for word in ("8080", "each defect", "<<<")] == [True, True, False]


def test_an_overlay_is_safe_in_a_folder_that_our_own_install_wrote(cli, project, home):
    project.template()
    cli("install", ".")
    home.overlay("mine")
    assert "overlay.at-risk" not in cli("apply").stderr


@pytest.mark.parametrize("text", [V1, V2], ids=["guide alone", "whole skill"])
@pytest.mark.parametrize("apply_first", [True, False])
def test_a_revert_keeps_an_edit_that_upstream_has_adopted(installer, text, apply_first, cli, edit):
    installer.install()
    edit("the links", "the anchors", "--file", GUIDE)
    adopted = GUIDE_1.replace("links", "anchors")
    installer.upgrade(text, adopted)
    if apply_first:
        cli("apply")
    cli("revert", "qa")
    assert (installer.read(), installer.read(GUIDE)) == (text, adopted)


def test_a_revert_undoes_an_edit_in_a_file_that_the_upgrade_left_alone(qa, cli, edit):
    edit("the links", "the anchors", "--file", GUIDE)
    os.utime(qa.folder / GUIDE, (0, 0))  # As after a move to another machine.
    cli("apply")
    qa.write(V2)
    cli("revert", "qa")
    assert (qa.read(), qa.read(GUIDE)) == (V2, GUIDE_1)


@needs_symlinks
def test_one_apply_takes_in_an_overlay_that_is_new_in_a_linked_checkout(cli, edit, home):
    qa = LinkedFolder(home).install()
    edit("npm", "pnpm")
    (qa.checkout / "SKILL.local.md").write_text("Be brief.\n")
    cli("apply")
    assert "Be brief." in qa.read()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_version_is_read_with_any_line_ends(end, home, cli, report):
    text = V1.replace("name: qa\n", "name: qa\nversion: 1.10\n").replace("\n", end)
    home.write(".claude/skills/copied/SKILL.md", text)
    cli("install", home.write("source/qa/SKILL.md", text).parent)
    assert [each["version"] for each in report("status")["skills"]] == ["1.10", "1.10"]
