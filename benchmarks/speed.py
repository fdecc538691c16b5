"""Time builds, `--help` and the hooks, each in turns with its baseline. Targets are for CPU time.

python benchmarks/speed.py [WORDS]     # only the rows that have these words

`BENCHMARK_ROUNDS` sets the number of runs of which each time is the median.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from generated import make_home, make_project, skill_text, write
from processes import PYTHON, TOOL, Cost, judged, run

SKILLS, MANY = 60, 600
ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "21"))
PLAIN_JINJA = str(Path(__file__).with_name("plain_jinja.py").resolve())
OVERLAY = ".claude/skills/skill-0/SKILL.local.md"
_TICK_SECONDS = 0.05
"""Nobody runs a command this soon after a change, and such a run would remember nothing."""

Timed = Callable[[], Cost]
Row = tuple[str, Timed, Timed, float]


def builds(scratch: Path) -> Iterator[Row]:
    project, fresh, home = (scratch / name for name in ("project", "fresh", "author"))
    make_project(project, SKILLS)
    make_project(fresh, SKILLS, overlays=False)
    home.mkdir()
    preamble = (project / "templates/preamble.md").read_text(encoding="utf-8")

    def timed(*command: str, folder: Path = project) -> Cost:
        time.sleep(_TICK_SECONDS)
        return run(list(command), folder, home)

    def cold() -> Cost:
        for folder in (project / "build", home / ".cache"):
            shutil.rmtree(folder, ignore_errors=True)
        return timed(TOOL, "build")

    def after_a_change(folder: Path) -> Cost:
        write(folder / OVERLAY, f"Ticket {time.time_ns()}\n")
        return timed(TOOL, "build", folder=folder)

    def after_a_partial_changed() -> Cost:
        write(project / "templates/preamble.md", f"{preamble}\nRelease {time.time_ns()}.\n")
        return timed(TOOL, "build")

    def plain_loop() -> Cost:
        shutil.rmtree(project / "plain", ignore_errors=True)
        return timed(PYTHON, PLAIN_JINJA)

    def first_overlay() -> Cost:
        shutil.rmtree(fresh / ".claude", ignore_errors=True)
        timed(TOOL, "build", folder=fresh)
        return after_a_change(fresh)

    bare = partial(timed, PYTHON, "-c", "pass")
    yield "`build` from cold, against a plain Jinja loop", cold, plain_loop, 1.2
    yield "`build`, a shared partial changed, against it", after_a_partial_changed, plain_loop, 0.7
    yield "`build`, one overlay changed", partial(after_a_change, project), bare, 9
    yield "`build`, the workspace's first overlay", first_overlay, bare, 9
    yield "`build`, nothing changed", partial(timed, TOOL, "build"), bare, 7
    yield "`--help`", partial(timed, TOOL, "--help"), bare, 10


def hooks(scratch: Path) -> Iterator[Row]:
    workspace = scratch / "workspace"
    write(workspace / OVERLAY, "Use staging.\n")

    def timed(*command: str, count: int = SKILLS, event: str = "") -> Cost:
        if not (home := scratch / f"home-{count}").exists():
            make_home(home, count)
            run([TOOL, "init", "--yes"], workspace, home)
            run([TOOL, "apply"], workspace, home)
        time.sleep(_TICK_SECONDS)
        return run(list(command), workspace, home, event)

    def after_an_upgrade(count: int) -> Cost:
        start(count=count)
        text = f"{skill_text('skill-2')}Release {time.time_ns()}.\n"
        path = write(scratch / f"home-{count}/.claude/skills/skill-2/SKILL.md", text)
        cost = start(count=count)
        if "Be brief." not in path.read_text(encoding="utf-8"):
            sys.exit("The hook did not heal the skill.")
        return cost

    def use(name: str) -> Cost:
        event = json.dumps({"command_name": name, "cwd": str(workspace)})
        return timed(TOOL, "show", "--hook", event=event)

    def use_after_a_change() -> Cost:
        write(workspace / OVERLAY, f"Ticket {time.time_ns()}\n")
        return use("skill-0")

    bare, start = partial(timed, PYTHON, "-c", "pass"), partial(timed, TOOL, "apply", "--hook")
    yield "`apply --hook`, nothing changed", start, bare, 3
    yield f"`apply --hook`, nothing changed in {MANY} skills", partial(start, count=MANY), bare, 6
    many, few = (partial(after_an_upgrade, count) for count in (MANY, SKILLS))
    yield f"`apply --hook` after one upgrade, {MANY} skills against {SKILLS}", many, few, 3
    yield "`show --hook`, nothing to add", partial(use, "skill-1"), bare, 3
    yield "`show --hook`, with text to add", partial(use, "skill-0"), bare, 8
    yield "`show --hook`, first use after a change", use_after_a_change, bare, 8


def first_look(scratch: Path) -> None:
    """Time the hook's first run, which remembers each skill, and weigh what it stores."""
    make_home(home := scratch / "first-look", MANY)
    for overlay in list(home.rglob("SKILL.local.md")):
        overlay.unlink()
    seconds = run([TOOL, "apply", "--hook"], scratch, home).seconds
    skills, seen = (
        [path.stat().st_size for path in (home / name).rglob("*.*") if path.is_file()]
        for name in (".claude/skills", ".skill-overlay/.seen")
    )
    sizes = f"{sum(seen) / 1e6:.1f} MB stored for {sum(skills) / 1e6:.1f} MB"
    print(f"\nThe first look saw {len(seen)} of {MANY} skills in {seconds:.1f} s: {sizes}.")


def compare(work: str, ours: Timed, base: Timed, target: float) -> None:
    for _ in range(2):
        ours()
    rounds = [(ours(), base()) for _ in range(ROUNDS)]
    clock, _ = _medians((mine.seconds, other.seconds) for mine, other in rounds)
    cpu, ratio = _medians((mine.cpu_seconds, other.cpu_seconds) for mine, other in rounds)
    print(f"| {work} | {clock} | {cpu} | {target}, {judged(ratio, target)} |", flush=True)


def _medians(rounds: Iterable[tuple[float, float]]) -> tuple[str, float]:
    """Return the table's cells for our times and the baseline's, and the ratio of the medians."""
    mine, other = map(statistics.median, zip(*rounds, strict=True))
    return f"{mine * 1000:.0f} ms / {other * 1000:.0f} ms | {mine / other:.2f}", mine / other


def main(words: str = "") -> None:
    print("| Work | Clock | Ratio | CPU time | Ratio | Target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for row in (*builds(Path(scratch)), *hooks(Path(scratch))):
            if words in row[0]:
                compare(*row)
        if words in "the first look":
            first_look(Path(scratch))


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
