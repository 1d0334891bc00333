"""The transition table and its constructors."""

import numpy as np
import pytest

from polyland import SourceError
from polyland.environments.transitions import Transitions

ROWS = [(1, 0, 1.0, 4.0, True), (0, 1, 0.25, -1.0, False), (0, 0, 0.75, 2.0, False)]
TABLE = Transitions.from_rows(ROWS)


def test_from_rows_keeps_values_and_order():
    assert list(TABLE.iterate_rows()) == ROWS


def test_columns_are_read_only():
    assert [column.flags.writeable for column in TABLE.columns] == [False] * 5


def test_constructor_leaves_its_argument_writeable():
    rewards = np.zeros(1)

    Transitions(choice=[0], target=[0], probability=[1], reward=rewards, ends=[True])

    assert rewards.flags.writeable


def test_constructor_rejects_columns_of_unequal_length():
    with pytest.raises(SourceError, match="equal length"):
        Transitions(choice=[0, 1], target=[0], probability=[1], reward=[0], ends=[True])


def test_terminal_choices_become_ending_self_loops():
    is_terminal_choice = np.array([[False, True], [False, False], [True, False]])

    table = Transitions.from_terminal_choices(is_terminal_choice)

    assert list(table.iterate_rows()) == [(1, 0, 1, 0, True), (4, 2, 1, 0, True)]


def test_concatenate_appends_selected_rows():
    table = Transitions.concatenate([TABLE, TABLE.select_rows(TABLE.ends)])

    assert list(table.iterate_rows()) == [*ROWS, ROWS[0]]


def test_sort_rows_orders_by_choice_then_target():
    assert list(TABLE.sort_rows().iterate_rows()) == sorted(ROWS)


def test_sum_probabilities_is_zero_for_choice_without_outcomes():
    assert TABLE.sum_probabilities(choice_count=3).tolist() == [1, 1, 0]
