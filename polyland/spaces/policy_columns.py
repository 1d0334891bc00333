"""Converts between the digits of policies and the stored columns of their letters."""

import numpy as np
import pyarrow as pa

from polyland.array_types import DigitArray
from polyland.arrow_arrays import create_ascii_array, create_string_array
from polyland.spaces.letters import LetterParser
from polyland.spaces.space import WILDCARD_LETTER, Space

_UINT8_VALUE_COUNT = 256
_MAX_ASCII_CODE_POINT = 127


def _pad_alphabet(alphabet: str) -> str:
    """Extend ``alphabet`` with wildcards, so that every uint8 is a valid index."""
    return alphabet.ljust(_UINT8_VALUE_COUNT, WILDCARD_LETTER)


def format_policy_column(space: Space, digits: DigitArray) -> pa.Array:
    """Return one string for each row of the (policy_count, entry_count) ``digits``.

    A digit that is not below its entry's radix is formatted as a wildcard.
    """
    if space.is_uniform and space.alphabet.isascii():
        ascii_codes = digits.tobytes().translate(_pad_alphabet(space.alphabet).encode())
        return create_ascii_array(np.frombuffer(ascii_codes, np.uint8).reshape(digits.shape))

    padded_alphabets = np.array([_pad_alphabet(alphabet) for alphabet in space.alphabets])
    code_point_table = padded_alphabets.view(np.uint32).reshape(-1, _UINT8_VALUE_COUNT).T  # By digit, then entry.
    if code_point_table.max() <= _MAX_ASCII_CODE_POINT:
        return create_ascii_array(np.take_along_axis(code_point_table.astype(np.uint8), digits, axis=0))

    code_points = np.ascontiguousarray(np.take_along_axis(code_point_table, digits, axis=0))
    texts = code_points.view(f"U{space.length}").ravel()
    return create_string_array(texts.tolist())


def parse_stored_policies(space: Space, texts: list[str]) -> DigitArray:
    """Return the (policy_count, entry_count) digits of the strings that ``format_policy_column`` produced."""
    return LetterParser(space).parse_stored(texts)
