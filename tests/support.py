"""Short ways to lay out and read back the files of a test."""

import gc
import os
import shutil
import subprocess
import time
from contextlib import suppress

import pytest

QA = "# QA\n\n## Setup\n\nInstall with npm.\n\nUse port 3000.\n\n## Report\n\nList each bug.\n"


def skill_text(name="qa", body="# QA\n\nRun the tests.\n"):
    return f"---\nname: {name}\ndescription: Use it for {name}.\n---\n\n{body}"


class Folder:
    def __init__(self, path):
        path.mkdir(parents=True, exist_ok=True)
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, content):
        """Write text or bytes exactly, with no change of line ends."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def template(self, name="qa", body="# QA\n\n<<USER_OVERLAY>>\n\n## Steps\n\nRun the tests.\n"):
        return self.write(f"skills/{name}/SKILL.md.tmpl", skill_text(name, body))

    def overlay(self, text, name="qa"):
        return self.write(f".claude/skills/{name}/SKILL.local.md", text)

    def contents(self, with_cache=True):
        """Every file below the folder with its bytes, to show that nothing changed."""
        if self.path.joinpath(".cache/skill-overlay/git").exists():
            gc.collect()  # That removes the temporary clones of a command that has failed.
        return {
            path.relative_to(self.path).as_posix(): path.read_bytes()
            for path in sorted(self.path.rglob("*"))
            if path.is_file() and ".git" not in path.parts
            if with_cache or not path.match("skill-overlay/runs/*")
        }

    def git(self, *arguments):
        if os.name == "nt" and not shutil.which("git"):
            pytest.skip("wine has no git")
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *arguments]
        return subprocess.run(
            command, cwd=self.path, check=True, capture_output=True, text=True
        ).stdout

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Save")


needs_symlinks = pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
needs_modes = pytest.mark.skipif(os.name == "nt", reason="Windows has no executable bit")


def wait_for(condition, seconds=30):
    """Poll until another process has done its part. The limit only ends a hung test."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


def typed(script, folder, code=0, keys="y\n" * 20):
    """Run it in a terminal whose user types the keys, and return the screen."""
    if os.name == "nt":
        pytest.skip("Windows has no such terminal")
    ours, theirs = os.openpty()
    os.write(ours, keys.encode())
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(["sh", "-ec", script], cwd=folder.path, **streams) as shell:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # This is how Linux says that the terminal has closed.
            while data := os.read(ours, 4096):
                screen += data
    os.close(ours)
    text = screen.decode().replace("\r\n", "\n")
    assert shell.returncode == code, text
    return text


LARGE = "".join(f"\nLine {number}." for number in range(60))
"""More lines than are taken for a change by hand unasked."""
