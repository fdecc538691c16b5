"""Install a skill that an `X.yaml` wraps, with as much of its grant as an agent can enforce.

A vendored skill is copied, with the limits in its frontmatter. A skill that is installed already
stays where it is, and gets the limits as a layer that its ledger keeps.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.skill_files import Bounds, SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, some_of, warning
from hatch_skill_overlay.document.frontmatter import (
    ALLOWED_TOOLS,
    DISALLOWED_TOOLS,
    parse_frontmatter,
    split_tools,
)
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.yaml_editor import inline_yaml, with_frontmatter_value
from hatch_skill_overlay.installed.commit import commit_skill, plan_skill, writing
from hatch_skill_overlay.installed.installers import installed_from
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Release, prepare, read_receipt, receipt_for
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.installing.read import file_reader
from hatch_skill_overlay.pins.borrowed import BorrowedSkill
from hatch_skill_overlay.pins.denials import allowed_write_needs
from hatch_skill_overlay.pins.grant import (
    Limits,
    approved_but_not_granted,
    can_harm_with_any_tool,
    check_runner,
    describe_enforcement,
    tools_to_block,
)
from hatch_skill_overlay.pins.hazards import unbounded_findings, unwaived_errors
from hatch_skill_overlay.pins.lint import CheckedWrapper, PinState, examine
from hatch_skill_overlay.pins.needs.find import find_needs
from hatch_skill_overlay.pins.scopes import SHELL, NeedsFound, meets
from hatch_skill_overlay.pins.wrapper import Wrapper, require_wrapper
from hatch_skill_overlay.project.finder import require_named


@dataclass(frozen=True)
class WrappedSkill:
    """An `X.yaml`, and the skill that it wraps."""

    wrapper: Wrapper
    borrowed: BorrowedSkill

    @cached_property
    def needs(self) -> NeedsFound:
        return find_needs(self.borrowed.texts)

    def limits(self, hosts: Sequence[str]) -> Limits:
        """Return what these hosts enforce of the grant, and what they do not."""
        wrapper, scopes = self.wrapper, self.wrapper.runner.scopes
        approved, _, disallowed = self._tools()
        limits, gaps = describe_enforcement(wrapper, disallowed, self.needs.programs, hosts), []
        writes = allowed_write_needs(self.needs, wrapper.denied) if meets(scopes, SHELL) else []
        if loose := {need.command for need in writes if not meets(scopes, need.scope)}:
            names = some_of(loose)
            gaps.append(
                f"These commands are not blocked, although their scope is not granted: {names}."
            )
        # A layer only adds to the frontmatter, so it cannot take an approval away.
        outside = approved_but_not_granted(wrapper, approved) if self.borrowed.plan else []
        if free := [tool for tool in outside if tool.partition("(")[0] not in disallowed]:
            gaps.append(f"The skill still pre-approves {', '.join(free)}.")
        return replace(limits, not_enforced=(*limits.not_enforced, *gaps))

    def release(self) -> Release:
        """Return a copy of the skill with the limits in its frontmatter."""
        wrapper, borrowed = self.wrapper, self.borrowed
        if borrowed.plan:
            message = "nothing was copied, because the skill that this file restricts is installed"
            hint = f"To restrict that copy, run '{wrapper.command('install')}' with no options."
            refusal = error("wrap.input", message, wrapper.path, wrapper.line, hint)
            raise SkillOverlayError(refusal)
        read = file_reader(Bounds(borrowed.file.parent, borrowed.places.home, is_foreign=True))
        # Only the files that the pin covers, and as they were read when the pin was checked.
        files = {
            name: replace(read(borrowed.path_of(name)), data=data)
            for name, data in {**borrowed.bundled, SKILL_FILE: self._limited_text()}.items()
        }
        ref, source = borrowed.ref, f"{wrapper.name}/{WRAPPER_FILE}"
        return Release(ref.name, files, ref.version, source, borrowed.file, borrowed.notes)

    def layer(self) -> bytes | None:
        """Return the overlay that blocks the tools outside the grant, if any can be blocked.

        The overlay only adds, so it fits whatever frontmatter an upgrade brings.
        """
        blocked = tools_to_block(self.wrapper, self._tools()[0])
        text = f"---\nadd:\n  {DISALLOWED_TOOLS}: {inline_yaml(blocked)}\n---\n"
        return text.encode() if blocked else None

    def limit_in_place(self, skill: InstalledSkill, places: Places, dry_run: bool) -> SkillPlan:
        """Block the ungranted tools in a skill that is installed already, and return its plan."""
        if skill.checkout:
            message = "this skill cannot be restricted, because it is inside a git clone"
            hint = "Copy it to a folder such as vendor/, wrap it there, and install that."
            raise SkillOverlayError(error("wrap.input", message, skill.file, hint=hint))
        with nullcontext() if dry_run else writing(places):
            record, name, layer = open_record(skill), self.wrapper.name, self.layer()
            entry, last = LedgerEntry(Event.GRANT, file=WRAPPER_FILE), record.ledger.grant
            if layer and not (last and (last.why, record.content_of(last)) == (name, layer)):
                record.keep_copy(replace(entry, what="bounded by its grant", why=name), layer)
            elif last and not layer:
                record.add(replace(entry, what="taken out of the skill: nothing is left to block"))
            plan = plan_skill(skill, places, record)
            if plan.is_blocked or plan.record is None:
                raise SkillOverlayError(*plan.diagnostics)
            return plan if dry_run else commit_skill(plan, places)

    def _tools(self) -> tuple[list[str], list[str], list[str]]:
        """Return the tools that the skill pre-approves, that it blocks itself, and all to block."""
        frontmatter = parse_frontmatter(split_lines(self.borrowed.texts[SKILL_FILE]))
        if errors := [each for each in frontmatter.diagnostics if each.is_error]:
            raise SkillOverlayError(*(replace(each, path=self.borrowed.file) for each in errors))
        approved = split_tools(frontmatter.values.get(ALLOWED_TOOLS))
        own = split_tools(frontmatter.values.get(DISALLOWED_TOOLS))
        return approved, own, list(dict.fromkeys(own + tools_to_block(self.wrapper, approved)))

    def _limited_text(self) -> bytes:
        """Return `SKILL.md` with its frontmatter's tool lists narrowed to the grant."""
        approved, own, disallowed = self._tools()
        text, path = self.borrowed.texts[SKILL_FILE], self.borrowed.file
        if outside := approved_but_not_granted(self.wrapper, approved):
            remaining = [tool for tool in approved if tool not in outside]
            text = with_frontmatter_value(text, path, ALLOWED_TOOLS, remaining)
        if len(disallowed) > len(own):
            text = with_frontmatter_value(text, path, DISALLOWED_TOOLS, tuple(disallowed))
        return text.encode()


def require_installable(path: Path, names: Collection[str], places: Places) -> WrappedSkill:
    """Return the skill that an `X.yaml` wraps, or raise unless its pin and its grant hold.

    The `ignore` setting has no say here: it quiets reports, and this is a refusal.
    """
    governed = examine(require_wrapper(path), places)
    wrapper, borrowed = governed.wrapper, governed.borrowed
    # A grant's one warning is that it lists no tools, which matters only if it can do harm.
    faults = (each for runner in wrapper.runners for each in check_runner(runner, wrapper.path))
    harmless = (
        [] if can_harm_with_any_tool(wrapper.runner) else [e for e in faults if not e.is_error]
    )
    reasons = [replace(e, severity="error") for e in governed.diagnostics if e not in harmless]
    if borrowed is None:
        raise SkillOverlayError(*reasons)
    wrapped = WrappedSkill(wrapper, borrowed)
    reasons += unwaived_errors(unbounded_findings(borrowed, wrapped.needs), wrapper)
    if reasons:
        raise SkillOverlayError(*reasons)
    require_named(names, [[SkillSource(borrowed.file)]], lambda _: borrowed.ref.name)
    return wrapped


def outdated_copies(
    governed: CheckedWrapper, skills: Sequence[InstalledSkill]
) -> Iterator[Diagnostic]:
    """Yield a warning for each skill that installing the `X.yaml` again would change.

    A pin that does not hold gets no such warning, since it has a diagnostic of its own.
    """
    if not (governed.borrowed and governed.state is PinState.PINNED):
        return
    wrapped, plan = WrappedSkill(governed.wrapper, governed.borrowed), governed.borrowed.plan
    name, command = governed.wrapper.name, governed.wrapper.command("install")
    if plan and plan.record and plan.grant and plan.grant.why == name:
        with suppress(SkillOverlayError):
            if plan.record.content_of(plan.grant) != wrapped.layer():
                message = f"this skill still has the older permissions of {name}"
                hint = f"To apply the current permissions, run '{command}'."
                yield warning("wrap.outdated", message, plan.skill.file, hint=hint)
    copies = [skill for skill in skills if installed_from(skill.folder) == name]
    current = []
    with suppress(SkillOverlayError):
        # A folder that Codex reads may have its policy file too.
        for hosts in ((), list(BY_HOST)) if copies else ():
            current.append(receipt_for(prepare(wrapped.release(), sharing=hosts)).files)
    for skill in copies:
        with suppress(SkillOverlayError):
            if (receipt := read_receipt(skill.folder)) and receipt.files not in current:
                message = f"this copy was installed before the pin or permissions of {name} changed"
                scope = " --scope workspace" if skill.workspace else ""
                host = "" if "claude" in skill.hosts else f" --host {skill.hosts[0]}"
                hint = f"To apply the current permissions, run '{command}{scope}{host}'."
                yield warning("wrap.outdated", message, skill.file, hint=hint)
