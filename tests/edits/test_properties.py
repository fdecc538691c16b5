"""What must hold for any texts, and for generated upgrades whose right answer is known."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from hatch_skill_overlay.edits.diff import changed_lines, line_origins
from hatch_skill_overlay.edits.merge import merge_edit, replay_edit
from hatch_skill_overlay.edits.outcome import Status

PIECES = [
    *["", "", "---", "```", "```sh", "# Top", "## Part", "## Other part", "| a | b |", "key: 1"],
    *["- one item", "- one more item", "  - a child", "1. first", "2. second", "3. first", " "],
    *["some words that run", "on to the next line", "some words that", "run on to the next line"],
]
LINES = st.lists(st.sampled_from(PIECES), max_size=14)


def joined(lines, end="\n"):
    return "".join(line + end for line in lines)


@st.composite
def versions(draw):
    """A base, and two texts that each differ from it in a place or two."""
    base = draw(LINES)
    texts = [base]
    for _ in range(2):
        lines = list(base)
        for _ in range(draw(st.integers(1, 2))):
            start = draw(st.integers(0, len(lines)))
            lines[start : start + draw(st.integers(0, 2))] = draw(LINES)[:2]
        texts.append(lines)
    return texts


@settings(max_examples=300)
@given(versions())
def test_a_replay_gives_a_text_or_a_reason_and_a_second_one_changes_nothing(texts):
    base, local, upstream = map(joined, texts)
    outcome = replay_edit(base, local, upstream)
    assert (outcome.status is Status.APPLIED) == (outcome.text is not None) != bool(outcome.clashes)
    if outcome.text is not None:
        assert merge_edit(base, local, outcome.text) in (outcome.text, None)


@settings(max_examples=300)
@given(versions())
def test_a_merge_neither_loses_nor_doubles_what_one_side_added(texts):
    base, local, upstream = texts
    local, upstream = (
        [line if line in base else f"{line} {side}" for line in lines]
        for lines, side in ((local, "mine"), (upstream, "theirs"))
    )
    merged = merge_edit(joined(base), joined(local), joined(upstream))
    if merged is not None:
        assert merged.count("mine") == joined(local).count("mine")
        assert merged.count("theirs") == joined(upstream).count("theirs")


@given(versions())
def test_line_ends_do_not_affect_the_merge(texts):
    base, local, upstream = texts
    plain = merge_edit(joined(base), joined(local), joined(upstream))
    windows = merge_edit(joined(base), joined(local), joined(upstream, "\r\n"))
    assert windows == (plain and plain.replace("\n", "\r\n" if upstream else "\n"))


@given(st.text(), st.text())
def test_without_an_upgrade_or_without_an_edit_the_other_side_wins(one, other):
    assert merge_edit(one, other, one) == other
    assert merge_edit(one, one, other) == other


@given(LINES, LINES)
def test_origins_point_in_order_at_equal_lines(old, new):
    kept = [(i, line) for i, line in zip(line_origins(old, new), new, strict=True) if i is not None]
    assert all(old[index] == line for index, line in kept)
    assert [index for index, _ in kept] == sorted({index for index, _ in kept})
    assert bool(kept) == bool(set(old) & set(new))


def test_a_replaced_line_counts_once():
    assert changed_lines("a\nb\nc\nd\n", "a\r\nB\r\nc\r\nd\r\ne\r\nf") == 3


def test_changes_far_apart_in_a_long_file_are_counted_exactly():
    old = [f"line {number}" for number in range(3000)]
    new = [line + "!" if number % 700 == 5 else line for number, line in enumerate(old)]
    assert changed_lines(joined(old), joined(new)) == 5


def test_an_edit_lands_in_its_own_section_among_look_alikes_or_nowhere():
    carried = 0
    for seed in range(300):
        dice = random.Random(seed)
        pool = [
            f"- Check the {thing} before you go" for thing in ["door", "lamp", "tap", "oven", "cat"]
        ]
        sections = {f"## Room {name}": dice.sample(pool, 3) for name in "ABCDEF"}
        title, row = dice.choice(list(sections)), dice.randrange(3)

        def page(titles, edited, sections=sections, title=title, row=row):
            lines = []
            for name in titles:
                items = list(sections[name])
                if edited and name == title:
                    items[row] = items[row].replace("go", "leave")
                lines += [name, "", *items, ""]
            return joined(lines)

        left = dice.sample(list(sections), dice.randint(3, 6))
        result = merge_edit(page(sections, False), page(sections, True), page(left, False))
        assert result in (None, page(left, True) if title in left else None), seed
        carried += result is not None
    assert carried > 200
