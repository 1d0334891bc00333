"""The text and HTML representations of the public objects."""

import pytest

from polyland import Warehouse
from polyland.presentation.view_models.notebook import MAX_NOTEBOOK_LANDSCAPES, build_warehouse_table

OBJECT_NAMES = ["warehouse", "landscape", "summary", "explanation", "estimated landscape"]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """Return an object for each of ``OBJECT_NAMES``. The exact landscape's name contains an HTML tag."""
    warehouse = Warehouse(tmp_path_factory.mktemp("notebook"))
    landscape = warehouse.ingest("vacuum", "<i>x")
    return {
        "warehouse": warehouse,
        "landscape": landscape,
        "summary": landscape.summary(),
        "explanation": landscape.explain(0),
        "estimated landscape": warehouse.sample("maze-1", samples=50),
    }


@pytest.mark.parametrize("object_name", OBJECT_NAMES)
def test_repr_html_is_escaped_table(objects, object_name):
    html = objects[object_name]._repr_html_()
    assert "<table>" in html
    assert "<i>" not in html


@pytest.mark.parametrize("object_name", OBJECT_NAMES)
def test_repr_is_short(objects, object_name):
    assert len(repr(objects[object_name])) < 250


@pytest.mark.parametrize(("object_name", "expected_field"), [("summary", "LONNs 1"), ("explanation", "regret 7")])
def test_repr_includes_main_field(objects, object_name, expected_field):
    assert expected_field in repr(objects[object_name])


def test_warehouse_table_counts_landscapes_beyond_limit(objects):
    (overview_row,) = objects["warehouse"].overview().limit(1).fetchall()
    overview_rows = [overview_row] * (MAX_NOTEBOOK_LANDSCAPES + 1)

    table = build_warehouse_table("title", overview_rows, landscape_count=MAX_NOTEBOOK_LANDSCAPES + 5)

    assert table.rows[MAX_NOTEBOOK_LANDSCAPES:] == [["and 5 more"]]
