import pytest

from tests.support import Folder, skill_text


@pytest.fixture
def source(tmp_path):
    """A folder of finished skills, outside the current workspace."""
    folder = Folder(tmp_path / "source")
    folder.write("qa/SKILL.md", skill_text(body="# QA\n\nRun the tests.\n\nReport the faults.\n"))
    folder.write("qa/guide.md", "Read the log first.\n\nThen ask.\n")
    return folder


@pytest.fixture
def live(home):
    """Where the skill goes by default. Asking for it makes the folder."""
    return Folder(home / ".claude/skills/qa")


@pytest.fixture
def install(report, source):
    """Install, and return the one skill of the report."""

    def run(*arguments, path=source.path, code=0):
        [skill] = report("install", path, *arguments, code=code)["skills"]
        return skill

    return run


@pytest.fixture
def refusal(report, source):
    """Fail to install, and return the ids of the errors."""

    def run(*arguments, path=source.path):
        found = report("install", path, *arguments, code=1)["diagnostics"]
        return [each["id"] for each in found if each["severity"] == "error"]

    return run
