"""Decides, from the tags alone, where the figure ``sweep`` puts each landscape: at which x, and on which line."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from polyland.errors import SettingError, format_option, format_suggestion
from polyland.store.manifest import Manifest

MAX_LINE_COUNT = 12

_REPLICATE_KEY_PATTERN = r"(?i)(.*[_. -])?(seed|replicate|rep|run|trial|instance)"
_ABSENT_VALUE = "(none)"


@dataclass(frozen=True, kw_only=True)
class SweepLayout:
    """The role of each tag in the figure."""

    x_key: str
    line_keys: Sequence[str]
    """Each combination of their values is one line."""
    has_source_lines: bool
    """Whether each source is one line, because the tags do not tell the landscapes apart."""
    pooled_keys: Sequence[str]
    """The other varying tags, over which a line takes the mean."""
    position_by_value: dict[str, float]
    """The x of each value of ``x_key``, in ascending order."""
    is_numeric: bool

    @property
    def legend_title(self) -> str:
        """What the lines differ in."""
        return "source" if self.has_source_lines else ", ".join(self.line_keys)

    def get_line_values(self, manifest: Manifest) -> tuple[str, ...]:
        """Return the values that select the line of a landscape."""
        if self.has_source_lines:
            return (manifest.provenance["source"],)
        return _get_values(manifest, self.line_keys)


def plan_sweep_layout(manifests: Sequence[Manifest], x_key: str | None, line_key: str | None) -> SweepLayout:
    """Choose the roles of the tags of ``manifests``.

    Args:
        manifests: The landscapes. Those that lack the tag of the x axis are ignored.
        x_key: The tag of the x axis. None selects the only one that varies, other than replicates such as ``seed``.
        line_key: The tag of the lines, or "" for one line. None selects all that vary, other than replicates.

    Raises:
        SettingError: If a tag is unknown, the choice of ``x_key`` is ambiguous, or there are too many lines.
    """
    if x_key is None:
        x_key = _infer_x_key(manifests)
    _require_key("tag", x_key, manifests)
    manifests = [manifest for manifest in manifests if x_key in manifest.tags]
    # A tag that only restates the x value, such as a label, separates no two landscapes at one x.
    x_count = _count_combinations(manifests, [x_key])
    varying_keys = [key for key in _list_keys(manifests) if _count_combinations(manifests, [x_key, key]) > x_count]

    has_source_lines = False
    if line_key is None:
        line_keys = [key for key in varying_keys if not _is_replicate_key(key)]
        has_source_lines = not varying_keys and _do_sources_form_lines(manifests, x_key)
    elif line_key == "":
        line_keys = []
    else:
        _require_key("by", line_key, manifests)
        line_keys = [line_key]
    line_count = _count_combinations(manifests, line_keys)
    if line_count > MAX_LINE_COUNT:
        raise SettingError(
            f"The values of {', '.join(line_keys)} give {line_count:,} lines, and the limit is {MAX_LINE_COUNT}. "
            f"Select fewer landscapes, or choose the tag of the lines with {format_option('by')}. "
            "An empty one draws their mean.",
            "by",
        )

    x_values = sorted({manifest.tags[x_key] for manifest in manifests}, key=get_value_sort_key)
    numbers = [_parse_number(value) for value in x_values]
    is_numeric = all(map(math.isfinite, numbers))
    return SweepLayout(
        x_key=x_key,
        line_keys=line_keys,
        has_source_lines=has_source_lines,
        pooled_keys=[key for key in varying_keys if key not in line_keys],
        position_by_value=dict(zip(x_values, numbers if is_numeric else range(len(x_values)), strict=True)),
        is_numeric=is_numeric,
    )


def get_value_sort_key(value: str) -> tuple[float, str]:
    """Return a key that sorts numbers by value, and then text, in which a run of digits counts as a number."""
    number = _parse_number(value)
    padded_text = re.sub(r"\d+", lambda match: match[0].zfill(20), value)
    return math.inf if math.isnan(number) else number, padded_text


def _parse_number(value: str) -> float:
    """Return the number that ``value`` spells, or NaN."""
    with suppress(ValueError):
        if "_" not in value:
            return float(value)
    return math.nan


def list_varying_keys(manifests: Sequence[Manifest]) -> list[str]:
    """Return the tags that have several values, disregarding replicates if there is another."""
    varying_keys = []
    for key in _list_keys(manifests):
        values = {manifest.tags[key] for manifest in manifests if key in manifest.tags}
        if len(values) > 1:
            varying_keys.append(key)
    return [key for key in varying_keys if not _is_replicate_key(key)] or varying_keys


def _infer_x_key(manifests: Sequence[Manifest]) -> str:
    """Return the only one of ``list_varying_keys``."""
    candidate_keys = list_varying_keys(manifests)
    if not candidate_keys:
        raise SettingError(
            "No tag varies among these landscapes. Select more of them, or add tags with polyland tag.", "tag"
        )
    if len(candidate_keys) > 1:
        raise SettingError(
            f"Several tags vary: {', '.join(candidate_keys)}. Choose the x axis with {format_option('tag')}.", "tag"
        )
    return candidate_keys[0]


def _require_key(option_name: str, key: object, manifests: Sequence[Manifest]) -> None:
    """Raise ``SettingError`` unless one of ``manifests`` has the tag ``key``."""
    keys = _list_keys(manifests)
    if key not in keys:
        known_keys = f" Their tags are: {', '.join(keys)}." if keys else ""
        message = f"None of these landscapes has the tag '{key}'.{format_suggestion(str(key), keys)}{known_keys}"
        raise SettingError(message, option_name)


def _do_sources_form_lines(manifests: Sequence[Manifest], x_key: str) -> bool:
    """Return whether a few sources occur, and at some x several of them."""
    values_and_sources = {(manifest.tags[x_key], manifest.provenance["source"]) for manifest in manifests}
    source_count = len({source for _value, source in values_and_sources})
    return source_count <= MAX_LINE_COUNT and len(values_and_sources) > _count_combinations(manifests, [x_key])


def _is_replicate_key(key: str) -> bool:
    """Return whether the name of a tag says that its values are repetitions, such as ``seed`` or ``layout_seed``."""
    return re.fullmatch(_REPLICATE_KEY_PATTERN, key) is not None


def _list_keys(manifests: Iterable[Manifest]) -> list[str]:
    """Return the sorted keys of all tags."""
    return sorted(set().union(*(manifest.tags for manifest in manifests)))


def _get_values(manifest: Manifest, keys: Iterable[str]) -> tuple[str, ...]:
    """Return the values of the tags ``keys``."""
    return tuple(manifest.tags.get(key, _ABSENT_VALUE) for key in keys)


def _count_combinations(manifests: Iterable[Manifest], keys: Sequence[str]) -> int:
    """Count the distinct combinations of the values of ``keys``."""
    return len({_get_values(manifest, keys) for manifest in manifests})
