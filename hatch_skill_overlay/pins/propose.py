"""Work out the `X.yaml` for a borrowed skill, and whether it is ready to be written."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, some_of, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.secrets import hide_logins
from hatch_skill_overlay.document.text import read_text
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.pins.borrowed import (
    Borrowed,
    Ref,
    at_path,
    by_ref,
    missing,
    parse_ref,
    wrapped_by,
)
from hatch_skill_overlay.pins.denials import denials, is_denied, left_free
from hatch_skill_overlay.pins.grant import (
    LEAST,
    Grant,
    GrantLimits,
    check_runner,
    gained,
    is_risky,
    kept,
    narrowest,
    ungranted,
    widened,
)
from hatch_skill_overlay.pins.hazards import (
    Finding,
    Review,
    granted_needs,
    invisible_in,
    lapsed,
    not_accepted,
    secrets_in,
    storable,
    unbounded_in,
)
from hatch_skill_overlay.pins.lint import Drift, find_drift
from hatch_skill_overlay.pins.needs.find import find_needs
from hatch_skill_overlay.pins.needs.intent import read_intent, stem
from hatch_skill_overlay.pins.needs.model import Need, NeedsFound
from hatch_skill_overlay.pins.scopes import SHELL, meets
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER, as_wrapper_file, wrapper_files
from hatch_skill_overlay.pins.wrapper import Runner, Wrapper, require_wrapper, wrapper_text

_REJECTING = ("secret.found", "wrap.unbounded")
_LEAST = (LEAST,)


class Readiness(StrEnum):
    READY = "ready"
    NEEDS_INPUT = "needs_input"
    REJECT = "reject"


@dataclass(frozen=True)
class WrapRequest:
    path: Path | None = None
    """A skill, or the `X.yaml` that wraps one."""
    ref: str | None = None
    registry: Path | None = None
    limits: GrantLimits = field(default_factory=GrantLimits)
    runner_type: str | None = None
    repin: bool = False
    review: Review = field(default_factory=Review)
    reset: bool = False
    """Whether to start from the needs again, without what was withheld or denied before."""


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
    before: Wrapper | None = None
    """The one that it replaces, if that has another grant."""
    programs: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    free: Sequence[str] = ()
    """The commands of the skill that change something, and that the shell may still run."""

    @property
    def decision(self) -> Readiness:
        if any(found.id in _REJECTING for found in self.blockers):
            return Readiness.REJECT
        return Readiness.NEEDS_INPUT if self.blockers else Readiness.READY

    def rationale(self) -> Iterator[Need]:
        """The strongest evidence for each scope and each tool that is granted."""
        runner = self.wrapper.runner if self.wrapper else Runner()
        cited: set[tuple[str, str | None]] = set()
        denied = self.wrapper.denied if self.wrapper else ()
        for need in sorted(self.needs, key=lambda each: is_denied(each.command, denied)):
            key = (need.scope, need.tool if need.tool in runner.tools else None)
            is_new = key not in cited and (key[1] or need.scope not in dict(cited))
            if meets(runner.scopes, need.scope) and is_new:
                cited.add(key)
                yield replace(need, tool=key[1])


def propose(request: WrapRequest, places: Places) -> Proposal:
    try:
        borrowed, wrapper, is_new = _resolve(request, places)
        return _propose(request, borrowed, wrapper, is_new)
    except SkillOverlayError as problem:
        return Proposal(diagnostics=problem.diagnostics, blockers=problem.diagnostics)


def plan_proposal(proposal: Proposal) -> Plan:
    """The plan that writes the `X.yaml`, if the proposal has a new one."""
    if proposal.wrapper is None or proposal.text is None:
        return Plan()
    return Plan.of([Change.to(proposal.wrapper.path, proposal.text.encode())])


def _propose(request: WrapRequest, borrowed: Borrowed, old: Wrapper, is_new: bool) -> Proposal:
    found, drift = find_needs(borrowed.texts), find_drift(old, borrowed)
    request = replace(request, limits=_as_stored(request.limits, borrowed))
    findings = [*secrets_in(borrowed), *unbounded_in(borrowed, found)]
    wrapper = request.review.recorded(old, findings, borrowed)
    needs = (*found.needs, *granted_needs(wrapper))
    wrapper, grant = _with_grant(replace(wrapper, pin=borrowed.pin), found, request)
    runner = wrapper.runner
    free = left_free(found, wrapper.denied) if meets(runner.scopes, SHELL) else []

    bounds = list(check_runner(replace(runner, line=None), borrowed.file, _hint(needs, runner)))
    stale = [drift.diagnostic(old)] if drift and not request.repin else []
    refusals = [*request.review.faults(findings, borrowed), *not_accepted(findings, wrapper)]
    blockers = (*refusals, *stale, *(each for each in bounds if each.is_error or is_risky(runner)))
    notes = [
        *borrowed.notes,
        *lapsed(old, wrapper),
        *invisible_in(borrowed),
        *_refused_warning(grant),
    ]
    notes += _intent_warnings(request.limits, found, free, wrapper)
    if runner.scopes and not stale:
        notes += _widened_warning(old, wrapper, request)
        notes += _ungranted_warnings(needs, free, wrapper, borrowed)

    old_text = None if is_new else read_text(old.path)
    is_changed = replace(wrapper, pin=old.pin) != old
    needs_writing = is_new or is_changed or old.pin is None or request.repin
    text = wrapper_text(wrapper, old_text) if needs_writing and not blockers else None
    is_regranted = old.runner.scopes and (runner, wrapper.denied) != (old.runner, old.denied)
    return Proposal(
        borrowed,
        wrapper,
        None if text == old_text else text,
        needs,
        drift,
        (*refusals, *stale, *bounds, *notes),
        blockers,
        old if is_regranted else None,
        found.programs,
        findings,
        sorted({need.command for need in free}),
    )


def _as_stored(limits: GrantLimits, borrowed: Borrowed) -> GrantLimits:
    """The words as `X.yaml` keeps them, so that a later pin reads the same."""
    texts = (text.strip().replace("\n", "; ") for text in (limits.intent, limits.objective))
    intent, objective = (storable(text, borrowed) for text in texts)
    return replace(limits, intent=intent, objective=objective)


def _with_grant(wrapper: Wrapper, found: NeedsFound, request: WrapRequest) -> tuple[Wrapper, Grant]:
    old, limits, own = wrapper.runner, request.limits, granted_needs(wrapper)
    needs, texts = [*found.needs, *own], list(limits.texts.values())
    earlier, denied = ((), []) if request.reset else (wrapper.prohibitions, list(wrapper.denied))
    gone, forbidden = denials(texts, found, own).scopes, denials([*earlier, *texts], found, own)
    # A scope that the user asked for by name outranks earlier words.
    lasting = {s for s in forbidden.scopes if not meets([*limits.scopes, *wrapper.granted], s)}
    is_unbounded = limits.intent and "*" in old.scopes
    if old.scopes and not (limits.replace_the_grant or request.reset or is_unbounded):
        # Earlier words have had their say on the scopes, but may add up with the new ones.
        lasting -= denials(earlier, found, own).scopes
        grant = kept(old, needs, limits, gone | lasting)
    else:
        grant = narrowest(needs, limits, gone | lasting)
    grant = widened(grant, [need for need in own if need.scope in request.review.granted])
    denied += sorted(forbidden.commands) if meets(grant.scopes, SHELL) else []
    lines = (text for text in texts if read_intent(text).bans)
    kind = request.runner_type or old.type
    runner = replace(old, type=kind, scopes=grant.scopes, tools=grant.tools)
    return replace(
        wrapper,
        runners=tuple(runner if each is old else each for each in wrapper.runners),
        denied=tuple(dict.fromkeys(denied)),
        granted={s: why for s, why in wrapper.granted.items() if meets(grant.scopes, s)},
        prohibitions=tuple(dict.fromkeys([*earlier, *lines])),
    ), grant


def _intent_warnings(
    limits: GrantLimits, found: NeedsFound, free: Sequence[Need], wrapper: Wrapper
) -> Iterator[Diagnostic]:
    """Whatever the words were given for, and do not bring about."""
    scopes = [need.scope for need in found.needs] or [LEAST]
    example = f"never run `{free[-1].command}`" if free else f"no {scopes[-1]}"
    hint = f"To forbid a command or a scope, name it, as in: --intent {shlex.quote(example)}"
    own = granted_needs(wrapper)
    for flag, text in limits.texts.items():
        result, intent = denials([text], found, own), read_intent(text)
        for phrase, reason in dict.fromkeys(result.idle):
            message = f'"{phrase}" in {flag} narrows nothing: {reason}'
            yield warning("wrap.intent", message, hint=hint)
        if not (result.idle or intent.bans):
            message = f"{flag} narrows nothing: no prohibition was found in it"
            yield warning("wrap.intent", message, hint=hint)
        earlier = (each for each in wrapper.denied if not is_denied(each, result.commands))
        held = [each for each in earlier if stem(each.split()[-1]) in intent.wanted]
        withheld = intent.asked.intersection(scopes) - result.scopes
        if held := held + [s for s in sorted(withheld) if not meets(wrapper.runner.scopes, s)]:
            message = f"{flag} cannot give back what is denied or withheld: {', '.join(held)}"
            yield warning("wrap.intent", message, hint="To start again, add --reset.")


def _widened_warning(old: Wrapper, new: Wrapper, request: WrapRequest) -> Iterator[Diagnostic]:
    """Whatever the file allows now and did not before, but for what `--grant` names."""
    given = [need for need in granted_needs(new) if need.scope in request.review.granted]
    before = widened(Grant(old.runner.scopes, old.runner.tools), given)
    runner = Runner(scopes=before.scopes, tools=before.tools)
    more = gained(runner, Grant(new.runner.scopes, new.runner.tools))
    more += [each for each in old.denied if not is_denied(each, new.denied)]
    if old.runner.scopes and more:
        message = f"this allows what the earlier grant did not: {', '.join(more)}"
        hint = "If you did not mean that, forbid it with --intent, which only narrows."
        yield warning("wrap.widened", message, old.path, old.line, hint)


def _hint(needs: Sequence[Need], runner: Runner) -> str:
    """The flags that would mend a grant without scopes, or without tools."""
    if not runner.scopes:
        if needs:
            return f"Its needs call for: {_flags(narrowest(needs, GrantLimits()))}"
        return f"It shows no need. To wrap it with the least: {_flags(Grant(_LEAST, _LEAST))}"
    tools = {need.tool for need in needs if need.tool and meets(runner.scopes, need.scope)}
    grant = narrowest(needs, GrantLimits(runner.scopes, tuple(tools or _LEAST)))
    return f"Name its tools: {_flags(grant)}" if grant.tools else ""


def _flags(grant: Grant) -> str:
    flags = {"--scope": grant.scopes, "--tool": grant.tools}
    return " ".join(f"{flag} {shlex.quote(','.join(v))}" for flag, v in flags.items() if v)


def _refused_warning(grant: Grant) -> Iterator[Diagnostic]:
    if grant.refused:
        message = f"not granted, since the skill shows no need for it: {', '.join(grant.refused)}"
        hint = "If you know better, add it with --grant SCOPE --why TEXT."
        yield warning("wrap.narrowed", message, hint=hint)


def _ungranted_warnings(
    needs: Sequence[Need], free: Sequence[Need], wrapper: Wrapper, borrowed: Borrowed
) -> Iterator[Diagnostic]:
    # Flags replace the grant, so those for one need alone would take back those for another.
    hint = f"To grant all that it needs: {_flags(narrowest(needs, GrantLimits()))}"
    for what, need in ungranted(needs, wrapper.runner).items():
        loose = [each for each in free if each.scope == what]
        found = (loose[0] if loose else need).evidence
        message = f"the skill needs {what}, which is not granted: {found.reason}"
        if loose:
            message += f"; nothing denies {some_of({each.command for each in loose})}"
        path = borrowed.path_of(found.file) if found.line else wrapper.path
        yield warning("wrap.ungranted", message, path, found.line or None, hint)


def _resolve(request: WrapRequest, places: Places) -> tuple[Borrowed, Wrapper, bool]:
    """The skill, its wrapper as it stands, and whether that is yet to be written."""
    path = request.path
    if request.registry and not reader.is_dir(request.registry):
        # Or a slip of the keyboard would pin an installed skill of that name.
        hint = "Give --registry the folder that holds vendor/name/SKILL.md."
        raise SkillOverlayError(missing("this registry", hint, request.registry))
    if file := path and as_wrapper_file(path):
        given = require_wrapper(file)
        borrowed = wrapped_by(given, places, request.registry)
        if request.ref:
            _require_same(borrowed, request, places)
        return borrowed, given, False
    borrowed, root = _find(request, places), places.project.root
    ref = borrowed.ref
    wrapper = Wrapper(
        root / WRAPPERS_FOLDER / ref.vendor / ref.name / WRAPPER_FILE,
        f"{ref.vendor}/{ref.name}",
        None if path else str(ref),
        _portable_path(borrowed.file, places) if path else None,
        _portable_path(request.registry, places) if request.registry and not path else None,
    )
    if link := link_between(root, wrapper.path):
        message = "this is a link, and we do not write through one"
        raise SkillOverlayError(error("output.link", message, link, hint="Replace it by a folder."))
    # A path alone does not tell under which vendor the skill was wrapped before.
    for file in [wrapper.path, *([] if request.ref else wrapper_files(places))]:
        with suppress(SkillOverlayError):
            old = require_wrapper(file)
            known = wrapped_by(old, places, request.registry)
            if real_path(known.file) == real_path(borrowed.file):
                return known, old, False
    if not reader.exists(wrapper.path):
        return borrowed, wrapper, True
    old = require_wrapper(wrapper.path)
    if request.repin:
        moved = replace(old, skill=wrapper.skill, ref=wrapper.ref, registry=wrapper.registry)
        return borrowed, replace(moved, wrapped_path=wrapper.wrapped_path), False
    target = hide_logins(old.target) or "nothing"
    message = f"this file wraps {target}, which is another skill or version"
    hint = "Move it to this one with --repin, or give this one another vendor with --ref."
    raise SkillOverlayError(error("wrap.input", message, old.path, old.line, hint))


def _find(request: WrapRequest, places: Places) -> Borrowed:
    if request.path:
        if (found := at_path(request.path, places, request.registry)) is None:
            hint = "Name a SKILL.md or its folder. A ref goes after --ref."
            raise SkillOverlayError(missing("this path", hint, request.path))
        return replace(found, ref=_require_same(found, request, places)) if request.ref else found
    if not request.ref:
        hint = "Give the path of a SKILL.md, or --ref vendor/name@1.2.0."
        raise SkillOverlayError(error("wrap.input", "no skill was named", hint=hint))
    if named := by_ref(_ref(request), request.registry, places):
        return named
    hint = "Give the folder that holds vendor/name with --registry, or install the skill."
    raise SkillOverlayError(missing(request.ref, hint))


def _ref(request: WrapRequest) -> Ref:
    if ref := parse_ref(request.ref or ""):
        return ref
    raise SkillOverlayError(missing(repr(request.ref), "Write a ref as vendor/name@1.2.0."))


def _require_same(found: Borrowed, request: WrapRequest, places: Places) -> Ref:
    """The request's ref. Raises if it names another skill than `found`.

    A ref that resolves nowhere just names the vendor of a copy.
    """
    ref = _ref(request)
    named = by_ref(ref, request.registry, places)
    if named.data == found.data if named else ref.name in (found.ref.name, found.file.parent.name):
        return ref
    message, hint = f"the path and {ref} name different skills", "Give just one of the two."
    raise SkillOverlayError(error("wrap.input", message, found.file, hint=hint))


def _portable_path(path: Path, places: Places) -> str:
    """The path from the project's root or from `~`, since `X.yaml` gets committed."""
    root, home = places.project.root, places.home.path
    if path.is_relative_to(root):
        return f"./{path.relative_to(root).as_posix()}"
    if path.is_relative_to(home) and not any(map(path.is_relative_to, places.workspaces)):
        return f"~/{path.relative_to(home).as_posix()}"
    return Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix()
