"""Turn a text into vectors: one for the whole, and one for each content word in its context."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

# Otherwise importing onnxruntime stores a device id, and starts to report its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from hatch_skill_overlay.lessons.engine.model import NAME, VARIABLE, ModelFiles, NoModelError
from hatch_skill_overlay.lessons.engine.words import Word

Vectors = NDArray[np.float32]

_LONGEST = 256
_PROBE = "probe"
_ERRORS_ONLY = 3
_FIRST_WORD = 1900
"""Before it, BERT's vocabulary has only control tokens and single characters."""
_EVERYDAY_WORDS = 50


class Encoder:
    def __init__(self, files: ModelFiles) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        # A sentence is too short to share out; several are embedded side by side instead.
        options.intra_op_num_threads = 1
        # The higher levels take longer to apply than they save on the few sentences of a note.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        try:
            self._tokenizer = Tokenizer.from_file(str(files.tokenizer))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(_LONGEST)
            self._session = onnxruntime.InferenceSession(
                str(files.weights), options, providers=["CPUExecutionProvider"]
            )
            self._inputs = [expected.name for expected in self._session.get_inputs()]
            probe = self.embed(_PROBE, ())
        # Both libraries raise classes of their own, straight below Exception.
        except Exception as problem:
            cause = str(problem).partition("\n")[0]
            raise NoModelError(
                f"the model in {files.tokenizer.parent} cannot be loaded ({cause})",
                f"Delete it to have it downloaded again, or set {VARIABLE} to a copy of {NAME}.",
            ) from None
        self.width = probe.shape[1]
        # Another model gives another vector, and asking for one is quicker than a digest of it.
        self.identity = probe.tobytes().hex()[:64]

    def embed(self, text: str, words: Sequence[Word]) -> Vectors:
        """Unit vectors: the text's, then one for each word; zeros for a word past the limit.

        Texts are not batched, since a quantised model's output depends on the rest of the batch.
        """
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode())
        ids = np.array([encoding.ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        tokens = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        starts, stops = np.array(encoding.offsets).T
        spans = np.array([(word.start, word.stop) for word in words]).reshape(-1, 2)
        overlaps = (starts < spans[:, 1:]) & (stops > spans[:, :1])
        return unit(np.vstack([tokens.sum(axis=0), overlaps.astype(np.float32) @ tokens]))

    def rarity(self, word: Word) -> float:
        """How rare a word is, from 0.1 to 1, by its place in the vocabulary (common ones first).

        So a word weighs the same in every library, which its count in the library would not.
        """
        roots = {word.term, f"{word.term}e", f"{word.term[:-1]}y", word.form.removesuffix("s")}
        spellings = [word.form, *(root for root in roots if len(root) > 3)]
        places = [place for text in spellings if (place := self._tokenizer.token_to_id(text))]
        if word.is_literal or not places:
            return 1.0
        rank = max(min(places) - _FIRST_WORD, _EVERYDAY_WORDS)
        rarest = self._tokenizer.get_vocab_size(with_added_tokens=False)
        return max(0.1, math.log(rank / _EVERYDAY_WORDS, rarest / _EVERYDAY_WORDS))


def unit(vectors: Vectors) -> Vectors:
    """Scale the vectors to length 1. In place, since the words of a long skill take megabytes."""
    vectors /= np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None], 1e-9)
    return vectors
