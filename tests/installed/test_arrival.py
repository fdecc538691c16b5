"""Nothing is reported as delivered that an agent will not read."""

import json
import shutil

import pytest

from hatch_skill_overlay.context.agents import VARIABLES
from hatch_skill_overlay.disk.cache import relevant_environment
from tests.installed.installers import GUIDE_1, V1, V2, Copy, relink, write_skill
from tests.support import Folder, needs_symlinks, skill_text

GUIDE = "references/guide.md"


@pytest.fixture
def warned(report, cli):
    """The hint of the warning that `status` and `apply` give, which the hook must mention too."""

    def run(diagnostic, words):
        for command in ("apply", "status"):
            [found] = [each for each in report(command)["diagnostics"] if each["id"] == diagnostic]
        assert words in cli("apply", "--hook").stdout
        return found

    return run


class Kit:
    """A checkout in the skills folder, from which each skill is linked, as gstack does it."""

    def __init__(self, home):
        self.skills, self.folder = home / ".claude/skills", Folder(home / ".claude/skills/kit")
        self.folder.write("VERSION", "1.68.3\n")
        self.folder.write("SKILL.md", skill_text("kit"))

    def install(self, name="qa", text=V1, prefix="", put=relink):
        write_skill(self.folder / name, text.replace("name: qa", f"name: {prefix}{name}"), GUIDE_1)
        for each in ("SKILL.md", "references"):
            put(self.skills / f"{prefix}{name}" / each, self.folder / name / each)
        return Folder(self.skills / f"{prefix}{name}")


def copy(path, source):
    path.parent.mkdir(exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


def test_every_variable_that_moves_a_folder_outdates_the_cache(monkeypatch):
    for name in VARIABLES:
        monkeypatch.setenv(name, "x")
    assert dict(relevant_environment()).keys() >= VARIABLES


def test_an_overlay_that_reaches_no_skill(qa, home, project, warned, cli):
    project.template("built")
    project.overlay("For the project's own.\n", "built")
    assert "orphan" not in cli("status").stderr
    home.write(".skill-overlay/overlays/qaa/SKILL.local.md", "Mine.\n")
    assert "'qa'" in warned("overlay.orphan", "did you mean qa?")["hint"]
    home.write(".skill-overlay/skill-overlay.toml", 'ignore = ["overlay.orphan"]\n')
    assert cli("apply", "--hook").stdout == ""


def test_your_overlay_for_another_workspaces_skill_is_no_orphan(home, project, cli, monkeypatch):
    Copy(project).install()
    home.overlay("Mine.\n")
    cli("apply")
    monkeypatch.chdir(home.path)
    assert "orphan" not in cli("status").stderr


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({".claude/skills/qa/skill.md": V1}, "not named exactly"),
        ({".claude/skills/group/qa/SKILL.md": V1}, "nested too deep"),
        ({".codex/skills/qa/SKILL.md": V1.replace("description", "about")}, "no description"),
        (
            {
                ".claude/skills/qa/SKILL.md": V1,
                ".claude/settings.json": '{"skillOverrides": {"qa": "off"}}',
            },
            "off",
        ),
        (
            {
                ".gemini/skills/qa/SKILL.md": V1,
                ".gemini/settings.json": '{"skills": {"disabled": ["qa"]}}',
            },
            "off",
        ),
        (
            {
                ".config/opencode/skill/qa/SKILL.md": V1,
                ".config/opencode/opencode.json": '{"permission": {"skill": {"q*": "deny"}}}',
            },
            "off",
        ),
    ],
)
def test_a_skill_that_its_agent_does_not_load(files, reason, home, warned, cli):
    for name, text in files.items():
        home.write(name, text)
    if (home / ".claude/skills/qa/SKILL.md").exists() and reason == "not named exactly":
        pytest.skip("this file system does not tell the two names apart")
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", "Mine.\n")
    assert reason in warned("installed.not-loaded", "does not load qa")["message"]
    said = cli("apply").stdout
    assert (": unread" in said, "UNREAD" in said, "APPLIED" in said) == (True, True, False)


def test_only_agents_that_you_have_are_asked(home, report):
    Copy(home).install(V1.replace("name: qa\n", ""))
    home.overlay("Mine.\n")
    assert report("apply")["diagnostics"] == []
    home.write(".config/opencode/opencode.json", "{}")
    result = report("status", "qa")
    assert [(a["host"], a["loads"], a["layers"]) for a in result["skills"][0]["agents"]] == [
        ("claude", True, {"personal": "file"}),
        ("opencode", False, {"personal": "none"}),
    ]


def test_text_past_what_compaction_keeps(qa, home, edit, warned, cli):
    qa.install(V1 + "\nA long step that says little.\n" * 800 + "\nThe end.\n")
    home.overlay("Never push.\n")
    anchor = warned("text.past-cut", "compaction in qa")["hint"].partition(": ")[2]
    home.overlay(f"{anchor}\nNever push.\n")
    edit("3000", "8080")
    assert "past-cut" not in cli("apply").stderr
    edit("The end", "The finish")
    found = warned("text.past-cut", "compaction in qa")
    assert "finish" in qa.read().splitlines()[found["line"] - 1]


@pytest.mark.parametrize("is_edit", [False, True])
def test_a_file_that_your_text_names_and_that_is_gone(is_edit, qa, home, edit, warned, cli):
    text = "See `notes.md`, and the repository's `scripts/test.sh` and README.md."
    qa.write("Notes.\n", "notes.md")
    edit("List every bug", text) if is_edit else home.overlay(text)
    assert "missing-file" not in cli("apply").stderr
    (qa.folder / "notes.md").unlink()
    assert "notes.md" in warned("text.missing-file", "missing file in qa")["message"]


@pytest.mark.parametrize(
    ("path", "is_meant"),
    [
        ("./notes.md", True),
        ("${CLAUDE_SKILL_DIR}/notes.md", True),
        ("~/.claude/skills/qa/notes.md", True),
        ("docs/notes.md", False),
        ("my-notes.md", False),
        ("notes.md.bak", False),
    ],
)
def test_which_paths_mean_the_skills_gone_file(path, is_meant, qa, home, cli, report):
    qa.write("Notes.\n", "notes.md")
    home.overlay(f"## Mine\n\nRead {path}.\n")
    cli("apply")
    (qa.folder / "notes.md").unlink()
    found = [(each["id"], each["line"]) for each in report("apply")["diagnostics"]]
    assert found == [("text.missing-file", 3)] * is_meant


def test_an_overlay_outside_the_file_is_not_warned_of_arguments(qa, project, cli):
    project.overlay("<!-- replce: Setup -->\nPass $1 to npm.\n")
    said = cli("apply").stderr
    assert ("overlay.directive" in said, "overlay.argument" in said) == (True, False)


def test_an_edit_is_warned_of_what_it_brings_and_not_of_the_authors_own(qa, edit, cli):
    qa.install(V1 + "Pass $1 to npm.\n")
    edit("to npm.", "to pnpm.")
    edit("twice", "for \\$5")
    assert "warning" not in cli("status").stderr
    edit("3000", "$2 or !`date`")
    assert all(each in cli("status").stderr for each in ("overlay.argument", "text.command"))


@pytest.mark.parametrize("put", [pytest.param(relink, marks=needs_symlinks), copy])
def test_a_prefixed_skill_goes_by_its_bare_name_and_names_its_edited_file(put, home, edit, report):
    text = V1 + f'Read ~/.claude/skills/kit/qa/{GUIDE}, or `cat "$KIT/qa/{GUIDE}"`.\n'
    live = Kit(home).install(text=text, prefix="kit-", put=put)
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", "Mine.\n")
    made = edit("forms", "herons", "--file", GUIDE)
    [skill] = report("apply")["skills"]
    assert (skill["name"], skill["version"], skill["state"]) == ("kit-qa", "1.68.3", "current")
    ours = f".claude/skills/kit-qa/{GUIDE}"
    assert f'Read ~/{ours}, or `cat "$HOME/{ours}"`.' in live.read("SKILL.md")
    assert "Mine." in live.read("SKILL.md")
    report("revert", "qa", made)
    assert ours not in live.read("SKILL.md")


@needs_symlinks
def test_another_skill_that_names_the_checkouts_copy(home, edit, warned, cli):
    kit, old = Kit(home), f"~/.claude/skills/kit/qa/{GUIDE}"
    kit.install()
    kit.install("ship", V1 + f"Read {old}.\n")
    edit("forms", "herons", "--file", GUIDE)
    assert "ship" in warned("edit.bypassed", "without your changes in qa")["path"]
    edit(old, old.replace("kit/", ""), name="ship")
    assert "bypassed" not in cli("status").stderr


@needs_symlinks
def test_two_live_copies_after_a_rename(home, edit, warned, cli):
    kit = Kit(home)
    kit.install()
    edit("3000", "8080")
    renamed = kit.install(prefix="my-")
    assert "claude/qa my-qa" in warned("installed.twice", "two copies are installed of qa")["hint"]
    cli("move", "qa", "my-qa")
    assert "8080" in renamed.read("SKILL.md")


@needs_symlinks
def test_a_checkout_that_an_agent_looks_into_takes_neither_name_nor_text(home, cli):
    kit = Kit(home)
    kit.install()
    home.write(".config/opencode/opencode.json", "{}")
    home.write(".skill-overlay/overlays/qa/SKILL.local.md", "Mine.\n")
    before = kit.folder.contents()
    assert "OpenCode loads only one" in cli("apply", "qa").stderr
    cli("apply")
    assert kit.folder.contents() == before


@needs_symlinks
def test_a_linked_group_is_not_written_through(home, cli):
    write_skill(home / "checkout/qa", V1, GUIDE_1)
    relink(home / ".codex/skills/kit", home / "checkout")
    home.overlay("Mine.\n")
    assert "installed.checkout" in cli("apply", code=1).stderr
    assert home.read("checkout/qa/SKILL.md") == V1


@pytest.mark.parametrize("where", ["home", "project", "elsewhere"])
def test_a_skill_that_was_named_by_its_path_is_healed_from_then_on(
    where, home, project, tmp_path, edit, cli
):
    folder = {"home": home, "project": project}.get(where) or Folder(tmp_path / where)
    path = folder.write("odd/place/qa/SKILL.md", V1)
    edit("3000", "8080", name=path.parent)
    path.write_text(V2)
    cli("apply")
    assert "8080" in path.read_text()
    assert (project / ".skill-overlay").exists() is (where == "project")


def test_a_setting_adds_a_folder_and_a_repositorys_stays_inside_it(home, project, report):
    for folder, name in ((home, "own/a"), (project, "tools/b"), (home, "private/c")):
        folder.write(f"{name}/SKILL.md", skill_text(name[-1]))
    home.write(".skill-overlay/skill-overlay.toml", 'skill-folders = ["~/own"]\n')
    project.write("skill-overlay.toml", 'skill-folders = ["tools", "~/private"]\n')
    result = report("status")
    assert [s["qualified_name"] for s in result["skills"]] == [
        "personal/own/a",
        "workspace/tools/b",
    ]
    assert [each["id"] for each in result["diagnostics"]] == ["source.link"]


def test_the_lock_of_npx_skills_in_its_other_place_and_by_raw_name(home, report, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    home.write(".agents/skills/my-qa/SKILL.md", skill_text("My QA"))
    lock = {"skills": {"My QA": {"skillFolderHash": "abc"}}}
    home.write("state/skills/.skill-lock.json", json.dumps(lock))
    assert report("status")["skills"][0]["version"] == "abc"


def test_plugins_in_a_moved_cache_with_the_paths_that_they_declare(home, report, monkeypatch):
    plugins = Folder(home / "moved")
    monkeypatch.setenv("CLAUDE_CODE_PLUGIN_CACHE_DIR", str(plugins.path))
    for name in ("a/1/skills/one", "a/1/more/two", "a/1/skills/eng/no", "b/1/skills/three", "c/1"):
        plugins.write(f"cache/m/{name}/SKILL.md", skill_text(name.rpartition("/")[2]))
    plugins.write("cache/m/b/1/skills/unlisted/SKILL.md", skill_text("unlisted"))
    plugins.write("cache/m/a/1/.claude-plugin/plugin.json", '{"skills": ["./more", "../../b/1"]}')
    listed = {f"{name}@m": [{"installPath": f"m/{name}/1"}] for name in "abc"}
    declared = {"relativeSource": "./", "strict": False, "skills": ["./skills/three"]}
    listed["b@m"][0]["entryDeclarations"] = declared
    plugins.write("installed_plugins.json", json.dumps({"plugins": listed}))
    assert [s["name"] for s in report("status")["skills"]] == ["a:one", "a:two", "b:three", "c:c"]


@pytest.mark.parametrize(
    "text",
    [
        "```python\nhandlers[name](event)\n```",
        "Follow [the guide](CONTRIBUTING.md) if there is one.",
        "Write the report to `references/report.md`.",
        "Save state in ~/.claude/skills/qa/state.json.",
        "Use and/or, N/A and src/lib.",
    ],
)
def test_what_need_not_be_there_is_no_missing_file(text, qa, home, report):
    home.overlay(text)
    assert report("apply")["diagnostics"] == []


@needs_symlinks
def test_a_skill_that_reads_another_from_the_checkout(home, edit, warned):
    kit = Kit(home)
    kit.install()
    kit.install("ship", V1 + "Read ~/.claude/skills/kit/qa/SKILL.md.\n")
    edit("3000", "8080")
    assert warned("edit.bypassed", "without your changes in qa")["path"].endswith("SKILL.md")


@pytest.mark.parametrize("file", ["SKILL.md", GUIDE])
def test_empty_lines_anywhere_are_no_change_by_hand(file, qa, home, edit, report):
    edit("forms", "herons", "--file", GUIDE)
    home.overlay("## Tone\nBe brief.\n")
    report("apply")
    spaced = qa.read(file).replace("Tone\n", "Tone\n\n").replace("herons.\n", "herons.\n\n")
    qa.write(spaced, file)
    assert (report("apply")["skills"][0]["state"], qa.read(file)) == ("current", spaced)
    home.overlay("## Tone\nBe kind.\n")
    edit("links", "otters", "--file", GUIDE)
    assert ("Be kind." in qa.read(), "otters" in qa.read(GUIDE)) == (True, True)


def test_a_plugin_of_another_project_is_not_loaded_here(home, report):
    home.write("cache/skills/qa/SKILL.md", V1)
    entry = {"installPath": str(home / "cache"), "projectPath": str(home / "other")}
    home.write(".claude/plugins/installed_plugins.json", json.dumps({"plugins": {"k@m": [entry]}}))
    assert not report("status")["skills"][0]["agents"][0]["loads"]
