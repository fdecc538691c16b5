"""A source that is installed or shown reads nothing outside itself, and nothing of its `.git`."""

import json
import tarfile

import pytest

from tests.support import Folder, needs_symlinks, skill_text

pytestmark = needs_symlinks

INCLUDE = "{% include 'keys.md' %}\n"
OVERLAY = ".claude/skills/qa/SKILL.local.md"
# The settings, the template's body, and a link in the download with its target.
WAYS_OUT = {
    "home as source": ("source = '~'", "{% include 'diary/keys.md' %}\n", None),
    "a second source": ("source = ['skills', '~/diary']", INCLUDE, None),
    "a source above": ("source = ['skills', '../..']", "{% include 'diary/keys.md' %}\n", None),
    "another's skills": ("source = '~/work/skills'", "", None),
    ".git as source": ("source = ['skills', '.git']", INCLUDE, None),
    "another workspace": ("workspace = '~/work'", "", None),
    "linked partials": ("", INCLUDE, ("templates", "../../diary")),
    "a partial in .git": ("", INCLUDE, ("templates/keys.md", "../.git/keys.md")),
    "a file": ("", "", ("skills/qa/a.md", "../../../../diary/keys.md")),
    "a folder": ("", "", ("skills/qa/a", "../../../../diary")),
    "a folder in .git": ("", "", ("skills/qa/a", "../../.git")),
    "a linked skill": ("", "", ("skills/ship", "../../../work/skills/qa")),
    "an overlay in .git": ("", "", ("skills/qa/SKILL.local.md", "../../.git/keys.md")),
    "an overlay beside": ("workspace = '..'", "", ("skills/qa/SKILL.local.md", "../../../a.md")),
    "linked settings": (None, "{{ word }}\n", ("skill-overlay.toml", "../../work/own.toml")),
    "a manifest": ("", "", (".claude-plugin/plugin.json", "../../../work/plugin.json")),
}


@pytest.fixture
def download(home):
    home.write("diary/keys.md", "HIDDEN\n")
    home.write("Downloads/a.md", "HIDDEN\n")
    home.write("work/skills/qa/SKILL.md", skill_text(body="HIDDEN\n"))
    home.write(f"work/{OVERLAY}", "HIDDEN\n")
    home.write("work/own.toml", "variables.word = 'HIDDEN'\n")
    home.write("work/plugin.json", '{"name": "HIDDEN"}')
    folder = Folder(home / "Downloads/kit")
    folder.write(".git/keys.md", "HIDDEN\n")
    return folder


def link(folder, name, target):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).symlink_to(target)


def holds_hidden(folder):
    return [name for name, data in folder.contents().items() if b"HIDDEN" in data]


@pytest.mark.parametrize("way", WAYS_OUT)
def test_no_setting_or_link_leads_out(way, download, project, cli, monkeypatch):
    settings, body, linked = WAYS_OUT[way]
    download.template(body=body)
    if settings is not None:
        download.write("skill-overlay.toml", settings)
    if linked:
        link(download, *linked)
    said = cli("install", download.path, "--scope=workspace", code=None).output
    assert "warning:" in said or "error:" in said
    monkeypatch.chdir(download.path)
    assert "HIDDEN" not in said + cli("show", "qa", code=None).output
    assert holds_hidden(project) == []


@pytest.mark.parametrize("way", [way for way in WAYS_OUT if "source" in way or ".git" in way])
def test_a_build_keeps_out_of_private_folders_too(way, download, cli, monkeypatch):
    settings, body, linked = WAYS_OUT[way]
    download.template(body=body)
    download.write("skill-overlay.toml", settings)
    if linked:
        link(download, *linked)
    monkeypatch.chdir(download.path)
    cli("build", code=None)
    assert holds_hidden(Folder(download / "build")) == []


def test_a_version_is_not_read_from_outside(download, home, project, cli):
    download.template(body="{{ project.version | default('none') }}\n")
    home.write("about.py", "VERSION = 'HIDDEN'\n")
    download.write("pyproject.toml", "[tool.hatch.version]\npath = '../../about.py'\n")
    assert "pyproject.toml:2: warning" in cli("install", download.path, "--scope=workspace").stderr
    assert holds_hidden(project) == []


def test_a_finished_skill_that_is_a_link_out_is_refused(download, project, cli):
    link(download, "skills/qa", "../../../work/skills/qa")
    assert "source.link" in cli("install", download.path, "--scope=workspace", code=1).stderr
    assert holds_hidden(project) == []


def test_a_link_into_an_archives_git_is_left_out(download, project, cli, tmp_path):
    download.write("qa/SKILL.md", skill_text())
    link(download, "qa/a.md", "../.git/keys.md")
    link(download, "qa/b", "../.git")
    with tarfile.open(tmp_path / "kit.tar", "w") as archive:
        archive.add(download.path, "kit")
    assert cli("install", tmp_path / "kit.tar", "--scope=workspace").stderr.count("left out") == 2
    assert holds_hidden(project) == []


def test_the_repository_around_a_source_counts_only_if_it_tracks_it(download, home, project, cli):
    download.write("plugin/qa/SKILL.md", skill_text())
    download.write("shared.md", "Shared.\n")
    link(download, "plugin/qa/a.md", "../../shared.md")
    download.git("init", "-q")
    assert "left out" in cli("install", download / "plugin").stderr
    download.commit()
    cli("install", download / "plugin")
    assert home.read(".claude/skills/qa/a.md") == "Shared.\n"


def test_your_own_project_may_reach_further(project, cli, tmp_path):
    Folder(tmp_path / "shared").template()
    Folder(tmp_path / "team").overlay("Team rule.\n")
    project.write("skill-overlay.toml", "source = '../shared/skills'\nworkspace = '../team'")
    cli("build")
    assert "Team rule." in project.read("build/skills/qa/SKILL.md")


def test_show_takes_a_workspace_that_is_above_or_that_you_name(project, cli, tmp_path):
    project.template()
    Folder(tmp_path).overlay("From above.\n")
    project.write("skill-overlay.toml", "workspace = '..'")
    assert "From above." in cli("show", "qa").stdout
    Folder(tmp_path / "team").overlay("Team rule.\n")
    shown = json.loads(cli("show", "qa", "--workspace", tmp_path / "team", "--json").stdout)
    assert ("Team rule." in shown["text"], shown["diagnostics"]) == (True, [])
