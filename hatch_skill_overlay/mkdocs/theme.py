"""Keep MkDocs' own theme and Material from loading anything from other hosts on our pages."""

from __future__ import annotations

from mkdocs.theme import Theme

_DOWNLOADS = ("highlightjs", "font")
_EMPTY_SHEETS = '<style id="hljs-light"></style><style id="hljs-dark"></style>'


def stop_downloads(theme: Theme) -> dict[str, object]:
    """Returns the options as they were, for the site's other pages."""
    before = {key: theme[key] for key in _DOWNLOADS if key in theme}
    theme.update(dict.fromkeys(before, False))
    return before


def with_working_dark_mode(html: str) -> str:
    """MkDocs' dark mode switches two highlight.js style sheets, and throws if they are missing."""
    head, end, body = html.partition("</head>")
    if end and 'js/darkmode.js"' in body and 'id="hljs-light"' not in head:
        return f"{head}{_EMPTY_SHEETS}{end}{body}"
    return html
