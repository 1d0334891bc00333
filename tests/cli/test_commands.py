"""The output of ``ingest``, ``show``, ``list``, ``remove`` and ``search``, and the captions of ``plot``."""

import pytest

MARKUP_NAME = "[bold]x :smile:"


def test_ingest_prints_summary(cli):
    result = cli("ingest", "maze-2")
    assert result.code == 0
    assert result.err == ""
    for expected_text in ("4,536", "69.14%", "█", "LONN, global", "Unimodal: 1 LONN"):
        assert expected_text in result.out


def test_show_prints_same_summary_as_ingest(cli):
    expected_output = cli("ingest", "maze-2").out
    assert cli("show", "maze-2").out == expected_output


def test_list_prints_stored_landscape(cli, warehouse):
    warehouse.ingest("maze-2")
    stored_section, _, _ = cli("list").out.partition("Built-in")
    assert "maze-2" in stored_section


def test_remove_deletes_landscape(cli, warehouse):
    warehouse.ingest("maze-2")
    assert cli("remove", "maze-2").code == 0
    assert "Nothing is stored" in cli("list").out


def test_show_does_not_round_extreme_shares(cli, paper):
    output = cli("show", "gridworld-full", "-w", paper.path).out
    assert "4.235e-20%" in output
    assert ">99.9999%" in output


def test_show_prints_modality(cli, paper):
    assert "Multimodal: 4 LONNs, 2 of them global" in cli("show", "gridworld-full", "-w", paper.path).out


@pytest.mark.parametrize(
    "arguments",
    [["ingest", "vacuum", "--name", MARKUP_NAME], ["list"], ["sql", "SELECT landscape FROM landscapes"], ["verify"]],
    ids=lambda arguments: arguments[0],
)
def test_command_does_not_interpret_name_as_markup(cli, warehouse, arguments):
    warehouse.ingest("vacuum", MARKUP_NAME)
    assert MARKUP_NAME in cli(*arguments).out


def test_search_accepts_integer_in_scientific_notation(cli, warehouse):
    warehouse.ingest("vacuum")
    assert "1,000,000" in cli("search", "vacuum", "--runs", "2", "--budget", "1e6").out


def test_search_method_accepts_integral_floats(warehouse):
    (runtime,) = warehouse.ingest("vacuum").search("random", runs=2.0, budget=1e6)
    assert runtime.budget == 10**6


@pytest.mark.parametrize(
    ("name", "expected_suffix"), [("maze-1", "is fdc."), ("vacuum", "since fitness is minimised.")]
)
def test_distance_caption_gives_sign_of_fdc(warehouse, name, expected_suffix):
    assert warehouse.ingest(name).plot("distance").caption.endswith(expected_suffix)
