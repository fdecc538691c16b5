"""What Hatch excludes or git ignores is not published, and what is published is whole."""

import pytest

from tests.hatch.support import HOOK, QA, SDIST, WHEEL, read_zip
from tests.mkdocs.support import build, configure
from tests.project.test_layout import marketplace
from tests.support import Folder, needs_symlinks, skill_text

BUILD = "[tool.hatch.build]\n"


def everything_published(project):
    log = project.build() + project.build("-t", "skill")
    configure(project)
    log += build(project, "--strict")
    zips = (data for path in project.path.glob("dist/*.zip") for data in read_zip(path).values())
    site = Folder(project / "site").contents().values()
    return b"".join([*project.wheel().values(), *project.sdist().values(), *zips, *site]), log


@pytest.mark.parametrize("in_git", [True, False])
def test_what_is_excluded_or_ignored_stays_out_of_everything(project, in_git):
    ours = "exclude = ['skills/unready']\n"
    project.configure(f"{HOOK}{ours}{BUILD}exclude = ['skills/private']\nartifacts = ['*.bin']\n")
    project.template()
    for name in ("private", "draft", "unready"):
        project.template(name, "CANARY")
    for name in ("notes.private.md", "data/local.txt", ".env"):
        project.write(f"skills/qa/{name}", "CANARY")
    project.write("skills/qa/model.bin", "Wanted.")
    project.write(".gitignore", "skills/draft/\n*.private.md\n*.bin\n")
    project.write("skills/qa/data/.gitignore", "local.txt\n")
    if in_git:
        project.commit()
    published, log = everything_published(project)
    assert b"CANARY" not in published
    assert "skills/draft, skills/private" in log
    assert "data/local.txt, notes.private.md" in log
    assert project.wheel()["acme_tools/skills/qa/model.bin"] == b"Wanted."
    assert project.wheel_from_sdist() == project.wheel()


def test_a_file_that_git_tracks_is_not_ignored(project):
    project.template()
    project.write("skills/qa/sample.log", "Sample.")
    project.commit()
    project.write(".gitignore", "*.log\n")
    project.build()
    assert project.wheel_from_sdist()["acme_tools/skills/qa/sample.log"] == b"Sample."


@needs_symlinks
def test_a_link_does_not_publish_an_ignored_file(project):
    project.template()
    (project / "skills/qa/key").symlink_to(project.write("secrets/key", "CANARY"))
    project.write(".gitignore", "secrets/\n")
    project.commit()
    project.build("-t", "wheel")
    assert list(project.wheel()) == [QA]


def test_what_the_build_needs_ships_and_is_named(project):
    project.configure(f"{HOOK}{BUILD}exclude = ['*.tmpl']\n")
    project.template(body="{% include 'part.md' %}")
    project.write("templates/part.md", "Shared.")
    project.write(".gitignore", "templates/\n")
    assert "or 'exclude': skills/qa/SKILL.md.tmpl, templates/part.md" in project.build()
    assert b"Shared." in project.wheel_from_sdist()[QA]


def test_a_targets_own_exclude_counts_for_it_alone(project):
    project.configure(f"{HOOK}{WHEEL}exclude = ['evals']\n{SDIST}exclude = ['/skills']\n")
    project.template()
    project.write("skills/qa/evals/a.json", "{}")
    project.build()
    assert list(project.wheel_from_sdist()) == list(project.wheel()) == [QA]


def test_a_wheel_that_would_hold_no_skill_is_an_error(project):
    project.template()
    project.write(".gitignore", "skills/\n")
    assert 'artifacts = ["/skills/qa"]' in project.build("-t", "wheel", code=1)


@pytest.mark.parametrize("has_others", [True, False])
def test_a_packages_own_skills_stay_in_the_wheel(project, has_others):
    project.write("src/acme_tools/__init__.py", "")
    project.write("src/acme_tools/.agents/skills/lib/SKILL.md", skill_text("lib"))
    project.write(".agents/skills/mine/SKILL.md", skill_text("mine", "CANARY"))
    if has_others:
        project.template()
    project.build()
    assert "acme_tools/.agents/skills/lib/SKILL.md" in project.wheel_from_sdist()
    assert b"CANARY" not in b"".join(project.sdist().values())


def test_a_marketplace_is_whole_in_the_wheel_and_has_a_zip_for_each_namesake(project):
    marketplace(project)
    wanted = {name.removesuffix(".tmpl") for name in project.contents()} - {"pyproject.toml"}
    project.configure(f"{HOOK}layout = 'source'\n")
    project.overlay("Only b.\n", "b--qa")
    everything_published(project)
    assert set(project.wheel()) == {f"acme_tools/skills/{name}" for name in wanted}
    assert project.wheel_from_sdist() == project.wheel()
    assert b"Only b." in read_zip(project / "dist/b--qa.zip")["qa/SKILL.md"]
    assert b"From a." in read_zip(project / "dist/a--qa.zip")["qa/SKILL.md"]


def test_zips_warn_of_each_rule_of_an_upload_that_fitting_cannot_meet(project):
    keys = "name: claude-qä\ndescription: Style <a>.\nmodel: opus\n"
    project.write("skills/qa/SKILL.md", f"---\n{keys}---\n")
    for name in ("inner/SKILL.md", "a.zip", *map(str, range(200))):
        project.write(f"skills/qa/{name}", "")
    project.write("skills/qa/big", bytes(30_000_000))
    project.template("fine")
    log = project.build("-t", "skill")
    rules = [line for line in log.splitlines() if "[upload.rejected]" in line]
    words = ["ASCII", "'claude'", "30 MB", "limit is 200", "inner/SKILL.md", "a.zip"]
    assert [next(word for word in words if word in rule) for rule in rules] == words
    assert "upload" not in project.build("-t", "wheel")


@pytest.mark.parametrize("settings", ["", "layout = 'source'\n"])
def test_a_skill_at_the_root_publishes_no_ignored_or_secret_file(project, settings):
    project.configure(HOOK + settings)
    project.write("SKILL.md", skill_text())
    project.write("scripts/.gitignore", "keys.json\n")
    for name in ("scripts/keys.json", "scripts/.env.production", "CLAUDE.local.md"):
        project.write(name, "CANARY")
    project.commit()
    assert b"CANARY" not in everything_published(project)[0]
    assert project.wheel_from_sdist() == project.wheel()


def test_skills_among_a_sites_own_pages_are_held_to_the_same_rules(project):
    project.configure(f"{HOOK}source = 'docs/skills'\nexclude = ['*.csv']\n")
    project.write("docs/skills/qa/SKILL.md", skill_text())
    for name in ("qa/a.csv", "qa/mine.md", "draft/SKILL.md", "draft/notes.md"):
        project.write(f"docs/skills/{name}", "CANARY")
    project.write(".gitignore", "mine.md\n**/draft/SKILL.md\n")
    assert b"CANARY" not in everything_published(project)[0]


@needs_symlinks
@pytest.mark.parametrize("target", ["private/a.md", "drafts/a.md", ".env"])
def test_a_link_does_not_get_round_the_rules(project, target):
    project.configure(f"{HOOK}exclude = ['drafts/']\n{BUILD}exclude = ['private/']\n")
    project.template()
    (project / "skills/qa/odd").symlink_to(project.write(target, "CANARY"))
    assert ": odd [" in project.build("-t", "wheel")
    assert list(project.wheel()) == [QA]


def test_the_wheels_artifacts_pass_through_the_sdist_and_move_no_skill(project):
    project.configure(f"{HOOK}{WHEEL}artifacts = ['/skills/ship']\n")
    project.template()
    project.template("ship")
    project.write(".gitignore", "skills/ship\n")
    project.build()
    assert set(project.wheel_from_sdist()) == {QA, "acme_tools/skills/ship/SKILL.md"}
