"""Breadth-first search over any hashable nodes."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable


def compute_shortest_distances[Node: Hashable](
    origins: Iterable[Node], get_successors: Callable[[Node], Iterable[Node]]
) -> dict[Node, int]:
    """Compute the number of edges from the nearest origin to each reachable node.

    Args:
        origins: The nodes at distance 0.
        get_successors: Returns the targets of a node's outgoing edges.

    Returns:
        The distance of each reachable node, in breadth-first order.
    """
    distance_by_node = dict.fromkeys(origins, 0)
    queue = deque(distance_by_node)
    while queue:
        node = queue.popleft()
        for successor in get_successors(node):
            if successor not in distance_by_node:
                distance_by_node[successor] = distance_by_node[node] + 1
                queue.append(successor)
    return distance_by_node
