import sqlite3
from contextlib import closing

import pytest

from hatch_skill_overlay.lessons.engine.cache import FILE_NAME
from tests.lessons.engine.skills import BREAD, LIBRARY, entry, matcher_of

NOTE = "Knead the dough by hand for a while."


@pytest.fixture
def embedded(model, monkeypatch):
    """The texts that the model has been run on, apart from the note and its own probe."""
    from hatch_skill_overlay.lessons.engine.encoder import Encoder

    texts, embed = [], Encoder.embed

    def recording(self, text, words):
        if text not in ("probe", NOTE):
            texts.append(text)
        return embed(self, text, words)

    monkeypatch.setattr(Encoder, "embed", recording)
    return texts


def test_only_changed_text_is_embedded_again(embedded, tmp_path):
    first = matcher_of(cache=tmp_path).match(NOTE)
    assert "Knead the dough until it is smooth." in embedded
    embedded.clear()
    assert matcher_of(cache=tmp_path).match(NOTE) == first
    assert embedded == []
    matcher_of([entry("bread", f"{BREAD}\nScore the crust.\n")], tmp_path).match(NOTE)
    assert embedded == ["Score the crust."]


def change_rows(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


DAMAGES = {
    "not a database": lambda path: path.write_bytes(b"rubbish" * 1000),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "other values": lambda path: change_rows(path, "UPDATE items SET value = zeroblob(384)"),
    "no values": lambda path: change_rows(path, "UPDATE items SET value = NULL"),
    "other columns": lambda path: change_rows(path, "ALTER TABLE items DROP COLUMN checksum"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_changes_no_result_and_is_mended(embedded, tmp_path, damage):
    first = matcher_of(cache=tmp_path).match(NOTE)
    DAMAGES[damage](tmp_path / FILE_NAME)
    assert matcher_of(cache=tmp_path).match(NOTE) == first
    embedded.clear()
    assert matcher_of(cache=tmp_path).match(NOTE) == first
    assert embedded == []


def test_a_cache_that_cannot_be_written_is_done_without(method, tmp_path):
    (tmp_path / "file").write_text("mine")
    result = matcher_of(LIBRARY, tmp_path / "file", method).match(NOTE)
    assert result == matcher_of(method=method).match(NOTE)
    assert (tmp_path / "file").read_text() == "mine"
