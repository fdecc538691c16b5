"""Make a skill's zip: fit the skill for an upload, pack it, and recognise earlier archives."""

from __future__ import annotations

import io
import stat
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note, warning
from hatch_skill_overlay.document.frontmatter import DISALLOWED_TOOLS
from hatch_skill_overlay.document.hosts import (
    MANUAL_KEY,
    HostSettings,
    can_drop_keys_safely,
    fit_text,
)
from hatch_skill_overlay.document.names import ZIP_MARK
from hatch_skill_overlay.document.validate import UPLOAD
from hatch_skill_overlay.document.yaml_editor import with_frontmatter_value
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill

PRIVATE_CLASSIFIER = "Private :: Do Not Upload"

_START_OF_1980 = 315532800  # A zip cannot tell an earlier time.
_UNIX = 3  # Tools restore modes only from entries that name this system.
_ANGLES = str.maketrans("<>", "\u2039\u203a")
_LOSSES = {
    MANUAL_KEY: "the model may start the skill by itself",
    DISALLOWED_TOOLS: "the skill may use the tools that it forbids",
    "hooks": "the skill's hooks do not run",
}


def fit_for_upload(rendering: Rendering) -> tuple[Rendering, list[Diagnostic]]:
    """Return the rendering with frontmatters that claude.ai takes, and a report of each change."""
    fit = HostSettings(keep_keys=rendering.project.for_host(UPLOAD).fit.keep_keys)
    skills, found = [], list[Diagnostic]()
    for skill in rendering.skills:
        skills.append(fitted := _fitted(skill, fit))
        found += _report_fitting(skill, fitted.frontmatter.values)
    return replace(rendering, skills=tuple(skills)), found


def zip_files(
    files: Iterable[OutputFile], comment: bytes, prefix: str = "", seconds: float = 0
) -> bytes:
    """Return a zip of the files, dated `seconds`, without the archives of earlier builds.

    The same arguments give the same bytes.
    """
    moment = time.gmtime(max(seconds, _START_OF_1980))[:6]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment
        for file in (each for each in files if not is_personal_archive(each.source)):
            entry = zipfile.ZipInfo(prefix + file.path, moment)
            entry.create_system = _UNIX
            mode = 0o755 if file.mode & stat.S_IXUSR else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, file.read(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def zips_with_comment(folder: Path, comment: bytes) -> list[Path]:
    """Return the zips in the folder that have exactly this comment."""
    return [path for path in folder.glob("*.zip") if _zip_comment(path) == comment]


def is_personal_archive(path: Path) -> bool:
    """Return whether the file is a private wheel, or any zip of ours: each may hold personal text.

    This goes by content, since `hatch build LOCATION` may have left an archive anywhere.
    """
    if path.suffix == ".zip":
        return _zip_comment(path).startswith(ZIP_MARK)
    return path.suffix == ".whl" and is_private_wheel(path)


def _zip_comment(path: Path) -> bytes:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment
    return b""


def is_private_wheel(wheel: Path) -> bool:
    line = f"Classifier: {PRIVATE_CLASSIFIER}".encode()
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
        return any(line in archive.read(name).splitlines() for name in names)
    return False


def _fitted(skill: BuiltSkill, fit: HostSettings) -> BuiltSkill:
    """Return the skill as fitted. What cannot be changed safely stays, and gets a warning later."""
    text, description = skill.text, skill.frontmatter.text("description") or ""
    if can_drop_keys_safely(text, fit) and (without := fit_text(text, fit, is_skill=True)):
        text = without.text
    if (plain := description.translate(_ANGLES)) != description:
        with suppress(SkillOverlayError):
            text = with_frontmatter_value(text, skill.source.file, "description", plain)
    return skill.with_main_text(text)


def _report_fitting(skill: BuiltSkill, new: Mapping[str, object]) -> Iterator[Diagnostic]:
    old, path = skill.frontmatter.values, skill.source.file
    dropped = {**skill.dropped_keys, **{key: old[key] for key in old if key not in new}}
    if names := ", ".join(map(repr, dropped)):
        message = (
            f"claude.ai does not accept {names} in the frontmatter, so the zip leaves that out"
        )
        yield note("upload.fitted", message, path)
    if old.get("description") != new.get("description"):
        message = "claude.ai rejects < and > in a description, so the zip uses \u2039 and \u203a"
        yield warning(
            "upload.fitted", message, path, hint="Reword the description without angle brackets."
        )
    for key, loss in _LOSSES.items():
        if dropped.get(key):
            hint = (
                "If that is not safe, do not upload the zip, or state the rule in the skill's text."
            )
            yield warning(
                "upload.unguarded",
                f"the zip cannot keep the key '{key}', so {loss}",
                path,
                hint=hint,
            )
