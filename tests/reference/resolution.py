"""The landscape of the stochastic policies whose action probabilities are multiples of 1/K."""

from fractions import Fraction
from itertools import product

from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import PolicyResult, list_policies, propagate_state_distribution, solve_infinite_horizon


def list_distributions(action_count, resolution, action_masks):
    """Return the deterministic distributions, and then the others that some mask allows, in descending order."""
    probabilities = [Fraction(weight, resolution) for weight in range(resolution, -1, -1)]
    distributions = [row for row in product(probabilities, repeat=action_count) if sum(row) == 1]
    pure = [row for row in distributions if 1 in row]
    mixed = [row for row in distributions if 1 not in row and any(is_allowed(row, mask) for mask in action_masks)]
    return pure + mixed


def is_allowed(distribution, action_mask):
    return all(flag or not probability for flag, probability in zip(action_mask, distribution, strict=True))


def mix_outcomes(outcomes_by_action, distribution):
    mixed_outcomes = []
    for probability, outcomes in zip(distribution, outcomes_by_action, strict=True):
        mixed_outcomes += [outcome._replace(probability=probability * outcome.probability) for outcome in outcomes]
    return mixed_outcomes


class ResolutionLandscape(ReferenceLandscape):
    """``letters`` spell the result of ``list_distributions``. ``action_masks`` has flags for each entry."""

    def __init__(self, model, resolution, letters, action_masks):
        self.resolution = resolution
        distributions = list_distributions(len(model.actions), resolution, action_masks)
        self.distribution_by_letter = dict(zip(letters, distributions, strict=True))
        alphabets = []
        for mask in action_masks:
            alphabets.append("".join(key for key, row in self.distribution_by_letter.items() if is_allowed(row, mask)))
        self.move_counts = {}
        for source, target in product(letters, repeat=2):
            pairs = zip(self.distribution_by_letter[source], self.distribution_by_letter[target], strict=True)
            self.move_counts[source, target] = int(resolution * sum(abs(left - right) for left, right in pairs) / 2)

        outcomes = [[mix_outcomes(by_action, row) for row in distributions] for by_action in model.outcomes]
        mixed_model = model._replace(outcomes=outcomes, actions=letters)
        results = {}
        for policy in list_policies(alphabets):
            if model.horizon is None:
                results[policy] = PolicyResult(solve_infinite_horizon(mixed_model, policy))
            else:
                results[policy] = PolicyResult(propagate_state_distribution(mixed_model, policy)[0])
        super().__init__(results, alphabets, "")

    def count_moves(self, entry, source_letter, target_letter):
        return self.move_counts[source_letter, target_letter]
