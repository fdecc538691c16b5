"""What a source offers an agent, what is left out, and what `install` and `update` say of it."""

import json
import os
import shutil

import pytest

from hatch_skill_overlay.context import skill_files
from tests.support import QA, Folder, needs_symlinks, skill_text

needs_any_name = pytest.mark.skipif(os.name == "nt", reason="Windows cannot write these names")
INTERNAL = "---\nname: release\ndescription: Publishes.\nmetadata:\n  internal: true\n---\n\nTag.\n"


@pytest.fixture(params=["folder", "project", "archive"])
def kit(request, tmp_path):
    """Write files, and return a source of each kind that is read in a way of its own."""

    def write(files):
        folder = Folder(tmp_path / "kit")
        for name, text in files.items():
            folder.write(name, text)
        if request.param == "project":
            folder.write("pyproject.toml", '[project]\nname = "kit"\nversion = "1"\n')
        if request.param == "archive":
            return shutil.make_archive(folder.path, "zip", tmp_path, "kit")
        return folder.path

    return write


@pytest.fixture
def said(cli):
    """Run a command, and return its messages with this id as one text."""

    def run(kind, *arguments, code=0):
        lines = cli(*arguments, code=code).stderr.splitlines()
        return "\n".join(line.rpartition(" [")[0] for line in lines if line.endswith(f"[{kind}]"))

    return run


def builds(*folders, release=1):
    return {f"{f}/skills/qa/SKILL.md": skill_text(body=f"For {f}, {release}.\n") for f in folders}


@pytest.mark.parametrize("plugin", [(), ("plugin",)])
@pytest.mark.parametrize("names", [(), ("qa",)])
def test_each_agent_gets_its_own_build_and_keeps_it(actions, kit, home, plugin, names):
    folders = (".claude", ".agents", ".cursor", *plugin)
    hosts = ("--host=claude", "--host=codex", "--host=cursor", "--host=roo")
    actions("install", kit(builds(*folders)), *names, *hosts)
    kit(builds(*folders, release=2))
    actions("update")
    shutil.rmtree(home / ".agents")
    actions("install")
    for folder in (".claude", ".agents", ".cursor"):
        assert f"For {folder}, 2." in home.read(f"{folder}/skills/qa/SKILL.md")
    assert f"For {folders[-1 if plugin else 1]}, 2." in home.read(".roo/skills/qa/SKILL.md")


def test_a_shared_folder_gets_the_build_for_that_folder(actions, kit, project):
    actions("install", kit(builds(".agents", ".cursor")), "--host=cursor", "--scope=workspace")
    assert "For .agents" in project.read(".agents/skills/qa/SKILL.md")


def test_builds_may_lie_in_folders_named_for_their_agents(actions, kit, home):
    actions("install", kit(builds("for/claude", "for/codex")), "--host=codex")
    assert "For for/codex" in home.read(".agents/skills/qa/SKILL.md")


def test_builds_for_other_agents_only_are_not_chosen_among(ids, kit):
    assert "name.duplicate" in ids("install", kit(builds(".cursor", ".gemini")))


def test_one_stale_copy_does_not_outrank_the_skill(said, kit, home):
    source = kit(builds(".", ".claude"))
    assert ".claude/skills/qa" in said("source.left-out", "install", source)
    assert "For ., 1." in home.read(".claude/skills/qa/SKILL.md")


def test_an_internal_skill_comes_only_by_name(said, actions, kit, home):
    source = kit({"skills/release/SKILL.md": INTERNAL})
    assert "release" in said("source.left-out", "install", source, code=1)
    kit({"skills/qa/SKILL.md": skill_text()})
    assert actions("install", source) == {"qa": "installed"}
    assert actions("install", source, "release") == {"release": "installed"}
    assert not said("install.dropped", "install", source)
    assert actions("update") == {"qa": "unchanged", "release": "unchanged"}


def test_the_folder_of_an_internal_skill_names_it(actions, source):
    path = source.write("release/SKILL.md", INTERNAL).parent
    assert actions("install", path) == {"release": "installed"}


@pytest.mark.parametrize("names", [(), ("qa",)])
def test_what_is_left_out_is_named_when_nothing_else_is_there(said, kit, names):
    plugins = [{"name": "far", "source": {"source": "github", "repo": "a/b"}}]
    files = {
        ".claude-plugin/marketplace.json": json.dumps({"plugins": plugins}),
        "commands/go.md": "Go.\n",
        "tests/fixtures/qa/SKILL.md": skill_text(),
    }
    text = said("source.left-out", "install", kit(files), *names, code=1)
    assert all(name in text for name in ("far", "commands", "tests/fixtures/qa"))


@pytest.mark.parametrize(
    "words", ["`../login/SKILL.md`", "[it](../login/a.md)", "kit:login", "the `login` skill"]
)
def test_a_sibling_that_a_skill_needs_is_named(said, kit, words):
    files = {
        "skills/qa/SKILL.md": skill_text(body=f"First see {words}. Then ship it.\n"),
        "skills/login/SKILL.md": skill_text("login"),
        "skills/ship/SKILL.md": skill_text("ship"),
    }
    source = kit(files)
    warning = said("install.sibling", "install", source, "qa", "--dry-run")
    assert warning == "warning: qa may need these skills, which are not installed: login"
    assert not said("install.sibling", "install", source, "--dry-run")
    said("", "install", source, "login")
    assert not said("install.sibling", "install", source, "qa")


def test_a_submodule_is_named_when_nothing_else_is_there(said, repository):
    shutil.rmtree(repository / "skills")
    repository.write(".gitmodules", '[submodule "far"]\n\tpath = skills/far\n')
    repository.commit()
    assert "skills/far" in said("git.left-out", "install", repository.url, code=1)


def test_a_sibling_of_a_skills_own_folder_is_named(said, source):
    path = source.write("qa/SKILL.md", skill_text(body="Read `../login/SKILL.md`.\n")).parent
    assert "login" in said("install.sibling", "install", path)


def test_a_new_skill_is_named_until_an_update_has_named_it(said, report, kit):
    source = kit({f"skills/{name}/SKILL.md": skill_text(name) for name in ("qa", "ship")})
    said("", "install", source, "qa")
    kit({"skills/triage/SKILL.md": skill_text("triage"), "skills/release/SKILL.md": INTERNAL})
    assert report("update", "--check")["skills"][0]["new_skills"] == ["triage"]
    for flags in (["--check"], ["--dry-run"], []):
        assert said("update.available", "update", *flags).endswith(": triage")
    assert not said("update.available", "update")


def test_a_new_skill_is_named_when_the_installed_one_is_gone(said, repository):
    said("", "install", repository.url, "qa")
    shutil.rmtree(repository / "skills/qa")
    repository.release("triage", "Sort.\n")
    assert said("update.available", "update").endswith(": triage")


@pytest.mark.parametrize(
    ("own", "others", "newest"),
    [
        ("v1.9", ["v1.10", "v1.2", "v2.0-rc1", "cli-v3.0"], "v1.10"),
        ("kit@2.0.0-beta.1", ["kit@2.0.0", "other@3.0.0"], "kit@2.0.0"),
        ("v2", ["v1.5", "nightly"], None),
    ],
)
def test_a_newer_release_is_named(said, repository, own, others, newest):
    for tag in (own, *others):
        repository.git("tag", tag)
    said("", "install", repository.url)
    said("", "update", "--to", own)
    for flags in (["--check"], []):
        expected = (
            newest and f"note: {repository.url} has a newer release, {newest}, than your {own}"
        )
        assert said("update.available", "update", *flags) == (expected or "")


@pytest.mark.parametrize(
    "change",
    [
        lambda upstream, live: None,
        lambda upstream, live: upstream.release(body=f"{QA}\nMore.\n"),
        lambda upstream, live: upstream.release(body=QA.replace("npm", "yarn")),
        lambda upstream, live: upstream.release(body="<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n"),
        lambda upstream, live: shutil.rmtree(live.path),
        lambda upstream, live: (live / "guide.md").unlink(),
        lambda upstream, live: (shutil.rmtree(upstream / "skills/qa"), upstream.commit()),
    ],
    ids=["same", "newer", "held", "broken", "deleted", "incomplete", "dropped"],
)
def test_check_agrees_with_update(cli, edit, repository, live, home, change):
    cli("install", repository.url)
    edit("npm", "pnpm")
    change(repository, live)
    lock = home.read(".skill-overlay/skill-overlay.lock")
    checked = cli("update", "--check", "--json", code=None)
    assert home.read(".skill-overlay/skill-overlay.lock") == lock
    updated = cli("update", "--json", code=None)
    foreseen, done = (
        [s["action"] for s in json.loads(r.stdout)["skills"]] for r in (checked, updated)
    )
    written = ("installed", "upgraded", "repaired")
    assert foreseen == ["outdated" if each in written else each for each in done]
    assert checked.exit_code == (updated.exit_code or "outdated" in foreseen)


@pytest.mark.parametrize(
    ("host", "text", "name"),
    [
        ("codex", "${CLAUDE_SKILL_DIR}/go.sh", "$CLAUDE_SKILL_DIR"),
        ("gemini", "Test $ARGUMENTS.", "$ARGUMENTS"),
        ("claude", "${CLAUDE_PLUGIN_ROOT}/go.sh", "$CLAUDE_PLUGIN_ROOT"),
        ("claude", "${CLAUDE_SKILL_DIR}/go.sh", None),
        ("codex", "${CLAUDE_PROJECT_DIR:-.}/go.sh $CLAUDE_API_KEY", None),
    ],
)
def test_a_variable_that_the_agent_does_not_fill_in_is_named(said, source, host, text, name):
    source.write("qa/SKILL.md", skill_text(body=text))
    message = said("host.variable", "install", source.path, "--host", host)
    assert name in message if name else not message
    assert not said("host.variable", "update")


def test_a_build_for_another_agent_names_the_line_of_a_variable(report, project):
    project.template(body="# QA\n\n{# Gone. #}\nRun ${CLAUDE_SKILL_DIR}/go.sh.\n")
    assert not report("build")["diagnostics"]
    [found] = report("build", "--host=codex")["diagnostics"]
    assert (found["id"], found["line"]) == ("host.variable", 9)


@needs_any_name
@pytest.mark.parametrize("name", ["aux.md", "what?.md", "end./a.md"])
def test_a_name_that_windows_refuses_is_named(said, source, project, live, name):
    source.write(f"qa/{name}", "Text.\n")
    assert name in said("install.unsafe", "install", source.path)
    assert not (live / name).exists()
    project.template()
    project.write(f"skills/qa/{name}", "Text.\n")
    assert name in said("file.unloadable", "build")


@needs_any_name
def test_an_earlier_install_with_such_a_name_can_be_removed(cli, source, live):
    cli("install", source.path)
    receipt = ".skill-overlay-install.json"
    live.write(receipt, live.read(receipt).replace("guide.md", "aux.md"))
    (live / "guide.md").rename(live / "aux.md")
    cli("uninstall", "qa")
    assert not (live / "aux.md").exists()


@pytest.mark.parametrize(("limit", "value"), [("SOURCE_FILES", 3), ("SOURCE_BYTES", 1500)])
def test_the_limits_hold_for_all_skills_together(ids, actions, kit, monkeypatch, limit, value):
    monkeypatch.setattr(skill_files, limit, value)
    files = {f"skills/{name}/SKILL.md": skill_text(name) for name in "ab"}
    source = kit(files | {f"skills/{name}/data.txt": "x" * 1000 for name in "ab"})
    assert ids("install", source) == ["file.too-large"]
    assert actions("install", source, "a") == {"a": "installed"}


@pytest.mark.parametrize(("limit", "value"), [("SOURCE_SECONDS", -1), ("SOURCE_BYTES", 1500)])
def test_a_strangers_templates_are_limited_together(ids, cli, project, monkeypatch, limit, value):
    monkeypatch.setattr(skill_files, limit, value)
    project.template()
    for name in "ab":
        project.write(f"skills/qa/{name}.txt.tmpl", "{{ 'x' * 1000 }}")
    assert ids("install", project.path) == ["file.too-large"]
    cli("build")


@needs_symlinks
def test_links_cannot_multiply_a_skills_files(ids, source):
    source.write("qa/d0/file", "x")
    for number in range(1, 30):
        (source / f"qa/d{number}").mkdir()
        for name in "ab":
            (source / f"qa/d{number}/{name}").symlink_to(f"../d{number - 1}")
    assert ids("install", source.path) == ["file.too-large"]
