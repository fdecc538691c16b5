"""Install this project as its users do, outside the checkout, and run every command.

    python .ci/release.py              the wheel, on this Python
    python .ci/release.py 3.11 3.13    on each of these: the wheel, the git URL and the extras
    python .ci/release.py --lowest     the tests, with each dependency at its declared floor
    python .ci/release.py --installed  what this Python has installed already, for .ci/windows

Run it with the Python of `.venv`, which has uv. A Python is a version or a path, as uv takes it.
The git URL gives what is committed; all else uses the working tree.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = "hatch_skill_overlay"
UV = (sys.executable, "-m", "uv", "--quiet")

# Each command, and something that it has to print.
TOUR = (
    ("init --yes", "change-skill"),
    ("new qa", "SKILL.md.tmpl"),
    ("check --strict", "Checked 1 skill"),
    ("build", "qa"),
    ("show qa", "# Qa"),
    ("install .", "installed"),
    ("edit qa --why Ours --old '# Qa' --new '# Trial'", "Trial"),
    ("note 'Tag each release.' --skill qa --as amendment", "SKILL.local.md"),
    ("match 'Tag each release.'", "Duplicate of qa"),
    ("apply --verbose", "APPLIED"),
    ("status", "1 edit"),
    ("diff qa", "+# Trial"),
    ("log qa", "Ours"),
    ("update --check", "unchanged"),
    ("revert qa", "qa"),
    ("move qa record-lesson", "record-lesson"),
    ("uninstall qa", "uninstalled"),
    ("suggest --catalog {root}/example-project/catalog --yes", "@core/review"),
    ("wrap {root}/example-project/catalog/@core/review --dry-run", "fs.read"),
)


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"release: {message}")


def run(*command: object, code: int = 0, **options) -> str:
    words = list(map(str, command))
    options = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
    done = subprocess.run(words, encoding="utf-8", errors="replace", **options)
    is_fine = done.returncode == code and "Traceback" not in done.stdout
    require(is_fine, f"{shlex.join(words)} ended with {done.returncode}:\n{done.stdout}")
    return done.stdout


def build(folder: Path) -> Path:
    """The wheel, by way of the sdist. Neither may hold a file that git does not know."""
    run(*UV, "build", "--out-dir", folder, ROOT)
    [sdist], [wheel] = folder.glob("*.tar.gz"), folder.glob("*.whl")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    known = {name for name in listed.split("\0") if (ROOT / name).is_file()}
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    require(names - known == {"PKG-INFO"}, f"the sdist holds {sorted(names - known)}")

    wanted = {name for name in known if name.startswith(f"{PACKAGE}/")} | {f"{PACKAGE}/py.typed"}
    wanted |= {f"{PACKAGE}/{name}" for name in known if name.startswith("templates/starter/")}
    skills = (path.parent.name for path in ROOT.glob("templates/*/SKILL.md.tmpl"))
    wanted |= {f"{PACKAGE}/skills/{name}/SKILL.md" for name in skills}
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    require(names == wanted, f"the wheel lacks, or should not hold, {sorted(names ^ wanted)}")
    return wheel


class Trial:
    """An empty home folder and project, with a new environment if a Python is given."""

    def __init__(self, folder: Path, python: str | None) -> None:
        self.venv, self.project, home = folder / "venv", folder / "project", folder / "home"
        self.scripts, self.python = Path(sysconfig.get_path("scripts")), Path(sys.executable)
        if python:
            run(*UV, "venv", "--python", python, self.venv)
            self.scripts = self.venv / ("Scripts" if os.name == "nt" else "bin")
            self.python = self.scripts / "python"
        self.project.mkdir(parents=True)
        home.mkdir()
        personal = ("SKILL_OVERLAY_", "CLAUDE_", "XDG_", "PYTHON")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(personal)}
        self.variables.update(HOME=str(home), USERPROFILE=str(home))

    def install(self, *arguments: object) -> None:
        run(*UV, "pip", "install", "--python", self.venv, *arguments, cwd=ROOT)

    def program(self, name: str) -> Path:
        return self.python if name == "python" else self.scripts / name

    def expect(self, line: str, wanted: str, code: int = 0, stdin: str = "") -> str:
        name, *arguments = (word.format(root=ROOT) for word in shlex.split(line))
        options = {"cwd": self.project, "env": self.variables, "input": stdin}
        text = run(self.program(name), *arguments, code=code, **options)
        require(wanted in text, f"{line} did not print {wanted!r}:\n{text}")
        # That name is not ours on PyPI, so whoever follows such a hint gets a stranger's code.
        require(not re.search(r"pip install \S*hatch.skill", text), f"a bare name in:\n{text}")
        return text


def every_command(trial: Trial) -> None:
    listed = re.findall(r"^  (\w+)  ", trial.expect("skill-overlay --help", "Adopt"), re.MULTILINE)
    toured = {"preview", *(line.split()[0] for line, _ in TOUR)}
    require({*listed} == toured, "the tour misses a command")
    for line, wanted in TOUR:
        trial.expect(f"skill-overlay {line}", wanted)
    both_hooks(trial)
    trial.expect("skill-overlay match 'Knead the dough.'", "'match' extra")
    trial.expect(f"python -m {PACKAGE} --version", "skill-overlay, version")

    (trial.project / "pyproject.toml").write_text(
        '[project]\nname = "trial"\nversion = "1"\n[tool.hatch.build.hooks.skill-overlay]\n'
    )
    trial.expect("python -m hatchling build -t sdist -t wheel -t skill", "qa.zip")


def both_hooks(trial: Trial) -> None:
    """One hook brings an edit back after an upgrade. The other hands over a workspace's overlay."""
    skill = Path(trial.variables["HOME"], ".claude/skills/ship/SKILL.md")
    original = b"---\r\nname: ship\r\ndescription: Use it to ship.\r\n---\r\n\r\nUse npm.\r\n"
    skill.parent.mkdir()
    skill.write_bytes(original)
    trial.expect("skill-overlay edit ship --why Ours --old npm --new pnpm", "pnpm")
    skill.write_bytes(original)
    event = {"session_id": "one", "cwd": str(trial.project)}
    trial.expect("skill-overlay apply --hook", "", stdin=json.dumps(event, ensure_ascii=False))
    require(b"Use pnpm.\r\n" in skill.read_bytes(), "the hook did not bring the edit back")

    overlay = trial.project / ".claude/skills/ship/SKILL.local.md"
    overlay.parent.mkdir(parents=True)
    overlay.write_text("Ask the team.\n", encoding="utf-16")
    trial.expect("skill-overlay apply", "ship")
    use = json.dumps({**event, "command_name": "ship"}, ensure_ascii=False)
    trial.expect("skill-overlay show --hook", "Ask the team.", stdin=use)


def the_extras(trial: Trial, url: str) -> None:
    (trial.project / "docs").mkdir()
    (trial.project / "mkdocs.yml").write_text("site_name: Trial\nplugins: [skill-overlay]\n")
    trial.install("mkdocs<2")
    trial.expect("mkdocs build", "'mkdocs' extra", code=1)

    trial.install(f"hatch-skill-overlay[match,mkdocs] @ {url}")
    trial.expect("mkdocs build --strict", "Documentation built")
    require(any(trial.project.glob("site/**/qa/index.html")), "the site has no page for the skill")
    by_meaning(trial)


def by_meaning(trial: Trial) -> None:
    """Downloads the model. Without it, `match` would warn and compare words."""
    result = trial.expect("skill-overlay match 'Knead the dough.' --json", "{")
    found = json.loads(result[result.index("{") :])["diagnostics"]
    require(not found, f"match did not use the model: {found}")


def lowest(folder: Path) -> None:
    """The tools of `dev` have no floors, so they get the newest versions that fit."""
    trial, pins = Trial(folder, "3.11"), folder / "floors.txt"
    extras = ("--extra", "match", "--extra", "mkdocs")
    options = ("--python", trial.venv, "--resolution", "lowest-direct", "--no-deps", "-o", pins)
    run(*UV, "pip", "compile", ROOT / "pyproject.toml", *extras, *options)
    trial.install("--constraint", pins, "pip", "--editable", ".[dev,match,mkdocs]")
    trial.expect("skill-overlay new qa", "SKILL.md.tmpl")
    by_meaning(trial)
    tests = subprocess.call([trial.program("python"), "-m", "pytest", "-q", "-nauto"], cwd=ROOT)
    require(tests == 0, f"the tests fail with:\n{pins.read_text()}")


def installs(folder: Path, pythons: list[str]) -> None:
    urls = {"the wheel": build(folder / "dist").as_uri()}
    if pythons:
        # Older versions of pip refuse a requirement whose URL has no host.
        urls["git"] = f"git+{ROOT.as_uri().replace('///', '//localhost/', 1)}"
    for python, (source, url) in product(pythons or [sys.executable], urls.items()):
        trial = Trial(Path(mkdtemp(dir=folder)), python)
        trial.install(f"hatch-skill-overlay @ {url}")
        # With its extra, `preview` would run until it is stopped.
        trial.expect("skill-overlay preview", "'mkdocs' extra", code=1)
        every_command(trial)
        if pythons:
            the_extras(trial, url)
        print(f"release: every command works from {source} on {python}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("pythons", nargs="*")
    parser.add_argument("--lowest", action="store_true")
    parser.add_argument("--installed", action="store_true")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        if arguments.lowest:
            lowest(Path(name).resolve())
        elif arguments.installed:
            every_command(Trial(Path(name).resolve() / "Zoë Smith", None))
            print(f"release: every command works on {sys.platform}")
        else:
            installs(Path(name).resolve(), arguments.pythons)


if __name__ == "__main__":
    main()
