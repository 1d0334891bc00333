import math
from fractions import Fraction

import numpy as np
import pytest

from polyland import Environment, Warehouse
from polyland.analysis.stochastic.probability_slice import ProbabilitySlice
from polyland.errors import PolylandError, PolylandWarning
from polyland.problems.stochastic.evaluator import StochasticEvaluator
from tests.helpers import create_environment, fetch_column, fetch_rows
from tests.stochastic_models import CHEESE_MAP, CORRIDOR_OPTIMUM, create_corridor, create_random_model, draw_policies


def read_stochastic_row(landscape):
    (row,) = fetch_rows(landscape.optimum.filter("is_stochastic"))
    return row


@pytest.fixture(scope="module")
def cheese(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cheese")
    path = directory / "cheese.txt"
    path.write_text(CHEESE_MAP)
    warehouse = Warehouse(directory / "warehouse")
    warehouse.ingest(path, discount=0.95, horizon="inf")
    return warehouse.optimise(path, discount=0.95, horizon="inf", stochastic=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_optimise_short_corridor_gives_textbook_policy(warehouse, sign):
    corridor = warehouse.optimise(create_corridor(-sign, minimise=sign < 0), "corridor", stochastic=True)
    assert read_stochastic_row(corridor)["fitness"] == pytest.approx(sign * CORRIDOR_OPTIMUM, rel=1e-13)
    with pytest.warns(PolylandWarning, match="not proven"):
        policy = corridor.get_policy(stochastic=True)
    assert policy[0][1] == pytest.approx(2 - math.sqrt(2), abs=1e-9)


def test_optimise_cheese_stores_second_row(cheese):
    assert fetch_column(cheese.optimum, "fitness") == pytest.approx([-12.9512375, -6.266374], abs=1e-6)
    assert fetch_column(cheese.optimum, "is_proven") == [True, False]


def test_evaluate_reads_optimum_and_runs_back(cheese):
    assert fetch_column(cheese.evaluate(cheese.optimum), "regret") == [0, 0]
    rows = cheese.evaluate(cheese.search_runs.filter("algorithm = 'exact-gradient'"))
    assert fetch_column(rows, "regret_reference") == ["stochastic, not proven"] * 100


def test_readers_of_optimum_and_runs_keep_deterministic_results(cheese):
    cheese.search("random", runs=2, budget=10)
    assert [runtime.algorithm for runtime in cheese.runtimes()] == ["random"]
    assert len(cheese.search_runs) == 102
    assert cheese.explain().fitness == pytest.approx(-12.9512375)


def test_export_gives_stochastic_row_no_entry_actions(cheese, tmp_path):
    cheese.export(tmp_path / "export", format="csv", views=["optimum"])
    path = tmp_path / "export" / "optimum.csv"
    assert path.read_text().splitlines()[2].endswith("true" + "," * 6)
    assert fetch_column(cheese.evaluate(path), "regret") == [0, 0]


def test_plot_gradient_names_random_entries(cheese):
    axes = cheese.plot("gradient").axes[0]
    assert "'free: E W'" in axes.get_xlabel() + axes.get_ylabel()
    assert len(axes.lines) == 9


def test_plot_gradient_paths_end_at_corridor_optimum(warehouse):
    corridor = warehouse.optimise(create_corridor(), "corridor")
    _curve, *paths = corridor.plot("gradient", policy=[[0.1, 0.9]]).axes[0].lines
    assert [path.get_xdata()[-1] for path in paths] == pytest.approx([2 - math.sqrt(2)] * 2, abs=1e-4)


def test_optimise_command_prints_distinct_optima(cli, write, warehouse):
    arguments = ["--memory", 2, "--discount", 0.95, "--horizon", "inf", "--stochastic", "--starts", 20]
    output = cli("optimise", write(CHEESE_MAP, "cheese.txt"), "--name", "cheese", *arguments).out
    optima = warehouse["cheese"].stochastic_optima()
    assert [optimum.fitness for optimum in optima] == pytest.approx([-3.9244218, -4.0409464])
    assert sum(optimum.share for optimum in optima) == pytest.approx(1)
    assert "-4.04094638" in output


@pytest.mark.parametrize(("horizon", "discount"), [(5, 1), (None, Fraction(9, 10)), (None, 1)])
def test_optimise_random_model_lies_between_deterministic_optimum_and_bound(warehouse, horizon, discount):
    for seed in range(3):
        environment = create_environment(create_random_model(seed, horizon, discount))
        landscape = warehouse.optimise(environment, f"model-{seed}", stochastic=True, starts=20)
        deterministic, stochastic = fetch_rows(landscape.optimum)
        sampled_fitness = StochasticEvaluator(environment).compute_fitness(draw_policies(seed, 500)).max()
        assert deterministic["fitness"] <= stochastic["fitness"] <= stochastic["bound"]
        assert sampled_fitness <= stochastic["fitness"] + 1e-9


def test_optimise_avoids_action_of_infinite_loss(warehouse):
    next_states = [[0, 1, 4], [2, 0, 4], [1, 3, 4], [3, 3, 3], [4, 4, 4]]
    environment = Environment.from_arrays(next_states, -1, terminal=[3], observations=[0] * 5)
    landscape = warehouse.optimise(environment, "trap", stochastic=True)
    assert read_stochastic_row(landscape)["fitness"] == pytest.approx(CORRIDOR_OPTIMUM)


def test_optimise_fully_observed_task_is_proven(warehouse):
    environment = Environment.from_arrays([[0, 1], [0, 1]], [[0, 1], [2, 0]], discount=0.5)
    row = read_stochastic_row(warehouse.optimise(environment, "loop", stochastic=True, starts=2))
    assert row["policy"] == "[[0,1],[1,0]]"
    assert row["is_proven"]


@pytest.mark.filterwarnings("ignore:No run of gradient ascent")
def test_rerun_without_time_keeps_better_policy(warehouse):
    expected = read_stochastic_row(warehouse.optimise(create_corridor(), "corridor", stochastic=True))
    corridor = warehouse.optimise(create_corridor(), "corridor", stochastic=True, time_limit=0)
    assert read_stochastic_row(corridor) == expected


def test_interrupt_keeps_best_policy_so_far(warehouse):
    def interrupt(_fitness, _bound):
        raise KeyboardInterrupt

    warehouse.ingest(create_corridor(), "corridor")
    with pytest.warns(PolylandWarning, match="interrupted"):
        corridor = warehouse.optimise(create_corridor(), "corridor", stochastic=True, on_progress=interrupt)
    assert np.isfinite(read_stochastic_row(corridor)["fitness"])


def test_ingest_repairs_corrupt_runs(warehouse, cli):
    snapshot = warehouse.optimise(create_corridor(), "corridor", stochastic=True, starts=3).snapshot
    (file,) = snapshot.manifest.tables["gradient_runs"]
    (snapshot.directory / file.path).write_bytes(b"corrupt")
    assert cli("verify", "corridor").code != 0
    assert len(warehouse.ingest(create_corridor(), "corridor").search_runs) == 3


@pytest.mark.parametrize("options", [{"starts": 5}, {"stochastic": True, "starts": 0}])
def test_optimise_invalid_starts_is_refused(warehouse, options):
    with pytest.raises(PolylandError, match="starts"):
        warehouse.optimise(create_corridor(), "corridor", **options)


def test_rerun_in_which_no_run_converges_keeps_the_earlier_optima(warehouse):
    expected_optima = warehouse.optimise(create_corridor(), "corridor", stochastic=True).stochastic_optima()
    with pytest.warns(PolylandWarning, match="No run of gradient ascent converged"):
        corridor = warehouse.optimise(create_corridor(), "corridor", stochastic=True, starts=3, time_limit=0)
    assert [optimum.runs for optimum in corridor.stochastic_optima()] == [optimum.runs for optimum in expected_optima]
    assert len(corridor.search_runs) == 100


@pytest.mark.parametrize("distribution", [{"L": 0.4, "R": 0.6}, {1: 0.6, 0: 0.4}, [0.4, 0.6], np.array([0.4, 0.6])])
def test_evaluate_reads_a_plain_dict_of_probabilities(warehouse, distribution):
    environment = Environment.from_arrays([[0, 1], [2, 0], [1, 3], [3, 3]], -1, terminal=[3], actions="LR")
    landscape = warehouse.ingest(environment, "corridor")
    expected_rows = fetch_rows(landscape.evaluate(np.tile([0.4, 0.6], (1, 4, 1))))
    assert fetch_rows(landscape.evaluate(dict.fromkeys(range(4), distribution))) == expected_rows


@pytest.mark.parametrize(("distribution", "message"), [({"L": 0.4, "X": 0.6}, "'X'"), ({"L": 1, "R": 1}, "sum to 2")])
def test_evaluate_rejects_an_invalid_dict_of_probabilities(warehouse, distribution, message):
    landscape = warehouse.ingest(create_corridor(), "corridor")
    with pytest.raises(PolylandError, match=message):
        landscape.evaluate({0: distribution})


def test_probability_slice_skips_an_entry_that_has_no_effect():
    environment = Environment.from_arrays([[0, 1], [1, 1]], [[-1, -1], [0, 0]], discount=0.9)
    axes = ProbabilitySlice(environment, np.array([[0.2, 0.8], [0.5, 0.5]])).axes
    assert [axis.entry for axis in axes] == [0]
