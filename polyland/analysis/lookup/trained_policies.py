"""Locates a user's trained policies on a landscape of weights: MLPs, or the vectors of a slice's own function."""

import os
from typing import Any, NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Float64Array
from polyland.errors import SettingError, StoreError
from polyland.problems.rollout.mlp import MLP
from polyland.problems.rollout.state_dicts import NETWORK_FILE_SUFFIXES
from polyland.problems.rollout.weight_slice import WeightSlice
from polyland.store.catalog import LandscapeSnapshot
lazy from polyland.analysis.lookup.fitness_lookup import FitnessLookup, PolicyRanking
lazy from polyland.analysis.lookup.weights import match_lattice_points, read_weight_slice, restore_weight_problem
lazy from polyland.problems.rollout.problem import compute_mean_returns
lazy from polyland.store.database import Connection


class TrainedPolicy(NamedTuple):
    """One trained policy. Exactly one of ``digits`` and ``returns`` is None."""

    text: str
    """The letters of its point of the lattice, or else its architecture."""
    digits: DigitArray | None
    """(entry_count,) if it is one of the policies that define the slice."""
    returns: Float64Array | None
    """(episode_count,) if it is not."""

    @property
    def mean_return(self) -> float:
        """The fitness of a policy that has ``returns``."""
        assert self.returns is not None
        return compute_mean_returns(self.returns[None]).item()


def locate_trained_policies(
    snapshot: LandscapeSnapshot, policies: Any, reading: str | None
) -> list[TrainedPolicy] | None:
    """Locate or roll out each of ``policies``, or return None if they are in another form.

    Args:
        snapshot: The landscape.
        policies: An MLP, the path of a file of one, or a list of those. On the slice of a user's function, a flat
            vector or several.
        reading: The reading of numbers. None infers it.

    Raises:
        SettingError: MLPs are mixed with other policies, or the landscape is not of weights.
        SourceError: An MLP does not fit the task.
        StoreError: A policy must be rolled out, and the task cannot be restored.
    """
    items = list(policies) if isinstance(policies, list | tuple) else [policies]
    if snapshot.manifest.problem.kind != "weights":
        if any(isinstance(item, MLP) for item in items):
            raise SettingError(f"An MLP needs a landscape of weights, which '{snapshot.name}' is not.", "policies")
        return None
    weight_slice = read_weight_slice(snapshot)
    are_networks = [_is_network(item) for item in items]
    if any(are_networks):
        if not all(are_networks):
            raise SettingError("MLPs cannot be mixed with other forms of policy in one list.", "policies")
        return _locate_networks(
            snapshot, weight_slice, [item if isinstance(item, MLP) else MLP(item) for item in items]
        )
    if weight_slice is None or weight_slice.architecture is not None:
        return None
    vectors = _convert_to_vectors(weight_slice, policies, reading)
    if vectors is None:
        return None
    return [_locate_vector(snapshot, weight_slice, vector) for vector in vectors]


def rank_trained_policies(
    connection: Connection, snapshot: LandscapeSnapshot, policies: list[TrainedPolicy]
) -> PolicyRanking:
    """Rank the points of the lattice among ``policies``. The others get only a fitness."""
    ranking = PolicyRanking.allocate_unknown(len(policies))
    is_lattice_point = np.array([policy.digits is not None for policy in policies])
    digits = np.array([policy.digits for policy in policies if policy.digits is not None], np.uint8)
    ranking.assign_rows(is_lattice_point, FitnessLookup(snapshot, None).rank_policies(connection, digits))
    ranking.fitness[~is_lattice_point] = [policy.mean_return for policy in policies if policy.digits is None]
    return ranking


def _is_network(item: object) -> bool:
    """Return whether ``item`` is an MLP, or the path of a file of one."""
    if isinstance(item, str | os.PathLike):
        return os.fspath(item).lower().endswith(NETWORK_FILE_SUFFIXES)
    return isinstance(item, MLP)


def _find_anchor(snapshot: LandscapeSnapshot, weight_slice: WeightSlice, weights: Float64Array) -> TrainedPolicy | None:
    """Return the point of the lattice of the anchor that equals ``weights``, or None if there is none."""
    anchor_index = weight_slice.find_anchor(weights)
    if anchor_index is None:
        return None
    problem = snapshot.manifest.problem
    _, anchor_digits = match_lattice_points(problem, weight_slice.anchor_coordinates)
    digits = anchor_digits[anchor_index]
    return TrainedPolicy(problem.space.format_digits(digits), digits, None)


def _locate_networks(
    snapshot: LandscapeSnapshot, weight_slice: WeightSlice | None, networks: list[MLP]
) -> list[TrainedPolicy]:
    """Locate the anchors among ``networks``, and roll out the others on the landscape's episodes."""
    problem = None
    task_by_architecture = {}
    policies = []
    for network in networks:
        architecture = network.architecture
        weights = network.flatten_weights()
        policy = None
        if weight_slice is not None and weight_slice.architecture == architecture:
            policy = _find_anchor(snapshot, weight_slice, weights)
        if policy is None:
            problem = problem or restore_weight_problem(snapshot)
            if problem is None:
                raise _create_unstored_code_error(snapshot)
            if architecture not in task_by_architecture:
                task_by_architecture[architecture] = problem.task.replace_policy(architecture)
            (returns,) = task_by_architecture[architecture].compute_returns(weights[None])
            policy = TrainedPolicy(f"MLP {architecture.label}", None, returns)
        policies.append(policy)
    return policies


def _convert_to_vectors(weight_slice: WeightSlice, policies: Any, reading: str | None) -> Float64Array | None:
    """Return ``policies`` as (policy_count, weight_count) weights, or None unless they can only be such vectors."""
    if reading in ("letters", "indices"):
        return None
    try:
        numbers = np.atleast_2d(np.asarray(policies))
    except TypeError, ValueError:
        return None
    weight_count = weight_slice.anchors.shape[1]
    if numbers.dtype.kind not in "fiu" or numbers.shape[1:] != (weight_count,) or not numbers.size:
        return None
    could_be_indices = weight_count == len(weight_slice.directions) and ((numbers >= 0) & (numbers % 1 == 0)).all()
    if reading is None and could_be_indices:
        return None  # The codec asks for a reading.
    return numbers.astype(np.float64)


def _locate_vector(snapshot: LandscapeSnapshot, weight_slice: WeightSlice, vector: Float64Array) -> TrainedPolicy:
    """Return the anchor that equals ``vector``. No other vector can be rolled out without the user's function."""
    policy = _find_anchor(snapshot, weight_slice, vector)
    if policy is None:
        raise _create_unstored_code_error(snapshot)
    return policy


def _create_unstored_code_error(snapshot: LandscapeSnapshot) -> StoreError:
    """Return the error for a policy that is off the lattice of a task that cannot be restored."""
    return StoreError(
        f"'{snapshot.name}' was computed by code that is not stored, so only the points of its lattice can be "
        "evaluated. To include a trained policy, ingest a slice around or through it."
    )
