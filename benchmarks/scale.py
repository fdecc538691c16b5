"""Every command on ten times the skills, and on one skill of ten times the size."""

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from generated import SIZE, make_catalog, make_home, make_project
from processes import TOOL, Cost, judged, run

ROUNDS = 3
MOST_RATIO = 11
MOST_MEGABYTES = 200
SIZES = ((60, SIZE), (600, SIZE), (1, SIZE), (1, 10 * SIZE))

NOTE = "Read the log of each worker before the release, and keep the trace."
# In this order, so that each finds the state that it needs.
COMMANDS = (
    ("project", "build"),
    ("project", "check"),
    ("project", "show", "skill-0", "--blame"),
    ("project", "new", "fresh"),
    ("empty", "apply"),
    ("empty", "edit", "skill-0", "--why", "Ours", "--old", "# skill-0", "--new", "# Ours"),
    ("empty", "status"),
    ("empty", "diff", "skill-0"),
    ("empty", "log", "skill-0"),
    ("empty", "match", NOTE),
    ("empty", "note", NOTE, "--skill", "skill-0", "--as", "amendment"),
    ("empty", "revert", "skill-0"),
    ("empty", "wrap", "../catalog/offer-skill-0"),
    ("empty", "init", "--yes"),
    ("empty", "install", "../project", "--host", "codex"),
    ("empty", "suggest", "--catalog", "../catalog", "--yes"),
)


def one_round(count: int, size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        make_project(root / "project", count, size)
        make_catalog(root / "catalog", count, size)
        make_home(root / "home", count, size)
        (root / "empty").mkdir()
        # The memory target leaves the model out.
        return {
            words[0]: run([TOOL, *words], root / folder, root / "home", SKILL_OVERLAY_MODEL="none")
            for folder, *words in COMMANDS
        }


def main() -> None:
    costs = defaultdict(list)
    one_round(1, SIZE)
    for _ in range(ROUNDS):
        # Short runs vary most, so the 60 skills come both before and after the 600.
        for size in (*SIZES, SIZES[0]):
            for command, cost in one_round(*size).items():
                costs[command, size].append(cost)

    times = "600 skills | Against 60 | One large skill | Against 50 KB"
    print(f"| Command | {times} | Peak memory | Targets |")
    print("|---|---|---|---|---|---|---|")
    for _, command, *_ in COMMANDS:
        few, many, small, large = (
            statistics.median(cost.seconds for cost in costs[command, size]) for size in SIZES
        )
        memory = max(cost.megabytes for size in SIZES for cost in costs[command, size])
        worst = max(many / few / MOST_RATIO, large / small / MOST_RATIO, memory / MOST_MEGABYTES)
        ratios = f"{many:.2f} s | {many / few:.1f} | {large:.2f} s | {large / small:.1f}"
        print(f"| `{command}` | {ratios} | {memory:.0f} MB | {judged(worst, 1)} |")


if __name__ == "__main__":
    main()
