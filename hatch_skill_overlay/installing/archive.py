"""Read a wheel, a zip or a tarball as if it were a folder. Nothing is unpacked to disk."""

from __future__ import annotations

import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.skill_files import ListedFiles
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, os_error
from hatch_skill_overlay.disk.paths import folders_above, is_version_control, stays_inside
from hatch_skill_overlay.disk.reader import FILE_BYTES, MIB, first_bytes
from hatch_skill_overlay.document.names import ZIP_MARK, is_overlay_name, is_skill_file
from hatch_skill_overlay.installed.release import File, unsafe
from hatch_skill_overlay.installing.address import bad_source

# The other methods unpack without a bound, whatever size their entry claims.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED, _NAME_IS_UTF8 = 0x1, 0x800
_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_GZIP_START = b"\x1f\x8b"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, ValueError)
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_LONGEST_CHAIN = 8
ARCHIVE_ENTRIES = 10_000


class _ArchiveMember(NamedTuple):
    name: str
    file: File | None = None
    """`None` for a link or a device."""
    link: str | None = None


class Archive(ListedFiles):
    """An archive in memory, whose files seem to lie below its own path."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = _follow_links(_read_members(path), path)
        super().__init__(path, self._files)

    @property
    def project(self) -> str:
        """The name of the project that made this wheel or zip, if the archive says."""
        with suppress(OSError, *_DAMAGE), zipfile.ZipFile(self.path) as archive:
            if archive.comment.startswith(ZIP_MARK):
                return archive.comment.removeprefix(ZIP_MARK).decode()
        return self.wheel_field("Name") or ""

    def read(self, path: Path) -> bytes:
        file = self._files.get(path.relative_to(self.path).as_posix())
        return file.data if file else b""

    def file(self, path: Path) -> File:
        """Return a file with its mode, or raise for a member that has no content."""
        if file := self._files[path.relative_to(self.path).as_posix()]:
            return file
        message = "this entry of the archive is a link or a device, so it cannot be installed"
        hint = "Ask the skill's author to replace it with an ordinary file."
        raise SkillOverlayError(error("source.link", message, path, hint=hint))

    def wheel_field(self, key: str) -> str | None:
        """Return a field of a wheel's metadata."""
        names = filter(_METADATA.fullmatch, self._files)
        text = next((self.read(self.path / name) for name in names), b"").decode(errors="replace")
        match = re.search(rf"^{key}: *([\w.+!-]+)", text, re.MULTILINE)
        return match[1] if match else None


def _read_members(path: Path) -> list[_ArchiveMember]:
    """Read every member, or raise if the archive is damaged, too large or has an unsafe name."""
    is_tar = path.name.lower().endswith(_TAR_ENDINGS) or first_bytes(path, 2) == _GZIP_START
    try:
        members = list(_read_tar_members(path) if is_tar else _read_zip_members(path))
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None
    except (*_DAMAGE, NotImplementedError) as problem:
        message = f"this file cannot be read as an archive: {str(problem) or 'it is cut short'}"
        hint = "Name a project, a folder of skills, a skill, a wheel, a zip or a tarball."
        raise bad_source(message, hint, path) from None
    if outside := [member.name for member in members if _leads_out(member.name)]:
        reason = "is not a safe path for a file in an archive"
        raise SkillOverlayError(*(unsafe(name, reason, path) for name in outside))
    # Windows PowerShell writes backslashes.
    members = [m._replace(name=posixpath.normpath(m.name.replace("\\", "/"))) for m in members]
    uses = Counter(member.name for member in members)
    uses.update({folder for name in list(uses) for folder in folders_above(name)})
    if repeated := [name for name, number in uses.items() if number > 1]:
        reason = "is in the archive more than once"
        raise SkillOverlayError(*(unsafe(name, reason, path) for name in repeated))
    return members


def _leads_out(name: str) -> bool:
    """Return whether the name leaves the archive. On Windows, `.. ` is the same as `..`."""
    return not stays_inside(re.sub(r" +(?=[/\\]|$)", "", name))


def _read_zip_members(path: Path) -> Iterator[_ArchiveMember]:
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        _require_within_size_limits(len(entries), sum(entry.file_size for entry in entries), path)
        for entry in entries:
            name, mode = _name_in_zip(entry), entry.external_attr >> 16
            if name.endswith(("/", "\\")) or stat.S_ISDIR(mode):
                continue
            if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _METHODS:
                raise ValueError("it is encrypted, or packed by another method than deflate")
            with archive.open(entry) as stream:
                # Asking for a size bounds the memory that an entry which lies about its own takes.
                data = stream.read(entry.file_size + 1)
            if stat.S_IFMT(mode) in (0, stat.S_IFREG):
                yield _ArchiveMember(name, File(data, mode & 0o777))
            else:
                link = data.decode(errors="replace") if stat.S_ISLNK(mode) else None
                yield _ArchiveMember(name, link=link)


def _name_in_zip(entry: zipfile.ZipInfo) -> str:
    """Return the entry's true name. `filename` hides a NUL, and macOS does not flag its UTF-8."""
    if not entry.flag_bits & _NAME_IS_UTF8:
        with suppress(UnicodeError):
            return entry.orig_filename.encode("cp437").decode()
    return entry.orig_filename


def _read_tar_members(path: Path) -> Iterator[_ArchiveMember]:
    size = 0
    with tarfile.open(path) as archive:
        for number, entry in enumerate(archive, 1):
            size += entry.size
            _require_within_size_limits(number, size, path)
            if entry.issym():
                yield _ArchiveMember(entry.name, link=entry.linkname)
            elif entry.islnk():
                link = posixpath.relpath(entry.linkname, f"{entry.name}/..")
                yield _ArchiveMember(entry.name, link=link)
            elif not entry.isdir():
                stream = archive.extractfile(entry)
                file = File(stream.read(), entry.mode & 0o777) if stream else None
                yield _ArchiveMember(entry.name, file)


def _follow_links(members: Iterable[_ArchiveMember], path: Path) -> dict[str, File | None]:
    """Return the files by name, with a copy for each link, or `None` if it cannot be followed.

    A link to a skill's folder is only a second name, and gives nothing.
    """
    by_name = {member.name: member for member in members}
    files: dict[str, File | None] = {}
    for name, member in by_name.items():
        target = _resolve_link_chain(name, by_name)
        is_private = is_overlay_name(posixpath.basename(target))
        if member.link is None or is_private or is_version_control(target.split("/")):
            files[name] = member.file
        elif target in by_name:
            files[name] = by_name[target].file
        else:
            inside = {n[len(target) :]: m for n, m in by_name.items() if n.startswith(f"{target}/")}
            if not any(is_skill_file(posixpath.basename(each)) for each in inside):
                files |= {name + n: m.file for n, m in inside.items()} or {name: None}
        if member.link:
            _require_within_size_limits(
                len(files), sum(len(f.data) for f in files.values() if f), path
            )
    return files


def _resolve_link_chain(name: str, by_name: Mapping[str, _ArchiveMember]) -> str:
    for _ in range(_LONGEST_CHAIN):
        if name not in by_name or (link := by_name[name].link) is None:
            break
        name = posixpath.normpath(posixpath.join(posixpath.dirname(name), link))
    return name


def _require_within_size_limits(entries: int, size: int, path: Path) -> None:
    if entries > ARCHIVE_ENTRIES or size > FILE_BYTES:
        limit = f"{FILE_BYTES // MIB} MiB" if size > FILE_BYTES else f"{ARCHIVE_ENTRIES:,} files"
        message = f"this archive holds more than the limit of {limit}"
        hint = "If you trust the archive, unpack it and install from the folder."
        raise SkillOverlayError(error("file.too-large", message, path, hint=hint))
