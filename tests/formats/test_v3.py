"""What only the third release stored. `test_v2.py` runs on its recording too."""

import pytest

from tests.formats.test_v2 import QA
from tests.support import skill_text

UPGRADED = QA.replace("## Setup", "## News\n\nAll new.\n\n## Setup")


@pytest.fixture
def release():
    return "v3"


def test_an_adopted_change_outlasts_an_upgrade(cli, home):
    live = home.write(".claude/skills/typed/SKILL.md", skill_text("typed", UPGRADED))
    cli("apply", "typed")
    assert all(words in live.read_text() for words in ("All new.", "port 4000", "every bug"))


def test_an_unsettled_change_can_still_be_claimed(cli, home):
    cli("edit", "unsure", "--capture", "--why", "Mine")
    live = home.write(".claude/skills/unsure/SKILL.md", skill_text("unsure", UPGRADED))
    cli("apply", "unsure")
    assert all(words in live.read_text() for words in ("All new.", "Who wrote this?"))


def test_the_checksums_tell_a_change_by_hand_from_a_stale_file(cli, project):
    project.write("skills/deploy/hosts.md.tmpl", "All hosts of {{ name }}.\n")
    cli("build", "--in-place")
    assert project.read("skills/deploy/hosts.md") == "All hosts of deploy.\n"
    project.write("skills/deploy/SKILL.md", project.read("skills/deploy/SKILL.md") + "By hand.\n")
    assert "[output.edited]" in cli("build", "--in-place", code=1).stderr


def test_trust_belongs_to_the_repository_with_the_mark(cli, project):
    assert "workspace.trusted" not in cli("apply", "review", "--json").stdout
    (project / ".git/skill-overlay-id").unlink()
    assert "workspace.trusted" in cli("apply", "review", "--json").stdout
