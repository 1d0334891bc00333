"""Tables 1 to 4 of Stapelberg and Malan (2019), compared with the same values computed from stored landscapes.

The published values are used only for the comparison. Each computed value is formatted in the paper's notation.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from polyland.analysis.summary import Network, Summary
from polyland.problems.description import ProblemDescription


class _PublishedDistribution(NamedTuple):
    """A row of Table 1: the size of the policy space, and the share of each outcome."""

    size: str
    non_completing: str
    sub_optimal: str
    optimal: str


class _PublishedNetworks(NamedTuple):
    """The neutral networks of one instance and outcome in Tables 2 to 4. A range is written ``minimum..maximum``."""

    network_count: str
    size: str
    fitness: str


TABLE_TITLES = {
    1: "Fitness distributions",
    2: "Neutral networks of the vacuum world",
    3: "Neutral networks of the fruit collection tasks",
    4: "Neutral networks of the mazes",
}
DISTRIBUTION_TABLE_NUMBER = 1

_PUBLISHED_DISTRIBUTIONS = {
    "vacuum": _PublishedDistribution(size="3^8", non_completing="95.1%", sub_optimal="1.2%", optimal="3.7%"),
    "maze-1": _PublishedDistribution(size="3^8", non_completing="95.884%", sub_optimal="0.412%", optimal="3.7%"),
    "maze-2": _PublishedDistribution(size="3^8", non_completing="95.884%", sub_optimal="0.412%", optimal="3.7%"),
    "maze-3": _PublishedDistribution(size="3^8", non_completing="99.588%", sub_optimal="none", optimal="0.412%"),
    "maze-4": _PublishedDistribution(size="3^8", non_completing="99.588%", sub_optimal="none", optimal="0.412%"),
    "maze-5": _PublishedDistribution(size="3^8", non_completing="99.771%", sub_optimal="0.091%", optimal="0.137%"),
    "gridworld-1": _PublishedDistribution(size="4^6", non_completing="99.61%", sub_optimal="none", optimal="0.39%"),
    "gridworld-2": _PublishedDistribution(
        size="4^18", non_completing="99.974%", sub_optimal="0.002%", optimal="0.024%"
    ),
    "gridworld-3": _PublishedDistribution(size="4^12", non_completing="99.951%", sub_optimal="none", optimal="0.049%"),
    "gridworld-4": _PublishedDistribution(size="4^18", non_completing="99.997%", sub_optimal="none", optimal="0.0003%"),
}
"""By instance."""

_NO_NETWORKS = _PublishedNetworks(network_count="0", size="none", fitness="none")
_PUBLISHED_NETWORKS = {
    (2, "vacuum"): {
        "optimal": _PublishedNetworks(network_count="1", size="243", fitness="3"),
        "sub-optimal": _PublishedNetworks(network_count="1", size="81", fitness="4"),
        "non-completing": _PublishedNetworks(network_count="1", size="6237", fitness="10"),
    },
    (3, "gridworld-1"): {
        "optimal": _PublishedNetworks(network_count="1", size="16", fitness="4"),
        "sub-optimal": _NO_NETWORKS,
        "non-completing": _PublishedNetworks(network_count="1", size="4080", fitness="15"),
    },
    (3, "gridworld-2"): {
        "optimal": _PublishedNetworks(network_count="1", size="4^12", fitness="6"),
        "sub-optimal": _PublishedNetworks(network_count="1", size="4^10", fitness="8"),
        "non-completing": _PublishedNetworks(network_count="1", size="68.7e9", fitness="15"),
    },
    (3, "gridworld-3"): {
        "optimal": _PublishedNetworks(network_count="1", size="8192", fitness="8"),
        "sub-optimal": _NO_NETWORKS,
        "non-completing": _PublishedNetworks(network_count="1", size="16769024", fitness="15"),
    },
    (3, "gridworld-4"): {
        "optimal": _PublishedNetworks(network_count="1", size="2*4^10", fitness="8"),
        "sub-optimal": _NO_NETWORKS,
        "non-completing": _PublishedNetworks(network_count="1", size="68.7e9", fitness="20"),
    },
    (4, "maze-1"): {
        "optimal": _PublishedNetworks(network_count="1", size="243", fitness="44"),
        "sub-optimal": _PublishedNetworks(network_count="1", size="27", fitness="28"),
        "non-completing": _PublishedNetworks(network_count="1", size="6291", fitness="-8"),
    },
    (4, "maze-2"): {
        "optimal": _PublishedNetworks(network_count="1", size="243", fitness="47"),
        "sub-optimal": _PublishedNetworks(network_count="1", size="27", fitness="33"),
        "non-completing": _PublishedNetworks(network_count="2", size="1755..4536", fitness="-10..-6"),
    },
    (4, "maze-3"): {
        "optimal": _PublishedNetworks(network_count="1", size="27", fitness="44"),
        "sub-optimal": _NO_NETWORKS,
        "non-completing": _PublishedNetworks(network_count="4", size="27..4536", fitness="-16..-8"),
    },
    (4, "maze-4"): {
        "optimal": _PublishedNetworks(network_count="1", size="27", fitness="72"),
        "sub-optimal": _NO_NETWORKS,
        "non-completing": _PublishedNetworks(network_count="8", size="27..3564", fitness="-13..-3"),
    },
    (4, "maze-5"): {
        "optimal": _PublishedNetworks(network_count="1", size="9", fitness="82"),
        "sub-optimal": _PublishedNetworks(network_count="1", size="6", fitness="42"),
        "non-completing": _PublishedNetworks(network_count="12", size="3..3627", fitness="-14..-2"),
    },
}
"""By (table, instance), and then by outcome."""

_CONTRADICTIONS = {
    (1, "gridworld-4", "", "optimal"): (
        "Table 3 gives Gridworld 4 2*4^10 optimal policies of 4^18. "
        "That is 0.003%, which also fits the 99.997% beside it."
    ),
    (3, "gridworld-3", "optimal", "fitness"): (
        "Gridworld 3's 8192 = 2*4^6 optimal policies of 4^12 are two routes "
        "that fix six entries each, so they take 6 actions."
    ),
    (3, "gridworld-4", "non-completing", "fitness"): (
        "Section 3.3 allows 15 actions, not 20, and a policy that fails uses them all. "
        "The sizes are the same either way."
    ),
}
"""By (table, instance, outcome, figure): why a published value contradicts the rest of the paper."""


class Comparison(NamedTuple):
    """One value of the paper's tables, as computed and as published."""

    table: int
    instance: str
    outcome: str
    """Empty in Table 1, where the outcomes are columns."""
    figure: str
    """The name of the column."""
    computed: str
    published: str
    matches: bool
    reason: str | None
    """Why the published value is wrong, if the paper contradicts itself."""

    def to_row(self) -> dict[str, Any]:
        """Return the fields by their column names in the CSV and JSON output."""
        return {
            "table": self.table,
            "instance": self.instance,
            "outcome": self.outcome,
            "figure": self.figure,
            "computed": self.computed,
            "published": self.published,
            "matches": self.matches,
            "reason": self.reason,
        }


class _TableRow(NamedTuple):
    """Identifies a row of one of the paper's tables."""

    table: int
    instance: str
    outcome: str

    def compare_value(self, figure: str, computed: str, published: str) -> Comparison:
        """Compare the computed and the published value in this row's column ``figure``."""
        matches = _is_match(computed, published)
        reason = None
        if not matches:
            reason = _CONTRADICTIONS.get((self.table, self.instance, self.outcome, figure))
        return Comparison(
            table=self.table,
            instance=self.instance,
            outcome=self.outcome,
            figure=figure,
            computed=computed,
            published=published,
            matches=matches,
            reason=reason,
        )


def compare_with_paper(instances: Mapping[str, tuple[ProblemDescription, Summary]]) -> list[Comparison]:
    """Compare every value of Tables 1 to 4 with the computed one, in the paper's order.

    Args:
        instances: The problem and the summary of each of the paper's instances, by name.
    """
    comparisons: list[Comparison] = []
    for instance, published_distribution in _PUBLISHED_DISTRIBUTIONS.items():
        problem, summary = instances[instance]
        row = _TableRow(table=DISTRIBUTION_TABLE_NUMBER, instance=instance, outcome="")
        comparisons.extend(_compare_distribution(row, problem, summary, published_distribution))

    for (table, instance), published_by_outcome in _PUBLISHED_NETWORKS.items():
        _problem, summary = instances[instance]
        for outcome, published_networks in published_by_outcome.items():
            row = _TableRow(table=table, instance=instance, outcome=outcome)
            comparisons.extend(_compare_networks(row, summary, published_networks))
    return comparisons


def _compare_distribution(
    row: _TableRow, problem: ProblemDescription, summary: Summary, published: _PublishedDistribution
) -> Iterator[Comparison]:
    """Yield the comparisons of one row of Table 1."""
    yield row.compare_value("policies", problem.space.size_expression, published.size)
    published_shares = {
        "non-completing": published.non_completing,
        "sub-optimal": published.sub_optimal,
        "optimal": published.optimal,
    }
    for outcome, published_share in published_shares.items():
        policy_count = sum(fitness_bin.size for fitness_bin in summary.bins if fitness_bin.outcome == outcome)
        computed_share = _format_share(policy_count / problem.size, published_share)
        yield row.compare_value(outcome, computed_share, published_share)


def _compare_networks(row: _TableRow, summary: Summary, published: _PublishedNetworks) -> Iterator[Comparison]:
    """Yield the comparisons of one row of Tables 2 to 4."""
    networks = [network for network in summary.top_networks if _classify_network(network) == row.outcome]
    sizes = [network.size for network in networks]
    fitness_values = [int(network.fitness) for network in networks]
    yield row.compare_value("networks", str(len(networks)), published.network_count)
    yield row.compare_value("size", _format_range(sizes, published.size), published.size)
    yield row.compare_value("fitness", _format_range(fitness_values, published.fitness), published.fitness)


def _classify_network(network: Network) -> str:
    """Return the outcome under which the paper lists ``network``."""
    if not network.completing_share:
        return "non-completing"
    return "optimal" if network.is_global else "sub-optimal"


def _is_match(computed: str, published: str) -> bool:
    """Return whether the values are equal, or ``published`` is a truncation of the percentage ``computed``."""
    if computed == published:
        return True
    return published.endswith("%") and computed.startswith(published.removesuffix("%"))


def _format_share(share: float, published: str) -> str:
    """Format ``share`` as a percentage with as many decimals as ``published``.

    The paper usually rounds a share, but prints 95.8848% as 95.884%. Where it truncates, one more digit is shown.
    """
    if not share:
        return "none"
    _integer_part, _, decimals = published.removesuffix("%").partition(".")
    rounded = f"{share:.{len(decimals)}%}"
    extended = f"{share:.{len(decimals) + 1}%}"
    if rounded != published and _is_match(extended, published):
        return extended
    return rounded


def _format_range(values: Sequence[int], published: str) -> str:
    """Format ``values`` as "none", one integer or ``minimum..maximum``, in the notation of ``published``."""
    if not values:
        return "none"
    bounds = sorted({min(values), max(values)})
    return "..".join(_format_integer(bound, published) for bound in bounds)


def _format_integer(value: int, published: str) -> str:
    """Format ``value`` in the notation of ``published``: ``68.7e9``, ``2*4^10`` or plain digits."""
    if published.endswith("e9"):
        return f"{value / 1e9:.1f}e9"
    if "4^" in published:
        lowest_set_bit = value & -value
        exponent = int(math.log2(lowest_set_bit)) // 2
        coefficient = value // 4**exponent
        return f"{coefficient}*4^{exponent}".removeprefix("1*")
    return str(value)
