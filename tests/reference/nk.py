"""NK fitness by the definition, in exact arithmetic."""

from fractions import Fraction


def compute_nk_fitness(policy, interactions, contributions, denominator):
    """Return the fitness of the bit string ``policy``, correctly rounded."""
    total = 0
    for entries, table in zip(interactions, contributions, strict=True):
        bits = "".join(policy[entry] for entry in entries)
        total += int(table[int(bits, 2)])
    return float(Fraction(total, denominator))
