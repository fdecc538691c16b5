"""What `status` says of each agent's list of skills, against the list that its model gets."""

import json
import re
import time

import pytest

from tests.agents.clients import run_client, texts_in
from tests.agents.test_claude import Plugin
from tests.support import skill_text, typed
from tests.test_start import page

SETTINGS, CONFIG = ".claude/settings.json", ".codex/config.toml"
WITH_DESCRIPTIONS = "features.omit_skill_descriptions = false\n"


def write_skills(folder, root, numbers):
    for number in numbers:
        name, description = f"s{number:03}", "x" * (40 + number * 137 % 700)
        text = f"---\nname: {name}\ndescription: {description}\n---\nText\n"
        folder.write(f"{root}/skills/{name}/SKILL.md", text)


def claudes_list(project):
    _, [request] = run_client("claude", "-p", "Go.", cwd=project.path)
    [text] = (each for each in texts_in(request) if "skills are available" in each)
    entries = text.partition("skills are available")[2].split("\n\n")[1]
    return dict(re.findall(r"^- (\S+?)(?: \(\S+\))?(?:: (.*))?$", entries, re.M))


def codexs_list(project):
    prompt = json.loads(run_client("codex", "debug", "prompt-input", cwd=project.path)[0])
    return dict(re.findall(r"^- (\S+): (.*?) ?\(file: ", "\n".join(texts_in(prompt)), re.M))


def our_list(cli):
    [listing] = json.loads(cli("status", "--json").stdout)["listings"]
    return {each["name"]: each["sent"] for each in listing["skills"]}, listing["cut"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "claude-haiku-4-5"},
        {"model": "claude-sonnet-4-6[1m]"},
        {"model": "claude-opus-4-7", "skillListingBudgetFraction": 0.005},
        {"env": {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "12000"}, "skillListingMaxDescChars": 200},
        {"skillOverrides": {"s001": "name-only", "s002": "user-invocable-only", "s003": "off"}},
    ],
    ids=str,
)
def test_claude_code_cuts_whom_we_say(settings, home, project, cli):
    project.git("init", "-q")
    write_skills(home, ".claude", range(100))
    write_skills(project, ".claude", range(100, 138))
    odd = {
        "long": "y" * 2000,
        "wide": "漢" * 300,
        "more": "Some.\nwhen_to_use: Whenever.\nname: another",
        "manual": "Some.\ndisable-model-invocation: true",
        "python": "Some.\npaths: ['*.py']",
    }
    for name, keys in odd.items():
        home.write(f".claude/skills/{name}/SKILL.md", f"---\ndescription: {keys}\n---\nText\n")
    home.write(".claude/commands/git/push.md", "# Push it\n")
    home.write(SETTINGS, json.dumps(settings))
    usage = {
        name: {"usageCount": uses, "lastUsedAt": int(time.time() - days * 86400) * 1000}
        for name, uses, days in (("s137", 1, 0), ("s136", 3, 14), ("s135", 11, 700))
    }
    home.write(".claude.json", json.dumps({"skillUsage": usage}))
    (sent, cut), real = our_list(cli), claudes_list(project)
    assert sent == {name: len(real[name]) for name in sent}
    assert len(real) - len(sent) == 13  # Claude Code's own skills.
    assert len(cut) > 30


@pytest.mark.parametrize(
    "more", ["", "model_context_window = 100000", "skills.max_context_tokens = 19000"]
)
def test_codex_shortens_descriptions_as_we_say(more, home, project, cli):
    write_skills(home, ".agents", range(100))
    home.write(CONFIG, WITH_DESCRIPTIONS + more)
    real, (sent, cut) = codexs_list(project), our_list(cli)
    assert len(cut) > 20
    # Codex hands out its last tokens one at a time.
    assert sent == pytest.approx({name: len(real[name]) for name in sent}, abs=4)


def test_codex_sends_no_description_unless_it_is_asked_to(home, project, cli):
    write_skills(home, ".agents", range(2))
    assert set(codexs_list(project).values()) == {""}
    assert our_list(cli) == ({"s000": 0, "s001": 0}, ["s000", "s001"])


def recipe(language):
    section = page("docs/recipes.md").partition("\n## Turn skills off")[2]
    return re.search(rf"^```{language}\n(.*?)^```", section, re.M | re.S)[1]


def test_the_recipe_keeps_a_skill_off_through_an_upgrade(home, project, cli):
    home.write(SETTINGS, recipe("json"))
    home.write(CONFIG, recipe("toml"))
    home.overlay("Be brief.\n", "_all")
    for version, command in (
        ("One.\n", ("install", "kit", "--host=claude", "--host=codex")),
        ("Two.\n", ("update",)),
    ):
        for name in ("canary", "ship"):
            project.write(f"kit/{name}/SKILL.md", skill_text(name, version))
        assert "warning" not in cli(*command).stderr + cli("status").stderr
        assert version in home.read(".claude/skills/canary/SKILL.md")
        for listed in (claudes_list(project), codexs_list(project)):
            assert ("canary" in listed, "ship" in listed) == (False, True)


def test_the_recipe_keeps_a_plugins_skill_out_of_the_list(project, cli, tmp_path):
    plugin = Plugin(tmp_path, is_from_git=True)
    cli("init", "--yes")
    assert "kit:qa" in claudes_list(project)
    typed(recipe("sh"), project)
    assert "kit:qa" not in claudes_list(project)
    plugin.upgrade(skill_text(body="New.\n"))
    assert "kit:qa" not in claudes_list(project)
