"""Run the real `mkdocs` command on a test's project."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml

from tests.support import wait_for

MKDOCS = [sys.executable, "-m", "mkdocs"]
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
    result = subprocess.run(
        [*command, "build", *flags], cwd=project.path, capture_output=True, encoding="utf-8"
    )
    log = result.stdout + result.stderr
    assert result.returncode == code, log
    assert "Traceback" not in log
    return log


def search_entries(project):
    return json.loads(project.read("site/search/search_index.json"))["docs"]


@contextmanager
def serving(project, *flags):
    """Yields the site's URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = project.path.parent / "serve.log"
    with log.open("wb") as output:
        command = [*MKDOCS, "serve", "--dev-addr", address, *flags]
        server = subprocess.Popen(command, cwd=project.path, stdout=output, stderr=output)
    try:
        wait_for(lambda: server.poll() is not None or b"Serving on" in log.read_bytes())
        assert server.poll() is None, log.read_text()
        yield f"http://{address}/"
        assert "Traceback" not in log.read_text(encoding="utf-8", errors="replace")
    finally:
        server.terminate()
        server.wait()
