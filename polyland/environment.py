"""The public class for a tabular environment that a user defines in Python."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self, Unpack

from numpy.typing import ArrayLike

from polyland.environments.keywords import ModelSettings
from polyland.execution.progress import Progress, ignore_progress
from polyland.kernels.results import EvaluationResults
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.arrays.model import ModelArrays, read_arrays
from polyland.readers.simulator import Simulator, StepFunction, explore_simulator
lazy from polyland.spaces.codec import PolicyCodec


class Environment(TabularProblem):
    """States, actions and transitions. Create one with ``from_arrays`` or ``from_step``.

    >>> lane = Environment.from_arrays([[0, 1], [0, 2], [2, 2]], -1, horizon=5, terminal=[2], actions="LR")
    >>> lane.evaluate([[1, 1, 0], [1, 0, 0]]).fitness.tolist()
    [-2.0, -5.0]
    """

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        horizon: int | float | None = None,
        start: ArrayLike = 0,
        terminal: ArrayLike | None = None,
        ends: ArrayLike = False,
        observations: ArrayLike | None = None,
        final_rewards: ArrayLike = 0.0,
        actions: str | None = None,
        allowed: ArrayLike | None = None,
        layout: str | None = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
        **settings: Unpack[ModelSettings],
    ) -> Self:
        """Create an environment of S states and A actions from arrays.

        Args:
            transitions: (S, A) next states; or probabilities, dense or sparse, as (S, A, S) or one matrix per action.
            rewards: A scalar, (S,), (S, A), or by next state like ``transitions``. A masked value masks its action,
                and so does -inf (+inf with ``minimise``).
            horizon: The maximum number of actions in an episode. The default is infinity.
            start: One state, or (S,) probabilities.
            terminal: The states that end an episode when entered, as indices or as an (S,) mask of 0 and 1.
            ends: (S, A) or (S, A, S) flags on the transitions that end an episode.
            observations: (S,) the policy entry that each state reads; by default the state's index.
            final_rewards: (S,) the reward for being in each state at the horizon.
            actions: One letter per action; by default 0-9, a-z, A-Z.
            allowed: (S, A) flags on the actions that may be taken.
            layout: "SAS" or "ASS": the order of the axes, where the shape is ambiguous.
            s_indices: The state of each row of ``transitions`` and ``rewards``, if the rows are state-action pairs.
            a_indices: The action of each such row.
            **settings: ``minimise``, ``neighbourhood``, ``discount``, ``tolerance`` and ``completes``.

        Raises:
            PolylandError: If an array or a setting is invalid.
        """
        arrays = ModelArrays(
            transitions=transitions,
            rewards=rewards,
            horizon=horizon,
            start=start,
            terminal=terminal,
            ends=ends,
            observations=observations,
            final_rewards=final_rewards,
            actions=actions,
            allowed=allowed,
            layout=layout,
            s_indices=s_indices,
            a_indices=a_indices,
        )
        return read_arrays(arrays, cls, **settings)

    @classmethod
    def from_step(
        cls,
        step: StepFunction,
        start: Any,
        *,
        actions: int | Sequence[Any],
        horizon: int | float | None = None,
        observe: Callable[[Any], Hashable] | None = None,
        observations: Iterable[Hashable] = (),
        progress: Progress = ignore_progress,
        **settings: Unpack[ModelSettings],
    ) -> Self:
        """Create an environment from all the states that a simulator can reach. States are any hashable values.

        Args:
            step: Returns the outcomes (probability, next state, reward, ends) of a state and an action. An empty list
                masks the action.
            start: One state, or a dict of states and their probabilities.
            actions: The action count, the actions' letters, or a list of the values to pass to ``step``.
            horizon: The maximum number of actions in an episode. The default is infinity.
            observe: Returns the observation of a state; by default the state itself.
            observations: The observations of the first entries, in order. Others are numbered in order of discovery.
            progress: Reports the number of explored states.
            **settings: As for ``from_arrays``.

        Raises:
            PolylandError: If an outcome or a setting is invalid, or if the simulator has too many states.
        """
        simulator = Simulator(
            step=step, start=start, actions=actions, horizon=horizon, observe=observe, observations=observations
        )
        environment, _ = explore_simulator(simulator, cls, progress, **settings)
        return environment

    def evaluate(self, policies: Any, *, reading: str | None = None) -> EvaluationResults:
        """Evaluate ``policies``, and store nothing.

        Args:
            policies: In any form that ``Landscape.evaluate`` accepts, except a file.
            reading: As for ``Landscape.evaluate``.
        """
        digits = PolicyCodec(self.description, self, reading).parse(policies)
        return self.evaluate_batch(digits)
