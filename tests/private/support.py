"""Find a word in files and archives, and ask the hook what an agent gets."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile

from tests.support import Folder


def unpacked(name, data):
    """Each file with its content; for an archive, each of its members."""
    if name.endswith((".whl", ".zip")):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {f"{name}/{each}": archive.read(each) for each in archive.namelist()}
    if name.endswith(".tar.gz"):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            members = (each for each in archive if each.isfile())
            return {f"{name}/{each.name}": archive.extractfile(each).read() for each in members}
    return {name: data}


def holding(word, path):
    """The files below the path that hold the word."""
    files = (each for item in Folder(path).contents().items() for each in unpacked(*item).items())
    return [name for name, data in files if word.lower().encode() in data.lower()]


def command(folder, *words, stdin=""):
    """Run `skill-overlay` in a process of its own, where it uses its caches. Returns its output."""
    done = subprocess.run(
        [sys.executable, "-m", "hatch_skill_overlay", *words],
        cwd=folder.path,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def handed(folder, name="qa"):
    """What Claude Code's hook hands over when the skill is used in this folder."""
    event = json.dumps({"command_name": name, "cwd": str(folder.path)})
    answer = json.loads(command(folder, "show", "--hook", stdin=event) or "{}")
    return answer.get("hookSpecificOutput", {}).get("additionalContext", "")
