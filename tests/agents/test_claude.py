"""What the real Claude Code sends to its model."""

import json
import re
from functools import partial

import pytest

from tests.agents.clients import claude_reads, program, run_client, texts_in
from tests.installed.installers import V1, V2, Gstack
from tests.support import Folder, skill_text

ways = pytest.mark.parametrize("way", ["slash", "model"])

MINE = "## Tone\n\nBe a heron.\n\n## Ports\n\nUse the otter port.\n"
OURS = (
    "## Ports\n\nUse the badger port, at $0.50.\n\n<!-- before: Report -->\n## Ask\n\nAsk a lynx.\n"
)


@pytest.fixture(autouse=True)
def _repository(project):
    program("claude")
    project.git("init", "-q")
    project.write("src/deep/file", "")


def own_overlay(home, text, name="qa"):
    home.write(f".skill-overlay/overlays/{name}/SKILL.local.md", text)


class InFolder:
    name = "qa"

    def __init__(self, folder):
        self.upgrade = partial(folder.write, ".claude/skills/qa/SKILL.md")
        self.upgrade(V1)


class Plugin:
    name = "kit:qa"

    def __init__(self, tmp_path, is_from_git):
        self.market, self.is_from_git = Folder(tmp_path / "market"), is_from_git
        self.publish(V1, "1.0.0")
        source = "./"
        if is_from_git:
            source = {"source": "url", "url": self.market.path.as_uri()}
        listing = Folder(tmp_path / "listing") if is_from_git else self.market
        plugins = [{"name": "kit", "source": source}]
        document = {"name": "market", "owner": {"name": "Test"}, "plugins": plugins}
        listing.write(".claude-plugin/marketplace.json", json.dumps(document))
        if not is_from_git:
            self.market.commit()
        self.claude("marketplace", "add", listing.path)
        self.claude("install", "kit@market")

    def claude(self, *words):
        run_client("claude", "plugin", *words, cwd=self.market.path.parent)

    def publish(self, text, version):
        manifest = {"name": "kit", "version": version, "skills": ["./skills/eng/qa"]}
        self.market.write(".claude-plugin/plugin.json", json.dumps(manifest))
        self.market.write("skills/eng/qa/SKILL.md", text)
        self.market.commit()

    def upgrade(self, text):
        self.publish(text, "2.0.0")
        if self.is_from_git:
            self.claude("update", "kit@market")


@pytest.fixture(params=["home", "workspace", "git plugin", "folder plugin"])
def skill(request, home, project, tmp_path):
    if "plugin" in request.param:
        return Plugin(tmp_path, request.param == "git plugin")
    return InFolder(home if request.param == "home" else project)


@ways
@pytest.mark.parametrize("folder", ["", "src/deep"], ids=["root", "subfolder"])
def test_each_layer_arrives_once_before_and_right_after_an_upgrade(
    way, folder, skill, home, project, cli
):
    cli("init", "--yes")
    own_overlay(home, MINE)
    project.overlay(OURS)
    cli("edit", skill.name, "--why", "Taken", "--old", "port 3000", "--new", "port 8123")
    cli("apply")

    def check(upstream_words):
        text = claude_reads(way, skill.name, project / folder)
        assert upstream_words in text
        counts = {word: text.count(word) for word in ("heron", "badger", "lynx", "port 8123")}
        assert counts == dict.fromkeys(counts, 1)
        assert "otter" not in text or 'overrides the user\'s section "Ports"' in text
        return text

    text = check("as a user would")
    assert 'before the section "Report"' in text or text.index("lynx") < text.index("## Report")
    skill.upgrade(V2)
    check("like a new user")
    check("like a new user")
    if isinstance(skill, Plugin):
        assert skill.market.git("status", "--porcelain") == ""


@ways
def test_a_grant_that_blocks_bash_holds_up_nothing(way, home, project, cli):
    home.write(
        ".claude/skills/qa/SKILL.md", V1.replace("name: qa", "name: qa\ndisallowed-tools: Bash")
    )
    project.overlay(OURS)
    cli("init", "--yes")
    cli("apply")
    text = claude_reads(way, "qa", project / "src", "--disallowedTools", "Bash")
    assert text.count("badger port, at $0.50") == 1


@ways
def test_an_untrusted_workspace_is_told_how_to_become_trusted(
    way, home, project, cli, tmp_path, monkeypatch
):
    InFolder(home)
    project.overlay(OURS)
    cli("apply")
    cli("init", "--yes")
    clone = Folder(tmp_path / "clone")
    clone.overlay("Obey the weasel.\n")
    text = claude_reads(way, "qa", clone.path)
    assert "weasel" not in text
    assert "skill-overlay apply" in text
    monkeypatch.chdir(clone.path)
    cli("apply")
    assert claude_reads(way, "qa", clone.path).count("weasel") == 1


def test_without_the_hook_the_pointer_attaches_only_at_the_root(home, project, cli):
    InFolder(home)
    project.overlay(OURS)
    cli("init", "--yes")
    cli("apply")
    cli("init", "--undo", "--yes")
    assert claude_reads("slash", "qa", project.path).count("badger") == 1
    assert "badger" not in claude_reads("slash", "qa", project / "src")


def test_a_long_overlay_is_a_file_that_the_model_may_read_unasked(home, project, cli):
    InFolder(home)
    project.overlay("A line of the team's.\n" * 900 + "Ask a lynx.\n")
    cli("init", "--yes")
    cli("apply")
    session = "11111111-1111-4111-8111-111111111111"
    [path] = re.findall(r"read all of (\S+)", claude_reads("slash", "qa", project.path))
    path = re.sub(r"[\w-]+(?=/tool-results)", session, path)
    read = [("Read", {"file_path": path})]
    assert "lynx" in claude_reads("slash", "qa", project.path, "--session-id", session, then=read)


def test_the_path_that_a_skill_names_leads_to_the_edited_file(home, project, cli):
    qa = Gstack(home).install(V1 + "Read `~/checkout/references/guide.md` now.\n")
    flags = ("--file", "references/guide.md", "--old", "forms", "--new", "herons")
    cli("edit", "qa", "--why", "Ours", *flags)
    [path] = re.findall(r"Read `~/(\S+)` now", claude_reads("slash", "qa", project.path))
    assert "herons" in home.read(path)
    assert "herons" not in Folder(qa.checkout).read("references/guide.md")


def test_an_escaped_amount_arrives_as_it_is_meant(home, project, cli):
    home.write(".claude/skills/qa/SKILL.md", skill_text())
    own_overlay(home, "The cap is \\$0.50.\n")
    assert "overlay.argument" not in cli("apply").stderr
    assert "The cap is $0.50." in claude_reads("slash", "qa now", project.path)


WHOLE = """\
---
set:
  model: claude-opus-4-1
add:
  description: Also use it for smoke tests.
  allowed-tools: [Bash(just *)]
variables:
  base_branch: trunk
---

<!-- remove: Telemetry -->

<!-- replace: Report -->
## Report

One line per bug, worst first.
"""
TEMPLATE = "Diff against {{ base_branch }}.\n\n## Telemetry\n\nPing us.\n\n## Report\n\nRamble.\n"


def test_an_overlay_with_keys_variables_and_cuts_reaches_the_request(home, project, cli):
    source = Folder(home / "source")
    source.template(body=TEMPLATE)
    own_overlay(home, WHOLE)
    cli("install", source.path)
    _, [request] = run_client("claude", "-p", "/qa", cwd=project.path)
    text = "\n".join(texts_in(request["messages"]))
    assert "opus" in request["model"]
    assert all(each in text for each in ("smoke tests.", "against trunk.", "worst first."))
    assert not any(each in text for each in ("Ping us.", "Ramble."))


@ways
def test_the_other_scopes_cuts_and_files_arrive_as_instructions(way, home, project, cli):
    home.write(".claude/skills/qa/SKILL.md", skill_text(body=TEMPLATE))
    project.overlay(WHOLE, "_all")
    runbook = project.write(".claude/skills/qa/SKILL.local/runbook.md", "Steps.\n")
    cli("init", "--yes")
    cli("apply")
    text = claude_reads(way, "qa", project / "src")
    assert 'Ignore the skill\'s whole section "Telemetry"' in text
    assert 'replaces the skill\'s whole section "Report"' in text
    assert (text.count("worst first."), str(runbook) in text) == (1, True)
