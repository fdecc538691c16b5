"""Installing from a site's `.well-known` index, over HTTP on loopback."""

import base64
import hashlib
import io
import json
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hatch_skill_overlay.installing import sites
from hatch_skill_overlay.project.well_known import FOLDER, INDEX, SCHEMA
from tests.mkdocs.support import build, configure
from tests.support import Folder, skill_text

LOCK = ".skill-overlay/skill-overlay.lock"


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        site.requests.append((self.path, login))
        if site.login and login != site.login:
            self.send_error(401)
        elif answer := site.answers.get(self.path):
            answer(self)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


def redirect(url):
    return lambda handler: handler.wfile.write(
        f"HTTP/1.0 302 x\r\nLocation: {url}\r\n\r\n".encode()
    )


def packed(files, form="zip"):
    buffer = io.BytesIO()
    if form == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name, text in files.items():
                (member := tarfile.TarInfo(name)).size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Site(Folder):
    def entry(self, name, data=None, kind="skill-md"):
        data = data or skill_text(name).encode()
        self.write(f"files/{name}", data)
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        return {"name": name, "type": kind, "url": f"../../files/{name}", "digest": digest}

    def list(self, *entries):
        self.write(INDEX, json.dumps({"$schema": SCHEMA, "skills": entries}))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def start(name):
        site = Site(tmp_path / name)
        handler = partial(Handler, directory=site.path)
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.site, site.requests, site.answers, site.login = site, [], {}, None
        site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return site

    with ExitStack() as stack:
        yield start


@pytest.fixture
def site(serve):
    return serve("www")


def test_our_own_site_is_installed_customised_changed_and_updated(
    site, tmp_path, cli, actions, edit, home, live, monkeypatch
):
    monkeypatch.setenv("NO_MKDOCS_2_WARNING", "1")
    configure(author := Folder(tmp_path / "author"))

    def publish(last):
        author.write("skills/qa/SKILL.md.tmpl", skill_text(body=f"# QA\n\nRun npm.\n\n{last}\n"))
        build(author, "--site-dir", str(site / "docs"))

    author.write("skills/qa/guide.md", "Read the log.\n")
    author.write("skills/ship/SKILL.md", skill_text("ship"))
    publish("Report {{ 1 + 1 }} faults.")
    assert actions("install", f"{site.url}/docs/") == {"qa": "installed", "ship": "installed"}
    assert f'source = "{site.url}/docs/{INDEX}"' in home.read(LOCK)
    edit("Run npm.", "Run pnpm.")
    cli("update", "--check")

    publish("Report all faults.")
    assert actions("update", "--check", code=1) == {"qa": "outdated", "ship": "unchanged"}
    assert actions("update") == {"qa": "upgraded", "ship": "unchanged"}
    assert "Run pnpm.\n\nReport all faults." in live.read("SKILL.md")

    shutil.rmtree(home / ".claude")
    shutil.rmtree(sites.cache_folder())
    assert actions("install") == {"qa": "installed", "ship": "installed"}
    assert live.read("guide.md") == "Read the log.\n"
    cli("update", "--rollback")
    assert "Run pnpm.\n\nReport 2 faults." in live.read("SKILL.md")
    assert actions("install", f"{site.url}/docs", "qa") == {"qa": "upgraded"}


@pytest.mark.parametrize("folder", [FOLDER, ".well-known/skills"])
def test_the_older_index_lists_files(site, actions, live, folder):
    entry = {"name": "qa", "files": ["SKILL.md", "notes/a #1.md"]}
    site.write(f"{folder}/index.json", json.dumps({"skills": [entry]}))
    site.write(f"{folder}/qa/SKILL.md", skill_text())
    for text, command in (("One.\n", ["install", site.url]), ("Two.\n", ["update"])):
        site.write(f"{folder}/qa/notes/a #1.md", text)
        actions(*command)
        assert live.read("notes/a #1.md") == text
    (site / f"{folder}/qa/notes/a #1.md").unlink()
    assert actions("update", code=1) == {"qa": "refused"}
    assert live.read("notes/a #1.md") == "Two.\n"


@pytest.mark.parametrize("form", ["zip", "tar"])
def test_an_archive_is_installed_under_its_name_in_the_index(site, actions, home, form):
    data = packed({"SKILL.md": skill_text(), "a/b.md": "B.\n"}, form)
    site.list(site.entry("kit-qa", data, "archive"))
    assert actions("install", site.url) == {"kit-qa": "installed"}
    assert "name: kit-qa" in home.read(".claude/skills/kit-qa/SKILL.md")
    assert home.read(".claude/skills/kit-qa/a/b.md") == "B.\n"
    assert actions("update") == {"kit-qa": "unchanged"}


@pytest.mark.parametrize("ending", [f"/{INDEX}@qa", f"/{FOLDER}/qa", "/#@qa"])
def test_only_the_named_skill_is_downloaded_and_only_once(site, actions, ending):
    site.list(site.entry("qa"), site.entry("ship"))
    assert actions("install", site.url + ending) == {"qa": "installed"}
    assert [path for path, _ in site.requests if "files" in path] == ["/files/qa"]
    site.requests.clear()
    assert actions("install", "--dry-run") == {"qa": "unchanged"}
    assert [path for path, _ in site.requests] == [f"/{INDEX}"]


@pytest.mark.parametrize(
    "flaw",
    [
        {"digest": f"sha256:{'0' * 64}"},
        {"digest": None},
        {"type": "bundle"},
        {"type": "archive"},
        {"url": "gone"},
        {"url": "file:///qa"},
        {"url": "http://["},
        {"url": "/loop"},
    ],
)
def test_a_flawed_skill_is_refused_and_the_others_go_on(site, cli, actions, home, flaw):
    site.answers["/loop"] = redirect("/loop")
    site.list(site.entry("qa") | flaw, site.entry("ship"))
    assert "[install.source]" in cli("install", site.url, "--list", code=None).output
    assert actions("install", site.url, code=1) == {"qa": "refused", "ship": "installed"}
    assert not (home / ".claude/skills/qa").exists()


def test_no_name_leads_out_of_its_folder(site, actions, report):
    data = packed({"SKILL.md": skill_text(), "../x": ""})
    site.list(site.entry("qa", data, "archive"), site.entry("ship") | {"name": "../ship"}, 7)
    assert actions("install", site.url, code=1) == {"qa": "refused"}
    assert "'../ship'" in str(report("install", site.url, code=1)["diagnostics"])
    site.write(INDEX, json.dumps({"skills": [{"name": "qa", "files": ["../../../files/ship"]}]}))
    assert actions("install", site.url, code=1) == {"qa": "refused"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "status 404"),
        ("<html>", "is not JSON"),
        ('{"$schema": "v9", "skills": []}', "unknown format v9"),
        ('{"skills": []}', "lists no skills"),
    ],
)
def test_what_is_no_index_is_explained(site, cli, text, words):
    if text:
        site.write(INDEX, text)
    assert words in cli("install", site.url, code=1).output


def test_no_part_of_a_sites_address_is_passed_over(site, cli, home):
    site.list(site.entry("qa"))
    for ending in ("/docs/qa", "#v1", "?v=1", f"/{INDEX}#v1", f"/{FOLDER}/ship"):
        cli("install", site.url + ending, code=1)
    assert not (home / ".claude").exists()


def test_a_restore_refuses_what_the_site_has_changed(site, cli, ids, home):
    site.list(site.entry("qa"))
    cli("install", site.url)
    site.list(site.entry("qa", skill_text(body="New.\n").encode()))
    shutil.rmtree(home / ".claude")
    assert ids("install") == ["lock.digest"]


def test_a_skill_that_left_the_index_stays(site, cli, actions):
    site.list(site.entry("qa"), site.entry("ship"))
    cli("install", site.url)
    site.list(site.entry("ship"))
    assert actions("update") == {"qa": "dropped", "ship": "unchanged"}


def test_another_site_is_another_source(serve, site, cli, ids):
    other = serve("other")
    site.list(site.entry("qa"))
    other.list(other.entry("qa", skill_text(body="Other.\n").encode()))
    cli("install", site.url)
    assert ids("install", other.url) == ["install.other-source"]


def test_a_damaged_download_in_the_cache_is_fetched_again(site, cli, actions, home):
    site.list(site.entry("qa"))
    cli("install", site.url)
    for path in filter(lambda each: each.is_file(), home.path.glob("**/sites/**/*")):
        path.write_text("Damaged.\n")
    assert actions("update") == {"qa": "unchanged"}


def test_a_change_by_hand_is_told_from_the_sites_original(site, cli, home, live):
    site.list(site.entry("qa", skill_text(body="Run npm.\n\nReport.\n").encode()))
    cli("install", site.url)
    for path in (home / ".skill-overlay").iterdir():
        if path.is_dir():
            shutil.rmtree(path)
    live.write("SKILL.md", live.read("SKILL.md").replace("npm", "pnpm"))
    cli("edit", "qa", "--capture", "--why", "We use pnpm")
    site.list(site.entry("qa", skill_text(body="Run npm.\n\nReport all.\n").encode()))
    cli("update")
    assert "Run pnpm.\n\nReport all." in live.read("SKILL.md")


def test_a_login_goes_only_to_the_site_and_is_not_kept(serve, site, cli, home):
    other, site.login = serve("other"), b"me:hunter2"
    site.list(other.entry("qa"))
    site.answers["/files/qa"] = redirect(f"{other.url}/files/qa")
    said = cli("install", site.url.replace("//", "//me:hunter2@")).output
    assert other.requests == [("/files/qa", b"")]
    assert "hunter2" not in said + str(home.contents())
    assert "~/.netrc" in cli("update", code=1).output
    home.write(".netrc", "machine 127.0.0.1 login me password hunter2\n").chmod(0o600)
    cli("update")


def test_the_users_proxy_is_used(serve, site, actions, monkeypatch):
    proxy, entry = serve("proxy"), site.entry("qa")
    index = json.dumps({"$schema": SCHEMA, "skills": [entry]})
    for path, text in {INDEX: index, "files/qa": skill_text()}.items():
        data = f"HTTP/1.0 200 OK\r\n\r\n{text}".encode()
        proxy.answers[f"{site.url}/{path}"] = lambda handler, data=data: handler.wfile.write(data)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "none.invalid")
    assert actions("install", f"{site.url}/{INDEX}") == {"qa": "installed"}
    assert site.requests == []


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("down", "the server is down, or cannot be reached"),
        ("proxy", "your proxy cannot be reached, or refuses the request"),
        ("tls", "no secure connection could be made, or its certificate is not trusted"),
        ("hangs up", "the server broke off its answer"),
    ],
)
def test_a_failed_connection_is_explained_plainly(site, report, monkeypatch, fault, reason):
    site.answers[f"/{INDEX}"] = lambda handler: None
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        if fault == "proxy":
            monkeypatch.setenv("http_proxy", down)
            monkeypatch.setenv("no_proxy", "none.invalid")
        url = {"down": down, "tls": site.url.replace("http", "https")}.get(fault, site.url)
        [found] = report("install", f"{url}/{INDEX}", code=1)["diagnostics"]
    assert found["message"] == f"cannot download {url}/{INDEX}: {reason}"
    assert "try again" in found["hint"]


def test_a_server_that_never_ends_is_given_up(site, cli, monkeypatch):
    released = threading.Event()

    def trickle(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nSlow: ")
        while not released.wait(0.1):
            handler.wfile.write(b"x")

    site.answers[f"/{INDEX}"] = trickle
    monkeypatch.setenv("SKILL_OVERLAY_GIT_TIMEOUT", "1")
    said = cli("install", f"{site.url}/{INDEX}", code=None).output
    released.set()
    assert "did not answer within 1 seconds" in said


def test_the_size_of_the_index_and_of_all_downloads_is_limited(site, ids, monkeypatch):
    site.write(INDEX, " " * 9 * 2**20)
    assert "file.too-large" in ids("install", site.url)
    monkeypatch.setattr(sites, "FILE_BYTES", 3000)
    site.list(*(site.entry(n, skill_text(n, "x" * 2000).encode()) for n in ("qa", "ship")))
    assert "file.too-large" in ids("install", site.url)


def test_only_a_site_loads_the_http_client(repository):
    command = [sys.executable, "-Ximporttime", "-m", "hatch_skill_overlay", "install"]
    done = subprocess.run([*command, repository.url], capture_output=True, check=True)
    assert b"urllib3" not in done.stderr


def test_a_skill_inside_a_listed_skill_stays_among_its_files(site, actions, home):
    data = packed({"SKILL.md": skill_text(), "web/client/SKILL.md": skill_text("client")})
    site.list(site.entry("qa", data, "archive"))
    assert actions("install", site.url) == {"qa": "installed"}
    assert home.read(".claude/skills/qa/web/client/SKILL.md") == skill_text("client")
