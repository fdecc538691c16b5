"""Which files a commit gives, on any machine, and how much of a repository is fetched for them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from hatch_skill_overlay.disk.cache import cache_folder
from tests.installing.conftest import Repository
from tests.support import needs_symlinks, skill_text

LOCK = ".skill-overlay/skill-overlay.lock"


@pytest.fixture
def hub(repository, home):
    """Lead the URLs of the large hosts to the repository."""
    starts = ("github.com/acme", "gitlab.com/acme", "dev.azure.com/acme/_git", "codeberg.org/acme")
    rules = "".join(f"insteadOf = https://{start}/\n" for start in starts)
    home.write(".gitconfig", f'[url "{repository.path.parent.as_uri()}/"]\n{rules}')


@pytest.fixture
def linked(repository):
    repository.write("common/run.sh", "true\r\n")
    repository.write("common/deep/a.md", "A.\n")
    repository.write("other/b.md", "B.\n")
    for name, target in {
        "skills/qa/scripts": "../../alias",
        "skills/qa/b.md": "../../common/../other/b.md",
        "skills/qa/top": "../..",
        "skills/qa/nowhere": "gone",
        "alias": "common",
        "common/deep/b.md": "../../other/b.md",
    }.items():
        (repository / name).symlink_to(target)
    repository.commit()
    return repository


def forget(home):
    shutil.rmtree(home / ".claude")
    shutil.rmtree(cache_folder())


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(
    ("address", "ref"),
    [
        ("https://github.com/acme/kit/tree/fix/T-1/skills/qa", "fix/T-1"),
        ("https://github.com/acme/kit/blob/fix%2FT-1/skills/qa/SKILL.md?plain=1", "fix/T-1"),
        ("https://raw.githubusercontent.com/acme/kit/refs/heads/fix/T-1/skills/qa", "fix/T-1"),
        ("https://github.com/acme/kit/tree/@acme/kit@1.0.0/skills/qa", "@acme/kit@1.0.0"),
        ("https://github.com/acme/kit/releases/tag/kit@next", "kit@next"),
        ("acme/kit#@acme/kit@1.0.0@qa", "@acme/kit@1.0.0"),
        ("acme/kit#kit@next", "kit@next"),
        ("gitlab:acme/kit/-/tree/v1/skills?ref_type=heads", "refs/heads/v1"),
        ("https://codeberg.org/acme/kit/src/branch/fix/T-1/skills", "fix/T-1"),
        ("https://dev.azure.com/acme/_git/kit?path=/skills&version=GBfix/T-1", "fix/T-1"),
    ],
)
def test_an_address_leads_to_its_ref(report, actions, repository, live, address, ref):
    repository.git("checkout", "-qb", "fix/T-1")
    repository.release(body="Fixed.\n", tag="@acme/kit@1.0.0")
    repository.git("tag", "kit@next")
    repository.git("branch", "v1")
    repository.git("checkout", "-q", "main")
    repository.git("tag", "fix")
    repository.git("tag", "kit")
    assert report("install", address, "qa")["skills"][0]["ref"] == ref
    assert "Fixed." in live.read("SKILL.md")
    assert actions("update") == {"qa": "unchanged"}


@needs_symlinks
@pytest.mark.parametrize("folder", ["", "/.git/skills/qa"])
def test_links_give_the_same_files_where_none_can_be_made(
    cli, linked, home, live, monkeypatch, folder
):
    cli("install", linked.url + folder, "qa")
    before, lock = live.contents(), home.read(LOCK)
    assert (before["scripts/run.sh"], before["scripts/deep/b.md"]) == (b"true\r\n", b"B.\n")
    home.write(".gitconfig", "[core]\nsymlinks = false\nautocrlf = true\neol = crlf\n")

    def refuse(*_, **__):
        raise PermissionError

    for symlink in (os.symlink, refuse):
        monkeypatch.setattr(os, "symlink", symlink)
        forget(home)
        cli("install")
        assert (live.contents(), home.read(LOCK)) == (before, lock)


@pytest.mark.usefixtures("hub")
def test_a_clone_with_other_line_ends_is_left_as_it_is(cli, edit, repository, project):
    repository.write("skills/qa/run.bat", "rem\r\n")
    repository.commit()
    cli("install", "acme/kit", "--scope=workspace")
    edit("npm", "pnpm")
    project.commit()
    project.git("config", "core.autocrlf", "true")
    shutil.rmtree(project / ".claude")
    (project / "skill-overlay.lock").unlink()
    project.git("checkout", ".")
    before = project.contents()
    assert b"\r\n" in before[".claude/skills/qa/guide.md"]
    for command in ("install", "install acme/kit --scope=workspace", "update"):
        cli(*command.split())
        assert project.contents() == before


@pytest.mark.parametrize("size", [0, 9, 64])
def test_a_sha256_repository_is_locked_and_updated(actions, tmp_path, home, size):
    kit = Repository(tmp_path / "kit")
    kit.git("init", "-qb", "main", "--object-format=sha256")
    commit = kit.release()
    assert actions("install", f"{kit.url}/.git/skills#{commit[:size]}") == {"qa": "installed"}
    kit.release(body="New.\n")
    forget(home)
    assert actions("install") == {"qa": "installed"}
    assert actions("update") == {"qa": "unchanged" if size else "upgraded"}


@pytest.mark.parametrize("ban", ['[protocol "file"]', "[protocol]"])
def test_the_users_ban_on_a_protocol_holds(cli, repository, home, monkeypatch, ban):
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL")
    home.write(".gitconfig", f"{ban}\nallow = never\n")
    for ref in ("main", repository.first):
        assert "forbid this protocol" in cli("install", f"{repository.url}#{ref}", code=1).output


@pytest.mark.parametrize("damage", ["remove", "change", "add"])
def test_a_damaged_cache_is_fetched_again(cli, actions, repository, live, damage):
    cli("install", repository.url, "qa")
    before, [guide] = live.contents(), Path(cache_folder()).rglob("guide.md")
    if damage == "remove":
        guide.unlink()
    else:
        guide.with_stem("guide" if damage == "change" else "more").write_text("Read the dog.\n")
    assert actions("update") == {"qa": "unchanged"}
    assert live.contents() == before


@needs_symlinks
def test_only_the_folder_and_what_it_links_to_is_fetched(cli, linked, live):
    linked.write("media/demo.bin", "Large.\n")
    linked.commit()
    linked.git("config", "uploadpack.allowFilter", "true")
    linked.git("config", "uploadpack.allowAnySHA1InWant", "true")
    # The server fails if it is asked for what it does not have.
    for name in ("media/demo.bin", "skills/ship/SKILL.md"):
        blob = linked.git("rev-parse", f"HEAD:{name}").strip()
        (linked / f".git/objects/{blob[:2]}/{blob[2:]}").unlink()
    cli("install", f"{linked.url}/.git/skills/qa")
    assert live.read("scripts/deep/b.md") == "B.\n"


@pytest.mark.parametrize("filters", ["true", "false"])
def test_a_server_that_gives_no_single_files_serves_a_folder(cli, repository, home, live, filters):
    repository.write("media/demo.bin", "Large.\n")
    repository.commit()
    repository.git("config", "uploadpack.allowFilter", filters)
    home.write(".gitconfig", "[protocol]\nversion = 0\n")
    cli("install", f"{repository.url}/.git/skills/qa")
    assert live.read("guide.md") == "Read the log.\n"
    assert not list(Path(cache_folder()).rglob("demo.bin"))


def test_a_folder_of_templates_gets_its_project(cli, repository, live):
    (repository / "skills/qa/SKILL.md").unlink()
    repository.write("skill-overlay.toml", '[variables]\ntool = "uv"\n')
    repository.write("skills/qa/SKILL.md.tmpl", skill_text(body="Run {{ tool }}.\n"))
    repository.commit()
    cli("install", f"{repository.url}/.git/skills/qa")
    assert "Run uv." in live.read("SKILL.md")


def test_a_small_commit_that_expands_hugely_is_not_written(ids, repository, home):
    def tree(rows):
        command = ["git", "-C", repository.path, "mktree"]
        return subprocess.run(command, input=rows, text=True, capture_output=True).stdout.strip()

    big = repository.git("hash-object", "-w", str(repository.write("big", "x" * 2**21))).strip()
    files = tree("".join(f"100644 blob {big}\t{number}\n" for number in range(600)))
    repository.git("tag", "huge", repository.git("commit-tree", "-m", "Huge", files).strip())
    assert ids("install", f"{repository.url}#huge") == ["file.too-large"]
    assert sum(map(len, home.contents().values())) < 2**21
