"""``evaluate`` and ``explain`` agree with the reference landscape, on every route and for every kind of problem."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import Environment, Warehouse
from polyland.environments.transforms import apply_action_mask
from tests import strategies
from tests.helpers import approx_rows, create_environment, fetch_rows, fetch_value, open_temporary_warehouse
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import evaluate_model, list_policies

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")

UNKNOWN_NETWORK = dict.fromkeys(["better_share", "network", "is_lonn", "likely_lonn", "lonn_probability"])
MAX_POLICY_COUNT = 40


class LookupCase(NamedTuple):
    source: Environment | dict
    ingest_options: dict
    reference: ReferenceLandscape
    action_letters: list[str]
    """By entry: the letter of each action index, including those of masked actions."""
    has_exact_floats: bool

    def convert_to_action_indices(self, policy):
        return [letters.index(letter) for letters, letter in zip(self.action_letters, policy, strict=True)]


@st.composite
def environment_lookup_cases(draw):
    """Environments that may be stochastic, may have an infinite horizon, and may mask actions."""
    is_stochastic = draw(st.booleans())
    case = draw(strategies.environment_cases(is_stochastic, MAX_POLICY_COUNT))
    model = case.model
    has_infinite_horizon = not case.completes and draw(strategies.flags(0.3))
    if has_infinite_horizon:
        model = model._replace(horizon=None, discount=Fraction(9, 10))
    environment = create_environment(
        model, neighbourhood=case.neighbourhood, minimise=case.minimise, completes=case.completes
    )
    if draw(strategies.flags(0.4)):
        entry_masks = strategies.fixed_lists(st.booleans(), len(model.actions))
        is_allowed = np.array(draw(strategies.fixed_lists(entry_masks, environment.space.length)))
        is_allowed[:, -1] = True  # Every entry needs an action.
        is_allowed[0, 0] = True  # The space needs a move.
        environment = apply_action_mask(environment, is_allowed[environment.observation])
    unmasked_results = evaluate_model(model, case.completes)
    alphabets = environment.space.alphabets
    results = {policy: unmasked_results[policy] for policy in list_policies(alphabets)}
    reference = ReferenceLandscape(results, alphabets, case.neighbourhood, case.minimise)
    return LookupCase(
        source=environment,
        ingest_options={"records": draw(st.booleans())},
        reference=reference,
        action_letters=[model.actions] * len(alphabets),
        has_exact_floats=not is_stochastic and not has_infinite_horizon,
    )


@st.composite
def table_lookup_cases(draw):
    case = draw(strategies.table_cases(MAX_POLICY_COUNT))
    return LookupCase(
        source=case.columns,
        ingest_options=case.options,
        reference=case.reference,
        action_letters=case.reference.alphabets,
        has_exact_floats=True,
    )


def floors(reference):
    """No floor, or the fitness of one of the policies."""
    return st.none() | st.sampled_from(reference.fitness).map(float)


def get_expected_row(reference, row, stored_network_count):
    """Return the row that ``evaluate`` must give for one policy of ``reference``."""
    score = reference.scores[row]
    network = reference.network_by_row[row]
    expected_row = {
        "policy": reference.policies[row],
        "fitness": float(reference.fitness[row]),
        "regret": float(reference.best_score - score),
    }
    if network > stored_network_count:
        return expected_row | UNKNOWN_NETWORK
    better_count = sum(other_score > score for other_score in reference.scores)
    better_share = better_count / len(reference.scores)
    expected_row |= {"better_share": better_share, "network": network, "is_lonn": network in reference.lonns}
    stored_lonns = [lonn for lonn in reference.lonns if lonn <= stored_network_count]
    if network not in stored_lonns and len(stored_lonns) > 1:
        return UNKNOWN_NETWORK | expected_row
    # The landscape is not analysed, so only a certain LONN is known.
    probabilities = reference.compute_absorption_probabilities()[row]
    lonn = reference.lonns[probabilities.argmax()]
    return expected_row | {"likely_lonn": lonn, "lonn_probability": float(probabilities.max())}


def assert_nearest_optimum(explanation, reference):
    """Check the distance to an optimal policy, and that the nearest one is the first at that distance."""
    candidates = []
    for row, policy in enumerate(reference.policies):
        if reference.scores[row] == reference.best_score:
            candidates.append((reference.compute_distance(explanation.policy, policy), row))
    expected_distance, expected_row = min(candidates)
    assert explanation.distance == expected_distance
    assert explanation.nearest_optimum == reference.policies[expected_row]


def list_policy_forms(case, policy):
    """Return the inputs of ``explain`` that denote ``policy``. With one entry, an integer is not a policy index."""
    forms = [policy, np.array(case.convert_to_action_indices(policy))]
    if len(policy) > 1:
        forms.append(list_policies(case.reference.alphabets).index(policy))
    return forms


# Each example needs an ingest, so this test checks both methods on it.
@given(environment_lookup_cases() | table_lookup_cases(), st.data())
def test_evaluate_and_explain_match_reference(case, data):
    reference = case.reference
    floor = data.draw(floors(reference))
    rows = data.draw(st.permutations(range(len(reference.policies))))
    policies = [reference.policies[row] for row in rows]
    action_indices = np.array([case.convert_to_action_indices(policy) for policy in policies])
    with open_temporary_warehouse(workers=1) as warehouse:
        landscape = warehouse.ingest(case.source, "landscape", floor=floor, **case.ingest_options)
        network_count = len(landscape.networks)
        results = landscape.evaluate(data.draw(st.sampled_from([policies, action_indices])))
        actual_rows = fetch_rows(results.project("* EXCLUDE (regret_reference)"))
        explanation = landscape.explain(data.draw(st.sampled_from(list_policy_forms(case, policies[0]))))

    expected_rows = [get_expected_row(reference, row, network_count) for row in rows]
    assert actual_rows == approx_rows(expected_rows)

    expected_fitness = expected_rows[0]["fitness"]
    assert explanation.fitness == (expected_fitness if case.has_exact_floats else pytest.approx(expected_fitness))
    assert explanation.network == expected_rows[0]["network"]
    assert explanation.completed == reference.completed[rows[0]]
    assert_nearest_optimum(explanation, reference)
    changed_policy = case.convert_to_action_indices(policies[0])
    for entry, action_index in explanation.changes.items():
        changed_policy[entry] = action_index
    assert changed_policy == case.convert_to_action_indices(explanation.nearest_optimum)


@pytest.fixture(scope="module")
def shared_warehouse(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("lookup"))


@pytest.fixture(scope="module")
def sparse_table(shared_warehouse):
    """Return a table without the policy 01."""
    return shared_warehouse.ingest({"policy": ["00", "10", "11"], "fitness": [1, 0, 2]}, "sparse")


@pytest.fixture(scope="module")
def lattice(shared_warehouse):
    """Return a landscape of four weights, each -0.75, -0.25, 0.25 or 0.75."""
    return shared_warehouse.ingest("gym:CartPole-v1", "lattice", levels=4)


def evaluate_without_policy_column(landscape, policies):
    return fetch_rows(landscape.evaluate(policies).project("* EXCLUDE (policy)"))


def test_evaluate_gives_no_network_on_estimated_landscape(warehouse):
    landscape = warehouse.sample("vacuum", samples=9)
    expected_row = {
        "policy": "LLLLLLLL",
        "fitness": 10,
        "regret": 7,
        "regret_reference": "deterministic, proven",
    } | UNKNOWN_NETWORK
    assert fetch_rows(landscape.evaluate("LLLLLLLL")) == [expected_row]


def test_evaluate_gives_nulls_for_policy_missing_from_table(sparse_table):
    expected_row = {"policy": "01", "fitness": None, "regret": None, "regret_reference": None} | UNKNOWN_NETWORK
    assert fetch_rows(sparse_table.evaluate(["01"])) == [expected_row]


def test_evaluate_gives_same_rows_for_letters_and_action_indices(paper):
    letter_rows = fetch_rows(paper["vacuum"].evaluate(["LRLSLSLL", "SSRRLLSS"]))
    action_indices = np.array([[0, 1, 0, 2, 0, 2, 0, 0], [2, 2, 1, 1, 0, 0, 2, 2]])
    assert fetch_rows(paper["vacuum"].evaluate(action_indices)) == letter_rows


def test_evaluate_accepts_empty_list(sparse_table):
    assert fetch_rows(sparse_table.evaluate([])) == []


def test_evaluate_gives_only_fitness_for_weights_outside_lattice(lattice):
    (lattice_row,) = evaluate_without_policy_column(lattice, ["0333"])
    # A linear policy depends only on the direction of its weights.
    (scaled_row,) = evaluate_without_policy_column(lattice, [[-1.0, 1.0, 1.0, 1.0]])
    assert lattice_row["network"] is not None
    assert scaled_row == {"fitness": lattice_row["fitness"], "regret": None, "regret_reference": None} | UNKNOWN_NETWORK


def test_evaluate_parses_weights_as_text(lattice):
    assert fetch_rows(lattice.evaluate(["0,0,1,1.5"])) == fetch_rows(lattice.evaluate([[0.0, 0.0, 1.0, 1.5]]))


def test_evaluate_keeps_order_of_lattice_points_among_other_weights(lattice):
    off_lattice_weights = [0.0, 0.0, 1.0, 1.5]
    lattice_point = [-0.75, 0.25, 0.75, 0.75]
    (off_lattice_row,) = evaluate_without_policy_column(lattice, [off_lattice_weights])
    (lattice_row,) = evaluate_without_policy_column(lattice, ["0233"])
    rows = evaluate_without_policy_column(lattice, [off_lattice_weights, lattice_point, off_lattice_weights])
    assert rows == [off_lattice_row, lattice_row, off_lattice_row]


def test_explain_command_treats_lattice_point_as_its_letters(cli, shared_warehouse, lattice):
    weights_result = cli("explain", lattice.name, "-0.75,0.25,0.75,0.75", "-w", shared_warehouse.path)
    assert weights_result.code == 0
    assert weights_result == cli("explain", lattice.name, "0233", "-w", shared_warehouse.path)


def test_result_of_evaluate_joins_with_other_relations(paper):
    vacuum = paper["vacuum"]
    best_network = paper.sql("SELECT 1 AS network").join(vacuum.networks, "network")
    assert len(best_network.join(vacuum.evaluate(["LRLSLSLL"]), "network")) == 1


def test_two_views_stream_concurrently(paper):
    neighbour_reader = paper["vacuum"].neighbours.arrow()
    member_reader = paper["vacuum"].members.arrow()
    assert neighbour_reader.read_all().num_rows == 16 * 3**8
    assert member_reader.read_all().num_rows == 3**8


def test_tables_of_one_query_are_not_visible_to_the_next(paper):
    query = "CREATE TABLE scratch AS SELECT 1; FROM scratch"
    assert fetch_value(paper.sql(query)) == 1
    assert fetch_value(paper.sql(query)) == 1


@pytest.mark.parametrize("minimise", [False, True])
@pytest.mark.parametrize("fitness", [[-3.0, -2.0], [0.0, 1.0], [-1.0, 0.0], [2.0, 3.0]])
def test_regret_of_optimum_is_positive_zero(warehouse, fitness, minimise):
    landscape = warehouse.ingest({"policy": ["A", "B"], "fitness": fitness}, "pair", minimise=minimise)
    optimal_policy = "A" if minimise else "B"
    (row,) = fetch_rows(landscape.evaluate([optimal_policy]))
    # The text is compared, because -0.0 == 0.0.
    assert repr(row["regret"]) == "0.0"
    assert repr(landscape.explain(optimal_policy).regret) == "0.0"
