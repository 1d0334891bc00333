"""Writes the table ``distribution``: the number of policies of each fitness level and outcome."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, CountArray, Float64Array, IntegerArray
from polyland.arrow_arrays import Columns, create_dictionary_array, create_nullable_array, create_table
from polyland.execution.pool import split_range
from polyland.problems.description import ProblemDescription
from polyland.routes import sizes
from polyland.routes.numbered_networks import NumberedNetworks
from polyland.routes.route import RouteContext
from polyland.store import parquet
from polyland.store.database import acquire_connection, load_sql

_OUTCOMES = ("optimal", "sub-optimal", "non-completing", "below-floor")
_NON_COMPLETING = np.int32(_OUTCOMES.index("non-completing"))
_BELOW_FLOOR = np.int32(_OUTCOMES.index("below-floor"))


class _OutcomeCounts(NamedTuple):
    """Counts of policies by level and outcome, in the order of the levels. A pair of them may have several rows."""

    level: IntegerArray
    fitness: Float64Array
    is_non_completing: BoolArray
    size: CountArray

    def select_rows(self, start: int, end: int) -> _OutcomeCounts:
        """Return a view of the rows in ``range(start, end)``."""
        return _OutcomeCounts(
            level=self.level[start:end],
            fitness=self.fitness[start:end],
            is_non_completing=self.is_non_completing[start:end],
            size=self.size[start:end],
        )


def write_distribution(
    problem: ProblemDescription, context: RouteContext, networks: NumberedNetworks, path: Path
) -> int:
    """Write the distribution of ``networks`` to ``path``, and return its number of rows.

    The policies that are in no network, because they are below the floor, are counted in a last row.
    """
    groups = _iterate_level_groups(problem, context, networks)
    nullable_columns = []
    below_floor_count = problem.size - int(networks.size.sum())
    if below_floor_count:
        groups = chain(groups, [_create_below_floor_row(problem, networks, below_floor_count)])
        nullable_columns = ["fitness", "level"]
    return parquet.write_row_groups(
        path, groups, byte_split_columns=["fitness", "level"], nullable_columns=nullable_columns
    )


def _iterate_level_groups(
    problem: ProblemDescription, context: RouteContext, networks: NumberedNetworks
) -> Iterator[Columns]:
    """Yield the rows at or above the floor, one row group at a time."""
    for counts in _iterate_level_counts(context, networks):
        for rows in split_range(counts.level.size, parquet.get_small_group_size()):
            group = counts.select_rows(rows.start, rows.stop)
            # Non-completing takes precedence. Otherwise level 1 has the code 0, and the others the code 1.
            outcome_codes = np.maximum(group.is_non_completing * _NON_COMPLETING, group.level > 1)
            yield {
                "fitness": group.fitness,
                "outcome": create_dictionary_array(outcome_codes, _OUTCOMES),
                **sizes.create_size_columns(group.size, problem.size),
                "level": group.level,
            }


def _create_below_floor_row(problem: ProblemDescription, networks: NumberedNetworks, policy_count: int) -> Columns:
    """Return the row for the policies below the floor. Its fitness and level are NULL."""
    is_valid = np.zeros(1, bool)
    return {
        "fitness": create_nullable_array(networks.fitness[:1], is_valid),
        "outcome": create_dictionary_array(np.array([_BELOW_FLOOR]), _OUTCOMES),
        **sizes.create_size_columns(np.array([policy_count], networks.size.dtype), problem.size),
        "level": create_nullable_array(networks.level[:1], is_valid),
    }


def _iterate_level_counts(context: RouteContext, networks: NumberedNetworks) -> Iterator[_OutcomeCounts]:
    """Yield one row per level and outcome, best first, in one or two batches.

    The best levels often have a single network each, and a rugged landscape has no others. Those need no aggregation.
    """
    counts = _split_by_outcome(networks)
    row_count = counts.level.size
    has_same_level_as_next = counts.level[1:] == counts.level[:-1]
    if not has_same_level_as_next.any():
        yield counts
        return
    first_duplicate = int(has_same_level_as_next.argmax())
    yield counts.select_rows(0, first_duplicate)
    yield _aggregate_by_level(context, counts.select_rows(first_duplicate, row_count))


def _split_by_outcome(networks: NumberedNetworks) -> _OutcomeCounts:
    """Return one row for each network's completing members and one for its other members, without empty rows."""
    if networks.completing_count is None:
        return _OutcomeCounts(
            level=networks.level,
            fitness=networks.fitness,
            is_non_completing=np.zeros(networks.network_count, bool),
            size=networks.size,
        )
    size_by_outcome = np.stack([networks.completing_count, networks.size - networks.completing_count], axis=1)
    network_rows, outcome_columns = np.nonzero(size_by_outcome)
    return _OutcomeCounts(
        level=networks.level[network_rows],
        fitness=networks.fitness[network_rows],
        is_non_completing=outcome_columns == 1,
        size=size_by_outcome[network_rows, outcome_columns],
    )


def _aggregate_by_level(context: RouteContext, counts: _OutcomeCounts) -> _OutcomeCounts:
    """Sum the rows of ``counts`` that share a level and an outcome, in SQL."""
    columns = {
        "level": counts.level,
        "fitness": counts.fitness,
        "is_non_completing": counts.is_non_completing,
        **sizes.convert_sizes_to_sql(counts.size),
    }
    with acquire_connection(context.stage.scratch_directory, context.resources, counts.level.size) as connection:
        connection.register("network_outcomes", create_table(columns))
        totals = connection.execute(load_sql("networks/distribution")).fetchnumpy()
    return _OutcomeCounts(
        level=np.asarray(totals["level"]),
        fitness=np.asarray(totals["fitness"]),
        is_non_completing=np.asarray(totals["is_non_completing"]),
        size=sizes.convert_sizes_from_sql(totals, counts.size.dtype),
    )
