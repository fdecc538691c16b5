"""Time to replay 20 edits on a 300 KB skill, against 20 runs of `git merge-file`.

    python benchmarks/merge.py [SKILLS_FOLDER]

The skill is the folder's largest `SKILL.md` files end to end. Without a folder it is generated.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from hatch_skill_overlay import merge_edit

SIZE = 300_000
EDITS = 20
UPSTREAM_CHANGES = 60
ROUNDS = 15
SECTION = """## Step {0}

Read the output of step {0} before you go on, and compare it with `expected-{0}.txt`.

- Check the exit code.
- Keep the log of step {0} until the whole run has been reviewed.

```sh
run --step {0} | tee "$LOG"
```

"""


def skill_lines() -> list[str]:
    if sys.argv[1:]:
        files = sorted(Path(sys.argv[1]).rglob("SKILL.md"), key=lambda file: -file.stat().st_size)
        text = "".join(file.read_text("utf-8", "replace") for file in files)
    else:
        text = "".join(map(SECTION.format, range(SIZE // len(SECTION) + 1)))
    return text[:SIZE].splitlines(keepends=True)[:-1]


def main() -> None:
    dice, lines = random.Random(0), skill_lines()
    counts = Counter(lines)
    upgraded = list(lines)
    for index in dice.sample(range(len(lines)), UPSTREAM_CHANGES):
        upgraded[index] += f"Upstream added line {index}.\n"
    base, upstream, edited = "".join(lines), "".join(upgraded), []
    places = [index for index, line in enumerate(lines) if counts[line] == 1 and " the " in line]
    for number, index in enumerate(dice.sample(places, EDITS)):
        line = lines[index]
        line = line.replace(" the ", " our ", 1) if number % 2 else f"{line}- Ask us first.\n"
        edited.append("".join([*lines[:index], line, *lines[index + 1 :]]))

    ours, gits = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, text in [("base", base), ("upstream", upstream), *enumerate(edited)]:
            Path(folder, str(name)).write_bytes(text.encode())
        for _ in range(ROUNDS):
            start = time.perf_counter()
            carried = sum(merge_edit(base, local, upstream) is not None for local in edited)
            ours.append(time.perf_counter() - start)
            start = time.perf_counter()
            for number in range(EDITS):
                command = ["git", "merge-file", "-p", str(number), "base", "upstream"]
                subprocess.run(command, cwd=folder, capture_output=True, check=False)
            gits.append(time.perf_counter() - start)
    mine, git = statistics.median(ours), statistics.median(gits)
    print(f"{len(lines):,} lines, {carried} of {EDITS} edits carried")
    print(f"merge_edit {mine * 1000:.0f} ms, git {git * 1000:.0f} ms, ratio {mine / git:.2f}")


if __name__ == "__main__":
    main()
