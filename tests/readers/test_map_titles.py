"""A line above a map, which can be a title or a mistyped setting."""

import pytest

from polyland import SourceError
from tests.readers.tables.helpers import load_problem

MAP_TEXT = "S..\n..G\n"


@pytest.mark.parametrize(
    "line", ["horizn 5", "Slipp 0.2", "max horizon 5", "gamma 0.9", "neighborhod turn", "horizon5"]
)
def test_read_rejects_mistyped_setting(line):
    with pytest.raises(SourceError, match="can be a title or a mistyped setting"):
        load_problem(f"{line}\n{MAP_TEXT}")


@pytest.mark.parametrize("title", ["Maze 5", "Garden, week 12", "A view of the yard"])
def test_read_ignores_title(title):
    assert load_problem(f"{title}\n{MAP_TEXT}").digest == load_problem(MAP_TEXT).digest
