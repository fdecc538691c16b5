import os
import subprocess
import sys

import pytest
from filelock import FileLock

from hatch_skill_overlay.lessons.embedding import MODEL_VARIABLE, find_model
from tests.lessons.lessons import MIGRATE, SKILL
from tests.lessons.skills import matcher_of
from tests.support import skill_text


@pytest.fixture
def words_only(home, tmp_path, monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def installed(home):
    home.write(SKILL, MIGRATE)
    home.write(".claude/skills/bake/SKILL.md", skill_text("bake", "Knead dough for ten minutes.\n"))


@pytest.fixture(scope="session")
def hub_cache(tmp_path_factory):
    """A scratch cache of Hugging Face's with the real model, downloaded once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "huggingface"
    with FileLock(f"{folder}.lock"), pytest.MonkeyPatch.context() as patch:
        patch.delenv(MODEL_VARIABLE, raising=False)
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
    """The model's tokenizer and weights, which a match now finds by name."""
    monkeypatch.setenv("HF_HUB_CACHE", str(hub_cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub_cache))
    return find_model()


@pytest.fixture(params=["bm25", "embedding"])
def method(request):
    if request.param == "embedding":
        request.getfixturevalue("model")
    else:
        request.getfixturevalue("words_only")
    return request.param


@pytest.fixture
def matcher(method):
    return matcher_of(method=method)
