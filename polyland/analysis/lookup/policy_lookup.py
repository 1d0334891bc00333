"""Builds the table that ``Landscape.evaluate`` returns."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from polyland.analysis.lookup.fitness_lookup import NO_NETWORK, FitnessLookup, PolicyRanking
from polyland.analysis.lookup.stochastic_lookup import rank_stochastic_policies
from polyland.analysis.lookup.trained_policies import TrainedPolicy, locate_trained_policies, rank_trained_policies
from polyland.analysis.stochastic.policy_format import StochasticParser, format_stochastic_policies
from polyland.array_types import BoolArray, Float64Array
from polyland.arrow_arrays import create_dictionary_array, create_nullable_array, create_string_array, create_table
from polyland.environments.parameters import RESOLUTION_KEY
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.policy_files import read_policy_file
from polyland.spaces import cells
from polyland.spaces.codec import PolicyCodec
from polyland.spaces.messages import parse_rows
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection
lazy from polyland.problems.stochastic.evaluator import StochasticEvaluator


def evaluate_policies(
    connection: Connection, snapshot: LandscapeSnapshot, policies: Any, reading: str | None, encoding: str | None
) -> pa.Table:
    """Return one row for each policy, in the order of the input. A value that is unknown is NULL.

    Args:
        connection: The connection that runs the joins.
        snapshot: The landscape.
        policies: Any input of ``PolicyCodec.parse``; stochastic policies, as an array or as text; MLPs; or a path.
        reading: The reading of numbers. None infers it.
        encoding: The encoding of a text file. None is UTF-8.

    Returns:
        The columns ``policy``, ``fitness``, ``regret``, ``better_share``, ``network``, ``is_lonn``,
        ``regret_reference``, ``likely_lonn`` and ``lonn_probability``.
    """
    trained_policies = locate_trained_policies(snapshot, policies, reading)
    if trained_policies is not None:
        return _evaluate_trained(connection, snapshot, trained_policies)
    environment = snapshot.load_environment()
    codec = PolicyCodec(snapshot.manifest.problem, environment, reading)
    if isinstance(policies, os.PathLike):
        policies = read_policy_file(Path(policies), codec, encoding)
    if environment is None:
        return _evaluate_deterministic(connection, snapshot, None, codec, codec.parse(policies))

    parser = StochasticParser(environment, reading)
    array = parser.find_batch(policies)
    if array is not None:
        return _evaluate_stochastic(connection, snapshot, environment, parser.parse(array))
    texts = _list_texts(policies, codec)
    matrices = [parser.decode_text(text) for text in texts]
    is_stochastic = np.array([matrix is not None for matrix in matrices], bool)
    if not is_stochastic.any():
        return _evaluate_deterministic(connection, snapshot, environment, codec, codec.parse(policies))

    # A view such as ``optimum`` holds both classes. Each row is parsed once, in order, so that an error names it.
    probabilities = []
    digits = []

    def parse_row(row: int) -> BoolArray:
        """Append the policy of ``row`` to the list of its class."""
        if is_stochastic[row]:
            probabilities.append(parser.parse([matrices[row]]))
        else:
            digits.append(codec.parse([texts[row]]))
        return is_stochastic[row : row + 1]

    parse_rows(range(len(texts)), parse_row)
    tables = [_evaluate_stochastic(connection, snapshot, environment, np.concatenate(probabilities))]
    if digits:
        tables.append(_evaluate_deterministic(connection, snapshot, environment, codec, np.concatenate(digits)))
    input_rows = np.argsort(~is_stochastic, kind="stable")
    return pa.concat_tables(tables, promote_options="permissive").take(np.argsort(input_rows))


def _list_texts(policies: Any, codec: PolicyCodec) -> list[Any]:
    """Return the items of ``policies`` that may be the text of a stochastic policy, one for each row, or none."""
    if isinstance(policies, str):
        return [policies]
    is_column_dict = type(policies) is dict and all(isinstance(column, list) for column in policies.values())
    if hasattr(policies, "columns") or is_column_dict:
        columns = policies if is_column_dict else cells.convert_to_columns(policies, codec.headers.is_known_name)
        column_index = codec.headers.find_policy_column([str(name) for name in columns or ()])
        return [] if columns is None or column_index is None else list(list(columns.values())[column_index])
    is_sequence = isinstance(policies, list | tuple) or getattr(policies, "ndim", 0) == 1
    if is_sequence and isinstance(next(iter(policies), None), str):
        return list(policies)
    return []


def _evaluate_deterministic(
    connection: Connection,
    snapshot: LandscapeSnapshot,
    environment: TabularProblem | None,
    codec: PolicyCodec,
    policies: Any,
) -> pa.Table:
    """Return the rows of ``policies``, which are a result of ``codec.parse``."""
    ranking = FitnessLookup(snapshot, environment).rank_policies(connection, policies)
    policy_class = "deterministic"
    if environment is None:
        policy_class = "lattice" if snapshot.manifest.problem.kind == "weights" else "table"
    elif environment.letter_weights is not None:
        policy_class = f"resolution {environment.parameters[RESOLUTION_KEY]}"
    labels = [f"{policy_class}, proven", f"{policy_class}, unknown"]
    is_unknown = np.isnan(ranking.regret)
    # Without a model, a policy that has no regret is outside the table or the lattice, and so has no class.
    references = create_dictionary_array(is_unknown.astype(np.int32), labels, ~is_unknown | (environment is not None))
    return _create_result_table(codec.format_policies(policies), ranking, references)


def _evaluate_trained(connection: Connection, snapshot: LandscapeSnapshot, policies: list[TrainedPolicy]) -> pa.Table:
    """Return the rows of trained ``policies``."""
    ranking = rank_trained_policies(connection, snapshot, policies)
    texts = create_string_array(policy.text for policy in policies)
    is_on_lattice = ~np.isnan(ranking.regret)
    references = create_dictionary_array(np.zeros(len(policies), np.int32), ["lattice, proven"], is_on_lattice)
    return _create_result_table(texts, ranking, references)


def _evaluate_stochastic(
    connection: Connection, snapshot: LandscapeSnapshot, environment: TabularProblem, policies: Float64Array
) -> pa.Table:
    """Return the rows of the validated (policy_count, entry_count, action_count) ``policies``."""
    evaluator = StochasticEvaluator(environment)
    ranking, reference = rank_stochastic_policies(connection, snapshot, environment, evaluator, policies)
    references = create_dictionary_array(np.zeros(len(policies), np.int32), [reference])
    return _create_result_table(format_stochastic_policies(policies), ranking, references)


def _create_result_table(texts: pa.Array, ranking: PolicyRanking, references: pa.Array) -> pa.Table:
    """Return the columns of ``evaluate_policies``."""
    has_network = ranking.network != NO_NETWORK
    return create_table(
        {
            "policy": texts,
            "fitness": create_nullable_array(ranking.fitness),
            "regret": create_nullable_array(ranking.regret),
            "better_share": create_nullable_array(ranking.better_share),
            "network": create_nullable_array(ranking.network, has_network),
            "is_lonn": create_nullable_array(ranking.is_lonn, has_network),
            "regret_reference": references,
            "likely_lonn": create_nullable_array(ranking.likely_lonn, ranking.likely_lonn != NO_NETWORK),
            "lonn_probability": create_nullable_array(ranking.lonn_probability),
        }
    )
