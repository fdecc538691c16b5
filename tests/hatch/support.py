"""Run real builds, and read the archives that they leave."""

import subprocess
import sys
import tarfile
import zipfile

from tests.support import Folder

HOOK = "[tool.hatch.build.hooks.skill-overlay]\n"
WHEEL = "[tool.hatch.build.targets.wheel]\n"
SDIST = "[tool.hatch.build.targets.sdist]\n"
QA = "acme_tools/skills/qa/SKILL.md"
PRIVATE = b"Classifier: Private :: Do Not Upload"


def read_zip(path):
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        assert len(names) == len(set(names))
        return {name: archive.read(name) for name in names}


def zip_modes(path):
    with zipfile.ZipFile(path) as archive:
        return {entry.filename: entry.external_attr >> 16 & 0o777 for entry in archive.infolist()}


class HatchProject(Folder):
    def configure(self, tables=HOOK, *, requires="hatchling", version='version = "1.0"'):
        self.write(
            "pyproject.toml",
            f'[build-system]\nrequires = ["{requires}"]\nbuild-backend = "hatchling.build"\n\n'
            f'[project]\nname = "acme-tools"\n{version}\n\n{tables}\n',
        )
        return self

    def python(self, *arguments, code=0):
        """Run Python here, and return all that it printed."""
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        assert result.returncode == code, result.stdout
        assert "Traceback" not in result.stdout
        return result.stdout

    def build(self, *arguments, code=0):
        return self.python("-m", "hatchling", "build", *arguments, code=code)

    def artifact(self, pattern):
        (path,) = self.path.glob(f"dist/{pattern}")
        return path

    def wheel(self):
        """The wheel's files, apart from its metadata."""
        files = read_zip(self.artifact("*.whl"))
        return {name: data for name, data in files.items() if ".dist-info/" not in name}

    def wheel_metadata(self):
        return read_zip(self.artifact("*.whl"))["acme_tools-1.0.dist-info/METADATA"]

    def sdist(self):
        with tarfile.open(self.artifact("*.tar.gz")) as archive:
            members = archive.getmembers()
            assert len(members) == len({member.name for member in members})
            assert all(member.isfile() for member in members)
            return {
                member.name.partition("/")[2]: archive.extractfile(member).read()
                for member in members
            }

    def wheel_from_sdist(self):
        unpacked = HatchProject(self.path.with_name("unpacked"))
        for name, data in self.sdist().items():
            unpacked.write(name, data)
        unpacked.build("-t", "wheel")
        return unpacked.wheel()
