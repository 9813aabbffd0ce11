import pytest

from tests.support.synthetic import create_paper_campaign


@pytest.fixture(scope="session")
def paper_campaign(tmp_path_factory):
    """A synthetic campaign that resembles the MaxiMals paper's. Tests share it and must not modify it."""
    return create_paper_campaign(tmp_path_factory.mktemp("paper"))
