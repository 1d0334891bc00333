"""The conversions of one policy and of a batch agree with the enumeration of the space."""

from itertools import product

import numpy as np
import pytest

from polyland.kernels.constants import WILDCARD
from polyland.spaces.indexing import convert_digits_to_indices, convert_indices_to_digits
from polyland.spaces.letters import LetterParser
from polyland.spaces.policy_columns import format_policy_column, parse_stored_policies
from polyland.spaces.space import Space

pytestmark = pytest.mark.parametrize(
    "alphabets", [("ab", "ab"), ("CA", "x", "210"), ("é猫", "ab")], ids=["uniform", "mixed-radix", "non-ascii"]
)


def list_policies(alphabets):
    return ["".join(letters) for letters in product(*alphabets)]


def test_format_index_enumerates_policies(alphabets):
    space = Space(alphabets)
    assert [space.format_index(index) for index in range(space.size)] == list_policies(alphabets)


def test_parse_index_inverts_enumeration(alphabets):
    space = Space(alphabets)
    assert [space.parse_index(policy) for policy in list_policies(alphabets)] == list(range(space.size))


def test_batch_formatting_enumerates_policies(alphabets):
    space = Space(alphabets)
    digits = convert_indices_to_digits(space, np.arange(space.size))
    assert format_policy_column(space, digits).to_pylist() == list_policies(alphabets)


def test_batch_parsing_inverts_enumeration(alphabets):
    space = Space(alphabets)
    digits = LetterParser(space).parse(list_policies(alphabets))
    assert convert_digits_to_indices(space, digits).tolist() == list(range(space.size))


def test_stored_pattern_keeps_its_wildcards(alphabets):
    space = Space(alphabets)
    pattern = np.zeros((1, space.length), np.uint8)
    pattern[0, 0] = WILDCARD
    texts = format_policy_column(space, pattern).to_pylist()
    assert parse_stored_policies(space, texts).tolist() == pattern.tolist()
