"""Prepares the user's own environment object to be run, and leaves it and the global generators as they were."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from polyland.errors import PolylandError
from polyland.readers.gymnasium.calls import EnvCaller, create_env_error
from polyland.readers.gymnasium.draws.generators import draw_context
from polyland.readers.gymnasium.draws.substitution import GeneratorSubstitutes
from polyland.readers.gymnasium.state.fields import FieldRegistry
from polyland.readers.gymnasium.state.object_graph import ObjectGraph
from polyland.readers.gymnasium.task import TabularTask
from polyland.readers.gymnasium.user_code import UserCode
from polyland.readers.gymnasium.wrappers import (
    get_base_env,
    get_outermost_modifier,
    is_passive_wrapper,
    is_time_limit,
    list_layers,
)

_STEP_SEED_OFFSET = 1 << 31
_INSTRUMENTATION_LOCK = threading.Lock()
"""The functions of ``random`` and ``numpy.random`` are replaced in the whole process."""


@dataclass(kw_only=True)
class InstrumentedEnv:
    """An environment whose generators are substitutes, without the wrappers that do not affect its returns."""

    env: Any
    """The outermost layer that is run. The caller applies any step limit outside it."""
    caller: EnvCaller
    substitutes: GeneratorSubstitutes
    registry: FieldRegistry
    user_code: UserCode
    original_graph: ObjectGraph
    """The objects as the user gave them."""
    layout_seeds: range | None
    constant_states: frozenset[bytes] = frozenset()
    """The states that ``reset`` gives to generators whatever its seed."""

    @cached_property
    def prepared_graph(self) -> ObjectGraph:
        """The objects as they are when this is first read, which must be before any episode."""
        return ObjectGraph([self.env, *self.substitutes.global_substitutes], FieldRegistry(), self.user_code)

    def reset_with_seed(self, seed: int) -> tuple[Any, list[Any]]:
        """Run a real ``reset`` in which every generator is seeded by ``seed``, and pin those that it seeds itself.

        Returns:
            The first observation, and the generators that are not pinned.
        """
        observation, state_by_generator = self._record_seedings(seed)
        random_generators = []
        for generator in dict.fromkeys([*self.substitutes.substitutes, *state_by_generator]):
            if state_by_generator.get(generator) in self.constant_states:
                generator.pinned_state = generator.serialise_state()
            else:
                random_generators.append(generator)
        return observation, random_generators

    def _record_seedings(self, seed: int) -> tuple[Any, dict[Any, bytes]]:
        """Run a real ``reset``. Return its observation, and the state after each generator's last seeding."""
        self.substitutes.seed_generators(seed)
        seedings: list[tuple[Any, bytes]] = []
        draw_context.seeded_generators = seedings
        try:
            return self.caller.reset(seed), dict(seedings)
        finally:
            draw_context.seeded_generators = None

    def find_constant_states(self, seed: int) -> frozenset[bytes]:
        """Return the generator states that ``reset`` produces for both ``seed`` and the next seed."""
        prepared_graph = self.prepared_graph
        state_sets = []
        for trial_seed in (seed, seed + 1):
            _, state_by_generator = self._record_seedings(trial_seed)
            state_sets.append(frozenset(state_by_generator.values()))
            prepared_graph.restore()
        return frozenset.intersection(*state_sets)

    def start_real_episode(self, episode: int) -> Any:
        """Start the reproducible episode number ``episode``, at one of the starts. Return its first observation."""
        if self.layout_seeds is None:
            self.substitutes.seed_generators(episode)
            return self.caller.reset()
        observation, generators = self.reset_with_seed(self.layout_seeds[episode % len(self.layout_seeds)])
        self.substitutes.seed_generators(episode + _STEP_SEED_OFFSET, generators)  # Episodes from one start differ.
        return observation


@contextmanager
def instrument_env(task: TabularTask) -> Iterator[InstrumentedEnv]:
    """Modify the environment in place within the context, and report its exceptions as ``SourceError``.

    A copy would lose what its closures and C objects refer to.
    """
    env = get_outermost_modifier(task.env)
    with _INSTRUMENTATION_LOCK:
        registry = FieldRegistry()
        user_code = UserCode(list_layers(env))
        original_graph = ObjectGraph([env], registry, user_code)
        substitutes = GeneratorSubstitutes()
        try:
            _substitute_generators(original_graph, substitutes)
            _adapt_wrappers(env, task.requested_horizon)
            with substitutes.patch_modules():
                instrumented = InstrumentedEnv(
                    env=env,
                    caller=EnvCaller(env),
                    substitutes=substitutes,
                    registry=registry,
                    user_code=user_code,
                    original_graph=original_graph,
                    layout_seeds=task.layout_seeds,
                )
                if task.layout_seeds is not None:
                    instrumented.constant_states = instrumented.find_constant_states(task.layout_seeds.start)
                yield instrumented
        except PolylandError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise create_env_error(error) from error
        finally:
            original_graph.restore()
            substitutes.restore_originals()


def _substitute_generators(graph: ObjectGraph, substitutes: GeneratorSubstitutes) -> None:
    """Replace each generator that a variable, a list or a dict holds, and create those that Gymnasium defers."""
    for variable in [*graph.variables, *graph.code_variables]:
        substitute = substitutes.find_substitute(variable.value)
        if substitute is not None:
            variable.namespace[variable.field.name] = substitute
    for container in graph.containers:
        if isinstance(container.value, list | dict):
            items = container.content.items() if isinstance(container.value, dict) else enumerate(container.content)
            for key, element in items:
                substitute = substitutes.find_substitute(element)
                if substitute is not None:
                    container.value[key] = substitute
    for value in graph.object_by_id.values():
        substitutes.find_substitute(value)  # This registers even a generator that cannot be replaced.
        has_deferred_generator = type(getattr(type(value), "np_random", None)) is property
        if has_deferred_generator and get_base_env(value) is value and getattr(value, "_np_random", None) is None:
            value._np_random = substitutes.create_generator()


def _adapt_wrappers(env: Any, requested_horizon: float | None) -> None:
    """Remove the passive wrappers inside ``env``, raise each ``TimeLimit`` to the horizon, and open no window."""
    *wrappers, base_env = list_layers(env)
    inner_layer = base_env
    for wrapper in reversed(wrappers):
        if requested_horizon is not None and is_time_limit(wrapper):
            wrapper._max_episode_steps = max(wrapper._max_episode_steps, requested_horizon)
        if not is_passive_wrapper(wrapper):
            wrapper.env = inner_layer
            inner_layer = wrapper
    if getattr(base_env, "__dict__", {}).get("render_mode") == "human":
        base_env.render_mode = None
