"""How many decisions somebody with ten edits meets, over a year of a repository's upgrades.

    python benchmarks/decisions.py REPOSITORY

Each commit of the first-parent history that changes a SKILL.md is an upgrade. Every proposal is
accepted. An edit that has none is dropped, and a new one takes its place.
"""

import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress

from hatch_skill_overlay.edits.merge import replay_edit

EDITS, SEEDS = 10, 10
YEAR_SECONDS = 365 * 24 * 3600


def git(*arguments: str) -> str:
    command = ["git", "-C", sys.argv[1], *arguments]
    return subprocess.check_output(command, stderr=subprocess.DEVNULL).decode(errors="replace")


def versions() -> list[dict[str, str]]:
    """The text of each skill at each upgrade, the oldest first."""
    since = int(git("log", "-1", "--format=%ct")) - YEAR_SECONDS
    log = git(
        "log", "--first-parent", "--reverse", f"--since={since}", "--format=%H", "--", "*SKILL.md"
    )
    texts: dict[str, str] = {}
    found = []
    for commit in log.split():
        files = re.findall(
            r"blob (\w+)\t(.*SKILL\.md)$", git("ls-tree", "-r", commit), re.MULTILINE
        )
        for blob in {blob for blob, _ in files} - texts.keys():
            with suppress(subprocess.CalledProcessError):
                texts[blob] = git("cat-file", "blob", blob)
        found.append({name: texts[blob] for blob, name in files if blob in texts})
    return list(filter(None, found))


def new_edit(skills: dict[str, str], dice: random.Random) -> tuple[str, str, str]:
    """Change a word in a random line, or add an item below a random one."""
    while True:
        name = dice.choice(sorted(skills))
        lines = skills[name].splitlines(keepends=True)
        is_item = dice.random() < 0.5
        wanted = re.compile(r"- .{20}" if is_item else r".{20,} the \w")
        if places := [index for index, line in enumerate(lines) if wanted.match(line)]:
            line = lines[index := dice.choice(places)]
            lines[index] = (
                f"- Ask us first.\n{line}" if is_item else line.replace(" the ", " our ", 1)
            )
            return name, skills[name], "".join(lines)


def main() -> None:
    (first, *later), counts = versions(), Counter[str]()
    for seed in range(SEEDS):
        dice = random.Random(seed)
        edits = [new_edit(first, dice) for _ in range(EDITS)]
        for skills in later:
            met = 0
            for number, (name, base, local) in enumerate(edits):
                outcome = replay_edit(base, local, skills.get(name, ""))
                if outcome.text is None:
                    met += 1
                    counts["proposals"] += outcome.proposal is not None
                    accepted = outcome.proposal and (name, skills[name], outcome.proposal)
                    edits[number] = accepted or new_edit(skills, dice)
            counts.update(decisions=met, quiet=not met)
    upgrades = len(later) * SEEDS
    print(
        f"{len(later)} upgrades: {counts['decisions'] / upgrades:.2f} decisions for each, "
        f"{counts['proposals'] / counts['decisions']:.0%} of them with a proposal; "
        f"{counts['quiet'] / upgrades:.0%} of the upgrades ask nothing."
    )


if __name__ == "__main__":
    main()
