"""Files of policies: their headers, separators and title lines."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

from polyland import SourceError
from tests.helpers import fetch_column
from tests.spaces.landscapes import FACTORS, evaluate_fitness


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("LRLSLSLL\nllllllll\n", id="letters"),
        pytest.param("Runs\n\nseed;Policy\r\n1;LRLSLSLL\r\n;\r\n2;________", id="title-header-and-wildcards"),
        pytest.param("0,1,0,2,0,2,0,0\n0 0 0 0 0 0 0 0", id="action-indices"),
    ],
)
def test_evaluate_command_reads_policy_file(cli, paper, write, text):
    output = cli("evaluate", "vacuum", write(text), "--format", "csv", "-w", paper.path).out
    rows = list(csv.DictReader(output.splitlines()))
    assert [row["policy"] for row in rows] == ["LRLSLSLL", "LLLLLLLL"]
    assert [row["fitness"] for row in rows] == ["3.0", "10.0"]
    assert [row["regret"] for row in rows] == ["0.0", "7.0"]


@pytest.mark.parametrize("text", ["b,a,y\n1,1,0\n2,1,0\n", "Runs\n\nB;A\r\n1,0;1\r\n2;1\r\n", "1,1\n1,2\n"])
def test_factors_in_file_match_by_name_and_value(factors, write, text):
    assert evaluate_fitness(factors, write(text, "policies.csv")) == [11, 12]


def test_later_line_that_is_a_header_name_is_a_policy(peptides, write):
    assert evaluate_fitness(peptides, write("VDGV\nFWAA\nSEQS\nWWLG\n")) == [1, 2, 3, 4]


def test_first_line_that_is_both_header_and_policy_is_rejected(peptides, write):
    with pytest.raises(SourceError, match="can be a header or a policy"):
        peptides.evaluate(write("SEQS\nVDGV\n"))


@pytest.mark.skipif(os.name != "posix", reason="A pipe has a path only on POSIX.")
def test_evaluate_reads_all_policies_from_pipe(peptides):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"VDGV\nFWAA\n")
    os.close(write_descriptor)
    with open(read_descriptor):
        assert evaluate_fitness(peptides, Path(f"/dev/fd/{read_descriptor}")) == [1, 2]


@pytest.mark.parametrize("text", ["0,5;-0,5;0,5;0,5\n", "0,5 -0,5 0,5 0,5\n", "0.5, -0.5, 0.5, 0.5\n"])
def test_weights_in_file_accept_decimal_commas(lattice, write, text):
    assert fetch_column(lattice.evaluate(write(text)), "policy") == ["0.5,-0.5,0.5,0.5"]


@pytest.mark.parametrize("header", ["s0,s1,s2", "0,1,2"])
def test_file_may_name_its_positional_columns(warehouse, write, header):
    landscape = warehouse.ingest(np.arange(8).reshape(2, 2, 2), "cube")
    assert evaluate_fitness(landscape, write(f"{header}\n1,0,1\n")) == [5]


@pytest.fixture(scope="module", params=["parquet", "csv"])
def exported_policies(factors, tmp_path_factory, request):
    """Return the path of the exported view ``policies`` of ``factors``."""
    output_directory = tmp_path_factory.mktemp("export") / "factors"
    factors.export(output_directory, request.param)
    return output_directory / f"policies.{request.param}"


def test_ingest_of_export_keeps_factors(warehouse, exported_policies):
    assert evaluate_fitness(warehouse.ingest(exported_policies, "copy"), FACTORS[:2]) == [11, 12]


def test_evaluate_reads_exported_policies(factors, exported_policies):
    assert evaluate_fitness(factors, exported_policies) == FACTORS["y"].tolist()
