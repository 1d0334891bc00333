"""Counts of policies as arrays, in SQL and as stored. From 2^53 on they are Python integers, serialised as text."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from polyland.array_types import FLOAT64_INTEGER_LIMIT, CountArray, Float64Array, Int64Array, IntegerArray
from polyland.arrow_arrays import Columns, create_string_array
from polyland.spaces import counts
from polyland.spaces.space import Space
from polyland.store import parquet

_MAX_DECIMAL_SIZE_BITS = 2048
"""A pattern's size of this many bits or more is stored as a product of powers."""


def get_index_dtype(bound: int) -> type[np.signedinteger[Any]]:
    """Return int32 if it can hold ``bound``, and otherwise int64."""
    return np.int32 if bound < 2**31 else np.int64


def get_count_dtype(total: int) -> type[np.signedinteger[Any]] | type[object]:
    """Return the dtype for counts whose sum is at most ``total``. It is ``object`` where a float64 may lose digits."""
    return get_index_dtype(total) if total < FLOAT64_INTEGER_LIMIT else object


def convert_sizes_to_sql(size: CountArray) -> Columns:
    """Return ``size`` as the integer column ``size`` or as the text column ``size_exact``. The other is all NULL."""
    if size.dtype == object:
        return {
            "size": pa.nulls(size.size, pa.int64()),
            "size_exact": create_string_array(map(counts.serialise_count, size)),
        }
    return {"size": size, "size_exact": pa.nulls(size.size, pa.string())}


def convert_sizes_from_sql(columns: Mapping[str, Any], dtype: np.dtype[Any]) -> CountArray:
    """Return the counts of ``dtype`` from the columns that ``convert_sizes_to_sql`` makes."""
    if dtype == np.dtype(object):
        return np.array([counts.parse_count(text) for text in columns["size_exact"]], dtype)
    return np.array(columns["size"], dtype)


def create_exact_count_columns(name: str, exact_counts: Iterable[int]) -> dict[str, Any]:
    """Return the column ``name``, with the nearest float64, and the column ``<name>_exact``, with every digit."""
    texts = [counts.serialise_count(count) for count in exact_counts]
    # A text too large for a float64 converts to infinity, whereas an integer would raise OverflowError.
    nearest_floats = np.array([float(text) for text in texts])
    return {name: nearest_floats, f"{name}_exact": create_string_array(texts)}


def create_size_columns(size: CountArray, total: int) -> Columns:
    """Return the columns ``size``, ``share`` and, where a float64 may lose digits, ``size_exact``.

    The share is ``size / total``, correctly rounded.
    """
    if size.dtype != object:
        return {"size": parquet.view_as_unsigned(size), "share": size / total}
    return create_exact_count_columns("size", size) | {"share": (size / total).astype(float)}


def _evaluate_polynomial(radix: int, exponents: list[int], coefficients: list[int]) -> int:
    """Return the sum of ``coefficients[i] * radix ** (exponents[i] - exponents[0])``, by binary splitting.

    ``exponents`` must be ascending.
    """
    if len(exponents) == 1:
        return coefficients[0]
    middle = len(exponents) // 2
    low_sum = _evaluate_polynomial(radix, exponents[:middle], coefficients[:middle])
    high_sum = _evaluate_polynomial(radix, exponents[middle:], coefficients[middle:])
    factor: int = radix ** (exponents[middle] - exponents[0])
    return low_sum + factor * high_sum


class SizeClassColumns(NamedTuple):
    """The stored forms of pattern sizes, by size class."""

    size: Float64Array
    size_exact: list[str]
    share: Float64Array


class PatternSizes(NamedTuple):
    """The distinct numbers of policies in a pattern, called its *size classes*.

    They are held as exponents, because a long policy has too many classes to hold each as a big integer.
    """

    radices: list[int]
    """The distinct radices of the space."""
    wildcard_counts: Int64Array
    """(class_count, len(radices)) the number of wildcard entries of each radix."""

    @property
    def class_count(self) -> int:
        """The number of size classes."""
        return len(self.wildcard_counts)

    def count_policies(self, size_classes: IntegerArray, pattern_counts: IntegerArray, dtype: DTypeLike) -> CountArray:
        """Return, for each i, the number of policies in ``pattern_counts[i]`` patterns of class ``size_classes[i]``."""
        distinct_classes, inverse = np.unique(size_classes, return_inverse=True)
        class_sizes = np.array(self._compute_exact_sizes(distinct_classes), dtype)
        return np.asarray(class_sizes[inverse] * pattern_counts.astype(dtype))

    def sum_groups(
        self, groups: Int64Array, size_classes: Int64Array, pattern_counts: Int64Array
    ) -> tuple[Int64Array, CountArray]:
        """Return the distinct ``groups``, and the sum of ``count_policies`` over each. There must be one radix.

        It computes no size of a single class, each of which may have as many digits as a policy has entries.
        """
        (radix,) = self.radices
        exponents = self.wildcard_counts[size_classes, 0]
        order = np.lexsort((exponents, groups))
        distinct_groups, group_starts = np.unique(groups[order], return_index=True)
        totals = []
        for rows in np.split(order, group_starts[1:]):
            group_exponents = exponents[rows].tolist()
            quotient = _evaluate_polynomial(radix, group_exponents, pattern_counts[rows].tolist())
            totals.append(quotient * radix ** group_exponents[0])
        return distinct_groups, np.array(totals, object)

    def create_columns(self, space: Space) -> SizeClassColumns:
        """Return each class's size as a float and as text, and its share of ``space``."""
        entry_counts = np.array([space.radices.count(radix) for radix in self.radices])
        fixed_counts = entry_counts - self.wildcard_counts
        size_bits = self.wildcard_counts @ np.log2(self.radices)
        inverse_share_bits = fixed_counts @ np.log2(self.radices)
        floats = []
        texts = []
        shares = []
        for size_class in range(self.class_count):
            exponents = self.wildcard_counts[size_class].tolist()
            if size_bits[size_class] < _MAX_DECIMAL_SIZE_BITS:
                text = counts.serialise_count(self._multiply_powers(exponents))
                floats.append(float(text))
            else:
                powers = zip(self.radices, exponents, strict=True)
                text = "*".join(f"{radix}^{exponent}" for radix, exponent in powers)
                floats.append(math.inf)
            texts.append(text)
            if inverse_share_bits[size_class] < _MAX_DECIMAL_SIZE_BITS:
                shares.append(1 / self._multiply_powers(fixed_counts[size_class].tolist()))
            else:
                shares.append(0.0)
        return SizeClassColumns(size=np.array(floats), size_exact=texts, share=np.array(shares))

    def _multiply_powers(self, exponents: list[int]) -> int:
        """Return the product of each radix raised to its exponent."""
        return math.prod(radix**exponent for radix, exponent in zip(self.radices, exponents, strict=True))

    def _compute_exact_sizes(self, size_classes: IntegerArray) -> list[int]:
        """Return the size of each class. Where the previous size divides it, only the quotient is computed."""
        exact_sizes = []
        size = 1
        previous_exponents = [0] * len(self.radices)
        for exponents in self.wildcard_counts[size_classes].tolist():
            increments = [current - previous for current, previous in zip(exponents, previous_exponents, strict=True)]
            if min(increments) >= 0:
                size *= self._multiply_powers(increments)
            else:
                size = self._multiply_powers(exponents)
            exact_sizes.append(size)
            previous_exponents = exponents
        return exact_sizes
