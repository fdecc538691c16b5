"""What we change about the theme: no downloads on our pages, and no compiling on each save."""

from __future__ import annotations

from jinja2.bccache import Bucket, BytecodeCache
from mkdocs.theme import Theme

_DOWNLOADS = ("highlightjs", "font")
_EMPTY_SHEETS = '<style id="hljs-light"></style><style id="hljs-dark"></style>'


class CompiledTemplates(BytecodeCache):
    """A cache of the theme's compiled templates that outlives a rebuild.

    Jinja drops an entry whose template has changed.
    """

    def __init__(self) -> None:
        self._entries: dict[str, bytes] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        if bucket.key in self._entries:
            bucket.bytecode_from_string(self._entries[bucket.key])

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._entries[bucket.key] = bucket.bytecode_to_string()


def stop_downloads(theme: Theme) -> dict[str, object]:
    """Turn off the theme's downloads.

    Returns the options as they were, for the site's other pages.
    """
    before = {key: theme[key] for key in _DOWNLOADS if key in theme}
    theme.update(dict.fromkeys(before, False))
    return before


def with_working_dark_mode(html: str) -> str:
    """The page with empty highlight.js style sheets, if its dark mode lacks them.

    MkDocs' dark mode switches two such sheets, and throws if they are missing.
    """
    head, end, body = html.partition("</head>")
    if end and 'js/darkmode.js"' in body and 'id="hljs-light"' not in head:
        return f"{head}{_EMPTY_SHEETS}{end}{body}"
    return html
