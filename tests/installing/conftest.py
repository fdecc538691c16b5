import pytest

from tests.installed import conftest as installed
from tests.support import QA, Folder, skill_text

edit, installer, qa, report = installed.edit, installed.installer, installed.qa, installed.report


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


class Repository(Folder):
    """A real git repository of skills."""

    @property
    def url(self):
        return self.path.as_uri()

    def release(self, name="qa", body=QA, tag=None):
        """Commit this text of a skill, and return the commit."""
        self.write(f"skills/{name}/SKILL.md", skill_text(name, body))
        self.commit()
        if tag:
            self.git("tag", "-fam", tag, tag)
        return self.git("rev-parse", "HEAD").strip()


@pytest.fixture
def repository(tmp_path):
    folder = Repository(tmp_path / "upstream/kit")
    folder.git("init", "-qb", "main")
    folder.write("skills/ship/SKILL.md", skill_text("ship", "Tag it.\n"))
    folder.write("skills/qa/guide.md", "Read the log.\n")
    folder.first = folder.release(tag="v1")
    return folder


@pytest.fixture
def actions(report):
    """Run a command, and return what became of each skill."""

    def run(*arguments, code=0):
        return {each["name"]: each["action"] for each in report(*arguments, code=code)["skills"]}

    return run


@pytest.fixture
def ids(report):
    """Run a command, and return the ids of its errors and warnings."""
    return lambda *arguments, code=1: [
        each["id"] for each in report(*arguments, code=code)["diagnostics"]
    ]
