"""What is on the list, and under which label."""

import pytest

ALWAYS = {"always": True}
OVERLAY = "@team/review (extends @core/review) (skill)"
EXTEND = "\n@extend base.skills.review {\n}\n"


def test_a_suggested_base_is_dropped_and_its_overlay_labelled(catalog, suggest, project):
    catalog.suggests(
        catalog.prs("@core/review"),
        catalog.prs("@team/review", extends="@core/review", description="Ours."),
        catalog.prs("@core/qa"),
    )
    report = suggest()
    assert report["labels"] == [OVERLAY, "@core/qa (skill)"]
    assert report["choices"][0] == {
        "name": OVERLAY,
        "value": "skill:@team/review",
        "checked": True,
        "description": "Ours.",
        "extends": "@core/review",
        "reasons": ["suits every project"],
        "installed": False,
    }
    assert project.contents() == {}


@pytest.mark.parametrize(
    ("bases", "suggested", "labels", "warnings"),
    [
        ({"a": None, "b": "a"}, "b", ["b (extends a)"], 0),
        ({"b": "unlisted"}, "b", ["b (extends unlisted)"], 0),
        ({"a": None, "b": "a", "c": "a"}, "abc", ["b (extends a)", "c (extends a)"], 0),
        ({"a": "a"}, "a", ["a"], 0),
        ({"a": None, "b": "a", "c": "b"}, "cab", ["c (extends b)"], 0),
        ({"a": None, "b": "a", "c": "b"}, "ac", ["c (extends b)"], 0),
        ({"a": None, "b": "a@1.2"}, "ab", ["b (extends a)"], 0),
        ({"a": "b", "b": "a"}, "ab", ["a (extends b)", "b (extends a)"], 1),
        ({"a": "b", "b": "a", "c": "a"}, "ac", ["a (extends b)", "c (extends a)"], 1),
    ],
    ids=["alone", "no-base", "siblings", "itself", "chain", "gap", "version", "cycle", "on-cycle"],
)
def test_overlays_collapse(catalog, suggest, bases, suggested, labels, warnings):
    entries = [catalog.prs(name, extends=base) for name, base in bases.items()]
    catalog.suggests(*entries, only=list(suggested))
    report = suggest()
    assert report["labels"] == [f"{label} (skill)" for label in labels]
    assert report["ids"] == ["catalog.flawed"] * warnings


@pytest.mark.parametrize(
    "path", ["@core/review", "@core/review@^1.2.0(tone: 'a b)', n: 2)", "../@core/review.prs"]
)
def test_a_prs_file_names_its_base(catalog, suggest, path):
    overlay = catalog.prs("@team/review", f"@use {path} as base{EXTEND}")
    catalog.suggests(catalog.prs("@core/review"), overlay)
    assert suggest()["labels"] == [OVERLAY]


@pytest.mark.parametrize(
    "text",
    [
        f"# @use @core/review as base{EXTEND}",
        f'@use @core/review as base\n"""{EXTEND}"""',
        "@use @core/review as base\n@extend base.identity {}",
        f"@use @core/review as other{EXTEND}",
        f"@use @core/unsuggested as base{EXTEND}",
        f"@use @team/review as base{EXTEND}",
        b"\xff\xd8 not text",
        None,
    ],
)
def test_a_prs_file_that_names_no_base_is_a_plain_skill(catalog, suggest, text):
    catalog.suggests(catalog.prs("@core/review"), catalog.prs("@team/review", text or ""))
    if text is None:
        (catalog / "@team/review.prs").unlink()
    report = suggest()
    assert report["labels"] == ["@core/review (skill)", "@team/review (skill)"]
    assert report["ids"] == []


def test_extends_wins_over_the_prs_file(catalog, suggest):
    overlay = catalog.prs("c", f"@use a as base{EXTEND}", extends="b")
    catalog.suggests(catalog.prs("a"), catalog.prs("b"), overlay)
    assert suggest()["labels"] == ["a (skill)", "c (extends b) (skill)"]


def test_rules_and_hints_add_up_and_the_first_inherit_wins(catalog, suggest, project):
    project.write("go.mod", "module x\n")
    go = {"languages": ["go"]}
    catalog.lists(
        catalog.skill("qa", detectionHints=go),
        catalog.skill("cargo", detectionHints={"languages": ["rust"]}),
        catalog.prs("style", detectionHints=go),
        catalog.prs("ship", "@skills {\n}\n", detectionHints=go),
        rules=[
            {"condition": {"files": ["absent"]}, "suggest": {"inherit": "never"}},
            {"condition": ALWAYS, "suggest": {"inherit": "first", "use": ["u"], "skills": ["qa"]}},
            {"condition": go, "suggest": {"inherit": "second", "use": ["u"]}},
        ],
    )
    choices = {choice["value"]: choice["reasons"] for choice in suggest()["choices"]}
    assert list(choices) == ["inherit:first", "use:u", "use:style", "skill:qa", "skill:ship"]
    assert choices["skill:qa"] == ["suits every project", "language go (go.mod)"]
