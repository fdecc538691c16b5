"""The MkDocs adapter: a page for each skill, which shows its layers and follows every save."""

from importlib.util import find_spec

# MkDocs finds the plugin in a base install too, and would show a failed import as a traceback.
if not all(map(find_spec, ("markdown_it", "pygments", "watchfiles"))):
    from mkdocs.exceptions import Abort

    raise Abort(
        "The skill-overlay plugin needs the 'mkdocs' extra of hatch-skill-overlay.\n"
        "  To install it, run: pip install markdown-it-py pygments watchfiles"
    )
