"""Builds the fields, the notes and the table that describe a landscape's best known policy."""

from polyland.errors import format_option
from polyland.presentation.number_formats import format_number, format_percent
from polyland.presentation.view_models.table import Table
from polyland.store.best_policy import BestPolicy
from polyland.store.manifest import Manifest

_MAX_DISPLAYED_LETTERS = 2000


def get_policy_title(best: BestPolicy, noun: str = "policy") -> str:
    """Return a heading that calls the policy optimal only if that is proven."""
    return f"A best {noun}" if best.is_proven else f"The best {noun} found"


def list_best_policy_fields(best: BestPolicy) -> list[tuple[str, str]]:
    """Return the (label, text) pairs of the fitness, the bound, the gap and the policy's letters."""
    status = "proven optimal" if best.is_proven else "not proven optimal"
    letters = best.policy
    if len(letters) > _MAX_DISPLAYED_LETTERS:
        letters = f"{letters[:_MAX_DISPLAYED_LETTERS]}... The view optimum has all {len(letters):,} letters."
    return [
        ("fitness", f"{format_number(best.fitness)}, {status}"),
        ("bound", format_number(best.bound)),
        ("gap", f"{best.gap:.6g}"),
        ("policy", letters),
    ]


def list_optimise_notes(best: BestPolicy) -> list[str]:
    """Return how to improve the result of ``optimise``, if it is not proven."""
    if best.is_proven:
        return []
    return [f"A rerun starts from this policy. A longer {format_option('time_limit')} may narrow the gap."]


def build_actions_table(title: str, named_actions: dict[str, str], max_row_count: int) -> Table:
    """Build the table of a policy from the name of its action in each entry that it can visit."""
    rows = list(named_actions.items())
    return Table(
        title=title,
        subtitle=f"{max_row_count:,} of {len(rows):,} entries" if len(rows) > max_row_count else "",
        headers=("entry and observation", "action"),
        rows=rows[:max_row_count],
    )


def build_gradient_optima_table(manifest: Manifest, max_row_count: int) -> Table:
    """Build the table of the optima that gradient ascent has reached, with a note on the runs that reached none."""
    details = manifest.details["stochastic"]
    optima = details["optima"]
    run_count = manifest.count_rows("gradient_runs")
    rows = [
        [f"{optimum['fitness']:.9g}", f"{optimum['runs']:,}", format_percent(optimum["runs"] / run_count)]
        for optimum in optima[:max_row_count]
    ]
    unconverged_count = run_count - sum(optimum["runs"] for optimum in optima)
    notes = []
    if unconverged_count:
        notes.append(f"{unconverged_count:,} of {run_count:,} runs stopped before they converged.")
    if run_count < details["starts"]:
        notes.append(f"Only {run_count:,} of {details['starts']:,} runs began before the search stopped.")
    headers = ["fitness", "runs", "share"]
    return Table(
        title="Optima of gradient ascent",
        subtitle=f"top {max_row_count} of {len(optima):,}" if len(optima) > max_row_count else "",
        headers=headers,
        rows=rows,
        notes=notes,
        numeric_headers=headers,
    )
