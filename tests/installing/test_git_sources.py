"""Installing from real git, over file:// and over HTTP on loopback."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import QA, needs_modes, needs_symlinks, skill_text, wait_for

LOCK = ".skill-overlay/skill-overlay.lock"


class GitOverHttp(BaseHTTPRequestHandler):
    def answer(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(body)
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if server.login and login != server.login:
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()
            return
        if b"command=fetch" in body and server.fault:
            server.fault()
            return
        variables = {
            "GIT_PROJECT_ROOT": str(server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "") * server.is_modern,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"],
            input=body,
            env=os.environ | variables,
            capture_output=True,
            check=False,
        )
        status = b"404 No" if b"Status: 404" in done.stdout[:200] else b"200 OK"
        self.wfile.write(b"HTTP/1.0 %b\r\n%b" % (status, done.stdout))

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server(repository, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), GitOverHttp) as server:
        server.root, server.requests, server.is_modern = repository.path.parent, [], True
        server.login = server.fault = None
        server.url = f"http://127.0.0.1:{server.server_port}/kit"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def outside_the_cache(home):
    return {name: data for name, data in home.contents().items() if "cache" not in name.lower()}


def test_short_forms_go_through_the_users_own_git(actions, repository, home, live):
    repository.release(body="Newer.\n")
    base = repository.path.parent.as_uri()
    home.write(".gitconfig", f'[url "{base}/"]\ninsteadOf = https://github.com/acme/\n')
    assert actions("install", "acme/kit#v1@qa") == {"qa": "installed"}
    assert "npm" in live.read("SKILL.md")
    assert actions("install", "acme/kit/skills/qa") == {"qa": "upgraded"}
    assert 'source = "https://github.com/acme/kit"\npath = "skills/qa"' in home.read(LOCK)


@pytest.mark.parametrize("is_modern", [True, False])
@pytest.mark.parametrize("size", [7, 40])
def test_an_old_commit_comes_from_any_server(report, server, repository, is_modern, size):
    old = repository.release(body="Old.\n")
    repository.release(body="New.\n")
    server.is_modern = is_modern
    [skill] = report("install", f"{server.url}#{old[:size]}", "qa")["skills"]
    assert skill["commit"] == old


def test_a_fetch_is_shallow_and_a_commit_is_fetched_once(cli, server, home):
    cli("install", server.url)
    assert sum(b"deepen 1" in body for body in server.requests) == 1
    shutil.rmtree(home / ".claude")
    server.requests.clear()
    cli("install")
    assert (home / ".claude/skills/qa/guide.md").exists()
    assert server.requests == []


def test_check_asks_each_repository_once(cli, server, project):
    cli("install", f"{server.url}#main@qa", "--scope=workspace", "--host=claude", "--host=codex")
    cli("install", server.url)
    server.requests.clear()
    cli("update", "--check")
    assert [body.split(b"\n")[0][4:19] for body in server.requests if body] == [b"command=ls-refs"]


def test_list_writes_nothing_but_the_cache(cli, repository, home):
    assert "Use it for ship." in cli("install", repository.url, "--list").stdout
    assert outside_the_cache(home) == {}


@needs_modes
def test_no_hook_filter_or_submodule_runs_and_no_byte_changes(cli, repository, home, tmp_path):
    ran = tmp_path / "ran"
    repository.write(".gitattributes", "*.md filter=x eol=crlf ident export-ignore\n")
    repository.write(".gitmodules", '[submodule "x"]\n\tpath = skills/far\n\turl = ../far\n')
    repository.write("skills/qa/big.bin", "version https://git-lfs.github.com/spec/v1\n")
    repository.write("skills/qa/run.sh", "true\n").chmod(0o755)
    repository.release(body="$Id$\n")
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        home.write(f"hooks/{hook}", f"#!/bin/sh\ntouch {ran}\n").chmod(0o755)
    settings = f'[core]\nautocrlf = true\nhooksPath = ~/hooks\n[filter "x"]\nsmudge = touch {ran}\n'
    home.write(".gitconfig", settings)
    assert cli("install", repository.url).stderr.count("[git.left-out]") == 2
    assert home.read(".claude/skills/qa/SKILL.md") == skill_text(body="$Id$\n")
    assert os.access(home / ".claude/skills/qa/run.sh", os.X_OK)
    assert not ran.exists()


@needs_symlinks
def test_a_link_out_of_the_repository_brings_nothing(ids, cli, repository, source, home):
    (repository / "skills/qa/key.md").symlink_to(home.write("key.md", "Secret.\n"))
    (repository / "out").symlink_to(source.path)
    repository.commit()
    cli("install", repository.url, "qa")
    assert not (home / ".claude/skills/qa/key.md").exists()
    assert ids("install", f"{repository.url}/.git/out") == ["source.empty"]


def test_a_password_is_used_and_neither_stored_nor_printed(cli, server, home):
    home.write(".gitconfig", "[credential]\nhelper = store\n")
    server.login = b"me:hunter2"
    said = cli("install", server.url.replace("//", "//me:hunter2@"), "--json").output
    said += cli("install", server.url.replace("//", "//me:hunter3@"), code=1).output
    assert "[git.failed]" in said
    assert "hunter" not in said
    stored = (path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    assert not any(b"hunter" in data for data in stored)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("network", "cannot reach"),
        ("login", "refused your login"),
        ("ref", "has no branch"),
        ("failed", "cannot fetch"),
        ("timeout", "did not answer"),
    ],
)
def test_a_failed_fetch_is_explained_and_changes_nothing(
    report, cli, server, repository, home, monkeypatch, fault, words
):
    cli("install", f"{server.url}#main")
    repository.release(body="New.\n")
    before, released = outside_the_cache(home), threading.Event()
    if fault == "network":
        server.shutdown()
        server.socket.shutdown(socket.SHUT_RDWR)
        server.server_close()
    elif fault == "ref":
        repository.git("branch", "-m", "trunk")
    elif fault == "login":
        server.login = b"me:pw"
    else:
        monkeypatch.setenv("SKILL_OVERLAY_GIT_TIMEOUT", "3" if fault == "timeout" else "60")
        server.fault = released.wait if fault == "timeout" else released.is_set
    [found] = report("update", code=1)["diagnostics"]
    assert (found["id"], words in found["message"]) == ("git.failed", True)
    released.set()
    assert outside_the_cache(home) == before


def test_a_killed_fetch_leaves_nothing_that_the_next_run_trusts(cli, server, home):
    asked, released = threading.Event(), threading.Event()
    server.fault = lambda: (asked.set(), released.wait())
    with subprocess.Popen(
        [sys.executable, "-m", "hatch_skill_overlay", "install", server.url]
    ) as run:
        wait_for(asked.is_set)
        run.kill()
    released.set()
    assert outside_the_cache(home) == {}
    server.fault = None
    cli("install", server.url)
    assert home.read(".claude/skills/qa/SKILL.md") == skill_text(body=QA)


def test_what_is_not_there_is_named(cli, repository):
    assert "Did you mean 'main'?" in cli("install", f"{repository.url}#mian", code=1).output
    assert "[git.failed]" in cli("install", f"{repository.url}#{'a' * 40}", code=1).output
    assert "Check the URL" in cli("install", f"{repository.url}-gone", code=1).output


def test_suggest_takes_a_repository_of_plain_skills(report, repository, project, actions):
    for name, words in {
        "fixtures": "Write pytest fixtures.",
        "ui": "Click the next button.",
    }.items():
        repository.write(
            f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: {words}\n---\n"
        )
    repository.commit()
    project.write("requirements.txt", "pytest\nclick\n")
    [choice] = report("suggest", "--catalog", repository.url, "--yes")["choices"]
    assert (choice["value"], choice["installed"]) == ("skill:fixtures", True)
    assert report("suggest", "--catalog", repository.url)["choices"][0]["installed"]
    assert actions("update") == {"fixtures": "unchanged"}


def test_suggest_takes_a_marketplace_with_a_plugin_elsewhere(report, repository, project, home):
    far = {"source": "url", "url": repository.url, "ref": "v1"}
    plugins = [
        {"name": "near", "source": "./near", "keywords": ["docker"]},
        {"name": "far", "description": "For Django sites.", "source": far},
    ]
    market = home.write("m/.claude-plugin/marketplace.json", json.dumps({"plugins": plugins}))
    home.write("m/near/skills/images/SKILL.md", skill_text("images"))
    project.write("requirements.txt", "Django\n")
    project.write("Dockerfile", "")
    results = report("suggest", "--catalog", market, "--yes")["results"]
    assert [each["id"] for each in results] == ["images", "far:qa", "far:ship"]


def test_suggest_refuses_the_second_skill_of_one_name(report, repository, project, home):
    far = {"source": "url", "url": repository.url, "ref": "v1"}
    plugins = [
        {"name": "near", "source": "./near", "keywords": ["docker"]},
        {"name": "far", "keywords": ["docker"], "source": far},
    ]
    market = home.write("m/.claude-plugin/marketplace.json", json.dumps({"plugins": plugins}))
    home.write("m/near/skills/qa/SKILL.md", skill_text(body="Near.\n"))
    project.write("Dockerfile", "")
    results = report("suggest", "--catalog", market, "--yes", code=1)["results"]
    actions = {each["id"]: each["action"] for each in results}
    assert actions == {"qa": "installed", "far:qa": "refused", "far:ship": "installed"}
    assert "Near." in project.read(".claude/skills/qa/SKILL.md")


def test_a_catalogs_targets_and_dependencies_count(report, repository, project, actions):
    repository.write(
        "registry-manifest.yaml",
        "catalog:\n"
        "- {id: qa, path: skills/qa, detectionHints: {always: true}, dependencies: [ship]}\n"
        "- {id: ship, path: skills/ship, targets: [claude, github], dependencies: [qa]}\n"
        "- {id: other, path: skills/other, detectionHints: {always: true}, targets: [cursor]}\n",
    )
    repository.commit()
    found = report("suggest", "--catalog", repository.url, "--yes")
    assert [each["id"] for each in found["results"]] == ["ship", "qa"]
    assert (
        "skipped other, because the catalog's 'targets' do not include claude"
        in found["notes"][0]["message"]
    )
    repository.release(body="New.\n")
    assert actions("update") == {"qa": "upgraded", "ship": "unchanged"}
    assert report("suggest", "--catalog", repository.url)["choices"][0]["installed"]
