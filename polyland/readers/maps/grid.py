"""Parses the text of a map: optional titles and ``key: value`` settings, then rows of letters."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from statistics import mode
from typing import NamedTuple

from polyland.errors import SourceError
from polyland.validation import validate_choice

type Cell = tuple[int, int]
"""(row, column), from 0."""

WALL = "#"
EMPTY = "."
START = "S"
GOAL = "G"
FRUIT = "o"
DIRECTION_OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""The (row, column) offset of a step to the north, east, south and west. A direction is an index into it."""
DIRECTION_NAMES = ("north", "east", "south", "west")
DIRECTION_COUNT = len(DIRECTION_OFFSETS)

_FREE_LETTERS = EMPTY + START + GOAL + FRUIT
_LETTER_ALIASES = str.maketrans({"s": START, "g": GOAL, "O": FRUIT, "E": GOAL, "e": GOAL})
_LEGEND = "# wall, . free, S start, and G goal or o fruit"
_NO_BREAK_SPACE = "\xa0"
_SEPARATORS = " \t,;"
_PADDING = _SEPARATORS + _NO_BREAK_SPACE

_SETTING_NAMES = ("horizon", "neighbourhood", "heading", "distance", "discount", "slip", "start", "view")
_SETTING_BY_SYNONYM = {
    "gamma": "discount",
    "steps": "horizon",
    "timeout": "horizon",
    "noise": "slip",
    "slippery": "slip",
}
_SETTING_PATTERN = re.compile(r"\s*(?P<name>[A-Za-z_ -]+?)\s*[:=]\s*(?P<value>.*?)[\s,;]*")
_BARE_SETTING_PATTERN = re.compile(
    rf"\s*(?P<name>{'|'.join(_SETTING_NAMES)}|neighborhood)[\s,;]+(?P<value>.*?)[\s,;]*", re.IGNORECASE
)
"""A known setting without a colon, such as "Horizon 40"."""
_VALUE_WORDS = "any|turn|step|north|east|south|west|manhattan|path|cell|inf"
_MISTYPED_SETTING_PATTERN = re.compile(
    rf"(?P<name>[a-z\s,;_-]{{1,40}}?)(?P<value>\d[\d.,e-]*|\.\d+|\b(?:{_VALUE_WORDS}))"
)
_MIN_NAME_SIMILARITY = 0.7
_MIN_TITLE_LETTERS = 3
"""A title has at least this many distinct letters that are not map letters."""


@dataclass(frozen=True)
class Grid:
    """A valid map without its outer wall. Every cell outside the rows is a wall."""

    rows: list[str]
    settings: dict[str, str]

    @property
    def free_cells(self) -> list[Cell]:
        """The cells that are not walls, in row-major order."""
        return self.find_cells(_FREE_LETTERS)

    def find_cells(self, letters: str) -> list[Cell]:
        """Return the cells that hold one of ``letters``, in row-major order."""
        cells = []
        for row_index, row in enumerate(self.rows):
            for column_index, letter in enumerate(row):
                if letter in letters:
                    cells.append((row_index, column_index))
        return cells

    def get_next_cell(self, cell: Cell, direction: int) -> Cell:
        """Return the adjacent cell in ``direction``, or ``cell`` itself if the adjacent one is a wall."""
        row, column = cell
        row_offset, column_offset = DIRECTION_OFFSETS[direction]
        next_row = row + row_offset
        next_column = column + column_offset
        is_inside = 0 <= next_row < len(self.rows) and 0 <= next_column < len(self.rows[0])
        if is_inside and self.rows[next_row][next_column] != WALL:
            return next_row, next_column
        return cell


class _Line(NamedTuple):
    """A non-empty line of the file."""

    number: int
    """From 1."""
    text: str


@dataclass(frozen=True)
class _Row:
    """A row of the map, with its position in the file for messages."""

    letters: str
    line_number: int
    indent: int
    stride: int
    """The number of characters per cell: 2 if the cells have separators, otherwise 1."""

    def format_position(self, cell_index: int) -> str:
        """Return the line and the column, from 1, of a cell of this row."""
        column_number = self.indent + self.stride * cell_index + 1
        return f"line {self.line_number}, column {column_number}"


def parse_map(text: str) -> Grid:
    """Parse and validate a map.

    Raises:
        SettingError: If a setting's name is unknown.
        SourceError: If the map is malformed. The message gives the line and the column.
    """
    lines = [_Line(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(_PADDING)]
    settings, row_lines = _parse_header(lines)
    if not row_lines:
        raise SourceError(f"The map has no rows. Draw it with {_LEGEND}.")
    rows = _parse_rows(row_lines)
    _validate_letters(rows)
    _validate_row_lengths(rows)
    _validate_special_cells(rows)
    return Grid(_strip_outer_wall([row.letters for row in rows]), settings)


def _parse_header(lines: list[_Line]) -> tuple[dict[str, str], list[_Line]]:
    """Return the leading settings, and the lines that follow all settings and titles."""
    settings: dict[str, str] = {}
    for index, line in enumerate(lines):
        match = _SETTING_PATTERN.fullmatch(line.text) or _BARE_SETTING_PATTERN.fullmatch(line.text)
        if match:
            british_name = match["name"].lower().replace("borhood", "bourhood")
            name = validate_choice(f"setting at line {line.number}:", british_name, _SETTING_NAMES)
            first_value = settings.setdefault(name, match["value"])
            if first_value != match["value"]:
                raise SourceError(f"Line {line.number} sets {name} for the second time.")
            continue
        _reject_mistyped_setting(line)
        is_last_line = index == len(lines) - 1
        if is_last_line or not _is_title(line, lines[index + 1]):
            return settings, lines[index:]
    return settings, []


def _is_title(line: _Line, next_line: _Line) -> bool:
    """Return whether ``line`` is text, and cannot be a row of the map that has a typing error."""
    foreign_letters = {letter for letter in line.text if letter.isalpha()} - set("SsGgOo")
    is_followed_by_empty_line = next_line.number > line.number + 1
    has_different_length = len(next_line.text.strip()) != len(line.text.strip())
    return len(foreign_letters) >= _MIN_TITLE_LETTERS and (is_followed_by_empty_line or has_different_length)


def _reject_mistyped_setting(line: _Line) -> None:
    """Raise ``SourceError`` if ``line`` has a word that resembles a setting's name, and then a setting's value."""
    match = _MISTYPED_SETTING_PATTERN.fullmatch(line.text.lower().strip(_PADDING))
    if not match:
        return
    known_names = [*_SETTING_NAMES, *_SETTING_BY_SYNONYM]
    for word in re.findall("[a-z]+", match["name"]):
        similar_names = get_close_matches(word, known_names, n=1, cutoff=_MIN_NAME_SIMILARITY)
        if similar_names:
            name = _SETTING_BY_SYNONYM.get(similar_names[0], similar_names[0])
            raise SourceError(
                f"Line {line.number}, '{line.text.strip()}', can be a title or a mistyped setting. "
                f"For the setting, write '{name}: {match['value']}'. Otherwise reword or remove the title."
            )


def _parse_rows(lines: list[_Line]) -> list[_Row]:
    """Remove the common indent and any separators, and replace each alias by its canonical letter."""
    texts = [line.text.replace(_NO_BREAK_SPACE, " ").rstrip(_SEPARATORS) for line in lines]
    indent = min(len(text) - len(text.lstrip(_SEPARATORS)) for text in texts)
    texts = [text[indent:].translate(_LETTER_ALIASES) for text in texts]
    stride = 2 if _has_cell_separators(texts) else 1
    texts = [text[::stride] for text in texts]
    if _has_outer_wall(texts):
        texts = [text.replace(" ", EMPTY) for text in texts]
    return [
        _Row(letters=text, line_number=line.number, indent=indent, stride=stride)
        for line, text in zip(lines, texts, strict=True)
    ]


def _has_cell_separators(texts: list[str]) -> bool:
    """Return whether every second character is one and the same separator, as in a spreadsheet's export."""
    odd_characters = set("".join(text[1::2] for text in texts))
    return len(odd_characters) == 1 and odd_characters.issubset(_SEPARATORS)


def _has_outer_wall(texts: list[str]) -> bool:
    """Return whether the border consists of walls, except for a start or a goal."""
    border_letters = set(texts[0]) | set(texts[-1])
    for text in texts:
        border_letters.update((text[0], text[-1]))
    return WALL in border_letters and border_letters <= {WALL, START, GOAL}


def _validate_letters(rows: list[_Row]) -> None:
    """Raise ``SourceError`` at the first character that is not a map letter."""
    known_letters = WALL + _FREE_LETTERS
    for row in rows:
        for cell_index, letter in enumerate(row.letters):
            if letter in known_letters:
                continue
            message = f"Unknown letter {letter!r} at {row.format_position(cell_index)}. Use {_LEGEND}."
            if letter == " ":
                message += " A space is a free cell only inside a complete outer wall."
            raise SourceError(message)


def _validate_row_lengths(rows: list[_Row]) -> None:
    """Raise ``SourceError`` at the first row whose length is not the commonest one."""
    expected_length = mode(len(row.letters) for row in rows)
    for row in rows:
        length = len(row.letters)
        if length != expected_length:
            position = row.format_position(min(length, expected_length))
            raise SourceError(
                f"Ragged rows: at {position}, the row has {length} cells where others have {expected_length}."
            )


def _validate_special_cells(rows: list[_Row]) -> None:
    """Require at most one start, and either one goal or some fruit."""
    start_positions = _list_positions(rows, START)
    goal_positions = _list_positions(rows, GOAL)
    fruit_positions = _list_positions(rows, FRUIT)
    for description, positions in (("starts (S)", start_positions), ("goals (G)", goal_positions)):
        if len(positions) > 1:
            raise SourceError(f"The map has several {description}: at {positions[0]} and at {positions[1]}. Keep one.")
    if not goal_positions and not fruit_positions:
        raise SourceError("The map has no goal or fruit. Mark one cell G for a maze, or cells o for a gridworld.")
    if goal_positions and fruit_positions:
        raise SourceError(
            f"The map has both a goal (G at {goal_positions[0]}) and fruit (o at {fruit_positions[0]}). Keep one kind."
        )


def _list_positions(rows: list[_Row], letter: str) -> list[str]:
    """Return the formatted position of each occurrence of ``letter``."""
    positions = []
    for row in rows:
        for cell_index, cell_letter in enumerate(row.letters):
            if cell_letter == letter:
                positions.append(row.format_position(cell_index))
    return positions


def _strip_outer_wall(rows: list[str]) -> list[str]:
    """Crop ``rows`` to the bounding box of the free cells."""
    free_row_indices = [index for index, row in enumerate(rows) if row.strip(WALL)]
    first_column = min(len(row) - len(row.lstrip(WALL)) for row in rows)
    end_column = max(len(row.rstrip(WALL)) for row in rows)
    kept_rows = rows[free_row_indices[0] : free_row_indices[-1] + 1]
    return [row[first_column:end_column] for row in kept_rows]
