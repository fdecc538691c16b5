import json

import pytest

from hatch_skill_overlay.lessons.library import is_meta
from hatch_skill_overlay.lessons.recording import category_of, suggest_name
from hatch_skill_overlay.lessons.sentences import kind_of, parts_by_kind
from tests.lessons.lessons import (
    ADDED,
    AMENDMENT,
    MIGRATE,
    NEW,
    OVERLAY,
    SAID,
    SECRET,
    SKILL,
    report,
)

pytestmark = pytest.mark.usefixtures("words_only")


def test_a_duplicate_is_shown_beside_the_line_that_covers_it(cli, installed):
    shown = cli("match", SAID).stdout
    assert shown.startswith("Duplicate of migrate (version 1.2.0")
    assert f"  you    {SAID}\n  skill  {SAID}\n         ~/{SKILL}:9\n" in shown


def test_an_amendment_names_its_target_and_adds_only_the_rest(cli, installed, home, project):
    before = home.contents()
    result = report(cli, "match", AMENDMENT)
    assert (result["verdict"], result["target_skill"]) == ("amendment", "migrate")
    assert result["target_version"] == "1.2.0"
    assert [(each["text"], each["kind"]) for each in result["additions"]] == [(ADDED, "action")]
    assert result["candidates"][0]["evidence"][0]["text"] == SAID
    assert f"You add:\n+ {ADDED}\n" in cli("match", AMENDMENT).stdout
    assert (home.contents(), project.contents()) == (before, {})


def test_with_no_skills_every_note_is_new(cli):
    result = report(cli, "match", NEW)
    assert (result["verdict"], result["target_skill"], result["candidates"]) == ("new", None, [])
    assert result["category"] == "frontend"


def test_an_empty_note_is_an_error_and_none_is_wrong_usage(cli):
    assert "the note is empty" in cli("match", " ", code=1).stderr
    assert "Give one of" in cli("match", code=2).stderr


def test_a_note_comes_from_a_file_or_standard_input(cli, installed, project):
    project.write("note.txt", SAID.encode("utf-16"))
    assert report(cli, "match", "--file", "note.txt")["verdict"] == "duplicate"
    assert report(cli, "match", "-", input=SAID)["verdict"] == "duplicate"


def test_each_line_of_jsonl_gets_a_result_even_a_bad_one(cli, installed):
    lines = [json.dumps({"text": SAID}), "{", "", '{"text": 3}', '{"text": ""}', "[]"]
    given = "\n".join([*lines, json.dumps({"text": NEW})]).encode() + b"\n\xff\n"
    printed = cli("match", "--jsonl", "-", input=given, code=1).stdout
    results = [json.loads(line) for line in printed.splitlines()]
    assert [each["verdict"] for each in results] == ["duplicate", *[None] * 5, "new", None]
    assert results[1]["diagnostics"][0]["line"] == 2


@pytest.mark.parametrize("owner", ["home", "project"])
def test_overlays_count_whether_inside_or_attached(cli, installed, project, request, owner):
    path = request.getfixturevalue(owner).write(OVERLAY, ADDED)
    result = report(cli, "match", ADDED)
    assert result["verdict"] == "duplicate"
    assert result["candidates"][0]["evidence"][0]["path"] == str(path)


def test_an_overridden_section_does_not_count(cli, installed, home, project):
    home.write(OVERLAY, f"## Ours\n{ADDED}\n")
    project.write(OVERLAY, "## Ours\nKeep quiet.\n")
    assert report(cli, "match", ADDED)["verdict"] != "duplicate"


def test_an_edit_counts_even_while_an_upgrade_has_removed_it(cli, installed, home):
    cli("edit", "migrate", "--old", SAID, "--new", f"{SAID}\n{ADDED}", "--why", "Ours")
    home.write(SKILL, MIGRATE.replace("1.2.0", "1.3.0"))
    assert report(cli, "match", ADDED)["verdict"] == "duplicate"


def test_a_template_counts_as_rendered(cli, project):
    project.write("templates/said.md", SAID)
    project.template("migrate", '{% include "said.md" %}\n')
    assert report(cli, "match", SAID)["verdict"] == "duplicate"


def test_one_skill_in_three_places_is_one_candidate(cli, installed, home, project):
    home.write(".codex/skills/migrate/SKILL.md", MIGRATE)
    project.write("skills/migrate/SKILL.md", f"{MIGRATE}\n{ADDED}\n")
    result = report(cli, "match", AMENDMENT)
    assert result["verdict"] == "duplicate"
    assert [each["name"] for each in result["candidates"]].count("migrate") == 1


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("SKILL.md", b"---\ndescription: a: b\n---\n\xff\n\n"),
        ("SKILL.md", b""),
        ("SKILL.md.tmpl", b"{% if %}\n\n"),
    ],
)
def test_a_broken_skill_counts_as_far_as_it_can_be_read(cli, project, name, start):
    project.write(f"skills/migrate/{name}", start + SAID.encode())
    assert report(cli, "match", SAID)["target_skill"] == "migrate"


def test_a_library_takes_the_place_of_the_usual_skills(cli, installed, project):
    project.write("shelf/deep/other/SKILL.md", MIGRATE)
    project.write("shelf/meta/SKILL.md", MIGRATE.replace("version:", "tags: [pipeline]\nversion:"))
    result = report(cli, "match", SAID, "--library", "shelf")
    assert [each["name"] for each in result["candidates"]] == ["other"]


@pytest.mark.parametrize(
    ("frontmatter", "expected"),
    [
        ("tags: [a, 'meta-skill']", True),
        ("tags: [\n  a,\n  pipeline\n]", True),
        ("tags:\r\n- a\r\n- pipeline\r", True),
        ("metadata:\n  version: 1\n  tags:\n    - pipeline", True),
        ("metadata:\n  tags: a, meta-skill", True),
        ("metadata: {tags: [pipeline]}", True),
        ("tags: [data-pipeline] # not a pipeline", False),
        ("tags: a\ndescription: A pipeline", False),
        ("description: |\n  tags: pipeline", False),
    ],
)
def test_meta_skills_are_told_by_their_tags(frontmatter, expected):
    assert is_meta(f"---\n{frontmatter}\n---\ntags: pipeline\n") is expected


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("When the lock is stale, delete it.", "action"),
        ("Never retry a failed payment.", "action"),
        ("The build failed with a KeyError.", "error_prevented"),
        ("Cache was stale after the deploy.", "error_prevented"),
        ("Screen readers skip unlabelled icons.", "error_prevented"),
        ("The wheel that I uploaded has a bug.", "error_prevented"),
        ("Use named arguments.", "action"),
        ("Use this when a release is cut.", "trigger"),
        ("Before every release.", "trigger"),
    ],
)
def test_a_sentence_has_a_kind(sentence, kind):
    assert kind_of(sentence) == kind


def test_one_sentence_may_hold_all_three_parts_of_a_pattern():
    text = "When you rename a column, add an alias, otherwise old clients crash."
    assert parts_by_kind([text]) == {
        "trigger": ["When you rename a column"],
        "error_prevented": ["old clients crash"],
        "action": [text],
    }


def test_a_suggested_name_is_about_the_note_and_is_free():
    text = "Terraform state got corrupted. Always enable state locking in Terraform."
    name = suggest_name(text, ())
    assert name.startswith("terraform-state")
    assert suggest_name(text, {name}) == f"{name}-2"
    assert (suggest_name("123 !", ()), category_of("123 !")) == ("lesson", "general")


@pytest.mark.parametrize("flags", [(), ("--json",)])
@pytest.mark.parametrize("start", [AMENDMENT, ""])
def test_a_secret_is_never_echoed(cli, installed, flags, start):
    printed = cli("match", f"{start} Log in with {SECRET} first.", *flags).output
    assert SECRET[4:].lower() not in printed.lower()
