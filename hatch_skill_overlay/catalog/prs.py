"""Read and add the imports of a file in PromptScript's `.prs` language."""

from __future__ import annotations

import re
from typing import NamedTuple

from hatch_skill_overlay.document.text import line_end

_COMMENT_OR_STRING = re.compile(
    r'"""(?s:.*?)(?:"""|\Z)'
    r'|"(?:\\[^\r\n]|[^"\\\r\n])*"?'
    r"|(?<!\w)'(?:\\[^\r\n]|[^'\\\r\n])*'?"
    r"|#[^\r\n]*"
)
_IMPORT = re.compile(
    r"(?<![\w/])@(?P<keyword>use|inherit)\s+(?P<path>[^\s(){}]+)"
    r"(?:\s*\((?:[^()]|\([^()]*\))*\))?(?:\s+as\s+(?P<alias>[\w-]+))?"
)
_EXTEND_SKILL = re.compile(r"(?<![\w/])@extend\s+([\w-]+)\.skills\.[\w-]")
_SKILLS_BLOCK = re.compile(r"(?<![\w/])@skills\s*\{")
_META_BLOCK = re.compile(r"(?<![\w/])@meta\s*\{")


class Import(NamedTuple):
    """A `@use` or `@inherit` statement. The path has no version and no `.prs`."""

    keyword: str
    path: str
    alias: str | None
    end: int


def without_version(path: str) -> str:
    """Return the import path without a trailing `@version`."""
    return re.sub(r"(?<=[^/])@[^/]*$", "", path)


def find_imports(text: str) -> list[Import]:
    imports = []
    for match in _IMPORT.finditer(_code_only(text)):
        path = without_version(match["path"]).removesuffix(".prs")
        imports.append(Import(match["keyword"], path, match["alias"], match.end()))
    return imports


def has_import(text: str, path: str) -> bool:
    return any(each.path == path.removesuffix(".prs") for each in find_imports(text))


def extended_paths(text: str) -> list[str]:
    """Return the paths of the imports whose skills the text changes with `@extend`."""
    paths = {each.alias: each.path for each in find_imports(text) if each.keyword == "use"}
    aliases = _EXTEND_SKILL.findall(_code_only(text))
    return list(dict.fromkeys(paths[alias] for alias in aliases if alias in paths))


def has_skills(text: str) -> bool:
    """Return whether the `.prs` text defines or extends any skill."""
    code = _code_only(text)
    return bool(_SKILLS_BLOCK.search(code) or _EXTEND_SKILL.search(code))


def new_project_text(name: str) -> str:
    """Return the text of a new `project.prs`, which has only a `@meta` block."""
    name = re.sub(r"[^\w.-]+", "-", name)
    return f'@meta {{\n  id: "{name}"\n  syntax: "1.0.0"\n}}\n'


def with_import(text: str, keyword: str, path: str) -> str:
    """Add an import in the order that PromptScript expects: `@meta`, `@inherit`, each `@use`."""
    newline = line_end(text)
    earlier = find_imports(text) if keyword == "use" else []
    position = earlier[-1].end if earlier else _end_of_meta_block(_code_only(text))
    if position is None:
        return f"@{keyword} {path}{newline}{text}"
    rest_of_line = re.split(r"[\r\n]", text[position:], maxsplit=1)[0]
    if rest_of_line.lstrip()[:1] in ("", "#"):
        position += len(rest_of_line)  # A comment stays with the code on its line.
    gap = newline if earlier else newline * 2
    return f"{text[:position]}{gap}@{keyword} {path}{text[position:] or newline}"


def _code_only(text: str) -> str:
    """Replace comments and strings by spaces, so that the code keeps its positions."""
    return _COMMENT_OR_STRING.sub(lambda match: " " * len(match[0]), text)


def _end_of_meta_block(code: str) -> int | None:
    if meta := _META_BLOCK.search(code):
        depth = 0
        for brace in re.compile(r"[{}]").finditer(code, meta.start()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return brace.end()
    return None
