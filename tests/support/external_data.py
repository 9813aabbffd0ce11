"""Locates the real count logs and expected results, which are not part of the repository."""

import os
from pathlib import Path

import pytest


def get_data_directory():
    """Return $BEAMRIG_TEST_DATA, or skip the calling test if it is not set."""
    if not os.environ.get("BEAMRIG_TEST_DATA"):
        pytest.skip("BEAMRIG_TEST_DATA is not set")
    return Path(os.environ["BEAMRIG_TEST_DATA"])
