"""A warm `skill-overlay match`, against a process that only loads the model and embeds a sentence.

    python benchmarks/match.py SKILLS_FOLDER [--bm25]

The target is a ratio of at most 2. Both run as new processes, in turns, with a scratch cache.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hatch_skill_overlay.lessons.embedding import MODEL_VARIABLE, find_model

ROUNDS = 9
NOTES = (
    "Run the tests before you open a pull request.",
    "We shipped a branch that was behind main. Merge the base branch first, review the diff for "
    "unsafe SQL, and only then bump the version and update the changelog.",
    "Markers showed up in the ocean. GeoJSON has the longitude first, so swap the two numbers.",
)
BASELINE = """
import sys
import numpy as np
import onnxruntime
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(sys.argv[1])
tokenizer.no_padding()
session = onnxruntime.InferenceSession(sys.argv[2], providers=["CPUExecutionProvider"])
ids = np.array([tokenizer.encode(sys.argv[3]).ids], dtype=np.int64)
inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
session.run(None, inputs)[0].mean(axis=1)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("skills", type=Path)
    parser.add_argument("--bm25", action="store_true", help="match without the model")
    options = parser.parse_args()
    library = options.skills.resolve()
    tokenizer, weights = find_model()

    with tempfile.TemporaryDirectory() as scratch:
        folders = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "SKILL_OVERLAY_HOME")
        environment = os.environ | dict.fromkeys(folders, scratch)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        # As in a match, so that the baseline does not pay for it.
        environment["ORT_DISABLE_TELEMETRY"] = "1"
        environment[MODEL_VARIABLE] = "none" if options.bm25 else str(tokenizer.parent)

        def run(*arguments):
            start = time.perf_counter()
            done = subprocess.run(
                [sys.executable, *arguments], env=environment, cwd=scratch, capture_output=True
            )
            if done.returncode:
                sys.exit(done.stderr.decode() or done.stdout.decode())
            return time.perf_counter() - start, done.stdout

        for note in NOTES:
            match = ("-m", "hatch_skill_overlay", "match", note, "--library", library, "--json")
            baseline = ("-c", BASELINE, tokenizer, weights, NOTES[0])
            first, output = run(*match)
            result = json.loads(output)
            if result["method"] != "embedding" and not options.bm25:
                sys.exit("The match did not use the model.")
            rounds = [(run(*baseline)[0], run(*match)[0]) for _ in range(ROUNDS)]
            bare, warm = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(", ".join(candidate["name"] for candidate in result["candidates"]))
            print(
                f"  first {first:.1f} s, warm {warm * 1000:.0f} ms, "
                f"model alone {bare * 1000:.0f} ms, ratio {warm / bare:.2f}"
            )


if __name__ == "__main__":
    main()
