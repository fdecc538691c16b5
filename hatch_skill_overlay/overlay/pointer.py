"""The pointer: a paragraph in a skill that refers the agent to the other scope's overlay.

A file in the home folder serves every workspace, and a file in a workspace gets committed, so
neither can hold the other's text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.comments import APPLY_OWNER_PREFIX, split_stamp
from hatch_skill_overlay.overlay.layers import Layer

_BEGIN, _END = comments.begin("pointer"), comments.end("pointer")
_POINTER = re.compile(rf"^(?:\r?\n)?{_BEGIN}[\r\n]+.*[\r\n]+{_END}(?:\r?\n|\Z)", re.MULTILINE)
_WHERE = {
    Layer.WORKSPACE: "this workspace's instructions for this skill, if it has any: {files} "
    "(the path starts at the workspace's root, which may be above the current folder).",
    Layer.PERSONAL: "this user's own instructions for this skill, if they have any: {files} "
    "(~ is their home folder; where set, CLAUDE_CONFIG_DIR stands for ~/.claude, "
    "and SKILL_OVERLAY_HOME for ~/.skill-overlay).",
}
_ALSO_ABOVE = " Any other path starts at the workspace's root, or at a folder above that."
_READ = "Read that file now unless it is attached."
_READ_UNLESS_HOOKED = (
    "If a hook has handed them to you or told you to leave them, do not look for the file. "
    "Otherwise read it now, if it is there."
)
_RULES = (
    "Where the workspace's and the user's instructions "
    "have a section with the same heading, or disagree, the workspace wins. A `before:` or "
    "`after:` comment there names the heading of this skill at which the part below it applies."
)
_MORE_RULES = (
    " A `remove:` or `replace:` comment names a section of this skill that you are to ignore; the "
    "part below a `replace:` takes its place. The files in a folder `SKILL.local` beside that file "
    "belong to this skill. Read both files if there are two: one in a folder `_all` gives way to "
    "the other, and if its frontmatter lists `skills`, it is only for those. Ignore all other "
    "frontmatter there."
)


class Pointer(NamedTuple):
    """A paragraph for a skill, which tells the agent to read the overlay files at `paths`."""

    layer: Layer
    paths: Sequence[str]
    is_hooked: bool = False
    """Whether Claude Code is to attach nothing, as our hook decides what it gets."""
    has_directives: bool = False
    """Whether one of the overlays does more than add text to this one skill."""

    def lines(self) -> list[str]:
        """Return the paragraph, between the comments by which it is found again."""
        files = " or ".join(f"`{path}`" if self.is_hooked else f"@{path}" for path in self.paths)
        where = _WHERE[self.layer].format(files=files)
        if self.layer is Layer.PERSONAL and not all(p.startswith(("~", "$")) for p in self.paths):
            where += _ALSO_ABOVE
        order = _READ_UNLESS_HOOKED if self.is_hooked else _READ
        rules = _RULES + _MORE_RULES if self.has_directives else _RULES
        return ["", _BEGIN, f"Also follow {where} {order} {rules}", _END]


def attached_paths(text: str) -> list[str]:
    """Return the paths that a text's pointer has Claude Code attach, if they lead to a file."""
    pointer = _POINTER.search(text) if _BEGIN in text else None
    return re.findall(r"(?<=\s)@(\S+)", pointer[0]) if pointer else []


def without_pointer(text: str) -> str:
    return _POINTER.sub("", text) if _BEGIN in text else text


def without_stamp_and_pointer(upstream: str) -> str:
    """Return a skill's text without the stamp comment and pointer that another `apply` added."""
    return without_pointer(split_stamp(upstream, APPLY_OWNER_PREFIX)[0])
