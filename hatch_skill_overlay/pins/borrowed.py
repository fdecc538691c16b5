"""Find the borrowed skill that a path, a ref or an `X.yaml` names, and read it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.skill_files import EVERY_TEMPLATE, Selection
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.frontmatter import text_at, version_in
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE, is_skill_file, name_from
from hatch_skill_overlay.document.secrets import hide_logins, redact
from hatch_skill_overlay.document.text import decode, searchable
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.for_others import without_personal_layers
from hatch_skill_overlay.installed.installers import (
    installed_from,
    locked_skills,
    record_in,
    record_paths,
)
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER
from hatch_skill_overlay.pins.wrapper import Pin, Wrapper, pin_of
from hatch_skill_overlay.project.contents import skill_contents
from hatch_skill_overlay.project.finder import skill_at

UNKNOWN_VENDOR = "local"

_REF = re.compile(r"@?(\w[\w.-]*)/(\w[\w.-]*)(?:@(\w[\w.+-]*))?")


@dataclass(frozen=True)
class Ref:
    vendor: str
    name: str
    version: str | None = None

    def __str__(self) -> str:
        return f"{self.vendor}/{self.name}" + (f"@{self.version}" if self.version else "")


@dataclass(frozen=True)
class Borrowed:
    ref: Ref
    file: Path
    places: Places = field(compare=False)
    plan: SkillPlan | None = None
    """If it is an installed skill."""

    @cached_property
    def data(self) -> bytes:
        """Its `SKILL.md`, without a grant that is a layer of it: that follows from the pin."""
        if self.plan and self.plan.skill.workspace:
            with suppress(SkillOverlayError):
                return _without_grant(self.plan.skill, self.places) or self._shared[0][SKILL_FILE]
        return self._shared[0][SKILL_FILE]

    @cached_property
    def bundled(self) -> Mapping[str, bytes]:
        return {name: data for name, data in self._shared[0].items() if name != SKILL_FILE}

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        """A note if personal layers were left out."""
        return self._shared[1]

    @cached_property
    def _shared(self) -> tuple[dict[str, bytes], tuple[Diagnostic, ...]]:
        """An `X.yaml` gets committed, so it describes the skill without personal layers."""
        files = {SKILL_FILE: read_bytes(self.file), **self._other_files()}
        return without_personal_layers(self.file, files, self.places)

    def _other_files(self) -> Mapping[str, bytes]:
        """A lone Markdown file has none, whatever lies beside it."""
        folder = self.file.parent
        if self.file.name.lower() != SKILL_FILE.lower():
            return {}
        # The file beside a template is the one that runs.
        files = skill_contents(skill_at(self.file), Selection(folder, copy=EVERY_TEMPLATE)).files
        paths = {path for path in files if path.parent != folder or not is_skill_file(path.name)}
        # No file can hold its own digest.
        paths -= {*record_paths(folder), folder / WRAPPER_FILE}
        names = (path.relative_to(folder).as_posix() for path in paths)
        return {
            name: read_bytes(folder / name)
            for name in sorted(names)
            if reader.is_file(folder / name) and not name.startswith(f"{WRAPPERS_FOLDER}/")
        }

    @cached_property
    def texts(self) -> dict[str, str]:
        """Its text files by name.

        Bundled ones are decoded leniently: one bad byte must not hide what the rest of a script
        does.
        """
        others = {name: searchable(data) for name, data in self.bundled.items()}
        readable = {name: text for name, text in others.items() if "\0" not in text[:1024]}
        return {SKILL_FILE: decode(self.data, self.file), **readable}

    @property
    def pin(self) -> Pin:
        live = self.plan.files[0].live if self.plan and self.plan.files else None
        files = {name: pin_of(data) for name, data in self.bundled.items()}
        upstream = pin_of(live.made_from) if live and live.made_from is not None else None
        own = pin_of(self.data)
        return Pin(own, files, None if upstream == own else upstream)

    def path_of(self, name: str) -> Path:
        return self.file if name == SKILL_FILE else self.file.parent / name


def parse_ref(text: str) -> Ref | None:
    match = _REF.fullmatch(text.strip())
    return Ref(*match.groups()) if match else None


def missing(what: str, hint: str, path: Path | None = None, line: int | None = None) -> Diagnostic:
    message = f"{hide_logins(redact(what))} resolves to no skill"
    return error("runx.overlay.skill.missing", message, path, line, hint)


def skill_file(path: Path) -> Path | None:
    files = (path, path / SKILL_FILE, path / SKILL_FILE.lower())
    return next((f for f in files if f.suffix.lower() == ".md" and reader.is_file(f)), None)


def at_path(path: Path, places: Places, registry: Path | None = None) -> Borrowed | None:
    if (file := skill_file(path)) is None:
        return None
    if installed := next(
        (s for s in find_installed(places) if _is_same_installed_file(s.file, file)), None
    ):
        return _installed(installed, places, file)
    is_listed = registry and file.is_relative_to(registry)
    parts = file.parent.relative_to(registry).parts if registry and is_listed else ()
    if len(parts) in (2, 3):
        return Borrowed(Ref(*parts), file, places)
    fallback = file.parent.name if file.name.lower() == SKILL_FILE.lower() else file.stem
    name = text_at(searchable(read_bytes(file)), "name")
    return Borrowed(Ref(UNKNOWN_VENDOR, name_from(name or fallback)), file, places)


def by_ref(ref: Ref, registry: Path | None, places: Places) -> Borrowed | None:
    """The skill that a ref names, from the registry or else from the installed skills.

    An installed skill counts unless its records contradict the ref.
    """
    if registry and (found := _in_registry(ref, registry / ref.vendor / ref.name, places)):
        return found
    named = [
        skill
        for skill in find_installed(places)
        if ref.name in (skill.bare_name, skill.name) and not installed_from(skill.folder)
    ]
    exact = [skill for skill in named if ref.vendor in _vendors(skill, places)]
    unknown = [s for s in named if ref.vendor == UNKNOWN_VENDOR or not any(_vendors(s, places))]
    candidates = [_installed(skill, places, skill.file) for skill in exact or unknown]
    matches = [each for each in candidates if ref.version in (None, *_versions(each))]
    if len({each.data for each in matches}) > 1:
        hint = f"Give the path of one: {', '.join(str(each.file) for each in matches)}"
        raise SkillOverlayError(error("skill.ambiguous", f"several skills match {ref}", hint=hint))
    return replace(matches[0], ref=ref) if matches else None


def wrapped_by(wrapper: Wrapper, places: Places, registry: Path | None = None) -> Borrowed:
    if wrapper.registry and not registry:
        registry = absolute_path(wrapper.registry, wrapper.root)
    # `wraps: vendor/digest` may be a ref or a path.
    ref = None if wrapper.wrapped_path else parse_ref(wrapper.target)
    if ref and (found := by_ref(ref, registry, places)):
        return found
    for start in (wrapper.root, wrapper.path.parent) if wrapper.target else ():
        if found := at_path(absolute_path(wrapper.target.replace("\\", "/"), start), places):
            return replace(found, ref=parse_ref(wrapper.skill) or found.ref)
    hint = "Correct 'wraps', install the skill, or give --registry."
    raise SkillOverlayError(missing(f"'wraps: {wrapper.target}'", hint, wrapper.path, wrapper.line))


def _is_same_installed_file(one: Path, other: Path) -> bool:
    """Whether `one` names the installed file `other`.

    A checkout's file is not the installed link to it, so only the folders are resolved.
    """
    if one.name != other.name:
        return False
    agents_folder = real_path(other.parent.parent) / other.parent.name
    return one.parent in (agents_folder, real_path(other.parent))


def _installed(skill: InstalledSkill, places: Places, file: Path) -> Borrowed:
    vendor = next(_vendors(skill, places), UNKNOWN_VENDOR)
    ref = Ref(vendor, name_from(skill.bare_name))
    if (plan := plan_skill(skill, places)).record is None:
        # Only the ledger tells a grant from upstream's text, so one that cannot be read raises.
        open_record(skill)
    return Borrowed(ref, file, places, plan)


def _without_grant(skill: InstalledSkill, places: Places) -> bytes | None:
    """The `SKILL.md` that we would have written without its grant, if we wrote it with one."""
    record = open_record(skill)
    if not record.ledger.grant:
        return None
    record.add(LedgerEntry(Event.GRANT))
    for main in plan_skill(skill, places, record).files[:1]:
        if main.live.is_ours and not main.live.is_hand_edited:
            return main.wanted or main.live.made_from or main.live.upstream
    return None


def _vendors(skill: InstalledSkill, places: Places) -> Iterator[str]:
    if ":" in skill.name:
        yield name_from(skill.name.partition(":")[0])
        yield name_from(skill.qualified_name.split("/")[1])
    locked = locked_skills(places.home, skill.workspace)
    record = record_in(skill.folder) or locked.get(skill.name)
    if record and (source := parse_ref(record.source or "")):
        yield source.vendor


def _versions(borrowed: Borrowed) -> tuple[str | None, ...]:
    own = version_in(searchable(borrowed.data))
    return own, borrowed.plan.skill.version if borrowed.plan else None


def _in_registry(ref: Ref, folder: Path, places: Places) -> Borrowed | None:
    if ref.version and reader.is_file(folder / ref.version / SKILL_FILE):
        return Borrowed(ref, folder / ref.version / SKILL_FILE, places)
    if reader.is_file(folder / SKILL_FILE):
        found = Borrowed(ref, folder / SKILL_FILE, places)
        return found if not ref.version or _versions(found)[0] in (None, ref.version) else None
    versions = [file.parent.name for file in reader.glob(folder, f"*/{SKILL_FILE}")]
    if ref.version or not versions:
        return None
    newest = max(versions, key=_version_order)
    return Borrowed(Ref(ref.vendor, ref.name, newest), folder / newest / SKILL_FILE, places)


def _version_order(version: str) -> tuple[list[int], bool, str]:
    release, _, preview = version.partition("-")
    return [int(number) for number in re.findall(r"[0-9]+", release)], not preview, preview
