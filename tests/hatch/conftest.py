import pytest

from tests.hatch.support import HatchProject


@pytest.fixture
def project(project):
    """A project named `acme-tools` that turns the hook on, and has no files yet."""
    return HatchProject(project.path).configure()
