"""Picks take effect, once."""

import pytest

from hatch_skill_overlay.installed import discover
from tests.support import needs_symlinks, skill_text

SKILL = ".claude/skills/qa/SKILL.md"
OVERLAY = ".claude/skills/qa/SKILL.local.md"
PRS = ".promptscript/project.prs"
MARK = "\n<!-- skill-overlay joined @team/qa -->\n"
TEAM = f"## Team\n\nAsk first.\n{MARK}"


@pytest.fixture
def team(catalog):
    catalog.suggests(catalog.skill("@core/qa"), catalog.layer("@team/qa", "@core/qa"))


@pytest.fixture
def stack(catalog):
    rule = {"inherit": "@stack/go", "use": ["@part/git"], "skills": ["@core/ship"]}
    entries = map(catalog.prs, ["@stack/go", "@part/git", "@core/ship"])
    catalog.lists(*entries, rules=[{"condition": {"always": True}, "suggest": rule}])


def test_without_a_terminal_it_only_lists(cli, catalog, project, team):
    result = cli("suggest", "--catalog", catalog.path)
    assert result.stdout == "@team/qa (extends @core/qa) (skill)\n  Why: suits every project\n"
    assert "--yes" in result.stderr
    assert project.contents() == {}


def test_picks_are_marked_and_a_second_run_changes_nothing(cli, catalog, suggest, project, home):
    catalog.write("t/SKILL.md.tmpl", skill_text("ship", "For {{ host }}.\n"))
    catalog.write("@skills/plain/SKILL.md", skill_text("plain"))
    catalog.suggests(
        catalog.skill("@core/qa"),
        catalog.layer("@team/qa", "@core/qa"),
        catalog.prs("@part/git"),
        {"id": "ship", "path": "t/SKILL.md.tmpl"},
        only=["@team/qa", "@part/git", "ship", "plain"],
    )
    assert [choice["installed"] for choice in suggest()["choices"]] == [False] * 4
    assert suggest("--yes")["ids"] == []
    assert "Ask first." in project.read(SKILL)
    assert "For claude." in project.read(".claude/skills/ship/SKILL.md")
    assert project.read(".claude/skills/plain/SKILL.md") == skill_text("plain")
    before = project.contents(), home.contents(with_cache=False)
    assert cli("suggest", "--catalog", catalog.path).stdout.count(" - installed\n") == 4
    assert {step["action"] for step in suggest("--yes")["results"]} == {"unchanged"}
    assert (project.contents(), home.contents(with_cache=False)) == before


def test_the_last_of_a_chain_brings_in_the_whole_chain(catalog, suggest, project):
    catalog.suggests(
        catalog.layer("top", "middle", "## Top\n\n{{ literal }}\n"),
        catalog.layer("middle", "@core/qa", "---\nname: x\n---\n## Middle\n"),
        catalog.skill("@core/qa"),
        only=["top"],
    )
    suggest("--yes")
    text = project.read(SKILL)
    assert text.index("Run the tests.") < text.index("## Middle") < text.index("{{ literal }}")
    assert "name: x" not in project.read(OVERLAY)


@pytest.mark.parametrize(
    ("mine", "added", "encoding"),
    [
        ("Mine.  ", f"\n\n{TEAM}", "utf-8"),
        ("\ufeff## Mine\r\n", f"\n{TEAM}".replace("\n", "\r\n"), "utf-8"),
        ("\ufeffMiné\n\n", TEAM, "utf-16-le"),
        ("```sh\nmake\n", f"```\n\n{TEAM}", "utf-8"),
    ],
)
def test_joining_keeps_every_byte(team, suggest, project, mine, added, encoding):
    path = project.overlay(mine.encode(encoding))
    suggest("--yes")
    assert path.read_bytes() == (mine + added).encode(encoding)
    assert "Ask first." in project.read(SKILL)


def test_a_reworded_overlay_is_not_joined_again(team, suggest, project):
    suggest("--yes")
    reworded = project.read(OVERLAY).replace("first", "later")
    project.overlay(reworded)
    suggest("--yes")
    assert project.read(OVERLAY) == reworded


def test_the_overlay_that_counts_is_the_one_joined(team, suggest, project):
    path = project.write(".agents/skills/qa/SKILL.local.md", "Mine.\n")
    assert suggest("--yes")["ids"] == []
    assert path.read_text() == f"Mine.\n\n{TEAM}"


def test_joined_text_does_not_follow_an_anchor_of_yours(catalog, suggest, project):
    catalog.suggests(catalog.skill("@core/qa"), catalog.layer("@team/qa", "@core/qa", "Theirs.\n"))
    project.overlay("<!-- before: QA -->\n## Mine\n")
    suggest("--yes")
    text = project.read(SKILL)
    assert text.index("## Mine") < text.index("Run the tests.") < text.index("Theirs.")


@needs_symlinks
@pytest.mark.parametrize(("name", "entries"), [(OVERLAY, "team"), (PRS, "stack")])
def test_nothing_is_written_through_a_link(suggest, project, request, name, entries):
    request.getfixturevalue(entries)
    (project / name).parent.mkdir(parents=True)
    (project / name).symlink_to(project.write("shared", "# Shared\n"))
    before = project.contents()
    assert suggest("--yes", code=1)["ids"] == ["install.taken"]
    assert project.contents() == before


def test_a_changed_skill_is_upgraded_with_its_overlay(team, catalog, suggest, project):
    suggest("--yes")
    catalog.write("@core/qa/SKILL.md", skill_text(body="New.\n"))
    assert [step["action"] for step in suggest("--yes")["results"]] == ["upgraded", "unchanged"]
    assert "New." in project.read(SKILL)
    assert "Ask first." in project.read(SKILL)


@pytest.mark.parametrize("is_own", [True, False])
def test_a_namesake_from_elsewhere_is_left_alone(team, cli, suggest, project, home, is_own):
    text = skill_text(body="Mine.\n")
    if is_own:
        project.write(SKILL, text)
    else:
        cli("install", home.write("qa/SKILL.md", text), "--scope", "workspace")
    before = project.contents()
    assert suggest("--yes", code=1)["ids"] == ["install.taken"]
    assert project.contents() == before


def test_a_pick_that_fails_holds_up_no_other(catalog, suggest, project):
    catalog.suggests(
        {"id": "gone", "path": "gone"},
        catalog.layer("a", "b"),
        catalog.layer("b", "a"),
        catalog.skill("@core/qa"),
        catalog.skill("@other/qa"),
    )
    ids = suggest("--yes", code=1)["ids"]
    assert set(ids) == {"catalog.flawed", "catalog.missing", "name.duplicate"}
    assert project.read(SKILL) == skill_text()


def test_a_pick_that_holds_your_personal_text_is_refused(catalog, suggest, home):
    mine = "Always ask me before you touch the billing database on staging.\n"
    home.overlay(mine)
    catalog.suggests(catalog.skill("ship"), catalog.skill("review"))
    catalog.write("ship/notes.md", mine)
    [found] = suggest("--yes", code=1)["diagnostics"]
    assert (found["id"], found["path"]) == ("publish.personal", str(catalog.path / "ship/notes.md"))


def test_one_rollback_undoes_all_the_upgrades_of_a_run(cli, catalog, suggest, project):
    names = ("ship", "review")
    catalog.suggests(*map(catalog.skill, names))
    suggest("--yes")
    for name in names:
        catalog.write(f"{name}/SKILL.md", skill_text(name, "New.\n"))
    suggest("--yes")
    assert all("New." in project.read(f".claude/skills/{name}/SKILL.md") for name in names)
    cli("update", "--rollback")
    for name in names:
        assert project.read(f".claude/skills/{name}/SKILL.md") == skill_text(name)


def test_prs_entries_start_a_project_file(stack, suggest, project):
    suggest("--yes")
    assert project.read(PRS) == (
        '@meta {\n  id: "project"\n  syntax: "1.0.0"\n}\n\n'
        "@inherit @stack/go\n@use @part/git\n@use @core/ship\n"
    )


def test_a_project_file_keeps_its_text_and_its_inherit(stack, suggest, project):
    start = "@inherit @mine\r\n# @use @core/ship\r\n@use @part/git@1.0 # pinned\r\n"
    project.write(PRS, f"{start}\r\n@identity {{}}")
    report = suggest("--yes")
    assert project.read(PRS) == f"{start}@use @core/ship\r\n\r\n@identity {{}}"
    assert [choice["checked"] for choice in report["choices"]] == [False, True, True]
    assert report["ids"] == ["suggest.inherit"]


def test_more_picks_do_not_search_the_installed_skills_more_often(catalog, suggest, monkeypatch):
    searches, search = [], discover._search

    def counting(places, among, *rest):
        if among is None:
            searches.append(places)
        return search(places, among, *rest)

    monkeypatch.setattr(discover, "_search", counting)
    counts = []
    for names in ("a", "bcdef"):
        catalog.suggests(*(catalog.skill(f"@core/{name}") for name in names))
        searches.clear()
        assert len(suggest("--yes")["results"]) == len(names)
        counts.append(len(searches))
    assert counts[0] == counts[1] > 0


def test_a_catalog_that_a_clone_may_not_read_is_pointed_out(team, catalog, suggest, project):
    project.write("README.md", "Ours.\n")
    project.commit()
    assert suggest()["ids"] == suggest("--yes")["ids"] == ["lock.outside"]
    assert suggest("--yes")["ids"] == []


@pytest.mark.parametrize("reason", ["inside", "lock ignored", "warning ignored", "no skill"])
def test_a_catalog_that_troubles_no_teammate_gets_no_warning(catalog, suggest, project, reason):
    if reason == "inside":
        catalog.path = project / "registry"
    catalog.suggests(catalog.prs("qa") if reason == "no skill" else catalog.skill("qa"))
    project.write(".gitignore", "*.lock\n" * (reason == "lock ignored"))
    project.write("skill-overlay.toml", 'ignore = ["lock.outside"]' * (reason == "warning ignored"))
    project.commit()
    assert suggest("--yes")["ids"] == []
