"""Find the embedding model: in a folder, in Hugging Face's cache, or by downloading it."""

from __future__ import annotations

import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.disk.paths import absolute_path

VARIABLE = "SKILL_OVERLAY_MODEL"
NAME = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""The thresholds in `calibration.py` were fitted to this one."""
TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"

_WEIGHTS_IN_A_FOLDER = (WEIGHTS, "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_SECONDS_TO_ANSWER = 5
_FOLDER_HINT = f"a folder that holds {TOKENIZER} and {WEIGHTS} of {NAME}"


class NoModelError(Exception):
    def __init__(self, reason: str, hint: str) -> None:
        super().__init__(reason)
        self.hint = hint


@dataclass(frozen=True)
class ModelFiles:
    tokenizer: Path
    weights: Path


def find_model() -> ModelFiles:
    if folder := os.environ.get(VARIABLE):
        if files := _in_folder(absolute_path(folder)):
            return files
        raise NoModelError(
            f"{VARIABLE} names {folder}, where there is no model",
            f"Set it to {_FOLDER_HINT}, or unset it to have the model downloaded.",
        )
    return _downloaded() or _download()


def _in_folder(folder: Path) -> ModelFiles | None:
    for name in _WEIGHTS_IN_A_FOLDER:
        if os.path.isfile(folder / name) and os.path.isfile(folder / TOKENIZER):
            return ModelFiles(folder / TOKENIZER, folder / name)
    return None


def _downloaded() -> ModelFiles | None:
    """The files in the hub's cache. Importing its own look-up would double the time of a match."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = f"models--{NAME.replace('/', '--')}"
    return _in_folder(Path(HF_HUB_CACHE, repository, "snapshots", REVISION))


def _download() -> ModelFiles:
    import logging

    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        _require_hub_reachable()
        tokenizer, weights = (
            Path(hf_hub_download(NAME, name, revision=REVISION)) for name in (TOKENIZER, WEIGHTS)
        )
    # The hub's errors, and those of its HTTP library, share no other base.
    except Exception as problem:
        cause = str(problem).partition("\n")[0] or type(problem).__name__
        raise NoModelError(
            f"the model {NAME} could not be downloaded ({cause})",
            f"Run this once while online (23 MB), or set {VARIABLE} to {_FOLDER_HINT}.",
        ) from None
    return ModelFiles(tokenizer, weights)


def _require_hub_reachable() -> None:
    """Fail within seconds when offline. A download retries, and no timeout covers a DNS query."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    outcome: list[Exception | None] = []

    def ask() -> None:
        try:
            url = hf_hub_url(NAME, TOKENIZER, revision=REVISION)
            get_hf_file_metadata(url, timeout=_SECONDS_TO_ANSWER)
        except Exception as problem:
            outcome.append(problem)
        else:
            outcome.append(None)

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_SECONDS_TO_ANSWER)
    if problem := outcome[0] if outcome else TimeoutError("no answer"):
        raise problem
