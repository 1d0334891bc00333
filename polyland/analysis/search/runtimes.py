"""Estimates each algorithm's success rate and expected runtime from its stored runs."""

import math
from typing import Any, NamedTuple

from polyland.analysis.sampling.intervals import RULE_OF_THREE, compute_log_symmetric_interval, compute_wilson_interval
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, run_sql
from polyland.store.details import SearchSettings
from polyland.store.views import create_landscape_views

ALGORITHMS = ("random", "hill-climb", "netcrawler", "one-plus-one", "ga")
"""The built-in algorithms. An index is the algorithm's id in the kernel, and selects its random stream."""
MIN_SUCCESSES_FOR_INTERVAL = 10


def get_algorithm_sort_key(algorithm: str) -> tuple[int, str]:
    """Return a key that sorts the built-in algorithms by id, and then the user's own by name."""
    if algorithm in ALGORITHMS:
        return ALGORITHMS.index(algorithm), algorithm
    return len(ALGORITHMS), algorithm


class Runtime(NamedTuple):
    """The statistics of one algorithm's runs. Each ``_low`` and ``_high`` pair is a 95% confidence interval."""

    algorithm: str
    runs: int
    budget: int | None
    seed: int | None
    target: float | None
    """None, as is the budget, for runs of format 2 that were recovered after their manifest was lost."""
    successes: int
    success_rate: float
    success_low: float
    success_high: float
    expected_evaluations: float | None
    """With restarts at the budget: the evaluations of all runs, including failed ones, divided by the successes."""
    expected_low: float | None
    """If no run succeeded, only this bound is given."""
    expected_high: float | None
    best_fitness: float

    def to_row(self) -> dict[str, Any]:
        """Return the fields by the column names of the CSV and JSON output."""
        return {
            "algorithm": self.algorithm,
            "runs": self.runs,
            "budget": self.budget,
            "seed": self.seed,
            "target": self.target,
            "successes": self.successes,
            "success_rate": self.success_rate,
            "success_low": self.success_low,
            "success_high": self.success_high,
            "expected_evaluations": self.expected_evaluations,
            "expected_low": self.expected_low,
            "expected_high": self.expected_high,
            "best_fitness": self.best_fitness,
        }


class _RunTotals(NamedTuple):
    """One row of ``sql/summary/search.sql``."""

    algorithm: str
    run_count: int
    success_count: int
    evaluation_count: int
    residual_deviation: float | None
    """The standard deviation of the ratio estimator's residuals. None for a single run."""
    best_fitness: float


def read_runtimes(connection: Connection, snapshot: LandscapeSnapshot) -> list[Runtime]:
    """Return the statistics of each algorithm that has stored runs, in the order of ``get_algorithm_sort_key``."""
    manifest = snapshot.manifest
    if "search_runs" not in manifest.tables:
        return []
    create_landscape_views(connection, snapshot, ["search_runs"])
    runtimes = []
    for row in run_sql(connection, "summary/search", sign=manifest.problem.sign):
        totals = _RunTotals(*row)
        # The runs of gradient ascent are in another space, and have no settings here.
        settings = manifest.details["search"].get(totals.algorithm)
        if settings is not None:
            runtimes.append(_estimate_runtime(totals, settings))
    return sorted(runtimes, key=lambda runtime: get_algorithm_sort_key(runtime.algorithm))


def _estimate_runtime(totals: _RunTotals, settings: SearchSettings) -> Runtime:
    """Return the estimates for one algorithm. ``settings`` are its details in the manifest."""
    success_low, success_high = compute_wilson_interval(totals.success_count, totals.run_count)
    expected_evaluations = None
    expected_low = None
    expected_high = None
    if totals.success_count == 0:
        expected_low = totals.evaluation_count / RULE_OF_THREE
    else:
        expected_evaluations = totals.evaluation_count / totals.success_count
        if totals.success_count >= MIN_SUCCESSES_FOR_INTERVAL and totals.residual_deviation:
            relative_error = totals.residual_deviation * math.sqrt(totals.run_count) / totals.evaluation_count
            expected_low, expected_high = compute_log_symmetric_interval(expected_evaluations, relative_error)
    return Runtime(
        algorithm=totals.algorithm,
        runs=totals.run_count,
        budget=settings["budget"],
        seed=settings["seed"],
        target=settings["target"],
        successes=totals.success_count,
        success_rate=totals.success_count / totals.run_count,
        success_low=success_low,
        success_high=success_high,
        expected_evaluations=expected_evaluations,
        expected_low=expected_low,
        expected_high=expected_high,
        best_fitness=totals.best_fitness,
    )
