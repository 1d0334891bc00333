"""Converts a model's floats to rationals.

A float that is a simple fraction up to rounding, such as 0.1 or 0.33333333333333337, is parsed as that fraction. Any
other float is the rational that it already is. Each row of probabilities is then made to sum to exactly 1.

Example: with s = 0.0001268961003167922, the row (1 - s, s / 2, s / 2) misses 1 by the rounding of its first value.
That value absorbs the residual, and becomes exactly 1 - s.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import Float64Array, Int64Array, IntegerArray, UInt64Array

PROBABILITY_TOLERANCE = 1e-9
"""The maximum difference between 1 and the sum of a row of float64 probabilities."""

_SIMPLE_DIGITS = 12
"""The maximum number of significant digits of a simple fraction."""
_STRICT_DIGITS = 8
"""Among many arbitrary floats, some match a 12-digit fraction by coincidence. Such an array allows only 8 digits."""
_FLOAT64_DIGITS = 15
"""Any decimal of this many significant digits survives conversion to float64 and back."""
_MAX_ULPS = 4
"""The maximum rounding error, in units in the last place, of a float that is parsed as a ratio."""
_MIN_MAGNITUDE = 1e-12
"""Smaller values get the same maximum denominator as this one."""
_ROUNDING_ERROR = 1e-15
"""The absolute error of a probability that was computed from numbers near 1, such as 1 - 0.9999."""
_MAX_COMPLEMENT_DENOMINATOR = 100_000
"""The maximum denominator that is tried for a row whose residual is within ``_ROUNDING_ERROR``."""
_RESIDUAL_PER_SPACING = 0.02
"""Ratios with denominators up to d are at least 1 / d^2 apart. A row's residual may be this share of that spacing."""
_MIN_DENOMINATOR_LIMIT = 12
"""Denominators up to this are tried for any residual."""
_MAX_SHIFT_PER_RESIDUAL = 10
_CHECK_PRIME = (1 << 39) - 7
"""Residues modulo this prime add up in 64 bits, which checks many sums of fractions at once."""


class _FractionTerms(NamedTuple):
    """A list of fractions, split so that each distinct denominator is inverted only once."""

    numerators: NDArray[np.object_]
    """(fraction_count,) Python integers."""
    distinct_denominators: list[int]
    denominator_indices: Int64Array
    """(fraction_count,) indices into ``distinct_denominators``."""


@dataclass(frozen=True)
class Rationals:
    """A dictionary-encoded array of fractions."""

    distinct: list[Fraction]
    indices: Int64Array
    """For each element of the array, its index in ``distinct``."""

    @property
    def denominator(self) -> int:
        """The least common denominator."""
        return math.lcm(*self._numerators_and_denominators.distinct_denominators)

    @cached_property
    def _numerators_and_denominators(self) -> _FractionTerms:
        """The numerators and denominators of ``distinct``."""
        index_by_denominator: dict[int, int] = {}
        denominator_indices = []
        for fraction in self.distinct:
            index = index_by_denominator.setdefault(fraction.denominator, len(index_by_denominator))
            denominator_indices.append(index)
        return _FractionTerms(
            numerators=np.array([fraction.numerator for fraction in self.distinct], object),
            distinct_denominators=list(index_by_denominator),
            denominator_indices=np.array(denominator_indices),
        )

    def to_floats(self) -> Float64Array:
        """Round each element to the nearest float."""
        distinct_floats = np.array([float(fraction) for fraction in self.distinct])
        return distinct_floats[self.indices]

    def to_list(self) -> list[Fraction]:
        """Return the decoded value of each element, as a list."""
        return [self.distinct[index] for index in self.indices.tolist()]

    def compute_residues(self, prime: int, unit: int = 1) -> UInt64Array:
        """Compute ``unit`` x each element, modulo ``prime``.

        Args:
            prime: A prime below 2^64 that divides no denominator.
            unit: The representation of 1, such as 2^64 for Montgomery form.

        Returns:
            The residues, with the shape of ``indices``.
        """
        terms = self._numerators_and_denominators
        inverses = [unit * pow(denominator, -1, prime) % prime for denominator in terms.distinct_denominators]
        inverse_by_fraction = np.array(inverses, object)[terms.denominator_indices]
        residues: UInt64Array = (terms.numerators * inverse_by_fraction % prime).astype(np.uint64)
        return residues[self.indices]


def parse_simple_fraction(value: float, digit_count: int = _SIMPLE_DIGITS) -> Fraction | None:
    """Return the integer, decimal or ratio of at most ``digit_count`` digits that ``value`` equals up to rounding.

    Returns:
        The fraction, or None if there is none.
    """
    decimal_text = f"{value:.{digit_count}g}"
    if float(decimal_text) == value:
        return Fraction(Decimal(decimal_text))
    exact_fraction = Fraction(value)
    if value.is_integer():
        return exact_fraction
    # The numerator is about value x denominator, and the two terms share digit_count digits.
    max_denominator = math.sqrt(10**digit_count / max(abs(value), _MIN_MAGNITUDE))
    ratio = exact_fraction.limit_denominator(max(1, int(max_denominator)))
    error = abs(float(ratio) - value)
    return ratio if error <= _MAX_ULPS * math.ulp(value) else None


def parse_number(value: float, digit_count: int = _SIMPLE_DIGITS) -> Fraction:
    """Return the result of ``parse_simple_fraction`` or, if there is none, the exact value of the float."""
    fraction = parse_simple_fraction(value, digit_count)
    return Fraction(value) if fraction is None else fraction


def parse_discount(discount: float) -> Fraction:
    """Convert ``discount`` to a fraction. Returns depend on 1 - ``discount``, so one below 1 is never rounded to 1."""
    fraction = parse_simple_fraction(discount)
    if fraction is not None and (fraction < 1) == (discount < 1):
        return fraction
    decimal_text = f"{discount:.{_FLOAT64_DIGITS}g}"
    if float(decimal_text) == discount:
        return Fraction(decimal_text)
    return Fraction(discount)


def parse_numbers(values: Float64Array) -> Rationals:
    """Convert a one-dimensional array of finite floats to fractions."""
    distinct_values, indices = _encode_values(values)
    return Rationals(_parse_distinct_values(distinct_values.tolist()), indices)


def parse_probabilities(
    values: Float64Array, row_indices: IntegerArray, exact_values: Mapping[str, str] | None = None
) -> Rationals:
    """Convert probabilities to fractions that sum to exactly 1 in each row.

    Args:
        values: (value_count,) positive probabilities. The caller has checked that each row sums to about 1.
        row_indices: (value_count,) the row of each value, sorted and counting up from 0.
        exact_values: The fractions of those values whose source gave one, by the ``repr`` of the float.
    """
    distinct_values, indices = _encode_values(values)
    fractions = _parse_distinct_probabilities(distinct_values.tolist(), exact_values or {})

    row_starts = np.flatnonzero(np.diff(row_indices, prepend=-1))
    row_bounds = np.append(row_starts, row_indices.size)
    residues = Rationals(fractions, indices).compute_residues(_CHECK_PRIME)
    is_inexact_row = np.add.reduceat(residues, row_starts) % _CHECK_PRIME != 1

    # Many rows are identical, and a correction is costly.
    correction_cache: dict[tuple[int, ...], list[int]] = {}
    for row_index in np.flatnonzero(is_inexact_row).tolist():
        row_slice = slice(row_bounds[row_index], row_bounds[row_index + 1])
        encoded_row = tuple(indices[row_slice].tolist())
        if encoded_row not in correction_cache:
            correction_cache[encoded_row] = _correct_encoded_row(encoded_row, fractions)
        indices[row_slice] = correction_cache[encoded_row]

    used_indices, compact_indices = _encode_values(indices)
    return Rationals([fractions[index] for index in used_indices.tolist()], compact_indices)


def normalise_rows(values: Float64Array, row_keys: IntegerArray, max_residual: float) -> Float64Array:
    """Correct low-precision probabilities so that each row sums to 1.

    Args:
        values: (value_count,) probabilities.
        row_keys: (value_count,) sorted integers. The values with one key form a row.
        max_residual: A row whose sum is further from 1 is left unchanged, for the model's validation to report.

    Returns:
        (value_count,) the corrected probabilities.
    """
    _, row_indices = np.unique(row_keys, return_inverse=True)
    totals = np.bincount(row_indices, weights=values)
    is_valid_row = np.abs(totals - 1) <= max_residual
    if not (is_valid_row.all() and (values >= 0).all()):
        divisors: Float64Array = np.where(is_valid_row, totals, 1.0)
        return values / divisors[row_indices]
    is_positive = values > 0
    normalised_values = np.zeros(values.size)
    normalised_values[is_positive] = parse_probabilities(values[is_positive], row_indices[is_positive]).to_floats()
    return normalised_values


def _encode_values[Scalar: np.generic](values: NDArray[Scalar]) -> tuple[NDArray[Scalar], Int64Array]:
    """Return the sorted distinct values, and each value's index among them. A model has few, so a search is fast."""
    distinct_values = np.unique(values)
    return distinct_values, np.searchsorted(distinct_values, values)


def _parse_distinct_values(values: list[float]) -> list[Fraction]:
    """Parse all ``values`` as simple fractions or, if one is not simple, all under the strict digit limit."""
    fractions = []
    for value in values:
        fraction = parse_simple_fraction(value)
        if fraction is None:
            return [parse_number(value, _STRICT_DIGITS) for value in values]
        fractions.append(fraction)
    return fractions


def _parse_distinct_probabilities(values: list[float], exact_values: Mapping[str, str]) -> list[Fraction]:
    """Look up each value in ``exact_values``, and parse those that are absent."""
    exact_texts = [exact_values.get(repr(value)) for value in values]
    unlisted_values = [value for value, text in zip(values, exact_texts, strict=True) if text is None]
    parsed_fractions = iter(_parse_distinct_values(unlisted_values))
    fractions = []
    for text in exact_texts:
        if text is None:
            fractions.append(next(parsed_fractions))
        else:
            fractions.append(Fraction(text))
    return fractions


def _correct_encoded_row(encoded_row: tuple[int, ...], fractions: list[Fraction]) -> list[int]:
    """Correct a row of indices into ``fractions``, and append its new values to ``fractions``."""
    corrected_row = _correct_row([fractions[index] for index in encoded_row])
    corrected_indices = []
    for index, fraction in zip(encoded_row, corrected_row, strict=True):
        if fraction is fractions[index]:
            corrected_indices.append(index)
        else:
            corrected_indices.append(len(fractions))
            fractions.append(fraction)
    return corrected_indices


def _correct_row(row: list[Fraction]) -> list[Fraction]:
    """Make ``row`` sum to 1. No value moves by much more than the row's own residual."""
    total = sum(row, Fraction(0))
    residual = abs(float(1 - total))
    if residual <= _ROUNDING_ERROR:
        simple_row = _find_simple_row(row, _MAX_COMPLEMENT_DENOMINATOR, _ROUNDING_ERROR)
        return simple_row or _add_residual_to_largest(row, total)

    max_denominator = max(_MIN_DENOMINATOR_LIMIT, int(math.sqrt(_RESIDUAL_PER_SPACING / residual)))
    simple_row = _find_simple_row(row, max_denominator, _MAX_SHIFT_PER_RESIDUAL * residual)
    if simple_row:
        return simple_row
    rescaled_row = [parse_number(float(fraction / total)) for fraction in row]
    return _add_residual_to_largest(rescaled_row, sum(rescaled_row, Fraction(0)))


def _add_residual_to_largest(row: list[Fraction], total: Fraction) -> list[Fraction]:
    """Add 1 - ``total`` to the largest value, which has the largest rounding error. Equal values stay equal."""
    maximum = max(row)
    corrected_maximum = maximum + (1 - total) / row.count(maximum)
    return [corrected_maximum if fraction == maximum else fraction for fraction in row]


def _find_simple_row(row: list[Fraction], max_denominator: int, max_shift: float) -> list[Fraction] | None:
    """Return positive ratios within ``max_shift`` of the row's values, or None unless they exist and sum to 1."""
    ratios = []
    for fraction in row:
        ratio = fraction.limit_denominator(max_denominator)
        if ratio == 0 or abs(ratio - fraction) > max_shift:
            return None
        ratios.append(ratio)
    return ratios if sum(ratios) == 1 else None
