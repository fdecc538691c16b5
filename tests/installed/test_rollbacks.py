"""A plugin back in an earlier folder, and an installer's patch over a link."""

from pathlib import Path

import pytest

from tests.installed.installers import GUIDE_1, V1, V2, GitPull, LinkedFolder, Versions
from tests.support import Folder, needs_symlinks

GUIDE = "references/guide.md"
OVERLAY = "SKILL.local.md"


class TestARollback:
    @pytest.fixture
    def qa(self, home, cli, edit):
        qa = Versions(home).install()
        qa.write("old words", OVERLAY)
        edit("links", "anchors", "--file", GUIDE)
        qa.upgrade()
        cli("apply")
        return qa

    @pytest.mark.parametrize("words", ["new words", None], ids=["changed", "deleted"])
    def test_brings_no_older_overlay_back_and_says_so(self, words, qa, cli, report):
        qa.write(words, OVERLAY) if words else (qa.folder / OVERLAY).unlink()
        cli("apply")
        qa.use(1)
        [said] = (each for each in report("apply")["notes"] if each["id"] != "installed.reload")
        assert ("old words" in qa.read(), "new words" in qa.read()) == (False, bool(words))
        assert Path(said["hint"].partition(" in ")[2]).expanduser().read_text() == "old words"

    def test_keeps_an_overlay_that_you_wrote_there_since(self, qa, cli):
        qa.use(1)
        qa.write("newest words", OVERLAY)
        cli("apply")
        assert "newest words" in qa.read()

    def test_notices_a_change_by_hand_in_another_file(self, qa, cli):
        qa.use(1)
        qa.write("By hand.\n", GUIDE)
        assert "[edit.adopted]" in cli("apply").stderr
        cli("revert", "qa")
        assert (qa.read(), qa.read(GUIDE)) == (V1, GUIDE_1)


@needs_symlinks
@pytest.mark.parametrize("installer", [GitPull, LinkedFolder])
class TestAPatchOverALink:
    @pytest.fixture
    def qa(self, installer, home, edit):
        qa = installer(home).install()
        edit("3000", "8080")
        qa.write(qa.read().replace("npm", "bun"))
        return qa

    def test_is_upstream_until_the_checkout_moves(self, qa, cli):
        cli("apply", "--upgraded")
        cli("apply")
        assert ("bun" in qa.read(), Folder(qa.checkout).read("SKILL.md")) == (True, V1)
        qa.upgrade()
        cli("apply")
        cli("revert", "qa")
        assert qa.read() == V2

    def test_outlasts_a_revert(self, qa, cli):
        cli("apply", "--upgraded")
        cli("revert", "qa")
        cli("apply")
        assert qa.read() == V1.replace("npm", "bun")

    def test_undoes_no_upgrade_of_the_checkout(self, qa, cli):
        qa.upgrade()
        cli("apply", "--upgraded")
        assert all(word in qa.read() for word in ("bun", "8080", "Screenshots"))

    def test_is_refused_where_the_checkout_changed_the_same_words(self, qa, cli):
        qa.upgrade(V1.replace("npm", "yarn"))
        assert "[installed.edited]" in cli("apply", "--upgraded", code=1).stderr
        assert "bun" in qa.read()
