"""Splits sorted values into clusters that each span no more than a tolerance.

An interval that is too wide is split at its widest gap, recursively. Each gap is the widest of exactly one interval,
its node in the Cartesian tree of the gaps (Vuillemin 1980), so one pass with a monotonic stack decides every gap.

Example: 100, 100.4, 101 and 101.3 span more than 1%. The split at the widest gap leaves two clusters of two values.
"""

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.kernels.compiler import compile_kernel


@compile_kernel
def mark_cluster_boundaries(
    values: Float64Array, tolerances: Float64Array, gap_widths: Float64Array, stack: Int64Array, is_boundary: BoolArray
) -> None:
    """Mark the gaps between consecutive values that separate two clusters.

    Args:
        values: (value_count,) in ascending order.
        tolerances: (value_count,) absolute. An interval is split if it is wider than the tolerances of both its ends.
        gap_widths: (value_count - 1,) the priority of each gap. Gap i lies between values i and i + 1.
        stack: (value_count,) scratch space.
        is_boundary: (value_count - 1,) output, by gap.
    """
    stack_size = 0
    for gap in range(values.size):
        is_past_last_gap = gap == gap_widths.size
        while stack_size and (is_past_last_gap or gap_widths[stack[stack_size - 1]] < gap_widths[gap]):
            # The popped gap is the widest between the gap below it on the stack and the current gap.
            stack_size -= 1
            first_index = stack[stack_size - 1] + 1 if stack_size else 0
            span = values[gap] - values[first_index]
            is_boundary[stack[stack_size]] = span > max(tolerances[first_index], tolerances[gap])
        stack[stack_size] = gap
        stack_size += 1
