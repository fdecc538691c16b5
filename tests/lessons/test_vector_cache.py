import sqlite3
from contextlib import closing

import pytest

from hatch_skill_overlay.lessons.embedding import CACHE_FILE, Model
from tests.lessons.skills import BREAD, entry, matcher_of

NOTE = "Knead the dough by hand for a while."


@pytest.fixture
def embedded(model, tmp_path, monkeypatch):
    """The texts that the model has been run on, apart from the note and its own probe."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    texts, embed = [], Model.embed

    def recording(self, text):
        if text not in ("probe", NOTE):
            texts.append(text)
        return embed(self, text)

    monkeypatch.setattr(Model, "embed", recording)
    return texts


def test_only_changed_text_is_embedded_again(embedded):
    first = matcher_of().match(NOTE)
    assert "Knead the dough until it is smooth." in embedded
    embedded.clear()
    assert matcher_of().match(NOTE) == first
    assert embedded == []
    matcher_of([entry("bread", f"{BREAD}\nScore the crust.\n")]).match(NOTE)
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
    first = matcher_of().match(NOTE)
    DAMAGES[damage](tmp_path / "skill-overlay" / CACHE_FILE)
    assert matcher_of().match(NOTE) == first
    embedded.clear()
    assert matcher_of().match(NOTE) == first
    assert embedded == []


def test_a_cache_that_cannot_be_written_is_done_without(model, tmp_path, monkeypatch):
    first = matcher_of().match(NOTE)
    (tmp_path / "file").write_text("mine")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert matcher_of().match(NOTE) == first
    assert (tmp_path / "file").read_text() == "mine"
