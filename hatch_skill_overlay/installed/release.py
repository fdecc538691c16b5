"""One version of a skill in memory, ready to be installed, and the receipt of that install."""

from __future__ import annotations

import codecs
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.compose import Base, Composed, Layers, compose
from hatch_skill_overlay.context.agents import BY_HOST, host_named
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    some_of,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import folders_above, is_plain_path, is_portable, path_key
from hatch_skill_overlay.disk.reader import parse_stored, read_bytes
from hatch_skill_overlay.document.frontmatter import Flaw, frontmatter_text, version_in
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, digest, is_utf8_data, searchable
from hatch_skill_overlay.installed.installers import INSTALL_RECORD, may_come_from_source
from hatch_skill_overlay.overlay.pointer import without_stamp_and_pointer
from hatch_skill_overlay.project.outputs import as_left_out


@dataclass(frozen=True)
class File:
    """The content and permission bits of one file of a release."""

    data: bytes
    mode: int = 0o644

    @property
    def is_executable(self) -> bool:
        return bool(self.mode & 0o100)

    @cached_property
    def digest(self) -> str:
        return digest(self.data)


@dataclass(frozen=True)
class Release:
    """One version of a skill as its source offers it."""

    name: str
    files: Mapping[str, File]
    """The files, by their paths from the skill's folder, with forward slashes."""
    version: str | None
    source: str
    """A label for the source. It gets committed with the skill, so it is never a local path."""
    path: Path | None = None
    """The place of the `SKILL.md` in the source, for diagnostics."""
    diagnostics: tuple[Diagnostic, ...] = ()
    plugin: str | None = None
    is_checked: bool = False
    """Whether `diagnostics` already covers the `SKILL.md`, by the lines of its template."""
    variables: str = ""
    """The digest of the installing user's variables, if the skill was rendered with any."""
    project: str = ""
    """The name of the Python project that made the skill, if it has one."""
    siblings: frozenset[str] = frozenset()
    """The names of all the skills that the source offers unasked."""
    needs: frozenset[str] = frozenset()
    """The names of the source's other skills that this skill sends the agent to."""
    check_links: Callable[[], Iterable[Diagnostic]] = field(default=tuple, compare=False)
    """Warns of broken links. That is slow, so it is called only if the skill is to be written."""

    def with_diagnostics(self, found: Iterable[Diagnostic]) -> Release:
        return replace(self, diagnostics=(*self.diagnostics, *found))


class Offer(NamedTuple):
    """The skills that a source has."""

    releases: list[Release]
    remarks: tuple[Diagnostic, ...]
    """The diagnostics about the source as a whole."""


def prepare(release: Release, host: str = "claude", sharing: Sequence[str] = ()) -> Release:
    """Return the release as it is to be written for this agent, or else with its errors.

    `sharing` names the other agents that read the same folder, whose needs are met too.
    """
    try:
        return release if has_errors(release.diagnostics) else _prepare(release, host, sharing)
    except SkillOverlayError as problem:
        return release.with_diagnostics(problem.diagnostics)


def distinct(releases: Iterable[Release]) -> Iterator[Release]:
    """Yield one of each set of equal releases, with an error if a different one has its name."""
    # A repository may keep the same skill in several places.
    firsts: dict[object, Release] = {}
    for each in releases:
        firsts.setdefault((each.name, frozenset(each.files.items())), each)
    uses = Counter(release.name.casefold() for release in firsts.values())
    for release in firsts.values():
        if uses[name := release.name.casefold()] == 1:
            yield release
            continue
        message = f"the source has more than one skill called '{release.name}'"
        hint = "Give the folder of the skill that you want as the source."
        found = error("name.duplicate", message, release.path, hint=hint)
        namesakes = [each for each in firsts.values() if each.name.casefold() == name]
        if len({each.plugin for each in namesakes} - {None}) == len(namesakes):
            labels = some_of([f"{each.plugin}:{each.name}" for each in namesakes])
            found = replace(found, path=None, hint=f"Install one of them by its name: {labels}")
        yield release.with_diagnostics([found])


def names_to_type(releases: Sequence[Release]) -> list[str]:
    """Return each release's name, as `PLUGIN:NAME` where another release has that name too."""
    uses = Counter(release.name for release in releases)
    return [f"{e.plugin}:{e.name}" if e.plugin and uses[e.name] > 1 else e.name for e in releases]


def description_of(release: Release) -> str:
    """Return the description in the release's frontmatter, or "" if it has none."""
    main = release.files.get(SKILL_FILE)
    return frontmatter_text(searchable(main.data), "description") or "" if main else ""


def _prepare(release: Release, host: str, sharing: Sequence[str]) -> Release:
    """Check the release, and return it with the files that these agents are to get."""
    files = {name: file for name, file in release.files.items() if may_come_from_source(name)}
    if problems := list(check_name(release.name, release.path)):
        raise SkillOverlayError(*problems)
    odd = dict(unportable_paths(sorted(files, key=lambda name: name != SKILL_FILE), release.path))
    files = {name: file for name, file in files.items() if name not in odd}
    if SKILL_FILE not in files:
        message, hint = f"'{release.name}' has no {SKILL_FILE}", "Every skill needs one."
        raise SkillOverlayError(error("source.empty", message, release.path, hint=hint))
    main = files.pop(SKILL_FILE)
    original = decode(main.data, release.path)
    agents = [BY_HOST[each] for each in (host, *sharing) if each in BY_HOST]
    # Composing takes out anybody's personal text, and adds Codex's policy file.
    base = Base(original, names=files, read=lambda name: files[name].data)
    composed = compose(base, Layers(needs_policy=any(each.needs_policy for each in agents)))
    warnings = _require_loadable(composed, release, host)
    for name, file in composed.files.items():
        files[name] = replace(files.get(name, File(b"")), data=file.data)
    text = without_stamp_and_pointer(composed.merged.text)
    has_mark = main.data.startswith(codecs.BOM_UTF8)
    drops_mark = has_mark and any(Flaw.BYTE_ORDER_MARK in each.drops for each in agents)
    if text != original or drops_mark or not is_utf8_data(main.data):
        main = replace(main, data=text.encode())
    # It comes last, so that an agent sees a new skill only once it is whole.
    files = {**dict(sorted(files.items())), SKILL_FILE: main}
    version = release.version or version_in(text) or _digest_of_all(files)
    found = (*map(as_left_out, odd.values()), *warnings)
    return replace(release, files=files, version=version).with_diagnostics(found)


def _require_loadable(composed: Composed, release: Release, host: str) -> list[Diagnostic]:
    """Raise if the host would drop or misread the skill. Otherwise return its warnings."""
    found = [*composed.check(release.name, host_named(host)), *composed.merged.diagnostics]
    found = [replace(each, path=release.path) for each in found]
    if errors := [each for each in found if each.is_error]:
        raise SkillOverlayError(*errors)
    # Advice is for the author.
    warnings = [each for each in found if not (release.is_checked or each.is_advice)]
    folder = (release.path or Path()).parent
    return warnings + [
        replace(d, path=folder / d.path) for d in composed.file_diagnostics if d.path
    ]


def _digest_of_all(files: Mapping[str, File]) -> str:
    listing = "".join(f"{file.digest} {name}\n" for name, file in files.items())
    return digest(listing.encode())[:12]


def receipt_for(release: Release) -> Receipt:
    """Return the receipt that lists the release's source, version and file digests."""
    digests = {name: file.digest for name, file in sorted(release.files.items())}
    return Receipt(release.source, release.version or "", digests, variables=release.variables)


FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    """The record in an installed skill's folder of the files that `install` wrote there."""

    source: str
    version: str
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file as upstream has it."""
    unfinished: Mapping[str, list[str]] = field(default_factory=dict)
    """The other digests that each file may have while an install is under way."""
    variables: str = ""
    """The digest of the overlay variables with which the skill was rendered, if any."""

    @property
    def names(self) -> list[str]:
        """The names of all listed files, including those of an unfinished install."""
        return sorted({*self.files, *self.unfinished})

    def covers(self, name: str, data: bytes) -> bool:
        """Return whether we installed this content. Git may have converted its line ends since."""
        known = {self.files.get(name), *self.unfinished.get(name, ())}
        lf = data.replace(b"\r\n", b"\n")
        return any(digest(each) in known for each in (data, lf, lf.replace(b"\n", b"\r\n")))

    def on_the_way_to(self, goal: Receipt) -> Receipt:
        """Return the receipt for the time in which this version is being replaced by `goal`."""
        added = {n: sorted({d, *self.unfinished.get(n, ())}) for n, d in goal.files.items()}
        return replace(self, unfinished={**self.unfinished, **added})

    def encode(self) -> bytes:
        """Return the receipt as the JSON that its file holds."""
        document = {"format": FORMAT, **vars(self)}
        for key in (key for key in ("unfinished", "variables") if not document[key]):
            del document[key]
        return (json.dumps(document, indent=1) + "\n").encode()


def digest_of_variables(variables: Mapping[str, object]) -> str:
    return digest(ascii(sorted(variables.items())).encode())[:16] if variables else ""


def read_receipt(folder: Path) -> Receipt | None:
    """Return the folder's receipt, if it has one, and raise if the receipt is damaged.

    A receipt may have come with a clone, so its paths are trusted no more than an archive's.
    """
    path = folder / INSTALL_RECORD
    if not reader.lexists(path):
        return None
    receipt = parse_stored(read_bytes(path), path, FORMAT, _parse_receipt, key="format")
    if receipt and all(is_plain_path(n) and may_come_from_source(n) for n in receipt.names):
        return receipt
    message = "this list of the skill's installed files is damaged"
    hint = "Restore the file from git, or move the skill's folder away and install again."
    raise SkillOverlayError(error("store.damaged", message, path, hint=hint))


def _parse_receipt(document: Any) -> Receipt:
    return Receipt(
        str(document["source"]),
        str(document["version"]),
        {name: str(value) for name, value in document["files"].items()},
        {name: list(map(str, each)) for name, each in document.get("unfinished", {}).items()},
        str(document.get("variables", "")),
    )


def check_name(name: str, source: Path | None) -> Iterator[Diagnostic]:
    """Yield an error if some system cannot use this name for a skill's folder."""
    if not is_portable(name) or "/" in name or name.startswith(".") or name.endswith((".", " ")):
        hint = "Rename the skill's folder to lower-case letters, digits and hyphens."
        yield error(
            "install.unsafe",
            f"{name!r} is not a valid name for a skill's folder",
            source,
            hint=hint,
        )


def unportable_paths(names: Iterable[str], source: Path | None) -> Iterator[tuple[str, Diagnostic]]:
    """Yield each path that some system cannot hold beside the paths before it, with an error."""
    seen: dict[str, str] = {}
    for name in names:
        if not is_portable(name):
            yield name, unsafe(name, "is not a valid file name on Windows", source)
            continue
        for path in (*(f"{folder}/" for folder in folders_above(name)), name):
            other = seen.setdefault(path_key(path.removesuffix("/")), path)
            if other != path:
                yield name, unsafe(name, f"and {other!r} are the same path on some systems", source)
                break


def unsafe(name: str, reason: str, source: Path | None) -> Diagnostic:
    """Return the error for a path in a source that we refuse to write."""
    hint = "Rename or remove that file in the source, or ask the skill's author to do so."
    return error("install.unsafe", f"{name!r} {reason}", source, hint=hint)
