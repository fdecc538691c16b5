"""The hooks and three kinds of build on 60 skills, each in turns with what it is held against."""

import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from generated import make_home, make_project, write
from processes import PYTHON, TOOL, judged, run

SKILLS = 60
ROUNDS = 21
PLAIN_JINJA = str(Path(__file__).with_name("plain_jinja.py").resolve())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project, home, empty = (Path(scratch, name) for name in ("project", "home", "empty"))
        make_project(project, SKILLS)
        make_home(home, SKILLS)
        empty.mkdir()
        run([TOOL, "init", "--yes"], empty, home)
        write(overlay := empty / ".claude/skills/skill-0/SKILL.local.md", "Use staging.\n")
        run([TOOL, "apply"], empty, home)

        def timed(*command: str, folder: Path = project) -> float:
            return run(list(command), folder, home).seconds

        def cold(*command: str) -> float:
            for folder in (project / "build", project / "plain", home / ".cache"):
                shutil.rmtree(folder, ignore_errors=True)
            return timed(*command)

        def after_a_change() -> float:
            write(project / ".claude/skills/skill-0/SKILL.local.md", f"Ticket {time.time_ns()}\n")
            return timed(TOOL, "build")

        def use(name: str) -> float:
            event = json.dumps({"command_name": name, "cwd": str(empty)})
            return run([TOOL, "show", "--hook"], empty, home, event).seconds

        def use_after_a_change() -> float:
            write(overlay, f"Ticket {time.time_ns()}\n")
            return use("skill-0")

        bare = partial(timed, PYTHON, "-c", "pass")
        print("| Work | Time | Against | Ratio | Target |\n|---|---|---|---|---|")
        hook = partial(timed, TOOL, "apply", "--hook", folder=empty)
        compare("`apply --hook`, nothing changed", hook, bare, 4)
        compare("`show --hook`, nothing to add", partial(use, "skill-1"), bare, 3)
        compare("`show --hook`, with text to add", partial(use, "skill-0"), bare, 8)
        compare("The same, first use after a change", use_after_a_change, bare, 8)
        compare("`build`, nothing changed", partial(timed, TOOL, "build"), bare, 7)
        compare("`build`, one overlay changed", after_a_change, bare, 12)
        jinja = partial(cold, PYTHON, PLAIN_JINJA)
        compare("`build` from cold", partial(cold, TOOL, "build"), jinja, 1.3)


def compare(work: str, ours: Callable[[], float], base: Callable[[], float], target: float) -> None:
    for _ in range(3):
        ours()
    rounds = [(ours(), base()) for _ in range(ROUNDS)]
    mine, other = (statistics.median(times) for times in zip(*rounds, strict=True))
    times, ratio = f"{mine * 1000:.0f} ms | {other * 1000:.0f} ms", mine / other
    print(f"| {work} | {times} | {ratio:.2f} | {target}, {judged(ratio, target)} |", flush=True)


if __name__ == "__main__":
    main()
