"""Lay a recording out as files again."""

import hashlib
import json
import os
from pathlib import Path

ROOT = "@ROOT@"
"""Stands in a recording for the folder that holds `home` and `work`."""


def link_record(folder):
    """The name under which format 1 remembers a skill's links. It depends on the local path."""
    return f".links/{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.json"


def unpack(name, root):
    text = (Path(__file__).with_name(name) / "files.json").read_text(encoding="ascii")
    text = text.replace(link_record(f"{ROOT}/ship"), link_record(root / "home/.claude/skills/ship"))
    for path, lines in json.loads(text).items():
        # Local paths occur only inside JSON strings.
        root.write(path, "".join(lines).replace(ROOT, json.dumps(root.path.as_posix())[1:-1]))
