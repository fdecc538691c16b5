"""Load the model on another thread, while this one reads the skills."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from hatch_skill_overlay.match.engine.model import VARIABLE, ModelFiles, NoModelError, find_model

if TYPE_CHECKING:
    from hatch_skill_overlay.match.engine.encoder import Encoder


class Loading:
    """It starts at once. A download happens here and not on the thread, so that Ctrl-C ends it."""

    def __init__(self) -> None:
        self._outcome: Encoder | NoModelError
        self._thread: threading.Thread | None = None
        try:
            self._thread = threading.Thread(target=self._load, args=_prepare())
            self._thread.start()
        except NoModelError as problem:
            self._outcome = problem

    def encoder(self) -> Encoder:
        """Waits for it. Raises `NoModelError`."""
        if self._thread:
            self._thread.join()
        if isinstance(self._outcome, NoModelError):
            raise self._outcome
        return self._outcome

    def _load(self, load: Callable[[ModelFiles], Encoder], files: ModelFiles) -> None:
        try:
            self._outcome = load(files)
        except NoModelError as problem:
            self._outcome = problem


def _prepare() -> tuple[type[Encoder], ModelFiles]:
    if os.environ.get(VARIABLE, "").lower() == "none":
        raise NoModelError(f"{VARIABLE} is 'none'", "Unset it to compare by meaning as well.")
    # The matrices are small, so numpy's threads would spend longer waiting than working.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from hatch_skill_overlay.match.engine.encoder import Encoder

        return Encoder, find_model()
    except ImportError as problem:
        raise NoModelError(
            f"the 'match' extra is not installed ({problem})",
            "To compare by meaning as well, install this tool again with [match] after its path, "
            'or run: pip install huggingface-hub onnxruntime "tokenizers<1"',
        ) from None
