"""What a workspace is made of, and why it meets a condition."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from hatch_skill_overlay.catalog.catalog import Condition
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.data import parse_toml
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


# PART: The dependencies that the usual manifests of Python, Node, Go and Rust declare.

Reader = Callable[[str], Iterator[str]]
"""Raises `ValueError` for a broken file."""

_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@#\\]|--)")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_REQUIREMENTS_FILE = re.compile(
    r"(?:^|/)(?:requirements/[^/]+|requirements[^/]*|[^/]+[-_.]requirements)\.(?:txt|in)$"
)
_NODE_TABLES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_CARGO_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")


def normalise(name: str) -> str:
    """One spelling for a package, without extras, version, or Go's major-version suffix."""
    bare = re.split(r"(?<=.)[\s\[(<>=!~^;@]", name.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", re.sub(r"/v\d+$", "", bare)).lower()


def reader_for(path: str) -> tuple[str, Reader] | None:
    """The language that a file stands for, and how to read it."""
    if path.endswith((".txt", ".in")) and _REQUIREMENTS_FILE.search(path):
        return "python", _requirements
    return _READERS.get(path.rpartition("/")[2])


def _requirements(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if not line.lstrip().startswith("#") and (
            match := _REQUIREMENT.match(line) or _EGG.search(line)
        ):
            yield match[1]


def _pyproject(text: str) -> Iterator[str]:
    document = parse_toml(text)
    for keys in (
        "project dependencies",
        "project optional-dependencies *",
        "dependency-groups *",
        "tool uv dev-dependencies",
        "tool pdm dev-dependencies *",
        "tool hatch envs * dependencies",
        "tool hatch envs * extra-dependencies",
    ):
        for items in _at(document, *keys.split()):
            for item in items if isinstance(items, list) else ():
                yield from _requirements(item) if isinstance(item, str) else ()
    for keys in ("dependencies", "dev-dependencies", "group * dependencies"):
        names = _keys(document, "tool", "poetry", *keys.split())
        yield from (name for name in names if name != "python")


def _pipfile(text: str) -> Iterator[str]:
    document = parse_toml(text)
    for category in document:
        if category not in ("source", "requires", "scripts", "pipenv"):
            yield from _keys(document, category)


def _setup_cfg(text: str) -> Iterator[str]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as problem:
        raise ValueError(" ".join(problem.message.split())) from None
    document = {name: dict(section) for name, section in parser.items()}
    for keys in ("options install_requires", "options tests_require", "options.extras_require *"):
        for value in _at(document, *keys.split()):
            # On one line, a semicolon parts requirements; on several, it starts a marker.
            yield from _requirements(value if "\n" in value else value.replace(";", "\n"))


def _package_json(text: str) -> Iterator[str]:
    document = json.loads(text)
    for table in _NODE_TABLES:
        yield from _keys(document, table)


def _go_mod(text: str) -> Iterator[str]:
    # An indirect requirement is some library's choice, and says nothing about this project.
    code = re.sub(r"(?m)^.*//\s*indirect\b.*|//.*", "", text)
    for block, line in re.findall(r"(?m)^\s*require\b\s*(?:\(([^)]*)\)|(.*))", code):
        yield from re.findall(r'(?m)^\s*"?([^\s"]+)"?[ \t]+v', block or line)


def _cargo(text: str) -> Iterator[str]:
    document = parse_toml(text)
    for owner in (document, *_at(document, "workspace"), *_at(document, "target", "*")):
        for table in _CARGO_TABLES:
            for name in _keys(owner, table):
                yield str(next(_at(owner, table, name, "package"), name))


def _at(value: Any, *keys: str) -> Iterator[Any]:
    """The values at these keys, where `*` is every key."""
    if not keys:
        yield value
    elif isinstance(value, dict):
        for key in value if keys[0] == "*" else value.keys() & {keys[0]}:
            yield from _at(value[key], *keys[1:])


def _keys(value: Any, *keys: str) -> Iterator[str]:
    return (key for table in _at(value, *keys) if isinstance(table, dict) for key in table)


_READERS: dict[str, tuple[str, Reader]] = {
    "pyproject.toml": ("python", _pyproject),
    "Pipfile": ("python", _pipfile),
    "setup.cfg": ("python", _setup_cfg),
    "package.json": ("javascript", _package_json),
    "go.mod": ("go", _go_mod),
    "Cargo.toml": ("rust", _cargo),
}


# PART: The files of a workspace, as far as it takes to tell what kind of project it is.

MOST_NAMES = 50_000
"""The search goes level by level, and enters no more folders once it has seen this many names."""

_VENDORED = frozenset(
    {
        *("node_modules", "bower_components", "vendor", "_vendor", "vendored", "third_party"),
        *("third-party", "site-packages", "venv", "__pycache__", "__pypackages__", "testdata"),
        *("build", "dist", "target"),
    }
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_WILDCARD = re.compile(r"[*?\[]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class WorkspaceFiles:
    """A workspace's files, each folder listed once.

    Paths are relative, and the `folder` arguments end in a slash.
    """

    def __init__(self, root: Path, left_out: str | None = None) -> None:
        self.root = root
        self.is_cut_short = False
        self._left_out = left_out
        self._listings: dict[str, dict[str, bool]] = {}
        self._below: dict[str, list[str]] = {}

    def paths(self) -> Iterator[str]:
        """Everything outside hidden and vendored folders, the highest first."""
        return (folder + name for folder in self._folders("") for name in self._list(folder))

    def find(self, pattern: str) -> str | None:
        """The first match. As in `.gitignore`, a pattern with no inner slash fits at any depth."""
        if braces := _BRACES.search(pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            options = braces[1].split(",")
            return next(filter(None, (self.find(before + each + after) for each in options)), None)
        pattern = pattern.replace("\\", "/").rstrip("/")
        pattern = re.sub(r"^\*\*/(?=[^/]+$)", "", pattern)
        if "/" in pattern:
            parts = [part for part in pattern.split("/") if part not in ("", ".")]
            return next(self._glob("", parts), None) if parts else None
        if pattern in self._by_name or not _WILDCARD.search(pattern):
            return self._by_name.get(pattern)
        # Most of a catalog's patterns match nothing, which one search for their ending shows.
        ending = re.split(r"[*?\]]", pattern)[-1]
        names = self._by_name if f"{ending}/" in self._all_names else ()
        return next((self._by_name[name] for name in names if fnmatchcase(name, pattern)), None)

    @cached_property
    def _all_names(self) -> str:
        return "/".join([*self._by_name, ""])

    @cached_property
    def _by_name(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in self.paths():
            found.setdefault(path.rpartition("/")[2], path)
        return found

    def _glob(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        part, rest = parts[0], parts[1:]
        if part == "**":
            for each in self._folders(folder):
                yield from self._glob(each, rest or ["*"])
            return
        listing = self._list(folder)
        is_named = part in listing or part.startswith(".")
        for name in [part] if part in listing else [n for n in listing if fnmatchcase(n, part)]:
            if not rest:
                yield folder + name
            elif is_named or self._is_own(folder, name):
                yield from self._glob(f"{folder}{name}/", rest)

    def _folders(self, top: str) -> list[str]:
        if top not in self._below:
            found, seen = [top], len(self._list(top))
            for folder in found:
                for name, is_folder in self._list(folder).items():
                    if is_folder and seen >= MOST_NAMES:
                        self.is_cut_short = True
                    elif is_folder and self._is_own(folder, name):
                        found.append(f"{folder}{name}/")
                        seen += len(self._list(found[-1]))
            self._below[top] = found
        return self._below[top]

    def _is_own(self, folder: str, name: str) -> bool:
        if name.startswith(".") or name in _VENDORED or folder + name == self._left_out:
            return False
        return self._list(folder)[name] and self._list(f"{folder}{name}/").keys().isdisjoint(
            _ENVIRONMENT_MARKS
        )

    def _list(self, folder: str) -> dict[str, bool]:
        """Each name, and whether it is a real folder."""
        if folder not in self._listings:
            try:
                with os.scandir(os.path.join(self.root, folder)) as scan:
                    # One folder of data must leave room for its siblings.
                    some = islice(scan, MOST_NAMES // 5 if folder else None)
                    names = sorted((each.name, each.is_dir(follow_symlinks=False)) for each in some)
            except OSError:
                names = []
            self._listings[folder] = dict(names)
        return self._listings[folder]
