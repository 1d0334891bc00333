"""Lays out a table as lines of text that fit a terminal. No value is truncated.

A table that is too wide first wraps its text at spaces. If that is not enough, its columns are split into blocks, each
of which starts with a key column. A word or a number is broken only if a block of its own is too narrow for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

CONTINUATION_MARK = "\\"
"""Ends each line of a broken word or number, except its last."""

_COLUMN_SEPARATOR = "  "
_MIN_WRAPPED_WIDTH = 20
_MAX_KEY_WIDTH_FRACTION = 0.5
_MIN_BROKEN_WIDTH = 3
"""One double-width character and ``CONTINUATION_MARK``."""
_ROW_NUMBER_HEADER = "#"


@dataclass(frozen=True)
class TextColumn:
    """The header and the cells of one column. A numeric column is right-aligned."""

    header: str
    cells: Sequence[str]
    is_numeric: bool

    @cached_property
    def natural_width(self) -> int:
        """The width at which nothing wraps."""
        lines = "\n".join([self.header, *self.cells]).split("\n")
        return max(1, *map(cell_len, lines))

    @cached_property
    def unbroken_width(self) -> int:
        """The smallest width at which no word is broken. A cell of several lines, such as a plan, is preformatted."""
        words = self.header.split()
        for cell in self.cells:
            if self.is_numeric or "\n" in cell:
                words += cell.split("\n")
            else:
                words += cell.split(" ")
        return max(map(cell_len, words), default=1)

    @cached_property
    def wrapped_width(self) -> int:
        """The smallest width at which the column is still readable."""
        if self.is_numeric:
            return self.unbroken_width
        return max(self.unbroken_width, min(self.natural_width, _MIN_WRAPPED_WIDTH))


@dataclass(frozen=True)
class TableBlock:
    """The lines of some adjacent columns, for all rows."""

    header_lines: list[str]
    body_lines: list[str]
    has_broken_value: bool


def lay_out_table(columns: Sequence[TextColumn], max_width: int) -> list[TableBlock]:
    """Return the blocks of a table, whose lines take at most ``max_width`` terminal cells."""
    natural_widths = [column.natural_width for column in columns]
    if _sum_widths(natural_widths) <= max_width:
        return [_render_block(columns, natural_widths)]
    if len(columns) == 1:
        return [_render_block(columns, [max(max_width, _MIN_BROKEN_WIDTH)])]
    if _sum_widths([column.wrapped_width for column in columns]) <= max_width:
        return [_render_block(columns, _distribute_width(columns, max_width))]
    return _split_into_blocks(columns, max_width)


def _sum_widths(widths: Sequence[int]) -> int:
    """Return the width of a line of columns with these ``widths``."""
    return sum(widths) + len(_COLUMN_SEPARATOR) * (len(widths) - 1)


def _distribute_width(columns: Sequence[TextColumn], max_width: int) -> list[int]:
    """Return each column's ``wrapped_width``, plus a share of what remains of ``max_width``."""
    widths = [column.wrapped_width for column in columns]
    for _ in range(max_width - _sum_widths(widths)):
        wrapped_indices = [index for index, column in enumerate(columns) if widths[index] < column.natural_width]
        narrowest_index = min(wrapped_indices, key=widths.__getitem__)
        widths[narrowest_index] += 1
    return widths


def _split_into_blocks(columns: Sequence[TextColumn], max_width: int) -> list[TableBlock]:
    """Return blocks that each start with the first column if it identifies the rows, and else with the row number."""
    key_column, *value_columns = columns
    row_count = len(key_column.cells)
    is_unique = len(set(key_column.cells)) == row_count
    if not is_unique or key_column.natural_width > max_width * _MAX_KEY_WIDTH_FRACTION:
        row_numbers = [str(number) for number in range(1, row_count + 1)]
        key_column = TextColumn(_ROW_NUMBER_HEADER, row_numbers, is_numeric=True)
        value_columns = list(columns)

    max_value_width = max(max_width - key_column.natural_width - len(_COLUMN_SEPARATOR), _MIN_BROKEN_WIDTH)
    blocks = []
    block_columns = [key_column]
    widths = [key_column.natural_width]
    for column in value_columns:
        width = min(column.natural_width, max_value_width)
        if len(widths) > 1 and _sum_widths([*widths, width]) > max_width:
            blocks.append(_render_block(block_columns, widths))
            block_columns = [key_column]
            widths = [key_column.natural_width]
        block_columns.append(column)
        widths.append(width)
    blocks.append(_render_block(block_columns, widths))
    return blocks


def _render_block(columns: Sequence[TextColumn], widths: Sequence[int]) -> TableBlock:
    """Render ``columns`` side by side, at ``widths``."""
    header_lines = _render_row([column.header for column in columns], columns, widths)
    body_lines = []
    for cells in zip(*[column.cells for column in columns], strict=True):
        body_lines += _render_row(cells, columns, widths)
    has_broken_value = any(
        width < column.natural_width and width < column.unbroken_width
        for column, width in zip(columns, widths, strict=True)
    )
    return TableBlock(header_lines, body_lines, has_broken_value)


def _render_row(cells: Sequence[str], columns: Sequence[TextColumn], widths: Sequence[int]) -> list[str]:
    """Return the lines of one row."""
    wrapped_cells = [_wrap_cell(cell, width) for cell, width in zip(cells, widths, strict=True)]
    lines = []
    for fragments in zip_longest(*wrapped_cells, fillvalue=""):
        aligned_fragments = []
        for fragment, column, width in zip(fragments, columns, widths, strict=True):
            padding = " " * (width - cell_len(fragment))
            aligned_fragments.append(padding + fragment if column.is_numeric else fragment + padding)
        lines.append(_COLUMN_SEPARATOR.join(aligned_fragments))
    return lines


def _wrap_cell(cell: str, width: int) -> list[str]:
    """Return the lines of ``cell``, each of at most ``width`` terminal cells."""
    lines = []
    for line in cell.split("\n"):
        if cell_len(line) <= width:
            lines.append(line)
        else:
            lines += _wrap_words(line, width)
    return lines


def _wrap_words(text: str, width: int) -> list[str]:
    """Wrap one line at its spaces. A word that is wider than ``width`` is broken with ``CONTINUATION_MARK``."""
    lines: list[str] = []
    for word in text.split(" "):
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        elif cell_len(word) <= width:
            lines.append(word)
        else:
            *fragments, last_fragment = chop_cells(word, width - len(CONTINUATION_MARK))
            lines += [fragment + CONTINUATION_MARK for fragment in fragments]
            lines.append(last_fragment)
    return lines
