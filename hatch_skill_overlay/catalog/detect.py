"""Detect a workspace's files, languages and dependencies, and match conditions against them."""

from __future__ import annotations

import configparser
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.text import parse_toml, read_text, text_under, to_lf

_MAX_MANIFESTS = 1_000
_MAX_NAMES = 50_000
"""The search goes level by level, and enters no more folders once it has seen this many names."""

_VENDORED = {
    *("node_modules", "bower_components", "vendor", "_vendor", "vendored", "third_party"),
    *("third-party", "site-packages", "venv", "__pycache__", "__pypackages__", "testdata"),
    *("build", "dist", "target"),
}
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}
_LANGUAGE_BY_MANIFEST = {
    **dict.fromkeys(("requirements.txt", "pyproject.toml", "Pipfile", "setup.cfg"), "python"),
    "package.json": "javascript",
    "go.mod": "go",
    "Cargo.toml": "rust",
}
_DEPENDENCY_KEYS = {
    "pyproject.toml": (
        "project.dependencies",
        "project.optional-dependencies.*",
        "dependency-groups.*",
        "tool.uv.dev-dependencies",
        "tool.pdm.dev-dependencies.*",
        "tool.hatch.envs.*.*dependencies",
        "tool.poetry.*dependencies",
        "tool.poetry.group.*.dependencies",
    ),
    "Pipfile": ("*packages",),
    "package.json": ("*[dD]ependencies",),
    "Cargo.toml": ("*dependencies", "workspace.*dependencies", "target.*.*dependencies"),
}
"""For each manifest in TOML or JSON, the dotted keys of its packages. A key may be a glob."""
_LANGUAGE_FILES = {
    "python": "setup.py",
    "typescript": "tsconfig.json",
    "java": "{pom.xml,build.gradle,build.gradle.kts}",
    "ruby": "Gemfile",
    "php": "composer.json",
    "csharp": "*.{csproj,sln}",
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
"""The frameworks whose package has another name."""
_USUAL_SPELLINGS = {
    **dict.fromkeys(("js", "node", "nodejs"), "javascript"),
    "ts": "typescript",
    "golang": "go",
    "c#": "csharp",
    "next": "nextjs",
    "nest": "nestjs",
    **{f"{name}js": name for name in ("react", "vue", "nuxt", "express")},
}
_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@#\\]|--)")
_REQUIREMENTS_FILE = re.compile(
    r"(?:^|/)(?:requirements/[^/]+|requirements[^/]*|[^/]+[-_.]requirements)\.(?:txt|in)$"
)


@dataclass(frozen=True)
class Condition:
    """The things in a workspace that lead to a suggestion. Any one match is enough."""

    always: bool = False
    files: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()


@dataclass(frozen=True)
class WorkspaceTraits:
    """A workspace's files, and the first file that shows each language and dependency."""

    files: _FileTree
    languages: Mapping[str, str]
    dependencies: Mapping[str, str]
    diagnostics: Sequence[Diagnostic]

    def reasons_for(self, condition: Condition) -> list[str]:
        """Return each reason why the workspace meets the condition. No reason means no match."""
        reasons = ["suits every project"] if condition.always else []
        reasons += [f"file {path}" for path in map(self.files.find, condition.files) if path]
        for label, names, find_file in (
            ("dependency", condition.dependencies, self._file_with_dependency),
            ("language", condition.languages, self._file_with_language),
            ("framework", condition.frameworks, self._file_with_framework),
        ):
            reasons += [f"{label} {name} ({path})" for name in names if (path := find_file(name))]
        return reasons

    def _file_with_dependency(self, name: str) -> str | None:
        return self.dependencies.get(_package_key(name))

    def _file_with_language(self, name: str) -> str | None:
        name = _usual_spelling(name)
        manifests = self.dependencies if name == "typescript" else self.languages
        return manifests.get(name) or self.files.find(_LANGUAGE_FILES.get(name, ""))

    def _file_with_framework(self, name: str) -> str | None:
        usual = _usual_spelling(name)
        packages = (name, usual, _FRAMEWORK_PACKAGES.get(usual, usual))
        manifest = _first_nonempty(map(self._file_with_dependency, packages))
        return manifest or self.files.find(_FRAMEWORK_FILES.get(usual, ""))


def detect_traits(workspace: Path, catalog_root: Path) -> WorkspaceTraits:
    """Find the workspace's files, languages and dependencies, and skip the catalog's folder."""
    files = _FileTree(workspace, catalog_root)
    languages: dict[str, str] = {}
    dependencies: dict[str, str] = {}
    warnings = []
    manifests = [path for path in files.paths if _manifest_format(path) in _LANGUAGE_BY_MANIFEST]
    manifests = [path for path in manifests if os.path.isfile(workspace / path)]
    for path in manifests[:_MAX_MANIFESTS]:
        file, kind = workspace / path, _manifest_format(path)
        languages.setdefault(_LANGUAGE_BY_MANIFEST[kind], path)
        try:
            for name in _packages_in(to_lf(read_text(file)), kind):
                dependencies.setdefault(_package_key(name), path)
        except SkillOverlayError as problem:
            [cause] = problem.diagnostics
            warnings.append(_unreadable_manifest_warning(file, cause.message, cause.line))
        except (ValueError, RecursionError, configparser.Error) as problem:
            reason = " ".join(str(problem).split())
            line = re.search(r"line:? (\d+)", reason)
            warnings.append(_unreadable_manifest_warning(file, reason, int(line[1]) if line else 1))
    if len(manifests) > _MAX_MANIFESTS or files.is_cut_short:
        message = "this workspace is too large, so its deepest folders were not searched"
        hint = "To find a deeper file, give its full path in the catalog's rule."
        warnings.append(warning("suggest.partial", message, workspace, hint=hint))
    return WorkspaceTraits(files, languages, dependencies, warnings)


class _FileTree:
    """A workspace's files. Paths are relative, and a folder's path ends in a slash or is empty."""

    def __init__(self, root: Path, skipped: Path) -> None:
        self._root = root
        top, inner = real_path(root), real_path(skipped)
        self._skipped = inner.relative_to(top).as_posix() if top in inner.parents else None
        self._listings: dict[str, dict[str, bool]] = {}
        self._walks: dict[str, list[str]] = {}
        self.is_cut_short = False
        self.paths = [folder + name for folder in self._walk("") for name in self._list(folder)]
        self._first_by_name: dict[str, str] = {}
        for path in self.paths:
            self._first_by_name.setdefault(path.rpartition("/")[2], path)
        self._all_names = "/".join([*self._first_by_name, ""])

    def find(self, pattern: str) -> str | None:
        """Return the first match. As in `.gitignore`, a bare name matches at any depth."""
        if braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            patterns = (before + option + after for option in braces[1].split(","))
            return _first_nonempty(map(self.find, patterns))
        pattern = re.sub(r"^\*\*/(?=[^/]+$)", "", pattern.replace("\\", "/").rstrip("/"))
        if "/" in pattern:
            parts = [part for part in pattern.split("/") if part not in ("", ".")]
            return _first_nonempty(self._glob("", parts)) if parts else None
        by_name = self._first_by_name
        if pattern in by_name or not re.search(r"[*?\[]", pattern):
            return by_name.get(pattern)
        # Most of a catalog's patterns match nothing, which one search for their ending shows.
        if re.split(r"[*?\]]", pattern)[-1] + "/" not in self._all_names:
            return None
        return _first_nonempty(path for name, path in by_name.items() if fnmatchcase(name, pattern))

    def _glob(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        """Yield the paths below the folder that match a glob pattern, given as its parts."""
        part, *rest = parts
        if part == "**":
            for subfolder in self._walk(folder):
                yield from self._glob(subfolder, rest or ["*"])
            return
        names = self._list(folder)
        matches = [part] if part in names else [name for name in names if fnmatchcase(name, part)]
        for name in matches:
            if not rest:
                yield folder + name
            elif name == part or part.startswith(".") or self._is_project_folder(folder, name):
                yield from self._glob(f"{folder}{name}/", rest)

    def _walk(self, top: str) -> list[str]:
        """Return `top` and the project's folders below it, level by level."""
        if top not in self._walks:
            folders, seen = [top], len(self._list(top))
            for folder in folders:
                for name, is_folder in self._list(folder).items():
                    if is_folder and seen >= _MAX_NAMES:
                        self.is_cut_short = True
                    elif is_folder and self._is_project_folder(folder, name):
                        folders.append(f"{folder}{name}/")
                        seen += len(self._list(folders[-1]))
            self._walks[top] = folders
        return self._walks[top]

    def _is_project_folder(self, parent: str, name: str) -> bool:
        """Return whether this is a folder that is not hidden, vendored or an environment."""
        if name.startswith(".") or name in _VENDORED or parent + name == self._skipped:
            return False
        is_folder = self._list(parent)[name]
        return is_folder and _ENVIRONMENT_MARKERS.isdisjoint(self._list(f"{parent}{name}/"))

    def _list(self, folder: str) -> dict[str, bool]:
        """Return each name in the folder, and whether it is a real folder and not a link."""
        if folder not in self._listings:
            try:
                with os.scandir(os.path.join(self._root, folder)) as scan:
                    # One folder of data must leave room for its siblings.
                    some = islice(scan, _MAX_NAMES // 5 if folder else None)
                    names = sorted((each.name, each.is_dir(follow_symlinks=False)) for each in some)
            except OSError:
                names = []
            self._listings[folder] = dict(names)
        return self._listings[folder]


def _first_nonempty(paths: Iterable[str | None]) -> str | None:
    return next(filter(None, paths), None)


def _usual_spelling(name: str) -> str:
    """Return the usual name of a language or framework, such as `go` for `Golang`."""
    folded = re.sub(r"[\s._-]", "", name).lower()
    return _USUAL_SPELLINGS.get(folded, folded)


def _package_key(name: str) -> str:
    """Return one spelling for a package, without extras, version, or Go's `/v2` suffix."""
    bare = re.split(r"(?<=.)[\s\[(<>=!~^;@]", name.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", re.sub(r"/v\d+$", "", bare)).lower()


def _unreadable_manifest_warning(path: Path, reason: str, line: int | None) -> Diagnostic:
    message = f"the dependencies in this file could not be read: {reason}"
    return warning(
        "suggest.partial", message, path, line, "Fix the file, and run the command again."
    )


def _manifest_format(path: str) -> str:
    """Return the file's name, or `requirements.txt` for any file of requirements."""
    is_requirements = path.endswith((".txt", ".in")) and _REQUIREMENTS_FILE.search(path)
    return "requirements.txt" if is_requirements else path.rpartition("/")[2]


def _packages_in(text: str, kind: str) -> Iterator[str]:
    """Yield the packages that a manifest of this kind depends on. Raise if it cannot be parsed."""
    if kind in _DEPENDENCY_KEYS:
        document = json.loads(text) if kind == "package.json" else parse_toml(text)
        for keys in _DEPENDENCY_KEYS[kind]:
            yield from _packages_under(document, keys.split("."))
    elif kind == "go.mod":
        # An indirect requirement is some library's choice, and says nothing about this project.
        code = re.sub(r"(?m)^.*//\s*indirect\b.*|//.*", "", text)
        for block, line in re.findall(r"(?m)^\s*require\b\s*(?:\(([^)]*)\)|(.*))", code):
            yield from re.findall(r'(?m)^\s*"?([^\s"]+)"?[ \t]+v', block or line)
    elif kind == "setup.cfg":
        yield from _parse_requirement_names(_requirements_in_setup_cfg(text))
    else:
        yield from _parse_requirement_names(text.splitlines())


def _packages_under(value: object, keys: Sequence[str]) -> Iterator[str]:
    """Yield the packages in the lists and tables that the keys lead to. A key may be a glob."""
    if isinstance(value, dict):
        for key, item in value.items():
            if keys and fnmatchcase(key, keys[0]):
                yield from _packages_under(item, keys[1:])
            elif not keys and key != "python":  # Poetry lists the interpreter too.
                yield text_under(item, "package") or key  # Cargo can rename a package.
    elif isinstance(value, list) and not keys:
        yield from _parse_requirement_names(item for item in value if isinstance(item, str))


def _parse_requirement_names(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        match = _REQUIREMENT.match(line) or re.search(r"[#&]egg=([\w.-]+)", line)
        if match and not line.lstrip().startswith("#"):
            yield match[1]


def _requirements_in_setup_cfg(text: str) -> Iterator[str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    for section, options in parser.items():
        for key, value in options.items():
            if section == "options.extras_require" or key in ("install_requires", "tests_require"):
                # On one line, a semicolon parts requirements; on several, it starts a marker.
                yield from value.split("\n" if "\n" in value else ";")
