"""The episode and the changes that ``explain`` gives. ``lookup/test_policy_lookup.py`` has its property test."""

import pytest

from polyland import SettingError, Warehouse

UNTRIMMED_POLICY = "0333000031000230"
"""It differs from an optimal policy of ``trimmed_lake`` at entry 14, which is entry 10 after trimming."""


@pytest.fixture(scope="module")
def trimmed_lake(tmp_path_factory):
    warehouse = Warehouse(tmp_path_factory.mktemp("explanation"))
    return warehouse.ingest("gym:FrozenLake-v1", discount=0.99, horizon="inf", floor=0.5, trim=True)


def test_explain_draws_terminating_episode(paper):
    explanation = paper["gridworld-1"].explain("es_se_")
    assert explanation.policy == "ESNSEN"
    assert explanation.is_global
    assert explanation.episode.actions == "ESSE"
    assert explanation.drawing == [">v.", "#v#", "#>@"]


def test_explain_draws_loop_with_state_at_horizon(paper):
    explanation = paper["gridworld-1"].explain("EWNNNN")
    assert explanation.episode.loop_start_step == 0
    assert explanation.drawing[0] == ">@."


@pytest.mark.parametrize(
    ("policy", "expected_message"),
    [("ES", "6 letters"), ("ESXSEN", "Letter 3"), (4096, "not a policy index"), (-1, "not a policy index")],
)
def test_explain_rejects_invalid_policy(paper, policy, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        paper["gridworld-1"].explain(policy)


@pytest.mark.parametrize(
    "policy", [UNTRIMMED_POLICY, ",".join(UNTRIMMED_POLICY), [int(letter) for letter in UNTRIMMED_POLICY]]
)
def test_changes_index_untrimmed_input(trimmed_lake, policy):
    assert trimmed_lake.explain(policy).changes == {14: 1}


def test_changes_index_trimmed_input(trimmed_lake):
    trimmed_policy = trimmed_lake.explain(UNTRIMMED_POLICY).policy
    assert trimmed_lake.explain(trimmed_policy).changes == {10: 1}


def test_explain_uses_names_and_values_of_factors(warehouse):
    columns = {"heat": [1, 1, 2, 2], "dose": [1, 2, 1, 2], "fitness": [5, 6, 7, 8]}
    landscape = warehouse.ingest(columns, "factors", policy_column=["heat", "dose"])
    assert landscape.explain("1,1").fitness == 5
    assert landscape.explain("2, 1").advice == ["dose to 2"]
