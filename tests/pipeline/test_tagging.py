"""The argument ``tags`` of the methods that store a landscape."""

import pytest

from polyland import SettingError
from polyland.store import management

STORE_BY_METHOD = {
    "ingest": lambda warehouse, tags: warehouse.ingest("vacuum", tags=tags),
    "ingest_many": lambda warehouse, tags: warehouse.ingest_many(["vacuum"], tags=tags),
    "sample": lambda warehouse, tags: warehouse.sample("vacuum", samples=50, tags=tags),
    "optimise": lambda warehouse, tags: warehouse.optimise("vacuum", tags=tags),
}


@pytest.fixture(params=STORE_BY_METHOD)
def store(request):
    return STORE_BY_METHOD[request.param]


def test_new_landscape_is_published_with_its_tags(warehouse, store, monkeypatch):
    monkeypatch.delattr(management, "tag_landscapes")
    store(warehouse, {"a": 1})
    assert warehouse["vacuum"].tags == {"a": "1"}


def test_stored_landscape_gets_tags_added(warehouse, store):
    warehouse.ingest("vacuum", tags={"a": 1, "b": 2})
    store(warehouse, {"b": 3, "c": 4})
    assert warehouse["vacuum"].tags == {"a": "1", "b": "3", "c": "4"}


def test_invalid_tag_is_rejected_before_storing(warehouse, store):
    with pytest.raises(SettingError, match="key"):
        store(warehouse, {"a=b": 1})
    assert warehouse.names() == []


def test_tags_survive_deeper_floor_and_repair(warehouse):
    warehouse.ingest("vacuum", floor=3, tags={"a": 1})
    warehouse.ingest("vacuum")
    for path in warehouse.path.glob("vacuum/*/networks-*"):
        path.write_bytes(b"corrupt")
    assert warehouse.ingest("vacuum").tags == {"a": "1"}


def test_replacing_the_problem_drops_its_tags(warehouse):
    warehouse.ingest("vacuum", tags={"a": 1})
    assert warehouse.ingest("vacuum", horizon=4, replace=True, tags={"b": 2}).tags == {"b": "2"}
