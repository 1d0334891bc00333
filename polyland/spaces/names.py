"""The names of states, observations, actions and columns, and the regular expressions for policy text."""

import re

INDEX_COLUMN_NAME = "policy_index"

OWN_COLUMN_NAMES = ("policy", "policies")
SEQUENCE_COLUMN_NAMES = ("sequence", "seq", "genotype", "variant", "solution")
MUTANT_COLUMN_NAMES = ("mutant", "mutation")
POLICY_COLUMN_NAMES = (
    OWN_COLUMN_NAMES,
    SEQUENCE_COLUMN_NAMES,
    (INDEX_COLUMN_NAME,),
    MUTANT_COLUMN_NAMES,
    ("mutated_sequence",),
)
"""The names of a table's policy column, in groups of descending priority. Two names of one group are ambiguous."""

WILD_TYPE_KEY = "wild type"
"""The key in a problem's ``parameters`` of the letters that mutant labels start from."""

WILD_TYPE_PATTERN = r"WT|WILD.?TYPE"
MUTATION_PATTERN = r"[A-Z*]\d{1,9}[A-Z*_]"
"""The wild-type letter, the position and the new letter. A stop codon is ``*`` or, after the position, ``_``."""
MUTATION_SEPARATOR_PATTERN = r"[:;,/+_ -]"
MUTANT_LABEL_PATTERN = rf"^({WILD_TYPE_PATTERN}|{MUTATION_PATTERN}({MUTATION_SEPARATOR_PATTERN}+{MUTATION_PATTERN})*)$"
"""The label of the wild type or of a mutant, such as ``A10C:D15E``."""

DECIMAL_NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE](\+?0*\d{1,2}|-0*([12]?\d{1,2}|3[01]\d)))?$"
"""The exponent is from -319 to 99, so that no value underflows to zero or overflows."""

_MEMORY_ADDRESS_PATTERN = r" at 0x[0-9a-f]+"
_MAX_COLUMN_NAME_LENGTH = 100
_HEADER_PADDING = " \t\xa0\"'#"


def format_name(value: object) -> str:
    """Return the name of a state, an observation or an action.

    Names are part of the digest, so they must be equal in every process: sets are sorted, and memory addresses are
    removed.
    """
    if isinstance(value, frozenset):
        element_names = sorted(format_name(element) for element in value)
        return "{" + ", ".join(element_names) + "}"
    if type(value) is tuple:  # A named tuple keeps its own text form.
        element_names = [format_name(element) for element in value]
        return "(" + ", ".join(element_names) + ")"
    return re.sub(_MEMORY_ADDRESS_PATTERN, "", str(value))


def format_position_name(position: int) -> str:
    """Return the stored name of the entry at ``position`` of the wild type, in a table of mutants."""
    return f"position {position}"


def sanitise_column_name(name: str) -> str:
    """Return ``name`` as the name of an exported column: short, printable, and with no special meaning to a reader."""
    printable_name = "".join(character if character.isprintable() else " " for character in name)
    # polars reads "*" and "^...$" as patterns. pyarrow and pandas reserve names such as "__filename".
    plain_name = re.sub(r"^(\s|\^|_(?=_)|\*$)+", "", printable_name)
    return plain_name[:_MAX_COLUMN_NAME_LENGTH].strip() or "unnamed"


def format_entry_column_name(name: str, entry: int) -> str:
    """Return the name of an entry's column in an export, where its own ``name`` is unsuitable or is taken."""
    return f"{sanitise_column_name(name)}_entry_{entry}"


def normalise_column_name(name: str) -> str:
    """Return ``name`` in lower case, without padding or quotes, and with ``_`` as its word separator."""
    stripped_name = name.strip(_HEADER_PADDING)
    return re.sub(r"[\s_-]+", "_", stripped_name.lower())
