import json
import shutil

import pytest

from hatch_skill_overlay.installing import run
from tests.support import LARGE, QA, Folder, skill_text

LOCK = ".skill-overlay/skill-overlay.lock"
NEWER = QA.replace("## Report", "## Findings").replace("3000", "5173") + "\n```sh\ncurl x.io\n```\n"


@pytest.fixture
def customised(cli, repository, home, edit):
    cli("install", repository.url)
    home.overlay("<!-- after: Report -->\nAdd a screenshot.\n")
    edit("npm", "pnpm")
    return repository


def installed(home):
    return {n: d for n, d in home.contents().items() if n.startswith(".claude") or n == LOCK}


def test_the_forecast_is_the_outcome_and_a_rollback_needs_no_source(report, customised, home, live):
    before = installed(home)
    text = skill_text(body=NEWER).replace("name:", "allowed-tools: Bash\nname:")
    customised.write("skills/qa/SKILL.md", text)
    customised.git("rm", "-q", "skills/qa/guide.md")
    customised.commit()
    foreseen = report("update", "--dry-run", "--force")
    assert installed(home) == before
    qa = foreseen["skills"][0]
    assert [(c["file"], c["change"]) for c in qa["changes"]] == [
        ("SKILL.md", "changed"),
        ("guide.md", "removed"),
    ]
    assert [each["status"] for each in (*qa["edits"], *qa["anchors"])] == ["APPLIED", "FOLLOWED"]
    assert qa["new_tools"] == ["allows Bash"]
    assert any(need.startswith(("net", "web")) for need in qa["new_needs"])

    done = report("update", "--force")
    for each in (*foreseen["skills"], *done["skills"]):
        del each["state"]
    assert done == foreseen
    assert all(word in live.read("SKILL.md") for word in ("pnpm", "5173", "screenshot"))
    assert customised.first not in home.read(LOCK)

    for folder in (customised.path, home / ".cache", home / "Library"):
        shutil.rmtree(folder, ignore_errors=True)
    report("update", "--rollback")
    # The other skill did not move, so its entry keeps the newer commit.
    assert installed(home) | {LOCK: None} == before | {LOCK: None}
    assert home.read(LOCK).count(customised.first) == 1


def test_check_lists_only_skills_whose_files_changed(actions, customised, home):
    customised.write("README.md", "News.\n")
    customised.commit()
    assert set(actions("update", "--check").values()) == {"unchanged"}
    customised.release(body=NEWER)
    before = installed(home)
    assert actions("update", "--check", code=1) == {"qa": "outdated", "ship": "unchanged"}
    assert installed(home) == before


def test_a_failing_edit_holds_its_skill_back_until_forced(actions, customised, home, live):
    customised.release(body=QA.replace("npm", "yarn"))
    customised.release("ship", "Tag and push it.\n")
    assert actions("update", code=1) == {"qa": "held", "ship": "upgraded"}
    assert "pnpm" in live.read("SKILL.md")
    assert home.read(LOCK).count(customised.first) == 1
    assert actions("update", "qa", "--force", code=1) == {"qa": "upgraded"}
    # An edit that fails already is no reason to wait.
    customised.release(body=QA.replace("npm", "bun"))
    assert actions("update", "qa", code=1) == {"qa": "upgraded"}


@pytest.mark.parametrize("ref", ["v1", "commit"])
def test_a_tag_or_a_commit_stays_until_you_pick_another(actions, repository, live, ref):
    actions("install", f"{repository.url}#{repository.first[:8] if ref == 'commit' else ref}@qa")
    repository.release(body="Moved.\n", tag="v1")
    assert actions("update") == {"qa": "unchanged"}
    assert actions("update", "--to=main") == {"qa": "upgraded"}
    repository.release(body="Newest.\n")
    actions("update")
    assert "Newest." in live.read("SKILL.md")


def test_a_named_rollback_skips_updates_that_left_the_skill_alone(actions, ids, customised, live):
    assert ids("update", "--rollback") == ["update.no-previous"]
    customised.release(body=NEWER)
    actions("update")
    customised.release("ship", "Push.\n")
    actions("update")
    assert actions("update", "qa", "--rollback") == {"qa": "upgraded"}
    assert "3000" in live.read("SKILL.md")


def test_a_bare_rollback_passes_over_a_commit_that_changed_no_skill(actions, customised, live):
    customised.release(body=NEWER)
    actions("update")
    customised.write("README.md", "News.\n")
    customised.commit()
    actions("update")
    assert actions("update", "--rollback") == {"qa": "upgraded"}
    assert "3000" in live.read("SKILL.md")


def test_a_change_by_hand_is_not_updated_away(actions, customised, live):
    live.write("guide.md", "Mine.\n")
    customised.release(body=NEWER)
    assert actions("update", "qa") == {"qa": "upgraded"}
    assert live.read("guide.md") == "Mine.\n"


def test_not_even_force_goes_past_a_pin(cli, ids, repository, project):
    cli("install", f"{repository.url}@qa", "--scope=workspace")
    cli("wrap", "qa", "--scope=fs.read", "--tool=fs.read")
    repository.release(body=QA + "\nMore.\n")
    assert ids("update", "--force") == ["update.held"]
    assert "More." not in project.read(".claude/skills/qa/SKILL.md")


def test_an_install_that_leaves_a_pin_says_so(cli, ids, repository, project):
    install = ("install", f"{repository.url}@qa", "--scope=workspace")
    cli(*install)
    cli("wrap", "qa", "--scope=fs.read", "--tool=fs.read")
    repository.release(body=QA + "\nMore.\n")
    assert ids(*install, code=0) == ["runx.overlay.digest.stale"]
    assert "More." in project.read(".claude/skills/qa/SKILL.md")
    assert ids("update", "--rollback", code=0) == []
    cli(*install)
    cli("wrap", "skills-overlays/local/qa/X.yaml", "--repin")
    assert ids("status", code=0) == []


@pytest.mark.parametrize("kind", ["source", "repository"])
def test_an_update_shows_the_versions_that_the_other_commands_show(cli, report, request, kind):
    upstream = request.getfixturevalue(kind)
    is_git = kind == "repository"
    [old] = report("install", upstream.url if is_git else upstream.path, "qa")["skills"]
    upstream.write("skills/qa/guide.md" if is_git else "qa/guide.md", "New.\n")
    if is_git:
        upstream.commit()
    shown = [cli("update", *flags, code=None).stdout for flags in (["--check"], [])]
    [new] = report("status")["skills"]
    assert all(f" {old['version']} -> {new['version']} " in each for each in shown)


@pytest.mark.parametrize("command", ["install", "update"])
def test_putting_back_a_lost_file_is_no_upgrade(cli, edit, repository, live, command):
    cli("install", repository.url)
    edit("npm", "pnpm")
    (live / "guide.md").unlink()
    said = cli(command).output
    assert "1 skill repaired" in said
    assert "upgraded" not in said
    assert live.read("guide.md") == "Read the log.\n"


def test_a_bounded_skill_follows_only_its_pin(cli, actions, project, home):
    project.write("vendor/acme/scan/SKILL.md", skill_text("scan", "Read the file README.md.\n"))
    cli("wrap", "vendor/acme/scan")
    cli("install", "skills-overlays/local/scan")
    project.write("vendor/acme/scan/SKILL.md", skill_text("scan", "Read the file NEWS.md.\n"))
    assert actions("update", "--force", code=1) == {"scan": "refused"}
    assert "README.md" in home.read(".claude/skills/scan/SKILL.md")


def test_uninstall_leaves_what_is_yours_and_it_returns_with_the_skill(
    cli, ids, customised, home, live
):
    live.write("SKILL.local/run.md", "Mine.\n")
    live.write("notes.txt", "Mine.\n")
    cli("apply")
    before = installed(home)
    cli("uninstall", "qa", "ship", "--dry-run")
    assert installed(home) == before
    cli("uninstall", "qa", "ship")
    own = ["SKILL.local.md", "SKILL.local/notes.txt", "SKILL.local/run.md"]
    assert sorted(installed(home)) == [f".claude/skills/qa/{name}" for name in own]
    assert not (home / ".claude/skills/ship").exists()
    assert ids("status", code=0) == []
    cli("install", customised.url)
    assert installed(home) == before


def test_uninstall_refuses_what_we_did_not_write(report, ids, install, home, live):
    home.write(".claude/skills/own/SKILL.md", skill_text("own"))
    install()
    install("--scope=workspace")
    live.write("guide.md", LARGE)
    assert ids("uninstall", "own") == ["install.taken"]
    assert ids("uninstall", "nope") == ["skill.unknown"]
    assert ids("uninstall", "qa") == ["skill.unknown"]
    assert ids("uninstall", "qa", "--scope=personal") == ["install.edited"]
    [skill] = report("uninstall", "qa", "--scope=personal", "--force")["skills"]
    assert (home / skill["saved"][0]).read_text() == LARGE


def test_uninstall_can_take_one_hosts_copy(cli, source, home):
    cli("install", source.path, "--host=claude", "--host=codex")
    cli("uninstall", "qa", "--host=codex")
    assert 'hosts = ["claude"]' in home.read(LOCK)
    assert [path.parts[-4] for path in home.path.glob("*/skills/qa/SKILL.md")] == [".claude"]


def test_a_change_in_a_section_that_you_cut_is_foreseen_and_said(report, cli, repository, home):
    home.overlay("<!-- remove: Setup -->\n")
    cli("install", repository.url)
    repository.release(body=QA.replace("npm", "bun"))
    for flags in (["--dry-run"], []):
        found = report("update", "qa", *flags)
        assert found["skills"][0]["anchors"][0]["status"] == "CHANGED"
        assert [each["id"] for each in found["diagnostics"]] == ["overlay.section-changed"]


def test_a_bare_rollback_undoes_only_the_latest_run(actions, repository):
    actions("install", repository.url, "qa")
    actions("install", repository.url, "ship", "--scope=workspace")
    for name in ("qa", "ship"):
        repository.release(name, "New.\n")
        actions("update", name)
    assert actions("update", "--rollback") == {"ship": "upgraded"}


def test_a_teammates_restore_leaves_their_clone_clean(
    cli, edit, repository, project, tmp_path, monkeypatch
):
    project.git("init", "-q")
    project.write(".gitignore", ".claude\n")
    cli("install", repository.url, "--scope=workspace")
    edit("npm", "pnpm")
    project.commit()
    project.git("clone", "-q", ".", tmp_path / "clone")
    clone = Folder(tmp_path / "clone")
    # The repository stands in for one on a server, which nobody would have to name.
    monkeypatch.chdir(clone.path)
    cli("install", repository.url, "--scope=workspace")
    for body in (NEWER, NEWER + "More.\n"):
        monkeypatch.chdir(clone.path)
        clone.git("pull", "-q")
        cli("install")
        assert clone.git("status", "--short") == ""
        monkeypatch.chdir(project.path)
        repository.release(body=body)
        cli("update")
        project.commit()


def test_a_host_that_shares_its_folder_is_not_uninstalled_alone(cli, ids, source):
    cli("install", source.path, "--scope=workspace", "--host=codex", "--host=cursor")
    assert ids("uninstall", "qa", "--host=cursor") == ["install.taken"]
    assert ids("install", "--host=claude") == ["skill.unknown"]


def stopping_at(name, monkeypatch):
    """Make the next run stop, as Ctrl+C would, just before it writes the named skill."""
    commit_install = run.commit_install

    def stop_or_commit(install, *rest):
        if install.skill.name == name:
            monkeypatch.setattr(run, "commit_install", commit_install)
            raise KeyboardInterrupt
        return commit_install(install, *rest)

    monkeypatch.setattr(run, "commit_install", stop_or_commit)


@pytest.mark.parametrize("names", [(), ("a",)])
@pytest.mark.parametrize("last", [1, 2])
def test_a_rollback_undoes_an_interrupted_update(cli, source, home, monkeypatch, last, names):
    def release(version):
        for name in "ab":
            source.write(f"{name}/SKILL.md", skill_text(name, f"Version {version}.\n"))

    for version in range(1, last + 1):
        release(version)
        cli("install", source.path, "a", "b")
    before = installed(home)
    release(last + 1)
    stopping_at("b", monkeypatch)
    cli("update", code=1)
    assert f"Version {last + 1}." in home.read(".claude/skills/a/SKILL.md")
    for _ in range(2):
        cli("update", *names, "--rollback")
        assert installed(home) == before


def test_a_pin_with_limits_holds_in_any_folder(cli, ids, source, home, live, monkeypatch):
    source.write("qa/SKILL.md", skill_text(body="Read the file README.md.\n"))
    cli("install", source.path)
    cli("wrap", "qa")
    cli("install", "skills-overlays/local/qa/X.yaml")
    source.write("qa/guide.md", "New.\n")
    monkeypatch.chdir(home.path)
    assert ids("update", "--force") == ["update.held"]
    assert live.read("guide.md") != "New.\n"
    cli("install", source.path)
    assert live.read("guide.md") == "New.\n"


def test_limits_for_another_scope_are_refused(cli, ids, source, live):
    source.write("qa/SKILL.md", skill_text(body="Read the file README.md.\n"))
    cli("install", source.path)
    cli("wrap", "qa")
    assert ids("install", "skills-overlays/local/qa/X.yaml", "--scope=workspace") == ["wrap.input"]
    assert live.read("SKILL.md") == source.read("qa/SKILL.md")


@pytest.mark.parametrize("change", ["emptied", "long"])
def test_force_repairs_a_file_and_leaves_nothing_to_decide(cli, report, source, live, change):
    cli("install", source.path)
    text = live.read("SKILL.md")
    live.write("SKILL.md", "" if change == "emptied" else text + LARGE)
    said = cli("update", "--force").output
    assert ("1 skill repaired" in said, said.count("Saved the file")) == (True, 1)
    assert live.read("SKILL.md") == text
    [skill] = report("status")["skills"]
    assert (skill["state"], skill["edits"], skill.get("unsettled")) == ("untouched", [], None)


@pytest.fixture
def shared_overlay(cli, source, home):
    for name in "abc":
        source.write(f"{name}/SKILL.md", skill_text(name))
    path = home.write(".skill-overlay/overlays/_all/SKILL.local.md", "Be brief.\n\nBe kind.\n")
    cli("install", source.path, *"abc")
    return path


def test_an_update_gives_all_skills_the_text_typed_into_one(cli, source, home, shared_overlay):
    live = ".claude/skills/b/SKILL.md"
    home.write(live, home.read(live).replace("Be brief.", "Be very brief."))
    source.write("b/new.md", "New.\n")
    cli("update")
    assert all("Be very brief." in home.read(f".claude/skills/{n}/SKILL.md") for n in "abc")


def test_text_deleted_from_one_skill_leaves_all_only_on_request(cli, home, shared_overlay):
    live = ".claude/skills/b/SKILL.md"
    home.write(live, home.read(live).replace("Be kind.\n", ""))
    cli("apply", code=1)
    assert "Be kind." in shared_overlay.read_text()
    assert "Be kind." in home.read(".claude/skills/a/SKILL.md")
    cli("edit", "b", "--capture")
    assert "Be kind." not in shared_overlay.read_text()


def test_finishing_a_first_install_reports_no_new_permissions(cli, ids, source, live):
    source.write("qa/SKILL.md", skill_text(body="Run `git push`.\n"))
    cli("install", source.path)
    receipt = json.loads(live.read(".skill-overlay-install.json"))
    receipt |= {"files": {}, "unfinished": {n: [d] for n, d in receipt["files"].items()}}
    live.write(".skill-overlay-install.json", json.dumps(receipt))
    assert ids("install", source.path, code=0) == []
