"""Decides whether the counters of an environment leave its model independent of time.

They do if their only effect is to end every episode after the same number of steps, with no change of reward, and
perhaps to make the reward of some final steps linear in time, as MiniGrid does. Otherwise they are state.
"""

import math
from fractions import Fraction

from polyland.readers.gymnasium.signals import Restart
from polyland.readers.gymnasium.state.counters import Clock, Counter
from polyland.readers.gymnasium.state.fields import COUNTER_HYPOTHESES
from polyland.readers.gymnasium.transition_graph import Distribution, TransitionGraph


class TimeDependence:
    """Sets ``step_limit`` and ``reward_slope`` of a graph, or refutes the hypotheses of the counters.

    Args:
        is_discounted: If so, a reward that is linear in time has no equivalent that is independent of it.
    """

    def __init__(self, graph: TransitionGraph, clock: Clock, *, is_discounted: bool) -> None:
        self._graph = graph
        self._clock = clock
        self._is_discounted = is_discounted
        self._earliest_change_time = math.inf
        self._last_step_time: float | None = None
        """The change time of every transition that does not end the episode."""

    def split_reward(self, reward: Counter, *, ends: bool) -> tuple[float, Fraction]:
        """Return the intercept and the slope of a reward that depends on time."""
        slope = Fraction(reward.slope)
        if not ends or self._is_discounted or self._graph.reward_slope not in (None, slope):
            reward.refute()
        self._graph.reward_slope = slope
        return float(reward.intercept), slope

    def record_transition(self, outcomes: Distribution, change_time: float) -> None:
        """Check that a transition's ``outcomes``, which hold before ``change_time``, hold until the last step."""
        if change_time == self._last_step_time:
            return
        self._earliest_change_time = min(self._earliest_change_time, change_time)
        if not all(self._graph.is_final[target] for target, _, _ in outcomes):
            if self._last_step_time is not None:
                self.refute_counters()
            self._last_step_time = change_time
            self._graph.step_limit = None if change_time == math.inf else int(change_time) + 1
        if self._last_step_time is not None and self._earliest_change_time < self._last_step_time:
            self.refute_counters()

    def check_last_step(self, outcomes: Distribution, last_outcomes: Distribution) -> None:
        """Check that the outcomes at the change time all end the episode, with the usual rewards."""
        is_ending = all(self._graph.is_final[target] for target, _, _ in last_outcomes)
        if not is_ending or _sum_by_reward(outcomes) != _sum_by_reward(last_outcomes):
            self.refute_counters()

    def refute_counters(self) -> None:
        """Restart the exploration with concrete values for the counters whose comparisons change."""
        for field in self._clock.compared_fields:
            field.discard_hypotheses(*COUNTER_HYPOTHESES)
        raise Restart


def _sum_by_reward(outcomes: Distribution) -> dict[tuple[float, Fraction | None], Fraction]:
    """Return the probability of each reward, with its slope."""
    probability_by_reward: dict[tuple[float, Fraction | None], Fraction] = {}
    for (_, reward, slope), probability in outcomes.items():
        if (reward, slope) in probability_by_reward:
            probability_by_reward[reward, slope] += probability
        else:
            probability_by_reward[reward, slope] = probability
    return probability_by_reward
