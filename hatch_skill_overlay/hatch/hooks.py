"""The entry point through which Hatch finds the plugin."""

from hatchling.plugin import hookimpl

from hatch_skill_overlay.hatch.build_hook import SkillOverlayHook
from hatch_skill_overlay.hatch.builder import SkillBuilder


@hookimpl
def hatch_register_build_hook() -> type[SkillOverlayHook]:
    return SkillOverlayHook


@hookimpl
def hatch_register_builder() -> type[SkillBuilder]:
    return SkillBuilder
