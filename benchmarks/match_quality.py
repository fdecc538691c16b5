"""How often `match` finds the right skill and the right verdict.

    python benchmarks/match_quality.py SKILLS_FOLDER [NOTES.jsonl...] [--bm25] [--copies N]

Each line of a notes file has `text`, `verdict` and `target`, which is the name of a skill's folder.
`--copies` also copies N sentences out of the skills, and changes each in every way that applies.
"""

import argparse
import json
import os
import random
import re
import sys
from collections import Counter
from pathlib import Path

from hatch_skill_overlay.lessons.embedding import MODEL_VARIABLE
from hatch_skill_overlay.lessons.library import Library, LibrarySkill
from hatch_skill_overlay.lessons.matching import Matcher
from hatch_skill_overlay.lessons.sentences import read_note
from hatch_skill_overlay.overlay.layers import Layer, Span

VERDICTS = ("duplicate", "amendment", "new")
COMMANDS = ("git", "npm", "uv", "pip", "docker", "gh", "go", "cargo", "bun", "pytest", "kubectl")


def read_library(folder):
    skills = []
    for path in sorted(path for path in folder.rglob("*.md") if path.name.lower() == "skill.md"):
        span = Span.of([path.read_text("utf-8-sig", "replace")], Layer.BASE, path, 1)
        skills.append(LibrarySkill(path.parent.name, (span,)))
    return Library(tuple(skills))


def report_notes(matcher, notes):
    def show(label, outcomes):
        share = sum(outcomes) / len(outcomes)
        print(f"  {label}: {sum(outcomes)} of {len(outcomes)} ({share:.1%})")

    pairs = [(note, matcher.match(note["text"])) for note in notes]
    offered = [(n["target"], [c.skill.name for c in m.candidates]) for n, m in pairs if n["target"]]
    verdicts = [(note["verdict"].lower(), match.verdict) for note, match in pairs]
    show("right skill first", [target == names[0] for target, names in offered])
    show("right skill among the three", [target in names for target, names in offered])
    show("right verdict", [wanted == got for wanted, got in verdicts])
    show(
        "false duplicates",
        [got == "duplicate" for wanted, got in verdicts if wanted != "duplicate"],
    )
    show("flagged as contradictions", [any(s.contradicts for s in m.sentences) for _, m in pairs])
    counts = Counter(verdicts)
    for wanted in VERDICTS:
        print(f"  {wanted:>11} called", ", ".join(f"{v} {counts[wanted, v]}" for v in VERDICTS))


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


def report_copies(matcher, count):
    chance = random.Random(0)
    texts = [skill.text.split("\n---\n", 1)[-1] for skill in matcher.library.skills]
    by_skill = [[s.text for s in read_note(text) if len(s.text.split()) > 2] for text in texts]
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
    parser.add_argument("skills", type=Path)
    parser.add_argument("notes", type=Path, nargs="*")
    parser.add_argument("--bm25", action="store_true", help="leave the model out")
    parser.add_argument("--copies", type=int, default=0, metavar="N")
    options = parser.parse_args()
    if options.bm25:
        os.environ[MODEL_VARIABLE] = "none"
    matcher = Matcher(read_library(options.skills))
    if matcher.diagnostics and not options.bm25:
        sys.exit(str(matcher.diagnostics[0]))
    print(f"{len(matcher.library.skills)} skills, by {matcher.method}")
    for path in options.notes:
        print(path)
        lines = path.read_text(encoding="utf-8").splitlines()
        report_notes(matcher, [json.loads(line) for line in lines])
    report_copies(matcher, options.copies)


if __name__ == "__main__":
    main()
