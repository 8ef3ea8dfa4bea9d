import os
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests keep their features out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MSCGL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def local_ray(own_cache):
    """One private Ray for all the tests that run in this process."""
    from mscgl.cluster.runtime import ray_session

    with ray_session("local"):
        yield


@pytest.fixture(scope="session")
def pictured_shop(tmp_path_factory, own_cache):
    """Tests that change its run work on a copy."""
    from tests.pictured_shop import learn_pictured_shop, products

    return learn_pictured_shop(tmp_path_factory.mktemp("shop"), products())


@pytest.fixture(scope="module")
def few_trees():
    """Generated classes can be told apart exactly, so boosting would run to its limit. Not on Ray."""
    with patch("mscgl.models.tabular.boosting._MOST_ROUNDS", 30):
        yield
