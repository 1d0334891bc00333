"""Derives, from the condition of a SELECT, the landscapes and the policy indices that it can read from a view.

A policy's text is computed from its index, so DuckDB cannot turn a filter on the text into one that skips stored rows.
Every result here is a superset: the query's own condition still decides.

Example: over the alphabet NESW and three entries, ``policy LIKE 'E%'`` can match only the indices 16 to 31.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import and_, or_

from polyland.spaces.space import MAX_INDEX, Space
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.querying.syntax_tree import Comparison, Condition, Conjunction, SelectScope, ViewReference

type IndexRanges = list[range]
"""Disjoint ranges in ascending order. None of them is empty."""


def find_landscape_restriction(scope: SelectScope, reference: ViewReference) -> frozenset[str] | None:
    """Return the only landscapes that ``reference`` needs, or None if the condition does not name them."""
    columns = scope.get_equal_columns((reference.alias.lower(), "landscape"))

    def read_names(comparison: Comparison) -> frozenset[str] | None:
        """Return the names that a comparison allows."""
        if comparison.column in columns and comparison.operator == "=":
            return frozenset(map(str, comparison.constants))
        return None

    names: frozenset[str] | None = _evaluate_condition(scope.condition, read_names, and_, or_)
    return names


def has_index_condition(scope: SelectScope, reference: ViewReference) -> bool:
    """Return whether the condition restricts the policies of ``reference``, whichever landscapes are stored."""
    return find_index_restriction(scope, reference, []) is not None


def find_index_restriction(
    scope: SelectScope, reference: ViewReference, snapshots: Sequence[LandscapeSnapshot]
) -> IndexRanges | None:
    """Return the only values of ``policy_index`` that ``reference`` needs from ``snapshots``, or None if it needs all.

    A condition on another view counts only if that is joined by both ``landscape`` and ``policy_index``.
    """
    alias = reference.alias.lower()
    index_columns = scope.get_equal_columns((alias, "policy_index"))
    text_columns = set()
    for joined_alias, _ in index_columns:
        if (joined_alias, "landscape") in scope.get_equal_columns((alias, "landscape")):
            text_columns.add((joined_alias, "policy"))

    def read_ranges(comparison: Comparison) -> IndexRanges | None:
        """Return the indices that a comparison allows."""
        if comparison.column in index_columns and comparison.operator != "prefix":
            return _merge_ranges(_compare_index(comparison.operator, int(index)) for index in comparison.constants)
        if comparison.column in text_columns and comparison.operator in ("=", "prefix"):
            texts = [str(text) for text in comparison.constants]
            return _find_text_ranges(texts, comparison.operator == "prefix", snapshots)
        return None

    return _evaluate_condition(scope.condition, read_ranges, _intersect_ranges, _unite_ranges)


def coarsen_ranges(index_ranges: IndexRanges, max_count: int) -> IndexRanges:
    """Return at most ``max_count`` ranges that cover ``index_ranges``, by closing their smallest gaps."""
    if len(index_ranges) <= max_count:
        return index_ranges
    positions = sorted(
        range(1, len(index_ranges)), key=lambda position: index_ranges[position - 1].stop - index_ranges[position].start
    )
    starts = [0, *sorted(positions[: max_count - 1])]
    ends = [*starts[1:], len(index_ranges)]
    return [
        range(index_ranges[start].start, index_ranges[end - 1].stop) for start, end in zip(starts, ends, strict=True)
    ]


def _evaluate_condition[Values](
    condition: Condition,
    read_comparison: Callable[[Comparison], Values | None],
    intersect: Callable[[Values, Values], Values],
    unite: Callable[[Values, Values], Values],
) -> Values | None:
    """Return the values of one column that ``condition`` allows. None stands for all values."""
    if isinstance(condition, Comparison):
        return read_comparison(condition)
    is_conjunction = isinstance(condition, Conjunction)
    combine = intersect if is_conjunction else unite
    result = None
    for child in condition.conditions:
        values = _evaluate_condition(child, read_comparison, intersect, unite)
        if values is not None:
            result = values if result is None else combine(result, values)
        elif not is_conjunction:
            return None
    return result


def _compare_index(operator: str, index: int) -> range:
    """Return the valid indices that compare with ``index`` by ``operator``."""
    start = {"=": index, ">=": index, ">": index + 1}.get(operator, 0)
    end = {"=": index + 1, "<=": index + 1, "<": index}.get(operator, MAX_INDEX)
    # No space that is indexed has 2^63 policies, so the end fits a BIGINT.
    return range(max(start, 0), min(end, MAX_INDEX - 1))


def _find_text_ranges(texts: list[str], is_prefix: bool, snapshots: Sequence[LandscapeSnapshot]) -> IndexRanges:
    """Return the indices, in any of ``snapshots``, of the policies that equal or start with one of ``texts``."""
    text_lengths = {len(text) for text in texts}
    index_ranges = []
    spaces = set()
    for snapshot in snapshots:
        problem = snapshot.manifest.problem
        if not snapshot.manifest.has_records or not (is_prefix or problem.length in text_lengths):
            continue
        if problem.is_ranked:
            index_ranges.append(range(problem.size))
        else:
            spaces.add(problem.space)
    for space in spaces:
        for text in texts:
            if len(text) == space.length or (is_prefix and len(text) < space.length):
                index_ranges.append(_find_prefix_range(space, text))
    return _merge_ranges(index_ranges)


def _find_prefix_range(space: Space, prefix: str) -> range:
    """Return the indices of the policies that start with ``prefix``, in exactly that letter case."""
    start = 0
    size = space.size
    for letter, alphabet in zip(prefix, space.alphabets, strict=False):
        if letter not in alphabet:
            return range(0)
        size //= len(alphabet)
        start += alphabet.index(letter) * size
    return range(start, start + size)


def _merge_ranges(index_ranges: Iterable[range]) -> IndexRanges:
    """Return the union of any ranges."""
    merged_ranges: IndexRanges = []
    for indices in sorted(filter(None, index_ranges), key=lambda indices: indices.start):
        if merged_ranges and indices.start <= merged_ranges[-1].stop:
            merged_ranges[-1] = range(merged_ranges[-1].start, max(merged_ranges[-1].stop, indices.stop))
        else:
            merged_ranges.append(indices)
    return merged_ranges


def _unite_ranges(first: IndexRanges, second: IndexRanges) -> IndexRanges:
    """Return the indices that are in either list."""
    return _merge_ranges(first + second)


def _intersect_ranges(first: IndexRanges, second: IndexRanges) -> IndexRanges:
    """Return the indices that are in both lists."""
    overlaps = []
    first_position = 0
    second_position = 0
    while first_position < len(first) and second_position < len(second):
        left = first[first_position]
        right = second[second_position]
        overlaps.append(range(max(left.start, right.start), min(left.stop, right.stop)))
        if left.stop < right.stop:
            first_position += 1
        else:
            second_position += 1
    return _merge_ranges(overlaps)
