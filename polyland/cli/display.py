"""Renders the view models of each command's result in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from polyland.analysis.paper import Comparison
from polyland.analysis.search.runtimes import Runtime
from polyland.analysis.summary import (
    read_estimated_bins,
    read_metric_rows,
    read_neutrality_profile,
    read_top_sampled_optima,
)
from polyland.cli.terminal import MAX_TABLE_ROWS, create_console, print_line, print_table
from polyland.landscape import Landscape
from polyland.presentation import formatting
from polyland.presentation.metric_data import LandscapeMetrics
from polyland.presentation.sampled_lon import list_sampled_lon_notes
from polyland.presentation.view_models import batches, optimum, paper, tables
from polyland.presentation.view_models.table import Table
from polyland.store.best_policy import find_stochastic_best_policy
lazy from polyland.analysis.explanation import Explanation
lazy from polyland.analysis.named_actions import list_named_actions, list_visited_letters
lazy from polyland.analysis.optimisation.optimum import read_best_policy
lazy from polyland.presentation.view_models.explanation import build_gradient_table, list_explanation_fields

_MAX_BAR_WIDTH = 20
_MAX_BATCH_ROW_COUNT = 200
_COLUMN_GAP = 2
_FIELD_LABEL_WIDTH = 11
_MAX_UNLISTED_POLICY_LENGTH = 40
"""A longer policy is also printed entry by entry, even if the model has no names."""


def print_landscape(landscape: Landscape) -> None:
    """Print the summary of a landscape or, without networks, its estimates and its best policy. Warn if it is stale."""
    manifest = landscape.snapshot.manifest
    if manifest.coverage.has_networks:
        _print_summary(landscape)
    elif manifest.coverage.has_distribution:
        print_estimates(landscape)
    elif "sampled_lon" in manifest.details:
        print_sampled_lon(landscape)
    else:
        _print_heading(landscape, manifest.coverage.label)
        _print_best_policy(landscape)
        print_line()
        _print_notes(formatting.list_estimate_notes(manifest))
    _print_stochastic_optimum(landscape)
    staleness_message = landscape.snapshot.staleness_message
    if staleness_message:
        print_line(staleness_message, "yellow")


def _print_summary(landscape: Landscape) -> None:
    """Print the distribution, the best networks and the modality of a complete landscape or a summit."""
    manifest = landscape.snapshot.manifest
    summary = landscape.read_exact_summary()
    policy_count = manifest.problem.size
    _print_heading(landscape, "" if manifest.floor is None else "summit")
    _print_titled_table(tables.build_distribution_table(summary, policy_count))
    _print_titled_table(tables.build_networks_table(summary, policy_count))
    print_line("\n" + formatting.format_modality(summary), "bold")
    _print_notes(formatting.list_notes(manifest, summary))


def print_estimates(landscape: Landscape) -> None:
    """Print the estimated distribution of a sampled landscape, and its neutrality profile or sampled metrics."""
    manifest = landscape.snapshot.manifest
    _print_heading(landscape, "estimated")
    _print_titled_table(tables.build_estimates_table(read_estimated_bins(manifest)))
    profile = read_neutrality_profile(manifest)
    if profile:
        _print_titled_table(tables.build_profile_table(profile))
    if not profile or "sampled_lon" in manifest.details:
        _print_metrics(landscape, "sampled")
    _print_sampled_optima(landscape)
    _print_best_policy(landscape)
    print_line()
    _print_notes(formatting.list_estimate_notes(manifest))


def print_sampled_lon(landscape: Landscape) -> None:
    """Print the best optima, the metrics and the caveats of a landscape's sampled LON."""
    manifest = landscape.snapshot.manifest
    _print_heading(landscape, "estimated")
    _print_sampled_optima(landscape)
    _print_metrics(landscape, "sampled")
    if manifest.coverage.kind == "sampled-lon":
        _print_best_policy(landscape)
        notes = formatting.list_estimate_notes(manifest)
    else:
        notes = [*list_sampled_lon_notes(manifest), formatting.format_search_lattice(manifest)]
    print_line()
    _print_notes(note for note in notes if note)


def _print_sampled_optima(landscape: Landscape) -> None:
    """Print the best optima of the sampled LON, if there is one."""
    optimum_count = landscape.snapshot.manifest.count_rows("sampled_optima")
    if optimum_count:
        optima = read_top_sampled_optima(landscape.sampled_optima)
        _print_titled_table(tables.build_sampled_optima_table(optima, optimum_count))


def print_optimum(landscape: Landscape) -> None:
    """Print the best known policy of a landscape, by name where it has names, with its fitness, bound and gap."""
    snapshot = landscape.snapshot
    best = read_best_policy(snapshot)
    assert best is not None
    _print_heading(landscape)
    environment = snapshot.load_environment()
    if environment is not None:
        named_actions = list_named_actions(environment, best.policy)
        if not named_actions and len(best.policy) > _MAX_UNLISTED_POLICY_LENGTH:
            letters = list_visited_letters(environment, best.policy)
            named_actions = {str(entry): letter for entry, letter in letters.items()}
        if named_actions:
            title = "Actions in the entries that the policy can visit"
            _print_titled_table(optimum.build_actions_table(title, named_actions, MAX_TABLE_ROWS))
    elif snapshot.manifest.problem.labels:
        print_line()
        _print_choices(landscape.explain().choices)
    _print_best_policy(landscape)
    _print_notes(optimum.list_optimise_notes(best))
    _print_stochastic_optimum(landscape)
    start_scope = formatting.format_start_scope(snapshot.manifest.problem)
    if start_scope:
        print_line(start_scope)


def _print_heading(landscape: Landscape, qualifier: str = "") -> None:
    """Print the landscape's name, any ``qualifier`` in parentheses, and a line that describes its problem."""
    print_line(f"{landscape.name} ({qualifier})" if qualifier else landscape.name, "bold")
    manifest = landscape.snapshot.manifest
    print_line(formatting.format_problem_summary(manifest))
    if manifest.tags:
        print_line(f"Tags: {formatting.format_tags(manifest.tags)}")


def _print_best_policy(landscape: Landscape) -> None:
    """Print the fitness, the bound, the gap and the letters of the best known policy, if there is one."""
    best = read_best_policy(landscape.snapshot)
    if best is not None:
        print_line("\n" + optimum.get_policy_title(best), "bold")
        _print_fields(optimum.list_best_policy_fields(best))


def _print_stochastic_optimum(landscape: Landscape) -> None:
    """Print the best stochastic policy and the optima of gradient ascent, if those are stored."""
    manifest = landscape.snapshot.manifest
    best = find_stochastic_best_policy(manifest)
    if best is None:
        return
    print_line("\n" + optimum.get_policy_title(best, "stochastic policy"), "bold")
    _print_fields(optimum.list_best_policy_fields(best))
    table = optimum.build_gradient_optima_table(manifest, MAX_TABLE_ROWS)
    if table.rows:
        _print_titled_table(table)
    _print_notes(table.notes, "yellow")


def _print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Print each (label, text) pair on a line."""
    for label, value in fields:
        print_line(f"{label} ".ljust(_FIELD_LABEL_WIDTH) + value)


def _print_choices(choices: Mapping[str, str]) -> None:
    """Print the named action or value of each entry."""
    rows = list(choices.items())
    print_table(["entry", "choice"], rows[:MAX_TABLE_ROWS])


def print_analysis(landscape: Landscape, omissions: Mapping[str, str]) -> None:
    """Print the metrics, basins, barriers and edge counts of an analysed landscape.

    Args:
        landscape: The landscape.
        omissions: The reason for each result that the analysis omitted, by the result's name.
    """
    manifest = landscape.snapshot.manifest
    lonn_count = manifest.count_rows("basins")
    _print_heading(landscape)
    _print_metrics(landscape, "exact")
    _print_titled_table(tables.build_basins_table(landscape.read_top_basins(), lonn_count, manifest.problem.size))
    if lonn_count > 1:
        barriers = landscape.read_top_barriers()
        if barriers:
            _print_titled_table(tables.build_barriers_table(barriers, lonn_count))
    print_line()
    _print_notes(formatting.list_edge_count_notes(manifest))
    _print_notes(formatting.list_coverage_notes(manifest), "yellow")
    _print_notes(formatting.format_omissions(omissions), "yellow")


def _print_metrics(landscape: Landscape, method: str) -> None:
    """Print the metrics whose ``method`` is "exact" or "sampled"."""
    metrics = read_metric_rows(landscape.metrics, method)
    _print_titled_table(tables.build_metrics_table(metrics, method, landscape.snapshot.manifest.coverage))


def print_runtimes(runtimes: Sequence[Runtime], landscape: Landscape) -> None:
    """Print the success rate and the expected evaluations of each search algorithm."""
    table = tables.build_runtimes_table(runtimes)
    _print_table_rows(table)
    print_line()
    lattice_note = formatting.format_search_lattice(landscape.snapshot.manifest)
    _print_notes(note for note in [*table.notes, lattice_note] if note)


def print_analyses(landscapes: Sequence[LandscapeMetrics]) -> None:
    """Print the main metrics of several analysed landscapes, one to a row."""
    _print_batch_table(batches.build_analyses_table(landscapes))


def print_searches(runtimes_by_name: Mapping[str, Sequence[Runtime]]) -> None:
    """Print the search results of several landscapes, one algorithm to a row."""
    _print_batch_table(batches.build_searches_table(runtimes_by_name))


def _print_batch_table(table: Table) -> None:
    """Print the first ``_MAX_BATCH_ROW_COUNT`` rows of ``table``, and its notes."""
    _print_table_rows(replace(table, rows=table.rows[:_MAX_BATCH_ROW_COUNT]))
    print_line()
    if len(table.rows) > _MAX_BATCH_ROW_COUNT:
        message = f"These are the first {_MAX_BATCH_ROW_COUNT} of {len(table.rows):,} rows."
        print_line(f"{message} --format csv or json gives them all.", "yellow")
    _print_notes(table.notes)


def print_overview(rows: Sequence[tuple[Any, ...]], tags_by_row: Sequence[Mapping[str, str]] = ()) -> None:
    """Print rows fetched from ``Warehouse.overview``, with their tags or, if those do not fit, the tags' keys."""
    table = tables.build_overview_table(rows)
    if not any(tags_by_row):
        _print_table_rows(table)
        return
    tagged_rows = [[*row, formatting.format_tags(tags)] for row, tags in zip(table.rows, tags_by_row, strict=True)]
    tagged_table = replace(table, headers=[*table.headers, "tags"], rows=tagged_rows)
    columns = zip(tagged_table.headers, *tagged_rows, strict=True)
    if sum(max(map(len, column)) + _COLUMN_GAP for column in columns) <= create_console().width:
        _print_table_rows(tagged_table)
        return
    _print_table_rows(table)
    print_line(f"\nTags, which show lists: {', '.join(sorted(set().union(*tags_by_row)))}")


def print_explanation(explanation: Explanation) -> None:
    """Print the fields of a policy's explanation, its named actions, and its episode on the map."""
    _print_fields(list_explanation_fields(explanation))
    if explanation.choices:
        print_line()
        _print_choices(explanation.choices)
    if explanation.probabilities is not None:
        _print_titled_table(build_gradient_table(explanation, MAX_TABLE_ROWS))
    if explanation.drawing:
        map_lines = [" ".join(row) for row in explanation.drawing]
        print_line("\n" + "\n".join(map_lines))
        print_line("\nAn arrow is the direction in which the agent last left a cell, and @ is its final cell.")


def print_paper_comparison(comparisons: Sequence[Comparison], full_gridworld: Landscape) -> None:
    """Print the paper's tables with the computed values, then the LONNs of the task that it calls infeasible."""
    for table in paper.build_paper_tables(comparisons):
        print_line(table.title, "bold")
        _print_table_rows(table)
        print_line()
    print_line(paper.format_match_count(comparisons), "bold")
    _print_notes(paper.list_mismatch_notes(comparisons))

    summary = full_gridworld.read_exact_summary()
    _print_titled_table(paper.build_infeasible_task_table(full_gridworld.name, full_gridworld.problem, summary))
    print_line(formatting.format_modality(summary))


def _print_notes(notes: Iterable[str], style: str = "") -> None:
    """Print each note on its own line."""
    for note in notes:
        print_line(note, style)


def _print_titled_table(table: Table) -> None:
    """Print an empty line, the title and the rows of ``table``, without its notes."""
    title = f"{table.title} ({table.subtitle})" if table.subtitle else table.title
    print_line("\n" + title, "bold")
    _print_table_rows(table)


def _print_table_rows(table: Table) -> None:
    """Print the headers and the rows of ``table``, with a bar chart as the last column if it has bar lengths."""
    if not table.bar_lengths:
        print_table(table.headers, table.rows, table.numeric_headers)
        return
    rows = [[*row, _render_bar(length)] for row, length in zip(table.rows, table.bar_lengths, strict=True)]
    print_table([*table.headers, ""], rows, table.numeric_headers)


def _render_bar(length: float | None) -> str:
    """Return a bar of relative ``length``, or "" for None. A bar shorter than one block is a thin line."""
    if length is None:
        return ""
    is_ascii_only = create_console().options.ascii_only
    block_count = round(length * _MAX_BAR_WIDTH)
    if block_count == 0:
        return "|" if is_ascii_only else "▏"
    block = "#" if is_ascii_only else "█"
    return block * block_count
