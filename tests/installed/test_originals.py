"""A change by hand that is older than our first look is found by the installer's source."""

import hashlib
import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.places import places_around
from hatch_skill_overlay.installing.originals import originals_finder
from tests.installed.installers import GUIDE_1, GUIDE_2, V1, V2, write_skill
from tests.support import Folder, needs_symlinks

GUIDE, MINE = "references/guide.md", "Ask Dana before you start.\n"
ORIGINALS = {"SKILL.md": V1.encode(), GUIDE: GUIDE_1.encode()}


class Source:
    """A git repository that stands in for `acme/kit` on GitHub, and a skill installed from it."""

    def __init__(self, home, tmp_path, cli):
        self.home, self.cli, self.repository = home, cli, Folder(tmp_path / "upstream/kit.git")
        self.skill = self.repository / "kit/skills/qa"
        url = self.repository.path.parent.as_uri()
        home.write(".gitconfig", f'[url "{url}/"]\ninsteadOf = https://github.com/acme/\n')
        self.repository.git("init", "-qb", "main")
        market = {"name": "market", "plugins": [{"name": "kit", "source": "./kit"}]}
        self.repository.write(".claude-plugin/marketplace.json", json.dumps(market))
        self.release(V1, GUIDE_1)

    def release(self, text=V2, guide=GUIDE_2):
        write_skill(self.skill, text, guide)
        self.repository.commit()

    def id_of(self, name):
        return self.repository.git("rev-parse", name).strip()

    def copy_to(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.skill, folder, ignore=shutil.ignore_patterns("metadata.json"))
        self.live = Folder(folder)

    def type_into(self, name="SKILL.md"):
        self.live.write(name, self.live.read(name) + MINE)


class Plugin(Source):
    version = None

    def install(self):
        commit = self.id_of("HEAD")
        root = self.home / f".claude/plugins/cache/market/kit/{commit[:12]}"
        self.copy_to(root / "skills/qa")
        version = self.version or commit[:12]
        entry = {"installPath": str(root), "version": version, "gitCommitSha": commit}
        market = {"source": {"source": "git"}, "installLocation": str(self.repository.path)}
        listed = {"plugins": {"kit@market": [entry]}}
        self.home.write(".claude/plugins/installed_plugins.json", json.dumps(listed))
        self.home.write(".claude/plugins/known_marketplaces.json", json.dumps({"market": market}))


class OwnInstall(Source):
    live = None

    def install(self):
        if self.live:
            self.cli("update")
        else:
            self.cli("install", "https://github.com/acme/kit.git", "qa")
            # Only the lock and the receipt are left, as on another machine.
            for folder in (self.home / ".skill-overlay").glob("*/"):
                shutil.rmtree(folder)
            self.live = Folder(self.home / ".claude/skills/qa")


class NpxByTree(Source):
    def entry(self):
        return {"skillFolderHash": self.id_of("HEAD:kit/skills/qa")}

    def install(self, root=None, **changes):
        root, lock = (root, "skills-lock.json") if root else (self.home, ".agents/.skill-lock.json")
        self.copy_to(root / ".agents/skills/qa")
        entry = {
            "source": "acme/kit",
            "sourceType": "github",
            "skillPath": "kit/skills/qa/SKILL.md",
        }
        root.write(lock, json.dumps({"skills": {"qa": entry | self.entry() | changes}}))


class NpxByDigest(NpxByTree):
    def entry(self):
        names = [n for n in ("metadata.json", GUIDE, "SKILL.md") if (self.skill / n).exists()]
        data = b"".join(name.encode() + (self.skill / name).read_bytes() for name in names)
        return {"computedHash": hashlib.sha256(data).hexdigest()}


@pytest.fixture
def make(home, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
    return lambda kind: kind(home, tmp_path, cli)


@pytest.fixture(params=[Plugin, OwnInstall, NpxByTree, NpxByDigest])
def source(request, make):
    made = make(request.param)
    made.install()
    return made


@pytest.fixture
def originals(project):
    def find(is_trusted=False):
        places = replace(places_around(project.path), assumes_trust=is_trusted)
        [skill] = [each for each in find_installed(places) if each.folder.name == "qa"]
        return originals_finder(places)(skill)

    return find


@pytest.fixture
def fetches(monkeypatch):
    """The git commands so far that have asked another repository."""
    started, start = [], subprocess.Popen.__init__

    def note(self, command, *arguments, **options):
        started.extend([command] if {"fetch", "ls-remote"} & {*command} else [])
        start(self, command, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", note)
    return started


@pytest.mark.parametrize("command", [("edit", "--capture"), ("init", "--yes")])
def test_earlier_changes_survive_an_upgrade(source, cli, command):
    source.type_into()
    source.type_into(GUIDE)
    source.live.write("notes.md", MINE)
    source.release()
    cli(*command)
    source.install()
    cli("apply")
    assert "like a new user" in source.live.read("SKILL.md")
    assert source.live.read("SKILL.md").count(MINE) == 1
    assert source.live.read(GUIDE) == GUIDE_2 + MINE
    assert source.live.read("notes.md") == MINE


def test_an_unchanged_skill_needs_no_fetch(source, originals, fetches):
    source.release()
    source.live.write(".DS_Store", "litter")
    assert originals() is None
    assert not fetches


def test_our_own_layers_need_no_fetch(source, cli, originals, fetches):
    cli("edit", "qa", "--why", "Ours", "--old", "with npm", "--new", "with pnpm")
    source.live.write("SKILL.local.md", MINE)
    source.live.write("SKILL.local/notes.md", MINE)
    cli("apply")
    assert originals() == ORIGINALS
    assert not fetches


def test_there_is_no_original_once_the_source_is_gone(source, originals, monkeypatch, tmp_path):
    source.type_into()
    source.repository.path.rename(tmp_path / "gone")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    assert originals() is None


def test_installed_packages_are_not_taken_for_added_files(source, originals):
    source.type_into()
    source.live.write("node_modules/left/index.js", "pad\n")
    assert originals() == {**ORIGINALS, "node_modules/left/index.js": b"pad\n"}


def test_a_commit_of_another_version_proves_nothing(make, originals):
    source = make(Plugin)
    source.version = "2.0.0"
    source.install()
    source.type_into()
    assert originals() is None


@needs_symlinks
@pytest.mark.parametrize("kind", [NpxByTree, NpxByDigest])
def test_what_npx_skills_leaves_out_or_follows_is_no_change(make, originals, kind):
    source = make(kind)
    Folder(source.skill).write("metadata.json", "{}")
    (source.skill / "linked.md").symlink_to(GUIDE)
    source.repository.commit()
    source.install()
    assert originals() is None
    source.type_into()
    assert originals() == {**ORIGINALS, "linked.md": GUIDE_1.encode()}


@pytest.mark.parametrize("size", [40, 64])
def test_no_version_stands_in_for_a_digest_that_none_has(make, originals, size):
    source = make(NpxByDigest)
    source.install(computedHash="a" * size)
    source.type_into()
    assert originals() is None


def test_only_a_trusted_workspace_has_a_host_asked(make, project, originals, fetches):
    source = make(NpxByDigest)
    source.install(project)
    source.type_into()
    assert originals() is None
    assert not fetches
    assert originals(is_trusted=True) == ORIGINALS


def test_a_workspace_s_lock_reads_no_folder_outside(make, project, originals):
    source = make(NpxByDigest)
    shutil.copytree(source.skill, project / "vendor/qa")
    for path, expected in [
        (str(source.skill), None),
        (source.repository.path.as_uri(), None),
        ("./vendor", ORIGINALS),
    ]:
        source.install(project, source=path, sourceType="local")
        source.type_into()
        assert originals(is_trusted=True) == expected
