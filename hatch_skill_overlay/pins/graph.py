"""The steps of a runx graph, each with what it may do once its skill's overlay has a say."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, short_path, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.text import read_text
from hatch_skill_overlay.document.yaml_editor import Value, parse_yaml
from hatch_skill_overlay.pins.borrowed import missing, parse_ref, skill_file
from hatch_skill_overlay.pins.lint import Governed
from hatch_skill_overlay.pins.needs.declared import needs_of_tool
from hatch_skill_overlay.pins.needs.model import SCOPES
from hatch_skill_overlay.pins.scopes import allows, intersection, meets, tools_for
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER, is_yaml
from hatch_skill_overlay.project.project import Project

_LOOKS_LIKE_GRAPH = re.compile(r"(?ms)^(?:steps| +graph|methods|runners):.*?[\s{]skill:")
_MANIFESTS = (WRAPPER_FILE, "run.yaml")


@dataclass(frozen=True)
class GraphStep:
    graph: Path
    line: int
    id: str
    skill: str | None
    runner: str | None
    scopes: tuple[str, ...] | None
    """`None` where nothing sets a limit. So for `tools`."""
    tools: tuple[str, ...] | None
    overlay: Path | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    def target(self, root: Path) -> Path | None:
        """The `X.yaml` or the skill's file that `skill` leads to, if it is a path."""
        for start in (self.graph.parent, root) if self.skill else ():
            path = absolute_path((self.skill or "").replace("\\", "/"), start)
            manifest = path if is_yaml(path) else path / WRAPPER_FILE
            if found := manifest if reader.is_file(manifest) else skill_file(path):
                return found
        return None


def read_steps(path: Path) -> list[GraphStep]:
    """The steps of the graphs in a YAML file.

    Other YAML has none, however broken: pipelines have `steps` too, but name no skill.
    """
    text = ""
    try:
        text = read_text(path)
        document = parse_yaml(text, path)
    except SkillOverlayError:
        if _LOOKS_LIKE_GRAPH.search(text):
            raise
        return []
    return [_step(item) for items in _step_lists(document) for item in items]


def _step_lists(document: Value) -> Iterator[list[Value]]:
    """Each list of graph steps in the document. A part of another form is some other tool's."""
    starts = [document]
    for key in ("runners", "methods"):
        with suppress(SkillOverlayError):
            starts += document[key].table().values()
    for start, keys in product(starts, (["steps"], ["graph", "steps"])):
        with suppress(SkillOverlayError):
            if any(map(_is_step, items := start.at(keys).items())):
                yield items


def bounded(step: GraphStep, overlays: Sequence[Governed], project: Project) -> GraphStep:
    """The step with its effective grant, or else with the reason why no overlay bounds it."""
    if step.skill is None:
        return step
    target = step.target(project.root)
    real = target and real_path(target)
    if own := next((each for each in overlays if real_path(each.wrapper.path) == real), None):
        return _limited_by(step, own)
    if raw := next((each for each in overlays if _is_wrapped_by(each, step.skill, real)), None):
        overlay = short_path(raw.wrapper.path, project.root)
        return _with_raw_skill_warning(step, f"Name its overlay instead: {overlay}")
    if target is None:
        if own := next((each for each in overlays if each.wrapper.skill == step.skill), None):
            return _limited_by(step, own)
        if WRAPPERS_FOLDER in step.skill:
            hint = "Correct the path, or write the overlay with 'skill-overlay wrap'."
            found = missing(repr(step.skill), hint, step.graph, step.line)
            return replace(step, diagnostics=(found,))
    elif not (is_yaml(target) or _is_own(target, project)):
        command = f"skill-overlay wrap {short_path(target, project.root)}"
        return _with_raw_skill_warning(step, f"It has no overlay yet. Write one with '{command}'.")
    return step


def _is_step(item: Value) -> bool:
    return item.is_table and bool(
        item["skill"] or (item["id"] and (item["tool"] or item["scopes"]))
    )


def _step(item: Value) -> GraphStep:
    scopes, tools = item["scopes"], item["allowed_tools"]
    # `run.yaml` names a method after a `#`.
    skill, _, method = item["skill"].text().partition("#")
    return GraphStep(
        item.path,
        item["skill"].line,
        item["id"].text(),
        skill or None,
        item["runner"].text() or method or None,
        scopes.texts() if scopes else None,
        tools.texts() if tools else None,
    )


def _is_wrapped_by(governed: Governed, name: str, file: Path | None) -> bool:
    borrowed, wrapper = governed.borrowed, governed.wrapper
    if file:
        beside = file.name == WRAPPER_FILE and skill_file(file.parent)
        return bool(borrowed and real_path(borrowed.file) == real_path(beside or file))
    named, wrapped = parse_ref(name), parse_ref(wrapper.ref or wrapper.skill)
    return bool(named and wrapped and (named.vendor, named.name) == (wrapped.vendor, wrapped.name))


def _is_own(file: Path, project: Project) -> bool:
    """Whether the skill is the project's own: in a source folder, or with a manifest beside it.

    The root does not count as a source folder, since it holds other people's skills too.
    """
    has_source = any(each != project.root and file.is_relative_to(each) for each in project.sources)
    return has_source or any(reader.is_file(file.with_name(name)) for name in _MANIFESTS)


def _with_raw_skill_warning(step: GraphStep, hint: str) -> GraphStep:
    message = f"step '{step.id}' runs {step.skill} raw, so no pin or grant holds for it"
    found = warning("graph.raw-skill", message, step.graph, step.line, hint)
    return replace(step, diagnostics=(found,))


def _limited_by(step: GraphStep, governed: Governed) -> GraphStep:
    wrapper = governed.wrapper
    runner = next((each for each in wrapper.runners if each.name == step.runner), wrapper.runner)
    scopes = runner.scopes if step.scopes is None else intersection(step.scopes, runner.scopes)
    offered = runner.tools or tuple(tools_for(runner.scopes)) or None
    tools = offered if step.tools is None else step.tools
    if tools is not None:
        allowed = (tool for tool in tools if not runner.tools or allows(runner.tools, tool))
        tools = tuple(tool for tool in allowed if _is_usable(tool, scopes, runner.scopes))
    found = tuple(_no_scopes_warning(step, runner.scopes)) if not scopes else ()
    if step.runner not in (None, runner.name):
        message = f"step '{step.id}' names the runner '{step.runner}', which its overlay lacks"
        hint = f"The overlay has: {', '.join(each.name for each in wrapper.runners)}."
        found += (warning("graph.unknown-runner", message, step.graph, step.line, hint),)
    return replace(step, scopes=tuple(scopes), tools=tools, overlay=wrapper.path, diagnostics=found)


def _is_usable(tool: str, scopes: Sequence[str], granted: Sequence[str]) -> bool:
    """Whether a step with these of the overlay's scopes has a use for the tool.

    Scopes are open strings. If we cannot tell which of them a tool serves, any will do.
    """
    served = [scope for scope, _ in needs_of_tool(tool)]
    if any(meets(granted, scope) for scope in served) or set(granted) <= set(SCOPES):
        return any(meets(scopes, scope) for scope in served) if served else bool(scopes)
    return bool(scopes)


def _no_scopes_warning(step: GraphStep, granted: Sequence[str]) -> Iterator[Diagnostic]:
    # An overlay that grants nothing has its own error.
    if granted:
        message = f"step '{step.id}' shares no scope with its overlay, so it may do nothing"
        hint = f"The overlay grants {', '.join(granted)}."
        yield warning("graph.no-scopes", message, step.graph, step.line, hint)
