"""The label-propagation queries, from rows to rows, and the order of the networks."""

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from polyland.execution.progress import ignore_progress
from polyland.execution.resources import Resources
from polyland.routes.label_propagation import propagate_labels
from polyland.routes.networks import sort_by_descending_score
from polyland.store import parquet
from polyland.store.database import acquire_connection, run_sql
from tests.helpers import fetch_rows, fetch_value

LONG_NODE_COUNT = 20_000

nearly_tied_scores = st.integers(0, 3).map(lambda count: 1 + count * np.finfo(float).eps)
"""The quantised sort cannot separate these."""


def run_label_propagation(sources, targets, node_count):
    """Return each node's label, and the number of rounds."""
    with duckdb.connect() as connection:
        run_sql(connection, "labels/create_tables")
        edge_count = parquet.insert_groups(connection, "edges", [{"source": sources, "target": targets}])
        round_count = propagate_labels(connection, edge_count, ignore_progress)
        label_by_node = {row["component"]: row["label"] for row in fetch_rows(connection.sql("FROM labels"))}
    return [label_by_node.get(node, node) for node in range(node_count)], round_count


def create_path(nodes):
    return nodes[:-1], nodes[1:]


def create_star(nodes):
    return nodes[:-1], np.full(nodes.size - 1, nodes[-1])


@pytest.mark.parametrize("edge_count", [100, 200, 300, 400, 500])
def test_propagate_labels_gives_smallest_node_of_each_component(edge_count):
    node_count = 300
    sources, targets = np.random.default_rng(edge_count).integers(node_count, size=(2, edge_count))
    graph = coo_array((np.ones(edge_count), (sources, targets)), shape=(node_count, node_count))
    _, node_components = connected_components(graph, directed=False)
    components = node_components.tolist()

    labels, _ = run_label_propagation(sources, targets, node_count)

    assert labels == [components.index(component) for component in components]


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        create_path(np.arange(LONG_NODE_COUNT)),
        create_path(np.random.default_rng(0).permutation(LONG_NODE_COUNT)),
        create_star(np.arange(LONG_NODE_COUNT)),
    ],
    ids=["path", "shuffled-path", "star"],
)
def test_propagate_labels_takes_few_rounds_on_large_tree(sources, targets):
    labels, round_count = run_label_propagation(sources, targets, LONG_NODE_COUNT)
    assert set(labels) == {0}
    assert round_count <= 12


@given(
    scores=st.lists(nearly_tied_scores | st.floats(-1e100, 1e100), min_size=1, max_size=300),
    excluded_rows=st.sets(st.integers(1, 30)),
)
def test_sort_by_descending_score_is_stable(scores, excluded_rows):
    rows = [row for row in range(len(scores)) if row not in excluded_rows]
    expected_rows = sorted(rows, key=lambda row: -scores[row])

    sorted_rows, sorted_scores = sort_by_descending_score(np.array(scores), np.array(rows))

    assert sorted_rows.tolist() == expected_rows
    assert sorted_scores.tolist() == [scores[row] for row in expected_rows]


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e100])
def test_sort_by_descending_score_separates_many_near_ties(scale):
    generator = np.random.default_rng(0)
    near_ties = 1 + generator.integers(4, size=200) * np.finfo(float).eps
    scores = generator.permutation(np.concatenate([near_ties, generator.normal(size=100) * scale]))
    sorted_rows, _ = sort_by_descending_score(scores, np.arange(scores.size))
    assert sorted_rows.tolist() == sorted(range(scores.size), key=lambda row: -scores[row])


def test_small_jobs_do_not_share_label_tables(tmp_path):
    first_connection = acquire_connection(tmp_path, Resources(), 1)
    second_connection = acquire_connection(tmp_path, Resources(), 1)
    run_sql(first_connection, "labels/create_tables")
    assert first_connection.execute("FROM edges").fetchall() == []
    with pytest.raises(duckdb.CatalogException):
        second_connection.execute("FROM edges")


def test_small_job_respects_memory_limit(tmp_path):
    connection = acquire_connection(tmp_path, Resources(memory_limit="64MiB"), 1)
    assert fetch_value(connection.sql("SELECT current_setting('memory_limit')")) == "64.0 MiB"
