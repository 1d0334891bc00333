"""Converts counts of policies to and from text. It loads without numpy.

The counts exceed both the range of a float and Python's 4,300-digit limit on conversions between ``int`` and ``str``.
``Decimal`` has neither limit.
"""

import math
from decimal import MAX_EMAX, MAX_PREC, Decimal, localcontext
from functools import lru_cache

_MIN_SCIENTIFIC_COUNT = 10**15
_MAX_DIRECT_DIGITS = 1000
"""A direct conversion to ``int`` takes quadratic time, so a longer text is split in halves."""


def serialise_count(count: int) -> str:
    """Return all decimal digits of ``count``."""
    return str(Decimal(count))


def parse_count(text: str) -> int:
    """Return the integer that ``serialise_count`` converted to ``text``."""
    if len(text) <= _MAX_DIRECT_DIGITS:
        return int(Decimal(text))
    low_digit_count = len(text) // 2
    factor: int = 10**low_digit_count
    return parse_count(text[:-low_digit_count]) * factor + parse_count(text[-low_digit_count:])


def format_serialised_count(text: str) -> str:
    """Format a stored count for display. The size of a space of real weights is stored as ``Infinity``."""
    if not text.isdecimal():
        return "continuous"
    return format_count(parse_count(text))


def format_count(count: int) -> str:
    """Format ``count`` for display: exactly below 10^15, else to four significant digits."""
    if count < _MIN_SCIENTIFIC_COUNT:
        return f"{count:,}"
    return f"{Decimal(count):.3e}".replace("e+", "e")


@lru_cache(maxsize=16)
def expand_power_product(powers: str) -> str:
    """Return the decimal digits of a product such as ``3^2*4^5``. A plain integer is returned unchanged."""
    with localcontext(prec=MAX_PREC, Emax=MAX_EMAX):
        factors = []
        for power in powers.split("*"):
            base, _, exponent = power.partition("^")
            factors.append(Decimal(base) ** int(exponent or 1))
        return str(math.prod(factors))
