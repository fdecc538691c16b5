"""`install`, `status` and `update`, in turns with `npx skills`, and an upgrade against an install.

    python benchmarks/install.py NPM_FOLDER [SKILLS_FOLDER]

NPM_FOLDER is where `npm install skills node@22` was run. SKILLS_FOLDER is a repository of skills;
without one, 200 skills are generated. Nothing is fetched, and telemetry is off. BENCHMARK_ROUNDS
sets the number of rounds.
"""

import os
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from generated import SIZE, names, skill_text, write
from processes import TOOL, Cost, judged, run

ROUNDS, UPGRADE_ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "7")), 3
ADD, LIST = "`npx skills add`", "`npx skills list`"
UPGRADES = {"600 skills of 50 KB": (600, SIZE), "one skill of 5 MB": (1, 100 * SIZE)}
# The first run in a folder plans every skill. Later runs skip the untouched ones.
ROWS = (
    ("`install`", ADD, 0.9),
    ("`status`, the first time", LIST, 0.7),
    ("`status`, again", LIST, 0.7),
    ("`update` with nothing new, the first time", LIST, 1.5),
    ("`update` with nothing new, again", LIST, 1.5),
    *((f"`update` of {each}", f"`install` of {each}", 2) for each in UPGRADES),
)
# `install` exits with 1 if two skills of a source have one name, and installs all the others.
MAY_REFUSE = ["sh", "-c", '"$@"; test $? -le 1', "sh"]


def against_npx(source: Path, npm_folder: Path) -> Iterator[tuple[str, Cost]]:
    """Yield the costs of one round, in which each tool has a home folder of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs, here = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))

        def npx(*words: str) -> Cost:
            command = ["npx", "--offline", "skills", *words, "--global"]
            path = f"{npm_folder / 'node_modules/.bin'}{os.pathsep}{os.environ['PATH']}"
            quiet = {"DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "PATH": path}
            return run(command, npm_folder, theirs, "", **quiet)

        yield "`install`", run([*MAY_REFUSE, TOOL, "install", str(source)], here, ours)
        yield ADD, npx("add", str(source), "--agent", "claude-code", "--skill", "*", "--yes")
        counts = [len(list(home.glob(".claude/skills/*/SKILL.md"))) for home in (ours, theirs)]
        print(f"We installed {counts[0]} skills, and npx skills {counts[1]}.", file=sys.stderr)
        if not min(counts) >= 0.9 * max(counts) > 0:
            sys.exit("These numbers are too far apart for a comparison.")
        for time in ("the first time", "again"):
            yield f"`status`, {time}", run([TOOL, "status"], here, ours)
            yield LIST, npx("list")
            yield f"`update` with nothing new, {time}", run([TOOL, "update"], here, ours)


def against_install(label: str) -> Iterator[tuple[str, Cost]]:
    """Yield the costs of an install, and of an upgrade that changes every tenth section."""
    count, size = UPGRADES[label]
    with tempfile.TemporaryDirectory() as scratch:
        source, home, here = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))
        paths = [write(source / n / "SKILL.md", skill_text(n, size)) for n in names(count)]
        yield f"`install` of {label}", run([TOOL, "install", str(source)], here, home)
        for path in paths:
            text = path.read_text("utf-8")
            write(path, re.sub(r"(?m)^## Step \d*5$", r"\g<0>\n\nRun `make test` first.", text))
        yield f"`update` of {label}", run([TOOL, "update"], here, home)
        if b"make test` first" not in (home / ".claude/skills/skill-0/SKILL.md").read_bytes():
            sys.exit("`update` did not bring the new version.")


def main(npm_folder: Path, source: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name in () if source else names(200):
            write(Path(scratch, "skills", name, "SKILL.md"), skill_text(name, 10_000))
            write(Path(scratch, "skills", name, "references/guide.md"), skill_text(name, 5_000))
        rounds = [against_npx(source or Path(scratch), npm_folder) for _ in range(ROUNDS)]
        rounds += map(against_install, [*UPGRADES] * min(ROUNDS, UPGRADE_ROUNDS))
        costs = defaultdict(list)
        for work, cost in (pair for each in rounds for pair in each):
            costs[work].append(cost)

    print("| Work | Against | Clock | Ratio | CPU time | Ratio | Target, by the clock |")
    print("|---|---|---|---|---|---|---|")
    for work, other, target in ROWS:
        cells, ratios = [], []
        for field in ("seconds", "cpu_seconds"):
            ours, theirs = (
                statistics.median(getattr(cost, field) for cost in costs[each])
                for each in (work, other)
            )
            ratios.append(ours / theirs)
            cells += (f"{ours:.2f} s against {theirs:.2f} s", f"{ratios[-1]:.2f}")
        print(f"| {work} | {other} | {' | '.join(cells)} | {target}, {judged(ratios[0], target)} |")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
