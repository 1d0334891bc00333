"""The best policy and the tightest bound that the searches of ``optimise`` and ``sample`` have left in a manifest.

A landscape that has networks needs neither: its optimum is its first network. A stochastic policy is stored apart.
"""

import math
from typing import NamedTuple

from polyland.store.artifacts import OPTIMISE, SAMPLE, Artifact
from polyland.store.manifest import Manifest

GRADIENT_ALGORITHM = "exact-gradient"
"""The ``algorithm`` of the runs of ``optimise --stochastic``, in the view ``search_runs``."""


class BestPolicy(NamedTuple):
    """The best known policy of a landscape, with a bound on the optimum."""

    policy: str
    fitness: float
    bound: float
    """No policy is better than this. It equals ``fitness`` if the policy is proven optimal."""
    is_proven: bool

    @property
    def gap(self) -> float:
        """The most by which the optimum can be better than ``fitness``."""
        return compute_gap(self.fitness, self.bound)


def compute_gap(fitness: float, bound: float) -> float:
    """Return the distance from ``fitness`` to ``bound``. It is 0 if both are the same infinity."""
    return 0.0 if fitness == bound else abs(bound - fitness)


def merge_best_policies(candidates: list[BestPolicy], sign: int) -> BestPolicy:
    """Return the best policy of ``candidates`` with their tightest bound. Among equals, the earliest policy is kept.

    Args:
        candidates: At least one result for the same problem.
        sign: -1 if fitness is minimised, else 1.
    """
    best = max(candidates, key=lambda candidate: (candidate.is_proven, sign * candidate.fitness))
    if best.is_proven:
        return best
    bound_score = min(sign * candidate.bound for candidate in candidates)
    return best._replace(bound=sign * bound_score)


def list_search_artifacts(manifest: Manifest) -> list[Artifact]:
    """Return the artifacts whose policy counts: those that are up to date or, if there is none, the stale ones."""
    artifacts = [artifact for artifact in (OPTIMISE, SAMPLE) if _read_result(manifest, artifact) is not None]
    current_artifacts = [artifact for artifact in artifacts if not artifact.is_stale(manifest)]
    return current_artifacts or artifacts


def find_searched_best_policy(manifest: Manifest) -> BestPolicy | None:
    """Return the best policy that a search has stored, or None if there is none."""
    results = [_read_result(manifest, artifact) for artifact in list_search_artifacts(manifest)]
    candidates = [result for result in results if result is not None]
    if not candidates:
        return None
    return merge_best_policies(candidates, manifest.problem.sign)


def find_stochastic_best_policy(manifest: Manifest) -> BestPolicy | None:
    """Return the best stochastic policy that a search has stored, or None if there is none."""
    details = manifest.details.get("stochastic")
    if details is None:
        return None
    return BestPolicy(details["policy"], details["fitness"], details["bound"], details["is_proven"])


def _read_result(manifest: Manifest, artifact: Artifact) -> BestPolicy | None:
    """Return what ``artifact``, which is ``OPTIMISE`` or ``SAMPLE``, has stored, or None if that has no policy."""
    details = manifest.details.get("optimise") if artifact is OPTIMISE else manifest.details.get("sample")
    if details is None:
        return None
    if "optimum" in details:
        fitness, policy = details["optimum"]
        return BestPolicy(policy, float(fitness), float(fitness), is_proven=True)
    if "best" in details:
        fitness, policy = details["best"]
        bound = details.get("bound", manifest.problem.sign * math.inf)
        return BestPolicy(policy, float(fitness), float(bound), is_proven=False)
    return None
