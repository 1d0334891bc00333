"""Recognises, validates and formats stochastic policies. As text, one is a JSON list with a list for each entry."""

import json
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any, override

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from polyland.array_types import AnyArray, Float64Array
from polyland.arrow_arrays import create_string_array
from polyland.errors import SettingError, format_option
from polyland.problems.stochastic.actions import ActionSet
from polyland.problems.tabular.problem import TabularProblem
from polyland.spaces import cells
from polyland.spaces.keyed_policy import KeyedPolicy
from polyland.spaces.messages import create_row_error, format_truncated_list
from polyland.spaces.names import format_name
from polyland.spaces.trimming import EntrySelector
from polyland.spaces.value_codec import ValueCodec

_SUM_TOLERANCE = 1e-5
"""This allows for the rounding of a softmax in float32."""
_POLICY_DIMENSIONS = 2
_MAX_FORMATTED_NUMBERS = 1 << 16


class KeyedDistributions(KeyedPolicy):
    """A stochastic policy as a dict from observation to an array of probabilities, by action index."""

    @override
    def copy(self) -> KeyedDistributions:
        return KeyedDistributions(self, self._decoder)


class StochasticParser:
    """Parses the stochastic policies of one model.

    Args:
        environment: The model.
        reading: The user's reading of numbers. If there is one, an array of two dimensions is not probabilities.

    Attributes:
        actions: The actions of the last axis.
        entry_selector: Its ``entry_positions`` are those of the last input.
    """

    def __init__(self, environment: TabularProblem, reading: str | None = None) -> None:
        self.actions = ActionSet.from_model(environment)
        self.entry_selector = EntrySelector(environment.description)
        self._environment = environment
        self._reading = reading
        self._entry_counts = (environment.space.length, environment.untrimmed_length)

    def find_one_policy(self, policy: Any) -> AnyArray | None:
        """Return ``policy`` as an array of shape (1, entries, actions), or None if it has another form."""
        if isinstance(policy, str):
            policy = self.decode_text(policy)
        elif self._is_keyed(policy):
            policy = self._list_distributions(policy)
        dimension_count = _count_dimensions(policy)
        if dimension_count < _POLICY_DIMENSIONS:
            return None
        if dimension_count > _POLICY_DIMENSIONS:
            raise SettingError(
                f"One stochastic policy has the shape (entries, actions); got {dimension_count} dimensions.", "policy"
            )
        return _convert_to_numbers([policy])

    def find_batch(self, policies: Any) -> AnyArray | None:
        """Return an array of stochastic policies in the shape (policies, entries, actions), or None for other input.

        Raises:
            SettingError: A matrix is valid both as one stochastic policy and as rows of action indices.
        """
        rows = policies if isinstance(policies, list) else [policies]
        if rows and all(self._is_keyed(row) for row in rows):
            return _convert_to_numbers([self._list_distributions(row) for row in rows])
        dimension_count = _count_dimensions(policies)
        if dimension_count > _POLICY_DIMENSIONS:
            return _convert_to_numbers(policies)
        if dimension_count < _POLICY_DIMENSIONS or self._reading or len(policies) not in self._entry_counts:
            return None
        matrix = cells.stack_rows(policies)
        action_count = len(self.actions.action_names)
        if matrix.dtype.kind not in cells.NUMERIC_DTYPE_KINDS or matrix.shape[1] != action_count:
            return None
        if action_count not in self._entry_counts or (matrix != np.floor(matrix + 0.0)).any():
            return matrix[None]
        if (matrix >= 0).all() and (matrix.sum(axis=1) == 1).all():
            raise SettingError(
                f"This array of shape {matrix.shape} can be one stochastic policy, or a row of actions for each of "
                f"{len(matrix)} policies. For the first, give the shape {(1, *matrix.shape)}. For the second, give "
                f"{format_option('reading', 'indices')}.",
                "reading",
            )
        return None

    @cached_property
    def _value_codec(self) -> ValueCodec:
        """The matcher of the user's own observations."""
        return ValueCodec(self._environment.description, self._environment)

    def _is_keyed(self, policy: Any) -> bool:
        """Return whether ``policy`` is a dict from observation to probabilities, and can be nothing else."""
        if isinstance(policy, KeyedDistributions):
            return True
        if not isinstance(policy, Mapping) or not policy or self._reading or self._environment.resolved_values is None:
            return False
        numbers = []
        for value in policy.values():
            is_vector = _count_dimensions(value) == 1 and len(value) == len(self.actions.action_names)
            if not is_vector and not isinstance(value, Mapping):
                return False
            numbers += list(value if is_vector else value.values())
        if not all(isinstance(number, Real) for number in numbers):
            return False
        # Otherwise a value may be a column of actions, or one action that has several parts.
        if all(isinstance(value, Mapping) for value in policy.values()) and not self._value_codec.has_sequence_actions:
            return True
        action_names = " ".join(self.actions.action_names)
        return any(0 < number < 1 and format_name(number) not in action_names for number in numbers)

    def _list_distributions(self, policy: Mapping[Any, Any]) -> list[Any]:
        """Return the probabilities of ``policy`` by entry, or raise ``SettingError`` if it lacks an observation."""
        value_by_entry = {self._value_codec.find_entry(key): value for key, value in policy.items()}
        distributions = []
        for entry in range(self._environment.space.length):
            if entry not in value_by_entry:
                raise SettingError(f"The policy lacks {self._value_codec.format_observation(entry)}.", "policies")
            value = value_by_entry[entry]
            distributions.append(self._list_probabilities(value) if isinstance(value, Mapping) else value)
        return distributions

    def _list_probabilities(self, probability_by_action: Mapping[Any, Any]) -> list[Any]:
        """Return probabilities by action index. A key is an action's name or, if no name is a number, its index."""
        action_names = self.actions.action_names
        index_by_name = {name: index for index, name in enumerate(action_names)}
        if not any(name.lstrip("-").isdecimal() for name in action_names):
            index_by_name |= {str(index): index for index in range(len(action_names))}
        probabilities = [0.0] * len(action_names)
        for action, probability in probability_by_action.items():
            if format_name(action) not in index_by_name:
                raise SettingError(
                    f"The key {action!r} of a dict of probabilities is none of the actions "
                    f"{format_truncated_list(action_names)}.",
                    "policies",
                )
            probabilities[index_by_name[format_name(action)]] += float(probability)
        return probabilities

    def decode_text(self, text: object) -> AnyArray | None:
        """Return the (entries, actions) numbers of a stochastic policy's text, or None for any other value."""
        if not isinstance(text, str) or not text.lstrip().startswith("[["):
            return None
        try:
            matrix = np.array(json.loads(text), np.float64)
        except ValueError, TypeError, OverflowError, RecursionError:
            return None
        # One number for each entry is a deterministic policy, however it is bracketed.
        is_deterministic = matrix.size in self._entry_counts and len(matrix) not in self._entry_counts
        return None if is_deterministic else matrix

    def parse(self, policies: Any) -> Float64Array:
        """Validate a batch, and return its (policy_count, entry_count, action_count) normalised probabilities.

        Raises:
            SettingError: The shape is wrong, or an entry is not a distribution over its allowed actions.
        """
        array = _convert_to_numbers(policies)
        is_allowed = self.actions.is_allowed
        entry_count, action_count = is_allowed.shape
        input_shape = array.shape
        if array.ndim == _POLICY_DIMENSIONS + 1:
            positions = self.entry_selector.select_positions(input_shape[1])
            if positions is not None:
                array = array[:, positions]
        if array.shape[1:] != is_allowed.shape:
            raise SettingError(
                f"A stochastic policy here has {entry_count:,} entries of {action_count} probabilities, so the shape "
                f"must be (policies, {entry_count}, {action_count}); got {input_shape}.",
                "policies",
            )
        with np.errstate(invalid="ignore", over="ignore"):
            totals = array @ np.ones(action_count)
        # The negated comparisons also flag NaN.
        self._reject_probabilities(array, ~(array >= 0), "is negative or not a number")
        self._reject_probabilities(array, (array > 0) & ~is_allowed, "must be 0, since the action is masked")
        is_unnormalised = ~(abs(totals - 1) <= _SUM_TOLERANCE)
        if is_unnormalised.any():
            row, entry = np.argwhere(is_unnormalised)[0].tolist()
            cause = f"The probabilities of {self.format_entry(entry)} sum to {totals[row, entry]:.9g}, not to 1."
            raise create_row_error(row, cause, len(array))
        return np.asarray(array / totals[:, :, None])

    def format_entry(self, entry: int) -> str:
        """Return a phrase such as ``entry 3 (wall ahead)``, with the entry's position in the last input."""
        position = self.entry_selector.entry_positions[entry]
        name = self.actions.entry_names[entry]
        return f"entry {position}" if name == str(position) else f"entry {position} ({name})"

    def _reject_probabilities(self, array: Float64Array, is_invalid: AnyArray, cause: str) -> None:
        """Raise ``SettingError`` for the first probability of ``array`` that ``is_invalid`` flags."""
        if is_invalid.any():
            row, entry, action = np.argwhere(is_invalid)[0].tolist()
            message = (
                f"In {self.format_entry(entry)}, the probability {array[row, entry, action]:.9g} of action "
                f"{self.actions.action_names[action]} {cause}."
            )
            raise create_row_error(row, message, len(array))


def _count_dimensions(value: Any) -> int:
    """Return the number of axes of an array or of nested lists. Frames and named rows have none."""
    dimension_count = 0
    while type(value) in (list, tuple) and value:
        dimension_count += 1
        value = value[0]
    if hasattr(value, "columns") or cells.is_named_row(value):
        return 0
    return dimension_count + int(getattr(value, "ndim", 0))


def _convert_to_numbers(policies: Any) -> Float64Array:
    """Return an array or nested lists as float64, or raise ``SettingError``."""
    if np.ma.is_masked(policies):
        raise SettingError("The policies have masked values. Give a masked action the probability 0.", "policies")
    try:
        return np.asarray(policies).astype(np.float64, casting="same_kind", copy=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise SettingError(f"Stochastic policies must be a rectangular array of numbers: {error}", "policies") from None


def format_stochastic_policies(policies: Float64Array) -> pa.ChunkedArray:
    """Return the text of each of the (policy_count, entry_count, action_count) ``policies``, with every digit."""
    policy_count, entry_count, action_count = policies.shape
    comma, entry_separator, prefix, suffix, empty = create_string_array([",", "],[", "[[", "]]", ""])
    rows_per_chunk = max(1, _MAX_FORMATTED_NUMBERS // (entry_count * action_count))
    chunks = []
    for first_row in range(0, policy_count, rows_per_chunk):
        numbers = policies[first_row : first_row + rows_per_chunk].ravel()
        texts = pa.Array.from_buffers(pa.float64(), numbers.size, [None, pa.py_buffer(numbers)]).cast(pa.large_string())
        entry_texts = _join_groups(texts, action_count, comma)
        policy_texts = _join_groups(entry_texts, entry_count, entry_separator)
        chunks.append(pc.binary_join_element_wise(prefix, policy_texts, suffix, empty))
    return pa.chunked_array(chunks, pa.large_string())


def format_stochastic_policy(policy: Float64Array) -> str:
    """Return the text of one (entry_count, action_count) policy."""
    return str(format_stochastic_policies(policy[None])[0].as_py())


def _join_groups(texts: pa.Array, group_size: int, separator: pa.Scalar) -> pa.Array:
    """Join each ``group_size`` consecutive ``texts``."""
    groups = pa.FixedSizeListArray.from_arrays(texts, group_size)
    return pc.binary_join(groups.cast(pa.large_list(pa.large_string())), separator)
