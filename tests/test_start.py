"""The README and both starts, typed into a shell as their readers would."""

import os
import re
from pathlib import Path

import pytest

from tests.hatch.support import read_zip
from tests.hatch.test_front_ends import plugin  # noqa: F401
from tests.support import Folder, skill_text, typed

ROOT = Path(__file__).parent.parent
PERSONAL_OVERLAY = ".skill-overlay/overlays/qa/SKILL.local.md"

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the pages are written for a POSIX shell")


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    for name in ("UV_PYTHON", "HATCH_CONFIG", "HATCH_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.M | re.S)


def test_the_users_start_prints_what_it_says(home):
    screen = typed("".join(blocks("docs/start.md", "sh")), home)
    [promised] = blocks("docs/start.md", "text")
    assert promised in screen
    assert "One edit needs a decision." in screen
    assert "port 5173" in home.read(".claude/skills/qa/SKILL.md")


def test_the_authors_start_ends_in_a_wheel_and_a_zip(project, plugin):  # noqa: F811
    name = "docs/authoring.md"
    begin, *rest = blocks(name, "sh")
    [template], [overlay], [misspelt] = (blocks(name, k) for k in ("jinja", "markdown", "text"))
    [settings], (hook, _) = blocks(name, "toml"), blocks("docs/hatch.md", "toml")

    typed(begin, project)
    folder = Folder(project / "my-skills")
    source, local = "skills/qa/SKILL.md.tmpl", ".claude/skills/qa/SKILL.local.md"
    assert f"`{source}`" in page(name)
    assert f"`{local}`" in page(name)
    assert (folder / source).exists()
    folder.write("pyproject.toml", settings)
    folder.write(source, template.replace("base_branch", "base_brnch"))
    assert misspelt in typed("skill-overlay build", folder, code=1)

    folder.write(source, template)
    folder.write(local, overlay)
    typed("".join(rest), folder)
    built = folder.read("build/skills/qa/SKILL.md")
    assert "Run `make test`." in built
    assert "against `main`" in built

    hook = hook.replace("hatch-skill-overlay @ git+URL", plugin)
    folder.write("pyproject.toml", f"{settings}\n{hook}")
    typed(blocks("docs/hatch.md", "sh")[0] + blocks("docs/publishing.md", "sh")[0], folder)
    assert "Run `make test`." in folder.read("skills/qa/SKILL.md")
    [wheel] = folder.path.glob("dist/*.whl")
    assert read_zip(wheel)["my_skills/skills/qa/SKILL.md"].decode() == built
    assert read_zip(folder / "dist/qa.zip")["qa/SKILL.md"].decode() == built
    assert "Run `make test`." in folder.read(".claude/skills/qa/SKILL.md")


def readme_block(command):
    [block] = [each for each in blocks("README.md", "sh") if command in each]
    return block


def write_the_readmes_overlay(home):
    _, personal, _ = blocks("README.md", "markdown")
    home.write(PERSONAL_OVERLAY, personal)


def test_the_readme_changes_an_installed_skill(home):
    home.write(".claude/skills/qa/SKILL.md", skill_text("qa", "# QA\n\nRun `npm install`.\n"))
    write_the_readmes_overlay(home)
    typed(readme_block("skill-overlay init"), home)
    assert "--hook" in home.read(".claude/settings.json")
    assert "`pnpm install`" in home.read(".claude/skills/qa/SKILL.md")
    assert "Put the worst bug first." in home.read(".claude/skills/qa/SKILL.md")


def test_the_readmes_project_builds_the_result_that_it_shows(project, home, plugin):  # noqa: F811
    [template], [settings] = blocks("README.md", "jinja"), blocks("README.md", "toml")
    team, personal, result = blocks("README.md", "markdown")
    source, local = "skills/qa/SKILL.md.tmpl", ".claude/skills/qa/SKILL.local.md"
    output = "build/skills/qa/SKILL.md"
    for path in (source, local, f"~/{PERSONAL_OVERLAY}", output):
        assert f"`{path}`" in page("README.md")
    project.write(source, template)
    project.write(local, team)
    write_the_readmes_overlay(home)
    project.write("pyproject.toml", settings.replace("hatch-skill-overlay @ git+URL", plugin))
    project.write("tests/test_skills.py", blocks("docs/testing.md", "python")[0])
    script = "hatch build; pytest --snapshot-update; pytest"
    assert "1 passed" in typed(script, project)
    assert project.read(output) == result
    assert all(text in result for text in ("against `main`", team, personal))

    [wheel] = project.path.glob("dist/*.whl")
    shipped = read_zip(wheel)["my_skills/skills/qa/SKILL.md"].decode()
    assert all(text in shipped for text in ("against `main`", team))
    assert not any(line in shipped for line in personal.splitlines())


def test_ci_itself_runs_the_rest_of_the_readme():
    # `.ci/release.py` installs the tool with its extras.
    tested = [readme_block("skill-overlay init"), readme_block("pip install")]
    rest = "".join(block for block in blocks("README.md", "sh") if block not in tested)
    commands = {line.partition("#")[0].strip() for line in rest.splitlines()}
    in_ci = re.findall(r"^(?:CI=1 )?python3 (.*)", page(".ci/run"), re.M)
    assert commands <= {f"python {arguments}" for arguments in in_ci}
