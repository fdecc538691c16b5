"""A failed edit shows its likeliest place, and one command settles it."""

import shutil
import subprocess
import sys

import pytest

from tests.installed.installers import GUIDE_1, V1, Gstack, NpxSkills, write_skill
from tests.support import Folder, needs_modes, needs_symlinks

GUIDE = "references/guide.md"
PORT = "Start the server on port 3000.\n"


def failure(report):
    [edit] = report("apply", code=1)["skills"][0]["edits"]
    return edit["status"], edit["clashes"][0]


@pytest.mark.parametrize(
    ("skill", "guide", "status", "file", "settled"),
    [
        (V1.replace("3000", "5173"), GUIDE_1, "CONFLICT", "SKILL.md", PORT.replace("3000", "8080")),
        (V1.replace(PORT, "See the guide.\n"), GUIDE_1 + PORT, "STALE", GUIDE, "port 8080."),
        (
            V1.replace(PORT, "")
            + "\n## Serve\n\nBuild.\nStart a dev server on port 5173.\nWait.\n",
            GUIDE_1,
            "CONFLICT",
            "SKILL.md",
            "Build.\nStart a dev server on port 8080.\nWait.\n",
        ),
    ],
    ids=["reworded", "in another file", "reworded under a new heading"],
)
def test_your_words_go_to_the_place_that_was_shown(
    qa, cli, edit, report, home, skill, guide, status, file, settled
):
    home.overlay("<!-- before: Setup -->\n## First\n\nAsk.\n")
    edit_id = edit("3000", "8080")
    qa.upgrade(skill, guide)
    found, clash = failure(report)
    assert (found, clash["file"]) == (status, file)
    assert qa.read(file).splitlines()[clash["line"] - 1] == clash["theirs"]
    assert f"{file}:{clash['line']}: error" in cli("status", code=None).stderr
    assert report("edit", "qa", "--redo", edit_id, "--mine")["replaces"] == [edit_id]
    assert settled in qa.read(file)
    assert [each["why"] for each in report("apply")["skills"][0]["edits"]] == ["We use 8080"]


def test_an_added_step_goes_before_the_one_that_it_guarded(qa, cli, edit):
    steps = "1. Test.\n2. Write the notes.\n3. Deploy it.\n"
    qa.install(V1, steps)
    edit_id = edit("3. Deploy", "3. Back up.\n4. Deploy", "--file", GUIDE)
    qa.upgrade(V1 + "More.\n", "1. Test.\n2. Deploy it.\n3. Write the notes.\n")
    assert "To accept the proposed text" in cli("apply", code=1).stderr
    cli("edit", "qa", "--redo", edit_id, "--mine")
    assert qa.read(GUIDE) == "1. Test.\n2. Back up.\n3. Deploy it.\n4. Write the notes.\n"


def test_an_edit_follows_a_file_that_was_renamed(qa, cli, edit):
    edit_id = edit("the links", "every link", "--file", GUIDE)
    qa.upgrade(V1 + "More.\n", GUIDE_1)
    (qa.folder / GUIDE).rename(qa.folder / "checks.md")
    assert "checks.md:2: error" in cli("apply", code=1).stderr
    cli("edit", "qa", "--redo", edit_id, "--mine")
    assert "every link" in qa.read("checks.md")


def test_with_no_likely_place_nothing_is_guessed(qa, cli, edit, home):
    edit_id = edit("3000", "8080")
    qa.upgrade(V1.replace(PORT, ""))
    cli("apply", code=1)
    before = home.contents()
    assert "[edit.refused]" in cli("edit", "qa", "--redo", edit_id, "--mine", code=1).stderr
    assert home.contents() == before


def test_your_words_are_not_put_where_they_break_the_file(qa, cli, edit):
    qa.write("def run(a):\n    print(a, a, 1)\n", "run.py")
    edit_id = edit("(a, a, 1)", "(a, a, end=1)", "--file", "run.py")
    qa.upgrade()
    qa.write("def run(a):\n    print(a, a, 1, a)\n", "run.py")
    assert "[edit.refused]" in cli("edit", "qa", "--redo", edit_id, "--mine", code=1).stderr


@pytest.mark.parametrize("flags", [["--why=x"], ["--redo=e1", "--capture"]])
def test_mine_needs_an_edit_and_nothing_else(qa, cli, flags):
    cli("edit", "qa", "--mine", *flags, code=2)


@needs_modes
def test_the_editor_opens_at_the_place_with_your_change_in_view(qa, cli, edit, home):
    edit_id = edit("3000", "8080")
    qa.upgrade(V1.replace(PORT, ""), GUIDE_1 + PORT + "Stop it.\n")
    script = (
        f"#!{sys.executable}\nimport sys, pathlib\nfile = pathlib.Path(sys.argv[2])\n"
        f"pathlib.Path({str(home / 'seen')!r}).write_text(sys.argv[1] + file.read_text())\n"
        "file.write_text(file.read_text().replace('3000', '9090'))\n"
    )
    home.write("vim", script).chmod(0o755)
    cli("edit", "qa", "--redo", edit_id, env={"VISUAL": str(home / "vim")})
    assert home.read("seen").startswith(f"+4{GUIDE_1}{PORT}#| skill-overlay")
    assert "yours: Start the server on port 8080." in home.read("seen")
    assert qa.read(GUIDE) == GUIDE_1 + PORT.replace("3000", "9090") + "Stop it.\n"


def git_apply(patch, folder):
    subprocess.run(["git", "apply"], input=patch, cwd=folder, check=True)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_git_takes_the_patch_in_the_skills_folder(qa, cli, edit, home, tmp_path, start, end):
    qa.install(V1.replace("\n", end), start + GUIDE_1.replace("\n", end).rstrip())
    upstream = Folder(shutil.copytree(qa.folder, tmp_path / "upstream/skills/qa").parent.parent)
    upstream.commit()
    home.overlay("Mine alone.\n")
    edit("3000", "8080")
    edit("console", "log", "--file", GUIDE)
    git_apply(cli("diff", "qa", "--patch").stdout_bytes, upstream / "skills/qa")
    assert upstream.read("skills/qa/SKILL.md") == V1.replace("3000", "8080").replace("\n", end)
    assert upstream.read(f"skills/qa/{GUIDE}").endswith("the log.")


@needs_symlinks
@pytest.mark.parametrize("installer", [Gstack, NpxSkills])
def test_git_takes_the_patch_at_the_root_if_the_installer_tells_the_path(
    installer, cli, edit, home
):
    qa, upstream = installer(home), Folder(home / "kit")
    qa.checkout = upstream / "skills/qa"
    qa.install()
    home.write(
        ".agents/.skill-lock.json", '{"skills": {"qa": {"skillPath": "skills/qa/SKILL.md"}}}'
    )
    write_skill(qa.checkout, V1, GUIDE_1)
    upstream.commit()
    edit("3000", "8080")
    edit("console", "log", "--file", GUIDE)
    git_apply(cli("diff", "qa", "--patch").stdout_bytes, upstream.path)
    assert upstream.git("diff", "--name-only").split() == [
        "skills/qa/SKILL.md",
        f"skills/qa/{GUIDE}",
    ]
