import pytest

from tests.lessons.lessons import MIGRATE, SKILL
from tests.support import skill_text


@pytest.fixture
def words_only(home, tmp_path, monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def installed(home):
    home.write(SKILL, MIGRATE)
    home.write(".claude/skills/bake/SKILL.md", skill_text("bake", "Knead dough for ten minutes.\n"))
