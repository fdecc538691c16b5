"""Time from a save to the fresh page: against stock MkDocs, and with 400 skills against 40.

    python benchmarks/preview.py [SKILLS_FOLDER]

Stock MkDocs gets the same files as plain pages. Those are the folder's valid skills, or else 40
generated ones. The 400 are always generated. The server's CPU time is read from Linux's /proc.
"""

import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from generated import names, skill_text, write
from processes import judged

from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.diagnostics import has_errors
from hatch_skill_overlay.project.project import Audience, load_project
from hatch_skill_overlay.project.rendering import render_project

SAVES = 11
IN_PLACE, BY_RENAME = "in place", "by rename"
"""The two ways in which editors save."""
FEW, MANY = 40, 400
STOCK_TARGET, SCALE_TARGET, IDLE_TARGET = 0.25, 2, 3
IDLE_SECONDS = 20


@dataclass(frozen=True)
class Side:
    skills: Mapping[str, str]
    plugins: str = "search, skill-overlay"
    file: str = "skills/{}/SKILL.md"
    is_installed: bool = False
    """Whether the skills lie in the server's home folder, for `skill-overlay preview`."""


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    folder: str
    """The site's folder for the skills' pages."""

    def cpu_seconds(self) -> float:
        """Return the CPU time that the server has used, or 0 on a system without /proc."""
        file = Path(f"/proc/{self.pid}/stat")
        if not file.exists():
            return 0
        user, system = file.read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def generate(count: int) -> dict[str, str]:
    """Most real skills are a few kilobytes long, and some are ten times that."""
    sizes = (50_000 if number % 8 == 0 else 5_000 for number in range(count))
    return {name: skill_text(name, size) for name, size in zip(names(count), sizes, strict=True)}


def valid_skills(source: Path, scratch: Path) -> dict[str, str]:
    project = load_project(scratch, Table({"source": str(source), "overlays": "none"}))
    return {
        skill.name: skill.merged.text
        for skill in render_project(project, Audience.OTHERS).skills
        if skill.merged and not has_errors(skill.diagnostics)
    }


def get(url: str) -> str:
    with build_opener(ProxyHandler({})).open(url, timeout=300) as response:
        return response.read().decode()


@contextmanager
def serving(root: Path, theme: str, side: Side) -> Iterator[Server]:
    write(root / "mkdocs.yml", f"site_name: Skills\ntheme: {theme}\nplugins: [{side.plugins}]\n")
    write(root / "docs/index.md", "# Home\n")
    for name, text in side.skills.items():
        write(root / side.file.format(name), text)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = root.with_suffix(".log")
    with log.open("wb") as output:
        command = [sys.executable, "-m", "mkdocs", "serve", "--dev-addr", address]
        if side.is_installed:
            port = address.partition(":")[2]
            command = [sys.executable, "-m", "hatch_skill_overlay", "preview", "--port", port]
        home = {"HOME": str(root / "home"), "USERPROFILE": str(root / "home")}
        streams = {"stdout": output, "stderr": output}
        server = subprocess.Popen(
            command,
            cwd=root / "docs" if side.is_installed else root,
            env=os.environ | home,
            **streams,
        )
    try:
        while b"Serving on" not in log.read_bytes():
            if server.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        get(f"http://{address}/search/search_index.json")
        yield Server(
            f"http://{address}", server.pid, "skills/installed" if side.is_installed else "skills"
        )
    finally:
        server.terminate()
        server.wait()


def save_to_page(
    server: Server, name: str, file: Path, text: str, by_rename: bool
) -> tuple[float, float]:
    """Return the seconds from a save to the fresh page, by the clock and in the server's CPU time.

    It does what the open page does: wait for the server's word, then load the page again.
    """
    url = server.url
    address, marker = f"{url}/{server.folder}/{name}/", f"saved-at-{time.time_ns()}"
    page = get(address)
    start, cpu_start = time.perf_counter(), server.cpu_seconds()
    target = file.with_name(".saving") if by_rename else file
    write(target, text.replace("\n---", f"\n---\n\n{marker}\n", 1))
    if by_rename:
        target.replace(file)
    while marker not in page:
        if changes := re.search(r'data-so-changes="(.*?)"', page):
            get(url + changes[1])
        else:
            epoch = re.findall(r"livereload\((\d+), \d+\);", page)[-1]
            get(f"{url}/livereload/{epoch}/0")
        page = get(address)
    seconds = time.perf_counter() - start, server.cpu_seconds() - cpu_start
    # A browser fetches this once it has the page.
    if marker not in get(f"{url}/search/search_index.json"):
        sys.exit(f"The search index of {url} is out of date.")
    return seconds


def compare(title: str, sides: tuple[Side, Side], target: float, theme: str, *ways: str) -> None:
    """Print the time of the first side against the second. They take turns with the same saves."""
    skills, chance = sides[1].skills, random.Random(0)
    by_size = sorted(skills, key=lambda name: len(skills[name]))
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        roots = [top / "first", top / "second"]
        servers = [
            stack.enter_context(serving(root, theme, side))
            for root, side in zip(roots, sides, strict=True)
        ]
        for way in ways:
            times: tuple[list[tuple[float, float]], ...] = ([], [])
            for save in range(SAVES):
                name = by_size[save * (len(by_size) - 1) // (SAVES - 1)]
                for side, root, server, own in zip(sides, roots, servers, times, strict=True):
                    # MkDocs polls twice a second, and a save may fall anywhere in that cycle.
                    time.sleep(chance.uniform(0.1, 0.6))
                    file = root / side.file.format(name)
                    own.append(save_to_page(server, name, file, skills[name], way == BY_RENAME))
            first, second = (statistics.median(clock for clock, _ in own) for own in times)
            # The system counts CPU time in steps of 10 ms, which a mean evens out.
            first_cpu, second_cpu = (statistics.mean(cpu for _, cpu in own) for own in times)
            print(
                f"{title}, {theme}, saved {way}: {first:.3f} s against {second:.3f} s,"
                f" ratio {first / second:.2f} (target {target}: {judged(first / second, target)});"
                f" mean CPU time {first_cpu:.3f} s against {second_cpu:.3f} s",
                flush=True,
            )
        if sides[0].is_installed:
            before = servers[0].cpu_seconds()
            time.sleep(IDLE_SECONDS)
            share = 100 * (servers[0].cpu_seconds() - before) / IDLE_SECONDS
            verdict = f"target {IDLE_TARGET}%: {judged(share, IDLE_TARGET)}"
            print(f"{title}: the idle server takes {share:.1f}% of a core ({verdict})")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ.update(HOME=folder, USERPROFILE=folder, TMPDIR=folder)
        few, many = generate(FEW), generate(MANY)
        skills = valid_skills(Path(sys.argv[1]).resolve(), scratch) if sys.argv[1:] else few
        if not skills:
            sys.exit(f"There is no valid skill in {sys.argv[1]}.")
        size = sum(len(text.encode()) for text in skills.values())
        print(f"Save to fresh page, median of {SAVES} saves")
        file = "home/.claude/skills/{}/SKILL.md"
        sides = Side(many, file=file, is_installed=True), Side(few, file=file, is_installed=True)
        title = f"{MANY} installed skills against {FEW}"
        compare(title, sides, SCALE_TARGET, "skill-overlay preview", IN_PLACE, BY_RENAME)
        stock = Side(skills, "search", "docs/skills/{}.md")
        for theme in ("mkdocs", "material"):
            title = f"{len(skills)} skills ({size / 1000:.0f} KB) against stock MkDocs"
            compare(title, (Side(skills), stock), STOCK_TARGET, theme, IN_PLACE)
            title = f"{MANY} skills against {FEW}"
            compare(title, (Side(many), Side(few)), SCALE_TARGET, theme, IN_PLACE, BY_RENAME)


if __name__ == "__main__":
    main()
