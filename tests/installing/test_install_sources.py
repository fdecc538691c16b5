import io
import re
import stat
import tarfile
import zipfile

import pytest

from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import places_around
from hatch_skill_overlay.installed.release import File, Release
from hatch_skill_overlay.installing import archive
from hatch_skill_overlay.installing.destination import destinations
from hatch_skill_overlay.installing.install import plan_installs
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
    source.write("bad/SKILL.md", "---\ndescription: [a]\n---\n<<<<<<< HEAD\n")
    assert refusal() == ["description.invalid", "skill.conflict"]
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
def test_a_link_out_of_the_source_is_left_out(cli, source, home, live):
    (source / "qa/key").symlink_to(home.write("key", "Private."))
    assert re.search("key: warning: .* left out", cli("install", source.path).stderr)
    assert "SKILL.md" in live.contents()
    assert "key" not in live.contents()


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
        ["qa\\..\\out"],
        ["qa/a", "qa/a/b"],
        ["qa/a", "./qa/a"],
    ],
    ids=str,
)
def test_an_unsafe_entry_is_refused_and_nothing_is_written(refusal, zipped, tmp_path, names):
    files = {"qa/SKILL.md": skill_text(), **{name.format(tmp=tmp_path): "x" for name in names}}
    path = zipped(files)
    before = Folder(tmp_path).contents()
    assert refusal(path=path) == ["install.unsafe"]
    assert Folder(tmp_path).contents() == before


@pytest.mark.parametrize("limit", ["ARCHIVE_ENTRIES", "FILE_BYTES"])
def test_an_archive_above_a_limit_is_refused(refusal, zipped, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 1)
    path = zipped({"qa/SKILL.md": skill_text(), "qa/a": "A"})
    assert refusal(path=path) == ["file.too-large"]


def test_what_is_no_source_gets_a_diagnostic(refusal, zipped, source):
    assert refusal(path=source / "nowhere") == ["install.source"]
    assert refusal(path=source / "qa/guide.md") == ["install.source"]
    assert refusal(path=zipped({"a.txt": "A"})) == ["source.empty"]


@pytest.mark.parametrize("name", ["..", "../out", "a/b", "a\\b", ".hidden", "", "a\0"])
def test_a_name_from_memory_cannot_lead_out_of_the_skills_folder(project, tmp_path, name):
    places = places_around(project.path)
    [destination] = destinations(places, Layer.PERSONAL, ["claude"])
    release = Release(name, {"SKILL.md": File(skill_text().encode())}, None, "memory")
    [result] = plan_installs([release], destination, InstalledIndex(places))
    assert [each.id for each in result.diagnostics] == ["install.unsafe"]
    assert Folder(tmp_path).contents() == {}


def test_a_skill_is_found_to_hide_another_by_the_name_in_its_frontmatter(cli, home, project):
    home.write(".gemini/skills/zebra/SKILL.md", skill_text("qa"))
    project.write("source/checks/SKILL.md", skill_text("qa"))
    assert (
        "installed.hidden" in cli("install", "source", "--scope=workspace", "--host=gemini").stderr
    )


def installed(home):
    return {name for name in Folder(home / ".claude/skills").contents() if "/." not in name}


def test_a_nested_skill_stays_a_file_unless_it_is_named(cli, source, home):
    source.write("qa/debugging/SKILL.md", skill_text("debugging"))
    assert "qa/debugging" in cli("install", source.path).stderr
    assert installed(home) == {"qa/SKILL.md", "qa/guide.md", "qa/debugging/SKILL.md"}
    cli("install", source.path, "debugging")
    assert "debugging/SKILL.md" in installed(home)


def test_a_skill_at_the_root_of_a_source_does_not_swallow_the_others(cli, source, home):
    source.write("SKILL.md", skill_text("kit"))
    source.write("references/style/SKILL.md", skill_text("style"))
    source.write("test/fixtures/fake/SKILL.md", skill_text("fake"))
    cli("install", source.path)
    wanted = {"kit/SKILL.md", "kit/references/style/SKILL.md", "qa/SKILL.md", "qa/guide.md"}
    assert installed(home) == wanted


@pytest.mark.parametrize("others", [{}, {"pyproject.toml": "[project]\nname = 'kit'\n"}])
def test_another_tools_templates_are_copied_and_its_finished_files_count(cli, source, live, others):
    templates = {"qa/SKILL.md.tmpl": "{{PREAMBLE}}", "qa/note.md.tmpl": "# {{ name }}"}
    for name, text in {**templates, **others, "draft/SKILL.md.tmpl": "{{PREAMBLE}}"}.items():
        source.write(name, text)
    assert "lists their templates: draft" in cli("install", source.path).stderr
    assert live.read("SKILL.md") == source.read("qa/SKILL.md")
    assert live.read("note.md.tmpl") == "# {{ name }}"


def test_a_plugins_name_chooses_between_namesakes(cli, tmp_path, live):
    market = Folder(tmp_path / "market")
    for plugin in "ab":
        market.write(f"plugins/{plugin}/skills/qa/SKILL.md", skill_text(body=f"From {plugin}."))
    assert "by its name: a:qa, b:qa" in cli("install", market.path, code=1).stderr
    cli("install", market.path, "b:qa")
    assert "From b." in live.read("SKILL.md")


def test_the_same_skill_in_two_agents_folders_is_one(install, tmp_path):
    repository = Folder(tmp_path / "repository")
    for folder in (".claude", ".agents"):
        repository.write(f"{folder}/skills/qa/SKILL.md", skill_text())
    assert install(path=repository.path)["action"] == "installed"


def test_the_host_decides_whether_a_skill_is_refused(cli, refusal, source, home):
    source.write(
        "qa/SKILL.md", "\ufeff---\nname: qa\ndescription: d\nargument-hint: [a] [b]\n---\n"
    )
    assert refusal("--host=copilot") == ["frontmatter.invalid"]
    assert "warning: the frontmatter" in cli("install", source.path, "--host=codex").stderr
    assert home.read(".agents/skills/qa/SKILL.md").startswith("---")


def test_conflict_markers_in_any_file_keep_a_skill_from_going_live(refusal, source, live):
    source.write("qa/run.sh", "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n")
    assert refusal() == ["skill.conflict"]
    assert not live.contents()


@pytest.mark.parametrize("odd", ["ab:stream", "GUIDE.md", "link", ".env", "node_modules/a.js"])
def test_one_odd_entry_is_named_and_costs_no_skill(cli, zipped, live, odd):
    files = {"qa/SKILL.md": skill_text(), "qa/GUIDE.MD": "A", f"qa/{odd}": "/etc/passwd"}
    path = zipped(files, modes={"qa/link": stat.S_IFLNK | 0o777})
    assert odd.partition("/")[0] in cli("install", path).stderr
    assert set(live.contents()) == {"SKILL.md", "GUIDE.MD", ".skill-overlay-install.json"}


def test_zips_from_windows_and_macos_give_the_same_skill(cli, zipped, live):
    files = {"qa\\SKILL.md": skill_text(), "qa\\refs\\": "", "qa\\refs\\XX.md": "A"}
    files |= {"__MACOSX/qa/._SKILL.md": "\0", "qa/._x": "\0", "qa/Thumbs.db": "\0"}
    path = zipped(files)
    # macOS writes UTF-8 and does not say so.
    path.write_bytes(path.read_bytes().replace(b"XX.md", "é.md".encode()))
    assert "no problems" in cli("install", path).stderr
    assert set(live.contents()) == {"SKILL.md", "refs/é.md", ".skill-overlay-install.json"}


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_downloaded_repository_is_read_as_its_clone_is(cli, zipped, tmp_path, home, kind):
    files = {"SKILL.md": skill_text("kit"), "qa/SKILL.md": skill_text(), "shared/a.md": "A"}
    links = {"qa/a.md": "../shared/a.md", "qa/more": "../shared", "alias": "qa"}
    entries = {f"kit-main/{name}": text for name, text in {**files, **links}.items()}
    if kind == "zip":
        path = zipped(entries, modes={f"kit-main/{name}": stat.S_IFLNK for name in links})
    else:
        with tarfile.open(path := tmp_path / "kit.tar.gz", "w:gz") as archive:
            for name, text in entries.items():
                entry = tarfile.TarInfo(name)
                if name.partition("/")[2] in links:
                    entry.type, entry.linkname = tarfile.SYMTYPE, text
                else:
                    entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
    cli("install", path)
    wanted = {"kit/SKILL.md", "kit/shared/a.md", "qa/SKILL.md", "qa/a.md", "qa/more/a.md"}
    assert installed(home) == wanted


def test_a_zip_of_one_skill_keeps_the_skills_among_its_files(cli, zipped, home):
    files = {"qa/SKILL.md": skill_text(), "qa/debugging/SKILL.md": skill_text("debugging")}
    cli("install", zipped(files, "qa.skill"))
    assert installed(home) == set(files)


def test_a_link_that_the_install_breaks_is_reported(cli, source):
    source.write("shared.md", "")
    source.write("ship/SKILL.md", skill_text("ship", "[a](../qa/guide.md) [b](../shared.md)\n"))
    said = cli("install", source.path).stderr
    assert "SKILL.md:6: warning: the link '../shared.md'" in said
    assert "guide.md" not in said
