"""Keep personal text that lies among a project's files out of its finished skills."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.sources.personal.screen import Screen, Screened
from hatch_skill_overlay.sources.project.outputs import OutputFile
from hatch_skill_overlay.sources.project.skills import BuiltSkill

if TYPE_CHECKING:
    from hatch_skill_overlay.sources.project.tree import Tree


def screen_for(project: Project, layers: LayerChoice, skills: Sequence[BuiltSkill]) -> Screen:
    """The screen for an output of these skills. Without the personal layer, it is for others."""
    overlays = {o.path for skill in skills for o in skill.overlays if o.layer is Layer.WORKSPACE}
    overlays |= {f.source for skill in skills for f in skill.files if f.layer is Layer.WORKSPACE}
    files = {skill.source.file for skill in skills}
    return Screen(project, Layer.PERSONAL not in layers, files, overlays)


def without_personal_files(
    screen: Screen, skills: Sequence[BuiltSkill], tree: Tree | None
) -> tuple[tuple[BuiltSkill, ...], Tree | None, Screened]:
    """The skills and the tree without the files that are left out, and what the screen found."""
    inputs = [*(path for skill in skills for path in skill.inputs), *(tree.inputs if tree else ())]
    files = [*(file for skill in skills for file in skill.files), *(tree.shared if tree else ())]
    copies = {file.source for file in files if not file.rendered} - {*screen.skill_files}
    needed = {*inputs} - copies | {path for skill in skills for path in skill.partials}
    result = screen.judge(inputs, needed, sorted(screen.team_overlays))

    def kept(files: Sequence[OutputFile]) -> tuple[OutputFile, ...]:
        return tuple(file for file in files if file.source not in result.left_out)

    if tree:
        paths = tuple(path for path in tree.inputs if path not in result.left_out)
        tree = replace(tree, shared=kept(tree.shared), inputs=paths)
    return tuple(replace(skill, files=kept(skill.files)) for skill in skills), tree, result
