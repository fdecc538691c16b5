"""Committed output merges like its templates, and `--check` tells a reviewer what changed."""

import json
import shutil
import subprocess

import pytest

from tests.support import Folder, skill_text

MAIN, SIDE = "skills/qa/SKILL.md", "skills/qa/notes.md"


def write(project, top="Top.", bottom="Bottom."):
    body = f"{top}\n\na\n\nb\n\nc\n\n{bottom}\n"
    project.template(body=body)
    project.write(f"{SIDE}.tmpl", body)


@pytest.fixture
def branch(cli, project):
    """Commit a build, and return a function that commits another one on a new branch."""
    write(project)
    cli("build", "--in-place")
    project.commit()
    project.git("tag", "start")

    def commit_on(name, **lines):
        project.git("checkout", "-qb", name, "start")
        write(project, **lines)
        project.write(f"skills/qa/{name}.md.tmpl", name)
        cli("build", "--in-place")
        project.commit()

    return commit_on


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_distant_changes_merge_and_a_shallow_clone_builds_on(
    cli, project, branch, monkeypatch, how
):
    branch("one", top="Higher.")
    branch("two", bottom="Lower.")
    project.git(how, "one")
    cli("build", "--in-place", "--check")
    project.git(
        "clone", "-q", "--depth=1", "-c", "core.autocrlf=true", project.path.as_uri(), "../c"
    )
    clone = Folder(project / "../c")
    monkeypatch.chdir(clone.path)
    write(clone, top="Highest.")
    cli("build", "--in-place")
    assert all("Highest." in clone.read(name) for name in (MAIN, SIDE))


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_a_conflict_is_resolved_in_the_template_alone(cli, project, branch, style):
    branch("one", top="One.")
    branch("two", top="Two.")
    with pytest.raises(subprocess.CalledProcessError):
        project.git("-c", f"merge.conflictStyle={style}", "merge", "one")
    write(project, top="Both.")
    cli("build", "--in-place")
    assert project.read(SIDE).startswith("Both.\n")
    cli("build", "--in-place", "--check")


@pytest.mark.parametrize("name", [MAIN, SIDE])
def test_a_merged_hand_edit_stays(cli, project, branch, name):
    branch("one", top="Higher.")
    branch("two")
    project.write(name, project.read(name).replace("Bottom.", "By hand."))
    project.commit()
    project.git("merge", "one")
    assert "[output.edited]" in cli("build", "--in-place", code=1).stderr
    assert "By hand." in project.read(name)


def test_a_file_that_git_restored_alone_is_no_hand_edit(cli, project, branch):
    branch("one", top="Higher.")
    project.git("checkout", "start", "--", MAIN, SIDE)
    cli("build", "--in-place")
    assert project.git("diff", "HEAD") == ""


def test_a_stamp_with_digests_is_up_to_date_and_gives_way_to_checksums(cli, project):
    write(project)
    ignore = project.write(".gitignore", ".skill-overlay/\n")
    cli("build", "--in-place")
    assert " file:notes.md=" in project.read(MAIN)
    ignore.unlink()
    cli("build", "--in-place", "--check")
    write(project, top="Higher.")
    cli("build", "--in-place")
    assert "output=" not in project.read(MAIN)
    shutil.rmtree(project / "skills/qa/.skill-overlay")
    assert "SKILL.md.sum" in cli("build", "--in-place", "--check", code=1).stderr


def test_check_opens_with_the_tokens_of_each_changed_skill(cli, project):
    for name in ("qa", "go", "ok", "up"):
        project.write(f"skills/{name}/SKILL.md", skill_text(name, "Run it.\n\n"))
    cli("build")
    project.write(MAIN, skill_text("qa", "Run it.\n\n" + "Now\n" * 10))
    project.write("skills/up/notes.md", "Now\n" * 3)
    shutil.rmtree(project / "skills/go")
    assert cli("build", "--check", code=1).stdout.splitlines()[:3] == [
        "go: about 14 -> 0 tokens in build/skills/go/SKILL.md",
        "qa: about 14 -> 24 tokens in build/skills/qa/SKILL.md",
        "up: about 14 -> 14 tokens in build/skills/up/SKILL.md, +3 in other files",
    ]
    qa = json.loads(cli("build", "--check", "--json", code=1).stdout)["changed_skills"][1]
    assert (qa["name"], qa["tokens_before"], qa["tokens_after"]) == ("qa", 14, 24)
