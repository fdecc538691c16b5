"""Seeded random sequences of commands, upgrades, rollbacks and merges, against a simple model.

`SEQUENCES=100` in the environment runs that many of each kind.
"""

import itertools
import json
import os
import random
import re
import subprocess
import time
from dataclasses import dataclass, field, replace

import pytest

from tests.installed.installers import Copy, GitPull, Versions
from tests.support import needs_symlinks, skill_text

GUIDE = "references/guide.md"
FILES = ("SKILL.md", GUIDE)
SLOTS = 6
OURS = re.compile("<!-- skill-overlay|## User overlay")
SEEDS = range(int(os.environ.get("SEQUENCES", "6")))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    # Two branches of a real team do not write the very same row in the very same second.
    seconds, gmtime = itertools.count(), time.gmtime
    monkeypatch.setattr(time, "gmtime", lambda *_: gmtime(next(seconds)))


@dataclass
class Model:
    """What the skill is to be: a release, with some slots edited, and an overlay."""

    release: int = 1
    edits: dict = field(default_factory=dict)
    """The id of the edit of each `(file, slot)`."""
    overlay: str | None = None
    patches: frozenset = frozenset()
    """The files that an installer has changed in place."""

    def text(self, file, edited=True):
        is_mine = {slot: edited and (file, slot) in self.edits for slot in range(SLOTS)}
        body = f"# QA\n\nThis is release {self.release}.\n" + "".join(
            f"\n## Part {slot}\n\nStep {slot} uses {'mine' if mine else 'theirs'}{slot} here.\n"
            for slot, mine in is_mine.items()
        )
        body += f"\n## End\n\nIt is {'patched' if file in self.patches else 'plain'}.\n"
        return skill_text(body=body) if file == "SKILL.md" else body

    def upstream(self):
        return [self.text(file, edited=False) for file in FILES]


class Story:
    def __init__(self, seed, cli, qa):
        self.random, self.cli, self.qa, self.model = random.Random(seed), cli, qa, Model()
        self.free = [(file, slot) for file in FILES for slot in range(SLOTS)]
        self.random.shuffle(self.free)
        self.steps = []
        qa.install(*self.model.upstream())

    def play(self, *steps):
        step = self.random.choice(steps)
        self.steps.append(step.__name__)
        step()
        self.check()

    def check(self):
        self.cli("apply")
        for file in FILES:
            lines = [
                line for line in self.qa.read(file).splitlines() if line and not OURS.match(line)
            ]
            overlay = [self.model.overlay] if self.model.overlay and file == "SKILL.md" else []
            assert lines == [*filter(None, self.model.text(file).splitlines()), *overlay], " ".join(
                self.steps
            )
        assert "pending" not in self.cli("status").stdout, " ".join(self.steps)

    def edit(self):
        if self.free:
            file, slot = self.free.pop()
            words = (f"--old=theirs{slot}", f"--new=mine{slot}", f"--file={file}")
            made = json.loads(self.cli("edit", "qa", "--why=Ours", "--json", *words).stdout)
            self.model.edits[file, slot] = made["id"]

    def revert_one(self):
        if edits := self.model.edits:
            self.cli("revert", "qa", edits.pop(self.random.choice(sorted(edits))))

    def revert_all(self):
        self.cli("revert", "qa")
        assert list(map(self.qa.read, FILES)) == self.model.upstream(), " ".join(self.steps)
        self.model.edits.clear()

    def write_overlay(self):
        self.model.overlay = f"Overlay {len(self.steps)}."
        self.qa.write(f"{self.model.overlay}\n", "SKILL.local.md")

    def delete_overlay(self):
        (self.qa.folder / "SKILL.local.md").unlink(missing_ok=True)
        self.model.overlay = None

    def upgrade(self):
        self.model = replace(self.model, release=self.qa.count + 1, patches=frozenset())
        self.qa.install(*self.model.upstream())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plugin_that_goes_back_and_forth(seed, cli, home):
    story = Story(seed, cli, Versions(home))

    def roll_back():
        story.model.release = story.random.randint(1, story.qa.count)
        story.qa.use(story.model.release)

    for _ in range(20):
        yours = (story.edit, story.revert_one, story.write_overlay, story.delete_overlay)
        story.play(*yours, story.edit, story.revert_all, story.upgrade, *[roll_back] * 3)
    story.revert_all()


@needs_symlinks
@pytest.mark.parametrize("seed", SEEDS)
def test_a_linked_skill_that_an_installer_patches(seed, cli, home):
    story = Story(seed, cli, GitPull(home))
    for file in FILES:
        cli("edit", "qa", "--why=Ours", "--old=theirs0", "--new=mine0", f"--file={file}")
        story.free.remove((file, 0))
        story.model.edits[file, 0] = None

    def patch():
        file = story.random.choice(FILES)
        story.qa.write(story.qa.read(file).replace("plain", "patched"), file)
        cli("apply", "qa", "--upgraded")
        story.model.patches |= {file}

    for _ in range(10):
        story.play(
            story.edit, story.write_overlay, story.delete_overlay, story.upgrade, patch, patch
        )
    story.revert_all()


def join(project, how, resolution):
    """Bring the branch `side` into the current one, and settle each conflict in this way."""
    project.git("config", "merge.conflictStyle", "diff3" if resolution == "diff3" else "merge")
    option = [f"-X{resolution}"] if resolution in ("ours", "theirs") else []
    try:
        project.git(*how.split(), *option, "side")
    except subprocess.CalledProcessError:
        if resolution.startswith("--"):
            names = project.git("diff", "--name-only", "--diff-filter=U").split()
            project.git("checkout", resolution, *names)


def finish(project, how):
    project.git("add", "-A")
    project.git("commit", "-qm", "Save", "--allow-empty")
    if (project / ".git/rebase-merge").exists():
        project.git("rebase", "--continue")


HOWS = ("merge", "merge --squash", "rebase", "cherry-pick")
RESOLUTIONS = ("markers", "diff3", "ours", "theirs", "--ours", "--theirs")


@pytest.mark.parametrize("seed", SEEDS)
def test_branches_that_upgrade_edit_and_revert(seed, cli, project):
    story = Story(seed, cli, Copy(project))
    # With a snapshot of each file, the ledger knows of every upgrade.
    for file in FILES:
        story.free.sort(key=lambda each: each[0] == file)
        story.edit()
    story.random.shuffle(story.free)
    project.commit()
    for _ in range(3):
        base, ends = story.model, []
        project.git("branch", "-f", "side")
        rights = [(story.upgrade, story.upgrade), (story.write_overlay, story.delete_overlay)]
        story.random.shuffle(rights)
        for branch, own in zip(("side", "-"), rights, strict=True):
            project.git("checkout", "-q", branch)
            story.model = replace(base, edits=dict(base.edits))
            for _ in range(story.random.randint(1, 3)):
                story.play(story.edit, story.edit, story.revert_one, story.revert_all, *own)
            finish(project, "")
            ends.append(story.model)
        how, resolution = story.random.choice(HOWS), story.random.choice(RESOLUTIONS)
        story.steps.append(f"{how} {resolution}")
        join(project, how, resolution)
        reverted = {key for end in ends for key in base.edits if key not in end.edits}
        story.model = Model(
            max(end.release for end in ends),
            {key: made for end in ends for key, made in end.edits.items() if key not in reverted},
            next((end.overlay for end in ends if end.overlay != base.overlay), base.overlay),
        )
        story.check()
        finish(project, how)
    story.revert_all()
