"""The plugin, in a pytest run of its own."""

import subprocess
import sys

import pytest

from tests.support import needs_modes, skill_text

TWO_LINES = (
    "def test_skill(rendered_skill, snapshot):\n    assert rendered_skill.text == snapshot\n"
)


@pytest.fixture
def run(project):
    project.write("pyproject.toml", "")
    project.write("tests/test_skills.py", TWO_LINES)

    def run_pytest(*arguments, code=0):
        command = [sys.executable, "-m", "pytest", "-v", "--strict-markers", *arguments]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run_pytest


def test_two_lines_snapshot_each_skill_as_markdown(run, project, home, monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    project.template()
    project.write("skills/ship/SKILL.md", skill_text("ship").replace("\n", "\r\n"))
    project.overlay("Ours.\n")
    home.overlay("## Mine\n\nPrivate.\n")
    assert "test_skill[ship] PASSED" in run("--snapshot-update")
    stored = project.read("tests/__snapshots__/test_skills/test_skill[qa].md")
    assert stored.startswith("---")
    assert "Ours." in stored
    assert "Private." not in stored
    assert "2 passed" in run()
    project.overlay("Changed.\n")
    assert "1 failed, 1 passed" in run(code=1)


def test_a_skill_that_fails_to_render_fails_its_own_test(run, project):
    project.template()
    project.template("ship", "{% if %}")
    said = run("--snapshot-update", code=1)
    assert "1 failed, 1 passed" in said
    assert "skills/ship/SKILL.md.tmpl:6: error" in said


@pytest.mark.parametrize(
    ("settings", "expected"), [("", "source.empty"), ("x", "settings.invalid")]
)
def test_a_project_that_cannot_be_built_fails(run, project, settings, expected):
    project.write("skill-overlay.toml", settings)
    said = run(code=1)
    assert "1 failed" in said
    assert expected in said


def test_the_marker_chooses_hosts_layers_skills_and_variables(run, project):
    project.template(body="{{ host }} {{ word }}")
    project.template("ship", "{{ nope }}")
    project.overlay("Ours.\n")
    marker = "hosts=['claude', 'codex'], overlays='none', skills='qa', variables={'word': 'x'}"
    project.write(
        "tests/test_skills.py", f"import pytest\n@pytest.mark.skill_overlay({marker})\n{TWO_LINES}"
    )
    assert "2 passed" in run("--snapshot-update")
    stored = project.read("tests/__snapshots__/test_skills/test_skill[qa-codex].md")
    assert stored.endswith("codex x")


def test_a_misspelt_option_of_the_marker_is_named(run, project):
    marker = "import pytest\npytestmark = pytest.mark.skill_overlay(hots=1)\n"
    project.write("tests/test_skills.py", marker + TWO_LINES)
    assert "unexpected keyword argument 'hots'" in run(code=2)


def test_a_suite_that_does_not_use_it_loads_nothing_else(run, project):
    ours = "[name for name in sys.modules if name.startswith('hatch_skill_overlay.')]"
    body = f"    assert {ours} == ['hatch_skill_overlay.pytest_plugin']\n"
    project.write("tests/test_skills.py", f"import sys\ndef test_other():\n{body}")
    assert "1 passed" in run()


def test_a_broken_skill_keeps_its_snapshot_and_shows_its_error_past_other_fixtures(run, project):
    fixture = "import pytest\n@pytest.fixture(autouse=True)\ndef main(rendered_skill):\n"
    project.write("tests/conftest.py", f"{fixture}    rendered_skill.files['SKILL.md']\n")
    project.template()
    run("--snapshot-update")
    project.template(body="{% if %}")
    said = run("--snapshot-update", code=1)
    assert "1 failed" in said
    assert "[template.syntax]" in said
    assert (project / "tests/__snapshots__/test_skills/test_skill[qa].md").exists()


@needs_modes
def test_a_snapshot_of_the_whole_skill_covers_every_file(run, project):
    project.write("tests/test_skills.py", TWO_LINES.replace(".text", ""))
    project.write("skills/qa/SKILL.md", skill_text())
    project.write("skills/qa/Rules.md.tmpl", '{% include "rule.md" %}')
    project.write("templates/rule.md", "Never force a push.\n")
    logo = project.write("skills/qa/logo.png", b"\0")
    script = project.write("skills/qa/run.sh", "==> a <==\r\ntrue")
    script.chmod(0o755)
    run("--snapshot-update")
    assert project.read("tests/__snapshots__/test_skills/test_skill[qa].md") == (
        f"==> SKILL.md <==\n{skill_text()}\n==> Rules.md <==\nNever force a push.\n\n"
        "==> logo.png <==\n(binary, 1 bytes, "
        "sha256:6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d)\n\n"
        "==> run.sh <==\n(executable)\n\\==> a <==\ntrue\n(no line end)\n"
    )
    script.chmod(0o644)
    assert "- (executable)" in run("--color=no", "--snapshot-no-colors", code=1)
    windows = "from hatch_skill_overlay import snapshots\nsnapshots._HAS_EXECUTABLE_BIT = False\n"
    project.write("tests/conftest.py", windows)
    run()

    project.write("templates/rule.md", "Always force a push.\n")
    logo.rename(logo.with_name("icon.png"))
    said = run("--snapshot-no-colors", code=1)
    assert "Rules.md (changed), logo.png (removed), icon.png (added)" in said
    assert "- Never force a push." in said
    assert "+ Always force a push." in said
    assert "snapshot = ==>" not in said


def test_a_snapshot_has_no_ignored_file_and_may_get_a_byte_order_mark(run, project):
    project.write("tests/test_skills.py", TWO_LINES.replace(".text", ""))
    project.template()
    project.write(".gitignore", "local.cfg\n")
    project.write("skills/qa/local.cfg", "SECRET=1\n")
    run("--snapshot-update")
    name = "tests/__snapshots__/test_skills/test_skill[qa].md"
    assert "SECRET" not in project.read(name)
    project.write(name, "\ufeff" + project.read(name))
    assert "1 passed" in run()
