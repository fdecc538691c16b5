"""The sentence-embedding model: find or download it, run it, and cache its vectors.

The libraries of the `match` extra are imported late, since they may not be installed.
"""

from __future__ import annotations

import hashlib
import os
import sqlite3
import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, warning
from hatch_skill_overlay.disk.cache import cache_folder
from hatch_skill_overlay.disk.paths import absolute_path

MODEL_VARIABLE = "SKILL_OVERLAY_MODEL"
CACHE_FILE = "match-4.sqlite"
"""The number goes up whenever vectors are made or stored in another way."""

_NAME = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""The thresholds in `matching.py` suit this revision."""
_TOKENIZER, _WEIGHTS = "tokenizer.json", "onnx/model_quantized.onnx"
_WEIGHTS_NAMES = (_WEIGHTS, "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_SET_FOLDER = f"set {MODEL_VARIABLE} to a folder that holds {_TOKENIZER} and {_WEIGHTS} of {_NAME}"


class NoModelError(SkillOverlayError):
    """There is no usable model, so notes can be compared only by their words."""

    def __init__(self, reason: str, hint: str) -> None:
        message = f"notes are compared by their words only, and not by meaning, since {reason}"
        super().__init__(warning("match.words-only", message, hint=hint))


class Model:
    """The loaded model, which tells how close texts are in meaning."""

    def __init__(self) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer, weights = find_model()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # Errors only.
        # A sentence is too short to share out; several are embedded side by side instead.
        options.intra_op_num_threads = 1
        # The higher levels take longer to apply than they save on the few sentences of a note.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(256)
            self._session = onnxruntime.InferenceSession(
                str(weights), options, providers=["CPUExecutionProvider"]
            )
            # Another model gives another vector, which is quicker to get than the file's digest.
            self._identity = self.embed("probe").hex()[:64]
        except Exception as problem:  # The errors of the two libraries share no other base.
            reason = f"the model in {tokenizer.parent} cannot be loaded ({_short_reason(problem)})"
            hint = f"Delete it to have it downloaded again, or {_SET_FOLDER}."
            raise NoModelError(reason, hint) from None
        self._note_vector = lru_cache(64)(self.embed)
        self._skill_vectors = lru_cache(64)(self._cached_vectors)

    def embed(self, text: str) -> bytes:
        """Return the text's unit vector. In a batch, a quantised model's output would vary."""
        import numpy as np

        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = self._session.run(None, inputs)[0][0].sum(axis=0)
        return bytes((vector / np.linalg.norm(vector)).astype(np.float16).tobytes())

    def cosines(self, note: str, texts: tuple[str, ...], join: Sequence[int] = ()) -> list[float]:
        """Return how close the note is to each text, or to the sum of the texts at `join`."""
        import numpy as np

        packed = np.frombuffer(self._note_vector(note) + self._skill_vectors(texts), np.float16)
        vectors = packed.reshape(1 + len(texts), -1).astype(np.float32)
        others = vectors[1:][list(join)].sum(axis=0, keepdims=True) if join else vectors[1:]
        return list((others @ vectors[0] / np.linalg.norm(others, axis=1)).tolist())

    def _cached_vectors(self, texts: tuple[str, ...]) -> bytes:
        """Return the texts' embeddings end to end, computing those that the cache lacks."""
        keys = [hashlib.sha256((self._identity + text).encode()).digest()[:16] for text in texts]
        path = Path(cache_folder(), CACHE_FILE)
        vectors = _read_cache(path, keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in vectors}
        if missing:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
                embedded = dict(zip(missing, pool.map(self.embed, missing.values()), strict=True))
            _write_cache(path, embedded)
            vectors |= embedded
        return b"".join(vectors[key] for key in keys)


def load_model() -> Model:
    """Return the model, or raise a `NoModelError` that says why there is none."""
    if os.environ.get(MODEL_VARIABLE, "").lower() == "none":
        raise NoModelError(f"{MODEL_VARIABLE} is 'none'", "Unset it to compare by meaning too.")
    # Otherwise importing onnxruntime stores a device id, and starts to report its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # The matrices are small, so numpy's threads would spend longer waiting than working.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return Model()
    except ImportError as problem:
        command = 'pip install huggingface-hub onnxruntime "tokenizers<1"'
        hint = f"To compare by meaning as well, run: {command}"
        raise NoModelError(f"the 'match' extra is not installed ({problem})", hint) from None


def find_model() -> tuple[Path, Path]:
    """Return the paths of the tokenizer and the weights, which are downloaded if need be."""
    if chosen := os.environ.get(MODEL_VARIABLE):
        folder = absolute_path(chosen)
    else:
        # Importing the hub's own look-up would double the time of a match.
        from huggingface_hub.constants import HF_HUB_CACHE

        folder = Path(HF_HUB_CACHE, f"models--{_NAME.replace('/', '--')}", "snapshots", _REVISION)
    for name in _WEIGHTS_NAMES:
        if os.path.isfile(folder / name) and os.path.isfile(folder / _TOKENIZER):
            return folder / _TOKENIZER, folder / name
    if chosen:
        reason = f"{MODEL_VARIABLE} names {chosen}, where there is no model"
        raise NoModelError(reason, f"Unset it to have the model downloaded, or {_SET_FOLDER}.")
    return _download_model_file(_TOKENIZER), _download_model_file(_WEIGHTS)


def _download_model_file(name: str) -> Path:
    import logging
    from multiprocessing.pool import ThreadPool

    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        # Fail within seconds when offline. A download retries, and no timeout covers a DNS query.
        with ThreadPool(1) as pool:
            url = hf_hub_url(_NAME, name, revision=_REVISION)
            pool.apply_async(get_hf_file_metadata, [url]).get(timeout=5)
        return Path(hf_hub_download(_NAME, name, revision=_REVISION))
    except Exception as problem:  # The errors of the hub and its HTTP library share no other base.
        reason = f"the model {_NAME} could not be downloaded ({_short_reason(problem)})"
        hint = f"Run this once while online (23 MB), or {_SET_FOLDER}."
        raise NoModelError(reason, hint) from None


def _short_reason(problem: Exception) -> str:
    return str(problem).partition("\n")[0] or type(problem).__name__


def _read_cache(path: Path, keys: Iterable[bytes]) -> dict[bytes, bytes]:
    """Return the intact vectors that the cache has for these keys. Remove a damaged cache."""
    vectors = {}
    query = "SELECT CAST(value AS BLOB), checksum FROM items WHERE key = ?"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", 2, uri=True)) as database:
            database.execute("BEGIN")
            for key in keys:
                value, checksum = database.execute(query, (key,)).fetchone() or (None, None)
                if value and zlib.crc32(key + value) == checksum:
                    vectors[key] = value
    except sqlite3.Error as problem:
        if problem.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            with suppress(OSError):
                path.unlink()
    return vectors


def _write_cache(path: Path, vectors: Mapping[bytes, bytes]) -> None:
    """Store the vectors, if the cache can be written."""
    rows = [(key, value, zlib.crc32(key + value)) for key, value in vectors.items()]
    with suppress(OSError, sqlite3.Error):
        # Some of the vectors stand for personal overlays.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.is_symlink() or (path.exists() and path.stat().st_size > 500_000_000):
            path.unlink()
        with closing(sqlite3.connect(path, timeout=2)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS items (key PRIMARY KEY, value, checksum)")
            database.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", rows)
