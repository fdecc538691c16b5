"""The real `npx skills`, installing from a built site."""

import pytest

from tests.agents.clients import run_client
from tests.mkdocs.support import build, configure
from tests.support import Folder, skill_text


@pytest.mark.parametrize("path", ["", "team/docs/"])
def test_every_skill_arrives_whole(project, home, tmp_path, cli, path):
    configure(project, site_url=f"https://example.org/{path}", site_dir=f"../www/{path}")
    project.template()
    project.overlay("Ours.\n")
    project.write("skills/qa/assets/logo.png", b"\x89PNG\0\xff")
    project.write("skills/qa/références/a b.md.tmpl", "{{ 1 + 1 }}\n")
    project.write("skills/ship/SKILL.md", skill_text("ship").replace("for ship", "🚢" * 600))
    cli("build", "--out", tmp_path / "expected")
    home.overlay("Mine.\n")
    build(project)
    user = Folder(tmp_path / "user")
    arguments = ("add", f"{{url}}/{path}", "--agent", "claude-code", "--skill", "*", "--yes")
    run_client("skills", *arguments, cwd=user.path, site=tmp_path / "www")
    expected = Folder(tmp_path / "expected").contents()
    assert Folder(user / ".claude/skills").contents() == {
        name: content for name, content in expected.items() if not name.startswith(".")
    }
