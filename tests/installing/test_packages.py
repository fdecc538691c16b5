"""`install py:PACKAGE`, with real wheels in a real environment."""

import subprocess
import sys

import pytest

from tests.support import Folder, skill_text

SKILL = "my_lib/.agents/skills/qa/SKILL.md"


def run(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture
def release(project, tmp_path):
    """Build a version of a library, and install it in the project's environment."""
    library = Folder(tmp_path / "library")
    run(sys.executable, "-m", "venv", "--without-pip", project / ".venv")

    def install(version, *flags):
        settings = f'[project]\nname = "My.Lib"\nversion = "{version}"\n'
        library.write("pyproject.toml", settings)
        library.write("my_lib/__init__.py", "raise SystemExit('imported')\n")
        library.write(SKILL, skill_text(body=f"Version {version}.\n"))
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=library.path)
        pip = (sys.executable, "-m", "pip", "--python", project / ".venv")
        run(
            *pip,
            "install",
            "--no-index",
            library / f"dist/my_lib-{version}-py2.py3-none-any.whl",
            *flags,
        )

    install("1.0")
    return install


def test_an_upgraded_package_is_noticed_and_update_brings_your_layers(
    cli, ids, actions, release, project, home
):
    def hook():
        return run(sys.executable, "-m", "hatch_skill_overlay", "apply", "--hook", input="{}")

    live = ".claude/skills/qa/SKILL.md"
    project.overlay("Ours.\n")
    assert actions("install", "py:my_lib", "--scope=workspace") == {"qa": "installed"}
    assert str(project.path) not in project.read("skill-overlay.lock")
    assert "package" not in hook() + hook()
    release("2.0")
    assert "the Python package has changed for qa" in hook()
    assert ids("status", code=0) == ["install.outdated"]
    assert ids("install") == ["lock.digest"]
    assert actions("update") == {"qa": "upgraded"}
    assert all(words in project.read(live) for words in ("Version 2.0.", "Ours."))
    assert ids("status", code=0) == []
    cli("update", "--rollback")
    assert "Version 1.0." in project.read(live)


def test_the_active_environment_comes_first(cli, release, project, home, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(home / "empty"))
    assert "[install.source]" in cli("install", "py:my-lib", code=1).output
    monkeypatch.setenv("VIRTUAL_ENV", str(project / ".venv"))
    monkeypatch.chdir(home.path)
    assert "Did you mean 'my-lib'?" in cli("install", "py:mylib", code=1).output
    cli("install", "py:my-lib")
    monkeypatch.delenv("VIRTUAL_ENV")
    cli("update", "--check")


def test_an_editable_package_is_read_in_its_project(actions, project, home):
    metadata = ".venv/lib/python3.11/site-packages/my_lib-1.dist-info"
    project.write(f"{metadata}/RECORD", "_my_lib.pth,,\n")
    origin = f'{{"url": "{(home / "lib").as_uri()}", "dir_info": {{"editable": true}}}}'
    project.write(f"{metadata}/direct_url.json", origin)
    home.write(f"lib/src/{SKILL}", skill_text())
    assert actions("install", "py:my-lib") == {"qa": "installed"}
