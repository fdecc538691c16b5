import json

import pytest

from tests.support import needs_symlinks, skill_text


def found(cli, *arguments, code):
    report = json.loads(cli("check", "--json", *arguments, code=code).stdout)
    return [(each["id"], each["line"]) for each in report["diagnostics"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ("frontmatter.missing", 1)),
        ("\n" + skill_text(), ("frontmatter.not-first", 1)),
        ("<!-- generated -->\n" + skill_text(), ("frontmatter.not-first", 1)),
        ("---\nname: qa\n", ("frontmatter.unclosed", 1)),
        ("---\n- a\n---\n", ("frontmatter.invalid", 2)),
        ("---\n!!set {a}\n---\n", ("frontmatter.invalid", 2)),
        ('---\nname: "\\UFFFFFFFF"\n---\n', ("frontmatter.invalid", 2)),
        ('---\nname: qa\ndescription: "a" b\n---\n', ("frontmatter.invalid", 3)),
        ("---\nname: qa\ndescription: a\nmore words\n---\n", ("frontmatter.invalid", 4)),
        ("---\nname: qa\ndescription: [a]\n---\n", ("description.invalid", 3)),
        ("---\nname: qa\ndescription: a <<USER_OVERLAY>>\n---\n", ("placeholder.frontmatter", 3)),
        (skill_text(body="<<USER_OVERLAY>>\n"), ("placeholder.leftover", 6)),
        (skill_text(body="<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n"), ("skill.conflict", 6)),
        (skill_text().encode() + b"\x97", ("file.encoding", 9)),
    ],
)
def test_what_an_agent_drops_or_misreads_is_an_error(cli, project, text, expected):
    project.write("qa/SKILL.md", text)
    assert found(cli, "qa", code=1) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (skill_text("other"), ("advice.name-mismatch", 2)),
        (skill_text(body="a\n" * 500), ("advice.long", None)),
        (skill_text(body="Run {{ test }}.\n"), ("advice.unrendered", 6)),
        (skill_text(body="```\n<<<<<<< a\n>>>>>>> b\n```\n"), ("advice.conflict-in-code", 7)),
        ("---\nname: qa\ndescription: d\nallowed_tools: Read\n---\n", ("advice.misspelt-key", 4)),
    ],
)
def test_advice_fails_only_under_strict(cli, project, text, expected):
    project.write("qa/SKILL.md", text)
    assert found(cli, "qa/SKILL.md", code=0) == [expected]
    cli("check", "--strict", "qa", code=1)


def test_keys_that_real_agents_use_are_accepted(cli, project):
    keys = "argument-hint: [file]\nallowed-tools: Bash(git add *) Read\nversion: 1.0\nhooks: {}\n"
    project.write("qa/SKILL.md", f"---\nname: qa\ndescription: d\n{keys}---\n")
    assert found(cli, "--strict", code=0) == []


def test_the_finding_shows_the_quoted_form(cli, project):
    project.write("qa/SKILL.md", "---\nname: qa\ndescription: Setup: hooks\n---\n")
    assert 'description: "Setup: hooks"' in cli("check").stdout


@pytest.mark.parametrize(("folder", "name"), [("b/other", "qa"), ("b/qa", "other")])
def test_two_skills_of_one_name_are_an_error(cli, project, folder, name):
    project.write("skills/a/qa/SKILL.md", skill_text())
    project.write(f"skills/{folder}/SKILL.md", skill_text(name))
    assert ("name.duplicate", 2) in found(cli, "--host=copilot", code=1)
    # Claude Code lists skills by their folders.
    assert ("name.duplicate", 2) in found(cli, code=int(folder == "b/qa"))


def test_a_plain_skill_of_a_project_may_hold_the_placeholder(cli, project):
    project.write("skills/qa/SKILL.md", skill_text(body="<<USER_OVERLAY>>\n"))
    assert found(cli, code=0) == []


def test_committed_output_is_checked_for_conflicts(cli, project):
    project.template()
    project.write("skills/qa/SKILL.md", skill_text(body="<<<<<<< HEAD\n"))
    assert found(cli, code=1) == [("skill.conflict", 6)]


def test_an_overlay_is_checked_alone_and_against_its_skill(cli, project, home):
    project.template()
    overlay = project.overlay("<!-- before: Nope -->\n## A\n")
    assert found(cli, overlay, code=0) == [("overlay.anchor-missing", 1)]
    assert found(cli, home.overlay("a\n>>>>>>> x\n", "solo"), code=1) == [("skill.conflict", 2)]


def test_a_misspelt_overlay_folder_is_noticed(cli, project):
    project.template("investigate")
    project.overlay("ours", "investigat")
    assert found(cli, code=0) == [("overlay.unused", None)]


def test_a_path_that_is_missing_or_holds_no_skill_is_an_error(cli, project):
    (project / "empty").mkdir()
    assert found(cli, "nope", "empty", code=1) == [
        ("file.inaccessible", None),
        ("source.empty", None),
    ]


@needs_symlinks
def test_installed_skills_may_be_links_to_a_checkout(cli, home, tmp_path):
    (home / ".claude/skills/qa").mkdir(parents=True)
    (home / ".claude/skills/qa/SKILL.md").symlink_to(home.write("src/qa/SKILL.md", skill_text()))
    home.overlay("mine")
    cli("apply")
    assert found(cli, home / ".claude/skills", code=0) == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Fix issue #12 first", [("advice.cut-description", 3)]),
        ('"Fix issue #12 first"', []),
        ("Write C# code # a comment", []),
    ],
)
def test_a_description_that_yaml_cuts_short_gets_a_warning(cli, project, value, expected):
    project.write("skills/qa/SKILL.md", f"---\nname: qa\ndescription: {value}\n---\n")
    assert found(cli, code=0) == expected


@pytest.mark.parametrize("paths", [[], [".claude/skills", ".agents/skills"]])
def test_each_agents_folder_is_checked_as_a_set_of_its_own(cli, project, paths):
    for folder in (".claude/skills", ".agents/skills"):
        project.write(f"{folder}/team/qa/SKILL.md", skill_text())
    assert found(cli, "--host=copilot", *paths, code=0) == []
    project.write(".agents/skills/copy/SKILL.md", skill_text())
    assert ("name.duplicate", 2) in found(cli, "--host=copilot", *paths, code=1)


def test_a_skill_outside_the_source_is_checked_without_the_projects_tree(cli, project):
    project.write("skill-overlay.toml", "layout = 'source'\nsource = 'skills'")
    project.template()
    project.write("skills/shared.md.tmpl", "{{ nope }}")
    project.write("vendor/ship/SKILL.md", skill_text("ship"))
    assert found(cli, "vendor/ship", code=0) == []
