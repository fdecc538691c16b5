"""Decide what becomes of a note, and record it: as an amendment, as a new skill, or set aside."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    unique,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.document.frontmatter import frontmatter_text, quote
from hatch_skill_overlay.document.markdown import closing_text
from hatch_skill_overlay.document.names import (
    MAX_NAME,
    SKILL_FILE,
    require_valid_name,
    valid_name_from,
)
from hatch_skill_overlay.document.secrets import REDACTED, redact
from hatch_skill_overlay.document.text import digest, split_lines
from hatch_skill_overlay.document.validate import MAX_DESCRIPTION, check_leftovers
from hatch_skill_overlay.document.yaml_editor import inline_yaml
from hatch_skill_overlay.installed.commit import writing
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import SAVED
from hatch_skill_overlay.lessons import amend
from hatch_skill_overlay.lessons.anonymise import anonymise
from hatch_skill_overlay.lessons.library import LibrarySkill, load_library
from hatch_skill_overlay.lessons.matching import Match, Matcher, Verdict
from hatch_skill_overlay.lessons.sentences import keywords, read_note
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.project import is_shared_from_home

_CATEGORIES = {
    "testing": "test pytest jest mock fixture flaky coverage assert playwright snapshot e2e",
    "version-control": "git commit branch merge rebase worktree stash submodule checkout lfs",
    "database": "sql postgres postgresql mysql sqlite database migration query index redis table",
    "security": "secret token password auth oauth jwt credential tls certificate csrf xss cors",
    "infrastructure": "docker dockerfile container kubernetes kubectl pod helm terraform aws s3 "
    "nginx dns deploy ci pipeline cron systemd server lambda ssh jenkins",
    "frontend": "css html react browser aria button dom svg component safari font layout",
    "mobile": "android ios apple xcode swift kotlin gradle flutter",
    "machine-learning": "pytorch tensorflow training gpu cuda embedding llm prompt",
    "packaging": "pip npm uv wheel pypi package dependency lockfile setuptools cargo makefile",
    "data": "pandas dataframe csv numpy dataset excel parquet spark notebook json yaml timezone",
    "api": "api http endpoint request webhook graphql grpc rest retry header",
    "performance": "slow latency memory cache profile performance cpu",
    "debugging": "debug bug crash traceback log logging error exception",
    "shell": "bash shell zsh script sed awk grep xargs rsync terminal",
    "documentation": "docs documentation readme changelog docstring markdown",
}


@dataclass(frozen=True)
class NoteRequest:
    """What the options of `note` ask for."""

    places: Places
    layer: Layer
    library: Path | None
    workspace: Path | None
    choice: str | None
    """`amendment` or `new`, if the user has decided."""
    exports: bool
    name: str | None
    description: str | None
    is_verbatim: bool

    def fit_to_share(self, text: str) -> tuple[str, list[Diagnostic]]:
        """Return the text as it may be written, and a note if that differs. Raise for a secret."""
        if not self.exports and self.layer is not Layer.WORKSPACE:
            return text, []
        destination = "an export" if self.exports else "a file in the workspace"
        amend.refuse_secrets(text, destination)
        shared, placeholders = anonymise(text, self.places.home.path)
        if self.is_verbatim or shared == text:
            return text, []
        message = (
            f"others can read {destination}, so private details in your note became "
            f"{' '.join(placeholders)}"
        )
        hint = "To keep the note as you typed it, add --verbatim."
        return shared, [note("note.anonymised", message, hint=hint)]


@dataclass(frozen=True)
class Lesson:
    """A note that has been compared with the skills."""

    request: NoteRequest
    typed: str
    """The note before it was anonymised."""
    matcher: Matcher
    match: Match
    target: LibrarySkill | None
    """The skill that the user named, or else the skill that the verdict points to."""
    diagnostics: tuple[Diagnostic, ...]

    @cached_property
    def addition(self) -> str:
        """What an amendment would add: the note as typed, less what it copies from the target."""
        text, skill = self.match.note, self.target.body if self.target else ""
        if amend.has_sentence(skill, text):
            return ""
        # With `--as amendment`, a copy whose case or punctuation differs is added all the same.
        insists = self.request.choice == "amendment"
        kept = [
            each.text
            for each in self.match.sentences
            if (insists or not each.is_copy) and not amend.has_sentence(skill, each.text)
        ]
        # Several lines stay whole, as those of a list, a paste or a program explain each other.
        is_whole = len(kept) == len(self.match.sentences) or (kept and "\n" in text)
        return text if is_whole else " ".join(kept)

    @property
    def name(self) -> str:
        """The name of a new skill."""
        return self.request.name or suggest_name(self.match.note, self.matcher.library.names)

    @property
    def description(self) -> str:
        """The description of a new skill, which by default is the note's own opening."""
        if self.request.description is not None:
            return self.request.fit_to_share(self.request.description.strip())[0]
        # Uploads refuse angle brackets, and braces would pass for a variable.
        opening = re.sub(r"[<>{}]", "", _prose(redact(self.match.note)))
        return textwrap.shorten(opening, 300, placeholder=" ...") or self.name

    @property
    def folder(self) -> Path:
        """The folder that a new skill goes into."""
        request, places = self.request, self.request.places
        agent = BY_HOST.get(places.project.settings.host, BY_HOST[CLAUDE])
        if request.library:
            return request.library
        if request.layer is Layer.PERSONAL:
            return places.home.path_for(agent.host, agent.personal_install_folder)
        return amend.workspace_root(places) / (agent.project_install_folder or PROJECT_FOLDERS[0])

    def recommendation(self) -> Verdict:
        """Return what `--yes` takes the note for. Raise if a wanted amendment has no target."""
        if self.target:
            is_known = self.match.verdict == "duplicate" or not self.addition
            return "duplicate" if is_known else "amendment"
        if self.request.exports or self.request.choice == "amendment":
            names = ", ".join(each.skill.name for each in self.match.candidates)
            hint = "Name the skill with --skill NAME." + (
                names and f" The closest skills are {names}."
            )
            message = "the note was not added, because none of your skills covers its subject"
            raise SkillOverlayError(error("note.refused", message, hint=hint))
        return "new"

    def for_skill(self, skill: LibrarySkill) -> Lesson:
        """Return the lesson as an amendment to the skill that the user has picked."""
        request = replace(self.request, choice="amendment")
        match = self.matcher.match(self.match.note, skill)
        return replace(self, request=request, match=match, target=skill)

    def named(self, name: str | None, description: str | None) -> Lesson:
        """Return the lesson with its new skill's name and description. Raise if either is bad."""
        if name is not None:
            require_valid_name(name)
            if _is_taken(self.folder / name) or name in self.matcher.library.names:
                message = f"'{name}' exists already"
                hint = "Choose another name, or add to that skill with --as amendment."
                raise SkillOverlayError(error("skill.exists", message, hint=hint))
        if description is not None and not 0 < len(description.strip()) <= MAX_DESCRIPTION:
            message = f"the description has {len(description.strip()):,} characters"
            hint = f"Describe what the skill is for, in 1 to {MAX_DESCRIPTION:,} characters."
            raise SkillOverlayError(error("note.refused", message, hint=hint))
        return replace(self, request=replace(self.request, name=name, description=description))

    def plan_amendment(self) -> Change:
        """Return the change to the target's overlay, or to its export."""
        request = self.request
        assert self.target is not None
        if request.exports:
            return amend.plan_export(self.target, self.addition, request.places)
        return amend.plan_amendment(self.target, self.addition, request.layer, request.places)


def compare_note(text: str, request: NoteRequest, skill_name: str | None) -> Lesson:
    """Compare the note with all skills, or only with the named skill."""
    shared, notes = request.fit_to_share(text)
    notes = notes or request.fit_to_share(request.description or "")[1]
    library = load_library(request.places, request.library)
    if request.exports:
        # What your own overlay says is still news to the skill's author.
        library = library.without_overlays()
    named, matcher = library.find(skill_name) if skill_name else None, Matcher(library)
    match = matcher.match(shared, named)
    diagnostics = (*matcher.diagnostics, *notes)
    return Lesson(request, text, matcher, match, named or match.target, diagnostics)


def record_lesson(lesson: Lesson, action: str) -> tuple[Change, tuple[Diagnostic, ...]]:
    """Write the lesson as a `new` skill, an `amendment` or an `export`."""
    request, places = lesson.request, lesson.request.places
    found: list[Diagnostic] = []
    if action == "export":
        with writing(places):
            change = lesson.plan_amendment()
            commit(Plan.of([change]))
    elif action == "amendment" and lesson.target:
        change, found = amend.amend(lesson.target, lesson.addition, request.layer, places)
    else:
        change = _create_skill(lesson.named(request.name, request.description))
        is_personal = request.layer is Layer.PERSONAL and not request.library
        if is_personal and is_shared_from_home(change.path, places.home):
            message = (
                "this personal skill is in a git repository, so you might commit it by mistake"
            )
            hint = "If other people read that repository, add the skill's folder to .gitignore."
            found = [warning("output.tracked", message, change.path, hint=hint)]
    return change, places.without_ignored(unique(found))


def set_aside(lesson: Lesson) -> Diagnostic:
    """Keep a seeming duplicate in the personal store, and say how to add it all the same."""
    data, request, places = f"{lesson.typed}\n".encode(), lesson.request, lesson.request.places
    path = places.home.store / SAVED / "notes" / f"{digest(data)[:12]}.md"
    with writing(places):
        commit(Plan.of([Change.to(path, data)]))
    skill = lesson.match.candidates[0].skill.name
    command = ["skill-overlay", "note", "--file", str(path), "--skill", skill, "--as", "amendment"]
    command += ["--scope", "workspace"] * (request.layer is Layer.WORKSPACE)
    command += ["--export"] * request.exports + ["--verbatim"] * request.is_verbatim
    command += ["--library", str(request.library)] * bool(request.library)
    command += ["--workspace", str(request.workspace)] * bool(request.workspace)
    message = f"the skill '{skill}' seems to say this already, so your note was only saved here"
    hint = f"To add the note to the skill anyway, run: {shlex.join(command)}"
    return note("note.set-aside", message, path, hint=hint)


def suggest_name(text: str, taken: Collection[str]) -> str:
    """Return a free skill name: the note's first proper name, then its first keywords."""
    text = _prose(re.sub(r"<\w+>", " ", redact(text).replace(REDACTED, " ")))
    words = [word for word in text.split() if any(key[0].isalpha() for key in keywords(word))]
    words = [valid_name_from(re.sub(r"['\u2019]", "", word)) for word in words[:5]]
    proper = [name.lower() for name in re.findall(r"(?<=[a-z] )[A-Z][a-z]+\b", text)[:1]]
    if set(proper).isdisjoint(words):
        words = proper + words
    name = valid_name_from(" ".join(dict.fromkeys(words)) or "lesson")
    return next(each for each in _numbered(name) if each not in taken)


def category_of(text: str) -> str:
    """Return the category whose words the text uses most. In a tie, the first one named wins."""
    words = re.findall(r"\w+", text.lower())
    named = [
        category
        for word in words
        for category, own in _CATEGORIES.items()
        if {word, re.sub(r"(?:s|ed|ing)$", "", word)} & set(own.split())
    ]
    return max(named, key=named.count, default="general")


def _prose(text: str) -> str:
    """Return the note's prose on one line, or its code if it has no prose."""
    sentences = read_note(text)
    prose = " ".join(each.text for each in sentences if not each.is_code)
    return prose or " ".join(each.text for each in sentences).strip("`~ ")


def _numbered(name: str) -> Iterator[str]:
    """Yield the name, then `name-2`, `name-3` and so on."""
    yield name
    for number in count(2):
        yield f"{name[: MAX_NAME - len(str(number)) - 1].rstrip('-')}-{number}"


def _create_skill(lesson: Lesson) -> Change:
    """Write the skill under the first free name, unless another run has just written it."""
    body, description, places = lesson.match.note, lesson.description, lesson.request.places
    if frontmatter_text(body, "name") or frontmatter_text(body, "description"):
        message = "the note starts with frontmatter, so it looks like a whole skill"
        hint = "Remove the frontmatter, or use 'skill-overlay install' to add a whole skill."
        raise SkillOverlayError(error("note.refused", message, hint=hint))
    if lesson.request.library:
        amend.refuse_secrets(f"{body}\n{description}", "a library")
    known = set(lesson.matcher.library.names)
    with writing(places):
        taken = known.union(*({skill.name, skill.own_name} for skill in find_installed(places)))
        for name in _numbered(lesson.name):
            path = lesson.folder / name / SKILL_FILE
            content = _skill_text(name, description, body).encode()
            if name not in known and reader.bytes_or_empty(path) == content:
                return Change(path, content, content)
            if name not in taken and not _is_taken(path.parent):
                break
        change = Change(path, None, content)
        commit(Plan.of([change]))
    return change


def _skill_text(name: str, description: str, text: str) -> str:
    """Return a new `SKILL.md`. The text is fenced only if it would break the skill."""
    is_harmful = any(each.is_error for each in check_leftovers(split_lines(f"\n{text}\n")))
    body = amend.fenced(text) if is_harmful else f"{text}\n"
    title = "" if body.startswith("# ") else f"# {name.replace('-', ' ').capitalize()}\n\n"
    return (
        "---\n"
        f"name: {inline_yaml(name)}\n"
        f"description: {quote(description)}\n"
        "agent_created: true\n"
        "metadata:\n"
        "  version: 1.0.0\n"
        f"  category: {category_of(text)}\n"
        f"---\n\n{title}{body}{closing_text(body)}"
    )


def _is_taken(folder: Path) -> bool:
    """Return whether anything is at this path but the temporary files of a killed run."""
    if not reader.is_dir(folder) or reader.is_link(folder):
        return reader.lexists(folder)
    return any(not name.endswith(TEMPORARY_SUFFIX) for name in reader.names_in(folder))
