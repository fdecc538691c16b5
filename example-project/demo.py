"""Build the example with `hatch build` and show the result: `python example-project/demo.py`."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent
SAMPLE_HOME = EXAMPLE / "sample-home"
WHEEL = EXAMPLE / "dist" / "team_skills-1.0.0-py3-none-any.whl"

# The test runner owns the set-up, so that both commands share one environment.
sys.path.insert(0, str(EXAMPLE.parent / "tests"))
from run import SCRIPTS, VENV, set_up  # noqa: E402


def environment() -> dict[str, str]:
    """The current environment, without the user's own Hatch and overlay settings."""
    hatch_data = VENV / "hatch"
    hatch_data.mkdir(exist_ok=True)
    (hatch_data / "config.toml").touch()
    personal = ("CLAUDE_CONFIG_DIR", "HATCH_", "SKILL_OVERLAY_")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(personal)},
        "HATCH_CACHE_DIR": str(hatch_data),
        "HATCH_CONFIG": str(hatch_data / "config.toml"),
        "HATCH_DATA_DIR": str(hatch_data),
    }


def run(program: str, *arguments: str, home: Path | None = None) -> None:
    variables = environment()
    if home:
        variables.update(HOME=str(home), USERPROFILE=str(home))
        variables.pop("XDG_CONFIG_HOME", None)
        variables["XDG_CACHE_HOME"] = str(EXAMPLE / "build" / "cache")
    if code := subprocess.call([SCRIPTS / program, *arguments], cwd=EXAMPLE, env=variables):
        sys.exit(code)


def heading(text: str) -> None:
    print(f"\n==> {text}\n", flush=True)


def main() -> None:
    set_up()

    # Hatch would keep an old copy of the plugin. This step reads no skills, and it runs with
    # the real home folder because pip's settings are there.
    heading("Installing the plugin into Hatch's build environment")
    run("hatch", "env", "remove", "hatch-build")
    run("hatch", "env", "create", "hatch-build")

    heading("hatch build, with sample-home/ as the home folder")
    run("hatch", "build", home=SAMPLE_HOME)

    with zipfile.ZipFile(WHEEL) as wheel:
        heading(f"The skills in {WHEEL.relative_to(EXAMPLE.parent)}")
        print(*(name for name in wheel.namelist() if "/skills/" in name), sep="\n")
        heading("For others: the qa skill in that wheel, with the team's overlay")
        print(wheel.read("team_skills/skills/qa/SKILL.md").decode(), end="")

    heading("For you: build/skills/qa/SKILL.md, with the personal overlay too")
    print((EXAMPLE / "build/skills/qa/SKILL.md").read_text(encoding="utf-8"), end="")

    heading("Who won: skill-overlay show qa --blame")
    run("skill-overlay", "show", "qa", "--blame", home=SAMPLE_HOME)


if __name__ == "__main__":
    main()
