"""Skills to time: about 50 KB each, with includes, conditions, lists, tables and code.

Like most real ones they are not all ASCII, which doubles what Python needs to hold them.
"""

import random
from pathlib import Path

SIZE = 50_000
_NOUNS = """branch build cache change check commit config deploy error failure file fixture log
merge module output patch plan query release report request result review schema script server
step suite test ticket timeout token trace version worker"""
_WORDS = _NOUNS.split()
_VERBS = ("Read", "Compare", "Record", "Verify", "Inspect", "Summarise", "Update", "Explain")


def _sentence(dice: random.Random) -> str:
    first, second, third, fourth = dice.sample(_WORDS, 4)
    verb, number = dice.choice(_VERBS), dice.randrange(1000)
    return f"{verb} the {first} of each {second} before the {third} reaches `{fourth}-{number}`."


def _section(dice: random.Random, number: int) -> str:
    prose = "\n".join(_sentence(dice) for _ in range(4))
    items = "\n".join(f"- {_sentence(dice)}" for _ in range(4))
    rows = "\n".join(f"| {' | '.join(dice.sample(_WORDS, 2))} |" for _ in range(2))
    code = f"```sh\n# step {number}\ngit log --oneline | head -{number + 1}\n```"
    heading = f"## Step {number}: {dice.choice(_WORDS)} → done"
    return f"{heading}\n\n{prose}\n\n{items}\n\n| A | B |\n|---|---|\n{rows}\n\n{code}\n\n"


def skill_text(name: str, size: int = SIZE, *, as_template: bool = False) -> str:
    dice = random.Random(name)
    pieces = [f"---\nname: {name}\ndescription: {_sentence(dice)}\n---\n\n# {name}\n\n"]
    if as_template:
        pieces.append('{% include "preamble.md" %}\n<<USER_OVERLAY>>\n\n')
    number = length = 0
    while length < size:
        number += 1
        pieces.append(_section(dice, number))
        length += len(pieces[-1])
        if as_template and number % 4 == 0:
            pieces.append(
                '{% if host == "claude" %}Run `{{ test_command }}` with Bash.'
                "{% else %}Run `{{ test_command }}`.{% endif %}\n\n"
            )
        if as_template and number % 20 == 0:
            pieces.append('{% include "checklist.md" %}\n')
    return "".join(pieces)


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def names(count: int) -> list[str]:
    return [f"skill-{number}" for number in range(count)]


def make_project(root: Path, count: int, size: int = SIZE) -> None:
    """Templates, every other one with a workspace overlay."""
    dice = random.Random(0)
    write(root / "skill-overlay.toml", 'variables = { test_command = "make test" }\n')
    write(root / "templates/preamble.md", "You are {{ name }}.\n\n" + _section(dice, 0))
    write(root / "templates/checklist.md", "".join(f"- {_sentence(dice)}\n" for _ in range(5)))
    for number, name in enumerate(names(count)):
        write(root / f"skills/{name}/SKILL.md.tmpl", skill_text(name, size, as_template=True))
        if number % 2 == 0:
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
