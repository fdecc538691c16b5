"""Run the real `mkdocs` command on a test's project."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from tests.support import wait_for

MKDOCS = [sys.executable, "-m", "mkdocs"]
PREVIEW = [sys.executable, "-m", "hatch_skill_overlay", "preview"]
THEMES = {
    "mkdocs": {"name": "mkdocs", "color_mode": "auto", "user_color_mode_toggle": True},
    "material": {
        "name": "material",
        "features": ["content.code.copy", "navigation.footer", "search.highlight"],
    },
}
in_both_themes = pytest.mark.parametrize("theme", THEMES)


def configure(project, theme="mkdocs", options=None, **settings):
    plugin = {"skill-overlay": options} if options else "skill-overlay"
    config = {"site_name": "Test", "theme": THEMES[theme] if isinstance(theme, str) else theme}
    config |= {"plugins": ["search", plugin], **settings}
    project.write("mkdocs.yml", yaml.safe_dump(config, sort_keys=False))
    project.write("docs/index.md", "# Home\n")


def build(project, *flags, code=0, command=MKDOCS):
    """Returns the log."""
    result = subprocess.run([*command, "build", *flags], cwd=project.path, capture_output=True)
    # On Windows, MkDocs writes to a pipe in the system's code page.
    log = (result.stdout + result.stderr).decode(errors="replace").replace("\r\n", "\n")
    assert result.returncode == code, log
    assert "Traceback" not in log
    return log


def search_entries(project):
    return json.loads(project.read("site/search/search_index.json"))["docs"]


def search(page, theme, words):
    """Returns the results. Either theme drops a query typed before its index has loaded."""
    if theme == "mkdocs":
        page.get_by_role("link", name="Search").click()
    box = page.locator("#mkdocs-search-query, .md-search__input")
    results = page.locator("#mkdocs-search-results, .md-search-result__list")
    for _ in range(100):
        box.clear()
        box.press_sequentially(words)
        page.wait_for_timeout(200)
        if results.locator("a").count():
            break
    return results


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_log(project):
    return project.path.parent / "serve.log"


@contextmanager
def running(project, *command):
    """Yields the server's process, once it serves."""
    log = server_log(project)
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=project.path, stdout=output, stderr=output)
    try:
        wait_for(lambda: server.poll() is not None or b"Serving on" in log.read_bytes())
        assert server.poll() is None, log.read_text()
        yield server
        assert "Traceback" not in log.read_text(encoding="utf-8", errors="replace")
    finally:
        server.terminate()
        server.wait()


@contextmanager
def serving(project, *flags):
    """Run `mkdocs serve`. Yields the site's URL."""
    address = f"127.0.0.1:{free_port()}"
    with running(project, *MKDOCS, "serve", "--dev-addr", address, *flags):
        yield f"http://{address}/"


@contextmanager
def previewing(project, *flags):
    """Run `skill-overlay preview`. Yields the site's URL."""
    port = free_port()
    with running(project, *PREVIEW, f"--port={port}", *flags):
        yield f"http://127.0.0.1:{port}/"
