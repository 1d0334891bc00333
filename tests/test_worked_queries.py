"""The worked queries of the manual run, and those that compute a landscape measure equal its naive reference."""

import re
import shlex
import subprocess
from collections import Counter
from itertools import combinations, product

import pytest

from polyland import Warehouse
from polyland.cli.main import main
from tests.helpers import ROOT, approx_rows, fetch_rows, fetch_value, read_view
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import PolicyResult

PAGE = (ROOT / "docs/queries.md").read_text()
QUERY_BY_HEADING = dict(re.findall(r"^### ([^\n]*)\n.*?```sql\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))


@pytest.fixture(scope="module")
def example_warehouse(tmp_path_factory):
    directory = tmp_path_factory.mktemp("queries")
    (commands,) = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.delenv("POLYLAND_WAREHOUSE", raising=False)
        for line in commands.splitlines():
            if line.startswith("polyland "):
                with pytest.raises(SystemExit, match=r"^0$"):
                    main(shlex.split(line)[1:])
            else:
                subprocess.run(line, shell=True, check=True)
    return Warehouse(directory / "warehouse")


@pytest.fixture
def run_query(example_warehouse, monkeypatch):
    """Return a function that gives the rows of the query under a heading."""
    monkeypatch.chdir(example_warehouse.path.parent)
    return lambda heading: fetch_rows(example_warehouse.sql(QUERY_BY_HEADING[heading]))


@pytest.fixture(scope="module")
def maze(example_warehouse):
    landscape = example_warehouse["maze"]
    results = {row["policy"]: PolicyResult(row["fitness"]) for row in read_view(landscape, "policies")}
    return ReferenceLandscape(results, landscape.problem.space.alphabets, landscape.problem.neighbourhood)


def test_page_has_a_query_under_each_heading():
    assert len(QUERY_BY_HEADING) == PAGE.count("\n### ")
    assert len(QUERY_BY_HEADING) == PAGE.count("```sql")


@pytest.mark.filterwarnings("error::polyland.PolylandWarning")
@pytest.mark.parametrize("heading", QUERY_BY_HEADING)
def test_query_gives_rows_without_a_warning(run_query, heading):
    assert run_query(heading) != []


def test_fitness_cloud_matches_reference(run_query, maze):
    expected_counts = Counter((maze.fitness[source], maze.fitness[target]) for source, target in maze.neighbour_pairs)
    rows = run_query("The fitness cloud")
    assert {(row["fitness"], row["neighbour_fitness"]): row["pair_count"] for row in rows} == expected_counts


def test_evolvability_matches_reference(run_query, maze):
    expected_rows = []
    for fitness in sorted(set(maze.fitness), reverse=True):
        values = [maze.fitness[target] for source, target in maze.neighbour_pairs if maze.fitness[source] == fitness]
        improving_share = sum(value > fitness for value in values) / len(values)
        neutral_share = values.count(fitness) / len(values)
        expected_rows.append({"fitness": fitness, "improving_share": improving_share, "neutral_share": neutral_share})
    assert run_query("Evolvability") == approx_rows(expected_rows)


def test_exits_match_reference(run_query, maze):
    exits = {source for source, target in maze.neighbour_pairs if maze.fitness[target] > maze.fitness[source]}
    rows = run_query("The exits of each plateau")
    assert {row["network"]: row["exit_count"] for row in rows} == Counter(maze.network_by_row[row] for row in exits)


def test_distances_between_optima_match_reference(run_query, maze):
    expected_distances = {}
    for first, second in combinations(maze.lonns, 2):
        pairs = product(maze.members_by_network[first], maze.members_by_network[second])
        distances = [maze.compute_distance(maze.policies[left], maze.policies[right]) for left, right in pairs]
        expected_distances[first, second] = min(distances)
    rows = run_query("The distance between the nearest members of two optima")
    assert {(row["network_a"], row["network_b"]): row["distance"] for row in rows} == expected_distances


def test_distances_between_patterns_equal_those_between_members(run_query, warehouse):
    warehouse.ingest("maze-4", "gridworld-full", horizon=40, records=False)
    rows = fetch_rows(warehouse.sql(QUERY_BY_HEADING["The same without records"]))
    assert rows == run_query("The distance between the nearest members of two optima")


def test_search_cost_equals_the_runtimes(run_query, example_warehouse):
    cost_by_name = {row["landscape"]: row["expected_evaluations"] for row in run_query("Features against search cost")}
    (runtime,) = example_warehouse["maze"].runtimes()
    assert cost_by_name["maze"] == pytest.approx(runtime.to_row()["expected_evaluations"])


def test_exact_count_is_the_size_of_the_space(example_warehouse):
    assert fetch_value(example_warehouse.sql(QUERY_BY_HEADING["An exact count of 163 digits"])) == str(4**270)
