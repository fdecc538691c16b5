"""The list of skills that an agent shows its model: the list's budget, and whom that budget cuts.

The rules were measured with Claude Code 2.1.358 and Codex 0.177.3, and tests hold them to those.
"""

from __future__ import annotations

import os
import re
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from unicodedata import east_asian_width

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE
from hatch_skill_overlay.context.plugins import loaded_plugins
from hatch_skill_overlay.diagnostics import some_of
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import unwatched
from hatch_skill_overlay.document.frontmatter import body_start, frontmatter_text, frontmatter_texts
from hatch_skill_overlay.document.hosts import POLICY_FILE
from hatch_skill_overlay.document.text import (
    count,
    read_json,
    read_searchable,
    searchable,
    split_lines,
    table_under,
    value_at,
)
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import AgentSettings, AgentViews
from hatch_skill_overlay.installed.skill import InstalledSkill

_CLAUDES_OWN_NAMES = 209
_CLAUDES_OWN_DESCRIPTIONS = (1436, 690, 228, 1060, 176, 163, 336, 1170, 230, 361, 255)
"""The characters that Claude Code's built-in skills take. The budget never cuts these."""
_OLDER_CLAUDE_MODEL = re.compile(r"claude-(3|[a-z]+-4(?!-[7-9]))")
_CODEX_CONTEXT, _CODEX_MOST_TOKENS, _CODEX_LONGEST = 272_000, 10_000, 1024
_HEAD = re.compile(r"(?:---(?s:.*?)\n---[ \t]*\r?\n)?\s*.*\n?")
"""A skill's frontmatter and its first line of text. A list takes nothing else from a skill."""
_WEEK_MS = 7 * 24 * 3600 * 1000


class Listed(NamedTuple):
    """One skill, or one of Claude Code's commands, in an agent's list."""

    name: str
    path: Path
    size: int
    """How much of the budget the entry needs."""
    length: int
    """The number of characters in its description."""
    sent: int
    """How many of those characters the model gets."""


@dataclass(frozen=True)
class Listing:
    """One agent's list of skills."""

    host: str
    budget: int
    needed: int
    """The budget at which every entry would fit, with the agent's built-in skills."""
    unit: str
    assumes: str
    """The model or context for which the budget holds. A session may use another."""
    remedy: str
    """The setting that gets the model more of the descriptions."""
    skills: tuple[Listed, ...]

    @property
    def cut(self) -> list[Listed]:
        """The skills whose description the model gets in part, or not at all."""
        return [each for each in self.skills if each.sent < each.length]

    @property
    def is_short_of_room(self) -> bool:
        """Whether a limit cuts descriptions. Codex's default of sending none is no limit."""
        return any(each.sent or self.needed > self.budget for each in self.cut)

    @property
    def largest(self) -> list[Listed]:
        """The skills, with the one that needs most of the budget first."""
        return sorted(self.skills, key=lambda each: -each.size)

    @property
    def title(self) -> str:
        return f"{BY_HOST[self.host].title}'s list of skills"

    def describe(self) -> list[str]:
        """Return a line about the budget, and another if any description is cut."""
        top = ", ".join(f"{each.name} ({each.size:,})" for each in self.largest[:3])
        line = (
            f"{self.title} needs about {self.needed:,} of "
            f"{self.budget:,} {self.unit} with {self.assumes}. The largest are {top}."
        )
        if not (cut := self.cut):
            return [line]
        verb = "shortens" if all(each.sent for each in cut) else "leaves out"
        verb = "shortens or leaves out" if len({not each.sent for each in cut}) > 1 else verb
        names = some_of([each.name for each in cut], 3)
        return [line, f"  It {verb} {count(len(cut), 'description')}: {names}. {self.remedy}"]


@dataclass(frozen=True)
class Offered:
    """A file that an agent loads, and may put in its list."""

    name: str
    path: Path
    text: str
    plugin: str | None = None
    is_shared: bool = False
    is_command: bool = False
    policy: str = ""
    """The text of the skill's policy file for Codex."""

    @cached_property
    def for_claude(self) -> tuple[str, str] | None:
        """The line's start and the description, unless the skill keeps itself out of the list."""
        manual = str(frontmatter_text(self.text, "disable-model-invocation")).lower()
        if manual in ("true", "yes", "on", "1") or frontmatter_texts(self.text, "paths"):
            return None
        own = frontmatter_text(self.text, "name")
        is_renamed = own and not self.is_command and own != self.name.rpartition(":")[2]
        label = f"- {self.name} ({own})\n" if is_renamed else f"- {self.name}\n"
        return label, description_for(CLAUDE, self.text)

    @cached_property
    def for_codex(self) -> str | None:
        """The description, unless the skill keeps itself out of the list."""
        is_manual = re.search(r"allow_implicit_invocation: *false", self.policy)
        return None if is_manual else description_for("codex", self.text)


def offered_to_agents(
    skill: InstalledSkill, views: AgentViews, planned: bytes | None
) -> list[tuple[str, Offered]]:
    """Return the skill as each agent that loads it has it. `planned` is its next `SKILL.md`."""
    head = _HEAD.match(searchable(planned or reader.bytes_or_empty(skill.file)))
    text = head[0] if head else ""
    policy = read_searchable(skill.folder / POLICY_FILE) if "codex" in skill.hosts else ""
    plugin, is_shared = next((way.plugin for way in skill.ways), None), bool(skill.workspace)
    return [
        (reach.agent.host, Offered(reach.name, skill.file, text, plugin, is_shared, policy=policy))
        for reach in views.of(skill, planned)
        if not reach.obstacle
    ]


def listings(offered: Sequence[tuple[str, Offered]], places: Places) -> list[Listing]:
    """Return the list of each agent that has a budget, given each file with its agent's host."""
    found = []
    for host, rule in {CLAUDE: _claude_listing, "codex": _codex_listing}.items():
        if skills := [each for reader_host, each in offered if reader_host == host]:
            found.append(rule(skills, places))
    return [each for each in found if each.skills]


def description_for(host: str, text: str) -> str:
    """Return the words by which the agent's list describes the skill that has this text."""
    description = (frontmatter_text(text, "description") or "").strip()
    if host != CLAUDE:
        return " ".join(description.split())
    if not description:
        lines = split_lines(text)
        first = next(filter(str.strip, lines[body_start(lines) :]), "")
        description = first.lstrip("#").strip()[:100]
    return " - ".join(filter(None, [description, frontmatter_text(text, "when_to_use")]))


def _claude_listing(skills: Sequence[Offered], places: Places) -> Listing:
    """Claude Code lists every name, and then each whole description that fits, most used first."""
    settings = AgentSettings(CLAUDE, places)
    budget, model = _claude_budget(settings)
    longest = int(_number(settings.get("skillListingMaxDescChars")) or 1536)
    entries, extras = [], {}
    for each in _in_claudes_order([*skills, *_claude_commands(settings, places)], settings, places):
        choice = None if each.plugin else settings.get("skillOverrides", each.name)
        if each.for_claude is None or choice in ("off", "user-invocable-only"):
            continue
        label, description = each.for_claude
        sent = "" if choice == "name-only" else description[:longest]
        extras[each.path] = extra = _width(f": {sent}") if sent else 0
        size = _width(label) + extra
        entries.append(Listed(each.name, each.path, size, len(description), len(sent)))
    needed = sum(each.size for each in entries)
    if settings.get("disableBundledSkills") is not True:
        needed += _CLAUDES_OWN_NAMES + sum(min(n, longest) for n in _CLAUDES_OWN_DESCRIPTIONS)
    room = budget - needed + sum(extras.values())
    for index, entry in enumerate(entries):
        if extras[entry.path] <= room:
            room -= extras[entry.path]
        else:
            entries[index] = entry._replace(sent=0)
    remedy = "Turn some skills off, or raise the setting 'skillListingBudgetFraction'."
    if needed <= budget:
        remedy = "Its settings 'skillListingMaxDescChars' and 'skillOverrides' decide that."
    return Listing(CLAUDE, budget, needed, "characters", model, remedy, tuple(entries))


def _claude_budget(settings: AgentSettings) -> tuple[int, str]:
    """Return the budget in characters, and what it depends on."""

    def variable(name: str) -> object:
        return settings.get("env", name) or os.environ.get(name)

    if fixed := _number(variable(name := "SLASH_COMMAND_TOOL_CHAR_BUDGET")):
        return int(fixed), name
    model = str(variable("ANTHROPIC_MODEL") or settings.get("model") or "its default model")
    is_older = bool(_OLDER_CLAUDE_MODEL.search(model))
    is_large = ("[1m]" in model or not is_older) and not variable("CLAUDE_CODE_DISABLE_1M_CONTEXT")
    characters = (1_000_000 if is_large else 200_000) * (4 if is_older else 3)
    return int(characters * (_number(settings.get("skillListingBudgetFraction")) or 0.01)), model


def _claude_commands(settings: AgentSettings, places: Places) -> Iterator[Offered]:
    """Yield the files in Claude Code's `commands` folders, which share the list with the skills."""
    roots: list[tuple[Path, list[str], str | None]] = [(places.home.claude, [], None)]
    roots += ((each / ".claude", [], None) for each in places.workspaces)
    for plugin in loaded_plugins(places.home, places.workspaces):
        key = f"{plugin.name}@{plugin.marketplace}"
        if settings.get("enabledPlugins", key) and plugin.host == CLAUDE:
            roots.append((plugin.folder, [plugin.called], key))
    for root, prefix, owner in roots:
        for path in (
            p for glob in ("*.md", "*/*.md") for p in reader.glob(root / "commands", glob)
        ):
            name = ":".join([*prefix, *path.relative_to(root / "commands").with_suffix("").parts])
            yield Offered(name, path, read_searchable(path), owner, is_command=True)


def _in_claudes_order(
    offered: Sequence[Offered], settings: AgentSettings, places: Places
) -> list[Offered]:
    """Sort by use, which counts half after each week, and then as Claude Code lists them."""
    with unwatched():
        folder = places.home.moved.get("CLAUDE_CONFIG_DIR", places.home.path)
        usage = value_at(read_json(folder / ".claude.json"), "skillUsage")
    plugins = [
        key for _, each in settings.files[::-1] for key in table_under(each, "enabledPlugins")
    ]
    now = time.time() * 1000

    def rank(each: Offered) -> tuple[object, ...]:
        weeks = max(now - _number(value_at(usage, each.name, "lastUsedAt")), 0) / _WEEK_MS
        use = _number(value_at(usage, each.name, "usageCount")) * max(0.5**weeks, 0.1)
        kind = 3 - each.is_command if each.plugin else each.is_command
        place = plugins.index(each.plugin) if each.plugin in plugins else len(plugins)
        return -use, kind, place, each.is_shared, each.name.lower().replace("_", " ")

    return sorted(offered, key=rank)


def _codex_listing(skills: Sequence[Offered], places: Places) -> Listing:
    """Codex lists names alone, or if asked to, cuts all descriptions to one length that fits."""
    settings = AgentSettings("codex", places)
    context = int(_number(settings.get("model_context_window")) or _CODEX_CONTEXT)
    budget, assumes = context // 50, f"a context window of {context:,} tokens"
    if fixed := _number(settings.get("skills", "max_context_tokens")):
        budget, assumes = min(int(fixed), _CODEX_MOST_TOKENS), "'skills.max_context_tokens'"
    longest, remedy = _CODEX_LONGEST, "Turn skills off, or raise 'skills.max_context_tokens'."
    if settings.get("features", "omit_skill_descriptions") is not False:
        longest = 0
        remedy = "To send descriptions, set 'features.omit_skill_descriptions' to false."
    own = reader.glob(places.home.own_folder("codex") / "skills/.system", "*/SKILL.md")
    built_in = (
        Offered(
            p.parent.name, p, read_searchable(p), policy=read_searchable(p.parent / POLICY_FILE)
        )
        for p in own
    )
    listed = (each for each in (*built_in, *skills) if each.for_codex is not None)
    rows = [(each, each.for_codex or "") for each in listed]

    def sizes(length: int) -> list[int]:
        lines = (
            f"- {each.name}: {text[:length]} (file: r0/{each.path.parts[-2]}/SKILL.md)\n"
            for each, text in rows
        )
        return [(len(line.encode(errors="replace")) + 3) // 4 for line in lines]

    length = bisect_right(range(1, longest + 1), budget, key=lambda each: sum(sizes(each)))
    entries = tuple(
        Listed(each.name, each.path, size, len(text), min(len(text), length))
        for (each, text), size in zip(rows, sizes(longest), strict=True)
        if each.path not in own
    )
    return Listing("codex", budget, sum(sizes(longest)), "tokens", assumes, remedy, entries)


def _width(text: str) -> int:
    """Return the columns that the text takes in a terminal, which is how Claude Code counts."""
    return len(text) + (0 if text.isascii() else sum(east_asian_width(c) in "WF" for c in text))


def _number(value: object) -> float:
    """Return a setting as a number, or 0 if it is no plain positive number."""
    return float(str(value)) if re.fullmatch(r"\d{1,15}(\.\d+)?", str(value)) else 0
