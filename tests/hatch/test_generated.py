"""Commands, quoted files and kits reach the wheel, and the wheel from the sdist is the same."""

import shutil

import pytest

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


@pytest.mark.parametrize("target", ["sdist", "wheel", "skill"])
def test_personal_text_from_a_command_stops_an_archive(project, home, target):
    notes = home.overlay("Always use my private staging server at home for tests.\n")
    project.configure(f'{HOOK}commands.notes = ["python", "notes.py"]')
    project.write("notes.py", f"print(open({str(notes)!r}).read())")
    project.template(body="{{ commands.notes }}\n")
    output = project.build("-t", target, code=1)
    assert output.count("error: the output of the command 'notes' contains personal text") == 1
    assert not list(project.path.glob("dist/*"))


@pytest.mark.parametrize("rule", ['exclude = ["*.txt"]', 'only-include = ["skills"]'])
def test_an_sdist_has_only_the_quoted_regions_of_a_file_that_it_leaves_out(project, cli, rule):
    project.configure(f"{HOOK}{SDIST}{rule}")
    marked = "--8<-- [start:a]\nOne.\n--8<-- [start:b]\nTwo.\n--8<-- [end:b]\n--8<-- [end:a]\n"
    project.write("internal.txt", f"SECRET\n{marked}SECRET\n")
    project.template(
        body='{{ read_file("internal.txt", "b") }}{{ read_file("internal.txt", "a") }}'
    )
    project.build()
    assert not any(b"SECRET" in data for data in project.sdist().values())
    assert project.wheel()[QA].endswith(b"Two.\nOne.\nTwo.\n")
    assert project.wheel_from_sdist() == project.wheel()
    assert (
        "this archive is an sdist"
        in cli("install", str(project.artifact("*.tar.gz")), code=1).output
    )


def test_a_zip_without_a_name_is_told_so(project):
    project.write("skills/qa/SKILL.md", "---\ndescription: Use it.\n---\n")
    assert "the frontmatter must have a name" in project.build("-t", "skill")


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
