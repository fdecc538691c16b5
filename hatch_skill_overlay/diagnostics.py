"""Every problem, whoever finds it, is one `Diagnostic`."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]
"""A note says what was left out on purpose. It is no problem, so it fails nothing."""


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

    def place(self, relative_to: Path | None = None) -> str:
        """`path:line`, or as much of it as is known."""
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


def note(
    id: str,  # noqa: A002
    message: str,
    path: Path | None = None,
    hint: str | None = None,
) -> Diagnostic:
    return Diagnostic(id, "note", message, path, None, hint)


def os_error(problem: OSError, action: str, path: Path | None = None) -> Diagnostic:
    """What the system refused, where `action` is a verb such as `read`."""
    if path is None and problem.filename:
        path = Path(problem.filename)
    return error(
        "file.inaccessible",
        f"cannot {action} it: {problem.strerror or problem}",
        path,
        hint="Check the path, its permissions and the free space, then run this again.",
    )


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.is_error for diagnostic in diagnostics)


def without_notes(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(each for each in diagnostics if each.severity != "note")


def unique(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Drop repeats, such as the fault in a partial that every skill includes."""
    return tuple(dict.fromkeys(diagnostics))


def some_of(names: Collection[str], most: int = 12) -> str:
    """The names in order, as in `a, b and 3 more`."""
    rest = len(names) - most
    return ", ".join(sorted(names)[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def closest(word: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    if not known:
        return None
    from difflib import get_close_matches

    matches = get_close_matches(word, known, n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Collection[str]) -> str:
    """The opening sentence of a hint, with its trailing space; empty if nothing is close."""
    match = closest(word, known) or closest(word.lower(), known)
    return f"Did you mean '{match}'? " if match else ""


def short_path(path: Path, relative_to: Path | None) -> str:
    """A path as people write it: from the given folder, or from `~`."""
    if relative_to is None:
        return str(path)
    home = Path(os.path.expanduser("~"))
    # Without its `~/`, a personal path would read like a workspace's.
    if relative_to in path.parents and relative_to != home:
        return path.relative_to(relative_to).as_posix()
    if home in path.parents:
        return f"~/{path.relative_to(home).as_posix()}"
    return str(path)


_LISTED = """
advice.compatibility advice.conflict-in-code advice.cut-description advice.file-name advice.long
  advice.misspelt-key advice.name-mismatch advice.unrendered
catalog.cycle catalog.invalid catalog.missing catalog.no-base catalog.no-file catalog.not-found
  catalog.outside catalog.unknown-key
description.invalid description.missing description.too-long
edit.adopted edit.ambiguous edit.bypassed edit.conflict edit.empty edit.file edit.hidden
  edit.in-overlay edit.large edit.left-behind edit.no-base edit.no-place edit.not-found
  edit.set-aside edit.stale edit.unknown
file.changed file.encoding file.inaccessible file.left-out file.too-large file.unloadable
format.newer
frontmatter.duplicate-key frontmatter.invalid frontmatter.missing frontmatter.not-first
  frontmatter.split-value frontmatter.unclosed
git.failed git.left-out git.login git.missing git.network git.ref git.timeout
graph.no-scopes graph.raw-skill graph.unknown-runner
hatch.editable-exact hatch.foreign-zip hatch.hook-missing hatch.source-outside
host.excluded host.in-place host.keys host.policy host.shared host.unknown
init.by-hand init.changed init.hook-idle init.hook-new init.ignored init.kept init.unreadable
install.damaged install.dropped install.edited install.link install.other-source install.outdated
  install.scope install.source install.taken install.too-large install.unsafe
installed.checkout installed.checkout-written installed.conflict installed.edited installed.hidden
  installed.merged installed.missing installed.not-loaded installed.reload installed.renamed
  installed.set-back installed.stale installed.twice installed.unsettled installed.unverified
layout.raised
link.broken
lock.digest lock.invalid lock.left-out lock.missing lock.outside lock.unknown
match.bad-line match.empty-note match.unknown-skill match.words-only
move.elsewhere move.refused move.unbounded
name.duplicate name.invalid name.missing
note.anonymised note.description note.link note.no-target note.scope note.secret note.set-aside
  note.undecided
output.edited output.folder output.link output.missing output.orphaned output.stale output.tracked
overlay.anchor-ambiguous overlay.anchor-followed overlay.anchor-missing overlay.anchor-unsure
  overlay.argument overlay.at-risk overlay.displaced overlay.frontmatter overlay.git-ignored
  overlay.outdated overlay.outside overlay.own-comment overlay.placeholder
  overlay.directive overlay.file-clash overlay.key overlay.overridden overlay.section-changed
  overlay.anchor-vague overlay.undelivered overlay.widens overlay.widens-grant
  overlay.orphan overlay.pointer-only overlay.unclosed overlay.untrusted overlay.unused
placeholder.duplicate placeholder.frontmatter placeholder.leftover
preview.collision preview.extra preview.port
publish.left-out publish.needed publish.personal
runx.overlay.digest.stale runx.overlay.scope.empty runx.overlay.skill.missing
  runx.overlay.tools.unbounded
secret.found
settings.invalid settings.unknown-key
package.missing
update.held update.no-previous update.pinned update.widens
skill.ambiguous skill.conflict skill.exists skill.unknown
source.empty source.excludable source.left-out source.link source.nested source.unreadable
store.damaged store.gap store.link
suggest.inherit suggest.other-host suggest.partial suggest.unreadable
template.failed template.foreign template.include template.limit template.object template.syntax
  template.undefined
text.command text.invisible text.missing-file text.past-cut
upload.rejected
wrap.input wrap.installed wrap.intent wrap.lapsed wrap.limits-dropped wrap.narrowed wrap.outdated
  wrap.unbounded wrap.ungranted wrap.unpinned wrap.unverified wrap.widened
workspace.trusted
yaml.invalid yaml.too-large
"""

DIAGNOSTIC_IDS = frozenset(_LISTED.split())
