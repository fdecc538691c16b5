"""What makes an agent drop or misread a skill (errors), and advice on the rest (warnings).

Diagnostics here have a line and no path: the caller knows which file each line came from.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.diagnostics import Diagnostic, closest, error, warning
from hatch_skill_overlay.document.comments import PLACEHOLDER
from hatch_skill_overlay.document.flaws import ANY_HOST, BREACHES, Flaw, Host
from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start
from hatch_skill_overlay.document.markdown import LineKind, find_in_prose, outline
from hatch_skill_overlay.document.names import MAX_NAME, NAME_RULE, is_valid_name, name_from

MAX_DESCRIPTION = 1024
MAX_COMPATIBILITY = 500
ADVISED_LINES = 500
_CLAUDE_READS = 1536

_CONFLICT = re.compile(r"(<{7}|>{7})(?: |\r|\n|$)")
_VARIABLE = re.compile(r"(?<![$={])\{\{ *(?!USER_OVERLAY)[A-Za-z_][\w.]* *\}\}")
_MEANINGFUL_KEYS = (
    "name",
    "description",
    "license",
    "compatibility",
    "metadata",
    "allowed-tools",
    "disallowed-tools",
    "argument-hint",
    "user-invocable",
    "disable-model-invocation",
)
_TYPED_KEYS = (
    ("argument-hint", str, Flaw.HINT_NOT_TEXT, "Put it in double quotes."),
    ("metadata", dict, Flaw.METADATA_NOT_TABLE, "Put indented 'key: value' lines below it."),
)
_TYPE_NAMES = {str: "text", dict: "a table"}


def check_frontmatter(
    frontmatter: Frontmatter, folder_name: str, host: Host = ANY_HOST
) -> Iterator[Diagnostic]:
    for found in frontmatter.diagnostics:
        flaw = frontmatter.flaws.get(found)
        yield from judged_for_host(found, flaw, host) if flaw else [found]
    if frontmatter.readable or frontmatter.is_mended:
        yield from _check_name(frontmatter, folder_name, host)
        yield from _check_description(frontmatter, host)
        yield from _check_types(frontmatter, host)
        yield from _check_other_keys(frontmatter)


def judged_for_host(found: Diagnostic, flaw: Flaw, host: Host) -> Iterator[Diagnostic]:
    """The error if this host drops such a skill; else a warning, if the specification objects."""
    if host.drops(flaw):
        yield found
    elif flaw & BREACHES:
        yield replace(found, severity="warning")


def check_body(lines: Sequence[str]) -> Iterator[Diagnostic]:
    if len(lines) > ADVISED_LINES:
        yield warning(
            "advice.long",
            f"the skill has {len(lines):,} lines, and under {ADVISED_LINES} are advised",
            hint="Move details into files that the skill links to; agents read those on demand.",
        )
    yield from check_leftovers(lines)


def check_leftovers(lines: Sequence[str]) -> Iterator[Diagnostic]:
    """Find what a merge or a generator left behind."""
    text = "".join(lines)
    suspects = ("<<<<<<<", ">>>>>>>", "<<USER_OVERLAY>>")
    if not any(suspect in text for suspect in suspects) and not (
        "{{" in text and (PLACEHOLDER.search(text) or _VARIABLE.search(text))
    ):
        return
    kinds = outline(lines, body_start(lines)).kinds
    yield from check_conflicts(lines, kinds)
    for index, line in enumerate(lines):
        if kinds[index] is LineKind.FRONTMATTER and (match := PLACEHOLDER.search(line)):
            message = f"{match[0]} stands in the frontmatter"
            hint = "Move it below the frontmatter: an overlay changes the body only."
            yield error("placeholder.frontmatter", message, None, index + 1, hint)
    for index, match in find_in_prose(PLACEHOLDER, lines, kinds):
        message = f"{match[0]} is left in text that the agent reads"
        hint = "Only a build of SKILL.md fills it, once. Remove it here, or put it in backticks."
        yield error("placeholder.leftover", message, None, index + 1, hint)
    for index, match in find_in_prose(_VARIABLE, lines, kinds):
        message = f"{match[0]} looks like a variable that was never filled"
        hint = "Only *.tmpl files are rendered. If the braces are meant, put them in backticks."
        yield warning("advice.unrendered", message, None, index + 1, hint)
        break


def check_conflicts(lines: Sequence[str], kinds: Sequence[LineKind]) -> Iterator[Diagnostic]:
    conflicts: list[list[int]] = []
    for index, line in enumerate(lines):
        if marker := _CONFLICT.match(line):
            if marker[1][0] == ">" and conflicts and len(conflicts[-1]) == 1:
                conflicts[-1].append(index)
            else:
                conflicts.append([index])
    for markers in conflicts:
        number = markers[0] + 1
        if all(kinds[index] is LineKind.CODE for index in markers):
            # A skill about git shows such markers on purpose.
            message = "a code block holds merge conflict markers"
            hint = "If they are no example, keep one side and delete the markers."
            yield warning("advice.conflict-in-code", message, None, number, hint)
        else:
            message = "merge conflict markers, which an agent would read as instructions"
            hint = "Keep one side of the conflict and delete the markers."
            yield error("skill.conflict", message, None, number, hint)


def _check_name(frontmatter: Frontmatter, folder_name: str, host: Host) -> Iterator[Diagnostic]:
    name, line = frontmatter.values.get("name"), frontmatter.key_lines.get("name", 1)
    if name is None or name == "":
        hint = f"Add the line: name: {name_from(folder_name)}"
        found = error("name.missing", "the frontmatter has no name", None, line, hint)
        yield from judged_for_host(found, Flaw.NO_NAME, host)
    elif not isinstance(name, str):
        hint = f'Quote it: name: "{name_from(folder_name)}"'
        found = error("name.invalid", "YAML does not read the name as text", None, line, hint)
        yield from judged_for_host(found, Flaw.NAME_NOT_TEXT, host)
    elif not is_valid_name(name):
        hint = f"{NAME_RULE}: name: {name_from(name)}"
        found = error("name.invalid", f"{name!r} is not a valid name", None, line, hint)
        flaw = Flaw.LONG_NAME if len(name) > MAX_NAME else Flaw.ODD_NAME
        is_plain = name.isascii() and "/" not in name
        yield from judged_for_host(found, flaw if is_plain else flaw | Flaw.NAME_BEYOND_ASCII, host)
    elif not name.isascii() and host.drops(Flaw.NAME_BEYOND_ASCII):
        message = f"{host.name} drops a skill whose name is not ASCII"
        yield error("name.invalid", message, None, line, "Use only a to z, digits and hyphens.")
    elif name != folder_name:
        message = f"the name '{name}' differs from the folder's name, '{folder_name}'"
        hint = "Make them equal: agents differ on which one counts, and overlays go by the folder."
        yield warning("advice.name-mismatch", message, None, line, hint)


def _check_description(frontmatter: Frontmatter, host: Host) -> Iterator[Diagnostic]:
    text, line = frontmatter.text("description"), frontmatter.key_lines.get("description", 1)
    if text is None and frontmatter.values.get("description") is not None:
        message = "YAML does not read the description as text"
        yield error("description.invalid", message, None, line, "Put it in double quotes.")
    elif not text:
        hint = "Add 'description:' with what the skill does and when to use it."
        found = error("description.missing", "the skill has no description", None, line, hint)
        yield from judged_for_host(found, Flaw.NO_DESCRIPTION, host)
    elif len(text) > MAX_DESCRIPTION:
        message = f"the description has {len(text):,} characters; the limit is {MAX_DESCRIPTION:,}"
        if host.name == "claude" and len(text) > _CLAUDE_READS:
            message += f", and Claude Code reads about the first {_CLAUDE_READS:,}"
        hint = "Shorten it, and move the details into the body."
        found = error("description.too-long", message, None, line, hint)
        yield from judged_for_host(found, Flaw.LONG_DESCRIPTION, host)
    elif "description" in frontmatter.cut_short:
        message = f"YAML takes ' #' for a comment, so the description ends at {text[-20:]!r}"
        yield warning("advice.cut-description", message, None, line, "Put it in double quotes.")


def _check_types(frontmatter: Frontmatter, host: Host) -> Iterator[Diagnostic]:
    for key, wanted, flaw, hint in _TYPED_KEYS:
        value = frontmatter.values.get(key)
        if value is not None and not isinstance(value, wanted) and host.drops(flaw):
            message = f"{host.name} drops a skill whose '{key}' is not {_TYPE_NAMES[wanted]}"
            yield error("frontmatter.invalid", message, None, frontmatter.key_lines.get(key), hint)


def _check_other_keys(frontmatter: Frontmatter) -> Iterator[Diagnostic]:
    if len(frontmatter.text("compatibility") or "") > MAX_COMPATIBILITY:
        message = f"'compatibility' is longer than {MAX_COMPATIBILITY} characters"
        line = frontmatter.key_lines.get("compatibility")
        yield warning("advice.compatibility", message, None, line, "Shorten it.")
    # Agents keep adding keys, so only a near miss of one that matters is worth a word.
    unused = [key for key in _MEANINGFUL_KEYS if key not in frontmatter.values]
    for key, line in frontmatter.key_lines.items():
        if key not in _MEANINGFUL_KEYS and (meant := closest(key.lower(), unused, cutoff=0.88)):
            message = f"agents do not know the key '{key}'"
            yield warning("advice.misspelt-key", message, None, line, f"Did you mean '{meant}'?")
