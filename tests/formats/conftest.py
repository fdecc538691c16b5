import json

import pytest

from tests.formats.support import unpack
from tests.support import Folder


@pytest.fixture
def release():
    """The name of the recording. A module or a test may choose another."""
    return "v1"


@pytest.fixture
def project(tmp_path, home, monkeypatch, release):
    """The workspace of the recording. `home` gets the rest."""
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    unpack(release, Folder(tmp_path))
    # A hook whose program is gone does not count.
    Folder(tmp_path / "bin").write("skill-overlay", "").chmod(0o755)
    work = Folder(tmp_path / "work")
    (work / ".git").mkdir(exist_ok=True)
    monkeypatch.chdir(work.path)
    return work


@pytest.fixture
def report(cli):
    return lambda *arguments, code=0: json.loads(cli(*arguments, "--json", code=code).stdout)
