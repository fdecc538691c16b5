"""The index says what needs the user, and its box finds a skill."""

import pytest
from playwright.sync_api import expect

from tests.installed.installers import V1, Copy
from tests.mkdocs.support import configure, in_both_themes, previewing, search
from tests.support import skill_text

LOWEST_CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return [...document.querySelectorAll("body *")].filter(hasText).map((element) => {
    const behind = [];
    for (let e = element; e; e = e.parentElement)
      behind.unshift(getComputedStyle(e).backgroundColor);
    const [a, b] = [behind, [...behind, getComputedStyle(element).color]].map(luminance);
    return [Math.max(a / b, b / a), element.outerHTML.slice(0, 80)];
  }).sort((a, b) => a[0] - b[0])[0];
}"""


@pytest.fixture
def installed(home, cli, project):
    """Two sources, an overlay for all skills, one changed skill and one open proposal."""
    for source, names in {"tools": ["lint", "brainstorming"], "kit": ["ship"]}.items():
        for name in names:
            body = (
                f"# It\n\n## One\n\nUse brainstorming.\n\n## Two\n\n{'Go on. ' * 99}Feed {name}s."
            )
            home.write(f"{source}/skills/{name}/SKILL.md", skill_text(name, body))
        cli("install", home / source)
    qa = Copy(home).install(V1 + "\n```py\nif x: print('a', 1)  # b\n```\n")
    home.write(".skill-overlay/overlays/_all/SKILL.local.md", "## Tone\n\nBe brief.\n")
    home.overlay("Lint twice.\n", "lint")
    cli("edit", "qa", "--why", "Taken", "--old=port 3000", "--new=port 8080")
    cli("edit", "qa", "--why", "Login", "--old=home page", "--new=login page")
    qa.upgrade(V1.replace("3000", "5173"))
    cli("apply", code=1)


@pytest.mark.usefixtures("installed")
def test_decisions_come_first_then_changed_skills_then_each_source(visit):
    page = visit("", server=previewing, permissions=["clipboard-read", "clipboard-write"])
    headings = ["1 open decision", "Needs you", "Changed by you", "kit", "tools"]
    expect(page.locator("main h2")).to_contain_text(headings)
    expect(page.locator(".so-name")).to_have_text(["qa", "lint", "ship", "brainstorming"])
    expect(page.locator("main")).to_contain_text("_all/SKILL.local.md goes into 4 skills")
    decision = page.locator(".so-decision")
    expect(decision).to_be_in_viewport()
    expect(decision.locator("mark")).to_contain_text(["3000", "8080", "5173"])
    decision.get_by_role("button", name="Copy").last.click()
    expect(decision).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").startswith("skill-overlay revert qa ")


@pytest.mark.usefixtures("installed")
def test_the_box_finds_a_name_first_and_works_by_keyboard(visit):
    page = visit("skills/installed/ship/", server=previewing)
    hits, side_list = page.locator(".so-hits .so-card"), page.get_by_label("Skills", exact=True)
    page.keyboard.type("/brain")
    expect(hits.locator(".so-name")).to_have_text(["brainstorming", "lint", "ship"])
    page.get_by_label("Find a skill").fill("feed lints")
    expect(hits).to_contain_text(["lintTwo"])
    assert "Feed lints" in hits.inner_text()
    assert len(hits.inner_text()) < 200
    expect(side_list.get_by_role("link")).to_have_text(["lint"])
    page.get_by_label("Find a skill").fill("(nothing")
    expect(page.locator(".so-search")).to_contain_text("No skills match")
    page.get_by_label("Find a skill").fill("qa")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#so-top")).to_have_text("qa")
    expect(side_list.locator("[aria-current]")).to_have_text("qa")


@in_both_themes
def test_other_themes_have_the_box_and_rank_a_skill_above_its_files(project, visit, theme):
    configure(project, theme)
    for name in ("brainstorming", "qa"):
        project.template(name, body="## Brainstorming first\n\nThink of an okapi.\n")
        project.write(f"skills/{name}/brainstorming.js", "start(); // brainstorming\n" * 50)
    page = visit("skills/")
    for words, names in {"qa": ["qa"], "okap": ["brainstorming", "qa"]}.items():
        page.get_by_label("Find a skill").fill(words)
        expect(page.locator(".so-name:visible")).to_have_text(names)
    if theme == "material":
        first = search(page, theme, "brainstorming").locator("a").first
        assert first.evaluate("link => link.pathname") == "/skills/brainstorming/"
    else:
        expect(search(page, theme, "okapi")).to_contain_text("qa: Brainstorming first")


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_has_contrast_and_fits_a_phone(visit, scheme):
    size = {"width": 390, "height": 800}
    page = visit("", server=previewing, color_scheme=scheme, viewport=size)
    for path in ("", "skills/installed/qa/", "skills/installed/lint/"):
        page.goto(path)
        ratio, element = page.evaluate(LOWEST_CONTRAST)
        assert ratio >= 4.5, element
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_text("On this page").click()
    page.get_by_label("On this page").get_by_role("link", name="Two").click()
    expect(page.get_by_role("heading", name="Two")).to_be_in_viewport()

    before = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
    page.get_by_label("Switch between light and dark").click()
    page.get_by_text("All skills").click()
    page.get_by_role("link", name="ship").click()
    expect(page.locator("#so-top")).to_have_text("ship")
    expect(page.locator("body")).not_to_have_css("background-color", before)


def test_an_error_for_another_host_shows_in_the_index(project, visit):
    project.write("skill-overlay.toml", "[hosts.codex]\n")
    project.template(body="{% if host == 'codex' %}{{ missing }}{% endif %}\n")
    page = visit("", server=previewing)
    expect(page.locator("main h2")).to_have_text(["Needs you"])
    expect(page.locator(".so-worst")).to_contain_text("For codex: 'missing' is not defined")
    expect(page.locator("main")).to_contain_text("skill-overlay preview --installed")


def test_a_folder_that_only_holds_a_clone_shows_the_installed_skills(project, home, visit):
    Copy(home).install()
    project.write("kit/skills/ship/SKILL.md", skill_text("ship"))
    (project / "kit/.git").mkdir()
    expect(visit("", server=previewing).locator(".so-name")).to_have_text(["ship", "qa"])


def test_the_index_has_each_agents_budget_and_who_is_cut(project, home, visit):
    Copy(home).install()
    page = visit("", server=previewing)
    budget = page.locator(".so-budget")
    expect(budget).to_contain_text("Claude Code's list of skills")
    expect(budget).to_contain_text("of 30,000 characters")
    home.write(".claude/settings.json", '{"env": {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "10"}}')
    expect(budget.locator(".so-badge")).to_have_text("1 description cut")
    expect(budget).to_contain_text("Cut: qa")
