"""How often `match` finds the right skill and verdict, cross-validated.

    python benchmarks/match_quality.py FOLDER... [--bm25] [--cache FOLDER] [--copies N]

FOLDER holds `library/NAME/SKILL.md` and `notes.jsonl`, whose lines have `text`, `verdict`, `target`
and optionally `additions` and `contradicts`. Every number of the calibration is fitted anew inside
each fold, over the notes of all folders. `--copies` also copies N sentences out of each library,
and changes each in every way that applies.
"""

import argparse
import itertools
import json
import random
import re
import statistics
import sys
from collections import Counter, namedtuple
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.lessons.engine import SkillText, open_matcher, split_sentences
from hatch_skill_overlay.lessons.engine.calibration import Calibration, similarity_of, with_lead
from hatch_skill_overlay.lessons.engine.records import verdict_at

FOLDS, REPEATS = 5, 10
FALSE_DUPLICATE_COST = 2
"""While fitting, calling a lesson a duplicate is this many times worse than any other mistake."""
GRID = ((0.1, 0.2, 0.3, 0.5), (0.3, 0.45, 0.6), range(30, 160, 2))
"""The weights of unknown words and of the scene, and the threshold of novelty in hundredths."""
VERDICTS = ("duplicate", "amendment", "new")
COMMANDS = ("git", "npm", "uv", "pip", "docker", "gh", "go", "cargo", "bun", "pytest", "kubectl")

Case = namedtuple("Case", "verdict findings")


def read_library(folder):
    paths = sorted(path for path in folder.rglob("*.md") if path.name.lower() == "skill.md")
    return [SkillText.of(p.parent.name, p.read_text("utf-8-sig", "replace"), p) for p in paths]


def cheapest(options, cost):
    """Among equals, a middle one."""
    costs = [cost(option) for option in options]
    least = min(costs)
    best = [option for option, each in zip(options, costs, strict=True) if each == least]
    return best[(len(best) - 1) // 2]


def is_far(case, relevant):
    return with_lead(case.findings, relevant) < relevant


def fitter(cases):
    """A function from the indexes of some cases to the calibration that costs least on them."""

    def cost(case, calibration):
        verdict = verdict_at(similarity_of(case.findings, calibration))
        is_false_duplicate = verdict == "duplicate" != case.verdict
        return FALSE_DUPLICATE_COST if is_false_duplicate else verdict != case.verdict

    # At relevance 0 no note is new, so the two thresholds can be fitted apart.
    grid = [Calibration(0, novel / 100, *rest) for *rest, novel in itertools.product(*GRID)]
    costs = {each: [cost(case, each) for case in cases] for each in grid}

    def fit(indexes):
        def misplaced(relevant):
            chosen = (cases[index] for index in indexes)
            return sum(is_far(case, relevant) != (case.verdict == "new") for case in chosen)

        relevant = cheapest([step / 100 for step in range(5, 70)], misplaced)
        near = [index for index in indexes if not is_far(cases[index], relevant)]
        best = cheapest(grid, lambda each: sum(map(costs[each].__getitem__, near)))
        return replace(best, relevant=relevant)

    return fit


def cross_validate(cases, fit, seed):
    """Each note's verdict, from a calibration that has not seen it."""
    order = list(range(len(cases)))
    random.Random(seed).shuffle(order)
    order.sort(key=lambda index: cases[index].verdict)
    verdicts = {}
    for fold in range(FOLDS):
        held_out = order[fold::FOLDS]
        calibration = fit(set(order) - set(held_out))
        for index in held_out:
            verdicts[index] = verdict_at(similarity_of(cases[index].findings, calibration))
    return [verdicts[index] for index in range(len(cases))]


def rates(cases, verdicts):
    pairs = [(case.verdict, verdict) for case, verdict in zip(cases, verdicts, strict=True)]
    right = statistics.mean(wanted == got for wanted, got in pairs)
    false = statistics.mean(got == "duplicate" for wanted, got in pairs if wanted != "duplicate")
    return right, false


def report_fit(cases):
    fit = fitter(cases)
    runs = [rates(cases, cross_validate(cases, fit, seed)) for seed in range(REPEATS)]
    labels = ("right verdict", "false duplicates")
    print(f"Cross-validated on {len(cases)} notes")
    for label, values in zip(labels, zip(*runs, strict=True), strict=True):
        print(f"  {label}: {statistics.mean(values):.1%} ({min(values):.1%} to {max(values):.1%})")
    print(f"  fitted on all: {fit(range(len(cases)))}")


def report_shipped(matcher, notes):
    """Print how the shipped calibration does, and return the cases for a new fit."""
    pairs = [(note, matcher.match(note["text"])) for note in notes]
    cases = [Case(note["verdict"].lower(), matcher.examine(note["text"])[0]) for note in notes]
    offered = [(n["target"], [c.entry.name for c in m.candidates]) for n, m in pairs if n["target"]]
    for label, size in (("first", 1), ("among the three", 3)):
        found = sum(target in names[:size] for target, names in offered)
        print(f"  right skill {label}: {found} of {len(offered)} ({found / len(offered):.1%})")
    flags = [n.get("contradicts") for n, m in pairs if any(s.contradicts for s in m.sentences)]
    print(f"  flagged as contradictions: {len(flags)}, labelled so: {flags.count(True)}")
    verdicts = [match.verdict for _, match in pairs]
    print(
        "  as shipped: right verdict {:.1%}, false duplicates {:.1%}".format(
            *rates(cases, verdicts)
        )
    )
    counts = Counter(zip((case.verdict for case in cases), verdicts, strict=True))
    for wanted in VERDICTS:
        print(f"  {wanted:>11} called", ", ".join(f"{v} {counts[wanted, v]}" for v in VERDICTS))
    seen = Counter(
        (sentence.text in note["additions"], not sentence.is_covered)
        for note, match in pairs
        if note.get("additions")
        for sentence in match.sentences
    )
    for is_addition, label in ((True, "additions"), (False, "the other sentences of amendments")):
        if total := seen[is_addition, True] + seen[is_addition, False]:
            print(f"  {label} taken as additions: {seen[is_addition, True]} of {total}")
    return cases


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
    texts = [entry.text.split("\n---\n", 1)[-1] for entry in entries]
    by_skill = [[s for s in split_sentences(text) if len(s.split()) > 2] for text in texts]
    # A change may give what the library says elsewhere, as "Step 2" for "Step 1".
    everything = " ".join(" ".join(texts).split())
    totals, duplicates = Counter(), Counter()
    for sentences in chance.choices([each for each in by_skill if each], k=count):
        place = chance.randrange(len(sentences))
        sentence, before = sentences[place], sentences[max(place - 1, 0) : place]
        after = [chance.choice(sentences)]
        for kind, changed in [("copied", sentence), *changes(sentence, chance)]:
            if kind != "copied" and " ".join(changed.split()) in everything:
                continue
            for form, parts in (("alone", [changed]), ("among copies", [*before, changed, *after])):
                text = as_note(parts)
                is_duplicate = matcher.match(text).verdict == "duplicate"
                totals[kind, form] += 1
                duplicates[kind, form] += is_duplicate
                if is_duplicate != (kind == "copied"):
                    print(f"  wrong, {kind}, {form}: {text[:300]!r}", file=sys.stderr)
    for kind, form in sorted(totals):
        print(f"  {kind}, {form}: {duplicates[kind, form]} of {totals[kind, form]} duplicates")


def as_note(parts):
    """One paragraph if they are all whole sentences, as a person would paste them."""
    is_prose = all(part.endswith(".") and "\n" not in part for part in parts)
    return (" " if is_prose else "\n\n").join(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--bm25", action="store_true", help="leave the model out")
    parser.add_argument("--cache", type=Path, help="keep the embeddings here between runs")
    parser.add_argument("--copies", type=int, default=0, metavar="N")
    options = parser.parse_args()

    cases = []
    for folder in options.folders:
        entries = read_library(folder)
        matcher = open_matcher(entries, options.cache, lexical=options.bm25)
        if matcher.diagnostics:
            sys.exit(str(matcher.diagnostics[0]))
        print(f"{folder}: {len(entries)} skills, by {matcher.method}")
        if (path := folder / "notes.jsonl").exists():
            lines = path.read_text(encoding="utf-8").splitlines()
            cases += report_shipped(matcher, [json.loads(line) for line in lines])
        if options.copies:
            report_copies(matcher, entries, options.copies)
    if cases:
        report_fit(cases)


if __name__ == "__main__":
    main()
