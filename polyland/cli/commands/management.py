"""The commands that tag, rename, copy and remove landscapes."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polyland.cli import options, terminal
from polyland.cli.options import open_warehouse
from polyland.cli.tag_arguments import TagArguments, split_tag_arguments
from polyland.errors import PolylandError, format_option, format_suggestion
lazy from polyland.presentation.number_formats import format_plural
lazy from polyland.store import management
lazy from polyland.store.catalog import Catalog
lazy from polyland.store.tags import Tags


def tag_landscapes(
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="NAME... KEY=VALUE...", help="Landscapes or quoted patterns, then tags.", show_default=False),
    ] = None,
    is_all: options.AllOption = False,
    assignments: Annotated[
        list[str] | None,
        Option("--tag", metavar="KEY=VALUE", help="A tag. Every argument is then a name. May be repeated."),
    ] = None,
    removed_keys: Annotated[
        list[str] | None, Option("--remove", metavar="KEY", help="A tag to remove. May be repeated.")
    ] = None,
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """Set or remove tags of landscapes. With names alone, print their tags.

    Example: polyland tag 'maze-*' study=pilot
    """
    warehouse = open_warehouse(warehouse_path)
    if assignments:
        tag_arguments = TagArguments(arguments or [], assignments)
    else:
        tag_arguments = split_tag_arguments(Catalog(warehouse.path), arguments or [], is_all)
    names = options.select_names(warehouse, tag_arguments.names_and_patterns, is_all)
    tags = options.parse_tags(tag_arguments.assignments)
    tags_by_name = {name: warehouse[name].snapshot.manifest.tags for name in names}
    if not tags and not removed_keys:
        _print_tags(tags_by_name)
        return
    warehouse.tag(names, tags, remove=removed_keys or ())
    for key, value in tags.items():
        terminal.print_line(f"Set {key}={value} on {_describe_names(names)}.")
    for key in dict.fromkeys(removed_keys or ()):
        _print_removed_tag(key, tags_by_name)


def _print_tags(tags_by_name: dict[str, Tags]) -> None:
    """Print one row for each tag of each landscape."""
    rows: list[tuple[str, str, str]] = []
    for name, tags in tags_by_name.items():
        rows += [(name, key, value) for key, value in tags.items()]
    if rows:
        terminal.print_table(("landscape", "key", "value"), rows)
    else:
        terminal.print_line(f"No tags on {_describe_names(list(tags_by_name))}.")


def _print_removed_tag(key: str, old_tags_by_name: dict[str, Tags]) -> None:
    """Print which landscapes had the tag ``key`` or, if none had it, a note with the nearest key."""
    names = [name for name, tags in old_tags_by_name.items() if key in tags]
    if names:
        terminal.print_line(f"Removed the tag {key} from {_describe_names(names)}.")
        return
    stored_keys = {stored_key for tags in old_tags_by_name.values() for stored_key in tags}
    suggestion = format_suggestion(key, stored_keys)
    terminal.print_warning(f"Note: No tag '{key}' on {_describe_names(list(old_tags_by_name))}.{suggestion}")


def _describe_names(names: list[str]) -> str:
    """Return the only name, or else the number of landscapes."""
    return names[0] if len(names) == 1 else format_plural(len(names), "landscape")


def rename_landscape(
    old_name: Annotated[str, Argument(metavar="OLD", help="A stored landscape.", show_default=False)],
    new_name: Annotated[str, Argument(metavar="NEW", help="An unused name.", show_default=False)],
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """Rename a landscape.

    Example: polyland rename maze-2 baseline
    """
    open_warehouse(warehouse_path).rename(old_name, new_name)
    terminal.print_line(f"Renamed {old_name} to {new_name}.")


def copy_landscapes(
    target_path: Annotated[
        Path, Option("--to", metavar="WAREHOUSE", help="The other warehouse. It is created if necessary.")
    ],
    names: options.NamesArgument = None,
    is_all: options.AllOption = False,
    may_replace: Annotated[bool, Option("--replace", help="Overwrite a different landscape of the same name.")] = False,
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """Copy landscapes, with their results and tags, to another warehouse.

    Example: polyland copy 'maze-*' --to backup
    """
    warehouse = open_warehouse(warehouse_path)
    selected_names = options.select_names(warehouse, names, is_all)
    warehouse.copy(selected_names, target_path, replace=may_replace)
    terminal.print_line(f"Copied {_describe_names(selected_names)} to {target_path}.")


def remove_landscapes(
    names: options.NamesArgument = None,
    is_all: options.AllOption = False,
    is_confirmed: Annotated[bool, Option("--yes", "-y", help="Do not ask about a pattern or --all.")] = False,
    warehouse_path: options.WarehouseOption = None,
) -> None:
    """Delete landscapes. A pattern, or --all, lists what it matches and asks first.

    Example: polyland remove maze-2
    """
    warehouse = open_warehouse(warehouse_path)
    catalog = Catalog(warehouse.path)
    if is_all or not names:
        names = options.select_names(warehouse, names, is_all)
    needs_confirmation = is_all or any(management.is_removal_pattern(catalog, text) for text in names)
    selected_names = management.match_removable_names(catalog, names)
    if needs_confirmation and not is_confirmed:
        _confirm_removal(selected_names, warehouse.path)
    for name in selected_names:
        warehouse.remove(name)
        terminal.print_line(f"Removed {name}.")


def _confirm_removal(names: list[str], warehouse_path: Path) -> None:
    """List ``names`` and ask on stderr, which a pipe does not hide. Raise PolylandError unless the answer is yes."""
    terminal.print_warning("\n".join(names), style="")
    count_text = format_plural(len(names), "landscape")
    if not sys.stdin or not sys.stdin.isatty():
        raise PolylandError(
            f"Nothing was removed: stdin is not a terminal. Give {format_option('yes')} to remove {count_text}."
        )
    if not typer.confirm(f"Remove {count_text} from {warehouse_path}?", err=True):
        raise PolylandError("Nothing was removed.")
