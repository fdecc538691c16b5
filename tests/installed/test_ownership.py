"""Whose text is it? Upstream's is never undone, yours is never lost, a checkout never written."""

import json
import shutil
from pathlib import Path

import pytest

from tests.installed.installers import (
    GUIDE_1,
    V1,
    V2,
    ClaudePlugin,
    Copy,
    GitPull,
    LinkedFolder,
    NpxSkills,
    WorkBuddyMarketplace,
    relink,
    shape,
    write_skill,
)
from tests.support import Folder, needs_symlinks

GUIDE = "references/guide.md"
ANCHORS = GUIDE_1.replace("links", "anchors")


class TestUpstreamTakesYourChange:
    def test_in_another_file_and_revert_leaves_it(self, cli, edit, home):
        qa = WorkBuddyMarketplace(home).install()
        edit("links", "anchors", "--file", GUIDE)
        qa.upgrade(V2, ANCHORS)
        assert "APPLIED" in cli("apply", "--verbose").stdout
        cli("revert", "qa")
        assert qa.read(GUIDE) == ANCHORS

    @pytest.mark.parametrize("text", [V1, V2], ids=["alone", "with others"])
    def test_after_you_reverted_it_and_apply_leaves_it(self, qa, cli, edit, text):
        cli("revert", "qa", edit("links", "anchors", "--file", GUIDE))
        qa.upgrade(text, ANCHORS)
        cli("apply")
        assert qa.read(GUIDE) == ANCHORS

    def test_in_a_release_that_we_install_and_revert_leaves_it(self, cli, edit, home, tmp_path):
        source = tmp_path / "source/qa"
        write_skill(source, V1, GUIDE_1)
        cli("install", source, "--scope", "personal")
        edit("links", "anchors", "--file", GUIDE)
        write_skill(source, V2, ANCHORS)
        cli("install", source, "--scope", "personal")
        cli("revert", "qa")
        assert Copy(home).read(GUIDE) == ANCHORS

    def test_that_you_captured_and_revert_leaves_it(self, qa, cli, home):
        changed = V1.replace("3000", "8080")
        qa.write(changed)
        cli("edit", "qa", "--why", "w", "--capture", "--base", home.write("base.md", V1))
        qa.upgrade(changed)
        cli("apply")
        cli("revert", "qa")
        assert qa.read() == changed


def test_a_shipped_stamp_is_not_ours_even_on_a_base_that_we_know(qa, cli, edit, project):
    fork = Copy(project).install()
    edit("npm", "bun", name="workspace/qa")
    shipped = fork.read()
    shutil.rmtree(project / ".claude")
    edit("3000", "8080")
    qa.upgrade(shipped)
    cli("apply")
    assert ("bun" in qa.read(), "8080" in qa.read(), qa.read().count(":stamp")) == (True, True, 1)


def test_an_upgrade_that_patched_the_file_does_not_take_your_edits_for_its_own(qa, cli, edit):
    edit("3000", "8080")
    qa.write(qa.read().replace("npm", "bun"))
    cli("apply", "--upgraded")
    assert "8080" in qa.read()
    cli("revert", "qa")
    assert qa.read() == V1.replace("npm", "bun")


def test_a_capture_does_not_undo_an_edit_that_has_yet_to_reach_the_file(qa, cli, edit):
    edit("3000", "8080")
    behind = qa.read()
    edit("every bug", "each defect")
    qa.write(behind.replace("npm", "bun"))
    cli("edit", "qa", "--why", "w", "--capture")
    assert all(word in qa.read() for word in ("8080", "each defect", "bun"))


def test_a_shared_reason_does_not_drop_another_edit_that_failed(qa, cli, edit, report):
    edit("3000", "8080", why="House style")
    other = edit("twice", "once", why="House style")
    qa.upgrade(V1.replace("3000", "4000").replace("twice", "thrice"))
    edit("4000", "8080", why="House style")
    edits = report("apply", code=1)["skills"][0]["edits"]
    assert [(each["id"] == other, each["status"]) for each in edits] == [
        (True, "CONFLICT"),
        (False, "APPLIED"),
    ]


def test_force_does_not_undo_your_work_on_your_own_skill(qa, cli, home):
    qa.install(V1.replace("name: qa", "name: qa\nagent_created: true"))
    home.overlay("mine")
    cli("apply")
    qa.write(qa.read().replace("npm", "bun"))
    cli("apply", "--force")
    assert "bun" in qa.read()


def test_a_misnamed_file_elsewhere_does_not_take_a_plugins_overlay_out(cli, home):
    qa = ClaudePlugin(home).install()
    qa.write("mine", "SKILL.local.md")
    home.write(".claude/skills/qa/SKILL.local.txt", "stray")
    cli("apply")
    assert "mine" in qa.read()


def test_an_edit_of_the_last_line_end_alone_is_written(qa, edit):
    edit("console.\n", "console.", "--file", GUIDE)
    assert qa.read(GUIDE) == GUIDE_1.rstrip()


def test_a_revert_that_cannot_reach_the_skill_says_so(qa, cli, edit, home):
    made = edit("3000", "8080")
    home.overlay(b"caf\xe9")
    assert "[file.encoding]" in cli("revert", "qa", made, code=1).stderr


def test_gits_own_files_cannot_be_edited(qa, cli):
    qa.write("a", ".git/config")
    flags = ["--why", "w", "--file", ".git/config", "--old", "a", "--new", "b"]
    assert "[edit.refused]" in cli("edit", "qa", *flags, code=1).stderr


@needs_symlinks
@pytest.mark.parametrize("installer", [GitPull, LinkedFolder])
def test_a_skill_that_left_its_checkout_is_reported(installer, edit, report, home):
    qa = installer(home).install()
    edit("3000", "8080")
    shutil.rmtree(qa.checkout)
    assert [found["id"] for found in report("apply")["diagnostics"]] == ["installed.missing"]
    assert "8080" in qa.read()


@needs_symlinks
def test_a_safe_folder_is_suggested_for_npx_skills_without_its_record(cli, home):
    NpxSkills(home).install().write("mine", "SKILL.local.md")
    (home / ".agents/.skill-lock.json").unlink()
    assert "[overlay.at-risk]" in cli("apply").stderr


def test_a_safe_folder_is_suggested_once_any_installer_took_the_overlay(qa, cli):
    qa.write("mine", "SKILL.local.md")
    cli("apply")
    shutil.rmtree(qa.folder)
    qa.upgrade()
    assert "~/.skill-overlay/overlays/qa/SKILL.local.md" in cli("apply").stderr


def test_an_overlay_that_an_upgrade_took_returns_beside_a_new_one_elsewhere(cli, home):
    qa = WorkBuddyMarketplace(home).install()
    qa.write("old words", "SKILL.local.md")
    cli("apply")
    qa.upgrade()
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", "new words")
    cli("apply")
    assert qa.read("SKILL.local.md") == "old words"
    assert qa.read().index("new words") < qa.read().index("old words")


def test_an_overlay_that_a_new_one_keeps_from_returning_is_pointed_out(cli, report, home):
    qa = WorkBuddyMarketplace(home).install()
    qa.write("old words", "SKILL.local.md")
    cli("apply")
    qa.upgrade()
    qa.write("new words", "SKILL.local.md")
    found = {each["id"]: each["path"] for each in report("apply")["diagnostics"]}
    assert Path(found["overlay.displaced"]).read_text() == "old words"


class TestAWorkspacesStore:
    def test_takes_no_personal_text_that_was_built_in(self, cli, edit, project, home):
        source = Copy(home).install()
        home.overlay("my secret")
        cli("apply")
        qa = Copy(project).install(built := source.read())
        shutil.rmtree(source.folder)
        cli("apply")
        assert qa.read() == built
        edit("3000", "8080")
        qa.upgrade(built.replace("npm", "bun"))
        cli("apply")
        assert "8080" in qa.read()
        assert [name for name, data in project.contents().items() if b"secret" in data] == []

    @needs_symlinks
    def test_takes_no_file_from_outside_through_a_link(self, cli, edit, project, home):
        qa = Copy(project).install()
        edit("links", "anchors", "--file", GUIDE)
        relink(qa.folder / GUIDE, home.write("diary.md", "my secret"))
        assert "[edit.refused]" in cli("apply", code=1).stderr
        assert b"my secret" not in Folder(project / ".skill-overlay").contents().values()

    @needs_symlinks
    @pytest.mark.parametrize("installer", [GitPull, LinkedFolder])
    def test_takes_the_files_of_a_linked_skill(self, installer, cli, edit, project, tmp_path):
        qa = installer(project)
        qa.checkout = tmp_path / "checkout"
        qa.install()
        if installer is LinkedFolder:
            relink(qa.folder, qa.checkout)
        edit("3000", "8080")
        edit("links", "anchors", "--file", GUIDE)
        assert (qa.read(GUIDE), Folder(qa.checkout).read(GUIDE)) == (ANCHORS, GUIDE_1)


@needs_symlinks
class TestAPlugin:
    @pytest.fixture
    def qa(self, home):
        return ClaudePlugin(home).install()

    @staticmethod
    def move(folder, target):
        shutil.move(folder, target)
        folder.symlink_to(target)

    @pytest.mark.parametrize("level", [0, 1, 2, 3], ids=["skills", "version", "plugin", "market"])
    def test_behind_a_link_to_a_checkout_is_listed_and_never_written(self, qa, cli, home, level):
        self.move(qa.folder.parents[level], qa.checkout)
        before = shape(qa.checkout)
        assert "kit:qa" in cli("status").stdout
        refused = cli("edit", "qa", "--why", "w", "--old", "3000", "--new", "1", code=1)
        home.overlay("mine")
        for result in (refused, cli("apply", code=1)):
            assert "[installed.checkout]" in result.stderr
        cli("revert", "qa")
        assert shape(qa.checkout) == before

    def test_loaded_straight_from_a_checkout_is_never_written(self, qa, cli, home):
        shutil.move(qa.folder.parents[1], qa.checkout)
        Folder(qa.checkout).commit()
        listed = {"plugins": {"kit@market": [{"installPath": str(qa.checkout)}]}}
        home.write(".claude/plugins/installed_plugins.json", json.dumps(listed))
        home.overlay("mine")
        assert "[installed.checkout]" in cli("apply", code=1).stderr
        assert Folder(qa.checkout).git("status", "--porcelain") == ""

    def test_in_an_agents_folder_that_is_a_link_is_followed(self, qa, edit, home):
        self.move(home / ".claude", home / "dotfiles")
        edit("3000", "8080")
        assert "8080" in qa.read()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("SKILL.md", V1.partition("---\n\n")[2]),
        ("SKILL.md", V1 + "\n```sh\nmake\n"),
        ("SKILL.md", V1.replace("\n", "\r\n", 14)),
        ("SKILL.md", V1.rstrip()),
        ("SKILL.md", "\ufeff" + V1),
        ("skill.md", V1),
    ],
    ids=["no frontmatter", "open fence", "mixed ends", "no last end", "BOM", "lower case"],
)
def test_an_odd_skill_takes_every_layer_and_comes_back_exactly(
    name, text, cli, edit, project, home
):
    path = home.write(f".claude/skills/qa/{name}", text)
    home.overlay("my words")
    project.overlay("our words")
    edit("3000", "8080", "--file", "SKILL.md")
    path.write_bytes(path.read_bytes().replace(b"npm", b"bun"))
    cli("edit", "qa", "--why", "w", "--capture")
    path.write_bytes(upgraded := text.replace("a user", "anybody").encode())
    cli("apply")
    words = (b"8080", b"bun", b"anybody", b"my words", b"@.claude")
    assert [path.read_bytes().count(word) for word in words] == [1] * 5
    cli("revert", "qa")
    assert path.read_bytes() == upgraded


def test_a_skill_that_is_not_utf8_is_left_as_it_is_with_its_line_named(cli, home):
    path = home.write(".claude/skills/qa/SKILL.md", data := V1.encode() + b"caf\xe9\n")
    cli("apply")
    home.overlay("mine")
    assert f"SKILL.md:{V1.count(chr(10)) + 1}: error" in cli("apply", code=1).stderr
    assert path.read_bytes() == data
