"""Skills to time: about 50 KB each, of real prose with code fences, with includes and conditions.

The sections are drawn from the Markdown files below `BENCHMARK_PROSE`, or else from our own manual.
Each template gets ordinary warnings: it is too long, and it has a broken link.
"""

import os
import random
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from hatch_skill_overlay.document.markdown import outline
from hatch_skill_overlay.document.text import split_lines

SIZE = 50_000
PROSE = Path(os.environ.get("BENCHMARK_PROSE") or Path(__file__).resolve().parents[1] / "docs")
_NOT_PLAIN = re.compile(r"\{[{%#]|<<|>>>|<!--|\ufffd")
_LINK_TO_A_FILE = re.compile(r"\[([^]]*)\]\((?!https?:)[^)]*\)")


@cache
def _sections() -> list[str]:
    """Each heading with its text, unless that is no plain text in a template."""
    sections = []
    for path in sorted(PROSE.rglob("*.md")):
        lines = split_lines(path.read_text("utf-8", "replace"))
        starts = [heading.start for heading in outline(lines).headings if heading.level > 1]
        sections += ("".join(lines[start:stop]) for start, stop in pairwise(starts))
    return [_LINK_TO_A_FILE.sub(r"\1", each) for each in sections if not _NOT_PLAIN.search(each)]


def skill_text(name: str, size: int = SIZE, *, as_template: bool = False) -> str:
    dice = random.Random(name)
    pieces = [f"---\nname: {name}\ndescription: Use it for {name}.\n---\n\n# {name}\n\n"]
    if as_template:
        pieces.append('{% include "preamble.md" %}\n<<USER_OVERLAY>>\n\n')
    number = length = 0
    while length < size:
        number += 1
        pieces.append(f"## Step {number}\n\n{dice.choice(_sections())}")
        length += len(pieces[-1])
        if as_template and number % 4 == 0:
            pieces.append(
                '{% if host == "claude" %}Run `{{ test_command }}` with Bash.'
                "{% else %}Run `{{ test_command }}`.{% endif %}\n\n"
            )
        if as_template and number % 20 == 0:
            pieces.append('{% include "checklist.md" %}\n')
    if as_template:
        pieces.append("\n## More\n\nRead [the reference](references/more.md).\n")
    return "".join(pieces)


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def names(count: int) -> list[str]:
    return [f"skill-{number}" for number in range(count)]


def make_project(root: Path, count: int, size: int = SIZE, *, overlays: bool = True) -> None:
    """Templates, every other one with a workspace overlay."""
    dice = random.Random(0)
    write(root / "skill-overlay.toml", 'variables = { test_command = "make test" }\n')
    write(root / "templates/preamble.md", "You are {{ name }}.\n\n" + dice.choice(_sections()))
    write(root / "templates/checklist.md", dice.choice(_sections()))
    for number, name in enumerate(names(count)):
        write(root / f"skills/{name}/SKILL.md.tmpl", skill_text(name, size, as_template=True))
        if overlays and number % 2 == 0:
            write(root / f".claude/skills/{name}/SKILL.local.md", "## Team\n\nUse our tracker.\n")


def make_catalog(root: Path, count: int, size: int = SIZE) -> None:
    """Plain skills, each suggested always."""
    entries = ""
    for name in names(count):
        write(root / f"offer-{name}/SKILL.md", skill_text(f"offer-{name}", size))
        entries += f"- id: offer-{name}\n  path: offer-{name}\n  detectionHints: {{always: true}}\n"
    write(root / "registry-manifest.yaml", f'version: "1"\ncatalog:\n{entries}')


def make_home(home: Path, count: int, size: int = SIZE) -> None:
    """Installed skills, every other one with a personal overlay."""
    for number, name in enumerate(names(count)):
        write(home / f".claude/skills/{name}/SKILL.md", skill_text(name, size))
        if number % 2 == 0:
            write(home / f".claude/skills/{name}/SKILL.local.md", "## Tone\n\nBe brief.\n")
