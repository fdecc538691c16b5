"""What a workspace is found to be made of."""

import pytest

PYPROJECT = """
[project]
name = "own-name"
description = "not flask"
dependencies = ["FastAPI>=1", "uvicorn[standard] ; os_name == 'posix'"]
optional-dependencies.docs = ["Mk_Docs @ file:///x"]
[dependency-groups]
dev = ["pytest", {include-group = "lint"}]
[tool.poetry]
dependencies = {python = "^3.11", Django = "*"}
group.test.dependencies = {tox = "*"}
"""
GO_MOD = """module own-name
require github.com/spf13/cobra v1.8.0
require (
\tgithub.com/labstack/echo/v4 v4.1.0 // web (for now)
\tflask v1.0.0 // indirect
\tgorm.io/gorm v1.0.0
)
"""
CARGO = """
dependencies = {web = {package = "axum"}, serde_json = "1"}
workspace.dependencies.tokio = "1"
target.'cfg(unix)'.dev-dependencies.nix = "1"
"""


@pytest.fixture
def matches(catalog, suggest):
    """Those of `names` that the workspace has, as a condition of this kind."""

    def run(key, *names):
        hints = ({key: [name]} for name in names)
        catalog.lists(*({"id": f"e{n}", "detectionHints": each} for n, each in enumerate(hints)))
        return [names[int(c["value"].removeprefix("use:e"))] for c in suggest()["choices"]]

    return run


@pytest.mark.parametrize(
    ("file", "text", "language", "names"),
    [
        ("pyproject.toml", PYPROJECT, "python", "fastapi>=1 uvicorn mk-docs pytest django tox"),
        ("requirements-dev.txt", "# flask\r\n-r flask\r\na.b==1\r\n-e x#egg=c", "python", "a-b c"),
        ("requirements.txt", "fastapi>=1\n".encode("utf-16"), "python", "fastapi"),
        ("Pipfile", '[dev-packages]\na = "*"\n[scripts]\nflask = "x"', "python", "a"),
        ("setup.cfg", "[options]\ninstall_requires =\n  a>=1\n  b; x", "python", "a b"),
        ("web/package.json", '{"devDependencies": {"@types/a": "1"}}', "javascript", "@types/a"),
        ("go.mod", GO_MOD, "go", "github.com/spf13/cobra github.com/labstack/echo gorm.io/gorm"),
        ("Cargo.toml", CARGO, "rust", "axum serde-json tokio nix"),
    ],
)
def test_manifests_give_languages_and_dependencies(project, matches, file, text, language, names):
    project.write(file, text)
    assert matches("dependencies", "flask", "own-name", "python", *names.split()) == names.split()
    assert matches("languages", "python", "javascript", "typescript", "go", "rust") == [language]


def test_frameworks_are_known_by_package_or_file(project, matches):
    project.write("package.json", '{"dependencies": {"next": "1", "react": "1"}}')
    project.write("go.mod", GO_MOD)
    project.write("manage.py", "")
    found = ["Next.js", "react", "echo", "django"]
    assert matches("frameworks", "vue", "gin", *found) == found


def test_files_match_by_name_or_glob_and_hidden_ones_only_when_named(project, matches):
    for name in ("a/b/main.tf", ".github/workflows/ci.yml", "node_modules/x/i.js", "env/x.rb"):
        project.write(name, "")
    project.write("env/pyvenv.cfg", "")
    found = ["main.tf", "*.{x,tf}", "**/*.tf", "a/*/main.tf", "a/b/", ".github"]
    found += [".github/**/*.yml", "**/.github/workflows/ci.yml", "node_modules/*/i.js"]
    others = ["./main.tf", "b/main.tf", "a/*.tf", "*.yml", "**/ci.yml", "*/x/i.js", "*.js", "*.rb"]
    assert matches("files", *found, *others) == found


def test_vendored_manifests_and_the_catalog_itself_are_not_the_project(project, catalog, matches):
    catalog.path = project / "registry"
    for folder in ("node_modules/x", ".cache", "vendor/x", "registry/qa"):
        project.write(f"{folder}/requirements.txt", "flask\n")
    assert matches("languages", "python") == []


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("package.json", '{\n"a": }'),
        ("Cargo.toml", "\n[a\n"),
        ("setup.cfg", "[a]\nb\n"),
        ("requirements.txt", b"a\n\xff\n"),
    ],
)
def test_a_broken_manifest_gets_a_warning(project, catalog, suggest, file, text):
    project.write(file, text)
    project.write("go.mod", GO_MOD)
    catalog.lists(catalog.skill("qa", detectionHints={"frameworks": ["cobra"]}))
    report = suggest()
    assert report["labels"] == ["qa (skill)"]
    assert [(d["id"], d["line"]) for d in report["diagnostics"]] == [("suggest.partial", 2)]


def test_a_huge_tree_is_searched_from_the_top(project, matches, suggest, monkeypatch):
    monkeypatch.setattr("hatch_skill_overlay.catalog.detect._MAX_NAMES", 20)
    for number in range(30):
        project.write(f"data/{'d/' * number}{number}.csv", "")
    project.write("web/top.js", "")
    deep = f"data/{'d/' * 29}29.csv"
    assert matches("files", "top.js", "29.csv", deep) == ["top.js", deep]
    assert suggest()["ids"] == ["suggest.partial"]
