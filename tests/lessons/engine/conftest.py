import os
import subprocess
import sys

import pytest
from filelock import FileLock

from hatch_skill_overlay.lessons.engine.model import VARIABLE, find_model
from tests.lessons.engine.skills import matcher_of


@pytest.fixture(scope="session")
def hub_cache(tmp_path_factory):
    """A scratch cache of Hugging Face's with the real model, downloaded once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "huggingface"
    with FileLock(f"{folder}.lock"), pytest.MonkeyPatch.context() as patch:
        patch.delenv(VARIABLE, raising=False)
        patch.setenv("HF_HOME", str(folder))
        patch.setenv("HF_HUB_CACHE", str(folder / "hub"))
        # In a new process, since huggingface_hub reads its variables once.
        script = f"import {find_model.__module__} as model; model.find_model()"
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        if done.returncode:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(done.stderr.splitlines()[-1])
    return folder / "hub"


@pytest.fixture
def model(hub_cache, home, monkeypatch):
    """The model's files, which a match now finds by name."""
    monkeypatch.setenv("HF_HUB_CACHE", str(hub_cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub_cache))
    return find_model()


@pytest.fixture(params=["bm25", "embedding"])
def method(request):
    if request.param == "embedding":
        request.getfixturevalue("model")
    return request.param


@pytest.fixture
def matcher(method, tmp_path_factory):
    return matcher_of(cache=tmp_path_factory.getbasetemp() / "match-cache", method=method)
