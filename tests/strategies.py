"""Hypothesis strategies for models, tables and maps. Every part is drawn by Hypothesis, so a failure shrinks.

Strategies are named by the plural of what they generate, as Hypothesis's own are.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

from hypothesis import strategies as st

from tests.helpers import create_environment
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import Model, Outcome, PolicyResult, evaluate_model, list_policies

INTEGER_REWARD_SETS = ([0, 1, 2, 5], [-1, 0, 1], [0, 0, 0, 0, 1], [-1])
DECIMAL_REWARDS = [Fraction(tenths, 10) for tenths in (0, 0, 1, 2, -3)]
STOCHASTIC_OUTCOME_WEIGHTS = ([1], [1, 1], [1, 1, 1], [1, 9], [0, 1])
FITNESS_SETS = ([0, 1], [0, 1, 2, 3.5], [0] * 12 + [1, 2, -1], range(1000))

neighbourhoods = st.sampled_from(["any", "turn", "step"])


def fixed_lists(elements, length):
    return st.lists(elements, min_size=length, max_size=length)


@cache
def flags(true_share):
    """Booleans that are True in about ``true_share`` of draws, and that shrink to False."""
    true_count = round(20 * true_share)
    return st.sampled_from([False] * (20 - true_count) + [True] * true_count)


@st.composite
def outcome_lists(draw, states, rewards, weight_lists):
    """Draw the outcomes of one choice. The arguments are strategies, which take longer to create than to draw from."""
    weights = draw(weight_lists)
    outcomes = []
    for weight in weights:
        outcomes.append(
            Outcome(
                probability=Fraction(weight, sum(weights)),
                next_state=draw(states),
                reward=draw(rewards),
                is_terminal=draw(flags(0.15)),
            )
        )
    return outcomes


@st.composite
def models(draw, is_stochastic=False, max_policy_count=300, rewards=None):
    """Models with aliased observations, cycles, unreachable states and horizons that truncate episodes.

    With ``is_stochastic`` they may have stochastic transitions, several start states, a discount and decimal rewards.
    """
    action_count = draw(st.integers(2, 6))
    entry_counts = [count for count in range(1, 10) if action_count**count <= max_policy_count]
    entry_count = draw(st.sampled_from(entry_counts[-3:]))
    aliased_observations = draw(st.lists(st.sampled_from(range(entry_count)), max_size=3))
    observations = draw(st.permutations([*range(entry_count), *aliased_observations]))
    state_count = len(observations)

    reward_sets = list(INTEGER_REWARD_SETS)
    weight_lists = [[1]]
    start_count = 1
    discount = Fraction(1)
    if is_stochastic:
        reward_sets += [DECIMAL_REWARDS] * len(INTEGER_REWARD_SETS)
        weight_lists = draw(st.sampled_from([STOCHASTIC_OUTCOME_WEIGHTS, [[1]]]))
        start_count = min(state_count, draw(st.sampled_from([1, 1, 3])))
        discount = draw(st.sampled_from([Fraction(1), Fraction(9, 10)]))
    if rewards is None:
        rewards = draw(st.sampled_from(reward_sets))

    states = st.sampled_from(range(state_count))
    outcomes = outcome_lists(states, st.sampled_from(rewards), st.sampled_from(weight_lists))
    outcomes_by_action = fixed_lists(outcomes, action_count)
    start_states = draw(st.permutations(range(state_count)))[:start_count]
    final_rewards = [0] * state_count
    if draw(st.booleans()):
        final_rewards = draw(fixed_lists(st.sampled_from(rewards), state_count))
    max_horizon = 6 if is_stochastic else 14
    return Model(
        outcomes=draw(fixed_lists(outcomes_by_action, state_count)),
        observations=observations,
        start_probabilities=[Fraction(state in start_states, start_count) for state in range(state_count)],
        final_rewards=final_rewards,
        horizon=draw(st.sampled_from(range(max_horizon, 0, -1))),
        discount=discount,
        actions="abcdef"[:action_count],
    )


@dataclass(frozen=True)
class EnvironmentCase:
    """A model and its settings. ``environment`` is the product's form, and ``reference`` the expected landscape."""

    model: Model
    neighbourhood: str = "any"
    minimise: bool = False
    completes: bool = False

    @cached_property
    def environment(self):
        return create_environment(
            self.model, neighbourhood=self.neighbourhood, minimise=self.minimise, completes=self.completes
        )

    @cached_property
    def reference(self):
        results = evaluate_model(self.model, self.completes, self.minimise)
        return ReferenceLandscape(results, self.model.alphabets, self.neighbourhood, self.minimise)


@st.composite
def environment_cases(draw, is_stochastic=False, max_policy_count=300):
    return EnvironmentCase(
        model=draw(models(is_stochastic, max_policy_count)),
        neighbourhood=draw(neighbourhoods),
        minimise=draw(st.booleans()),
        completes=not is_stochastic and draw(flags(0.7)),
    )


@dataclass(frozen=True)
class TableCase:
    """``columns`` is the source, in shuffled order, and ``options`` are the keywords to ingest it with."""

    columns: dict
    options: dict

    @cached_property
    def reference(self):
        fitness_by_policy = dict(zip(self.columns["policy"], self.columns["fitness"], strict=True))
        alphabets = self.options["alphabet"].split()
        present_policies = [policy for policy in list_policies(alphabets) if policy in fitness_by_policy]
        results = {policy: PolicyResult(fitness_by_policy[policy]) for policy in present_policies}
        return ReferenceLandscape(results, alphabets, self.options["neighbourhood"], self.options["minimise"])


@st.composite
def alphabet_lists(draw, max_policy_count):
    """Alphabets of 1 to 5 letters in any order. The last has at least two, so the first two policies are neighbours."""
    alphabets = []
    while 5 * math.prod(len(alphabet) for alphabet in alphabets) <= max_policy_count and len(alphabets) < 8:
        radix = draw(st.sampled_from(range(1 if alphabets else 2, 6)))
        letters = draw(st.permutations("ABCDE"))
        alphabets.insert(0, "".join(letters[:radix]))
    return alphabets


@st.composite
def table_cases(draw, max_policy_count=200):
    """Tables with many ties, and perhaps with missing policies."""
    alphabets = draw(alphabet_lists(max_policy_count))
    policies = list_policies(alphabets)
    missing_share = draw(st.sampled_from([0, 0, 0.2, 0.7]))
    if missing_share:
        policies = policies[:2] + [policy for policy in policies[2:] if not draw(flags(missing_share))]
    fitness_values = st.sampled_from(draw(st.sampled_from(FITNESS_SETS))).map(float)
    columns = {
        "policy": draw(st.permutations(policies)),
        "fitness": draw(fixed_lists(fitness_values, len(policies))),
    }
    options = {
        "alphabet": " ".join(alphabets),
        "neighbourhood": draw(neighbourhoods),
        "minimise": draw(st.booleans()),
    }
    return TableCase(columns, options)


@st.composite
def maps(draw, height, width, marks, free_cell_count):
    """Draw the rows of a map. Of its ``free_cell_count`` free cells, one holds each letter of ``marks``."""
    letters = marks.ljust(free_cell_count, ".").ljust(height * width, "#")[: height * width]
    cells = "".join(draw(st.permutations(letters)))
    return [cells[row * width : (row + 1) * width] for row in range(height)]
