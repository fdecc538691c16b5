"""Check a skill's text. An error is what makes an agent drop or misread it; the rest is advice.

The diagnostics have a line and no path, since only the caller knows each line's file.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hatch_skill_overlay.diagnostics import Diagnostic, closest, error, some_of, warning
from hatch_skill_overlay.document.comments import PLACEHOLDER
from hatch_skill_overlay.document.frontmatter import (
    ANY_HOST,
    SPECIFICATION_FLAWS,
    Flaw,
    Frontmatter,
    Host,
)
from hatch_skill_overlay.document.markdown import LineKind, find_in_prose, kinds_near, outline
from hatch_skill_overlay.document.names import MAX_NAME, NAME_RULE, is_valid_name, valid_name_from
from hatch_skill_overlay.document.text import count, line_at, split_lines

MAX_DESCRIPTION = 1024
_MAX_COMPATIBILITY = 500
_ADVISED_LINES = 500

_CONFLICT = re.compile(r"^(<{7}|>{7})(?: |\r|$)", re.MULTILINE)
_TEMPLATE_SYNTAX = re.compile(
    r"(?<![$={])\{\{ *(?!USER_OVERLAY)[A-Za-z_][\w.]*(?:(?:\(| *\|)[^{}\n]*| *)\}\}"
    r"|\{%[-+]? *[a-z][^{}\n]*%\}"
)
_TYPED_KEYS = (
    ("argument-hint", str, "text", Flaw.HINT_NOT_TEXT, "Put the value in double quotes."),
    ("metadata", dict, "a table", Flaw.METADATA_NOT_TABLE, "Indent 'key: value' lines below it."),
)

UPLOAD = "upload"
"""The host for zips that go to claude.ai or the Skills API. It gets only the `UPLOAD_KEYS`."""
UPLOAD_KEYS = ("name", "description", "license", "allowed-tools", "compatibility", "metadata")
_AGENT_KEYS = ("disallowed-tools", "argument-hint", "user-invocable", "disable-model-invocation")
_MEANINGFUL_KEYS = (*UPLOAD_KEYS, *_AGENT_KEYS)
_RESERVED_WORDS = ("claude", "anthropic")
_MOST_UPLOAD_BYTES = 30_000_000
_MOST_UPLOAD_FILES = 200

_INVISIBLE = (
    "\u115f\u1160\u180e\u200b\u202a-\u202e\u2060-\u2064\u2066-\u206f\u3164\ufeff\uffa0"
    "\U000e0000-\U000e007f"
)
_MODIFIERS = "\u200c-\u200f\ufe00-\ufe0f\U000e0100-\U000e01ef"
"""Invisible characters of which emoji and many scripts need one or two after a character."""
_ASCII = bytes(range(128))
_INVISIBLE_RUN = f"[{_INVISIBLE}{_MODIFIERS}]+"
_HARMLESS_RUN = (
    f"(?<=[^\x00-\x7f])[{_MODIFIERS}]{{1,2}}"
    "|(?<=[0-9#*])\ufe0f"  # A keycap.
    "|[\u200e\u200f]"  # A mark of direction, which reorders no word.
    "|(?<=\U0001f3f4)[\U000e0030-\U000e007a]{4,6}\U000e007f"  # A region's flag.
)

_SAMPLE_FOLDER = re.compile(
    r"(?:^|/)(?:assets|examples?|expected\w*|fixtures|samples?|templates?|tests?)/"
)
_ARGUMENT = re.compile(r"(?<!\\)\$\d")
_COMMAND = re.compile(r"(?<!\S)!`|```!")


def check_frontmatter(
    frontmatter: Frontmatter, folder_name: str, host: Host = ANY_HOST
) -> Iterator[Diagnostic]:
    for found in frontmatter.diagnostics:
        flaw = frontmatter.flaws.get(found)
        yield from rate_for_host(found, flaw, host) if flaw else [found]
    if frontmatter.readable or frontmatter.is_repaired:
        yield from _check_name(frontmatter, folder_name, host)
        yield from check_description(frontmatter, host)
        yield from _check_value_types(frontmatter, host)
        yield from _check_other_keys(frontmatter)


def rate_for_host(found: Diagnostic, flaw: Flaw, host: Host) -> Iterator[Diagnostic]:
    """Yield the error if the host drops such a skill, or a warning if only the standard objects."""
    if host.drops(flaw):
        yield found
    elif flaw & SPECIFICATION_FLAWS:
        yield replace(found, severity="warning")


def check_body(lines: Sequence[str]) -> Iterator[Diagnostic]:
    """Warn if the skill is too long, and report leftover markers and placeholders."""
    if len(lines) > _ADVISED_LINES:
        message = f"the skill has {len(lines):,} lines, but should have fewer than {_ADVISED_LINES}"
        hint = "Move details into separate files, and link to those files from the skill."
        yield warning("advice.long", message, hint=hint)
    yield from check_leftovers(lines)


def check_leftovers(lines: Sequence[str], in_overlay: bool = False) -> Iterator[Diagnostic]:
    """Report conflict markers, placeholders and variables that were left in the text."""
    signs = ("<<<<<<<", ">>>>>>>", "<<USER_OVERLAY>>", r"\{[{%]")
    text = "".join(lines)
    if not any(re.search(sign, text) for sign in signs):
        return
    kinds = kinds_near(lines, signs)
    yield from _check_conflict_markers(lines, kinds)
    for found in _check_leftover_placeholders(lines, kinds):
        message = "the overlay placeholder has no effect in an overlay, so it stays as text"
        hint = "Remove the placeholder, or put it in backticks."
        milder = warning("overlay.placeholder", message, None, found.line, hint)
        yield milder if in_overlay else found
    for index, match in find_in_prose(_TEMPLATE_SYNTAX, lines, kinds):
        kind = "leftover template tag" if "{%" in match[0] else "leftover template variable"
        message = f"{match[0]} looks like a {kind}"
        hint = "Only *.tmpl files are rendered. To keep the braces as text, put them in backticks."
        yield warning("advice.unrendered", message, None, index + 1, hint)
        break


def check_upload(frontmatter: Frontmatter, sizes: Mapping[str, int]) -> Iterator[Diagnostic]:
    """Warn of each rule by which an upload would be rejected. `sizes` has each file by its path."""
    for rule, key, hint in (*_upload_faults_in_keys(frontmatter), *_upload_faults_in_files(sizes)):
        message = f"claude.ai would reject this skill, because {rule}"
        yield warning("upload.rejected", message, None, frontmatter.key_lines.get(key), hint)


def check_invisible(text: str) -> Iterator[Diagnostic]:
    """Warn once of characters that an agent reads and a person does not see."""
    # The pattern is slow on a long text, of which little is beyond ASCII.
    beyond = text.encode(errors="replace").translate(None, _ASCII).decode()
    if not (beyond and re.search(_INVISIBLE_RUN, beyond)):
        return
    harmless = re.compile(_HARMLESS_RUN)
    runs = [
        run
        for run in re.finditer(_INVISIBLE_RUN, text)
        if not harmless.fullmatch(text, *run.span())
    ]
    if runs:
        hidden = "".join(run[0] for run in runs)
        message = (
            f"this file has {count(len(hidden), 'invisible character')}, which an agent reads and "
            f"a person does not see; the first is U+{ord(hidden[0]):04X}"
        )
        hint = "Open the line in an editor that shows invisible characters, and delete them."
        yield warning("text.invisible", message, None, line_at(text, runs[0].start()), hint)


def is_markdown(name: str) -> bool:
    return name.lower().endswith((".md", ".markdown", ".mdx"))


def is_sample(name: str) -> bool:
    """Return whether a file's path in its skill marks it as sample data, not as instructions."""
    return bool(_SAMPLE_FOLDER.search(name))


def check_side_file(name: str, text: str) -> Iterator[Diagnostic]:
    """Report conflict markers and invisible characters in a file other than `SKILL.md`."""
    yield from check_invisible(text)
    if "<<<<<<<" in text and {*_CONFLICT.findall(text)} == {"<<<<<<<", ">>>>>>>"}:
        lines = split_lines(text)
        kinds = outline(lines).kinds if is_markdown(name) else [LineKind.TEXT] * len(lines)
        for found in _check_conflict_markers(lines, kinds):
            yield replace(found, severity="warning") if is_sample(name) else found


def check_live_syntax(lines: Iterable[tuple[int, str]]) -> Iterator[Diagnostic]:
    """Warn of each numbered line in which Claude Code would fill in `$1` or run a command."""
    for number, line in lines:
        if match := _ARGUMENT.search(line):
            message = f"Claude Code will replace {match[0]} with one of the skill's arguments"
            hint = f"To keep it as text, write \\{match[0]}."
            yield warning("overlay.argument", message, None, number, hint)
        if _COMMAND.search(line):
            message = "Claude Code runs the text after !` as a command when it loads the skill"
            hint = "To prevent that, put a space between the '!' and the backtick."
            yield warning("text.command", message, None, number, hint)


def _check_leftover_placeholders(
    lines: Sequence[str], kinds: Sequence[LineKind]
) -> Iterator[Diagnostic]:
    for index, line in enumerate(lines):
        if kinds[index] is LineKind.FRONTMATTER and (match := PLACEHOLDER.search(line)):
            message = f"{match[0]} is in the frontmatter"
            hint = "Move the placeholder below the frontmatter, into the body of the skill."
            yield error("placeholder.frontmatter", message, None, index + 1, hint)
    for index, match in find_in_prose(PLACEHOLDER, lines, kinds):
        message = f"{match[0]} was not replaced, so the agent would read it as text"
        hint = "The placeholder works only once, in SKILL.md. Remove it, or put it in backticks."
        yield error("placeholder.leftover", message, None, index + 1, hint)


def _check_conflict_markers(
    lines: Sequence[str], kinds: Sequence[LineKind]
) -> Iterator[Diagnostic]:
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
            message = "a code block contains merge conflict markers"
            hint = "Unless the markers are an example, resolve the conflict and delete them."
            yield warning("advice.conflict-in-code", message, None, number, hint)
        else:
            message = (
                "this file has merge conflict markers, which an agent would read as instructions"
            )
            hint = "Keep one side of the conflict and delete the markers."
            yield error("skill.conflict", message, None, number, hint)


def _check_name(frontmatter: Frontmatter, folder_name: str, host: Host) -> Iterator[Diagnostic]:
    name, line = frontmatter.values.get("name"), frontmatter.key_lines.get("name", 1)
    if name is None or name == "":
        hint = f"Add the line 'name: {valid_name_from(folder_name)}'."
        found = error("name.missing", "the frontmatter has no name", None, line, hint)
        yield from rate_for_host(found, Flaw.NO_NAME, host)
    elif not isinstance(name, str):
        hint = f'Put the name in quotes, as in name: "{valid_name_from(folder_name)}"'
        found = error("name.invalid", "the name is not a YAML string", None, line, hint)
        yield from rate_for_host(found, Flaw.NAME_NOT_TEXT, host)
    elif not is_valid_name(name):
        hint = f"{NAME_RULE}: name: {valid_name_from(name)}"
        found = error("name.invalid", f"{name!r} is not a valid name", None, line, hint)
        flaw = Flaw.LONG_NAME if len(name) > MAX_NAME else Flaw.ODD_NAME
        is_plain = name.isascii() and "/" not in name
        yield from rate_for_host(found, flaw if is_plain else flaw | Flaw.NAME_BEYOND_ASCII, host)
    elif not name.isascii() and host.drops(Flaw.NAME_BEYOND_ASCII):
        message = f"{host.name} will not load this skill, because its name is not ASCII"
        yield error("name.invalid", message, None, line, "Use only a to z, digits and hyphens.")
    elif name != folder_name:
        message = f"the name '{name}' differs from the folder's name, '{folder_name}'"
        hint = "Make the two names the same, so that agents and overlays find the same skill."
        yield warning("advice.name-mismatch", message, None, line, hint)


def check_description(frontmatter: Frontmatter, host: Host) -> Iterator[Diagnostic]:
    text, line = frontmatter.text("description"), frontmatter.key_lines.get("description", 1)
    if text is None and frontmatter.values.get("description") is not None:
        message = "the description is not a YAML string"
        yield error("description.invalid", message, None, line, "Put the value in double quotes.")
    elif not text:
        hint = "Add 'description:' with what the skill does and when to use it."
        found = error("description.missing", "the skill has no description", None, line, hint)
        yield from rate_for_host(found, Flaw.NO_DESCRIPTION, host)
    elif len(text) > MAX_DESCRIPTION:
        message = f"the description has {len(text):,} characters; the limit is {MAX_DESCRIPTION:,}"
        hint = "Shorten the description, and move the details into the body of the skill."
        found = error("description.too-long", message, None, line, hint)
        yield from rate_for_host(found, Flaw.LONG_DESCRIPTION, host)
    elif "description" in frontmatter.cut_short:
        message = f"' #' starts a YAML comment, so the description ends at {text[-20:]!r}"
        yield warning(
            "advice.cut-description", message, None, line, "Put the value in double quotes."
        )


def _check_value_types(frontmatter: Frontmatter, host: Host) -> Iterator[Diagnostic]:
    for key, wanted, type_name, flaw, hint in _TYPED_KEYS:
        value = frontmatter.values.get(key)
        if value is not None and not isinstance(value, wanted) and host.drops(flaw):
            message = (
                f"{host.name} will not load this skill, because its '{key}' is not {type_name}"
            )
            yield error("frontmatter.invalid", message, None, frontmatter.key_lines.get(key), hint)


def _check_other_keys(frontmatter: Frontmatter) -> Iterator[Diagnostic]:
    """Warn of an overlong `compatibility`, and of keys that look misspelt."""
    if len(frontmatter.text("compatibility") or "") > _MAX_COMPATIBILITY:
        message = f"'compatibility' is longer than {_MAX_COMPATIBILITY} characters"
        line = frontmatter.key_lines.get("compatibility")
        yield warning("advice.compatibility", message, None, line, "Shorten it.")
    # Agents keep adding keys, so an unknown key is reported only if it looks like a misspelling.
    unused = [key for key in _MEANINGFUL_KEYS if key not in frontmatter.values]
    for key, line in frontmatter.key_lines.items():
        if key not in _MEANINGFUL_KEYS and (meant := closest(key.lower(), unused, cutoff=0.88)):
            message = f"agents do not know the key '{key}'"
            yield warning("advice.misspelt-key", message, None, line, f"Did you mean '{meant}'?")


def _upload_faults_in_keys(frontmatter: Frontmatter) -> Iterator[tuple[str, str, str]]:
    """Yield each rule that the frontmatter breaks, with the key at fault and a hint."""
    name, description = frontmatter.text("name") or "", frontmatter.text("description") or ""
    if others := [key for key in frontmatter.values if key not in UPLOAD_KEYS]:
        hint = f"Build with '--host {UPLOAD}' to keep only these keys: {', '.join(UPLOAD_KEYS)}."
        yield f"its frontmatter may not have the keys {some_of(others)}", others[0], hint
    if not frontmatter.readable:
        yield "the frontmatter must be valid YAML", "", "Fix it as the warning above says."
    if not name:
        yield "the frontmatter must have a name", "name", "Add one."
    elif not (name.isascii() and is_valid_name(name)):
        yield "the name must be ASCII and valid", "name", "Use only a to z, digits and hyphens."
    if not 0 < len(description) <= MAX_DESCRIPTION:
        rule = f"the description must have 1 to {MAX_DESCRIPTION:,} characters"
        yield rule, "description", "Say briefly what the skill does and when to use it."
    for word in (each for each in _RESERVED_WORDS if each in name.lower()):
        yield f"the name may not hold the reserved word '{word}'", "name", "Rename the skill."
    if "<" in description or ">" in description:
        rule = "the description may not hold an angle bracket, < or >"
        yield rule, "description", "Reword the description without it."


def _upload_faults_in_files(sizes: Mapping[str, int]) -> Iterator[tuple[str, str, str]]:
    fewer = "Leave files out with the 'exclude' setting."
    if (size := sum(sizes.values())) >= _MOST_UPLOAD_BYTES:
        yield f"it unpacks to {size:,} bytes, and must stay under 30 MB", "", fewer
    if len(sizes) > _MOST_UPLOAD_FILES:
        yield f"it has {len(sizes):,} files, and the limit is {_MOST_UPLOAD_FILES}", "", fewer
    inner = [n for n in sizes if "/" in n and posixpath.basename(n).lower() == "skill.md"]
    if inner:
        rule = f"it has more than one SKILL.md: {some_of(inner, 3)}"
        yield rule, "", "Rename the others, or list them in the 'exclude' setting."
    if zips := [name for name in sizes if name.lower().endswith(".zip")]:
        yield f"it contains zip files: {some_of(zips, 3)}", "", fewer
