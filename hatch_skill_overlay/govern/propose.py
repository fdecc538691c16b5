"""Work out the `X.yaml` for a borrowed skill, and whether it is ready to be written."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.files import link_between, real_path, write_atomically
from hatch_skill_overlay.govern.borrowed import (
    Borrowed,
    at_path,
    by_ref,
    missing,
    parse_ref,
    wrapped_by,
)
from hatch_skill_overlay.govern.drift import Drift, find_drift
from hatch_skill_overlay.govern.grant import Grant, Wishes, check_runner, is_risky, narrowest
from hatch_skill_overlay.govern.hazards import hazards
from hatch_skill_overlay.govern.needs import Need, find_needs
from hatch_skill_overlay.govern.scopes import meets
from hatch_skill_overlay.govern.wrapper import (
    WRAPPER_FILE,
    WRAPPERS_FOLDER,
    Runner,
    Wrapper,
    read_wrapper,
    wrapper_text,
)
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.text import read_text

_REJECTING = ("secret.found", "wrap.unbounded")


class Decision(StrEnum):
    READY = "ready"
    NEEDS_INPUT = "needs_input"
    REJECT = "reject"


@dataclass(frozen=True)
class Request:
    path: Path | None = None
    """A skill, or the `X.yaml` that wraps one."""
    ref: str | None = None
    registry: Path | None = None
    wishes: Wishes = field(default_factory=Wishes)
    runner_type: str | None = None
    repin: bool = False


@dataclass(frozen=True)
class Proposal:
    borrowed: Borrowed | None = None
    wrapper: Wrapper | None = None
    text: str | None = None
    """What to write; `None` if it is not ready, or is there already."""
    needs: tuple[Need, ...] = ()
    drift: Drift | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    blockers: tuple[Diagnostic, ...] = ()
    """Those of the diagnostics that keep it from being ready."""

    @property
    def decision(self) -> Decision:
        if any(found.id in _REJECTING for found in self.blockers):
            return Decision.REJECT
        return Decision.NEEDS_INPUT if self.blockers else Decision.READY

    def rationale(self) -> Iterator[Need]:
        """The strongest evidence for each scope and each tool that is granted."""
        runner = self.wrapper.runner if self.wrapper else Runner()
        cited: set[tuple[str, str | None]] = set()
        for need in self.needs:
            key = (need.scope, need.tool if need.tool in runner.tools else None)
            is_new = key not in cited and (key[1] or need.scope not in dict(cited))
            if meets(runner.scopes, need.scope) and is_new:
                cited.add(key)
                yield replace(need, tool=key[1])


def propose(request: Request, places: Places) -> Proposal:
    try:
        borrowed, wrapper, is_new = _resolve(request, places)
        return _propose(request, borrowed, wrapper, is_new)
    except SkillOverlayError as problem:
        return Proposal(diagnostics=problem.diagnostics, blockers=problem.diagnostics)


def write_proposal(proposal: Proposal) -> None:
    if proposal.wrapper and proposal.text is not None:
        write_atomically(proposal.wrapper.path, proposal.text.encode())


def _propose(request: Request, borrowed: Borrowed, old: Wrapper, is_new: bool) -> Proposal:
    findings = find_needs(borrowed.texts)
    drift = find_drift(old, borrowed)
    grant = narrowest(findings.needs, request.wishes)
    if not (is_new or request.wishes or (drift and request.repin)):
        grant = Grant(old.runner.scopes, old.runner.tools)
    kind = request.runner_type or old.runner.type
    runner = replace(old.runner, type=kind, scopes=grant.scopes, tools=grant.tools)
    others = tuple(each for each in old.runners if each.name != runner.name)
    wrapper = replace(old, pin=borrowed.pin, runners=(runner, *others))

    tools = narrowest(findings.needs, replace(request.wishes, scopes=(), tools=())).tools
    hint = "Its needs call for: " + " ".join(f"--tool {tool}" for tool in tools) if tools else ""
    bounds = list(check_runner(replace(runner, line=None), borrowed.file, hint))
    stale = [drift.diagnostic(old)] if drift and not request.repin else []
    refusals = list(hazards(borrowed, findings))
    blockers = (*refusals, *stale, *(each for each in bounds if each.is_error or is_risky(runner)))
    notes = [*_narrowed(grant), *([] if stale else _ungranted(findings.needs, runner, borrowed))]

    old_text = None if is_new else read_text(old.path)
    is_due = is_new or runner != old.runner or old.pin is None or request.repin
    text = wrapper_text(wrapper, old_text) if is_due and not blockers else None
    diagnostics = (*refusals, *stale, *bounds, *notes)
    return Proposal(
        borrowed,
        wrapper,
        None if text == old_text else text,
        findings.needs,
        drift,
        diagnostics,
        blockers,
    )


def _narrowed(grant: Grant) -> Iterator[Diagnostic]:
    if grant.refused:
        message = f"not granted, since the skill shows no need for it: {', '.join(grant.refused)}"
        yield warning(
            "wrap.narrowed", message, hint="If you know better, add it to X.yaml by hand."
        )


def _ungranted(needs: Sequence[Need], runner: Runner, borrowed: Borrowed) -> Iterator[Diagnostic]:
    first = {need.scope: need for need in reversed(needs) if not meets(runner.scopes, need.scope)}
    for scope, need in sorted(first.items()):
        found = need.evidence
        message = f"the skill needs {scope}, which is not granted: {found.reason}"
        hint = "That step will fail wherever the grant is enforced."
        yield warning("wrap.ungranted", message, borrowed.path_of(found.file), found.line, hint)


def _resolve(request: Request, places: Places) -> tuple[Borrowed, Wrapper, bool]:
    """The skill, its wrapper as it stands, and whether that is yet to be written."""
    path = request.path
    if path and path.suffix in (".yaml", ".yml") and (given := read_wrapper(path)):
        if borrowed := wrapped_by(given, places, request.registry):
            return borrowed, given, False
        hint = "Correct 'wraps', or give --registry."
        raise SkillOverlayError(missing("'wraps'", hint, given.path, given.line))
    borrowed, root = _find(request, places), places.project.root
    ref = borrowed.ref
    wrapper = Wrapper(
        root / WRAPPERS_FOLDER / ref.vendor / ref.name / WRAPPER_FILE,
        f"{ref.vendor}/{ref.name}",
        None if path else str(ref),
        _portable(borrowed.file, places) if path else None,
        _portable(request.registry, places) if request.registry and not path else None,
        None,
        (Runner(),),
    )
    if link := link_between(root, wrapper.path):
        message = "this is a link, and we do not write through one"
        raise SkillOverlayError(error("output.link", message, link, hint="Replace it by a folder."))
    old = read_wrapper(wrapper.path) if wrapper.path.exists() else None
    if old is None:
        return borrowed, wrapper, True
    known = wrapped_by(old, places, request.registry)
    if (
        known
        and real_path(known.file) == real_path(borrowed.file)
        and (path or old.ref in (None, wrapper.ref))
    ):
        return borrowed, old, False
    if request.repin:
        return borrowed, replace(wrapper, pin=old.pin, runners=old.runners, line=old.line), False
    message = f"this file wraps {old.ref or old.wrapped_path}, which is another skill or version"
    hint = "Move it to this one with --repin, or give this one another vendor with --ref."
    raise SkillOverlayError(error("wrap.input", message, old.path, old.line, hint))


def _find(request: Request, places: Places) -> Borrowed:
    ref = parse_ref(request.ref or "")
    if request.ref and ref is None:
        raise SkillOverlayError(missing(repr(request.ref), "Write a ref as vendor/name@1.2.0."))
    named = by_ref(ref, request.registry, places) if ref else None
    if request.path is None:
        if ref is None:
            hint = "Give the path of a SKILL.md, or --ref vendor/name@1.2.0."
            raise SkillOverlayError(error("wrap.input", "no skill was named", hint=hint))
        if named is None:
            hint = "Give the folder that holds vendor/name with --registry, or install the skill."
            raise SkillOverlayError(missing(str(ref), hint))
        return named
    found = at_path(request.path, places)
    if found is None:
        raise SkillOverlayError(
            missing("this path", "Name a SKILL.md or its folder.", request.path)
        )
    if ref is None:
        return found
    # A ref that resolves nowhere just names the vendor of a copy.
    if (
        named.data != found.data
        if named
        else ref.name not in (found.ref.name, found.file.parent.name)
    ):
        message, hint = f"the path and {ref} name different skills", "Give just one of the two."
        raise SkillOverlayError(error("wrap.input", message, found.file, hint=hint))
    return replace(found, ref=ref)


def _portable(path: Path, places: Places) -> str:
    """`X.yaml` gets committed, so its paths start at the workspace or at `~`."""
    root, home = places.project.root, places.home.path
    if path.is_relative_to(root):
        return f"./{path.relative_to(root).as_posix()}"
    if path.is_relative_to(home) and not any(map(path.is_relative_to, places.workspaces)):
        return f"~/{path.relative_to(home).as_posix()}"
    return Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix()
