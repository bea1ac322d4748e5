import math

import numpy as np
import pytest

from dp4sql_proxy.mechanisms import noise


@pytest.fixture
def seeded(monkeypatch):
    """Noise of the same distribution from a seeded generator, for tests of what is computed from it."""
    random = np.random.default_rng(7)

    def sample(scale, cells):
        chance = -math.expm1(-1 / scale)
        return (random.geometric(chance, cells) - random.geometric(chance, cells)).tolist()

    monkeypatch.setattr(noise, "_sample", sample)
    return random
