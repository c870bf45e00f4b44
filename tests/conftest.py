import gc
import random

import pytest


@pytest.fixture(autouse=True)
def seeded_jitter():
    """Retries wait a random time. With a seed, a test that passes once passes every time."""
    random.seed(0)


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """Keep the collector from walking the imported modules and the collected tests again and again."""
    gc.collect()
    gc.freeze()
