"""Builds the dict from observation to action that ``Landscape.get_policy`` returns."""

from collections.abc import Hashable

import numpy as np

from polyland.analysis.optimisation.optimum import require_best_policy
from polyland.analysis.stochastic.optima import require_stochastic_policy
from polyland.analysis.stochastic.policy_format import KeyedDistributions, StochasticParser
from polyland.array_types import DigitArray, Float64Array
from polyland.errors import SettingError
from polyland.spaces.codec import PolicyCodec
from polyland.spaces.keyed_policy import KeyedPolicy
from polyland.spaces.value_codec import ValueCodec
from polyland.spaces.value_keys import create_value_key
from polyland.spaces.value_matching import KeyDecoder
from polyland.store.catalog import LandscapeSnapshot


def build_keyed_policy(
    snapshot: LandscapeSnapshot, policy: object, reading: str | None, is_stochastic: bool
) -> KeyedPolicy:
    """Return ``policy`` as a dict from observation to action.

    Args:
        snapshot: The landscape.
        policy: A policy index, one policy in any form that ``PolicyCodec.parse`` accepts, or None for the best known.
        reading: The reading of numbers. None infers it.
        is_stochastic: Whether each value is the (action_count,) probabilities, and the default the best such policy.

    Raises:
        SettingError: The landscape has no tabular model, the policy is invalid, or no best policy is known.
        StoreError: An earlier release stored the model without its observations and actions.
    """
    environment = snapshot.load_environment()
    if environment is None:
        raise SettingError(
            f"'{snapshot.name}' has no tabular model, so its policies cannot be keyed by observation.", "policy"
        )
    codec = PolicyCodec(snapshot.manifest.problem, environment, reading)
    parser = StochasticParser(environment)
    array = parser.find_one_policy(policy)
    if array is not None:
        (probabilities,) = parser.parse(array)
    elif not is_stochastic:
        return codec.create_keyed_policy(_parse_digits(snapshot, codec, policy))
    elif policy is None:
        probabilities = require_stochastic_policy(snapshot)
    else:
        probabilities = parser.actions.convert_to_probabilities(_parse_digits(snapshot, codec, policy))
    return _create_distribution_dict(ValueCodec(snapshot.manifest.problem, environment), probabilities)


def _parse_digits(snapshot: LandscapeSnapshot, codec: PolicyCodec, policy: object) -> DigitArray:
    """Return the (entry_count,) digits of ``policy`` or, for None, of the best known policy."""
    if policy is None:
        return require_best_policy(snapshot)
    policy_index = codec.parse_index(policy)
    if policy_index is not None:
        return codec.decode_index(policy_index)
    return np.asarray(codec.parse([policy])[0], np.uint8)


def _create_distribution_dict(value_codec: ValueCodec, probabilities: Float64Array) -> KeyedPolicy:
    """Return the rows of the (entry_count, action_count) ``probabilities`` by observation.

    Raises:
        SettingError: Two entries have equal observations and different probabilities.
    """
    row_by_key: dict[Hashable, Float64Array] = {}
    for entry, row in enumerate(probabilities):
        key = create_value_key(value_codec.observations[entry])
        if not np.array_equal(row_by_key.setdefault(key, row), row):
            raise SettingError(
                f"Entries with {value_codec.format_observation(entry)} have different probabilities.", "policy"
            )
    return KeyedDistributions(row_by_key, KeyDecoder(value_codec.observations))
