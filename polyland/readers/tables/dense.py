"""Reads the tables that list every policy in index order: dense arrays and fitness functions."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from polyland.array_types import AnyArray
from polyland.environments.model import create_action_alphabet
from polyland.errors import SourceError
from polyland.execution.progress import Progress
from polyland.options import TABLE_OPTIONS, ProblemOptions, build_declared_space, build_inferred_space
from polyland.problems.function import FitnessFunction, FunctionProblem, call_fitness_function
from polyland.problems.problem import get_direction_origin
from polyland.problems.reproducibility import check_reproducible
from polyland.problems.table.problem import (
    REAL_DTYPE_KINDS,
    TableProblem,
    check_float_precision,
    check_table_size,
    find_first_invalid_fitness,
)
from polyland.spaces.indexing import convert_indices_to_digits, iterate_policy_batches
from polyland.spaces.space import Space


def read_dense_array(array: AnyArray, options: ProblemOptions) -> TableProblem:
    """Read an array of fitness values. Masked values and NaN are missing policies.

    Args:
        array: Numbers, with one axis for each entry, or flat in index order.
        options: A flat array requires ``alphabet`` and ``length``.

    Raises:
        SourceError: The array is not numeric, or its shape does not match the space.
    """
    options.reject_other_options("an array", *TABLE_OPTIONS)
    if array.dtype.kind not in REAL_DTYPE_KINDS:
        raise SourceError(f"A dense array must hold numbers, not {array.dtype}.")
    space = _build_space(array, options)
    check_table_size(space, array.size)

    fitness = np.asarray(array, np.float64).ravel()
    is_present = ~(np.ma.getmaskarray(array).ravel() | np.isnan(fitness))
    present_count = int(is_present.sum())
    check_table_size(space, present_count)
    present_indices = None
    if present_count < array.size:
        present_indices = np.flatnonzero(is_present)
        fitness = fitness[present_indices]
    check_float_precision(fitness, lambda: np.unique(np.asarray(array).ravel()[is_present]).size)

    table = TableProblem(
        space=space,
        fitness=fitness,
        present_indices=present_indices,
        minimise=bool(options.minimise),
        direction_origin=get_direction_origin(options.minimise),
        unmeasured_count=array.size - present_count,
    )
    return table.merge_tied_values(options.tolerance)


def read_array_file(path: Path, options: ProblemOptions) -> TableProblem:
    """Read the array of a .npy file, as ``read_dense_array`` does.

    Raises:
        SourceError: The file is not in that format, or holds Python objects.
    """
    try:
        # The mapping checks the size of the file against its header, before anything is allocated.
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise SourceError(f"This is not a readable .npy file of numbers: {error}") from None
    return read_dense_array(array, options)


def tabulate_function(function: FitnessFunction, options: ProblemOptions, progress: Progress) -> TableProblem:
    """Evaluate a function on every policy, in batches, and return the table of its values.

    Args:
        function: Takes (policy_count, entry_count) int64 action numbers, and returns one fitness for each policy.
        options: ``alphabet`` and ``length`` are required.
        progress: Reports the evaluation.

    Raises:
        SourceError: A fitness is not finite, or is not reproduced by a second evaluation.
        LimitError: The space is too large for a table.
    """
    options.reject_other_options("a function", *TABLE_OPTIONS)
    space = build_declared_space(options, "A fitness function")
    check_table_size(space, space.size)
    batch_values = []
    with progress("Calling the fitness function", space.size, "policies") as advance:
        for policies in iterate_policy_batches(space, 0, space.size):
            batch_values.append(call_fitness_function(function, policies.astype(np.int64)))
            advance(len(policies))
    # The values keep their dtype, so that read_dense_array can detect integers that float64 would merge.
    values = np.concatenate(batch_values)
    invalid_index = find_first_invalid_fitness(values)
    if invalid_index is not None:
        policy = space.format_index(invalid_index)
        raise SourceError(f"The fitness of policy {policy} is {values[invalid_index]}, not a finite number.")
    problem = FunctionProblem(function, options)
    fitness = values.astype(np.float64)
    check_reproducible(problem, fitness, lambda indices: convert_indices_to_digits(space, indices), progress)
    return read_dense_array(values, options)


def _build_space(array: AnyArray, options: ProblemOptions) -> Space:
    """Return the space that the options declare or the array's axes imply, and check that the array matches it."""
    if array.ndim <= 1:
        space = build_declared_space(options, "A flat array")
    elif options.alphabet is not None:
        space = build_declared_space(options, "A flat array", array.ndim)
    elif _is_index_fitness_pairs(array):
        raise SourceError("This looks like rows of (index, fitness). Give the fitness alone, with alphabet and length.")
    else:
        alphabets = [create_action_alphabet(radix, None) for radix in array.shape]
        space = build_inferred_space(alphabets, options, is_ordered=True)
    shape_matches = array.shape in (space.radices, (space.size,))
    length_matches = options.length in (None, space.length)
    if not (shape_matches and length_matches):
        raise SourceError(f"An array of shape {array.shape} does not fit a space of {space.size_expression} policies.")
    return space


def _is_index_fitness_pairs(array: AnyArray) -> bool:
    """Return whether ``array`` has two columns and at least three rows, and its first column is 0, 1, 2, ..."""
    row_count = len(array)
    if array.shape[1:] != (2,) or row_count <= 2:
        return False
    return bool((array[:, 0] == np.arange(row_count)).all())
