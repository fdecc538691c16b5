"""The vectors of many texts, each embedded once and then read from the cache."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hatch_skill_overlay.lessons.engine.cache import Cache, key_of
from hatch_skill_overlay.lessons.engine.encoder import Encoder, Vectors, unit
from hatch_skill_overlay.lessons.engine.passages import Passage
from hatch_skill_overlay.lessons.engine.progress import with_progress
from hatch_skill_overlay.lessons.engine.words import content_words

_MOST_THREADS = 8
_SAVE_EVERY = 500


@dataclass(frozen=True)
class SkillVectors:
    passages: Vectors
    words: Vectors
    """One for each of the passages' terms, in order."""
    first_words: list[int]
    """Where each passage's words start, and lastly where they all end."""


def embed_summaries(summaries: Sequence[str], encoder: Encoder, cache: Cache) -> Vectors:
    stored = _embed([(text, False) for text in summaries], encoder, cache, "Reading descriptions")
    return _unpack([data[: encoder.width] for data in stored], encoder.width)


def embed_skill(
    name: str, passages: Sequence[Passage], encoder: Encoder, cache: Cache
) -> SkillVectors:
    texts = [(passage.text, passage.is_code) for passage in passages]
    stored = _embed(texts, encoder, cache, f"Reading {name}")
    width = encoder.width
    return SkillVectors(
        _unpack([data[:width] for data in stored], width),
        _unpack([data[width:] for data in stored], width),
        np.cumsum([0, *(len(data) // width - 1 for data in stored)]).tolist(),
    )


def _embed(
    texts: Sequence[tuple[str, bool]], encoder: Encoder, cache: Cache, label: str
) -> list[bytes]:
    keys = [key_of(encoder.identity, str(is_code), text) for text, is_code in texts]
    stored = cache.read(keys)
    missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in stored}
    if missing:
        stored |= _embed_anew(missing, encoder, cache, label)
    return [stored[key] for key in keys]


def _embed_anew(
    texts: dict[bytes, tuple[str, bool]], encoder: Encoder, cache: Cache, label: str
) -> dict[bytes, bytes]:
    from concurrent.futures import ThreadPoolExecutor

    def embed(key: bytes) -> tuple[bytes, bytes]:
        text, is_code = texts[key]
        return key, _pack(encoder.embed(text, content_words(text, is_code)))

    done: dict[bytes, bytes] = {}
    unsaved: dict[bytes, bytes] = {}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        for key, data in with_progress(pool.map(embed, texts), len(texts), label):
            done[key] = unsaved[key] = data
            if len(unsaved) == _SAVE_EVERY:
                cache.write(unsaved)
                unsaved.clear()
    finally:
        # After Ctrl-C, stop at once and keep what is done.
        pool.shutdown(cancel_futures=True)
        cache.write(unsaved)
    return done


def _pack(vectors: Vectors) -> bytes:
    """The vectors at one byte a number. Only directions matter, so each fills the whole range."""
    peaks = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return bytes(np.rint(vectors / peaks * 127).astype(np.int8).tobytes())


def _unpack(stored: Sequence[bytes], width: int) -> Vectors:
    return unit(np.frombuffer(b"".join(stored), np.int8).reshape(-1, width).astype(np.float32))
