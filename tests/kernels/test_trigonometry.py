"""The vectorised sine and cosine against the C library's, bit for bit."""

import math

import numpy as np
import pytest

from polyland.kernels.weights.trigonometry import apply_sinusoid

RANDOM_COUNT = 50_001
RNG = np.random.default_rng(0)
TABLE_ANGLES = np.arange(-1024, 1025) * math.pi / 256
"""The tabulated angles, among them the zeros, and the midpoints between them."""

ANGLES_BY_CASE = {
    "two_turns": RNG.uniform(-2 * math.pi, 2 * math.pi, RANDOM_COUNT),
    "many_turns": RNG.uniform(-2000, 2000, RANDOM_COUNT),
    "all_magnitudes": 10 ** RNG.uniform(-20, 20, RANDOM_COUNT),
    "table_angles": np.concatenate([TABLE_ANGLES, np.nextafter(TABLE_ANGLES, math.inf), TABLE_ANGLES + 1e-8]),
    "extremes": np.array([0.0, -0.0, 5e-324, 1e308]),
}


@pytest.mark.parametrize("function", [math.sin, math.cos])
@pytest.mark.parametrize("case", ANGLES_BY_CASE)
def test_apply_sinusoid_equals_c_library(case, function):
    values = ANGLES_BY_CASE[case].copy()
    expected = np.array([function(angle) for angle in values.tolist()])
    apply_sinusoid(values, values.size, function is math.cos)
    np.testing.assert_array_equal(values.view(np.int64), expected.view(np.int64))


def test_apply_sinusoid_of_non_finite_angles_is_nan():
    values = np.array([math.nan, math.inf, -math.inf, math.nan])
    apply_sinusoid(values, values.size, True)
    assert np.isnan(values).all()


def test_apply_sinusoid_leaves_values_after_count():
    values = np.zeros(12)
    apply_sinusoid(values, 6, True)
    assert values.tolist() == [1.0] * 6 + [0.0] * 6
