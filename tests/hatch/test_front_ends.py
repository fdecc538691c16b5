"""Each front end installs the plugin from a git URL into its own build environment."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.hatch.support import HOOK, QA, WHEEL, HatchProject, read_zip
from tests.project.test_kits import fill_kit
from tests.support import Folder

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """A requirement for the plugin as it is in the working tree, committed or not."""
    repo = Folder(tmp_path_factory.mktemp("plugin"))
    for name in ("hatch_skill_overlay", "templates"):
        shutil.copytree(CHECKOUT / name, repo / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, repo / name)
    repo.commit()
    # Older versions of pip refuse a requirement whose URL has no host.
    return f"hatch-skill-overlay @ git+{repo.path.as_uri().replace('///', '//localhost/', 1)}"


@pytest.fixture
def expected(project, home, plugin, tmp_path, monkeypatch):
    """Lay out a project, and return the skill as Hatchling alone builds it."""
    monkeypatch.setenv("HATCH_CONFIG", str(home.write("hatch.toml", "")))
    for name in ("HATCH_DATA_DIR", "HATCH_CACHE_DIR", "UV_CACHE_DIR", "PIP_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    # It would make Hatch install the plugin there, and not in the build environment.
    monkeypatch.delenv("UV_PYTHON", raising=False)
    project.configure(requires=plugin)
    project.write("src/acme_tools/__init__.py", "")
    project.template()
    project.overlay("## Team\n\nTeam rule.\n")
    project.commit()
    project.write(".gitignore", ".claude/\n.agents/\n")
    project.write(".agents/skills/qa/SKILL.local.md", "## Here\n\nMy rule for this project.\n")
    home.overlay("## Mine\n\nMy rule.\n")
    project.build("-t", "wheel", "-d", tmp_path / "expected")
    (wheel,) = (tmp_path / "expected").iterdir()
    skill = read_zip(wheel)[QA]
    assert b"Team rule." in skill
    assert b"My rule" not in skill
    shutil.rmtree(project / "build")
    return skill


def test_hatch_builds_every_target_and_cleans_up(project, expected):
    before = project.contents()
    project.python("-m", "hatch", "build", "-t", "sdist", "-t", "wheel", "-t", "skill")
    assert project.wheel()[QA] == expected
    assert read_zip(project / "dist/qa.zip")["qa/SKILL.md"] == expected
    mine = project.read("build/skills/qa/SKILL.md")
    assert all(each in mine for each in ("Team rule.", "My rule.", "My rule for this project."))

    shutil.rmtree(project / "build")
    project.python("-m", "hatch", "build", "--hooks-only", "-t", "wheel")
    assert project.read("build/skills/qa/SKILL.md") == mine

    project.python("-m", "hatch", "clean", "-t", "sdist", "-t", "wheel", "-t", "skill")
    assert project.contents() == before


def test_uv_builds_the_same_skill_through_the_sdist(project, expected):
    project.python("-m", "uv", "build", "--python", sys.executable)
    assert project.wheel()[QA] == expected
    assert not (project / "build").exists()


@pytest.mark.usefixtures("expected")
def test_a_kits_wheel_serves_isolated_builds_of_two_projects(plugin, tmp_path):
    kit = HatchProject(tmp_path / "kit")
    kit.write("pyproject.toml", '[project]\nname = "acme-kit"\nversion = "1"\n')
    fill_kit(Folder(kit / "acme_kit"))
    kit.build("-t", "wheel")
    requires = f'{plugin}", "acme-kit @ {kit.artifact("*.whl").as_uri()}'
    for name, *command in (("hatch", "build"), ("uv", "build", "--python", sys.executable)):
        project = HatchProject(tmp_path / name)
        project.configure(f'{HOOK}extends = ["py:acme-kit"]', requires=requires)
        project.template(body='{% include "rules.md" %}{{ runner }}\n')
        log = project.python("-m", name, *command)
        assert b"Kit rule.\ntox\n" in project.wheel()[QA]
        assert b"Kit style." in project.wheel()[QA]
        assert "py:acme-kit/overlays/_all/SKILL.local.md" in log
        assert "publish.needed" not in log


def test_build_builds_the_same_skill_through_the_sdist(project, expected):
    project.python("-m", "build", "--installer", "uv")
    assert project.wheel()[QA] == expected


def test_pip_installs_the_same_skill(project, expected, tmp_path):
    project.python("-m", "pip", "install", "--target", tmp_path / "site", ".")
    assert (tmp_path / "site" / QA).read_bytes() == expected
    assert not (project / "build").exists()


def install_editable(project, site):
    """Install the project, see that its code is imported from the tree, and return the log."""
    options = ("-v", "--python", sys.executable, "--target", site)
    # uv does not see that Hatchling adds this dependency to an exact install.
    log = project.python("-m", "uv", "pip", "install", *options, "editables", "-e", ".")
    script = f"import site; site.addsitedir({str(site)!r}); import acme_tools; print(acme_tools)"
    assert repr(str(project / "src/acme_tools/__init__.py")) in project.python("-c", script)
    return log


def test_an_editable_install_gets_copies_of_the_skills(project, expected, tmp_path):
    install_editable(project, tmp_path / "site")
    assert (tmp_path / "site" / QA).read_bytes() == expected


@pytest.mark.usefixtures("expected")
def test_an_exact_editable_install_says_why_it_has_no_skills(project, plugin, tmp_path):
    project.configure(HOOK + WHEEL + "dev-mode-exact = true", requires=plugin)
    assert "hatch.editable-exact" in install_editable(project, tmp_path / "site")
    assert not (tmp_path / "site" / QA).exists()
