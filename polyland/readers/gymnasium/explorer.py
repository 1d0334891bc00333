"""Finds an environment's states and transitions by running its own ``reset`` and ``step``, breadth first.

``draws`` enumerates the outcomes of each call, and ``state`` captures and restores the environment between calls.
"""

import math
from collections import deque
from collections.abc import Hashable
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

from polyland.environments.model import MAX_OBSERVATIONS
from polyland.errors import PolylandError, SourceError
from polyland.execution.progress import Advance
from polyland.limits import Limits
from polyland.readers.gymnasium.calls import convert_reward, create_env_error
from polyland.readers.gymnasium.draws.branching import Brancher
from polyland.readers.gymnasium.draws.generators import PYTHON_RANDOM, draw_context
from polyland.readers.gymnasium.draws.loops import LoopMonitor
from polyland.readers.gymnasium.draws.uniform import UniformDraw
from polyland.readers.gymnasium.instrumentation import InstrumentedEnv
from polyland.readers.gymnasium.signals import EnumerationLimitError, NotEnumerableError, Restart
from polyland.readers.gymnasium.state.capture import Snapshot, restore_snapshot
from polyland.readers.gymnasium.state.counters import Counter
from polyland.readers.gymnasium.state.statistics import describe_most_varied_field
from polyland.readers.gymnasium.state.tracker import StateTracker
from polyland.readers.gymnasium.task import ObservationTable, TabularTask
from polyland.readers.gymnasium.time_dependence import TimeDependence
from polyland.readers.gymnasium.transition_graph import Distribution, Outcome, TransitionGraph

_PILOT_STEP_COUNT = 100
_STATISTICS_STATE_COUNT = 2000
_NEGLIGIBLE_PROBABILITY = 1e-12
_ALWAYS_RESET_COUNT = 1000
_RESET_INTERVAL = 32
"""``reset`` is tried after the first ``_ALWAYS_RESET_COUNT`` states and endings, and then after one in this many."""
_MAX_LATER_STARTS = 12
DEPENDENT_EPISODES_MESSAGE = (
    "An episode depends on those before it, so a policy has no single fitness. Something that matters is kept across "
    "reset, such as a curriculum's count, a generator that is seeded once, or the statistics of NormalizeReward."
)


class ExplorationSettings(NamedTuple):
    """How far an exploration goes."""

    max_depth: int | float
    """The user's horizon, or else the step limit of the outer wrappers, or else infinity."""
    is_discounted: bool
    limits: Limits


def explore_env(
    instrumented: InstrumentedEnv, task: TabularTask, settings: ExplorationSettings, advance: Advance
) -> TransitionGraph:
    """Explore until no hypothesis is refuted. ``advance`` is called with the number of expanded states.

    Raises:
        NotEnumerableError: The environment has infinitely many outcomes, or state that cannot be captured.
        EnumerationLimitError: It has too many states or branches.
        SourceError: Its code raises an exception, or returns an invalid value.
    """
    roots = [instrumented.env, *instrumented.substitutes.global_substitutes]
    tracker = StateTracker(roots, instrumented.original_graph, instrumented.registry, instrumented.user_code)
    loop_monitor = LoopMonitor(tracker.capture_frame)

    def add_merge_points() -> None:
        """Restart if the current draw is in a loop that has no merge point yet."""
        if loop_monitor.add_merge_points():
            instrumented.registry.needs_restart = True
            raise Restart

    with loop_monitor.install():
        while True:
            brancher = Brancher(settings.limits.max_branches, add_merge_points)
            try:
                with tracker.start_exploration():
                    return _Explorer(instrumented, task, settings, tracker, brancher).explore(advance)
            except Restart:
                continue
            finally:
                draw_context.brancher = None


class _Explorer:
    """One exploration, under fixed hypotheses."""

    def __init__(
        self,
        instrumented: InstrumentedEnv,
        task: TabularTask,
        settings: ExplorationSettings,
        tracker: StateTracker,
        brancher: Brancher,
    ) -> None:
        self._instrumented = instrumented
        self._caller = instrumented.caller
        self._task = task
        self._settings = settings
        self._tracker = tracker
        self._brancher = brancher
        self._walker = tracker.step_walker
        self._clock = self._walker.clock
        self._caches = self._walker.caches
        self._max_depth = settings.max_depth
        self._sampler = PYTHON_RANDOM(0)
        self._observations = ObservationTable(task.select_observation)
        self._transition_count = 0
        self._reset_run_count = 0

        # The arguments of the next run.
        self._snapshot = tracker.initial_snapshot
        self._action_index = 0
        self._depth = 0
        self._clear_graph()

    def _clear_graph(self) -> None:
        """Forget every state."""
        self._graph = TransitionGraph(observations=self._observations)
        self._time_dependence = TimeDependence(self._graph, self._clock, is_discounted=self._settings.is_discounted)
        self._state_by_key: dict[Hashable, int] = {}
        self._final_state_by_key: dict[Hashable, int] = {}
        self._queue: deque[tuple[int, int, Snapshot]] = deque()
        """Each state to expand, with its depth and its snapshot."""
        self._byte_count = 0
        self._last_snapshots: dict[Hashable, Snapshot] = {}
        """By index or key, states in which an episode can stop."""
        self._stop_count = 0

    def explore(self, advance: Advance) -> TransitionGraph:
        """Return the graph, or raise ``Restart``."""
        try:
            self._run_plain_episode()
            self._run_pilot()
            self._observations = ObservationTable(self._task.select_observation)
            self._clear_graph()
            self._graph.start = self._enumerate_starts(self._tracker.initial_snapshot)
            self._expand_states(advance)
            self._explore_later_episodes(advance)
        except PolylandError:
            self._tracker.check_hypotheses()
            raise
        except Exception as error:  # The user's code may raise anything.
            self._brancher.raise_if_failed()
            self._tracker.refute_by_exception(error)
            raise self._create_branch_error(error) from error
        self._tracker.check_constants()
        self._tracker.frozen_tables.check_tables()
        return self._graph

    def _create_branch_error(self, error: Exception) -> PolylandError:
        """Return the error for an exception in the current run. One that real episodes never meet is a limit."""
        env_error = create_env_error(error)
        probability = self._brancher.run_probability
        if probability >= _NEGLIGIBLE_PROBABILITY:
            return env_error
        return EnumerationLimitError(
            f"{env_error}. That branch has the probability {probability:.1e}. Redraw in an unbounded while loop."
        )

    def _run_plain_episode(self) -> None:
        """Run a short real episode with random actions, to find what varies."""
        draw_context.brancher = None
        observation = self._instrumented.start_real_episode(0)
        for _ in range(int(min(_PILOT_STEP_COUNT, self._max_depth))):
            action_index = self._sampler.choice(self._task.list_allowed_actions(observation))
            observation, _, ends = self._caller.step(self._task.create_action(action_index))
            if ends:
                break
        self._tracker.check_constants()

    def _explore_later_episodes(self, advance: Advance) -> None:
        """Call ``reset`` where an episode may have stopped. Explore each start distribution that differs by value."""
        start_states = set(self._graph.start)
        while self._last_snapshots:
            _, snapshot = self._last_snapshots.popitem()
            if self._sample_start(snapshot) in start_states:
                continue
            if len(self._graph.later_starts) == _MAX_LATER_STARTS:
                raise SourceError(DEPENDENT_EPISODES_MESSAGE)
            later_start = self._enumerate_starts(snapshot)
            self._graph.later_starts.append(later_start)
            start_states.update(later_start)
            self._expand_states(advance)

    def _sample_start(self, snapshot: Snapshot) -> int:
        """Return one of the states that ``reset`` leads to from ``snapshot``."""
        self._snapshot = snapshot
        self._depth = 0
        if self._task.layout_seeds is not None:
            return self._run_reset(self._sampler.choice(self._task.layout_seeds))
        return self._brancher.sample_outcome(self._run_reset, self._sampler)

    def _run_pilot(self) -> None:
        """Follow one random branch for some steps, so that most hypotheses are refuted before the work is large."""
        draw_context.brancher = self._brancher
        state = self._sample_start(self._tracker.initial_snapshot)
        for _ in range(int(min(_PILOT_STEP_COUNT, self._max_depth))):
            self._snapshot = next(snapshot for index, _, snapshot in self._queue if index == state)
            self._action_index = self._sampler.choice(self._list_allowed_actions(state))
            state, _, _ = self._brancher.sample_outcome(self._run_step, self._sampler)
            self._caches.added_entry_sets.clear()
            if self._graph.is_final[state]:
                break

    def _enumerate_starts(self, snapshot: Snapshot) -> dict[int, Fraction]:
        """Return the probability of each state that ``reset`` leads to from ``snapshot``."""
        self._snapshot = snapshot
        self._depth = 0
        layout_seeds = self._task.layout_seeds
        if layout_seeds is None:
            return self._brancher.enumerate_outcomes(self._run_reset)
        probability_by_state: dict[int, Fraction] = {}
        for seed in layout_seeds:
            state = self._run_reset(seed)
            probability_by_state[state] = probability_by_state.get(state, 0) + Fraction(1, len(layout_seeds))
        return probability_by_state

    def _expand_states(self, advance: Advance) -> None:
        """Record the outcomes of every action, in every state in which an episode can act."""
        self._reset_run_count = self._brancher.run_number
        self._transition_count = 0
        self._stop_count = 0
        graph = self._graph
        while self._queue:
            state, depth, self._snapshot = self._queue.popleft()
            if self._is_stop_tested():
                self._last_snapshots[state] = self._snapshot
            if depth >= self._max_depth or depth == graph.step_limit:
                continue
            self._depth = depth + 1
            outcomes: list[Distribution] = [{} for _ in self._task.actions]
            for action_index in self._list_allowed_actions(state):
                self._action_index = action_index
                outcomes[action_index] = self._enumerate_transition()
                self._check_projected_work()
            graph.outcomes[state] = outcomes
            advance(1)

    def _check_projected_work(self) -> None:
        """Count one transition. Raise ``EnumerationLimitError`` if the queue would take too many runs at this rate."""
        self._transition_count += 1
        limits = self._settings.limits
        run_count = self._brancher.run_number - self._reset_run_count
        if run_count <= limits.max_branches:
            return
        queued_transition_count = len(self._queue) * len(self._task.actions)
        if run_count * (1 + queued_transition_count / self._transition_count) > limits.max_total_branches:
            raise self._create_limit_error(
                f"a projected {limits.max_total_branches:,} calls of step, "
                f"{run_count // self._transition_count:,} for each state and action"
            )

    def _list_allowed_actions(self, state: int) -> range | list[int]:
        """Return the indices of the actions to try in ``state``."""
        return self._task.list_allowed_actions(self._observations.keys[self._graph.observation_indices[state]])

    def _enumerate_transition(self) -> Distribution:
        """Return the outcomes of the current state and action, and check that they hold at any time, with any cache."""
        clock = self._clock
        clock.change_time = math.inf
        outcomes = self._brancher.enumerate_outcomes(self._run_step)
        if self._caches.added_entry_sets:
            for _ in self._caches.iterate_subsets():
                if self._brancher.enumerate_outcomes(self._run_step) != outcomes:
                    self._caches.refute_entries(self._caches.given_entries)

        change_time = clock.change_time if clock.change_time < self._max_depth else math.inf
        self._time_dependence.record_transition(outcomes, change_time)
        if change_time < math.inf:
            clock.time = int(change_time)
            self._time_dependence.check_last_step(outcomes, self._brancher.enumerate_outcomes(self._run_step))
            clock.time = 0
            self._caches.added_entry_sets.clear()
        return outcomes

    def _run_reset(self, seed: int | None = None) -> int:
        """Run ``reset`` from the current snapshot, and return the start state."""
        restore_snapshot(self._snapshot)
        self._caches.start_run()
        self._caches.is_resetting = True
        self._clock.change_time = math.inf
        if seed is None:
            observation = self._caller.reset()
        else:
            draw_context.brancher = None
            observation, _ = self._instrumented.reset_with_seed(seed)
            draw_context.brancher = self._brancher
        self._caches.is_resetting = False
        self._check_run()
        if self._clock.change_time < math.inf:  # It has read how long the last episode was.
            self._time_dependence.refute_counters()
        self._walker.is_after_reset = True
        state = self._register_state(observation)
        self._walker.is_after_reset = False
        return state

    def _is_stop_tested(self) -> bool:
        """Count a state in which an episode can stop, and return whether ``reset`` is to be tried there."""
        self._stop_count += 1
        return self._stop_count <= _ALWAYS_RESET_COUNT or self._stop_count % _RESET_INTERVAL == 0

    def _run_step(self) -> Outcome:
        """Run ``step`` from the current snapshot, and return its outcome."""
        restore_snapshot(self._snapshot)
        caches = self._caches
        if caches.missed_entries or caches.given_entries:
            caches.start_run()
        observation, reward, ends = self._caller.step(self._task.create_action(self._action_index))
        self._check_run()
        if caches.missed_entries:
            caches.finish_run()

        slope = None
        if type(reward) is Counter:
            reward, slope = self._time_dependence.split_reward(reward, ends=ends)
        elif type(reward) is UniformDraw:
            reward.reject_use()
        elif type(reward) is not float:
            reward = convert_reward(reward)
        state = self._register_final_state(observation) if ends else self._register_state(observation)
        return state, reward, slope

    def _check_run(self) -> None:
        """Abort the run that has just returned if it has contradicted a hypothesis, or used hidden entropy."""
        self._brancher.raise_if_aborted()
        self._tracker.check_hypotheses()
        location = draw_context.unclaimed_entropy_location
        if location is not None:
            draw_context.unclaimed_entropy_location = None
            raise NotEnumerableError(f"The generator that is created at {location} cannot be replaced.")

    def _register_state(self, observation: Any) -> int:
        """Return the environment's current state, and enqueue it if it is new."""
        observation_index = self._observations.add_observation(observation)
        key, snapshot, byte_count = self._tracker.capture_state()
        state = self._state_by_key.get((observation_index, key))
        if state is not None:
            return state
        state = self._graph.add_state(observation_index, self._describe_state(), is_final=False)
        self._state_by_key[observation_index, key] = state
        self._queue.append((state, self._depth, snapshot))
        self._byte_count += byte_count
        self._check_limits()
        return state

    def _register_final_state(self, observation: Any) -> int:
        """Return the state for the end of an episode. Only its observation and its label matter."""
        if self._clock.time > 0:
            observation = None  # The last step is only compared with the others.
        elif self._is_stop_tested():
            state_key, snapshot, _ = self._tracker.capture_state()
            self._last_snapshots[state_key] = snapshot
        observation_index = -1 if observation is None else self._observations.add_observation(observation)
        key = (observation_index, None if observation is None else self._describe_state())
        if key not in self._final_state_by_key:
            self._final_state_by_key[key] = self._graph.add_state(*key, is_final=True)
        return self._final_state_by_key[key]

    def _describe_state(self) -> Hashable:
        """Return the label of the environment's current state, or None if the task has none."""
        return self._task.describe_state() if self._task.describe_state else None

    def _check_limits(self) -> None:
        """Raise ``EnumerationLimitError`` if the graph has become too large."""
        limits = self._settings.limits
        if len(self._state_by_key) > limits.max_explored_states:
            raise self._create_limit_error(f"{limits.max_explored_states:,} states")
        if len(self._observations.keys) > MAX_OBSERVATIONS:
            raise self._create_limit_error(f"{MAX_OBSERVATIONS:,} observations")
        if self._byte_count + self._tracker.frozen_tables.byte_count > limits.max_explored_bytes:
            raise self._create_limit_error(f"{limits.max_explored_bytes:,} bytes of states")

    def _create_limit_error(self, amount: str) -> EnumerationLimitError:
        """Return the error for reaching ``amount``, such as "500 states"."""
        state_keys = islice(reversed(self._state_by_key), _STATISTICS_STATE_COUNT)
        message = f"Exploring stopped at the limit of {amount}. {describe_most_varied_field(state_keys)}"
        return EnumerationLimitError(message.strip())
