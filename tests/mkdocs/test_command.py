"""`skill-overlay preview`, which needs no site."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.mkdocs.support import PREVIEW, free_port, get, previewing, running, server_log
from tests.support import Folder, skill_text


def test_it_serves_the_projects_skills_live_and_writes_nothing(project, home, visit):
    project.template()
    project.template("ship")
    home.write(".claude/skills/other/SKILL.md", skill_text("other"))
    before = project.contents(), home.contents()
    page = visit("", server=previewing)
    expect(page.locator(".so-name")).to_have_text(["qa", "ship"])
    page.get_by_label("Skills", exact=True).get_by_role("link", name="ship").click()
    expect(page.locator("#so-top")).to_have_text("ship")
    assert (project.contents(), home.contents()) == before

    home.overlay("Be brief.\n", "ship")
    expect(page.get_by_role("region", name="Personal text")).to_contain_text("Be brief.")


@pytest.mark.parametrize("is_in_home", [True, False])
def test_without_a_project_it_serves_the_installed_skills(project, home, visit, is_in_home):
    home.write(".claude/skills/qa/SKILL.md", skill_text())
    home.write("code/kit/skills/ship/SKILL.md", skill_text("ship"))
    before = home.contents()
    page = visit("", server=lambda _: previewing(home if is_in_home else project))
    expect(page.locator(".so-name")).to_have_text(["qa"])
    page.locator(".so-name").click()
    expect(page.locator(".so-standing")).to_contain_text("untouched")
    assert home.contents() == before
    home.overlay("Be brief.\n")
    expect(page.locator(".so-standing")).to_contain_text("pending")


def test_with_no_skill_at_all_it_says_how_to_get_one(project):
    with previewing(project) as url:
        assert "skill-overlay new NAME" in get(url)


@pytest.mark.skipif(os.name == "nt", reason="Windows sends no signal to one process")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.usefixtures("ctrl_c")
def test_it_stops_cleanly_and_leaves_no_site_behind(project, tmp_path, monkeypatch, stop):
    project.template(body="For {{ host }}.\n")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    port = free_port()
    with running(project, *PREVIEW, f"--port={port}") as server:
        assert "For claude." in get(f"http://127.0.0.1:{port}/skills/qa/")
        assert Folder(scratch).contents()
        server.send_signal(stop)
        assert server.wait(30) == 0
    assert f"Serving on http://127.0.0.1:{port}/" in server_log(project).read_text()
    assert list(scratch.iterdir()) == []


def failure(project, *command):
    result = subprocess.run(command, cwd=project.path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_port_in_use_is_an_error_with_the_fix(project):
    project.template()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = failure(project, *PREVIEW, f"--port={port}")
    assert f"cannot serve on port {port}" in said
    assert "Choose another port, such as --port " in said


def test_a_missing_extra_is_an_error_with_the_fix(project):
    code = "import sys; sys.modules['mkdocs'] = None; import hatch_skill_overlay.cli.main as m;"
    said = failure(project, sys.executable, "-c", f"{code} m.main()", "preview")
    assert "pip install 'mkdocs<2'" in said
