"""The real formatter, run over what we write."""

import subprocess

import pytest

from tests.agents.clients import program
from tests.installed.installers import V1, V2

OURS = "Opening words.\n\n<!-- before: Report -->\n\n## Ask\n\n- One\n- Two\n"


def formatted(path):
    before = path.read_bytes()
    subprocess.run([program("prettier"), "--write", path], check=True, capture_output=True)
    assert path.read_bytes() != before
    return path.read_bytes()


def test_an_installed_skill_stays_current_and_takes_its_next_change(home, project, cli):
    path = project.write(".claude/skills/qa/SKILL.md", V1.replace("Steps\n\n", "Steps\n"))
    project.overlay(OURS)
    home.overlay("Mine.\n")
    cli("edit", "qa", "--why", "Taken", "--old", "3000", "--new", "8080")
    text = formatted(path)
    assert "current" in cli("apply", "--verbose").stdout
    assert path.read_bytes() == text
    project.overlay(OURS + "- Three\n")
    cli("apply")
    assert "- Three" in path.read_text()
    path.write_bytes(formatted(path).replace(b"twice", b"once"))
    cli("apply")
    assert "+- Retry a failure once." in cli("diff", "qa", "--patch").stdout
    path.write_text(V2)
    cli("apply")


@pytest.mark.parametrize(
    ("flags", "output"), [([], "build/skills/qa/SKILL.md"), (["--in-place"], "skills/qa/SKILL.md")]
)
def test_an_output_is_neither_stale_nor_edited(flags, output, project, cli):
    project.template(body="# QA\n\n<<USER_OVERLAY>>\n## Report\n\nList the bugs.\n")
    project.overlay(OURS)
    cli("build", *flags)
    text = formatted((project / output).rename(project / "SKILL.md"))
    (project / "SKILL.md").rename(project / output)
    cli("build", "--check", *flags)
    cli("build", *flags)
    assert (project / output).read_bytes() == text
    project.overlay(OURS + "- Three\n")
    cli("build", *flags)
    assert "- Three" in project.read(output)
