import pytest

from hatch_skill_overlay.pins.denials import read_intent

CHANGES = "fs.write git.write web.write"


@pytest.mark.parametrize(
    ("intent", "asked", "ruled_out"),
    [
        ("summarise the news and post it to Slack", "web.read web.write", ""),
        ("run the tests, then commit and push", "shell.exec git.write web.write", ""),
        ("read the files and use my API key", "fs.read secrets.read", ""),
        ("summarise the recent commits", "git.read", ""),
        ("write a friendly blog post", "", ""),
        ("grant fs.write", "fs.write", ""),
        ("read-only", "", CHANGES),
        ("don't change anything", "", CHANGES),
        ("change nothing", "", CHANGES),
        ("no git.write", "", "git.write"),
        ("don't use bash", "", "shell.exec"),
        ("no network", "", "web.read web.write"),
        ("never write files", "", "fs.write"),
        ("review the code without running commands", "fs.read", "shell.exec"),
        ("commit but do not push", "git.write", ""),
        ("never write files outside docs", "", ""),
    ],
)
def test_an_intent_asks_for_scopes_and_rules_others_out(intent, asked, ruled_out):
    read = read_intent(intent)
    assert read.asked_scopes == set(asked.split())
    assert {scope for ban in read.bans for scope in ban.scopes} == set(ruled_out.split())
