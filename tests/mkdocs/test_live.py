"""`mkdocs serve` in Chromium. No test here reloads a page itself."""

import shutil

from playwright.sync_api import expect

from tests.mkdocs.support import THEMES, configure, get, in_both_themes, previewing, search
from tests.support import skill_text


@in_both_themes
def test_the_open_page_follows_overlays_and_a_broken_template(project, home, visit, theme):
    configure(project, theme)
    project.template()
    project.template("ship")
    page = visit("skills/qa/")
    expect(page.locator(".so-invitation")).to_contain_text(
        "~/.skill-overlay/overlays/qa/SKILL.local.md"
    )

    home.overlay("## Command\n\nRun pytest.\n\n## Style\n\nBe brief.\n")
    personal = page.get_by_role("region", name="Personal text")
    expect(personal).to_contain_text("Run pytest.")
    expect(personal).to_contain_text("~/.claude/skills/qa/SKILL.local.md:1")

    project.overlay("## Command\n\nRun make.\n")
    workspace = page.get_by_role("region", name="Workspace text")
    expect(workspace).to_contain_text("Run make.")
    overridden = page.get_by_role("region", name="Overridden text")
    expect(overridden.get_by_text("Run pytest.")).to_have_css(
        "text-decoration-line", "line-through"
    )
    expect(overridden).to_contain_text("workspace's .claude/skills/qa/SKILL.local.md:1")
    expect(personal).to_contain_text("Be brief.")
    expect(personal).not_to_contain_text("Run pytest.")

    project.template(body="# QA\n\n{{ missing }}\n")
    expect(page.locator(".so-problem")).to_contain_text("skills/qa/SKILL.md.tmpl:8")
    other = page.request.get("skills/ship/").text()
    assert "Run the tests." in other
    assert "so-problem" not in other

    project.template(body="# QA\n\nMended.\n")
    expect(page.locator(".so-body").first).to_contain_text("Mended.")
    expect(workspace).to_contain_text("Run make.")
    expect(page.locator(".so-problem")).to_have_count(0)


def test_partials_settings_and_replaced_folders_are_followed_in_the_chosen_view(project, visit):
    configure(project)
    project.template(body='{% include "part.md" %}\n')
    project.write("templates/part.md", "Start.\n")
    project.overlay("First.\n")
    page = visit("skills/qa/", "--strict")
    page.get_by_label("Raw").check()
    raw = page.locator(".so-raw:visible")

    project.write("templates/part.md", "For {{ host }}.\n")
    expect(raw).to_contain_text("For claude.")
    project.write("skill-overlay.toml", "host = codex\n")
    expect(page.locator(".so-problem")).to_contain_text("skill-overlay.toml:1")
    project.write("skill-overlay.toml", 'host = "codex"\n')
    expect(raw).to_contain_text("For codex.")

    shutil.rmtree(project / ".claude")
    expect(page.locator(".so-invitation")).to_be_visible()
    project.overlay("Second.\n")
    expect(raw).to_contain_text("Second.")
    project.overlay("Third.\n")
    expect(raw).to_contain_text("Third.")


def test_a_page_outlives_its_skill_and_the_index_gains_new_ones(project, visit):
    configure(project)
    project.template()
    page = visit("skills/qa/")

    shutil.rmtree(project / "skills")
    expect(page.get_by_role("heading", name="Removed")).to_be_visible()
    project.template(body="Back again.\n")
    expect(page.locator(".so-body")).to_contain_text("Back again.")

    page.goto("skills/")
    project.write("skills/ship/SKILL.md", skill_text("ship"))
    expect(page.locator(".so-card .so-name")).to_have_text(["qa", "ship"])
    shutil.rmtree(project / "skills/qa")
    expect(page.locator(".so-card .so-name")).to_have_text(["ship"])


def test_pages_that_materials_instant_navigation_leads_to_stay_live(project, visit):
    configure(project, {**THEMES["material"], "features": ["navigation.instant"], "font": False})
    project.write("docs/index.md", "# Home\n\nSee [the skill](skills/qa.md).\n")
    project.template()
    page = visit("")

    def follow(link):
        page.wait_for_function("performance.getEntries().some(e => e.name.endsWith('sitemap.xml'))")
        page.evaluate("window.sameDocument = true")
        link.click()

    follow(page.get_by_role("link", name="the skill"))
    expect(page.locator("#so-top")).to_have_text("qa")
    assert page.evaluate("window.sameDocument")
    project.template(body="Changed.\n")
    expect(page.locator(".so-body")).to_have_text("Changed.")

    follow(page.locator("a.md-nav__link", has_text="Home"))
    expect(page.locator("article")).to_contain_text("See the skill")
    assert page.evaluate("window.sameDocument")
    project.write("docs/index.md", "# Home\n\nNew words.\n")
    expect(page.locator("article")).to_contain_text("New words.")


def test_an_edited_template_of_the_theme_is_compiled_again(project, visit):
    def override(words):
        block = f"{{% block footer %}}<p id=mine>{words}</p>{{% endblock %}}"
        project.write("overrides/main.html", '{% extends "base.html" %}' + block)

    configure(project, {"name": "mkdocs", "custom_dir": "overrides"}, watch=["overrides"])
    project.template()
    override("Before")
    page = visit("skills/qa/")
    expect(page.locator("#mine")).to_have_text("Before")
    override("After")
    expect(page.locator("#mine")).to_have_text("After")


def test_the_chosen_view_outlasts_an_error_which_names_the_open_tag(project, visit):
    configure(project)
    project.template()
    page = visit("skills/qa/")
    page.get_by_label("Raw").check()
    project.template(body="{% if host %}\n\nText.\n\nMore.\n")
    expect(page.locator(".so-problem")).to_contain_text("SKILL.md.tmpl:6 this {% if %} is never")
    expect(page.locator(".so-tabs")).to_have_count(0)
    project.template(body="Mended.\n")
    expect(page.locator(".so-raw:visible")).to_contain_text("Mended.")


@in_both_themes
def test_a_removed_skill_leaves_no_search_hit(project, visit, theme):
    configure(project, theme)
    project.template(body="Words that were removed: zebra.\n")
    project.template("ship", body="Nothing is removed here, zebra.\n")
    project.write("skills/qa/notes.md", "A zebra.\n")
    page = visit("skills/qa/")
    shutil.rmtree(project / "skills/qa")
    expect(page.get_by_role("heading", name="Removed")).to_be_visible()
    results = search(page, theme, "removed zebra")
    expect(results).to_contain_text("ship")
    expect(results.locator("a:not([href*='ship'])")).to_have_count(0)


def test_the_page_follows_a_program_a_quoted_file_and_a_kit(project, visit):
    configure(project)
    project.write("skill-overlay.toml", 'extends = ["kit"]\ncommands.usage = ["python", "a.py"]')
    project.write("a.py", "from words import WORD; print(WORD)")
    project.write("words.py", "WORD = 'First'")
    project.write("example.txt", "Old example")
    project.write("kit/skill-overlay.toml", 'variables.runner = "tox"')
    project.template(body='{{ commands.usage }}, {{ read_file("example.txt") }}, {{ runner }}\n')
    body = visit("skills/qa/").locator(".so-body").first
    expect(body).to_contain_text("First, Old example, tox")

    project.write("words.py", "WORD = 'Second'")
    expect(body).to_contain_text("Second, Old example, tox")
    project.write("example.txt", "New example")
    expect(body).to_contain_text("Second, New example, tox")
    project.write("kit/skill-overlay.toml", 'variables.runner = "nox"')
    expect(body).to_contain_text("Second, New example, nox")


def test_our_own_preview_runs_a_command_only_when_allowed(project):
    project.write("skill-overlay.toml", 'commands.usage = ["python", "-c", "print(6 * 7000)"]')
    project.template(body="{{ commands.usage }}\n")
    for flags, words in (([], "command.not-allowed"), (["--allow-commands"], "42000")):
        with previewing(project, *flags) as url:
            assert words in get(f"{url}skills/qa/")
