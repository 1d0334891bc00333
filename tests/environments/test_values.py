"""The stored observations and actions of a model: their JSON form, and their addition to an older landscape."""

import json
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pytest

from polyland import Environment, SourceError, StoreError
from polyland.environments.value_serialisation import deserialise_value, serialise_value


class Cell(NamedTuple):
    row: int
    column: int


class Turn(IntEnum):
    LEFT = 3


def copy_through_json(value):
    return deserialise_value(json.loads(json.dumps(serialise_value(value))))


def create_counter():
    def get_outcomes(count, action):
        return [(1, (count + 1) % 3, count * (action == "take"), False)]

    return Environment.from_step(get_outcomes, 0, actions=["skip", "take"], horizon=3)


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        2**70,
        -np.inf,
        "é",
        b"\x00\xff",
        np.int8(-3),
        np.float32(0.1),
        np.str_("left"),
        np.array(4, np.uint16),
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.zeros((0, 2), np.float32),
        np.array([(1, 0.5)], [("count", "u1"), ("share", "f4")]),
        np.array([(1, 2), "a"], object),
        np.array(["a", "bc"], np.dtypes.StringDType()),
        {"type": [1, (2.0,)], 3: {"image": np.eye(2, dtype=bool)}},
    ],
    ids=repr,
)
def test_value_round_trips_with_its_types(value):
    assert repr(copy_through_json(value)) == repr(value)


def test_subclass_is_stored_as_its_base_type():
    assert repr(copy_through_json((Cell(1, 2), Turn.LEFT))) == "((1, 2), 3)"


def test_unsupported_value_is_rejected():
    with pytest.raises(SourceError, match="got a frozenset"):
        serialise_value((1, frozenset()))


def test_values_are_stored_but_not_hashed():
    counter = create_counter()

    assert counter.digest == replace(counter, values=None).digest
    assert json.loads(counter.json_text)["values"] == {"observations": [0, 1, 2], "actions": ["skip", "take"]}


def test_landscape_without_values_rejects_a_function_but_accepts_names(warehouse):
    landscape = warehouse.ingest(replace(create_counter(), values=None), "counter")

    assert landscape.explain({"0": "skip", "1": "skip", "2": "take"}).fitness == 2
    with pytest.raises(StoreError, match="Run the same ingest or sample again"):
        landscape.explain(lambda count: "take")


def test_repeated_ingest_adds_only_the_values(warehouse):
    landscape = warehouse.ingest(replace(create_counter(), values=None), "counter")
    landscape.analyse()
    old_manifest = landscape.snapshot.manifest

    warehouse.ingest(create_counter(), "counter")

    assert landscape.explain(lambda count: "take" if count == 2 else "skip").fitness == 2
    assert landscape.snapshot.manifest.remove_tables("environment") == old_manifest.remove_tables("environment")


def test_repeated_ingest_with_the_same_values_publishes_nothing(warehouse):
    manifest_path = warehouse.ingest(create_counter(), "counter").snapshot.directory / "manifest.json"
    old_inode = manifest_path.stat().st_ino

    warehouse.ingest(create_counter(), "counter")

    assert manifest_path.stat().st_ino == old_inode
