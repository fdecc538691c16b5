import json

import pytest

from tests.installed.installers import COPYING, LINKING, Copy
from tests.support import needs_symlinks


@pytest.fixture(params=[*COPYING, *(pytest.param(each, marks=needs_symlinks) for each in LINKING)])
def installer(request, home):
    return request.param(home)


@pytest.fixture
def qa(home):
    """The skill, plainly copied into the home folder."""
    return Copy(home).install()


@pytest.fixture
def report(cli):
    return lambda *arguments, code=0: json.loads(cli(*arguments, "--json", code=code).stdout)


@pytest.fixture
def edit(report):
    """Make an edit, and return its id."""

    def run(old, new, *flags, name="qa", why=None):
        why = why or f"We use {new}"
        return report("edit", name, "--why", why, "--old", old, "--new", new, *flags)["id"]

    return run
