"""Reads an environment whose policies give one action for each observation."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from polyland.array_types import BoolArray
from polyland.environments.model import validate_horizon
from polyland.environments.parameters import LAYOUT_SEED_KEY, LAYOUTS_KEY
from polyland.errors import PolylandWarning, SettingError, format_option
from polyland.execution.progress import Progress
from polyland.limits import Limits
from polyland.options import ProblemOptions
from polyland.problems.problem import Problem
from polyland.readers.gymnasium.blackjack import read_blackjack
from polyland.readers.gymnasium.builtin_tasks import is_stock_toy_text
from polyland.readers.gymnasium.finite_spaces import get_space_kind, list_actions
from polyland.readers.gymnasium.signals import EnumerationLimitError, NotEnumerableError
from polyland.readers.gymnasium.task import TabularTask
from polyland.readers.gymnasium.transition_table import TABLE_CLASS_NAMES, read_transition_table
from polyland.readers.gymnasium.wrappers import get_base_env, get_step_limit, list_modifying_wrappers
from polyland.readers.model_settings import get_model_settings, list_transform_options
from polyland.validation import parse_integer, validate_integer
lazy from polyland.readers.gymnasium.enumeration import enumerate_env
lazy from polyland.readers.gymnasium.graph_model import build_graph_model
lazy from polyland.readers.gymnasium.minigrid import adapt_minigrid_task, build_minigrid_model, is_minigrid
lazy from polyland.readers.gymnasium.tabular_rollouts import TabularRolloutProblem

ACTION_MASK_KEY = "action_mask"
"""The one key of ``set`` that is not passed to ``gymnasium.make``. It is also the name of the environment's method."""

_ALL_LAYOUTS = "all"
_COLLECTION_THRESHOLD = 200_000
_MAX_LAYOUT_COUNT = 100_000
_OPTION_NAMES = ("horizon", "neighbourhood", "discount", "tolerance", "layouts", "seed", "layout_seed")


def read_tabular_env(
    env: Any, options: ProblemOptions, parameters: dict[str, str], progress: Progress, limits: Limits
) -> Problem:
    """Return the exact model of ``env`` or, for ``sample`` if it has none, the problem of its rollouts.

    Args:
        env: The environment, with its wrappers.
        options: The options that define the problem.
        parameters: The settings to store with the model. With ``ACTION_MASK_KEY`` among them, actions are masked.
        progress: Reports the exploration.
        limits: Bounds the exploration.
    """
    is_sampled = options.sample_seed is not None
    option_names = (*_OPTION_NAMES, "episodes") if is_sampled else _OPTION_NAMES
    options.reject_other_options("a tabular Gymnasium environment", *option_names)
    discount = 1 if options.discount is None else options.discount
    requested_horizon = None if options.horizon is None else validate_horizon(options.horizon, discount)
    task = TabularTask(
        env=env,
        actions=list_actions(env.action_space),
        layout_seeds=_resolve_layout_seeds(options, is_minigrid(env)),
        requested_horizon=requested_horizon,
        mask_by_observation=_read_action_mask(env) if ACTION_MASK_KEY in parameters else None,
    )
    rollout_parameters = parameters | _describe_layouts(task.layout_seeds)
    parameters = parameters | _describe_layouts(task.layout_seeds, is_minigrid(env))
    if is_minigrid(env):
        task = adapt_minigrid_task(task)
    can_roll_out = is_sampled and task.mask_by_observation is None and not list_transform_options(options)
    if can_roll_out and options.episodes is not None:
        return TabularRolloutProblem(task, options, rollout_parameters)
    options.reject_other_options("an exact model", *_OPTION_NAMES)
    try:
        with _defer_garbage_collection():
            return _read_exact_model(task, options, parameters, progress, limits)
    except (NotEnumerableError, EnumerationLimitError) as error:
        if not can_roll_out:
            raise type(error)(f"{error} {_format_advice(task, error)}") from None
        problem = TabularRolloutProblem(task, options, rollout_parameters)
        warnings.warn(f"{error} Fitness is estimated by rollouts instead.", PolylandWarning, stacklevel=1)
        return problem


def _read_exact_model(
    task: TabularTask, options: ProblemOptions, parameters: dict[str, str], progress: Progress, limits: Limits
) -> Problem:
    """Return the model of ``task``, by a fast path if it is an unmodified stock class."""
    env = task.env
    if task.layout_seeds is None:
        if is_stock_toy_text(env, TABLE_CLASS_NAMES) and not getattr(get_base_env(env), "fickle_passenger", False):
            return read_transition_table(env, options, parameters, task.mask_by_observation)
        if is_stock_toy_text(env, ("BlackjackEnv",)) and get_step_limit(env) is None:
            return read_blackjack(env, options, parameters)
    merged_graph = enumerate_env(task, 1 if options.discount is None else options.discount, progress, limits)
    settings = get_model_settings(options)
    if is_minigrid(env):
        return build_minigrid_model(merged_graph, task, kind="minigrid", parameters=parameters, **settings)
    return build_graph_model(merged_graph, task, kind="gymnasium", parameters=parameters, **settings)


@contextmanager
def _defer_garbage_collection() -> Iterator[None]:
    """Collect cycles rarely within the context, since every collection traverses the growing graph again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _format_advice(task: TabularTask, error: Exception) -> str:
    """Return what a user can do about an environment that was not enumerated."""
    advice = "sample estimates its landscape by rollouts."
    if isinstance(error, EnumerationLimitError) and str(error).startswith("Exploring"):
        advice = f"A shorter {format_option('horizon')} reaches fewer states. {advice}"
    if task.layout_seeds is None:
        advice += f" If the cause is in reset, {format_option('layouts', 10)} takes the starts of ten seeds."
    return advice


def _resolve_layout_seeds(options: ProblemOptions, has_one_layout_by_default: bool) -> range | None:
    """Return the seeds of the starts, or None for every outcome of ``reset``."""
    layouts = options.layouts
    if layouts is None:
        layouts = 1 if has_one_layout_by_default else _ALL_LAYOUTS
    seed_options = options.get_specified("layout_seed", "seed")
    if len(seed_options) > 1:
        raise SettingError(f"Give {format_option('seed')} or {format_option('layout_seed')}, not both.", "layout_seed")
    if str(layouts).strip().lower() == _ALL_LAYOUTS:
        for name in seed_options:
            raise SettingError(
                f"{format_option(name)} does not apply when the starts are every outcome of reset. "
                f"For the start of one seed, give {format_option('layouts', 1)}.",
                name,
            )
        return None
    if parse_integer(layouts) is None:
        raise SettingError(f"{format_option('layouts')} must be an integer or all, not '{layouts}'.", "layouts")
    layout_count = validate_integer("layouts", layouts, maximum=_MAX_LAYOUT_COUNT)
    seed_name, seed = next(iter(seed_options.items()), ("seed", options.sample_seed or 0))
    first_seed = validate_integer(seed_name, seed, minimum=0)
    return range(first_seed, first_seed + layout_count)


def _describe_layouts(seeds: range | None, has_one_layout_by_default: bool = False) -> dict[str, str]:
    """Return the parameters that record the starts. The default count is omitted."""
    if has_one_layout_by_default:
        if seeds is None:
            return {LAYOUTS_KEY: _ALL_LAYOUTS}
        if len(seeds) == 1:
            return {"seed": str(seeds.start)}
    if seeds is None:
        return {}
    return {LAYOUTS_KEY: str(len(seeds)), LAYOUT_SEED_KEY: str(seeds.start)}


def _read_action_mask(env: Any) -> BoolArray:
    """Return the (observation_count, action_count) flags of the environment's ``action_mask(state)``."""
    base_env = get_base_env(env)
    space = env.observation_space
    has_numbered_states = get_space_kind(space) == "Discrete" and getattr(space, "start", 0) == 0
    if not hasattr(base_env, ACTION_MASK_KEY) or not has_numbered_states or list_modifying_wrappers(env):
        raise SettingError("Only an environment that has action_mask(state), and no wrapper, can be masked.", "set")
    try:
        masks = [base_env.action_mask(state) for state in range(space.n)]
        return np.array(masks, bool).reshape(space.n, env.action_space.n)
    except Exception as error:  # The user's code may raise anything.
        raise SettingError(f"action_mask(state) must give a flag for each action: {error}", "set") from error
