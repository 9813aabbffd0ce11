"""Fixtures that are shared by all Python tests."""

import pytest

from tests.support.campaign import Campaign
from tests.support.external_data import get_data_directory
from tests.support.programs import SANITIZED


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real count logs and expected results, which are not part of the repository."""
    return get_data_directory()


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """The path of a CPU bundle of the demo model. Tests must not modify the file."""
    return SANITIZED.create_demo_bundle(tmp_path_factory.mktemp("bundle") / "demo.bundle")


@pytest.fixture
def campaign(tmp_path):
    """A campaign with one board, "a". Its daemon has not been started."""
    with Campaign(tmp_path / "campaign") as campaign_instance:
        yield campaign_instance


@pytest.fixture
def running_campaign(campaign, bundle):
    """A campaign with a running daemon, boards "a" and "b", short timeouts, a constant beam and no agents."""
    campaign.write_config(bundle, boards="ab", timeouts={"hang": "1s", "silence": "1.5s"})
    campaign.write_beam_log()
    campaign.start_daemon()
    return campaign
