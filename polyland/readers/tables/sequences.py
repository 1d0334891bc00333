"""Reads policies that are written as sequences, with one letter for each entry."""

import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyland.array_types import IntegerArray, UInt8Array
from polyland.errors import format_option
from polyland.options import ProblemOptions, build_declared_space, build_inferred_space
from polyland.readers.tables.context import TableContext
from polyland.spaces.space import Space, find_digit

_ASCII_LETTER_ORDER = string.digits + string.ascii_lowercase + string.ascii_uppercase
"""The start of the default alphabet. In an inferred alphabet, other letters follow these, by code point."""
_MIXED_CASE_LETTERS = frozenset(string.digits + string.ascii_lowercase + "A")
"""The shortest prefix of the default alphabet that has both cases of a letter."""


def convert_to_code_points(context: TableContext, text: pa.Array) -> IntegerArray:
    """Split sequences of equal length into letters.

    Args:
        context: The table's options and row numbers. ``length`` restores the leading zeros of numeric sequences.
        text: The result of ``convert_to_text``: an unsliced ``large_string`` array with no NULL.

    Returns:
        (entry_count, row_count) code points: uint8 if the text is ASCII, and otherwise uint32.

    Raises:
        SourceError: A sequence has another length than ``length`` or than most others, or contains a space or comma.
    """
    options = context.options
    if options.length and pc.all(pc.ascii_is_decimal(text)).as_py():
        text = pc.ascii_lpad(text, options.length, "0")
    lengths = pc.utf8_length(text).to_numpy()
    expected_length = options.length or int(np.bincount(lengths).argmax())
    context.reject_rows(
        lengths != expected_length, lambda row: _describe_wrong_length(text[row].as_py(), expected_length, options)
    )
    context.reject_rows(
        pc.match_substring_regex(text, r"[\s,]"),
        lambda row: f"the policy '{text[row]}' has a space or comma. Write one letter per entry, with nothing between",
    )

    _validity_buffer, _offset_buffer, data_buffer = text.buffers()
    byte_count = pc.sum(pc.binary_length(text)).as_py()
    utf8_bytes = data_buffer.to_pybytes()[:byte_count]
    code_points: IntegerArray
    if utf8_bytes.isascii():
        code_points = np.frombuffer(utf8_bytes, np.uint8)
    else:
        code_points = np.frombuffer(utf8_bytes.decode().encode("utf-32-le"), "<u4")
    code_points_by_row = code_points.reshape(-1, expected_length)
    return np.ascontiguousarray(code_points_by_row.T)


def encode_sequences(context: TableContext, code_points: IntegerArray) -> tuple[Space, UInt8Array]:
    """Convert letters to digits, in the declared alphabet or else in the alphabets of the letters that occur.

    Args:
        context: The table's options and row numbers.
        code_points: (entry_count, row_count) the letters.

    Returns:
        The space, and digits of shape (entry_count, row_count).

    Raises:
        SourceError: A letter is not in the declared alphabet, or occurs in both cases with no alphabet declared.
    """
    letters_by_entry = [_list_distinct_letters(entry_code_points) for entry_code_points in code_points]
    if context.options.alphabet is None:
        _check_letter_case(context, code_points, letters_by_entry)
        alphabets = ["".join(sorted(letters, key=_get_letter_rank)) for letters in letters_by_entry]
        space = build_inferred_space(alphabets, context.options)
    else:
        space = build_declared_space(context.options, "A table", len(code_points))

    digits = np.empty(code_points.shape, np.uint8)
    for entry, alphabet in enumerate(space.alphabets):
        letters = letters_by_entry[entry]
        max_code_point = ord(letters[-1])
        digit_by_code_point = np.zeros(max_code_point + 1, np.uint8)
        for letter in letters:
            digit = find_digit(alphabet, letter)
            if digit < 0:
                reason = f"letter {entry + 1} is '{letter}', which is not in the alphabet {alphabet}"
                context.reject_rows(code_points[entry] == ord(letter), reason)
            digit_by_code_point[ord(letter)] = digit
        digits[entry] = digit_by_code_point[code_points[entry]]
    return space, digits


def _describe_wrong_length(policy: str, expected_length: int, options: ProblemOptions) -> str:
    """Return the reason for rejecting a sequence of the wrong length, with the option that may apply."""
    reason = f"the policy '{policy}' has {len(policy)} letters, not {expected_length}"
    if options.length:
        return reason
    if policy.isdigit():
        return f"{reason}. If leading zeros were lost, give {format_option('length')}"
    if options.policy_column:
        setting = format_option("set", {"factors": "text"})
        return f"{reason}. If the column holds the values of one factor, give {setting}"
    return reason


def _list_distinct_letters(code_points: IntegerArray) -> str:
    """Return the letters that occur in ``code_points``, sorted by code point."""
    distinct_code_points = np.flatnonzero(np.bincount(code_points))
    return "".join(chr(code_point) for code_point in distinct_code_points)


def _get_letter_rank(letter: str) -> int:
    """Return the sort key of a letter in an inferred alphabet."""
    rank = _ASCII_LETTER_ORDER.find(letter)
    return len(_ASCII_LETTER_ORDER) if rank < 0 else rank


def _check_letter_case(context: TableContext, code_points: IntegerArray, letters_by_entry: list[str]) -> None:
    """Reject an entry that has both cases of a letter, which is more probably a typing error than two actions.

    The exception is a table in the default alphabet, which has all of 0-9 and a-z before A.
    """
    all_letters = set("".join(letters_by_entry))
    if all_letters >= _MIXED_CASE_LETTERS:
        return
    for entry, letters in enumerate(letters_by_entry):
        mixed_case_letters = [letter for letter in letters if letter.isupper() and letter.lower() in letters]
        if not mixed_case_letters:
            continue
        upper_letter = mixed_case_letters[0]
        lower_letter = upper_letter.lower()
        has_upper = code_points[entry] == ord(upper_letter)
        has_lower = code_points[entry] == ord(lower_letter)
        has_rarer_case = min(has_upper, has_lower, key=np.count_nonzero)
        first_row = has_rarer_case.argmax()
        policy = "".join(chr(code_point) for code_point in code_points[:, first_row])
        context.reject_rows(
            has_rarer_case,
            f"with the policy '{policy}', the table has both '{upper_letter}' and '{lower_letter}' as letter "
            f"{entry + 1}. If that is meant, give {format_option('alphabet')}",
        )
