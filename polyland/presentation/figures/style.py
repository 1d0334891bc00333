"""The style that the figures share. Its palettes, Okabe-Ito and viridis, are safe for colour-blind readers."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import matplotlib.style
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from matplotlib.typing import ColorType, LineStyleType

from polyland.errors import StoreError

ORANGE = "#E69F00"
SKY_BLUE = "#56B4E9"
GREEN = "#009E73"
BLUE = "#0072B2"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
LIGHT_GREY = "#E3E3E3"
GREY = "#BBBBBB"
DARK_GREY = "#555555"
NEAR_BLACK = "#222222"

OUTCOME_COLOURS = {
    "optimal": ORANGE,
    "best-seen": ORANGE,
    "sub-optimal": BLUE,
    "non-completing": GREY,
    "below-floor": LIGHT_GREY,
}
DEFAULT_WIDTH_INCHES = 6.4
MARKER_EDGE_WIDTH = 0.6
MAX_VECTOR_CELLS = 2500
"""A mesh with more cells is rasterised, to keep SVG and PDF files small."""

_NOTEBOOK_DPI = 120
_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "polyland",
    "pdf.fonttype": 42,  # TrueType.
    "text.parse_math": False,  # A landscape's name may contain dollar signs.
}

INFINITE_FITNESS_MESSAGE = "This figure has an axis of fitness, on which an infinite fitness cannot be drawn."


class FigureUnavailableError(StoreError):
    """The landscape lacks the data for a figure."""


class Drawing(NamedTuple):
    """A drawn figure."""

    figure: Figure
    caption: str
    """What the figure shows, and what it omits."""
    queries: Sequence[str] = ()
    """The SQL that produced the figure's data. It is empty if they were computed outside SQL."""


class LineStyle(NamedTuple):
    """The colour and the dash pattern of a line."""

    colour: ColorType
    dashes: LineStyleType


class NotebookFigure(Figure):
    """A figure that a notebook displays whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        """Return the PNG that a notebook displays."""
        buffer = io.BytesIO()
        with use_default_style():
            self.savefig(buffer, format="png", dpi=_NOTEBOOK_DPI)
        return buffer.getvalue()


@contextmanager
def use_default_style() -> Iterator[None]:
    """Override the user's matplotlibrc inside the context, so that a figure is the same on every machine."""
    with matplotlib.style.context(["default", _RC_PARAMS]):
        yield


def prepare_axes(user_axes: Axes | None, *, height: float, width: float = DEFAULT_WIDTH_INCHES) -> tuple[Figure, Axes]:
    """Return ``user_axes`` and their figure or, if they are None, a new figure of that size in inches and its axes."""
    if user_axes:
        # It may be a SubFigure, which the drawing functions use in the same way.
        return cast(Figure, user_axes.figure), user_axes
    figure = NotebookFigure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def add_side_legend(axes: Axes, handles: Sequence[Artist], **legend_options: Any) -> None:
    """Add a legend to the right of ``axes``. ``legend_options`` are passed to ``Axes.legend``."""
    axes.legend(
        handles=handles, loc="center left", bbox_to_anchor=(1.02, 0.5), fontsize=8, alignment="left", **legend_options
    )


def add_top_legend(axes: Axes, **legend_options: Any) -> None:
    """Add a legend above the right end of ``axes``. ``legend_options`` are passed to ``Axes.legend``."""
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), **legend_options)


def configure_grid_axes(axes: Axes, row_count: int, column_count: int) -> None:
    """Frame ``axes`` around a grid of square unit cells, with row 0 at the top and no ticks."""
    axes.set(xticks=[], yticks=[], aspect="equal", xlim=(0, column_count), ylim=(row_count, 0))
    axes.spines[:].set_visible(True)


def list_rank_colours(rank_count: int) -> list[ColorType]:
    """Return ``rank_count`` colours, from yellow for the best rank to dark blue for the worst."""
    colormap = colormaps["viridis"]
    worst_rank = max(rank_count - 1, 1)
    return [colormap(1 - rank / worst_rank) for rank in range(rank_count)]


def set_plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis in plain text. The default labels use mathtext, which this style disables."""
    axis.set(major_formatter=FuncFormatter(_format_log_tick), minor_formatter=NullFormatter())


def _format_log_tick(value: float, _tick_index: int | None) -> str:
    """Format a tick with no padding in its exponent, such as "1e-6"."""
    return f"{value:,.6g}".replace("e-0", "e-").replace("e+0", "e")
