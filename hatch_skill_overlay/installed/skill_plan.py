"""The plan of one installed skill, as a value."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Layers, compose
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.comments import reads_the_same
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, split_lines, to_lf
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.edits.diff import line_origins
from hatch_skill_overlay.edits.replay import Edit, EditResult, line_owners
from hatch_skill_overlay.installed.copies import kept_grant
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.links import target_of
from hatch_skill_overlay.installed.overlays import Overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import Reach
from hatch_skill_overlay.installed.seen import Unsettled
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.anchors import AnchorSearch, Earlier, Others
from hatch_skill_overlay.overlay.layers import Layer, Line
from hatch_skill_overlay.overlay.parse import NO_HEADER, Anchor, Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.pointer import without_stamp_and_pointer
from hatch_skill_overlay.overlay.precedence import Effect, Override, variable_and_file_overrides


class State(StrEnum):
    """The word that `status` shows for a skill."""

    UNTOUCHED = "untouched"
    """The user has not changed the skill."""
    CURRENT = "current"
    PENDING = "pending"
    """`apply` has something to write."""
    UPDATED = "updated"
    """This run has written the skill."""
    BLOCKED = "blocked"
    UNREAD = "unread"
    """The user's changes are in place, but none of the skill's agents loads it."""
    CHANGED = "changed"
    """The skill has no layer of the user's, but it has a change of unknown origin."""


class AddedFiles(NamedTuple):
    """The files that upstream lacks, and that the layers add."""

    names: tuple[str, ...] = ()
    changes: tuple[tuple[str, Change], ...] = ()


@dataclass(frozen=True)
class FilePlan:
    """One file of a skill, with its present content and the content that it should have."""

    live: LiveFile
    edited: bytes
    """Upstream's text with the edits that apply, as UTF-8."""
    wanted: bytes | None
    """The content to write, or `None` if the file is to be as it was installed."""

    @property
    def base(self) -> str:
        """Upstream's text with the user's edits, before any overlay."""
        return self.edited.decode()

    @property
    def finished(self) -> str:
        """The file's text with all of its layers."""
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
    """The wanted state of one installed skill, and every change to a file that leads there."""

    skill: InstalledSkill
    record: Record | None = None
    """The skill's record with this plan's additions, or `None` if planning failed."""
    version: str = ""
    files: tuple[FilePlan, ...] = ()
    """The planned files, with `SKILL.md` first."""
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
    """The rows of the edits that this plan makes from changes by hand."""
    adopted_into: tuple[Path, ...] = ()
    """The overlays, and files of overlays, into which this plan puts a change by hand."""
    offered: tuple[Unsettled, ...] = ()
    """The changes of unknown origin, which `diff` shows and `edit --capture` takes."""
    unsettled: tuple[Unsettled, ...] = ()
    """The offered changes that get a warning. Any other gets one once an upgrade wipes it."""
    has_unsettled_news: bool = False
    """Whether one of the unsettled changes is new, or an upgrade has just wiped one."""
    replaced: Mapping[str, LiveFile] = field(default_factory=dict)
    """For an install, the files that were in the skill's folder before."""
    is_install: bool = False
    was_upgraded: bool = False
    was_rolled_back: bool = False
    is_blocked: bool = False
    """Whether the live files must stay as they are. `diagnostics` says why."""
    saved: tuple[Path, ...] = ()
    """The paths of the copies of files whose changes by hand this plan undoes."""
    was_written: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()
    added: AddedFiles = field(default_factory=AddedFiles)
    searches: tuple[AnchorSearch, ...] = ()
    """Whether each anchor of the overlays for all skills has matched in this skill."""
    lost_cuts: tuple[tuple[Overlay, Anchor], ...] = ()
    """Each `remove:` and `replace:` that finds no section, with its overlay."""
    others: Others = field(default_factory=dict)
    """The texts of the skill's other files, in which anchors may find their sections too."""
    reaches: tuple[Reach, ...] = ()
    """Whether each agent loads the skill. `Arrivals.checked` fills this in."""
    cut_layers: tuple[str | Path, ...] = ()
    """The ids of edits and paths of overlays whose change to the description an agent lacks."""
    awaits_trust: bool = False
    """Whether the hook holds an overlay back, because its workspace is not trusted yet."""
    news: tuple[Diagnostic, ...] = ()
    """The warnings that are given only once on each machine, such as of newly allowed tools."""
    adoption_notes: tuple[Diagnostic, ...] = ()
    """The notes that tell which changes by hand this plan adopts."""
    beyond_grant: tuple[Diagnostic, ...] = ()
    """The errors for layers that allow more tools than the skill's pinned grant does."""
    lost_source: Diagnostic | None = None
    """The warning that the file is gone to which the installer's link led."""

    def require_record(self) -> Record:
        """Return the plan's record, or raise the reasons why the skill could not be planned."""
        if self.record is None:
            raise SkillOverlayError(*(replace(d, severity="error") for d in self.diagnostics))
        return self.record

    def require_unblocked(self) -> Record:
        """Return the plan's record, or raise the errors that keep the skill as it is."""
        record = self.require_record()
        if self.is_blocked:
            raise SkillOverlayError(*(each for each in self.diagnostics if each.is_error))
        return record

    def reporting(
        self, found: Iterable[Diagnostic], places: Places, obstacles: Collection[Diagnostic] = ()
    ) -> SkillPlan:
        """Return the plan with these diagnostics added, unless `ignore` silences them.

        No setting silences the `obstacles`, since they tell why a skill stays as it is.
        """
        shown = (each for each in found if each in obstacles or places.without_ignored([each]))
        return replace(self, diagnostics=unique([*self.diagnostics, *shown]))

    @property
    def has_adopted(self) -> bool:
        """Whether the plan turns a change by hand into an edit, or into text of an overlay."""
        return bool(self.adopted or self.adopted_into)

    @property
    def state(self) -> State:
        """The skill's overall status, such as blocked, pending or current."""
        if self.is_blocked:
            return State.BLOCKED
        has_layers = self.record and (self.record.ledger.has_changes or self.overlays.every)
        if self.is_install and not (has_layers or self.unsettled):
            return State.UNTOUCHED
        if self.was_written:
            return State.UPDATED
        has_new_layers = self.has_adopted and self.changes.stages
        if self.needs_writing or self.awaits_trust or has_new_layers:
            return State.PENDING
        if not has_layers:
            return State.CHANGED if self.unsettled else State.UNTOUCHED
        return State.UNREAD if self.is_unread else State.CURRENT

    def delivered_as(self, word: str, layer: str | Path | None = None) -> str:
        """Return `word` for a layer that applies, or a truer word if the agent does not read it."""
        if self.is_blocked or self.is_unread:
            return "WAITING" if self.is_blocked else "UNREAD"
        return "CUT" if layer in self.cut_layers else "BY HOOK" if self.skill.checkout else word

    def outcome_of(self, result: EditResult) -> str:
        """Return the word that `apply` prints for an edit."""
        if result.edit.id in self.hidden_edits:
            return "HIDDEN"
        if result.text is None:
            return result.status
        return self.delivered_as(result.status, result.edit.id)

    @property
    def is_unread(self) -> bool:
        """Whether none of the skill's agents loads it."""
        return bool(self.reaches) and all(reach.obstacle for reach in self.reaches)

    @property
    def grant(self) -> LedgerEntry | None:
        """The ledger's row for the `X.yaml` whose grant limits the skill, if one does."""
        return self.record.ledger.grant if self.record else None

    @property
    def is_yours(self) -> bool:
        """Whether the user has changed this skill, or this plan takes their last change out."""
        return self.state not in (State.UNTOUCHED, State.CHANGED)

    @cached_property
    def _with_all_overlays(self) -> Merged | None:
        """The skill as the agent is to follow it, with the overlays outside the file too."""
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
        """The parts of overlays that give way to a stronger overlay."""
        if (whole := self._with_all_overlays) is None:
            return ()
        # Variables count as `install` renders a template, and so are not composed here.
        others = variable_and_file_overrides(self.overlays.within)
        return (*whole.overrides, *(each for each in others if each.noun == "variable"))

    @property
    def effects(self) -> tuple[Effect, ...]:
        """What the overlays do to the skill besides adding text."""
        return self._with_all_overlays.effects if self._with_all_overlays else ()

    @cached_property
    def hidden_edits(self) -> dict[str, Effect]:
        """The ids of the edits whose lines an overlay removes, each with the overlay's effect."""
        cuts = [each for each in self.effects if each.verb != "adds to"] if self.edits else []
        if not (cuts and (whole := self._with_all_overlays)):
            return {}
        return {
            edit.id: cut
            for edit, line in self._removed_lines_of_edits(whole)
            for cut in cuts
            if line.strip() in cut.old or (cut.noun == "section" and cut.name in line)
        }

    def _removed_lines_of_edits(self, whole: Merged) -> Iterator[tuple[Edit, str]]:
        """Yield each line that an edit wrote and that the overlays leave out, with its edit."""
        for file in self.files:
            lines = split_lines(file.base)
            finished = whole.lines if file is self.files[0] else split_lines(file.finished)
            kept = set(line_origins(lines, finished))
            for index, (owner, line) in enumerate(zip(self._owners(file), lines, strict=False)):
                if isinstance(owner, Edit) and line.strip() and index not in kept:
                    yield owner, line

    def blame(self) -> Iterator[Line]:
        """Yield each line of the finished `SKILL.md`, with the layer and file that it came from."""
        if self.merged is None or self.record is None:
            return
        upstream, path = self.files[0].live.upstream_text, self._upstream_file(self.record)
        owners, base = self._owners(self.files[0]), without_stamp_and_pointer(upstream)
        indexes = line_origins(split_lines(upstream), split_lines(base))
        for line in self.merged.blame():
            if not (line.layer is Layer.BASE and line.number):
                yield line
            elif isinstance(owner := owners[line.number - 1], Edit):
                yield Line(line.text, Layer.EDIT, self.record.edit_path(owner))
            else:
                index = indexes[owner - 1]
                yield Line(line.text, Layer.BASE, path, None if index is None else index + 1)

    def _owners(self, file: FilePlan) -> Sequence[Edit | int]:
        """Return for each line of the edited file its edit, or else its line number upstream."""
        live, results = file.live, [e for e in self.edits if e.edit.file == file.live.name]
        text = live.upstream_text
        base = without_stamp_and_pointer(text) if live.name == SKILL_FILE else text
        return line_owners(base, results)

    def _upstream_file(self, record: Record) -> Path | None:
        """Return a file that holds exactly upstream's `SKILL.md`, if there is one."""
        main = self.files[0].live
        if main.data == main.upstream:
            return main.path
        paths = [record.folder / e.snapshot for e in record.ledger.of(Event.UPSTREAM, SKILL_FILE)]
        if main.path.name in self.links:
            paths.append(target_of(self.skill.folder, main.path.name, self.links))
        present = filter(reader.is_file, reversed(paths))
        return next((path for path in present if read_bytes(path) == main.upstream), None)
