"""Read the steps of a runx graph, and compare each step with the `X.yaml` of its skill."""

from __future__ import annotations

import re
from collections.abc import Sequence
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
from hatch_skill_overlay.document.yaml_editor import YamlValue, parse_yaml
from hatch_skill_overlay.pins.borrowed import find_skill_file, no_such_skill, parse_ref
from hatch_skill_overlay.pins.lint import CheckedWrapper
from hatch_skill_overlay.pins.scopes import (
    SCOPES,
    covers_scope,
    grants_tool,
    meets,
    scopes_of_tool,
    tools_for_scopes,
)
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER, is_yaml
from hatch_skill_overlay.project.project import Project

_LOOKS_LIKE_GRAPH = re.compile(r"(?ms)^(?:steps| +graph|methods|runners):.*?[\s{]skill:")


@dataclass(frozen=True)
class GraphStep:
    """One step of a graph. Its `scopes` and `tools` are `None` where nothing sets a limit."""

    graph: Path
    line: int
    id: str
    skill: str | None
    runner: str | None
    scopes: tuple[str, ...] | None
    tools: tuple[str, ...] | None
    overlay: Path | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    def target(self, root: Path) -> Path | None:
        """Return the `X.yaml` or the skill's file that `skill` leads to, if `skill` is a path."""
        for start in (self.graph.parent, root) if self.skill else ():
            path = absolute_path((self.skill or "").replace("\\", "/"), start)
            manifest = path if is_yaml(path) else path / WRAPPER_FILE
            if found := manifest if reader.is_file(manifest) else find_skill_file(path):
                return found
        return None


def read_steps(path: Path) -> list[GraphStep]:
    """Return the steps of the graphs in a YAML file. Other YAML has none, however broken it is."""
    text = ""
    try:
        text = read_text(path)
        document = parse_yaml(text, path)
    except SkillOverlayError:
        if _LOOKS_LIKE_GRAPH.search(text):
            raise
        return []
    # A part that has another form belongs to some other tool.
    starts, items = [document], []
    for key in ("runners", "methods"):
        with suppress(SkillOverlayError):
            starts += document[key].table().values()
    for start, keys in product(starts, (["steps"], ["graph", "steps"])):
        with suppress(SkillOverlayError):
            listed = start.at(keys).items()
            items += listed if any(map(_is_step, listed)) else []
    return [_parse_graph_step(item) for item in items]


def bounded(step: GraphStep, overlays: Sequence[CheckedWrapper], project: Project) -> GraphStep:
    """Narrow a step's scopes and tools to its skill's `X.yaml`, or report that it has none."""
    if step.skill is None:
        return step
    target = step.target(project.root)
    real = target and real_path(target)
    if own := next((each for each in overlays if real_path(each.wrapper.path) == real), None):
        return _limit_by_grant(step, own)
    if raw := next((each for each in overlays if _wraps_skill(each, step.skill, real)), None):
        overlay = short_path(raw.wrapper.path, project.root)
        return _with_raw_skill_warning(
            step, f"Point the step to the skill's permissions file instead: {overlay}"
        )
    if target is None:
        if own := next((each for each in overlays if each.wrapper.skill == step.skill), None):
            return _limit_by_grant(step, own)
        if WRAPPERS_FOLDER in step.skill:
            hint = "Correct the path, or write the X.yaml with 'skill-overlay wrap'."
            found = no_such_skill(repr(step.skill), hint, step.graph, step.line)
            return replace(step, diagnostics=(found,))
    elif not (is_yaml(target) or _is_own_skill(target, project)):
        command = f"skill-overlay wrap {short_path(target, project.root)}"
        hint = f"The skill has no X.yaml yet. Write one with '{command}'."
        return _with_raw_skill_warning(step, hint)
    return step


def _is_step(item: YamlValue) -> bool:
    """Return whether a list item is a graph's step. CI pipelines have `steps` too."""
    if not item.is_table:
        return False
    return bool(item["skill"] or (item["id"] and (item["tool"] or item["scopes"])))


def _parse_graph_step(item: YamlValue) -> GraphStep:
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


def _wraps_skill(governed: CheckedWrapper, name: str, file: Path | None) -> bool:
    """Return whether the `X.yaml` wraps the skill at `file`, or with no file, the named one."""
    borrowed, wrapper = governed.borrowed, governed.wrapper
    if file:
        beside = file.name == WRAPPER_FILE and find_skill_file(file.parent)
        return bool(borrowed and real_path(borrowed.file) == real_path(beside or file))
    named, wrapped = parse_ref(name), parse_ref(wrapper.ref or wrapper.skill)
    return bool(named and wrapped and (named.vendor, named.name) == (wrapped.vendor, wrapped.name))


def _is_own_skill(file: Path, project: Project) -> bool:
    """Return whether the skill lies in a source folder, or has a runx manifest beside it."""
    # The root does not count as a source folder, since it holds other people's skills too.
    has_source = any(each != project.root and file.is_relative_to(each) for each in project.sources)
    return has_source or any(reader.is_file(file.with_name(n)) for n in (WRAPPER_FILE, "run.yaml"))


def _with_raw_skill_warning(step: GraphStep, hint: str) -> GraphStep:
    """Return the step with a warning that it names a skill directly, and not its `X.yaml`."""
    message = f"step '{step.id}' names {step.skill} directly, so its permissions are not checked"
    found = warning("graph.raw-skill", message, step.graph, step.line, hint)
    return replace(step, diagnostics=(found,))


def _limit_by_grant(step: GraphStep, governed: CheckedWrapper) -> GraphStep:
    """Return the step with only the scopes and tools that the `X.yaml` grants too."""
    wrapper = governed.wrapper
    runner = next((each for each in wrapper.runners if each.name == step.runner), wrapper.runner)
    scopes = runner.scopes if step.scopes is None else _shared_scopes(step.scopes, runner.scopes)
    offered = runner.tools or tuple(tools_for_scopes(runner.scopes)) or None
    tools = offered if step.tools is None else step.tools
    if tools is not None:
        allowed = (tool for tool in tools if not runner.tools or grants_tool(runner.tools, tool))
        tools = tuple(tool for tool in allowed if _is_usable(tool, scopes, runner.scopes))
    found: tuple[Diagnostic, ...] = ()
    # An overlay that grants nothing has its own error.
    if runner.scopes and not scopes:
        message = (
            f"step '{step.id}' can do nothing, as it asks only for permissions that the skill lacks"
        )
        hint = f"Ask for a permission that the skill's X.yaml gives: {', '.join(runner.scopes)}."
        found += (warning("graph.no-scopes", message, step.graph, step.line, hint),)
    if step.runner not in (None, runner.name):
        message = (
            f"step '{step.id}' names the runner '{step.runner}', "
            "which the skill's X.yaml does not define"
        )
        hint = (
            "Use one of the runners in that file: "
            f"{', '.join(each.name for each in wrapper.runners)}."
        )
        found += (warning("graph.unknown-runner", message, step.graph, step.line, hint),)
    return replace(step, scopes=scopes, tools=tools, overlay=wrapper.path, diagnostics=found)


def _is_usable(tool: str, scopes: Sequence[str], granted: Sequence[str]) -> bool:
    """Return whether a step that has `scopes`, out of the `granted` scopes, can use the tool."""
    used = [scope for scope, _ in scopes_of_tool(tool)]
    # Scopes are open strings. If we cannot tell which of them the tool uses, any will do.
    if used and (any(meets(granted, scope) for scope in used) or set(granted) <= set(SCOPES)):
        return any(meets(scopes, scope) for scope in used)
    return bool(scopes)


def _shared_scopes(one: Sequence[str], other: Sequence[str]) -> tuple[str, ...]:
    """Return the scopes that both lists allow, taking the narrower where one is a wildcard."""
    both = [scope for scope in one if any(covers_scope(each, scope) for each in other)]
    both += [scope for scope in other if any(covers_scope(each, scope) for each in one)]
    return tuple(dict.fromkeys(both))
