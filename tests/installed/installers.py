"""Each installer's way of installing and upgrading the skill `qa`, played out on real files."""

import json
import os
import shutil

import pytest

from tests.support import Folder, needs_symlinks, skill_text

V1 = skill_text(
    body="# QA\n\nTest the branch as a user would.\n\n"
    "## Setup\n\nInstall the dependencies with npm.\nStart the server on port 3000.\n\n"
    "## Steps\n\n- Open the home page.\n- Try each changed feature.\n- Retry a failure twice.\n\n"
    "## Report\n\nList every bug that you found.\n"
)
V2 = V1.replace("as a user would", "like a new user").replace(
    "## Report", "## Screenshots\n\nTake one for each bug.\n\n## Report"
)
GUIDE_1 = "Check the forms.\nCheck the links.\nCheck the console.\n"
GUIDE_2 = "Begin with the login.\n" + GUIDE_1


def write_skill(folder, text, guide):
    Folder(folder).write("SKILL.md", text)
    Folder(folder).write("references/guide.md", guide)


def shape(folder):
    """Every file's bytes and every link's target, without following links."""
    if folder.is_symlink():
        return os.readlink(folder)
    if folder.is_file():
        return folder.read_bytes()
    return {path.name: shape(path) for path in folder.iterdir()}


def relink(path, target):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


class Copy:
    """Writes its files over the old ones, and leaves the rest of the folder."""

    origin = "marketplace"

    def __init__(self, home):
        self.home = home
        self.folder = home / ".claude/skills/qa"
        self.checkout = home / "checkout"
        self.count = 0

    def install(self, text=V1, guide=GUIDE_1):
        self.count += 1
        self.lay_out(text, guide)
        return self

    def upgrade(self, text=V2, guide=GUIDE_2):
        return self.install(text, guide)

    def lay_out(self, text, guide):
        write_skill(self.folder, text, guide)

    def replace_folder(self, folder, text, guide):
        shutil.rmtree(folder, ignore_errors=True)
        write_skill(folder, text, guide)

    def read(self, name="SKILL.md"):
        return (self.folder / name).read_bytes().decode()

    def write(self, text, name="SKILL.md"):
        return Folder(self.folder).write(name, text)

    def type(self, old, new, name="SKILL.md"):
        """Change a file by hand, in place, and so through any link."""
        assert old in self.read(name)
        self.write(self.read(name).replace(old, new, 1), name)


class Gstack(Copy):
    """A real folder of links into a checkout, which are made again."""

    def lay_out(self, text, guide):
        write_skill(self.checkout, text, guide)
        for name in ("SKILL.md", "references"):
            relink(self.folder / name, self.checkout / name)


class GitPull(Gstack):
    """The same links, made once: the checkout moves on behind them."""

    def lay_out(self, text, guide):
        if self.count == 1:
            super().lay_out(text, guide)
        write_skill(self.checkout, text, guide)


class GitCheckout(Gstack):
    """gstack's links into a real repository. An upgrade resets it to a new commit."""

    def lay_out(self, text, guide):
        super().lay_out(text, guide)
        for words in ("init -q", "add SKILL.md references/guide.md", "commit -qm Release"):
            Folder(self.checkout).git(*words.split())


class LinkedFolder(Copy):
    def lay_out(self, text, guide):
        write_skill(self.checkout, text, guide)
        if self.count == 1:
            relink(self.folder, os.path.join("..", "..", "checkout"))


class RelinkedFolder(Copy):
    def lay_out(self, text, guide):
        write_skill(self.checkout, text, guide)
        relink(self.folder, self.checkout)


class NpxSkills(Copy):
    def lay_out(self, text, guide):
        self.replace_folder(self.home / ".agents/skills/qa", text, guide)
        relink(self.folder, os.path.join("..", "..", ".agents", "skills", "qa"))
        lock = {"skills": {"qa": {"source": "acme/kit", "skillFolderHash": f"hash{self.count}"}}}
        self.home.write(".agents/.skill-lock.json", json.dumps(lock))


class ClaudePlugin(Copy):
    origin = "plugin"

    def lay_out(self, text, guide):
        root = self.home / f".claude/plugins/cache/market/kit/{'cba'[self.count - 1]}"
        self.folder = root / "skills/qa"
        write_skill(self.folder, text, guide)
        entry = {"scope": "user", "installPath": str(root), "version": "unknown"}
        listed = {"plugins": {"kit@market": [entry]}}
        self.home.write(".claude/plugins/installed_plugins.json", json.dumps(listed))


class Versions(ClaudePlugin):
    """A plugin that can go back to one of its earlier folders, which are numbered from 1."""

    def lay_out(self, text, guide):
        self.use(self.count)
        write_skill(self.folder, text, guide)

    def use(self, number):
        root = self.home / f".claude/plugins/cache/market/kit/{number}"
        self.folder = root / "skills/qa"
        entry = {"scope": "user", "installPath": str(root), "version": "unknown"}
        listed = {"plugins": {"kit@market": [entry]}}
        self.home.write(".claude/plugins/installed_plugins.json", json.dumps(listed))


class WorkBuddyMarketplace(Copy):
    def lay_out(self, text, guide):
        self.folder = self.home / ".workbuddy/skills/qa"
        self.replace_folder(self.folder, text, guide)
        self.write(json.dumps({"version": f"1.{self.count}"}), "_skillhub_meta.json")


class WorkBuddyConnector(Copy):
    origin = "connector"

    def lay_out(self, text, guide):
        self.folder = self.home / ".workbuddy/connectors/skills/connector-qa"
        self.replace_folder(self.folder, text, guide)


class WorkBuddyBuiltin(Copy):
    origin = "plugin"

    def lay_out(self, text, guide):
        cache = self.home / ".workbuddy/plugins/cache/workbuddy-builtin/kit"
        self.folder = cache / f"1.{self.count + 8}" / "skills/qa"
        write_skill(self.folder, text, guide)


LINKING = [Gstack, GitPull, LinkedFolder, RelinkedFolder, NpxSkills]
COPYING = [Copy, ClaudePlugin, WorkBuddyMarketplace, WorkBuddyConnector, WorkBuddyBuiltin]

WITH_RECORD = [
    pytest.param(GitCheckout, marks=needs_symlinks),
    pytest.param(NpxSkills, marks=needs_symlinks),
    Versions,
    WorkBuddyMarketplace,
    WorkBuddyBuiltin,
]
"""Those whose commit, lock hash, folder or version tells an upgrade from a change by hand."""
WITHOUT_SOURCE = [NpxSkills, Versions, WorkBuddyMarketplace, WorkBuddyBuiltin]
"""Those of them whose original files cannot be had."""
WITHOUT_RECORD = [
    Copy,
    WorkBuddyConnector,
    *(pytest.param(each, marks=needs_symlinks) for each in LINKING if each is not NpxSkills),
]
