"""A skill's page says only what is so."""

from playwright.sync_api import expect

from tests.installed.installers import V1, Copy
from tests.mkdocs.support import configure, in_both_themes, previewing
from tests.support import Folder, skill_text


def test_one_sentence_says_whether_the_agent_reads_the_changes(home, cli, visit):
    qa = Copy(home).install()
    page = visit("skills/installed/qa/", server=previewing)
    standing = page.locator(".so-standing")
    expect(standing).to_contain_text("You have not changed this skill.")
    home.overlay("Be brief.\n")
    expect(standing).to_contain_text("does not read all of your changes yet")
    expect(standing.locator("code")).to_have_text("skill-overlay apply qa")
    cli("edit", "qa", "--why", "Taken", "--old=port 3000", "--new=port 8080")
    expect(standing).to_have_text("current The agent reads your changes now.")

    qa.upgrade(V1.replace("3000", "5173"))
    cli("apply", code=1)
    expect(standing).to_contain_text("does not read 1 change of yours until you decide")
    expect(standing).not_to_contain_text("current")
    expect(page.locator(".so-problem")).to_have_count(1)
    home.write(".claude/settings.json", '{"skillOverrides": {"qa": "off"}}')
    expect(standing).to_contain_text("No agent loads this skill")


def test_a_change_by_hand_has_its_words_marked(home, cli, visit):
    home.write("kit/skills/qa/SKILL.md", V1)
    cli("install", home / "kit")
    page = visit("skills/installed/qa/", server=previewing)
    name = ".claude/skills/qa/SKILL.md"
    home.write(name, home.read(name).replace("home page", "login page"))
    expect(page.locator(".so-note mark")).to_have_text(["home", "login"])
    expect(page.locator(".so-standing")).to_contain_text("reads your change by hand")


@in_both_themes
def test_a_denial_shows_only_while_in_force_and_from_any_folder(project, home, cli, visit, theme):
    configure(project, theme, {"installed": True})
    Copy(home).install(V1 + "\n```sh\ngit commit\ngit push\n```\n")
    cli("wrap", "qa", "--intent", "never push")
    page = visit("skills/installed/qa/", viewport={"width": 390, "height": 800})
    text = page.locator(".so")
    expect(text).to_contain_text("may run git push until you install its grant")
    expect(text).not_to_contain_text("Denies")
    for cell in page.get_by_role("table", name="Pins and grants").locator("td").all():
        assert cell.bounding_box()["x"] + cell.bounding_box()["width"] <= 390
    cli("install", "skills-overlays/local/qa/X.yaml")
    expect(text).to_contain_text("Denies git push")

    (home / "elsewhere").mkdir()
    other = visit("skills/installed/qa/", server=lambda _: previewing(Folder(home / "elsewhere")))
    expect(other.locator("main")).to_contain_text("Denies git push")
    cli("revert", "qa", "grant")
    expect(other.locator("main")).not_to_contain_text("Denies")
    expect(text).not_to_contain_text("Denies")


def test_base_and_diff_know_variables_and_other_files(project, visit):
    project.write("skill-overlay.toml", 'variables.runner = "tox"')
    project.template(body="Run {{ runner }}.\n")
    project.write("skills/qa/more.md.tmpl", "More {{ runner }}.\n")
    project.overlay("---\nvariables:\n  runner: nox\n---\n")
    project.write(".claude/skills/qa/SKILL.local/terms.md", "Terms.\n")
    page = visit("skills/qa/", server=previewing)
    expect(page.locator("[data-view=base] .so-body")).to_have_text("Run tox.")
    diff = page.locator("[data-view=diff]")
    expect(diff.locator(".so-label")).to_have_text(["SKILL.md", "more.md", "terms.md"])
    expect(diff.locator(".so-removed")).to_have_text(["-Run tox.", "-More tox."])
    expect(diff.locator(".so-added")).to_have_text(["+Run nox.", "+More nox.", "+Terms."])
    project.write("skill-overlay.toml", "")
    expect(page.locator("[data-view~=base]")).to_contain_text("needs their variables")


def test_a_hosts_page_has_the_diff_from_the_first_host(project, visit):
    project.write("skill-overlay.toml", "[hosts.codex]\n")
    project.template(body="Same.\n\nMade for {{ host }}.\n")
    diff = visit("skills/for/codex/qa/", server=previewing).locator(".so-fitted")
    expect(diff.locator(".so-removed")).to_have_text("-Made for claude.")
    expect(diff.locator(".so-added")).to_have_text("+Made for codex.")


def test_each_added_value_is_credited_to_its_own_layer(project, home, cli, visit):
    project.template()
    home.overlay("---\nadd:\n  allowed-tools: Bash\n---\n")
    project.overlay("---\nadd:\n  allowed-tools: Read\n---\n")
    said = cli("build").stderr
    assert "qa: ~/.claude/skills/qa/SKILL.local.md:3 allows Bash\n" in said
    assert "qa: .claude/skills/qa/SKILL.local.md:3 allows Read\n" in said
    page = visit("skills/qa/", server=previewing)
    expect(page.locator(".so-layer.so-personal ins")).to_have_text("Bash")
    expect(page.locator(".so-layer.so-workspace ins")).to_have_text("Read")
    expect(page.locator(".so-frontmatter .so-badge")).to_have_text(["Personal", "Workspace"])


def test_a_script_without_an_extension_is_a_link(home, visit):
    qa = Copy(home).install(skill_text(body="Run `bin/check --all`, `setup`, `bin` and `other`.\n"))
    for name in ("bin/check", "setup"):
        qa.write("#!/bin/sh\n", name)
    page = visit("skills/installed/qa/", server=previewing)
    expect(page.locator(".so-body code a")).to_have_text(["bin/check", "setup"])
