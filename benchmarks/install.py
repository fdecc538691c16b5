"""Install a local repository of 200 skills, in turns with `npx skills add`.

    python benchmarks/install.py FOLDER

FOLDER is where `npm install skills node@22` was run. Nothing is fetched, and telemetry is off.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from generated import names, skill_text, write
from processes import TOOL, judged, run

SKILLS = 200
ROUNDS = 9


def main(npm_folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        for name in names(SKILLS):
            write(source / "skills" / name / "SKILL.md", skill_text(name, 10_000))
            write(source / "skills" / name / "references/guide.md", skill_text(name, 5_000))
        path = f"{npm_folder / 'node_modules/.bin'}{os.pathsep}{os.environ['PATH']}"

        def timed(*command: str) -> float:
            home = Path(tempfile.mkdtemp(dir=scratch))
            quiet = {"DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "PATH": path}
            seconds = run(list(command), npm_folder, home, "", **quiet).seconds
            if len(list(home.glob(".claude/skills/*/SKILL.md"))) != SKILLS:
                sys.exit(f"{command[0]} did not install every skill")
            return seconds

        add = ("add", str(source), "--global", "--agent", "claude-code", "--skill", "*", "--yes")
        rounds = [
            (timed(TOOL, "install", str(source)), timed("npx", "--offline", "skills", *add))
            for _ in range(ROUNDS)
        ]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print("| `install` | `npx skills add` | Ratio | Target |\n|---|---|---|---|")
    print(
        f"| {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} | 1, {judged(ours / theirs, 1)} |"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
