"""The formats of fitness ranges and shares."""

import pytest

from polyland.presentation.number_formats import (
    format_count_share,
    format_distinct_numbers,
    format_expected_share,
    format_fitness_range,
    format_percent,
    format_share,
)

HUGE_COUNT = 10**400
"""Exceeds the range of a float."""


@pytest.mark.parametrize(
    ("lowest", "highest", "expected"), [(1000.01, 1000.02, "1000.01 to 1000.02"), (0, 0.062161, "0 to 0.06216")]
)
def test_format_fitness_range_distinguishes_bounds(lowest, highest, expected):
    assert format_fitness_range(lowest, highest) == expected


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        pytest.param(1, "1.000e-398%", id="one"),
        pytest.param(HUGE_COUNT - 1, ">99.9999%", id="all but one"),
        pytest.param(HUGE_COUNT, "100%", id="all"),
    ],
)
def test_format_share_never_rounds_to_zero_or_one(count, expected):
    assert format_share(count, HUGE_COUNT) == expected


@pytest.mark.parametrize(("share", "expected"), [(0, "0%"), (0.99997, "99.9970%"), (1 / 3, "33.33%")])
def test_format_percent_keeps_significant_digits(share, expected):
    assert format_percent(share) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.123456789, 0.87654321], ["0.123", "0.877"]),
        ([0.7441901, 0.7441872, 0.5], ["0.74419", "0.744187", "0.5"]),
        ([123456.7, -2.0], ["123457", "-2"]),
        ([1.0, 1.0], ["1", "1"]),
    ],
)
def test_distinct_numbers_have_fewest_digits_that_differ(values, expected):
    assert format_distinct_numbers(values) == expected


@pytest.mark.parametrize(
    ("count", "total", "expected"),
    [(1, 8, "12.50%"), (1, 149_361, "1 in 149,000"), (4, 10**236, "1 in 2.5 × 10²³⁵"), (1, 10**400, "1 in 10⁴⁰⁰")],
)
def test_tiny_share_is_formatted_as_odds(count, total, expected):
    assert format_count_share(count, total) == expected


@pytest.mark.parametrize("expected_count", [1.0, 1 + 2**-52])
def test_expected_share_equals_share_of_equal_count(expected_count):
    assert format_expected_share(expected_count, 64) == format_count_share(1, 64)
