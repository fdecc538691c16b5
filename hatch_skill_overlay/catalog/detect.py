"""What a workspace is made of, and why it meets a condition."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hatch_skill_overlay.catalog.catalog import Condition
from hatch_skill_overlay.catalog.dependencies import normalise, reader_for
from hatch_skill_overlay.catalog.tree import WorkspaceFiles
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.text import read_text, to_lf

MOST_MANIFESTS = 1_000

_LANGUAGE_FILES = {
    "python": ("setup.py",),
    "typescript": ("tsconfig.json",),
    "java": ("pom.xml", "build.gradle", "build.gradle.kts"),
    "ruby": ("Gemfile",),
    "php": ("composer.json",),
    "csharp": ("*.csproj", "*.sln"),
}
_FRAMEWORK_FILES = {"django": "manage.py", "nextjs": "next.config.*", "nuxt": "nuxt.config.*"}
_FRAMEWORK_PACKAGES = {
    "actix": "actix-web",
    "angular": "@angular/core",
    "chi": "github.com/go-chi/chi",
    "cobra": "github.com/spf13/cobra",
    "echo": "github.com/labstack/echo",
    "fiber": "github.com/gofiber/fiber",
    "gin": "github.com/gin-gonic/gin",
    "nestjs": "@nestjs/core",
    "nextjs": "next",
    "playwright": "@playwright/test",
    "pytorch": "torch",
    "remix": "@remix-run/react",
    "sveltekit": "@sveltejs/kit",
}
"""Any other framework is the package of its own name."""
_SPELLINGS = {
    **dict.fromkeys(("js", "node", "nodejs"), "javascript"),
    "ts": "typescript",
    "golang": "go",
    "c#": "csharp",
    "next": "nextjs",
    "nest": "nestjs",
    **{f"{name}js": name for name in ("react", "vue", "nuxt", "express")},
}


@dataclass(frozen=True)
class WorkspaceTraits:
    tree: WorkspaceFiles
    languages: Mapping[str, str]
    dependencies: Mapping[str, str]
    """Like `languages`, each with the first file that shows it."""
    diagnostics: tuple[Diagnostic, ...]

    def reasons_for(self, condition: Condition) -> Iterator[str]:
        """Each reason why the workspace meets the condition; none if it does not."""
        if condition.always:
            yield "suits every project"
        for pattern in condition.files:
            if path := self.tree.find(pattern):
                yield f"file {path}"
        for what, names, source_of in (
            ("dependency", condition.dependencies, self._dependency),
            ("language", condition.languages, self._language),
            ("framework", condition.frameworks, self._framework),
        ):
            yield from (f"{what} {name} ({path})" for name in names if (path := source_of(name)))

    def _dependency(self, name: str) -> str | None:
        return self.dependencies.get(normalise(name))

    def _language(self, name: str) -> str | None:
        name = _usual_spelling(name)
        found = self._dependency(name) if name == "typescript" else self.languages.get(name)
        return found or next(filter(None, map(self.tree.find, _LANGUAGE_FILES.get(name, ()))), None)

    def _framework(self, name: str) -> str | None:
        usual = _usual_spelling(name)
        packages = (name, usual, _FRAMEWORK_PACKAGES.get(usual, usual))
        found = next(filter(None, map(self._dependency, packages)), None)
        return found or self.tree.find(_FRAMEWORK_FILES.get(usual, ""))


def detect(workspace: Path, catalog_root: Path) -> WorkspaceTraits:
    """The workspace's files, languages and dependencies.

    A catalog that lies in the workspace is left out: its skills' scripts are not the project.
    """
    top, inner = real_path(workspace), real_path(catalog_root)
    tree = WorkspaceFiles(
        workspace, inner.relative_to(top).as_posix() if top in inner.parents else None
    )
    languages: dict[str, str] = {}
    dependencies: dict[str, str] = {}
    problems = []
    manifests = (
        (path, *reader)
        for path in tree.paths()
        if (reader := reader_for(path)) and os.path.isfile(workspace / path)
    )
    for path, language, read in islice(manifests, MOST_MANIFESTS):
        languages.setdefault(language, path)
        try:
            for name in read(to_lf(read_text(workspace / path))):
                dependencies.setdefault(normalise(name), path)
        except SkillOverlayError as problem:
            [first] = problem.diagnostics
            problems.append(_unreadable(workspace / path, first.message, first.line))
        except (ValueError, RecursionError) as problem:
            line = re.search(r"line:? (\d+)", str(problem))
            problems.append(_unreadable(workspace / path, problem, int(line[1]) if line else None))
    if next(manifests, None) or tree.is_cut_short:
        message = "this workspace is so large that only its upper folders were searched"
        hint = "In the catalog, a pattern with a full path reaches any file."
        problems.append(warning("suggest.partial", message, workspace, hint=hint))
    return WorkspaceTraits(tree, languages, dependencies, tuple(problems))


def _usual_spelling(name: str) -> str:
    folded = re.sub(r"[\s._-]", "", name).lower()
    return _SPELLINGS.get(folded, folded)


def _unreadable(path: Path, reason: object, line: int | None) -> Diagnostic:
    message = f"this file's dependencies are left out: {reason}"
    return warning("suggest.unreadable", message, path, line, "Mend it, and run this again.")
