"""Builds the tables of networks, LONNs, funnels and sampled optima, and what the inspector shows of each row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from polyland.analysis.summary import Barrier, Network, SampledOptimum
from polyland.presentation.figures.graphs.funnel_data import EXACT_VIEWS, SAMPLED_VIEWS, FunnelViews
from polyland.presentation.formatting import AMBIGUOUS_LEVELS_NOTE, format_omissions
from polyland.presentation.number_formats import (
    format_count_share,
    format_expected_share,
    format_number,
    format_percent,
)
from polyland.presentation.queries import QueryResult, Row
from polyland.presentation.report.sections import Exploration, Json, Source, TableSection
from polyland.presentation.report_data import ReportData
from polyland.presentation.view_models import tables
from polyland.presentation.view_models.table import Table
from polyland.problems.description import ProblemDescription
from polyland.spaces.counts import format_count, parse_count
from polyland.store.coverage import SAMPLED_LON_CAVEAT
lazy from polyland.analysis.lookup.weights import convert_digits_to_weights

_RELATED_ITEM_COUNT = 12
_MAX_POLICY_LETTERS = 1 << 20
"""Fewer rows are listed if their policies would be longer than this in all."""
_MIN_ROW_COUNT = 5
_LISTED_STEP = {"listed": "summary/networks"}
_BASIN_NOTE = (
    "The basin is the share of policies from which best-improvement hill climbing ends in the LONN. "
    "The reach is the share with a path to it that never worsens."
)


def build_exploration(report_data: ReportData, is_brief: bool) -> Exploration:
    """Build the exploration of a landscape's best networks and sampled optima.

    Args:
        report_data: The landscape. Its ``max_node_count`` also limits the rows, so that every node has one.
        is_brief: Whether to omit the tables of funnels and barriers, the edges of the LONs and the attraction.
    """
    manifest = report_data.analysed_snapshot.manifest
    row_limit = min(report_data.max_node_count, max(_MIN_ROW_COUNT, _MAX_POLICY_LETTERS // manifest.problem.length))
    builder = _ExplorationBuilder(report_data, row_limit, is_brief)
    if manifest.coverage.has_networks:
        builder.add_networks()
    if manifest.count_rows("sampled_optima"):
        builder.add_sampled_optima()
    return builder.exploration


class _ExplorationBuilder:
    """Adds to ``exploration`` the result of each query whose view the landscape has."""

    def __init__(self, report_data: ReportData, row_limit: int, is_brief: bool) -> None:
        self.exploration = Exploration()
        self._report_data = report_data
        self._queries = report_data.queries
        self._manifest = report_data.analysed_snapshot.manifest
        self._row_limit = row_limit
        self._is_brief = is_brief

    def add_networks(self) -> None:
        """Add the best networks, the best LONNs and the largest network."""
        rows, sql = self._queries.run_file(
            "summary/networks", ["networks"], network_count=self._row_limit, lonn_count=self._row_limit
        )
        self.exploration.queries.append(sql)
        policy_count = self._manifest.problem.size
        networks = [_create_network(row) for row in rows]
        for network, row in zip(networks, rows, strict=True):
            item = _create_network_item(network, row["level"], policy_count)
            item["values"] = _format_policy_values(self._manifest.problem, network.representative)
            self.exploration.items[f"network-{network.number}"] = item

        lonns = [network for network in networks if network.is_lonn][: self._row_limit]
        self._add_lonns(lonns, sql)
        self._add_network_table(networks, sql)
        self._add_neighbours()
        if not self._is_brief:
            self._add_lon_details(lonns[-1].number)

    def add_sampled_optima(self) -> None:
        """Add the best optima of the sampled LON."""
        rows, sql = self._queries.read_view("sampled_optima", f"optimum <= {self._row_limit} ORDER BY optimum")
        self.exploration.queries.append(sql)
        optima = [SampledOptimum(*(row[name] for name in SampledOptimum._fields)) for row in rows]
        for optimum, row in zip(optima, rows, strict=True):
            fields = [
                ("fitness", format_number(optimum.fitness)),
                ("level", str(row["level"])),
                ("visits", f"{optimum.visit_count:,}"),
                ("on a plateau", "yes, so it may have an exit that was not found" if optimum.is_on_plateau else "no"),
            ]
            item = _create_item(f"Sampled optimum {optimum.optimum}", "estimate", fields, optimum.policy)
            self.exploration.items[f"optimum-{optimum.optimum}"] = item
        table = tables.build_sampled_optima_table(optima, self._manifest.count_rows("sampled_optima"))
        self._add_table(replace(table, notes=[SAMPLED_LON_CAVEAT]), "optimum", [sql], is_open=True)

        self._add_sinks(SAMPLED_VIEWS, "optimum", self._row_limit)
        if self._is_brief:
            return
        self._add_funnel_table(SAMPLED_VIEWS, "optimum", "Sinks of the funnels, an estimate", [SAMPLED_LON_CAVEAT])
        self._add_out_edges("sampled_lon_edges", "optimum", self._row_limit, "Transitions seen")

    def _add_table(self, table: Table, item_kind: str, queries: Sequence[str], is_open: bool = False) -> None:
        """Add a table whose first two columns hold the number and the fitness of items."""
        keys = [f"{item_kind}-{row[0]}" for row in table.rows]
        # A sink may be beyond the listed items.
        levels = [
            self.exploration.items[key]["fields"]["level"] if key in self.exploration.items else "" for key in keys
        ]
        table = _distinguish_levels(table, levels)
        section = TableSection(table=table, source=Source(queries=queries), item_keys=keys, is_open=is_open)
        self.exploration.tables.append(section)

    def _add_network_table(self, networks: Sequence[Network], sql: str) -> None:
        """Add the table of ``networks``."""
        summary = self._report_data.summary
        table = tables.build_networks_table(replace(summary, top_networks=list(networks)), self._manifest.problem.size)
        if len(networks) < summary.networks:
            subtitle = f"{len(networks):,} of {summary.networks:,}: the best, the best LONNs and the largest"
            table = replace(table, subtitle=subtitle)
        self._add_table(table, "network", [sql], is_open=summary.lonns == 1)

    def _add_lonns(self, lonns: Sequence[Network], network_sql: str) -> None:
        """Add the basins and the sinks of ``lonns`` to their items, and a table of them if there are several."""
        last_number = lonns[-1].number
        queries = [network_sql]
        if self._manifest.count_rows("basins"):
            rows, sql = self._queries.read_view("basins", f"network <= {last_number}")
            self.exploration.queries.append(sql)
            queries.append(sql)
            for row in rows:
                fields = _list_basin_fields(row, self._manifest.problem.size)
                self.exploration.items[f"network-{row['network']}"]["fields"].update(fields)
        queries += self._add_sinks(EXACT_VIEWS, "network", last_number)
        lonn_count = self._report_data.lonn_count
        if lonn_count == 1:
            return

        items = [self.exploration.items[f"network-{lonn.number}"] for lonn in lonns]
        headers = [name for name in ("fitness", "size", "basin", "reach", "funnel count") if name in items[0]["fields"]]
        table_rows = []
        for lonn, item in zip(lonns, items, strict=True):
            cells = [item["fields"].get(header, "") for header in headers]
            table_rows.append([str(lonn.number), *cells, tables.truncate_policy(lonn.representative)])
        notes = format_omissions(self._report_data.omissions)
        if "basin" in headers or "reach" in headers:
            notes.insert(0, _BASIN_NOTE)
        table = Table(
            title=f"Local optima{self._manifest.coverage.count_qualifier}",
            subtitle=tables.format_top_count(len(lonns), lonn_count),
            headers=["LONN", *headers, "smallest policy"],
            rows=table_rows,
            notes=notes,
            numeric_headers=["LONN", *headers],
        )
        self._add_table(table, "network", queries, is_open=True)

    def _add_neighbours(self) -> None:
        """Add the better and the worse neighbours of each listed network."""
        if "network_edges" not in self._manifest.tables:
            return
        rows, sql = self._query_listed_networks("report/neighbours", ["network_edges"])
        self.exploration.queries.append(sql)
        qualifier = self._manifest.coverage.count_qualifier
        self._add_groups("network", "Better neighbours", [row for row in rows if row["side"] == "better"])
        self._add_groups("network", f"Worse neighbours{qualifier}", [row for row in rows if row["side"] == "worse"])

    def _add_lon_details(self, last_number: int) -> None:
        """Add the attraction of the listed networks, and the edges and barriers of the LONNs to ``last_number``."""
        if "attraction" in self._manifest.tables:
            rows, sql = self._query_listed_networks("report/attraction", ["members", "attraction"])
            self.exploration.queries.append(sql)
            non_lonn_rows = [row for row in rows if not self.exploration.items[f"network-{row['number']}"]["badge"]]
            self._add_groups("network", "Basins in which hill climbing ends", non_lonn_rows)
        if self._report_data.lonn_count == 1:
            return
        self._add_out_edges("lon_edges", "network", last_number, "LON edges")
        self._add_out_edges("escape_edges", "network", last_number, "Escape edges")
        self._add_funnel_table(EXACT_VIEWS, "network", "Sinks of the funnels", [])
        if not self._manifest.count_rows("barriers"):
            return
        rows, sql = self._queries.run_file("summary/barriers", ["networks", "barriers"], row_limit=self._row_limit)
        self.exploration.queries.append(sql)
        barriers = [Barrier(**row) for row in rows]
        for barrier in barriers:
            if barrier.saddle is not None:
                saddle = f"{format_number(barrier.saddle)}, to LONN {barrier.joins}"
                self.exploration.items[f"network-{barrier.network}"]["fields"]["saddle"] = saddle
        self._add_table(tables.build_barriers_table(barriers, self._report_data.lonn_count), "network", [sql])

    def _query_listed_networks(self, file_name: str, view_names: Sequence[str]) -> QueryResult:
        """Run a query that reads the step ``listed``."""
        return self._queries.run_file(
            file_name,
            ["networks", *view_names],
            _LISTED_STEP,
            network_count=self._row_limit,
            lonn_count=self._row_limit,
            item_count=_RELATED_ITEM_COUNT,
        )

    def _add_sinks(self, views: FunnelViews, item_kind: str, last_number: int) -> list[str]:
        """Add the funnels of each optimum up to ``last_number``, and return the SQL, if the landscape has funnels."""
        if views.funnels not in self._manifest.tables:
            return []
        rows, sql = self._queries.run_file(
            "report/sinks",
            [views.funnels],
            funnel_view=views.funnels,
            last_number=last_number,
            item_count=_RELATED_ITEM_COUNT,
        )
        self.exploration.queries.append(sql)
        for row in rows:
            suffix = " (sink)" if row["is_sink"] else ""
            self.exploration.items[f"{item_kind}-{row['number']}"]["fields"]["funnel count"] = (
                f"{row['total_count']:,}{suffix}"
            )
        self._add_groups(item_kind, "Sinks of its funnels", rows)
        return [sql]

    def _add_out_edges(self, view_name: str, item_kind: str, last_number: int, title: str) -> None:
        """Add the heaviest edges from each optimum up to ``last_number``, if the landscape has the view."""
        if view_name not in self._manifest.tables:
            return
        rows, sql = self._queries.run_file(
            "report/out_edges",
            [view_name],
            edge_view=view_name,
            last_number=last_number,
            item_count=_RELATED_ITEM_COUNT,
        )
        self.exploration.queries.append(sql)
        self._add_groups(item_kind, title, rows)

    def _add_funnel_table(self, views: FunnelViews, item_kind: str, title: str, notes: Sequence[str]) -> None:
        """Add the table of the best sinks, if there are several."""
        if views.funnels not in self._manifest.tables:
            return
        rows, sql = self._queries.run_file(
            "report/funnel_sizes",
            [views.funnels, *views.optima_views],
            {"lon_optima": views.optima_query},
            funnel_view=views.funnels,
            row_limit=self._row_limit,
        )
        if len(rows) < 2:
            return
        headers = ("sink", "fitness", "optima", "in no other funnel")
        table = Table(
            title=title,
            subtitle=tables.format_top_count(len(rows), rows[0]["funnel_count"]),
            headers=headers,
            rows=[
                [
                    str(row["sink"]),
                    format_number(row["fitness"]),
                    f"{row['optimum_count']:,}",
                    f"{row['exclusive_count']:,}",
                ]
                for row in rows
            ],
            notes=notes,
            numeric_headers=headers,
        )
        self._add_table(table, item_kind, [sql])

    def _add_groups(self, item_kind: str, title: str, rows: Sequence[Row]) -> None:
        """Add a group of related items to the item of each row. A row has ``targets``, and may have ``weights``."""
        for row in rows:
            group = {
                "title": title,
                "total": row["total_count"],
                "numbers": row["targets"],
                "weights": [_format_weight(weight) for weight in row.get("weights", ())],
            }
            self.exploration.items[f"{item_kind}-{row['number']}"]["groups"].append(group)


def _distinguish_levels(table: Table, levels: Sequence[str]) -> Table:
    """Insert a column of ``levels`` after the fitness, if two of them have the same text of fitness."""
    pairs = {(row[1], level) for row, level in zip(table.rows, levels, strict=True) if level}
    if len(pairs) == len({fitness for fitness, _level in pairs}):
        return table
    return replace(
        table,
        headers=[*table.headers[:2], "level", *table.headers[2:]],
        rows=[[*row[:2], level, *row[2:]] for row, level in zip(table.rows, levels, strict=True)],
        notes=[AMBIGUOUS_LEVELS_NOTE, *table.notes],
        numeric_headers=["level", *table.numeric_headers],
    )


def _format_weight(weight: int | float) -> str:
    """Format a count of transitions, or a probability."""
    return f"×{weight:,}" if isinstance(weight, int) else format_percent(min(weight, 1))


def _create_network(row: Row) -> Network:
    """Create the network of a row of ``summary/networks``."""
    return Network(
        number=row["network"],
        fitness=row["fitness"],
        size=parse_count(row["size_exact"]),
        completing_share=None,
        is_lonn=row["is_lonn"],
        is_global=row["is_global"],
        representative=row["representative"],
    )


def _create_item(title: str, badge: str, fields: Sequence[tuple[str, str]], policy: str) -> Json:
    """Create an item with no groups."""
    return {"title": title, "badge": badge, "fields": dict(fields), "groups": [], "policy": policy}


def _format_policy_values(problem: ProblemDescription, policy: str) -> list[str]:
    """Return each factor's value or each weight of a policy. For other problems the letters say it all."""
    if not problem.labels and problem.kind != "weights":
        return []
    digits = problem.space.parse_digits(policy)
    if problem.labels:
        return [f"{name} = {values[digit]}" for (name, *values), digit in zip(problem.labels, digits, strict=True)]
    return [format_number(weight) for weight in convert_digits_to_weights(problem, np.array(digits, np.uint8))]


def _create_network_item(network: Network, level: int, policy_count: int) -> Json:
    """Create the item of a network. Only a LONN has a badge."""
    badge = ""
    if network.is_lonn:
        badge = "global optimum" if network.is_global else "LONN"
    fields = [
        ("fitness", format_number(network.fitness)),
        ("level", str(level)),
        ("size", format_count(network.size)),
        ("share", format_count_share(network.size, policy_count)),
    ]
    return _create_item(f"Network {network.number}", badge, fields, network.representative)


def _list_basin_fields(row: Row, policy_count: int) -> Mapping[str, str]:
    """Return the shares of a row of ``basins`` that the analysis computed."""
    fields = {}
    if row["expected_size"]:
        fields["basin"] = format_expected_share(row["expected_size"], policy_count)
    if row["reach_exact"] is not None:
        fields["reach"] = format_count_share(parse_count(row["reach_exact"]), policy_count)
    return fields
