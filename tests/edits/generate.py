"""Make hard upgrades of real files, and tell a wrong merge by real parsers.

    python -m tests.edits.generate FOLDER [ROUNDS]

The user adds a line with a mark, or marks a word. Upstream moves, swaps, renames, adds and removes
lines close by. Whatever is merged must have the mark under the parents and between the neighbours
that the user gave it.
"""

import ast
import json
import random
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import yaml
from markdown_it import MarkdownIt

from hatch_skill_overlay import merge_edit

MARK, RENAMED = "zzmine", "zzrenamed"
SUFFIXES = (".md", ".json", ".yml", ".yaml", ".toml", ".py", ".sh")
WORD = re.compile(r"[A-Za-z]{3,}")


class Case(NamedTuple):
    path: str
    base: str
    local: str
    upstream: str


def keys_above(value):
    """The keys from the top of the data down to the mark, or `None` if it is not there."""
    if not isinstance(value, dict | list):
        return () if MARK in str(value) else None
    for key, each in value.items() if isinstance(value, dict) else (("[]", v) for v in value):
        if MARK in str(key):
            return ()
        if (below := keys_above(each)) is not None:
            return (key, *below)
    return None


def statements_above(text):
    number = text[: max(text.find(MARK), 0)].count("\n") + 1
    return tuple(
        getattr(node, "name", type(node).__name__)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.stmt) and node.lineno < number <= node.end_lineno
    )


def heading_above(text):
    tokens = MarkdownIt().parse(re.sub(r"(?s)\A---\n.*?\n---\n", "", text))
    title = ""
    for index, token in enumerate(tokens):
        if MARK in token.content:
            return (title, token.type == "fence")
        if index and tokens[index - 1].type == "heading_open":
            title = token.content
    return None


class StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node, deep=False):
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError("a key is set twice")
        return mapping


def load_yaml(text):
    return yaml.load(text, StrictLoader)


def parents_of_mark(path, text):
    """Raises if the text does not parse."""
    parse = {".json": json.loads, ".toml": tomllib.loads, ".yml": load_yaml}
    suffix = Path(path).suffix.replace("yaml", "yml")
    if suffix in parse:
        return keys_above(parse[suffix](text))
    if suffix == ".py":
        return statements_above(text)
    if suffix == ".md":
        return heading_above(text)
    return text.partition(MARK)[0].rpartition("\n")[0].endswith("\\")


def parses(path, text):
    try:
        parents_of_mark(path, text)
    except (ValueError, SyntaxError, yaml.YAMLError):
        return False
    return True


def marked(line, mark, dice):
    word = dice.choice(list(WORD.finditer(line)))
    return line[: word.end()] + mark + line[word.end() :]


def upgraded(path, lines, near, dice):
    lines = list(lines)
    start = max(0, near + dice.randint(-3, 2))
    stop = start + dice.randint(1, 4)
    run = lines[start:stop]
    match dice.choice(["move", "move", "swap", "rename", "add", "remove", "go on"]):
        case "move":
            del lines[start:stop]
            to = max(0, start + dice.randint(-15, 15))
            lines[to:to] = run
        case "swap":
            lines[start:stop] = run[::-1]
        case "rename" if run and WORD.search(run[0]):
            lines[start] = marked(run[0], RENAMED, dice)
        case "add" if run and WORD.search(run[0]):
            lines.insert(start, marked(run[0], "zztheirs", dice))
        case "remove":
            del lines[start:stop]
        case "go on" if run and path.endswith((".sh", ".py")):
            lines[start : start + 1] = [f"{run[0]} \\", "    zztheirs"]
    return lines


def cases(path, text, rounds, dice):
    lines = text.splitlines()
    places = [i for i, line in enumerate(lines) if WORD.search(line) and "#" not in line]
    for _ in range(rounds if places and parses(path, text) else 0):
        local, index = list(lines), dice.choice(places)
        local[index : index + dice.choice([0, 0, 1])] = [marked(lines[index], MARK, dice)]
        upstream = upgraded(path, lines, index, dice)
        if dice.random() < 0.3:
            upstream = upgraded(path, upstream, index, dice)
        texts = ["".join(f"{line}\n" for line in each) for each in (lines, local, upstream)]
        if upstream != lines and all(parses(path, each) for each in texts[1:]):
            yield Case(path, *texts)


def fault_in(case, merged):
    """What is wrong with a merged text, if anything is."""
    if not parses(case.path, merged):
        return "it does not parse"
    local, result = (text.replace(",\n", "\n").splitlines() for text in (case.local, merged))
    found = [index for index, line in enumerate(result) if MARK in line]
    if len(found) != 1:
        return "the edit is not there once"
    is_addition = len(local) > case.base.count("\n")
    rest = result[: found[0]] + [result[found[0]].replace(MARK, "")] * (not is_addition)
    words = [
        re.findall(r"[^\W\d]+", t)
        for t in ("\n".join(rest + result[found[0] + 1 :]), case.upstream)
    ]
    if words[0] != words[1]:
        return "upstream's text has changed"
    was, now = (
        parents_of_mark(case.path, t.replace(MARK + RENAMED, MARK)) for t in (case.local, merged)
    )
    if str(was) != re.sub(f"{RENAMED}|zztheirs", "", str(now)):
        return f"it went from {was} to {now}"
    return None


def score(files, rounds):
    """How many cases were merged and refused, and each wrong one with its fault."""
    counts, wrong = Counter(), []
    for file in files:
        path = file.name if file.suffix else f"{file.name}.sh"
        for case in cases(path, file.read_text("utf-8", "replace"), rounds, random.Random(path)):
            merged = merge_edit(case.base, case.local, case.upstream, path=path)
            counts["refused" if merged is None else "merged"] += 1
            if merged is not None and (fault := fault_in(case, merged)):
                wrong.append((fault, case))
    return counts, wrong


if __name__ == "__main__":
    found = (each for each in sorted(Path(sys.argv[1]).rglob("*")) if each.suffix in SUFFIXES)
    small = [each for each in found if each.is_file() and each.stat().st_size < 10_000]
    counts, wrong = score(small, int(sys.argv[2]) if sys.argv[2:] else 10)
    for fault, case in wrong:
        print(f"{case.path}: {fault}")
    print(f"{counts['merged']} merged, {len(wrong)} of them wrongly; {counts['refused']} refused")
