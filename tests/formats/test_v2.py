"""What the second release stored, and the third alike. Every later release has to pass this."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
import zlib

import pytest

from tests.formats.support import ROOT, recording, stored, unpack
from tests.support import Folder, skill_text

QA = "# QA\n\n## Setup\n\nInstall with npm.\n\nServe on port 3000.\n\n## Report\n\nList each bug.\n"
TRIAGE = ".claude/skills/triage"
RELEASE = ".claude/skills/release/SKILL.md"
X_YAML = "skills-overlays/local/release/X.yaml"
LOCKED = (
    *("home/.claude/skills/audit", "home/.claude/skills/brief"),
    *("work/.claude/skills/tidy", "work/.agents/skills/tidy", "work/.claude/skills/order"),
)
HOOKS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "copilot": ".copilot/hooks/skill-overlay.json",
    "cursor": ".cursor/hooks.json",
    "gemini": ".gemini/settings.json",
}


@pytest.fixture(params=["v2", "v3"])
def release(request):
    return request.param


def releases_in(root):
    """The release that each locked skill has, by its text and by its binary file."""
    return {
        (
            int(re.search(r"release (\d)", Folder(root).read(f"{folder}/SKILL.md"))[1]),
            (root / folder / "logo.png").read_bytes()[-1],
        )
        for folder in LOCKED
    }


def test_it_opens_whole(report, tmp_path):
    before, status = stored(tmp_path), report("status")
    assert status["diagnostics"] == []
    skills = [each for each in status["skills"] if each["name"] not in ("typed", "unsure")]
    assert {each["state"] for each in skills} == {"current", "untouched"}
    assert {each["name"] for each in skills if each["state"] == "current"} == {
        *("qa", "ship", "acme:plan", "review", "lint", "triage", "audit", "release")
    }
    report("update", "--check")
    assert stored(tmp_path) == before


def test_the_logs_have_every_kind_of_row_with_its_file(report, home):
    events = set()
    for name in ("qa", "triage", "release", "draft", "lost"):
        for entry in report("log", name)["entries"]:
            events.add(entry["event"])
            assert (home / ".skill-overlay" / name / (entry["snapshot"] or "ledger.md")).is_file()
    assert events == {
        *("upstream", "edit", "replay", "revert", "overlay", "for-all", "file", "grant"),
        *("pointer", "reset", "saved", "gap"),
    }


def test_an_upgrade_that_deletes_the_folder_loses_nothing(home, report):
    assert "ledger v2" in home.read(".skill-overlay/triage/ledger.md")
    assert report("status", "triage")["skills"][0]["state"] == "current"
    shutil.rmtree(home / TRIAGE)
    home.write(f"{TRIAGE}/SKILL.md", upgraded := skill_text("triage", QA + "\n## New\n"))
    report("apply", "triage")
    text = home.read(f"{TRIAGE}/SKILL.md")
    assert ("model: opus" in text, "One line each." in text, "npm" in text) == (True, True, False)
    assert home.read(f"{TRIAGE}/notes/runbook.md") == "Page the owner.\n"
    report("revert", "triage")
    assert (home.read(f"{TRIAGE}/SKILL.md"), (home / TRIAGE / "notes").exists()) == (
        upgraded,
        False,
    )


@pytest.mark.parametrize("release", ["v1"])
def test_a_ledger_is_migrated_by_its_first_new_row_and_keeps_the_rest(project, home, report):
    ledger = ".skill-overlay/qa/ledger.md"
    before, edits = home.read(ledger), report("status", "qa")["skills"][0]["edits"]
    home.overlay("<!-- remove: Report -->\n")
    report("apply", "qa")
    assert home.read(ledger).startswith(before)
    home.write(".claude/skills/qa/SKILL.local/mine.md", "Mine.\n")
    assert report("apply", "qa")["skills"][0]["edits"] == edits
    assert home.read(ledger).startswith(before.replace("ledger v1", "ledger v2"))


def test_both_locks_restore_their_skills(cli, tmp_path):
    def skills():
        # A personal stamp's owner stands for a local path.
        files = stored(tmp_path).items()
        return {n: re.sub(rb"owner=\S+", b"", data) for n, data in files if n.startswith(LOCKED)}

    before = skills()
    for folder in LOCKED:
        shutil.rmtree(tmp_path / folder)
    cli("install")
    assert skills() == before
    assert releases_in(tmp_path) == {(2, 2)}


def test_a_rollback_needs_no_source_and_keeps_the_edit(cli, home, tmp_path):
    for source in (tmp_path / "kit.git", home / "shelf"):
        shutil.rmtree(source)
    cli("update", "--rollback")
    assert releases_in(tmp_path) == {(1, 1)}
    assert "Work with care." in home.read(".claude/skills/audit/SKILL.md")


def test_update_follows_the_locked_sources(cli, tmp_path):
    cli("update", "--rollback")
    cli("update", "--check", code=1)
    cli("update")
    assert releases_in(tmp_path) == {(2, 2)}


def test_uninstall_takes_a_skill_out_of_its_lock(cli, project):
    cli("uninstall", "tidy")
    assert not (project / ".agents/skills/tidy").exists()
    names = re.findall(r'name = "(\w+)"', project.read("skill-overlay.lock"))
    assert names == ["lint", "order", "review"]


def test_the_waiver_the_grant_and_the_denied_command_hold(report, project):
    checked = report("check", X_YAML)
    [wrapped] = checked["wrapped"]
    assert (wrapped["state"], wrapped["denied_commands"]) == ("pinned", ["git push"])
    assert wrapped["granted"] == {"secrets.read": "It signs the tag"}
    assert list(wrapped["accepted"].values()) == ["Our own script"]
    assert report("wrap", X_YAML)["decision"] == "ready"
    project.write(X_YAML, re.sub(r" +accepted:\n.*\n", "", project.read(X_YAML)))
    assert report("wrap", X_YAML, code=1)["decision"] == "reject"


def test_the_prohibition_denies_what_a_new_pin_brings(cli, report, home):
    body = "# Release\n\n```sh\ngit commit -m Release\ngit push\ndocker push acme/app\n```\n"
    home.write(RELEASE, skill_text("release", body))
    cli("apply", "release")
    assert set(report("wrap", X_YAML, "--repin")["denied_commands"]) == {"git push", "docker push"}


def test_the_grant_outlasts_an_upgrade_until_it_is_reverted(cli, home):
    home.write(RELEASE, upgraded := skill_text("release", "# Release\n\nTag it.\n"))
    cli("apply", "release")
    assert "Bash(git push *)" in home.read(RELEASE)
    cli("revert", "release", "grant")
    assert home.read(RELEASE) == upgraded


def test_a_note_that_was_set_aside_can_be_added_after_all(cli, home):
    [note] = (home / ".skill-overlay/saved/notes").iterdir()
    cli("note", "--file", note, "--skill", "migrate", "--as", "amendment")
    assert "Before a schema migration, backup" in home.read(".claude/skills/migrate/SKILL.md")


@pytest.mark.parametrize("host", HOOKS)
def test_each_agents_hook_heals_an_upgrade(project, home, host):
    hooks = json.loads(home.read(HOOKS[host]))["hooks"]
    [entry] = hooks.get("SessionStart") or hooks["sessionStart"]
    [hook] = entry.get("hooks", [entry])
    line = hook.get("bash") or hook["command"]
    arguments = hook.get("args") or shlex.split(line.rpartition("skill-overlay ")[2])
    project.write(".claude/skills/review/SKILL.md", home.read("source/review/SKILL.md"))
    event = json.dumps({"workspace_roots": [str(project.path)]}).encode()
    command = [sys.executable, "-m", "hatch_skill_overlay", *arguments]
    subprocess.run(command, input=event, check=True, capture_output=True)
    assert "twice" in project.read(".claude/skills/review/SKILL.md")


def test_the_journal_undoes_init_for_every_agent(cli, home, project):
    cli("init", "--undo", "--yes")
    assert [host for host, file in HOOKS.items() if (home / file).exists()] == ["gemini"]
    assert home.read(HOOKS["gemini"]) == '{"theme": "dark"}\n'
    assert not (home / ".claude/skills/change-skill").exists()
    assert not (project / ".gitignore").exists()


@pytest.mark.parametrize("name", ["v1", "v2", "v3"])
def test_a_recording_holds_no_local_path(name, tmp_path):
    texts = ["".join(each) for each in recording(name).values() if isinstance(each, list)]
    unpack(name, Folder(tmp_path))
    for path in tmp_path.rglob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            texts += map(repr, (archive.comment, *map(archive.read, archive.namelist())))
    texts += (repr(zlib.decompress(p.read_bytes())) for p in tmp_path.glob("*.git/objects/??/*"))
    local = rf"(?<![\w.~])(?<!{ROOT})/(?:tmp|var|private|home|Users|root|work|opt)/\S*"
    assert re.findall(local, "\n".join(texts)) == []


def test_its_lock_keeps_its_sources_once_trust_is_bound_and_gains_none(cli, project, tmp_path):
    cli("apply")
    shutil.copytree(tmp_path / "home/source", tmp_path / "home/private")
    cli("update")
    lock = project.read("skill-overlay.lock")
    project.write("skill-overlay.lock", lock.replace("home/source", "home/private"))
    assert "[lock.outside]" in cli("update", code=1).stderr
