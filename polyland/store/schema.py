"""The one declaration of the public views and macros: their columns, their comments and the tables behind them.

The comments in DuckDB, the help of the shell and the reference in docs/columns.md all come from it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from polyland.store.metric_definitions import (
    COUNT_METRICS,
    FUNNEL_METRICS,
    LATER_METRICS,
    METRIC_DEFINITIONS,
    SAMPLED_METRICS,
)


class Column(NamedTuple):
    """A column of a view."""

    name: str
    sql_type: str
    comment: str


@dataclass(frozen=True, kw_only=True)
class ViewSchema:
    """The columns of a view, and the stored tables that it reads."""

    comment: str
    declared_columns: tuple[Column, ...]
    """The columns after ``landscape``."""
    tables: tuple[str, ...]
    missing_reason: str = ""
    """Why a landscape has no rows here, and how it gets them. If it is empty, no query is told."""
    stored_columns: dict[str, str] = field(default_factory=dict)
    """The SQL type of each stored column, if ``sql/views/<name>.sql`` derives the view from one table."""

    @cached_property
    def columns(self) -> dict[str, str]:
        """The SQL type of each column after ``landscape``."""
        return {column.name: column.sql_type for column in self.declared_columns}

    @cached_property
    def column_comments(self) -> dict[str, str]:
        """The comment of each column, from ``landscape`` on."""
        return {column.name: column.comment for column in (LANDSCAPE, *self.declared_columns)}


def _parse_column_types(text: str) -> dict[str, str]:
    """Return the SQL type by column name, from text such as "source BIGINT, target BIGINT"."""
    return dict(column.split() for column in text.split(","))


def _declare_exact_columns(metric_names: Iterable[str]) -> list[Column]:
    """Return the columns of ``features`` that hold these metrics."""
    return [
        Column(name, "BIGINT" if name in COUNT_METRICS else "DOUBLE", METRIC_DEFINITIONS[name]) for name in metric_names
    ]


def _declare_sampled_columns(metric_names: Iterable[str], remark: str) -> list[Column]:
    """Return the columns of ``features`` that hold the estimates of these metrics."""
    return [Column(f"sampled_{name}", "DOUBLE", f"An estimate of {name}. {remark}") for name in metric_names]


GLOBAL_OPTIMUM_NOTE = "Nothing is better."
"""The value of the column ``barriers.note`` that marks a global optimum. It is part of the storage format."""
NO_EQUAL_LONN_NOTE = "No other LONN is equal."
"""The value of the column ``barriers.equal_note`` for a LONN of unique fitness. It is part of the storage format."""
RECORD_VIEWS = ("policies", "neighbours", "members")
METRIC_TABLES = ("metrics", "sampled_metrics", "sampled_lon_metrics")
SAMPLED_LON_VIEWS = ("sampled_optima", "sampled_lon_edges", "sampled_funnels")
MANIFEST_VIEWS = ("landscapes", "features")
"""Every landscape has a row in these."""

_NO_RECORDS_REASON = "no records. Query the behaviours view instead, or ingest again with records"
_NOT_EXACT_REASON = (
    "only estimates or a best policy. Query the estimates or optimum view instead, or ingest the problem"
)
_NO_SAMPLED_LON_REASON = "no rows here. polyland sample --lon-runs estimates them"
_NOT_ANALYSED_REASON = "no rows here. polyland analyse computes them, or says why it cannot"

LANDSCAPE = Column("landscape", "VARCHAR", "The name of the landscape.")
_TAGS = Column("tags", "MAP(VARCHAR, VARCHAR)", "Your tags, as text. tags['slip']::DOUBLE reads one as a number.")
_COVERAGE = Column(
    "coverage", "VARCHAR", "complete, summit, estimated, sampled-lon, or optimum for a best policy and a bound alone."
)
_IS_SLICE = Column("is_slice", "BOOLEAN", "Whether its policies are only one slice of a network's weights.")
_POLICY_INDEX = Column("policy_index", "BIGINT", "The policy read as a number, with the first entry most significant.")
_FITNESS = Column("fitness", "DOUBLE", "The fitness. Whether higher is better is in landscapes.direction.")
_COMPLETED = Column("completed", "BOOLEAN", "Whether the task was finished. NULL for tables and Gymnasium.")
_NETWORK = Column("network", "BIGINT", "The neutral network, numbered from 1 by level and then by smallest member.")
_LONN = Column("network", "BIGINT", "The LONN, by its number in the view networks.")
_LEVEL = Column("level", "BIGINT", "The rank of the fitness, 1 being the best. Two levels can share one double.")
_SIZE = Column("size", "DOUBLE", "The number of policies. It is infinite above 1e308.")
_SIZE_EXACT = Column("size_exact", "VARCHAR", "The number of policies, with every digit.")
_SIZES = (_SIZE, _SIZE_EXACT, Column("share", "DOUBLE", "The size as a share of the space."))
_LOW = Column("low", "DOUBLE", "The lower end of the 95% confidence interval.")
_HIGH = Column("high", "DOUBLE", "The upper end of the 95% confidence interval.")
_SIZE_TYPES = "size DOUBLE, size_exact VARCHAR, share DOUBLE"

VIEWS = {
    "landscapes": ViewSchema(
        comment="One row per landscape: its problem, its coverage and its provenance.",
        declared_columns=(
            Column("kind", "VARCHAR", "The type of the source, such as gridworld, pomdp or table."),
            Column("length", "BIGINT", "The number of entries of a policy."),
            _SIZE,
            _SIZE_EXACT,
            Column("direction", "VARCHAR", "maximise or minimise."),
            Column("neighbourhood", "VARCHAR", "any, turn, step or simplex-K: one for all entries, or one for each."),
            Column("horizon", "BIGINT", "The step limit. NULL where it is infinite, or there are no episodes."),
            Column("has_records", "BOOLEAN", "Whether it has rows in policies, neighbours and members."),
            Column("is_estimated", "BOOLEAN", "Whether it has no networks, only estimates or a best policy."),
            Column("route", "VARCHAR", "records or behaviours: the route that found the networks."),
            Column("alphabet", "VARCHAR", "The letters in order: one alphabet for all entries, or one for each."),
            Column("discount", "DOUBLE", "The discount. NULL where there is no reward model."),
            Column("tolerance", "DOUBLE", "The relative gap under which values are tied. NULL where none is."),
            Column("parameters", "VARCHAR", "The settings of the source, as JSON."),
            Column("source", "VARCHAR", "The file, id or type that was ingested."),
            Column("problem_hash", "VARCHAR", "The digest that identifies the problem."),
            Column("created", "VARCHAR", "When it was stored, in UTC."),
            Column("software", "VARCHAR", "The versions that computed it."),
            Column("is_stale", "BOOLEAN", "Whether a later fix can change one of its results."),
            _COVERAGE,
            Column("ties", "VARCHAR", "exact, rounding or tolerance: how equal fitness was decided."),
            Column("floor", "DOUBLE", "The worst fitness that a summit keeps. NULL for other landscapes."),
            Column("labels", "VARCHAR", "Of a table with named entries, as JSON: each name, then its values."),
            _TAGS,
            _IS_SLICE,
        ),
        tables=(),
    ),
    "features": ViewSchema(
        comment="One row per landscape: its tags, and a column for each metric. What is not known is NULL.",
        declared_columns=(
            _TAGS,
            *_declare_exact_columns(name for name in METRIC_DEFINITIONS if name not in LATER_METRICS),
            *_declare_sampled_columns(SAMPLED_METRICS, "Its standard error is in the view metrics."),
            _COVERAGE,
            _IS_SLICE,
            *_declare_exact_columns(LATER_METRICS),
            Column("escape_distance", "BIGINT", "The distance of the escape edges, on which the funnels depend."),
            *_declare_sampled_columns(FUNNEL_METRICS, "It comes from the sampled LON, and may have a note in metrics."),
            Column("sampled_escape_distance", "BIGINT", "The distance of the perturbations of the sampled LON."),
        ),
        tables=METRIC_TABLES,
    ),
    "policies": ViewSchema(
        comment="One row per policy, of the landscapes that have records.",
        declared_columns=(_POLICY_INDEX, Column("policy", "VARCHAR", "One letter per entry."), _FITNESS, _COMPLETED),
        tables=("policies",),
        missing_reason=_NO_RECORDS_REASON,
        stored_columns=_parse_column_types("policy_index BIGINT, fitness DOUBLE, completed BOOLEAN, policy VARCHAR"),
    ),
    "neighbours": ViewSchema(
        comment="One row per ordered pair of neighbouring policies, of the landscapes that have records.",
        declared_columns=(
            _POLICY_INDEX,
            Column("neighbour_index", "BIGINT", "The policy_index of the neighbour."),
            Column("entry", "BIGINT", "The entry that the move changes, counted from 0."),
            Column("letter", "VARCHAR", "The neighbour's letter at that entry."),
        ),
        tables=("policies", "neighbours"),
        missing_reason=_NO_RECORDS_REASON,
        stored_columns=_parse_column_types("policy_index BIGINT"),
    ),
    "members": ViewSchema(
        comment="One row per policy, with its neutral network, of the landscapes that have records.",
        declared_columns=(_POLICY_INDEX, _NETWORK),
        tables=("members",),
        missing_reason=_NO_RECORDS_REASON,
        stored_columns=_parse_column_types("first_index BIGINT, policies BIGINT, network BIGINT"),
    ),
    "behaviours": ViewSchema(
        comment="One row per behaviour: a set of policies that produce the same episodes.",
        declared_columns=(
            Column("pattern", "VARCHAR", "The letters, with _ for an entry that is never read. It works with LIKE."),
            _FITNESS,
            _COMPLETED,
            *_SIZES,
            _NETWORK,
        ),
        tables=("behaviours",),
        missing_reason="no behaviours stored. An environment gets them from an ingest by the behaviours route",
    ),
    "entries": ViewSchema(
        comment="One row per entry and letter, over all the policies that have this letter there.",
        declared_columns=(
            Column("entry", "BIGINT", "The position in a policy, counted from 0."),
            Column("letter", "VARCHAR", "A letter of the entry's alphabet."),
            Column("observation", "VARCHAR", "Your name for the observation or factor, or else the entry."),
            Column("action", "VARCHAR", "Your name for the action, or the factor's value, or else the letter."),
            Column("mean_fitness", "DOUBLE", "Their mean fitness. NULL for a summit without records."),
            Column("best_fitness", "DOUBLE", "Their best fitness. NULL if none of them is stored."),
            Column("optimal_share", "DOUBLE", "The share of the optimal policies that have this letter there."),
        ),
        tables=("networks", "members", "policies", "behaviours", "environment"),
        missing_reason=_NOT_EXACT_REASON,
    ),
    "distribution": ViewSchema(
        comment="One row per fitness level and outcome.",
        declared_columns=(
            _FITNESS,
            Column("outcome", "VARCHAR", "optimal, sub-optimal, non-completing or below-floor."),
            *_SIZES,
            _LEVEL,
        ),
        tables=("distribution",),
        missing_reason=_NOT_EXACT_REASON,
        stored_columns=_parse_column_types(f"fitness DOUBLE, outcome VARCHAR, {_SIZE_TYPES}, level BIGINT"),
    ),
    "networks": ViewSchema(
        comment="One row per neutral network: a connected set of policies of equal fitness.",
        declared_columns=(
            _NETWORK,
            _FITNESS,
            *_SIZES,
            Column("completing_share", "DOUBLE", "The share of its own policies that finish the task."),
            Column("is_lonn", "BOOLEAN", "Whether it is a local optimum: no member has a better neighbour."),
            Column("is_global", "BOOLEAN", "Whether it has the best fitness."),
            Column("representative", "VARCHAR", "Its smallest policy."),
            _LEVEL,
        ),
        tables=("networks",),
        missing_reason=_NOT_EXACT_REASON,
        stored_columns=_parse_column_types(
            f"network BIGINT, fitness DOUBLE, {_SIZE_TYPES}, completing_share DOUBLE, is_lonn BOOLEAN,"
            "is_global BOOLEAN, representative VARCHAR, level BIGINT, policy_index BIGINT"
        ),
    ),
    "optimum": ViewSchema(
        comment="One row per landscape whose best policy is known, and a second after optimise --stochastic.",
        declared_columns=(
            Column("policy", "VARCHAR", "The best known policy. A stochastic one is a JSON list of lists."),
            Column("fitness", "DOUBLE", "Its fitness, which is the optimum only if is_proven."),
            Column("bound", "DOUBLE", "No policy of its class is better than this."),
            Column("is_proven", "BOOLEAN", "Whether the policy is proven optimal."),
            Column("is_stochastic", "BOOLEAN", "Whether the row is for all stochastic policies, not the landscape's."),
        ),
        tables=("networks",),
        missing_reason="no best policy. polyland optimise finds one for a tabular model",
    ),
    "network_edges": ViewSchema(
        comment="One row per pair of networks that hold neighbouring policies. analyse fills it.",
        declared_columns=(
            Column("source", "BIGINT", "The worse network."),
            Column("target", "BIGINT", "The better network."),
        ),
        tables=("network_edges",),
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "basins": ViewSchema(
        comment="One row per LONN, with the size of its basin of attraction. analyse fills it.",
        declared_columns=(
            _LONN,
            Column("reach", "DOUBLE", "The number of policies with a path to it that never worsens."),
            Column("reach_exact", "VARCHAR", "The reach, with every digit."),
            Column("expected_size", "DOUBLE", "The expected number of policies whose hill climb ends in it."),
        ),
        tables=("basins",),
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "lon_edges": ViewSchema(
        comment="One row per edge of the local optima network. analyse fills it.",
        declared_columns=(
            Column("source", "BIGINT", "The LONN in whose basin a move starts."),
            Column("target", "BIGINT", "The LONN in whose basin it ends."),
            Column("weight", "DOUBLE", "The probability of that. The weights of one source sum to 1."),
        ),
        tables=("lon_edges",),
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "attraction": ViewSchema(
        comment="One row per policy and per LONN in which hill climbing from it can end. analyse fills it.",
        declared_columns=(
            _POLICY_INDEX,
            _LONN,
            Column("probability", "DOUBLE", "The probability of ending there. Those of one policy sum to 1."),
        ),
        tables=("attraction",),
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "escape_edges": ViewSchema(
        comment="One row per escape edge: a perturbation of a LONN, and then hill climbing. analyse fills it.",
        declared_columns=(
            Column("source", "BIGINT", "The LONN of which a member is perturbed by 1 to escape_distance moves."),
            Column("target", "BIGINT", "The LONN in which hill climbing then ends."),
            Column("weight", "DOUBLE", "The probability of that. The weights of one source sum to 1."),
        ),
        tables=("escape_edges",),
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "funnels": ViewSchema(
        comment="One row per LONN and per sink that it reaches by escape edges that never worsen. analyse fills it.",
        declared_columns=(
            _LONN,
            Column("sink", "BIGINT", "A node from which no escape edge leads to a better one."),
            Column("node", "BIGINT", "The LONN's node: the smallest of the equal LONNs that escape edges join it to."),
        ),
        tables=("funnels",),
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "barriers": ViewSchema(
        comment="One row per LONN, with the easiest ways to a better and to an equal one. analyse fills it.",
        declared_columns=(
            _LONN,
            Column("saddle", "DOUBLE", "The best possible worst fitness on a path to anything better."),
            Column("joins", "BIGINT", "The best LONN that is then reachable."),
            Column("note", "VARCHAR", "Why saddle and joins are NULL."),
            Column("equal_saddle", "DOUBLE", "The best possible worst fitness on a path to another equal LONN."),
            Column("equal_joins", "BIGINT", "The lowest-numbered other equal LONN that is then reachable."),
            Column("equal_note", "VARCHAR", "Why equal_saddle and equal_joins are NULL."),
        ),
        tables=("barriers",),
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "metrics": ViewSchema(
        comment="One row per metric and method. analyse and sample fill it.",
        declared_columns=(
            Column("metric", "VARCHAR", "The name, as in the columns of features."),
            Column("value", "DOUBLE", "The value."),
            Column("method", "VARCHAR", "exact or sampled."),
            Column("stderr", "DOUBLE", "The standard error of a sampled value."),
            Column("note", "VARCHAR", "Why the value is NULL, or what it covers."),
        ),
        tables=METRIC_TABLES,
        missing_reason=_NOT_ANALYSED_REASON,
    ),
    "estimates": ViewSchema(
        comment="One row per fitness and outcome that a sample has seen. sample fills it.",
        declared_columns=(
            _FITNESS,
            Column("outcome", "VARCHAR", "As in distribution, but best-seen unless the best is proven optimal."),
            Column("share", "DOUBLE", "The estimated share of the space."),
            _LOW,
            _HIGH,
            Column("effective_samples", "DOUBLE", "The effective sample size behind the estimate."),
        ),
        tables=("estimates",),
        missing_reason="no estimates. Run polyland sample",
    ),
    "neutrality_profile": ViewSchema(
        comment="One row per size of a perturbation of the weights. sample fills it.",
        declared_columns=(
            Column("step", "DOUBLE", "The size of the perturbation."),
            Column("neutrality", "DOUBLE", "The estimated probability that it leaves the fitness unchanged."),
            _LOW,
            _HIGH,
        ),
        tables=("neutrality_profile",),
        missing_reason="no neutrality profile. Sampling weights without a lattice gives one",
    ),
    "sampled_optima": ViewSchema(
        comment="An estimate: one row per optimum that iterated local search has seen. sample --lon-runs fills it.",
        declared_columns=(
            Column("optimum", "BIGINT", "The optimum, numbered from 1 by level and then by most visits."),
            Column("policy", "VARCHAR", "One of its policies."),
            _FITNESS,
            Column("visit_count", "BIGINT", "The climbs that ended there, accepted or not."),
            Column("level", "BIGINT", "The rank of the fitness among the sampled optima, 1 being the best."),
            Column("perturbation_count", "BIGINT", "The transitions out of it. 0 if no run accepted it."),
            Column("is_on_plateau", "BOOLEAN", "Whether it has an equal neighbour. If so it may have an unseen exit."),
        ),
        tables=("sampled_optima",),
        missing_reason=_NO_SAMPLED_LON_REASON,
    ),
    "sampled_lon_edges": ViewSchema(
        comment="An estimate: one row per transition that was seen, accepted or not. sample --lon-runs fills it.",
        declared_columns=(
            Column("source", "BIGINT", "The sampled optimum that was perturbed."),
            Column("target", "BIGINT", "The sampled optimum in which the next climb ended."),
            Column("transition_count", "BIGINT", "How often. Its share of the source's estimates the escape weight."),
        ),
        tables=("sampled_lon_edges",),
        missing_reason=_NO_SAMPLED_LON_REASON,
    ),
    "sampled_funnels": ViewSchema(
        comment="An estimate: one row per accepted optimum and sink that it reaches. sample --lon-runs fills it.",
        declared_columns=(
            Column("optimum", "BIGINT", "The sampled optimum."),
            Column(
                "sink", "BIGINT", "A node that it reaches by edges that never worsen, with no edge to a better one."
            ),
            Column("node", "BIGINT", "The smallest optimum to which edges between equal optima join it."),
        ),
        tables=("sampled_funnels",),
        missing_reason=_NO_SAMPLED_LON_REASON,
    ),
    "search_runs": ViewSchema(
        comment="One row per run of a search algorithm. search and optimise --stochastic fill it.",
        declared_columns=(
            Column("algorithm", "VARCHAR", "The name of the algorithm."),
            Column("run", "BIGINT", "The number of the run."),
            Column("evaluations", "BIGINT", "The evaluations until the run succeeded or stopped."),
            Column("best_fitness", "DOUBLE", "The best fitness that it found."),
            Column("solved", "BOOLEAN", "Whether it reached the target."),
            Column("best_policy", "VARCHAR", "The best policy that it found."),
        ),
        tables=("search_runs", "gradient_runs"),
        missing_reason="no search runs. Run polyland search",
    ),
}

MACROS = {
    "get_fitness": "get_fitness(landscape, policy): the fitness of a policy given as text. NULL if it is not stored.",
    "get_network": "get_network(landscape, policy): the network of a policy given as text. NULL if it is in none.",
}
MACRO_INPUT_NAME = "lookups"
MACRO_INPUT = ViewSchema(
    comment="The policy spaces, which every call of a macro reads. So it also verifies the files of the macros.",
    declared_columns=(
        Column("stored_length", "BIGINT", "The number of entries."),
        Column("stored_alphabets", "VARCHAR[]", "One alphabet for all entries, or one for each."),
        Column("stored_strides", "BIGINT[]", "The weight of each entry in policy_index, if the records are indexed."),
    ),
    tables=("policies", "members", "behaviours"),
    missing_reason="only estimates or a best policy, in which no policy can be looked up. Use polyland evaluate",
)


def get_view_schema(view_name: str) -> ViewSchema:
    """Return the declaration of a public view, or that of ``MACRO_INPUT_NAME``."""
    return MACRO_INPUT if view_name == MACRO_INPUT_NAME else VIEWS[view_name]
