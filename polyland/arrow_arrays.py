"""Converts between numpy and Arrow arrays by sharing buffers.

``pa.array`` and ``to_numpy`` would import pandas, which takes longer than a small ingest.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from polyland.array_types import AnyArray, BoolArray, Int32Array, Int64Array, UInt8Array

type Columns = Mapping[str, Any]
"""One-dimensional numpy or Arrow arrays of equal length, by column name."""


def _convert_to_arrow(values: AnyArray | pa.Array) -> pa.Array:
    """Return a numpy array of numbers or booleans as an Arrow array. An Arrow array is returned unchanged."""
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype == bool:
        data = np.packbits(values, bitorder="little")  # This is ten times faster than Arrow's conversion.
    else:
        data = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, pa.py_buffer(data)])


def allocate_from_arrow_pool(size: int, dtype: type[np.generic]) -> AnyArray:
    """Return an uninitialised array of shape (size,) from Arrow's memory pool.

    Under Dask the system's allocator releases each large array, and the next one causes page faults.
    """
    buffer = pa.allocate_buffer(size * np.dtype(dtype).itemsize)
    return np.frombuffer(buffer, dtype)


def convert_to_numpy(column: pa.Array) -> AnyArray:
    """Return an Arrow array of numbers or booleans, without nulls, as a numpy array. An empty one is int64."""
    if not len(column):
        return np.zeros(0, np.int64)
    if pa.types.is_boolean(column.type):
        packed_bits = np.frombuffer(column.buffers()[1], np.uint8)
        bits = np.unpackbits(packed_bits, bitorder="little")
        return bits[column.offset : column.offset + len(column)].view(bool)
    return np.from_dlpack(column)


def concatenate_arrays(arrays: Iterable[pa.Array]) -> AnyArray:
    """Return Arrow arrays without nulls as one numpy array of their common dtype. An empty result is int32."""
    parts = [convert_to_numpy(array) for array in arrays if len(array)]
    if not parts:
        return np.zeros(0, np.int32)
    return np.concatenate(parts)


def concatenate_chunks(column: pa.ChunkedArray) -> AnyArray:
    """Return a chunked column without nulls as one numpy array."""
    return concatenate_arrays(column.chunks)


def create_nullable_array(values: AnyArray, is_present: BoolArray | None = None) -> pa.Array:
    """Return ``values`` with NULL where ``is_present`` is False or, by default, where the value is NaN."""
    if is_present is None:
        is_present = ~np.isnan(values)
    validity_bitmap = pa.py_buffer(np.packbits(is_present, bitorder="little"))
    data_buffer = _convert_to_arrow(values).buffers()[1]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [validity_bitmap, data_buffer])


def _wrap_string_buffers(offsets: Int64Array, data: bytes | UInt8Array) -> pa.Array:
    """Return the strings ``data[offsets[i] : offsets[i + 1]]``."""
    return pa.Array.from_buffers(pa.large_string(), offsets.size - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def create_ascii_array(character_codes: UInt8Array) -> pa.Array:
    """Return one string for each row of ``character_codes``, which holds ASCII codes in the shape (rows, width)."""
    row_count, width = character_codes.shape
    offsets = np.arange(row_count + 1) * width
    return _wrap_string_buffers(offsets, character_codes.ravel())


def create_string_array(texts: Iterable[str]) -> pa.Array:
    """Return Python strings as an Arrow array."""
    encoded_texts = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded_texts)])
    return _wrap_string_buffers(offsets, b"".join(encoded_texts))


def create_list_array(offsets: Int32Array, values: AnyArray) -> pa.Array:
    """Return the lists ``values[offsets[i] : offsets[i + 1]]``."""
    return pa.ListArray.from_arrays(_convert_to_arrow(offsets), _convert_to_arrow(values))


def create_dictionary_array(codes: Int32Array, texts: Iterable[str], is_present: BoolArray | None = None) -> pa.Array:
    """Return the dictionary-encoded array ``texts[codes]``, with NULL where ``is_present`` is False."""
    indices = _convert_to_arrow(codes) if is_present is None else create_nullable_array(codes, is_present)
    return pa.DictionaryArray.from_arrays(indices, create_string_array(texts))


def create_table(columns: Columns, nullable_columns: Collection[str] = ()) -> pa.Table:
    """Return an Arrow table. A column is nullable if it has nulls or its name is in ``nullable_columns``."""
    arrays = []
    fields = []
    for name, values in columns.items():
        array = _convert_to_arrow(values)
        arrays.append(array)
        fields.append(pa.field(name, array.type, nullable=array.null_count > 0 or name in nullable_columns))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))
