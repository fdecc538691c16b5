"""The plan of one installed skill, as a value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import reads_the_same
from hatch_skill_overlay.document.text import decode, split_lines, to_lf
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.edits.diff import line_origins
from hatch_skill_overlay.edits.replay import Edit, EditResult, line_owners
from hatch_skill_overlay.installed.copies import kept_grant
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.installers import target_of
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.overlays import (
    Overlays,
)
from hatch_skill_overlay.installed.reach import Reach
from hatch_skill_overlay.installed.seen import Unsettled
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.anchors import AnchorSearch, Earlier, Others
from hatch_skill_overlay.overlay.header import NO_HEADER
from hatch_skill_overlay.overlay.layers import Layer, Line
from hatch_skill_overlay.overlay.parse import Anchor, Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.overlay.precedence import Effect, Override, outer_overrides


class State(StrEnum):
    UNTOUCHED = "untouched"
    """It has no change of yours."""
    CURRENT = "current"
    PENDING = "pending"
    """`apply` has something to write."""
    UPDATED = "updated"
    """This run wrote it."""
    BLOCKED = "blocked"
    UNREAD = "unread"
    """Your changes are in place, and none of its agents loads it."""
    CHANGED = "changed"
    """It has no layer of yours, but a change whose origin is unknown."""


class AddedFiles(NamedTuple):
    """The files that upstream lacks, and that the layers add."""

    names: tuple[str, ...] = ()
    changes: tuple[tuple[str, Change], ...] = ()


@dataclass(frozen=True)
class FilePlan:
    live: LiveFile
    edited: bytes
    """Upstream with the edits that apply, as UTF-8."""
    wanted: bytes | None
    """`None` if the file is to be as it was installed."""

    @property
    def base(self) -> str:
        return self.edited.decode()

    @property
    def finished(self) -> str:
        """The text with all of its layers."""
        return decode(self.wanted or self.edited)

    @property
    def needs_writing(self) -> bool:
        if self.wanted is None:
            return self.live.is_ours and self.live.data != self.live.upstream
        wanted, live = decode(self.wanted), decode(self.live.data)
        # Git may check a committed skill out with other line ends, and a team may format it.
        is_loose = self.live.is_formatted and is_markdown(self.live.name)
        return not reads_the_same(wanted, live) if is_loose else to_lf(wanted) != to_lf(live)


@dataclass(frozen=True)
class SkillPlan:
    skill: InstalledSkill
    record: Record | None = None
    """With what this plan adds to it. `None` if the skill could not be planned."""
    version: str = ""
    files: tuple[FilePlan, ...] = ()
    """`SKILL.md` first."""
    edits: tuple[EditResult, ...] = ()
    overlays: Overlays = field(default_factory=Overlays)
    merged: Merged | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    """The installer's links that we have replaced."""
    changes: Plan = field(default_factory=Plan)
    """Every change to a file, in the skill's folder and in the stores."""
    needs_writing: bool = False
    """Whether the live skill differs from the plan."""
    layers: Layers = field(default_factory=Layers)
    earlier: Earlier = field(default_factory=dict)
    """For each anchor of any overlay, the upstream in which it first matched."""
    adopted: tuple[LedgerEntry, ...] = ()
    """The edits that this plan makes of changes by hand."""
    adopted_into: tuple[Path, ...] = ()
    """The overlays, and files of overlays, that take a change by hand."""
    offered: tuple[Unsettled, ...] = ()
    """The changes of unknown origin, which `diff` shows and `edit --capture` takes."""
    unsettled: tuple[Unsettled, ...] = ()
    """Those worth a word. A rewrite, or one in a skill that git tracks, is so once it is wiped."""
    has_unsettled_news: bool = False
    """Whether one of those is new, or an upgrade has just come over them."""
    replaced: Mapping[str, LiveFile] = field(default_factory=dict)
    """For an install, the files that were there."""
    is_install: bool = False
    was_upgraded: bool = False
    was_rolled_back: bool = False
    is_blocked: bool = False
    """The live files must stay as they are; `diagnostics` says why."""
    saved: tuple[Path, ...] = ()
    """The copies of hand edits that this plan undoes."""
    was_written: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()
    added: AddedFiles = field(default_factory=AddedFiles)
    searches: tuple[AnchorSearch, ...] = ()
    """For the anchors of the overlays for all skills."""
    lost_cuts: tuple[tuple[Overlay, Anchor], ...] = ()
    """Each `remove:` and `replace:`, of either scope, that has no section to take out."""
    others: Others = field(default_factory=dict)
    """The files that anchors may lead into, without overlays."""
    reaches: tuple[Reach, ...] = ()
    """What each agent makes of the skill, once that was looked into."""
    awaits_trust: bool = False
    """Whether the hook holds its overlay back, as you have not applied in that workspace yet."""

    @property
    def state(self) -> State:
        if self.is_blocked:
            return State.BLOCKED
        has_layers = self.record and (self.record.ledger.has_changes or self.overlays.every)
        if self.is_install and not (has_layers or self.unsettled):
            return State.UNTOUCHED
        if self.was_written:
            return State.UPDATED
        has_new_layers = (self.adopted or self.adopted_into) and self.changes.stages
        if self.needs_writing or self.awaits_trust or has_new_layers:
            return State.PENDING
        if not has_layers:
            return State.CHANGED if self.unsettled else State.UNTOUCHED
        return State.UNREAD if self.is_unread else State.CURRENT

    def delivered_as(self, word: str) -> str:
        """The word for a layer that applies, unless it promises what the agent does not get."""
        if self.is_blocked or self.is_unread:
            return "WAITING" if self.is_blocked else "UNREAD"
        return "BY HOOK" if self.skill.checkout else word

    def outcome_of(self, result: EditResult) -> str:
        """The word for what becomes of an edit."""
        if result.edit.id in self.hidden_edits:
            return "HIDDEN"
        return result.status if result.text is None else self.delivered_as(result.status)

    @property
    def is_unread(self) -> bool:
        return bool(self.reaches) and all(reach.obstacle for reach in self.reaches)

    @property
    def grant(self) -> LedgerEntry | None:
        """The row of the grant that bounds the skill where it is."""
        return self.record.ledger.grant if self.record else None

    @property
    def is_yours(self) -> bool:
        """Whether you changed this skill, or a change of yours is just leaving it."""
        return self.state not in (State.UNTOUCHED, State.CHANGED)

    @cached_property
    def whole(self) -> Merged | None:
        """The skill as the agent is to follow it, with the other scope's overlays too."""
        if not (self.overlays.beside and self.files and self.record):
            return self.merged
        overlays = [
            *(each.without_variables() for each in self.overlays.within),
            *(replace(each, header=NO_HEADER) for each in self.overlays.beside),
            *filter(None, [kept_grant(self.skill, self.record)]),
        ]
        layers = Layers(overlays=overlays, earlier=self.earlier)
        return compose(Base.of(self.files[0].base, self.others), layers).merged

    @property
    def overrides(self) -> tuple[Override, ...]:
        # Variables count as `install` renders a template, and so are not composed here.
        variables = (
            each for each in outer_overrides(self.overlays.within) if each.noun == "variable"
        )
        return (*self.whole.overrides, *variables) if self.whole else ()

    @property
    def effects(self) -> tuple[Effect, ...]:
        return self.whole.effects if self.whole else ()

    @cached_property
    def hidden_edits(self) -> dict[str, Effect]:
        """The edits whose lines an overlay takes out again, by id, each with what does that."""
        own = [result for result in self.edits if result.edit.file == SKILL_FILE]
        cuts = [each for each in self.effects if each.verb != "adds to"] if self.edits else []
        if not (cuts and self.whole):
            return {}
        kept = {line.number for line in self.whole.blame() if line.layer is Layer.BASE}
        main = self.files[0]
        owners = line_owners(without_our_marks(main.live.upstream_text), own)
        elsewhere = {
            owner.id: cut
            for file in self.files[1:]
            if file.base != (finished := file.finished)
            for owner, line in zip(
                line_owners(
                    file.live.upstream_text,
                    [e for e in self.edits if e.edit.file == file.live.name],
                ),
                split_lines(file.base),
                strict=False,
            )
            if isinstance(owner, Edit) and line.strip() not in finished
            for cut in cuts
            if line.strip() in cut.old
        }
        return elsewhere | {
            owner.id: cut
            for number, (owner, line) in enumerate(
                zip(owners, split_lines(main.base), strict=False), 1
            )
            if isinstance(owner, Edit) and line.strip() and number not in kept
            for cut in cuts
            if line.strip() in cut.old or (cut.noun == "section" and cut.name in line)
        }

    def blame(self) -> Iterator[Line]:
        if self.merged is None or self.record is None:
            return
        own = [result for result in self.edits if result.edit.file == SKILL_FILE]
        upstream, path = self.files[0].live.upstream_text, self._upstream_file(self.record)
        owners = line_owners(without_our_marks(upstream), own)
        indexes = line_origins(split_lines(upstream), split_lines(without_our_marks(upstream)))
        for line in self.merged.blame():
            if line.layer is Layer.BASE and line.number:
                owner = owners[line.number - 1]
                if isinstance(owner, Edit):
                    line = Line(line.text, Layer.EDIT, self.record.edit_path(owner))
                else:
                    index = indexes[owner - 1]
                    line = Line(line.text, Layer.BASE, path, None if index is None else index + 1)
            yield line

    def _upstream_file(self, record: Record) -> Path | None:
        """The file that holds upstream's `SKILL.md` now; the live one may have our lines too."""
        main = self.files[0].live
        if main.data == main.upstream:
            return main.path
        paths = [record.folder / e.snapshot for e in record.ledger.of(Event.UPSTREAM, SKILL_FILE)]
        if main.path.name in self.links:
            paths.append(target_of(self.skill.folder, main.path.name, self.links))
        present = filter(reader.is_file, reversed(paths))
        return next((path for path in present if read_bytes(path) == main.upstream), None)
