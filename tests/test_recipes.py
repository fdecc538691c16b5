"""The four common changes of docs/recipes.md, typed into a shell as their readers would."""

import re

from tests.support import skill_text, typed
from tests.test_start import _installed, page, pytestmark  # noqa: F401

BODIES = {
    "investigate": "# Investigate\n\n## Phase 1: Reproduce\n\nSee it.\n\n## Phase 10\n\nRest.\n",
    "qa": "# QA\n\n## Run the tests\n\nRun `npm test`.\n\n## Report\n\nList each bug.\n",
    "ship": "# Ship\n\nCommit, then push.\n",
}


def recipes():
    common = page("docs/recipes.md").partition("\n## After an upgrade")[0]
    return re.findall(r"^```sh\n(.*?)^```", common, re.M | re.S)


def install(project, news=""):
    for name, body in BODIES.items():
        project.write(f".claude/skills/{name}/SKILL.md", skill_text(name, body + news))


def assert_all_four_are_in(project):
    skills = {name: project.read(f".claude/skills/{name}/SKILL.md") for name in BODIES}
    investigate, qa, ship = skills.values()
    assert investigate.index("## Ask which codebase") < investigate.index("## Phase 1: Reproduce")
    assert all(text.count("## Glossary") == 1 for text in skills.values())
    assert qa.index("## Run the tests") < qa.index("Run `make test`.") < qa.index("## Report")
    assert "npm test" not in qa
    assert ship.index("Commit, then push.") < ship.index("Ticket: SHOP-123")


def test_the_four_common_changes_arrive_and_outlast_an_upgrade(project):
    assert len(recipes()) == 4
    install(project)
    typed("git init -q", project)
    assert "warning:" not in typed("".join(recipes()), project)
    assert_all_four_are_in(project)

    install(project, news="\nA line of the new version.\n")
    typed("skill-overlay apply", project)
    assert_all_four_are_in(project)
    assert "A line of the new version." in project.read(".claude/skills/ship/SKILL.md")
