"""Seeded random sequences of commands, upgrades, rollbacks, merges and changes by hand.

`SEQUENCES=100` in the environment runs that many of each kind, and half as many by hand for each
installer.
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

from tests.installed.installers import (
    WITH_RECORD,
    WITHOUT_RECORD,
    WITHOUT_SOURCE,
    Copy,
    GitPull,
    Versions,
)
from tests.support import Folder, needs_symlinks, skill_text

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


class Typist:
    """Types into the skill at any moment. Each text has a word of its own to be found by."""

    def __init__(self, seed, cli, qa):
        self.random, self.cli, self.qa = random.Random(seed), cli, qa
        self.steps, self.new, self.seen, self.added = [], set(), set(), []
        self.overlay = qa.home / ".skill-overlay/overlays/qa/SKILL.local.md"
        self.upgrade()
        self.apply()

    def play(self, *steps):
        step = self.random.choice(steps)
        self.steps.append(step.__name__)
        step()

    def run(self, *words):
        self.steps.append(f"({' '.join(words)})")
        return self.cli(*words, code=None).exit_code == 0

    def look(self):
        """The skill's status, and the lines that each unsettled change adds or removes."""
        [skill] = json.loads(self.cli("status", "qa", "--json", code=None).stdout)["skills"]
        parts = re.split(r"(?m)^\+\+\+ unsettled-(\w+)/.*", self.cli("diff", "qa").stdout)
        lines = ("\n".join(re.findall(r"(?m)^[+-].*", each)) for each in parts[2::2])
        return skill, dict(zip(parts[1::2], lines, strict=True))

    def words_of(self, edits):
        """What the ledger says that these edits change."""
        rows = json.loads(self.cli("log", "qa", "--json").stdout)["entries"]
        ids = {each["id"] for each in edits}
        return " ".join(row["what"] for row in rows if row["event"] == "edit" and row["id"] in ids)

    def live(self):
        names = (*FILES, *self.added)
        return "".join(self.qa.read(name) for name in names if (self.qa.folder / name).exists())

    def saw(self):
        self.seen |= self.new
        self.new, self.hides_typing = set(), False

    def check(self):
        self.saw()
        (skill, unsettled), live, story = self.look(), self.live(), " ".join(self.steps)
        failed = self.words_of(each for each in skill["edits"] if each["status"] != "APPLIED")
        offered = typed_in(" ".join([failed, *unsettled.values()]))
        if skill["state"] == "blocked":
            offered |= typed_in(self.cli("diff", "qa").stdout)
        lost = self.seen - typed_in(live) - offered
        assert not lost, f"lost {sorted(lost)}: {story}"
        assert all(live.count(word) == 1 for word in typed_in(live)), f"doubled: {story}"
        assert "release" not in self.words_of(skill["edits"]), f"theirs: {story}"
        assert "release" not in self.overlay_text(), f"theirs: {story}"
        if skill["state"] != "blocked":
            releases = re.findall(r"release (\d+)", live)
            assert releases == [str(self.qa.count)] * len(FILES), f"outdated: {story}"
            assert skill["state"] != "pending", f"pending: {story}"

    def word(self, place):
        word = f"typed{len(self.steps)}x"
        if not self.hides_typing:
            self.new.add(word)
        self.steps.append(f"({word} {place})")
        return word

    def type_line(self):
        file, slot = self.random.choice(FILES), self.random.randrange(SLOTS)
        start = self.random.choice([f"## Part {slot}\n", f"{slot} here.\n"])
        self.qa.type(start, f"{start}Mind {self.word(f'{file} {start!r}')}.\n", file)

    def type_at_end(self):
        file = self.random.choice([*FILES, *self.added])
        if (self.qa.folder / file).exists():
            self.qa.write(f"{self.qa.read(file)}Also {self.word(file)}.\n", file)

    def type_in_overlay(self):
        if "Overlay.\n" in self.qa.read():
            self.qa.type("Overlay.\n", f"Overlay.\nWith {self.word('overlay')}.\n")

    def add_file(self):
        self.added.append(name := f"notes{len(self.steps)}.md")
        self.qa.write(f"Note {self.word(name)}.\n", name)

    def overlay_text(self):
        return self.overlay.read_text() if self.overlay.exists() else ""

    def write_overlay(self):
        text = self.overlay_text() or "Overlay.\n"
        Folder(self.overlay.parent).write(self.overlay.name, f"{text}\nRule {len(self.steps)}.\n")

    def delete_overlay(self):
        self.seen -= typed_in(self.overlay_text())
        self.overlay.unlink(missing_ok=True)

    def upgrade(self):
        self.qa.install(*Model(self.qa.count + 1).upstream())
        self.new = set()
        # The record has moved and no source has the original, so until our next run all that is
        # typed passes for upstream's.
        self.hides_typing = type(self.qa) in WITHOUT_SOURCE

    def apply(self):
        self.cli("apply", code=None)
        self.check()

    def hook(self):
        self.cli("apply", "--hook")
        self.check()

    def edit(self):
        file, slot = self.random.choice(FILES), self.random.randrange(SLOTS)
        words = (f"--old=theirs{slot}", f"--new=mine{slot}", f"--file={file}")
        if self.run("edit", "qa", "--why=Ours", *words):
            self.saw()

    def capture(self):
        own = [id_ for id_, lines in self.look()[1].items() if "release" not in lines]
        if own and self.run("edit", "qa", "--capture", "--change", self.random.choice(own)):
            self.apply()

    def revert_one(self):
        if edits := self.look()[0]["edits"]:
            edit = self.random.choice(edits)
            if self.run("revert", "qa", edit["id"]):
                self.saw()
                self.seen -= typed_in(self.words_of([edit]))

    def revert_all(self):
        if self.run("revert", "qa"):
            self.new, self.seen = set(), self.seen & typed_in(self.overlay_text())

    def force(self):
        waiting = typed_in(" ".join(self.look()[1].values())) & typed_in(self.live())
        self.run("apply", "qa", "--force")
        self.new, self.seen = set(), self.seen - waiting


def typed_in(text):
    return set(re.findall(r"typed\d+x", text))


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
@pytest.mark.parametrize("installer", [*WITH_RECORD, *WITHOUT_RECORD])
def test_typed_text_that_a_run_has_seen_is_live_once_or_is_offered(installer, seed, cli, home):
    user = Typist(f"{installer.__name__} {seed}", cli, installer(home))
    by_hand = (*[user.type_line] * 3, user.type_at_end, user.type_in_overlay, user.add_file)
    runs = (user.apply, user.hook, user.edit, user.capture, user.upgrade, user.write_overlay)
    undoing = (user.revert_one, user.revert_all, user.force, user.delete_overlay)
    for _ in range(24):
        user.play(*by_hand, *runs * 2, *undoing, *by_hand)
    user.play(user.apply)
    user.play(user.upgrade)
    user.play(user.apply)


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
