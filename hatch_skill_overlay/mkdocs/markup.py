"""The pieces of HTML that the index and the skills' pages share."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.text import split_lines, text_or_none, to_lf, unified_diff
from hatch_skill_overlay.installed.decisions import Decision
from hatch_skill_overlay.mkdocs.commonmark import TITLE_ID
from hatch_skill_overlay.mkdocs.view import Paths
from hatch_skill_overlay.pins.lint import CheckedWrapper, PinState

COPY_BUTTON = '<button type="button" class="so-copy" aria-live="polite">Copy</button>'

_DIFF_CLASSES = {"+": "so-added", "-": "so-removed", "@": "so-hunk"}
_PIN_COLOURS = {PinState.PINNED: "workspace", PinState.UNVERIFIED: "error"}
_COMMAND = re.compile(r"'(skill-overlay [^'\n]+)'|(?<=: )(skill-overlay [^;,\n]+)")
"""A command in a hint, which stands either in quotes or after a colon."""
_FAR_FROM_A_CHANGE = re.compile(r"\A(.{50}\S{0,30})\s.{30,}\s(\S.{49,})\Z", re.DOTALL)
_TEXT_TITLES = {
    "base": "Before",
    "yours": "Yours",
    "theirs": "Upstream now",
    "proposal": "Proposal",
    "nearby": "Upstream changed",
}


def badge(kind: str, label: str = "") -> str:
    """Return a badge in the colour of `kind`, which is a layer or a severity."""
    return f'<span class="so-badge so-{kind}">{escape(label or kind.capitalize())}</span>'


def title_html(text: str) -> str:
    return f'<h1 id="{TITLE_ID}">{escape(text)}</h1>'


def link_html(url: str, text: str, attributes: str = "") -> str:
    return f'<a href="{url}"{attributes}>{escape(text)}</a>'


def command_html(command: str) -> str:
    return f'<span class="so-command"><code>{escape(command)}</code>{COPY_BUTTON}</span>'


def table_html(label: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a table of HTML cells. On a phone each cell gets a line, with its column's name."""
    html = f"<tr><th>{'</th><th>'.join(columns)}</th></tr>"
    for cells in rows:
        named = zip(columns, cells, strict=True)
        html += f"<tr>{''.join(f'<td data-name={n!r}><div>{c}</div></td>' for n, c in named)}</tr>"
    return f'<table class="so-table so-records" aria-label="{label}">{html}</table>'


def marked_html(words: Iterable[tuple[str, bool]]) -> str:
    """Join the words, mark those that are paired with true, and shorten long runs of others."""
    runs = [(new, "".join(w for w, _ in run)) for new, run in groupby(words, itemgetter(1))]
    html = ""
    for is_new, text in runs:
        if not is_new and len(runs) > 1:
            text = _FAR_FROM_A_CHANGE.sub(r"\1 … \2", text)
        html += f"<mark>{escape(text)}</mark>" if is_new else escape(text)
    return html.replace("</mark> <mark>", " ")


def diff_html(diff: str) -> str:
    """Return a unified diff as a coloured block."""
    html = "".join(
        f'<span class="{_DIFF_CLASSES.get(line[0], "")}">{escape(line)}</span>'
        for line in split_lines(diff)
    )
    return f'<pre class="so-code so-diff"><code class="nohighlight">{html}</code></pre>'


def files_diff_html(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> str:
    """Return the diff of each file that differs, below the file's name."""
    html = ""
    for path in {**new, **old}:
        if (pair := [old.get(path, b""), new.get(path, b"")])[0] == pair[1]:
            continue
        name = f'<p class="so-label"><code>{escape(path)}</code></p>'
        before, after = map(text_or_none, pair)
        if before is None or after is None:
            html += f"{name}<p>This file differs, and is not text.</p>"
        elif lines := split_lines(unified_diff(to_lf(before), to_lf(after), "", "")):
            html += name + diff_html("".join(lines[2:]))
    return html


def diagnostics_html(diagnostics: Iterable[Diagnostic], paths: Paths) -> str:
    html = ""
    for found in sorted(diagnostics, key=lambda found: found.severity):
        place = f"<code>{escape(paths.show(found.path, found.line))}</code> " if found.path else ""
        hint = f'<br><span class="so-muted">{_hint_html(found.hint)}</span>' if found.hint else ""
        html += (
            f'<div class="so-problem so-{found.severity}" role="note">{badge(found.severity)} '
            f'{place}{escape(found.message)} <span class="so-muted">[{found.id}]</span>{hint}</div>'
        )
    return html


def decision_html(decision: Decision, paths: Paths, subject: str = "") -> str:
    """Return a question with its answers, and its texts with the differing words marked."""
    place = paths.show(decision.path, decision.line) if decision.path else ""
    rows = "".join(
        f'<dt>{_TEXT_TITLES[label]}</dt><dd class="so-text so-{label}">'
        f"{marked_html(decision.words_of(label)) or '(nothing)'}</dd>"
        for label in decision.texts
    )
    for answer, command in decision.command_lines.items():
        rows += f"<dt>To {answer} it</dt><dd>{command_html(command)}</dd>"
    return (
        f'<div class="so-problem so-decision so-error"><div class="so-label">{subject}'
        f"<code>{escape(place)}</code></div>{_hint_html(decision.question)}<dl>{rows}</dl></div>"
    )


def pin_badge(checked: CheckedWrapper) -> str:
    """Return a badge whose colour tells whether the wrapped skill is at its pinned version."""
    return badge(_PIN_COLOURS.get(checked.state, "warning"), checked.state)


def wrappers_html(
    wrappers: Sequence[CheckedWrapper],
    denied: Mapping[Path, Sequence[str]],
    urls: Mapping[Path, str],
    paths: Paths,
) -> str:
    """Return a table of each `X.yaml`'s pin and grant. `denied` has what is in force of each."""
    rows, below = [], ""
    for checked in wrappers:
        wrapper, pin = checked.wrapper, checked.wrapper.pin
        url = urls.get(wrapper.path)
        name = link_html(url, wrapper.name) if url else escape(wrapper.name)
        state = f"{pin_badge(checked)} {escape(pin.short) if pin else ''}"
        scopes = escape(", ".join(wrapper.runner.scopes)) or "none"
        rows.append([name, state, scopes, escape(", ".join(wrapper.runner.tools)) or "no list"])
        in_force = tuple(each for each in wrapper.denied if each in denied.get(wrapper.path, ()))
        for label, text in replace(wrapper, denied=in_force).decisions:
            below += f"<p>{escape(f'{wrapper.name}: {label} {text}')}</p>"
        if unenforced := ", ".join(each for each in wrapper.denied if each not in in_force):
            command = shlex.join(["skill-overlay", "install", paths.show(wrapper.path)])
            words = f"{wrapper.name} may run {unenforced} until you install its grant:"
            below += f"<p>{escape(words)} {command_html(command)}</p>"
    # The hints name local paths.
    if paths.is_local:
        below += diagnostics_html((found for each in wrappers for found in each.diagnostics), paths)
    columns = ["Wrapped as", "Pin", "Scopes", "Tools"]
    return table_html("Pins and grants", columns, rows) + below if rows else ""


def _hint_html(hint: str) -> str:
    """Return the text as HTML, with each of our commands as code."""
    parts = enumerate(_COMMAND.split(hint))
    return "".join(command_html(part) if at % 3 else escape(part) for at, part in parts if part)
