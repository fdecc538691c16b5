"""The ledger's text, on generated entries and generated damage."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.installed.ledger import Event, Ledger, LedgerEntry, parse_ledger

PATH = Path("ledger.md")
awkward = st.text(st.sampled_from("|\\<\n\r\t\f nr-:%é\u2028"), max_size=8)
cells = awkward.map(lambda text: text.strip(" "))
entries = st.builds(
    LedgerEntry, st.sampled_from(Event), st.just("e1"), cells, st.just("a b/é.md"), cells, cells
)
ledgers = st.builds(
    Ledger, awkward.filter(bool), awkward.filter(bool), st.lists(entries, max_size=3).map(tuple)
)


def text_of(ledger):
    return ledger.heading() + "".join(map(str, ledger.entries))


@given(ledgers, st.sampled_from(["\n", "\r\n", "  \n", "\n  "]))
def test_a_ledger_reads_back_as_it_was_written(ledger, end):
    assert parse_ledger(text_of(ledger).replace("\n", end), PATH) == ledger


@given(ledgers, awkward)
def test_added_junk_is_passed_over_or_named_by_its_line(ledger, junk):
    text = text_of(ledger)
    try:
        result = parse_ledger(text + junk, PATH)
    except SkillOverlayError as problem:
        result = [(found.id, found.line > text.count("\n")) for found in problem.diagnostics]
    assert result in (ledger, [("store.damaged", True)])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_ledger_that_an_editor_saved_takes_new_rows(encoding, home, qa, edit, report):
    first = edit("npm", "pnpm", why="Café")
    name = ".skill-overlay/qa/ledger.md"
    home.write(name, home.read(name).encode(encoding))
    second = edit("3000", "8080", why="Ours")
    edits = report("status")["skills"][0]["edits"]
    assert [(each["id"], each["why"]) for each in edits] == [(first, "Café"), (second, "Ours")]
