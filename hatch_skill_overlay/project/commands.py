"""Run a project's own programs for its templates: its `commands`, and Hatch for its metadata.

Nothing else in the package runs a project's code.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from hatch_skill_overlay.context.packages import current_environment
from hatch_skill_overlay.context.settings import Permission
from hatch_skill_overlay.context.skill_files import Bounds
from hatch_skill_overlay.context.trust import is_trusted
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import (
    load_cached,
    note_read,
    note_unknown_input,
    state_of,
    store_cached,
    unwatched,
)
from hatch_skill_overlay.disk.git import Listings, ask_git, is_ignored
from hatch_skill_overlay.disk.reader import MIB, TEXT_BYTES, parse_stored
from hatch_skill_overlay.document.names import is_litter
from hatch_skill_overlay.document.text import searchable, text_or_none, to_lf
from hatch_skill_overlay.project.contents import without_personal_blocks
from hatch_skill_overlay.project.finder import OUTPUT_FOLDERS
from hatch_skill_overlay.project.project import Project

CARRIED_OUTPUTS = ".skill-overlay/commands.json"
"""Where an sdist has the output of its commands, so that a wheel from it has the same skills."""
COMMAND_SECONDS = 30

_CARRIED_VERSION = 1
_RUNNING_VARIABLE = "SKILL_OVERLAY_COMMAND_OF"
_SAME_OUTPUT_EVERYWHERE = {"NO_COLOR": "1", "COLUMNS": "80", "PYTHONUTF8": "1"}
_POLL_SECONDS = 0.05
_SHOWN_LINES = 20


class NotAllowedError(SkillOverlayError):
    """A template needs the project's code to run, and the user has not allowed that."""


def command_output(project: Project, name: str) -> str:
    """Return what a command prints, without its last line ends. It runs once for each build."""
    if name in (carried := _carried_outputs(project)):
        return carried[name]
    subject = f"the command '{name}'"
    require_permission(project, subject)
    program, *arguments = project.settings.commands[name]
    python = _projects_python(project)
    environment = {"PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()])}
    # An isolated build has not installed the project, and an installed copy may be out of date.
    if reader.is_dir(project.root / "src"):
        paths = filter(None, (str(project.root / "src"), os.environ.get("PYTHONPATH")))
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    program = str(python) if program in ("python", "python3") else program
    return run_once(project, subject, [program, *arguments], environment)


def may_run_code(project: Project) -> bool:
    if project.settings.permission is not Permission.IF_TRUSTED:
        return project.settings.permission is not Permission.NEVER
    # A download that merely lies in a trusted repository is not trusted with it.
    folders = Bounds(project.root, project.home, is_foreign=True).folders
    return any(is_trusted(folder, project.home) for folder in folders)


def require_permission(project: Project, subject: str) -> None:
    """Raise unless the project's code may run. `subject` says which code, for the message."""
    if may_run_code(project):
        return
    message = f"this needs {subject}, which runs only in a workspace that you trust"
    hint = "Add --allow-commands, or trust the workspace for good with 'skill-overlay init'."
    if project.settings.permission is Permission.NEVER:
        message = f"this needs {subject}, and an install runs no code of its source"
        hint = "The source has no finished files. Run 'skill-overlay build' in it first."
    raise NotAllowedError(error("command.not-allowed", message, hint=hint))


def run_once(
    project: Project, subject: str, command: Sequence[str], environment: Mapping[str, str]
) -> str:
    """Return the program's output, or raise its failure. Only a build's first call runs it."""
    note_unknown_input()
    if subject not in project.program_outputs:
        with unwatched():
            before = {path: state_of(str(path)) for path in _possible_inputs(project)}
        try:
            project.program_outputs[subject] = _run(project, subject, command, environment)
        except SkillOverlayError as problem:
            project.program_outputs[subject] = problem
        # A watcher that woke for a file that the program itself writes would never rest.
        for path in (path for path, state in before.items() if state_of(str(path)) == state):
            note_read(path)
    if isinstance(output := project.program_outputs[subject], SkillOverlayError):
        raise output
    return output


def remember_version(project: Project) -> None:
    """Keep the version that Hatch computed, for a later run that may not run the project's code."""
    store_cached([(("version", project.root), [project.version, _source_states(project)])])


def remembered_version(project: Project) -> str | None:
    """Return the version of Hatch's last build, if no source file, commit or tag has changed."""
    note_unknown_input()
    version, states = load_cached(("version", project.root)) or (None, None)
    return version if version and states == _source_states(project) else None


def _source_states(project: Project) -> list[object]:
    paths = (path for path in _possible_inputs(project) if not reader.is_dir(path))
    sources = (p for p in paths if p.relative_to(project.root).parts[0] not in OUTPUT_FOLDERS)
    references = searchable(ask_git(project.root, "show-ref", "--head"))
    return [references, {str(path): state_of(str(path)) for path in sources}]


def outputs_for_sdist(project: Project) -> bytes | None:
    """Return the content of `CARRIED_OUTPUTS` for the commands that this build used, if any."""
    ran = (
        (n, project.program_outputs.get(f"the command '{n}'")) for n in project.settings.commands
    )
    outputs = _carried_outputs(project) | {n: text for n, text in ran if isinstance(text, str)}
    document = {"version": _CARRIED_VERSION, "outputs": outputs}
    return f"{json.dumps(document, indent=1)}\n".encode() if outputs else None


def _carried_outputs(project: Project) -> dict[str, str]:
    path = project.root / CARRIED_OUTPUTS
    data = reader.bytes_or_empty(path) if project.from_sdist and project.contains(path) else b""
    outputs = parse_stored(data, path, _CARRIED_VERSION, lambda stored: dict(stored["outputs"]))
    return {name: str(text) for name, text in (outputs or {}).items()}


def _projects_python(project: Project) -> Path:
    """Return the Python that has the project's dependencies. The CLI may be installed apart."""
    is_hosted = project.settings.permission is Permission.HOSTED
    environment = None if is_hosted else current_environment(project.bounds.folders)
    names = ("bin/python", "Scripts/python.exe", "python.exe")
    paths = [environment / name for name in names] if environment else []
    return next(filter(reader.is_file, paths), Path(sys.executable))


def _possible_inputs(project: Project) -> Iterator[Path]:
    """Yield the project's own files and folders, since a program may read any of them."""
    pending, listings = [project.root], Listings()
    while pending:
        folder = pending.pop()
        with suppress(OSError):
            entries = reader.entries_in(folder)
            if project.selection.is_generated(folder, entries):
                continue
            yield folder
            for name, entry in entries.items():
                path = folder / name
                if name.startswith(".") or name == "node_modules" or is_litter(name):
                    continue
                if is_ignored(path, project.root, listings) or _is_our_log(path):
                    continue
                if entry.is_folder and not entry.is_link:
                    pending.append(path)
                else:
                    yield path


def _is_our_log(path: Path) -> bool:
    """Return whether this process prints to the file, which every build would then change."""
    with suppress(OSError):
        return any(os.path.samestat(os.stat(path), os.fstat(stream)) for stream in (1, 2))
    return False


def _run(
    project: Project, subject: str, command: Sequence[str], environment: Mapping[str, str]
) -> str:
    """Run the program in the project's root, and return its output as text."""

    def failure(reason: str, hint: str) -> SkillOverlayError:
        return SkillOverlayError(error("command.failed", f"{subject} {reason}", hint=hint))

    if os.environ.get(_RUNNING_VARIABLE) == str(project.root):
        hint = 'Run the program itself, as in ["python", "-m", "NAME"], and not an installer.'
        raise failure("would run without end, since a command builds this project again", hint)
    inherited = {name: value for name, value in os.environ.items() if name != "FORCE_COLOR"}
    environment = {**inherited, **_SAME_OUTPUT_EVERYWHERE, **environment}
    environment |= {_RUNNING_VARIABLE: str(project.root), "PYTHONDONTWRITEBYTECODE": "1"}
    name = str(project.root / command[0]) if os.path.dirname(command[0]) else command[0]
    line = [shutil.which(name, path=environment.get("PATH")) or name, *command[1:]]
    with TemporaryFile() as out, TemporaryFile() as err:
        try:
            reason = _run_within_limits(line, project.root, environment, out, err)
        except OSError as problem:
            hint = "Install the program, or correct its name. Each argument is an item of the list."
            raise failure(f"cannot start {command[0]!r}: {problem.strerror}", hint) from None
        out.seek(0)
        err.seek(0)
        if reason:
            printed = searchable(err.read(TEXT_BYTES)).splitlines()[-_SHOWN_LINES:]
            hint = f"Run it in the project's root, and mend it: {shlex.join(command)}"
            raise failure(reason, "\n  | ".join([hint, *printed]))
        if (text := text_or_none(out.read())) is None:
            raise failure("printed something other than UTF-8 text", "Let it print UTF-8.")
    return without_personal_blocks(to_lf(text), "").rstrip("\n")


def _run_within_limits(
    line: Sequence[str], root: Path, environment: Mapping[str, str], out: IO[bytes], err: IO[bytes]
) -> str | None:
    """Run a program with its output going to two files, and return how it failed, if it did."""
    deadline = time.monotonic() + COMMAND_SECONDS
    streams = {"stdin": subprocess.DEVNULL, "stdout": out.fileno(), "stderr": err.fileno()}
    process = subprocess.Popen(line, cwd=root, env=environment, start_new_session=True, **streams)  # type: ignore[call-overload]
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            if max(os.fstat(each.fileno()).st_size for each in (out, err)) > TEXT_BYTES:
                return f"printed more than {TEXT_BYTES // MIB} MiB"
            if (code := process.returncode) is not None:
                return f"ended with exit code {code}" if code else None
            if time.monotonic() > deadline:
                return f"was stopped after {COMMAND_SECONDS} seconds"
    finally:
        if process.returncode is None:
            if sys.platform != "win32":
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
