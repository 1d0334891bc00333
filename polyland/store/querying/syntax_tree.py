"""Reads DuckDB's syntax tree of a query: which views each SELECT reads, and what its conditions say about them.

It recognises only the forms that it can prove to restrict a view. Whatever else a query holds restricts nothing.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

from polyland.store.database import Connection
from polyland.store.querying.statements import Parameters, index_parameters
from polyland.store.schema import MACROS, VIEWS

type Node = dict[str, Any]
type ColumnKey = tuple[str, str]
"""The alias of a view and the name of its column, both in lower case."""

_JOINED_COLUMNS = ("landscape", "policy_index")
_ORDINARY_JOINS = ("REGULAR", "CROSS", "NATURAL")
_JOINS_THAT_KEEP_LEFT_ROWS = ("LEFT", "SEMI", "ANTI")
_PLAIN_TABLE_KEYS = {"type", "alias", "query_location", "query_location_length", "table_name", "qualified_name"}
_OPERATOR_BY_TYPE = {
    "COMPARE_EQUAL": "=",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_MIRRORED_OPERATORS = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_PREFIX_FUNCTIONS = ("starts_with", "prefix", "^@")
_LIKE_FUNCTION = "~~"
_LIST_FUNCTIONS = ("contains", "list_contains")


class ViewReference(NamedTuple):
    """A built-in view in a FROM clause, whose rows must pass the conditions of that SELECT to affect its result."""

    view_name: str
    alias: str
    """As it is written, or else the view's name."""
    location: range
    """Its bytes in the query, with the alias."""


class Comparison(NamedTuple):
    """Holds if the column compares with at least one of the constants."""

    column: ColumnKey
    operator: str
    """``=``, ``<``, ``<=``, ``>``, ``>=`` or ``prefix``."""
    constants: list[str] | list[int]


class Conjunction(NamedTuple):
    """Holds if all of its conditions do. With none, it always holds."""

    conditions: list[Condition]


class Disjunction(NamedTuple):
    """Holds if one of its conditions does."""

    conditions: list[Condition]


type Condition = Comparison | Conjunction | Disjunction


@dataclass
class SelectScope:
    """The views of one SELECT, and a condition that every row of its result satisfies."""

    references: list[ViewReference] = field(default_factory=list)
    condition: Conjunction = field(default_factory=lambda: Conjunction([]))
    _equal_columns: dict[ColumnKey, set[ColumnKey]] = field(default_factory=dict)

    def get_equal_columns(self, column: ColumnKey) -> set[ColumnKey]:
        """Return the columns that the joins make equal to ``column``, itself included."""
        return self._equal_columns.get(column, {column})

    def equate_columns(self, columns: Collection[ColumnKey]) -> None:
        """Record that ``columns`` are equal in every row."""
        merged_columns: set[ColumnKey] = set()
        for column in columns:
            merged_columns |= self.get_equal_columns(column)
        self._equal_columns |= dict.fromkeys(merged_columns, merged_columns)


def parse_select(connection: Connection, query: str) -> Node | None:
    """Return the syntax tree of ``query``, or None unless it is exactly one SELECT. Nothing is bound or run."""
    serialisation = "SELECT json_serialize_sql(?::VARCHAR, skip_null := true, skip_empty := true)"
    ((tree_json,),) = connection.execute(serialisation, [query]).fetchall()
    statements = json.loads(tree_json).get("statements", [])
    return statements[0] if len(statements) == 1 else None


def list_input_names(tree: Node, excluded_offsets: Collection[int] = ()) -> set[str]:
    """Return the names, in lower case, of the tables, views and polyland macros that ``tree`` refers to.

    A table whose reference starts at one of the byte offsets ``excluded_offsets`` is not counted. Neither is a CTE.
    """
    names = set()
    pending_values: list[tuple[Any, frozenset[str]]] = [(tree, frozenset())]
    while pending_values:
        value, cte_names = pending_values.pop()
        if isinstance(value, list):
            pending_values += [(item, cte_names) for item in value]
        if not isinstance(value, dict):
            continue
        for cte in value.get("cte_map", {}).get("map", ()):
            pending_values.append((cte["value"], cte_names))
            cte_names |= {cte["key"].lower()}
        pending_values += [(child, cte_names) for key, child in value.items() if key != "cte_map"]
        if value.get("function_name", "").lower() in MACROS:
            names.add(value["function_name"].lower())
        table_name = value.get("table_name", "").lower()
        is_cte = table_name in cte_names and "schema_name" not in value
        if table_name and not is_cte and value.get("query_location") not in excluded_offsets:
            names.add(table_name)
    return names


def read_select_scopes(tree: Node, parameters: Parameters, view_names: Collection[str]) -> list[SelectScope]:
    """Return the scope of each SELECT in ``tree``. Only ``view_names`` are views, unless a CTE has that name."""
    visible_names = set(view_names)
    naming_nodes: set[int] = set()
    for node in _iterate_nodes(tree):
        for item in node.get("select_list", ()):
            if "alias" not in item:
                # Its text becomes the name of its column, so it must stay as it is.
                naming_nodes.update(map(id, _iterate_nodes(item)))
        for cte in node.get("cte_map", {}).get("map", ()):
            visible_names.discard(cte["key"].lower())
    scopes = []
    for node in _iterate_nodes(tree):
        # USING SAMPLE draws its rows before WHERE filters them.
        if node.get("type") == "SELECT_NODE" and "sample" not in node and id(node) not in naming_nodes:
            scopes.append(_ScopeReader(visible_names, index_parameters(parameters)).read_select(node))
    return scopes


def _iterate_nodes(tree: Node) -> Iterator[Node]:
    """Yield every object of the tree."""
    pending_values: list[Any] = [tree]
    while pending_values:
        value = pending_values.pop()
        if isinstance(value, dict):
            yield value
            pending_values.extend(value.values())
        elif isinstance(value, list):
            pending_values.extend(value)


def _get_column(reference: ViewReference, column_name: str) -> ColumnKey | None:
    """Return the column ``column_name`` of a view, or None if it has none."""
    if column_name not in VIEWS[reference.view_name].column_comments:
        return None
    return reference.alias.lower(), column_name


def _merges_column(join: Node, column_name: str) -> bool:
    """Return whether a join may merge the columns of this name on its two sides."""
    return join["ref_type"] == "NATURAL" or column_name in map(str.lower, join.get("using_columns", ()))


def _has_merged_column(table: Node, column_name: str) -> bool:
    """Return whether any join in a FROM clause may merge the columns of this name."""
    if table["type"] != "JOIN":
        return False
    is_merged_below = _has_merged_column(table["left"], column_name) or _has_merged_column(table["right"], column_name)
    return is_merged_below or _merges_column(table, column_name)


class _ScopeReader:
    """Builds the scope of one SELECT."""

    def __init__(self, view_names: Collection[str], parameter_by_name: Mapping[str, Any]) -> None:
        self._view_names = view_names
        self._parameter_by_name = parameter_by_name
        self._scope = SelectScope()
        self._reference_by_node: dict[int, ViewReference] = {}
        """By the ``id`` of its node."""
        self._visible_tables: Node = {}
        """The part of the FROM clause to which the column names of the current predicate refer."""

    def read_select(self, select: Node) -> SelectScope:
        """Return the scope of a SELECT node."""
        self._read_from(select["from_table"])
        if "where_clause" in select:
            self._add_predicate(select["where_clause"], select["from_table"])
        self._scope.references = list(self._reference_by_node.values())
        aliases = {reference.alias.lower() for reference in self._scope.references}
        return self._scope if len(aliases) == len(self._scope.references) else SelectScope()

    def _read_from(self, table: Node) -> None:
        """Record the views of a FROM clause in which dropping a row drops only the result rows that it is part of."""
        if table["type"] == "BASE_TABLE":
            view_name = table["table_name"].lower()
            if view_name in self._view_names and table.keys() <= _PLAIN_TABLE_KEYS:
                location = range(table["query_location"], table["query_location"] + table["query_location_length"])
                self._reference_by_node[id(table)] = ViewReference(view_name, table.get("alias", view_name), location)
            return
        if table["type"] != "JOIN" or table["ref_type"] not in _ORDINARY_JOINS or table.keys() & {"sample", "alias"}:
            return
        if table["join_type"] in _JOINS_THAT_KEEP_LEFT_ROWS:
            self._read_from(table["left"])
        if table["join_type"] != "INNER":
            return

        self._read_from(table["left"])
        self._read_from(table["right"])
        for column_name in map(str.lower, table.get("using_columns", ())):
            left = self._resolve_unqualified(table["left"], column_name)
            right = self._resolve_unqualified(table["right"], column_name)
            if left and right:
                self._scope.equate_columns([left, right])
        if "condition" in table:
            self._add_predicate(table["condition"], table)

    def _add_predicate(self, predicate: Node, visible_tables: Node) -> None:
        """Record a predicate that every row satisfies, and whose column names refer to ``visible_tables``."""
        self._visible_tables = visible_tables
        if predicate["type"] == "CONJUNCTION_AND":
            for child in predicate["children"]:
                self._add_predicate(child, visible_tables)
            return
        if predicate["type"] == "COMPARE_EQUAL":
            left = self._resolve_column(predicate["left"])
            right = self._resolve_column(predicate["right"])
            if left and right and left[1] == right[1] and left[1] in _JOINED_COLUMNS:
                self._scope.equate_columns([left, right])
        self._scope.condition.conditions.append(self._read_condition(predicate))

    def _read_condition(self, predicate: Node) -> Condition:
        """Return a condition that holds wherever ``predicate`` is true."""
        predicate_type = predicate["type"]
        if predicate_type == "CONJUNCTION_AND":
            return Conjunction([self._read_condition(child) for child in predicate["children"]])
        if predicate_type == "CONJUNCTION_OR":
            return Disjunction([self._read_condition(child) for child in predicate["children"]])
        if predicate_type == "COMPARE_IN":
            column, *items = predicate["children"]
            return self._compare(column, "=", [self._read_constant(item) for item in items])
        if predicate_type == "COMPARE_BETWEEN":
            lower_bound = self._compare(predicate["input"], ">=", [self._read_constant(predicate["lower"])])
            upper_bound = self._compare(predicate["input"], "<=", [self._read_constant(predicate["upper"])])
            return Conjunction([lower_bound, upper_bound])
        if predicate["class"] == "COMPARISON" and predicate_type in _OPERATOR_BY_TYPE:
            return self._read_comparison(predicate["left"], _OPERATOR_BY_TYPE[predicate_type], predicate["right"])
        if predicate_type == "FUNCTION" and len(predicate.get("arguments", ())) == 2:
            first, second = predicate["arguments"]
            if "name" not in first and "name" not in second:
                return self._read_function(predicate["function_name"], first["expression"], second["expression"])
        return Conjunction([])

    def _read_comparison(self, left: Node, operator: str, right: Node) -> Condition:
        """Return the condition of a column and a constant, in either order."""
        if left["type"] == "COLUMN_REF":
            return self._compare(left, operator, [self._read_constant(right)])
        return self._compare(right, _MIRRORED_OPERATORS[operator], [self._read_constant(left)])

    def _read_function(self, function_name: str, first: Node, second: Node) -> Condition:
        """Return the condition of LIKE, of a test for a prefix, or of a test for membership in a list."""
        if function_name in _LIST_FUNCTIONS:
            items = self._read_constant(first)
            return self._compare(second, "=", list(items) if isinstance(items, list | tuple) else [None])
        text = self._read_constant(second)
        if isinstance(text, str) and function_name == _LIKE_FUNCTION:
            return self._compare(first, "prefix", [re.split("[%_]", text)[0]])
        if isinstance(text, str) and function_name in _PREFIX_FUNCTIONS:
            return self._compare(first, "prefix", [text])
        return Conjunction([])

    def _compare(self, expression: Node, operator: str, constants: list[Any]) -> Condition:
        """Return the comparison, provided that it is of a view's column with constants of that column's own type."""
        column = self._resolve_column(expression)
        if column is None:
            return Conjunction([])
        if column[1] != "policy_index":
            is_text = all(isinstance(constant, str) for constant in constants)
            return Comparison(column, operator, constants) if is_text else Conjunction([])
        if all(isinstance(constant, Integral) for constant in constants):
            return Comparison(column, operator, [int(constant) for constant in constants])
        return Conjunction([])

    def _resolve_column(self, expression: Node) -> ColumnKey | None:
        """Return the view's column that ``expression`` names, or None if it is anything else."""
        if expression["type"] != "COLUMN_REF":
            return None
        *qualifiers, column_name = [name.lower() for name in expression["column_names"]]
        if not qualifiers:
            return self._resolve_unqualified(self._visible_tables, column_name)
        for node in _iterate_nodes(self._visible_tables):
            reference = self._reference_by_node.get(id(node))
            if reference and qualifiers == [reference.alias.lower()]:
                return _get_column(reference, column_name)
        return None

    def _resolve_unqualified(self, table: Node, column_name: str) -> ColumnKey | None:
        """Return the view's column that a bare name means in a part of a FROM clause, or None if that is not certain.

        A column that USING has merged takes precedence over all others, and is that of the join's left side. Without
        one, a name that several tables have makes the query invalid.
        """
        if table["type"] != "JOIN":
            reference = self._reference_by_node.get(id(table))
            return _get_column(reference, column_name) if reference else None
        if _merges_column(table, column_name):
            return self._resolve_unqualified(table["left"], column_name)
        sides = [table["left"], table["right"]]
        merged_sides = [side for side in sides if _has_merged_column(side, column_name)]
        columns = [self._resolve_unqualified(side, column_name) for side in merged_sides or sides]
        if len(merged_sides) > 1 or (len(columns) > 1 and all(columns)):
            return None
        return next(filter(None, columns), None)

    def _read_constant(self, expression: Node) -> object:
        """Return the value of a parameter, a string, an integer or a list of those. Anything else gives None."""
        if expression["type"] == "VALUE_PARAMETER":
            return self._parameter_by_name.get(expression["identifier"])
        if expression["type"] == "FUNCTION" and expression["function_name"] == "list_value":
            return [self._read_constant(argument["expression"]) for argument in expression.get("arguments", ())]
        literal = expression.get("literal", {})
        text = literal.get("text", "")
        if literal.get("kind") == "STRING":
            return text
        if literal.get("kind") == "INTEGER" and re.fullmatch(r"-?\d{1,19}", text):
            return int(text)
        return None
