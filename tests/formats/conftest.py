import json

import pytest

from tests.formats.support import unpack
from tests.support import Folder


@pytest.fixture
def project(tmp_path, home, monkeypatch):
    """The workspace of the first release's recording. `home` gets the rest."""
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    unpack("v1", Folder(tmp_path))
    work = Folder(tmp_path / "work")
    (work / ".git").mkdir()
    monkeypatch.chdir(work.path)
    return work


@pytest.fixture
def report(cli):
    return lambda *arguments, code=0: json.loads(cli(*arguments, "--json", code=code).stdout)
