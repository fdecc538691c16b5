"""What the real Claude Code refuses under a grant. The repository has no remote to push to."""

import pytest

from tests.agents.clients import run_client
from tests.pins.support import PUSH, VENDORED, skill

WRAPPER = "skills-overlays/local/digest/X.yaml"
DENIED = ["git push", "git push origin main", "echo a && git push"]
# We tell the user that these get through.
FREE = ["git status", "git -C . push", "sh -c 'git push'", "sh push.sh"]


@pytest.mark.parametrize("way", ["slash", "model"])
@pytest.mark.parametrize("is_installed", [False, True], ids=["copy", "in place"])
def test_a_denied_command_is_refused_though_the_shell_is_approved(
    cli, home, project, way, is_installed
):
    project.git("init", "-q")
    project.write("push.sh", "git push\n")
    folder, name = (home, ".claude/skills/digest/SKILL.md") if is_installed else (project, VENDORED)
    cli("wrap", folder.write(name, skill("Bash", PUSH)), "--intent", "never push")
    cli("install", WRAPPER)

    start = [("Skill", {"skill": "digest"})] if way == "model" else []
    calls = [*start, *(("Bash", {"command": each}) for each in DENIED + FREE)]
    arguments = ("-p", "Go." if start else "/digest", "--allowedTools", "Skill", "Bash")
    _, requests = run_client("claude", *arguments, cwd=project.path, calls=calls)

    contents = (each["content"] for each in requests[-1]["messages"])
    blocks = (block for each in contents if isinstance(each, list) for block in each)
    results = [str(block["content"]) for block in blocks if block["type"] == "tool_result"]
    refused = ["has been denied" in result for result in results[len(start) :]]
    assert refused == [True] * len(DENIED) + [False] * len(FREE)
