"""The summary of a landscape that has no networks: its best known policy, its bound and its estimates."""

from dataclasses import dataclass
from typing import override

from polyland.analysis.summary import EstimatedBin, read_estimated_bins
from polyland.repr_mixin import ReprMixin
from polyland.store.best_policy import compute_gap, find_searched_best_policy
from polyland.store.coverage import Coverage
from polyland.store.manifest import Manifest


@dataclass(frozen=True, repr=False, kw_only=True)
class PartialSummary(ReprMixin):
    """What is known without networks. It has the documented attributes of ``Summary``, with None for each count."""

    display_title = "Summary"

    best: float
    """The fitness of ``policy`` or, without one, the best in the sample. It is the optimum only if ``is_proven``."""
    policy: str | None
    bound: float | None
    """No policy is better than this. None if the landscape has no tabular model."""
    is_proven: bool
    coverage: Coverage
    bins: list[EstimatedBin]
    """The estimated distribution, best first. It is empty if the landscape was not sampled."""
    sampled_optima: int | None = None
    """The number of optima in the sampled LON, which is an estimate. None if there is no such LON."""
    networks: None = None
    lonns: None = None
    global_optima: None = None
    best_size: None = None

    @property
    def gap(self) -> float | None:
        """The most by which the optimum can be better than ``best``, or None if there is no bound."""
        return None if self.bound is None else compute_gap(self.best, self.bound)

    @override
    def get_repr_fields(self) -> dict[str, str]:
        fields = {"coverage": self.coverage.label}
        if self.sampled_optima is not None:
            fields["sampled optima"] = (
                f"{self.sampled_optima:,} (an estimate; those on a plateau may have an unseen exit)"
            )
        if self.is_proven:
            return fields | {"optimum": f"{self.best:.12g}"}
        fields["best found"] = f"{self.best:.12g}"
        if self.bound is not None:
            fields["bound"] = f"{self.bound:.12g}"
            fields["gap"] = f"{self.gap:.6g}"
        return fields


def read_partial_summary(manifest: Manifest) -> PartialSummary:
    """Read the summary of a landscape that has no networks."""
    coverage = manifest.coverage
    bins = read_estimated_bins(manifest) if coverage.has_distribution else []
    lon_details = manifest.details.get("sampled_lon")
    optimum_count = None if lon_details is None else manifest.count_rows("sampled_optima")
    best = find_searched_best_policy(manifest)
    if best is not None:
        return PartialSummary(
            best=best.fitness,
            policy=best.policy,
            bound=best.bound,
            is_proven=best.is_proven,
            coverage=coverage,
            bins=bins,
            sampled_optima=optimum_count,
        )
    sign = manifest.problem.sign
    candidates: list[tuple[float, str | None]] = []
    if lon_details is not None:
        candidates.append((lon_details["best"][0], lon_details["best"][1]))
    bound = None
    if bins:
        candidates.append((bins[0].highest if sign > 0 else bins[0].lowest, None))
        bound = manifest.details["sample"].get("bound")
    best_seen, policy = max(candidates, key=lambda candidate: sign * candidate[0])
    return PartialSummary(
        best=best_seen,
        policy=policy,
        bound=bound,
        is_proven=False,
        coverage=coverage,
        bins=bins,
        sampled_optima=optimum_count,
    )
