"""Number formats, shared by the terminal, the figures and the report."""

import math
from collections.abc import Sequence
from decimal import Decimal

BELOW_FLOOR_LABEL = "worse"
"""Stands for the fitness of the policies below a summit's floor."""
MIN_LOG10_PERCENT_SHARE = -5
"""In figures, a smaller share is written as odds."""

_MAX_UNABBREVIATED_INTEGER = 1e16
_MIN_FIXED_POINT_PERCENT = Decimal("0.001")
_MAX_FOUR_DIGIT_PERCENT = Decimal("99.99")
_MAX_PRINTED_PERCENT = Decimal("99.9999")
_MAX_PROPER_SHARE = Decimal("0.999999999")
_MIN_RANGE_DIGITS = 4
_MAX_RANGE_DIGITS = 15
_RANGE_GUARD_DIGITS = 2.5
_MIN_LABEL_DIGITS = 3
_MAX_DOUBLE_DIGITS = 17
_MAX_LOG10_UNABBREVIATED_ODDS = 7
_SUPERSCRIPT_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def format_number(value: float) -> str:
    """Format an integer below 1e16 in full, and any other value to twelve significant digits."""
    if value % 1 == 0 and abs(value) < _MAX_UNABBREVIATED_INTEGER:
        return f"{value:.0f}"
    return f"{value:.12g}"


def format_target(target: float | None) -> str:
    """Format the target fitness of a search, which is None if it was not recorded."""
    return "unknown" if target is None else format_number(target)


def format_percent(share: Decimal | float) -> str:
    """Format a share in [0, 1] as a percentage with four significant digits. It is never rounded to 0% or 100%."""
    percent = Decimal(share) * 100
    if share in (0, 1):
        return f"{percent:.0f}%"
    if percent < _MIN_FIXED_POINT_PERCENT:
        return f"{percent:.3e}%"
    if percent >= _MAX_PRINTED_PERCENT:
        return f">{_MAX_PRINTED_PERCENT}%"
    if percent > _MAX_FOUR_DIGIT_PERCENT:
        return f"{percent:.4f}%"
    return f"{percent:.4g}%"


def format_estimated_percent(share: float) -> str:
    """Format an estimated share as an approximate percentage, such as "~12.5%". It may be rounded to "~100%"."""
    if not share:
        return "too rare to estimate"
    return "~" + format_percent(share).replace(f">{_MAX_PRINTED_PERCENT}", "100")


def format_share(count: float, total: int) -> str:
    """Format ``count / total`` as a percentage. Both may exceed the range of a float."""
    share = Decimal(count) / Decimal(total)
    if count != total:
        # The division rounds to 28 digits, which can turn a share below 1 into 1.
        share = min(share, _MAX_PROPER_SHARE)
    return format_percent(share)


def format_plural(count: int, singular: str, plural: str = "") -> str:
    """Format ``count`` with its noun. ``plural`` defaults to ``singular`` with an "s"."""
    if count == 1:
        return f"1 {singular}"
    noun = plural or f"{singular}s"
    return f"{count:,} {noun}"


def format_fitness_range(lowest: float, highest: float) -> str:
    """Format a range with enough digits to distinguish its bounds, however narrow it is relative to them."""
    if lowest == highest:
        return format_number(lowest)
    magnitude = max(abs(lowest), abs(highest))
    required_digits = 0.0
    if math.isfinite(magnitude):
        required_digits = _RANGE_GUARD_DIGITS + math.log10(magnitude / (highest - lowest))
    digit_count = int(min(max(_MIN_RANGE_DIGITS, required_digits), _MAX_RANGE_DIGITS))
    return f"{lowest:.{digit_count}g} to {highest:.{digit_count}g}"


def format_distinct_numbers(values: Sequence[float]) -> list[str]:
    """Format ``values`` with the fewest significant digits, at least three, that tell the unequal ones apart.

    No digit before the decimal point is rounded away, below 1e16.
    """
    distinct_count = len(set(values))
    for digit_count in range(_MIN_LABEL_DIGITS, _MAX_DOUBLE_DIGITS + 1):
        labels = [_round_label(value, digit_count) for value in values]
        if len(set(labels)) >= distinct_count:
            break
    return labels


def _round_label(value: float, digit_count: int) -> str:
    """Format ``value`` with ``digit_count`` significant digits, or with its whole integer part if that is longer."""
    if 10**digit_count - 1 <= abs(value) < _MAX_UNABBREVIATED_INTEGER:
        return f"{value:.0f}"
    return f"{value:.{digit_count}g}"


def format_readable_share(log10_share: float) -> str:
    """Format a share, given as its logarithm, as a percentage or, below 1e-5, as in "1 in 2.5 × 10²³⁵"."""
    if log10_share >= MIN_LOG10_PERCENT_SHARE:
        return format_percent(min(10**log10_share, 1))
    odds = Decimal(10) ** Decimal(-log10_share)
    if -log10_share < _MAX_LOG10_UNABBREVIATED_ODDS:
        return f"1 in {Decimal(f'{odds:.3g}'):,f}"
    mantissa, _, exponent = f"{odds:.1e}".partition("e+")
    power = "10" + exponent.translate(_SUPERSCRIPT_DIGITS)
    return f"1 in {power}" if mantissa == "1.0" else f"1 in {mantissa} × {power}"


def format_count_share(count: float, total: int) -> str:
    """Format ``count / total``, which is positive, as ``format_readable_share`` does but with no rounding to 100%."""
    log10_share = math.log10(count) - math.log10(total)
    if log10_share >= MIN_LOG10_PERCENT_SHARE:
        return format_share(count, total)
    return format_readable_share(log10_share)


def format_expected_share(expected_count: float, total: int) -> str:
    """Format the share of an expected count as that of an equal exact count, despite its rounding error."""
    return format_count_share(float(format_number(expected_count)), total)


def format_estimated_share(share: float) -> str:
    """Format an estimated share as an approximate percentage or, below 1e-5, as in "~1 in 10²³⁵"."""
    if 0 < share < 10**MIN_LOG10_PERCENT_SHARE:
        return "~" + format_readable_share(math.log10(share))
    return format_estimated_percent(share)
