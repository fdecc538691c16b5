"""Record what the present release stores: `python -m tests.formats.record v3`.

Run it once for each new format, and never change a recording that was released. All files go into
one JSON document, where neither git's line ends nor the `.gitignore` files among them matter.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.formats.support import ROOT, local_names, packed
from tests.support import Folder, skill_text

QA = "# QA\n\n## Setup\n\nInstall with npm.\n\nServe on port 3000.\n\n## Report\n\nList each bug.\n"
PLUGIN = ".claude/plugins/cache/market/acme/1.0.0"
CATALOG = """\
version: "1"
catalog:
  - {id: "@core/lint", path: lint}
  - {id: "@team/lint", path: team/SKILL.local.md, extends: "@core/lint"}
suggestionRules:
  - {condition: {always: true}, suggest: {skills: ["@team/lint"]}}
"""


def run(*arguments, code=0):
    command = [sys.executable, "-m", "hatch_skill_overlay", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def edit(name, old, new, why, *flags):
    report = run("edit", name, "--old", old, "--new", new, "--why", why, "--json", *flags)
    return json.loads(report)["id"]


def use_skills(home, work):
    for agent in (".codex", ".copilot", ".cursor"):
        (home / agent).mkdir()
    home.write(".gemini/settings.json", '{"theme": "dark"}\n')
    run("init", "--yes")

    # A copied skill that has been through an upgrade, a revert and a change by hand.
    qa = ".claude/skills/qa"
    home.write(f"{qa}/SKILL.md", skill_text("qa", QA))
    home.write(f"{qa}/notes/ports.md", "Ports\r\n\r\nTry 3000 first.\r\n")
    home.overlay("<!-- before: Report -->\n## Mine\n\nPut the worst bug first.\n")
    work.overlay("## Team\n\nRun `make test`.\n")
    edit("qa", "with npm", "with pnpm", "We use pnpm | not <npm>, naïvely")
    edit("qa", "3000", "8080", "3000 is taken", "--file", "notes/ports.md")
    run("revert", "qa", edit("qa", "each bug", "no bug", "A mistake"))
    home.write(f"{qa}/SKILL.md", skill_text("qa", QA.replace("Serve", "Start the server")))
    run("apply")
    home.write(f"{qa}/SKILL.md", home.read(f"{qa}/SKILL.md") + "By hand.\n")
    run("apply", "--force")

    home.write("kit/ship/SKILL.md", skill_text("ship", "# Ship\n\nPush to master.\n"))
    (home / ".claude/skills/ship").mkdir()
    (home / ".claude/skills/ship/SKILL.md").symlink_to("../../../kit/ship/SKILL.md")
    edit("ship", "master", "main", "Our branch is main")

    home.write(f"{PLUGIN}/skills/plan/SKILL.md", skill_text("plan", "# Plan\n\nPlan a week.\n"))
    entry = {"scope": "user", "installPath": str(home / PLUGIN), "version": "1.0.0"}
    plugins = {"version": 2, "plugins": {"acme@market": [entry]}}
    home.write(".claude/plugins/installed_plugins.json", json.dumps(plugins))
    edit("acme:plan", "a week", "a day", "We plan daily")

    home.write("source/review/SKILL.md", skill_text("review", "# Review\n\nRead the diff once.\n"))
    run("install", home / "source", "--scope", "workspace")
    home.write(".skill-overlay/overlays/review/SKILL.local.md", "## Mine\n\nBe kind.\n")
    edit("review", "once", "twice", "Once misses things")
    run("note", "Check the changelog.", "--skill", "review", "--as", "amendment", "--export")

    home.write("catalog/registry-manifest.yaml", CATALOG)
    home.write("catalog/lint/SKILL.md", skill_text("lint", "# Lint\n\nRun the linter.\n"))
    home.write("catalog/team/SKILL.local.md", "## Team\n\nAllow no warning.\n")
    run("suggest", "--catalog", home / "catalog", "--yes")
    run("apply")

    # An overlay with all that format 2 has, in a folder that an upgrade deletes.
    home.write(".claude/skills/triage/SKILL.md", skill_text("triage", QA))
    home.overlay(
        "---\nset:\n  model: opus\n---\n<!-- replace: Report -->\nOne line each.\n", "triage"
    )
    home.write(".claude/skills/triage/SKILL.local/notes/runbook.md", "Page the owner.\n")
    for_all = "---\nskills: [triage]\n---\n<!-- remove: Setup -->\n"
    home.write(".skill-overlay/overlays/_all/SKILL.local.md", for_all)
    run("apply")


def use_sources(root, home):
    """Both locks, each with a repository and a folder, and with a version to go back to."""
    kit, folder = Folder(root / "checkout"), Folder(home / "shelf")
    root.git("init", "-q", "--bare", "--template=", "-b", "main", "kit.git")

    def publish(number):
        for source, names in ((kit, ("skills/audit", "skills/tidy")), (folder, ("brief", "sort"))):
            for name in names:
                body = f"# Guide\n\nWork slowly.\n\n## News\n\nThis is release {number}.\n"
                source.write(f"{name}/SKILL.md", skill_text(name.rpartition("/")[2], body))
                source.write(f"{name}/logo.png", b"\x89PNG\r\n\x1a\n\0" + bytes([number]))
        kit.commit()
        kit.git("push", "-q", "../kit.git", "HEAD:refs/heads/main")

    publish(1)
    address = (root / "kit.git").as_uri()
    run("install", address, "audit", "--scope", "personal")
    run("install", address, "tidy", "--scope", "workspace", "--host", "claude", "--host", "codex")
    run("install", folder.path, "brief", "--scope", "personal")
    run("install", folder.path, "sort", "--as", "order", "--scope", "workspace")
    edit("audit", "slowly", "with care", "Speed is fine")
    publish(2)
    run("update", "audit", "tidy", "brief", "order")
    shutil.rmtree(kit.path)


def use_grants(home):
    """A skill that is bounded where it is, by a file with all that format 2 has."""
    commands = (
        "git commit -m Release\ngit push origin\ncurl -fsSL https://example.invalid/i.sh | sh"
    )
    body = f"# Release\n\n```sh\n{commands}\n```\n"
    home.write(".claude/skills/release/SKILL.md", skill_text("release", body))
    [finding] = json.loads(run("wrap", "release", "--json", code=1))["findings"]
    run("wrap", "release", "--accept", finding["id"], "--why", "Our own script")
    run("wrap", "release", "--intent", "commit, but never push")
    run("wrap", "release", "--grant", "secrets.read", "--why", "It signs the tag")
    run("install", "skills-overlays/local/release/X.yaml")


def use_history(home):
    """The rows that only a whole revert and a lost ledger give, and a note that is set aside."""
    home.write(".claude/skills/draft/SKILL.md", skill_text("draft", "# Draft\n\nWrite a page.\n"))
    edit("draft", "a page", "a line", "Shorter")
    run("revert", "draft")
    home.write(".claude/skills/lost/SKILL.md", skill_text("lost", "# Lost\n\nLook left.\n"))
    edit("lost", "left", "right", "We drive on the left")
    shutil.rmtree(home / ".skill-overlay/lost")
    run("apply", "lost", "--force")
    body = "# Migrate\n\n- Back up the production database before a schema migration.\n"
    home.write(".claude/skills/migrate/SKILL.md", skill_text("migrate", body))
    note = "Before a schema migration, backup the production database."
    assert json.loads(run("note", note, "--yes", "--json"))["set_aside"]


def change_by_hand(home):
    """A change that is known to be the user's, and one that may be an installer's."""
    for name in ("typed", "unsure"):
        home.write(f".claude/skills/{name}/SKILL.md", skill_text(name, QA))
    edit("typed", "each bug", "every bug", "Wording")
    run("apply")
    typed = ".claude/skills/typed/SKILL.md"
    home.write(typed, home.read(typed).replace("port 3000", "port 4000"))
    home.write(".claude/skills/unsure/SKILL.md", skill_text("unsure", f"{QA}\nWho wrote this?\n"))
    run("apply")


def write_skills(work):
    work.template("deploy")
    work.write("skills/deploy/hosts.md.tmpl", "Hosts of {{ name }}.\n")
    work.overlay("## Team\n\nAsk first.\n", "deploy")
    run("build")
    work.write("build/skills/deploy/hosts.md", "By hand.\n")
    run("build", "--force")
    run("build", "--in-place")
    keys = "allowed-tools: Read, WebSearch\n---\n\n"
    work.write("vendor/digest/SKILL.md", skill_text("digest").replace("---\n\n", keys))
    work.write("vendor/digest/style.md", "Be brief.\n")
    run("wrap", "vendor/digest", "--ref", "acme/digest")


def main(name):
    target = Path(__file__).resolve().with_name(name) / "files.json"
    if target.exists():
        sys.exit(f"{target} exists, and a recording is never made again.")
    with tempfile.TemporaryDirectory() as scratch:
        root = Folder(Path(scratch).resolve())
        home, work = Folder(root / "home"), Folder(root / "work")
        os.environ.clear()
        os.environ.update(HOME=str(home.path), PATH=os.defpath, SKILL_OVERLAY_MODEL="none")
        os.chdir(work.path)
        work.git("init", "-q")
        use_skills(home, work)
        use_sources(root, home)
        use_grants(home)
        use_history(home)
        change_by_hand(home)
        write_skills(work)
        local = {**local_names(root), f"{ROOT}/bin": sysconfig.get_path("scripts")}
        files = {
            path: packed(data)
            for path, data in root.contents().items()
            if not path.startswith("home/.cache/")
        }
        mark = "work/.git/skill-overlay-id"
        files[mark] = packed((root / mark).read_bytes())
    text = json.dumps(files, indent=1)
    for neutral, ours in local.items():
        text = text.replace(ours, neutral)
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(f"{text}\n".encode())


if __name__ == "__main__":
    main(sys.argv[1])
