import stat
import zipfile

import pytest

from hatch_skill_overlay.installed.install import archive
from hatch_skill_overlay.installed.install.destination import destinations
from hatch_skill_overlay.installed.install.release import File, Release
from hatch_skill_overlay.installed.install.write import install_skills
from hatch_skill_overlay.installed.places import places_around
from hatch_skill_overlay.overlay.layers import Layer
from tests.support import Folder, needs_modes, needs_symlinks, skill_text


@pytest.fixture
def zipped(tmp_path):
    def write(files, name="skills.zip", modes=None):
        with zipfile.ZipFile(tmp_path / name, "w") as file:
            for path, text in files.items():
                entry = zipfile.ZipInfo()
                entry.filename = path
                entry.external_attr = (modes or {}).get(path, 0o644) << 16
                file.writestr(entry, text, zipfile.ZIP_DEFLATED)
        return tmp_path / name

    return write


@pytest.fixture
def author(tmp_path):
    folder = Folder(tmp_path / "author")
    folder.write("pyproject.toml", '[project]\nname = "kit"\nversion = "1.2"\n')
    folder.template(body="# QA for {{ host }}\n\n<<USER_OVERLAY>>\n\n## Steps\n")
    folder.overlay("## Team\n\nThe author's rule.\n")
    return folder


def test_a_project_is_rendered_for_each_host_and_one_folder_gets_one_install(
    report, author, project
):
    hosts = ["--host=claude", "--host=codex", "--host=cursor"]
    skills = report("install", author.path, "--scope=workspace", *hosts)["skills"]
    assert [(each["version"], each["source"]) for each in skills] == [("1.2", "kit")] * 2
    assert "QA for claude" in project.read(".claude/skills/qa/SKILL.md")
    assert "QA for codex" in project.read(".agents/skills/qa/SKILL.md")


def test_the_authors_workspace_text_is_built_in_and_personal_text_never(
    install, author, home, project, monkeypatch
):
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    home.overlay("## Mine\n\nMy secret.\n")
    install("--scope=workspace", path=author.path)
    text = project.read(".claude/skills/qa/SKILL.md")
    assert "The author's rule." in text
    assert "@~/.claude/skills/qa/SKILL.local.md" in text
    assert not any(b"My secret" in data for data in project.contents().values())


def test_the_current_workspaces_text_is_a_layer_and_reaches_no_other(
    install, author, live, monkeypatch
):
    monkeypatch.chdir(author.path)
    install(path=".")
    assert "The author's rule." not in live.read("SKILL.md")
    assert "@.claude/skills/qa/SKILL.local.md" in live.read("SKILL.md")
    install("--scope=workspace", path=".")
    assert author.read(".claude/skills/qa/SKILL.md").count("The author's rule.") == 1


def test_one_skill_of_a_project_is_rendered_with_the_projects_settings(install, author, live):
    author.template("other")
    assert install(path=author / "skills/qa")["version"] == "1.2"
    assert "The author's rule." in live.read("SKILL.md")


def test_a_builds_personal_text_gives_way_to_your_own(
    cli, install, author, home, live, monkeypatch
):
    home.overlay("Their habit.\n")
    monkeypatch.chdir(author.path)
    cli("build")
    assert "Their habit." in author.read("build/skills/qa/SKILL.md")
    monkeypatch.chdir(home.path)
    home.overlay("My habit.\n")
    install(path=author / "build/skills")
    text = live.read("SKILL.md")
    assert "Their habit." not in text
    assert text.index("My habit.") < text.index("## Steps")


def test_a_finished_skill_is_not_rendered_and_brings_no_overlay(install, source, live):
    source.write("qa/page.html.tmpl", "{{ .Title }}")
    source.write("qa/SKILL.local.md", "Their habit.\n")
    (source / "qa").rename(source / "qa-main")
    assert install(path=source / "qa-main")["name"] == "qa"
    assert live.read("page.html.tmpl") == "{{ .Title }}"
    assert not any(b"Their habit" in data for data in live.contents().values())


def test_an_invalid_skill_gets_all_its_errors_and_holds_up_no_other(refusal, source, home, live):
    source.write("bad/SKILL.md", "---\nname: Bad Name\n---\n<<<<<<< HEAD\n")
    assert refusal() == ["name.invalid", "description.missing", "skill.conflict"]
    assert (live / "SKILL.md").exists()
    assert not (home / ".claude/skills/bad").exists()


def test_names_choose_among_the_skills(install, refusal, source):
    source.write("ship/SKILL.md", skill_text("ship"))
    assert refusal("shp") == ["skill.unknown"]
    assert install("ship")["name"] == "ship"


def test_two_skills_of_one_name_are_both_refused(refusal, source, home):
    source.write("more/qa/SKILL.md", skill_text())
    assert (refusal(), home.contents()) == (["name.duplicate"] * 2, {})


@needs_symlinks
def test_a_link_out_of_the_source_is_refused(refusal, source, home):
    (source / "qa/key").symlink_to(home.write("key", "Private."))
    assert refusal() == ["source.link"]


def test_a_scope_that_does_not_exist_is_refused(refusal, home, monkeypatch):
    assert refusal("--scope=workspace", "--host=workbuddy") == ["install.scope"]
    monkeypatch.chdir(home.path)
    assert refusal("--scope=workspace") == ["install.scope"]


def test_a_skill_that_another_hides_gets_a_warning(install, cli, source):
    install()
    assert "installed.hidden" in cli("install", source.path, "--scope=workspace").stderr


@needs_modes
def test_a_wheel_gives_its_version_and_keeps_the_executable_bit(install, zipped, live):
    files = {
        "kit/__init__.py": "",
        "kit/skills/qa/SKILL.md": skill_text(),
        "kit/skills/qa/run.sh": "true\n",
        "kit/skills/qa/SKILL.local.md": "Their habit.\n",
        "kit-2.0.dist-info/METADATA": "Metadata-Version: 2.4\nName: kit\nVersion: 2.0\n",
    }
    wheel = zipped(files, "kit-2.0-py3-none-any.whl", {"kit/skills/qa/run.sh": 0o755})
    skill = install(path=wheel)
    assert (skill["source"], skill["version"]) == ("kit", "2.0")
    assert set(live.contents()) == {"SKILL.md", "run.sh", ".skill-overlay-install.json"}
    assert (live / "run.sh").stat().st_mode & 0o111


@pytest.mark.parametrize("folder", ["", "./", "qa/", "repo-main/.claude/skills/qa/"])
def test_a_zip_may_hold_the_skill_at_any_depth(install, zipped, live, folder):
    install(path=zipped({f"{folder}skill.md": skill_text(), f"{folder}refs/a.md": "A"}))
    assert (live.read("SKILL.md"), live.read("refs/a.md")) == (skill_text(), "A")


@pytest.mark.parametrize(
    "names",
    [
        ["qa/../../out"],
        ["qa/.. /out"],
        ["{tmp}/out"],
        ["C:/out"],
        ["qa/a:stream"],
        ["qa\\..\\out"],
        ["qa/a.md", "qa/A.md"],
        ["qa/refs/a", "qa/Refs/b"],
        ["qa/a", "qa/a/b"],
        ["qa/a", "./qa/a"],
        ["qa/link"],
    ],
    ids=str,
)
def test_an_unsafe_entry_is_refused_and_nothing_is_written(refusal, zipped, tmp_path, names):
    files = {"qa/SKILL.md": skill_text(), **{name.format(tmp=tmp_path): "x" for name in names}}
    path = zipped(files, modes={"qa/link": stat.S_IFLNK | 0o777})
    before = Folder(tmp_path).contents()
    assert refusal(path=path) == ["install.unsafe"]
    assert Folder(tmp_path).contents() == before


@pytest.mark.parametrize("limit", ["ARCHIVE_ENTRIES", "FILE_BYTES"])
def test_an_archive_above_a_limit_is_refused(refusal, zipped, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 1)
    path = zipped({"qa/SKILL.md": skill_text(), "qa/a": "A"})
    assert refusal(path=path) == ["install.too-large"]


def test_what_is_no_source_gets_a_diagnostic(refusal, zipped, source):
    assert refusal(path=source / "nowhere") == ["install.source"]
    assert refusal(path=source / "qa/guide.md") == ["install.source"]
    assert refusal(path=zipped({"a.txt": "A"})) == ["source.empty"]


@pytest.mark.parametrize("name", ["..", "../out", "a/b", "a\\b", ".hidden", "", "a\0"])
def test_a_name_from_memory_cannot_lead_out_of_the_skills_folder(project, tmp_path, name):
    places = places_around(project.path)
    [destination] = destinations(places, Layer.PERSONAL, ["claude"])
    release = Release(name, {"SKILL.md": File(skill_text().encode())}, None, "memory")
    [result] = install_skills([release], destination, places)
    assert [each.id for each in result.diagnostics] == ["install.unsafe"]
    assert Folder(tmp_path).contents() == {}


def test_a_skill_is_found_to_hide_another_by_the_name_in_its_frontmatter(cli, home, project):
    home.write(".claude/skills/zebra/SKILL.md", skill_text("qa"))
    project.write("source/checks/SKILL.md", skill_text("qa"))
    assert "installed.hidden" in cli("install", "source", "--scope", "workspace").stderr
