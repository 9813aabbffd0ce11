import pytest

from tests.support.sample_images import copy_sample_images


@pytest.fixture(scope="session")
def sample_images(tmp_path_factory):
    """The sorted paths of eight JPEG and PNG photographs in one directory."""
    return copy_sample_images(tmp_path_factory.mktemp("photographs"))
