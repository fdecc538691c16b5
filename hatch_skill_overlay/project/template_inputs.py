"""Answer a running template's requests for partials, files, commands and the project's metadata.

The worker process reads nothing itself, so every rule on what a template may see is here.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath

from hatch_skill_overlay.context.skill_files import is_litter_or_private
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import note_read
from hatch_skill_overlay.disk.git import is_ignored
from hatch_skill_overlay.disk.paths import lies_in, name_from_root, stays_inside
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.comments import has_personal_mark
from hatch_skill_overlay.document.names import (
    OUTPUT_MANIFEST,
    SKILL_FILE,
    SKILL_TEMPLATE,
    is_overlay_name,
)
from hatch_skill_overlay.document.text import read_text, split_lines, to_lf
from hatch_skill_overlay.project.contents import without_personal_blocks
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.template_text import (
    JINJA_OPENER,
    NotAllowedError,
    Request,
    TemplateText,
    mask_literal_braces,
    template_failure,
)

_REGION_MARK = re.compile(r"-+8<-+[ \t]+\[[ \t]*(start|end)[ \t]*:[ \t]*([\w-]+)[ \t]*\]")
_PARTIAL_SUFFIXES = ("", ".md", ".txt", ".tmpl", ".jinja", ".jinja2", ".j2")


class TemplateInputs:
    """Gives one template what it asks for, and keeps a list of the files that it got."""

    def __init__(
        self, project: Project, template: Path, skill_folder: Path, texts: dict[Path, str]
    ) -> None:
        self.partials: list[Path] = []
        self.quoted: list[Path] = []
        """The files that `read_file` gave."""
        self.warnings: list[Diagnostic] = []
        self.has_asked = False
        """Whether the template has asked for anything but a partial."""
        self.lacks_permission = False
        """Whether the template needs the project's code to run, and that is not allowed."""
        self._project, self._template, self._texts = project, template, texts
        kits = (kit.folder / "templates" for kit in reversed(project.kits))
        self._folders = tuple(dict.fromkeys([skill_folder, *project.search_folders, *kits]))

    def answer(self, request: Request) -> object:
        """Return the value that the template asks for, or the error that says why there is none."""
        try:
            if request.kind == "partial":
                return self._partial(request.name)
            if request.kind == "why missing":
                return template_failure(*self._explain_missing(request.name))
            self.has_asked = True
            if request.kind == "file":
                return self._quote(request.name, request.region)
            # Few templates need this module, which is slow to import.
            from hatch_skill_overlay.project.commands import command_output, metadata_field

            value_of = metadata_field if request.kind == "project" else command_output
            return value_of(self._project, request.name)
        except SkillOverlayError as problem:
            self.lacks_permission |= isinstance(problem, NotAllowedError)
            return problem

    def _explain_missing(self, name: str) -> tuple[str, str]:
        """Return the message and the hint for a partial that the template did not get."""
        if (path := self._find(name)) and (reason := self._why_not_includable(path)):
            return (
                f"'{name}' cannot be included: {reason}",
                "Copy the text into a file in the project, and include that file.",
            )
        places = ", ".join(f"{self._project.label_of(each)}/" for each in self._folders)
        if not _is_plain_relative(name):
            hint = f"Name a file below one of these, without '..' or hidden folders: {places}"
            return f"'{name}' cannot be included from there", hint
        hint = f"{_did_you_mean_file(name, self._folders)}The tool searched these folders: {places}"
        return f"there is no file '{name}' to include", hint

    def _partial(self, name: str) -> TemplateText | None:
        path = self._find(name)
        if path is None or self._why_not_includable(path):
            return None
        self.partials.append(path)
        self._project.regions_read.setdefault(path, set()).add(None)
        # This skill depends on the file even if another skill has had it read already.
        note_read(path)
        if path not in self._texts:
            self._texts[path] = without_personal_blocks(to_lf(read_text(path)), path.name)
        if path.suffix.lower() not in (*_PARTIAL_SUFFIXES, Path(self._template.stem).suffix):
            self.warnings += self._rendered_code_warnings(path)
        return TemplateText(path, self._texts[path])

    def _rendered_code_warnings(self, path: Path) -> Iterator[Diagnostic]:
        """Warn if a file of another language, which may be meant as an example, has tags."""
        text = mask_literal_braces(self._texts[path])[0]
        if tag := JINJA_OPENER.search(text):
            message = "'include' treats this file as a template, and replaces its braces"
            call = f'read_file("{self._project.label_of(path)}")'
            hint = (
                f"To insert it unchanged, use {call}. If it is a template, add .tmpl to its name."
            )
            line = text.count("\n", 0, tag.start()) + 1
            yield warning("template.included-code", message, path, line, hint)

    def _find(self, name: str) -> Path | None:
        paths = (folder.joinpath(*PureWindowsPath(name).parts) for folder in self._folders)
        return next(filter(reader.is_file, paths), None) if _is_plain_relative(name) else None

    def _why_not_includable(self, path: Path) -> str | None:
        if is_overlay_name(path.name) or is_overlay_name(real_path(path).name):
            return "an overlay is never run as a template"
        if path.name == SKILL_FILE and reader.exists(path.with_name(SKILL_TEMPLATE)):
            return "it is the output of the template beside it"
        kit = self._project.packaged_kit_of(path)
        is_in_kit = kit and lies_in(real_path(path), real_path(kit.folder))
        if not (is_in_kit if kit else self._project.contains(path)):
            return "it is a link to a file outside the project, or in its .git"
        return None

    def _quote(self, name: str, region: str | None) -> str:
        """Return a file of the project, or one region of it, as it is written."""
        root = self._project.root
        path = root.joinpath(*PureWindowsPath(name).parts)
        if reason := self._why_not_quotable(name, path):
            hint = "Name a shared file of the project, with its path from the project's root."
            raise template_failure(f"'{name}' cannot be read: {reason}", hint)
        if not reader.is_file(path):
            hint = f"{_did_you_mean_file(name, [root])}The path is relative to the project's root."
            raise template_failure(f"there is no file '{name}' to read", hint)
        text = read_text(path)
        # In Python our comments can only be part of a string.
        is_personal = has_personal_mark(text) and path.suffix != ".py"
        if is_personal or without_personal_blocks(text, name) != text:
            hint = "Read the file that it was built from."
            raise template_failure(f"'{name}' cannot be read: it holds personal text", hint)
        self.quoted.append(path)
        self._project.regions_read.setdefault(path, set()).add(region)
        return text if region is None else _region_of(text, region, name)

    def _why_not_quotable(self, name: str, path: Path) -> str | None:
        project = self._project
        is_relative = not PureWindowsPath(name).anchor and "\0" not in name
        if not (is_relative and lies_in(real_path(path), real_path(project.root))):
            return "it lies outside the project"
        if reader.is_dir(path):
            return "it is a folder"
        if not stays_inside(name):
            return "the path has '..' in it"
        for each in (path, project.selection.resolved_path(path)):
            if not _is_plain_relative(name_from_root(each, project.root)):
                return "it is hidden"
            if is_litter_or_private(each, project.root):
                return "it is personal"
            above = (folder for folder in each.parents if folder.is_relative_to(project.root))
            if any(reader.exists(folder / OUTPUT_MANIFEST) for folder in above):
                return "it is the output of a build"
        # Git's rules were applied when the sdist was made, and it has lost which files git tracks.
        is_unshared = not project.from_sdist and is_ignored(path, project.root)
        return "git ignores it" if is_unshared else None


def only_regions(path: Path, regions: Collection[str]) -> bytes:
    """Return a file from which `read_file` gets these regions, and which has no other text."""
    text = read_text(path)
    return "".join(
        f"--8<-- [start:{each}]\n{_region_of(text, each, path.name)}--8<-- [end:{each}]\n"
        for each in sorted(regions)
    ).encode()


def _region_of(text: str, region: str, name: str) -> str:
    """Return the lines between a region's two marks, without the marks of other regions."""
    marked = [(line, _REGION_MARK.search(line)) for line in split_lines(text)]
    marks = [mark and mark.groups() for _, mark in marked]
    if ("start", region) not in marks:
        known = {mark[1] for mark in marks if mark and mark[0] == "start"}
        hint = f"Put '--8<-- [start:{region}]' and '--8<-- [end:{region}]' in comments around it."
        if known:
            hint = f"{did_you_mean(region, known)}Its regions are: {some_of(known)}"
        raise template_failure(f"'{name}' has no region '{region}'", hint)
    start = marks.index(("start", region))
    if ("end", region) not in marks[start:] or marks.count(("start", region)) > 1:
        hint = f"Give it one '--8<-- [start:{region}]', and after that an '--8<-- [end:{region}]'."
        raise template_failure(
            f"the region at {name}:{start + 1} has no end, or starts twice", hint
        )
    end = marks.index(("end", region), start)
    return "".join(line for line, mark in marked[start:end] if not mark)


def _is_plain_relative(name: str) -> bool:
    """Return whether the path has no `..` and no hidden part, and starts at no root."""
    is_hidden = any(part.startswith(".") for part in PureWindowsPath(name).parts)
    return stays_inside(name) and not is_hidden


def _did_you_mean_file(name: str, tops: Collection[Path]) -> str:
    """Suggest a file that lies beside the missing one, below any of these folders."""
    inner = PureWindowsPath(name).parent.as_posix()
    names = {name_from_root(path, top) for top in tops for path in reader.glob(top / inner, "*")}
    return did_you_mean(name, names)
