"""The commands that only read the warehouse."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from polyland.cli import options, terminal
from polyland.cli.options import OutputFormat, open_warehouse
from polyland.environments import builtin
from polyland.errors import PolylandError
lazy from polyland.cli import display
lazy from polyland.pipeline.verify import VerificationResult
lazy from polyland.problems.rollout.mlp import MLP


def list_landscapes(
    names: options.NamesArgument = None,
    is_all: options.AllOption = False,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """List the stored landscapes. With no name or pattern: all, and the built-in problems.

    Example: polyland list
    """
    warehouse = open_warehouse(warehouse_path)
    selected_names = options.select_names(warehouse, names, is_all) if names else []
    overview = warehouse.overview(*selected_names)
    if output_format is not OutputFormat.TABLE:
        terminal.print_relation(overview, output_format)
        return

    overview_rows = overview.fetchall()
    if overview_rows:
        name_index = overview.columns.index("landscape")
        display.print_overview(overview_rows, [warehouse[row[name_index]].tags for row in overview_rows])
    else:
        terminal.print_line(f"Nothing is stored in {warehouse.path}.")
    if names:
        return
    view_names = warehouse.saved_views()
    if view_names:
        terminal.print_line(f"\nSaved views: {', '.join(view_names)}")
    terminal.print_line(f"\nBuilt-in problems: {', '.join(builtin.BUILTIN_PROBLEM_NAMES)}, nk")


def show_landscape(
    name: options.NameArgument,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """Show a landscape's distribution, networks and modality. As CSV or JSON: its networks, estimates or optimum.

    Example: polyland show maze-2
    """
    landscape = open_warehouse(warehouse_path)[name]
    if output_format is OutputFormat.TABLE:
        display.print_landscape(landscape)
        return

    coverage = landscape.snapshot.manifest.coverage
    if coverage.warning_text:
        terminal.print_warning(f"Note: {coverage.warning_text}")
    view_name = {"estimated": "estimates", "sampled-lon": "sampled_optima", "optimum": "optimum"}.get(
        coverage.kind, "networks"
    )
    terminal.print_relation(landscape.get_view(view_name), output_format)


def explain_policy(
    name: options.NameArgument,
    policy: Annotated[
        str | None,
        Argument(
            help="One letter per entry, a pattern, a policy index, or probabilities such as [[0.4,0.6]]. "
            "Default: the best known.",
            show_default=False,
        ),
    ] = None,
    reading: options.ReadingOption = None,
    activation: options.ActivationOption = None,
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """Show one policy's fitness and network, and draw its episode.

    Example: polyland explain gridworld-1 ESNSEN
    """
    landscape = open_warehouse(warehouse_path)[name]
    if activation is not None and policy is None:
        raise PolylandError("--activation needs the file of a network.")
    user_policy = MLP(policy, activation) if policy is not None and activation is not None else policy
    display.print_explanation(landscape.explain(user_policy, reading=reading))


def evaluate_policies(
    name: options.NameArgument,
    file: Annotated[
        Path,
        Argument(
            help="A policy to a line, a CSV with a policy column, an .npy array, or a network.", show_default=False
        ),
    ],
    reading: options.ReadingOption = None,
    activation: options.ActivationOption = None,
    encoding: options.EncodingOption = None,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """Give each policy's fitness, regret, network and the share of the space that is better.

    Example: polyland evaluate maze-2 policies.txt
    """
    landscape = open_warehouse(warehouse_path)[name]
    policies = file if activation is None else MLP(file, activation)
    results = landscape.evaluate(policies, reading=reading, encoding=encoding)
    terminal.print_relation(results, output_format)


def compare_landscapes(
    a: options.NameArgument,
    b: options.NameArgument,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Count the policies that each pair of networks of two landscapes on one space shares.

    Example: polyland compare maze-2 maze-2-path
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    terminal.print_relation(warehouse.compare(a, b), output_format)


def verify_landscapes(
    names: options.NamesArgument = None,
    is_all: options.AllOption = False,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Check files against their hashes, and the two routes against each other. Default: every landscape.

    Example: polyland verify maze-2
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    results = warehouse.verify(options.select_names(warehouse, names, is_all) if names else None)
    if output_format is not OutputFormat.TABLE:
        terminal.print_rows([_convert_result_to_row(result) for result in results], output_format)
    elif results:
        _print_verification_table(results)
    else:
        terminal.print_line(f"Nothing is stored in {warehouse.path}.")

    for result in results:
        if result.staleness:
            terminal.print_warning(f"Note: {result.staleness}")
    failed_names = [result.landscape for result in results if not result.ok]
    if failed_names:
        raise PolylandError(
            f"Verification failed: {', '.join(failed_names)}. Rerunning the same ingest repairs corrupt files."
        )


def _convert_result_to_row(result: VerificationResult) -> dict[str, object]:
    """Convert a verification result to a row of the CSV or JSON output."""
    return {
        "landscape": result.landscape,
        "checked": result.checked,
        "faults": "; ".join(result.faults),
        "ok": result.ok,
        "is_stale": bool(result.staleness),
    }


def _print_verification_table(results: list[VerificationResult]) -> None:
    """Print one row for each failed check, or one row "ok" for a landscape that has none."""
    rows = []
    for result in results:
        for message in result.faults or ["ok"]:
            rows.append([result.landscape, result.checked, message])
    terminal.print_table(["landscape", "checked", "result"], rows)
