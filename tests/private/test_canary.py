"""Each kind of personal layer holds a canary. You get them all, and others get none."""

import re
import time

import pytest

from hatch_skill_overlay.cli.main import COMMANDS
from tests.hatch.support import HatchProject
from tests.mkdocs import support as mkdocs
from tests.private.support import command, holding
from tests.support import Folder, needs_symlinks, skill_text

pytestmark = needs_symlinks

PLACES = {
    "home": "~/.claude/skills/plan",
    "all": "~/.skill-overlay/overlays/_all",
    "store": "~/.skill-overlay/overlays/plan",
    "gitignore": ".claude/skills/plan",
    "exclude": ".agents/skills/plan",
    "global": ".claude/skills/_all",
    "linked": "skills/plan",
    "above": "../.claude/skills/plan",
}
"""Where each kind of personal overlay for the skill `plan` lies."""
FORMS = ("text", "key", "variable", "file")
CANARIES = {f"canary-{kind}-{form}" for kind in PLACES for form in FORMS} | {"canary-team-file"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    folder = HatchProject(tmp_path / "acme/project").configure()
    monkeypatch.chdir(folder.path)
    folder.git("init", "-q")
    return folder


@pytest.fixture
def layers(project, home, cli):
    """Lay out every kind of personal overlay. Returns those of their files that git would add."""
    words = "".join(f"{{{{ variables.word_{kind} | default('') }}}}\n" for kind in PLACES)
    project.template("plan", f"# Plan\n\n{words}")
    project.template("qa")
    project.overlay("## Ports\n\nUse port 8000.\n")
    mkdocs.configure(project)
    project.write(".gitignore", "/.claude/skills/plan/SKILL.local*\nmine.md\n")
    project.write(".git/info/exclude", "/.agents/skills/plan/SKILL.local*\n")
    home.write("ignored", "_all/\n")
    project.git("config", "--global", "core.excludesFile", "~/ignored")
    project.commit()
    project.write(".claude/skills/qa/SKILL.local/mine.md", "canary-team-file\n")
    for kind, place in PLACES.items():
        folder = Folder(home / place[2:] if place.startswith("~") else project / place)
        folder.write(
            "SKILL.local.md",
            "---\n"
            + ("skills: [plan]\n" if place.endswith("_all") else "")
            + f"add:\n  description: canary-{kind}-key\n"
            f"variables:\n  word_{kind}: canary-{kind}-variable\n---\n"
            f"## About {kind}\n\ncanary-{kind}-text\n",
        )
        folder.write(f"SKILL.local/{kind}.md", f"canary-{kind}-file\n")
    (Folder(home / ".agents/skills") / "plan").symlink_to(project / "skills/plan")
    cli("apply", "--workspace", project.path.parent)
    return {"skills/plan/SKILL.local.md", "skills/plan/SKILL.local/linked.md"}


def canaries_in(path):
    return set(re.findall(r"canary-\w+-\w+", b" ".join(Folder(path).contents().values()).decode()))


def assert_others_get_none(project, own):
    """Look into the archives, the site and all that `git add -A` stages but the user's `own`."""
    for name in ("dist", "site"):
        assert holding("port 8000", project / name)
        assert holding("canary", project / name) == []
    project.git("add", "-A")
    staged = set(project.git("ls-files").splitlines())
    project.git("reset", "-q")
    found = holding("canary", project.path)
    assert {
        name for name in found if re.sub(r"(\.whl|\.zip|\.gz)/.*", r"\1", name) in staged
    } == own


def test_no_build_lets_a_canary_out_whether_cold_or_warm(project, layers):
    project.write("shared/.gitignore", "")
    for _ in ("cold", "warm"):
        for flags in ([], ["--in-place"], ["--out=shared"]):
            command(project, "build", *flags)
        project.build("-t", "sdist", "-t", "wheel", "-t", "skill")
        mkdocs.build(project)
        assert canaries_in(project / "build/skills") == CANARIES
        assert holding("port 8000", project / "shared")
        assert_others_get_none(project, layers)


def test_no_command_lets_a_canary_out(project, home, cli, layers, tmp_path, monkeypatch):
    commands = set()

    def run(*words):
        commands.add(words[0])
        return cli(*words).output

    for name in ("qa", "ship", "lint"):
        project.template(name)
        home.write(f".claude/skills/{name}/SKILL.md", skill_text(name))
    home.write(".claude/skills/plan/SKILL.md", skill_text("plan"))
    home.write(".claude/skills/qa/run.sh", "make test\n")
    home.overlay("Canary one.\n\n## Ports\n\nCanary overridden.\n")
    home.write(".skill-overlay/overlays/ship/SKILL.local.md", "Canary two.\n")
    home.write(".agents/skills/lint/SKILL.local.md", "Canary three.\n")
    edit = ("edit", "personal/claude/qa", "--why", "Canary reason")
    run(*edit, "--old", "Run the tests.", "--new", "Run the canary.")
    run(*edit, "--file", "run.sh", "--old", "test", "--new", "canary")
    run("note", "Feed the canary first.", "--skill", "ship", "--as", "amendment")
    run("note", "A canary sings at dawn.", "--skill", "birds", "--as", "new")
    run("apply")
    for name in ("qa/SKILL.md", "qa/run.sh", "ship/SKILL.md", "lint/SKILL.md", "plan/SKILL.md"):
        assert name in holding("canary", home / ".claude/skills")

    # These write what is for this user alone, and the later ones must not pick that up.
    run("build")
    with monkeypatch.context() as patch:
        patch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
        project.build("-t", "wheel", "-t", "skill", "-d", "private")
    assert all(holding("canary", project / name) for name in ("build", "private"))

    Folder(tmp_path / "catalog").write("registry-manifest.yaml", "version: '1'\ncatalog: []\n")
    project.write("vendor/fmt/SKILL.md", skill_text("fmt"))
    run("new", "copy", "--from", home / ".claude/skills/ship/SKILL.md")
    project.write(
        "skills/copy/SKILL.md.tmpl",
        project.read("skills/copy/SKILL.md.tmpl").replace("ship", "copy"),
    )
    run("install", ".", "--scope=workspace")
    run("install", home / ".claude/skills/lint", "--scope=workspace", "--host=codex")
    run("edit", "workspace/claude/qa", "--why", "Ours", "--old", "the tests", "--new", "all tests")
    run("note", "Tag each release.", "--skill", "ship", "--as=amendment", "--scope=workspace")
    run("note", "Sign each tag.", "--skill", "ship", "--export", "--yes")
    run("note", "Plan each week.", "--skill", "plan", "--export", "--yes")
    run("wrap", "vendor/fmt")
    run("suggest", "--catalog", tmp_path / "catalog", "--yes")
    for words in (["apply"], ["status"], ["check"], ["show", "qa"], ["match", "Tag it."]):
        run(*words)
    for name in ("diff", "log", "revert"):
        run(name, "workspace/claude/qa")
    home.write(".claude/skills/verify/SKILL.md", skill_text("verify"))
    run("move", "personal/claude/ship", "verify")
    run("update")
    run("uninstall", "qa", "--scope=workspace", "--dry-run")
    run("build", "--in-place")
    mkdocs.build(project)
    project.build("-t", "sdist", "-t", "wheel", "-t", "skill")
    run("init", "--yes")
    run("apply", "--hook")
    with mkdocs.previewing(project, "--installed") as url:
        commands.add("preview")
        assert "Canary" in mkdocs.get(f"{url}skills/qa/")

    assert commands == {name for names in COMMANDS.values() for name in names}
    assert_others_get_none(project, layers)


@pytest.mark.parametrize("flag", ["--in-place", "--out=shared"])
@pytest.mark.parametrize(
    "change",
    [
        ".gitignore",
        ".git/info/exclude",
        "global",
        "new global",
        "git variable",
        "index",
        "variable",
    ],
)
def test_a_warm_build_follows_an_overlay_that_turns_personal(
    project, home, monkeypatch, flag, change
):
    project.template()
    project.overlay("A canary.\n")
    project.write("shared/.gitignore", "*\n" if change == "variable" else "")
    output = "shared/qa/SKILL.md" if flag == "--out=shared" else "skills/qa/SKILL.md"
    if change in ("index", "variable"):
        project.write(".gitignore", "*.local.md\n" + f"{output}\n" * (change == "variable"))
    if change == "index":
        project.git("add", "-f", ".claude")
    if change == "variable":
        monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    for _ in ("cold", "warm"):
        time.sleep(0.05)  # What has only just been written is not remembered.
        command(project, "build", flag)
    assert "canary" in project.read(output)

    if change == "index":
        project.git("rm", "-rq", "--cached", ".claude")
    elif change == "variable":
        monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace")
    elif change == "global":
        home.write(".config/git/ignore", "*.local.md\n")
    elif change == "git variable":
        rules = home.write("ignored", "*.local.md\n").as_posix()
        config = home.write("config", f"[core]\nexcludesFile = {rules}\n")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    elif change == "new global":
        home.write("ignored", "*.local.md\n")
        project.git("config", "--global", "core.excludesFile", "~/ignored")
    else:
        project.write(change, "*.local.md\n")
    command(project, "build", flag)
    assert "canary" not in project.read(output)


@pytest.mark.parametrize("change", ["index", "rule"])
def test_a_warm_build_follows_an_output_folder_that_git_starts_to_share(project, home, change):
    project.template()
    home.overlay("A canary.\n")
    if change == "rule":
        project.write("build/skills/.gitignore", "")
        project.write(".gitignore", "build/\n")
    for _ in ("cold", "warm"):
        time.sleep(0.05)
        command(project, "build")
    assert holding("canary", project / "build") == ["skills/qa/SKILL.md"]
    if change == "rule":
        project.write(".gitignore", "")
    else:
        project.git("add", "-f", "build")
    command(project, "build")
    assert holding("canary", project / "build") == []
