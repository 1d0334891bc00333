"""Detects a table that was derived from a minimised landscape, such as a query result, and has lost its direction."""

from contextlib import suppress

import numpy as np

from polyland.array_types import Float64Array
from polyland.errors import PolylandError, SettingError, format_option
from polyland.execution.resources import Resources
from polyland.problems.problem import Problem
from polyland.readers.loader import LoadedSource
from polyland.spaces.indexing import convert_indices_to_digits
from polyland.spaces.letters import LetterParser
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.database import open_connection
lazy from polyland.analysis.lookup.fitness_lookup import FitnessLookup

_SAMPLE_SIZE = 200
_RELATIVE_TOLERANCE = 1e-9


def check_direction(catalog: Catalog, resources: Resources, source: LoadedSource) -> None:
    """Reject a file with no direction whose rows agree with a minimised landscape from another source.

    Raises:
        SettingError: A sample of the rows agrees with such a landscape. Its ``setting`` is ``minimise``.
    """
    table = source.problem
    is_indexed_table_file = table.is_data and table.present_policies is None and source.name is not None
    if not is_indexed_table_file or table.direction_origin != "default":
        return
    policies, fitness = _sample_rows(table)
    for snapshot in catalog.iterate_minimised():
        problem = snapshot.manifest.problem
        is_same_source = snapshot.manifest.provenance["source"] == source.label
        if is_same_source or problem.length != table.space.length or problem.is_ranked:
            continue
        is_match = False
        with suppress(PolylandError):  # The landscape has another alphabet, or it is corrupt.
            is_match = _has_same_fitness(snapshot, resources, policies, fitness)
        if is_match:
            raise SettingError(
                f"These rows agree with '{snapshot.name}', in which lower is better, but the file does not say so. "
                f"Give {format_option('minimise', True)} or {format_option('minimise', False)}.",
                "minimise",
            )


def _sample_rows(table: Problem) -> tuple[list[str], Float64Array]:
    """Return the letters and the fitness of up to ``_SAMPLE_SIZE`` evenly spaced rows."""
    rows = np.unique(np.linspace(0, table.description.size - 1, _SAMPLE_SIZE).astype(np.int64))
    policy_indices = rows if table.present_indices is None else table.present_indices[rows]
    digits = convert_indices_to_digits(table.space, policy_indices)
    policies = [table.space.format_digits(policy) for policy in digits.tolist()]
    return policies, table.evaluate_batch(digits).fitness


def _has_same_fitness(
    snapshot: LandscapeSnapshot, resources: Resources, policies: list[str], expected_fitness: Float64Array
) -> bool:
    """Return whether ``policies`` have ``expected_fitness`` on the landscape. Stored records must match exactly."""
    digits = LetterParser(snapshot.manifest.problem.space).parse(policies)
    environment = snapshot.load_environment()
    lookup = FitnessLookup(snapshot, environment)
    if environment is not None:
        return np.allclose(lookup.get_batch_fitness(digits), expected_fitness, rtol=_RELATIVE_TOLERANCE, atol=0)
    with open_connection(snapshot.directory.parent, resources) as connection:
        policy_indices = lookup.query_policy_indices(connection, digits)
        return np.array_equal(lookup.query_record_fitness(connection, policy_indices), expected_fitness)
