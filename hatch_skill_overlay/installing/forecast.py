"""Foresee what an upgrade changes, and how the user's edits and anchors fare in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base
from hatch_skill_overlay.document.frontmatter import (
    added_permissions,
    body_start,
    parse_frontmatter,
)
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import split_lines, text_or_none, to_lf, unified_diff
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed.decisions import Decision, decision_about, lost_anchor
from hatch_skill_overlay.installed.release import Release
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.anchors import lost_cuts


class FileChange(NamedTuple):
    """One file that an upgrade adds, removes or changes, with its diff."""

    file: str
    change: str
    """`added`, `removed` or `changed`."""
    diff: str


class AnchorStatus(NamedTuple):
    """Whether one anchor of an overlay finds its target in the upgraded skill."""

    anchor: str
    status: str
    path: Path
    line: int


@dataclass(frozen=True)
class Forecast:
    """What an upgrade changes upstream, and how the user's edits and anchors fare in it."""

    versions: Mapping[str, tuple[bytes | None, bytes | None]] = field(default_factory=dict)
    """The old and the new content of each file that differs."""
    name: str = ""
    anchors: tuple[AnchorStatus, ...] = ()
    new_tools: tuple[str, ...] = ()
    """A phrase for each way in which the new frontmatter lets the skill do more."""
    new_needs: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    """One for each edit, `remove:` or `replace:` that works now and would not afterwards."""

    @property
    def changes(self) -> Iterator[FileChange]:
        """Each changed file with its diff, which is slow to make and so is made on request."""
        for file, (old, new) in self.versions.items():
            change = "added" if old is None else "removed" if new is None else "changed"
            before, after = (to_lf(text_or_none(data or b"") or "") for data in (old, new))
            path = f"{self.name}/{file}"
            yield FileChange(file, change, unified_diff(before, after, f"a/{path}", f"b/{path}"))


def forecast_upgrade(plan: SkillPlan, old: Mapping[str, bytes], release: Release) -> Forecast:
    """Return what the plan changes by replacing the `old` files with the release."""
    from hatch_skill_overlay.pins.needs.find import find_new_scopes

    new = {name: file.data for name, file in release.files.items()}
    old_texts, new_texts = _decode_text_files(old), _decode_text_files(new)
    versions = {
        name: (old.get(name), new.get(name))
        for name in sorted(old.keys() | new.keys())
        if old_texts.get(name, old.get(name)) != new_texts.get(name, new.get(name))
    }
    scopes = sorted(find_new_scopes(old_texts, new_texts).items())
    return Forecast(
        versions,
        release.name,
        tuple(_anchor_statuses(plan)),
        _new_tools(old_texts.get(SKILL_FILE, ""), new_texts.get(SKILL_FILE, "")),
        tuple(f"{scope} ({file}:{line})" for scope, (file, line) in scopes),
        tuple(_new_decisions(plan, old, old_texts)),
    )


def _decode_text_files(files: Mapping[str, bytes]) -> dict[str, str]:
    texts = {name: text_or_none(data) for name, data in files.items()}
    return {name: to_lf(text) for name, text in texts.items() if text is not None}


def _new_tools(old: str, new: str) -> tuple[str, ...]:
    """Return a phrase for each way in which the new `SKILL.md` lets the skill do more."""
    before, after = (lines[: body_start(lines)] for lines in map(split_lines, (old, new)))
    if before == after:  # Most upgrades leave the frontmatter alone, and parsing it is slow.
        return ()
    added = added_permissions(parse_frontmatter(before).values, parse_frontmatter(after).values)
    return tuple(phrase for _, phrase in added)


def _anchor_statuses(plan: SkillPlan) -> Iterator[AnchorStatus]:
    """Yield, for each anchor of the skill's overlays, whether it finds its target."""
    known = {(d.path, d.line): d.anchor_status for d in plan.diagnostics if d.anchor_status}
    absent = {(Path(each.path), each.line) for each in plan.searches if not each.is_found}
    for overlay in plan.overlays.every:
        for anchor in overlay.anchors:
            place = (overlay.path, anchor.line)
            status = known.get(place, "ABSENT" if place in absent else "FOUND")
            yield AnchorStatus(f"{anchor.side}: {anchor.target}", status, *place)


def _new_decisions(
    plan: SkillPlan, old: Mapping[str, bytes], old_texts: Mapping[str, str]
) -> Iterator[Decision]:
    """Yield a question to the user for each edit or removal that the upgrade would break."""
    failing = [each for each in plan.edits if each.status is not Status.APPLIED]
    failed_before: set[str] = set()
    for name in {each.edit.file for each in failing}:
        _, results = replay([e for e in plan.layers.edits if e.file == name], old_texts.get(name))
        failed_before.update(each.edit.id for each in results if each.status is not Status.APPLIED)
    yield from (decision_about(e, plan) for e in failing if e.edit.id not in failed_before)
    base = Base(old_texts.get(SKILL_FILE, ""), None, set(old) - {SKILL_FILE}, old.__getitem__)
    cutting = [overlay for overlay, _ in plan.lost_cuts]
    lost_before = list(lost_cuts(cutting, base.text, plan.earlier, base.others(cutting)))
    yield from (lost_anchor(*each, plan) for each in plan.lost_cuts if each not in lost_before)
