import re

import pytest

from tests.hatch.support import HOOK, QA, SDIST, WHEEL
from tests.support import Folder

OUT = "build/skills/qa/SKILL.md"


def test_a_build_leaves_nothing_behind_but_its_archives_and_your_copy(
    project, tmp_path, monkeypatch
):
    temporary = Folder(tmp_path / "temporary")
    monkeypatch.setenv("TMPDIR", str(temporary.path))
    project.template()
    project.overlay("Team rule.\n")
    before = project.contents()
    project.build("-t", "sdist", "-t", "wheel", "-t", "skill", "-d", tmp_path / "archives")
    changed = {name for name, _ in project.contents().items() ^ before.items()}
    assert changed == {OUT, "build/skills/.gitignore", "build/skills/.skill-overlay.json"}
    assert not list(temporary.path.iterdir())


def test_hooks_only_writes_the_out_folder_and_clean_removes_it(project, home):
    project.template()
    home.overlay("My rule.\n")
    before = project.contents()
    assert project.build("--hooks-only").count("SKILL.local.md") == 1
    assert "My rule." in project.read(OUT)
    project.build("--clean-only")
    assert project.contents() == before


def test_hooks_only_can_come_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("HATCH_BUILD_HOOKS_ONLY", "true")
    project.template()
    project.build("-t", "wheel")
    assert "Run the tests." in project.read(OUT)


def test_a_clean_build_renews_the_out_folder_and_keeps_every_new_archive(project):
    project.template()
    project.build("--hooks-only")
    project.template(body="New text.\n")
    project.build("--clean", "-t", "skill", "-t", "sdist", "-t", "wheel")
    assert "New text." in project.read(OUT)
    assert {path.suffix for path in (project / "dist").iterdir()} == {".zip", ".gz", ".whl"}


def test_an_output_that_was_edited_by_hand_is_neither_replaced_nor_cleaned(project):
    project.template()
    project.build("--hooks-only")
    project.write(OUT, "Edited.\n")
    project.build("--hooks-only", code=1)
    project.build("--clean-only")
    assert project.read(OUT) == "Edited.\n"


@pytest.mark.parametrize("arguments", ["-t sdist", "-t wheel", "-t skill", "--hooks-only"])
def test_a_failed_build_names_every_problem_and_leaves_earlier_output_whole(project, arguments):
    project.template("qa")
    project.build(*arguments.split())
    project.template("qa", "New text.\n")
    project.template("review", "{{ glossary }}\n")
    project.template("ship", "{% if %}\n")
    before = project.contents()
    output = project.build(*arguments.split(), code=1).replace("\\", "/")
    assert "skills/review/SKILL.md.tmpl:6: error" in output
    assert "skills/ship/SKILL.md.tmpl:6: error" in output
    assert project.contents() == before


def test_a_project_without_skills_is_an_error(project):
    assert "error" in project.build(code=1)


def test_an_out_folder_that_cannot_be_made_is_an_error(project):
    project.template()
    project.write("build", "A file.\n")
    assert "error" in project.build("--hooks-only", code=1)


def test_an_unknown_key_is_reported_in_the_file_that_holds_it(project):
    project.configure("")
    project.write("hatch.toml", '[build.hooks.skill-overlay]\nsorce = "skills"\n')
    project.template()
    output = project.build(code=1)
    assert "hatch.toml" in output
    assert "'source'" in output


def test_the_hook_table_overrides_the_settings_and_may_hold_keys_of_hatch(project):
    settings = '[tool.skill-overlay]\nhost = "cursor"\n'
    project.configure(settings + HOOK + 'host = "codex"\ndependencies = []')
    project.template(body="For {{ host }}.\n")
    project.build("-t", "wheel")
    assert b"For codex." in project.wheel()[QA]


@pytest.mark.parametrize(("table", "other"), [(WHEEL, "sdist"), (SDIST, "wheel")])
def test_a_hook_for_one_target_warns_about_the_other(project, table, other):
    project.write("acme_tools/__init__.py", "")
    project.template()
    project.configure(table + "hooks.skill-overlay = {}")
    assert re.search(f"warning: .*the {other}.*hatch.hook-missing", project.build())
    project.configure(table + 'hooks.skill-overlay.ignore = ["hatch.hook-missing"]')
    assert "warning" not in project.build()


def test_advice_is_given_once_though_each_target_has_its_own_process(project):
    project.template()
    project.overlay("Run `awk '{print $1}'`.\n")
    output = project.build("-t", "sdist") + project.build("-t", "wheel")
    assert output.count("warning") == 1
