import pytest
from playwright.sync_api import expect

from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.mkdocs.preview import plan_preview
from hatch_skill_overlay.mkdocs.watching import Cache
from tests.mkdocs.support import build, configure
from tests.pins.support import DIGEST, VENDORED, pin


@pytest.fixture(autouse=True)
def _wrapped(cli, project):
    project.template()
    configure(project)
    cli("wrap", project.write(VENDORED, DIGEST), "--ref", "acme/digest")
    project.commit()


def test_the_preview_shows_pin_and_grant_and_follows_drift(project, visit):
    page = visit("skills/")
    table = page.get_by_role("table", name="Pins and grants")
    expect(table).to_contain_text(f"pinned {pin(DIGEST)[:19]}")
    table.get_by_role("link", name="acme/digest").click()
    expect(page.locator("#so-top")).to_have_text("digest")
    expect(table).to_contain_text("fs.read, web.search")
    project.write(VENDORED, DIGEST + "More.\n")
    expect(table).to_contain_text("stale")
    expect(page.locator(".so > .so-diff")).to_contain_text("+More.")


def test_a_built_site_has_the_grant_and_not_the_borrowed_text(project):
    project.write(VENDORED, DIGEST + "Their words.\n")
    build(project, "--strict")
    assert ">stale<" in project.read("site/skills/index.html")
    site = [data for name, data in project.contents().items() if name.startswith("site/")]
    assert not any(b"Their words" in data for data in site)


def test_a_built_site_says_what_the_user_granted_and_why(cli, project):
    cli("wrap", VENDORED, "--grant", "fs.write", "--why", "It saves <b>")
    build(project, "--strict")
    assert "Granted fs.write: It saves &lt;b&gt;" in project.read("site/skills/index.html")


@pytest.mark.parametrize("settings", ["", 'ignore = ["secret.found"]'])
def test_a_borrowed_skill_with_a_secret_gets_no_page(project, settings):
    project.write("skill-overlay.toml", settings)

    def names():
        preview = plan_preview(project.path, Table({"path": "skills"}), True, None, Cache())
        return [view.name for view in preview.views]

    assert names() == ["qa", "digest"]
    project.write(VENDORED, DIGEST + "Use ghp_" + "9fKq2LmZx7RtB4vNc8WdY3hJs6PgA1eUo5Xi\n")
    assert names() == ["qa"]
