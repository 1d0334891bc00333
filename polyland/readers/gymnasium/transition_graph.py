"""The states and transitions that an exploration has found, and the merging of states that have equal futures."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter

from polyland.readers.gymnasium.task import ObservationTable

type Outcome = tuple[int, float, Fraction | None]
"""(next state, reward, reward slope). With a slope, the reward at time t is ``reward + slope * t``."""

type Distribution = dict[Outcome, Fraction]


@dataclass(kw_only=True)
class TransitionGraph:
    """The lists have one element for each state. A final state is the end of an episode."""

    observations: ObservationTable
    observation_indices: list[int] = field(default_factory=list)
    labels: list[Hashable] = field(default_factory=list)
    is_final: list[bool] = field(default_factory=list)
    outcomes: list[list[Distribution]] = field(default_factory=list)
    """By action, or empty for a final state and for one at the horizon."""
    start: dict[int, Fraction] = field(default_factory=dict)
    later_starts: list[dict[int, Fraction]] = field(default_factory=list)
    """The start distributions of the episodes that follow another, where their states differ by value."""
    step_limit: int | None = None
    """The number of steps after which a counter ends every episode."""
    reward_slope: Fraction | None = None
    """The slope of every reward that has one."""

    def add_state(self, observation_index: int, label: Hashable, *, is_final: bool) -> int:
        """Add a state without transitions, and return its index."""
        self.observation_indices.append(observation_index)
        self.labels.append(label)
        self.is_final.append(is_final)
        self.outcomes.append([])
        return len(self.outcomes) - 1

    def iterate_targets(self, state: int) -> Iterator[int]:
        """Yield the next state of each outcome of each action."""
        for distribution in self.outcomes[state]:
            for target, _, _ in distribution:
                yield target

    def compute_longest_episode(self) -> int | None:
        """Return the maximum number of steps in an episode, or None if an episode can enter a cycle."""
        successors = {state: set(self.iterate_targets(state)) for state in range(len(self.outcomes))}
        step_counts: dict[int, int] = {}
        try:
            for state in TopologicalSorter(successors).static_order():
                step_counts[state] = 1 + max((step_counts[target] for target in successors[state]), default=-1)
        except CycleError:
            return None
        return max(step_counts[state] for state in self.start)


def find_representatives(graph: TransitionGraph) -> list[int]:
    """Return, for each state, the first state that is bisimilar to it: no policy can tell the two apart.

    Blocks of states are split until their members have equal distributions over blocks. After a split, only the
    predecessors of the smaller parts are examined again, which bounds the work by edges x log(states).
    """
    blocks = _number_distinct_keys(zip(graph.observation_indices, graph.labels, graph.is_final, strict=True))
    members: list[set[int]] = [set() for _ in range(max(blocks) + 1)]
    for state, block in enumerate(blocks):
        members[block].add(state)

    unstable_states = {state for state, block in enumerate(blocks) if len(members[block]) > 1}
    predecessors = defaultdict(list)
    for state in unstable_states:
        for target in set(graph.iterate_targets(state)):
            predecessors[target].append(state)
    while unstable_states:
        moved_states = _split_blocks(graph, unstable_states, blocks, members)
        unstable_states = set()
        for state in moved_states:
            unstable_states.update(predecessors[state])

    first_members = [min(block_members) for block_members in members]
    return [first_members[block] for block in blocks]


def _split_blocks(
    graph: TransitionGraph, states: Iterable[int], blocks: list[int], members: list[set[int]]
) -> list[int]:
    """Split the blocks of ``states`` by signature, and return the states that are now in a new block.

    The other members of a block form one part: they are equal to each other, and none leads to a state that has moved.
    """
    parts_by_block: dict[int, dict[Hashable, set[int]]] = defaultdict(lambda: defaultdict(set))
    for state in states:
        if len(members[blocks[state]]) > 1:
            parts_by_block[blocks[state]][_compute_signature(graph, state, blocks)].add(state)

    moved_states: list[int] = []
    for block, part_by_signature in parts_by_block.items():
        parts = list(part_by_signature.values())
        for part in parts:
            members[block] -= part
        parts.append(members[block])
        parts.sort(key=len)
        members[block] = parts.pop()
        for part in filter(None, parts):
            for state in part:
                blocks[state] = len(members)
            members.append(part)
            moved_states.extend(part)
    return moved_states


def have_equal_starts_within(graph: TransitionGraph, later_start: dict[int, Fraction], horizon: float) -> bool:
    """Return whether no policy can tell ``start`` from ``later_start`` within ``horizon`` steps.

    Bisimulation is too strict for that if the exploration has stopped at the horizon.
    """
    first_blocks = _number_distinct_keys(zip(graph.observation_indices, graph.is_final, strict=True))
    blocks = first_blocks
    step_count = 0
    while merge_starts(graph.start, blocks) == merge_starts(later_start, blocks):
        signatures = (_compute_signature(graph, state, blocks) for state in range(len(blocks)))
        next_blocks = _number_distinct_keys(zip(first_blocks, signatures, strict=True))
        if step_count >= horizon or next_blocks == blocks:
            return True
        blocks = next_blocks
        step_count += 1
    return False


def _number_distinct_keys(keys: Iterable[Hashable]) -> list[int]:
    """Return the index of each key among the distinct ones, in order of first occurrence."""
    index_by_key: dict[Hashable, int] = {}
    return [index_by_key.setdefault(key, len(index_by_key)) for key in keys]


def _compute_signature(graph: TransitionGraph, state: int, blocks: list[int]) -> Hashable:
    """Return the distribution of each action over rewards and blocks."""
    return tuple(frozenset(merge_targets(distribution, blocks).items()) for distribution in graph.outcomes[state])


def merge_targets(distribution: Distribution, new_targets: list[int]) -> Distribution:
    """Return ``distribution`` with each next state replaced by its element of ``new_targets``."""
    merged_distribution: Distribution = {}
    for (target, reward, slope), probability in distribution.items():
        outcome = (new_targets[target], reward, slope)
        if outcome in merged_distribution:
            merged_distribution[outcome] += probability
        else:
            merged_distribution[outcome] = probability
    return merged_distribution


def merge_starts(start: dict[int, Fraction], new_states: list[int]) -> dict[int, Fraction]:
    """Return a start distribution with each state replaced by its element of ``new_states``."""
    merged_start: dict[int, Fraction] = {}
    for state, probability in start.items():
        merged_start[new_states[state]] = merged_start.get(new_states[state], 0) + probability
    return merged_start
