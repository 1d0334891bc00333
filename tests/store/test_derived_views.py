"""The views and macros that SQL computes from the stored tables: entries, neighbours, features and the look-ups."""

import math
from collections import defaultdict

import duckdb
import numpy as np
import pytest

from polyland import Environment, PolylandWarning
from polyland.analysis.structure.metrics import METRICS
from polyland.store.metric_definitions import METRIC_DEFINITIONS
from polyland.store.schema import MACROS, VIEWS
from tests.helpers import approx_rows, fetch_column, fetch_rows, fetch_value, read_metrics, read_view

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")

LOOKUP_QUERY = """
    SELECT landscape, policy, get_fitness(landscape, policy) AS fitness, get_network(landscape, policy) AS network
    FROM (SELECT unnest(?) AS landscape, unnest(?) AS policy)
"""


def fetch_rows_by_landscape(relation):
    rows_by_name = defaultdict(list)
    for row in fetch_rows(relation):
        rows_by_name[row.pop("landscape")].append(row)
    return rows_by_name


def is_below_floor(reference, fitness, floor):
    sign = 1 if reference.scores == reference.fitness else -1
    return floor is not None and fitness is not None and sign * (fitness - floor) < -1e-9


def test_entries_match_the_reference(random_landscapes):
    warehouse, reference_by_name, floor_by_name = random_landscapes
    rows_by_name = fetch_rows_by_landscape(warehouse.sql("SELECT * EXCLUDE (observation, action) FROM entries"))
    for name, reference in reference_by_name.items():
        expected_rows = reference.list_entries()
        if floor_by_name[name] is not None and not warehouse[name].snapshot.manifest.has_records:
            for row in expected_rows:
                row["mean_fitness"] = None
                if is_below_floor(reference, row["best_fitness"], floor_by_name[name]):
                    row["best_fitness"] = None
        assert rows_by_name[name] == approx_rows(expected_rows), name


def test_macros_match_the_reference(random_landscapes):
    warehouse, reference_by_name, floor_by_name = random_landscapes
    names = []
    policies = []
    for name, reference in reference_by_name.items():
        names += [name] * len(reference.policies)
        policies += reference.policies
    rows_by_name = fetch_rows_by_landscape(warehouse.sql(LOOKUP_QUERY, [names, policies]).order("landscape, policy"))
    for name, reference in reference_by_name.items():
        has_records = warehouse[name].snapshot.manifest.has_records
        expected_rows = []
        for policy, fitness, network in zip(
            reference.policies, reference.fitness, reference.network_by_row, strict=True
        ):
            row = {"policy": policy, "fitness": float(fitness), "network": network}
            if is_below_floor(reference, row["fitness"], floor_by_name[name]):
                row |= {"network": None, "fitness": row["fitness"] if has_records else None}
            expected_rows.append(row)
        assert rows_by_name[name] == approx_rows(sorted(expected_rows, key=lambda row: row["policy"])), name


def test_moves_of_neighbours_match_the_reference(random_landscapes):
    warehouse, reference_by_name, _ = random_landscapes
    relation = warehouse.sql("""
        SELECT n.landscape, p.policy, q.policy AS neighbour, entry, letter
        FROM neighbours n
        JOIN policies p USING (landscape, policy_index)
        JOIN policies q ON q.landscape = n.landscape AND q.policy_index = neighbour_index
        ORDER BY ALL
    """)
    rows_by_name = fetch_rows_by_landscape(relation)
    for name in fetch_column(warehouse.sql("FROM landscapes WHERE has_records"), "landscape"):
        assert rows_by_name[name] == reference_by_name[name].list_neighbours(), name


def test_entries_of_records_equal_those_of_behaviours(warehouse):
    from_records = warehouse.ingest("gridworld-2", "records", horizon=7, set={"view": 4}, route="records")
    from_behaviours = warehouse.ingest("gridworld-2", "behaviours", horizon=7, set={"view": 4}, records=False)
    assert read_view(from_records, "entries") == approx_rows(read_view(from_behaviours, "entries"), 1e-13)


def test_entries_of_a_large_table_match_numpy(warehouse):
    fitness = np.random.default_rng(0).random((3,) * 13).round(1)
    warehouse.ingest(fitness, "large")
    warehouse.ingest("vacuum")
    expected_means = []
    for entry in range(fitness.ndim):
        expected_means += [fitness.take(digit, entry).mean() for digit in range(3)]
    means = fetch_column(warehouse.sql("FROM entries WHERE landscape LIKE 'l%'"), "mean_fitness")
    assert means == pytest.approx(expected_means, rel=1e-12)


def test_entries_weigh_optimal_behaviours_whose_shares_underflow(warehouse):
    cell_count = 700
    next_states = np.repeat(np.arange(cell_count + 1)[:, None], 4, axis=1)
    next_states[:-1, 0] += 1
    next_states[0, 1] = 2
    rewards = np.zeros(next_states.shape)
    rewards[cell_count - 1, 0] = 1
    corridor = Environment.from_arrays(next_states, rewards=rewards, horizon=cell_count, terminal=[cell_count])
    rows = read_view(warehouse.ingest(corridor, "corridor"), "entries", order=None)
    # The shortcut leaves the second entry free, so four times as many optimal policies take it.
    assert [row["optimal_share"] for row in rows[:8]] == pytest.approx([0.2, 0.8, 0, 0, 0.4, 0.2, 0.2, 0.2])


@pytest.mark.parametrize("records", [True, False])
def test_entries_keep_an_infinite_mean_to_the_letters_that_have_it(warehouse, records):
    loop = Environment.from_arrays([[0, 1], [1, 1]], rewards=-1, terminal=[1])
    rows = read_view(warehouse.ingest(loop, "loop", records=records), "entries", order=None)
    assert [row["mean_fitness"] for row in rows[:2]] == [-math.inf, -1]


def test_entries_name_factors_and_their_values(warehouse):
    table = {"rate": ["low", "low", "it's high"], "bias": ["no", "yes", "no"], "fitness": [1.0, 2.0, 4.0]}
    rows = read_view(warehouse.ingest(table, "factors", policy_column=["rate", "bias"]), "entries")
    assert {(row["observation"], row["action"]): row["mean_fitness"] for row in rows} == {
        ("rate", "low"): 1.5,
        ("rate", "it's high"): 4,
        ("bias", "no"): 2.5,
        ("bias", "yes"): 2,
    }


def test_entries_name_observations_and_only_their_allowed_actions(warehouse):
    def step(fuel, action):
        if action == "rest":
            return [(1, "full", 0, False)]
        return [(1, "empty", 1, False)] if fuel == "full" else []

    rover = Environment.from_step(step, "full", actions=["drive", "rest"], horizon=3)
    rows = read_view(warehouse.ingest(rover, "rover"), "entries", order=None)
    assert [(row["observation"], row["action"]) for row in rows] == [
        ("full", "drive"),
        ("full", "rest"),
        ("empty", "rest"),
    ]


def test_get_fitness_equals_evaluate_on_a_space_too_large_for_records(paper):
    landscape = paper["gridworld-full"]
    generator = np.random.default_rng(0)
    policies = []
    for pattern in fetch_column(landscape.behaviours, "pattern")[::20]:
        policies.append("".join(generator.choice(list("NESW")) if letter == "_" else letter for letter in pattern))
    expected_rows = fetch_rows(landscape.evaluate(policies).project("policy, fitness, network").order("policy"))
    relation = paper.sql(LOOKUP_QUERY, [[landscape.name] * len(policies), policies])
    assert fetch_rows(relation.project("policy, fitness, network").order("policy")) == expected_rows


def test_get_fitness_reads_behaviours_with_letters_of_several_bytes(warehouse):
    environment = Environment.from_arrays([[1, 0], [1, 1]], rewards=[[1, 0], [2, 4]], horizon=2, actions="éb")
    warehouse.ingest(environment, "x", records=False)
    relation = warehouse.sql("SELECT get_fitness('x', unnest) AS fitness FROM unnest(['éé', 'éb', 'bé']) ORDER BY ALL")
    assert fetch_column(relation, "fitness") == [0, 3, 5]


@pytest.mark.parametrize(("policy", "expected_fitness"), [("'es_se_'", 4), ("'ESNSEN'", 4), ("NULL", None)])
def test_get_fitness_takes_either_case_and_wildcards(paper, policy, expected_fitness):
    assert fetch_value(paper.sql(f"SELECT get_fitness('gridworld-1', {policy})")) == expected_fitness


@pytest.mark.parametrize("macro", MACROS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'gridworld-1', 'ES'", "has 6 letters, but 'ES' has 2"),
        ("'gridworld-1', 'ESNSEX'", "Letter 6 of 'ESNSEX' is 'X'"),
        ("'gridworld-4', repeat('X', 18)", "must be one of NESW"),
        ("'gridworld', 'ESNSEN'", "No landscape named 'gridworld'"),
    ],
)
def test_macro_rejects_an_invalid_policy_or_name(paper, macro, arguments, message):
    with pytest.raises(duckdb.Error, match=message):
        paper.sql(f"SELECT {macro}({arguments})").fetchall()


@pytest.mark.parametrize(
    "argument", ["lag(policy) OVER ()", "unnest([policy, 'ESNSEN'])", "if(random() < 0.5, 'ESNSEN', 'NNNNNN')"]
)
def test_macro_rejects_an_argument_that_a_subquery_would_change(paper, argument):
    with pytest.raises(duckdb.BinderException):
        paper.sql(f"SELECT get_fitness('gridworld-1', {argument}) FROM policies WHERE landscape = 'gridworld-1'")


def test_macro_suggests_the_nearest_landscape(paper):
    with pytest.warns(PolylandWarning, match="Did you mean 'vacuum'"):
        paper.sql("SELECT get_fitness('vacum', 'x')")


def test_macro_refuses_a_landscape_with_only_estimates(warehouse):
    warehouse.sample("gridworld-1", samples=100)
    with pytest.raises(duckdb.Error, match="polyland evaluate"):
        warehouse.sql("SELECT get_fitness('gridworld-1', 'ESNSEN')").fetchall()


def test_macro_refuses_a_corrupt_landscape(warehouse):
    (path,) = warehouse.ingest("gridworld-1").snapshot.directory.rglob("policies*")
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(duckdb.Error, match="corrupt"):
        warehouse.sql("SELECT get_fitness('gridworld-1', 'ESNSEN')").fetchall()


def test_every_computed_metric_has_a_definition():
    assert [metric.name for metric in METRICS] == list(METRIC_DEFINITIONS)


def test_features_hold_the_exact_metrics_and_the_tags(warehouse):
    landscape = warehouse.ingest("maze-5", tags={"it's": 0.5})
    landscape.analyse()
    (row,) = read_view(landscape, "features")
    assert {name: row[name] for name in METRIC_DEFINITIONS} == read_metrics(landscape)
    assert row["tags"] == {"it's": "0.5"}


def test_features_hold_the_counts_before_any_analysis(warehouse):
    (row,) = read_view(warehouse.ingest("maze-2"), "features", "networks, lonns, best_fitness, neutrality")
    assert row == {"networks": 4, "lonns": 1, "best_fitness": 47, "neutrality": None}


def test_features_keep_an_estimate_out_of_the_exact_column(warehouse):
    landscape = warehouse.sample("maze-2", samples=5000)
    (row,) = read_view(landscape, "features", "neutrality, sampled_neutrality, coverage")
    assert row == {
        "neutrality": None,
        "sampled_neutrality": read_metrics(landscape)["neutrality"],
        "coverage": "estimated",
    }


def test_features_of_a_summit_come_with_a_warning(warehouse):
    warehouse.ingest("maze-2", floor=47)
    with pytest.warns(PolylandWarning, match="This is the summit"):
        warehouse.sql("FROM features").fetchall()


def test_every_view_column_and_macro_has_a_comment(paper):
    rows = fetch_rows(
        paper.sql("SELECT table_name, column_name, comment FROM duckdb_columns() WHERE schema_name = 'main'")
    )
    comments_by_view = defaultdict(dict)
    for row in rows:
        comments_by_view[row["table_name"]][row["column_name"]] = row["comment"]
    assert {name: comments_by_view[name] for name in VIEWS} == {
        name: view.column_comments for name, view in VIEWS.items()
    }

    connection = paper.connect()
    view_comments = connection.sql("SELECT view_name, comment FROM duckdb_views() WHERE comment IS NOT NULL").fetchall()
    assert dict(view_comments) == {name: view.comment for name, view in VIEWS.items()}
    macro_query = "SELECT function_name, comment FROM duckdb_functions() WHERE comment IS NOT NULL"
    assert dict(connection.sql(macro_query).fetchall()) == MACROS
