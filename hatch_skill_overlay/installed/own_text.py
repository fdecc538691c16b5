"""Find what keeps the user's own text, in an overlay or an edit, from working as they mean it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.invisible import check_invisible
from hatch_skill_overlay.document.links import relative_links
from hatch_skill_overlay.document.live_text import check_arguments, check_commands
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.edits import Status
from hatch_skill_overlay.installed.checkouts import READ_AS_TEXT, beyond_the_hook, in_checkout
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.stages import Incoming
from hatch_skill_overlay.overlay.layers import BOTH, Layer, Line
from hatch_skill_overlay.overlay.precedence import files_of
from hatch_skill_overlay.records.ledger import BY_HAND
from hatch_skill_overlay.records.store import Record

_CHARACTERS_IN_A_TOKEN = 4
_PATH = re.compile(
    r"(?<![\w/:.$}-])(\$\{CLAUDE_SKILL_DIR\}/|~/|\$HOME/|\./)?"
    r"((?:[\w.-]+/)+[\w.-]*\w|[\w-][\w.-]*\.[a-z]\w*)(?![\w/*<{])"
)
_MAY_BE_ABSENT = re.compile(
    r"\b(?:writ|sav|creat|stor|output|if (?:there|it|any)\b)", re.IGNORECASE
)


class _OwnLine(NamedTuple):
    text: str
    path: Path
    line: int | None
    owner: str
    is_code: bool


def check_own_text(
    plan: SkillPlan, observed: Observed, incoming: Incoming | None
) -> Iterator[Diagnostic]:
    """The warnings, apart from an overlay's own."""
    own_lines: list[_OwnLine] = []
    for overlay in plan.overlays.every:
        for section in overlay.sections:
            kinds = outline([line for _, line in section.lines]).kinds
            own_lines += (
                _OwnLine(line, overlay.path, number, "this overlay", kind is LineKind.CODE)
                for (number, line), kind in zip(section.lines, kinds, strict=True)
            )
    for result in plan.edits:
        edit, path = result.edit, plan.skill.path_of(result.edit.file)
        if edit.texts and result.status is Status.APPLIED:
            for found in check_typed(edit.file, *edit.texts) if not plan.skill.checkout else ():
                yield replace(found, path=path, message=f"edit {edit.id}: {found.message}")
            added = _new_lines(*edit.texts) if edit.file.endswith(READ_AS_TEXT) else ()
            own_lines += (
                _OwnLine(
                    line,
                    path,
                    None,
                    f"edit {edit.id}",
                    "](" in line and _is_code(line, edit.texts[1]),
                )
                for line in added
            )
    for own in own_lines:
        yield from _missing_files(own, plan, observed, incoming)
    if own_lines and not plan.skill.checkout:
        yield from _past_the_cut(plan, observed.record)


def check_typed(name: str, before: str, after: str) -> Iterator[Diagnostic]:
    """What an overlay would be warned of, in what an edit brings to a file."""

    def findings(lines: Sequence[str]) -> list[Diagnostic]:
        numbered = list(enumerate(lines)) if name == SKILL_FILE else []
        found = (
            *check_arguments(numbered),
            *check_commands(numbered),
            *check_invisible("".join(lines)),
        )
        return [replace(each, line=None) for each in found]

    # What the replaced lines had already is the author's.
    known = findings(_new_lines(after, before))
    return (each for each in findings(_new_lines(before, after)) if each not in known)


def checkout_obstacles(plan: SkillPlan, record: Record) -> Iterator[Diagnostic]:
    """Why your changes cannot reach a skill that we may not write."""
    skill, overlays = plan.skill, plan.overlays
    if not skill.is_hooked:
        if overlays.inside or overlays.attached or record.ledger.edits:
            yield in_checkout(skill)
        elif overlays.every:
            # It is one of many skills, and must not fail the run for all of them.
            found = in_checkout(skill)
            yield warning("overlay.undelivered", found.message, found.path, hint=found.hint)
        return
    for entry in record.ledger.edits:
        for found in beyond_the_hook(skill, entry.file, *(record.texts_of(entry) or ("", ""))):
            yield replace(found, message=f"{found.message}, as edit {entry.id} does")


def _is_code(line: str, text: str) -> bool:
    lines = split_lines(to_lf(text))
    return outline(lines[: lines.index(line) + 1]).kinds[-1] is LineKind.CODE


def _new_lines(before: str, after: str) -> list[str]:
    old = set(split_lines(to_lf(before)))
    return [line for line in split_lines(to_lf(after)) if line not in old]


def _missing_files(
    own: _OwnLine, plan: SkillPlan, observed: Observed, incoming: Incoming | None
) -> Iterator[Diagnostic]:
    """Warn of the files that a line names and that are gone.

    A path may be meant from any repository that the agent works in. So it counts only if the skill
    once had that file, or if it can hardly be another's.
    """
    skill, places = plan.skill, observed.places
    brought = {*files_of(plan.overlays.every), *(incoming.release.files if incoming else ())}
    leaving = {*dict(plan.added.changes), *(incoming.dropped if incoming else ())}
    links = [] if own.is_code else [link.target for link in relative_links(own.text, SKILL_FILE)]
    mentions = [(start, name) for start, name in _PATH.findall(own.text) if name not in links]
    for start, name in (*(("]", link) for link in links), *mentions):
        is_from_home = start in ("~/", "$HOME/")
        path = places.home.path / name if is_from_home else absolute_path(name, skill.folder)
        if is_from_home and "/skills/" not in name:
            continue
        if name in brought or (reader.exists(path) and name not in leaving):
            continue
        is_skills = is_from_home or start[:1] in ("]", "$") or name.startswith("references/")
        folders = () if is_from_home else (own.path.parent, *places.workspaces)
        is_gone = (
            name in observed.seen.former
            or name in observed.seen.files
            or (is_skills and not _MAY_BE_ABSENT.search(own.text))
        ) and not any(reader.exists(absolute_path(name, each)) for each in folders)
        if is_gone:
            message = f"{own.owner} names {start.strip(']')}{name}, which is not there"
            hint = "Name the file as the skill has it now, or bring it back."
            yield warning("text.missing-file", message, own.path, own.line, hint)


def _past_the_cut(plan: SkillPlan, record: Record) -> Iterator[Diagnostic]:
    """Warn once for each layer that has text where a compaction cuts the skill off."""
    agent, lines = BY_HOST[CLAUDE], plan.merged.lines if plan.merged else []
    start, tokens = body_start(lines), agent.keeps_tokens or 0
    room = tokens * _CHARACTERS_IN_A_TOKEN
    if CLAUDE not in plan.skill.hosts or sum(map(len, lines[start:])) <= room:
        return
    late: dict[Path | None, tuple[int, Line]] = {}
    for index, line in list(enumerate(plan.blame()))[start:]:
        room -= len(line.text)
        if room < 0 and line.text.strip() and line.layer in (*BOTH, Layer.EDIT):
            late.setdefault(line.path, (index, line))
    if not late:
        return
    edits = {record.edit_path(result.edit): result.edit for result in plan.edits}
    # Whoever types into a skill has chosen the place, and a hook must not nag about it.
    late = {p: each for p, each in late.items() if p not in edits or edits[p].why != BY_HAND}
    first = next((each.title for each in outline(lines, start).headings), None)
    anchor = f"<!-- before: {first or 'AN EARLY HEADING'} -->"
    cut = f"past the first {tokens:,} tokens, all that {agent.title} keeps after compaction"
    for path, (index, line) in late.items():
        if path in edits:
            message, hint = (
                f"edit {edits[path].id} lies {cut}",
                f"Repeat it in an overlay, below {anchor}",
            )
            # The live file also has our stamp.
            yield warning("text.past-cut", message, plan.skill.file, index + 2, hint)
        else:
            hint = f"To place it earlier, put this line above it: {anchor}"
            yield warning("text.past-cut", f"this text lands {cut}", path, line.number, hint)
