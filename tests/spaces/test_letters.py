"""The resources of the lookup table from letters to digits."""

import tracemalloc

from polyland.spaces.letters import LetterParser
from polyland.spaces.space import Space


def test_parser_memory_does_not_multiply_code_points_by_entries():
    entry_count = 1000
    space = Space(("🐁🐈",) * entry_count)
    tracemalloc.start()
    try:
        digits = LetterParser(space).parse(["🐈" * entry_count])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert digits.tolist() == [[1] * entry_count]
    assert peak_bytes < 10_000_000
