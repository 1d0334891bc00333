"""Converts any source that a user can name to a problem.

``READERS`` is the extension point: the first reader whose predicate accepts a source reads it. To support a new kind of
source, write a predicate and a reading function of a ``SourceSpec``, and insert their ``Reader`` there.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyland.errors import SettingError, SourceError, format_option
from polyland.execution.progress import Progress, ignore_progress
from polyland.limits import DEFAULT_LIMITS, Limits
from polyland.options import ProblemOptions
from polyland.problems.function import FunctionProblem
from polyland.problems.problem import Problem
from polyland.problems.rollout.problem import WeightProblem
from polyland.problems.rollout.weight_function import load_weight_function
from polyland.problems.tabular.problem import TabularProblem, get_tabular_problem
from polyland.readers.gymnasium import loader as gymnasium_loader
from polyland.readers.model_settings import list_transform_options, validate_resolution_options
from polyland.readers.nk import format_nk_name, read_nk_options
from polyland.readers.source import GYMNASIUM_PREFIX, SourceSpec, is_builtin_name, is_gymnasium_id, is_map_text, is_nk
from polyland.readers.tables import dense
lazy from polyland.environments.resolution import apply_resolution
lazy from polyland.environments.transforms import add_memory, trim_unreachable_entries
lazy from polyland.readers.maps import worlds
lazy from polyland.readers.maps.grid import parse_map
lazy from polyland.readers.pomdp.model import read_pomdp
lazy from polyland.readers.tables.frames import read_frame
lazy from polyland.readers.tables.parquet import read_parquet
lazy from polyland.readers.tables.text_tables import read_delimited_text, read_excel

_BINARY_SUFFIXES = (".parquet", ".xlsx", ".npy")
_POMDP_SCAN_CHARACTERS = 100_000
"""The length of the start of a file that is searched for the declarations of a POMDP."""
_LAST_LINE_SCAN_CHARACTERS = 10_000
_MAP_ROW_PATTERN = r"[#.SsGgEeOo ,;\t]+"
_MAP_SETTING_VALUE_PATTERN = r":\s.*"
_FITNESS_CELL_PATTERN = r"(?i)[,;|\s]\W*(\d|n/?an?$)"
"""A separator followed by a number, or by a final NA, N/A or NaN."""


class LoadedSource(NamedTuple):
    """A problem, with the names that its source gives it."""

    problem: Problem
    name: str | None
    """The default name of its landscape."""
    label: str
    """The source, for the provenance. A file's directory is omitted, since warehouses are shared."""
    tags: Mapping[str, str] = frozendict()
    """The tags that its landscape gets, in addition to any that it has."""


class Reader(NamedTuple):
    """A predicate that recognises one kind of source, and the function that reads it."""

    accepts: Callable[[SourceSpec], bool]
    read: Callable[[SourceSpec], Problem]


def load_source(
    source: Any, options: ProblemOptions, progress: Progress = ignore_progress, limits: Limits = DEFAULT_LIMITS
) -> LoadedSource:
    """Read a source with the first reader that accepts it, and apply ``trim``, ``memory`` and ``resolution``.

    Args:
        source: Anything that ``Warehouse.ingest`` accepts.
        options: The options that define the problem.
        progress: Reports the progress of a slow reader.
        limits: Bounds the exploration of a Gymnasium environment.

    Raises:
        SettingError: An option is invalid, is missing, or does not apply to the source.
        SourceError: The source cannot be read.
        LimitError: The problem is too large.
    """
    spec = SourceSpec(source, options, progress, limits)
    if options.encoding is not None and (spec.path == Path() or spec.suffix in _BINARY_SUFFIXES):
        raise SettingError(f"{format_option('encoding')} applies only to a text file.", "encoding")
    validate_resolution_options(options)
    reader = next(reader for reader in READERS if reader.accepts(spec))
    problem = reader.read(spec)
    problem = _apply_transforms(problem, options)
    return LoadedSource(problem=problem, name=spec.name, label=spec.label, tags=spec.tags)


def _apply_transforms(problem: Problem, options: ProblemOptions) -> Problem:
    """Apply the options ``trim``, ``memory`` and ``resolution``, in that order. They require a tabular problem."""
    option_names = list_transform_options(options)
    if not option_names:
        return problem
    environment = get_tabular_problem(problem)
    if environment is None or environment.letter_weights is not None:
        source_kind = problem.kind if environment is None else "model that already has a resolution"
        raise SettingError(f"{format_option(option_names[0])} does not apply to a {source_kind}.", option_names[0])
    if options.trim:
        environment = trim_unreachable_entries(environment)
    if options.memory is not None:
        environment = add_memory(environment, options.memory)
    if options.resolution is not None:
        environment = apply_resolution(environment, options.resolution)
    return environment


def _build_map_problem(text: str, options: ProblemOptions) -> TabularProblem:
    """Build the environment of a map. The options override the settings in its text."""
    options.reject_other_options("a map", "horizon", "neighbourhood", "discount", "tolerance", "set")
    overrides = {**options.set, **options.get_specified("horizon", "neighbourhood", "discount")}
    settings = {key.lower(): str(value) for key, value in overrides.items()}
    environment = worlds.build_map_environment(parse_map(text), settings)
    if options.tolerance is None:
        return environment
    return replace(environment, tolerance=options.tolerance)


def _override_settings(environment: TabularProblem, options: ProblemOptions) -> TabularProblem:
    """Return the environment with the settings that the options specify."""
    option_names = ("horizon", "neighbourhood", "discount", "tolerance", "minimise")
    options.reject_other_options("an Environment", *option_names)
    overrides = options.get_specified(*option_names)
    if not overrides:
        return environment
    return replace(environment, **overrides)


# Strings that are not paths.


def _read_builtin(spec: SourceSpec) -> Problem:
    """Build the vacuum world, or read a map that ships with the package."""
    name = spec.lowercase_value
    if name == "vacuum":
        spec.options.reject_other_options("vacuum", "horizon", "neighbourhood")
        return _override_settings(worlds.build_vacuum_world(), spec.options)
    map_file = files("polyland.environments").joinpath(f"maps/{name}.txt")
    return _build_map_problem(map_file.read_text(encoding="ascii"), spec.options)


def _read_nk(spec: SourceSpec) -> Problem:
    """Build an NK landscape, and name it after its parameters."""
    if isinstance(spec.value, str):
        problem = read_nk_options(spec.options)
    else:
        spec.options.reject_other_options("an instance of NK")
        problem = spec.value
    spec.name = format_nk_name(problem)
    return problem


def _read_gymnasium_id(spec: SourceSpec) -> Problem:
    """Read a registered Gymnasium environment."""
    environment_id = spec.value[len(GYMNASIUM_PREFIX) :]
    return gymnasium_loader.load_from_id(environment_id, spec.options, spec.progress, spec.limits)


def _read_map_text(spec: SourceSpec) -> Problem:
    """Read a map from a string."""
    return _build_map_problem(spec.value, spec.options)


# Paths.


def _is_pomdp_file(spec: SourceSpec) -> bool:
    """Return whether the source is a .pomdp or .mdp file, by its suffix or by its two mandatory declarations."""
    if spec.suffix is None or spec.suffix in _BINARY_SUFFIXES:
        return False
    if spec.suffix in (".pomdp", ".mdp"):
        return True
    head = spec.text[:_POMDP_SCAN_CHARACTERS]
    return all(re.search(rf"(?im)^[ \t]*{keyword}\s*:", head) for keyword in ("states", "actions"))


def _read_pomdp_file(spec: SourceSpec) -> Problem:
    """Read a model in Cassandra's format."""
    return read_pomdp(spec.text, spec.options, spec.progress)


def _is_parquet_path(spec: SourceSpec) -> bool:
    """Return whether the source is a Parquet file or a directory."""
    return spec.suffix == ".parquet"


def _read_parquet_path(spec: SourceSpec) -> Problem:
    """Read a table from a Parquet file or dataset."""
    table = read_parquet(spec.path, spec.options)
    spec.tags = table.tags
    return table.problem


def _is_excel_file(spec: SourceSpec) -> bool:
    """Return whether the source is an .xlsx workbook."""
    return spec.suffix == ".xlsx"


def _read_excel_file(spec: SourceSpec) -> Problem:
    """Read a table from a workbook."""
    table = read_excel(spec.path, spec.options)
    spec.tags = table.tags
    return table.problem


def _is_array_file(spec: SourceSpec) -> bool:
    """Return whether the source is a .npy file."""
    return spec.suffix == ".npy"


def _read_array_file(spec: SourceSpec) -> Problem:
    """Read a dense array of fitness values from a .npy file."""
    return dense.read_array_file(spec.path, spec.options)


def _is_delimited_file(spec: SourceSpec) -> bool:
    """Return whether the source is a text file that holds a table rather than a map.

    Spreadsheets save tables as .txt and maps as .csv, so the content decides: a table's last line has a fitness.
    """
    if spec.suffix is None:
        return False
    if spec.options.get_specified("policy_column", "fitness_column"):
        return True
    tail = spec.text[-_LAST_LINE_SCAN_CHARACTERS:].strip(" ,;\t\r\n")
    last_line = tail.splitlines()[-1] if tail else ""
    if re.fullmatch(_MAP_ROW_PATTERN, last_line):
        return False
    if spec.suffix in (".csv", ".tsv"):
        return True
    # The number in a map's setting, such as "horizon: 5", is not a fitness.
    line_without_setting = re.sub(_MAP_SETTING_VALUE_PATTERN, "", last_line)
    return re.search(_FITNESS_CELL_PATTERN, line_without_setting) is not None


def _read_delimited_file(spec: SourceSpec) -> Problem:
    """Read a table from a CSV, TSV or similar file."""
    table = read_delimited_text(spec.text, spec.path, spec.options)
    spec.tags = table.tags
    return table.problem


def _is_file(spec: SourceSpec) -> bool:
    """Return whether the source is a path."""
    return spec.suffix is not None


def _read_map_file(spec: SourceSpec) -> Problem:
    """Read a map from a file."""
    return _build_map_problem(spec.text, spec.options)


# Python objects.


def _is_environment(spec: SourceSpec) -> bool:
    """Return whether the source is a tabular environment."""
    return isinstance(spec.value, TabularProblem)


def _read_environment(spec: SourceSpec) -> Problem:
    """Apply the options to a tabular environment."""
    return _override_settings(spec.value, spec.options)


def _is_problem(spec: SourceSpec) -> bool:
    """Return whether the source's class inherits from ``Problem``, a protocol that ``isinstance`` does not accept."""
    return Problem in type(spec.value).__mro__


def _read_problem(spec: SourceSpec) -> Problem:
    """Return the source itself, which takes no options."""
    spec.options.reject_other_options(f"a {spec.label}")
    problem: Problem = spec.value
    return problem


def _is_gymnasium_instance(spec: SourceSpec) -> bool:
    """Return whether the source has the interface of a Gymnasium environment, without importing Gymnasium."""
    has_methods = hasattr(type(spec.value), "reset") and hasattr(type(spec.value), "step")
    return has_methods and (hasattr(type(spec.value), "unwrapped") or hasattr(spec.value, "action_space"))


def _read_gymnasium_instance(spec: SourceSpec) -> Problem:
    """Read an instance of a Gymnasium environment."""
    return gymnasium_loader.load_from_instance(spec.value, spec.options, spec.progress, spec.limits)


def _is_dynamics(spec: SourceSpec) -> bool:
    """Return whether the source is a ``polyland.Dynamics``, without importing its module."""
    return type(spec.value).__name__ == "Dynamics"


def _read_dynamics(spec: SourceSpec) -> Problem:
    """Build the problem of a controller's weights for the user's dynamics."""
    task = spec.value.create_task(spec.options)
    return WeightProblem(task, spec.options)


def _is_array(spec: SourceSpec) -> bool:
    """Return whether the source is a numpy array."""
    return isinstance(spec.value, np.ndarray)


def _read_array(spec: SourceSpec) -> Problem:
    """Read a dense array of fitness values."""
    return dense.read_dense_array(spec.value, spec.options)


def _is_function(spec: SourceSpec) -> bool:
    """Return whether the source is callable."""
    return callable(spec.value)


def _read_function(spec: SourceSpec) -> Problem:
    """Read a fitness function of weights or of letters. One of letters is tabulated unless it is to be sampled."""
    if isinstance(spec.value, type) and hasattr(spec.value, "step"):
        raise SourceError(f"Give an instance of the environment, {spec.value.__name__}(), and not its class.")
    options = spec.options
    is_sampled = options.sample_seed is not None
    has_weight_options = bool(options.get_specified("levels", "weight_range"))
    if has_weight_options or (is_sampled and options.alphabet is None):
        return load_weight_function(spec.value, options)
    if is_sampled:
        return FunctionProblem(spec.value, options)
    return dense.tabulate_function(spec.value, options, spec.progress)


def _is_any_source(spec: SourceSpec) -> bool:
    """Accept every source."""
    return True


def _read_frame(spec: SourceSpec) -> Problem:
    """Read a table from a data frame, or raise SourceError for an object of any other type."""
    return read_frame(spec.value, spec.options)


READERS = (
    Reader(is_builtin_name, _read_builtin),
    Reader(is_nk, _read_nk),
    Reader(is_gymnasium_id, _read_gymnasium_id),
    Reader(is_map_text, _read_map_text),
    # From here on, a string is a path, and ``suffix`` raises if it does not exist.
    Reader(_is_pomdp_file, _read_pomdp_file),
    Reader(_is_parquet_path, _read_parquet_path),
    Reader(_is_excel_file, _read_excel_file),
    Reader(_is_array_file, _read_array_file),
    Reader(_is_delimited_file, _read_delimited_file),
    Reader(_is_file, _read_map_file),
    Reader(_is_environment, _read_environment),
    Reader(_is_problem, _read_problem),
    Reader(_is_gymnasium_instance, _read_gymnasium_instance),
    Reader(_is_dynamics, _read_dynamics),
    Reader(_is_array, _read_array),
    Reader(_is_function, _read_function),
    Reader(_is_any_source, _read_frame),
)
"""The readers, in the order in which they are tried."""
