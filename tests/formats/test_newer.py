"""What a newer release stored is refused, and nothing is written."""

import re
import shlex
import zipfile

import pytest

from tests.formats.support import stored
from tests.support import skill_text

X_YAML = "skills-overlays/acme/digest/X.yaml"
INSTALL = "install ../home/source --scope workspace"
NOTE = "note 'Ask a second person.' --skill review --as amendment --scope workspace"
SUGGEST = "suggest --catalog ../home/catalog --yes"


def changing(name, word):
    return [
        f"apply {name}",
        f"apply {name} --force",
        f"apply {name} --upgraded",
        f"edit {name} --why Test --old '{word}' --new Other",
        f"edit {name} --why Test --capture",
        f"revert {name}",
        f"revert {name} --force",
        f"note 'Ask a second person.' --skill {name} --as amendment",
    ]


REVIEW = [*changing("review", "# Review"), INSTALL, f"{INSTALL} --force"]
WRITERS = {
    "home/.skill-overlay/qa/ledger.md": changing("qa", "# QA"),
    "home/.claude/skills/qa/SKILL.md": changing("qa", "# QA"),
    "work/.skill-overlay/review/ledger.md": REVIEW,
    "work/.claude/skills/review/SKILL.md": REVIEW,
    "work/.skill-overlay/lint/ledger.md": [SUGGEST],
    "work/.claude/skills/lint/.skill-overlay-install.json": [SUGGEST],
    "work/.claude/skills/review/.skill-overlay-install.json": [INSTALL, f"{INSTALL} --force"],
    "home/.skill-overlay/.links/*.json": changing("ship", "# Ship"),
    "home/.skill-overlay/.trust/workspaces.json": ["apply review", INSTALL, NOTE],
    "home/.skill-overlay/.init/journal.json": ["init --yes", "init --undo --yes"],
    "work/build/skills/.skill-overlay.json": ["build", "build --force"],
    "work/skills/deploy/SKILL.md": ["build --in-place", "build --in-place --force"],
    f"work/{X_YAML}": [
        "wrap vendor/digest --ref acme/digest",
        f"wrap {X_YAML} --repin",
        f"install {X_YAML}",
    ],
}
RELEASE = "skills-overlays/local/release/X.yaml"
ROLLBACK = "update brief --rollback --force"
UPGRADES = [
    "update brief",
    "update brief --dry-run",
    "install ../home/shelf brief --scope personal",
]


def locking(name, scope):
    return [
        "install",
        f"install ../home/shelf --scope {scope} --force",
        "update",
        f"update {name} --force",
        "update --rollback",
        f"uninstall {name}",
        f"uninstall {name} --force",
    ]


WRITERS_SINCE_V2 = {
    "home/.skill-overlay/skill-overlay.lock": locking("brief", "personal"),
    "work/skill-overlay.lock": [*locking("order", "workspace"), SUGGEST],
    "home/.skill-overlay/.previous/personal/before.lock": [ROLLBACK, *UPGRADES],
    "home/.skill-overlay/.previous/personal/last.lock": ["update --rollback", *UPGRADES],
    "home/.skill-overlay/.previous/personal/*.zip": [ROLLBACK],
    "home/.skill-overlay/triage/ledger.md": [*changing("triage", "# QA"), "move triage draft"],
    "home/.skill-overlay/release/ledger.md": [
        "revert release grant",
        f"install {RELEASE}",
        f"wrap {RELEASE} --repin",
    ],
    "home/.skill-overlay/brief/ledger.md": ["update brief", "uninstall brief --force"],
    "home/.claude/skills/brief/.skill-overlay-install.json": ["update brief", "uninstall brief"],
    f"work/{RELEASE}": ["wrap release", f"wrap {RELEASE} --repin", f"install {RELEASE}"],
}
CASES = [
    (release, file, command)
    for release, writers in (("v1", WRITERS), ("v2", WRITERS_SINCE_V2))
    for file, commands in writers.items()
    for command in commands
]


def raised(data):
    version = rb'(:stamp v|:ledger v|"version": |version = |"?format"?: )[12]\b'
    data, count = re.subn(version, rb"\g<1>999", data, count=1)
    assert count == 1
    return data


@pytest.fixture
def from_the_future(tmp_path, home, project):
    """Give each command something to write, and raise the version of one file."""
    home.overlay("## Mine\n\nNew text.\n")
    home.overlay("## Mine\n\nNew text.\n", "ship")
    project.overlay("## Team\n\nNew text.\n", "review")
    project.overlay("## Team\n\nNew text.\n", "deploy")
    for folder in ("source/review", "catalog/lint"):
        home.write(f"{folder}/SKILL.md", home.read(f"{folder}/SKILL.md") + "\nMore.\n")
    for name in ("brief", "sort"):
        home.write(f"shelf/{name}/SKILL.md", skill_text(name, "# Guide\n\nThis is release 3.\n"))
    (home / ".claude/settings.json").unlink()

    def raise_version(pattern):
        paths = list(tmp_path.glob(pattern))
        assert paths
        for path in paths:
            if path.suffix == ".zip":
                with zipfile.ZipFile(path, "a") as archive:
                    archive.comment = raised(archive.comment)
            else:
                path.write_bytes(raised(path.read_bytes()))

    return raise_version


@pytest.mark.parametrize(("release", "file", "command"), CASES)
def test_a_command_refuses(cli, from_the_future, tmp_path, file, command):
    from_the_future(file)
    before = stored(tmp_path)
    assert "format.newer" in cli(*shlex.split(command), code=1).output
    assert stored(tmp_path) == before


@pytest.mark.parametrize("file", [file for file in WRITERS if "/qa/" in file])
def test_the_hook_says_so_and_goes_on_with_other_skills(cli, from_the_future, home, tmp_path, file):
    from_the_future(file)
    before = {name: data for name, data in stored(tmp_path).items() if "/qa/" in name}
    assert "systemMessage" in cli("apply", "--hook").stdout
    assert {name: data for name, data in stored(tmp_path).items() if "/qa/" in name} == before
    assert "New text." in home.read(".claude/skills/ship/SKILL.md")
