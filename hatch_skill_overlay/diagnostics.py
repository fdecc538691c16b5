"""Problems as values. Every check returns `Diagnostic`s, and only the adapters print them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]
"""A note says what was left out on purpose. It is no problem, so it fails nothing."""
_CONTENT_ERRORS = (
    *("description.", "frontmatter.", "name.invalid", "name.missing", "placeholder.", "runx."),
    *("overlay.anchor-vague", "secret.found", "skill.conflict", "wrap.unbounded", "yaml.invalid"),
)
"""The starts of the ids of the errors that are about a skill's content, and not about a run."""
_MOST_REPEATS = 3
_ANCHOR_STATUS = {
    "overlay.anchor-followed": "FOLLOWED",
    "overlay.anchor-unsure": "UNSURE",
    "overlay.anchor-vague": "UNSURE",
    "overlay.anchor-ambiguous": "UNSURE",
    "overlay.anchor-missing": "LOST",
    "overlay.section-changed": "CHANGED",
}


@dataclass(frozen=True)
class Diagnostic:
    """A problem, the place where it lies, and how to mend it."""

    id: str
    severity: Severity
    message: str
    path: Path | None = None
    line: int | None = None
    hint: str | None = None

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def is_advice(self) -> bool:
        """Whether this is only advice on style for a skill's author."""
        return self.id.startswith("advice.")

    @property
    def is_for_author(self) -> bool:
        """Whether only the skill's author needs this, and not somebody who installs the skill."""
        return self.is_advice or self.id in ("file.unloadable", "source.excludable")

    @property
    def is_about_form(self) -> bool:
        """Whether this is about a skill's links or frontmatter, and not about what it may do."""
        return self.id.startswith(("link.", "name.", "description.", "frontmatter."))

    @property
    def is_yaml_fault(self) -> bool:
        """Whether YAML misreads a value of the frontmatter, which quotes may mend."""
        return self.id in ("frontmatter.invalid", "description.invalid")

    @property
    def is_about_this_machine(self) -> bool:
        """Whether this tells of an unexplained change that only this machine has seen."""
        return self.id == "installed.unsettled"

    @property
    def anchor_status(self) -> str | None:
        """The word that `update` shows for the anchor that this is about, if there is one."""
        return _ANCHOR_STATUS.get(self.id)

    @property
    def can_be_ignored(self) -> bool:
        """Whether the `ignore` setting may silence this. It never hides that a run has failed."""
        return not self.is_error or self.id.startswith(_CONTENT_ERRORS)

    def place(self, relative_to: Path | None = None) -> str:
        """Return `path:line`, or as much of that as is known."""
        if self.path is None:
            return ""
        path = short_path(self.path, relative_to)
        return f"{path}:{self.line}" if self.line else path

    def format(self, relative_to: Path | None = None) -> str:
        place = self.place(relative_to)
        text = f"{place}{': ' if place else ''}{self.severity}: {self.message} [{self.id}]"
        return f"{text}\n  {self.hint}" if self.hint else text

    def __str__(self) -> str:
        return self.format()


class SkillOverlayError(Exception):
    """A run cannot go on. `diagnostics` holds every reason that was found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class MissingSkillsError(SkillOverlayError):
    """A source has no skills, or lacks a skill that was asked for."""


def error(
    id: str,  # noqa: A002
    message: str,
    path: Path | None = None,
    line: int | None = None,
    hint: str | None = None,
) -> Diagnostic:
    return Diagnostic(id, "error", message, path, line, hint)


def warning(
    id: str,  # noqa: A002
    message: str,
    path: Path | None = None,
    line: int | None = None,
    hint: str | None = None,
) -> Diagnostic:
    return Diagnostic(id, "warning", message, path, line, hint)


def note(id_: str, message: str, path: Path | None = None, hint: str | None = None) -> Diagnostic:
    return Diagnostic(id_, "note", message, path, None, hint)


def os_error(problem: OSError, action: str, path: Path | None = None) -> Diagnostic:
    """Return the error for what the system refused, where `action` is a verb such as `read`."""
    if path is None and problem.filename:
        path = Path(problem.filename)
    hint = "Check the path, its permissions and the disk space, then try again."
    if may_be_held_open(problem):
        hint = "Close the program that has it open, or check its permissions. Then try again."
    message = f"cannot {action} this path: {problem.strerror or problem}"
    return error("file.inaccessible", message, path, hint=hint)


def may_be_held_open(problem: OSError) -> bool:
    """Return whether this is how Windows refuses a file that another program has open."""
    return os.name == "nt" and isinstance(problem, PermissionError)


def diagnostics_of(problem: SkillOverlayError | OSError, action: str) -> tuple[Diagnostic, ...]:
    """Return the reasons for either kind of failure. `action` is a verb, as for `os_error`."""
    return (os_error(problem, action),) if isinstance(problem, OSError) else problem.diagnostics


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.is_error for diagnostic in diagnostics)


def without_notes(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(each for each in diagnostics if each.severity != "note")


def unique(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Drop repeats, such as the fault in a partial that every skill includes."""
    return tuple(dict.fromkeys(diagnostics))


def grouped(diagnostics: Iterable[Diagnostic], how_to_list: str) -> Iterator[Diagnostic]:
    """Yield the diagnostics, but of many like warnings only the first, with a count of the rest.

    Warnings are alike if they have the same id and hint, and notes if they differ only in their
    place. So a warning whose hint names the command for one decision is never left out. Neither is
    an error, or an overlay's anchor.
    """

    def kind_of(each: Diagnostic) -> tuple[object, ...]:
        return each.severity, each.id, each.hint, each.severity == "note" and each.message

    found = list(diagnostics)
    numbers = Counter(kind_of(each) for each in found if not (each.is_error or each.anchor_status))
    large = {kind for kind, number in numbers.items() if number > _MOST_REPEATS}
    for each in found:
        if kind_of(each) not in large:
            yield each
        elif number := numbers.pop(kind_of(each), 0):
            more = f"There are {number - 1:,} more {each.severity}s like this. "
            more += f"{how_to_list} to see them."
            yield replace(each, hint=f"{each.hint}\n  {more}" if each.hint else more)


def some_of(names: Collection[str], most: int = 12) -> str:
    """Return the sorted names as a phrase, such as `a, b and 3 more`."""
    rest = len(names) - most
    return ", ".join(sorted(names)[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def closest(word: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    """Return the known word that is most like `word`, if any is close."""
    if not known:
        return None
    from difflib import get_close_matches

    matches = get_close_matches(word, known, n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Collection[str]) -> str:
    """Return the first sentence of a hint with its trailing space, or "" if nothing is close."""
    match = closest(word, known) or closest(word.lower(), known)
    return f"Did you mean '{match}'? " if match else ""


def short_path(path: Path, relative_to: Path | None) -> str:
    """Return a path as people write it: from the given folder, or from `~`."""
    if relative_to is None:
        return str(path)
    home = Path(os.path.expanduser("~"))
    # Without its `~/`, a personal path would read like a workspace's.
    if relative_to in path.parents and relative_to != home:
        return path.relative_to(relative_to).as_posix()
    if home in path.parents:
        return f"~/{path.relative_to(home).as_posix()}"
    return str(path)


_ALL_IDS = """
advice.compatibility advice.conflict-in-code advice.cut-description advice.file-name advice.long
  advice.misspelt-key advice.name-mismatch advice.unrendered
catalog.flawed catalog.invalid catalog.missing
command.failed command.not-allowed
description.invalid description.missing description.too-long
edit.adopted edit.bypassed edit.conflict edit.hidden edit.left-behind edit.not-found edit.refused
  edit.set-aside edit.stale
file.changed file.encoding file.inaccessible file.left-out file.too-large file.unloadable
format.newer
frontmatter.duplicate-key frontmatter.invalid frontmatter.missing frontmatter.not-first
  frontmatter.split-value frontmatter.unclosed
git.failed git.left-out
graph.no-scopes graph.raw-skill graph.unknown-runner
hatch.editable-exact hatch.hook-missing
host.excluded host.in-place host.keys host.policy host.shared host.unknown host.variable
init.by-hand init.hook-idle init.ignored
install.dropped install.edited install.other-source install.outdated install.scope install.sibling
  install.source install.taken install.unsafe
installed.checkout installed.checkout-written installed.edited installed.hidden installed.merged
  installed.missing installed.not-loaded installed.reload installed.renamed installed.set-back
  installed.stale installed.twice installed.unsettled installed.unverified
kit.missing
layout.raised
link.broken
lock.digest lock.invalid lock.left-out lock.outside
match.input match.no-fts5 match.words-only
move.left-behind move.refused
name.duplicate name.invalid name.missing
note.anonymised note.refused note.set-aside note.undecided
output.edited output.folder output.stale output.tracked
overlay.anchor-ambiguous overlay.anchor-followed overlay.anchor-missing overlay.anchor-unsure
  overlay.anchor-vague overlay.argument overlay.at-risk overlay.directive overlay.displaced
  overlay.file-clash overlay.frontmatter overlay.git-ignored overlay.key overlay.orphan
  overlay.outdated overlay.overridden overlay.own-comment overlay.placeholder overlay.pointer-only
  overlay.section-changed overlay.unclosed overlay.undelivered overlay.untrusted overlay.unused
  overlay.widens
placeholder.duplicate placeholder.frontmatter placeholder.leftover
preview.failed
publish.left-out publish.needed publish.personal
runx.overlay.digest.stale runx.overlay.scope.empty runx.overlay.skill.missing
  runx.overlay.tools.unbounded
secret.found
settings.invalid
skill.conflict skill.exists skill.unknown
source.empty source.excludable source.left-out source.link source.nested source.unreadable
store.damaged store.gap
suggest.inherit suggest.partial
template.failed template.foreign template.included-code template.limit template.syntax
  template.undefined
text.command text.invisible text.missing-file text.past-cut text.unlisted
update.available update.held update.no-previous update.widens
upload.fitted upload.rejected upload.unguarded
workspace.trusted
wrap.input wrap.intent wrap.lapsed wrap.limits-dropped wrap.narrowed wrap.outdated wrap.unbounded
  wrap.ungranted wrap.unpinned wrap.unverified wrap.widened
yaml.invalid
"""
DIAGNOSTIC_IDS = frozenset(_ALL_IDS.split())
"""The ids that the `ignore` setting accepts. A test holds this list to the code and the manual."""
