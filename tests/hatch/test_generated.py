"""Commands, quoted files and kits reach the wheel, and the wheel from the sdist is the same."""

import shutil

from tests.hatch.support import HOOK, QA, SDIST, HatchProject
from tests.project.test_kits import fill_kit
from tests.support import Folder


def test_a_wheel_from_the_sdist_has_the_output_without_running_the_command(project, home):
    commands = '[tool.skill-overlay.commands]\nusage = ["python", "-m", "acme_tools"]\n'
    project.configure(f'{HOOK}{commands}{SDIST}exclude = ["examples"]')
    project.write("src/acme_tools/__init__.py", "")
    program = f"print('Usage.'); print(file=open({str(home / 'runs')!r}, 'a'))"
    project.write("src/acme_tools/__main__.py", program)
    project.write("examples/a.py", "connect()\n")
    project.template(body='{{ commands.usage }}\n{{ read_file("examples/a.py") }}')
    project.build()
    assert project.wheel()[QA].endswith(b"Usage.\nconnect()\n")
    assert project.wheel_from_sdist() == project.wheel()
    assert len(home.read("runs").splitlines()) == 1


def test_show_has_the_version_that_hatch_computed_until_a_file_changes(project, cli):
    table = '[tool.hatch.version]\nsource = "code"\npath = "v.py"\n'
    project.configure(HOOK + table, version='dynamic = ["version"]')
    project.write("v.py", "from number import NUMBER as __version__")
    project.write("number.py", "NUMBER = '1.0'")
    project.write("pyproject.toml", project.read("pyproject.toml") + 'search-paths = ["."]\n')
    project.template(body="Version {{ project.version }}.\n")
    project.build()
    assert b"Version 1.0." in project.wheel_from_sdist()[QA]
    assert "Version 1.0." in cli("show", "qa").stdout
    project.write("number.py", "NUMBER = '2.0.0'")
    assert "command.not-allowed" in cli("show", "qa", code=1).output
    assert "Version 2.0.0." in cli("show", "qa", "--allow-commands").stdout


def test_an_sdist_carries_only_what_it_uses_of_a_kit_above_it(project):
    repository = Folder(project.path)
    (project / "pyproject.toml").unlink()
    kit = fill_kit(Folder(project / "kit"))
    kit.write("templates/unused.md", "For another project.\n")
    kit.write("overlays/other/SKILL.local.md", "For another project.\n")
    inner = HatchProject(project / "inner").configure(f'{HOOK}extends = ["../kit"]')
    inner.template(body='{% include "rules.md" %}{{ shout(runner) }}\n')
    inner.overlay("## Tests\n\nOur tests.\n", "_all")
    repository.commit()
    inner.build()
    skill = inner.wheel()[QA].decode()
    assert all(each in skill for each in ("Kit rule.\nTOX", "Kit style.", "Our tests."))
    assert not any(b"another project" in data for data in inner.sdist().values())
    shutil.rmtree(kit.path)
    assert inner.wheel_from_sdist() == inner.wheel()
