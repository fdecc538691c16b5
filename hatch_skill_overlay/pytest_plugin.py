"""The `rendered_skill` fixture. Every pytest run loads this module, so its imports are lazy."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hatch_skill_overlay.api import RenderedSkill, RenderResult

_FIXTURE = "rendered_skill"
_MARKER = "skill_overlay"
_RESULTS = pytest.StashKey["dict[str, RenderResult]"]()
_PROGRAM_OUTPUTS = pytest.StashKey[dict[Path, dict[str, Any]]]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_MARKER}(hosts=, overlays=, variables=, skills=, root=, home=): "
        f"choose how `{_FIXTURE}` is rendered.",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _FIXTURE not in metafunc.fixturenames:
        return
    options: dict[str, Any] = {}
    for marker in reversed(list(metafunc.definition.iter_markers(_MARKER))):
        options |= marker.kwargs
        if marker.args:
            pytest.fail(f"{_MARKER} takes only keywords, as in hosts=['codex']", pytrace=False)
    try:
        cases = _cases(metafunc, **options)
    except (TypeError, ValueError) as problem:
        reason = str(problem).removeprefix("_cases() ")
        raise pytest.Collector.CollectError(f"@pytest.mark.{_MARKER}: {reason}") from None
    metafunc.parametrize(_FIXTURE, list(cases.values()), ids=list(cases), indirect=True)


@pytest.fixture
def rendered_skill(request: pytest.FixtureRequest) -> RenderedSkill:
    """Each of the project's skills in turn, finished, and without personal overlays."""
    skill: RenderedSkill = request.param
    return skill


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """Swallow another fixture's failure over a broken skill, so that the skill's errors show."""
    try:
        yield
    except Exception:
        if not _errors_of(item):
            raise


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> None:
    """Fail the test of a skill that has errors. In the fixture, that would count as no failure."""
    if errors := _errors_of(pyfuncitem):
        # To syrupy, the snapshot of a test that ended early is unused.
        pyfuncitem.config.option.no_cleanup = True
        pytest.fail(errors, pytrace=False)
    arguments: dict[str, Any] = pyfuncitem.funcargs
    if _FIXTURE in arguments and hasattr(arguments.get("snapshot"), "use_extension"):
        from hatch_skill_overlay.snapshots import as_markdown

        arguments["snapshot"] = as_markdown(arguments["snapshot"])


def _errors_of(item: pytest.Item) -> str:
    """Return the diagnostics of the test's skill as text, if one of them is an error."""
    skill = item.callspec.params.get(_FIXTURE) if hasattr(item, "callspec") else None
    found = getattr(skill, "diagnostics", ())
    has_error = any(each.is_error for each in found)
    return "\n".join(each.format(item.config.rootpath) for each in found) if has_error else ""


def _cases(
    metafunc: pytest.Metafunc,
    /,
    *,
    hosts: Sequence[str] | str = (),
    overlays: Sequence[str] | str | None = None,
    variables: Mapping[str, object] | None = None,
    skills: Sequence[str] | str = (),
    root: str | Path | None = None,
    home: str | Path | None = None,
) -> dict[str, RenderedSkill]:
    """Return the skills by their test ids. Errors of the project as a whole are a case too."""
    from hatch_skill_overlay.api import RenderedSkill, render_to_result
    from hatch_skill_overlay.context.settings import Permission
    from hatch_skill_overlay.project.project import find_root

    test_folder, config = metafunc.definition.path.parent, metafunc.config
    results: dict[str, RenderResult] = config.stash.setdefault(_RESULTS, {})
    project = test_folder / root if root else find_root(test_folder) or config.rootpath
    home_folder = test_folder / home if home else None
    hosts, skills = ([each] if isinstance(each, str) else each for each in (hosts, skills))
    if not (overlays is None or isinstance(overlays, str)):
        overlays = ",".join(overlays) or "none"
    cases: dict[str, RenderedSkill] = {}
    for host in hosts or [""]:
        arguments = (project, {"host": host or None, "variables": variables}, overlays, home_folder)
        if repr(arguments) not in results:
            outputs = config.stash.setdefault(_PROGRAM_OUTPUTS, {}).setdefault(project, {})
            results[repr(arguments)] = render_to_result(*arguments, Permission.HOSTED, outputs)
        result = results[repr(arguments)]
        if result.skills and (unknown := set(skills) - set(result.skills)):
            raise ValueError(f"there is no skill {', '.join(sorted(unknown))}")
        found = {name: each for name, each in result.skills.items() if name in skills or not skills}
        own = {each for skill in result.skills.values() for each in skill.diagnostics}
        if rest := tuple(each for each in result.diagnostics if each.is_error and each not in own):
            found["(project)"] = RenderedSkill("", "", {}, rest)
        suffix = f"-{host}" if len(hosts) > 1 else ""
        cases |= {name + suffix: skill for name, skill in found.items()}
    return cases
