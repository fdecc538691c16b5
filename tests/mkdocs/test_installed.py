"""The plugin's option `installed`."""

import re

from playwright.sync_api import expect

from tests.installed.installers import V1, Copy
from tests.mkdocs.support import build, configure, in_both_themes
from tests.support import needs_symlinks, skill_text

TEXT = (
    V1 + "\n```sh\nnpm ci\nnpm test\n```\n\n"
    "| Level | Act |\n|---|---|\n| low | note |\n| high | fix |\n"
)


def edit(cli, old, new, why, *flags):
    cli("edit", "qa", "--why", why, f"--old={old}", f"--new={new}", *flags)


@in_both_themes
def test_edits_are_marked_where_they_stand_and_break_no_block(project, home, cli, visit, theme):
    configure(project, theme, {"installed": True})
    Copy(home).install(TEXT)
    edit(cli, "Use it for qa", "Use it for tests", "Clearer")
    edit(cli, "home page", "login page", "We <b>start</b> there")
    edit(cli, "- Retry a failure twice.\n", "", "No retries")
    edit(cli, "npm test", "make test", "We use make")
    edit(cli, "| high | fix |", "| high | page us |", "On call")
    edit(cli, "the links", "the menus", "Menus break", "--file", "references/guide.md")
    before = home.contents()
    page = visit("skills/")
    expect(page.locator(".so-card")).to_contain_text(["6 edits"])
    page.locator(".so-name").click()

    merged = page.locator("[data-view=merged]")
    expect(merged.locator(".so-edited")).to_contain_text(
        ["Use it for tests", "Open the login page.", "make test", "page us"]
    )
    expect(merged.locator(".so-edited")).to_have_count(4)
    expect(merged.locator(".so-note")).to_contain_text(
        ["Clearer", "We <b>start</b> there", "- Retry a failure twice.", "We use make", "On call"]
    )
    for block, number in {"ul": 1, "li": 2, "pre": 1, ".so-table tr": 3}.items():
        expect(merged.locator(block)).to_have_count(number)
    expect(page.locator("[data-view=base]")).to_contain_text("Use it for qa")

    page.get_by_role("table", name="Your edits").get_by_role("link").click()
    expect(page.locator(".so-edited")).to_contain_text("Check the menus.")
    assert home.contents() == before


def test_the_page_follows_an_upgrade_and_an_attached_overlay(project, home, cli, visit):
    configure(project, options={"installed": True})
    project.template(body="The project's own.\n")
    qa = Copy(home).install()
    home.overlay("## Command\n\nRun pytest.\n")
    edit(cli, "port 3000", "port 8080", "3000 is taken")
    page = visit("skills/installed/qa/")
    expect(page.locator(".so-standing")).to_contain_text("current")
    assert "The project's own." in page.request.get("skills/qa/").text()

    qa.upgrade(V1.replace("3000", "5173"))
    expect(page.locator(".so-text")).to_contain_text(["3000", "8080", "5173"])
    expect(page.locator(".so-standing")).to_contain_text("pending")

    project.overlay("## Command\n\nRun make.\n")
    expect(page.get_by_role("region", name="Attached text")).to_contain_text("Run make.")
    expect(page.get_by_role("region", name="Overridden text")).to_contain_text("Run pytest.")
    expect(page.get_by_role("region", name="Pointer text")).to_contain_text("Also follow")


def test_of_a_whole_checkout_only_the_files_that_the_skill_names_get_pages(project, home, visit):
    configure(project, options={"installed": True})
    qa = Copy(home).install(V1 + "\nSee [the guide](references/guide.md), big.txt and .env.\n")
    for name in ("src/other.py", ".env"):
        qa.write("text", name)
    qa.write("x" * 300_000, "big.txt")
    page = visit("skills/installed/qa/")
    expect(page.locator(".so-files li")).to_have_text(["references/guide.md"])
    page.get_by_role("link", name="the guide").click()
    expect(page.locator(".so-body")).to_contain_text("Check the forms.")


def test_a_built_site_has_nothing_of_installed_skills(project, home):
    configure(project, options={"installed": True})
    Copy(home).install()
    build(project, "--strict")
    site = {name: data for name, data in project.contents().items() if name.startswith("site/")}
    assert "site/skills/index.html" in site
    assert [name for name, data in site.items() if b"Use it for qa" in data] == []


def test_the_option_takes_only_true_or_false(project):
    configure(project, options={"installed": "all"})
    assert "'installed' cannot be 'all'" in build(project, code=1)


def test_an_edit_has_the_word_that_apply_prints(project, home, cli, visit):
    configure(project, options={"installed": True})
    Copy(home).install()
    edit(cli, "port 3000", "port 8080", "3000 is taken")
    page = visit("skills/installed/qa/")
    status = page.get_by_role("table", name="Your edits").locator(".so-badge")
    expect(status).to_have_text("APPLIED")
    home.overlay("<<<<<<< HEAD\n")
    expect(page.locator(".so-standing")).to_contain_text("blocked")
    expect(status).to_have_text("WAITING")
    assert "WAITING  SKILL.md: 3000 is taken" in cli("apply", code=1).stdout


@in_both_themes
def test_a_conflict_can_be_read_on_a_phone(project, home, cli, visit, theme):
    configure(project, theme, {"installed": True})
    qa = Copy(home).install()
    edit(cli, "port 3000", "port 8080", "3000 is taken")
    qa.upgrade(V1.replace("3000", "5173"))
    page = visit("skills/installed/qa/", viewport={"width": 390, "height": 800})
    box = page.locator(".so-text", has_text="8080").bounding_box()
    assert box["width"] > 250
    assert box["x"] + box["width"] <= 390


@needs_symlinks
def test_a_file_that_is_named_by_its_place_in_a_checkout_is_a_link(project, home, visit):
    configure(project, options={"installed": True})
    body = "Read `~/.claude/skills/kit/review/checklist.md`, not [the big one](big.txt).\n"
    file = home.write(".claude/skills/kit/review/SKILL.md", skill_text("review", body))
    home.write(".claude/skills/kit/review/checklist.md", "Check it all.\n")
    home.write(".claude/skills/kit/review/big.txt", "x" * 300_000)
    (home / ".claude/skills/review").mkdir()
    (home / ".claude/skills/review/SKILL.md").symlink_to(file)
    page = visit("skills/installed/review/")
    expect(page.locator(".so-dead-link")).to_have_attribute("title", re.compile("has no page"))
    page.locator(".so-body code a").click()
    expect(page.locator(".so-body")).to_have_text("Check it all.")
