import json
import os
import subprocess
import sys

import pytest

from tests.support import Folder, needs_modes, needs_symlinks, skill_text, wait_for

OUT = "build/skills/qa/SKILL.md"


def test_after_an_upgrade_of_the_template_both_overlays_are_back(cli, project, home):
    project.template()
    project.overlay("## Tests\nours\n")
    home.overlay("## Tests\nlost\n## Tone\nmine\n")
    cli("build")
    project.template(body="Version two.\n")
    result = cli("build")
    assert all(text in project.read(OUT) for text in ("Version two.", "ours", "mine"))
    assert "holds personal text from ~/.claude/skills/qa/SKILL.local.md" in result.stderr
    assert "personal section 'Tests'" in result.stderr


@pytest.mark.parametrize(
    ("setting", "variable", "flags", "expected"),
    [
        (None, None, [], {"ours", "mine"}),
        (None, None, ["--in-place"], {"ours"}),
        ("workspace,personal", None, ["--in-place"], {"ours"}),
        ("workspace", None, [], {"ours"}),
        ("none", None, [], set()),
        ("none", "workspace", [], {"ours"}),
        (None, "none", ["--in-place", "--overlays", "workspace,personal"], {"ours", "mine"}),
    ],
)
def test_who_gets_which_layer(cli, project, home, setting, variable, flags, expected):
    project.template()
    project.overlay("## A\nours\n")
    home.overlay("## B\nmine\n")
    project.write("skill-overlay.toml", f"overlays = '{setting}'" if setting else "")
    cli("build", *flags, env={"SKILL_OVERLAY_LAYERS": variable})
    text = project.read("skills/qa/SKILL.md" if flags else OUT)
    assert {word for word in ("ours", "mine") if word in text} == expected


@needs_modes
def test_other_files_are_copied_with_their_mode(cli, project):
    project.template()
    project.write("skills/qa/logo.png", b"\x89PNG\xff\r\n")
    script = project.write("skills/qa/scripts/run.sh.tmpl", "echo {{ host }}\n")
    cli("build")
    script.chmod(0o755)
    cli("build")
    assert (project / "build/skills/qa/logo.png").read_bytes() == b"\x89PNG\xff\r\n"
    assert project.read("build/skills/qa/scripts/run.sh") == "echo claude\n"
    assert (project / "build/skills/qa/scripts/run.sh").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-16-le"])
def test_other_encodings_are_written_as_plain_utf8(cli, project, encoding):
    project.write("skills/qa/skill.md", ("\ufeff" + skill_text(body="“base”\n")).encode(encoding))
    project.overlay("\ufeff“ours”".encode(encoding))
    cli("build")
    assert project.read(OUT).startswith(skill_text(body="“base”\n"))
    assert "\n“ours”\n" in project.read(OUT)


def test_utf16_that_cannot_be_told_without_its_mark_is_an_error(cli, project):
    project.template()
    project.overlay("“ours”".encode("utf-16-le"))
    assert "SKILL.local.md:1: error: this file has a NUL character" in cli("build", code=1).stderr


def test_a_plain_skill_without_overlays_comes_out_byte_for_byte(cli, project):
    text = "\ufeff---\r\nname: qa\ndescription: >-\n  Folded\n  text\nday: 2025-13-45\n---\nend"
    project.write("skills/qa/SKILL.md", text)
    cli("build")
    assert project.read(OUT) == text


def test_several_hosts_get_a_folder_each(cli, project):
    project.template(body="{{ host }}")
    cli("build", "--out", "o", "--host", "claude", "--host", "codex")
    assert project.read("o/claude/qa/SKILL.md").endswith("claude")
    assert project.read("o/codex/qa/SKILL.md").endswith("codex")


def test_only_what_changed_is_written(cli, project):
    project.template()
    project.template("ship")
    cli("build")
    before = (project / OUT).stat()
    project.overlay("ours", "ship")
    assert cli("build").stdout == "wrote build/skills/ship/SKILL.md\n"
    assert (project / OUT).stat().st_ino == before.st_ino


def test_a_renamed_skill_loses_only_the_output_that_we_wrote(cli, project):
    project.template()
    project.write("skills/qa/edited.md", "a")
    cli("build")
    project.write("build/skills/qa/edited.md", "b")
    project.write("build/skills/qa/mine.md", "c")
    (project / "skills/qa").rename(project / "gone")
    project.template("test")
    assert "keeps it because you edited it" in cli("build").stderr
    assert sorted(os.listdir(project / "build/skills/qa")) == ["edited.md", "mine.md"]


def test_building_one_name_leaves_the_others_alone(cli, project):
    project.template()
    project.template("ship")
    cli("build")
    project.template("ship", "{{ broken")
    cli("build", "qa")
    assert (project / "build/skills/ship/SKILL.md").exists()
    assert "Did you mean 'ship'?" in cli("build", "shop", code=1).stderr


def test_a_file_may_become_a_folder_and_back(cli, project):
    project.template()
    for name in ("ref", "ref/a.md", "ref"):
        path = project.write(f"skills/qa/{name}", name)
        cli("build")
        assert project.read(f"build/skills/qa/{name}") == name
        path.unlink()
        if "/" in name:
            path.parent.rmdir()


@pytest.mark.parametrize(("flags", "path"), [([], OUT), (["--in-place"], "skills/qa/SKILL.md")])
def test_a_hand_edit_stops_the_build_and_force_saves_it(cli, project, flags, path):
    project.template()
    cli("build", *flags)
    edited = project.read(path) + "By hand.\n"
    project.write(path, edited)
    assert "[output.edited]" in cli("build", *flags, code=1).stderr
    assert project.read(path) == edited
    copy = cli("build", *flags, "--force").stderr.split(" as ")[1].splitlines()[0]
    assert project.read(copy) == edited
    assert "By hand." not in project.read(path)


def test_a_failed_build_reports_everything_and_leaves_the_output_whole(cli, project):
    for name in ("a", "b", "c"):
        project.template(name)
    cli("build")
    project.template("a", "fine, and new")
    project.template("b", "{{ nope }}")
    project.template("c", "{% if %}")
    before = project.contents()
    errors = cli("build", code=1).stderr
    assert "skills/b/SKILL.md.tmpl:6: error" in errors
    assert "skills/c/SKILL.md.tmpl:6: error" in errors
    assert project.contents() == before


def test_a_full_disk_leaves_the_output_whole(cli, project, monkeypatch):
    project.template("a")
    project.template("b")
    cli("build")
    project.overlay("ours", "a")
    project.overlay("ours", "b")
    before, synced = project.contents(), []

    def fill_up(descriptor):
        if synced:
            raise OSError(28, "No space left on device")
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fill_up)
    assert "No space left" in cli("build", code=1).stderr
    assert project.contents() == before


def test_check_prints_the_diff_and_writes_nothing(cli, project):
    project.template()
    project.template("old")
    cli("build")
    cli("build", "--check")
    project.overlay("ours")
    project.template("new")
    (project / "skills/old/SKILL.md.tmpl").unlink()
    before = project.contents()
    assert "\n+ours\n" in cli("build", "--check", code=1).stdout
    changes = json.loads(cli("build", "--check", "--json", code=1).stdout)["changes"]
    assert [change["state"] for change in changes] == ["missing", "stale", "orphaned"]
    assert project.contents() == before


def test_the_output_ignores_itself_in_git_but_not_its_neighbours(cli, project):
    project.template()
    project.commit()
    project.write("shared/theirs.md", "")
    cli("build")
    cli("build", "--out", "shared")
    assert project.git("status", "--porcelain", "-uall") == "?? shared/theirs.md\n"


def test_a_folder_that_git_would_take_is_built_without_personal_text(cli, project, home):
    project.template()
    project.write("o/.gitignore", "*.log\n")
    project.commit()
    home.overlay("mine")
    assert "o: note: your personal overlays are left out" in cli("build", "--out", "o").stderr
    assert "mine" not in project.read("o/qa/SKILL.md")
    assert project.read("o/.gitignore") == "*.log\n"


@pytest.mark.parametrize("out", [".", "skills"])
def test_the_sources_are_no_output_folder(cli, project, out):
    project.template()
    before = project.contents()
    cli("build", "--out", out, code=1)
    assert project.contents() == before


@needs_symlinks
def test_nothing_is_written_through_a_link(cli, project, home):
    project.template()
    (project / "o").mkdir()
    (project / "o/qa").symlink_to(home.path)
    assert "[output.folder]" in cli("build", "--out", "o", "--force", code=1).stderr
    assert home.contents() == {}


def test_a_manifest_cannot_remove_files_outside_its_folder(cli, project):
    project.template()
    cli("build")
    manifest = json.loads(project.read("build/skills/.skill-overlay.json"))
    manifest["files"]["../copy.md"] = manifest["files"]["qa/SKILL.md"]
    project.write("build/skills/.skill-overlay.json", json.dumps(manifest))
    copy = project.write("build/copy.md", project.read(OUT))
    cli("build")
    assert copy.exists()


class TestInPlace:
    def test_a_fresh_clone_is_up_to_date_whatever_its_line_ends(self, cli, project, monkeypatch):
        project.template()
        project.write("skills/qa/a.sh.tmpl", "echo {{ host }}\n")
        project.overlay("ours")
        cli("build", "--in-place")
        project.commit()
        project.git("clone", "-q", "-c", "core.autocrlf=true", ".", "../clone")
        monkeypatch.chdir("../clone")
        cli("build", "--in-place", "--check")
        clone = Folder(project / "../clone")
        clone.write("skills/qa/a.sh.tmpl", "echo new\n")
        cli("build", "--in-place", "--check", code=1)
        cli("build", "--in-place")
        assert clone.read("skills/qa/a.sh") == "echo new\n"

    def test_plain_skills_are_left_alone(self, cli, project):
        project.template()
        project.write("skills/plain/SKILL.md", "not even valid")
        project.overlay("ours", "plain")
        assert cli("build", "--in-place").stdout == "wrote skills/qa/SKILL.md\n"

    def test_output_without_its_template_is_orphaned(self, cli, project):
        templates = [project.write("skills/qa/a.md.tmpl", "a"), project.template()]
        cli("build", "--in-place")
        for template in templates:
            template.unlink()
            assert "[output.stale]" in cli("build", "--in-place", "--check", code=1).stderr
            cli("build", "--in-place")
            assert not template.with_suffix("").exists()

    def test_a_borrowed_skills_stamp_is_not_ours(self, cli, project):
        project.write("pyproject.toml", "[project]\nname = 'theirs'")
        template = project.template()
        cli("build", "--in-place")
        template.unlink()
        project.write("pyproject.toml", "[project]\nname = 'ours'")
        cli("build", "--in-place")
        assert (project / "skills/qa/SKILL.md").exists()

    def test_a_git_ignored_overlay_stays_out(self, cli, project):
        project.template()
        project.overlay("mine")
        project.write(".gitignore", "*.local.md\n")
        project.commit()
        assert cli("build", "--in-place").stderr == "Built 1 skill in skills: 1 file changed.\n"
        assert "mine" not in project.read("skills/qa/SKILL.md")


@pytest.mark.parametrize(
    "flags",
    [["--in-place", "--out", "o"], ["--check", "--watch"], ["--overlays", "x"], ["--host", "../x"]],
)
def test_wrong_usage_exits_2(cli, flags):
    assert "Usage:" in cli("build", *flags, code=2).stderr


def test_watch_follows_new_overlays_errors_and_new_skills(project, home, tmp_path):
    project.template()
    log = tmp_path / "log"
    command = [sys.executable, "-m", "hatch_skill_overlay", "build", "--watch"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_for(lambda: "Watching" in log.read_text())
            home.overlay("mine")
            wait_for(lambda: "mine" in project.read(OUT))
            project.template(body="{% include 'part.md' %}")
            wait_for(lambda: "[template.failed]" in log.read_text())
            project.write("templates/part.md", "mended")
            wait_for(lambda: "mended" in project.read(OUT))
            project.template("ship")
            wait_for((project / "build/skills/ship/SKILL.md").exists)
        finally:
            process.kill()


def test_watch_builds_once_for_a_change_and_again_when_an_edited_output_goes(project, tmp_path):
    project.template()
    log = tmp_path / "log"
    command = [sys.executable, "-m", "hatch_skill_overlay", "build", "--watch"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_for(lambda: "Watching" in log.read_text())
            project.template(body="Second.\n")
            wait_for(lambda: log.read_text().count("Built") == 2)
            project.write(OUT, "By hand.\n")
            project.template(body="Third.\n")
            wait_for(lambda: "Nothing was written" in log.read_text())
            (project / OUT).unlink()
            wait_for(lambda: log.read_text().count("Built") >= 3)
        finally:
            process.kill()
    assert "Third." in project.read(OUT)
    assert "0 files changed" not in log.read_text()


@pytest.mark.parametrize("out", ["skills/qa", "skills/qa/references", "skills/team"])
def test_an_output_folder_that_would_hide_sources_is_refused(cli, project, out):
    project.template()
    project.template("review")
    project.write("skills/qa/references/api.md", "")
    project.write("skills/team/ship/SKILL.md", skill_text("ship"))
    before = project.contents()
    assert "[output.folder]" in cli("build", "--out", out, code=1).stderr
    assert project.contents() == before


def test_a_folder_in_the_way_of_one_file_leaves_the_others_as_they_were(cli, project):
    project.template()
    cli("build")
    project.template(body="Version two.\n")
    project.template("ship")
    project.write("build/skills/ship/SKILL.md/mine", "")
    before = project.contents()
    cli("build", code=1)
    assert project.contents() == before


def test_git_sees_an_overlay_added_after_a_build_into_the_agents_folder(cli, project):
    project.template()
    project.commit()
    cli("build", "--out", ".claude/skills")
    project.overlay("ours")
    assert project.git("status", "--porcelain", "-uall") == "?? .claude/skills/qa/SKILL.local.md\n"


def test_a_skill_built_into_an_agents_folder_takes_your_edits_and_later_builds(cli, project):
    build, live = ("build", "--out", ".claude/skills"), ".claude/skills/qa/SKILL.md"
    project.template(body="Run the tests.\n\nReport.\n")
    cli(*build)
    cli("edit", "qa", "--why", "Ours", "--old", "the tests", "--new", "make")
    cli(*build)
    assert "Run make." in project.read(live)

    project.template(body="Run the tests.\n\nReport each fault.\n")
    cli(*build)
    cli("apply")
    assert project.read(live).endswith("Run make.\n\nReport each fault.\n")

    project.write(live, project.read(live) + "By hand.\n")
    assert "output.edited" in cli(*build, code=1).stderr
