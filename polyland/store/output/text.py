"""Query results as text that other programs read safely."""

import re

from polyland.store.database import Relation, quote_identifier

NUMERIC_TYPE_IDS = frozenset(
    {
        *("tinyint", "smallint", "integer", "bigint", "hugeint"),
        *("utinyint", "usmallint", "uinteger", "ubigint", "uhugeint"),
        *("float", "double", "decimal", "bignum"),
    }
)
_FORMULA_START_PATTERN = r"^[=+\-@\t\r']"
"""A spreadsheet evaluates text that starts like this. The apostrophe is included so that the escape is reversible."""


def _project_columns(relation: Relation, expressions: list[str], names: list[str]) -> Relation:
    """Return the relation with one SQL expression for each of ``names``."""
    projections = []
    for expression, name in zip(expressions, names, strict=True):
        projections.append(f"{expression} AS {quote_identifier(name)}")
    return relation.project(", ".join(projections))


def _list_column_types(relation: Relation) -> list[tuple[str, str]]:
    """Return each column's positional reference, such as ``#1``, and its type id. Names need not be unique."""
    return [(f"#{position}", column_type.id) for position, column_type in enumerate(relation.types, 1)]


def cast_to_text(relation: Relation) -> Relation:
    """Return the relation with every column as VARCHAR."""
    expressions = [f"{column}::VARCHAR" for column, _ in _list_column_types(relation)]
    return _project_columns(relation, expressions, relation.columns)


def escape_formulas(relation: Relation) -> Relation:
    """Return the relation with an apostrophe before each text or column name that a spreadsheet would evaluate."""
    sql_pattern = _FORMULA_START_PATTERN.replace("'", "''")
    expressions = []
    for column, type_id in _list_column_types(relation):
        if type_id in ("varchar", "enum"):
            expressions.append(f"regexp_replace({column}::VARCHAR, '{sql_pattern}', '''\\0')")
        else:
            expressions.append(column)
    names = [re.sub(_FORMULA_START_PATTERN, r"'\g<0>", name) for name in relation.columns]
    return _project_columns(relation, expressions, names)


def convert_to_json(relation: Relation) -> Relation:
    """Return a relation with one JSON object per row. A value that JSON has no number for, such as inf, is a string."""
    expressions = []
    for column, type_id in _list_column_types(relation):
        if type_id == "bignum":
            expressions.append(f"{column}::VARCHAR")
        elif type_id in ("float", "double"):
            expressions.append(f"if(isfinite({column}), to_json({column}), to_json({column}::VARCHAR))")
        else:
            expressions.append(column)
    json_compatible = _project_columns(relation, expressions, relation.columns)
    return json_compatible.project("to_json(struct_pack(*COLUMNS(*)))::VARCHAR")
