"""Find the borrowed skill that a path, a ref or an `X.yaml` names, and read it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.skill_files import EVERY_TEMPLATE, FileSelection
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.frontmatter import frontmatter_text, version_in
from hatch_skill_overlay.document.names import (
    SKILL_FILE,
    WRAPPER_FILE,
    is_skill_file,
    valid_name_from,
)
from hatch_skill_overlay.document.secrets import redact, redact_logins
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
from hatch_skill_overlay.pins.wrapper import Pin, Wrapper, pin_digest
from hatch_skill_overlay.project.contents import skill_contents
from hatch_skill_overlay.project.finder import skill_at

_UNKNOWN_VENDOR = "local"
_REF = re.compile(r"@?(\w[\w.-]*)/(\w[\w.-]*)(?:@(\w[\w.+-]*))?")


@dataclass(frozen=True)
class Ref:
    """A skill's name in the form `vendor/name@version`."""

    vendor: str
    name: str
    version: str | None = None

    def __str__(self) -> str:
        return f"{self.vendor}/{self.name}" + (f"@{self.version}" if self.version else "")


@dataclass(frozen=True)
class BorrowedSkill:
    """Somebody else's skill, read without personal layers, since its `X.yaml` gets committed."""

    ref: Ref
    file: Path
    places: Places = field(compare=False)
    plan: SkillPlan | None = None
    """The plan that `apply` would make, if the skill is installed."""

    @cached_property
    def data(self) -> bytes:
        """The bytes of `SKILL.md`, without an installed grant, which follows from the pin."""
        data = None
        if self.plan and self.plan.skill.workspace:
            with suppress(SkillOverlayError):
                data = _text_without_grant(self.plan.skill, self.places)
        return data or self._files_and_notes[0][SKILL_FILE]

    @cached_property
    def bundled(self) -> Mapping[str, bytes]:
        """The skill's other files, by name."""
        return {name: data for name, data in self._files_and_notes[0].items() if name != SKILL_FILE}

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        """A note if personal layers were left out."""
        return self._files_and_notes[1]

    @cached_property
    def _files_and_notes(self) -> tuple[dict[str, bytes], tuple[Diagnostic, ...]]:
        """The skill's files without personal layers, and a note if any were left out."""
        names = [SKILL_FILE, *_bundled_names(self.file)]
        files = {name: reader.read_bytes(self.path_of(name)) for name in names}
        return without_personal_layers(self.file, files, self.places)

    @cached_property
    def texts(self) -> dict[str, str]:
        """The text of each file that is not binary, by name."""
        # Decoded leniently: one bad byte must not hide what the rest of a script does.
        others = {name: searchable(data) for name, data in self.bundled.items()}
        readable = {name: text for name, text in others.items() if "\0" not in text[:1024]}
        return {SKILL_FILE: decode(self.data, self.file), **readable}

    @property
    def pin(self) -> Pin:
        """The digests of the skill's files as they are now."""
        live = self.plan.files[0].live if self.plan and self.plan.files else None
        files = {name: pin_digest(data) for name, data in self.bundled.items()}
        upstream = pin_digest(live.made_from) if live and live.made_from is not None else None
        own = pin_digest(self.data)
        return Pin(own, files, None if upstream == own else upstream)

    def path_of(self, name: str) -> Path:
        return self.file if name == SKILL_FILE else self.file.parent / name


def parse_ref(text: str) -> Ref | None:
    match = _REF.fullmatch(text.strip())
    return Ref(*match.groups()) if match else None


def no_such_skill(
    what: str, hint: str, path: Path | None = None, line: int | None = None
) -> Diagnostic:
    """Return the error for a path or ref that leads to no skill."""
    message = f"{redact_logins(redact(what))} does not match any skill"
    return error("runx.overlay.skill.missing", message, path, line, hint)


def find_skill_file(path: Path) -> Path | None:
    """Return the Markdown file that the path names, or the `SKILL.md` in that folder."""
    files = (path, path / SKILL_FILE, path / SKILL_FILE.lower())
    return next((f for f in files if f.suffix.lower() == ".md" and reader.is_file(f)), None)


def find_by_path(path: Path, places: Places, registry: Path | None = None) -> BorrowedSkill | None:
    """Return the skill at this file or folder, or `None` if there is none."""
    if (file := find_skill_file(path)) is None:
        return None
    # A checkout's file is not the installed link to that file, so only folders are resolved.
    folders = (real_path(file.parent), real_path(file.parent.parent) / file.parent.name)
    for skill in find_installed(places):
        if skill.file.name == file.name and skill.file.parent in folders:
            return _borrow_installed_skill(skill, places, file)
    is_listed = registry and file.is_relative_to(registry)
    parts = file.parent.relative_to(registry).parts if registry and is_listed else ()
    if len(parts) in (2, 3):
        return BorrowedSkill(Ref(*parts), file, places)
    fallback = file.parent.name if file.name.lower() == SKILL_FILE.lower() else file.stem
    name = frontmatter_text(searchable(reader.read_bytes(file)), "name")
    return BorrowedSkill(Ref(_UNKNOWN_VENDOR, valid_name_from(name or fallback)), file, places)


def find_by_ref(ref: Ref, registry: Path | None, places: Places) -> BorrowedSkill | None:
    """Find a skill in the registry, or else an installed skill whose records fit the ref."""
    if registry and (found := _find_in_registry(ref, registry / ref.vendor / ref.name, places)):
        return found
    named = [
        skill
        for skill in find_installed(places)
        if ref.name in (skill.bare_name, skill.name) and not installed_from(skill.folder)
    ]
    exact = [skill for skill in named if ref.vendor in _known_vendors(skill, places)]
    is_any_vendor = ref.vendor == _UNKNOWN_VENDOR
    possible = [skill for skill in named if is_any_vendor or not any(_known_vendors(skill, places))]
    matches = []
    for skill in exact or possible:
        found = _borrow_installed_skill(skill, places, skill.file)
        if ref.version in (None, skill.version, version_in(searchable(found.data))):
            matches.append(found)
    if len({each.data for each in matches}) > 1:
        hint = f"Give the path of one: {', '.join(str(each.file) for each in matches)}"
        raise SkillOverlayError(error("skill.unknown", f"several skills match {ref}", hint=hint))
    return replace(matches[0], ref=ref) if matches else None


def find_wrapped_skill(
    wrapper: Wrapper, places: Places, registry: Path | None = None
) -> BorrowedSkill:
    """Return the skill that an `X.yaml` wraps, and raise if there is none."""
    if wrapper.registry and not registry:
        registry = absolute_path(wrapper.registry, wrapper.root)
    # `wraps: vendor/digest` may be a ref or a path.
    ref = None if wrapper.wrapped_path else parse_ref(wrapper.target)
    if ref and (found := find_by_ref(ref, registry, places)):
        return found
    for start in (wrapper.root, wrapper.path.parent) if wrapper.target else ():
        if found := find_by_path(absolute_path(wrapper.target.replace("\\", "/"), start), places):
            return replace(found, ref=parse_ref(wrapper.skill) or found.ref)
    hint = "Correct the name, or install the skill. If it is elsewhere, add --registry FOLDER."
    missing = no_such_skill(f"'wraps: {wrapper.target}'", hint, wrapper.path, wrapper.line)
    raise SkillOverlayError(missing)


def _bundled_names(file: Path) -> list[str]:
    """Return the names of a skill's other files. A lone Markdown file has none."""
    folder = file.parent
    if file.name.lower() != SKILL_FILE.lower():
        return []
    # The file beside a template is the file that runs.
    files = skill_contents(skill_at(file), FileSelection(folder, copy=EVERY_TEMPLATE)).files
    paths = {path for path in files if path.parent != folder or not is_skill_file(path.name)}
    # No file can hold its own digest.
    paths -= {*record_paths(folder), folder / WRAPPER_FILE}
    names = (path.relative_to(folder).as_posix() for path in paths if reader.is_file(path))
    return sorted(name for name in names if not name.startswith(f"{WRAPPERS_FOLDER}/"))


def _borrow_installed_skill(skill: InstalledSkill, places: Places, file: Path) -> BorrowedSkill:
    vendor = next(_known_vendors(skill, places), _UNKNOWN_VENDOR)
    ref = Ref(vendor, valid_name_from(skill.bare_name))
    if (plan := plan_skill(skill, places)).record is None:
        # Only the ledger tells a grant from upstream's text, so raise if it cannot be read.
        open_record(skill)
    return BorrowedSkill(ref, file, places, plan)


def _text_without_grant(skill: InstalledSkill, places: Places) -> bytes | None:
    """Return what `SKILL.md` would be without its grant, if we wrote the file with a grant."""
    record = open_record(skill)
    if not record.ledger.grant:
        return None
    record.add(LedgerEntry(Event.GRANT))
    for main in plan_skill(skill, places, record).files[:1]:
        if main.live.is_ours and not main.live.is_hand_edited:
            return main.wanted or main.live.made_from or main.live.upstream
    return None


def _known_vendors(skill: InstalledSkill, places: Places) -> Iterator[str]:
    """Yield the vendor names that the skill's plugin and its install record give."""
    if ":" in skill.name:
        yield valid_name_from(skill.name.partition(":")[0])
        yield valid_name_from(skill.qualified_name.split("/")[1])
    locked = locked_skills(places.home, skill.workspace)
    record = record_in(skill.folder) or locked.get(skill.name)
    if record and (source := parse_ref(record.source or "")):
        yield source.vendor


def _find_in_registry(ref: Ref, folder: Path, places: Places) -> BorrowedSkill | None:
    """Return the ref's version from the skill's registry folder, by default the newest."""
    if ref.version and reader.is_file(folder / ref.version / SKILL_FILE):
        return BorrowedSkill(ref, folder / ref.version / SKILL_FILE, places)
    if reader.is_file(folder / SKILL_FILE):
        found = BorrowedSkill(ref, folder / SKILL_FILE, places)
        fits = not ref.version or version_in(searchable(found.data)) in (None, ref.version)
        return found if fits else None
    versions = [file.parent.name for file in reader.glob(folder, f"*/{SKILL_FILE}")]
    if ref.version or not versions:
        return None
    newest = max(versions, key=_version_sort_key)
    return BorrowedSkill(Ref(ref.vendor, ref.name, newest), folder / newest / SKILL_FILE, places)


def _version_sort_key(version: str) -> tuple[list[int], bool, str]:
    release, _, preview = version.partition("-")
    return [int(number) for number in re.findall(r"[0-9]+", release)], not preview, preview
