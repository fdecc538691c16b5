"""Two ways to one result agree."""

import json

import pytest

from hatch_skill_overlay import render_skills
from tests.mkdocs.support import build, configure
from tests.support import Folder, skill_text

MINE, OURS = "Water the purple cactus before lunch.", "Feed the green parrot after dinner."


@pytest.mark.parametrize("layers", ["workspace,personal", "workspace", "none"])
def test_show_build_match_the_api_and_the_site_have_the_same_text(
    cli, project, home, monkeypatch, layers
):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", layers)
    project.write("skill-overlay.toml", "")
    project.template(body="# QA for {{ host }}\n\n<<USER_OVERLAY>>\n")
    project.overlay(f"## Team\n\n{OURS}\n")
    home.overlay(f"## Mine\n\n{MINE}\n")
    shown = cli("show", "qa").stdout
    cli("build")
    assert shown == project.read("build/skills/qa/SKILL.md") == render_skills().skills["qa"].text
    configure(project)
    build(project)
    for layer, lesson in (("personal", MINE), ("workspace", OURS)):
        verdict = json.loads(cli("match", lesson, "--json").stdout)["verdict"]
        on_page = lesson in project.read("site/skills/qa/index.html")
        assert (lesson in shown) == (verdict == "duplicate") == (layer in layers)
        assert on_page == (layer in layers and layer == "workspace")


@pytest.mark.parametrize("overlay", ["", "Mine.\n", "<<<<<<< HEAD\n", "Costs $1.\n", "\udc97"])
@pytest.mark.parametrize("upgrade", [None, "Run npm.\n\nNew.\n", "Run yarn.\n"])
@pytest.mark.parametrize("command", ["install", "apply"])
def test_a_dry_run_ends_as_the_real_run_does(cli, home, tmp_path, overlay, upgrade, command):
    source = Folder(tmp_path / "source")
    source.write("qa/SKILL.md", skill_text(body="Run npm.\n"))
    if upgrade or command == "apply":
        cli("install", source.path)
        cli("edit", "qa", "--why=Ours", "--old=npm", "--new=pnpm")
    if upgrade:
        target = source if command == "install" else Folder(home / ".claude/skills")
        target.write("qa/SKILL.md", skill_text(body=upgrade))
    home.write(
        ".skill-overlay/overlays/qa/SKILL.local.md", overlay.encode(errors="surrogateescape")
    )
    words = [command, *([source.path] if command == "install" else []), "--json"]
    before = home.contents()
    dry = cli(*words, "--dry-run", code=None)
    assert home.contents() == before
    real = cli(*words, code=dry.exit_code)
    assert dry.stdout.replace('"pending"', '"updated"') == real.stdout


def test_a_dry_run_for_several_hosts_warns_as_the_real_run_does(cli, tmp_path):
    Folder(tmp_path / "source").write("qa/SKILL.md", skill_text())
    words = ["install", "../source", "--host=claude", "--host=codex", "--json"]
    cli(*words, "--scope=workspace")
    dry, real = (cli(*words, "--host=cursor", *flags).stdout for flags in (["--dry-run"], []))
    assert json.loads(dry)["diagnostics"] == json.loads(real)["diagnostics"] != []


@pytest.mark.parametrize("command", ["apply", "status", "check", "show qa", "install ../source"])
def test_ignore_holds_for_every_command(cli, project, tmp_path, command):
    Folder(tmp_path / "source").write("qa/SKILL.md", skill_text())
    cli("install", "../source")
    project.overlay("Costs $1.\n")
    project.write("../home/.claude/skills/qa/SKILL.local.md", "Costs $2.\n")
    assert "overlay.argument" in cli(*command.split(), code=None).output
    project.write("skill-overlay.toml", "ignore = ['overlay.argument']")
    assert "overlay.argument" not in cli(*command.split(), code=None).output


@pytest.mark.parametrize(
    ("keys", "version"),
    [
        ("requires:\n  node:\n    version: 18\nversion: 2.10\n", "2.10"),
        ("requires:\n  version: 18\nmetadata: {version: '3'}\n", "3"),
    ],
)
def test_status_and_install_take_the_skills_own_version(cli, home, tmp_path, keys, version):
    text = f"---\nname: qa\ndescription: d\n{keys}---\n"
    home.write(".agents/skills/qa/SKILL.md", text)
    Folder(tmp_path / "source").write("qa/SKILL.md", text)
    cli("install", "../source")
    skills = json.loads(cli("status", "--json").stdout)["skills"]
    assert [each["version"] for each in skills] == [version, version]


def test_a_version_is_read_beside_a_key_that_is_not_yaml(cli, home):
    keys = "metadata:\n  author: @me\n  use: when: x\n  version: 2.1\n"
    home.write(".claude/skills/qa/SKILL.md", f"---\nname: qa\ndescription: d\n{keys}---\n")
    assert json.loads(cli("status", "--json").stdout)["skills"][0]["version"] == "2.1"


def test_install_and_note_mean_the_same_workspace(cli, project, tmp_path, monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    Folder(tmp_path / "source").write("qa/SKILL.md", skill_text())
    project.git("init", "-q")
    (project / ".claude/skills").mkdir(parents=True)
    monkeypatch.chdir(project.write("part/pyproject.toml", "").parent)
    cli("install", tmp_path / "source", "--scope=workspace")
    cli("note", MINE, "--as=new", "--skill=cactus", "--scope=workspace")
    assert {path.name for path in (project / ".claude/skills").iterdir()} == {"qa", "cactus"}


def test_no_lock_stays_in_a_checkout(cli, project):
    project.write(".claude/skills/qa/SKILL.md", skill_text())
    project.commit()
    cli("edit", "qa", "--why=Ours", "--old=tests", "--new=checks")
    project.commit()
    project.git("checkout", "-q", "HEAD~")
    assert project.git("status", "--porcelain", "--ignored") == ""
