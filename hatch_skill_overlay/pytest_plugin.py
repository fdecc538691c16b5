"""The `rendered_skill` fixture. Every pytest run loads this, so the rest waits until it is used."""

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
    results = metafunc.config.stash.setdefault(_RESULTS, {})
    try:
        cases = _cases(
            metafunc.definition.path.parent, metafunc.config.rootpath, results, **options
        )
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
    """Another fixture that stumbles over a broken skill must not hide what is wrong with it."""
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
    """The diagnostics of the test's skill, if one of them is an error."""
    skill = item.callspec.params.get(_FIXTURE) if hasattr(item, "callspec") else None
    found = getattr(skill, "diagnostics", ())
    has_error = any(each.is_error for each in found)
    return "\n".join(each.format(item.config.rootpath) for each in found) if has_error else ""


def _cases(
    test_folder: Path,
    pytest_root: Path,
    results: dict[str, RenderResult],
    /,
    *,
    hosts: Sequence[str] | str = (),
    overlays: Sequence[str] | str | None = None,
    variables: Mapping[str, object] | None = None,
    skills: Sequence[str] | str = (),
    root: str | Path | None = None,
    home: str | Path | None = None,
) -> dict[str, RenderedSkill]:
    """The skills by their test ids. What is wrong with the project as a whole is a case too."""
    from hatch_skill_overlay.api import RenderedSkill, render_for_tests
    from hatch_skill_overlay.project.project import find_root

    project = test_folder / root if root else find_root(test_folder) or pytest_root
    home_folder = test_folder / home if home else None
    hosts, skills = ([each] if isinstance(each, str) else each for each in (hosts, skills))
    if not (overlays is None or isinstance(overlays, str)):
        overlays = ",".join(overlays) or "none"
    cases: dict[str, RenderedSkill] = {}
    for host in hosts or [""]:
        arguments = (project, host or None, overlays, home_folder, variables)
        if (result := results.get(repr(arguments))) is None:
            result = results[repr(arguments)] = render_for_tests(*arguments)
        if result.skills and (unknown := set(skills) - set(result.skills)):
            raise ValueError(f"there is no skill {', '.join(sorted(unknown))}")
        found = {name: each for name, each in result.skills.items() if name in skills or not skills}
        own = {each for skill in result.skills.values() for each in skill.diagnostics}
        if rest := tuple(each for each in result.diagnostics if each.is_error and each not in own):
            found["(project)"] = RenderedSkill("", "", {}, rest)
        cases |= {
            f"{name}-{host}" if len(hosts) > 1 else name: each for name, each in found.items()
        }
    return cases
