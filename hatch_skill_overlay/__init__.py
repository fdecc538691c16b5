"""Make any agent skill yours, and keep it yours through every upgrade.

The names in `__all__` are the public API. Every module of this package is private.
"""

# Importing `typing` for this would slow down the start of every command.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hatch_skill_overlay.api import RenderedSkill, RenderResult, render_skills
    from hatch_skill_overlay.diagnostics import Diagnostic
    from hatch_skill_overlay.edits.merge import merge_edit

__all__ = ["Diagnostic", "RenderResult", "RenderedSkill", "merge_edit", "render_skills"]

_MODULES = {
    "Diagnostic": "diagnostics",
    "RenderResult": "api",
    "RenderedSkill": "api",
    "merge_edit": "edits.merge",
    "render_skills": "api",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
