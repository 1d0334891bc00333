"""The actions over which a stochastic policy is defined. With a resolution, those are the pure letters."""

from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array
from polyland.environments.model import TabularModel
from polyland.environments.resolution import get_letter_distributions
from polyland.environments.transforms import get_model_names

_LATTICE_TOLERANCE = 1e-12


class ActionSet(NamedTuple):
    """The original actions of a model, and the distribution over them that each letter denotes."""

    letter_distributions: Float64Array  # (letter_count, action_count)
    pure_letters: Int64Array  # (action_count,) the index of each action's letter
    is_letter_allowed: BoolArray  # (entry_count, letter_count)
    action_names: list[str]
    entry_names: list[str]

    @classmethod
    def from_model(cls, model: TabularModel) -> ActionSet:
        """Return the actions of ``model``."""
        distributions = get_letter_distributions(model)
        if distributions is None:
            distributions = np.eye(model.action_count)
        is_letter_allowed = model.allowed
        if is_letter_allowed is None:
            is_letter_allowed = np.ones((model.space.length, model.action_count), bool)
        pure_letters = distributions.argmax(axis=0)
        names = get_model_names(model)
        action_names = [names.actions[letter] for letter in pure_letters]
        return cls(distributions, pure_letters, is_letter_allowed, action_names, names.observations)

    @property
    def is_allowed(self) -> BoolArray:
        """(entry_count, action_count) flags on the actions that are not masked."""
        return self.is_letter_allowed[:, self.pure_letters]

    def convert_to_probabilities(self, digits: DigitArray) -> Float64Array:
        """Return the (entry_count, action_count) probabilities of the policy with the (entry_count,) ``digits``."""
        letter_by_digit = np.argsort(~self.is_letter_allowed, axis=1, kind="stable")
        letters = letter_by_digit[np.arange(len(digits)), digits]
        return np.asarray(self.letter_distributions[letters])

    def match_letters(self, policies: Float64Array) -> tuple[BoolArray, DigitArray]:
        """Find the (policy_count, entry_count, action_count) ``policies`` that have a letter in every entry.

        Returns:
            The (policy_count,) mask of those policies, and their (match_count, entry_count) digits.
        """
        rows = np.arange(len(policies))
        digits = np.zeros(policies.shape[:2], np.uint8)
        digit_by_letter = self.is_letter_allowed.cumsum(axis=1) - 1
        half_norms = (self.letter_distributions**2).sum(axis=1) / 2
        for entry in range(policies.shape[1]):
            if not rows.size:
                break
            probabilities = policies[rows, entry]
            letters = (probabilities @ self.letter_distributions.T - half_norms).argmax(axis=1)
            nearest = self.letter_distributions[letters]
            # The tolerance is relative, since even a tiny probability can decide a total reward.
            is_match = (abs(probabilities - nearest) <= _LATTICE_TOLERANCE * nearest).all(axis=1)
            digits[rows, entry] = digit_by_letter[entry, letters]
            rows = rows[is_match]
        return np.isin(np.arange(len(policies)), rows), digits[rows]
