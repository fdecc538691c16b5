"""Every test runs in a scratch project with a scratch home folder."""

import os
import signal
import sysconfig

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from hatch_skill_overlay.context.agents import VARIABLES
from tests.support import Folder

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = Folder(tmp_path / "home")
    for name in list(os.environ):
        if (
            name.startswith(
                ("SKILL_OVERLAY_", "XDG_", "GIT_CONFIG", "CLAUDE_", "VIRTUAL_ENV", "CONDA_")
            )
            or name in VARIABLES
        ):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder.path))
    # A shell finds the commands under test, also when their environment is not activated.
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    # Git for Windows converts line ends by default.
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # No test reaches for a network by mistake.
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder that is the current one."""
    folder = Folder(tmp_path / "project")
    monkeypatch.chdir(folder.path)
    return folder


@pytest.fixture
def ctrl_c():
    """Let children hear Ctrl+C. A test run in the background ignores it, and so would they."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def cli(project):
    """Run `skill-overlay` with these arguments, and check its exit code unless that is `None`."""
    from hatch_skill_overlay.cli.main import cli as command

    def run(*arguments, code=0, **options):
        result = CliRunner().invoke(
            command, [str(argument) for argument in arguments], catch_exceptions=False, **options
        )
        assert code in (result.exit_code, None), result.output
        return result

    return run
