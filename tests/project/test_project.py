import os
from pathlib import Path

import pytest

from hatch_skill_overlay import render_skills
from tests.support import needs_symlinks, skill_text


@pytest.mark.parametrize("folder", ["skills/qa", "templates/qa", "qa", "src/kit/deep/qa"])
def test_skills_are_found_with_no_settings(project, folder):
    project.write(f"{folder}/SKILL.md", skill_text())
    for skipped in (".hidden", "node_modules", "dist", "site", "build/skills", "env"):
        project.write(f"{skipped}/other/SKILL.md", skill_text("other"))
    project.write("env/pyvenv.cfg", "")
    assert list(render_skills().skills) == ["qa"]


def test_a_skill_may_be_called_site(project):
    project.template("site")
    assert list(render_skills().skills) == ["site"]


def test_a_skill_in_the_root_is_named_by_its_frontmatter_and_leaves_the_project_behind(project):
    project.write("SKILL.md.tmpl", skill_text(body="{{ name }}"))
    project.overlay("ours")
    for name in ("pyproject.toml", ".gitignore", "scripts/run.sh", "dist/old.whl"):
        project.write(name, "")
    skill = render_skills().skills["qa"]
    assert list(skill.files) == ["SKILL.md", "scripts/run.sh"]
    assert "qa\n\n## User overlay" in skill.text


def test_overlays_and_litter_are_not_a_skills_files(project):
    project.template()
    names = ["SKILL.md", "SKILL.local.md.bak", "x/SKILL.local.md", "__pycache__/a.pyc", ".env"]
    for name in [*names, "notes.md~", "._a.md", "THUMBS.DB", ".env.example", "a.md", "a.md.tmpl"]:
        project.write(f"skills/qa/{name}", "{{ host }}")
    files = render_skills().skills["qa"].files
    assert list(files) == ["SKILL.md", ".env.example", "a.md"]
    assert (files[".env.example"], files["a.md"]) == (b"{{ host }}", b"claude")


@needs_symlinks
def test_links_that_loop_end_the_search(project):
    project.template()
    (project / "skills/qa/up").symlink_to("..")
    (project / "skills/self").symlink_to("self")
    result = render_skills()
    assert (list(result.skills), result.ok) == (["qa"], True)


def test_no_skills_is_an_error(project):
    assert [found.id for found in render_skills().diagnostics] == ["source.empty"]


def test_all_bad_settings_are_reported_with_their_lines(project):
    project.write("pyproject.toml", "[tool.skill-overlay]\nsourse = 'x'\n\noverlays = 'all'\n")
    unknown, invalid = render_skills().diagnostics
    assert (unknown.line, unknown.hint[:22]) == (2, "Did you mean 'source'?")
    assert (invalid.id, invalid.line) == ("settings.invalid", 4)


def test_broken_toml_names_its_line(project):
    project.write("skill-overlay.toml", "host = 'claude'\nsource = skills\n")
    [found] = render_skills().diagnostics
    assert (found.id, found.line) == ("settings.invalid", 2)


def test_settings_in_two_files_are_refused(project):
    project.write("pyproject.toml", "[tool.skill-overlay]\nhost = 'a'")
    project.write("skill-overlay.toml", "host = 'b'")
    assert render_skills().diagnostics[0].path.name == "skill-overlay.toml"


def test_what_only_the_hooks_table_sets_is_seen_outside_hatch_too(project):
    project.write(
        "pyproject.toml",
        "[tool.skill-overlay]\nvariables = { a = 1 }\n"
        "[tool.hatch.build.hooks.skill-overlay]\ndependencies = []\nvariables = { a = 0, b = 2 }\n",
    )
    project.template(body="{{ a }}{{ b }}")
    assert render_skills().skills["qa"].text.endswith("12")


def test_ignore_silences_findings_but_no_failure(project):
    project.write("skill-overlay.toml", "ignore = ['advice.long', 'template.undefined']")
    project.template(body="line\n" * 600)
    assert render_skills().diagnostics == ()
    project.template(body="{{ nope }}")
    assert not render_skills().ok


def test_an_unknown_id_to_ignore_is_an_error_that_suggests_the_right_one(project):
    project.write("skill-overlay.toml", "host = 'claude'\nignore = ['advice.lnog']")
    [found] = render_skills().diagnostics
    assert (found.id, found.line) == ("settings.invalid", 2)
    assert found.hint.startswith("Did you mean 'advice.long'?")


def places():
    return [(found.id, found.path.name) for found in render_skills().diagnostics]


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("skills/qa/locked", "file.inaccessible"), ("skills/locked", "source.unreadable")],
)
def test_a_folder_that_cannot_be_listed_is_reported(project, monkeypatch, folder, expected):
    project.template()
    project.write(f"{folder}/notes.md", "")
    scandir = os.scandir

    # Permissions stop neither root nor Windows.
    def refuse(path):
        if isinstance(path, Path) and path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert places() == [(expected, "locked")]


@needs_symlinks
@pytest.mark.parametrize("target", ["nowhere", "ship"])
def test_a_broken_or_looping_link_among_the_skills_gets_a_warning(project, target):
    project.template()
    (project / "skills/ship").symlink_to(target)
    assert places() == [("source.unreadable", "ship")]


@needs_symlinks
def test_a_broken_link_to_an_overlay_folder_gets_a_warning(project):
    project.template()
    (project / ".claude/skills").mkdir(parents=True)
    (project / ".claude/skills/qa").symlink_to("nowhere")
    assert places() == [("overlay.unused", "qa")]


@pytest.mark.parametrize("name", ["SKILL.local.md.txt", "SKILL-local.md", "skill.local"])
def test_a_misnamed_overlay_gets_a_warning_and_never_ships(project, name):
    project.template()
    project.write(f"skills/qa/{name}", "ours")
    assert places() == [("overlay.unused", name)]
    assert list(render_skills().skills["qa"].files) == ["SKILL.md"]


@pytest.mark.parametrize("name", ["skill_overlay", "skill-overlays", "hatch-skill-overlay"])
def test_a_misspelt_table_of_settings_is_an_error(project, name):
    project.template()
    project.write("pyproject.toml", f'[tool.ruff]\n[tool.{name}]\noverlays = "none"\n')
    [found] = render_skills().diagnostics
    assert (found.id, found.line) == ("settings.invalid", 2)


def test_the_api_returns_what_the_system_refuses(project, monkeypatch):
    def refuse(path, **_):
        raise PermissionError(13, "Permission denied", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", refuse)
        found = places()
    assert found == [("file.inaccessible", "pyproject.toml")]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("skill-overlay.toml", '# Settings\n\nhost\xa0= "codex"\n'),
        ("skills/qa/SKILL.md", "---\nname: qa\ndescription:\xa0Test it.\n---\n"),
    ],
)
def test_a_pasted_no_break_space_is_named(project, file, text):
    project.write(file, text)
    [found] = render_skills().diagnostics
    assert found.line == 3
    assert "no-break space" in found.hint
