import os
import re
import shlex
import shutil
import subprocess
import zipfile

import pytest

from tests.support import QA, Folder, needs_symlinks, skill_text

LOCK = "skill-overlay.lock"
OWN_LOCK = f".skill-overlay/{LOCK}"


def test_a_clone_gets_the_same_bytes_whatever_upstream_did_since(
    cli, repository, project, tmp_path, monkeypatch, snapshot
):
    project.write("vendor/scan/SKILL.md", skill_text("scan"))
    cli("install", "vendor/scan", "--scope=workspace")
    cli("install", repository.url, "--scope=workspace", "--host=claude", "--host=codex")
    cli("edit", "workspace/claude/qa", "--why=Ours", "--old=npm", "--new=pnpm")
    lock = project.read(LOCK).replace(repository.url, "URL").replace(repository.first, "COMMIT")
    assert lock == snapshot
    project.write(".gitignore", ".claude\n.agents\n")
    project.commit()
    repository.release(body="New.\n")
    project.git("clone", "-q", ".", tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone/vendor")
    monkeypatch.setenv("HOME", str(Folder(tmp_path / "other-home").path))
    # The repository stands in for one on a server, which nobody would have to name.
    cli("install", "--allow-source", repository.path)

    def skills(folder):
        files = Folder(folder).contents().items()
        return {name: data for name, data in files if "/skills/" in name or name == LOCK}

    assert skills(tmp_path / "clone") == skills(project.path)


def test_a_digest_that_differs_refuses_that_skill_alone(report, install, source, home):
    source.write("ship/SKILL.md", skill_text("ship"))
    report("install", source.path)
    shutil.rmtree(home / ".claude")
    source.write("qa/guide.md", "Tampered.\n")
    lock = home.read(OWN_LOCK)
    [found] = report("install", code=1)["diagnostics"]
    assert (found["id"], found["line"]) == ("lock.digest", 4)
    assert [path.name for path in (home / ".claude/skills").iterdir()] == ["ship"]
    assert home.read(OWN_LOCK) == lock


def test_the_digest_heeds_neither_line_ends_nor_your_variables(cli, source, home):
    source.write("skill-overlay.toml", "variables.branch = 'main'")
    source.write("ship/SKILL.md.tmpl", skill_text("ship", "Use {{ branch }}.\n"))
    cli("install", source.path)
    lock = home.read(OWN_LOCK)
    source.write("qa/guide.md", source.read("qa/guide.md").replace("\n", "\r\n"))
    home.overlay("---\nvariables: {branch: trunk}\n---\n", "ship")
    cli("install")
    cli("update")
    assert "Use trunk." in home.read(".claude/skills/ship/SKILL.md")
    assert home.read(OWN_LOCK) == lock


def test_each_host_is_restored_at_its_own_version(cli, repository, home):
    cli("install", f"{repository.url}#v1@qa", "--host=codex")
    repository.release(body="New.\n")
    cli("install", f"{repository.url}@qa")
    for folder in (".claude", ".agents"):
        shutil.rmtree(home / folder)
    cli("install")
    assert home.read(".agents/skills/qa/SKILL.md") == skill_text(body=QA)
    assert home.read(".claude/skills/qa/SKILL.md") == skill_text(body="New.\n")


def test_two_branches_that_add_at_one_spot_need_no_hand(cli, source, project, actions):
    for name in "abc":
        source.write(f"{name}/SKILL.md", skill_text(name))
    cli("install", source.path, "a", "--scope=workspace")
    project.commit()
    for name in "bc":
        project.git("checkout", "-qb", name, "HEAD" if name == "b" else "HEAD~")
        cli("install", source.path, name, "--scope=workspace")
        project.commit()
    with pytest.raises(subprocess.CalledProcessError):
        project.git("-c", "merge.conflictStyle=diff3", "merge", "b")
    assert actions("install") == dict.fromkeys("abc", "unchanged")
    assert "<<<" not in project.read(LOCK)
    assert project.read(LOCK).count("[[skills]]") == 3


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ('name = "qa"', 'name = "../qa"', 4),
        ('name = "qa"', "name = qa", 5),
        ('name = "qa"', 'name = "qa"\ncolour = "red"', 4),
        ('name = "qa"', 'name = "qa"\ncommit = "--help"', 4),
        ('name = "qa"', 'name = "qa"\nref = "--help"', 4),
        ('name = "qa"', 'name = "qa"\npath = "../.."', 4),
        ('["claude"]', '["clod"]', 4),
        ("digest", "#", 4),
        ("version = 1", "", 1),
        ("version = 1", 'version = "1"', 1),
    ],
)
def test_a_damaged_lock_names_its_line(report, install, home, old, new, line):
    install()
    home.write(OWN_LOCK, home.read(OWN_LOCK).replace(old, new))
    [found] = report("install", code=1)["diagnostics"]
    assert (found["id"], found["line"]) == ("lock.invalid", line)


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("name = ", "name =\xa0", 5, "no-break space"),
        ('"qa"', '"q\u200ba"', 4, "invisible character"),
    ],
)
def test_a_retyped_lock_names_the_cause(report, install, home, old, new, line, said):
    install()
    home.write(OWN_LOCK, home.read(OWN_LOCK).replace(old, new))
    [found] = report("install", code=1)["diagnostics"]
    assert found["line"] == line
    assert said in found["message"] + found["hint"]


@pytest.mark.parametrize(
    ("folder", "locked"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")]
)
def test_a_folder_is_found_however_its_accent_is_stored(cli, project, folder, locked):
    project.write(f"{folder}/qa/SKILL.md", skill_text())
    cli("install", folder, "--scope=workspace")
    project.write(LOCK, project.read(LOCK).replace(folder, locked))
    shutil.rmtree(project / ".claude")
    cli("install")
    assert project.read(".claude/skills/qa/SKILL.md") == skill_text()
    project.write(f"{folder}/qa/SKILL.md", skill_text(body="New.\n"))
    cli("update")
    assert project.read(".claude/skills/qa/SKILL.md") == skill_text(body="New.\n")


def test_a_later_format_stops_an_install_before_any_write(refusal, home):
    home.write(OWN_LOCK, "version = 2\n")
    assert refusal() == ["format.newer"]
    assert not (home / ".claude").exists()


@needs_symlinks
def test_only_your_own_lock_may_be_a_link(install, refusal, home, project):
    kept = home.write("dotfiles/lock", "")
    for link in (project / LOCK, Folder(home / ".skill-overlay") / LOCK):
        link.symlink_to(kept)
    assert refusal("--scope=workspace") == ["store.damaged"]
    install()
    assert 'name = "qa"' in kept.read_text()


def test_a_skill_from_before_the_lock_enters_it_when_it_is_next_installed(install, ids, home):
    install()
    (home / OWN_LOCK).unlink()
    assert ids("update") == ["lock.invalid"]
    assert install()["action"] == "unchanged"
    assert 'name = "qa"' in home.read(OWN_LOCK)


@pytest.mark.parametrize("is_locked", [True, False])
def test_another_sources_skill_is_refused_replaced_or_put_beside(
    cli, install, actions, home, live, is_locked
):
    install()
    if not is_locked:
        (home / OWN_LOCK).unlink()
    rival = home.write("rival/qa/SKILL.md", skill_text(body="Rival.\n")).parent.parent
    assert re.search(r"from another source, .*source", cli("install", rival, code=1).output)
    assert actions("install", rival, "--as=qa2") == {"qa2": "installed"}
    assert "name: qa2\n" in home.read(".claude/skills/qa2/SKILL.md")
    assert "Rival" not in live.read("SKILL.md")
    assert actions("install", rival, "--force") == {"qa": "upgraded"}
    home.write("rival/qa/guide.md", "New.\n")
    assert actions("update") == {"qa": "upgraded", "qa2": "upgraded"}


def test_a_project_its_wheel_and_its_zips_are_one_source(actions, ids, home):
    def packed(name, body, comment=b"", **more):
        with zipfile.ZipFile(home / name, "w") as archive:
            archive.comment = comment
            for path, text in {"qa/SKILL.md": skill_text(body=body), **more}.items():
                archive.writestr(path, text)
        return home / name

    home.write("p/pyproject.toml", '[project]\nname = "My.Kit"\nversion = "1"\n')
    home.write("p/skills/qa/SKILL.md.tmpl", skill_text())
    metadata = {"my_kit-2.dist-info/METADATA": "Name: my_kit\nVersion: 2\n"}
    actions("install", home / "p")
    for path in (
        packed("a.whl", "2\n", **metadata),
        packed("qa.zip", "3\n", b"skill-overlay:my-kit"),
    ):
        assert actions("install", path) == {"qa": "upgraded"}
    assert ids("install", packed("qa.zip", "4\n", b"skill-overlay:x")) == ["install.other-source"]


@pytest.mark.parametrize("command", ["install", "update"])
def test_a_renamed_skill_is_reported_and_stays(report, repository, live, command):
    report("install", repository.url)
    repository.git("mv", "skills/qa", "skills/verify")
    repository.release("verify")
    [found] = report(command, *[repository.url][: command == "install"])["diagnostics"]
    assert (found["id"], "renamed to 'verify'" in found["hint"]) == ("install.dropped", True)
    assert (live / "SKILL.md").exists()


def test_your_section_replaces_the_one_that_the_author_built_in(cli, source, home, live):
    source.write("skill-overlay.toml", "")
    source.template("ship", "<<USER_OVERLAY>>\n")
    source.overlay("## Tests\n\nTheirs.\n\n### Slow\n\nKept.\n\n## Tone\n\nTheirs.\n", "ship")
    home.overlay("## Tests\n\nMine.\n\n## tone\n\nCurt.\n", "ship")
    cli("install", source.path, "ship")
    text = home.read(".claude/skills/ship/SKILL.md")
    assert [word in text for word in ("Theirs", "Kept", "Mine", "Curt")] == [
        False,
        True,
        True,
        True,
    ]
    assert "replaces the section 'Tone'" in cli("show", "ship", "--blame").output
    (home / ".claude/skills/ship/SKILL.local.md").unlink()
    cli("apply")
    assert home.read(".claude/skills/ship/SKILL.md").count("Theirs") == 2


def test_a_common_project_name_makes_no_two_folders_one_source(actions, home):
    for name in ("ours", "theirs"):
        home.write(f"{name}/pyproject.toml", '[project]\nname = "skills"\nversion = "1"\n')
        home.write(f"{name}/skills/qa/SKILL.md", skill_text(body=name))
    actions("install", home / "ours")
    assert actions("install", home / "theirs", code=1) == {"qa": "refused"}


def test_a_skill_that_moved_in_its_repository_stays_and_is_the_same_skill(cli, actions, repository):
    cli("install", f"{repository.url}/.git/skills/qa")
    repository.git("mv", "skills", "moved")
    repository.write("moved/qa/new.md", "New.\n")
    repository.commit()
    assert actions("update") == {"qa": "dropped"}
    assert actions("install", repository.url, "qa") == {"qa": "upgraded"}


@pytest.fixture(
    params=[
        "folder",
        "archive",
        "repository",
        "file address",
        "wrapper",
        "wrapper inside",
        pytest.param("link", marks=needs_symlinks),
        pytest.param("link below", marks=needs_symlinks),
    ]
)
def cloned_lock(request, cli, project, source, repository, tmp_path, monkeypatch):
    """A workspace with somebody else's lock, whose source lies outside it in one of these ways."""
    kind, address = request.param, source.path
    if kind == "archive":
        address = shutil.make_archive(tmp_path / "kit", "zip", source.path)
    elif kind in ("repository", "file address"):
        address = f"{repository.path}#main" if kind == "repository" else repository.url
    elif kind.startswith("wrapper"):
        monkeypatch.chdir(source.path if kind == "wrapper" else project.path)
        cli("wrap", source / "qa")
        address = (source if kind == "wrapper" else project) / "skills-overlays/local/qa/X.yaml"
        monkeypatch.chdir(project.path)
    elif kind.startswith("link"):
        (address := project / "vendor").symlink_to(source.path)
    cli("install", address, "qa", "--scope=workspace")
    if kind == "link below":
        project.write(LOCK, project.read(LOCK).replace('"./vendor"', '"."\npath = "vendor"'))
    shutil.rmtree(project / ".claude")
    monkeypatch.setenv("HOME", str(Folder(tmp_path / "other-home").path))
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL")
    return kind


def test_a_cloned_lock_reads_nothing_outside_until_the_source_is_named(
    cli, report, project, cloned_lock
):
    before = project.contents()
    for command in ("install", "install --dry-run", "update", "update --check", "update --dry-run"):
        [found] = report(*command.split(), code=1)["diagnostics"]
        assert (found["id"], found["path"], found["line"]) == (
            "lock.outside",
            str(project / LOCK),
            4,
        )
    cli("update", "--rollback", code=1)
    assert project.contents() == before

    flags = shlex.split(found["hint"].partition(": ")[2])
    if cloned_lock == "link below":
        # Only a forged lock has this entry, and even an allowed source cannot lead out of itself.
        cli("install", *flags, code=1)
        assert project.contents() == before
        return
    cli("install", *flags, "--dry-run")
    cli("update", *flags, "--check", code=1)
    cli("install", "--allow-source", project / "elsewhere", code=1)
    assert project.contents() == before
    cli("install", *flags)
    assert project.contents()[LOCK] == before[LOCK]
    shutil.rmtree(project / ".claude")
    cli("install")
    cli("update")
    assert (project / ".claude/skills/qa/SKILL.md").is_file()


def test_an_allowed_source_gives_every_host_the_locked_version(
    cli, repository, project, tmp_path, monkeypatch
):
    cli("install", repository.url, "--scope=workspace", "--host=claude", "--host=codex")
    before = {name: data for name, data in project.contents().items() if "ledger" not in name}
    for folder in (".claude", ".agents"):
        shutil.rmtree(project / folder)
    repository.release(body="New.\n")
    monkeypatch.setenv("HOME", str(Folder(tmp_path / "other-home").path))
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL")
    cli("install", *shlex.split(cli("install", code=1).stderr.split("with: ")[1].split("\n")[0]))
    assert project.contents().items() >= before.items()


def test_an_allowed_folder_that_has_changed_comes_only_by_an_update(
    cli, ids, source, project, tmp_path, monkeypatch
):
    cli("install", source.path, "--scope=workspace")
    source.write("qa/guide.md", "New.\n")
    monkeypatch.setenv("HOME", str(Folder(tmp_path / "other-home").path))
    assert ids("install", "--allow-source", source.path) == ["lock.digest"]
    cli("update", "--allow-source", source.path)
    assert project.read(".claude/skills/qa/guide.md") == "New.\n"


def test_where_git_may_read_local_repositories_a_lock_gets_only_its_exact_version(
    cli, ids, repository, source, project, tmp_path, monkeypatch
):
    cli("install", repository.url, "qa", "--scope=workspace")
    cli("install", source.path, "--as=folder", "qa", "--scope=workspace")
    shutil.rmtree(project / ".claude")
    monkeypatch.setenv("HOME", str(Folder(tmp_path / "other-home").path))
    assert ids("update", "qa") == ["lock.outside"]
    lock = project.read(LOCK)
    project.write(LOCK, re.sub(r"sha256:\w+", "sha256:" + "0" * 64, lock))
    assert sorted(ids("install", "--force")) == ["lock.digest", "lock.outside"]
    assert ids("update", "qa") == ["lock.outside"]
    assert not (project / ".claude").exists()
    project.write(LOCK, lock)
    assert ids("install") == ["lock.outside"]
    assert os.listdir(project / ".claude/skills") == ["qa"]


def test_the_right_commit_and_digest_do_not_allow_a_source(
    cli, ids, repository, home, project, monkeypatch
):
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL")
    cli("install", repository.url, "qa")
    # A personal lock may be published with its owner's dotfiles, so anybody can copy an entry.
    project.write(LOCK, home.read(OWN_LOCK))
    assert ids("install", "--scope=workspace") == ["lock.outside"]
    assert not (project / ".claude").exists()


def test_a_source_is_allowed_only_in_the_workspace_that_named_it(
    cli, ids, source, project, tmp_path, monkeypatch
):
    cli("install", source.path)
    cli("install", source.path, "--scope=workspace")
    (other := Folder(tmp_path / "other")).write(LOCK, project.read(LOCK))
    monkeypatch.chdir(other.path)
    assert ids("install", "--scope=workspace") == ["lock.outside"]


@needs_symlinks
def test_a_link_that_leads_elsewhere_has_to_be_named_again(cli, ids, source, project, tmp_path):
    (link := project / "vendor").symlink_to(source.path)
    cli("install", link, "--scope=workspace")
    link.unlink()
    link.symlink_to(shutil.copytree(source.path, tmp_path / "private"))
    assert ids("update") == ["lock.outside"]


def test_a_rollback_does_not_read_the_source_that_a_cloned_lock_had(cli, ids, source, project):
    project.write("vendor/qa/SKILL.md", skill_text())
    project.write(
        LOCK,
        f'version = 1\n[[skills]]\nname = "qa"\nsource = "../source"\n'
        f'digest = "sha256:{"0" * 64}"\nhosts = ["claude"]\n',
    )
    cli("install", "vendor", "--scope=workspace")
    assert ids("update", "--rollback") == ["lock.outside"]


def test_a_restore_lists_a_skill_whose_source_is_gone(cli, actions, source, repository):
    cli("install", source.path)
    cli("install", repository.url, "ship")
    shutil.rmtree(source.path)
    assert actions("install", code=1) == {"qa": "refused", "ship": "unchanged"}
