import json

import pytest

from tests.pins.support import DIGEST, VENDORED


@pytest.fixture
def report(cli):
    return lambda *arguments, code=0: json.loads(cli(*arguments, "--json", code=code).stdout)


@pytest.fixture
def vendored(project):
    """A skill that reads files and searches the web."""
    return project.write(VENDORED, DIGEST)


@pytest.fixture
def wrapped(cli, vendored):
    cli("wrap", vendored, "--ref", "acme/digest")
    return vendored
