"""Score the merge on real upgrades, and fail on a wrong result or a lower rate.

    python .ci/merge_score.py FOLDER

The folder has `cases.json.xz` and its `score.py`. It is no part of this repository.
"""

import json
import subprocess
import sys
from pathlib import Path

LEAST_CARRIED = 278 / 280


def main(folder: Path) -> None:
    if not folder.is_dir():
        print(f"The merge is not scored: there is no {folder}.")
        return
    scorer = [sys.executable, folder / "score.py", folder / "cases.json.xz", "--json"]
    output = subprocess.check_output([*scorer, "--merge", "hatch_skill_overlay:merge_edit"])
    score = json.loads(output)
    print("Carried {carried} of {apply_cases} edits, {wrong} wrong.".format(**score))
    is_lower = score["carried"] / score["apply_cases"] < LEAST_CARRIED
    if is_lower or score["wrong"] or score["not_idempotent"]:
        sys.exit(f"The merge has become worse: {score['ids']}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
