"""A wrapped skill as a release to install, with as much of its grant as an agent can enforce."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.bounds import Bounds
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, some_of
from hatch_skill_overlay.document.frontmatter import body_start, parse_frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE, unknown_skill
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.tools import ALLOWED, BLOCKED, split_tools
from hatch_skill_overlay.document.yaml_editor import with_value
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.denials import left_free
from hatch_skill_overlay.pins.grant import is_risky
from hatch_skill_overlay.pins.hazards import not_accepted, unbounded_in
from hatch_skill_overlay.pins.limits import Limits, approved_outside, limits_of, to_block
from hatch_skill_overlay.pins.lint import examine
from hatch_skill_overlay.pins.needs import NeedsFound, find_needs
from hatch_skill_overlay.pins.scopes import SHELL, meets
from hatch_skill_overlay.pins.wrapper import Wrapper, require_wrapper
from hatch_skill_overlay.sources.read import read_file
from hatch_skill_overlay.sources.release import Release


@dataclass(frozen=True)
class Sound:
    """A wrapper whose pin and grant hold, with its skill."""

    wrapper: Wrapper
    borrowed: Borrowed
    found: NeedsFound

    def limits(self, hosts: Sequence[str]) -> Limits:
        approved, own = tools_in(self.borrowed)
        disallowed = list(dict.fromkeys(own + to_block(self.wrapper, approved)))
        limits = limits_of(self.wrapper, disallowed, self.found.programs, hosts)
        scopes = self.wrapper.runner.scopes
        changes = left_free(self.found, self.wrapper.denied) if meets(scopes, SHELL) else []
        if loose := {need.command for need in changes if not meets(scopes, need.scope)}:
            gap = f"These need a scope that is not granted, yet are not denied: {some_of(loose)}."
            limits = replace(limits, not_enforced=(*limits.not_enforced, gap))
        # A layer only adds to the frontmatter.
        outside = approved_outside(self.wrapper, approved) if self.borrowed.plan else []
        if free := [tool for tool in outside if tool.partition("(")[0] not in disallowed]:
            gap = f"The skill still pre-approves {', '.join(free)}."
            return replace(limits, not_enforced=(*limits.not_enforced, gap))
        return limits


def require_sound(path: Path, names: Sequence[str], places: Places) -> Sound:
    """The skill that an `X.yaml` wraps. Raises unless its pin and grant are sound.

    The `ignore` setting has no say here: it quiets reports, and this is a refusal.
    """
    governed = examine(require_wrapper(path), places)
    wrapper, borrowed = governed.wrapper, governed.borrowed
    is_tolerable = not is_risky(wrapper.runner)
    reasons = [
        replace(each, severity="error")
        for each in governed.diagnostics
        if not (each.id == "runx.overlay.tools.unbounded" and is_tolerable)
    ]
    if borrowed is None:
        raise SkillOverlayError(*reasons)
    found, own = find_needs(borrowed.texts), borrowed.ref.name
    reasons += not_accepted(unbounded_in(borrowed, found), wrapper)
    reasons += (unknown_skill(name, {own}) for name in names if name != own)
    if reasons:
        raise SkillOverlayError(*reasons)
    return Sound(wrapper, borrowed, found)


def bounded_release(path: Path, names: Sequence[str], places: Places) -> Release:
    sound = require_sound(path, names, places)
    if sound.borrowed.plan:
        message = "this wraps a skill that is installed already, so there is nothing to copy"
        hint = f"Bound it where it is, with just '{sound.wrapper.command('install')}'."
        raise SkillOverlayError(error("wrap.installed", message, path, sound.wrapper.line, hint))
    return with_grant(sound.wrapper, sound.borrowed)


def with_grant(wrapper: Wrapper, borrowed: Borrowed) -> Release:
    text = _with_limits(wrapper, borrowed)
    bounds = Bounds(borrowed.file.parent, borrowed.places.home, is_foreign=True)
    # Only what the pin covers, and as it was read when the pin was checked.
    files = {
        name: replace(read_file(borrowed.path_of(name), bounds), data=data)
        for name, data in {**borrowed.bundled, SKILL_FILE: text.encode()}.items()
    }
    source = f"{wrapper.name}/{WRAPPER_FILE}"
    return Release(
        borrowed.ref.name, files, borrowed.ref.version, source, borrowed.file, borrowed.notes
    )


def tools_in(borrowed: Borrowed) -> tuple[list[str], list[str]]:
    """The tools that the skill pre-approves, and those that it blocks itself."""
    frontmatter = parse_frontmatter(split_lines(borrowed.texts[SKILL_FILE]))
    if errors := [each for each in frontmatter.diagnostics if each.is_error]:
        raise SkillOverlayError(*(replace(each, path=borrowed.file) for each in errors))
    values = frontmatter.values
    return split_tools(values.get(ALLOWED)), split_tools(values.get(BLOCKED))


def _with_limits(wrapper: Wrapper, borrowed: Borrowed) -> str:
    approved, own = tools_in(borrowed)
    lines = split_lines(borrowed.texts[SKILL_FILE])
    stop, disallowed = body_start(lines), tuple(dict.fromkeys(own + to_block(wrapper, approved)))
    # The opening `---` is YAML too, and keeps the line numbers right.
    block = "".join(lines[: stop - 1])
    if outside := approved_outside(wrapper, approved):
        kept = [tool for tool in approved if tool not in outside]
        block = with_value(block, borrowed.file, [ALLOWED], kept)
    if len(disallowed) > len(own):
        block = with_value(block, borrowed.file, [BLOCKED], disallowed)
    return block + "".join(lines[stop - 1 :])
