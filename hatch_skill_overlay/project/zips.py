"""Pack a skill's files as a zip, and recognise the archives that earlier builds wrote."""

from __future__ import annotations

import io
import stat
import time
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hatch_skill_overlay.document.names import ZIP_MARK
from hatch_skill_overlay.project.outputs import OutputFile

PRIVATE_CLASSIFIER = "Private :: Do Not Upload"

_START_OF_1980 = 315532800  # A zip cannot tell an earlier time.
_UNIX = 3  # Tools restore modes only from entries that name this system.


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
