"""Read the skills in a wheel or a zip. Nothing is unpacked to disk."""

from __future__ import annotations

import posixpath
import re
import stat
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, os_error
from hatch_skill_overlay.installed.install.paths import folders_above, is_safe, is_upstreams, unsafe
from hatch_skill_overlay.installed.install.release import File, Release, own_name
from hatch_skill_overlay.limits import ARCHIVE_ENTRIES, FILE_BYTES, MIB
from hatch_skill_overlay.render.sources import SKILL_FILE
from hatch_skill_overlay.skill.validate import name_from

# The other methods unpack without a bound, whatever size their entry claims.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 0x1
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


def read_archive(path: Path) -> list[Release]:
    files = _unpack(path)
    mains = _skill_files(files)
    if not mains:
        hint = "If it holds a project's templates, unpack it and install from the folder."
        raise SkillOverlayError(
            error("source.empty", f"there is no {SKILL_FILE} in this archive", path, hint=hint)
        )
    contents: dict[str, dict[str, File]] = {folder: {} for folder in mains}
    for name, file in files.items():
        # A skill inside another's folder is a skill of its own.
        folder = next((f for f in reversed(["", *folders_above(name)]) if f in mains), None)
        if folder is not None:
            inner = SKILL_FILE if name == mains[folder] else name.removeprefix(f"{folder}/")
            contents[folder][inner] = file
    source, version = _header(files, "Name") or path.name, _header(files, "Version")
    return [
        Release(
            posixpath.basename(folder) or own_name(files[main].data, name_from(path.stem)),
            contents[folder],
            version,
            source,
            path / main,
        )
        for folder, main in mains.items()
    ]


def _unpack(path: Path) -> dict[str, File]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            _require_small(entries, path)
            if problems := list(_check(entries, path)):
                raise SkillOverlayError(*problems)
            return {_name(e): _read(archive, e) for e in entries if not e.filename.endswith("/")}
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as problem:
        raise SkillOverlayError(_unreadable(str(problem) or "it is cut short", path)) from None


def _require_small(entries: Sequence[zipfile.ZipInfo], path: Path) -> None:
    size = sum(entry.file_size for entry in entries)
    if len(entries) > ARCHIVE_ENTRIES or size > FILE_BYTES:
        message = (
            f"this archive has {len(entries):,} entries of {size:,} bytes in all; "
            f"the limits are {ARCHIVE_ENTRIES:,} entries and {FILE_BYTES // MIB} MiB"
        )
        hint = "If you trust it, unpack it and install from the folder."
        raise SkillOverlayError(error("install.too-large", message, path, hint=hint))


def _check(entries: Sequence[zipfile.ZipInfo], path: Path) -> Iterator[Diagnostic]:
    for name, uses in Counter(map(_name, entries)).items():
        if name and not is_safe(name.removesuffix("/")):
            yield unsafe(name, "is no plain path inside the archive", path)
        elif uses > 1 and not name.endswith("/"):
            yield unsafe(name, "is in the archive more than once", path)
    for entry in entries:
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            yield unsafe(_name(entry), "is a link or a device, not a file", path)
        elif entry.flag_bits & _ENCRYPTED or entry.compress_type not in _METHODS:
            yield _unreadable("it is encrypted, or packed by another method than deflate", path)
            return


def _name(entry: zipfile.ZipInfo) -> str:
    """As the archive spells it: `filename` hides a NUL, and on Windows a backslash."""
    return entry.orig_filename.removeprefix("./")


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> File:
    with archive.open(entry) as stream:
        # Asking for a size bounds the memory that an entry which lies about its own can take.
        return File(stream.read(entry.file_size + 1), entry.external_attr >> 16 & 0o777)


def _unreadable(reason: str, path: Path) -> Diagnostic:
    hint = "Name a project, a folder of skills, a skill, a wheel or a zip."
    return error("install.source", f"cannot read this as a wheel or zip: {reason}", path, hint=hint)


def _skill_files(files: Mapping[str, File]) -> dict[str, str]:
    """Each skill's file by its folder. Those in dot-folders count only if there are no others."""
    found = {
        posixpath.dirname(name): name
        for name in sorted(files, reverse=True)
        if posixpath.basename(name).lower() == SKILL_FILE.lower() and is_upstreams(name)
    }
    visible = {folder: name for folder, name in found.items() if "/." not in f"/{folder}"}
    return dict(sorted((visible or found).items()))


def _header(files: Mapping[str, File], key: str) -> str | None:
    metadata = next((file.data for name, file in files.items() if _METADATA.fullmatch(name)), b"")
    match = re.search(rf"^{key}: *([\w.+!-]+)", metadata.decode(errors="replace"), re.MULTILINE)
    return match[1] if match else None
