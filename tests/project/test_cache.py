"""A cache may never change a result."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hatch_skill_overlay.cli import start
from hatch_skill_overlay.disk import cache
from hatch_skill_overlay.hooks import memory, session
from hatch_skill_overlay.project import skills
from hatch_skill_overlay.project import templates as templates
from tests.installed.installers import V1, V2, Copy
from tests.support import Folder, needs_symlinks, skill_text

OUT = "build/skills/qa/SKILL.md"
BODY = "{{ word }} {% include 'part.md' %}\n<<USER_OVERLAY>>\n"
CONTENTS = {
    "skills/qa/SKILL.md.tmpl": [skill_text(body=BODY), skill_text("ship"), "{{ nope }}"],
    "skills/ship/SKILL.md": [skill_text("ship", "one"), skill_text("ship", "two"), skill_text()],
    "skills/qa/notes.md": ["[a](part.md)", "[b](../ship/SKILL.md)", "[c](../part.md)"],
    "skills/qa/inner/SKILL.md": [skill_text("inner")],
    "skills/.claude-plugin/plugin.json": ['{"name": "kit"}'],
    "plugins/p/skills/other/SKILL.md": [skill_text("other")],
    ".claude/skills/kit--qa/SKILL.local.md": ["by plugin"],
    "skills/qa/part.md": ["own", "OWN"],
    "skills/qa/.data/deep/a.txt": ["a", "b"],
    "skills/part.md": ["source", "<<<<<<< x"],
    "skills/dist/SKILL.md": [skill_text("dist")],
    "templates/part.md": ["shared", "SHARED"],
    "skill-overlay.toml": [
        "variables = { word = 'a' }",
        "variables = { word = 'b' }",
        "exclude = ['notes.md']\nvariables = { word = 'a' }",
    ],
    ".claude/skills/qa/SKILL.local.md": ["## A\nours", "## B\nours", "## A\n$1"],
    ".agents/skills/ship/SKILL.local.md": ["one", "two"],
    "../home/.claude/skills/qa/SKILL.local.md": ["## A\nmine", "## A\nMINE"],
    OUT: ["by hand"],
    "build/skills/.skill-overlay.json": ["{}"],
}
names = st.sampled_from(sorted(CONTENTS))
steps = st.lists(
    st.tuples(
        st.sampled_from(["write", "write", "remove", "rename"]), names, names, st.integers(0, 2)
    ),
    min_size=1,
    max_size=4,
)


@pytest.fixture
def run(monkeypatch, capfd):
    """Run the real entry point, and return its exit code and what it printed."""
    thresholds = gc.get_threshold()

    def run_with(*arguments, cache=None):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["skill-overlay", *arguments])
            if cache:
                patch.setenv("XDG_CACHE_HOME", cache)
            code = 0
            try:
                start.main()
            except SystemExit as stop:
                code = stop.code
        sys.stdout.flush()
        sys.stderr.flush()
        return (code, *capfd.readouterr())

    yield run_with
    gc.set_threshold(*thresholds)


def let_the_clock_tick():
    time.sleep(0.025)


def lay_out(project):
    for name in ("skills/qa/SKILL.md.tmpl", "skills/ship/SKILL.md", "templates/part.md"):
        project.write(name, CONTENTS[name][0])
    project.write("skill-overlay.toml", CONTENTS["skill-overlay.toml"][0])
    for folder in ("skills/dist", "skills/qa/.data/deep"):
        (project / folder).mkdir(parents=True)


def warm_up(run, *arguments):
    for _ in range(2):
        let_the_clock_tick()
        result = run(*arguments)
    return result


def change(project, action, name, other, number):
    path = Path(os.path.normpath(project / name))
    if action == "write":
        old = path.stat() if path.exists() else None
        Folder(path.parent).write(path.name, CONTENTS[name][number % len(CONTENTS[name])])
        if old and os.name != "nt":  # As `cp -p` and `rsync` do.
            os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    elif action == "remove":
        path.unlink(missing_ok=True)
    elif path.exists() and (project / other).parent.is_dir():
        path.replace(project / other)


@settings(max_examples=40)
@given(steps, st.booleans())
def test_any_changes_give_the_result_of_a_cold_build(run, tmp_path, monkeypatch, steps, is_hasty):
    root = Path(tempfile.mkdtemp(dir=tmp_path))
    project = Folder(root / "project")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Folder(root / "home").path))
    monkeypatch.chdir(project.path)
    lay_out(project)
    warm_up(run, "build")
    for step in steps:
        change(project, *step)
        code, _, said = run("build") if is_hasty else warm_up(run, "build")
        after = project.contents()
        cold_code, _, cold_said = run("build", cache=tempfile.mkdtemp(dir=tmp_path))
        assert (code, said.splitlines()[:-1]) == (cold_code, cold_said.splitlines()[:-1])
        assert project.contents() == after


FLAGS = ["--overlays=none", "--overlays=workspace", "--host=codex", "--var=word=c", "--out=other"]


@pytest.mark.parametrize("flag", FLAGS)
def test_a_change_of_flags_gives_the_result_of_a_cold_build(run, project, tmp_path, flag):
    lay_out(project)
    project.template("hosted", "{{ host }}")
    for flags in ([], [flag], []):
        said = warm_up(run, "build", *flags)
        after = project.contents()
        assert run("build", *flags, cache=tempfile.mkdtemp(dir=tmp_path)) == said
        assert project.contents() == after


def test_an_edited_orphan_is_reported_until_it_is_forced_out(run, project):
    lay_out(project)
    source = project.write("skills/qa/old.md", "old")
    warm_up(run, "build")
    source.unlink()
    orphan = project.write("build/skills/qa/old.md", "by hand")
    assert "output.edited" in warm_up(run, "build")[2]
    run("build", "--force")
    assert not orphan.exists()


def test_an_orphan_is_removed_although_the_build_before_could_not_write(run, project):
    lay_out(project)
    source = project.write("skills/qa/old.md", "old")
    warm_up(run, "build")
    source.unlink()
    edited = project.write("build/skills/ship/SKILL.md", "by hand")
    assert warm_up(run, "build")[0] == 1
    edited.unlink()
    assert run("build")[:2] == (
        0,
        "wrote build/skills/ship/SKILL.md\nremoved build/skills/qa/old.md\n",
    )


def test_a_workspace_that_is_gone_is_noticed(run, project, tmp_path):
    lay_out(project)
    workspace = Folder(tmp_path / "team").path
    project.write("skill-overlay.toml", "variables.word = 'a'\nworkspace = '../team'")
    assert warm_up(run, "build")[0] == 0
    workspace.rmdir()
    assert "settings.invalid" in run("build")[2]


@needs_symlinks
def test_a_link_among_the_skills_that_breaks_is_noticed(run, project):
    lay_out(project)
    (project / "skills/README.md").symlink_to(target := project.write("docs/README.md", ""))
    warm_up(run, "build")
    target.unlink()
    assert "source.unreadable" in run("build")[2]


def test_an_included_skill_that_gets_a_template_is_noticed(run, project):
    project.template(body="{% include 'ship/SKILL.md' %}")
    project.write("templates/ship/SKILL.md", "plain")
    assert warm_up(run, "build")[0] == 0
    project.write("templates/ship/SKILL.md.tmpl", "template")
    assert "template.failed" in run("build")[2]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_build_needs_no_stream_to_print_to(run, project, monkeypatch, stream):
    lay_out(project)
    warm_up(run, "build")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "argv", ["skill-overlay", "build"])
        patch.setattr(sys, stream, None)
        patch.setitem(sys.modules, "hatch_skill_overlay.cli.main", None)
        start.main()


def test_changed_code_counts_even_if_the_last_run_did_not_load_it(project, tmp_path):
    package = tmp_path / "code/hatch_skill_overlay"
    shutil.copytree(Path(start.__file__).parent.parent, package)
    lay_out(project)

    def build():
        command = [sys.executable, "-m", "hatch_skill_overlay", "build"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(package.parent)}, check=True)

    warm_up(build)
    project.overlay("first")
    warm_up(build)
    with (package / "project/jinja.py").open("a") as engine:
        engine.write(
            f"TemplateRun.render = lambda _: JobResult({skill_text(body='upgraded')!r}, ())\n"
        )
    project.overlay("ours")
    build()
    assert "upgraded" in project.read(OUT)


def test_unchanged_templates_are_not_rendered_again(run, project, monkeypatch):
    lay_out(project)
    warm_up(run, "build")
    monkeypatch.delattr(templates.Renderer, "render")
    project.overlay("ours")
    assert run("build")[:2] == (0, f"wrote {OUT}\n")
    said = warm_up(run, "build")
    monkeypatch.setitem(sys.modules, "hatch_skill_overlay.cli.main", None)
    assert run("build") == said


def test_two_saves_within_one_tick_of_a_coarse_clock_are_both_seen(run, project, monkeypatch):
    real, second = os.lstat, (time.time_ns() // 10**9 + 60) * 10**9

    def coarse(path, **options):
        status = real(path, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_mtime_ns": second, "st_ctime_ns": second})

    lay_out(project)
    project.overlay("first")
    monkeypatch.setattr(os, "lstat", coarse)
    monkeypatch.setattr(time, "time_ns", lambda: second + 10**9)
    warm_up(run, "build")
    project.overlay("other")
    run("build")
    assert "other" in project.read(OUT)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:40], lambda data: data.replace(b"shared", b"forged")]
)
def test_a_damaged_cache_is_rebuilt(run, project, home, damage):
    lay_out(project)
    warm_up(run, "build")
    for name, data in home.contents().items():
        home.write(name, damage(data))
    shutil.rmtree(project / "build")
    assert run("build")[0] == 0
    assert "shared" in project.read(OUT)


def test_the_cache_lies_outside_the_project_and_a_check_writes_none(run, project, home):
    lay_out(project)
    before = set(project.contents())
    warm_up(run, "build", "--check")
    assert home.contents() == {}
    warm_up(run, "build")
    assert all(name.startswith("build/skills/") for name in set(project.contents()) - before)


def test_the_hook_repeats_itself_only_until_something_changes(run, project, home, monkeypatch):
    qa = Copy(home).install()
    overlay = home.overlay("mine")
    assert warm_up(run, "apply", "--hook") == (0, "", "")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "hatch_skill_overlay.hooks.session_start", None)
        assert run("apply", "--hook") == (0, "", "")
    for upset in (qa.upgrade, lambda: overlay.write_text("MINE"), lambda: qa.install(V1)):
        upset()
        assert "reloadSkills" in run("apply", "--hook")[1]
        assert warm_up(run, "apply", "--hook") == (0, "", "")


def test_a_workspaces_first_overlay_rebuilds_only_its_skill(run, project, monkeypatch):
    lay_out(project)
    warm_up(run, "build")
    composed, real = [], skills.compose
    monkeypatch.setattr(skills, "compose", lambda *both: composed.append(both) or real(*both))
    project.overlay("ours")
    assert (run("build")[:2], len(composed)) == ((0, f"wrote {OUT}\n"), 1)


def test_a_template_that_fails_costs_no_other_its_result(run, project):
    names = [f"skill-{number}" for number in range(20)]
    for name in names:
        project.template(name, "{{ name }}\n")
    project.template(names[7], "{{ nope }}\n")
    assert "skill-7/SKILL.md.tmpl" in run("build")[2]
    project.template(names[7], "{{ name }}\n")
    assert run("build")[0] == 0
    assert all(project.read(f"build/skills/{n}/SKILL.md").endswith(f"\n{n}\n") for n in names)


def test_the_cache_stays_bounded(run, project, tmp_path, monkeypatch):
    lay_out(project)
    monkeypatch.setattr(cache, "_MOST_FILES", 8)
    folder = Folder(tmp_path / "cache/skill-overlay")
    os.utime(unused := folder.write("match-1.sqlite", ""), (0, 0))
    used = folder.write("match-9.sqlite", "")
    for number in range(8):
        let_the_clock_tick()
        assert run("build", f"--var=word={number}", cache=str(folder.path.parent))[0] == 0
    assert (len(os.listdir(folder / "runs")), unused.exists(), used.exists()) == (8, False, True)


INSTALLED = {
    "../home/.claude/skills/qa/SKILL.md": [V1, V2, "no frontmatter"],
    "../home/.claude/skills/qa/SKILL.local.md": ["mine", "<!-- after: Gone -->\n## A\nmine"],
    "../home/.claude/skills/ship/SKILL.local.md": ["mine", "Read references/gone.md."],
    "../home/.skill-overlay/overlays/_all/SKILL.local.md": ["<!-- remove: Screenshots -->", "all"],
    "../home/.claude/settings.json": ['{"skillOverrides": {"qa": "off"}}', "{}"],
    "../home/.codex/skills/qa/SKILL.md": [V1, V2],
    "../home/.agents/skills/qa/SKILL.md": [V1, V2],
    ".claude/skills/qa/SKILL.md": [V1, V2],
    ".claude/skills/qa/SKILL.local.md": ["ours", "<!-- before: Screenshots -->\nours"],
    ".claude/settings.local.json": ['{"skillOverrides": {"ship": "off"}}', "{}"],
    "skill-overlay.toml": ["overlays = 'none'", "ignore = ['overlay.anchor-missing']", ""],
}
installed_names = st.sampled_from(sorted(INSTALLED))


@settings(max_examples=25)
@given(st.lists(st.tuples(installed_names, st.integers(0, 3)), min_size=1, max_size=4))
def test_after_any_changes_the_hook_ends_as_a_cold_one(run, tmp_path, monkeypatch, changes):
    root = Path(tempfile.mkdtemp(dir=tmp_path))
    project, home = Folder(root / "project"), Folder(root / "home")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home.path))
    monkeypatch.chdir(project.path)
    Copy(home).install()
    home.overlay("mine")
    home.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    project.overlay("ours", "ship")
    run("apply")
    warm_up(run, "apply", "--hook")
    for name, number in changes:
        path, contents = Path(os.path.normpath(project / name)), INSTALLED[name]
        if number < 3:
            Folder(path.parent).write(path.name, contents[number % len(contents)])
        else:
            path.unlink(missing_ok=True)
        said, after = warm_up(run, "apply", "--hook"), Folder(root).contents()
        cold = Path(tempfile.mkdtemp(dir=tmp_path))
        with monkeypatch.context() as patch:  # Else an empty cache would give all advice again.
            patch.setattr(memory, "remember_advice", lambda here, advice: [])
            assert run("apply", "--hook", cache=str(cold)) == said
        assert Folder(root).contents() == after


def test_after_an_upgrade_the_hook_plans_only_that_skill(run, project, home, monkeypatch):
    qa = Copy(home).install()
    home.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    for name in ("qa", "ship"):
        home.overlay("mine", name)
    warm_up(run, "apply", "--hook")
    warm_up(run, "apply", "--hook")
    planned, real = set(), session.plan_skill
    monkeypatch.setattr(session, "plan_skill", lambda s, p: planned.add(s.name) or real(s, p))
    qa.upgrade()
    assert "reloadSkills" in run("apply", "--hook")[1]
    assert planned == {"qa"}


def test_a_warm_build_follows_the_layers_in_the_environment(run, project, home, monkeypatch):
    lay_out(project)
    home.overlay("mine")
    warm_up(run, "build")
    assert "mine" in project.read(OUT)
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace")
    run("build")
    assert "mine" not in project.read(OUT)


def test_the_line_of_a_warning_needs_no_second_rendering(run, project, monkeypatch):
    project.template(body="{{ 'one\\ntwo' }}\n[a](gone.md)\n")
    warm_up(run, "build")
    monkeypatch.delattr(templates.Renderer, "render")
    project.overlay("ours")
    assert "SKILL.md.tmpl:7: warning" in run("build")[2]


def test_a_changed_partial_keeps_the_templates_code_and_a_changed_template_does_not(
    run, project, monkeypatch
):
    lay_out(project)
    warm_up(run, "build")
    results, real = [], templates._WORKER.render
    monkeypatch.setattr(
        templates._WORKER, "render", lambda *both: results.append(real(*both)) or results[-1]
    )
    project.write("templates/part.md", "other")
    run("build")
    project.template(body=f"New {BODY}")
    run("build")
    assert "New a other" in project.read(OUT)
    assert [bool(each.compiled) for each in results] == [False, True]
