"""Tables in memory: data frames, dense arrays and fitness functions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polyland import PolylandError
from tests.readers.tables.helpers import get_fitness_by_policy, load_problem
from tests.reference.problems import list_policies

DENSE_FITNESS = np.arange(27.0).reshape(3, 3, 3) % 5
COLUMNS = {"policy": list_policies(["012"] * 3), "fitness": DENSE_FITNESS.ravel()}
SPACE_OPTIONS = {"alphabet": "012", "length": 3}
THREE_BITS = {"alphabet": "01", "length": 3}


@pytest.mark.parametrize(
    ("source", "options"),
    [
        pytest.param(pd.DataFrame(COLUMNS), {}, id="pandas"),
        pytest.param(
            pd.DataFrame(COLUMNS).astype({"policy": "category"}).set_index("policy")[::-1],
            {},
            id="pandas reversed categorical index",
        ),
        pytest.param(pl.DataFrame(COLUMNS), {}, id="polars"),
        pytest.param(pl.DataFrame(COLUMNS).cast({"policy": pl.Categorical}), {}, id="polars categorical"),
        pytest.param(pa.table(COLUMNS), {}, id="arrow"),
        pytest.param(DENSE_FITNESS, {}, id="dense array"),
        pytest.param(np.asfortranarray(DENSE_FITNESS), {}, id="column-major array"),
        pytest.param(DENSE_FITNESS.ravel(), SPACE_OPTIONS, id="flat array"),
        pytest.param(
            {"policy_index": np.arange(27), "fitness": DENSE_FITNESS.ravel().astype(int)}, SPACE_OPTIONS, id="indices"
        ),
        pytest.param(lambda policies: policies @ [9, 3, 1] % 5, SPACE_OPTIONS, id="function"),
    ],
)
def test_object_has_the_digest_of_a_dict_of_columns(source, options):
    assert load_problem(source, **options).description.digest == load_problem(COLUMNS).description.digest


def test_parquet_file_has_the_digest_of_a_dict_of_columns(tmp_path):
    path = tmp_path / "table.parquet"
    pq.write_table(pa.table(COLUMNS), path)
    assert load_problem(path).description.digest == load_problem(COLUMNS).description.digest


def test_read_treats_named_index_as_column():
    frame = pd.DataFrame({"policy": ["00", "01"], "fitness": [1, 2]}).set_index("policy", append=True)
    assert get_fitness_by_policy(load_problem(frame)) == {"00": 1, "01": 2}


def test_read_accepts_integer_column_names():
    frame = pd.DataFrame([[0, 0, 1.5], [0, 1, 2.5]])
    table = load_problem(frame, policy_column=[0, 1], fitness_column=2)
    assert get_fitness_by_policy(table) == {"00": 1.5, "01": 2.5}


def test_tabulate_covers_a_space_of_several_batches_in_index_order():
    radices = [2, 3, *[2] * 15]
    policy_count = 2 * 3 * 2**15
    batch_sizes = []

    def compute_index(policies):
        batch_sizes.append(len(policies))
        return np.ravel_multi_index(policies.T, radices)

    alphabet = " ".join(["ab", "xyz", *["01"] * 15])
    table = load_problem(compute_index, alphabet=alphabet, length=len(radices))
    assert max(batch_sizes) < policy_count
    np.testing.assert_array_equal(table.fitness, np.arange(policy_count))


def test_read_treats_masked_values_as_missing():
    table = load_problem(np.ma.masked_invalid([[1, np.nan], [2, 3]]))
    assert table.present_indices.tolist() == [0, 2, 3]


@pytest.mark.parametrize(("tolerance", "level_count"), [(0, 6), (None, 5), (1e-12, 4)])
def test_read_ties_values_within_tolerance(tolerance, level_count):
    values = np.array([[0.1 + 0.2, 0.3, 1], [1 + 1e-13, 2, 3]])
    table = load_problem(values, tolerance=tolerance)
    assert np.unique(table.fitness).size == level_count


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.zeros(8), {}, "alphabet= and length="),
        (np.zeros(9), THREE_BITS, "does not fit"),
        (lambda policies: 1.0, THREE_BITS, "one number per policy"),
        (lambda policies: 1.0, {"alphabet": "01", "length": 40}, "between 1 and"),
        ({"policy": [[0], [1]], "fitness": [1, 2]}, {}, "type list"),
        (np.array([[0, 1], [2, 3]]) + 2**60, {}, "15th digit"),
        (lambda policies: policies[:, 0] + 2**60, {"alphabet": "01", "length": 2}, "15th digit"),
        (np.array([[0, 1.5], [1, 2], [2, 2]]), {}, "rows of"),
        ({"policy": [b"\xff", b"a"], "fitness": [1, 2]}, {}, "cannot be read as text"),
        (42, {}, "cannot be read as a table"),
    ],
)
def test_read_rejects_invalid_object(source, options, message):
    with pytest.raises(PolylandError, match=message):
        load_problem(source, **options)
