"""Builds the tables of a landscape whose rows select nothing."""

from dataclasses import replace

from polyland.analysis.named_actions import list_named_actions
from polyland.analysis.optimisation.optimum import read_best_policy
from polyland.analysis.summary import read_estimated_bins, read_neutrality_profile
from polyland.presentation.queries import format_query, format_view_query
from polyland.presentation.report.sections import MANIFEST_NOTE, Source, TableSection
from polyland.presentation.report_data import ReportData
from polyland.presentation.view_models import tables
from polyland.presentation.view_models.optimum import build_actions_table, get_policy_title, list_best_policy_fields
from polyland.presentation.view_models.table import Table
from polyland.store.manifest_branches import build_landscape_row
from polyland.store.metric_definitions import METRIC_DEFINITIONS

_PROVENANCE_COLUMNS = ("source", "route", "alphabet", "problem_hash", "created", "software")
_MAX_POLICY_ENTRIES = 300


def build_reference_tables(report_data: ReportData, is_brief: bool) -> list[TableSection]:
    """Build the tables. If ``is_brief``, omit those of optimal patterns and actions, and the metrics' definitions."""
    manifest = report_data.manifest
    sections = []
    if not manifest.coverage.has_networks:
        sections += _build_partial_tables(report_data)
    elif not is_brief:
        sections.append(_build_optimal_patterns_table(report_data))

    rows_by_method, metrics_sql = report_data.metrics
    for method, metrics in rows_by_method.items():
        if metrics:
            definitions = None if is_brief else METRIC_DEFINITIONS
            table = tables.build_metrics_table(list(metrics.values()), method, manifest.coverage, definitions)
            sql = f"{metrics_sql} AND method = '{method}'"
            sections.append(TableSection(table=table, source=Source(queries=[sql])))
    if "search_runs" in manifest.tables and report_data.runtimes:
        sql = format_query(report_data.name, "summary/search", ["search_runs"], sign=int(manifest.problem.sign))
        table = tables.build_runtimes_table(report_data.runtimes)
        sections.append(TableSection(table=table, source=Source(queries=[sql])))
    if not is_brief:
        sections += _build_action_tables(report_data)

    landscape_row = build_landscape_row(report_data.snapshot)
    rows = [[column, landscape_row[column]] for column in _PROVENANCE_COLUMNS if landscape_row[column]]
    table = Table(title="Provenance", headers=("fact", "value"), rows=rows)
    return [*sections, _create_manifest_section(report_data, table, "landscapes")]


def _create_manifest_section(
    report_data: ReportData, table: Table, view_name: str, is_open: bool = False
) -> TableSection:
    """Create the section of a table that comes from the manifest, and whose data the view ``view_name`` also has."""
    source = Source(queries=[format_view_query(report_data.name, view_name)], note=MANIFEST_NOTE)
    return TableSection(table=table, source=source, is_open=is_open)


def _build_partial_tables(report_data: ReportData) -> list[TableSection]:
    """Build the tables of a landscape that has no networks: its best known policy and its estimates, if any."""
    manifest = report_data.manifest
    sections = []
    best = read_best_policy(report_data.snapshot)
    if best is not None:
        title = "Optimum" if best.is_proven else "Best fitness found, and bound"
        table = Table(title=title, headers=("fact", "value"), rows=list_best_policy_fields(best))
        sections.append(_create_manifest_section(report_data, table, "optimum", is_open=True))
    if manifest.coverage.has_distribution:
        table = tables.build_estimates_table(read_estimated_bins(manifest))
        table = replace(table, notes=[manifest.coverage.warning_text])
        sections.append(_create_manifest_section(report_data, table, "estimates", is_open=True))
    profile = read_neutrality_profile(manifest)
    if profile:
        table = tables.build_profile_table(profile)
        sections.append(_create_manifest_section(report_data, table, "neutrality_profile"))
    return sections


def _build_action_tables(report_data: ReportData) -> list[TableSection]:
    """Build the table of a best policy's actions, if they have names."""
    best = read_best_policy(report_data.snapshot)
    if report_data.environment is None or best is None:
        return []
    named_actions = list_named_actions(report_data.environment, best.policy)
    if not named_actions:
        return []
    table = build_actions_table(f"{get_policy_title(best)}, by observation", named_actions, _MAX_POLICY_ENTRIES)
    return [_create_manifest_section(report_data, table, "optimum")]


def _build_optimal_patterns_table(report_data: ReportData) -> TableSection:
    """Build the table of the optimal patterns or, if there are none to list, of a policy of each global optimum."""
    patterns, total_count, queries, are_representatives = report_data.optimal_patterns
    if are_representatives:
        title = "Global optima"
        header = "smallest policy"
        notes = []
    else:
        title = "Optimal patterns"
        header = "pattern"
        notes = ["An entry marked _ is a wildcard: it is never visited, so its action is arbitrary."]
    table = Table(
        title=title,
        subtitle=f"{len(patterns)} of {total_count:,}" if len(patterns) < total_count else "",
        headers=(header,),
        rows=[[pattern] for pattern in patterns],
        notes=notes,
    )
    if queries:
        return TableSection(table=table, source=Source(queries=queries))
    sql = f"{format_view_query(report_data.name, 'networks')} AND is_global"
    return TableSection(table=table, source=Source(queries=[sql], note="No pattern is stored. The related rows are:"))
