"""The SQL expressions that compute a policy's letters from its ``policy_index``."""

import json
import math
from collections.abc import Mapping
from itertools import product

from polyland.spaces.space import Space
from polyland.store.database import quote_literal

_MAX_LOOKUP_TABLE_SIZE = 256
"""The letters of several entries are looked up at once, in a list of at most this many strings."""


def build_policy_expression(space_by_landscape: Mapping[str, Space]) -> str:
    """Return the expression for rows of these landscapes, or for NULL if there are none.

    It is about ten times faster if they all have one space.
    """
    spaces = list(dict.fromkeys(space_by_landscape.values()))
    if not spaces:
        return "NULL::VARCHAR"
    if len(spaces) == 1:
        return _build_lookup_expression(spaces[0])

    entries_by_landscape = {}
    for name, space in space_by_landscape.items():
        entries = zip(space.alphabets, space.strides, strict=True)
        entries_by_landscape[name] = [{"alphabet": alphabet, "stride": stride} for alphabet, stride in entries]
    map_type = "MAP(VARCHAR, STRUCT(alphabet VARCHAR, stride BIGINT)[])"
    entries_expression = f"({quote_literal(json.dumps(entries_by_landscape))}::JSON::{map_type})[landscape]"
    letter = "entry.alphabet[policy_index // entry.stride % length(entry.alphabet) + 1]"
    return f"array_to_string(list_transform({entries_expression}, lambda entry: {letter}), '')"


def _build_lookup_expression(space: Space) -> str:
    """Return the expression for one space, which looks up the letters of several entries at once."""
    lookups = []
    start = 0
    for end in range(1, space.length + 1):
        size_with_next_entry = math.prod(space.radices[start : end + 1])
        if end < space.length and size_with_next_entry <= _MAX_LOOKUP_TABLE_SIZE:
            continue
        substrings = ["".join(letters) for letters in product(*space.alphabets[start:end])]
        lookup_table = f"string_split({quote_literal(' '.join(substrings))}, ' ')"
        lookups.append(f"{lookup_table}[policy_index // {space.strides[end - 1]} % {len(substrings)} + 1]")
        start = end
    return f"concat({', '.join(lookups)})"
