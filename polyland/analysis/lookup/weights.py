"""Converts between digits and weights, and reconstructs the rollout problem of a stored landscape of weights."""

from pathlib import Path

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Float64Array
from polyland.errors import PolylandError
from polyland.options import ProblemOptions
from polyland.problems.description import SLICE_KEY, ProblemDescription
from polyland.problems.rollout.problem import WeightProblem, compute_lattice_points
from polyland.problems.rollout.slice_task import SliceTask
from polyland.problems.rollout.weight_slice import WeightSlice
from polyland.store.catalog import LandscapeSnapshot
lazy from polyland.readers.loader import load_source

_RESERVED_PARAMETER_KEYS = (
    "task",
    "levels",
    "weight range",
    "episodes",
    "episode seed",
    "bias",
    "hidden",
    "network",
    SLICE_KEY,
)
"""Every other stored parameter is a keyword argument of the Gymnasium environment."""


def read_weight_slice(snapshot: LandscapeSnapshot) -> WeightSlice | None:
    """Return the stored slice, or None if the landscape is not one. Raise StoreError if its file is corrupt."""
    paths = snapshot.get_verified_paths(SLICE_KEY)
    return WeightSlice.deserialise(Path(paths[0]).read_bytes()) if paths else None


def convert_digits_to_weights(problem: ProblemDescription, digits: DigitArray) -> Float64Array:
    """Return the weights of points of the lattice, in the shape of ``digits``."""
    return compute_lattice_points(problem.parameters)[digits]


def match_lattice_points(problem: ProblemDescription, weights: Float64Array) -> tuple[BoolArray, DigitArray]:
    """Find the rows of the (policy_count, entry_count) ``weights`` that equal a point of the lattice exactly.

    Returns:
        The (policy_count,) mask of those rows, and their (match_count, entry_count) digits.
    """
    if problem.is_continuous:
        return np.zeros(len(weights), bool), np.zeros((0, problem.length), np.uint8)
    lattice_weights = compute_lattice_points(problem.parameters)
    # Without the last weight, the result is a valid digit even for a value above the lattice.
    digits = np.searchsorted(lattice_weights[:-1], weights).astype(np.uint8)
    is_lattice_point = np.asarray((lattice_weights[digits] == weights).all(axis=1))
    return is_lattice_point, digits[is_lattice_point]


def restore_weight_problem(snapshot: LandscapeSnapshot) -> WeightProblem | None:
    """Return the landscape's problem, if it is one of Gymnasium's own and its id reproduces the stored digest.

    An id of the form ``module:name`` is not restored, so that a stored landscape never causes an import of user code.
    """
    description = snapshot.manifest.problem
    parameters = description.parameters
    task_id = parameters.get("task")
    if task_id is None or ":" in task_id:
        return None
    weight_slice = read_weight_slice(snapshot)
    options = ProblemOptions(
        horizon=description.horizon,
        neighbourhood=description.neighbourhood,
        tolerance=description.tolerance,
        set={key: value for key, value in parameters.items() if key not in _RESERVED_PARAMETER_KEYS},
        levels=int(parameters.get("levels", 0)) or None,
        weight_range=float(parameters["weight range"]),
        episodes=int(parameters["episodes"]),
        episode_seed=int(parameters.get("episode seed", 0)),
        bias="bias" in parameters,
        hidden=int(parameters.get("hidden", 0)),
        sample_seed=0,
    )
    try:
        problem = load_source(f"gym:{task_id}", options).problem
        if not isinstance(problem, WeightProblem) or problem.is_user_code:
            return None
        if weight_slice is not None:
            if weight_slice.architecture is None:
                return None
            task = problem.task.replace_policy(weight_slice.architecture)
            problem = WeightProblem(SliceTask(task, weight_slice), options)
        return problem if problem.digest == description.digest else None
    except PolylandError:
        return None
