"""Where the model comes from, and what happens without it."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from hatch_skill_overlay.lessons.embedding import MODEL_VARIABLE
from tests.lessons.skills import BREAD, matcher_of, outcome

NOTE = "Knead the dough until it is smooth."


def why_words_only():
    matcher = matcher_of(method="bm25")
    assert outcome(matcher.match(NOTE)) == ("duplicate", "bread")
    [warning] = matcher.diagnostics
    assert (warning.id, warning.severity) == ("match.words-only", "warning")
    return warning.message


def match_offline(home):
    """In a new process, since huggingface_hub reads its variables once."""
    home.write(".claude/skills/bread/SKILL.md", BREAD)
    command = [sys.executable, "-m", "hatch_skill_overlay", "match", NOTE, "--json"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    environment.pop("ORT_DISABLE_TELEMETRY", None)
    done = subprocess.run(command, env=environment, cwd=home.path, capture_output=True, check=True)
    assert done.stderr == b""
    result = json.loads(done.stdout)
    assert (result["verdict"], result["target_skill"]) == ("duplicate", "bread")
    return result


@pytest.fixture
def no_download(tmp_path, monkeypatch):
    if not find_spec("onnxruntime"):
        pytest.skip("the 'match' extra is not installed")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))


@pytest.fixture
def folder(model, no_download, tmp_path, monkeypatch):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in model:
        shutil.copy(path, folder)
    monkeypatch.setenv(MODEL_VARIABLE, str(folder))
    return folder


def test_a_downloaded_model_works_offline_and_leaves_only_our_cache(model, home):
    result = match_offline(home)
    assert (result["method"], result["diagnostics"]) == ("embedding", [])
    assert [name for name in home.contents() if "skill" not in name] == []


def test_offline_and_without_the_model_it_compares_words_and_says_so(no_download, home):
    result = match_offline(home)
    [warning] = result["diagnostics"]
    assert (result["method"], warning["id"]) == ("bm25", "match.words-only")
    assert "could not be downloaded" in warning["message"]


def test_another_revision_in_the_cache_is_not_used(model, home, tmp_path, monkeypatch):
    snapshots = model[0].parents[1]
    shutil.copytree(model[0].parent, tmp_path / snapshots.parent.name / "snapshots/other")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    assert match_offline(home)["method"] == "bm25"


def test_the_model_is_read_from_a_folder(folder, tmp_path):
    assert outcome(matcher_of().match(NOTE)) == ("duplicate", "bread")
    assert not (tmp_path / "empty").exists()


@pytest.mark.parametrize("name", ["tokenizer.json", "model_quantized.onnx"])
def test_a_damaged_model_is_named(folder, name):
    os.truncate(folder / name, 1000)
    assert f"the model in {folder} cannot be loaded" in why_words_only()


def test_a_folder_without_a_model_is_named(no_download, tmp_path, monkeypatch):
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path))
    assert f"names {tmp_path}, where there is no model" in why_words_only()


def test_the_model_can_be_turned_off(monkeypatch):
    monkeypatch.setenv(MODEL_VARIABLE, "none")
    assert "is 'none'" in why_words_only()


def test_without_the_extra_it_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "the 'match' extra is not installed" in why_words_only()
