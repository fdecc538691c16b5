"""An overlay's frontmatter as people type it, through `show` and through `apply`."""

import json

import pytest

from tests.support import skill_text

BASE = skill_text().replace("---\n\n", "tags: [a, 2.0]\nsupports: v1\n---\n\n")


@pytest.fixture(params=["show", "apply"])
def result(request, cli, home, project):
    """The skill's text with this overlay, and the diagnostics."""

    def run(overlay, base=BASE, code=0):
        project.overlay(overlay)
        if request.param == "show":
            project.write("skills/qa/SKILL.md.tmpl", base)
            report = json.loads(cli("show", "qa", "--json", code=code).stdout)
            return report["text"], report["diagnostics"]
        project.write(".claude/skills/qa/SKILL.md", base)
        report = json.loads(cli("apply", "--json", code=code).stdout)
        return project.read(".claude/skills/qa/SKILL.md"), report["diagnostics"]

    return run


def frontmatter(text):
    return text.split("---\n")[1]


@pytest.mark.parametrize(
    "header",
    [
        "set :\n  model: opus\n",
        "set  : {model: opus}\n",
        '"set":\n  model: opus\n',
        "'set' :  # ours\n  model: opus\n",
        " set:\n   model: opus\n",
        "  # Ours.\n\n    set:\n      model: opus\n# The end.\n    add:\n      tags: [a]\n",
        "  set:\n    model: opus\nadd:\n  tags:\n    - a\n",
        "\tset:\n\t  model: opus\n",
    ],
)
def test_a_key_counts_in_each_spelling(result, header):
    text, found = result(f"---\n{header}---\n")
    assert (frontmatter(text), found) == (frontmatter(BASE) + "model: opus\n", [])
    assert "set" not in text


def test_a_no_break_space_before_the_colon_is_named(result):
    _, found = result("---\nset\xa0:\n  model: opus\n---\n")
    assert [(each["line"], "no-break space" in each["hint"]) for each in found] == [(2, True)]


def test_an_indented_key_still_needs_its_closing_line(result):
    _, [found] = result("---\n  set :\n    model: opus\n", code=1)
    assert (found["id"], found["line"]) == ("frontmatter.unclosed", 1)


@pytest.mark.parametrize(
    "prose", ["Write this:\n\n    set:\n      a: b\n", "Mind this.\nadd : more tests\n"]
)
def test_text_between_two_rules_stays_text(result, prose):
    text, found = result(f"---\n{prose}---\n")
    assert (frontmatter(text), prose in text, found) == (frontmatter(BASE), True, [])


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("add:\n  tags: [1.10, 010, no, 12:30]", 'tags: [a, 2.0, "1.10", "010", "no", "12:30"]'),
        ("add:\n  tags: [2.0, 2.00, 3]", 'tags: [a, 2.0, "2.00", 3]'),
        ("add:\n  supports: [1.10]", "supports: v1 1.10"),
        ("add: {supports: 1.10}", "supports: v1 1.10"),
        ("add: {since: [1.10]}", "since: [1.10]"),
        ("set: {version: 1.10, tags: [1.20, no]}", "tags: [1.20, no]\nsupports: v1\nversion: 1.10"),
        ("set:\n  since: &v 1.10\n  version: *v", 'since: "1.10"\nversion: "1.10"'),
    ],
)
def test_a_value_keeps_its_spelling(result, header, line):
    text, found = result(f"---\n{header}\n---\n")
    assert f"\n{line}\n" in frontmatter(text)
    assert found == []


def test_an_item_is_known_by_its_spelling(result):
    text, _ = result("---\nadd:\n  tags: [1.10, 1.1]\n---\n", BASE.replace("2.0", "1.10"))
    assert "tags: [a, 1.10, 1.1]\n" in text


def test_a_variable_that_would_print_otherwise_gets_a_warning(cli, project):
    project.template(body="{{ a }} {{ b }} {{ c }} {{ d }}\n")
    project.overlay('---\nvariables:\n  a: 1.10\n  b: "1.10"\n  c: 1.5\n  d: [3.10]\n---\n')
    report = json.loads(cli("show", "qa", "--json").stdout)
    assert "1.1 1.10 1.5 [3.1]\n" in report["text"]
    found = [(each["id"], each["line"]) for each in report["diagnostics"]]
    assert found == [("overlay.frontmatter", 3), ("overlay.frontmatter", 6)]
