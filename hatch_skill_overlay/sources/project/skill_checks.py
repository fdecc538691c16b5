"""Check a finished `SKILL.md`, and point each finding at the line that wrote it."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.compose import Composed
from hatch_skill_overlay.context.agents import host_named
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE, is_template
from hatch_skill_overlay.document.text import read_text, split_lines
from hatch_skill_overlay.sources.project.outputs import at_source_lines
from hatch_skill_overlay.sources.template.renderer import Rendered, Renderer

_FILTER_HINT = (
    "Let the 'yaml' filter quote the whole value: key: {{ (\"Text \" ~ variable) | yaml }}"
)


def check_result(
    composed: Composed, base: Rendered, folder_name: str, renderer: Renderer
) -> Iterator[Diagnostic]:
    for found in at_source_lines(composed.check(folder_name, host_named(renderer.host)), base):
        yield _suggest_filter(found) if is_template(base.path) else found
    if is_template(base.path) and "\\n" in repr(renderer.project.settings.variables):
        yield from _check_split_values(base, composed.frontmatter)


def check_source_file(path: Path, host: str) -> Iterator[Diagnostic]:
    """Warn of what a build or an install mends, and what an agent would not load as it lies."""
    right = SKILL_TEMPLATE if is_template(path) else SKILL_FILE
    if path.name != right and path.name.lower() == right.lower():
        message = f"agents look for {SKILL_FILE}, in that spelling; a build writes it so"
        yield warning("advice.file-name", message, path, hint=f"Rename the file to {right}.")
    if is_template(path):
        return
    if host_named(host).drops(Flaw.BYTE_ORDER_MARK) and bytes_in(path).startswith(codecs.BOM_UTF8):
        message = f"{host} drops a skill that starts with a byte order mark; a build writes none"
        yield warning("file.unloadable", message, path, 1, "Save it as UTF-8 without the mark.")
    if host_named(host).drops(Flaw.LINKED_FILE) and reader.is_link(path):
        message = f"{host} drops a skill whose {SKILL_FILE} is a link; a build writes a copy"
        yield warning("file.unloadable", message, path, hint="Link the skill's folder instead.")


def _check_split_values(base: Rendered, frontmatter: Frontmatter) -> Iterator[Diagnostic]:
    """Find a key, or the frontmatter's end, that comes from the middle of another key's value."""
    lines = {line: f"the key '{key}'" for key, line in frontmatter.key_lines.items()}
    lines[body_start(split_lines(base.text or ""))] = "the end of the frontmatter"
    for line, what in lines.items():
        path, number = origin = base.origin(max(line, 1))
        is_split = line > 2 and origin == base.origin(line - 1)
        # A tag at the start of its line is meant to give whole lines.
        if is_split and number and not _line_of(path, number).lstrip().startswith("{"):
            message = f"a variable's value has a line break, and what follows it became {what}"
            yield warning("frontmatter.split-value", message, path, number, _FILTER_HINT)


def _suggest_filter(found: Diagnostic) -> Diagnostic:
    is_about_yaml = found.id in ("frontmatter.invalid", "description.invalid")
    if not (is_about_yaml and found.path and found.line):
        return found
    line = _line_of(found.path, found.line)
    # With an invisible character in the template's own text, the variable is not to blame.
    if "{{" not in line or not line.rstrip("\r\n").isprintable():
        return found
    return replace(found, hint=_FILTER_HINT)


def _line_of(path: Path, number: int) -> str:
    return "".join(split_lines(read_text(path))[number - 1 : number])
