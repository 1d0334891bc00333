"""Work in a subprocess, and the precompilation that uses one."""

from functools import partial
from itertools import count, islice

from polyland.execution.processes import run_in_subprocess
from polyland.kernels.behaviours import neutral_neighbours, non_neutral_neighbours, tree
from polyland.routes.behaviours.precompilation import contract_minimal_tree


def test_subprocess_yields_results_in_order_and_stops_an_endless_task():
    with run_in_subprocess(partial(count, 5)) as results:
        assert list(islice(results, 3)) == [5, 6, 7]


def test_subprocess_failure_ends_the_results_and_is_printed(capfd):
    with run_in_subprocess(partial(map, int, ["1", "x", "3"])) as results:
        assert list(results) == [1]
    assert "ValueError" in capfd.readouterr().err


def test_precompilation_uses_the_signatures_of_a_real_ingest(paper):
    kernels = (
        neutral_neighbours.contract_subtrees,
        non_neutral_neighbours.flag_better_neighbours,
        tree.reduce_leaf_values,
    )
    expected_signatures = [list(kernel.signatures) for kernel in kernels]
    assert contract_minimal_tree().tolist() == [False]
    assert [kernel.signatures for kernel in kernels] == expected_signatures
