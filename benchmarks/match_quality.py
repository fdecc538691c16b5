"""How often `match` finds the right skill and verdict, cross-validated.

    python benchmarks/match_quality.py FOLDER [--bm25] [--cache FOLDER] [--copies N]

FOLDER holds `library/NAME/SKILL.md` and `notes.jsonl`, whose lines have `text`, `verdict`, `target`
and optionally `additions`. Every number of the calibration is fitted anew inside each fold.
`--copies` also copies N sentences out of the library, and changes each in every way that applies.
"""

import argparse
import itertools
import json
import random
import re
import statistics
import sys
from collections import Counter
from pathlib import Path

from hatch_skill_overlay.match.engine import Entry, SourceLine, open_matcher, split_sentences
from hatch_skill_overlay.match.engine.calibration import Calibration, similarity_of
from hatch_skill_overlay.match.engine.records import verdict_at

FOLDS, REPEATS = 5, 10
FALSE_DUPLICATE_COST = 5
"""While fitting, calling a lesson a duplicate is this many times worse than any other mistake."""
VERDICTS = ("duplicate", "amendment", "new")
COMMANDS = ("git", "npm", "uv", "pip", "docker", "gh", "go", "cargo", "bun", "pytest", "kubectl")


def read_library(folder):
    paths = sorted(path for path in folder.rglob("*.md") if path.name.lower() == "skill.md")
    entries = []
    for path in paths:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        numbered = (SourceLine(text, path, number) for number, text in enumerate(lines, 1))
        entries.append(Entry(path.parent.name, None, tuple(numbered)))
    return entries


def fit(cases):
    """The calibration that costs least on these (note, findings); among equals, a middle one."""

    def misplaced(relevant):
        return sum(
            (found.relevance < relevant) != (note["verdict"] == "new") for note, found in cases
        )

    def cost(calibration):
        total = 0
        for note, findings in cases:
            verdict = verdict_at(similarity_of(findings, calibration))
            if verdict != note["verdict"]:
                total += FALSE_DUPLICATE_COST if verdict == "duplicate" else 1
        return total

    def cheapest(options, cost):
        costs = {option: cost(option) for option in options}
        least = min(costs.values())
        best = [option for option in costs if costs[option] == least]
        return best[(len(best) - 1) // 2]

    relevant = cheapest([step / 100 for step in range(5, 70)], misplaced)
    grid = itertools.product(range(1, 31), (0.4, 0.5, 0.6, 0.7), (0.25, 0.5, 1))
    return cheapest(
        [Calibration(relevant, novel / 10, known, weight) for novel, known, weight in grid],
        cost,
    )


def cross_validate(cases, seed):
    """Each note's verdict, from a calibration that has not seen it."""
    order = list(range(len(cases)))
    random.Random(seed).shuffle(order)
    order.sort(key=lambda index: cases[index][0]["verdict"])
    verdicts = {}
    for fold in range(FOLDS):
        held_out = order[fold::FOLDS]
        calibration = fit([case for index, case in enumerate(cases) if index not in held_out])
        for index in held_out:
            verdicts[index] = verdict_at(similarity_of(cases[index][1], calibration))
    return [verdicts[index] for index in range(len(cases))]


def rates(notes, verdicts):
    pairs = [(note["verdict"], verdict) for note, verdict in zip(notes, verdicts, strict=True)]
    right = statistics.mean(wanted == got for wanted, got in pairs)
    false = statistics.mean(got == "duplicate" for wanted, got in pairs if wanted != "duplicate")
    return right, false


def report_notes(matcher, notes):
    matches = [matcher.match(note["text"]) for note in notes]
    pairs = list(zip(notes, matches, strict=True))
    found = [m.candidates[0].entry.name == note["target"] for note, m in pairs if note["target"]]
    print(f"Right skill: {sum(found)} of {len(found)} ({statistics.mean(found):.1%})")

    cases = [(note, matcher.examine(note["text"])[0]) for note in notes]
    runs = [rates(notes, cross_validate(cases, seed)) for seed in range(REPEATS)]
    for label, values in zip(
        ("right verdict", "false duplicates"), zip(*runs, strict=True), strict=True
    ):
        spread = f"{min(values):.1%} to {max(values):.1%}"
        print(f"Cross-validated, {label}: {statistics.mean(values):.1%} ({spread})")
    print(f"Fitted on all notes: {fit(cases)}")

    right, false = rates(notes, [match.verdict for match in matches])
    print(f"As shipped: right verdict {right:.1%}, false duplicates {false:.1%}")
    counts = Counter((note["verdict"], match.verdict) for note, match in pairs)
    for wanted in VERDICTS:
        print(f"  {wanted:>9} called", ", ".join(f"{v} {counts[wanted, v]}" for v in VERDICTS))
    kept = [
        not sentence.is_covered
        for note, match in pairs
        for sentence in match.sentences
        if sentence.text in note.get("additions", ())
    ]
    if kept:
        print(f"  labelled additions seen as such: {sum(kept)} of {len(kept)}")


def changes(sentence, chance):
    """(kind, text) for each way in which the sentence can be made to say something else."""

    def other_command(found):
        return chance.choice([command for command in COMMANDS if command != found[0]])

    def other_word(found):
        return chance.choice([w for w in ("run", "list", "delete", "add") if w != found[0]])

    ways = [
        ("negation added", r"^(?=[A-Z][a-z]+ )", chance.choice(["Never ", "Do not ", "Don't "])),
        ("negation added", r"\b(is|are|should|must|can|will) ", r"\1 not "),
        ("negation added", r"\b[Aa]lways\b", "never"),
        ("negation removed", r"\b([Nn]ever|[Dd]on't|not) ", ""),
        ("number changed", r"\d+", lambda found: str(int(found[0]) + chance.randint(1, 9))),
        ("flag changed", r"(?<![\w-])--[a-z][\w-]+", chance.choice(["--force", "--quiet"])),
        ("flag changed", r"(?<![\w-])-[a-zA-Z]\b", lambda found: found[0].swapcase()),
        ("command changed", rf"\b({'|'.join(COMMANDS)})(?= )", other_command),
        ("command changed", r"(?<= `)[a-z]+(?=[^`]*`)|(?<=git )[a-z]+", other_word),
    ]
    for kind, pattern, replacement in ways:
        if (changed := re.sub(pattern, replacement, sentence, count=1)) != sentence:
            yield kind, changed


def report_copies(matcher, entries, count):
    chance = random.Random(0)
    texts = [
        "\n".join(line.text for line in entry.lines).split("\n---\n", 1)[-1] for entry in entries
    ]
    by_skill = [[s for s in split_sentences(text) if len(s.split()) > 2] for text in texts]
    everything = " ".join(" ".join(texts).lower().split())
    totals, duplicates = Counter(), Counter()
    for sentences in chance.choices([each for each in by_skill if each], k=count):
        sentence = chance.choice(sentences)
        for kind, text in [("copied", sentence), *changes(sentence, chance)]:
            # A change may give what the library says elsewhere, as "Step 2" for "Step 1".
            if kind == "copied" or kind == "flag changed" or text.lower() not in everything:
                is_duplicate = matcher.match(text).verdict == "duplicate"
                totals[kind] += 1
                duplicates[kind] += is_duplicate
                if is_duplicate != (kind == "copied"):
                    print(f"  wrong, {kind}: {text[:200]!r}", file=sys.stderr)
    for kind in sorted(totals):
        print(f"{kind}: {duplicates[kind]} of {totals[kind]} called duplicates")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bm25", action="store_true", help="leave the model out")
    parser.add_argument("--cache", type=Path, help="keep the embeddings here between runs")
    parser.add_argument("--copies", type=int, default=0, metavar="N")
    options = parser.parse_args()

    entries = read_library(options.folder)
    matcher = open_matcher(entries, options.cache, lexical=options.bm25)
    if matcher.diagnostics:
        sys.exit(str(matcher.diagnostics[0]))
    print(f"{len(entries)} skills, by {matcher.method}")
    if (path := options.folder / "notes.jsonl").exists():
        notes = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        report_notes(matcher, [note | {"verdict": note["verdict"].lower()} for note in notes])
    if options.copies:
        report_copies(matcher, entries, options.copies)


if __name__ == "__main__":
    main()
