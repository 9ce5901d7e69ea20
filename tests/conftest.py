import os
from pathlib import Path

import l1query
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from l1query._synthetic import render_objects

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module", params=l1query.simd_levels())
def every_simd_level(request):
    before = l1query.simd_level()
    l1query.set_simd_level(request.param)
    yield
    l1query.set_simd_level(before)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("L1QUERY_DATA"):
        pytest.skip("L1QUERY_DATA is not set")
    return Path(os.environ["L1QUERY_DATA"]).resolve()


@pytest.fixture(scope="session")
def views():
    """(12 objects, 20 lights, 40, 40)."""
    return render_objects(12, 20, 40, np.random.default_rng(1))


@pytest.fixture(scope="session")
def lit_views():
    """As `views`, without the lights that leave most of an object in shadow."""
    views = render_objects(12, 40, 40, np.random.default_rng(1))
    brightest = np.sort(np.argsort(-views.sum(axis=(2, 3), dtype=int), axis=1, kind="stable")[:, :20])
    return np.take_along_axis(views, brightest[..., np.newaxis, np.newaxis], axis=1)


@pytest.fixture(scope="session")
def gallery(views):
    return views[:, :14].reshape(-1, 40, 40), np.repeat(np.arange(12), 14)


@pytest.fixture(scope="session")
def probes(views):
    return views[:, 14:].reshape(-1, 40, 40), np.repeat(np.arange(12), 6)


@pytest.fixture
def index(gallery):
    return l1query.Index.from_samples(*gallery, rank=5)
