"""Unless a test asks for the model alone, it runs both with and without it."""

import sqlite3
from functools import partial

import pytest

from hatch_skill_overlay.diagnostics import SkillOverlayError
from tests.lessons.skills import LIBRARY, entry, matcher_of, outcome

BACKUP = "Take a backup of the database before each release."
WAIT = "Wait 30 seconds between two health checks."
ADDED = "Announce the maintenance window to the support team."
UNRELATED = "Screen readers skip unlabelled icons. Give each an aria-label."


@pytest.mark.parametrize(
    "text",
    [
        BACKUP,
        f"{WAIT} {BACKUP}",
        "take a backup of the database before each release",
        "- Don't deploy on a Friday afternoon!",
        "Push the release with `git push --force-with-lease` from the main branch.",
        "Undo a bad commit with `git reset HEAD~2`.",
        "```sh\nkubectl rollout status deployment/web\ndocker image prune -a\n```",
    ],
)
def test_a_copy_is_a_duplicate(matcher, text):
    match = matcher.match(text)
    assert outcome(match) == ("duplicate", "deploy")
    assert match.similarity == 1


@pytest.mark.parametrize("around", ["{}", f"{BACKUP}\n\n{{}}\n\n{WAIT}"], ids=["alone", "among"])
@pytest.mark.parametrize(
    ("text", "contradicts"),
    [
        ("Never take a backup of the database before each release.", True),
        ("Do not wait 30 seconds between two health checks.", True),
        ("Deploy on a Friday afternoon.", True),
        ("Wait 60 seconds between two health checks.", True),
        ("Push the release with `git push --force` from the main branch.", True),
        ("```sh\nkubectl rollout status deployment/web\ndocker image prune -A\n```", True),
        ("Push the release with `git pull --force-with-lease` from the main branch.", False),
        ("Undo a bad commit with `git reset HEAD^2`.", False),
        ("Take a backup of the database after each release.", False),
        ("Restart the gateway once when the certificate changes.", False),
    ],
)
def test_a_changed_copy_is_never_a_duplicate(matcher, around, text, contradicts):
    match = matcher.match(around.format(text))
    assert outcome(match) == ("amendment", "deploy")
    added = [(each.text, each.contradicts) for each in match.sentences if not each.is_covered]
    assert added == [(text, contradicts)]


def test_a_changed_copy_is_no_duplicate_of_a_skill_that_has_its_words(method):
    branches = entry("branches", "Stay on `main` for now.\n" + "Tag the commit.\n" * 30)
    running = entry("stay-on-run", "Every run stays quick.\n")
    match = matcher_of([branches, running], method=method).match("Stay on `run` for now.")
    assert match.verdict == "amendment"


@pytest.mark.parametrize(
    "text",
    [
        "Health checks need a pause of 45 seconds.",
        "wait 30 minutes between health checks",
        "wait 30ms between health checks",
        "between health checks, wait three seconds",
        "health checks: wait 30%",
    ],
)
def test_another_number_or_unit_is_no_duplicate(matcher, text):
    assert outcome(matcher.match(text)) == ("amendment", "deploy")


def test_only_a_near_copy_is_flagged_as_a_contradiction(matcher):
    text = "If you did not take a database backup before the release, ask the owner for one."
    assert not matcher.match(text).sentences[0].contradicts


def test_a_candidate_has_the_passages_that_come_closest(matcher):
    first = matcher.match("back up the database ahead of releases").candidates[0].passages[0]
    lines = [line.text for line in LIBRARY[0].lines[first.number - 1 :]]
    assert BACKUP in first.text
    assert "".join(lines).startswith(first.text)


def test_an_amendment_tells_what_is_known_from_what_is_added(matcher):
    match = matcher.match(f"{BACKUP} {ADDED}")
    assert outcome(match) == ("amendment", "deploy")
    assert 0.7 <= match.similarity <= 0.95
    assert [each.is_covered for each in match.sentences] == [True, False]
    assert match.sentences[0].line.number == 8


def test_a_short_addition_in_the_skills_own_terms_is_no_duplicate(matcher):
    assert matcher.match("Notarise each production release.").verdict != "duplicate"


def test_a_duplicate_needs_a_passage_for_each_sentence_but_an_opening_story(matcher):
    story = "Yesterday's release was a disaster."
    advice = "Roll back to the previous version when the error rate rises."
    assert matcher.match(advice).verdict == "duplicate"
    match = matcher.match(f"{story} {advice}")
    assert (match.verdict, match.additions) == ("duplicate", [])
    assert matcher.match(story).verdict != "duplicate"
    assert matcher.match(f"{advice} {ADDED}").verdict == "amendment"
    assert matcher.match(f"{ADDED} {advice}").verdict == "amendment"


def test_a_story_that_changes_a_passage_is_no_duplicate(matcher):
    story = "Between health checks we waited 45 seconds."
    assert outcome(matcher.match(f"{story} {BACKUP}")) == ("amendment", "deploy")


def test_a_long_note_may_retell_a_skill_loosely_but_not_bring_new_terms(model):
    story = "We lost a whole day of orders when the last release went wrong."
    retold = (
        f"{story} Save a copy of the database first. If errors go up, go back to the old version"
    )
    assert outcome(matcher_of().match(retold)) == ("duplicate", "deploy")
    assert matcher_of().match(f"{retold} through Spinnaker's orchestrator.").verdict == "amendment"


def test_one_is_a_number_only_where_the_passage_has_another(method):
    library = [entry("packages", "Package names are lowercase, in a single word.\n")]
    match = matcher_of(library, method).match("One lowercase word for package names")
    assert match.verdict == "duplicate"


def test_sqlite_without_fts5_is_a_clear_error(cli, words_only, installed, monkeypatch):
    class WithoutFts5(sqlite3.Connection):
        def execute(self, statement, *values):
            return super().execute(statement.replace("fts5", "absent"), *values)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=WithoutFts5))
    for command in ("match", "note"):
        printed = cli(command, BACKUP, code=1).output
        assert "needs SQLite's FTS5" in printed
        assert "[match.no-fts5]" in printed


def test_another_subject_is_new_and_still_has_candidates(matcher):
    match = matcher.match(UNRELATED)
    assert match.verdict == "new"
    first, second = (each.similarity for each in match.candidates)
    assert 0.7 > match.similarity == first >= second >= 0
    assert not any(each.is_covered for each in match.sentences)


def test_only_the_model_sees_through_other_words(model, monkeypatch):
    text = "When errors increase after releasing, revert to the prior version."
    assert outcome(matcher_of().match(text)) == ("duplicate", "deploy")
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    assert matcher_of(method="bm25").match(text).verdict != "duplicate"


def test_a_named_skill_is_the_only_candidate(matcher):
    assert [each.skill.name for each in matcher.match(BACKUP, LIBRARY[1]).candidates] == ["bread"]


def test_a_description_makes_no_duplicate(matcher):
    text = "Release the web service to production, and roll a release back."
    assert outcome(matcher.match(text)) == ("amendment", "deploy")


@pytest.mark.parametrize(
    "text",
    [
        "Before a release, don't backup the database.",
        "Friday afternoon is when to deploy.",
        "To undo a bad commit, run `git reset`.",
        "Between two health checks, wait one second.",
    ],
)
def test_a_reworded_sentence_with_another_negation_command_or_number_is_no_duplicate(matcher, text):
    assert outcome(matcher.match(text)) == ("amendment", "deploy")


@pytest.mark.parametrize("body", ["Never:\n\n- Skip the slow tests.\n", "- Skip the slow tests\n"])
def test_a_listed_mistake_is_not_contradicted_by_its_negation(method, body):
    match = matcher_of([entry("testing", body)], method).match("Never skip the slow tests.")
    assert not match.sentences[0].contradicts


@pytest.mark.parametrize("text", ["", " \n", "- ...", "```\n```"])
def test_a_note_without_words_is_an_error(matcher, text):
    with pytest.raises(SkillOverlayError) as raised:
        matcher.match(text)
    assert [each.id for each in raised.value.diagnostics] == ["match.input"]


@pytest.mark.parametrize(
    "text", ["it is", "日本語のメモ。", "word " * 3000, "a\0b \ud83d"], ids=len
)
def test_an_odd_note_is_no_duplicate(matcher, text):
    assert matcher.match(text).verdict != "duplicate"


@pytest.mark.parametrize("entries", [[], [entry("blank", "")], [entry("bare", "It is so.\n")]])
def test_everything_is_new_to_a_library_that_says_nothing(method, entries):
    match = matcher_of(entries, method=method).match(BACKUP)
    assert match.verdict == "new"
    assert [each.text for each in match.sentences] == [BACKUP]


def test_a_verdict_is_the_same_with_one_skill_and_with_a_thousand(method):
    others = [entry(f"plant-{n}", f"Water plant {n} on Mondays.\n") for n in range(999)]
    one = matcher_of(LIBRARY[:1], method=method)
    many = matcher_of([*others[:500], LIBRARY[0], *others[500:]], method=method)
    for text, verdict in [(BACKUP, "duplicate"), (f"{BACKUP} {ADDED}", "amendment")]:
        assert outcome(one.match(text)) == outcome(many.match(text)) == (verdict, "deploy")
        assert one.match(text).similarity == many.match(text).similarity
    assert one.match(UNRELATED).verdict == many.match(UNRELATED).verdict == "new"


def test_a_few_words_from_a_longer_sentence_are_no_copy(words_only):
    library = [entry("debug", "# Signs of haste\n\n- Add several changes, run tests\n")]
    assert matcher_of(library, method="bm25").match("Always run tests").verdict != "duplicate"
