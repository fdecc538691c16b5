"""What a reader can do on a page, and what a skill cannot."""

import re

import pytest
from playwright.sync_api import expect

from tests.mkdocs.support import THEMES, configure, in_both_themes, search
from tests.support import needs_modes, skill_text

TAG = "<img src=x onerror=alert(1)>"
LIVELY = f"""---
name: qa
description: zebra {TAG}
"{TAG}": ["</td><script>alert(2)</script>"]
---

## zebra `{TAG}` isn't run

zebra <script>alert(3)</script> <example>shown</example> &lt;img src=x onerror=alert(4)&gt;

[one](javascript:alert(5)) [two](JaVaScRiPt&#58;alert(6)) <javascript:alert(7)>
![remote](https://example.invalid/a.png) [page](page.html) ![drawing](drawing.svg)

## \\_\\_config

```"><script>alert(8)</script>
</code></pre><script>alert(9)</script>
```
"""


@in_both_themes
def test_skill_text_is_shown_and_never_run(project, visit, theme):
    configure(project, theme)
    project.write("skills/qa/SKILL.md", LIVELY)
    project.write("skills/qa/page.html", "<script>alert(10)</script>")
    project.write("skills/qa/drawing.svg", '<svg onload="alert(11)"/>')
    project.overlay(f"## Ours {TAG}\n\n<script>alert(12)</script>\n")
    page = visit("skills/qa/?h=zebra")

    merged = page.locator("[data-view=merged]")
    for text in ("<script>alert(3)</script> <example>shown", "[one](javascript:alert(5))"):
        expect(merged).to_contain_text(text)
    expect(merged.get_by_role("rowheader").last).to_have_text(TAG)
    expect(merged.get_by_role("cell").last).to_contain_text("<script>alert(2)</script>")
    expect(page.locator("a:visible", has_text=f"Ours {TAG}")).to_have_count(1)
    expect(search(page, theme, "zebra")).to_contain_text(f"zebra {TAG} isn't run")
    live = ".so script, example, [onerror], [href^='javascript' i]:not(.md-search__icon)"
    assert page.locator(live).count() == 0

    page.goto("skills/qa/")
    merged.get_by_role("link", name="page").click()
    expect(page.locator(".so-code")).to_have_text("<script>alert(10)</script>")


@needs_modes
@in_both_themes
def test_a_skills_name_is_text_in_the_nav_the_index_and_the_search(project, visit, theme):
    configure(project, theme)
    project.template()
    name = f'zebra ">{TAG}'
    project.write(f"skills/{name}/SKILL.md", skill_text())
    page = visit("skills/")

    expect(page.locator(".so-name").last).to_have_text(name)
    expect(page.locator(".dropdown-item, .md-nav__link", has_text=name)).to_have_count(1)
    page.locator(".so-name").last.click()
    expect(page.locator("#so-top")).to_have_text(name)
    expect(search(page, theme, "zebra")).to_contain_text("onerror")
    assert page.locator("[onerror]").count() == 0


@in_both_themes
def test_the_views_work_by_keyboard_on_a_narrow_screen(project, visit, theme):
    configure(project, theme)
    wide = "x" * 200
    text = skill_text(body=f"# QA\n\n{wide}\n\n| a |\n|-|\n| `{wide}` |\n\n```sh\n{wide}\n```\n")
    project.write("skills/qa/SKILL.md", text.replace("\n", "\r\n"))
    project.overlay("Run make.\n")
    page = visit(
        "skills/qa/", viewport={"width": 320, "height": 600}, permissions=["clipboard-read"]
    )
    panel = page.locator(".so-panel:visible")

    page.get_by_label("Merged").focus()
    for shown, hidden in (("Run make.", "+Run"), (wide, "Run make."), ("+Run make.", "name: qa")):
        expect(panel).to_contain_text(shown)
        expect(panel).not_to_contain_text(hidden)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        page.keyboard.press("ArrowRight")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(panel.get_by_role("button").first).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(text.replace("\n", "\r\n"))
    assert "Run make.\r\n" in copied

    page.get_by_role("link", name="Jump to the workspace text").press("Enter")
    expect(page.get_by_role("region", name="Workspace text")).to_be_in_viewport()


def test_the_dark_mode_of_mkdocs_own_theme_works_without_highlight_js(project, visit):
    configure(project)
    project.template()
    project.overlay("Run make.\n")
    page = visit("skills/qa/", color_scheme="dark")
    badge = page.locator(".so-label .so-badge")
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "dark")
    in_the_dark = badge.evaluate("badge => getComputedStyle(badge).color")

    page.get_by_label("Diff").check()
    page.locator("#theme-menu").click()
    page.get_by_role("button", name="Light").click()
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "light")
    expect(badge).not_to_have_css("color", in_the_dark)
    expect(page.get_by_label("Diff")).to_be_checked()


@pytest.mark.parametrize("directory_urls", [True, False])
def test_links_work_under_materials_instant_navigation(project, visit, directory_urls):
    theme = {**THEMES["material"], "features": ["navigation.instant"]}
    configure(project, theme, use_directory_urls=directory_urls)
    project.template(body="See [the list](<refs/a list.md#two>).\n")
    project.write("skills/qa/refs/a list.md", "## Two\n\nThen [ship](../../ship/SKILL.md).\n")
    project.template("ship")
    project.overlay("Run make.\n", "ship")
    page = visit("skills/" if directory_urls else "skills/index.html")
    page.wait_for_function("performance.getEntries().some(e => e.name.endsWith('sitemap.xml'))")
    page.evaluate("window.sameDocument = true")

    page.locator(".so-name", has_text="qa").click()
    page.get_by_role("link", name="the list").click()
    expect(page).to_have_url(re.compile("#two$"))
    page.locator(".so-body").get_by_role("link", name="ship").click()
    page.get_by_label("Raw").check()
    expect(page.locator(".so-raw")).to_be_visible()
    page.get_by_role("link", name="Jump to the workspace text").click()
    expect(page.get_by_role("region", name="Workspace text")).to_be_in_viewport()
    assert page.evaluate("window.sameDocument")


def test_a_switch_leads_to_each_hosts_text(project, visit):
    configure(project)
    settings = "hosts.codex.replace = {CLAUDE = 'AGENTS'}\nhosts.gemini.exclude = ['qa']"
    project.write("skill-overlay.toml", settings)
    project.template(body="Read CLAUDE and [the guide](guide.md).\n")
    project.write("skills/qa/guide.md", "More on CLAUDE.\n")
    page = visit("skills/qa/")
    switch = page.get_by_role("navigation", name="Host")
    expect(switch).to_contain_text("gemini: excluded")
    switch.get_by_role("link", name="codex").click()
    expect(page.locator(".so-fitted")).to_contain_text("replaces 'CLAUDE' by 'AGENTS'")
    page.get_by_role("link", name="the guide").first.click()
    expect(page.locator(".so-body")).to_have_text("More on AGENTS.")


@in_both_themes
def test_named_files_are_links_and_the_list_is_in_the_contents_and_search(project, visit, theme):
    configure(project, theme)
    named = {
        "refs/okapi.md": "qa/files/refs/okapi.md",
        "qa/refs/okapi.md": "qa/files/refs/okapi.md",
        "~/.claude/skills/kit/ship/steps.md": "ship/files/steps.md",
        "sh ${CLAUDE_SKILL_DIR}/run.sh --all": "qa/files/run.sh",
        "ship/SKILL.md": "ship",
    }
    code = " ".join(f"`{each}`" for each in (*named, "TODO.md", "docs/ship/steps.md", "SKILL.md"))
    links = "[folder](refs/) [outside](../../NOTES.md) [above](..) [gone](gone.md)"
    project.write("skills/qa/SKILL.md", skill_text(body=f"{code}\n\n{links}\n"))
    project.template("ship")
    for name in ("qa/refs/okapi.md", "qa/run.sh", "qa/quagga.txt", "ship/steps.md", "../NOTES.md"):
        project.write(f"skills/{name}", "Text.\n")
    page = visit("skills/qa/")

    found = page.locator(".so-body code a").evaluate_all("links => links.map(a => a.pathname)")
    assert found == [f"/skills/{each}/" for each in named.values()]
    unlinked = ["outside (../../NOTES.md)", "above (..)", "gone (gone.md)"]
    expect(page.get_by_title("The preview has no page for this")).to_have_text(unlinked)
    expect(page.locator("a[href='#so-files']:visible")).to_have_text(["Files"])
    page.get_by_role("link", name="folder").click()
    expect(page).to_have_url(re.compile("/skills/qa/#so-files$"))
    expect(search(page, theme, "quagga").locator("a[href$='#so-files']")).to_have_count(1)


@in_both_themes
def test_task_lists_and_alerts_render(project, visit, theme):
    configure(project, theme)
    project.template(body="- [ ] Open\n- [x] Done\n\n> [!NOTE]\n> Mind the gap.\n")
    body = visit("skills/qa/").locator(".so-body")
    expect(body.get_by_role("checkbox")).to_have_count(2)
    expect(body.locator("li", has=body.page.locator(":checked"))).to_have_text("Done")
    expect(body.locator(".markdown-alert-note p")).to_have_text(["Note", "Mind the gap."])


def test_each_kind_of_layer_shows(project, home, visit):
    configure(project)
    text = skill_text(body="# QA\n\n## Old\n\nOld text.\n\n## Tracking\n\nSend data.\n")
    project.write("skills/qa/SKILL.md", text.replace("---\n", "---\nmodel: opus\n", 1))
    project.overlay(
        "---\nset:\n  model: sonnet\nadd:\n  description: And more.\n---\n"
        "<!-- replace: Old -->\n## New\n\nNew text.\n\n<!-- remove: Tracking -->\n"
    )
    project.write(".claude/skills/qa/SKILL.local/glossary.md", "Terms.\n")
    home.write(".skill-overlay/overlays/_all/SKILL.local.md", "## Tone\n\nBe brief.\n")
    home.overlay("## Mine\n\nMy words.\n")
    page = visit("skills/qa/")
    merged = page.locator("[data-view=merged]")

    expect(merged.locator("tr.so-workspace")).to_contain_text(["sonnet", "And more."])
    expect(merged.locator("del.so-old")).to_have_text("model: opus")
    for words, old in (("Replaces the section 'Old'", "Old text."), ("Removes the", "Send data.")):
        merged.get_by_text(words).click()
        expect(merged.get_by_text(old)).to_be_visible()
        expect(merged.get_by_text(old)).to_have_css("text-decoration-line", "line-through")
    personal = page.get_by_role("region", name="Personal text")
    expect(personal).to_contain_text(["_all/SKILL.local.md:1 For several skills", "My words."])
    expect(personal.first).not_to_contain_text("My words.")
    expect(page.locator(".so-files li")).to_have_text("glossary.md Added by the workspace overlay")
    merged.get_by_role("link", name="Adds the file 'glossary.md'").click()
    expect(page.locator(".so-body")).to_have_text("Terms.")
