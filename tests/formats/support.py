"""Turn files into a recording, and lay a recording out as files again.

A recording maps each path to the lines of its text, or for a binary file to a table with `base64`.
"""

import base64
import hashlib
import json
import os
import re
from pathlib import Path

from tests.support import Folder

ROOT = "@ROOT@"
"""Stands in a recording for the folder that holds `home` and `work`."""


def _digest(path):
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def local_names(root):
    """What a recording says in place of each text that depends on where the files lie."""
    unsure = f"{root / 'home/.skill-overlay'}\n{root / 'home/.claude/skills/unsure'}"
    return {
        ".seen/@UNSURE@.json": f".seen/{_digest(unsure)[:16]}.json",
        f".links/{_digest(f'{ROOT}/ship')[:16]}.json": (
            f".links/{_digest(root / 'home/.claude/skills/ship')[:16]}.json"
        ),
        ".previous/@WORK@/": f".previous/{_digest(root / 'work')[:12]}/",
        f"file://{ROOT}": root.path.as_uri(),
        # Local paths occur only inside JSON and TOML strings.
        ROOT: json.dumps(root.path.as_posix())[1:-1],
    }


def packed(data):
    try:
        return data.decode().splitlines(keepends=True)
    except UnicodeDecodeError:
        return {"base64": base64.encodebytes(data).decode().split()}


def recording(name):
    return json.loads((Path(__file__).with_name(name) / "files.json").read_text(encoding="ascii"))


def unpack(name, root):
    names = local_names(root)

    def local(text):
        for neutral, ours in names.items():
            text = text.replace(neutral, ours)
        return text

    for path, content in recording(name).items():
        if isinstance(content, list):
            root.write(local(path), local("".join(content)))
        else:
            root.write(local(path), base64.b64decode("".join(content["base64"])))


def stored(root):
    """Every file below the folder, but for caches and what only keeps two runs apart."""
    files = Folder(root).contents().items()
    return {name: data for name, data in files if not re.match(r"cache/|.*/\.lock$", name)}
