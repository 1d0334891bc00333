"""Evaluates policies of a tabular model with the kernels: in batches, by index range, or one episode step by step."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Int64Array, IntegerArray
from polyland.environments import rationals
from polyland.environments.model import TabularModel
from polyland.environments.resolution import parse_mixed_probabilities
from polyland.kernels.compiler import get_python_function
from polyland.kernels.constants import INFINITE_HORIZON
from polyland.kernels.episodes.records import allocate_block_cache, fill_runs
from polyland.kernels.episodes.residues import NO_RESIDUES
from polyland.kernels.episodes.returns import (
    allocate_evaluation_workspace,
    check_digit_array,
    evaluate_policy_batch,
    replace_unread_with_wildcards,
)
from polyland.kernels.episodes.traversal import KernelModel, allocate_workspace, run_rollout
from polyland.kernels.results import EvaluationResults
from polyland.problems.tabular.complexity import plan_evaluation
from polyland.problems.tabular.exact_returns import ExactReturnSolver, RationalModel, check_fitness_range
from polyland.spaces.space import Space

DEFAULT_MAX_BLOCK_SIZE = 1 << 16
"""The default maximum number of policies in a ``BlockCache``."""


@dataclass(frozen=True)
class Episode:
    """An episode up to its termination, its horizon or its first revisited state."""

    states: list[int]
    """One more than there are actions."""
    actions: str
    is_terminated: bool
    loop_start_step: int | None
    """The step from which the actions repeat until the horizon."""
    last_state: int
    """The state at termination or at the horizon."""


@dataclass(frozen=True)
class PolicyEvaluator:
    """A tabular model in the kernels' form. A model with rounding error has an ``exact_solver`` or a ``tolerance``."""

    model: KernelModel
    space: Space
    completes: bool
    """Whether termination counts as completion."""
    next_state: IntegerArray
    """By transition of ``model``: the state that it enters, even if the episode terminates there."""
    exact_solver: ExactReturnSolver | None
    tolerance: float | None
    relative_error: float
    """Times a result's scale, this bounds the rounding error of its float."""
    evaluation_work: int
    """Roughly the number of multiplications for a policy that reaches every state."""

    @classmethod
    def from_model(cls, environment: TabularModel) -> PolicyEvaluator:
        """Convert ``environment`` to the kernels' form. For exact ties, its numbers are parsed as fractions.

        Raises:
            LimitError: the Bellman equation of an infinite horizon is too large.
        """
        layout = _arrange_transitions(environment)
        model = _build_kernel_model(environment, layout)
        rational_model = None
        if model.has_rounding_error and environment.tolerance is None:
            rational_model = _parse_rational_model(environment, layout, model)
            model = model._replace(
                probability=rational_model.probability.to_floats(),
                reward=rational_model.reward.to_floats(),
                final_reward=rational_model.final_reward.to_floats(),
                start_probability=rational_model.start_probability.to_floats(),
                discount=float(rational_model.discount),
                discount_complement=float(1 - rational_model.discount),
                residues=rational_model.to_residue_model(),
            )
        model, complexity = plan_evaluation(model, environment.space.radices)
        exact_solver = None
        if rational_model is not None:
            exact_solver = ExactReturnSolver(
                model=model,
                rational_model=rational_model,
                complexity=complexity,
                max_absolute_return=environment.max_absolute_return,
            )
        return cls(
            model=model,
            space=environment.space,
            completes=environment.completes,
            next_state=environment.transitions.target[layout.source_row],
            exact_solver=exact_solver,
            tolerance=environment.tolerance,
            relative_error=complexity.relative_error,
            evaluation_work=complexity.work,
        )

    def evaluate_batch(self, policies: DigitArray, cancellation: Int64Array) -> EvaluationResults:
        """Return one row of results for each policy.

        Args:
            policies: (policy_count, entry_count) C-contiguous digits, each below its entry's radix.
            cancellation: if its flag is set, the results are incomplete.

        Raises:
            TypeError: ``policies`` has another dtype, shape or memory layout.
            LimitError: a total reward is beyond the range of floats.
        """
        check_digit_array(self.model, policies)
        results = EvaluationResults.allocate(len(policies), self.model.has_rounding_error)
        workspace = allocate_evaluation_workspace(self.model)
        evaluate_policy_batch(self.model, workspace, policies, results, cancellation)
        check_fitness_range(results.fitness)
        return results._replace(completed=results.completed & self.completes)

    def evaluate_index_range(
        self, first_index: int, policy_count: int, cancellation: Int64Array, *, max_block_size: int | None = None
    ) -> tuple[Int64Array, EvaluationResults]:
        """Evaluate an aligned range of policy indices, as runs of policies that share a result.

        Args:
            first_index: the index of the first policy.
            policy_count: the size of the range.
            cancellation: if its flag is set, the results are incomplete.
            max_block_size: the maximum number of policies among which one evaluation is shared. It changes no result.

        Returns:
            The (run_count + 1,) bounds of the runs, from 0 to ``policy_count``, and one row of results for each run.
        """
        model = self.model
        block_size = self.space.get_aligned_block_size(min(policy_count, max_block_size or DEFAULT_MAX_BLOCK_SIZE))
        cache = allocate_block_cache(self.space.radices, block_size, model.has_rounding_error)
        run_starts = np.empty(policy_count, np.int64)
        results = EvaluationResults.allocate(policy_count, model.has_rounding_error)
        workspace = allocate_evaluation_workspace(model)
        run_count = fill_runs(model, workspace, cache, first_index, policy_count, run_starts, results, cancellation)
        results.completed[:run_count] &= self.completes
        run_bounds = np.append(run_starts[:run_count], policy_count)
        return run_bounds, results.copy_first_rows(run_count)

    def compute_patterns(self, policies: DigitArray) -> DigitArray:
        """Return a copy of the (policy_count, entry_count) ``policies``, with a wildcard at each unread entry."""
        patterns = policies.copy()
        replace_unread_with_wildcards(self.model, allocate_workspace(self.model), patterns)
        return patterns

    def simulate_episode(self, policy: str) -> Episode:
        """Return the episode of ``policy``, given as text, in a deterministic model with one start state."""
        model = self.model
        workspace = allocate_workspace(model)
        workspace.path[0] = model.start_states[0]
        digits = np.array(self.space.parse_digits(policy), np.uint8)
        # Interpreting one rollout is faster than loading a compiled kernel.
        step_count, _ = get_python_function(run_rollout)(model, workspace, digits, 0)

        acting_states = workspace.path[:step_count].tolist()
        last_transition = workspace.choice[step_count - 1]
        states = [*acting_states, int(self.next_state[last_transition])]
        is_terminated = bool(model.target[last_transition] == model.observation.size)
        loop_start_step = None
        last_state = states[-1]
        if not is_terminated and step_count != model.horizon:
            loop_start_step = states.index(states[-1])
            steps_into_last_loop = (model.horizon - loop_start_step) % (step_count - loop_start_step)
            last_state = states[loop_start_step + steps_into_last_loop]
        return Episode(
            states=states,
            actions="".join(policy[model.observation[state]] for state in acting_states),
            is_terminated=is_terminated,
            loop_start_step=loop_start_step,
            last_state=last_state,
        )


class _TransitionLayout(NamedTuple):
    """How the transitions of a ``KernelModel`` are taken from those of an environment."""

    source_row: Int64Array  # (transition_count,) the transition of the environment
    choice: IntegerArray  # (transition_count,) ascending: state * action_count + digit


def _arrange_transitions(environment: TabularModel) -> _TransitionLayout:
    """Sort the transitions of non-zero probability by state and policy digit.

    A state's digits number its allowed actions. If it has fewer than other states, its surplus digits repeat its first
    action, and no policy contains them.
    """
    possible_rows = np.flatnonzero(environment.transitions.probability)
    sorted_rows = possible_rows[np.argsort(environment.transitions.choice[possible_rows], kind="stable")]
    sorted_choices = environment.transitions.choice[sorted_rows]
    if environment.allowed is None:
        return _TransitionLayout(source_row=sorted_rows, choice=sorted_choices)

    is_allowed = environment.action_mask_by_state
    digit_count = max(environment.space.radices)
    action_by_digit = np.argsort(~is_allowed, axis=1, kind="stable")[:, :digit_count]
    is_valid_digit = np.take_along_axis(is_allowed, action_by_digit, axis=1)
    action_by_digit = np.where(is_valid_digit, action_by_digit, action_by_digit[:, :1])

    # Each choice of the kernel model copies the range of sorted_rows that belongs to one choice of the environment.
    first_choice_by_state = np.arange(environment.state_count)[:, None] * is_allowed.shape[1]
    source_choices = (first_choice_by_state + action_by_digit).ravel()
    source_starts = np.searchsorted(sorted_choices, source_choices)
    source_ends = np.searchsorted(sorted_choices, source_choices + 1)
    transition_counts = source_ends - source_starts
    choice = np.repeat(np.arange(source_choices.size), transition_counts)
    shift_by_choice = source_ends - np.cumsum(transition_counts)
    source_row = sorted_rows[np.arange(choice.size) + shift_by_choice[choice]]
    return _TransitionLayout(source_row=source_row, choice=choice)


def _build_kernel_model(environment: TabularModel, layout: _TransitionLayout) -> KernelModel:
    """Return the model with normalised float probabilities, and without residues or state classes."""
    transition_count = layout.source_row.size
    choice_count = layout.choice[-1] + 1
    target = np.where(environment.transitions.ends, environment.state_count, environment.transitions.target)[
        layout.source_row
    ]
    probability = environment.transitions.probability[layout.source_row]
    total_probability_by_choice = np.bincount(layout.choice, probability)
    start_states = np.flatnonzero(environment.start)
    start_probability = environment.start[start_states]
    all_rewards = np.concatenate([environment.transitions.reward[layout.source_row], environment.final_reward])
    return KernelModel(
        transition_offsets=np.searchsorted(layout.choice, np.arange(choice_count + 1)).astype(np.uint32),
        target=target.astype(np.uint32),
        probability=probability / total_probability_by_choice[layout.choice],
        reward=all_rewards[:transition_count],
        observation=environment.observation.astype(np.uint32),
        final_reward=all_rewards[transition_count:],
        start_states=start_states.astype(np.uint32),
        start_probability=start_probability / start_probability.sum(),
        action_count=max(environment.space.radices),
        entry_count=environment.space.length,
        horizon=int(min(environment.horizon, INFINITE_HORIZON)),
        discount=environment.discount,
        is_deterministic=environment.is_deterministic,
        has_rounding_error=environment.has_rounding_error,
        has_integer_returns=environment.has_integer_returns,
        has_mixed_sign_rewards=bool(all_rewards.min() < 0 < all_rewards.max()),
        residues=NO_RESIDUES,
        discount_complement=1 - environment.discount,
        worst_fitness=math.inf if environment.minimise else -math.inf,
        state_class=np.zeros(0, np.uint32),
        factor_size=0,
    )


def _parse_rational_model(environment: TabularModel, layout: _TransitionLayout, model: KernelModel) -> RationalModel:
    """Return the numbers of ``model`` as fractions. Probabilities are parsed as they were before normalisation."""
    exact_probabilities = environment.exact_probabilities
    if environment.letter_weights is None:
        floats = environment.transitions.probability[layout.source_row]
        probability = rationals.parse_probabilities(floats, layout.choice, exact_probabilities)
    else:
        by_row = parse_mixed_probabilities(environment, environment.letter_weights)
        probability = rationals.Rationals(by_row.distinct, by_row.indices[layout.source_row])
    start_probability = environment.start[model.start_states]
    start_group = np.zeros(start_probability.size, np.int64)  # The start states form one distribution.
    return RationalModel(
        probability=probability,
        reward=rationals.parse_numbers(model.reward),
        final_reward=rationals.parse_numbers(model.final_reward),
        start_probability=rationals.parse_probabilities(start_probability, start_group, exact_probabilities),
        discount=rationals.parse_discount(model.discount),
    )
