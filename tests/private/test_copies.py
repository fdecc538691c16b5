"""A copy of a personal skill reaches other people without its personal layers."""

import shutil

import pytest

from tests.support import Folder, skill_text

LIVE = ".claude/skills/qa"
UPSTREAM = skill_text(body="# QA\n\nRun npm install.\n\nRead guide.md.\n").replace(
    "\n---\n", "\nversion: 1.0.0\n---\n", 1
)
GUIDE = "Read the log.\n\nThen ask.\n"
NOTE = "personal changes are left out"


def leaks(folder):
    """Return the files whose name or content has the word that marks personal text."""
    files = folder.contents().items()
    return [name for name, data in files if b"zebra" in (name.encode() + data).lower()]


@pytest.fixture(params=["copied in", "installed"])
def live(request, cli, home, tmp_path):
    """A personal skill with each kind of layer."""
    source = Folder(home / LIVE if request.param == "copied in" else tmp_path / "source/qa")
    source.write("SKILL.md", UPSTREAM)
    source.write("guide.md", GUIDE)
    if request.param == "installed":
        cli("install", source.path)
    overlay = Folder(home / ".skill-overlay/overlays/qa")
    overlay.write("SKILL.local.md", "---\nset:\n  description: Zebra.\n---\nAsk Zebra.\n")
    overlay.write("SKILL.local/zebra.sh", "git push zebra\n")
    cli("apply")
    cli("edit", "qa", "--why=Mine", "--old=npm", "--new=zebra")
    cli("edit", "qa", "--why=Mine", "--file=guide.md", "--old=log", "--new=zebra")
    return Folder(home / LIVE)


@pytest.fixture(params=["itself", "a copy", "a copy of one that is gone", "changed by hand"])
def original(request, live, tmp_path):
    if request.param == "changed by hand":
        for name in ("SKILL.md", "guide.md", "zebra.sh"):
            live.write(name, live.read(name) + "More zebra.\n")
    if "copy" not in request.param:
        return live.path
    copy = shutil.copytree(live.path, tmp_path / "copies/qa")
    if "gone" in request.param:
        shutil.rmtree(live.path)
    return copy


@pytest.fixture(params=["SKILL.md", "guide.md"])
def rendered(request, cli, home, tmp_path):
    """An edited personal skill that was rendered with a personal variable."""
    source = Folder(tmp_path / "source")
    source.write("skill-overlay.toml", '[variables]\nserver = "localhost"\n')
    source.template(body="# QA\n")
    start = skill_text() if request.param == "SKILL.md" else ""
    source.write(f"skills/qa/{request.param}.tmpl", start + "Open {{ server }}.\nRun npm.\n")
    home.write(
        ".skill-overlay/overlays/qa/SKILL.local.md", "---\nvariables:\n  server: zebra\n---\n"
    )
    cli("install", source.path)
    cli("edit", "qa", "--why=Mine", "--file", request.param, "--old=npm", "--new=pnpm")
    assert "zebra" in home.read(f"{LIVE}/{request.param}")
    return home / LIVE


def test_a_new_template_has_upstreams_text(cli, project, original):
    assert NOTE in cli("new", "qa", "--from", original).stderr
    assert project.read("skills/qa/SKILL.md.tmpl") == UPSTREAM


def test_a_new_template_from_another_of_its_files_has_upstreams_text(cli, project, original):
    cli("new", "guide", "--from", original / "guide.md")
    assert project.read("skills/guide/SKILL.md.tmpl") == GUIDE
    assert leaks(project) == []


@pytest.mark.parametrize("name", ["qa", "other"])
def test_a_workspace_gets_upstreams_files(cli, project, original, name):
    result = cli("install", original, "--scope=workspace", "--as", name)
    assert result.stderr.count(NOTE) == 1
    assert "Run npm install." in project.read(f".claude/skills/{name}/SKILL.md")
    assert project.read(f".claude/skills/{name}/guide.md") == GUIDE
    cli("update", "--check", "--scope=workspace")
    assert leaks(project) == []


def test_a_workspace_gets_upstreams_files_from_a_zip(cli, project, live, tmp_path):
    archive = shutil.make_archive(tmp_path / "qa", "zip", live.path.parent)
    cli("install", archive, "--scope=workspace")
    assert leaks(project) == []


def test_a_skill_that_personal_text_was_pasted_into_is_refused(cli, project, home, tmp_path):
    mine = "Always ask me before you touch the billing database on staging.\n"
    home.overlay(mine)
    source = Folder(tmp_path / "source/ship")
    source.write("SKILL.md", skill_text("ship"))
    source.write("notes.md", GUIDE + mine)
    assert "notes.md:4: error" in cli("install", source.path, "--scope=workspace", code=1).stderr
    assert project.contents() == {}


def test_a_pin_is_the_same_with_and_without_personal_layers(cli, project, home, live):
    flags = ("--scope=fs.read", "--tool=fs.read")
    assert NOTE in cli("wrap", "qa", *flags).stderr
    assert leaks(project) == []
    before = project.contents()
    [snapshot] = home.path.glob(".skill-overlay/qa/*/SKILL.md.orig")
    live_upstream = snapshot.read_text()
    shutil.rmtree(home / ".skill-overlay")
    (live / "zebra.sh").unlink()
    live.write("SKILL.md", live_upstream)
    live.write("guide.md", GUIDE)
    cli("wrap", "qa", "--repin", *flags)
    assert project.contents() == before


def test_a_wrapped_copy_is_installed_without_personal_layers(cli, project, live, tmp_path):
    cli("wrap", shutil.copytree(live.path, tmp_path / "qa"), "--scope=fs.read", "--tool=fs.read")
    cli("install", "skills-overlays/local/qa/X.yaml", "--scope=workspace")
    assert "disallowed-tools" in project.read(f"{LIVE}/SKILL.md")
    assert leaks(project) == []


def test_an_export_names_upstreams_version(cli, live, tmp_path):
    cli("edit", "qa", "--why=Mine", "--old=1.0.0", "--new=1.0.0-zebra")
    cli("note", "Clear the cache before a run.", "--skill=qa", "--export")
    [export] = tmp_path.rglob("AMENDMENT.yaml")
    assert "1.0.0" in export.read_text()
    assert "zebra" not in export.read_text().lower()


def test_a_patch_has_the_edits_and_no_overlay(cli, live):
    lines = cli("diff", "qa", "--patch").stdout.splitlines()
    changed = [line for line in lines if "zebra" in line.lower()]
    assert changed == ["+Run zebra install.", "+Read the zebra."]


def test_a_patch_has_no_personal_text_that_was_built_into_upstream(cli, home):
    block = "<!-- skill-overlay:begin personal -->\nZebra.\n<!-- skill-overlay:end personal -->\n"
    home.write(f"{LIVE}/SKILL.md", skill_text(body=f"{block}Run npm install.\n"))
    cli("edit", "qa", "--why=Mine", "--old=npm", "--new=pnpm")
    patch = cli("diff", "qa", "--patch").stdout
    assert "+Run pnpm install." in patch
    assert "Zebra" not in patch


@pytest.mark.parametrize(
    "command",
    [
        "new qa --from PATH",
        "install PATH --scope=workspace",
        "wrap PATH",
        "diff personal/claude/qa --patch",
        "move qa verify --share-edits",
    ],
)
def test_a_skill_with_personal_variables_is_refused(cli, project, rendered, command):
    project.write(".claude/skills/verify/SKILL.md", skill_text("verify"))
    before = project.contents()
    result = cli(*(rendered if word == "PATH" else word for word in command.split()), code=1)
    assert "personal changes are mixed in" in result.stderr
    assert "zebra" not in result.output
    assert project.contents() == before


def test_a_patch_is_refused_after_a_skill_with_personal_variables_is_gone(cli, rendered):
    cli("uninstall", "qa")
    assert "personal changes are mixed in" in cli("diff", "qa", "--patch", code=1).stderr


@pytest.mark.parametrize("command", ["new qa --from", "install --scope=workspace", "wrap"])
def test_a_skill_whose_store_is_lost_is_refused(cli, project, home, live, command):
    shutil.rmtree(home / ".skill-overlay")
    assert "without the author's original" in cli(*command.split(), live.path, code=1).stderr
    assert project.contents() == {}


def test_personal_edits_move_into_a_workspace_only_on_request(cli, project, home):
    home.write(f"{LIVE}/SKILL.md", UPSTREAM)
    home.write(f"{LIVE}/SKILL.local.md", "Ask Zebra.\n")
    cli("edit", "qa", "--why=Mine", "--old=npm", "--new=pnpm")
    project.write(".claude/skills/verify/SKILL.md", UPSTREAM.replace("name: qa", "name: verify"))
    before = project.contents()
    assert "--share-edits" in cli("move", "qa", "verify", code=1).stderr
    assert project.contents() == before
    cli("move", "qa", "verify", "--share-edits")
    assert "pnpm" in project.read(".claude/skills/verify/SKILL.md")
    assert leaks(project) == []
    assert any(name.endswith("verify/SKILL.local.md") for name in leaks(home))


def test_a_workspaces_edits_stay_although_a_personal_skill_has_the_same(cli, project, home):
    for scope, folder in (("personal", home), ("workspace", project)):
        folder.write(f"{LIVE}/SKILL.md", UPSTREAM)
        cli("edit", f"{scope}/claude/qa", "--why=Ours", "--old=npm", "--new=pnpm")
    cli("new", "ours", "--from", LIVE)
    assert "pnpm" in project.read("skills/ours/SKILL.md.tmpl")
