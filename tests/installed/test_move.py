import shutil

import pytest

from tests.installed.installers import (
    GUIDE_1,
    GUIDE_2,
    V1,
    V2,
    ClaudePlugin,
    Copy,
    GitPull,
    shape,
    write_skill,
)
from tests.support import LARGE, Folder, needs_symlinks, skill_text

GUIDE = "references/guide.md"
OVERLAY = "SKILL.local.md"


def renamed(qa, name="verify", text=V2):
    """Upstream's next release, in which the skill has another name."""
    shutil.rmtree(qa.folder)
    write_skill(qa.folder.with_name(name), text.replace("name: qa", f"name: {name}"), GUIDE_2)
    return Folder(qa.folder.with_name(name))


@pytest.mark.parametrize("scope", ["home", "project"])
def test_everything_follows_the_command_that_apply_names(
    scope, request, cli, edit, report, home, project
):
    qa = Copy(request.getfixturevalue(scope)).install()
    home.overlay("my words")
    project.overlay("our words")
    made = [edit("3000", "8080"), edit("links", "anchors", "--file", GUIDE)]
    new = renamed(qa)
    for command in ("apply", "status"):
        assert "Then run: skill-overlay move qa verify\n" in cli(command).stderr

    before = shape(home.path), shape(project.path)
    planned = report("move", "qa", "verify", "--dry-run")
    assert (shape(home.path), shape(project.path)) == before
    done = report("move", "qa", "verify")
    assert (done["edits"], len(done["overlays"]), done["installed"]["state"]) == (
        made,
        2,
        "updated",
    )
    assert planned == {**done, "installed": {**done["installed"], "state": "pending"}}

    own, other = ("my words", "our words")[:: 1 if scope == "home" else -1]
    wanted = ("8080", "Screenshots", own, "skills/verify/SKILL.local.md")
    assert all(word in new.read("SKILL.md") for word in wanted)
    assert other not in new.read("SKILL.md")
    assert new.read(GUIDE) == GUIDE_2.replace("links", "anchors")
    assert not [*home.path.glob(".claude/skills/qa"), *project.path.glob(".claude/skills/qa")]
    assert b"my words" not in b"".join(project.contents().values())
    assert report("apply")["diagnostics"] == []
    assert "left to move" in cli("move", "qa", "verify").stderr
    cli("revert", "verify")
    assert new.read(GUIDE) == GUIDE_2


@pytest.mark.parametrize("own", ["## Own\n\nnew words\n", "<!-- after: Setup -->\nnew words\n"])
@pytest.mark.parametrize("moved", ["old words\n", "<!-- before: Steps -->\nold words\n"])
def test_the_new_skill_keeps_its_own_changes_and_each_text_its_place(own, moved, qa, cli, edit):
    qa.write(moved, OVERLAY)
    edit("3000", "8080")
    new = renamed(qa)
    new.write(OVERLAY, own)
    edit("twice", "once", name="verify")
    assert "beside the text there" in cli("move", "qa", "verify").stdout
    text = new.read("SKILL.md")
    assert [text.count(word) for word in ("8080", "once", "old words", "new words")] == [1] * 4
    is_above = [text.index(word) < text.index("## Steps") for word in ("new words", "old words")]
    assert is_above == ["after:" in own, "before:" in moved]


def test_an_edit_that_no_longer_fits_is_moved_and_reported(qa, cli, edit):
    made = edit("3000", "8080")
    renamed(qa, text=V2.replace("3000", "4000"))
    assert f"edit verify --redo {made}" in cli("move", "qa", "verify", code=1).stderr


def test_changes_go_between_installed_skills_and_back(qa, cli, edit, home):
    write_skill(home / ".claude/skills/verify", V1, GUIDE_1)
    qa.write("mine", OVERLAY)
    edit("3000", "8080")
    before = shape(qa.folder)
    assert "qa stays installed" in cli("move", "qa", "verify").stderr
    assert (qa.read(), (qa.folder / OVERLAY).exists()) == (V1, False)
    cli("move", "verify", "qa")
    assert (shape(qa.folder), home.read(".claude/skills/verify/SKILL.md")) == (before, V1)


def test_a_plugins_overlay_goes_where_no_upgrade_takes_it(cli, edit, report, home):
    qa = ClaudePlugin(home).install()
    qa.write("mine", OVERLAY)
    edit("3000", "8080")
    new = renamed(qa.upgrade())
    assert "skill-overlay move kit:qa kit:verify" in cli("apply").stderr
    cli("move", "kit:qa", "kit:verify")
    assert all(word in new.read("SKILL.md") for word in ("8080", "mine"))
    assert report("apply")["diagnostics"] == []


@pytest.mark.parametrize("folder", [".claude/skills/kit-qa", ".codex/skills/qa"])
def test_the_old_name_may_lead_to_the_new_skill_too(folder, qa, cli, edit, home):
    home.write(f".skill-overlay/overlays/qa/{OVERLAY}", "mine")
    edit("3000", "8080")
    shutil.rmtree(qa.folder)
    write_skill(home / folder, V2, GUIDE_2)
    cli(*cli("apply").stderr.partition("run: skill-overlay ")[2].splitlines()[0].split())
    assert [home.read(f"{folder}/SKILL.md").count(word) for word in ("8080", "mine")] == [1, 1]


def test_an_overlay_that_another_skill_reads_too_is_copied(qa, cli, edit, home):
    overlay = home.write(f".skill-overlay/overlays/qa/{OVERLAY}", "mine")
    edit("3000", "8080")
    write_skill(home / ".codex/skills/qa", skill_text(), GUIDE_1)
    new = renamed(qa)
    assert "move personal/claude/qa verify" in cli("apply").stderr
    assert "[skill.unknown]" in cli("move", "qa", "verify", code=1).stderr
    assert "Copied the personal overlay" in cli("move", "personal/claude/qa", "verify").stdout
    assert (overlay.exists(), "mine" in new.read("SKILL.md")) == (True, True)


@pytest.mark.parametrize("is_applied", [True, False])
def test_a_workspaces_overlay_alone_is_moved(is_applied, qa, cli, project):
    project.overlay("ours")
    if is_applied:
        cli("apply")
    renamed(qa)
    assert ("move qa verify" in cli("status").stderr) == is_applied
    cli("move", "qa", "verify")
    assert project.contents() == {f".claude/skills/verify/{OVERLAY}": b"ours"}


def test_another_workspace_is_told_of_its_own_overlay(qa, cli, project, tmp_path, monkeypatch):
    project.overlay("ours")
    cli("apply")
    renamed(qa)
    assert "[move.left-behind]" in cli("move", "qa", "verify").stderr
    (other := Folder(tmp_path / "other")).overlay("theirs")
    monkeypatch.chdir(other.path)
    assert "move qa verify" in cli("apply").stderr
    cli("move", "qa", "verify")
    assert list(other.contents()) == [f".claude/skills/verify/{OVERLAY}"]


@needs_symlinks
def test_a_skill_that_was_renamed_in_its_checkout_is_followed(cli, edit, home):
    qa = GitPull(home).install()
    edit("3000", "8080")
    checkout = Folder(qa.checkout.rename(home / "renamed"))
    (home / ".claude/skills/verify").symlink_to(checkout.path)
    said = cli("apply").stderr
    assert (said.count("[installed.missing]"), "move qa verify" in said) == (1, True)
    cli("move", "qa", "verify")
    assert ("8080" in home.read(".claude/skills/verify/SKILL.md"), checkout.read("SKILL.md")) == (
        True,
        V1,
    )


def test_a_shared_preamble_or_a_similar_name_is_no_rename(qa, cli, edit, home):
    preamble = "".join(f"Rule {number} of the kit.\n" for number in range(99))
    qa.install(V1 + preamble)
    edit("3000", "8080")
    shutil.rmtree(qa.folder)
    for name in ("qa-2", "ship", "review"):
        home.write(f".claude/skills/{name}/SKILL.md", skill_text(name, preamble))
    assert "skill-overlay move qa NEW" in cli("apply").stderr


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("qa", "nothing", "skill.unknown"),
        ("../nothing", "verify", "skill.unknown"),
        ("verify", "verify", "move.refused"),
        ("qa", "verify", "installed.edited"),
    ],
)
def test_a_refusal_writes_nothing(old, new, problem, qa, cli, edit, home):
    edit("3000", "8080")
    folder = renamed(qa)
    edit("twice", "once", name="verify")
    folder.write("SKILL.md", folder.read("SKILL.md") + LARGE)
    before = shape(home.path)
    assert f"[{problem}]" in cli("move", old, new, code=1).stderr
    assert shape(home.path) == before
