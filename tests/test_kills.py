"""Each command that writes is killed at each of its writes, and the next run finishes.

`edit`, `apply` and `revert` have their turn in `installed/test_interruptions.py`.
"""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from hatch_skill_overlay.cli.main import cli as command
from tests.faults import Fault
from tests.installed.installers import Copy, Versions
from tests.support import Folder, skill_text

CATALOG = Path(__file__).parent.parent / "example-project/catalog"
GUIDE = "references/guide.md"
LESSON = "note 'Water the cactus.'"
# Caches, locks, and the histories, which tell of the killed run too.
PASSING = re.compile(r"\.cache|/\.lock$|\.init/journal|\.skill-overlay/(kit--)?qa(?!.*-tmp$)")
# Dates, and the random mark of a trusted repository.
VARYING = re.compile(rb'\d{4}-\d\d-\d\dT[\d:]+Z|(?<=")[0-9a-f]{32}(?=/)')


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def templates(project, version):
    project.write("skill-overlay.toml", "")
    project.template(body=f"{version}\n")
    project.write("skills/qa/same.md.tmpl", version)
    project.write(f"skills/qa/{version}/only.md.tmpl", version)


def build(flags, by_hand=False):
    def story(project, home, cli):
        templates(project, "one")
        cli("build", *flags.split())
        (project / "skills/qa/one/only.md.tmpl").unlink()
        templates(project, "two")
        if by_hand:
            project.write("build/skills/qa/same.md", "By hand.")
        return f"build {flags}"

    return story


def first_build(project, home, cli):
    templates(project, "one")
    home.overlay("Mine.\n")
    return "build"


def first_install(project, home, cli):
    templates(project, "one")
    project.overlay("Ours.\n")
    return "install . --scope workspace"


def upgrade(project, home, cli):
    templates(project, "one")
    cli("install", ".")
    cli("edit", "qa", "--why=Ours", "--old=Use it", "--new=Take it")
    shutil.rmtree(project / "skills/qa/one")
    templates(project, "two")
    return "install ."


def after_upgrade(line, first):
    def story(project, home, cli):
        upgrade(project, home, cli)
        home.write(".claude/skills/qa/SKILL.local/run.md", "Mine.\n")
        cli(first)
        return line

    return story


def with_a_skill(line):
    def story(project, home, cli):
        project.git("init", "-q")
        project.write("requirements.txt", "pytest\n")
        home.write(".claude/skills/qa/SKILL.md", skill_text(body="Read the file README.md.\n"))
        return line

    return story


def bound_in_place(project, home, cli):
    cli(*with_a_skill("wrap qa")(project, home, cli).split())
    return "install skills-overlays/local/qa/X.yaml"


def undo(project, home, cli):
    with_a_skill("")(project, home, cli)
    cli("init", "--yes")
    return "init --undo --yes"


def move(is_gone):
    def story(project, home, cli):
        for name in ("qa", "qa2"):
            home.write(f".claude/skills/{name}/SKILL.md", skill_text(name))
            home.write(f".claude/skills/{name}/guide.md", "Use npm.\n")
            home.overlay(f"Mine for {name}.\n", name)
        project.overlay("Ours.\n")
        cli("edit", "qa", "--why=Ours", "--old=Run the", "--new=Run all")
        cli("edit", "qa", "--why=Ours", "--old=npm", "--new=bun", "--file=guide.md")
        if is_gone:
            shutil.rmtree(home / ".claude/skills/qa")
        return "move qa qa2"

    return story


def rollback(project, home, cli):
    qa = Versions(home).install()
    qa.write("Old.\n", "SKILL.local.md")
    made = cli("edit", "qa", "--why=Ours", "--old=links", "--new=tabs", f"--file={GUIDE}", "--json")
    qa.upgrade().write("New.\n", "SKILL.local.md")
    cli("revert", "qa", json.loads(made.stdout)["id"])
    qa.use(1)
    return "apply"


def merge(project, home, cli):
    qa = Copy(project).install()
    cli("edit", "qa", "--why=Ours", "--old=console", "--new=logs", f"--file={GUIDE}")
    project.commit()
    project.git("checkout", "-qb", "side")
    qa.upgrade()
    cli("apply")
    project.commit()
    project.git("checkout", "-q", "-")
    cli("edit", "qa", "--why=Ours", "--old=forms", "--new=fields", f"--file={GUIDE}")
    cli("edit", "qa", "--why=Ours", "--old=3000", "--new=8080")
    project.commit()
    project.git("merge", "-Xours", "side")
    (project / ".git").rename(project.path.with_name("git"))  # Slow to copy, and not needed.
    return "apply"


STORIES = {
    "first build": first_build,
    "build": build(""),
    "build --force": build("--force", by_hand=True),
    "build --in-place": build("--in-place"),
    "first install": first_install,
    "install": upgrade,
    "update": after_upgrade("update", "apply"),
    "update --rollback": after_upgrade("update --rollback", "update"),
    "uninstall": after_upgrade("uninstall qa", "apply"),
    "new": with_a_skill("new ship"),
    "note": with_a_skill(f"{LESSON} --skill qa --as amendment"),
    "note --as new": with_a_skill(f"{LESSON} --as new --scope workspace"),
    "note --export": with_a_skill(f"{LESSON} --skill qa --export"),
    "wrap": with_a_skill("wrap qa"),
    "install a grant in place": bound_in_place,
    "suggest": with_a_skill(f"suggest --yes --catalog {shlex.quote(str(CATALOG))}"),
    "init": with_a_skill("init --yes"),
    "init --undo": undo,
    "move": move(is_gone=True),
    "move from an installed skill": move(is_gone=False),
    "apply after a rollback": rollback,
    "apply after a merge": merge,
}


def state(*folders):
    """Each file's content without what varies, and each folder."""
    paths = (path for folder in folders for path in folder.path.rglob("*"))
    return {
        path: path.is_file() and VARYING.sub(b"", path.read_bytes())
        for path in paths
        if ".git" not in path.parts and not PASSING.search(path.as_posix())
    }


@pytest.mark.parametrize("name", STORIES)
def test_a_killed_run_is_finished_by_the_next_and_leaves_no_stray_file(
    name, project, home, cli, tmp_path
):
    arguments = shlex.split(STORIES[name](project, home, cli))
    kills = killed_at_each_write(arguments, project, home, tmp_path)
    cli(*arguments)
    end, seen, report = state(project, home), [], cli("status").stdout
    for writes in kills:
        if (now := state(project, home)) not in seen and now != end:
            seen.append(now)
            cli(*arguments)
            assert (state(project, home), cli("status").stdout) == (end, report), writes
    assert len(seen) > 1


def killed_at_each_write(arguments, project, home, tmp_path):
    """Give way to the test once after each possible kill, always from the same start."""
    starts = {
        f: shutil.copytree(f.path, tmp_path / f"start-{f.path.name}") for f in (project, home)
    }
    return _kills(arguments, starts)


def _kills(arguments, starts):
    for writes in range(400):
        for folder, start in starts.items():
            # The folder itself stays, since trust does not pass to another at its path.
            for path in folder.path.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            shutil.copytree(start, folder.path, dirs_exist_ok=True)
        with (fault := Fault("kill", writes)).striking():
            CliRunner().invoke(command, arguments, catch_exceptions=False)
        if not fault.has_struck:
            return
        yield writes
    pytest.fail("the command never ended")


def test_a_killed_build_knows_its_own_files_after_the_sources_change(project, home, cli, tmp_path):
    build("")(project, home, cli)
    for writes in killed_at_each_write(["build"], project, home, tmp_path):
        (project / "skills/qa/two/only.md.tmpl").unlink()
        templates(project, "three")
        cli("build")
        made = {path.parent.name for path in (project / "build/skills/qa").rglob("only.md")}
        assert (made, project.read("build/skills/qa/same.md")) == ({"three"}, "three"), writes


def test_undo_takes_back_a_killed_init(project, home, cli, tmp_path):
    with_a_skill("")(project, home, cli)
    skills = Folder(home / ".claude")
    start = state(skills)
    for writes in killed_at_each_write(["init", "--yes"], project, home, tmp_path):
        assert "init.by-hand" not in cli("init", "--undo", "--yes").stderr, writes
        assert (state(skills), [*home.path.rglob("*-tmp")]) == (start, []), writes
