"""Hold the plans against the agents: how each layer gets to each, and what does not arrive."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE, PROJECT_FOLDERS
from hatch_skill_overlay.context.trust import is_trusted, trusted_paths
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    closest,
    note,
    short_path,
    unique,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.disk.reads import Reads
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE
from hatch_skill_overlay.document.stamp import APPLIED, split_stamp
from hatch_skill_overlay.document.text import count, read_searchable
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.installed.checkouts import paths_into_checkout
from hatch_skill_overlay.installed.overlays import pointer_path
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import Reach, Readers, has_use_hook
from hatch_skill_overlay.installed.renames import orphaned_records_named
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.layers import BOTH, Layer


class Delivery(StrEnum):
    """How a layer gets to an agent."""

    FILE = "file"
    HOOK = "hook"
    POINTER = "pointer"
    NONE = "none"
    WAITING = "waiting"
    """The skill is blocked, so the agent has the layer at most as it was last applied."""


def deliveries(plan: SkillPlan, reach: Reach, places: Places) -> dict[Layer, Delivery]:
    """For each layer that the skill has, how it gets to this agent once the plan is carried out."""
    skill = plan.skill
    is_hooked = reach.is_hooked
    own = (Delivery.HOOK if is_hooked else Delivery.NONE) if skill.checkout else Delivery.FILE
    has_applied = any(each.status is Status.APPLIED for each in plan.edits)
    found = {Layer.EDIT: own if has_applied else Delivery.NONE} if plan.edits else {}
    if plan.overlays.within or (plan.grant and not skill.checkout):
        found[skill.scope] = own
    for attached in plan.overlays.beside:
        is_attached = (
            skill.workspace and absolute_path(pointer_path(attached, places)) == attached.path
        )
        by_pointer = Delivery.POINTER if own is Delivery.FILE else own
        by_hook = is_hooked and not (is_attached and plan.record and plan.record.ledger.pointers)
        found[attached.layer] = Delivery.HOOK if by_hook else by_pointer
    if reach.obstacle or (plan.is_blocked and skill.checkout):
        return dict.fromkeys(found, Delivery.NONE)
    return dict.fromkeys(found, Delivery.WAITING) if plan.is_blocked else found


class Arrivals:
    """What becomes of the user's changes on their way to the user's agents."""

    def __init__(self, installed: Sequence[InstalledSkill], places: Places) -> None:
        self.installed, self.places = installed, places
        self.readers = Readers(installed, places)
        self._by_source: dict[Path | None, list[InstalledSkill]] = defaultdict(list)
        self._kits: dict[Path, list[Path]] = defaultdict(list)
        self._texts: dict[Path, tuple[dict[Path, str], Reads]] = {}
        for skill in installed:
            self._by_source[skill.source].append(skill)
            if skill.source:
                self._kits[skill.source.parent].append(skill.folder)

    def circumstances(self, skill: InstalledSkill) -> object:
        """All that `checked` knows of other skills and of settings, without reading a file."""
        twins = self._by_source[skill.source] if skill.source else []
        kit = self._kits[skill.source.parent] if skill.source else []
        return self.readers.circumstances(skill), twins, list(map(str, kit))

    def checked(self, plan: SkillPlan) -> SkillPlan:
        """The plan, with what each agent makes of its skill, and with what does not arrive."""
        is_ours = plan.files and not (plan.is_blocked or plan.skill.checkout)
        planned = plan.files[0].wanted if is_ours else None
        plan = replace(plan, reaches=self.readers.of(plan.skill, planned))
        if not plan.is_yours:
            # Somebody else's skill is worth a word only if it is of no use at all.
            flawed = (each.obstacle for each in plan.reaches if not each.is_turned_off)
            found = list(filter(None, flawed)) if plan.is_unread else []
        else:
            trust = list(self._lacking_trust(plan))
            plan = replace(plan, awaits_trust=bool(trust))
            found = [*trust, *self._not_loaded(plan), *self._twins(plan), *self._bypasses(plan)]
        kept = self.places.without_ignored(found)
        return replace(plan, diagnostics=unique([*plan.diagnostics, *kept]))

    def orphans(self, but: Collection[str] = ()) -> Iterator[Diagnostic]:
        """Warn of each overlay that no skill takes, unless its name is one of these."""
        lookup = self.places.lookup_for(None)
        names = {name for skill in self.installed for name in skill.overlay_names}
        folders = {real_path(skill.folder) for skill in self.installed}
        for layer in sorted(BOTH):
            for path in lookup.all_overlays(layer):
                name = path.parent.name
                is_taken = name in names or name in but or real_path(path.parent) in folders
                if name == FOR_ALL:
                    yield from self._unmatched(path, layer)
                elif not (is_taken or self._waits_for_its_skill(name, layer)):
                    message = f"this overlay reaches no skill: none is installed as '{name}'"
                    yield warning("overlay.orphan", message, path, hint=self._rename_hint(name))

    def _waits_for_its_skill(self, name: str, layer: Layer) -> bool:
        records = orphaned_records_named(name, self.places, self.installed)
        was_uninstalled = any(record.ledger.was_uninstalled for record in records)
        return was_uninstalled or self._is_for_a_skill_out_of_sight(name, layer)

    def _unmatched(self, path: Path, layer: Layer) -> Iterator[Diagnostic]:
        """Warn if the `skills` of an overlay for all skills match none."""
        try:
            overlay = self.places.lookup_for(None).read(path, layer)
            project = self.places.project
            if not any(overlay.is_for(skill.called) for skill in self.installed):
                own = () if project.is_just_home else project.skills
                if not any(overlay.is_for(each.answers_to(each.folder.name)) for each in own):
                    hint = "Compare its 'skills' with the names that 'skill-overlay status' lists."
                    yield warning(
                        "overlay.orphan", "this overlay reaches no skill", path, hint=hint
                    )
        except SkillOverlayError:  # The plans report it.
            return

    def likely_name(self, name: str) -> str | None:
        """The overlay folder that a user may have meant by this one."""
        names = {n: skill.overlay_names[0] for skill in self.installed for n in skill.overlay_names}
        names = {skill.bare_name: skill.overlay_names[0] for skill in self.installed} | names
        alike = (
            n for n in sorted(names) if name.endswith((f"-{n}", f":{n}")) or n.endswith(f"-{name}")
        )
        meant = closest(name.lower(), names, 0.75) or next(alike, None)
        return names[meant] if meant else None

    def _rename_hint(self, name: str) -> str:
        if meant := self.likely_name(name):
            return f"Did you mean '{meant}'? Then rename the overlay's folder."
        return "Name its folder as 'skill-overlay status' lists the skill, with '--' for a colon."

    def _is_for_a_skill_out_of_sight(self, name: str, layer: Layer) -> bool:
        """Whether this project makes such a skill, or another workspace of yours has one."""
        project = self.places.project
        try:
            sources = () if project.is_just_home else project.skills
        except SkillOverlayError:
            sources = ()
        if any(name in each.overlay_names(each.folder.name) for each in sources):
            return True
        others = trusted_paths(self.places.home) if layer is Layer.PERSONAL else []
        # A folder of repositories may hold the overlay for their skills.
        around = (each for each in self.places.workspaces if git_root(each) is None)
        others += (folder for each in around for folder in reader.subfolders(each))
        return any(
            reader.is_file(workspace / folder / name / SKILL_FILE)
            for workspace in others
            for folder in PROJECT_FOLDERS
        )

    def _lacking_trust(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        skill = plan.skill
        pointers = plan.record.ledger.pointers if plan.record else []
        for overlay in plan.overlays.beside:
            if not overlay.workspace or is_trusted(overlay.workspace, self.places.home):
                continue
            if not skill.is_hooked and pointer_path(overlay, self.places) in pointers:
                continue
            message = "your agent gets this overlay only once you trust its workspace"
            hint = "If you do, run 'skill-overlay apply' here once."
            yield warning("overlay.untrusted", message, overlay.path, hint=hint)

    def _not_loaded(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        skill = plan.skill
        for reach in plan.reaches:
            title, ways = reach.agent.title, deliveries(plan, reach, self.places)
            if reach.obstacle:
                yield reach.obstacle
            elif reach.rival and not _has_same_text(reach.rival, skill.file):
                other = short_path(reach.rival, self.places.project.root)
                message = f"{title} keeps either this skill or {other}, which has the same name"
                yield warning("installed.hidden", message, skill.file, hint="Remove one of them.")
            elif skill.checkout and skill.is_hooked and not reach.is_hooked:
                message = f"{title} reads this from a checkout, so without your changes"
                yield warning("installed.not-loaded", message, reach.file, hint="Install a copy.")
            elif reach.agent.host != CLAUDE:
                continue
            elif plan.was_written and skill.origin is Origin.PLUGIN:
                message = f"a running {title} has this change only once it reloads its plugins"
                yield note("installed.reload", message, hint="Type /reload-plugins there.")
            elif ways.get(Layer.WORKSPACE) is Delivery.POINTER and not has_use_hook(
                self.places.home
            ):
                message = f"{title} attaches a workspace's overlay only if it starts at the root"
                hint = "With the hook that 'skill-overlay init' adds, it gets it in any subfolder."
                yield note("overlay.pointer-only", message, hint=hint)

    def _twins(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        """Warn of a second live copy: an installer that renames a skill leaves ours behind."""
        skill = plan.skill
        is_ours = plan.files and plan.files[0].live.is_ours
        for twin in self._by_source[skill.source] if skill.source and is_ours else ():
            is_newer = skill.own_name == skill.name == twin.own_name
            if (
                twin.folder.parent == skill.folder.parent
                and twin.file != skill.file
                and not is_newer
            ):
                old, new = (shlex.quote(each.name_to_type) for each in (skill, twin))
                message = f"this skill is also installed as '{twin.name}', so the agent has both"
                hint = (
                    f"If it was renamed: skill-overlay move {old} {new}, then delete this folder."
                )
                yield warning("installed.twice", message, skill.folder, hint=hint)

    def _bypasses(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        """Say which texts send the agent to the checkout's copy of a file that you changed."""
        skill = plan.skill
        if skill.checkout or not skill.source:
            return
        is_meant = plan.overlays.inside or any(each.edit.file == SKILL_FILE for each in plan.edits)
        others = [f.live.name for f in plan.files[1:] if f.wanted not in (None, f.live.source)]
        names = [SKILL_FILE, *others] if is_meant or plan.overlays.within else others
        places: dict[tuple[str, str], list[tuple[Path, str]]] = defaultdict(list)
        for path, text in self._texts_from(skill.source.parent).items() if names else ():
            if path != skill.file and f"/{skill.source.name}/" in text:
                for pair in paths_into_checkout(text, skill, names):
                    places[pair].append((path, text))
        for (old, new), [(path, text), *more] in places.items():
            also = f" (and so in {count(len(more), 'more file')})" if more else ""
            message = f"this sends the agent to {old}{also}, and that lacks your changes"
            hint = f"Make it name {new}, with 'skill-overlay edit'."
            if is_meant or not old.endswith(f"/{SKILL_FILE}"):
                line = text[: text.index(old)].count("\n") + 1
                yield warning("edit.bypassed", message, path, line, hint)
            else:
                message = "some skills read others from the checkout, and so without this overlay"
                yield note("edit.bypassed", message, plan.overlays.within[0].path)

    def _texts_from(self, checkout: Path) -> dict[Path, str]:
        """The Markdown files of the skills that are installed from a checkout."""
        if checkout not in self._texts:
            folders, globs = self._kits[checkout], ("*.md", "*/*.md")
            with Reads() as reads:
                paths = (p for each in folders for glob in globs for p in reader.glob(each, glob))
                texts = {p: read_searchable(p) for p in paths}
            self._texts[checkout] = texts, reads
        texts, reads = self._texts[checkout]
        # They count for each skill that asks, and not just for the first.
        with Reads() as again:
            again.adopt(reads.states)
        return texts


def _has_same_text(one: Path, other: Path) -> bool:
    """Whether two skills read alike below their stamps, which name their own folders."""
    texts = (read_searchable(each) for each in (one, other))
    return len({split_stamp(text, APPLIED)[0] for text in texts}) == 1
