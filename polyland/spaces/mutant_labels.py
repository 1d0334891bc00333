"""Expands mutant labels, such as ``A10C:D15E`` or ``WT``, to one letter per entry."""

import re

from polyland.errors import SettingError
from polyland.spaces.names import MUTANT_LABEL_PATTERN, MUTATION_PATTERN, WILD_TYPE_KEY, format_position_name
from polyland.spaces.protocols import CodecProblem
from polyland.spaces.space import Space


def expand_mutant_label(problem: CodecProblem, text: str, reading: str | None) -> str:
    """Return the letters that the label ``text`` denotes. Text that is not a label is returned unchanged.

    Args:
        problem: A table of mutants. Its entries are the positions that some row mutates.
        text: A label or a policy.
        reading: ``letters`` disables labels. Any other reading resolves an ambiguous ``text`` as a label.

    Raises:
        SettingError: The label does not match the wild type, or ``text`` is also valid as another policy's letters.
    """
    if reading == "letters" or not re.fullmatch(MUTANT_LABEL_PATTERN, text.upper()):
        return text
    letters = _apply_mutations(problem, re.findall(MUTATION_PATTERN, text.upper()))
    if reading is None and text != letters and _is_policy_in_space(text, problem.space):
        raise SettingError(
            f"'{text}' can be the letters {text}, or a label for {letters}. Give the reading 'letters' or 'values'."
        )
    return letters


def _apply_mutations(problem: CodecProblem, mutations: list[str]) -> str:
    """Return the letters of the wild type after ``mutations``, each of the form ``A10C``."""
    position_names = [name for name, *_ in problem.labels]
    letter_by_position = dict(zip(position_names, problem.parameters[WILD_TYPE_KEY], strict=True))
    for mutation in mutations:
        old_letter = mutation[0]
        position = format_position_name(int(mutation[1:-1]))
        new_letter = mutation[-1].replace("_", "*")
        if position not in letter_by_position:
            raise SettingError(f"no row of the table changes {position}.")
        if old_letter != letter_by_position[position]:
            raise SettingError(
                f"{mutation} does not match the wild type: the letter at {position} is {letter_by_position[position]}."
            )
        letter_by_position[position] = new_letter
    return "".join(letter_by_position.values())


def _is_policy_in_space(text: str, space: Space) -> bool:
    """Return whether ``text`` has one letter of each entry's alphabet, in the exact case."""
    if len(text) != space.length:
        return False
    return all(letter in alphabet for letter, alphabet in zip(text, space.alphabets, strict=True))
