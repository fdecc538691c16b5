"""Our list of what each agent loads, against the one that its real client prints."""

import json
import re
from pathlib import Path

import pytest

from hatch_skill_overlay.context.agents import AGENTS
from tests.agents.clients import run_client, texts_in
from tests.support import Folder, skill_text

FLAWED = {
    "no-name": "---\ndescription: Nameless.\n---\nText\n",
    "no-description": "---\nname: no-description\n---\nText\n",
    "colon": "---\nname: colon\ndescription: Setup: hooks\n---\nText\n",
    "twice": "---\nname: twice\ndescription: One.\ndescription: Two.\n---\nText\n",
    "hint": "---\nname: hint\ndescription: Hints.\nargument-hint: [a]\n---\nText\n",
    "mark": "\ufeff" + skill_text("mark"),
    "long": f"---\nname: long\ndescription: {'Word ' * 220}\n---\nText\n",
}
MOVED = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "XDG_CONFIG_HOME",
    "OPENCODE_CONFIG_DIR",
)


@pytest.fixture(params=[False, True], ids=["usual", "moved"])
def variables(request, home, project, tmp_path, monkeypatch):
    """Skills in every folder of every agent, and the variables that move some."""
    moved = {name: str(tmp_path / name.lower()) for name in MOVED} if request.param else {}
    roots = {home / name for agent in AGENTS for name in agent.personal_folders if name[0] != "$"}
    roots |= {
        Path(each, inner) for each in moved.values() for inner in ("skills", "opencode/skills")
    }
    project.git("init", "-q")
    for folder in (project.path, project / "sub"):
        roots |= {folder / name for agent in AGENTS for name in agent.project_folders}
    for number, root in enumerate(map(Folder, sorted(roots))):
        for name in (f"s{number}", f"group/g{number}", f"s{number}/b{number}"):
            root.write(f"{name}/SKILL.md", skill_text(name.rpartition("/")[2]))
    shared = Folder(project / ".agents/skills")
    for name, text in FLAWED.items():
        shared.write(f"{name}/SKILL.md", text)
    shared.write("lower/skill.md", skill_text("lower"))
    shared.write("folder/SKILL.md", skill_text("another-name"))
    shared.write("a/b/c/deep/SKILL.md", skill_text("deep"))
    elsewhere = Folder(tmp_path / "elsewhere")
    for name in ("file", "whole", "kit/inner"):
        elsewhere.write(f"{name}/SKILL.md", skill_text(name.rpartition("/")[2]))
    Folder(shared / "file").path.joinpath("SKILL.md").symlink_to(elsewhere / "file/SKILL.md")
    for name in ("whole", "kit"):
        (shared / name).symlink_to(elsewhere / name)
    for name, value in moved.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project / "sub")
    return moved


def ours(host, cli):
    skills = json.loads(cli("status", "--json").stdout)["skills"]
    found = [each for skill in skills for each in skill["agents"] if each["host"] == host]
    return sorted(str(Path(each["path"]).resolve()) for each in found if each["loads"])


def resolved(paths, *built_in):
    return sorted(str(Path(p).resolve()) for p in paths if not any(b in str(p) for b in built_in))


def namesakes(*roots):
    for root in roots:
        Folder(root).write("same/SKILL.md", skill_text("same"))


def test_codex(variables, home, project, tmp_path, cli):
    namesakes(home / ".agents/skills", project / ".agents/skills", project / ".codex/skills")
    own = Folder(Path(variables.get("CODEX_HOME", home / ".codex")))
    own.write("skills/off/SKILL.md", skill_text("off"))
    own.write("config.toml", '[[skills.config]]\nname = "off"\nenabled = false\n')
    market = Folder(tmp_path / "market")
    plugins = [{"name": name, "source": f"./{name}"} for name in ("usual", "listed")]
    document = {"name": "m", "owner": {"name": "Test"}, "plugins": plugins}
    market.write(".claude-plugin/marketplace.json", json.dumps(document))
    for name, more in (("usual", {}), ("listed", {"skills": ["./more", "./eng/three"]})):
        market.write(f"{name}/.claude-plugin/plugin.json", json.dumps({"name": name, **more}))
        for path in ("skills/one", "skills/group/inner", "more/two", "eng/three"):
            market.write(f"{name}/{path}/SKILL.md", skill_text(path.rpartition("/")[2]))

    def codex(*words):
        return run_client("codex", *words, cwd=project / "sub", **variables)[0]

    codex("plugin", "marketplace", "add", market.path)
    for plugin in plugins:
        codex("plugin", "add", f"{plugin['name']}@m")
    prompt = "\n".join(texts_in(json.loads(codex("debug", "prompt-input"))))
    roots = dict(re.findall(r"^- `(r\d+)` = `(.*)`$", prompt, re.M))
    files = re.findall(r"\(file: ([^/]*)/(.*SKILL\.md)\)", prompt)
    paths = [f"{roots.get(root, root)}/{rest}" for root, rest in files]
    assert len(paths) > 20
    assert ours("codex", cli) == resolved(paths, "/.system/")


def test_copilot(variables, home, project, cli):
    own = Folder(Path(variables.get("COPILOT_HOME", home / ".copilot")))
    namesakes(own / "skills", project / "sub/.claude/skills", project / ".github/skills")
    own.write("skills/off/SKILL.md", skill_text("off"))
    own.write("settings.json", '{"disabledSkills": ["off"]}')
    output, _ = run_client("copilot", "skill", "list", "--json", cwd=project / "sub", **variables)
    paths = [Path(each["path"], "SKILL.md") for each in json.loads(output) if each["enabled"]]
    assert len(paths) > 15
    assert ours("copilot", cli) == resolved(paths, "/builtin/")


def test_opencode(variables, project, cli):
    output, _ = run_client("opencode", "debug", "skill", cwd=project / "sub", **variables)
    paths = [each["location"] for each in json.loads(output) if each["location"][0] == "/"]
    assert len(paths) > 20
    assert ours("opencode", cli) == resolved(paths)


def test_codex_does_not_offer_a_manual_only_skill_to_its_model(project, cli):
    for name, key in (("manual", "disable-model-invocation: true\n"), ("usual", "")):
        project.write(f"kit/{name}/SKILL.md", skill_text(name).replace("name:", f"{key}name:"))
    cli("install", "kit", "--host=codex")
    prompt = run_client("codex", "debug", "prompt-input", cwd=project.path)[0]
    assert ["usual/SKILL.md" in prompt, "manual/SKILL.md" in prompt] == [True, False]
