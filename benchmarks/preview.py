"""Time from a save to the fresh page, against stock MkDocs with the same files as plain pages.

    python benchmarks/preview.py [SKILLS_FOLDER]

Without a folder the skills are generated. Skills with errors are left out.
"""

import os
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from hatch_skill_overlay.context.project import load_project
from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.diagnostics import has_errors
from hatch_skill_overlay.sources.project.rendering import Audience, render_project

SAVES = 9
SECTION = """
## Step {0}

Read the **output** of step {0} before you go on, and compare it with `expected-{0}.txt`. If the
two differ, say how, and *stop*: a later step would hide the cause.

- Check the exit code.
- Keep the log.

| Result | Next |
|---|---|
| same | go on |

```sh
run --step {0} | tee "$LOG"
```
"""


def generate(folder: Path) -> Path:
    """Most real skills are a few kilobytes long, and some are ten times that."""
    for number in range(48):
        steps = "".join(map(SECTION.format, range(250 if number % 8 == 0 else 25)))
        head = f"---\nname: skill-{number}\ndescription: Use it for job {number}.\n---\n"
        write(folder / f"skill-{number}/SKILL.md", f"{head}\n# Job {number}\n{steps}")
    return folder


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def valid_skills(source: Path, scratch: Path) -> dict[str, str]:
    project = load_project(scratch, Table({"source": str(source), "overlays": "none"}))
    return {
        skill.name: skill.merged.text
        for skill in render_project(project, Audience.SHARED).skills
        if skill.merged and not has_errors(skill.diagnostics)
    }


def get(url: str) -> str:
    with build_opener(ProxyHandler({})).open(url, timeout=120) as response:
        return response.read().decode()


@contextmanager
def serving(root: Path, theme: str, plugins: str) -> Iterator[str]:
    write(root / "mkdocs.yml", f"site_name: Skills\ntheme: {theme}\nplugins: [{plugins}]\n")
    write(root / "docs/index.md", "# Home\n")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = root.with_suffix(".log")
    with log.open("wb") as output:
        command = [sys.executable, "-m", "mkdocs", "serve", "--dev-addr", address]
        server = subprocess.Popen(command, cwd=root, stdout=output, stderr=output)
    try:
        while b"Serving on" not in log.read_bytes():
            if server.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        yield f"http://{address}"
    finally:
        server.terminate()
        server.wait()


def save_to_page(url: str, name: str, file: Path, text: str, marker: str) -> float:
    """Does what the open page does: wait for the server's word, then load the page again."""
    address = f"{url}/skills/{name}/"
    page = get(address)
    start = time.perf_counter()
    write(file, text.replace("\n---", f"\n---\n\n{marker}\n", 1))
    while marker not in page:
        epoch = re.findall(r"livereload\((\d+), \d+\);", page)[-1]
        get(f"{url}/livereload/{epoch}/0")
        page = get(address)
    return time.perf_counter() - start


def compare(skills: dict[str, str], theme: str, scratch: Path) -> None:
    sides = {
        "stock": ("search", "docs/skills/{}.md"),
        "plugin": ("search, skill-overlay", "skills/{}/SKILL.md"),
    }
    by_size = sorted(skills, key=lambda name: len(skills[name]))
    times: dict[str, list[float]] = {side: [] for side in sides}
    chance = random.Random(0)
    with ExitStack() as stack:
        urls = {}
        for side, (plugins, pattern) in sides.items():
            for name, text in skills.items():
                write(scratch / side / pattern.format(name), text)
            urls[side] = stack.enter_context(serving(scratch / side, theme, plugins))
        for save in range(SAVES):
            name = by_size[save * (len(by_size) - 1) // (SAVES - 1)]
            for side, (_, pattern) in sides.items():
                # MkDocs polls twice a second, and a save may fall anywhere in that cycle.
                time.sleep(chance.uniform(0.1, 0.6))
                file = scratch / side / pattern.format(name)
                times[side].append(
                    save_to_page(urls[side], name, file, skills[name], f"saved-{save}-times")
                )
    stock, plugin = (statistics.median(times[side]) for side in sides)
    worst = max(ours / theirs for theirs, ours in zip(*times.values(), strict=True))
    print(
        f"{theme:9} stock {stock:.2f} s, plugin {plugin:.2f} s:"
        f" ratio {plugin / stock:.2f} (worst pair {worst:.2f})"
    )
    for side in sides:
        shutil.rmtree(scratch / side)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ.update(HOME=folder, USERPROFILE=folder, TMPDIR=folder)
        source = Path(sys.argv[1]).resolve() if sys.argv[1:] else generate(scratch / "generated")
        skills = valid_skills(source, scratch)
        if not skills:
            sys.exit(f"There is no valid skill in {source}.")
        size = sum(len(text.encode()) for text in skills.values())
        print(f"{len(skills)} skills, {size / 1000:.0f} KB, median of {SAVES} saves")
        for theme in ("mkdocs", "material"):
            compare(skills, theme, scratch)


if __name__ == "__main__":
    main()
