import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.lessons.lessons import (
    ADDED,
    ALSO_SAID,
    AMENDMENT,
    MIGRATE,
    NEW,
    NEW_OVERLAY,
    OVERLAY,
    SAID,
    SECRET,
    SKILL,
    ids,
    report,
)
from tests.support import Folder, needs_symlinks, typed

pytestmark = pytest.mark.usefixtures("words_only")

TO_MIGRATE = ("--skill", "migrate", "--as", "amendment")
EXPORT = ".claude/skills/migrate/AMENDMENT.yaml"


def test_an_amendment_takes_effect_and_is_a_duplicate_from_then_on(cli, installed, home):
    assert f"+- {ADDED}\n" in cli("note", AMENDMENT, "--yes").stdout
    assert home.read(NEW_OVERLAY) == f"## Personal lessons\n\n- {ADDED}\n"
    assert ADDED in home.read(SKILL)
    before = home.contents()
    assert "Nothing was written: it is a duplicate." in cli("note", AMENDMENT, "--yes").stdout
    assert home.contents() == before


@pytest.mark.parametrize("text", [SAID, AMENDMENT, NEW])
def test_with_no_terminal_and_no_choice_the_verdict_is_all(cli, installed, home, text):
    before = home.contents()
    result = report(cli, "note", text, code=1)
    assert result["verdict"]
    assert (result["action"], ids(result)) == (None, ["note.undecided"])
    assert home.contents() == before


@pytest.mark.parametrize(
    "old",
    [
        b"## Mine\r\n\r\nKeep calm.",
        b"\xef\xbb\xbfKeep calm.\n",
        "Keep calm.\r\n".encode("utf-16"),
        b"Keep calm.\n\n<!-- never closed\n",
        b"Keep calm.\n\n```sh\nls",
    ],
)
def test_every_byte_of_the_overlay_stays(cli, installed, home, old):
    path = home.write(OVERLAY, old)
    cli("note", ADDED, *TO_MIGRATE)
    cli("note", "Feed the cat.", *TO_MIGRATE)
    assert path.read_bytes().startswith(old)
    assert f"## Personal lessons\n\n- {ADDED}\n- Feed the cat.\n" in home.read(SKILL)
    assert "overlay.unclosed" not in ids(report(cli, "status"))


@pytest.mark.parametrize("theirs", ["Keep calm.\n", "## Personal lessons\nKeep calm.\n"])
def test_the_workspace_never_overrides_a_personal_lesson(cli, installed, home, project, theirs):
    project.write(OVERLAY, theirs)
    home.write(OVERLAY, "## Personal lessons\n\n- Old.\n")
    cli("note", ADDED, *TO_MIGRATE)
    assert report(cli, "match", ADDED)["verdict"] == "duplicate"


def test_a_workspace_lesson_overrides_nothing_and_lies_at_the_root(
    cli, installed, home, project, monkeypatch
):
    project.git("init", "-q")
    monkeypatch.chdir(Folder(project / "deep").path)
    home.write(OVERLAY, "## Workspace lessons\nKeep calm.\n")
    cli("note", AMENDMENT, "--yes", "--scope", "workspace")
    assert ADDED in project.read(OVERLAY)
    assert f"@{OVERLAY}" in home.read(SKILL)
    assert report(cli, "show", "migrate")["overridden"] == []


def test_a_scope_that_no_agent_would_read_is_refused(cli, installed, home, project, monkeypatch):
    project.write("skill-overlay.toml", 'overlays = "none"')
    arguments = ("note", AMENDMENT, "--yes", "--scope", "workspace")
    assert ids(report(cli, *arguments, code=1)) == ["note.refused"]
    monkeypatch.chdir(home.path)
    assert ids(report(cli, *arguments, code=1)) == ["note.refused"]


def test_for_a_projects_skill_it_says_what_rebuilds_it(cli, project):
    project.write("skills/migrate/SKILL.md", MIGRATE)
    assert "Run 'skill-overlay build'" in cli("note", AMENDMENT, "--yes").stdout
    assert ADDED in cli("show", "migrate").stdout


def test_an_overlay_that_an_upgrade_took_comes_back_first(cli, installed, home):
    home.write(OVERLAY, "Keep calm.\n")
    cli("apply")
    shutil.rmtree((home / SKILL).parent)
    home.write(SKILL, MIGRATE.replace("1.2.0", "1.3.0"))
    cli("note", AMENDMENT, "--yes")
    assert "Keep calm." in home.read(SKILL)
    assert ADDED in home.read(SKILL)


def test_eight_runs_at_once_lose_and_repeat_nothing(installed, home, project):
    lessons = [f"Water plant number {number % 6}." for number in range(8)]
    command = [sys.executable, "-m", "hatch_skill_overlay", "note", *TO_MIGRATE]
    runs = [subprocess.Popen([*command, each], stdout=subprocess.DEVNULL) for each in lessons]
    assert [run.wait() for run in runs] == [0] * 8
    for text in (home.read(NEW_OVERLAY), home.read(SKILL)):
        assert [text.count(each) for each in lessons] == [1] * 8


@needs_symlinks
def test_a_link_to_dotfiles_stays_a_link(cli, installed, home):
    (home / OVERLAY).symlink_to(home.write("dotfiles/migrate.md", "Keep calm.\n"))
    cli("note", AMENDMENT, "--yes")
    assert (home / OVERLAY).is_symlink()
    assert ADDED in home.read("dotfiles/migrate.md")


@needs_symlinks
@pytest.mark.parametrize("has_overlay", [False, True])
def test_nothing_is_written_into_an_installers_checkout(cli, home, tmp_path, has_overlay):
    checkout = Folder(tmp_path / "checkout")
    checkout.write("SKILL.md", MIGRATE)
    if has_overlay:
        checkout.write("SKILL.local.md", "Keep calm.\n")
    (Folder(home / ".claude/skills") / "migrate").symlink_to(checkout.path)
    before = checkout.contents()
    cli("note", AMENDMENT, "--export")
    result = report(cli, "note", AMENDMENT, "--yes", code=int(has_overlay))
    assert checkout.contents() == before
    assert ("note.refused" in ids(result)) is has_overlay
    assert (ADDED in home.read(SKILL)) is not has_overlay


def test_an_export_grows_and_leaves_the_skill_alone(cli, installed, home):
    cli("note", AMENDMENT, "--export")
    cli("note", "The replica crashed twice.", "--export", *TO_MIGRATE)
    cli("note", "Feed the cat.", "--export", *TO_MIGRATE)
    cli("note", AMENDMENT, "--export")
    assert home.read(EXPORT) == (
        "---\ntype: amendment\ntarget_skill: migrate\n"
        "target_version: 1.2.0\nproposed_version: 1.3.0\n---\n\n# Additions\n\n"
        f"## Actions (append)\n\n- {ADDED}\n- Feed the cat.\n\n"
        "## Errors Prevented (append)\n\n- The replica crashed twice.\n"
    )
    assert home.read(SKILL) == MIGRATE
    assert not (home / NEW_OVERLAY).exists()


def test_an_export_takes_what_your_overlay_says_and_spares_another_file(cli, installed, home):
    home.write(EXPORT, "Mine.\n")
    cli("note", AMENDMENT, "--yes")
    cli("note", AMENDMENT, "--export")
    assert home.read(EXPORT) == "Mine.\n"
    assert ADDED in home.read(EXPORT.replace(".yaml", "-2.yaml"))


@pytest.mark.parametrize("default", ['variables = { release = "1.0.0" }', ""])
def test_an_export_has_no_version_from_a_personal_variable(cli, home, project, default):
    project.write("skill-overlay.toml", default)
    project.write("skills/migrate/SKILL.md.tmpl", MIGRATE.replace("1.2.0", "{{ release }}"))
    home.write(NEW_OVERLAY, "---\nvariables:\n  release: 7.7.7-zebra\n---\n")
    assert report(cli, "match", SAID)["target_version"] == "7.7.7-zebra"
    cli("note", AMENDMENT, "--export")
    exported = project.read("skills/migrate/AMENDMENT.yaml")
    assert f"target_version: {'1.0.0' if default else 'null'}\n" in exported
    assert "7" not in exported


@pytest.mark.parametrize(
    "text",
    [
        NEW,
        'Quote: "this" #1, and {{ that }} or <<USER_OVERLAY>>.',
        "Null.",
        "Paint fences so:\n\n```sh\n# one coat\npaint --all\n```\n\n## Then\n\n1. Wait.",
        "Sand " + "very " * 400 + "gently.",
    ],
)
def test_a_new_lesson_is_a_valid_skill_and_a_duplicate_from_then_on(cli, installed, home, text):
    result = report(cli, "note", text, "--yes")
    folder = home / ".claude/skills" / result["suggested_name"]
    assert (result["action"], result["path"]) == ("new", str(folder / "SKILL.md"))
    cli("check", "--strict", folder)
    assert f"\n{text}\n" in (folder / "SKILL.md").read_text()
    assert next(yaml.safe_load_all((folder / "SKILL.md").read_text()))["agent_created"] is True
    assert report(cli, "note", text, "--yes")["action"] is None


def test_a_new_skill_never_replaces_one(cli, installed, home):
    first, second = (report(cli, "note", NEW, "--as", "new")["path"] for _ in range(2))
    assert os.path.dirname(second) == os.path.dirname(first) + "-2"
    result = report(cli, "note", NEW, "--as", "new", "--skill", "migrate", code=1)
    assert ids(result) == ["skill.exists"]
    assert home.read(SKILL) == MIGRATE


def test_a_new_skill_can_be_named_and_shared(cli, project):
    cli("note", NEW, "--as", "new", "--skill", "icons", "--scope", "workspace")
    assert "aria-label" in project.read(".claude/skills/icons/SKILL.md")


def test_an_amendment_needs_a_skill_that_exists(cli, installed):
    assert ids(report(cli, "note", NEW, "--as", "amendment", code=1)) == ["note.refused"]
    assert "Did you mean 'migrate'?" in cli("note", NEW, "--skill", "migrat", code=1).stderr


@pytest.mark.parametrize(
    "flags", [("--scope", "workspace"), ("--export",), ("--scope", "workspace", "--as", "new")]
)
def test_a_secret_reaches_no_shared_file(cli, installed, home, project, flags):
    before = home.contents()
    result = cli("note", f"{AMENDMENT} Log in with {SECRET}.", "--yes", *flags, code=1)
    assert "note.refused" in result.stderr
    assert SECRET not in result.output
    assert (home.contents(), project.contents()) == (before, {})


def test_a_secret_may_be_personal_but_is_not_shown(cli, installed, home):
    assert SECRET not in cli("note", f"Log in with {SECRET}.", *TO_MIGRATE).output
    assert SECRET in home.read(NEW_OVERLAY)
    assert SECRET not in cli("note", "Log in with care.", *TO_MIGRATE).output


def test_what_only_the_description_says_is_added(cli, home):
    home.write(SKILL, MIGRATE.replace("Use it for migrate.", f"Migrate. {ADDED}"))
    assert report(cli, "note", ADDED, "--skill", "migrate", "--yes")["action"] == "amendment"


REWORDED = "Before a schema migration, backup the production database."


@pytest.mark.parametrize(
    ("flags", "place"), [(("--yes",), NEW_OVERLAY), (("--export", "--skill", "migrate"), EXPORT)]
)
def test_a_seeming_duplicate_is_set_aside_with_the_command_that_adds_it(
    cli, installed, home, flags, place
):
    result = cli("note", REWORDED, *flags)
    assert f"skill  {ALSO_SAID}" in result.stdout
    assert not (home / place).exists()
    kept = report(cli, "note", REWORDED, *flags)
    assert (kept["action"], Path(kept["set_aside"]).read_text()) == (None, f"{REWORDED}\n")
    cli(*shlex.split(result.stderr.partition("anyway, run: skill-overlay ")[2]))
    assert f"- {REWORDED}\n" in home.read(place)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Feed the cat. Then the dog.", "- Feed the cat. Then the dog.\n"),
        (f"Feed the cat. {SAID} {REWORDED}", f"- Feed the cat. {REWORDED}\n"),
        (f"- {SAID}\r\n- Feed the cat.\r\n", f"- {SAID}\n- Feed the cat.\n"),
        ("Error: no table\n  at line 3\n", "Error: no table\n  at line 3\n"),
        (f"{SAID}\n\n```sh\n# so\nmake\n```", f"{SAID}\n\n```sh\n# so\nmake\n```\n"),
        ("# pasted\nx = 1", "```\n# pasted\nx = 1\n```\n"),
        ("Write\n<!-- remove: Migrate -->", "```\nWrite\n<!-- remove: Migrate -->\n```\n"),
    ],
)
def test_lines_stay_as_typed_and_only_copies_are_left_out(cli, installed, home, text, written):
    for _ in range(2):
        cli("note", text, "--skill", "migrate", "--yes")
    assert home.read(NEW_OVERLAY) == f"## Personal lessons\n\n{written}"
    assert written in home.read(SKILL)


def test_a_pasted_block_is_parted_from_the_items_around_it(cli, installed, home):
    for text in ("Feed the cat.", "Error: no\n  table", "Walk the dog."):
        cli("note", text, *TO_MIGRATE)
    assert home.read(NEW_OVERLAY).endswith(
        "- Feed the cat.\n\nError: no\n  table\n\n- Walk the dog.\n"
    )


def test_a_new_skill_takes_a_name_a_description_and_a_body_as_it_is(cli, installed, home):
    body, description = "# Icons\n\n## Steps\n\n1. Label {{ it }}.\n", "Icons: use for buttons"
    cli("note", "-", "--name", "icons", "--description", description, input=body)
    _, frontmatter, rest = home.read(".claude/skills/icons/SKILL.md").split("---\n")
    assert (yaml.safe_load(frontmatter)["description"], rest) == (description, f"\n{body}")


def test_a_body_with_frontmatter_of_its_own_is_refused(cli, installed):
    result = report(cli, "note", "-", "--name", "other", input=MIGRATE, code=1)
    assert ids(result) == ["note.refused"]


def test_without_those_they_are_the_notes_own_words(cli, installed, home):
    text = "Never run KEYS in prod: it blocks clients of Redis."
    written = Path(report(cli, "note", text, "--yes")["path"]).read_text()
    fields = next(yaml.safe_load_all(written))
    assert (fields["name"], fields["description"]) == ("redis-run-keys-prod-blocks-clients", text)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--name", "Not Valid"), "name.invalid"),
        (("--description", " "), "note.refused"),
        (("--description", "x" * 1025), "note.refused"),
        (("--description", SECRET, "--scope", "workspace"), "note.refused"),
    ],
)
def test_a_bad_name_or_description_writes_nothing(cli, installed, home, project, flags, expected):
    before = home.contents()
    assert ids(report(cli, "note", NEW, *flags, code=1)) == [expected]
    assert (home.contents(), project.contents()) == (before, {})


@pytest.mark.parametrize("flags", [("--export",), ("--as", "amendment"), ("--skill", "migrate")])
def test_a_name_does_not_go_with_an_amendment(cli, flags):
    assert "write a new skill" in cli("note", NEW, "--name", "icons", *flags, code=2).stderr


@pytest.mark.parametrize("flags", [("--export",), ("--scope", "workspace"), ("--as", "new")])
def test_a_shared_note_is_anonymised_unless_verbatim(cli, installed, home, project, flags):
    text = "Mail kim@acme.test from /home/kim/app."
    flags = (*flags, "--scope", "workspace") if "new" in flags else (*TO_MIGRATE, *flags)
    result = cli("note", text, *flags)
    assert "Mail <email> from ~/app.\n" in result.stdout
    assert "--verbatim" in result.stderr
    assert "kim" not in str([home.contents(), project.contents()])
    cli("note", text, *flags, "--verbatim")
    assert text in str([home.contents(), project.contents()])


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
class TestAtATerminal:
    def note(self, text, folder, keys):
        command = shlex.join([sys.executable, "-m", "hatch_skill_overlay", "note", text])
        return typed(command, folder, keys=keys)

    @pytest.mark.parametrize("text", [REWORDED, AMENDMENT, NEW])
    def test_every_menu_offers_the_three_closest_skills(self, installed, home, project, text):
        for name in ("garden", "paint"):
            home.write(f".claude/skills/{name}/SKILL.md", MIGRATE.replace("migrat", name))
        screen = self.note(text, project, "3\n")
        offered = dict(re.findall(r"  (\d)  add to (\w+)", screen))
        assert len(offered) == 3
        assert text[-20:] in home.read(f".skill-overlay/overlays/{offered['3']}/SKILL.local.md")

    def test_a_name_and_a_description_are_asked_for(self, installed, home, project):
        screen = self.note(NEW, project, "\nmigrate\nicons\nFor icon buttons.\n")
        assert "'migrate' exists already" in screen
        assert '\ndescription: "For icon buttons."\n' in home.read(".claude/skills/icons/SKILL.md")
