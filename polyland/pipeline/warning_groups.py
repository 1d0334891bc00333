"""Merges the warnings of a batch, so that one cause is reported once."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

_PACKAGE_PATH_PREFIX = f"{Path(__file__).parent.parent}{os.sep}"
"""A warning is attributed to the first stack frame outside this path, which is the user's call."""
_MAX_LISTED_NAME_COUNT = 3
_NUMBER_PATTERN = r"-?\d[\d.,e+-]*"


def format_name_list(names: Sequence[str], max_name_count: int = _MAX_LISTED_NAME_COUNT) -> str:
    """Return the first ``max_name_count`` of ``names``, and the count of the others."""
    text = ", ".join(names[:max_name_count])
    if len(names) > max_name_count:
        text += f" and {len(names) - max_name_count:,} more"
    return text


def issue_warning(warning: Warning) -> None:
    """Issue ``warning`` from the user's call."""
    warnings.warn(warning, skip_file_prefixes=(_PACKAGE_PATH_PREFIX,))


def issue_merged_warnings(names_and_warnings: Iterable[tuple[str, Sequence[Warning]]]) -> None:
    """Issue the warnings of several landscapes, merged as by ``merge_messages`` within each category."""
    named_messages_by_category = defaultdict(list)
    for name, landscape_warnings in names_and_warnings:
        for warning in landscape_warnings:
            named_messages_by_category[type(warning)].append((name, [str(warning)]))
    for category, names_and_messages in named_messages_by_category.items():
        for message in merge_messages(names_and_messages):
            issue_warning(category(message))


def merge_messages(names_and_messages: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Return the messages of several landscapes. Those that differ only in the name and in numbers become one."""
    groups: dict[str, dict[str, str]] = {}
    for name, messages in names_and_messages:
        for message in messages:
            template = re.sub(_NUMBER_PATTERN, "0", message.replace(f"'{name}'", ""))
            groups.setdefault(template, {}).setdefault(name, message)

    merged_messages = []
    for message_by_name in groups.values():
        first_name, *other_names = message_by_name
        message = message_by_name[first_name]
        if f"'{first_name}'" not in message:
            message = f"'{first_name}': {message}"
        if other_names:
            message += f" Likewise for {format_name_list(other_names)}."
        merged_messages.append(message)
    return merged_messages
