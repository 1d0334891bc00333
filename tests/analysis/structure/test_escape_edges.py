"""Tests the published escape edges, the escape distance, the likely LONN of a policy, and unfinished analyses."""

from contextlib import nullcontext

import numpy as np
import pytest

from polyland import PolylandError, Warehouse
from polyland.limits import Limits
from tests.helpers import SHARED, fetch_rows, fetch_value, read_metrics, read_view

NPP_DIRECTORY = SHARED / "data" / "npp"
LINE = {"policy": list("01234"), "fitness": [3, 0, 0, 0, 2]}
"""Hill climbing from the middle is a fair walk between the two ends."""


def ingest_line(warehouse, name="line"):
    return warehouse.ingest(LINE, name, alphabet="01234", neighbourhood="step")


@pytest.fixture(scope="module", params=["npp_0.4_10", "npp_1.0_10"])
def npp(request, tmp_path_factory):
    """Return an analysed number-partitioning instance of Ochoa et al. (2017), by the id of each policy."""
    if not NPP_DIRECTORY.exists():
        pytest.skip("The number-partitioning instances are absent.")
    ids, fitness = np.loadtxt(NPP_DIRECTORY / f"{request.param}.txt", skiprows=1, usecols=(0, 2), unpack=True)
    assert ids.tolist() == list(range(1024))
    warehouse = Warehouse(tmp_path_factory.mktemp("npp"))
    landscape = warehouse.ingest(fitness.reshape([2] * 10), request.param, minimise=True)
    landscape.analyse()
    return landscape


def test_escape_edges_equal_published_weights(npp):
    # The published nodes are the networks, numbered from 0 by their smallest id.
    network_by_node = list(dict.fromkeys(row["network"] for row in read_view(npp, "members")))
    published_weights = {}
    for source, target, weight in np.loadtxt(NPP_DIRECTORY / f"{npp.name}.edges"):
        published_weights[network_by_node[int(source)], network_by_node[int(target)]] = weight
    weights = {(row["source"], row["target"]): row["weight"] for row in read_view(npp, "escape_edges")}
    assert weights == pytest.approx(published_weights, abs=1e-6)


def test_funnel_metrics_equal_published_values(npp):
    expected_by_name = {"npp_0.4_10": [104, 1, 1, 1], "npp_1.0_10": [104, 4, 2, 0.6577]}
    metrics = read_metrics(npp)
    values = [metrics[name] for name in ("lonns", "funnels", "global_funnels", "global_sink_strength")]
    assert values == pytest.approx(expected_by_name[npp.name], abs=5e-5)


def test_escape_distance_changes_funnels(warehouse):
    landscape = ingest_line(warehouse)
    funnel_counts = []
    for distance in (1, 2, 1):
        landscape.analyse(escape_distance=distance)
        funnel_counts.append(landscape.features.select("escape_distance, funnels").fetchall())
    assert funnel_counts == [[(1, 2)], [(2, 1)], [(1, 2)]]


def test_export_and_ingest_keep_stored_escape_distance(warehouse, tmp_path):
    landscape = ingest_line(warehouse)
    landscape.analyse(escape_distance=1)
    landscape.export(tmp_path / "graphs", "graphml")
    (stored_file,) = landscape.snapshot.get_paths("funnels")
    (tmp_path / stored_file).unlink()
    ingest_line(warehouse)
    assert fetch_rows(landscape.features.select("escape_distance, funnels")) == [{"escape_distance": 1, "funnels": 2}]


def test_command_applies_escape_distance_to_several_landscapes(warehouse, cli):
    ingest_line(warehouse, "first")
    ingest_line(warehouse, "second")
    cli("analyse", "--all", "--escape-distance", "3")
    assert warehouse.sql("SELECT escape_distance FROM features").fetchall() == [(3,), (3,)]


@pytest.mark.parametrize("distance", [0, -1, 1.5, "two", 33, None])
def test_invalid_escape_distance_is_refused(warehouse, distance):
    with pytest.raises(PolylandError, match="escape_distance"):
        ingest_line(warehouse).analyse(escape_distance=distance)


def test_funnel_limit_omits_only_view(tmp_path):
    warehouse = Warehouse(tmp_path, limits=Limits(max_funnel_work=0))
    line = {"policy": list("0123456"), "fitness": [3, 0, 1, 0, 2, 0, 0]}
    landscape = warehouse.ingest(line, "line", alphabet="0123456", neighbourhood="step")
    assert landscape.analyse() == {"funnels": "2 sinks over 2 edges are past the limit for funnels."}
    assert read_metrics(landscape)["funnels"] == 2


def read_likely_lonns(landscape):
    return landscape.evaluate(LINE["policy"]).select("likely_lonn, lonn_probability").fetchall()


def test_evaluate_gives_likely_lonn_with_ties_to_best(warehouse):
    landscape = ingest_line(warehouse)
    landscape.analyse()
    assert read_likely_lonns(landscape) == [(1, 1), (1, 1), (1, 0.5), (2, 1), (2, 1)]


def test_evaluate_before_analysis_gives_only_certain_lonns(warehouse):
    unknown = (None, None)
    assert read_likely_lonns(ingest_line(warehouse)) == [(1, 1), unknown, unknown, unknown, (2, 1)]


def test_only_lonn_needs_no_analysis(paper):
    explanation = paper["vacuum"].explain("LLLLLLLL")
    assert (explanation.likely_lonn, explanation.lonn_probability) == (1, 1)


def test_explain_says_how_to_get_likely_lonn(warehouse):
    assert ingest_line(warehouse).explain("2").missing_lonn_reason == "polyland analyse computes it."


def test_explain_command_prints_likely_lonn(warehouse, cli):
    ingest_line(warehouse).analyse()
    assert "ends in LONN 1 with probability 0.5" in cli("explain", "line", "2").out


def open_failing_warehouse(path, error_type, **limits):
    """Return a warehouse that raises ``error_type`` when it begins the LON."""

    def report_progress(label, total, unit):
        if label == "Computing the LON":
            raise error_type
        return nullcontext(lambda amount: None)

    return Warehouse(path, progress=report_progress, limits=Limits(**limits))


@pytest.mark.parametrize(
    ("error_type", "limits"), [(KeyboardInterrupt, {}), (MemoryError, {"analysis_checkpoint_seconds": 0})]
)
def test_stopped_analysis_keeps_finished_results_and_rerun_completes_it(tmp_path, error_type, limits):
    with pytest.raises(error_type):
        ingest_line(open_failing_warehouse(tmp_path, error_type, **limits)).analyse()
    landscape = Warehouse(tmp_path)["line"]
    assert len(landscape.attraction) == 6
    assert len(landscape.lon_edges) == 0
    assert "not finished" in fetch_value(landscape.metrics.filter("metric = 'fdc'").select("note"))

    assert landscape.analyse() == {}
    assert len(landscape.lon_edges) == 4


def test_stopped_analysis_does_not_replace_finished_one(tmp_path):
    landscape = ingest_line(Warehouse(tmp_path))
    landscape.analyse()
    manifest = landscape.snapshot.manifest
    with pytest.raises(KeyboardInterrupt):
        open_failing_warehouse(tmp_path, KeyboardInterrupt, analysis_checkpoint_seconds=0)["line"].analyse(
            escape_distance=1
        )
    assert landscape.snapshot.manifest == manifest
