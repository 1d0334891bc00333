"""A counting fitness function for a user's own optimiser, whose runs are stored with those of the built-in ones."""

import math
from typing import Any

import numpy as np

from polyland.analysis.lookup.fitness_lookup import FitnessLookup
from polyland.analysis.optimisation.optimum import read_optimum
from polyland.analysis.search.runner import MAX_BUDGET
from polyland.analysis.search.runtimes import ALGORITHMS
from polyland.analysis.search.target import resolve_target
from polyland.array_types import PolicyArray
from polyland.errors import SettingError, StoreError
from polyland.execution.resources import Resources
from polyland.pipeline import publishing
from polyland.pipeline.search import publish_runs, read_stored_runs
from polyland.problems.ties import resolve_threshold
from polyland.spaces.codec import PolicyCodec
from polyland.store.artifacts import SEARCH
from polyland.store.best_policy import GRADIENT_ALGORITHM
from polyland.store.catalog import Catalog
from polyland.store.details import SearchSettings
from polyland.store.retention.objective_runs import write_objective_runs
from polyland.validation import validate_integer

_NEAR_TARGET_RELATIVE_TOLERANCE = 1e-6
"""A fitness further from the target than this cannot be another float for the target's level."""


class Objective:
    """A callable that returns the fitness of a policy. Each ``with`` block is one run, and is stored when it ends.

    A run is ``done`` once it has reached the target or exhausted its budget. Later calls return the fitness, and are
    not counted.

    >>> objective = warehouse.ingest("vacuum").objective("guess", budget=10)
    >>> with objective:
    ...     objective("LLLLLLLL"), objective("LRLSLSLL"), objective.done
    (10.0, 3.0, True)

    Attributes:
        algorithm: The name under which the runs are stored.
        budget: The maximum number of counted evaluations in a run.
        target: The fitness at which a run succeeds.
        minimise: Whether lower fitness is better.
        evaluations: The number of counted evaluations in the current run.
        solved: Whether the current run has reached the target.
        best_fitness: The best fitness of the current run, or NaN before its first evaluation.
        best_policy: The text of the policy that has ``best_fitness``.
    """

    def __init__(
        self,
        catalog: Catalog,
        resources: Resources,
        name: str,
        algorithm: str,
        budget: int,
        target: float | None,
        reading: str | None,
    ) -> None:
        snapshot = catalog.get_snapshot(name)
        self._catalog = catalog
        self._resources = resources
        self._landscape_name = snapshot.name
        self._problem = snapshot.manifest.problem
        self._environment = snapshot.load_environment()
        self.algorithm = _validate_algorithm_name(algorithm)
        optimum, self._optimal_policy = read_optimum(snapshot)
        self._codec = PolicyCodec(self._problem, self._environment, reading)
        self._lookup = FitnessLookup(snapshot, self._environment)
        self._lookup.preload_tables()  # A writer may replace the files during a run.
        self.target = resolve_target(snapshot, self._environment, target, optimum, self._lookup.level_fitness)
        self.minimise = self._problem.sign < 0
        self.budget = validate_integer("budget", budget, maximum=MAX_BUDGET)
        self._is_target_optimum = self.target == optimum
        self._finished_runs: list[dict[str, Any]] = []
        self._reset_run()

    def _reset_run(self) -> None:
        """Start a new run."""
        self.evaluations = 0
        self.solved = False
        self.best_fitness = math.nan
        self.best_policy = ""

    def __enter__(self) -> Objective:
        self._reset_run()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None or self.evaluations == 0:
            return
        self._finished_runs.append(
            {
                "algorithm": self.algorithm,
                "evaluations": self.evaluations,
                "best_fitness": self.best_fitness,
                "solved": self.solved,
                "best_policy": self.best_policy,
                "run": len(self._finished_runs) + 1,
            }
        )
        self._store_runs()

    @property
    def done(self) -> bool:
        """Whether the current run has reached the target or exhausted its budget."""
        return self.solved or self.evaluations >= self.budget

    def __call__(self, policy: Any) -> float:
        """Return the fitness of ``policy``, given as letters, action indices, values or weights, or by observation.

        A policy that a table does not contain has the worst possible fitness: infinity, with the appropriate sign.
        """
        parsed_policy = self._codec.parse([policy])[0]
        fitness = self._lookup.get_fitness(parsed_policy)
        if math.isnan(fitness):
            fitness = math.inf if self.minimise else -math.inf
        if not self.done:
            self._record_evaluation(parsed_policy, fitness)
        return fitness

    def _record_evaluation(self, policy: PolicyArray, fitness: float) -> None:
        """Count one evaluation, and update the state of the current run."""
        self.evaluations += 1
        self.solved = self._is_at_target(fitness) and not self._is_false_optimum(policy)
        sign = self._problem.sign
        is_improvement = math.isnan(self.best_fitness) or sign * fitness > sign * self.best_fitness
        if self.solved or is_improvement:
            self.best_fitness = fitness
            self.best_policy = self._codec.format_policy(policy)

    def _is_at_target(self, fitness: float) -> bool:
        """Return whether ``fitness`` is at least as good as the target.

        A level that is not stored has no canonical float, so the target may be another float for the same level.
        """
        target = self.target
        is_near_target = math.isclose(fitness, target, rel_tol=_NEAR_TARGET_RELATIVE_TOLERANCE)
        if is_near_target and fitness not in self._lookup.level_fitness:
            relative_error = 0.0 if self._environment is None else self._environment.relative_error
            target = resolve_threshold(target, np.array([fitness]), self._problem.sign, relative_error)
        return bool(self._problem.is_at_or_above(fitness, target))

    def _is_false_optimum(self, policy: PolicyArray) -> bool:
        """Return whether the target is the optimum, and ``policy`` is on a worse level that has the same float."""
        environment = self._environment
        if not self._is_target_optimum or environment is None or environment.evaluator.exact_solver is None:
            return False
        optimal_digits = np.array(self._problem.space.parse_digits(self._optimal_policy), np.uint8)
        policy_key, optimal_key = environment.evaluate_batch(np.vstack([policy, optimal_digits])).key
        return bool(policy_key != optimal_key)

    def _store_runs(self) -> None:
        """Publish all finished runs, which replace the stored runs of this algorithm."""
        landscape_edit = publishing.edit_landscape(self._catalog, self._landscape_name, self._resources.progress)
        with landscape_edit as (snapshot, stage):
            if snapshot.manifest.problem.digest != self._problem.digest:
                raise StoreError(f"'{snapshot.name}' holds another problem now, so this run is not stored.")
            settings_by_algorithm, file_by_algorithm = read_stored_runs(snapshot)
            settings = SearchSettings(runs=len(self._finished_runs), budget=self.budget, seed=None, target=self.target)
            file_by_algorithm[self.algorithm] = write_objective_runs(stage, self._finished_runs, settings)
            settings_by_algorithm[self.algorithm] = settings
            # Stale runs of the built-in algorithms are not recomputed here, so they must stay marked as stale.
            is_current = not SEARCH.is_stale(snapshot.manifest)
            publish_runs(snapshot, stage, settings_by_algorithm, file_by_algorithm, mark_current=is_current)


def _validate_algorithm_name(algorithm: object) -> str:
    """Return ``algorithm`` if it is a non-empty string that is not the name of a built-in algorithm."""
    reserved_names = (*ALGORITHMS, GRADIENT_ALGORITHM)
    if not isinstance(algorithm, str) or not algorithm.strip() or algorithm.lower() in reserved_names:
        raise SettingError(
            f"Name the algorithm with text that is none of: {', '.join(reserved_names)}; got {algorithm!r}.",
            "algorithm",
        )
    return algorithm
