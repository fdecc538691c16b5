import sys
from pathlib import Path

import pytest

from tests.installed.installers import GUIDE_1, V1, Gstack
from tests.support import LARGE, Folder, needs_symlinks

GUIDE = "references/guide.md"


def test_an_edit_reports_its_origin_snapshot_id_and_summary(qa, report, home):
    qa.install(V1.replace("name: qa", "name: qa\nversion: 1.10"))
    original = qa.read()
    done = report("edit", "qa", "--why", "A | b\nc", "--old", "3000", "--new", "8080")
    assert done["origin"] == "marketplace"
    assert Path(done["snapshot"]) == home / ".skill-overlay/qa/1.10/SKILL.md.orig"
    assert Path(done["snapshot"]).read_bytes() == original.encode()
    assert done["summary"] == '"Start the server on port 3000." → "Start the server on port 8080."'
    entry = report("log", "qa")["entries"][-1]
    assert (entry["id"], entry["why"], entry["version"]) == (done["id"], "A | b\nc", "1.10")


def test_two_contents_under_one_version_keep_a_snapshot_each(qa, cli, edit, home):
    versioned = V1.replace("name: qa", "name: qa\nversion: 1")
    qa.install(versioned)
    edit("3000", "8080")
    ledger = home.read(".skill-overlay/qa/ledger.md")
    qa.upgrade(versioned + "More.\n")
    cli("apply")
    snapshots = {path.read_bytes().decode() for path in home.path.rglob("*.orig")}
    assert snapshots == {versioned, versioned + "More.\n"}
    assert home.read(".skill-overlay/qa/ledger.md").startswith(ledger)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--old", "prot 3000", "--new", "x"], "edit.not-found"),
        (["--old", "the", "--new", "x"], "edit.not-found"),
        (["--old", "3000", "--new", "3000"], "edit.refused"),
        (["--old", "3000", "--new", "line\n" * 60], "edit.refused"),
        (["--old", "for qa.", "--new", "for: qa"], "frontmatter.invalid"),
        (["--old", "# QA\n", "--new", "<<<<<<< x\n"], "skill.conflict"),
        (["--old", "a", "--new", "b", "--file", "../qa2/x"], "edit.refused"),
        (["--old", "a", "--new", "b", "--file", "nope.md"], "edit.refused"),
        (["--old", "3000", "--new", "1", "--redo", "e1"], "edit.not-found"),
        (["--capture"], "edit.refused"),
    ],
)
def test_a_refused_edit_changes_nothing(qa, cli, home, flags, problem):
    before = home.contents()
    assert f"[{problem}]" in cli("edit", "qa", "--why", "w", *flags, code=1).stderr
    assert home.contents() == before


def test_no_reason_no_edit(qa, cli):
    cli("edit", "qa", "--why", " ", "--old", "3000", "--new", "1", code=2)
    assert qa.read() == V1


def test_a_large_edit_goes_on_when_allowed(qa, edit):
    edit("3000", "line\n" * 60, "--allow-large", why="Many")
    assert qa.read().count("line\n") == 60


def test_if_the_snapshot_fails_nothing_changes(qa, cli, home):
    home.write(".skill-overlay/qa", "a file in the way")
    result = cli("edit", "qa", "--why", "w", "--old", "3000", "--new", "1", code=1)
    assert "~/.skill-overlay/qa/" in result.stderr
    assert qa.read() == V1


def test_an_edit_may_build_on_an_earlier_one_and_one_may_be_reverted(qa, cli, edit):
    edit("3000", "8080")
    second = edit("8080", "9090")
    assert "9090" in qa.read()
    cli("revert", "qa", second)
    assert "8080" in qa.read()


def test_the_editor_gets_the_file_without_overlays_and_no_text_is_lost(qa, cli, home):
    home.overlay("mine")
    cli("apply")
    script = home.write(
        "editor.py",
        "import os, pathlib, sys\npath = pathlib.Path(sys.argv[1])\n"
        "assert 'mine' not in path.read_text()\n"
        "path.write_text(path.read_text() + 'Typed.\\n' * int(os.environ['LINES_TO_ADD']))\n",
    )
    environment = {"VISUAL": f'"{sys.executable}" "{script}"', "LINES_TO_ADD": "60"}
    refused = cli("edit", "qa", "--why", "w", env=environment, code=1)
    kept = Path(refused.stderr.partition("is kept in ")[2].splitlines()[0])
    assert kept.read_text().count("Typed.") == 60
    kept.unlink()
    cli("edit", "qa", "--why", "w", env={**environment, "LINES_TO_ADD": "1"})
    assert qa.read().index("Typed.") < qa.read().index("mine")


class TestAChangeByHand:
    @pytest.mark.parametrize(("file", "old"), [("SKILL.md", "npm"), (GUIDE, "forms")])
    def test_that_is_large_waits_and_can_be_captured(self, qa, cli, edit, home, file, old):
        edit("the links", "the anchors", "--file", GUIDE)
        home.overlay("first words")
        cli("apply")
        qa.write(by_hand := qa.read(file).replace(old, "pnpm" + LARGE), file)
        home.overlay("second words")
        assert "--capture" in cli("apply", code=1).stderr
        cli("edit", "qa", "--why", "w", "--old", "3000", "--new", "1", code=1)
        cli("revert", "qa", code=1)
        assert qa.read(file) == by_hand

        cli("edit", "qa", "--why", "w", "--capture", "--file", file)
        assert "second words" in qa.read()
        qa.upgrade()
        cli("apply")
        assert qa.read(file).count("pnpm") == 1
        assert "first words" not in qa.read()

    def test_below_the_overlay_is_captured_too(self, qa, cli, home):
        home.overlay("mine")
        cli("apply")
        qa.write(qa.read() + "Appended.\n")
        cli("edit", "qa", "--why", "w", "--capture")
        qa.upgrade()
        cli("apply")
        assert qa.read().count("Appended.") == 1

    def test_is_undone_by_force_and_saved(self, qa, cli, home):
        home.overlay("mine")
        cli("apply")
        qa.write(by_hand := qa.read().replace("mine", "typed"))
        copy = cli("apply", "--force").stderr.partition(" as ~/")[2].splitlines()[0]
        assert home.read(copy) == by_hand
        assert "mine" in qa.read()

    def test_may_be_declared_an_upgrade(self, qa, cli, edit):
        edit("the links", "the anchors", "--file", GUIDE)
        qa.write("New.\n" + GUIDE_1, GUIDE)
        cli("apply", code=1)
        cli("apply", "--upgraded")
        assert qa.read(GUIDE) == "New.\n" + GUIDE_1.replace("links", "anchors")

    @pytest.mark.parametrize("source", ["git", "file"])
    def test_before_any_snapshot_takes_its_base_from_git_or_a_file(self, qa, cli, home, source):
        flags = ["--base", home.write("original.md", V1)] if source == "file" else []
        if source == "git":
            home.write(".skill-overlay/overlays/.keep", "")
            home.commit()
        qa.write(V1.replace("3000", "8080"))
        cli("edit", "qa", "--why", "w", "--capture", *flags)
        assert "+Start the server on port 8080." in cli("diff", "qa").stdout
        cli("revert", "qa")
        assert qa.read() == V1

    @needs_symlinks
    def test_through_a_link_survives_a_reset_of_the_checkout(self, cli, home):
        qa = Gstack(home).install()
        Folder(qa.checkout).commit()
        qa.write(V1.replace("3000", "8080"))
        cli("edit", "qa", "--why", "w", "--capture")
        qa.upgrade()
        Folder(qa.checkout).commit()
        cli("apply")
        assert "8080" in qa.read()


class TestYourOwnSkill:
    @pytest.fixture(autouse=True)
    def own(self, qa):
        qa.install(V1.replace("name: qa", "name: qa\nagent_created: true"))

    def test_is_edited_directly_with_no_ledger(self, qa, report, home):
        expected = qa.read().replace("3000", "8080")
        done = report("edit", "qa", "--why", "w", "--old", "3000", "--new", "8080")
        assert (done["origin"], done["id"], qa.read()) == ("own", None, expected)
        assert not list(home.path.rglob("ledger.md"))

    def test_takes_overlays_and_keeps_changes_by_hand(self, qa, cli, edit, home):
        home.overlay("first words")
        cli("apply")
        qa.write(qa.read().replace("npm", "uv"))
        home.overlay("second words")
        cli("apply")
        edit("3000", "8080")
        words = ("with uv", "8080", "second words", "first words")
        assert [word in qa.read() for word in words] == [True, True, True, False]


@needs_symlinks
def test_a_file_below_a_linked_folder_is_not_taken_for_the_checkouts(cli, home):
    qa = Gstack(home).install()
    Folder(qa.checkout).commit()
    flags = ("--file", "references/guide.md", "--why", "Ours", "--old", "forms", "--new", "logins")
    assert "output.tracked" not in cli("edit", "qa", *flags).stderr
