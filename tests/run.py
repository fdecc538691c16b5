"""Run the tests in a fresh clone: `python tests/run.py [pytest arguments]`.

This runs before anything is installed, so it uses only the standard library.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")


def set_up() -> None:
    """Install the project and its tools into `.venv`, unless that is up to date."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"This needs Python 3.11 or newer, and {sys.executable} is older.")

    wanted = (ROOT / "pyproject.toml").read_bytes()
    installed = VENV / "installed-pyproject.toml"
    if installed.exists() and installed.read_bytes() == wanted:
        return

    print(f"Installing the project and its tools into {VENV} ...", file=sys.stderr)
    project = ".[dev,match,mkdocs]"
    install = [SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--editable", project]
    try:
        if not installed.exists():
            subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        subprocess.run(install, cwd=ROOT, check=True)
    except subprocess.CalledProcessError:
        sys.exit("The set-up failed for the reason above. Mend that and run this command again.")
    installed.write_bytes(wanted)


def main() -> int:
    set_up()
    command = [SCRIPTS / "python", "-m", "pytest", "--numprocesses=auto", *sys.argv[1:]]
    return subprocess.call(command, cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
