"""What an upgrade changes upstream, and how your edits and anchors would fare in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base
from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document.frontmatter import parse_frontmatter, widenings
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import split_lines, text_in, to_lf, unified_diff
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed.decisions import (
    Decision,
    decisions_in,
    lost_anchor,
)
from hatch_skill_overlay.installed.release import Release, receipt_for
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installing.install import Install
from hatch_skill_overlay.overlay.anchors import lost_cuts
from hatch_skill_overlay.pins.needs.find import find_needs

_FATES = {
    "overlay.anchor-followed": "FOLLOWED",
    "overlay.anchor-unsure": "UNSURE",
    "overlay.anchor-vague": "UNSURE",
    "overlay.anchor-ambiguous": "UNSURE",
    "overlay.anchor-missing": "LOST",
    "overlay.section-changed": "CHANGED",
}


class FileChange(NamedTuple):
    file: str
    change: str
    """`added`, `removed` or `changed`."""
    diff: str


class AnchorFate(NamedTuple):
    anchor: str
    status: str
    path: Path
    line: int


@dataclass(frozen=True)
class Forecast:
    changes: tuple[FileChange, ...] = ()
    anchors: tuple[AnchorFate, ...] = ()
    tools: tuple[str, ...] = ()
    """Each way in which the new frontmatter lets the skill do more."""
    needs: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    """The edits that apply now and would not afterwards, and the cuts that lose their section."""

    def open_decisions(self, accepts: bool) -> list[Decision]:
        """Those that need an answer. With `accepts`, a proposal has one already."""
        return [each for each in self.decisions if not (accepts and each.kind == "proposal")]


def forecast_of(install: Install) -> Forecast | None:
    """What the install would change. `None` unless it replaces another version."""
    receipt = install.receipt
    if not (install.layers and receipt) or receipt.files == receipt_for(install.release).files:
        return None
    return _forecast(install.old_files, install.release, install.layers)


def _forecast(old: Mapping[str, bytes], release: Release, after: SkillPlan) -> Forecast:
    """`old` are the files of the installed version, and `after` is the plan with the new one."""
    new = {name: file.data for name, file in release.files.items()}
    old_texts, new_texts = _texts(old), _texts(new)
    old_keys, new_keys = (
        parse_frontmatter(split_lines(texts.get(SKILL_FILE, ""))).values
        for texts in (old_texts, new_texts)
    )
    known = {need.scope for need in find_needs(old_texts).needs}
    needs = {need.scope: need.evidence for need in reversed(find_needs(new_texts).needs)}
    failing = [each for each in after.edits if each.status is not Status.APPLIED]
    before = (
        result
        for name in {each.edit.file for each in failing}
        for result in replay(
            [e for e in after.layers.edits if e.file == name], old_texts.get(name)
        )[1]
    )
    failed = {each.edit.id for each in before if each.status is not Status.APPLIED}
    edits = {each.edit.id for each in failing} - failed
    base = Base(old_texts.get(SKILL_FILE, ""), None, set(old) - {SKILL_FILE}, old.__getitem__)
    cutting = [overlay for overlay, _ in after.lost_cuts]
    was_lost = list(lost_cuts(cutting, base.text, after.earlier, base.others(cutting)))
    cuts = (lost_anchor(*each, after) for each in after.lost_cuts if each not in was_lost)
    return Forecast(
        tuple(_changes(release.name, old, new)),
        tuple(_anchors(after)),
        tuple(how for _, how in widenings(old_keys, new_keys)),
        tuple(f"{n} ({e.file}:{e.line})" for n, e in sorted(needs.items()) if n not in known),
        (*(each for each in decisions_in(after) if each.id in edits), *cuts),
    )


def _texts(files: Mapping[str, bytes]) -> dict[str, str]:
    return {
        name: to_lf(text) for name, data in files.items() if (text := text_in(data)) is not None
    }


def _changes(
    skill: str, old: Mapping[str, bytes], new: Mapping[str, bytes]
) -> Iterator[FileChange]:
    old_texts, new_texts = _texts(old), _texts(new)
    for name in sorted(old.keys() | new.keys()):
        if old_texts.get(name, old.get(name)) != new_texts.get(name, new.get(name)):
            change = "added" if name not in old else "removed" if name not in new else "changed"
            texts = (old_texts.get(name, ""), new_texts.get(name, ""))
            yield FileChange(
                name, change, unified_diff(*texts, f"a/{skill}/{name}", f"b/{skill}/{name}")
            )


def _anchors(plan: SkillPlan) -> Iterator[AnchorFate]:
    fates = {
        (each.path, each.line): _FATES[each.id] for each in plan.diagnostics if each.id in _FATES
    }
    lacking = {(Path(each.path), each.line) for each in plan.searches if not each.is_found}
    for overlay in plan.overlays.every:
        for anchor in overlay.anchors:
            place = (overlay.path, anchor.line)
            status = fates.get(place, "ABSENT" if place in lacking else "FOUND")
            yield AnchorFate(f"{anchor.side}: {anchor.target}", status, *place)


# PART: The one rule that holds an upgrade back, for `update` and for a second `install`.

_REASONS = {
    "proposal": "your edit {} needs your word",
    "conflict": "your edit {} does not fit it",
    "anchor": "your '{}' has lost its section",
}


def reasons_to_hold(install: Install, outlook: Forecast, accepts: bool) -> Iterator[Diagnostic]:
    """An open decision, a section that an overlay no longer cuts, or new hooks or tools."""
    waiting = outlook.open_decisions(accepts)
    reasons = [_REASONS[each.kind].format(each.id) for each in waiting]
    reasons += (f"it newly {each}" for each in outlook.tools)
    if reasons:
        message = f"the new version of '{install.release.name}' is held back: {'; '.join(reasons)}"
        is_proposed = not outlook.tools and all(each.kind == "proposal" for each in waiting)
        hint = "To take it all the same, and settle any edit afterwards, add --force."
        hint = f"To take it with the proposal, add --accept.\n  {hint}" if is_proposed else hint
        yield error("update.held", message, install.skill.file, hint=hint)
