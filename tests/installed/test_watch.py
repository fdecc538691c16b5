import subprocess
import sys

import pytest

from tests.installed.installers import V2, ClaudePlugin, GitPull, NpxSkills
from tests.support import needs_symlinks, wait_for


@needs_symlinks
@pytest.mark.parametrize("installer", [GitPull, NpxSkills, ClaudePlugin])
def test_watch_follows_overlays_and_upgrades_and_outlives_a_conflict(
    installer, edit, project, home, tmp_path
):
    qa = installer(home).install()
    edit("3000", "8080")
    log = tmp_path / "log"
    command = [sys.executable, "-m", "hatch_skill_overlay", "apply", "--watch"]

    def wait_for_words(*words):
        wait_for(lambda: all(word in qa.read() for word in words))

    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_for(lambda: "Watching" in log.read_text())
            qa.write("my words", "SKILL.local.md")
            wait_for_words("my words")
            qa.upgrade()
            wait_for_words("like a new user", "8080", "my words")
            qa.upgrade(V2.replace("3000", "4000"))
            wait_for_words("4000", "my words")
            wait_for(lambda: "[edit.conflict]" in log.read_text())
            project.overlay("our words")
            wait_for_words("@.claude/skills/qa/SKILL.local.md")
        finally:
            process.kill()
