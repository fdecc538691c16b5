"""Run a project's own programs for its templates: its `commands`, and Hatch for its metadata.

Nothing else in the package runs a project's code.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen, TimeoutExpired
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from hatch_skill_overlay.context.packages import current_environment
from hatch_skill_overlay.context.settings import PYPROJECT, Permission
from hatch_skill_overlay.context.skill_files import Bounds
from hatch_skill_overlay.context.trust import is_trusted
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import (
    home_folder,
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
from hatch_skill_overlay.project.template_text import NotAllowedError

CARRIED_OUTPUTS = ".skill-overlay/commands.json"
"""Where an sdist has the output of its commands, so that a wheel from it has the same skills."""
COMMAND_SECONDS = 30
BUILD_FIRST = "Ask the author to run 'skill-overlay build --in-place' and commit the result."

_CARRIED_VERSION = 1
_RUNNING_VARIABLE = "SKILL_OVERLAY_COMMAND_OF"
_SAME_OUTPUT_EVERYWHERE = {
    "NO_COLOR": "1",
    "COLUMNS": "80",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
}
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\)|\(B)")
"""A terminal's codes for colours and links."""
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)+")
_POLL_SECONDS = 0.05
_SHOWN_LINES = 20


class _Program(NamedTuple):
    """A program to run, with its `key` in `program_outputs` and its `subject` for messages."""

    key: str
    subject: str
    line: Sequence[str]
    environment: Mapping[str, str]


def command_output(project: Project, name: str) -> str:
    """Return what a command prints, without its last line ends. It runs once for each build."""
    subject = f"the command '{name}'"
    if name not in project.program_outputs:
        project.program_outputs.update(_carried_outputs(project))
    if name not in project.program_outputs:
        _require_permission(project, subject)
    program, *arguments = project.settings.commands[name]
    python = _projects_python(project)
    environment = {"PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()])}
    # An isolated build has not installed the project, and an installed copy may be out of date.
    if reader.is_dir(project.root / "src"):
        paths = filter(None, (str(project.root / "src"), os.environ.get("PYTHONPATH")))
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    program = str(python) if program in ("python", "python3") else program
    return _run_once(project, _Program(name, subject, [program, *arguments], environment))


def metadata_field(project: Project, name: str) -> object:
    """Return a field of a template's `project`, as it would be in the wheel."""
    if name == "version" and project.version:
        from packaging.version import InvalidVersion, Version

        with suppress(InvalidVersion):
            return str(Version(project.version))
        return project.version
    if name == "name":
        return project.name or project.root.name
    if name in project.metadata:
        return project.metadata[name]
    if project.hatch.runs_code and not may_run_code(project):
        note_unknown_input()
        version, states = load_cached(("version", project.root)) or (None, None)
        if name == "version" and version and states == _source_states(project):
            return version
        _require_permission(project, f"the code that computes the project's {name}")
    # With -P, no module of the project is imported in the place of Hatch's.
    line = [sys.executable, "-P", "-m", "hatchling", "metadata", "--compact"]
    program = _Program("[project]", f"Hatch's reading of {PYPROJECT}", line, {})
    return json.loads(_run_once(project, program).rpartition("\n")[2]).get(name)


def remember_version(project: Project) -> None:
    """Keep the version that Hatch computed, for a later run that may not run the project's code."""
    store_cached([(("version", project.root), [project.version, _source_states(project)])])


def may_run_code(project: Project) -> bool:
    if project.settings.permission is not Permission.IF_TRUSTED:
        return project.settings.permission is not Permission.NEVER
    # A download that merely lies in a trusted repository is not trusted with it.
    folders = Bounds(project.root, project.home, is_foreign=True).folders
    return any(is_trusted(folder, project.home) for folder in folders)


def _require_permission(project: Project, subject: str) -> None:
    """Raise unless the project's code may run. `subject` says which code, for the message."""
    if may_run_code(project):
        return
    message = f"the template needs {subject}, which runs only in a workspace that you trust"
    hint = "To trust the workspace, run 'skill-overlay init'. Or pass --allow-commands to 'build'."
    if project.settings.permission is Permission.NEVER:
        message = f"the template needs {subject}, but 'install' never runs a source's code"
        hint = BUILD_FIRST
    raise NotAllowedError(error("command.not-allowed", message, hint=hint))


def _run_once(project: Project, program: _Program) -> str:
    """Return the program's output, or raise its failure. Only a build's first call runs it."""
    note_unknown_input()
    if program.key not in project.program_outputs:
        with unwatched():
            named = filter(reader.is_file, map(project.root.joinpath, program.line))
            before = {path: state_of(str(path)) for path in (*_possible_inputs(project), *named)}
        try:
            project.program_outputs[program.key] = _run(project, program)
        except SkillOverlayError as problem:
            project.program_outputs[program.key] = problem
        # A watcher that woke for a file that the program itself writes would never rest.
        for path in (path for path, state in before.items() if state_of(str(path)) == state):
            note_read(path)
    if isinstance(output := project.program_outputs[program.key], SkillOverlayError):
        raise output
    return output


def outputs_for_sdist(project: Project) -> bytes | None:
    """Return the content of `CARRIED_OUTPUTS` for the commands that this build used, if any."""
    outputs = project.command_outputs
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


def _source_states(project: Project) -> list[object]:
    """Return a value that changes with any source file, commit or tag."""
    paths = (path for path in _possible_inputs(project) if not reader.is_dir(path))
    sources = (p for p in paths if p.relative_to(project.root).parts[0] not in OUTPUT_FOLDERS)
    references = searchable(ask_git(project.root, "show-ref", "--head"))
    return [references, {str(path): state_of(str(path)) for path in sources}]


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


def _run(project: Project, program: _Program) -> str:
    """Run the program in the project's root, and return its output as text."""

    def failure(reason: str, hint: str, printed: str = "") -> SkillOverlayError:
        lines = _TRACEBACK.split(to_lf(_ESCAPES.sub("", printed)))[-1].splitlines()[-_SHOWN_LINES:]
        message, hint = f"{program.subject} {reason}", "\n  | ".join([hint, *lines])
        return SkillOverlayError(error("command.failed", message, hint=hint))

    if os.environ.get(_RUNNING_VARIABLE) == str(project.root):
        hint = 'Run the program itself, as in ["python", "-m", "NAME"], and not an installer.'
        raise failure("would run without end, since a command builds this project again", hint)
    inherited = {name: value for name, value in os.environ.items() if name != "FORCE_COLOR"}
    environment = {**inherited, **_SAME_OUTPUT_EVERYWHERE, **program.environment}
    environment |= {_RUNNING_VARIABLE: str(project.root), "PYTHONDONTWRITEBYTECODE": "1"}
    name, *arguments = program.line
    path = str(project.root / name) if os.path.dirname(name) else name
    line = [shutil.which(path, path=environment.get("PATH")) or path, *arguments]
    with TemporaryFile() as out, TemporaryFile() as err:
        try:
            reason = _run_within_limits(line, project.root, environment, out, err)
        except OSError as problem:
            hint = "Install the program, or correct its name in the 'commands' setting."
            if reader.is_file(line[0]):
                hint = "Make it executable, with a '#!' line, or name its interpreter before it."
            raise failure(f"cannot start {name!r}: {problem.strerror}", hint) from None
        out.seek(0)
        err.seek(0)
        output, errors = out.read(TEXT_BYTES), searchable(err.read(TEXT_BYTES))
    if not (reason or output.strip()) and errors.strip():
        reason = "printed only to standard error, but templates get its standard output"
    if reason:
        hint = f"To see the problem, run this in the project's root: {shlex.join(program.line)}"
        raise failure(reason, hint, "\n".join([*searchable(output).splitlines(), errors]))
    if (text := text_or_none(output)) is None:
        raise failure("printed something other than UTF-8 text", "Make the program print UTF-8.")
    text = without_personal_blocks(to_lf(_ESCAPES.sub("", text)), "").rstrip("\n")
    return _without_local_paths(text, project.root)


def _without_local_paths(text: str, root: Path) -> str:
    """Write the project's root as `.` and the home folder as `~`, which hold on every machine."""
    signs = {
        spelling: sign
        for folder, sign in ((Path(home_folder()), "~"), (root, "."))
        for path in (folder, reader.real_path(folder))
        for spelling in (str(path), path.as_posix(), json.dumps(str(path))[1:-1])
        if path.name
    }
    for spelling in sorted(signs, key=len, reverse=True):
        # A help text may wrap its lines anywhere in a path.
        wrapped = r"(?:\n *)?".join(map(re.escape, spelling))
        text = re.sub(rf"(?:(?<![\w.~])|(?<=\\[nt])){wrapped}(?![\w-]|\.\w)", signs[spelling], text)
    return text


def _run_within_limits(
    line: Sequence[str], root: Path, environment: Mapping[str, str], out: IO[bytes], err: IO[bytes]
) -> str | None:
    """Run a program with its output going to two files, and return how it failed, if it did."""
    deadline = time.monotonic() + COMMAND_SECONDS
    process = Popen(
        line,
        stdin=DEVNULL,
        stdout=out,
        stderr=err,
        cwd=root,
        env=environment,
        start_new_session=True,
    )
    try:
        while True:
            with suppress(TimeoutExpired):
                process.wait(_POLL_SECONDS)
            if max(os.fstat(each.fileno()).st_size for each in (out, err)) > TEXT_BYTES:
                return f"printed more than {TEXT_BYTES // MIB} MiB"
            if (code := process.returncode) is not None:
                reason = (
                    f"ended with exit code {code}" if code > 0 else f"was ended by signal {-code}"
                )
                return reason if code else None
            if time.monotonic() > deadline:
                return f"was stopped after {COMMAND_SECONDS} seconds"
    finally:
        # The program may have left children in the background, even if it succeeded.
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
