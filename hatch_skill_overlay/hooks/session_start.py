"""`apply --hook`: when an agent starts, apply what is safe, and sum up the rest in one line."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE
from hatch_skill_overlay.diagnostics import has_errors, without_notes
from hatch_skill_overlay.disk.cache import (
    Reads,
    ResultCache,
    cache_run_output,
    relevant_environment,
)
from hatch_skill_overlay.disk.commit import waiting_at_most
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import count, digest, list_under
from hatch_skill_overlay.hooks import memory
from hatch_skill_overlay.hooks.memory import Handover, Loaded
from hatch_skill_overlay.hooks.session import Session, loaded_from
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.commit import apply_plan, recover, trust
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.messages import failed_edit
from hatch_skill_overlay.installed.move import follow_prefixes
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.survey import handle_each
from hatch_skill_overlay.installing.packages import outdated_packages
from hatch_skill_overlay.overlay.anchors import AnchorSearch, unmatched_anchor_warnings
from hatch_skill_overlay.pins.workspace import check_workspace_wrappers

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import CheckedWrapper


_LOCK_SECONDS = 2
_RUN_SECONDS = 20
_UNFINISHED = "skill-overlay: could not finish; run 'skill-overlay apply' to see why."


def answer_hook(host: str = CLAUDE) -> None:
    """Run the start-up hook, print its answer, and cache the answer for the next start."""
    answer, reads = run_hook(host)
    sys.stdout.write(answer)
    if reads:
        with suppress(OSError):
            cache_run_output(reads, answer, "")


def run_hook(host: str = CLAUDE) -> tuple[str, Reads | None]:
    """Return the hook's answer, and the files that it depends on if it may be cached."""
    hook = BY_HOST[host].start_hook
    folder_key = hook and hook.folder_key
    results: list[tuple[str, Reads | None]] = [(_answer_for(host, _UNFINISHED), None)]

    def run() -> None:
        # Whatever goes wrong, `apply` meets it too and reports it in full.
        with suppress(Exception), waiting_at_most(_LOCK_SECONDS):
            folders = list_under(memory.read_event(), folder_key) if folder_key else ()
            # On Windows, Cursor writes a folder as `/c:/Users/...`.
            here = re.sub(r"^/(?=[A-Za-z]:/)", "", str(folders[0])) if folders else os.getcwd()
            results.append(apply_at_start(Path(here), host))

    # Even a read can hang. To leave this thread behind is safe, as a run may be killed anywhere.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_RUN_SECONDS)
    answer, reads = results[-1]
    # The cache is keyed by the current folder, and not by a folder that the event names.
    return answer, None if folder_key else reads


def _answer_for(host: str, notice: str, has_changed: bool = False) -> str:
    """Return the hook's answer in this agent's protocol. `notice` is the one line for the user."""
    answer: dict[str, object] = {}
    if has_changed and host == CLAUDE:
        answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "reloadSkills": True}
    if notice and (hook := BY_HOST[host].start_hook):
        # Plain output would become the agent's context, even where a field is shown to the user.
        is_shown = hook.notice_key == "systemMessage"
        answer[hook.notice_key] = notice if is_shown else f"Tell the user: {notice}"
    return memory.as_output(answer)


_PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,47}")
_NAMES_SHOWN = 3
_SEE_STATUS = "see 'skill-overlay status'"
_SEE_DIFF = "see 'skill-overlay diff NAME'"
_SEE_CHECK = "see 'skill-overlay check'"
_TROUBLES = {
    "edit.stale": "stale edits in",
    "edit.conflict": "conflicting edits in",
    "installed.edited": "git conflicts or changes of unknown origin hold up",
    "overlay.anchor-missing": "lost anchors in",
    "overlay.anchor-ambiguous": "lost anchors in",
    "overlay.anchor-unsure": "lost anchors in",
    "installed.missing": "the author has removed or renamed",
    "overlay.section-changed": "the author changed a section that you replace or remove in",
    "overlay.widens": "one of your changes now allows more tools or sets hooks in",
}
"""The words for each diagnostic that the hook's one line repeats while it waits for a decision."""
_SAID_ONCE = {
    "installed.not-loaded": "an agent does not load",
    "installed.hidden": "another skill of the same name hides",
    "installed.twice": "two copies are installed of",
    "overlay.file-clash": "a file of yours is left out of",
    "edit.hidden": "an overlay hides an edit in",
    "edit.bypassed": "the agent may read a copy without your changes in",
    "text.missing-file": "your text names a missing file in",
    "text.past-cut": "your text comes too late to survive compaction in",
}
"""The words for each warning that a user may live with. All others are left to `status`."""
_ADVICE = {
    "overlay.section-changed": "see 'skill-overlay diff NAME --upstream'",
    "overlay.widens": _SEE_DIFF,
}
"""The advice for a trouble that is reported only once, and so not by `status`."""


class _Trouble(NamedTuple):
    """One thing that the hook has to tell of one skill."""

    words: str
    name: str
    advice: str = _SEE_STATUS
    once: str = ""
    """The key by which the trouble is remembered, if it is told only once."""


class _SkillOutcome(NamedTuple):
    """The start-up hook's result for one skill, in a form that the cache can hold."""

    file: str
    troubles: Sequence[_Trouble]
    searches: Sequence[AnchorSearch]
    waits_for_trust: bool
    handover: Handover | None
    is_settled: bool
    """Whether the next run would end the same, if no file changes that this run has read."""
    was_written: bool
    before_restoring: Loaded | None


def apply_at_start(here: Path, host: str = CLAUDE) -> tuple[str, Reads | None]:
    """Bring the user's layers back into every skill that the hook may write, as `run_hook` does.

    If that has changed nothing, also cache what the hook for a skill's use has to hand over.
    """
    with Reads() as reads:
        with Reads() as settings:
            session = Session(here)
        trust([], session.places)  # This binds trust of format 1 to its repositories.
        recover(session.trusted)
        installed = find_installed(session.places)
        if followed := follow_prefixes(installed, session.trusted):
            installed = find_installed(session.places)
        arrivals = Arrivals(installed, session.trusted)
        outcomes = _restore_skills(here, session, settings, arrivals)
        wrappers = check_workspace_wrappers(session.places)
        troubles = list(_all_troubles(outcomes, wrappers, session, arrivals))
        new = memory.remember_advice(str(here), [each.once for each in troubles if each.once])
        notice = _notice([each for each in troubles if each.once in ("", *new)], outcomes)
        is_settled = not followed and all(each.is_settled for each in outcomes)
        is_settled &= not any(map(_is_unchecked, wrappers))
        if is_settled and any(skill.is_hooked for skill in installed):
            by_file = {each.file: each.handover for each in outcomes}
            called = session.called_by_claude(installed, arrivals.views).items()
            handovers = {name: each for name, s in called if (each := by_file[str(s.file)])}
            memory.cache_handovers(str(here), None, reads, handovers)
    if host == CLAUDE:
        before = {o.file: o.before_restoring for o in reversed(outcomes) if o.before_restoring}
        memory.remember_restored(before)
    has_changed = bool(followed) or any(each.was_written for each in outcomes)
    return _answer_for(host, notice, has_changed), reads if is_settled and not new else None


def _restore_skills(
    here: Path, session: Session, settings: Reads, arrivals: Arrivals
) -> list[_SkillOutcome]:
    """Return the outcomes of every pass. A cached outcome serves until one of its files changes."""
    cache = ResultCache((__file__, str(here), relevant_environment()))
    has_same_settings = cache.get("settings")
    cache.put("settings", True, settings)
    outcomes = []

    def key_of(skill: InstalledSkill) -> str:
        return digest(ascii((skill, arrivals.cache_key(skill))).encode())[:32]

    def recall(skill: InstalledSkill) -> SkillPlan | None:
        if not (fields := has_same_settings and cache.get(key_of(skill))):
            return None
        outcomes.append(_SkillOutcome(*fields))
        return SkillPlan(skill)

    def restore(skill: InstalledSkill) -> SkillPlan:
        with Reads() as reads:
            plan, outcome = _restore_skill(skill, session, arrivals)
        cache.put(key_of(skill), outcome, reads if outcome.is_settled else None)
        outcomes.append(outcome)
        return plan

    if handle_each(arrivals.installed, restore, recall):
        cache.save()
    return outcomes


def _restore_skill(
    skill: InstalledSkill, session: Session, arrivals: Arrivals
) -> tuple[SkillPlan, _SkillOutcome]:
    """Put the user's changes back into the skill if it is trusted, and say how it went."""
    plan, is_trusted = session.plan(skill), session.trusts(skill)
    is_held = any(each.is_yours for each in plan.offered)
    waits = is_held or session.waits_for_trust(plan)
    before = loaded_from(plan) if is_trusted and plan.needs_writing and skill.is_hooked else None
    had_work = is_trusted and plan.changes.has_work
    plan = apply_plan(plan, session.trusted) if is_trusted else session.remember(plan)
    is_settled = not (had_work or before or plan.news)
    troubles = list(_troubles_in(arrivals.checked(plan))) if is_trusted and plan.is_yours else []
    if plan.has_adopted:
        advice = f"{_SEE_DIFF}, and undo with 'revert NAME ID'"
        troubles.append(_Trouble("kept your changes by hand in", skill.name, advice))
    if plan.has_unsettled_news and not (plan.is_blocked or is_held):
        troubles.append(
            _Trouble("it is unclear whether you or the author changed", skill.name, _SEE_DIFF)
        )
    searches = plan.searches if is_trusted else ()
    needs_handover = is_settled and any(way.host == CLAUDE for way in skill.ways)
    handover = session.handover(plan) if needs_handover else None
    return plan, _SkillOutcome(
        str(skill.file), troubles, searches, waits, handover, is_settled, plan.was_written, before
    )


def _troubles_in(plan: SkillPlan) -> Iterator[_Trouble]:
    """Yield each problem of the plan that the hook tells of."""
    record, name = plan.record, plan.skill.name
    proposals = [failed_edit(plan.skill, e, record) for e in plan.edits if e.proposal and record]
    for each in without_notes(plan.diagnostics):
        if each in proposals:
            yield _Trouble("an edit needs your confirmation in", name, "see 'skill-overlay apply'")
        elif each.id in _SAID_ONCE:
            key = "" if each.is_error else f"{plan.skill.store} {name} {each.message}"
            yield _Trouble(_SAID_ONCE[each.id], name, once=key)
        elif words := _TROUBLES.get(each.id, "could not update" if each.is_error else ""):
            yield _Trouble(words, name, _ADVICE.get(each.id, _SEE_STATUS))


def _is_unchecked(wrapper: CheckedWrapper) -> bool:
    """Return whether an error kept an `X.yaml` from being compared with its skill."""
    return not wrapper.borrowed and has_errors(wrapper.diagnostics)


def _all_troubles(
    outcomes: Collection[_SkillOutcome],
    wrappers: Sequence[CheckedWrapper],
    session: Session,
    arrivals: Arrivals,
) -> Iterator[_Trouble]:
    """Yield the troubles of the skills, the overlays, the pins and the packages."""
    yield from (_Trouble(*fields) for outcome in outcomes for fields in outcome.troubles)
    lost = list(unmatched_anchor_warnings(each for o in outcomes for each in o.searches))
    shown = session.trusted.without_ignored([*lost, *arrivals.orphans()])
    yield from (_Trouble("lost anchors in", FOR_ALL) for each in shown if each in lost)
    orphans = [each.path.parent for each in shown if each.path and each not in lost]
    meant = arrivals.likely_name(orphans[0].name) if len(orphans) == 1 else None
    advice = f"did you mean {_listed([meant])}?" if meant else _SEE_STATUS
    for folder in orphans:
        yield _Trouble(
            "no installed skill matches the overlay for", folder.name, advice, once=str(folder)
        )
    for each in wrappers:
        if each.drift and each.diagnostics:
            yield _Trouble("the pinned version has changed for", each.wrapper.name, _SEE_CHECK)
        if _is_unchecked(each):
            yield _Trouble("could not check", each.wrapper.name, _SEE_CHECK)
    for name in filter(None, (each.name for each in outdated_packages(session.places))):
        yield _Trouble("the Python package has changed for", name, "run 'skill-overlay update'")


def _notice(troubles: Sequence[_Trouble], outcomes: Collection[_SkillOutcome]) -> str:
    """Return the one line that tells the user of the troubles, and of changes that await trust."""
    parts = list(_grouped_by_advice(troubles))
    if waiting := len({each.file for each in outcomes if each.waits_for_trust}):
        advice = "if you trust it, run 'skill-overlay apply' here once"
        parts.append(f"this workspace has changes for {count(waiting, 'skill')} ({advice})")
    return f"skill-overlay: {'; '.join(parts)}." if parts else ""


def _grouped_by_advice(troubles: Sequence[_Trouble]) -> Iterator[str]:
    """Yield a phrase for each piece of advice, which names the troubles that it is for."""
    groups: dict[str, dict[str, list[str]]] = {}
    for words, name, advice, _ in troubles:
        groups.setdefault(advice, {}).setdefault(words, []).append(name)
    for advice, group in groups.items():
        listed = "; ".join(f"{words} {_listed(names)}" for words, names in group.items())
        first, *others = {name for names in group.values() for name in names}
        name = first if not others and _PLAIN_NAME.fullmatch(first) else "NAME"
        yield f"{listed} ({advice.replace(' NAME', f' {name}')})"


def _listed(names: Sequence[str]) -> str:
    """Return a few of the names, and the number of the rest.

    A name is the only text from a repository in the line, and then only if it is one word.
    """
    distinct = list(dict.fromkeys(names))
    shown = list(filter(_PLAIN_NAME.fullmatch, distinct))[:_NAMES_SHOWN]
    if not shown:
        return count(len(distinct), "skill")
    others = len(distinct) - len(shown)
    return ", ".join(shown) + (f" and {others} more" if others else "")
