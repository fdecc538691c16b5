"""Work out how each layer reaches each agent, and warn of the changes that do not arrive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE, PROJECT_FOLDERS
from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.context.trust import is_trusted, trusted_paths
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    closest,
    note,
    short_path,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import Reads
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.comments import APPLY_OWNER_PREFIX, split_stamp
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE
from hatch_skill_overlay.document.text import count, read_searchable
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.installed.checkouts import paths_into_checkout
from hatch_skill_overlay.installed.overlays import pointer_path
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import AgentViews, Reach, has_use_hook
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
    """Return for each of the skill's layers how it reaches this agent after the plan is done."""
    skill = plan.skill
    is_hooked = reach.is_hooked
    own = (Delivery.HOOK if is_hooked else Delivery.NONE) if skill.checkout else Delivery.FILE
    has_applied = any(each.status is Status.APPLIED for each in plan.edits)
    found = {Layer.EDIT: own if has_applied else Delivery.NONE} if plan.edits else {}
    if plan.overlays.within or (plan.grant and not skill.checkout):
        found[skill.scope] = own
    for attached in plan.overlays.beside:
        is_in_reach = absolute_path(pointer_path(attached, places)) == attached.path
        is_attached = skill.workspace and is_in_reach
        by_pointer = Delivery.POINTER if own is Delivery.FILE else own
        by_hook = is_hooked and not (is_attached and plan.record and plan.record.ledger.pointers)
        found[attached.layer] = Delivery.HOOK if by_hook else by_pointer
    if reach.obstacle or (plan.is_blocked and skill.checkout):
        return dict.fromkeys(found, Delivery.NONE)
    return dict.fromkeys(found, Delivery.WAITING) if plan.is_blocked else found


class Arrivals:
    """Checks plans against the user's agents and against the other installed skills."""

    def __init__(self, installed: Sequence[InstalledSkill], places: Places) -> None:
        self.installed, self.places = installed, places
        self.readers = AgentViews(installed, places)
        self._by_source: dict[Path | None, list[InstalledSkill]] = defaultdict(list)
        self._kits: dict[Path, list[Path]] = defaultdict(list)
        self._texts: dict[Path, tuple[dict[Path, str], Reads]] = {}
        for skill in installed:
            self._by_source[skill.source].append(skill)
            if skill.source:
                self._kits[skill.source.parent].append(skill.folder)

    def circumstances(self, skill: InstalledSkill) -> object:
        """Return the facts about other skills and settings that `checked` uses, as a cache key."""
        twins = self._by_source[skill.source] if skill.source else []
        kit = self._kits[skill.source.parent] if skill.source else []
        return self.readers.circumstances(skill), twins, list(map(str, kit))

    def checked(self, plan: SkillPlan) -> SkillPlan:
        """Return the plan with each agent's view of it, and warnings of what fails to arrive."""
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
        return plan.reporting(found, self.places)

    def orphans(self, but: Collection[str] = ()) -> Iterator[Diagnostic]:
        """Warn of each overlay that no skill takes, unless `but` has the overlay's name."""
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
        """Warn if the `skills` of an overlay for all skills match no skill."""
        try:
            overlay = self.places.lookup_for(None).read(path, layer)
        except SkillOverlayError:  # The plans report it.
            return
        if any(overlay.is_for(skill.called) for skill in self.installed):
            return
        if not any(overlay.is_for(s.accepted_names(s.folder.name)) for s in self._project_skills):
            hint = "Compare its 'skills' with the names that 'skill-overlay status' lists."
            yield warning("overlay.orphan", "this overlay reaches no skill", path, hint=hint)

    @property
    def _project_skills(self) -> Sequence[SkillSource]:
        """The skills that the user writes here. `build` reports it if they cannot be found."""
        with suppress(SkillOverlayError):
            return () if self.places.project.is_just_home else self.places.project.skills
        return ()

    def likely_name(self, name: str) -> str | None:
        """Return the name of the overlay folder that the user may have meant by this name."""
        names = {n: skill.overlay_names[0] for skill in self.installed for n in skill.overlay_names}
        names = {skill.bare_name: skill.overlay_names[0] for skill in self.installed} | names
        alike = [n for n in names if name.endswith((f"-{n}", f":{n}")) or n.endswith(f"-{name}")]
        meant = closest(name.lower(), names, 0.75) or min(alike, default=None)
        return names[meant] if meant else None

    def _rename_hint(self, name: str) -> str:
        if meant := self.likely_name(name):
            return f"Did you mean '{meant}'? Then rename the overlay's folder."
        return "Name its folder as 'skill-overlay status' lists the skill, with '--' for a colon."

    def _is_for_a_skill_out_of_sight(self, name: str, layer: Layer) -> bool:
        """Return whether this project makes such a skill, or another workspace has one."""
        if any(name in each.overlay_names(each.folder.name) for each in self._project_skills):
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
            is_by_pointer = ways.get(Layer.WORKSPACE) is Delivery.POINTER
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
            elif is_by_pointer and not has_use_hook(self.places.home):
                message = f"{title} attaches a workspace's overlay only if it starts at the root"
                hint = "With the hook that 'skill-overlay init' adds, it gets it in any subfolder."
                yield note("overlay.pointer-only", message, hint=hint)

    def _twins(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        """Warn of a second live copy. An installer that renames a skill leaves our copy behind."""
        skill = plan.skill
        is_ours = plan.files and plan.files[0].live.is_ours
        for twin in self._by_source[skill.source] if skill.source and is_ours else ():
            is_sibling = twin.folder.parent == skill.folder.parent and twin.file != skill.file
            is_newer = skill.own_name == skill.name == twin.own_name
            if is_sibling and not is_newer:
                message = f"this skill is also installed as '{twin.name}', so the agent has both"
                command = f"skill-overlay move {skill.shell_name} {twin.shell_name}"
                hint = f"If it was renamed: {command}, then delete this folder."
                yield warning("installed.twice", message, skill.folder, hint=hint)

    def _bypasses(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        """Warn of texts that send the agent to the checkout's copy of a changed file."""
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
        """Return the Markdown files of all skills that are installed from this checkout."""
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
    """Return whether two skills are equal but for their stamps, which name their own folders."""
    texts = (read_searchable(each) for each in (one, other))
    return len({split_stamp(text, APPLY_OWNER_PREFIX)[0] for text in texts}) == 1
