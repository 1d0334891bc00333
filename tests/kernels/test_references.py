"""Named tuples that kernels take by reference."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from polyland.kernels.compiler import compile_inline
from polyland.kernels.references import pass_by_reference


@pass_by_reference
class Terms(NamedTuple):
    is_negated: bool
    values: np.ndarray
    offset: float


@pass_by_reference
class Accumulator(NamedTuple):
    column: int
    terms: Terms
    totals: np.ndarray


@compile_inline
def read_term(terms, row, column):
    value = terms.values[row, column] + terms.offset
    return -value if terms.is_negated else value


@numba.njit(_nrt=False)
def accumulate_column(accumulator):
    for row in range(accumulator.terms.values.shape[0]):
        accumulator.totals[0] += read_term(accumulator.terms, row, accumulator.column)


@pytest.mark.parametrize(
    ("terms", "expected_total"),
    [
        (Terms(False, np.array([[1.0, 2.0], [3.0, 4.0]]), 0.25), 6.5),
        (Terms(True, np.array([[1.0, 2.0], [3.0, 4.0]]), 0.5), -7),
        (Terms(False, np.array([[1, 2], [3, 4]], np.uint8).T, 0), 7),
    ],
    ids=["floats", "other values", "other field types"],
)
def test_kernel_reads_nested_fields_and_writes_array(terms, expected_total):
    accumulator = Accumulator(column=1, terms=terms, totals=np.zeros(1))
    accumulate_column(accumulator)
    assert accumulator.totals[0] == expected_total


def test_kernel_rejects_unknown_field():
    read_unknown_field = numba.njit(lambda terms: terms.scale)
    with pytest.raises(numba.TypingError, match="scale"):
        read_unknown_field(Terms(False, np.zeros(1), 0.0))
