"""A committed skill after git has merged, rebased or cherry-picked. See also `test_sequences`."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.installed.installers import GUIDE_1, GUIDE_2, V1, V2, Copy
from tests.support import Folder

GUIDE = "references/guide.md"
SKILL = ".claude/skills/qa/SKILL.md"

either_way = pytest.mark.parametrize("way", [1, -1], ids=["into", "from"])
by_any_command = pytest.mark.parametrize("how", ["merge", "rebase", "cherry-pick"])


@pytest.fixture
def qa(project):
    return Copy(project).install()


@pytest.fixture
def merge(qa, project):
    """Do one thing on each of two branches, and join them. Any conflict stays."""

    def run(here, there, how="merge"):
        project.commit()
        project.git("branch", "side")
        for branch, work in (("side", there), ("-", here)):
            project.git("checkout", "-q", branch)
            work()
            project.commit()
        with suppress(subprocess.CalledProcessError):
            project.git(*how.split(), "side")

    return run


@pytest.fixture
def upgrade(qa, cli):
    return lambda text=V2, guide=GUIDE_2: (qa.upgrade(text, guide), cli("apply", code=None))


def ids(report, kind="diagnostics"):
    return [found["id"] for found in report[kind]]


def body(qa):
    return "".join(line for line in qa.read().splitlines(True) if ":stamp" not in line)


@either_way
@by_any_command
@pytest.mark.parametrize("is_applied", [True, False], ids=["applied", "installer alone"])
@pytest.mark.parametrize("has_history", [True, False], ids=["later edits", "first edits"])
def test_an_upgrade_and_edits_give_the_upgrade_with_the_edits(
    way, how, is_applied, has_history, qa, cli, edit, report, merge, upgrade
):
    if has_history:
        edit("twice", "once")

    def edits():
        edit("3000", "8080")
        edit("console", "logs", "--file", GUIDE)

    merge(*[edits, upgrade if is_applied else qa.upgrade][::way], how)
    assert ids(report("apply")) == []
    assert body(qa) == V2.replace("3000", "8080").replace(
        "twice", "once" if has_history else "twice"
    )
    assert qa.read(GUIDE) == GUIDE_2.replace("console", "logs")
    cli("revert", "qa")
    assert (qa.read(), qa.read(GUIDE)) == (V2, GUIDE_2)


@either_way
@pytest.mark.parametrize("how", ["merge", "merge -Xours", "merge -Xtheirs"])
def test_an_upgrade_of_the_edited_words_is_the_edits_conflict(
    way, how, qa, edit, report, merge, upgrade
):
    edit("twice", "once")
    new = V1.replace("3000", "4000")
    merge(*[lambda: edit("3000", "8080"), lambda: upgrade(new)][::way], how)
    assert ids(report("apply", code=1)) == ["edit.conflict"]
    assert body(qa) == new.replace("twice", "once")


@either_way
def test_a_change_by_hand_stays_is_offered_and_undoes_no_upgrade(
    way, qa, cli, edit, report, merge, upgrade
):
    edit("twice", "once")

    def by_hand():
        edit("3000", "8080")
        qa.write(qa.read().replace("home page", "shop"))

    merge(*[by_hand, upgrade][::way])
    assert "installed.unsettled" in ids(report("apply"), "notes")
    merged = V2.replace("twice", "once").replace("3000", "8080")
    assert body(qa) == merged.replace("home page", "shop")
    cli("revert", "qa", report("edit", "qa", "--why=Ours", "--capture")["id"])
    assert body(qa) == merged


def test_an_edit_stays_yours_if_the_merge_drops_the_stamp(qa, cli, edit, merge):
    edit("twice", "once")
    merge(lambda: edit("3000", "8080"), lambda: cli("revert", "qa"), "merge -Xtheirs")
    assert qa.read() == V1.replace("3000", "8080")
    cli("apply")
    cli("revert", "qa")
    assert qa.read() == V1


def test_what_git_left_is_saved_before_the_file_is_composed_anew(qa, edit, report, project, merge):
    merge(lambda: edit("3000", "8080"), lambda: edit("every bug", "each defect"))
    qa.write(left := qa.read().replace("- Open the home page.\n", ""))
    [found] = report("apply")["notes"]
    assert project.read(found["hint"].rpartition(" ")[2]) == left
    assert body(qa) == V1.replace("3000", "8080").replace("every bug", "each defect")


def test_of_two_upgrades_one_stays_and_the_other_is_named(qa, edit, report, merge, upgrade):
    edit("twice", "once")
    merge(*(lambda port=port: upgrade(V1.replace("3000", port)) for port in ("4000", "5000")))
    assert ids(report("apply")) == ["installed.set-back"]
    assert body(qa) == V1.replace("3000", "4000").replace("twice", "once")
    assert ids(report("apply")) == []


def test_an_older_file_that_you_check_out_stays_with_a_warning(qa, edit, report, project, upgrade):
    edit("twice", "once")
    project.commit()
    upgrade()
    project.git("checkout", "HEAD", ".claude")
    assert ids(report("apply")) == ["installed.set-back"]
    assert (body(qa), ids(report("apply"))) == (V1.replace("twice", "once"), [])


@pytest.mark.parametrize("options", [(), ("-Xours",), ("-Xtheirs",)])
def test_a_picked_edit_comes_without_the_upgrade_before_it(
    options, qa, cli, edit, project, upgrade
):
    edit("twice", "once")
    edit("forms", "fields", "--file", GUIDE)
    project.commit()
    project.git("checkout", "-qb", "side")
    upgrade()
    project.commit()
    edit("3000", "8080")
    edit("console", "logs", "--file", GUIDE)
    project.commit()
    project.git("checkout", "-q", "-")
    with suppress(subprocess.CalledProcessError):
        project.git("cherry-pick", *options, "side")
    cli("apply")
    assert body(qa) == V1.replace("twice", "once").replace("3000", "8080")
    assert qa.read(GUIDE) == GUIDE_1.replace("forms", "fields").replace("console", "logs")
    cli("revert", "qa")
    assert (qa.read(), qa.read(GUIDE)) == (V1, GUIDE_1)


@pytest.mark.parametrize("command", ["cherry-pick side", "revert --no-edit HEAD~"])
def test_an_edit_whose_commit_is_not_here_is_left_out(command, qa, cli, edit, report, project):
    edit("twice", "once")
    project.commit()
    project.git("checkout", "-qb", "side")
    for words in (("every bug", "each defect"), ("3000", "8080")):
        edit(*words)
        project.commit()
    if "side" in command:
        project.git("checkout", "-q", "-")
    with suppress(subprocess.CalledProcessError):
        project.git(*command.split())
    assert ids(report("apply")) == ["edit.left-behind"]
    assert body(qa) == V1.replace("twice", "once").replace("3000", "8080")


@either_way
def test_first_edits_on_two_texts_of_one_version(way, qa, cli, edit, merge):
    old, new = (text.replace("name: qa", "name: qa\nversion: 1.0") for text in (V1, V2))
    qa.install(old)
    works = [lambda: edit("3000", "8080"), lambda: (qa.upgrade(new), edit("twice", "once"))]
    merge(*works[::way])
    cli("apply")
    assert body(qa) == new.replace("twice", "once").replace("3000", "8080")


def test_what_git_made_is_kept_and_named_if_it_is_replaced(qa, cli, edit, merge):
    merge(lambda: edit("3000", "8080"), lambda: edit("npm", "bun"))
    conflicted = qa.read()
    said = cli("apply").stderr
    assert body(qa) == V1.replace("3000", "8080").replace("npm", "bun")
    assert Path(said.partition("saved as ")[2].split()[0]).read_text() == conflicted


def test_a_merge_is_known_in_a_fresh_clone(qa, cli, edit, project, merge, upgrade, monkeypatch):
    edit("twice", "once")
    merge(lambda: edit("3000", "8080"), upgrade, "merge -Xours")
    clone = Folder(project.path.with_name("clone"))
    project.git("clone", "-q", "-c", "core.autocrlf=true", ".", str(clone.path))
    monkeypatch.chdir(clone.path)
    cli("apply")
    wanted = V2.replace("twice", "once").replace("3000", "8080")
    assert body(Copy(clone)).replace("\r", "") == wanted


def test_your_own_skill_keeps_the_work_of_both_branches(qa, cli, project, merge):
    qa.install(V1.replace("name: qa", "name: qa\nagent_created: true"))
    project.overlay("ours")
    cli("apply")

    def change(old, new):
        return lambda: (qa.write(qa.read().replace(old, new)), cli("apply"))

    merge(change("3000", "8080"), change("- Retry a failure twice.\n", ""))
    cli("apply")
    assert [word in qa.read() for word in ("8080", "Retry", "<<<")] == [True, False, False]


def test_an_authors_example_of_a_conflict_is_none(qa, cli, edit, merge):
    example = "```\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> side\n```\n"
    qa.install(V1 + example)
    merge(lambda: edit("3000", "8080"), lambda: edit("twice", "once"))
    for _ in range(2):
        cli("apply")
        assert body(qa) == V1.replace("3000", "8080").replace("twice", "once") + example
    qa.write(qa.read().replace("twice", "once").replace("once", "twice"))
    assert "[edit.adopted]" in cli("apply").stderr


def test_an_edit_undone_by_hand_is_no_merge(qa, edit, report, project):
    edit("3000", "8080")
    edit("forms", "fields", "--file", GUIDE)
    project.commit()
    qa.write(qa.read().replace("8080", "3000"))
    project.commit()
    assert "edit.adopted" in ids(report("apply"), "notes")
    assert body(qa) == V1
