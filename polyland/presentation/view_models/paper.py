"""Builds the comparison with the tables of Stapelberg and Malan (2019)."""

from collections import defaultdict
from collections.abc import Sequence

from polyland.analysis.paper import DISTRIBUTION_TABLE_NUMBER, TABLE_TITLES, Comparison
from polyland.analysis.summary import Summary
from polyland.presentation.view_models.table import Table
from polyland.presentation.view_models.tables import NETWORK_HEADERS, NUMERIC_NETWORK_HEADERS, format_network_row
from polyland.problems.description import ProblemDescription


def build_paper_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """Build the paper's tables, with cells of the form "computed (published)".

    A mismatch carries the number of its note in ``list_mismatch_notes``.
    """
    mismatches = _list_mismatches(comparisons)
    comparisons_by_table = defaultdict(list)
    for comparison in comparisons:
        comparisons_by_table[comparison.table].append(comparison)
    return [
        _build_paper_table(table_number, table_comparisons, mismatches)
        for table_number, table_comparisons in comparisons_by_table.items()
    ]


def _build_paper_table(table_number: int, comparisons: Sequence[Comparison], mismatches: list[Comparison]) -> Table:
    """Build one table from its ``comparisons``, which are in row-major order."""
    has_outcome_column = table_number != DISTRIBUTION_TABLE_NUMBER
    key_headers = ["instance", "outcome"] if has_outcome_column else ["instance"]
    value_headers = dict.fromkeys(comparison.figure for comparison in comparisons)

    cells_by_key: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for comparison in comparisons:
        row_key = (comparison.instance, comparison.outcome) if has_outcome_column else (comparison.instance,)
        cell = f"{comparison.computed} ({comparison.published})"
        if not comparison.matches:
            cell += f" [{mismatches.index(comparison) + 1}]"
        cells_by_key[row_key].append(cell)

    return Table(
        title=f"Table {table_number}. {TABLE_TITLES[table_number]}: computed (published)",
        headers=[*key_headers, *value_headers],
        rows=[[*row_key, *cells] for row_key, cells in cells_by_key.items()],
    )


def format_match_count(comparisons: Sequence[Comparison]) -> str:
    """Return the sentence that counts the matches and introduces the mismatches."""
    match_count = sum(comparison.matches for comparison in comparisons)
    return f"{match_count} of {len(comparisons)} figures match. These do not:"


def list_mismatch_notes(comparisons: Sequence[Comparison]) -> list[str]:
    """Return a numbered explanation of each mismatch, and a caveat on the maps."""
    notes = [
        f"[{number}] {mismatch.reason or 'Not a known contradiction.'}"
        for number, mismatch in enumerate(_list_mismatches(comparisons), start=1)
    ]
    notes.append("The paper's figures of the maps are not available, so the layouts are reconstructions.")
    return notes


def _list_mismatches(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Return the comparisons whose values differ."""
    return [comparison for comparison in comparisons if not comparison.matches]


def build_infeasible_task_table(name: str, problem: ProblemDescription, summary: Summary) -> Table:
    """Build the table of the LONNs of the landscape ``name``, which the paper could not enumerate."""
    return Table(
        title=f"Beyond the paper: {name}, the {problem.space.size_expression} task that it calls infeasible",
        headers=NETWORK_HEADERS,
        rows=[format_network_row(network, problem.size) for network in summary.top_networks if network.is_lonn],
        numeric_headers=NUMERIC_NETWORK_HEADERS,
    )
