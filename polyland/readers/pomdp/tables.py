"""The tables T, O and R of a POMDP or MDP file. Where two statements set one element, the later one applies."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from polyland.array_types import Float64Array
from polyland.environments.model import MAX_TRANSITIONS
from polyland.environments.rationals import parse_probabilities
from polyland.errors import LimitError, SourceError
from polyland.readers.pomdp.declarations import (
    WILDCARD,
    Domain,
    PomdpFile,
    SparseRow,
    convert_to_sparse_row,
    parse_values,
)
from polyland.readers.pomdp.parser import Statement

type Distribution = dict[int, Fraction]
"""Positive probabilities that sum to exactly 1, in ascending order of index."""

type ProbabilityTable = dict[tuple[int, int], Distribution]
"""A distribution for each (action, state)."""

_ROW_SUM_TOLERANCE = 1e-5 + 1e-12
"""A row's sum may differ from 1 by 1e-5. The second term allows for the rounding of that sum."""
_PROBABILITY_AXIS_COUNT = 3
"""T has the axes (action, state, next state), and O has (action, next state, observation)."""
_MAX_REWARD_ARRAY_AXES = 2
"""The numbers of an R statement are a scalar, a row or a matrix."""


class ProbabilityTableReader:
    """Reads T and O, and limits the total number of values that their statements expand to."""

    def __init__(self, file: PomdpFile) -> None:
        self._file = file
        self._value_count = 0

    def read_table(self, letter: str, columns: Domain) -> ProbabilityTable:
        """Apply all statements of one table in order, and validate each row.

        Args:
            letter: "T" or "O".
            columns: The domain of the last axis. If it is empty, so is the result.

        Raises:
            SourceError: If a statement is malformed, or if a row is not a distribution.
            LimitError: If the file sets too many values.
        """
        file = self._file
        rows: dict[tuple[int, int], SparseRow] = defaultdict(dict)
        for statement in file.list_statements(letter.lower()):
            self._apply_statement(statement, columns, rows)
        table: ProbabilityTable = {}
        if len(columns) == 0:
            return table
        for action, action_name in enumerate(file.actions.names):
            for state, state_name in enumerate(file.states.names):
                row_name = f"{letter}: {action_name} : {state_name}"
                table[action, state] = convert_to_distribution(rows[action, state], row_name)
        return table

    def _apply_statement(self, statement: Statement, columns: Domain, rows: dict[tuple[int, int], SparseRow]) -> None:
        """Overwrite the elements of ``rows`` that ``statement`` selects."""
        # Without numbers, the last word stands for them: uniform, identity or reset.
        selectors = statement.words if statement.numbers else statement.words[:-1]
        if len(columns) == 0:
            raise statement.create_error("O: needs observations")
        if len(selectors) > _PROBABILITY_AXIS_COUNT:
            raise statement.create_error("expected at most three names or indices")
        padded_selectors = [*selectors, WILDCARD, WILDCARD]  # The state and the column are optional.
        action_word, state_word, column_word = padded_selectors[:_PROBABILITY_AXIS_COUNT]
        actions = self._file.actions.resolve_word(action_word, statement)
        states = self._file.states.resolve_word(state_word, statement)
        column_indices = columns.resolve_word(column_word, statement)
        self._increment_value_count(statement, len(actions) * len(states))

        if column_word != WILDCARD:
            probability = parse_values(statement).item()
            for action, state in product(actions, states):
                rows[action, state][column_indices[0]] = probability
            return
        row_by_state = self._expand_rows(statement, len(selectors), len(columns))
        self._increment_value_count(statement, len(actions) * sum(len(row_by_state[state]) for state in states))
        for action, state in product(actions, states):
            rows[action, state] = dict(row_by_state[state])

    def _expand_rows(self, statement: Statement, selector_count: int, column_count: int) -> list[SparseRow]:
        """Return the row that ``statement`` gives each state. The states may share one dictionary."""
        state_count = len(self._file.states)
        if selector_count == _PROBABILITY_AXIS_COUNT:
            return [_create_constant_row(parse_values(statement).item(), column_count)] * state_count
        if statement.numbers:
            if selector_count == 1:
                matrix = parse_values(statement, state_count, column_count)
                return [convert_to_sparse_row(matrix_row) for matrix_row in matrix]
            return [convert_to_sparse_row(parse_values(statement, column_count))] * state_count

        shorthand = statement.words[-1].lower()
        if shorthand == "uniform":
            return [_create_constant_row(1 / column_count, column_count)] * state_count
        if shorthand == "identity" and selector_count == 1 and column_count == state_count:
            return [{state: 1.0} for state in range(state_count)]
        if shorthand == "reset" and statement.keyword == "t":
            return [self._file.read_start_distribution()] * state_count
        raise statement.create_error(
            f"expected numbers, uniform, identity or reset, but found '{statement.words[-1]}', which does not fit"
        )

    def _increment_value_count(self, statement: Statement, value_count: int) -> None:
        """Add ``value_count`` to the total before the values are written, and raise ``LimitError`` above the limit."""
        self._value_count += value_count
        if self._value_count > MAX_TRANSITIONS:
            raise LimitError(
                f"Line {statement.line_number}: the file sets over {MAX_TRANSITIONS:,} values, which is the limit."
            )


class _RewardRule(NamedTuple):
    """The numbers of one R statement."""

    precedence: int
    """The statement's position among the R statements."""
    selector_count: int
    values: Float64Array
    """Indexed by the axes that follow the selectors."""


class RewardTable:
    """R, with the axes (action, state, next state) and, in a POMDP, observation.

    The full table can be far larger than the file, so wildcards are not expanded. The statements are grouped by the
    axes that they fix, and a look-up probes each group once.
    """

    def __init__(self, file: PomdpFile) -> None:
        self._domains = [file.actions, file.states, file.states]
        if file.has_observations:
            self._domains.append(file.observations)
        self._rules_by_fixed_axes: dict[tuple[int, ...], dict[tuple[int, ...], _RewardRule]] = defaultdict(dict)
        for precedence, statement in enumerate(file.list_statements("r")):
            self._add_rule(statement, precedence, file.has_observations)

    def get_reward(self, *indices: int) -> float:
        """Return the reward at one index per axis, from the last statement that covers it; by default 0."""
        last_rule = None
        for fixed_axes, rules in self._rules_by_fixed_axes.items():
            rule = rules.get(tuple(indices[axis] for axis in fixed_axes))
            if rule is not None and (last_rule is None or rule.precedence > last_rule.precedence):
                last_rule = rule
        if last_rule is None:
            return 0.0
        return float(last_rule.values[indices[last_rule.selector_count :]])

    def _add_rule(self, statement: Statement, precedence: int, has_observations: bool) -> None:
        """Validate an R statement, and index it by the axes that it fixes."""
        axis_count = len(self._domains)
        selectors = statement.words
        if not has_observations and selectors[axis_count:] == [WILDCARD]:
            selectors = selectors[:axis_count]  # An MDP file may keep the POMDP form, with * for the observation.
        min_selector_count = axis_count - _MAX_REWARD_ARRAY_AXES
        if not (statement.numbers and min_selector_count <= len(selectors) <= axis_count):
            raise statement.create_error(
                f"expected {min_selector_count} to {axis_count} names or indices after R, and then numbers"
            )
        fixed_axes = []
        fixed_indices: list[int] = []
        for axis, word in enumerate(selectors):
            if word != WILDCARD:
                fixed_axes.append(axis)
                fixed_indices.extend(self._domains[axis].resolve_word(word, statement))
        shape = [len(domain) for domain in self._domains[len(selectors) :]]
        rule = _RewardRule(precedence, len(selectors), parse_values(statement, *shape))
        self._rules_by_fixed_axes[tuple(fixed_axes)][tuple(fixed_indices)] = rule


def convert_to_distribution(row: SparseRow, row_name: str) -> Distribution:
    """Convert ``row`` to exact fractions. Raise ``SourceError``, with ``row_name``, if it is not a distribution."""
    indices = sorted(index for index, probability in row.items() if probability != 0)
    probabilities = tuple(row[index] for index in indices)
    total = sum(probabilities)
    if min(probabilities, default=0) < 0 or not abs(total - 1) <= _ROW_SUM_TOLERANCE:
        raise SourceError(
            f"The probabilities of {row_name} sum to {total:.8g}. None may be negative, and they must sum to 1."
        )
    return dict(zip(indices, _convert_to_fractions(probabilities), strict=True))


@lru_cache(maxsize=4096)
def _convert_to_fractions(probabilities: tuple[float, ...]) -> Sequence[Fraction]:
    """Convert one row to fractions that sum to 1. The result is cached, because a file repeats few distinct rows."""
    row_indices = np.zeros(len(probabilities), int)
    return parse_probabilities(np.array(probabilities), row_indices).to_list()


def _create_constant_row(probability: float, column_count: int) -> SparseRow:
    """Create a row with ``probability`` in every column."""
    if probability == 0:
        return {}
    return dict.fromkeys(range(column_count), probability)
