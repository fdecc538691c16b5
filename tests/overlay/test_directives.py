"""Overlays that replace, remove and change keys, as pure text."""

import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.context.agents import host_named
from hatch_skill_overlay.document.comments import PERSONAL_MARK
from hatch_skill_overlay.document.frontmatter import split_tools
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay

BASE = """\
---
name: qa
# The author's comment.
description: >-
  Test the
  branch.
allowed-tools: Read, Grep
model: haiku  # cheap
---

# QA

## Step 1: Telemetry

Send it.

### Opt out

Or not.

<<USER_OVERLAY>>

## Report

List the bugs.

```sh
## Telemetry
```

## Last

The end.
"""
PATHS = {
    "mine_for_all": (Layer.PERSONAL, "home/_all"),
    "mine": (Layer.PERSONAL, "home/qa"),
    "ours_for_all": (Layer.WORKSPACE, "team/_all"),
    "ours": (Layer.WORKSPACE, "team/qa"),
}
CASES = {
    "remove": ("<!-- remove: Last -->\n", "<!-- remove: Opt out -->\n"),
    "replace": (
        "<!-- replace: Last -->\n## Finally\n\nMine.\n\n### More\n\nMine too.\n",
        "<!-- replace: Report -->\nOurs, under the author's heading.\n",
    ),
    "both replace one section": (
        "<!-- replace: Report -->\n## My report\n\nMine.\n",
        "<!-- replace: Report -->\n## Our report\n\nOurs.\n",
    ),
    "the workspace replaces what you remove": (
        "<!-- remove: Report -->\n",
        "<!-- replace: Report -->\n## Report\n\nOurs.\n",
    ),
    "the workspace removes around what you replace": (
        "<!-- replace: Opt out -->\n### Opt out\n\nMine.\n",
        "<!-- remove: Telemetry -->\n",
    ),
    "anchors and the slot inside a removed section": (
        "Usual.\n\n<!-- before: Opt out -->\n## Mine\n\nAnchored.\n",
        "<!-- remove: Telemetry -->\n<!-- after: Step 1 -->\n## Ours\n\nAnchored.\n",
    ),
    "a missing heading": ("<!-- remove: Nope -->\n", "<!-- replace: Raport -->\n## R\n\nOurs.\n"),
    "set": (
        "---\nset:\n  model: opus\n  version: 1.10\n  hooks:\n    Stop: []\n---\n",
        "---\nset: {model: sonnet, allowed-tools: null}\n---\n",
    ),
    "add": (
        "---\nadd:\n  description: Also smoke tests.\n  allowed-tools: [Bash(just *), Read]\n---\n",
        "---\nadd:\n  allowed-tools: Bash(just *) Glob\n  tags: [a, b]\n---\n",
    ),
}


def composed(base=BASE, **texts):
    overlays = [
        parse_overlay(text, PATHS[key][0], Path(PATHS[key][1], "SKILL.local.md"))
        for key, text in texts.items()
    ]
    return compose(Base(base), Layers(overlays=overlays))


def findings(result):
    return [(each.id, each.line) for each in result.merged.diagnostics]


@pytest.mark.parametrize("case", CASES)
def test_each_directive_with_both_layers(case, snapshot):
    mine, ours = CASES[case]
    merged = composed(mine=mine, ours=ours).merged
    said = [
        *(f"{each.overlay.layer} {each.describe()}" for each in merged.effects),
        *(each.describe(None).replace("\\", "/") for each in merged.overrides),
        *(f"{each.id}: {each.message}" for each in merged.diagnostics),
    ]
    assert "\n".join([merged.text, *said]) == snapshot
    crlf = composed(*[BASE.replace("\n", "\r\n")], mine=mine.replace("\n", "\r\n"), ours=ours)
    assert crlf.merged.text == merged.text.replace("\n", "\r\n")


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_the_order_of_the_four_overlays(size):
    template = "---\nset:\n  model: {0}\n---\n## Tone\n\nBe {0}.\n"
    keys = list(PATHS)[:size]
    result = composed(**{key: template.format(key) for key in reversed(keys)})
    assert result.frontmatter.text("model") == keys[-1]
    assert [key for key in keys if f"Be {key}." in result.merged.text] == keys[-1:]
    assert len(result.merged.overrides) == 2 * (size - 1)


def test_what_is_said_to_all_skills_stays_beside_what_is_said_to_one():
    text = composed(mine_for_all="In German.\n", ours="On staging.\n").merged.text
    assert text.index("In German.") < text.index("On staging.")


@pytest.mark.parametrize(
    ("entry", "more", "wanted"),
    [
        ("k: Do it.  # why", "Now.", "k: Do it. Now.  # why"),
        ("k: Do it.", '"Use for: this"', 'k: "Do it. Use for: this"'),
        ("k: 'Do it.'", "It's so.", "k: 'Do it. It''s so.'"),
        ('k: "Do it."', """'Say "hi".'""", 'k: "Do it. Say \\"hi\\"."'),
        ("k: |\n    Do it.", "Now.", "k: |\n    Do it.\n    Now."),
        ("k: Setup: hooks", "Now.", "k: Setup: hooks Now."),
        ("k: Do it\n  now.", "it now.", "k: Do it\n  now."),
        ("k: a, b", "[b, c]", "k: a, b, c"),
        ("k: [a, b]", "[b, c, 'x, y']", 'k: [a, b, c, "x, y"]'),
        ("k:\n- a  # first", "b", "k:\n- a  # first\n- b"),
        ("k:", "[a]", "k: [a]"),
        ("allowed-tools: Bash(a, b) Read", "[Grep]", "allowed-tools: Bash(a, b) Read Grep"),
        ("allowed-tools:\n  - Read", "Bash(x *), Read", "allowed-tools:\n  - Read\n  - Bash(x *)"),
    ],
)
def test_an_addition_takes_the_skills_form(entry, more, wanted):
    frame, key = "---\nname: qa\n{}\n\n# Kept.\nz: 1\n---\nText\n", entry.partition(":")[0]
    result = composed(frame.format(entry), ours=f"---\nadd:\n  {key}: {more}\n---\n")
    assert result.merged.text == frame.format(wanted)


words = st.text(st.sampled_from("ab:#'\"[],-*& \n\\é"), min_size=1, max_size=8).filter(str.strip)


@settings(max_examples=300)
@given(words, words, st.sampled_from([None, "'", '"', "|", ">"]), st.booleans())
def test_any_text_is_set_or_added_and_the_other_keys_keep_their_bytes(old, new, style, adds):
    entry = "k: " + yaml.dump(old, default_style=style).removesuffix("...\n")
    base = f"---\na:  'one'  # kept\n{entry}z: 2020-01-01\n---\nText\n"
    overlay = yaml.dump({"add" if adds else "set": {"k": new}})
    result = composed(base, ours=f"---\n{overlay}---\n")
    assert result.merged.text.startswith("---\na:  'one'  # kept\nk:")
    assert result.merged.text.endswith("\nz: 2020-01-01\n---\nText\n")
    value = " ".join(result.frontmatter.values["k"].split())
    assert " ".join(new.split()) in value
    assert not adds or value.startswith(" ".join(old.split()))


@pytest.mark.parametrize(
    ("header", "found"),
    [
        ("set:\n  name: other", ("overlay.key", 3)),
        ("add:\n  user-invocable: null", ("overlay.key", 3)),
        ("variables:\n  host: codex", ("overlay.key", 3)),
        ("set:\n  a: 1\n  b: Use for: this", ("yaml.invalid", 4)),
        ("set: opus", ("yaml.invalid", 2)),
        ("sett:\n  model: opus", ("overlay.frontmatter", 2)),
        ("skills: [qa]", ("overlay.frontmatter", 2)),
    ],
)
def test_a_fault_in_the_header_has_its_line(header, found):
    result = composed(ours=f"---\n{header}\n---\n")
    assert findings(result) == [found]
    assert result.merged.text == composed().merged.text


@pytest.mark.parametrize("value", ["null", "x" * 1100])
def test_a_fault_in_the_result_points_at_the_overlays_line(value):
    result = composed(ours=f"---\nset:\n  model: opus\n  description: {value}\n---\n")
    [found] = result.check("qa", host_named("cursor"))
    assert (found.is_error, found.path.parent.name, found.line) == (True, "qa", 4)


@pytest.mark.parametrize(
    ("line", "is_reported"),
    [
        ("<!-- replce: Report -->", True),
        ("<!-- delete: Report -->", True),
        ("<!-- remove Report -->", True),
        ("<!-- remove: Report --> now", True),
        ("<!-- replace: Report -->", True),
        ("<!-- note: Report -->", False),
        ("<!-- remove this later -->", False),
        ("```\n<!-- remove: Report -->\n```", False),
    ],
)
def test_a_mistyped_directive_is_reported(line, is_reported):
    result = composed(ours=f"Text.\n\n{line}\n")
    assert findings(result) == [("overlay.directive", 3)] * is_reported
    assert "List the bugs." in result.merged.text


def test_only_what_cannot_be_cut_out_again_is_marked_as_personal():
    for mine, ours in CASES.values():
        assert PERSONAL_MARK not in composed(ours=ours).merged.text
        merged = composed(mine=mine).merged
        assert (PERSONAL_MARK in merged.text) is bool(merged.effects)


def test_a_replacement_that_a_build_has_made_is_not_made_again():
    ours = "<!-- replace: Report -->\n## Findings\n\nOurs.\n"
    built = composed(ours=ours).merged.text
    again = composed(built, ours=ours)
    assert (again.merged.text, findings(again)) == (built, [])


def test_each_line_of_the_frontmatter_knows_its_layer():
    result = composed(mine=CASES["add"][0])
    own = [(line.text, line.number) for line in result.merged.blame() if line.path]
    assert own == [("  Also smoke tests.\n", 3), ("allowed-tools: Read, Grep, Bash(just *)\n", 4)]
    assert split_tools(result.frontmatter.values["allowed-tools"])[-1] == "Bash(just *)"


def test_only_an_overlay_for_all_skills_removes_several_sections_of_one_name():
    base, line = BASE + "\n## Last (again)\n\nMore.\n\n## Last (D4)\n", "<!-- remove: Last -->\n"
    base = base.replace("## Last\n", "## Last (run it)\n")
    assert "Last" not in composed(base, ours_for_all=line).merged.text
    assert findings(composed(base, ours=line)) == [("overlay.anchor-ambiguous", 1)]
    other = base.replace("(D4)", "words")
    assert re.findall("## Last.*", composed(other, ours_for_all=line).merged.text) == [
        "## Last words"
    ]


@pytest.mark.parametrize("side", ["remove", "replace"])
@pytest.mark.parametrize(
    ("title", "target", "words"),
    [
        ("Step 2: Send usage", "Step 2", "Send usage"),
        ("Step 2: Send usage", "Send", "Send usage"),
        ("Step 2 (backup)", "Step 2", "Step 2 (backup)"),
        ("第二步：发送", "第二步", "第二步：发送"),  # noqa: RUF001
        ("Step 2: Send usage", "send usage", None),
        ("Step 2: Send usage (last)", "Step 2: Send usage", None),
        ("Step 2", "Step 2", None),
    ],
)
def test_a_cut_gives_every_word_of_its_heading(side, title, target, words):
    def cut(target):
        return composed(
            f"## {title}\n\nTheirs.\n", ours=f"<!-- {side}: {target} -->\nOurs.\n"
        ).merged

    said = [(each.is_error, each.hint) for each in cut(target).diagnostics]
    assert said == (
        [(True, f"If you mean that section, write: <!-- {side}: {words} -->")] if words else []
    )
    assert ("Theirs" in cut(target).text) is bool(words)
    assert "Theirs" not in cut(words or target).text


@pytest.mark.parametrize(
    ("named", "changed"), [("`x/a.md`", ["a.md"]), ("a.md, b.md", []), ("data.md, a.md.tmpl", [])]
)
def test_an_anchor_leads_only_into_one_file_that_the_skill_names(named, changed):
    base = Base.of(f"Read {named}.\n", dict.fromkeys(["a.md", "b.md"], "## Send\n\nTheirs.\n"))
    overlay = parse_overlay("<!-- remove: Send -->\n", PATHS["ours"][0], Path("SKILL.local.md"))
    assert list(compose(base, Layers(overlays=[overlay])).files) == changed


def test_a_cut_in_another_file_takes_the_right_lines_below_text_that_was_built_in():
    guide = "## Plan\n\nPlan it.\n\n## Send\n\nSend it.\n\n## Ship\n\nShip it.\n"
    added = "<!-- after: Plan -->\n## Ask\n\nAsk us.\n"

    def composed_guide(text, overlay_text):
        overlay = parse_overlay(overlay_text, Layer.WORKSPACE, Path("SKILL.local.md"))
        result = compose(Base.of("Read guide.md.\n", {"guide.md": text}), Layers([], [overlay]))
        return result.files["guide.md"].data.decode()

    built, both = composed_guide(guide, added), f"<!-- remove: Send -->\n{added}"
    assert composed_guide(built, both) == composed_guide(guide, both)
