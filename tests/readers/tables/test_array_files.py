"""Dense arrays in .npy files."""

import numpy as np
import pytest

from polyland import SourceError
from tests.helpers import read_view

FITNESS = np.array([[1, 5, 2], [4, np.nan, 6]])


@pytest.mark.parametrize("array", [FITNESS, np.asfortranarray(FITNESS), FITNESS.astype(">f4")])
def test_ingest_of_array_file_matches_array(warehouse, tmp_path, array):
    np.save(tmp_path / "values.npy", array)
    landscape = warehouse.ingest(tmp_path / "values.npy")
    assert landscape.name == "values"
    assert read_view(landscape, "policies") == read_view(warehouse.ingest(FITNESS, "array"), "policies")


@pytest.mark.parametrize("byte_count", [0, 5, 40, 140])
def test_ingest_rejects_truncated_array_file(warehouse, tmp_path, byte_count):
    path = tmp_path / "values.npy"
    np.save(path, FITNESS)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(SourceError, match=r"not a readable \.npy file"):
        warehouse.ingest(path)


def test_ingest_rejects_array_file_of_objects(warehouse, tmp_path):
    np.save(tmp_path / "values.npy", np.array([{}, {}]))
    with pytest.raises(SourceError, match="objects"):
        warehouse.ingest(tmp_path / "values.npy")


def test_ingest_rejects_array_file_with_corrupt_header(warehouse, tmp_path):
    path = tmp_path / "values.npy"
    np.save(path, FITNESS)
    path.write_bytes(path.read_bytes().replace(b"<f8", b"<,8"))
    with pytest.raises(SourceError, match=r"not a readable \.npy file"):
        warehouse.ingest(path)


def test_ingest_asks_to_decompress_gzipped_array_file(warehouse, write):
    with pytest.raises(SourceError, match="Decompress it"):
        warehouse.ingest(write("", "values.npy.gz"))
