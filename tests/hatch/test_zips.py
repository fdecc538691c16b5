import shutil
import tarfile
import zipfile

import pytest

from tests.hatch.support import HOOK, WHEEL, HatchProject, read_zip


@pytest.mark.parametrize("tables", [HOOK, ""])
def test_each_skill_gets_a_zip_with_its_folder_at_the_root(project, home, tables):
    project.configure(tables)
    project.template("qa")
    project.template("ship")
    project.write("skills/qa/scripts/run.sh", "#!/bin/sh\n")
    home.overlay("## Mine\n\nMy rule.\n", "_all")
    project.overlay("Team rule.\n")
    output = project.build("-t", "skill")
    qa = read_zip(project / "dist/qa.zip")
    assert list(qa) == ["qa/SKILL.md", "qa/scripts/run.sh"]
    assert b"Team rule." in qa["qa/SKILL.md"]
    assert b"My rule." not in qa["qa/SKILL.md"]
    assert list(read_zip(project / "dist/ship.zip")) == ["ship/SKILL.md"]
    assert [output.count(name) for name in ("qa.zip", "ship.zip", "qa/SKILL.local.md")] == [1, 1, 1]


def test_zips_start_from_the_settings_of_the_wheel(project):
    project.configure(
        f'{WHEEL}hooks.skill-overlay.variables.tool = "make"\n'
        '[tool.hatch.build.targets.skill]\nhooks.skill-overlay.host = "codex"'
    )
    project.template(body="Run {{ tool }} in {{ host }}.\n")
    project.build("-t", "skill")
    assert b"Run make in codex." in read_zip(project / "dist/qa.zip")["qa/SKILL.md"]


def test_only_our_own_zips_are_removed(project, tmp_path):
    other = HatchProject(tmp_path / "other")
    other.write("pyproject.toml", '[project]\nname = "other"\nversion = "1"\n')
    other.template("review")
    other.build("-t", "skill", "-d", project / "dist")
    project.write("dist/photos.zip", "Not ours.")
    project.template("qa")
    project.template("ship")
    project.build("-t", "skill")

    shutil.rmtree(project / "skills/ship")
    project.build("-t", "skill")
    assert {path.stem for path in (project / "dist").iterdir()} == {"photos", "qa", "review"}
    project.build("-t", "skill", "--clean-only")
    assert {path.stem for path in (project / "dist").iterdir()} == {"photos", "review"}


def test_a_zip_that_we_did_not_write_stops_the_build_before_any_is_written(project):
    project.template("qa")
    project.template("ship")
    project.write("dist/ship.zip", "Not ours.")
    before = project.contents()
    assert "ship.zip: error" in project.build("-t", "skill", code=1)
    assert project.contents() == before


@pytest.mark.parametrize(("epoch", "year"), [("1700000000", 2023), ("0", 1980)])
def test_zips_take_their_date_from_source_date_epoch(project, monkeypatch, epoch, year):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    project.template()
    project.build("-t", "skill")
    with zipfile.ZipFile(project / "dist/qa.zip") as archive:
        assert archive.getinfo("qa/SKILL.md").date_time[0] == year


def test_the_host_upload_gives_zips_that_break_no_rule(project):
    project.configure('[tool.hatch.build.targets.skill]\nhooks.skill-overlay.host = "upload"')
    project.write("skills/qa/SKILL.md", "---\nname: qa\nmodel: opus\ndescription: Tests.\n---\n")
    assert "upload.rejected" not in project.build("-t", "skill")
    assert b"model" not in read_zip(project / "dist/qa.zip")["qa/SKILL.md"]


def test_an_sdist_keeps_what_only_its_own_host_lacks(project):
    project.configure(f'{HOOK}host = "codex"\nhosts.codex.exclude = ["ship"]')
    project.template("qa")
    project.template("ship")
    project.build("-t", "sdist")
    with tarfile.open(next((project / "dist").glob("*.tar.gz"))) as archive:
        assert any(name.endswith("ship/SKILL.md.tmpl") for name in archive.getnames())


def test_zips_are_fitted_for_an_upload_unless_the_target_names_a_host(project):
    head = "---\nname: qa\nversion: 1.0\ndescription: Tests <it>.\n---\n"
    project.write("skills/qa/SKILL.md.tmpl", head + "For {{ host }}.\n")
    project.overlay("---\nset: {disable-model-invocation: true}\n---\n")
    output = project.build("-t", "skill")
    assert "claude.ai does not accept 'version', 'disable-model-invocation'" in output
    assert "warning: claude.ai rejects < and > in a description" in output
    assert "the model may start the skill by itself" in output
    assert "upload.rejected" not in output
    text = read_zip(project / "dist/qa.zip")["qa/SKILL.md"].decode()
    assert text.startswith('---\nname: qa\ndescription: "Tests \u2039it\u203a."\n---\n')
    assert "For claude." in text

    project.configure('[tool.hatch.build.targets.skill]\nhooks.skill-overlay.host = "claude"')
    assert "upload.rejected" in project.build("-t", "skill")
    assert b"version: 1.0" in read_zip(project / "dist/qa.zip")["qa/SKILL.md"]


def test_repeated_warnings_are_grouped_unless_hatch_is_verbose(project, monkeypatch):
    for name in "abcde":
        project.template(name, body="Read [this](gone.md).\n")
    output = project.build("-t", "skill")
    assert (output.count("[link.broken]"), "4 more warnings like this" in output) == (1, True)
    monkeypatch.setenv("HATCH_VERBOSE", "1")
    assert project.build("-t", "skill").count("[link.broken]") == 5
