"""Build the example with `hatch build` and show the result: `python example-project/demo.py`."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent
WHEEL = EXAMPLE / "dist" / "team_skills-1.0.0-py3-none-any.whl"

# The test runner owns the set-up, so that both commands share one environment.
sys.path.insert(0, str(EXAMPLE.parent / "tests"))
from run import SCRIPTS, VENV, set_up  # noqa: E402


def sample_environment() -> dict[str, str]:
    """The current environment, as seen by someone whose home folder is `sample-home`."""
    hatch_data = VENV / "hatch"
    hatch_data.mkdir(exist_ok=True)
    (hatch_data / "config.toml").touch()
    personal = ("CLAUDE_CONFIG_DIR", "HATCH_", "SKILL_OVERLAY_", "XDG_")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(personal)},
        "HOME": str(EXAMPLE / "sample-home"),
        "USERPROFILE": str(EXAMPLE / "sample-home"),
        "HATCH_CACHE_DIR": str(hatch_data),
        "HATCH_CONFIG": str(hatch_data / "config.toml"),
        "HATCH_DATA_DIR": str(hatch_data),
        # Build where the plugin is already installed. A download from here would miss the
        # index settings and credentials in the real home folder.
        "HATCH_ENV_TYPE_VIRTUAL_PATH": str(VENV),
    }


def heading(text: str) -> None:
    print(f"\n==> {text}\n", flush=True)


def run(program: str, *arguments: str) -> None:
    command = [SCRIPTS / program, *arguments]
    if code := subprocess.call(command, cwd=EXAMPLE, env=sample_environment()):
        sys.exit(code)


def main() -> None:
    set_up()

    heading("hatch build, with sample-home/ as the home folder")
    run("hatch", "build")

    with zipfile.ZipFile(WHEEL) as wheel:
        heading(f"The skills in {WHEEL.relative_to(EXAMPLE.parent)}")
        print(*(name for name in wheel.namelist() if "/skills/" in name), sep="\n")
        heading("The qa skill in that wheel, with both overlays merged in")
        print(wheel.read("team_skills/skills/qa/SKILL.md").decode(), end="")

    heading("Who won: skill-overlay show qa --blame")
    run("skill-overlay", "show", "qa", "--blame")


if __name__ == "__main__":
    main()
