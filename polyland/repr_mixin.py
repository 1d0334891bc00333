"""Short text and HTML representations, for interactive prompts and notebooks."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import ClassVar

_CELL_STYLE = "text-align:left;white-space:pre-wrap;overflow-wrap:anywhere"


def render_html_table(title: str, rows: Iterable[Sequence[str]], headers: Sequence[str] = ()) -> str:
    """Return an HTML fragment with a bold title and a table. All text is escaped.

    Args:
        title: The text above the table.
        rows: The cells of each row.
        headers: The column headers. If it is empty, the table has no header row.
    """
    head = ""
    if headers:
        head = f"<thead>{_render_html_row(headers, 'th')}</thead>"
    body = "".join(_render_html_row(row, "td") for row in rows)
    return f"<p><b>{escape(title)}</b></p><table>{head}<tbody>{body}</tbody></table>"


def _render_html_row(cells: Sequence[str], tag: str) -> str:
    """Return a table row in which each cell is a ``tag`` element."""
    elements = "".join(f'<{tag} style="{_CELL_STYLE}">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{elements}</tr>"


class ReprMixin:
    """Derives ``repr`` and the notebook representation from ``display_title`` and ``get_repr_fields``."""

    display_title: ClassVar[str]

    def get_repr_fields(self) -> dict[str, str]:
        """Return the most informative values as text, by label."""
        raise NotImplementedError

    def __repr__(self) -> str:
        fields = ", ".join(f"{label} {value}" for label, value in self.get_repr_fields().items())
        return f"<{self.display_title}: {fields}>"

    def _repr_html_(self) -> str:
        """Return the HTML that a notebook displays."""
        return render_html_table(self.display_title, self.get_repr_fields().items())
