import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.mkdocs.support import serving

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(autouse=True)
def _quiet_and_tidy(monkeypatch, tmp_path):
    monkeypatch.setenv("NO_MKDOCS_2_WARNING", "1")
    # A server that is terminated leaves its site behind.
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"this needs Chromium: none of {', '.join(_BROWSERS)} is on PATH")
    # The limit only ends a hung test.
    expect.set_options(timeout=30_000)
    environment = {**os.environ, "HOME": str(tmp_path_factory.mktemp("browser"))}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, env=environment)


@pytest.fixture
def visit(browser, project):
    """Serve the project and open a page of it.

    The test fails if any page throws, opens a dialog or asks another host for something.
    """
    mishaps = []

    def start(path, *flags, server=serving, **options):
        url = stack.enter_context(server(project, *flags))
        context = stack.enter_context(browser.new_context(base_url=url, **options))
        context.route(lambda wanted: not wanted.startswith(url), refuse)
        page = context.new_page()
        page.on("pageerror", lambda problem: mishaps.append(f"threw {problem}"))
        page.on("dialog", lambda dialog: (mishaps.append("ran a script"), dialog.dismiss()))
        page.goto(path)
        return page

    def refuse(route):
        mishaps.append(f"asked for {route.request.url}")
        route.abort()

    with ExitStack() as stack:
        yield start
    assert mishaps == []
