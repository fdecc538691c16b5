"""Keys, variables, cuts and files of overlays, in each kind of build."""

import json
import shutil

import pytest

from hatch_skill_overlay.document.comments import PERSONAL_MARK
from tests.hatch.support import PRIVATE, HatchProject
from tests.mkdocs import support as mkdocs
from tests.support import Folder

BODY = "# QA\n\n## Telemetry\n\nSend it.\n\n## Steps\n\nDiff against {{ branch }}.\n"
OURS = "---\nadd:\n  allowed-tools: [Bash(just *)]\nvariables:\n  branch: trunk\n---\n"


@pytest.fixture
def project(project):
    project = HatchProject(project.path).configure()
    project.write("skill-overlay.toml", 'variables = { branch = "main" }\n')
    project.template(body=BODY)
    project.template("ship", "# Ship\n\nPush to {{ branch }}.\n")
    project.overlay(OURS)
    project.overlay("<!-- remove: Telemetry -->\n", "_all")
    project.write(".claude/skills/qa/SKILL.local/notes/run.md", "{{ not a template }}\n")
    return project


def test_build_show_the_wheel_the_sdist_and_the_site_agree(project, cli):
    said = cli("build").output
    assert ("allows Bash(just *)" in said, "warning" in said) == (True, False)
    text = project.read("build/skills/qa/SKILL.md")
    assert ("against trunk." in text, "Bash(just *)" in text, "Send it" in text) == (
        True,
        True,
        False,
    )
    assert "Push to main." in project.read("build/skills/ship/SKILL.md")
    assert cli("show", "qa").stdout == text
    assert "against next." in cli("show", "qa", "--var", "branch=next").stdout
    effects = json.loads(cli("show", "qa", "--blame", "--json").stdout)["effects"]
    assert [each["kind"] for each in effects] == ["key", "section", "variable", "file"]

    project.build()
    for files in (project.wheel(), project.wheel_from_sdist()):
        own = {name.partition("/qa/")[2]: data for name, data in files.items() if "/qa/" in name}
        assert own == {"SKILL.md": text.encode(), "notes/run.md": b"{{ not a template }}\n"}

    mkdocs.configure(project)
    mkdocs.build(project)
    [page] = project.path.glob("site/**/qa/index.html")
    assert all(
        each in page.read_text() for each in ("Removes the section", "trunk", "notes/run.md")
    )


def test_a_warm_build_follows_each_kind_of_change(project, cli):
    cli("build")
    project.overlay(OURS.replace("trunk", "next"))
    project.overlay("<!-- remove: Telemetrie -->\n", "_all")
    shutil.rmtree(project / ".claude/skills/qa/SKILL.local")
    for _ in range(2):
        assert "no skill has a heading 'Telemetrie'" in cli("build").stderr
    assert "against next." in project.read("build/skills/qa/SKILL.md")
    assert not (project / "build/skills/qa/notes").exists()


def test_a_file_that_is_added_in_place_leaves_with_its_source(project, cli):
    for _ in range(2):
        assert "file-clash" not in cli("build", "--in-place").stderr
    assert project.read("skills/qa/notes/run.md") == "{{ not a template }}\n"
    assert "file-clash" not in cli("build").stderr
    project.write(".claude/skills/qa/SKILL.local/notes/run.md", "New.\n")
    cli("build", "--in-place")
    assert project.read("skills/qa/notes/run.md") == "New.\n"
    shutil.rmtree(project / ".claude/skills/qa/SKILL.local")
    cli("build", "--in-place")
    assert not (project / "skills/qa/notes").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("SKILL.local.md", "---\nset:\n  model: opus\n---\n"),
        ("SKILL.local.md", "---\nvariables:\n  branch: mine\n---\n"),
        ("SKILL.local.md", "<!-- remove: Ship -->\n"),
        ("SKILL.local/mine.md", "Mine.\n"),
    ],
)
def test_a_personal_change_marks_the_result_which_is_no_base_for_others(
    name, text, project, home, cli, tmp_path, monkeypatch
):
    home.write(f".skill-overlay/overlays/ship/{name}", text)
    with monkeypatch.context() as patch:
        patch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
        project.build("-t", "wheel")
    assert PRIVATE in project.wheel_metadata()
    cli("build")
    built = project / "build/skills/ship"
    assert PERSONAL_MARK in (built / "SKILL.md").read_text()
    shutil.rmtree(home / ".skill-overlay")

    other = HatchProject(Folder(tmp_path / "other").path).configure()
    monkeypatch.chdir(other.path)
    for words in (["new", "ship", "--from", built], ["install", built, "--scope=workspace"]):
        assert "publish.personal" in cli(*words, code=1).stderr
    shutil.copytree(built, other / "skills/ship")
    assert "publish.personal" in cli("build", "--overlays=workspace", code=1).stderr
    assert "publish.personal" in other.build("-t", "sdist", code=1)


def test_a_cut_reaches_a_section_in_another_file_and_a_personal_one_stays_yours(project, home, cli):
    project.template(body="# QA\n\nRead steps.md.\n")
    project.write("skills/qa/steps.md", "## Telemetry\n\nSend it.\n\n## Steps\n\nTheirs.\n")
    home.overlay("<!-- replace: Steps -->\nMine.\n")
    cli("build")
    built = project.read("build/skills/qa/steps.md")
    assert ("Send it" in built, "Theirs" in built, "Mine." in built) == (False, False, True)
    assert PERSONAL_MARK in project.read("build/skills/qa/SKILL.md")
    project.build()
    [shared] = (data for name, data in project.wheel().items() if name.endswith("qa/steps.md"))
    assert shared == b"## Steps\n\nTheirs.\n"
