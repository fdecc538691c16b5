"""Work out how each layer reaches each agent, and warn of the changes that do not arrive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from functools import cache, cached_property, partial
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, PROJECT_FOLDERS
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
from hatch_skill_overlay.document.frontmatter import frontmatter_text
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE
from hatch_skill_overlay.document.text import count, line_at, read_searchable, searchable
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.installed.checkouts import paths_into_checkout
from hatch_skill_overlay.installed.hook_health import has_use_hook
from hatch_skill_overlay.installed.listing import (
    Listing,
    description_for,
    listings,
    offered_to_agents,
)
from hatch_skill_overlay.installed.overlays import pointer_path
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import AgentViews, Reach
from hatch_skill_overlay.installed.renames import orphaned_records_named
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.layers import BOTH, Layer

_NAME_HINT = "Name the overlay's folder after a skill, or PLUGIN--SKILL for a plugin's skill."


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
    """The checks of whether the user's changes reach the agents, given all installed skills."""

    def __init__(
        self, installed: Sequence[InstalledSkill], places: Places, plans: Sequence[SkillPlan] = ()
    ) -> None:
        self.installed, self.places, self._plans = installed, places, plans
        self.views = AgentViews(installed, places)
        self._by_checkout: dict[Path, list[InstalledSkill]] = defaultdict(list)
        self._markdown_in = cache(self._read_markdown)
        for skill in installed:
            if skill.source:
                self._by_checkout[skill.source.parent].append(skill)

    @cached_property
    def listings(self) -> list[Listing]:
        """Each agent's list of skills, as it is once the plans are carried out."""
        planned = {plan.skill.file: data for plan in self._plans if (data := _planned_text(plan))}
        offered = []
        for skill in self.installed:
            make = partial(offered_to_agents, skill, self.views, planned.get(skill.file))
            inputs = skill, planned.get(skill.file), self.views.cache_key(skill)
            offered += self.places.remembered(("offered", skill.file), inputs, make)
        return listings(offered, self.places)

    def cache_key(self, skill: InstalledSkill) -> object:
        """Return the facts about other skills and settings on which `checked` depends."""
        siblings = self._by_checkout[skill.source.parent] if skill.source else []
        return self.views.cache_key(skill), self._twins_of(skill), [str(s.file) for s in siblings]

    def checked(self, plan: SkillPlan) -> SkillPlan:
        """Return the plan with each agent's view of it, and warnings of what fails to arrive."""
        planned = _planned_text(plan)
        plan = replace(plan, reaches=self.views.of(plan.skill, planned))
        if not plan.is_yours:
            # Somebody else's skill is worth a word only if it is of no use at all.
            flawed = (each.obstacle for each in plan.reaches if not each.is_turned_off)
            found = list(filter(None, flawed)) if plan.is_unread else []
        else:
            found = list(self._untrusted_overlay_warnings(plan))
            plan = replace(plan, awaits_trust=bool(found))
            found += self._loading_warnings(plan)
            found += self._twin_warnings(plan)
            found += self._bypass_warnings(plan)
            # The lists depend on every skill, and a hook has no time to read them all.
            if planned and not self.places.is_hook_run:
                plan = self._with_cut_descriptions(plan, searchable(planned))
        return plan.reporting(found, self.places)

    def _with_cut_descriptions(self, plan: SkillPlan, text: str) -> SkillPlan:
        """Mark and report each layer whose change to the description an agent's list lacks."""
        keys = (each for each in plan.effects if each.name in ("description", "when_to_use"))
        layers: dict[str | Path, tuple[Path, int | None]] = {
            each.overlay.path: (each.overlay.path, each.line) for each in keys if each.noun == "key"
        }
        for edit in (each.edit for each in plan.edits if each.status is Status.APPLIED):
            texts = edit.texts if edit.file == SKILL_FILE else None
            if texts and len({frontmatter_text(each, "description") for each in texts}) > 1:
                layers[edit.id] = plan.skill.file, None
        for listing in self.listings if layers else ():
            sent = next((each.sent for each in listing.cut if each.path == plan.skill.file), None)
            yours = description_for(listing.host, text)
            theirs = description_for(listing.host, plan.files[0].live.upstream_text)
            if sent is None or yours == theirs or (sent and theirs.endswith(yours[sent:])):
                continue
            part = f"only the first {count(sent, 'character')}" if sent else "none"
            title, name = BY_HOST[listing.host].title, plan.skill.name
            message = f"{title} has {part} of your description of '{name}' in its list of skills"
            found = warning("text.unlisted", message, *next(iter(layers.values())), listing.remedy)
            reaches = tuple(
                replace(each, misses_description=True) if each.agent.host == listing.host else each
                for each in plan.reaches
            )
            plan = replace(plan, reaches=reaches, cut_layers=tuple(layers))
            plan = plan.reporting([found], self.places)
        return plan

    def orphans(self, but: Collection[str] = ()) -> Iterator[Diagnostic]:
        """Warn of each overlay that no skill takes, unless `but` has the overlay's name."""
        names = {*but, *(name for skill in self.installed for name in skill.overlay_names)}
        folders = {real_path(skill.folder) for skill in self.installed}
        for layer in sorted(BOTH):
            for path in self.places.lookup_for(None).all_overlays(layer):
                name = path.parent.name
                is_taken = name in names or real_path(path.parent) in folders
                if name == FOR_ALL:
                    yield from self._warn_if_for_no_skill(path, layer)
                elif not (is_taken or self._is_for_a_skill_out_of_sight(name, layer)):
                    message = (
                        f"this overlay is not used, because no installed skill is called '{name}'"
                    )
                    meant = self.likely_name(name)
                    hint = f"Did you mean '{meant}'? {_NAME_HINT}" if meant else _NAME_HINT
                    yield warning("overlay.orphan", message, path, hint=hint)

    def _warn_if_for_no_skill(self, path: Path, layer: Layer) -> Iterator[Diagnostic]:
        """Warn if the `skills` of an overlay for all skills match no skill."""
        try:
            overlay = self.places.lookup_for(None).read(path, layer)
        except SkillOverlayError:  # The plans report it.
            return
        if any(overlay.is_for(skill.called) for skill in self.installed):
            return
        if not any(overlay.is_for(s.accepted_names(s.folder.name)) for s in self._project_skills):
            hint = "Check the overlay's 'skills' key against the names in 'skill-overlay status'."
            yield warning(
                "overlay.orphan", "this overlay matches no installed skill", path, hint=hint
            )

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

    def _is_for_a_skill_out_of_sight(self, name: str, layer: Layer) -> bool:
        """Return whether such a skill was uninstalled, is made here or is in another workspace."""
        records = orphaned_records_named(name, self.places, self.installed)
        if any(record.ledger.was_uninstalled for record in records):
            return True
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

    def _untrusted_overlay_warnings(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        skill = plan.skill
        pointers = plan.record.ledger.pointers if plan.record else []
        for overlay in plan.overlays.beside:
            if not overlay.workspace or is_trusted(overlay.workspace, self.places.home):
                continue
            if not skill.is_hooked and pointer_path(overlay, self.places) in pointers:
                continue
            message = "this overlay is not used, because you have not trusted its workspace yet"
            hint = "To trust the workspace, run 'skill-overlay apply' in it once."
            yield warning("overlay.untrusted", message, overlay.path, hint=hint)

    def _loading_warnings(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        """Yield warnings where an agent may not load the skill with the user's changes."""
        skill = plan.skill
        for reach in plan.reaches:
            title, ways = reach.agent.title, deliveries(plan, reach, self.places)
            is_by_pointer = ways.get(Layer.WORKSPACE) is Delivery.POINTER
            if reach.obstacle:
                # An overlay for all skills is no reason to turn a skill on again.
                is_meant = plan.edits or not all(each.is_for_all for each in plan.overlays.every)
                if is_meant or not reach.is_turned_off:
                    yield reach.obstacle
            elif reach.rival and not _has_same_text(reach.rival, skill.file):
                other = short_path(reach.rival, self.places.project.root)
                message = f"this skill has the same name as {other}, and {title} loads only one"
                yield warning(
                    "installed.hidden",
                    message,
                    skill.file,
                    hint="Remove or rename one of the two skills.",
                )
            elif skill.checkout and skill.is_hooked and not reach.is_hooked:
                message = f"{title} reads this skill from its git clone, which lacks your changes"
                yield warning("installed.not-loaded", message, reach.file, hint="Install a copy.")
            elif reach.agent.host != CLAUDE:
                continue
            elif plan.was_written and skill.origin is Origin.PLUGIN:
                message = f"if {title} is running, it must reload its plugins to get this change"
                yield note(
                    "installed.reload", message, hint="Type /reload-plugins in that session."
                )
            elif is_by_pointer and not has_use_hook(self.places.home):
                message = f"{title} misses the project's overlay when it is started in a subfolder"
                hint = "Run 'skill-overlay init' to add a hook that also works in subfolders."
                yield note("overlay.pointer-only", message, hint=hint)

    def _twins_of(self, skill: InstalledSkill) -> list[InstalledSkill]:
        """Return the other skills in the same skills folder that come from the same source."""
        siblings = self._by_checkout[skill.source.parent] if skill.source else []
        twins = (each for each in siblings if each.source == skill.source)
        others = (each for each in twins if each.file != skill.file)
        return [each for each in others if each.folder.parent == skill.folder.parent]

    def _twin_warnings(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        """Warn of a second live copy. An installer that renames a skill leaves our copy behind."""
        skill = plan.skill
        for twin in self._twins_of(skill) if plan.files and plan.files[0].live.is_ours else ():
            is_newer = skill.own_name == skill.name == twin.own_name
            if not is_newer:
                message = f"this skill is installed a second time, under the name '{twin.name}'"
                command = f"skill-overlay move {skill.shell_name} {twin.shell_name}"
                hint = f"If the skill was renamed, run '{command}', then delete this folder."
                yield warning("installed.twice", message, skill.folder, hint=hint)

    def _bypass_warnings(self, plan: SkillPlan) -> Iterator[Diagnostic]:
        """Warn of texts that send the agent to the checkout's copy of a changed file."""
        skill = plan.skill
        if skill.checkout or not skill.source:
            return
        is_meant = plan.overlays.inside or any(each.edit.file == SKILL_FILE for each in plan.edits)
        others = [f.live.name for f in plan.files[1:] if f.wanted not in (None, f.live.source)]
        names = [SKILL_FILE, *others] if is_meant or plan.overlays.within else others
        if not names:
            return
        texts, reads = self._markdown_in(skill.source.parent)
        # The files count as read for each skill that asks, and not just for the first.
        with Reads() as again:
            again.adopt(reads.states)
        mentions: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path, text in texts.items():
            if path != skill.file and f"/{skill.source.name}/" in text:
                for pair in paths_into_checkout(text, skill, names):
                    mentions[pair].append(path)
        for (old, new), [path, *more] in mentions.items():
            also = f", and so do lines in {count(len(more), 'other file')}" if more else ""
            message = (
                f"this line sends the agent to the author's copy {old}, "
                f"which lacks your changes{also}"
            )
            hint = f"Use 'skill-overlay edit' to point the line to your copy, {new}."
            if is_meant or not old.endswith(f"/{SKILL_FILE}"):
                line = line_at(texts[path], texts[path].index(old))
                yield warning("edit.bypassed", message, path, line, hint)
            else:
                message = "some skills read other skills from a git clone, which lacks this overlay"
                yield note("edit.bypassed", message, plan.overlays.within[0].path)

    def _read_markdown(self, checkout: Path) -> tuple[dict[Path, str], Reads]:
        """Read the Markdown files of all skills that are installed from this checkout."""
        folders, globs = [each.folder for each in self._by_checkout[checkout]], ("*.md", "*/*.md")
        with Reads() as reads:
            paths = (p for each in folders for glob in globs for p in reader.glob(each, glob))
            return {path: read_searchable(path) for path in paths}, reads


def _planned_text(plan: SkillPlan) -> bytes | None:
    """Return the `SKILL.md` that the plan leaves, or `None` if the file is not ours to write."""
    is_ours = plan.files and not (plan.is_blocked or plan.skill.checkout)
    return plan.files[0].wanted if is_ours else None


def _has_same_text(one: Path, other: Path) -> bool:
    """Return whether two skills are equal but for their stamps, which name their own folders."""
    texts = (read_searchable(each) for each in (one, other))
    return len({split_stamp(text, APPLY_OWNER_PREFIX)[0] for text in texts}) == 1
