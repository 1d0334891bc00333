"""Tables in a terminal that is too narrow for them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from polyland.cli.table_layout import TextColumn, lay_out_table

NUMBERS = ["0.3333333333333333", "-1.2345678901234567e-100"]


def list_lines(blocks):
    return [line for block in blocks for line in block.header_lines + block.body_lines]


def create_wide_table(names):
    metric_columns = [TextColumn(f"metric_{index}", NUMBERS, is_numeric=True) for index in range(20)]
    return [TextColumn("landscape", names, is_numeric=False), *metric_columns]


def test_table_that_fits_is_one_aligned_block():
    columns = [TextColumn("name", ["a", "語語語"], is_numeric=False), TextColumn("n", ["1", "200"], is_numeric=True)]
    assert list_lines(lay_out_table(columns, 80)) == ["name      n", "a         1", "語語語  200"]


def test_text_wraps_at_spaces_before_table_is_split():
    note = "one two three four five six seven eight nine ten"
    columns = [TextColumn("value", [NUMBERS[0]], is_numeric=True), TextColumn("note", [note], is_numeric=False)]
    (block,) = lay_out_table(columns, 45)
    assert [line.split() for line in block.body_lines] == [
        [NUMBERS[0], "one", "two", "three", "four", "five"],
        ["six", "seven", "eight", "nine", "ten"],
    ]


@pytest.mark.parametrize(("names", "expected_keys"), [(["a", "b"], ["a", "b"]), (["a", "a"], ["1", "2"])])
def test_each_block_starts_with_a_unique_key(names, expected_keys):
    blocks = lay_out_table(create_wide_table(names), 80)
    assert len(blocks) > 1
    assert [[line.split()[0] for line in block.body_lines] for block in blocks] == [expected_keys] * len(blocks)


def test_wide_table_keeps_every_number_whole():
    words = " ".join(list_lines(lay_out_table(create_wide_table(["a", "b"]), 80))).split()
    assert [words.count(number) for number in NUMBERS] == [20, 20]


def test_number_wider_than_terminal_is_broken_with_a_mark():
    (block,) = lay_out_table([TextColumn("size", ["1234567890123"], is_numeric=False)], 6)
    assert block.body_lines == ["12345\\", "67890\\", "123   "]
    assert block.has_broken_value


@given(st.lists(st.lists(st.text("xy語 \n", max_size=50), min_size=3, max_size=3), min_size=1), st.integers(10, 80))
def test_layout_fits_width_and_loses_no_character(column_texts, max_width):
    columns = [TextColumn("id", ["1", "2"], is_numeric=True)]
    columns += [TextColumn(header, cells, is_numeric=False) for header, *cells in column_texts]
    lines = list_lines(lay_out_table(columns, max_width))
    input_text = "".join(text for texts in column_texts for text in texts)
    assert max(map(cell_len, lines)) <= max_width
    assert ["".join(lines).count(letter) for letter in "xy語"] == [input_text.count(letter) for letter in "xy語"]
