import subprocess
import sys

import pytest

from tests.pins.support import DIGEST, MISSING, OVERLAY, STALE, UNBOUNDED, VENDORED, ids, pin

WRAPS = f"wraps: {{path: ./{VENDORED}, version: '{pin(DIGEST)}'}}\n"
RUNNERS = "runners: {default: {scopes: [fs.read], runx: {allowed_tools: [fs.read]}}}\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (WRAPS + RUNNERS, []),
        (WRAPS, ["runx.overlay.scope.empty"]),
        (WRAPS + "runners: {a: {runx: {scopes: [fs.read]}}}", [UNBOUNDED]),
        (WRAPS.replace("vendor", "gone") + RUNNERS, [MISSING]),
        (WRAPS.replace("sha256:", "sha256:0") + RUNNERS, [STALE]),
        ("wraps: vendor/digest\n" + RUNNERS, ["wrap.unpinned"]),
        (WRAPS.replace("./", "https://example.invalid/") + RUNNERS, ["wrap.unverified"]),
        (WRAPS + RUNNERS + "runx: {overlay: {pinned_digest: 'sha256:0'}}", ["yaml.invalid"]),
        (WRAPS + RUNNERS + "runx: {overlay: {format: 3}}", ["format.newer"]),
        (WRAPS + RUNNERS + "runx: {overlay: {denied_commands: ['a), b']}}", ["yaml.invalid"]),
        (WRAPS + RUNNERS + "runx: {overlay: {accepted: {secret-0: }}}", ["yaml.invalid"]),
        (WRAPS + RUNNERS + RUNNERS, ["yaml.invalid"]),
        (WRAPS + "runners: [a]", ["yaml.invalid"]),
        ("wraps: [", ["yaml.invalid"]),
        ("", [MISSING]),
    ],
)
@pytest.mark.parametrize("paths", [[], [OVERLAY], ["skills-overlays"]])
def test_an_x_yaml_is_linted(report, project, vendored, text, expected, paths):
    project.write(OVERLAY, text)
    assert ids(report("check", "--strict", *paths, code=int(bool(expected)))) == expected


@pytest.mark.parametrize("name", ["run.sh", "new.sh", "made.sh"])
def test_a_changed_script_is_drift(cli, project, vendored, name):
    for script in ("run.sh", "made.sh", "made.sh.tmpl"):
        project.write(f"vendor/digest/{script}", "echo 1\n")
    cli("wrap", vendored)
    cli("check", "--strict")
    project.write(f"vendor/digest/{name}", "echo 2\n")
    assert f"upstream changed {name}" in cli("check").stdout
    cli("check", "--strict", code=1)
    project.write("skill-overlay.toml", f'ignore = ["{STALE}"]')
    cli("check", "--strict")


def test_a_registry_can_be_given_and_no_own_skill_is_needed(cli, report, project, home):
    home.write("reg/acme/digest/1.0/SKILL.md", DIGEST)
    ours = f"runx: {{overlay: {{pinned_digest: '{pin(DIGEST)}'}}}}\n"
    project.write(OVERLAY, f"wraps: acme/digest@1.0\n{RUNNERS}{ours}")
    assert ids(report("check", code=1)) == [MISSING]
    cli("check", "--strict", "--registry", home / "reg")


def test_advice_on_a_borrowed_skill_comes_only_when_it_is_named(cli, report, project):
    cli("wrap", project.write(VENDORED, DIGEST + "More.\n" * 500))
    assert ids(report("check")) == []
    assert ids(report("check", "vendor/digest")) == ["advice.long"]


@pytest.mark.parametrize("name", [VENDORED, "../vendor/digest", "acme/digest@1.2.0"])
def test_a_step_that_names_the_raw_skill_is_reported(report, project, wrapped, name):
    graph = project.write("flows/g.yml", f"steps:\n  - id: one\n    skill: {name}\n")
    for paths in ([], [graph]):
        [found] = report("check", "--strict", *paths, code=1)["diagnostics"]
        assert (found["id"], found["line"]) == ("graph.raw-skill", 3)
        assert OVERLAY in found["hint"]


def test_a_skill_without_an_overlay_is_raw_unless_it_is_your_own(report, project, vendored):
    project.write("skills/digest/SKILL.md", DIGEST)
    project.write("g.yaml", "steps: [{id: a, skill: skills/digest}, {id: b, skill: vendor/digest}]")
    [found] = report("check")["diagnostics"]
    assert "step 'b'" in found["message"]


def test_the_tools_of_a_step_follow_its_scopes(report, project, wrapped):
    project.write("own/SKILL.md", DIGEST)
    project.write("own/run.yaml", "methods: {}\n")
    project.write(
        "flow/run.yaml",
        "methods:\n  go:\n    steps:\n"
        "      - {id: a, skill: ../skills-overlays/acme/digest#default, scopes: [web.read]}\n"
        "      - {id: b, tool: {module: b.mjs, export: b}}\n"
        "      - {id: c, skill: ../own#go}\n"
        "      - {id: d, skill: ../vendor/digest#go}\n",
    )
    result = report("check", "flow/run.yaml")
    assert [step["effective_tools"] for step in result["steps"]] == [["web.search"], *[None] * 3]
    assert [(d["id"], d["line"]) for d in result["diagnostics"]] == [("graph.raw-skill", 7)]


@pytest.mark.parametrize(
    "shape",
    [
        "steps: {}",
        "runners:\n  main:\n    graph:\n      steps: {}",
        "runners:\n  main:\n    steps: {}",
        "methods:\n  main:\n    steps: {}",
    ],
)
def test_a_step_gets_what_both_it_and_the_overlay_allow(cli, report, project, wrapped, shape):
    project.write(OVERLAY, project.read(OVERLAY).replace("web.read]", "web.read, 'repo:*']"))
    steps = [
        f"{{id: a, skill: {OVERLAY}, scopes: [fs.read, fs.write, 'repo:read', 'repo:a:b'],"
        " allowed_tools: [fs.read, shell.exec]}",
        "{id: b, skill: ../skills-overlays/acme/digest, runner: other}",
        f"{{id: c, skill: {OVERLAY}, scopes: ['fs.*']}}",
        "{id: d, tool: fs.write, scopes: [fs.write]}",
    ]
    project.write("flow/X.yaml", shape.format(f"[{', '.join(steps)}]"))
    result = report("check")
    assert [(s["effective_scopes"], s["effective_tools"]) for s in result["steps"]] == [
        (["fs.read", "repo:read"], ["fs.read"]),
        (["fs.read", "web.read", "repo:*"], ["fs.read", "web.search"]),
        ([], []),
        (["fs.write"], None),
    ]
    assert ids(result) == ["graph.unknown-runner", "graph.no-scopes"]
    assert "fs.read, repo:read" in cli("check").stdout


@pytest.mark.parametrize(
    "text",
    [
        "on: push\njobs:\n  test:\n    steps:\n      - {id: a, run: make}\n",
        "steps:\n  - id: build\n    name: docker\n  - script: make\n  - wait\n",
        "steps: 3\n",
        "- {steps: [a], skill: qa}\n",
        "steps:\n  test: {skill: qa}\n",
        "steps: []\n---\nb: 1\n",
        "steps:\n{{- range .Values }}\n  - a: [\n",
        b"steps: \x97\n",
    ],
)
def test_other_yaml_is_no_graph(report, project, wrapped, text):
    path = project.write("ci/other.yml", text)
    for paths in ([], [path]):
        assert report("check", "--strict", *paths)["steps"] == []


def test_a_broken_graph_and_a_missing_overlay_are_errors(report, project):
    project.write("a.yaml", "steps:\n  - id: a\n    skill: [\n")
    project.write("b.yaml", f"steps:\n  - id: a\n    skill: {OVERLAY}\n")
    assert ids(report("check", code=1)) == ["yaml.invalid", MISSING]


def test_status_shows_pin_drift_and_grant(cli, report, project, wrapped):
    row = f"acme/digest {pin(DIGEST)[:19]} pinned fs.read, web.read fs.read, web.search"
    assert row in " ".join(cli("status").stdout.split())
    project.write(VENDORED, DIGEST + "More.\n")
    result = report("status")
    [found] = result["wrapped"]
    assert (found["pin"], found["state"], ids(result)) == (pin(DIGEST), "stale", [STALE])
    assert found["drift"] == {"files": ["SKILL.md"], "causes": ["upstream"], "diff": ""}


@pytest.mark.parametrize("command", ["check", "status"])
def test_yaml_is_not_imported_without_such_a_file(project, command):
    project.write("mkdocs.yml", "site_name: A\n")
    project.overlay("Ours.\n")
    code = (
        "import sys; from hatch_skill_overlay.cli.main import cli;"
        f"cli([{command!r}], standalone_mode=False); sys.exit('yaml' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_check_reports_an_overlay_that_widens_an_installed_grant(cli, project, home):
    cli("wrap", project.write(VENDORED, DIGEST), "--ref", "acme/digest")
    cli("install", "skills-overlays/acme/digest/X.yaml", "--scope", "workspace")
    project.write(".claude/skills/digest/SKILL.local.md", "---\nadd:\n  allowed-tools: Bash\n---\n")
    assert "which your restrictions on" in cli("check", code=1).stdout
