"""Produces the table and the figure of docs/neutrality.md.

python -m benchmarks.neutrality docs/neutrality.png
"""

import sys
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.measure import create_temporary_directory, print_header, print_row
from polyland import Warehouse
from polyland.presentation.figures import style

LINE_STYLE_BY_TASK = {
    "CartPole-v1": {"color": style.BLUE, "marker": "o"},
    "MountainCar-v0": {"color": style.ORANGE, "marker": "s"},
    "Acrobot-v1": {"color": style.GREEN, "marker": "^"},
    "MountainCarContinuous-v0": {"color": style.PURPLE, "marker": "D"},
    "Pendulum-v1": {"color": style.NEAR_BLACK, "marker": "x"},
}
SAMPLE_COUNT = 10_000
HIDDEN_UNIT_COUNT = 4
MIN_MODAL_SHARE = 0.001
"""At or below this share, no fitness is reported as the commonest."""
TABULATED_STEP_INDICES = (0, 1, 3, 5)
"""The rows of the neutrality profile for the steps 0.1, 0.01, 1e-4 and 1e-6."""


class NeutralityResult(NamedTuple):
    """The commonest fitness of a sample with its share, and the neutrality at each step size."""

    modal_fitness: float
    modal_share: float
    steps: list
    neutralities: list


def sample_neutrality(warehouse, task, hidden_unit_count):
    """Sample the weights of one task, with a linear policy if ``hidden_unit_count`` is None."""
    landscape = warehouse.sample(f"gym:{task}", "x", samples=SAMPLE_COUNT, hidden=hidden_unit_count, replace=True)
    ((fitness, share),) = landscape.estimates.order("share DESC").project("fitness, share").limit(1).fetchall()
    profile = landscape.neutrality_profile.project("step, neutrality").fetchall()
    return NeutralityResult(
        modal_fitness=fitness,
        modal_share=share,
        steps=[step for step, _ in profile],
        neutralities=[neutrality for _, neutrality in profile],
    )


def print_result(task, architecture, result):
    """Print one row of the table."""
    modal_text = f"{result.modal_fitness:g}" if result.modal_share > MIN_MODAL_SHARE else "none"
    neutrality_cells = [f"{result.neutralities[index]:.0%}" for index in TABULATED_STEP_INDICES]
    print_row(task, architecture, modal_text, f"{result.modal_share:.0%}", *neutrality_cells)


def plot_result(axes, task, architecture, result, label):
    """Add one task's neutrality profile to a panel."""
    axes.plot(result.steps, result.neutralities, markersize=4, label=label, clip_on=False, **LINE_STYLE_BY_TASK[task])
    axes.set(xscale="log", xlabel="step added to one weight", title=architecture, ylim=(0, 1))
    style.set_plain_log_ticks(axes.xaxis)


def measure_neutrality(figure_path=None):
    """Print the section ``neutrality``, and save its figure if ``figure_path`` is specified."""
    print_header("task", "policy", "commonest fitness", "its share", "step 0.1", "0.01", "1e-4", "1e-6")
    with create_temporary_directory() as directory, style.use_default_style():
        warehouse = Warehouse(directory)
        figure = Figure(figsize=(8.4, 3), layout="constrained")
        linear_axes, hidden_axes = figure.subplots(1, 2, sharey=True)
        panels = (("linear", None, linear_axes), (f"{HIDDEN_UNIT_COUNT} hidden", HIDDEN_UNIT_COUNT, hidden_axes))
        for task in LINE_STYLE_BY_TASK:
            for architecture, hidden_unit_count, axes in panels:
                result = sample_neutrality(warehouse, task, hidden_unit_count)
                print_result(task, architecture, result)
                legend_label = task if axes is linear_axes else ""  # The legend lists each task once.
                plot_result(axes, task, architecture, result, legend_label)
        linear_axes.set(ylabel="fitness unchanged")
        linear_axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside right center")
        if figure_path:
            figure.savefig(figure_path, dpi=130, metadata={"Software": None})


if __name__ == "__main__":
    measure_neutrality(*sys.argv[1:])
