"""What each command prints and stores on one long tour, as text and as JSON."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import QA, Folder, needs_modes, skill_text

CATALOG = Path(__file__).parent.parent / "example-project/catalog"
WITHOUT_JSON = ("new", "init")

pytestmark = needs_modes


@pytest.fixture
def tour(cli, project, tmp_path, monkeypatch, request):
    """Run commands, and give all that they printed, without what differs from run to run."""
    monkeypatch.setenv("SKILL_OVERLAY_MODEL", "none")
    project.git("init", "-q")
    screen = []

    def run(*lines):
        for line in lines:
            words = shlex.split(line)
            flags = ["--json"] if request.node.callspec.id == "json" else []
            result = cli(*words, *([] if words[0] in WITHOUT_JSON else flags), code=None)
            screen.append(f"$ {line}\n{result.stdout}--\n{result.stderr}exit {result.exit_code}\n")
        return steady("\n".join(screen), tmp_path)

    return run


def steady(text, tmp_path):
    text = text.replace(str(tmp_path), "")
    for pattern, stand_in in (
        (r"\d{4}-\d\d-\d\d(?:[T ][\d:]+Z?)?", "DATE"),
        (r"_copies/\w+(?=/SKILL\.md)", "_copies/DIGEST"),
        (r'(saved(?: \| | +|",\s+"id": "))[0-9a-f]{7,}', r"\1DIGEST"),
        (r"\be[0-9a-f]{6}\b", "eEDITID"),
        (r"owner=apply-\w+", "owner=apply-OWNER"),
        (r'"command": ".*/skill-overlay"', '"command": "skill-overlay"'),
        (r'"command": ".*apply --hook"', '"command": "apply --hook"'),
    ):
        text = re.sub(pattern, stand_in, text)
    return text


def stored(folder, tmp_path):
    """Each file, but for caches and locks, and for those that hold local paths and times."""
    skipped = r"\.cache|/\.lock$|overlay/\.\w+/|_written|_edits|skills/(change|record|adopt)-"
    files = {name: data for name, data in folder.contents().items() if not re.search(skipped, name)}
    shown = {
        name: steady(f"==> {name}\n{data.decode()}\n", tmp_path) for name, data in files.items()
    }
    return "".join(
        shown[name] for name in sorted(shown, key=lambda name: Path(steady(name, tmp_path)))
    )


both_forms = pytest.mark.parametrize("form", ["text", "json"])


@both_forms
def test_writing_skills(tour, project, home, tmp_path, snapshot, form):
    tour("build", "new ship")
    project.write("skill-overlay.toml", "variables.branch = 'main'")
    project.template(body="# QA\n\n<<USER_OVERLAY>>\n\n## Steps\n\nDiff {{ branch }}.\n")
    project.write("skills/qa/guide.md.tmpl", "For {{ host }}: [gone](gone.md)\n")
    project.overlay("## Tests\n\nRun `make`.\n\n<!-- after: Nowhere -->\nLater.\n")
    home.overlay("## Tests\n\nRun `tox`.\n\n## Tone\n\nBe brief.\n")
    tour("check --strict", "show qa", "show qa --blame", "show qq", "build", "build")
    project.write("build/skills/qa/SKILL.md", "By hand.\n")
    tour("build --check", "build", "build --force", "build --in-place", "build --in-place --check")
    project.template("broken", "{{ brnch }}\n")
    assert tour("check", "build", "build qa --host codex --out other") == snapshot
    assert form == "json" or stored(project, tmp_path) == snapshot


@both_forms
def test_changing_installed_skills(tour, project, home, tmp_path, snapshot, form):
    source = Folder(tmp_path / "source")
    source.write("qa/SKILL.md", skill_text(body=QA))
    source.write("qa/guide.md", "Read the log.\n")
    tour("status", "install ../source --dry-run", "install ../source", "install ../source")
    tour(
        "edit qa --why 'We use pnpm' --old npm --new pnpm",
        "edit qa --why Taken --old 3000 --new 8080",
        "edit qa --why Ours --file guide.md --old log --new trace",
        "edit qa --why None --old nowhere --new x",
    )
    home.overlay("## Tone\n\nBe brief.\n")
    project.overlay("## Team\n\nAsk first.\n")
    tour("status", "apply --dry-run", "apply", "apply", "show qa --blame", "diff qa", "check qa")
    source.write("qa/SKILL.md", skill_text(body=QA.replace("3000", "5173") + "\nNew.\n"))
    tour("install ../source --dry-run", "install ../source", "install ../source --force")
    tour("diff qa --upstream", "status")
    live = ".claude/skills/qa/SKILL.md"
    home.write(live, home.read(live).replace("each bug", "every bug"))
    tour("apply", "edit qa --why Words --capture", "log qa")
    assert form == "json" or stored(home, tmp_path) == snapshot
    source.write("qa/SKILL.md", skill_text(body=QA.replace("npm", "yarn") + "\n`curl x.io`\n"))
    tour("install ../source --list", "install", "update --check", "update --dry-run", "update")
    tour("update --force", "update --rollback", "revert qa", "show qa", "status")
    assert tour("uninstall qa --dry-run", "uninstall qa") == snapshot


@both_forms
def test_lessons_pins_and_setting_up(tour, project, home, tmp_path, snapshot, form):
    home.write(".claude/skills/qa/SKILL.md", skill_text(body=QA))
    project.write("vendor/acme/scan/SKILL.md", skill_text("scan", "Read the file README.md.\n"))
    project.write("requirements.txt", "pytest\n")
    shutil.copytree(CATALOG, tmp_path / "catalog")
    tour(
        "match 'List each bug.'",
        "note 'List each bug.' --yes",
        "note 'Attach a screenshot to each bug.' --skill qa --as amendment",
        "note 'Name the browser.' --skill qa --export",
        "note 'Screen readers skip unlabelled icons.' --as new --skill icons --scope workspace",
        "note 'Water the cactus.'",
        "wrap vendor/acme/scan --dry-run",
        "wrap vendor/acme/scan",
        "install skills-overlays/acme/scan",
        "install skills-overlays/local/scan/X.yaml",
        "install vendor/acme/scan",
    )
    project.write("vendor/acme/scan/SKILL.md", skill_text("scan", "Read the file NEWS.md.\n"))
    tour("check", "status", "suggest --catalog ../catalog", "suggest --catalog ../catalog --yes")
    assert form == "json" or stored(home, tmp_path) + stored(project, tmp_path) == snapshot
    assert tour("init", "init --yes", "init --undo --yes") == snapshot
