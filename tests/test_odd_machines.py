"""Odd names, locales, links and permissions: a result or a clear error, and nothing lost."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hatch_skill_overlay.cli.main import cli as command
from hatch_skill_overlay.disk.cache import cache_folder
from tests.installed.installers import V1, Copy, Gstack, LinkedFolder, shape
from tests.support import LARGE, Folder, needs_symlinks, skill_text, wait_for

PROGRAM = [sys.executable, "-m", "hatch_skill_overlay"]
EDIT = ("edit", "qa", "--why", "Ours", "--old", "npm", "--new", "pnpm")
COMMANDS = [("status",), ("show", "qa"), ("log", "qa"), ("apply",), EDIT, ("revert", "qa")]

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="others refuse such names")
on_posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no such state")


@pytest.fixture
def qa(home):
    return Copy(home).install()


def ids(result):
    return [found["id"] for found in json.loads(result.stdout_bytes)["diagnostics"]]


def forbid(monkeypatch, folder):
    """As after `chmod 0`, which would not hold root back."""

    def guard(real, is_listing):
        def call(path=".", *arguments, **options):
            is_inside = str(path).startswith(f"{folder}{os.sep}")
            if is_inside or (is_listing and str(path) == str(folder)):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return real(path, *arguments, **options)

        return call

    for name in ("stat", "lstat", "listdir", "scandir"):
        monkeypatch.setattr(os, name, guard(getattr(os, name), "dir" in name))


def refuse_links(monkeypatch):
    def symlink(*arguments, **options):
        raise OSError(errno.EPERM, "A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", symlink)


class TestNames:
    @pytest.mark.parametrize("setting", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "cp1252"}])
    def test_spaces_and_accents_work_in_any_locale_and_without_git(self, tmp_path, setting):
        home, project = Folder(tmp_path / "hé me"), Folder(tmp_path / "pro jét")
        home.write(".claude/skills/café x/SKILL.md", V1)
        home.overlay("Say ”日本”.\n", "café x")
        variables = {"HOME": str(home.path), "USERPROFILE": str(home.path), "PATH": ""}
        options = {"cwd": project.path, "env": {**os.environ, **variables, **setting}}
        change = ["edit", "café x", "--why", "Ça", "--old", "npm", "--new", "→"]
        subprocess.run([*PROGRAM, *change], check=True, capture_output=True, **options)
        shown = subprocess.check_output([*PROGRAM, "show", "café x"], **options).decode()
        for text in (shown, home.read(".claude/skills/café x/SKILL.md")):
            assert "with →." in text
            assert "Say ”日本”." in text

    def test_a_hint_quotes_a_name_with_a_space(self, cli, home):
        path = home.write(".claude/skills/my qa/SKILL.md", V1)
        cli("edit", "my qa", *EDIT[2:])
        path.write_bytes(path.read_bytes() + LARGE.encode())
        assert "skill-overlay apply 'my qa' --force" in cli("apply", code=1).stderr

    @on_linux
    def test_a_folder_name_that_is_not_utf8_holds_up_no_other_skill(self, cli, home, qa):
        home.write(".claude/skills/caf\udce9/SKILL.md", skill_text("cafe"))
        home.overlay("Be brief.\n")
        assert ids(cli("apply", "--json")) == ["file.encoding"]
        assert "Be brief." in qa.read()

    def test_an_argument_that_is_not_utf8_is_refused(self, cli, qa):
        assert ids(cli(*EDIT[:-1], "caf\udce9", "--json", code=1)) == ["file.encoding"]
        assert qa.read() == V1

    @on_linux
    @pytest.mark.parametrize("name", ["a:b.md", "..\\b.md", " b.md", "\udce9.md"])
    def test_a_file_name_that_the_ledger_cannot_hold_is_refused(self, cli, qa, name):
        qa.write("Use npm.\n", name)
        assert ids(cli(*EDIT, "--file", name, "--json", code=1)) == ["edit.refused"]
        cli(*EDIT)

    def test_a_file_has_one_history_in_whatever_case_it_is_typed(self, cli, qa):
        cli(*EDIT, "--file", "skill.MD")
        cli(*EDIT[:4], "--old", "forms", "--new", "fields", "--file", "References/GUIDE.md")
        [skill] = json.loads(cli("status", "--json").stdout)["skills"]
        assert [edit["file"] for edit in skill["edits"]] == ["SKILL.md", "references/guide.md"]


class TestFolders:
    def test_a_build_needs_no_home_folder(self, cli, home, project):
        home.path.rmdir()
        project.template()
        cli("build")
        assert "Run the tests." in project.read("build/skills/qa/SKILL.md")
        assert not home.path.exists()

    @on_posix
    def test_an_unknown_home_is_not_a_folder_named_tilde(self, cli, project, monkeypatch):
        monkeypatch.delenv("HOME")
        monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
        project.template()
        result = cli("install", ".", "--scope", "personal", "--dry-run")
        assert "/HOME-is-not-set/.claude/skills/qa" in result.stdout

    @on_posix
    @pytest.mark.parametrize("name", ["status", "build", "check", "apply"])
    def test_a_current_folder_that_was_deleted_is_named(self, cli, project, name):
        project.path.rmdir()
        assert "the current folder no longer exists" in cli(name, code=1).stderr

    @pytest.mark.parametrize("name", [".claude/plugins/cache/market/kit/1.0", ".codex"])
    def test_a_forbidden_folder_holds_up_no_other_skill(self, cli, home, qa, monkeypatch, name):
        forbid(monkeypatch, Folder(home / name).path)
        cli(*EDIT)
        assert "pnpm" in qa.read()

    @on_posix
    def test_a_forbidden_store_does_not_pass_for_an_empty_one(self, cli, home, qa, monkeypatch):
        cli(*EDIT)
        qa.upgrade()
        forbid(monkeypatch, home / ".skill-overlay")
        assert ids(cli("status", "--json", code=1)) == ["file.inaccessible"]

    @needs_symlinks
    @pytest.mark.parametrize("fault", ["broken link", "looping link", "wrong kind"])
    @pytest.mark.parametrize(
        "name",
        [
            ".claude/skills/qa",
            ".claude/skills/qa/SKILL.md",
            ".claude/skills/qa/SKILL.local.md",
            ".claude/skills",
            ".skill-overlay",
            ".skill-overlay/qa/ledger.md",
        ],
    )
    def test_all_comes_back_once_a_spoilt_path_is_mended(self, cli, home, qa, name, fault):
        home.overlay("Be brief.\n")
        cli(*EDIT)
        wanted, path = qa.read(), home / name
        aside = path.rename(home / "aside")
        if fault != "wrong kind":
            path.symlink_to(path.name if fault == "looping link" else "nowhere")
        elif aside.is_dir():
            path.touch()
        else:
            path.mkdir()
        for arguments in COMMANDS[:4]:
            result = CliRunner().invoke(command, arguments, catch_exceptions=False)
            assert result.exit_code == 0 or "error: " in result.stderr
        (path.rmdir if os.path.isdir(path) else path.unlink)()
        aside.rename(path)
        cli("apply")
        assert qa.read() == wanted


class TestWithoutTheRightToMakeLinks:
    def test_a_copied_skill_needs_none(self, cli, project, monkeypatch):
        refuse_links(monkeypatch)
        project.template(body="Use npm.\n")
        cli("build")
        cli("install", ".", "--scope", "workspace")
        shutil.rmtree(project / "skills")
        for arguments in COMMANDS:
            cli(*arguments)
        assert project.read(".claude/skills/qa/SKILL.md") == skill_text(body="Use npm.\n")

    @needs_symlinks
    def test_revert_leaves_a_copy_where_a_link_was(self, cli, home, monkeypatch):
        qa = Gstack(home).install()
        refuse_links(monkeypatch)
        cli(*EDIT)
        cli("revert", "qa")
        assert shape(qa.folder / "SKILL.md") == V1.encode()

    @needs_symlinks
    def test_a_linked_checkout_is_left_alone_with_the_way_out(self, cli, home, monkeypatch):
        qa = LinkedFolder(home).install()
        before = shape(home / ".claude"), shape(qa.checkout)
        refuse_links(monkeypatch)
        assert "Replace this link by a copy" in cli(*EDIT, code=1).stderr
        assert (shape(home / ".claude"), shape(qa.checkout)) == before


@on_posix
class TestStopping:
    def test_a_reader_that_has_left_gets_no_traceback(self, project, qa):
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run([*PROGRAM, "show", "qa"], stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert (done.returncode, done.stderr) == (1, b"")

    @pytest.mark.usefixtures("ctrl_c")
    def test_ctrl_c_ends_a_watch_without_a_traceback(self, home, project, qa):
        home.overlay("Be brief.\n")
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen([*PROGRAM, "apply", "--watch"], **pipes) as process:
            try:
                wait_for(lambda: "Be brief." in qa.read())
                process.send_signal(signal.SIGINT)
                assert b"Traceback" not in process.communicate(timeout=30)[1]
            finally:
                process.kill()

    def test_the_hook_gives_no_traceback_to_a_reader_that_has_left(self, home, project, qa):
        home.overlay("Be brief.\n")
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run([*PROGRAM, "apply", "--hook"], stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert (done.stderr, "Be brief." in qa.read()) == (b"", True)


def test_without_a_home_no_cache_is_sought_in_the_current_folder(monkeypatch):
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    assert "HOME-is-not-set" in cache_folder()


def test_a_workspaces_skill_is_changed_though_the_home_folder_is_read_only(
    cli, project, home, monkeypatch
):
    project.write(".claude/skills/qa/SKILL.md", skill_text())
    project.overlay("First.\n")
    cli("apply")
    (home / ".skill-overlay/.lock").unlink(missing_ok=True)
    before, real = home.contents(), os.access
    monkeypatch.setattr(os, "access", lambda p, m: str(home.path) not in str(p) and real(p, m))
    project.overlay("Second.\n")
    cli("apply")
    assert "Second." in project.read(".claude/skills/qa/SKILL.md")
    assert home.contents() == before
