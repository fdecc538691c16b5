"""The workspaces in which this user has applied changes. Only there may a hook do so unasked."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.disk.reader import bytes_in, real_path
from hatch_skill_overlay.records.versions import parse_stored

VERSION = 1


def trust_file(home: Home) -> Path:
    """The file that lists the trusted workspaces.

    It is in the user's own store, since anything in a workspace may have come with a clone.
    """
    return home.store / ".trust" / "workspaces.json"


def trusted_workspaces(home: Home) -> frozenset[Path]:
    """The real paths of the trusted workspaces, and of the worktrees that git has added to them."""
    listed = _listed(home)
    notes = (path for each in listed for path in reader.glob(each, ".git/worktrees/*/gitdir"))
    paths = (absolute_path(os.fsdecode(bytes_in(each)).strip(), each.parent) for each in notes)
    # Another repository may since have taken the place of one that was deleted.
    return listed | {real_path(path.parent) for path in paths if reader.is_file(path)}


def _listed(home: Home) -> frozenset[Path]:
    """A damaged list trusts nothing."""
    path = trust_file(home)
    listed = parse_stored(bytes_in(path), path, VERSION, lambda d: [*map(Path, d["workspaces"])])
    return frozenset(listed or ())


def trust_change(workspaces: Iterable[Path], home: Home) -> list[Change]:
    """The changes that add these workspaces to the trusted ones."""
    wanted = set(map(real_path, workspaces))
    if not wanted or wanted <= (known := _listed(home)):
        return []
    names = sorted(map(str, wanted | known))
    text = json.dumps({"version": VERSION, "workspaces": names}, indent=1)
    return [Change.to(trust_file(home), f"{text}\n".encode())]
