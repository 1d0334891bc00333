"""Ties among floats whose exact values are unknown, and thresholds that denote a fitness level.

Example: 0.1 + 0.2 and 0.3 differ by one unit in the last place (ULP). By default they are one level, of fitness 0.3.
"""

import math
from typing import NamedTuple

import numpy as np

from polyland.array_types import Float64Array, FloatArray, Int64Array
from polyland.defaults import MAX_ULPS
lazy from polyland.kernels.tolerance_clustering import mark_cluster_boundaries

MAX_TIE_WIDTH = 0.25
"""By default two integers are never tied, however large they are."""
_MAX_TERM_RATIO = 1024
"""The terms of a sum are assumed to be at most this many times smaller than the median value."""
_EXACT_FRACTION_UNIT = 2.0**-16
"""A multiple of this unit, such as 0.125, is assumed to be exact."""
_SCAN_CHUNK_SIZE = 1 << 15
"""The number of values whose gaps are checked at once. They fit in the processor's cache."""
_PRINTED_DIGITS = 12
"""The significant digits with which a fitness is printed."""
_MAX_RELATIVE_ERROR = 1e-9
"""The maximum relative distance by which a threshold is moved."""


class TiedValues(NamedTuple):
    """The result of ``merge_tied_values``."""

    fitness: Float64Array
    """By input value: the fitness of its level."""
    merged_count: int
    """The number of distinct input values minus the number of levels."""


def get_tie_width(scale: Float64Array | float, tolerance: float | None) -> Float64Array:
    """Return the maximum difference between two values of magnitude ``scale`` that are in one level.

    Args:
        scale: one magnitude, or an array of them. The result has the same shape.
        tolerance: the relative width of a level, or None for ``MAX_ULPS``.
    """
    if tolerance is None:
        return np.asarray(np.minimum(MAX_ULPS * np.spacing(scale), MAX_TIE_WIDTH))
    return np.asarray(tolerance * scale)


def merge_tied_values(values: Float64Array, scale: Float64Array | None, tolerance: float | None) -> TiedValues:
    """Group float64 values into levels. The result depends only on the set of values and scales.

    Args:
        values: (value_count,) finite fitness values.
        scale: (value_count,) the sum of the magnitudes of each value's terms. None if only the values are known.
        tolerance: the relative width of a level. None ties values within ``MAX_ULPS``, and 0 only equal values.
    """
    if tolerance == 0 or (tolerance is None and not _has_near_ties(values, scale)):
        return TiedValues(fitness=values, merged_count=0)

    # Zero is always included, so that terms which cancel give exactly 0.
    unique_values = np.unique(np.append(values, 0.0))
    magnitudes = _infer_term_magnitudes(unique_values) if tolerance is None else np.abs(unique_values)
    if scale is not None:
        np.maximum.at(magnitudes, np.searchsorted(unique_values, values), scale)

    clusters = _cluster_values(unique_values, magnitudes, tolerance)
    # A cluster's fitness is its value nearest to zero. Adding zero converts -0.0 to 0.0.
    cluster_fitness = np.clip(0.0, unique_values[clusters.first_index], unique_values[clusters.last_index]) + 0.0
    if tolerance is None:
        _assign_short_decimal_representatives(cluster_fitness, unique_values, clusters)

    merged_count = unique_values.size - cluster_fitness.size
    zero_cluster = clusters.label[np.searchsorted(unique_values, 0.0)]
    if clusters.last_index[zero_cluster] > clusters.first_index[zero_cluster] and values.all():
        merged_count -= 1  # The zero that was merged is no input value.
    tied_fitness = _replace_values(values, unique_values, cluster_fitness[clusters.label])
    return TiedValues(fitness=tied_fitness, merged_count=merged_count)


def _replace_values(values: Float64Array, old_values: Float64Array, new_values: Float64Array) -> Float64Array:
    """Return ``values`` with each of the ascending ``old_values`` replaced. Only those that change are searched."""
    is_changed = old_values != new_values
    changed_values = np.append(old_values[is_changed], np.inf)
    indices = np.searchsorted(changed_values, values)
    rows = np.flatnonzero(changed_values[indices] == values)
    replaced_values = values + 0.0  # Adding zero makes a copy, and converts -0.0 to 0.0.
    replaced_values[rows] = new_values[is_changed][indices[rows]]
    return replaced_values


class _Clusters(NamedTuple):
    """A partition of sorted unique values into intervals."""

    label: Int64Array  # (unique_count,) the cluster of each value
    first_index: Int64Array  # (cluster_count,) the index of the lowest value
    last_index: Int64Array  # (cluster_count,) the index of the highest value


def _cluster_values(unique_values: Float64Array, magnitudes: Float64Array, tolerance: float | None) -> _Clusters:
    """Split the sorted ``unique_values`` at their widest relative gaps, until each cluster is within its tie width."""
    relative_gaps = np.diff(unique_values) / np.maximum(magnitudes[:-1], magnitudes[1:])
    is_boundary = np.zeros(unique_values.size - 1, bool)
    mark_cluster_boundaries(
        values=unique_values,
        tolerances=get_tie_width(magnitudes, tolerance),
        gap_widths=relative_gaps,
        stack=np.empty(unique_values.size, np.int64),
        is_boundary=is_boundary,
    )
    first_index = np.append(0, np.flatnonzero(is_boundary) + 1)
    last_index = np.append(first_index[1:], unique_values.size) - 1
    return _Clusters(label=np.append(0, np.cumsum(is_boundary)), first_index=first_index, last_index=last_index)


def _infer_term_magnitudes(unique_values: Float64Array) -> Float64Array:
    """Estimate the magnitude of the terms that each value was summed from.

    A sum that cancels, such as 0.1 + 0.2 - 0.3, has no bits below the ULP of its terms, so it gets the median
    magnitude. A value that is small without cancellation, such as 1e-30, has such bits, and keeps its own magnitude.
    """
    magnitudes = abs(unique_values)
    median_magnitude = np.quantile(magnitudes[magnitudes > 0], 0.5, method="higher")
    smallest_term_ulp = max(np.spacing(median_magnitude) / _MAX_TERM_RATIO, np.finfo(float).smallest_subnormal)
    candidates = np.flatnonzero(magnitudes < median_magnitude)
    # The unit is a power of two, so this is exact, and it is many times faster than fmod.
    nearest_multiples = np.rint(magnitudes[candidates] / smallest_term_ulp) * smallest_term_ulp
    candidates = candidates[nearest_multiples == magnitudes[candidates]]
    is_exact = np.fmod(magnitudes[candidates], _EXACT_FRACTION_UNIT) == 0
    magnitudes[candidates[~is_exact]] = median_magnitude
    return np.asarray(magnitudes)


def _has_near_ties(values: Float64Array, scale: Float64Array | None) -> bool:
    """Test a fast necessary condition for the default rule to change any of ``values``."""
    max_scale = 0 if scale is None else scale.max()
    max_magnitude = max(values.max(), -values.min(), max_scale)
    max_width = get_tie_width(max_magnitude, None)
    if scale is not None:
        is_near_zero = (values != 0) & (abs(values) <= max_width)
        if is_near_zero.any():
            return True
    sorted_values = np.sort(values)
    for start in range(0, sorted_values.size, _SCAN_CHUNK_SIZE):
        gaps = np.diff(sorted_values[start : start + _SCAN_CHUNK_SIZE + 1])
        is_near_tie = (gaps > 0) & (gaps <= max_width)
        if is_near_tie.any():
            return True
    return False


def _assign_short_decimal_representatives(
    cluster_fitness: Float64Array, unique_values: Float64Array, clusters: _Clusters
) -> None:
    """Set each non-zero ``cluster_fitness`` to a member that prints exactly, if any: 0.3, not 0.29999999999999993."""
    has_several_values = clusters.last_index > clusters.first_index
    merged_indices = np.flatnonzero(has_several_values[clusters.label])
    labels = clusters.label[merged_indices].tolist()
    values = unique_values[merged_indices].tolist()
    for label, value in zip(labels, values, strict=True):
        if cluster_fitness[label] != 0 and _round_as_printed(value) == value:
            cluster_fitness[label] = value


def _round_as_printed(value: float) -> float:
    """Return the float that the printed form of ``value`` parses to."""
    if value.is_integer():
        return value
    return float(f"{value:.{_PRINTED_DIGITS}g}")


def get_threshold_margin(threshold: float, relative_error: float) -> float:
    """Return the maximum distance by which ``resolve_threshold`` moves ``threshold``, given ``relative_error``."""
    printing_error = 5 * 10.0**-_PRINTED_DIGITS
    relative_margin = max(printing_error, min(relative_error, _MAX_RELATIVE_ERROR))
    return min(relative_margin * abs(threshold), MAX_TIE_WIDTH)


def resolve_threshold(threshold: float, level_fitness: FloatArray, sign: int, relative_error: float = 0.0) -> float:
    """Return ``threshold``, or the fitness of the level that it denotes if rounding made that level slightly worse.

    A level is denoted by its stored fitness, by that fitness as it is printed, or by a float within its rounding error.

    Args:
        threshold: the floor or target, as the user gave it.
        level_fitness: the fitness of the known levels, in any order and possibly repeated.
        sign: 1 if higher fitness is better, else -1.
        relative_error: a bound on the difference between two computations of one level's fitness.
    """
    if math.isinf(threshold):
        return threshold
    margin = get_threshold_margin(threshold, relative_error)
    is_nearby = abs(level_fitness - threshold) <= margin
    nearby_fitness: list[float] = np.unique(level_fitness[is_nearby]).tolist()
    if not nearby_fitness or threshold in nearby_fitness:
        return threshold
    denoted_fitness = [fitness for fitness in nearby_fitness if _round_as_printed(fitness) == threshold]
    nearest_fitness = min(nearby_fitness, key=lambda fitness: abs(fitness - threshold))
    tie_width = float(get_tie_width(abs(threshold), None))
    rounding_error = max(tie_width, relative_error * abs(threshold))
    if abs(nearest_fitness - threshold) <= rounding_error:
        denoted_fitness.append(nearest_fitness)
    return min([threshold, *denoted_fitness], key=lambda fitness: sign * fitness)
