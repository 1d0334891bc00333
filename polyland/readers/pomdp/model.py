"""Builds a tabular model from a POMDP or MDP file.

For an MDP, the model's states are the file's. For a POMDP, a state is the pair of the file's state and the latest
observation, which is "nothing yet" at the start of an episode. A policy maps that observation to an action.
"""

import math
from fractions import Fraction
from operator import itemgetter

from polyland.environments.keywords import SourceKeywords
from polyland.environments.model import MAX_TRANSITIONS
from polyland.errors import LimitError
from polyland.execution.progress import Progress
from polyland.options import ProblemOptions
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.model_settings import get_model_settings
from polyland.readers.pomdp.declarations import PomdpFile, parse_values
from polyland.readers.pomdp.tables import ProbabilityTableReader, RewardTable, convert_to_distribution
from polyland.readers.simulator import Simulator, explore_simulator

_INITIAL_OBSERVATION = "nothing yet"
_MAX_CHOICES = MAX_TRANSITIONS // 4
_REWARD_WORDS = ("reward", "rewards")
_COST_WORDS = ("cost", "costs")

type _PomdpState = tuple[str, str]
"""The names of the file's state and of the latest observation."""

type _Outcome[State] = tuple[Fraction, State, float, bool]


class _StepFunctions:
    """The file's tables as step functions over names. No transition ends an episode."""

    def __init__(self, file: PomdpFile) -> None:
        self._file = file
        reader = ProbabilityTableReader(file)
        self._transition_table = reader.read_table("T", file.states)
        self._observation_table = reader.read_table("O", file.observations)
        self._reward_table = RewardTable(file)

    def list_mdp_outcomes(self, state_name: str, action_name: str) -> list[_Outcome[str]]:
        """Return an outcome for each next state."""
        states = self._file.states
        state = states.index_by_name[state_name]
        action = self._file.actions.index_by_name[action_name]
        outcomes = []
        for next_state, probability in self._transition_table[action, state].items():
            reward = self._reward_table.get_reward(action, state, next_state)
            outcomes.append((probability, states.names[next_state], reward, False))
        return outcomes

    def list_pomdp_outcomes(self, pomdp_state: _PomdpState, action_name: str) -> list[_Outcome[_PomdpState]]:
        """Multiply a row of T by the rows of O of its next states. The latest observation has no effect."""
        state_name, _ = pomdp_state
        file = self._file
        state = file.states.index_by_name[state_name]
        action = file.actions.index_by_name[action_name]
        outcomes = []
        for next_state, transition_probability in self._transition_table[action, state].items():
            for observation, observation_probability in self._observation_table[action, next_state].items():
                probability = transition_probability * observation_probability
                next_pomdp_state = (file.states.names[next_state], file.observations.names[observation])
                reward = self._reward_table.get_reward(action, state, next_state, observation)
                outcomes.append((probability, next_pomdp_state, reward, False))
        return outcomes


def read_pomdp(text: str, options: ProblemOptions, progress: Progress) -> TabularProblem:
    """Build the model of the POMDP or MDP file ``text``. A discount in ``options`` replaces the file's.

    Raises:
        SourceError: If the file is malformed.
        SettingError: If an option is invalid or does not apply.
        LimitError: If the model is too large.
    """
    options.reject_other_options("a POMDP file", "horizon", "neighbourhood", "discount", "tolerance")
    file = PomdpFile(text)
    if len(file.states) * len(file.actions) > _MAX_CHOICES:
        raise LimitError(
            f"{len(file.states):,} states with {len(file.actions)} actions exceed "
            f"the limit of {_MAX_CHOICES:,} state-action pairs."
        )
    step_functions = _StepFunctions(file)
    keywords: SourceKeywords = {**_read_file_keywords(file), **get_model_settings(options)}
    start_distribution = convert_to_distribution(file.read_start_distribution(), "start")
    probability_by_name = {file.states.names[state]: fraction for state, fraction in start_distribution.items()}
    horizon = math.inf if options.horizon is None else options.horizon

    if file.has_observations:
        simulator = Simulator(
            step=step_functions.list_pomdp_outcomes,
            start={(name, _INITIAL_OBSERVATION): fraction for name, fraction in probability_by_name.items()},
            actions=file.actions.names,
            horizon=horizon,
            observe=itemgetter(1),
            classify=itemgetter(0),
            observations=[_INITIAL_OBSERVATION, *file.observations.names],
        )
    else:
        simulator = Simulator(
            step=step_functions.list_mdp_outcomes,
            start=probability_by_name,
            actions=file.actions.names,
            horizon=horizon,
            observations=file.states.names,
        )
    problem, _ = explore_simulator(simulator, TabularProblem, progress, **keywords)
    return problem


def _read_file_keywords(file: PomdpFile) -> SourceKeywords:
    """Return the model's kind, and the file's own discount and direction of optimisation."""
    keywords = SourceKeywords(kind="pomdp" if file.has_observations else "mdp")
    discount_statement = file.find_last_statement("discount")
    if discount_statement is not None:
        keywords["discount"] = parse_values(discount_statement).item()
    values_statement = file.find_last_statement("values")
    if values_statement is not None:
        word = values_statement.words[0]
        if word.lower() not in _REWARD_WORDS + _COST_WORDS:
            raise values_statement.create_error(f"expected reward or cost, but found '{word}'")
        keywords["minimise"] = word.lower() in _COST_WORDS
    return keywords
