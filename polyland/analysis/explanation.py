"""Explains one policy: its fitness, its network, its episode and its distance to an optimum."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polyland.analysis.episode_drawing import draw_episode
from polyland.analysis.lookup.fitness_lookup import NO_NETWORK, FitnessLookup, PolicyRanking
from polyland.analysis.lookup.trained_policies import TrainedPolicy, locate_trained_policies
from polyland.analysis.named_actions import list_named_actions
from polyland.analysis.optimisation.nearest_optimum import find_nearest_optimum
from polyland.analysis.optimisation.optimum import require_best_policy
from polyland.analysis.stochastic.policy_format import StochasticParser, format_stochastic_policy
from polyland.array_types import AnyArray, DigitArray, Float64Array, PolicyArray
from polyland.errors import SettingError
from polyland.problems.tabular.problem import TabularProblem
from polyland.repr_mixin import ReprMixin
from polyland.spaces import counts
from polyland.spaces.codec import PolicyCodec, is_digit_array
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, run_sql
from polyland.store.views import create_landscape_views
lazy from polyland.analysis.lookup.stochastic_lookup import rank_stochastic_policies
lazy from polyland.analysis.lookup.weights import (
    convert_digits_to_weights,
    match_lattice_points,
    read_weight_slice,
    restore_weight_problem,
)
lazy from polyland.analysis.stochastic.randomisation import check_randomisation
lazy from polyland.problems.stochastic.evaluator import StochasticEvaluator
lazy from polyland.problems.tabular.evaluator import Episode

# ``dataclass`` evaluates its fields' annotations, which would import the evaluator and numba. An alias stays lazy.
type _OptionalEpisode = Episode | None

_MAX_DISPLAYED_CHANGES = 30
_MAX_DISPLAYED_POLICY_LENGTH = 70
_MAX_QUERIED_RANK = 2**62
"""A larger rank is clipped to this, which fits a BIGINT and matches no row."""


@dataclass(frozen=True, repr=False)
class Explanation(ReprMixin):
    """The result of ``Landscape.explain``."""

    display_title = "Explanation"

    policy: str
    policy_index: int | None
    """None for weights that are not a point of a lattice."""
    fitness: float
    completed: bool | None = None
    network: int | None = None
    """None, as are the next three fields, if the landscape has no networks or the policy is below its floor."""
    network_size: int | None = None
    is_lonn: bool | None = None
    is_global: bool | None = None
    episode: _OptionalEpisode = None
    """None for a table or a stochastic environment."""
    drawing: list[str] = field(default_factory=list)
    """The rows of the map with the episode's trajectory, if the environment has a map."""
    choices: dict[str, str] = field(default_factory=dict)
    """If the problem has names: the action for each observation that the policy can visit, or each factor's value."""
    states: list[str] = field(default_factory=list)
    """If the problem has names: the states of the episode."""
    weights: list[float] = field(default_factory=list)
    """On a slice: all the weights of the policy, in the order of ``MLP.flatten_weights``."""
    coordinates: list[float] = field(default_factory=list)
    """The position on a slice."""
    returns: list[float] = field(default_factory=list)
    """The return of each episode, if the rollout problem can be restored from its id."""
    missing_network_reason: str = ""
    regret: float | None = None
    """The difference from the optimum, if that is known."""
    better_share: float | None = None
    """The share of the space that is strictly better."""
    distance: int | None = None
    """The minimum number of moves to an optimal policy, if the optimal policies are stored."""
    nearest_optimum: str | None = None
    changes: dict[int, int] = field(default_factory=dict)
    """The edits that give ``nearest_optimum``: by position in the input policy, the action index. Both count from 0."""
    advice: list[str] = field(default_factory=list)
    """``changes`` as text."""
    probabilities: Float64Array | None = field(default=None, compare=False)
    """For a stochastic policy: its (entries, actions) probabilities, with the entries of the input."""
    gradient: Float64Array | None = field(default=None, compare=False)
    """For a stochastic policy or a LONN: the derivative of the fitness as an entry moves towards an action. It has the
    shape of ``probabilities``, or else a row for each letter of ``policy``. ``probabilities * gradient`` is the
    gradient by the logits of a softmax policy."""
    regret_reference: str = ""
    """For a stochastic policy: as the column of ``evaluate``."""
    improving_actions: dict[int, int] | None = None
    """For a LONN: by entry, an action of which a little more probability improves this policy. If it is empty, a policy
    gradient stops here too. None if that was not checked."""
    randomisation_advice: list[str] = field(default_factory=list)
    """``improving_actions`` as text."""
    likely_lonn: int | None = None
    """The LONN in which hill climbing from the policy most probably ends."""
    lonn_probability: float | None = None
    missing_lonn_reason: str = ""
    """Why a policy that has a network has no ``likely_lonn``."""

    def get_repr_fields(self) -> dict[str, str]:
        """Return the main fields as text, without those that are unknown."""
        fields = {"policy": _truncate_policy(self.policy), "fitness": f"{self.fitness:.12g}"}
        if self.regret is not None:
            fields["regret"] = f"{self.regret:.6g}"
        if self.network:
            fields["network"] = f"{self.network}, {self._classify_network()}"
        if self.likely_lonn and not self.is_lonn:
            fields["hill climbing"] = f"ends in LONN {self.likely_lonn} with probability {self.lonn_probability:.6g}"
        if self.advice:
            fields["changes"] = ", ".join(self.advice[:_MAX_DISPLAYED_CHANGES])
        if len(self.advice) > _MAX_DISPLAYED_CHANGES:
            fields["changes"] += ", ..."
        return fields

    def _classify_network(self) -> str:
        """Return whether the network is a global optimum, a LONN or neither, as text."""
        if self.is_global:
            return "a global optimum"
        return "a LONN" if self.is_lonn else "not a LONN"


def _truncate_policy(text: str) -> str:
    """Return ``text``, shortened with an ellipsis if it exceeds ``_MAX_DISPLAYED_POLICY_LENGTH``."""
    if len(text) <= _MAX_DISPLAYED_POLICY_LENGTH:
        return text
    ellipsis = "..."
    return text[: _MAX_DISPLAYED_POLICY_LENGTH - len(ellipsis)] + ellipsis


def explain_policy(
    connection: Connection, snapshot: LandscapeSnapshot, policy: Any, reading: str | None
) -> Explanation:
    """Explain one policy on a stored landscape.

    Args:
        connection: The connection on which the landscape's views are created.
        snapshot: The landscape.
        policy: A policy index, one policy in any form that ``PolicyCodec.parse`` accepts, one stochastic policy, or
            None for the best known.
        reading: The reading of numbers. None infers it.

    Raises:
        SettingError: The policy is invalid, or the landscape is a table that does not contain it.
    """
    return _PolicyExplainer(connection, snapshot, reading).explain_policy(policy)


class _PolicyExplainer:
    """Builds an ``Explanation``. Each ``_add_`` method returns a copy with one more group of fields."""

    def __init__(self, connection: Connection, snapshot: LandscapeSnapshot, reading: str | None) -> None:
        self._connection = connection
        self._snapshot = snapshot
        self._problem = snapshot.manifest.problem
        self._has_networks = snapshot.manifest.coverage.has_networks
        self._environment = snapshot.load_environment()
        self._codec = PolicyCodec(self._problem, self._environment, reading)
        self._reading = reading
        self._lookup = FitnessLookup(snapshot, self._environment)

    def explain_policy(self, user_policy: Any) -> Explanation:
        """Return every field that applies to this kind of problem."""
        if self._environment is not None:
            parser = StochasticParser(self._environment)
            array = parser.find_one_policy(user_policy)
            if array is not None:
                return self._explain_stochastic_policy(self._environment, parser, array)
        trained_policies = locate_trained_policies(self._snapshot, user_policy, self._reading)
        if trained_policies is None:
            policy = self._parse_policy(user_policy)
        elif len(trained_policies) != 1:
            raise SettingError(f"explain takes one policy; got {len(trained_policies)}. Use evaluate.", "policy")
        elif trained_policies[0].digits is None:
            return _explain_network(trained_policies[0])
        else:
            policy = trained_policies[0].digits
        ranking = self._lookup.rank_policies(self._connection, policy[None])
        explanation = self._create_explanation(policy, ranking)
        if self._environment is not None:
            explanation = _add_episode(explanation, self._environment)
        if self._problem.labels:
            explanation = self._add_factor_values(explanation, policy)
        if self._problem.kind == "weights":
            explanation = self._add_weights(explanation, policy)
        if self._has_networks and is_digit_array(policy):
            explanation = self._add_nearest_optimum(explanation, policy)
        if ranking.network.item() == NO_NETWORK:
            return replace(explanation, missing_network_reason=self._get_missing_network_reason(policy))
        if self._environment is not None and ranking.is_lonn.item():
            explanation = self._add_randomisation(explanation, self._environment, policy)
        return self._add_network(explanation, ranking)

    def _explain_stochastic_policy(
        self, environment: TabularProblem, parser: StochasticParser, array: AnyArray
    ) -> Explanation:
        """Return the fields of the stochastic policy in ``array``, whose shape is (1, entries, actions)."""
        policies = parser.parse(array)
        evaluator = StochasticEvaluator(environment)
        ranking, reference = rank_stochastic_policies(
            self._connection, self._snapshot, environment, evaluator, policies
        )
        gradient = np.zeros(array.shape[1:])
        gradient[parser.entry_selector.entry_positions] = evaluator.compute_gradients(policies).gradient[0]
        explanation = Explanation(
            policy=format_stochastic_policy(policies[0]),
            policy_index=None,
            fitness=ranking.fitness.item(),
            regret=_convert_nan_to_none(ranking.regret.item()),
            better_share=_convert_nan_to_none(ranking.better_share.item()),
            probabilities=array[0].copy(),
            gradient=gradient,
            regret_reference=reference,
        )
        if ranking.network.item() == NO_NETWORK:
            return replace(explanation, missing_network_reason="no stored network has exactly these probabilities")
        create_landscape_views(self._connection, self._snapshot, ["networks"])
        return self._add_network(explanation, ranking)

    def _add_randomisation(
        self, explanation: Explanation, environment: TabularProblem, digits: DigitArray
    ) -> Explanation:
        """Add the gradient, and the entries that randomising improves."""
        randomisation = check_randomisation(environment, digits)
        if randomisation is None:
            return explanation
        positions = self._codec.entry_positions
        return replace(
            explanation,
            gradient=randomisation.gradient,
            improving_actions={positions[entry]: action for entry, action in randomisation.action_by_entry.items()},
            randomisation_advice=[
                f"entry {positions[entry]} towards {randomisation.action_names[action]}"
                for entry, action in randomisation.action_by_entry.items()
            ],
        )

    def _parse_policy(self, user_policy: Any) -> PolicyArray:
        """Return the (entry_count,) digits, or the weights if they are not a point of the lattice."""
        if user_policy is None:
            return require_best_policy(self._snapshot)
        policy_index = self._codec.parse_index(user_policy)
        if policy_index is not None and self._problem.is_ranked:
            return self._query_policy_by_rank(policy_index)
        if policy_index is not None:
            return self._codec.decode_index(policy_index)
        policies = self._codec.parse([user_policy])
        if not is_digit_array(policies):
            is_lattice_point, digits = match_lattice_points(self._problem, policies)
            if is_lattice_point.any():
                policies = digits
        (policy,) = policies
        return np.asarray(policy)

    def _query_policy_by_rank(self, rank: int) -> DigitArray:
        """Return the digits of the policy at ``rank`` in a ranked table."""
        create_landscape_views(self._connection, self._snapshot, ["policies"])
        rows = run_sql(self._connection, "lookup/policy_by_rank", rank=min(rank, _MAX_QUERIED_RANK))
        if not rows:
            raise SettingError(f"The table '{self._snapshot.name}' has no policy of index {rank}.", "policy")
        (letters,) = rows[0]
        return np.array(self._problem.space.parse_digits(letters), np.uint8)

    def _create_explanation(self, policy: PolicyArray, ranking: PolicyRanking) -> Explanation:
        """Return the fields that every kind of problem has."""
        text = self._codec.format_policy(policy)
        fitness = ranking.fitness.item()
        if math.isnan(fitness):
            raise SettingError(f"The table '{self._snapshot.name}' does not hold the policy {text}.", "policy")
        return Explanation(
            policy=text,
            policy_index=self._find_policy_index(policy),
            fitness=fitness,
            regret=_convert_nan_to_none(ranking.regret.item()),
            better_share=_convert_nan_to_none(ranking.better_share.item()),
        )

    def _find_policy_index(self, policy: PolicyArray) -> int | None:
        """Return the index, which is a rank in a ranked table. Real weights have none."""
        if not is_digit_array(policy):
            return None
        if self._problem.is_ranked:
            return self._lookup.query_policy_indices(self._connection, policy[None]).item()
        return self._codec.encode_index(policy)

    def _add_factor_values(self, explanation: Explanation, digits: DigitArray) -> Explanation:
        """Add the value of each labelled entry."""
        choices = {}
        for (name, *values), digit in zip(self._problem.labels, digits.tolist(), strict=True):
            choices[name] = values[digit]
        return replace(explanation, choices=choices)

    def _add_weights(self, explanation: Explanation, policy: PolicyArray) -> Explanation:
        """Add the weights and, if the rollout problem can be restored, the return of each episode."""
        weights = convert_digits_to_weights(self._problem, policy) if is_digit_array(policy) else policy
        returns = []
        weight_problem = restore_weight_problem(self._snapshot)
        if weight_problem is not None:
            returns = weight_problem.roll_out(policy[None]).returns[0].tolist()
        weight_slice = read_weight_slice(self._snapshot)
        if weight_slice is not None:
            explanation = replace(explanation, coordinates=weights.tolist())
            (weights,) = weight_slice.compute_weights(weights[None])
        return replace(explanation, weights=weights.tolist(), returns=returns)

    def _add_nearest_optimum(self, explanation: Explanation, digits: DigitArray) -> Explanation:
        """Add the nearest optimal policy, and the changes that lead to it."""
        nearest = find_nearest_optimum(self._connection, self._snapshot, digits)
        if nearest is None:
            return explanation
        changes = {}
        advice = []
        for entry in np.flatnonzero(nearest.digits != digits).tolist():
            optimal_digit = int(nearest.digits[entry])
            position = self._codec.entry_positions[entry]
            changes[position] = self._codec.get_action_index(entry, optimal_digit)
            advice.append(self._format_change(entry, optimal_digit))
        return replace(
            explanation,
            distance=nearest.distance,
            nearest_optimum=self._codec.format_policy(nearest.digits),
            changes=changes,
            advice=advice,
        )

    def _format_change(self, entry: int, digit: int) -> str:
        """Return the instruction to set ``entry`` to ``digit``, such as ``dose to 2`` or ``entry 3 to N``."""
        if self._problem.labels:
            name, *values = self._problem.labels[entry]
            return f"{name} to {values[digit] or '(empty)'}"
        letter = self._problem.space.alphabets[entry][digit]
        return f"entry {self._codec.entry_positions[entry]} to {letter}"

    def _get_missing_network_reason(self, policy: PolicyArray) -> str:
        """Return why ``policy`` is in no stored network."""
        if not is_digit_array(policy):
            return "these weights are not exactly a point of a stored lattice. A point can also be given as its letters"
        if self._has_networks:
            return "the policy is below the floor"
        if self._snapshot.manifest.coverage.kind == "optimum":
            return "this landscape has only a best policy"
        return "this landscape is only estimated"

    def _add_network(self, explanation: Explanation, ranking: PolicyRanking) -> Explanation:
        """Add the policy's network. ``_add_nearest_optimum`` must have created the view ``networks``."""
        network = ranking.network.item()
        size_exact, is_global = run_sql(self._connection, "lookup/network_by_number", network=network)[0]
        return replace(
            explanation,
            network=network,
            network_size=counts.parse_count(size_exact),
            is_lonn=ranking.is_lonn.item(),
            is_global=is_global,
            likely_lonn=ranking.likely_lonn.item() or None,
            lonn_probability=_convert_nan_to_none(ranking.lonn_probability.item()),
            missing_lonn_reason="" if ranking.likely_lonn.item() else self._get_missing_lonn_reason(),
        )

    def _get_missing_lonn_reason(self) -> str:
        """Return why the landscape has no table ``attraction``."""
        details = self._snapshot.manifest.details
        omission_reasons = details["analyse"]["left_out"] if "analyse" in details else {}
        return omission_reasons.get("attraction", "polyland analyse computes it.")


def _explain_network(policy: TrainedPolicy) -> Explanation:
    """Return the fields of an MLP that was rolled out, since it is not a known point of the lattice."""
    assert policy.returns is not None
    return Explanation(
        policy=policy.text,
        policy_index=None,
        fitness=policy.mean_return,
        returns=policy.returns.tolist(),
        missing_network_reason="this landscape is not a slice around or through this MLP",
    )


def _convert_nan_to_none(value: float) -> float | None:
    """Return None for NaN, and any other value unchanged."""
    return None if math.isnan(value) else value


def _add_episode(explanation: Explanation, environment: TabularProblem) -> Explanation:
    """Add the policy's named actions and, if the environment is deterministic, its episode."""
    choices = list_named_actions(environment, explanation.policy)
    if not environment.has_single_trajectory:
        return replace(explanation, choices=choices)
    episode = environment.evaluator.simulate_episode(explanation.policy)
    state_names = []
    if environment.names is not None:
        state_names = [environment.names.states[state] for state in episode.states]
    return replace(
        explanation,
        choices=choices,
        episode=episode,
        completed=episode.is_terminated if environment.completes else None,
        drawing=draw_episode(environment, episode),
        states=state_names,
    )
