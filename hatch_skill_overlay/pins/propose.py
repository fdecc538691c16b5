"""Work out the `X.yaml` for a borrowed skill, and whether it is ready to be written."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.secrets import redact, redact_logins
from hatch_skill_overlay.document.text import read_text
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.pins import grant, hazards
from hatch_skill_overlay.pins.borrowed import (
    BorrowedSkill,
    Ref,
    find_by_path,
    find_by_ref,
    find_wrapped_skill,
    no_such_skill,
    parse_ref,
)
from hatch_skill_overlay.pins.denials import (
    allowed_write_needs,
    find_denials,
    is_denied,
    read_intent,
)
from hatch_skill_overlay.pins.lint import Drift, find_drift
from hatch_skill_overlay.pins.needs.find import find_needs
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    SCOPES,
    SHELL,
    Need,
    NeedsFound,
    grants_tool,
    meets,
)
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER, as_wrapper_file, wrapper_files
from hatch_skill_overlay.pins.wrapper import Wrapper, require_wrapper, wrapper_text

Decision = Literal["ready", "needs_input", "reject"]


@dataclass(frozen=True)
class WrapRequest:
    """The arguments of `skill-overlay wrap`."""

    path: Path | None
    """A skill, or the `X.yaml` that wraps a skill."""
    ref: str | None
    registry: Path | None
    scopes: Sequence[str]
    tools: Sequence[str]
    intents: Mapping[str, str]
    """The words of `--intent` and `--objective`, by flag."""
    granted: Mapping[str, str]
    """The scopes of `--grant`, each with the reason."""
    accepted: Mapping[str, str]
    """The findings of `--accept`, each with the reason."""
    runner_type: str | None
    repin: bool
    reset: bool


@dataclass(frozen=True)
class Proposal:
    """The `X.yaml` that `wrap` would write, with the evidence and any reasons against it."""

    decision: Decision
    blockers: Sequence[Diagnostic]
    warnings: Sequence[Diagnostic] = ()
    borrowed: BorrowedSkill | None = None
    wrapper: Wrapper | None = None
    new_text: str | None = None
    """The text to write, or `None` if the proposal is not ready or the file has that text."""
    rationale: Sequence[Need] = ()
    """The strongest evidence for each scope and each tool that is granted."""
    drift: Drift | None = None
    programs: Sequence[str] = ()
    findings: Sequence[hazards.Finding] = ()
    allowed_writes: Collection[str] = ()
    """The skill's commands that change something, and that the shell may still run."""


def propose(request: WrapRequest, places: Places) -> Proposal:
    """Work out the `X.yaml` that `wrap` would write. Errors become the proposal's blockers."""
    try:
        return _propose(request, *_find_skill_and_wrapper(request, places))
    except SkillOverlayError as problem:
        return Proposal("needs_input", problem.diagnostics)


def _propose(request: WrapRequest, borrowed: BorrowedSkill, old: Wrapper) -> Proposal:
    """Work out the skill's new pin and grant from its old `X.yaml`, with blockers and warnings."""
    found, drift = find_needs(borrowed.texts), find_drift(old, borrowed)
    findings = [*hazards.secret_findings(borrowed), *hazards.unbounded_findings(borrowed, found)]
    finding_ids = list(dict(findings))
    mistakes = list(_unknown_names(request, finding_ids, borrowed))
    request = _without_secrets(request, borrowed)
    granted = {s: why for s, why in old.granted.items() if meets(old.runner.scopes, s)}
    granted |= {s: why for s, why in request.granted.items() if s in SCOPES}
    waivers = {**old.accepted, **request.accepted}
    accepted = {finding: why for finding, why in waivers.items() if finding in finding_ids}
    found = replace(found, needs=(*found.needs, *grant.needs_added_by_user(granted)))
    wrapper = replace(old, pin=borrowed.pin, granted=granted, accepted=accepted)
    wrapper = _with_new_grant(wrapper, found, request)
    runner = wrapper.runner
    writes = allowed_write_needs(found, wrapper.denied) if meets(runner.scopes, SHELL) else []

    rejections = hazards.unwaived_errors(findings, wrapper)
    stale = [drift.diagnostic(old)] if drift and not request.repin else []
    blockers = [*mistakes, *rejections, *stale]
    warnings = [*borrowed.notes, *hazards.invisible_characters(borrowed)]
    in_scope = [need for need in found.needs if meets(runner.scopes, need.scope)]
    hint = f"To give the skill permissions, add: {_flags_to_grant(in_scope or found.needs)}"
    for fault in grant.check_runner(replace(runner, line=None), borrowed.file, hint):
        is_blocking = fault.is_error or grant.can_harm_with_any_tool(runner)
        (blockers if is_blocking else warnings).append(fault)
    warnings += _request_warnings(request, old, wrapper, found.needs)
    warnings += _intent_warnings(request, found, writes)
    if runner.scopes and not stale:
        warnings += _widened_warning(request, old, wrapper)
        warnings += _ungranted_warnings(found.needs, writes, wrapper, borrowed)

    new_text = None
    if not blockers and (request.repin or not old.pin or replace(wrapper, pin=old.pin) != old):
        old_text = read_text(old.path) if reader.exists(old.path) else ""
        text = wrapper_text(wrapper, old_text)
        new_text = None if text == old_text else text
    decision: Decision = "needs_input" if blockers else "ready"
    return Proposal(
        "reject" if rejections else decision,
        blockers,
        warnings,
        borrowed,
        wrapper,
        new_text,
        list(_rationale(in_scope, wrapper)),
        drift,
        found.programs,
        findings,
        {need.command for need in writes},
    )


def _without_secrets(request: WrapRequest, borrowed: BorrowedSkill) -> WrapRequest:
    """Return the request with any secret removed from its intents and reasons."""

    def cleaned(texts: Mapping[str, str]) -> dict[str, str]:
        return {key: hazards.without_secrets(text, borrowed) for key, text in texts.items()}

    intents = {flag: text.strip().replace("\n", "; ") for flag, text in request.intents.items()}
    granted, accepted = cleaned(request.granted), cleaned(request.accepted)
    return replace(request, intents=cleaned(intents), granted=granted, accepted=accepted)


def _unknown_names(
    request: WrapRequest, finding_ids: Sequence[str], borrowed: BorrowedSkill
) -> Iterator[Diagnostic]:
    """Yield an error for each unknown scope in `--grant`, and each unknown id in `--accept`."""
    for scope in request.granted:
        if scope not in SCOPES:
            hint = f"{did_you_mean(scope, SCOPES)}The scopes are: {', '.join(SCOPES)}."
            yield error("wrap.input", f"there is no scope {redact(scope)!r}", hint=hint)
    for typed in request.accepted:
        if typed not in finding_ids:
            # Anything but an id may be the secret itself.
            what = typed if hazards.FINDING_ID.fullmatch(typed) else "with the id that you gave"
            hint = (
                f"You can accept: {', '.join(finding_ids)}."
                if finding_ids
                else "Leave out --accept."
            )
            yield error(
                "wrap.input", f"'wrap' found no risk in this skill {what}", borrowed.file, hint=hint
            )


def _with_new_grant(wrapper: Wrapper, found: NeedsFound, request: WrapRequest) -> Wrapper:
    """Return the wrapper with the scopes, tools and denied commands that the request leads to."""
    old, texts = wrapper.runner, list(request.intents.values())
    earlier, denied = ((), []) if request.reset else (wrapper.prohibitions, list(wrapper.denied))
    forbidden = find_denials([*earlier, *texts], found)
    withheld = find_denials(texts, found).scopes
    if not old.scopes or "*" in old.scopes or request.scopes or request.tools or request.reset:
        # A scope that the user asked for by name outranks earlier words, but not the new words.
        by_name = [*request.scopes, *wrapper.granted]
        withheld |= {scope for scope in forbidden.scopes if not meets(by_name, scope)}
        new = grant.narrowest_grant(found.needs, request.scopes, request.tools, withheld)
    else:
        # A new pin or intent is no reason to give what was withheld, or to take what was added.
        new = grant.without_scopes(old, withheld)
    new = grant.with_scopes(new, [scope for scope in wrapper.granted if scope in request.granted])
    new = replace(old, type=request.runner_type or old.type, scopes=new.scopes, tools=new.tools)
    denied += sorted(forbidden.commands) if meets(new.scopes, SHELL) else []
    prohibitions = [*earlier, *(text for text in texts if read_intent(text).bans)]
    return replace(
        wrapper,
        runners=tuple(new if each is old else each for each in wrapper.runners),
        denied=tuple(dict.fromkeys(denied)),
        granted={s: why for s, why in wrapper.granted.items() if meets(new.scopes, s)},
        prohibitions=tuple(dict.fromkeys(prohibitions)),
    )


def _rationale(needs: Sequence[Need], wrapper: Wrapper) -> Iterator[Need]:
    """Yield the first need for each scope and granted tool, preferring commands that may run."""
    cited: dict[str, set[str | None]] = {}
    for need in sorted(needs, key=lambda each: is_denied(each.command, wrapper.denied)):
        tool = need.tool if need.tool in wrapper.runner.tools else None
        if need.scope not in cited or (tool and tool not in cited[need.scope]):
            cited.setdefault(need.scope, set()).add(tool)
            yield replace(need, tool=tool)


def _request_warnings(
    request: WrapRequest, old: Wrapper, new: Wrapper, needs: Sequence[Need]
) -> Iterator[Diagnostic]:
    """Warn of each acceptance that has lapsed, and of what was asked for but is not needed."""
    for finding in old.accepted:
        if finding not in new.accepted:
            message = f"your '--accept {finding}' no longer applies, as that line has changed"
            hint = "If 'wrap' now reports a new risk, read it before you accept it."
            yield warning("wrap.lapsed", message, old.path, old.line, hint)
    known = {*new.runner.scopes, *(need.scope for need in needs)}
    asked = {scope for text in request.intents.values() for scope in read_intent(text).asked_scopes}
    refused = [
        s for s in (*request.scopes, *sorted(asked)) if not any(meets([s], k) for k in known)
    ]
    refused += [t for t in request.tools if not any(grants_tool([t], g) for g in new.runner.tools)]
    if names := ", ".join(dict.fromkeys(refused)):
        message = (
            f"the skill does not get these permissions, as it does not seem to need them: {names}"
        )
        hint = "To give a permission anyway, add --grant SCOPE --why TEXT."
        yield warning("wrap.narrowed", message, hint=hint)


def _intent_warnings(
    request: WrapRequest, found: NeedsFound, writes: Sequence[Need]
) -> Iterator[Diagnostic]:
    """Warn of each part of `--intent` or `--objective` that has no effect."""
    scopes = [need.scope for need in found.needs] or [FS_READ]
    example = f"never run `{writes[-1].command}`" if writes else f"no {scopes[-1]}"
    hint = f"To forbid a command or a scope, name it, as in: --intent {shlex.quote(example)}"
    for flag, text in request.intents.items():
        denials = find_denials([text], found)
        for phrase, reason in dict.fromkeys(denials.without_effect):
            message = f'"{phrase}" in {flag} has no effect: {reason}'
            yield warning("wrap.intent", message, hint=hint)
        if not (denials.without_effect or read_intent(text).bans):
            message = f"{flag} has no effect, because its text does not forbid anything"
            yield warning("wrap.intent", message, hint=hint)


def _widened_warning(request: WrapRequest, old: Wrapper, new: Wrapper) -> Iterator[Diagnostic]:
    """Warn if the file allows more than before, apart from what `--grant` names."""
    more = grant.newly_allowed(grant.with_scopes(old.runner, request.granted), new.runner)
    more += [each for each in old.denied if not is_denied(each, new.denied)]
    if old.runner.scopes and more:
        message = f"this file now gives the skill more permissions: {', '.join(more)}"
        hint = "To take a permission away, run 'wrap' again with --intent 'never ...'."
        yield warning("wrap.widened", message, old.path, old.line, hint)


def _ungranted_warnings(
    needs: Sequence[Need], writes: Sequence[Need], wrapper: Wrapper, borrowed: BorrowedSkill
) -> Iterator[Diagnostic]:
    """Yield a warning for each scope or tool that the skill needs and the grant lacks."""
    # Flags replace the grant, so the flags for one need alone would take back those for another.
    hint = (
        "To permit everything that the skill needs, "
        f"run 'wrap' again with: {_flags_to_grant(needs)}"
    )
    for name, need in grant.ungranted_needs(needs, wrapper.runner).items():
        undenied = [each for each in writes if each.scope == name]
        evidence = undenied[0] if undenied else need
        message = f"this line seems to need {name} ({evidence.reason}), which is not permitted"
        if undenied:
            message += f"; nothing denies {some_of({each.command for each in undenied})}"
        path = borrowed.path_of(evidence.file) if evidence.line else wrapper.path
        yield warning("wrap.ungranted", message, path, evidence.line or None, hint)


def _flags_to_grant(needs: Sequence[Need]) -> str:
    """Return the flags that grant these needs, or the least grant if there are none."""
    runner = grant.narrowest_grant(needs)
    scopes, tools = (",".join(names) or FS_READ for names in (runner.scopes, runner.tools))
    return shlex.join(["--scope", scopes, "--tool", tools])


def _find_skill_and_wrapper(request: WrapRequest, places: Places) -> tuple[BorrowedSkill, Wrapper]:
    """Return the skill and its `X.yaml` as it stands, which has no pin if it is new."""
    path, registry = request.path, request.registry
    if registry and not reader.is_dir(registry):
        # Otherwise a typing error would pin an installed skill of that name.
        hint = "Give --registry the folder that holds vendor/name/SKILL.md."
        raise SkillOverlayError(no_such_skill("this registry", hint, registry))
    ref = parse_ref(request.ref or "")
    if request.ref and not ref:
        hint = "Write a ref as vendor/name@1.2.0."
        raise SkillOverlayError(no_such_skill(repr(request.ref), hint))
    if file := path and as_wrapper_file(path):
        old = require_wrapper(file)
        borrowed = find_wrapped_skill(old, places, registry)
        if ref:
            _require_same_skill(borrowed, ref, registry)
        return borrowed, old
    borrowed, root = _find_skill(path, ref, registry, places), places.project.root
    name = f"{borrowed.ref.vendor}/{borrowed.ref.name}"
    new = Wrapper(
        root / WRAPPERS_FOLDER / name / WRAPPER_FILE,
        name,
        None if path else str(borrowed.ref),
        _portable_path(borrowed.file, places) if path else None,
        _portable_path(registry, places) if registry and not path else None,
    )
    if link := link_between(root, new.path):
        message = "nothing was written, because this folder is a symbolic link"
        hint = "Replace the link with a real folder."
        raise SkillOverlayError(error("output.folder", message, link, hint=hint))
    # A path alone does not tell under which vendor the skill was wrapped before.
    for file in [new.path, *([] if request.ref else wrapper_files(places))]:
        with suppress(SkillOverlayError):
            old = require_wrapper(file)
            known = find_wrapped_skill(old, places, registry)
            if reader.real_path(known.file) == reader.real_path(borrowed.file):
                return known, old
    if not reader.exists(new.path):
        return borrowed, new
    old = require_wrapper(new.path)
    if request.repin:
        moved = replace(old, skill=name, ref=new.ref, registry=new.registry)
        return borrowed, replace(moved, wrapped_path=new.wrapped_path)
    target = redact_logins(old.target) or "nothing"
    message = f"this file already pins {target}, which is another skill or version"
    hint = "Add --repin to pin the new skill instead, or choose another name with --ref."
    raise SkillOverlayError(error("wrap.input", message, old.path, old.line, hint))


def _find_skill(
    path: Path | None, ref: Ref | None, registry: Path | None, places: Places
) -> BorrowedSkill:
    """Return the skill that the path or the ref names, or raise if there is none."""
    if path:
        if (found := find_by_path(path, places, registry)) is None:
            hint = "Give the path of a SKILL.md or its folder. To give a name, use --ref."
            raise SkillOverlayError(no_such_skill("this path", hint, path))
        return replace(found, ref=_require_same_skill(found, ref, registry)) if ref else found
    if not ref:
        hint = "Give the path of a SKILL.md, or --ref vendor/name@1.2.0."
        raise SkillOverlayError(
            error("wrap.input", "you did not say which skill to wrap", hint=hint)
        )
    if named := find_by_ref(ref, registry, places):
        return named
    hint = "Give the folder that holds vendor/name with --registry, or install the skill."
    raise SkillOverlayError(no_such_skill(str(ref), hint))


def _require_same_skill(found: BorrowedSkill, ref: Ref, registry: Path | None) -> Ref:
    """Return the ref, and raise if it names another skill than `found`."""
    named = find_by_ref(ref, registry, found.places)
    # A ref that resolves nowhere just names the vendor of a copy.
    if named.data == found.data if named else ref.name in (found.ref.name, found.file.parent.name):
        return ref
    message = f"the skill at this path is not the skill {ref} that you gave with --ref"
    hint = f"Leave out --ref, or use the skill's own name in it: --ref VENDOR/{found.ref.name}"
    raise SkillOverlayError(error("wrap.input", message, found.file, hint=hint))


def _portable_path(path: Path, places: Places) -> str:
    """Return the path from the project's root or from `~`, since `X.yaml` gets committed."""
    root, home = places.project.root, places.home.path
    if path.is_relative_to(root):
        return f"./{path.relative_to(root).as_posix()}"
    if path.is_relative_to(home) and not any(map(path.is_relative_to, places.workspaces)):
        return f"~/{path.relative_to(home).as_posix()}"
    return Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix()
