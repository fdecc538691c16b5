"""A wrapped skill as a release to install, with as much of its grant as an agent can enforce."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.bounds import Bounds
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, some_of, warning
from hatch_skill_overlay.document.frontmatter import (
    ALLOWED,
    BLOCKED,
    body_start,
    parse_frontmatter,
    split_tools,
)
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE, unknown_skill
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.yaml_editor import flow, with_value
from hatch_skill_overlay.installed.commit import commit_skill, plan_skill, writing
from hatch_skill_overlay.installed.installers import installed_from
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Release, prepare, read_receipt, receipt_for
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record, open_record
from hatch_skill_overlay.installing.read import read_file
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.denials import left_free
from hatch_skill_overlay.pins.grant import Limits, approved_outside, is_risky, limits_of, to_block
from hatch_skill_overlay.pins.hazards import not_accepted, unbounded_in
from hatch_skill_overlay.pins.lint import Governed, PinState, examine
from hatch_skill_overlay.pins.needs.find import find_needs
from hatch_skill_overlay.pins.needs.model import NeedsFound
from hatch_skill_overlay.pins.scopes import SHELL, meets
from hatch_skill_overlay.pins.wrapper import Wrapper, require_wrapper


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


# PART: Bound an installed skill where it is: its grant becomes a layer, which the ledger keeps.


def bound_in_place(
    sound: Sound, skill: InstalledSkill, places: Places, *, dry_run: bool
) -> SkillPlan:
    if skill.checkout:
        message = "this skill is loaded from a checkout, and we never write into one"
        hint = "Copy it to a folder such as vendor/, wrap it there, and install that."
        raise SkillOverlayError(error("wrap.installed", message, skill.file, hint=hint))
    if dry_run:
        return _plan(sound, skill, places)
    with writing(places):
        return commit_skill(_plan(sound, skill, places), places)


def grant_layer(wrapper: Wrapper, borrowed: Borrowed) -> bytes | None:
    """The overlay that blocks what is not granted, if anything can be blocked.

    It only adds, so it fits whatever frontmatter an upgrade brings.
    """
    blocked = to_block(wrapper, tools_in(borrowed)[0])
    return f"---\nadd:\n  {BLOCKED}: {flow(blocked)}\n---\n".encode() if blocked else None


def layer_in(record: Record) -> bytes | None:
    return record.content_of(entry) if (entry := record.ledger.grant) else None


def _plan(sound: Sound, skill: InstalledSkill, places: Places) -> SkillPlan:
    record, layer = open_record(skill), grant_layer(sound.wrapper, sound.borrowed)
    entry, last = LedgerEntry(Event.GRANT, file=WRAPPER_FILE), record.ledger.grant
    if layer and not (last and (last.why, layer_in(record)) == (sound.wrapper.name, layer)):
        record.keep_copy(replace(entry, what="bounded by its grant", why=sound.wrapper.name), layer)
    elif last and not layer:
        record.add(replace(entry, what="taken out of the skill: nothing is left to block"))
    plan = plan_skill(skill, places, record)
    if plan.is_blocked or plan.record is None:
        raise SkillOverlayError(*plan.diagnostics)
    return plan


# PART: Hold the skills that were installed from an `X.yaml` against what it says now.


def outdated_copies(governed: Governed, skills: Sequence[InstalledSkill]) -> Iterator[Diagnostic]:
    """A warning for each installed copy that a new install would change.

    A pin that is not sound gets none, since it has its own diagnostic.
    """
    wrapper, borrowed = governed.wrapper, governed.borrowed
    plan = borrowed.plan if borrowed else None
    if borrowed and plan and plan.record and plan.grant and governed.state is PinState.PINNED:
        with suppress(SkillOverlayError):
            is_own = plan.grant.why == wrapper.name
            if is_own and layer_in(plan.record) != grant_layer(wrapper, borrowed):
                message = f"this skill is bounded by an earlier grant of {wrapper.name}"
                hint = f"Renew it with '{wrapper.command('install')}'."
                yield warning("wrap.outdated", message, plan.skill.file, hint=hint)
    copies = [skill for skill in skills if installed_from(skill.folder) == wrapper.name]
    if not (copies and borrowed and governed.state is PinState.PINNED):
        return
    wanted = []
    with suppress(SkillOverlayError):
        # A folder that Codex reads may have its policy too.
        bounded = with_grant(wrapper, borrowed)
        wanted = [
            receipt_for(next(prepare([bounded], sharing=s))).files for s in ((), list(BY_HOST))
        ]
    for skill in copies:
        with suppress(SkillOverlayError):
            if (receipt := read_receipt(skill.folder)) and receipt.files not in wanted:
                message = f"this copy was installed under another pin or grant of {wrapper.name}"
                hint = f"Renew it with '{wrapper.command('install')}{_flags(skill)}'."
                yield warning("wrap.outdated", message, skill.file, hint=hint)


def _flags(skill: InstalledSkill) -> str:
    scope = " --scope workspace" if skill.workspace else ""
    return scope + ("" if "claude" in skill.hosts else f" --host {skill.hosts[0]}")
