"""Published empirical landscapes, against published or independently computed results."""

import numpy as np
import pandas as pd
import pytest

from polyland import Warehouse
from tests.helpers import SHARED, fetch_rows, read_metrics, read_view

pytestmark = pytest.mark.skipif(not SHARED.exists(), reason="needs the public tables")

DATA_DIRECTORY = SHARED / "data"
GB1_PATH = DATA_DIRECTORY / "Wu2016_GB1.csv.gz"
GB1_WILD_TYPE = "VDGV"
GB1_POSITIONS = (39, 40, 41, 54)
ALDEHYDE_OPTIONS = {"policy_column": ["electrode", "pH", "potential_V"], "fitness_column": "selectivity_scalar"}


def read_network_columns(landscape):
    return landscape.networks.project("network, fitness, size, is_lonn").fetchnumpy()


def format_gb1_label(sequence):
    mutations = []
    for original_letter, position, letter in zip(GB1_WILD_TYPE, GB1_POSITIONS, sequence, strict=True):
        if letter != original_letter:
            mutations.append(f"{original_letter}{position}{letter}")
    return ":".join(mutations) or "WT"


def embed_gb1_sequence(sequence):
    """Return a protein of 56 letters that has the four letters of ``sequence`` at their positions."""
    return "M" * 38 + sequence[:3] + "T" * 12 + sequence[3] + "TE"


@pytest.fixture(scope="module")
def gb1_networks(tmp_path_factory):
    return read_network_columns(Warehouse(tmp_path_factory.mktemp("gb1")).ingest(GB1_PATH))


@pytest.fixture(scope="module")
def gb1_table():
    return pd.read_csv(GB1_PATH, dtype=str, keep_default_na=False)


@pytest.fixture
def csi_table():
    return pd.read_csv(DATA_DIRECTORY / "csi.csv", dtype={"genotype": str})


@pytest.mark.parametrize(
    ("file_name", "options", "expected"),
    [
        ("Michael2024_Lspec.csv", {}, {"policies": 463, "lonns": 12}),
        ("Skwara2023_pyoverdine.csv", {"replicates": "mean"}, {"networks": 225, "lonns": 7}),
        ("Skwara2023_pyoverdine.csv", {"replicates": "median"}, {"networks": 224, "lonns": 8}),
        ("Wu2016_GB1.csv.gz", {"floor": 1}, {"policies": 3644, "networks": 3643, "lonns": 15}),
        ("aldehyde_electro_36.csv", ALDEHYDE_OPTIONS, {"lonns": 2}),
        ("aldehyde_electro_36.csv", ALDEHYDE_OPTIONS | {"ordered": ["pH", "potential_V"]}, {"lonns": 3}),
    ],
)
def test_ingest_gives_expected_counts(warehouse, file_name, options, expected):
    networks = warehouse.ingest(DATA_DIRECTORY / file_name, **options).networks
    totals = networks.aggregate("sum(size) AS policies, count(*) AS networks, count(*) FILTER (is_lonn) AS lonns")
    (counts,) = fetch_rows(totals)
    assert {name: counts[name] for name in expected} == expected


@pytest.mark.parametrize(("name", "lonn_count"), [("Bendixsen2019_hdv", 982), ("Westmann2024", 2092)])
def test_ingest_finds_the_same_lonns_in_any_row_order(warehouse, name, lonn_count):
    path = DATA_DIRECTORY / f"{name}.csv"
    landscape = warehouse.ingest(path)
    assert landscape.summary().lonns == lonn_count
    shuffled_table = pd.read_csv(path, dtype=str).sample(frac=1, random_state=0)
    shuffled_landscape = warehouse.ingest(shuffled_table, "shuffled")
    assert read_view(shuffled_landscape, "networks") == read_view(landscape, "networks")


def test_ingest_counts_gb1_networks(gb1_networks):
    assert gb1_networks["network"].size == 116_791
    assert gb1_networks["is_lonn"].sum() == 184


@pytest.mark.parametrize("format_policy", [format_gb1_label, embed_gb1_sequence], ids=["labels", "entire protein"])
def test_ingest_gives_the_same_gb1_networks_in_another_notation(warehouse, gb1_table, gb1_networks, format_policy):
    policies = [format_policy(sequence) for sequence in gb1_table.sequences]
    landscape = warehouse.ingest({"policy": policies, "fitness": gb1_table.fitness}, "x")
    np.testing.assert_equal(read_network_columns(landscape), gb1_networks)


def test_analyse_gives_published_barriers(warehouse, csi_table):
    landscape = warehouse.ingest(csi_table, "csi", fitness_column="W")
    assert landscape.analyse() == {}
    saddle_by_fitness = {barrier.fitness: barrier.saddle for barrier in landscape.read_top_barriers()}
    assert saddle_by_fitness == {1: None, 0.945: 0.628, 0.73: 0.692, 0.719: 0.698}


def test_analyse_gives_published_ruggedness_of_log_fitness(warehouse, csi_table):
    landscape = warehouse.ingest(csi_table.assign(fitness=np.log(csi_table.W)), "csi")
    assert landscape.analyse() == {}
    metrics = read_metrics(landscape)
    assert round(metrics["gamma"], 4) == 0.3273
    assert round(metrics["roughness_slope"], 4) == 0.8928


def test_analyse_gives_published_roughness_of_chou2011(warehouse):
    landscape = warehouse.ingest(DATA_DIRECTORY / "Chou2011.csv")
    assert landscape.analyse() == {}
    assert round(read_metrics(landscape)["roughness_slope"], 4) == 0.1218
