"""The paragraph that refers the agent to the other scope's overlay.

A file in the home folder serves every workspace, and a file in a workspace gets committed, so
neither can hold the other's text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.stamp import APPLIED, split_stamp
from hatch_skill_overlay.document.text import line_end
from hatch_skill_overlay.overlay.layers import Layer, Span, split_spans
from hatch_skill_overlay.overlay.place import Merged

_BEGIN, _END = comments.begin("pointer"), comments.end("pointer")
_POINTER = re.compile(rf"^(?:\r?\n)?{_BEGIN}[\r\n]+.*[\r\n]+{_END}(?:\r?\n|\Z)", re.MULTILINE)
_WHERE = {
    Layer.WORKSPACE: "this workspace's instructions for this skill, if it has any: {files} "
    "(the path starts at the workspace's root, which may be above the current folder).",
    Layer.PERSONAL: "this user's own instructions for this skill, if they have any: {files} "
    "(~ is their home folder; where set, CLAUDE_CONFIG_DIR stands for ~/.claude, "
    "and SKILL_OVERLAY_HOME for ~/.skill-overlay).",
}
_READ = "Read that file now unless it is attached."
_READ_UNLESS_HOOKED = (
    "Claude Code hands them to you by a hook, so there do not look for the file. "
    "In any other agent, read it now."
)
_RULES = (
    "Where the workspace's and the user's instructions "
    "have a section with the same heading, or disagree, the workspace wins. A `before:` or "
    "`after:` comment there names the heading of this skill at which the part below it applies."
)


class Pointer(NamedTuple):
    """The overlays of one layer that the agent is to read for itself."""

    layer: Layer
    paths: Sequence[str]
    is_hooked: bool = False
    """Whether Claude Code is to attach nothing, as our hook decides what it gets."""


def with_pointer(merged: Merged, pointer: Pointer | None) -> Merged:
    """The text with the pointer at the top of its body.

    With no frontmatter it goes at the end, where it is not taken for the description.
    """
    if not (pointer and pointer.paths):
        return merged
    layer, paths, is_hooked = pointer
    files = " or ".join(f"`{path}`" if is_hooked else f"@{path}" for path in paths)
    order = _READ_UNLESS_HOOKED if is_hooked else _READ
    paragraph = f"Also follow {_WHERE[layer].format(files=files)} {order} {_RULES}"
    lines = merged.lines
    end, index = line_end(merged.text), body_start(lines) or len(lines)
    above, below = split_spans(merged.spans, index)
    if above and not above[-1].text.endswith(("\n", "\r")):
        above[-1] = replace(above[-1], data=above[-1].data + end.encode())
    span = Span.of((line + end for line in ("", _BEGIN, paragraph, _END)), Layer.TOOL)
    return replace(merged, spans=(*above, span, *below))


def attached_paths(text: str) -> list[str]:
    """The paths that a text's pointer has Claude Code attach, if they lead to a file."""
    pointer = _POINTER.search(text) if _BEGIN in text else None
    return re.findall(r"(?<=\s)@(\S+)", pointer[0]) if pointer else []


def without_pointer(text: str) -> str:
    return _POINTER.sub("", text) if _BEGIN in text else text


def without_our_marks(upstream: str) -> str:
    """Upstream without the stamp and the pointer of somebody else's `apply`."""
    return without_pointer(split_stamp(upstream, APPLIED)[0])
