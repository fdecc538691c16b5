"""An edit goes in unasked only where its context stands. In these texts `/` ends a line."""

import json
import tomllib
from pathlib import Path

import pytest

from hatch_skill_overlay import merge_edit
from tests.edits.generate import score

RULES = "## Do//- Read the log/- Ask twice/- Tag the build//## Never//- Guess/- Rush/"
LISTS = "## Rules//Always://- Read the log/- Ask twice//Only on Fridays://- Guess/- Rush/"
TABLE = "| Pot | Water | Sun |/|---|---|---|/| fern | 3 | low |/| palm | 1 | high |/"
FENCES = "Build://```sh/make all/make docs/```//Clean://```sh/make clean/rm log/```/"
STAGES = "test:/  url: t/  cache:/    size: 1/    ttl: 5/live:/  url: l/"
SETTINGS = '{/  "pot": {/    "size": 1/  },/  "sun": true/}/'
TOML = "[test]/url = 't'/size = 1/ttl = 5//[live]/url = 'l'/"
BODY = "    data = os.read(path)/    return data"
MODULE = f"import os//def load(path):/{BODY}//def save():/    pass/"
SCRIPT = "OUT=dist/make all/make check/rm -r $OUT/echo done/"
SAVE, WIPE = "Copy the data to a safe place first.", "Wipe the old tables of the test run."
REWRAPPED = [("- Copy the data to", "* Copy the data/  to"), ("- Wipe the old", "* Wipe the/  old")]
HEAD = "---/name: pot/description: 'Water the plants when asked.'/---//Text./"


def text(template, *changes):
    for old, new in changes:
        assert template.count(old) == 1, old
        template = template.replace(old, new)
    return template.replace("/", "\n")


def after(line, added):
    return (f"{line}/", f"{line}/{added}/")


def before(line, added):
    return (f"{line}/", f"{added}/{line}/")


def moved(lines, below):
    return [(f"{lines}/", ""), after(below, lines)]


REFUSED = {
    "its neighbours swapped": (
        ("a.md", "1. Mix/2. Taste/3. Serve/"),
        [("3. Serve", "3. Salt it/4. Serve")],
        [("2. Taste/3. Serve", "2. Serve/3. Taste")],
    ),
    "the step that it guards moved up and was reworded": (
        ("a.sh", SCRIPT),
        [before("rm -r $OUT", "cp -r $OUT kept")],
        [("rm -r $OUT/", ""), after("make all", "rm -rf $OUT")],
    ),
    "a step that it needs moved down": (
        ("a.py", "load()/clean()/check()/save()/stop()/"),
        [after("check()", "report()")],
        moved("load()", "save()"),
    ),
    "the sections around a new one swapped": (
        ("a.md", "## Test//Run it.//## Ship//Push it.//## Tell//Post it./"),
        [("## Ship", "## Back up//Copy it.//## Ship")],
        moved("## Test//Run it./", "Push it./"),
    ),
    "its items went under another heading": (
        ("a.md", RULES),
        [("Tag the", "Sign the")],
        moved("- Ask twice/- Tag the build", "- Rush"),
    ),
    "its items went to another list": (
        ("a.md", LISTS),
        [("Ask twice", "Ask us twice")],
        moved("- Ask twice", "- Rush"),
    ),
    "its list was split by a new lead-in": (
        ("a.md", RULES),
        [after("- Ask twice", "- Take notes")],
        [("- Ask twice", "/On Windows://- Ask twice")],
    ),
    "its heading became a negation": (
        ("a.md", RULES),
        [after("- Ask twice", "- Take notes")],
        [("## Do/", "## Do not/")],
    ),
    "its lines went into a tag": (
        ("a.md", RULES),
        [after("- Ask twice", "- Take notes")],
        [before("- Ask twice", "<example>"), after("- Tag the build", "<\0example>")],
    ),
    "its line went to another fence": (
        ("a.md", FENCES),
        [("make docs", "make our docs")],
        moved("make docs", "rm log"),
    ),
    "the columns swapped": (
        ("a.md", TABLE),
        [after("high |", "| ivy | 2 | any |")],
        [("Water | Sun", "Sun | Water"), ("3 | low", "low | 3"), ("1 | high", "high | 1")],
    ),
    "a new column met a new row": (
        ("a.md", TABLE),
        [
            ("Sun |", "Sun | By |"),
            ("-|/", "-|---|/"),
            ("low |", "low | me |"),
            ("gh |", "gh | us |"),
        ],
        [after("low |", "| ivy | 2 | any |")],
    ),
    "both added a row of one name": (
        ("a.md", TABLE),
        [after("low |", "| ivy | 2 | any |")],
        [after("high |", "| ivy | 9 | none |")],
    ),
    "its column got another name and other values": (
        ("a.md", TABLE),
        [after("high |", "| ivy | 2 | low |")],
        [("Sun", "Shade"), ("3 | low", "3 | high"), ("1 | high", "1 | low")],
    ),
    "both defined one link": (
        ("a.md", "[a]: one.md/[b]: two.md/"),
        [before("[a]: one.md", "[c]: mine.md")],
        [after("[b]: two.md", "[c]: theirs.md")],
    ),
    "both explained one term": (
        ("a.md", "- **Sun:** low/- **Soil:** sand/"),
        [before("- **Sun:** low", "- **Water:** daily")],
        [after("- **Soil:** sand", "- **Water**: never")],
    ),
    "the line that it moves was removed": (
        ("a.md", RULES),
        moved("- Ask twice", "- Rush"),
        [("- Ask twice/", "")],
    ),
    "its block went to another key": (
        ("a.yml", STAGES),
        [("size: 1", "size: 2")],
        moved("  cache:/    size: 1/    ttl: 5", "  url: l"),
    ),
    "its keys went to another table": (
        ("a.toml", TOML),
        [("size = 1", "size = 2")],
        moved("size = 1/ttl = 5", "url = 'l'"),
    ),
    "both added a table": (
        ("a.toml", TOML),
        [before("[test]", "[ours]/a = 1/")],
        [after("url = 'l'", "/[ours]/b = 2")],
    ),
    "both added a key": (
        ("a.json", SETTINGS),
        [after('{/  "pot": {', '    "Soil": 1,')],
        [('"size": 1', '"size": 1,/    "Soil": 2')],
    ),
    "the quotes went that a colon needs": (
        ("SKILL.md", HEAD),
        [("plants when", "plants: ferns, when")],
        [("'Water", "Water"), ("asked.'", "asked.")],
    ),
    "the quotes went that a hash needs": (
        ("SKILL.md", HEAD),
        [("plants when", "plants of bed #2, when")],
        [("'Water", "Water"), ("asked.'", "asked.")],
    ),
    "JSON in a fence would break": (
        ("a.md", '```json/{/  "a": 1/}/```/'),
        [('"a": 1', '"a": 1,/  "b": 2')],
        [('"a": 1', '"a": 1,/  "c": 3')],
    ),
    "two strings would run together": (
        ("a.py", 'NAMES = [/    "fern"/]/'),
        [('"fern"', '"fern",/    "ivy"')],
        [('"fern"', '"fern",/    "palm"')],
    ),
    "its lines went to another function": (
        ("a.py", MODULE),
        [after("read(path)", "    check(data)")],
        [
            (BODY, "    pass"),
            ("e():/    pass", f"e(path):/{BODY}"),
        ],
    ),
    "a name that it uses was renamed": (
        ("a.py", MODULE),
        [before("    return data", "    print(data)")],
        [("data =", "content ="), ("return data", "return content")],
    ),
    "an import that it removes found a new use": (
        ("a.py", "import os/import sys//print(os.sep)/"),
        [("import sys/", "")],
        [after("print(os.sep)", "sys.exit()")],
    ),
    "a function that it removes got a decorator": (
        ("a.py", "def a():/    return 1//def b():/    return 2//def c():/    return 3/"),
        [("def b():/    return 2//", "")],
        [before("def b():", "@cache")],
    ),
    "its condition changed": (
        ("a.py", "if is_test:/    wipe()/    seed()/"),
        [after("wipe()", "    drop()")],
        [("is_test", "is_live")],
    ),
    "the line that it comments out goes on": (
        ("a.sh", SCRIPT),
        [("rm -r", "# rm -r")],
        [("$OUT/", "$OUT \\/  cache/")],
    ),
    "both changed one line of a script": (
        ("a.sh", "scp notes.txt plan.txt keys.txt test-box/"),
        [("notes.txt", "secrets.txt")],
        [("test-box", "live-box")],
    ),
    "both added a command at one place": (
        ("a.sh", SCRIPT),
        [after("make all", "strip main")],
        [after("make all", "cd tests")],
    ),
    "a variable that it uses was renamed": (
        ("a.sh", SCRIPT),
        [after("make all", "ls $OUT")],
        [("OUT=", "DIST="), ("$OUT", "$DIST")],
    ),
    "both moved one line, to different places": (
        ("a.md", "- Mix/- Taste/- Salt/- Bake/- Serve/"),
        moved("- Taste", "- Serve"),
        moved("- Taste", "- Bake"),
    ),
    "its neighbours swapped behind new wrapping and bullets": (
        ("a.md", f"- {SAVE}/- {WIPE}/"),
        [after(f"- {SAVE}", "- Check the copy.")],
        [(f"- {SAVE}/", ""), after(WIPE, f"- {SAVE}"), *REWRAPPED],
    ),
    "its lines went to a namesake of their heading": (
        ("a.md", "## Test//### Steps//- Wipe the data/- Seed it anew//## Live//Ask first./"),
        [after("- Wipe the data", "- Drop the tables")],
        [
            ("- Wipe the data/- Seed it anew", "Run the script."),
            after("Ask first.", "/### Steps//- Wipe the data/- Seed it anew"),
        ],
    ),
    "its row went, and another came to look like it": (
        ("a.md", TABLE.replace("low", "low in the hot months of summer")),
        [("hot", "dry")],
        [("| palm | 1 | high |/", ""), ("fern", "palm")],
    ),
    "the columns of a table without outer pipes swapped": (
        ("a.md", "Pot | Water | Sun/--- | --- | ---/fern | 3 | low/palm | 3 | 3/"),
        [after("palm | 3 | 3", "ivy | 2 | any")],
        [("Water | Sun", "Sun | Water"), ("3 | low", "low | 3")],
    ),
    "the line that its comment is about went": (
        ("a.yml", STAGES),
        [before("    size: 1", "    # Never raise this.")],
        [("    size: 1/", "")],
    ),
    "its lines went to the other branch, with no indent to show it": (
        ("a.sh", "if [ $TEST ]; then/wipe all/seed all/else/ask first/fi/"),
        [("wipe all", "wipe all --force")],
        [("wipe all/seed all/", "true/"), after("ask first", "wipe all/seed all")],
    ),
    "its parent swapped with a look-alike, and both were reworded": (
        ("a.ts", "type Pot = {/  id: string/}//type Bed = {/  id: string/}/"),
        [("}//", "  size: number/}//")],
        [("type Bed", "export type  Pot"), ("type Pot", "export type Bed")],
    ),
    "its lines went into a here document": (
        ("a.sh", SCRIPT),
        [after("make all", "strip main")],
        [before("make all", "ssh box <<END"), after("make check", "END")],
    ),
}

CARRIED = {
    "its key was renamed": (("a.yml", STAGES), [after("size: 1", "    on: 1")], [("test:", "qa:")]),
    "its key moved": (
        ("a.yml", STAGES),
        [("size: 1", "size: 2")],
        [("live:/  url: l/", ""), before("test:", "live:/  url: l")],
    ),
    "its lead-in was reworded": (
        ("a.md", LISTS),
        [after("- Ask twice", "- Take notes")],
        [("Always:", "Each time:")],
    ),
    "its column was renamed": (
        ("a.md", TABLE),
        [after("high |", "| ivy | 2 | any |")],
        [("Sun", "Light")],
    ),
    "its function moved and was renamed": (
        ("a.py", MODULE),
        [before("    return data", "    print(data)")],
        [("/def save():/    pass/", ""), ("def load", "def save():/    pass//def read")],
    ),
    "a shebang came": (
        ("a.py", MODULE),
        [before("import os", "import json")],
        [before("import os", "#!python3")],
    ),
    "a docstring and a future import came": (
        ("a.py", MODULE),
        [before("import os", "import json")],
        [before("import os", '"""Load."""//from __future__ import annotations/')],
    ),
    "a function came above the one that it decorates": (
        ("a.py", MODULE),
        [before("def save():", "@print")],
        [before("def save():", "def stop():/    return/")],
    ),
    "the function below a new one got a decorator": (
        ("a.py", MODULE),
        [after("    return data", "/def stop():/    return")],
        [before("def save():", "@print")],
    ),
    "the command above was changed": (
        ("a.sh", SCRIPT),
        [before("rm -r $OUT", "strip main")],
        [("make check", "make check -j4")],
    ),
}


def versions(template, *changes):
    return [text(template, *each).replace("\0", "/") for each in changes]


@pytest.mark.parametrize(("file", "mine", "theirs"), REFUSED.values(), ids=REFUSED)
def test_an_edit_does_not_go_in_unasked_when(file, mine, theirs):
    assert merge_edit(*versions(file[1], [], mine, theirs), path=file[0]) is None


@pytest.mark.parametrize(("file", "mine", "theirs"), CARRIED.values(), ids=CARRIED)
def test_an_edit_has_its_place_when(file, mine, theirs):
    base, local, upstream, both = versions(file[1], [], mine, theirs, [*theirs, *mine])
    assert merge_edit(base, local, upstream, path=file[0], propose=True) == both
    assert merge_edit(base, local, both, path=file[0]) == both


def test_without_a_path_json_is_known_by_its_start():
    mine, theirs = ([('"sun": true', f'"sun": true,/  "{key}": 1')] for key in ("mine", "theirs"))
    texts = versions(SETTINGS, [], mine, theirs)
    assert merge_edit(*texts, "a.md", propose=True) is not None
    assert merge_edit(*texts, propose=True) is None


@pytest.mark.parametrize(
    ("path", "base", "mine", "theirs"),
    [
        (
            "a.json",
            SETTINGS,
            after('    "size": 1/  },', '  "x": 1,'),
            before('  "pot": {', '  "x": 2,'),
        ),
        ("a.yaml", STAGES, after("live:/  url: l", "x: 1"), before("test:", "x: 2")),
        ("a.py", "a = f(1,/      2)/b = 3/", ("f(1,", "f(x=1, y="), ("      2)", "      2, 4)")),
    ],
)
def test_nothing_is_proposed_that_does_not_parse(path, base, mine, theirs):
    assert merge_edit(*versions(base, [], [mine], [theirs]), path, propose=True) is None


def test_no_generated_upgrade_of_our_own_files_is_merged_wrongly(tmp_path):
    root = Path(__file__).parents[2]
    names = (
        *(
            ".ci/run",
            "tests/run.py",
            "example-project/demo.py",
            "docs/merging.md",
            "README.md",
            "docs/upgrades.md",
        ),
        *("pyproject.toml", "mkdocs.yml", ".github/workflows/ci.yml"),
    )
    settings = tmp_path / "settings.json"
    settings.write_text(json.dumps(tomllib.loads((root / "pyproject.toml").read_text()), indent=2))
    counts, wrong = score([settings, *(root / name for name in names)], rounds=60)
    assert wrong == []
    assert min(counts["merged"], counts["refused"]) > 15
