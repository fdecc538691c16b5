"""Score the merge on real upgrades, and fail on a wrong result or a lower rate.

    python .ci/merge_score.py FOLDER

The folder has `cases.json.xz` and its `score.py`. It is no part of this repository.
"""

import runpy
import sys
from functools import partial
from pathlib import Path

from hatch_skill_overlay import merge_edit

LEAST_CARRIED = {"Unasked": (False, 0.62), "With proposals": (True, 0.99)}


def main(folder: Path) -> None:
    if not folder.is_dir():
        print(f"The merge is not scored: there is no {folder}.")
        return
    score = runpy.run_path(str(folder / "score.py"))["score"]
    for title, (propose, least) in LEAST_CARRIED.items():
        found = score(folder / "cases.json.xz", partial(merge_edit, propose=propose))
        print(title, "{carried} of {apply_cases} edits are carried, {wrong} wrong.".format(**found))
        is_lower = found["carried"] / found["apply_cases"] < least
        if is_lower or found["wrong"] or found["not_idempotent"]:
            sys.exit(f"The merge has become worse: {found['ids']}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
