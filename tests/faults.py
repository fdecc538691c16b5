"""Kill a run, or fill its disk, at one of its writes."""

import errno
import os
from contextlib import contextmanager, suppress

import pytest

from hatch_skill_overlay.disk import commit

WRITES = ("replace", "rename", "symlink", "mkdir", "unlink", "rmdir", "fsync")


class Killed(BaseException):
    pass


class Fault:
    """Lets some writes through. After a kill nothing is written, so no clean-up has any effect."""

    def __init__(self, kind, writes):
        self.kind, self.writes_left, self.has_struck = kind, writes, False

    def guard(self, name, real):
        def write(path, *arguments, **options):
            # The system frees a killed run's lock, and a folder that exists is not made.
            is_no_write = str(path).endswith(".lock") or (name == "mkdir" and os.path.isdir(path))
            frees_space = (
                self.kind == "full disk" and self.has_struck and name in ("unlink", "rmdir")
            )
            if not (is_no_write or frees_space):
                self.spend()
            return real(path, *arguments, **options)

        return write

    def spend(self):
        if self.writes_left:
            self.writes_left -= 1
            return
        self.has_struck = True
        raise Killed if self.kind == "kill" else OSError(errno.ENOSPC, "No space left on device")

    @contextmanager
    def striking(self):
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            for name in WRITES:
                patch.setattr(os, name, self.guard(name, getattr(os, name)))
            if self.kind == "kill":
                patch.setattr(commit, "exchange", self.guard("exchange", commit.exchange))
            yield
