"""Renders docs/columns.md from the declaration of the views: python -m tests.column_reference > docs/columns.md."""

from polyland.store.schema import LANDSCAPE, MACROS, VIEWS


def render_column_reference():
    lines = [
        "# Columns",
        "",
        f"Every [view](views.md) starts with the column `{LANDSCAPE.name}`. These texts are also the comments",
        "in DuckDB, which `.describe VIEW` in the [shell](shell.md) and `duckdb_columns()` show.",
    ]
    for view_name, schema in VIEWS.items():
        lines += ["", f"## `{view_name}`", "", schema.comment, "", "| column | type | meaning |", "|---|---|---|"]
        lines += [f"| `{name}` | {sql_type} | {comment} |" for name, sql_type, comment in schema.declared_columns]
    lines += ["", "## Macros", ""]
    lines += [f"- {comment}" for comment in MACROS.values()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(render_column_reference(), end="")
