"""Overlays that change keys, cut sections and bring files, on installed skills."""

import os
import shutil
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hatch_skill_overlay.document.comments import PERSONAL_MARK
from tests.installed.installers import COPYING, GUIDE_1, LINKING, V1, V2, Copy, Gstack, shape
from tests.support import Folder, needs_modes, needs_symlinks, skill_text

SAFE = ".skill-overlay/overlays"
WHOLE = """\
---
set:
  model: opus
add:
  description: Also smoke tests.
---

<!-- remove: Setup -->

<!-- replace: Report -->
## Report

One line per bug.
"""


def ids(result):
    return [each["id"] for each in result["diagnostics"]]


def test_all_of_it_outlasts_each_installers_upgrade_and_leaves_again(installer, cli, report):
    qa = installer.install()
    qa.write(WHOLE, "SKILL.local.md")
    qa.write("Steps.\n", "SKILL.local/references/runbook.md")
    qa.write("run\n", "SKILL.local/bin/go.sh").chmod(0o755)
    checkout = shape(qa.checkout) if qa.checkout.exists() else None
    cli("apply")
    assert checkout is None or shape(qa.checkout) == checkout
    qa.upgrade()
    cli("apply")
    text = qa.read()
    assert all(each in text for each in ("model: opus", "smoke tests.", "per bug", "Screenshots"))
    assert not any(each in text for each in ("npm", "List every bug"))
    assert qa.read("references/runbook.md") == qa.read("SKILL.local/references/runbook.md")
    assert os.name == "nt" or os.access(qa.folder / "bin/go.sh", os.X_OK)
    assert report("apply")["skills"][0]["state"] == "current"
    (qa.folder / "SKILL.local/bin/go.sh").unlink()
    cli("apply")
    assert not (qa.folder / "bin").exists()


@pytest.mark.parametrize("kind", [Copy, pytest.param(Gstack, marks=needs_symlinks)])
def test_a_file_of_yours_never_replaces_upstreams(kind, home, report):
    qa = kind(home).install()
    for name in ("references/guide.md", "references/new.md", "references/guide.md2/x", "skill.md"):
        home.write(f"{SAFE}/qa/SKILL.local/{name}", "Mine.\n")
    assert ids(report("apply")) == ["overlay.file-clash"] * 2
    assert (qa.read("references/guide.md"), qa.read("references/new.md")) == (GUIDE_1, "Mine.\n")
    qa.install()
    Folder(qa.checkout if kind is Gstack else qa.folder).write("references/new.md", "Theirs.\n")
    assert ids(report("apply")) == ["overlay.file-clash"] * 3
    shutil.rmtree(home / SAFE)
    report("apply")
    assert (qa.read("references/new.md"), qa.read()) == ("Theirs.\n", V1)


def test_a_change_to_your_files_live_copy_is_not_lost(qa, home, report):
    home.write(f"{SAFE}/qa/SKILL.local/notes.md", "One.\n")
    report("apply")
    assert ids(
        report("edit", "qa", "--file=notes.md", "--why=w", "--old=One", "--new=2", code=1)
    ) == ["edit.refused"]
    qa.write("By hand.\n", "notes.md")
    assert ids(report("apply")) == []
    assert qa.read("notes.md") == home.read(f"{SAFE}/qa/SKILL.local/notes.md") == "By hand.\n"


def test_one_overlay_for_all_skills_touches_only_those_it_changes(qa, home, report, cli):
    home.write(".claude/skills/ship/SKILL.md", text := skill_text("ship"))
    home.write(f"{SAFE}/_all/SKILL.local.md", "<!-- remove: Setup -->\n")
    result = report("apply")
    assert ([skill["name"] for skill in result["skills"]], ids(result)) == (["qa"], [])
    assert ("npm" in qa.read(), home.read(".claude/skills/ship/SKILL.md")) == (False, text)
    home.write(f"{SAFE}/_all/SKILL.local.md", "<!-- remove: Settup -->\n")
    assert ids(report("apply")) == ["overlay.anchor-missing"]
    assert qa.read() == V1
    assert "lost anchors in _all" in cli("apply", "--hook").stdout


@pytest.mark.parametrize(
    ("patterns", "wanted"),
    [("[q*]", ["qa"]), ('["kit:*", ship]', ["ship"]), ('["!qa"]', ["ship"]), ("[none]", [])],
)
def test_its_skills_narrow_it(patterns, wanted, qa, home, report):
    home.write(".claude/skills/ship/SKILL.md", skill_text("ship"))
    home.write(f"{SAFE}/_all/SKILL.local.md", f"---\nskills: {patterns}\n---\nBe brief.\n")
    result = report("apply")
    assert [skill["name"] for skill in result["skills"]] == wanted
    assert ids(result) == ["overlay.orphan"] * (not wanted)


@pytest.mark.parametrize("scope", ["home", "project"])
def test_a_change_in_a_section_that_you_cut_is_said_once(scope, request, qa, report, cli):
    request.getfixturevalue(scope).overlay("<!-- remove: Setup -->\n")
    report("apply")
    qa.upgrade()
    assert ids(report("apply")) == []
    qa.upgrade(V2.replace("with npm", "with bun"))
    assert ids(report("status")) == ids(report("apply")) == ["overlay.section-changed"]
    assert ids(report("apply")) == []
    assert "+Install the dependencies with bun." in cli("diff", "qa", "--upstream").stdout


@pytest.mark.parametrize(
    "header",
    ["add:\n  allowed-tools: Bash", "set:\n  hooks: {Stop: [x]}", "set:\n  disallowed-tools:"],
)
def test_a_wider_grant_is_named_when_it_is_first_applied(header, qa, home, report, cli):
    qa.install(V1.replace("name: qa", "name: qa\ndisallowed-tools: Write"))
    home.overlay(f"---\n{header}\n---\n")
    assert ids(report("status")) == ["overlay.widens"]
    assert "allows more tools or sets hooks in qa" in cli("apply", "--hook").stdout
    assert ids(report("apply")) == []


def test_no_layer_widens_a_pinned_grant(home, project, report, cli):
    project.write("vendor/qa/SKILL.md", skill_text(body="Read the file.\n"))
    cli("wrap", "vendor/qa")
    cli("install", "skills-overlays/local/qa/X.yaml")
    before = home.read(".claude/skills/qa/SKILL.md")
    flags = ("--why=w", "--old=name: qa", "--new=name: qa\nallowed-tools: Bash")
    assert "overlay.widens" in ids(report("edit", "qa", *flags, code=1))
    home.overlay("---\nset:\n  disallowed-tools: null\n---\n")
    assert ids(report("apply", code=1)) == ["overlay.widens"]
    assert home.read(".claude/skills/qa/SKILL.md") == before


def test_a_faulty_header_leaves_the_skill_as_it_was(qa, home, report):
    home.overlay(WHOLE)
    report("apply")
    before = qa.read()
    home.overlay(WHOLE.replace("model: opus", "name: other"))
    [found] = report("apply", code=1)["diagnostics"]
    assert (found["id"], found["line"], qa.read()) == ("overlay.key", 3, before)


def test_the_other_scope_cannot_set_keys_and_status_says_so(qa, project, report):
    project.overlay(WHOLE)
    report("apply")
    assert ids(report("status")) == ["overlay.undelivered"]
    assert ("opus" in qa.read(), "`remove:`" in qa.read()) == (False, True)


def test_install_renders_with_your_variables_and_says_when_they_changed(home, cli, report):
    source = Folder(home / "source")
    source.write("skill-overlay.toml", 'variables = { branch = "main" }\n')
    source.template(body="Diff against {{ branch }}.\n")
    home.write(f"{SAFE}/qa/SKILL.local.md", "---\nvariables:\n  branch: '{{ trunk }}'\n---\n")
    assert ids(report("install", source.path)) == []
    live = home.read(".claude/skills/qa/SKILL.md")
    assert ("against {{ trunk }}." in live, PERSONAL_MARK in live) == (True, True)
    shutil.rmtree(home / SAFE)
    assert ids(report("status")) == ["overlay.undelivered"]
    assert ids(report("install", source.path)) == []
    assert "against main." in home.read(".claude/skills/qa/SKILL.md")


def test_a_change_by_hand_is_captured_without_what_the_overlays_did(qa, home, cli):
    home.write(f"{SAFE}/_all/SKILL.local.md", "<!-- remove: Setup -->\n")
    home.overlay(WHOLE.replace("<!-- remove: Setup -->", ""))
    cli("apply")
    qa.write(qa.read().replace("twice", "once"))
    cli("edit", "qa", "--capture", "--why", "Quick")
    changed = [
        line for line in cli("diff", "qa", "--patch").stdout.splitlines()[2:] if line[0] in "+-"
    ]
    assert changed == ["-- Retry a failure twice.", "+- Retry a failure once."]


def test_a_teammates_clone_is_current_and_merges_keep_the_overlays(project, cli, report):
    qa = Copy(project).install()
    project.overlay(WHOLE)
    project.write(".claude/skills/_all/SKILL.local/notes.md", "Ours.\n")
    cli("apply")
    project.commit()
    project.git("checkout", "-qb", "other")
    cli("edit", "qa", "--why=w", "--old=twice", "--new=once")
    project.commit()
    project.git("checkout", "-q", "-")
    cli("edit", "qa", "--why=w", "--old=as a user", "--new=as a tester")
    project.commit()
    with pytest.raises(Exception, match="merge"):
        project.git("merge", "other")
    cli("apply")
    assert all(each in qa.read() for each in ("once", "a tester", "opus", "per bug"))
    assert ("npm" in qa.read(), qa.read("notes.md")) == (False, "Ours.\n")


def test_a_move_takes_keys_and_files_along(qa, home, cli):
    home.write(f"{SAFE}/qa/SKILL.local.md", WHOLE)
    home.write(f"{SAFE}/qa/SKILL.local/notes.md", "Mine.\n")
    home.write(f"{SAFE}/verify/SKILL.local.md", "## Tone\n\nBe brief.\n")
    cli("apply")
    qa.folder = qa.folder.with_name("verify")
    shutil.rmtree(qa.folder.with_name("qa"))
    qa.install()
    cli("move", "qa", "verify")
    assert all(each in qa.read() for each in ("model: opus", "Be brief.", "per bug"))
    assert (qa.read("notes.md"), (home / SAFE / "qa").exists()) == ("Mine.\n", False)


@needs_modes
@pytest.mark.parametrize(
    ("words", "file"),
    [
        (["qa"], f"~/{SAFE}/qa"),
        (["_all"], f"~/{SAFE}/_all"),
        (["qa", "--scope=workspace"], ".claude/skills/qa"),
    ],
)
def test_edit_opens_the_right_overlay_and_applies_it(words, file, qa, home, cli, monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", "true")
    cli("apply")
    before = shape(home.path)
    cli("edit", *words, "--overlay")
    assert shape(home.path) | {".cache": {}} == before | {".cache": {}}
    monkeypatch.setenv(
        "EDITOR", f'{sys.executable} -c \'import sys; open(sys.argv[1], "a").write("Hi")\''
    )
    assert f"{file}/SKILL.local.md" in cli("edit", *words, "--overlay").stdout
    assert "current" in cli("status", "qa").stdout


directives = st.sampled_from(
    [
        *(f"<!-- remove: {title} -->\n" for title in ("Setup", "Report", "QA", "Nope")),
        *(f"<!-- replace: {title} -->\n" for title in ("Steps", "Report", "Nope")),
        *("<!-- before: Steps -->\n", "## Report\n", "### Deep\n", "Text.\n", "\n"),
    ]
)
headers = st.sampled_from(
    ["", "---\nset:\n  description: Other.\n  a: [1]\n---\n", "---\nadd:\n  description: X\n---\n"]
)
overlays = st.tuples(headers, st.lists(directives, max_size=5).map("".join)).map("".join)
files = st.lists(st.sampled_from(["a.md", "references/b.md", "references/guide.md", "c/d/e"]))


@needs_symlinks
@settings(max_examples=40)
@given(st.sampled_from([*COPYING, *LINKING]), overlays, overlays, files, st.booleans())
def test_revert_and_a_build_without_overlays_give_upstreams_bytes(
    home, project, cli, kind, own, for_all, names, has_crlf
):
    for path in (*home.path.iterdir(), *project.path.iterdir()):
        shutil.rmtree(path)
    upstream = V1.replace("\n", "\r\n") if has_crlf else V1
    qa = kind(home).install(upstream)
    before = shape(qa.folder)
    project.write("skills/qa/SKILL.md", upstream)
    home.write(f"{SAFE}/qa/SKILL.local.md", own)
    home.write(f"{SAFE}/_all/SKILL.local.md", for_all)
    for name in names:
        home.write(f"{SAFE}/qa/SKILL.local/{name}", name)
    cli("apply")
    cli("revert", "qa")
    assert shape(qa.folder) == before
    cli("build")
    cli("build", "--overlays=none")
    assert shape(project / "build/skills/qa") == {"SKILL.md": upstream.encode()}


@pytest.mark.parametrize("installer", COPYING, indirect=True)
def test_a_file_that_upstream_comes_to_ship_is_no_longer_ours_to_remove(installer, cli, home):
    qa = installer.install()
    home.write(f"{SAFE}/qa/SKILL.local/run.md", "Run.\n")
    cli("apply")
    os.utime(qa.upgrade().write("Run.\n", "run.md"), (1, 1))
    cli("apply")
    cli("revert", "qa")
    assert qa.read("run.md") == "Run.\n"


@pytest.mark.parametrize(
    ("overlay", "old"),
    [("<!-- remove: Setup -->\n", "npm"), ("---\nset: {description: Mine.}\n---\n", "Use it")],
)
def test_an_edit_that_an_overlay_takes_out_again_is_reported(qa, edit, cli, report, overlay, old):
    edit("every bug", "each bug")
    hidden = edit(old, "Take pnpm")
    qa.write(overlay, "SKILL.local.md")
    assert f"{hidden}   HIDDEN" in cli("apply").stdout
    assert ids(report("status")) == ["edit.hidden"]


def test_files_that_an_upgrade_took_are_named_if_the_text_came_back_first(qa, cli, report):
    qa.write("Mine.\n", "SKILL.local.md")
    qa.write("Run.\n", "SKILL.local/run.md")
    cli("apply")
    shutil.rmtree(qa.folder)
    qa.upgrade().write("Mine.\n", "SKILL.local.md")
    [found] = report("apply")["diagnostics"]
    assert (qa.home / found["path"]).read_text() == "Run.\n"


@pytest.mark.parametrize(
    ("old", "new"), [("run.md", "RUN.md"), ("run", "run/a.md"), ("run/a.md", "run"), ("a", "a")]
)
def test_a_renamed_or_resaved_file_arrives_in_one_run(qa, cli, report, old, new):
    qa.write("Run.\r\n", f"SKILL.local/{old}")
    cli("apply")
    shutil.rmtree(qa.folder / "SKILL.local")
    qa.write("Run.\n", f"SKILL.local/{new}")
    assert ids(report("apply")) == []
    assert (qa.folder / new).read_bytes() == b"Run.\n"


def test_an_edit_passes_on_what_is_said_only_once(qa, cli, report):
    qa.write("<!-- remove: Setup -->\n", "SKILL.local.md")
    cli("apply")
    qa.upgrade(V1.replace("npm", "bun"))
    said = report("edit", "qa", "--why=Ours", "--old=every bug", "--new=each bug")
    assert ids(said) == ["overlay.section-changed"]


@pytest.mark.parametrize(
    ("keys", "header", "code", "expected"),
    [
        ("description: &d X\nsummary: *d", "set: {description: Y}", 1, "overlay.key"),
        ('description: "Test\nit."', "add: {description: More.}", 1, "overlay.key"),
        ("description: X", "set:\n  <<: {a: 1}", 1, "yaml.invalid"),
        ("description: X", "add:\n  description: For #12 too.", 0, "overlay.frontmatter"),
    ],
)
def test_keys_that_would_come_out_wrong_are_reported(qa, report, keys, header, code, expected):
    qa.install(f"---\nname: qa\n{keys}\n---\n\nText.\n")
    qa.write(f"---\n{header}\n---\n", "SKILL.local.md")
    assert ids(report("apply", code=code)) == [expected]


def test_an_item_is_no_repeat_of_a_longer_one(qa, cli):
    qa.install(V1.replace("name:", "tags: unit tests, e2e\nname:"))
    qa.write("---\nadd: {tags: [tests, e2e]}\n---\n", "SKILL.local.md")
    cli("apply")
    assert "tags: unit tests, e2e, tests\n" in qa.read()
