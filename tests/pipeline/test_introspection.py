"""``help``, ``inspect.signature`` and tab completion work on the public classes."""

import inspect
import pydoc
import rlcompleter

import pytest

from polyland import Landscape, Warehouse
from polyland.options import PROBLEM_OPTIONS
from polyland.pipeline.options import INGEST_OPTIONS
from tests.helpers import fetch_column


@pytest.mark.parametrize(
    ("method", "declarations"),
    [(Warehouse.ingest, INGEST_OPTIONS | PROBLEM_OPTIONS), (Warehouse.sample, PROBLEM_OPTIONS)],
    ids=["ingest", "sample"],
)
def test_signature_lists_every_option(method, declarations):
    assert declarations.keys() - inspect.signature(method).parameters.keys() == set()


def test_ingest_accepts_defaults_of_its_signature(warehouse):
    arguments = inspect.signature(warehouse.ingest).bind("vacuum")
    arguments.apply_defaults()
    assert warehouse.ingest(*arguments.args, **arguments.kwargs).name == "vacuum"


def test_help_describes_view_properties():
    assert "rows of the view ``basins``" in pydoc.render_doc(Landscape)


def test_tab_completion_lists_record_view_of_landscape_without_records(warehouse):
    landscape = warehouse.ingest("vacuum", records=False)
    completer = rlcompleter.Completer({"landscape": landscape})
    assert completer.attr_matches("landscape.pol") == ["landscape.policies"]


def test_landscape_has_features_and_entries(warehouse):
    landscape = warehouse.ingest("vacuum", tags={"a": 1})
    assert fetch_column(landscape.features, "tags") == [{"a": "1"}]
    assert len(landscape.entries) == 8 * 3
