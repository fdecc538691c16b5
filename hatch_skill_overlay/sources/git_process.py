"""Run the user's own git against a remote, within a time limit, and explain why it failed."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.limits import GIT_SECONDS
from hatch_skill_overlay.document.secrets import REDACTED, hide_logins
from hatch_skill_overlay.sources.address import PROTOCOLS, Address

Progress = Callable[[str], None]
TIME_LIMIT_VARIABLE = "SKILL_OVERLAY_GIT_TIMEOUT"

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR.*)"
)
"""Set when we are run from a git hook."""
_REFUSED = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission denied \(|"
    r"Host key verification|error: 40[13]|Access denied"
)
_UNREACHED = re.compile(
    r"Could not resolve|(Failed|Couldn't|unable) to connect|Connection (refused|timed out)|"
    r"unreachable|unable to look up"
)
_ABSENT = re.compile(r"not found|not appear to be a git repo|not a git repo|error: 404")


class GitOutput(NamedTuple):
    has_failed: bool
    out: str
    err: str


def url_for_git(address: Address) -> str:
    login = f"{address.login}@" if address.login else ""
    return address.location.replace("://", f"://{login}", 1)


def run_git(
    address: Address, folder: Path, *arguments: str, progress: Progress | None = None
) -> GitOutput:
    """Run git in the folder. It may ask for a login only if somebody is there to answer."""
    is_attended = bool(sys.stdin and sys.stdin.isatty())
    environment = {k: v for k, v in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(k)}
    environment |= {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    environment.setdefault("GIT_ALLOW_PROTOCOL", ":".join(PROTOCOLS))
    environment |= {} if is_attended else {"GIT_TERMINAL_PROMPT": "0"}
    # A helper would store the password that the URL brings.
    settings = [*_SETTINGS, *(["credential.helper="] if ":" in address.login else [])]
    command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
    # Files, since a pipe stays open for as long as any of git's own children lives.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile("a+b") as err:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=not is_attended,
            )
        except FileNotFoundError:
            hint = "Install git, or download the source and name its folder."
            raise SkillOverlayError(error("git.missing", "git is not found", hint=hint)) from None
        said = ""
        try:
            limit = _time_limit()
            end = time.monotonic() + limit
            while process.poll() is None:
                if time.monotonic() > end:
                    message = f"{address.location} did not answer within {limit:g} seconds"
                    hint = f"Try again, or allow more seconds with {TIME_LIMIT_VARIABLE}."
                    raise SkillOverlayError(error("git.timeout", message, hint=hint))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                if progress:
                    err.seek(0)
                    now = _without_login(err.read(), address)
                    progress(now[len(said) :])
                    said = now
        finally:
            _stop(process, has_own_group=not is_attended)
        out.seek(0)
        err.seek(0)
        text = out.read().decode(errors="replace")
        return GitOutput(bool(process.returncode), text, _without_login(err.read(), address))


def failure(address: Address, said: str) -> SkillOverlayError:
    """The error for a git that could not list or fetch, with its own last word."""
    lines = [line for line in said.splitlines() if re.match(r"(fatal|error|ssh): ", line)]
    reason = lines[0].partition(": ")[2] if lines else "git was stopped"
    reason, place = "".join(filter(str.isprintable, reason)), address.location
    if _REFUSED.search(said):
        message = f"{place} refused the login, or is not there: {reason}"
        hint = f"Check the name. For a private one, log in so that 'git ls-remote {place}' works."
        return SkillOverlayError(error("git.login", message, hint=hint))
    if _UNREACHED.search(said):
        hint = "Check the network and the host's name, then run this again."
        return SkillOverlayError(error("git.network", f"cannot reach {place}: {reason}", hint=hint))
    hint = "Check the name, and that you may read it." if _ABSENT.search(said) else "Try again."
    return SkillOverlayError(error("git.failed", f"cannot fetch {place}: {reason}", hint=hint))


def _time_limit() -> float:
    try:
        return float(os.environ.get(TIME_LIMIT_VARIABLE) or GIT_SECONDS)
    except ValueError:
        message, hint = f"{TIME_LIMIT_VARIABLE} is no number", "Give it in seconds, such as 600."
        raise SkillOverlayError(error("settings.invalid", message, hint=hint)) from None


def _stop(process: subprocess.Popen[bytes], has_own_group: bool) -> None:
    if process.poll() is None:
        if has_own_group and sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def _without_login(data: bytes, address: Address) -> str:
    """Git's words without the password, or without a token that stands for the user."""
    text, secret = data.decode(errors="replace"), address.login.split(":", 1)[-1]
    for each in (secret, unquote(secret)) if secret else ():
        text = text.replace(each, REDACTED)
    return hide_logins(text)
