"""Builds the labelled fields of a policy's explanation."""

from collections.abc import Sequence

from polyland.analysis.explanation import Explanation
from polyland.presentation.number_formats import format_number, format_percent, format_plural
from polyland.presentation.view_models.table import Table
from polyland.spaces.counts import format_count, serialise_count
lazy from polyland.problems.tabular.evaluator import Episode

_MAX_LISTED_STATES = 100
_MAX_LISTED_ENTRIES = 10
_OPTIMUM_TEXT_BY_REFERENCE = {
    "stochastic, proven": "the regret is against the proven optimum of stochastic policies",
    "stochastic, not proven": "the regret is against the best stochastic policy found, which is not proven optimal",
    "stochastic, unknown": "not known for stochastic policies. optimise --stochastic searches for it",
}


def list_explanation_fields(explanation: Explanation) -> list[tuple[str, str]]:
    """Return the (label, text) pairs of ``explanation``, omitting those that do not apply to its problem."""
    fields = [("policy", explanation.policy)]
    if explanation.policy_index is not None:
        fields.append(("index", serialise_count(explanation.policy_index)))
    if explanation.coordinates:
        fields.append(("coordinates", _format_numbers(explanation.coordinates)))
        fields.append(("scope", "one slice of the weights: the regret and the optima are of this slice only"))
    elif explanation.weights:
        fields.append(("weights", _format_numbers(explanation.weights)))
    if explanation.returns:
        fields.append(("returns", _format_numbers(explanation.returns)))
    fields.append(("fitness", format_number(explanation.fitness)))
    if explanation.regret is not None:
        fields.append(("regret", _format_regret(explanation.regret, explanation.better_share)))
    if explanation.regret_reference:
        fields.append(("optimum", _OPTIMUM_TEXT_BY_REFERENCE[explanation.regret_reference]))
    if explanation.distance:
        changes = explanation.get_repr_fields()["changes"]
        fields.append(("optimum", f"{format_plural(explanation.distance, 'move')} away: {changes}"))
    if explanation.completed is not None:
        fields.append(("completed", "yes" if explanation.completed else "no"))
    fields += _list_network_fields(explanation)
    if explanation.episode:
        fields.append(("episode", _format_episode(explanation.episode)))
    if explanation.states:
        fields.append(("states", _format_states(explanation.states)))
    return fields


def _list_network_fields(explanation: Explanation) -> list[tuple[str, str]]:
    """Return the fields on the policy's network, and on where hill climbing and a policy gradient lead from it."""
    fields = [("network", _format_network(explanation))]
    if explanation.missing_lonn_reason:
        fields.append(("hill climbing", f"its end is not known. {explanation.missing_lonn_reason}"))
    elif explanation.likely_lonn and not explanation.is_lonn:
        fields.append(("hill climbing", explanation.get_repr_fields()["hill climbing"]))
    if explanation.improving_actions is not None:
        fields.append(("gradient", _format_randomisation(explanation.randomisation_advice)))
    return fields


def build_gradient_table(explanation: Explanation, max_row_count: int) -> Table:
    """Build the table of a stochastic policy's probabilities and gradient, with a row for each entry."""
    assert explanation.probabilities is not None
    assert explanation.gradient is not None
    entry_count = len(explanation.gradient)
    rows = []
    for entry in range(min(entry_count, max_row_count)):
        probabilities = " ".join(f"{value:.4g}" for value in explanation.probabilities[entry])
        gradient = " ".join(f"{value:.4g}" for value in explanation.gradient[entry])
        rows.append([str(entry), probabilities, gradient])
    return Table(
        title="The derivative of the fitness as an entry moves towards each action",
        subtitle=f"the first {max_row_count} of {entry_count:,} entries" if entry_count > max_row_count else "",
        headers=["entry", "probabilities", "gradient"],
        rows=rows,
    )


def _format_randomisation(advice: Sequence[str]) -> str:
    """Say whether a policy gradient stops at a policy, given the changes of probability that improve it."""
    if not advice:
        return "stops here too: randomising an entry gains nothing to first order, though it may at a higher order"
    ellipsis = ", ..." if len(advice) > _MAX_LISTED_ENTRIES else ""
    return f"does not stop here: randomising improves {', '.join(advice[:_MAX_LISTED_ENTRIES])}{ellipsis}"


def _format_numbers(values: Sequence[float]) -> str:
    """Format ``values``, separated by spaces."""
    return " ".join(format_number(value) for value in values)


def _format_regret(regret: float, better_share: float | None) -> str:
    """Format the regret and, if it is known, the share of policies that are strictly better."""
    if better_share is None:
        return format_number(regret)
    return f"{format_number(regret)}, and {format_percent(better_share)} of policies are better"


def _format_network(explanation: Explanation) -> str:
    """Describe the policy's neutral network, or the reason why it is unknown."""
    if explanation.network_size is None:
        return f"not known: {explanation.missing_network_reason}"
    if explanation.is_global:
        optimality = "a LONN, and a global optimum"
    elif explanation.is_lonn:
        optimality = "a LONN"
    else:
        optimality = "not a LONN"
    return f"{explanation.network}, of size {format_count(explanation.network_size)}: {optimality}"


def _format_episode(episode: Episode) -> str:
    """Describe the actions of an episode, and whether it terminates, is truncated or enters a cycle."""
    if episode.loop_start_step is None:
        ending = "ends" if episode.is_terminated else "is truncated"
        return f"{episode.actions}: {ending} after {format_plural(len(episode.actions), 'action')}"
    prefix_actions = episode.actions[: episode.loop_start_step]
    cycle_actions = episode.actions[episode.loop_start_step :]
    cycle = f"{cycle_actions} repeated until the horizon"
    return f"{prefix_actions}, then {cycle}" if prefix_actions else cycle


def _format_states(state_names: Sequence[str]) -> str:
    """Format the first ``_MAX_LISTED_STATES`` states of an episode."""
    trajectory = " -> ".join(state_names[:_MAX_LISTED_STATES])
    if len(state_names) > _MAX_LISTED_STATES:
        trajectory += " ..."
    return trajectory
