"""As much of PromptScript's `.prs` language as tells what a file imports and extends."""

from __future__ import annotations

import re
from dataclasses import dataclass

from hatch_skill_overlay.document.text import line_end

_NOT_CODE = re.compile(
    r'"""(?s:.*?)(?:"""|\Z)'
    r'|"(?:\\[^\r\n]|[^"\\\r\n])*"?'
    r"|(?<!\w)'(?:\\[^\r\n]|[^'\\\r\n])*'?"
    r"|#[^\r\n]*"
)
_IMPORT = re.compile(
    r"(?<![\w/])@(?P<word>use|inherit)\s+(?P<path>[^\s(){}]+)"
    r"(?:\s*\((?:[^()]|\([^()]*\))*\))?(?:\s+as\s+(?P<alias>[\w-]+))?"
)
_EXTEND = re.compile(r"(?<![\w/])@extend\s+([\w-]+)\.skills\.[\w-]")
_SKILLS = re.compile(r"(?<![\w/])@skills\s*\{")
_META = re.compile(r"(?<![\w/])@meta\s*\{")


@dataclass(frozen=True)
class PrsImport:
    word: str
    """`use` or `inherit`."""
    path: str
    """Without version and `.prs`."""
    alias: str | None
    end: int


def without_version(path: str) -> str:
    return re.sub(r"(?<=[^/])@[^/]*$", "", path)


def imports(text: str) -> list[PrsImport]:
    return [
        PrsImport(m["word"], without_version(m["path"]).removesuffix(".prs"), m["alias"], m.end())
        for m in _IMPORT.finditer(_code(text))
    ]


def extended_paths(text: str) -> list[str]:
    """What the file uses under an alias, and changes a skill of."""
    aliases = {each.alias: each.path for each in imports(text) if each.word == "use"}
    used = (aliases[alias] for alias in _EXTEND.findall(_code(text)) if alias in aliases)
    return list(dict.fromkeys(used))


def has_skills(text: str) -> bool:
    code = _code(text)
    return bool(_SKILLS.search(code) or _EXTEND.search(code))


def new_project(name: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", name)
    return f'@meta {{\n  id: "{name}"\n  syntax: "1.0.0"\n}}\n'


def with_import(text: str, word: str, path: str) -> str:
    """Add one line where PromptScript expects it: `@meta`, then `@inherit`, then each `@use`."""
    code, end = _code(text), line_end(text)
    before = [each.end for each in imports(text)] if word == "use" else []
    anchors = before or _meta_end(code)
    if not anchors:
        return f"@{word} {path}{end}{text}"
    at = _line_stop(text, anchors[-1])
    return f"{text[:at]}{end if before else end * 2}@{word} {path}{text[at:] or end}"


def _code(text: str) -> str:
    """The text at its full length, with comments and quoted text blanked out."""
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), text)


def _meta_end(code: str) -> list[int]:
    depth = 0
    start = meta.start() if (meta := _META.search(code)) else len(code)
    for brace in re.finditer(r"[{}]", code[start:]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return [start + brace.end()]
    return []


def _line_stop(text: str, at: int) -> int:
    """The end of the line, so that a comment stays with its code; unless more code follows."""
    rest = re.split(r"[\r\n]", text[at:], maxsplit=1)[0]
    return at + len(rest) if rest.lstrip()[:1] in ("", "#") else at
