import shutil

import pytest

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
