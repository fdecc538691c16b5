import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib import metadata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.setup import agent_hooks
from tests.installed.installers import shape
from tests.support import Folder, needs_modes, needs_symlinks, skill_text

SETTINGS = ".claude/settings.json"
URL = "https://example.invalid/overlay.git"
PYPROJECT = """\
# Ours.
[build-system]
requires = [
  "hatchling",  # the backend
]
build-backend = "hatchling.build"

[project]
name = "acme"
version = "1"

[tool.hatch.build.targets.sdist]
exclude = ["x"]

[tool.ruff]  # style
line-length = 80
"""
MKDOCS = "site_name: Acme  # ours\nemoji: !!python/name:material.emoji.twemoji\n"
OTHERS = {"hooks": [{"type": "command", "command": "echo hi"}]}


@pytest.fixture(autouse=True)
def origin(monkeypatch):
    """What the installer wrote to direct_url.json."""
    record = {"url": URL, "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    read_text = metadata.PathDistribution.read_text

    def stand_in(distribution, name):
        if name != "direct_url.json":
            return read_text(distribution, name)
        return json.dumps(record) if record else None

    monkeypatch.setattr(metadata.PathDistribution, "read_text", stand_in)
    return record


@pytest.fixture
def repo(project):
    project.template()
    project.write("pyproject.toml", PYPROJECT)
    project.write("mkdocs.yml", MKDOCS)
    project.write(".gitignore", "dist/")
    project.commit()
    return project


def commands(home):
    groups = json.loads((home / SETTINGS).read_bytes())["hooks"]["SessionStart"]
    hooks = (hook for group in groups for hook in group["hooks"])
    return [" ".join([hook["command"], *hook.get("args", ())]) for hook in hooks]


def test_without_a_terminal_it_only_shows(home, repo, cli):
    home.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    before = shape(home.path), repo.contents()
    shown = cli("init", code=1).stdout
    assert "~/.skill-overlay/overlays/ship/SKILL.local.md" in shown
    assert " .claude/skills/qa/SKILL.local.md" in shown
    for line in ("+/build/skills/", "+  - skill-overlay", "skills/record-lesson", "--hook"):
        assert line in shown
    assert (shape(home.path), repo.contents()) == before


def test_in_a_terminal_each_offer_is_asked_for(home, repo):
    pytest.importorskip("termios")
    before = repo.contents()
    ours, theirs = os.openpty()
    os.write(ours, b"n\nn\nn\nn\ny\n")
    command = [sys.executable, "-m", "hatch_skill_overlay", "init"]
    try:
        subprocess.run(
            command, stdin=theirs, stdout=subprocess.DEVNULL, stderr=theirs, timeout=60, check=True
        )
    finally:
        os.close(ours)
        os.close(theirs)
    assert repo.contents() == before
    assert os.listdir(home / ".claude") == ["settings.json"]


def test_a_skill_is_listed_by_its_own_name_with_the_overlay_that_counts(project, cli):
    project.write("SKILL.md", skill_text())
    project.write("SKILL.local.md", "Ours.\n")
    project.commit()
    assert "qa this project SKILL.local.md" in " ".join(cli("init", code=1).stdout.split())


def test_a_skill_repo_keeps_its_comments(repo, cli, snapshot):
    cli("init", "--yes")
    assert [repo.read(name) for name in ("pyproject.toml", "mkdocs.yml", ".gitignore")] == snapshot


def test_a_second_run_changes_nothing_and_undo_restores_every_byte(home, repo, cli):
    home.write(SETTINGS, '\ufeff{\r\n\t"env": {"A": "\\u00e9"},\r\n\t"n": 1.50\r\n}')
    before = shape(home / ".claude"), repo.contents()
    cli("init", "--yes")
    assert home.read(SETTINGS).startswith('\ufeff{\r\n\t"env": {"A": "\\u00e9"},\r\n\t"n": 1.50,\r')
    after = home.contents(with_cache=False), repo.contents()
    assert "Nothing was changed" in cli("init", "--yes").stderr
    cli("init", "--undo", code=1)
    assert (home.contents(with_cache=False), repo.contents()) == after
    cli("init", "--undo", "--yes")
    assert (shape(home / ".claude"), repo.contents()) == before


def test_missing_files_are_created_and_go_again(home, project, cli):
    project.template()
    before = shape(project.path)
    cli("init", "--yes")
    assert tomllib.loads(project.read("pyproject.toml"))["project"]["name"] == "project"
    assert (project / "docs/index.md").is_file()
    cli("init", "--undo", "--yes")
    assert shape(project.path) == before
    assert not (home / ".claude").exists()


@pytest.fixture
def catalog(home):
    home.write("catalog/qa/SKILL.md", skill_text())
    manifest = "version: '1'\nmeta: {name: t}\ncatalog:\n  - {id: '@core/qa', path: qa/SKILL.md}\n"
    rule = "suggestionRules:\n  - {condition: {always: true}, suggest: {skills: ['@core/qa']}}\n"
    return home.write("catalog/registry-manifest.yaml", manifest + rule)


def test_picks_are_installed_and_undone(project, catalog, cli):
    cli("init", "--yes", "--catalog", catalog)
    assert (project / ".claude/skills/qa/SKILL.md").is_file()
    cli("init", "--undo", "--yes")
    assert shape(project.path) == {}


def test_undo_keeps_what_a_later_edit_needs_of_the_store(project, catalog, cli):
    cli("init", "--yes", "--catalog", catalog)
    project.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    cli("edit", "ship", "--why", "Ours", "--old", "the tests", "--new", "all tests")
    cli("init", "--undo", "--yes")
    assert {".gitattributes", ".gitignore", "ship"} <= {*os.listdir(project / ".skill-overlay")}
    assert os.listdir(project / ".claude/skills") == ["ship"]


def test_only_the_text_of_skills_is_remembered(home, cli):
    home.write(".claude/skills/big/SKILL.md", skill_text("big"))
    for name, data in {"notes.md": "Plain", "huge.md": "Huge " * 200_000, "run": "Bin\0"}.items():
        home.write(f".claude/skills/big/{name}", data)
    cli("init", "--yes")
    seen = b"".join(Folder(home / ".skill-overlay/.seen").contents().values())
    assert [word in seen for word in (b"Plain", b"Huge Huge", b"Bin\\u")] == [True, False, False]


def test_a_skill_of_the_users_keeps_our_name(home, cli):
    home.write(name := ".claude/skills/change-skill/SKILL.md", text := skill_text("change-skill"))
    assert "rename yours" in cli("init", "--yes", code=1).stderr
    cli("init", "--undo", "--yes")
    assert home.read(name) == text
    assert os.listdir(home / ".claude/skills") == ["change-skill"]


@pytest.mark.parametrize("old", ["", '[project]\nname = "acme"\nversion = "1"\n'])
def test_undo_takes_whole_tables_out_of_a_changed_pyproject(old, project, cli):
    project.template()
    if old:
        project.write("pyproject.toml", old)
    cli("init", "--yes")
    project.write("pyproject.toml", project.read("pyproject.toml") + "\n# Mine.\n[tool.x]\n")
    cli("init", "--undo", "--yes")
    assert project.read("pyproject.toml") == f"{old}\n# Mine.\n[tool.x]\n".lstrip()


def test_undo_keeps_what_the_user_changed_since(home, repo, cli):
    cli("init", "--yes")
    settings = json.loads(home.read(SETTINGS))
    settings["hooks"]["SessionStart"].append(OTHERS)
    home.write(SETTINGS, json.dumps({**settings, "model": "opus"}, indent=4))
    additions = {"pyproject.toml": "# Mine.\n[tool.x]\n", "mkdocs.yml": "  - tags\n"}
    for name, text in {**additions, ".gitignore": "mine/\n"}.items():
        repo.write(name, repo.read(name) + text)
    skill = ".claude/skills/change-skill/SKILL.md"
    home.write(skill, home.read(skill) + "Mine.\n")
    assert "init.by-hand" in cli("init", "--undo", "--yes").stderr
    wanted = {"hooks": {"SessionStart": [OTHERS]}, "model": "opus"}
    assert home.read(SETTINGS) == json.dumps(wanted, indent=4)
    assert repo.read("pyproject.toml") == PYPROJECT + additions["pyproject.toml"]
    assert repo.read("mkdocs.yml") == f"{MKDOCS}\nplugins:\n  - search\n  - tags\n"
    assert repo.read(".gitignore") == "dist/\nmine/\n"
    assert os.listdir(home / ".claude/skills") == ["change-skill"]


@pytest.mark.parametrize(
    ("ending", "is_kept"), [("", False), ("  # Mine.\n", True), ("\na = 1\n", True)]
)
def test_undo_keeps_the_build_hook_only_if_its_table_was_changed(repo, cli, ending, is_kept):
    cli("init", "--yes")
    repo.write("pyproject.toml", text := repo.read("pyproject.toml").rstrip() + ending)
    assert ("init.by-hand" in cli("init", "--undo", "--yes").stderr) is is_kept
    assert repo.read("pyproject.toml") == (text if is_kept else PYPROJECT)


def test_undo_leaves_another_workspace_alone(repo, home, cli, monkeypatch):
    cli("init", "--yes")
    before = repo.contents()
    monkeypatch.chdir(home.path)
    assert "is still set up" in cli("init", "--undo", "--yes").stderr
    assert repo.contents() == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("plugins: [search]  # c\n", "plugins: [search, skill-overlay]  # c\n"),
        ("plugins: []\n", "plugins: [skill-overlay]\n"),
        ("plugins:\nnav: []\n", "plugins:\n  - search\n  - skill-overlay\nnav: []\n"),
        (
            "plugins:\n- a:\n    b: !ENV C\n# d\n",
            "plugins:\n- a:\n    b: !ENV C\n- skill-overlay\n# d\n",
        ),
        ("plugins:\n    - a  # c", "plugins:\n    - a  # c\n    - skill-overlay\n"),
        ("plugins:\n  a:\nnav: []\n", "plugins:\n  a:\n  skill-overlay: {}\nnav: []\n"),
        ("plugins:\r\n  - a\r\n", "plugins:\r\n  - a\r\n  - skill-overlay\r\n"),
        ("plugins:\n  - skill-overlay: {host: codex}\n", None),
        ("INHERIT: base.yml\n", None),
    ],
)
def test_the_plugin_joins_a_list_of_any_shape(old, new, repo, cli):
    repo.write("mkdocs.yml", old)
    cli("init", "--yes")
    assert repo.read("mkdocs.yml") == (new or old)


def test_our_bare_name_is_never_required(repo, cli, origin):
    origin.clear()
    assert "hatch-skill-overlay @ git+URL" in cli("init", "--yes").stderr
    assert repo.read("pyproject.toml") == PYPROJECT


def test_another_backend_is_left_alone(repo, cli):
    repo.write("pyproject.toml", text := PYPROJECT.replace("hatchling.build", "flit_core.buildapi"))
    assert "init.by-hand" in cli("init", "--yes").stderr
    assert repo.read("pyproject.toml") == text


@pytest.mark.parametrize(
    ("code", "is_offered"),
    [
        ("src/other/__init__.py", False),
        ("main.py", False),
        ("src/my_acme/__init__.py", True),
        ("tests/__init__.py", True),
    ],
)
def test_the_default_backend_stays_if_hatchling_would_drop_code(code, is_offered, repo, cli):
    repo.write("pyproject.toml", '[project]\nname = "My-Acme"\nversion = "1"\n')
    repo.write(code, "")
    cli("init", "--yes")
    assert ("hatchling" in repo.read("pyproject.toml")) is is_offered


def test_a_hook_for_one_target_is_not_widened(repo, cli):
    text = f"{PYPROJECT}[tool.hatch.build.targets.wheel.hooks.skill-overlay]\n"
    repo.write("pyproject.toml", text)
    cli("init", "--yes")
    assert repo.read("pyproject.toml") == text


def test_a_site_of_the_projects_own_is_neither_ignored_nor_given_to_mkdocs(project, cli):
    project.template()
    project.write("site/index.html", "Ours.\n")
    project.commit()
    assert "would empty this folder" in cli("init", "--yes").stderr
    assert "site" not in project.read(".gitignore")
    assert not (project / "mkdocs.yml").exists()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_gitignore_that_git_cannot_read_is_named_and_left(repo, cli, encoding):
    repo.write(".gitignore", "dist/\r\n".encode(encoding))
    assert "git does not read UTF-16" in cli("init", "--yes").stderr
    assert (repo / ".gitignore").read_bytes() == "dist/\r\n".encode(encoding)
    repo.write(".gitignore", "dist/\r\n".encode("utf-8-sig"))
    cli("init", "--yes")
    assert repo.git("check-ignore", "build/skills/qa") == "build/skills/qa\n"


def test_a_missing_extra_is_named(repo, cli, monkeypatch):
    assert "[mkdocs]" not in cli("init", code=1).stderr
    monkeypatch.setattr("hatch_skill_overlay.setup.workspace.find_spec", lambda name: None)
    assert "[mkdocs]" in cli("init", code=1).stderr


def test_a_project_with_only_a_borrowed_skill_gets_no_build_settings(project, cli):
    project.write("vendor/qa/SKILL.md", skill_text())
    project.commit()
    cli("init", "--yes")
    assert set(project.contents()) == {"vendor/qa/SKILL.md", ".gitignore"}


def test_git_sees_overlays_and_edits_but_no_build_output(home, repo, cli):
    cli("init", "--yes")
    names = [".claude/skills/qa/SKILL.local.md", ".skill-overlay/qa/ledger.md"]
    for name in (*names, "build/skills/qa/SKILL.md", "dist/qa.zip", "site/index.html"):
        repo.write(name, "text\n")
    assert repo.git("ls-files", "--others", "--exclude-standard").split() == names


@pytest.mark.parametrize(("rule", "is_said"), [(".skill-overlay/", True), (".claude/", False)])
def test_a_rule_that_hides_the_teams_edits_is_pointed_out(repo, cli, rule, is_said):
    repo.write(".gitignore", f"{rule}\n")
    assert ("init.ignored" in cli("init", "--yes").stderr) == is_said


@needs_symlinks
@needs_modes
def test_linked_settings_in_a_moved_folder_keep_link_and_mode(home, cli, monkeypatch):
    target = home.write("dotfiles/settings.json", json.dumps({"hooks": {"SessionStart": [OTHERS]}}))
    target.chmod(0o600)
    (home / "moved").mkdir()
    (home / "moved/settings.json").symlink_to(target)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "moved"))
    cli("init", "--yes")
    assert (home / "moved/settings.json").is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert json.loads(target.read_text())["hooks"]["SessionStart"][0] == OTHERS
    assert "--hook" in target.read_text()
    assert not (home / ".claude").exists()


@pytest.mark.parametrize("text", ['{\n  "a": 1\n  "b": 2\n}', '{\n\n  "hooks": []\n}'])
def test_broken_settings_are_refused_with_their_line(text, home, cli):
    home.write(SETTINGS, text)
    said = cli("init", "--yes", code=1).stderr
    assert "settings.json:3: error" in said
    assert '"SessionStart"' in said
    assert "--hook" in said
    assert home.read(SETTINGS) == text


def test_settings_that_are_nested_without_end_are_refused(home, repo, cli):
    deep = "[" * 100_000
    home.write(SETTINGS, deep)
    repo.write("mkdocs.yml", f"nav: {deep}")
    assert cli("init", "--yes", code=1).stderr.count("[settings.invalid]") == 2
    assert (home.read(SETTINGS), repo.read("mkdocs.yml")) == (deep, f"nav: {deep}")


def test_read_only_settings_are_left_alone(home, cli):
    home.write(SETTINGS, "{}").chmod(0o444)
    assert "read-only" in cli("init", "--yes").stderr
    assert home.read(SETTINGS) == "{}"


def test_a_hook_that_cannot_run_is_pointed_out(home, cli):
    home.write(SETTINGS, '{"disableAllHooks": true}')
    assert "init.hook-idle" in cli("init", "--yes").stderr


def test_a_program_in_a_cache_is_pointed_out_and_gives_way_to_a_lasting_one(home, cli, monkeypatch):
    for name in ("cache/CACHEDIR.TAG", "tools/env/CACHEDIR.TAG"):
        home.write(name, "")
    for folder, is_cached in (("cache", True), ("cache", True), ("tools", False)):
        program = home.write(f"{folder}/env/bin/skill-overlay", "").as_posix()
        monkeypatch.setattr(agent_hooks, "_own_command", lambda program=program: [program])
        assert ("init.hook-idle" in cli("init", "--yes").stderr) is is_cached
        [command] = commands(home)
        assert shlex.split(command) == [program, "apply", "--hook"]


def test_a_hook_whose_program_is_gone_is_replaced(home, cli):
    gone = {"type": "command", "command": f"{home.path.as_posix()}/skill-overlay apply --hook"}
    home.write(SETTINGS, json.dumps({"hooks": {"SessionStart": [{"hooks": [gone]}]}}))
    cli("init", "--yes")
    [command] = commands(home)
    assert os.path.exists(shlex.split(command)[0])


values = st.recursive(
    st.none() | st.integers() | st.text('a",:{]\\ é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"}', max_size=2), inner),
    max_leaves=6,
)


@given(st.lists(values, max_size=3), values, values, st.sampled_from([None, 2, 4, "\t"]))
def test_a_member_put_into_json_text_comes_out_again(items, other, value, indent):
    text = json.dumps({"other": other, "list": items}, indent=indent)
    longer = agent_hooks._with_member(text, ["list"], value)
    assert json.loads(longer) == {"other": other, "list": [*items, value]}
    assert agent_hooks._without_member(longer, ["list", len(items)]) == text


@pytest.mark.skipif(os.name == "nt", reason="it runs the hook in a POSIX shell")
def test_from_an_empty_home_folder_a_note_survives_an_upgrade(home, project, tmp_path):
    program = tmp_path / "my tools" / "skill-overlay"
    program.parent.mkdir()
    shutil.copy(os.path.join(sysconfig.get_path("scripts"), "skill-overlay"), program)
    lesson = "Reset the staging database before each run."

    def install(body):
        shutil.rmtree(home / ".claude/skills/qa", ignore_errors=True)
        home.write(".claude/skills/qa/SKILL.md", skill_text(body=body))

    def run(command):
        bare = {**os.environ, "PATH": os.defpath, "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(command, shell=True, env=bare, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(f"'{program}' init --yes")
    install("# QA\n\nRun the tests.\n")
    run(f"'{program}' note '{lesson}' --skill qa --as amendment")
    install("# QA, second edition\n\nRun all the tests.\n")
    [command] = commands(home)
    assert shlex.split(command) == [str(program), "apply", "--hook"]
    assert json.loads(run(command))["hookSpecificOutput"]["reloadSkills"] is True
    assert lesson in home.read(".claude/skills/qa/SKILL.md")
    assert "second edition" in home.read(".claude/skills/qa/SKILL.md")
    assert run(command) == ""


@pytest.mark.parametrize(
    ("other", "is_about_skills"),
    [
        ("src/index.ts", False),
        ("main.go", False),
        ("modules/{}.tf", False),
        ("docs/{}.md", False),
        ("README.md", True),
        ("scripts/check.ts", True),
        ("tests/test_skills.py", True),
    ],
)
def test_only_a_repository_about_skills_is_offered_hatch_and_mkdocs(
    cli, project, other, is_about_skills
):
    project.write("package.json", "{}")
    for number in range(20):
        project.write(other.format(number), "")
    project.write("skills/helper/SKILL.md", skill_text("helper"))
    assert "helper" in cli("init", "--yes").stdout
    made = [(project / name).exists() for name in ("pyproject.toml", "mkdocs.yml")]
    assert made == [is_about_skills] * 2


def test_the_ignore_setting_silences_a_warning_of_init(repo, cli):
    repo.write(".gitignore", ".skill-overlay/\n")
    repo.write("skill-overlay.toml", 'ignore = ["init.ignored"]')
    assert "init.ignored" not in cli("init", "--yes").stderr


def test_undo_names_ignore_rules_that_were_changed_and_leaves_them(repo, cli):
    cli("init", "--yes")
    repo.write(".gitignore", text := repo.read(".gitignore").replace("/site/", "/site/\nmine/"))
    assert "init.by-hand" in cli("init", "--undo", "--yes").stderr
    assert repo.read(".gitignore") == text
