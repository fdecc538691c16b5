"""The index and the zips from which installers take a built site's skills."""

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from urllib.error import HTTPError

import pytest

from tests.mkdocs.support import build, configure, get, serving
from tests.support import Folder, needs_modes, skill_text

FOLDER = "site/.well-known/agent-skills"
PYPROJECT = """
[project]
name = "kit"
version = "1"
[tool.hatch.build]
exclude = ["skills/draft"]
[tool.hatch.build.hooks.skill-overlay]
"""
FOR_THE_WHEEL = """overlays = []
[tool.hatch.build.targets.wheel.hooks.skill-overlay]
exclude = ["skills/ship"]
"""


@pytest.fixture(autouse=True)
def _site(project):
    configure(project)
    project.template()


def entries(project):
    return {
        each["name"]: each for each in json.loads(project.read(f"{FOLDER}/index.json"))["skills"]
    }


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {e.filename: (archive.read(e), e.external_attr >> 16) for e in archive.infolist()}


@needs_modes
@pytest.mark.parametrize(("more", "names"), [("", ["qa", "ship"]), (FOR_THE_WHEEL, ["qa"])])
def test_the_zips_hold_what_the_wheel_does(project, home, monkeypatch, more, names):
    project.write("pyproject.toml", PYPROJECT + more)
    project.write(".gitignore", "ignored*\n")
    for name in ("ship", "draft", "ignored"):
        project.template(name)
    project.write("skills/qa/ignored.md", "No.\n")
    project.write("skills/qa/run.sh", "true\n").chmod(0o700)
    with zipfile.ZipFile(project / "skills/qa/old.zip", "w") as earlier:
        earlier.comment = b"skill-overlay:kit"
    project.overlay("Ours.\n")
    project.commit()
    home.overlay("## Mine\n\nmy-own-words\n")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], check=True)
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "personal" if more else "workspace,personal")
    build(project, "--strict")

    assert list(entries(project)) == names
    files = {}
    for name, entry in entries(project).items():
        path = project / FOLDER / entry["url"]
        assert entry["digest"] == f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        files |= {f"kit/skills/{name}/{file}": each for file, each in unzipped(path).items()}
    wheel = unzipped(next((project / "dist").glob("*.whl")))
    assert files == {name: each for name, each in wheel.items() if name.startswith("kit/")}
    assert files["kit/skills/qa/run.sh"][1] == 0o100755
    assert not list((project / "site").rglob("old.zip"))


def test_a_digest_changes_only_with_the_content(project, monkeypatch):
    notes = project.write("skills/qa/notes.md", "One.\n")
    build(project)
    first = entries(project)
    os.utime(notes, (1e9, 1e9))
    notes.chmod(0o600)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    build(project)
    assert entries(project) == first
    notes.write_text("Two.\n")
    build(project, "--dirty")
    assert entries(project)["qa"]["digest"] != first["qa"]["digest"]


@pytest.mark.parametrize("flag", ["--clean", "--dirty"])
def test_a_withdrawn_skill_leaves_the_site_and_other_files_stay(project, flag):
    ship = project.template("ship")
    build(project)
    project.write(f"{FOLDER}/mine.zip", "Mine.")
    ship.unlink()
    build(project, flag)
    assert list(Folder(project / FOLDER).contents()) == ["index.json", "mine.zip", "qa.zip"]
    configure(project, options={"well-known": False})
    build(project, flag)
    assert list(Folder(project / FOLDER).contents()) == ["mine.zip"]
    assert "npx skills" not in project.read("site/skills/index.html")


@pytest.mark.parametrize("folder", ["docs", "site"])
def test_an_index_of_the_user_is_never_replaced(project, folder):
    configure(project, exclude_docs="!.well-known")
    project.write(f"{folder}/.well-known/agent-skills/index.json", "{}")
    assert "did not write its list of skills" in build(project, "--strict")
    assert Folder(project / FOLDER).contents() == {"index.json": b"{}"}


def test_visitors_are_told_the_command(project):
    configure(project, site_url="https://example.org/team/docs")
    build(project, "--strict")
    assert "npx skills add https://example.org/team/docs/<" in project.read(
        "site/skills/index.html"
    )


def test_names_are_fitted_to_the_format_or_reported(project):
    project.write("skill-overlay.toml", 'layout = "source"\nsource = "."\n')
    for plugin in ("one", "two"):
        project.write(f"{plugin}/.claude-plugin/plugin.json", json.dumps({"name": plugin}))
        project.write(f"{plugin}/skills/ship/SKILL.md", skill_text("ship"))
    for name in ("two-ship", "café"):
        project.template(name)
    log = build(project)
    assert list(entries(project)) == ["one-ship", "qa", "two-ship"]
    assert entries(project)["two-ship"]["description"] == "Use it for two-ship."
    assert "another skill is listed as 'two-ship'" in log
    assert "its name is not ASCII" in log
    assert b"name: one-ship\n" in unzipped(project / FOLDER / "one-ship.zip")["SKILL.md"][0]


def test_a_link_that_no_zip_can_follow_gets_a_warning(project):
    project.write("skill-overlay.toml", 'layout = "source"\n')
    project.write("SHARED.md", "Shared.\n")
    project.template("ship", "[a](../../SHARED.md)\n\n[b](../qa/SKILL.md)\n")
    log = build(project)
    assert "SKILL.md.tmpl:6: warning: the link '../../SHARED.md' points to a file" in log
    assert log.count("link.broken") == 1


@pytest.mark.parametrize("line", ["argument-hint: [a] [b]", "when_to_use: if: so", "name: ship"])
def test_a_skill_that_installers_cannot_parse_gets_a_warning(project, line):
    project.write("skills/ship/SKILL.md", skill_text("ship").replace("---\n\n", f"{line}\n---\n"))
    assert "'npx skills' will skip this skill, because its frontmatter is not valid YAML" in build(
        project
    )


def test_a_served_site_offers_nothing_to_install(project, home):
    home.overlay("my-own-words\n")
    with serving(project) as url:
        assert "npx skills" not in get(f"{url}skills/")
        for name in ("index.json", "qa.zip"):
            with pytest.raises(HTTPError, match="404"):
                get(f"{url}.well-known/agent-skills/{name}")
