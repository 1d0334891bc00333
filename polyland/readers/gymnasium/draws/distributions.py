"""numpy's finite distributions, with the signatures of ``Generator``, as decisions of a ``Brancher``.

A function raises ``ValueError`` for the arguments that numpy rejects, as the user's code would see.
"""

import math
import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from types import FrameType
from typing import Any

import numpy as np

from polyland.readers.gymnasium.draws.branching import Brancher, Options
from polyland.readers.gymnasium.draws.uniform import UniformDraw, UniformVariable

_MAX_PROBABILITY_RESIDUAL = 1e-3
"""numpy's tolerance for the sum of ``p`` depends on its dtype, and is never above this."""
_ROUNDING_RESIDUAL = 1e-14
_MAX_FACTORIAL_ARGUMENT = 100
_SCALAR_TYPES = (int, float, np.generic)


def draw_index(brancher: Brancher, count: int) -> int:
    """Return a uniform integer below ``count``."""
    if count <= 0:
        raise ValueError("The range of a random draw is empty.")
    brancher.check_branch_count(count)
    index: int = brancher.decide(_list_uniform_options, count)
    return index


@lru_cache(maxsize=256)
def _list_uniform_options(count: int) -> Options:
    """Return the integers below ``count``, with their common probability."""
    return range(count), Fraction(1, count)


def _list_weighted_options(brancher: Brancher, weights: Any, excluded_indices: list[int]) -> Options:
    """Return the indices of the positive ``weights``, except ``excluded_indices``, with their probabilities."""
    weight_array = np.asarray(weights, float)
    residual = abs(weight_array.sum() - 1)
    if not (residual <= _MAX_PROBABILITY_RESIDUAL and weight_array.min() >= 0):
        raise ValueError("Probabilities must be non-negative and sum to 1.")
    indices = [index for index in np.flatnonzero(weight_array).tolist() if index not in excluded_indices]
    if not indices:
        raise ValueError("Fewer non-zero entries in p than size.")
    parse_probability = brancher.probability_parser.parse_probability
    probabilities = [parse_probability(weight) for weight in weight_array[indices].tolist()]
    if excluded_indices or residual > _ROUNDING_RESIDUAL:
        total = sum(probabilities)
        probabilities = [probability / total for probability in probabilities]
    return indices, probabilities


def _list_binomial_options(brancher: Brancher, trial_count: int, success_probability: float) -> Options:
    """Return the possible numbers of successes, with their probabilities."""
    if trial_count < 0 or not 0 <= success_probability <= 1:
        raise ValueError("A binomial distribution needs n >= 0 and 0 <= p <= 1.")
    if success_probability in (0, 1):
        return [int(trial_count * success_probability)], Fraction(1)
    success = brancher.probability_parser.parse_probability(float(success_probability))
    counts = range(trial_count + 1)
    failure = 1 - success
    return counts, [
        math.comb(trial_count, count) * success**count * failure ** (trial_count - count) for count in counts
    ]


def _broadcast_draws(draw: Callable[..., Any], parameters: tuple[Any, ...], size: Any, dtype: Any) -> Any:
    """Return ``draw(*parameters)`` or, for array parameters or a ``size``, an array of independent draws."""
    if size is None and all(isinstance(parameter, _SCALAR_TYPES) for parameter in parameters):
        return draw(*parameters)
    shape = np.broadcast(*parameters).shape if size is None else size
    values = np.empty(shape, dtype)
    columns = [np.broadcast_to(parameter, values.shape).ravel().tolist() for parameter in parameters]
    for index, element_parameters in enumerate(zip(*columns, strict=True)):
        values.flat[index] = draw(*element_parameters)
    return values[()] if size is None else values


def draw_integers(
    brancher: Brancher, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Any:
    """Return uniform integers from ``low`` up to ``high``."""

    def draw_integer(minimum: Any, bound: Any) -> Any:
        """Return one integer, of the type ``dtype``."""
        value = int(minimum) + draw_index(brancher, int(bound) - int(minimum) + endpoint)
        return value if dtype is int else np.dtype(dtype).type(value)

    bounds = (0, low) if high is None else (low, high)
    return _broadcast_draws(draw_integer, bounds, size, dtype)


def draw_legacy_integers(brancher: Brancher, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    """Return the result of ``RandomState.randint``, whose scalars are Python's by default."""
    return draw_integers(brancher, low, high, size, dtype)


def _get_caller() -> FrameType:
    """Return the frame that has called the generator."""
    caller = sys._getframe(3)
    while caller.f_back is not None and caller.f_globals.get("__package__") == __package__:
        caller = caller.f_back
    return caller


def draw_uniform(brancher: Brancher, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Return a ``UniformDraw``, or an array of such objects."""
    caller = _get_caller()

    def draw_real(minimum: float, maximum: float) -> Any:
        """Return one draw."""
        if minimum == maximum:
            return float(minimum)
        variable = UniformVariable(brancher, caller.f_code, caller.f_lasti)
        return UniformDraw(variable, float(minimum), float(maximum - minimum))

    return _broadcast_draws(draw_real, (low, high), size, object)


def draw_unit_uniform(brancher: Brancher, size: Any = None, dtype: Any = None) -> Any:
    """Return draws from [0, 1). ``dtype`` has no effect, since the draws stay symbolic."""
    if size is None:
        caller = _get_caller()
        return UniformDraw(UniformVariable(brancher, caller.f_code, caller.f_lasti))
    return draw_uniform(brancher, size=size)


def draw_unit_uniform_array(brancher: Brancher, *shape: int) -> Any:
    """Return the result of ``RandomState.rand``, whose arguments are the shape."""
    return draw_uniform(brancher, size=shape or None)


def draw_binomial(brancher: Brancher, n: Any, p: Any, size: Any = None) -> Any:
    """Return the numbers of successes in ``n`` trials of probability ``p``."""

    def draw_count(trial_count: Any, success_probability: float) -> Any:
        """Return one number of successes."""
        return brancher.decide(_list_binomial_options, brancher, int(trial_count), success_probability)

    return _broadcast_draws(draw_count, (n, p), size, np.int64)


def draw_multinomial(brancher: Brancher, n: int, pvals: Any, size: Any = None) -> Any:
    """Return how often each index of ``pvals`` occurs in ``n`` trials. The last has the remaining probability."""
    weights = np.array(pvals, float)
    remainder = 1 - weights[:-1].sum()
    if remainder - weights[-1] > _ROUNDING_RESIDUAL:
        weights[-1] = remainder
    shape = () if size is None else np.empty(size).shape
    counts = np.zeros((*shape, weights.size), np.int64)
    for row in counts.reshape(-1, weights.size):
        for _ in range(n):
            row[brancher.decide(_list_weighted_options, brancher, weights, [])] += 1
    return counts


def draw_choice(
    brancher: Brancher,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Any:
    """Return elements of ``a``, or integers below ``a``. Without replacement their order is always random."""
    population = np.asarray(a)
    count = operator.index(population.item()) if population.ndim == 0 else population.shape[axis]
    if p is not None and len(p) != count:
        raise ValueError("a and p must have the same size.")
    draw_count = 1 if size is None else int(np.prod(size))
    indices = _draw_indices(brancher, count, draw_count, replace, p)
    selection = indices[0] if size is None else np.array(indices, np.int64).reshape(size)
    if population.ndim == 0:
        return selection
    return population.take(selection, axis)


def _draw_indices(brancher: Brancher, count: int, draw_count: int, is_replaced: bool, weights: Any) -> list[int]:
    """Return ``draw_count`` integers below ``count``, which are uniform if ``weights`` is None."""
    indices: list[int] = []
    for _ in range(draw_count):
        excluded_indices = [] if is_replaced else sorted(indices)
        if weights is not None:
            indices.append(brancher.decide(_list_weighted_options, brancher, weights, excluded_indices))
            continue
        index = draw_index(brancher, count - len(excluded_indices))
        for excluded_index in excluded_indices:
            index += excluded_index <= index
        indices.append(index)
    return indices


def _draw_order(brancher: Brancher, count: int) -> list[int]:
    """Return a uniform permutation of the integers below ``count``."""
    brancher.check_branch_count(math.factorial(min(count, _MAX_FACTORIAL_ARGUMENT)))
    return _draw_indices(brancher, count, count, is_replaced=False, weights=None)


def draw_permutation(brancher: Brancher, x: Any, axis: int = 0) -> Any:
    """Return a permuted copy of ``x``, or a permutation of the integers below ``x``."""
    values = np.arange(x) if isinstance(x, int | np.integer) else np.asarray(x)
    return values.take(_draw_order(brancher, values.shape[axis]), axis)


def shuffle_sequence(brancher: Brancher, x: Any, axis: int = 0) -> None:
    """Permute ``x`` in place."""
    if isinstance(x, np.ndarray):
        x[...] = draw_permutation(brancher, x, axis)
        return
    elements = [x[index] for index in _draw_order(brancher, len(x))]
    for index, element in enumerate(elements):
        x[index] = element
