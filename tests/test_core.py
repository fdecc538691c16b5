"""The three things that exist once: `compose`, the reader and the writer."""

import ast
import builtins
import os
from collections import Counter
from pathlib import Path

import pytest

import hatch_skill_overlay
from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk.cache import Reads
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.document.frontmatter import ANY_HOST
from hatch_skill_overlay.edits.replay import Edit
from hatch_skill_overlay.hooks.session_start import apply_at_start
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.places import places_around
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.project.build import BuildRequest, plan_build
from tests.installed.installers import LinkedFolder
from tests.support import needs_symlinks, skill_text

PACKAGE = Path(hatch_skill_overlay.__file__).parent


def test_compose_reads_no_disk_and_checks_the_result():
    base = skill_text(body="Run npm.\n")
    edit = Edit("e1", "SKILL.md", "Ours", (base, base.replace("name: qa", "name: Q A")))
    overlay = parse_overlay("Mine.\n", Layer.PERSONAL, Path("nowhere"))
    with Reads() as reads:
        composed = compose(Base(base.replace("npm", "pnpm")), Layers([edit], [overlay]))
        found = [(each.id, each.line) for each in composed.check("qa", ANY_HOST)]
    assert (found, reads.states) == ([("name.invalid", 2)], {})
    assert "Run pnpm." in composed.merged.text
    assert composed.merged.holds(Layer.PERSONAL)


def test_planning_changes_no_record_and_writes_nothing(cli, project, home):
    home.write(".claude/skills/qa/SKILL.md", skill_text())
    home.overlay("Mine.\n")
    places, before = places_around(project.path), home.contents()
    [skill] = find_installed(places)
    record = open_record(skill)
    assert plan_skill(skill, places, record).record.is_changed
    assert (record, home.contents()) == (open_record(skill), before)


def test_commit_leaves_a_file_that_has_moved_on_and_the_stages_after_it(project):
    first, second, third = (project.write(name, "old") for name in "abc")
    plan = Plan.of(*([Change.to(path, b"new")] for path in (first, second, third)))
    first.write_text("new")
    second.write_text("theirs")
    with pytest.raises(SkillOverlayError, match=r"file\.changed"):
        commit(plan)
    assert project.contents() == {"a": b"new", "b": b"theirs", "c": b"old"}


def test_commit_removes_the_strays_of_dead_runs_only(project):
    dead = project.write(".999999999-0.skill-overlay-tmp", "")
    alive = project.write(f".{os.getppid()}-0.skill-overlay-tmp", "")
    os.utime(dead, (0, 0))
    commit(Plan.of([Change(project / "a", None, b"")]))
    assert (dead.exists(), alive.exists()) == (False, True)


@needs_symlinks
@pytest.mark.parametrize("run", ["build", "build in place", "source layout", "hook"])
def test_whatever_a_run_looks_at_is_noted(cli, project, home, tmp_path, monkeypatch, run):
    project.git("init", "-q")
    project.write("pyproject.toml", "[tool.hatch.version]\npath = 'version.py'\n")
    project.write("skill-overlay.toml", "layout = 'source'" if run == "source layout" else "")
    project.template("own", "{% include 'part.md' %} [a](../../notes.md)\n")
    for name in ("templates/part.md", "notes.md", "skills/own/refs/a.md", "version.py"):
        project.write(name, "")
    project.write("vendor/scan/SKILL.md", skill_text("scan", "Read the file README.md.\n"))
    LinkedFolder(home).install()
    project.overlay("Ours.\n")
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", "Mine.\n")
    for words in (["edit", "qa", "--why=x", "--old=3000", "--new=80"], ["wrap", "vendor/scan"]):
        cli(*words)

    looked_at = set()

    def spying(real):
        return lambda path, *rest, **more: looked_at.add(str(path)) or real(path, *rest, **more)

    with monkeypatch.context() as patch, Reads() as reads:
        for owner, name in (*((os, n) for n in ("stat", "listdir", "scandir")), (builtins, "open")):
            patch.setattr(owner, name, spying(getattr(owner, name)))
        if run == "hook":
            apply_at_start(project.path)
        else:
            plan_build(places_around(project.path).project, BuildRequest(in_place="place" in run))
    noted = {**reads.states, **reads.unwatched}
    missing = {Path(path) for path, state in noted.items() if not state}
    ours = {Path(path) for path in looked_at if path.startswith(str(tmp_path))}
    ours = {path for path in ours if ".cache" not in path.parts}
    assert len(ours) > 20
    assert {p for p in ours if str(p) not in noted and missing.isdisjoint(p.parents)} == set()


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, number in names.items() if number > 1] == []
