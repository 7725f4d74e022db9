import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# Hundreds of tests start the command, and each would otherwise compile all the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is kept outside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets (../shared/data) are absent")
    return folder


@pytest.fixture(params=["general", "fast"])
def either_path(request, monkeypatch):
    """Run a test as it comes, and again with the compiled paths tried at every size."""
    if request.param == "fast":
        monkeypatch.setattr("basisfit._numerics.kernel.COMPILE_FROM_ROWS", 0)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
