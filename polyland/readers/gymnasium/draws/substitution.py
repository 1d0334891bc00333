"""Substitutes branching generators for the global ones, for their constructors, and for those that an object holds."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

import numpy as np

from polyland.readers.gymnasium.draws.generators import (
    BRANCHING_ENTROPY,
    NUMPY_GENERATOR,
    NUMPY_RANDOM_STATE,
    PYTHON_RANDOM,
    BranchingGenerator,
    BranchingRandom,
    BranchingRandomState,
    create_default_generator,
    draw_context,
    draw_entropy,
    draw_system_bytes,
)

_GENERATOR_TYPES = (NUMPY_GENERATOR, NUMPY_RANDOM_STATE, PYTHON_RANDOM)
_SEEDING_MODULE_NAMES = ("gymnasium.utils.seeding", "gym.utils.seeding")
_SEED_BITS = 32


class GeneratorSubstitutes:
    """Maps each original generator to one substitute, so that objects which shared a generator still do.

    The originals are never drawn from, unless through a reference that cannot be replaced.
    """

    def __init__(self) -> None:
        self._substitute_by_id: dict[int, Any] = {}
        self._originals: list[tuple[Any, Any]] = []
        """Each original generator, with its initial state."""
        self.substitutes: list[Any] = []
        numpy_substitute = self.find_substitute(vars(np.random.mtrand)["_rand"])
        python_substitute = self.find_substitute(vars(random)["_inst"])
        self.global_substitutes = (numpy_substitute, python_substitute)

        self._patches: list[tuple[ModuleType, str, Any]] = [
            (np.random, "default_rng", create_default_generator),
            (np.random, "Generator", BranchingGenerator),
            (np.random, "RandomState", BranchingRandomState),
            (np.random, "seed", numpy_substitute.seed),
            (np.random, "sample", numpy_substitute.random_sample),
            (np.random, "ranf", numpy_substitute.random_sample),
            (np.random.bit_generator, "randbits", draw_entropy),
            (random, "Random", BranchingRandom),
        ]
        for module_name in _SEEDING_MODULE_NAMES:
            if hasattr(sys.modules.get(module_name), "RandomNumberGenerator"):
                self._patches.append((sys.modules[module_name], "RandomNumberGenerator", BranchingGenerator))
        for module in (np.random, random):
            for name, value in vars(module).items():
                if not name.startswith("_") and isinstance(getattr(value, "__self__", None), _GENERATOR_TYPES):
                    self._patches.append((module, name, self.find_substitute(value)))
        for module, name, substitute in self._patches:
            self._substitute_by_id[id(getattr(module, name))] = substitute

    def find_substitute(self, value: Any) -> Any:
        """Return the substitute of a generator, of one of its methods or of a constructor, or else None."""
        substitute = self._substitute_by_id.get(id(value))
        if substitute is not None:
            return substitute
        value_type = type(value)
        if value_type in (MethodType, BuiltinMethodType) and issubclass(type(value.__self__), _GENERATOR_TYPES):
            return getattr(self.find_substitute(value.__self__), value.__name__, None)
        if not issubclass(value_type, _GENERATOR_TYPES) or hasattr(value, "pinned_state"):
            return None
        if isinstance(value, NUMPY_GENERATOR):
            substitute = self.create_generator()
        else:
            substitute = (
                BranchingRandomState(0) if isinstance(value, NUMPY_RANDOM_STATE) else _create_python_substitute(value)
            )
            self.substitutes.append(substitute)
        self._substitute_by_id[id(value)] = substitute
        self._originals.append((value, _read_state(value)))
        return substitute

    def create_generator(self) -> BranchingGenerator:
        """Return a new substitute, for an environment or a space that has no generator yet."""
        substitute = BranchingGenerator(np.random.PCG64(BRANCHING_ENTROPY))
        self.substitutes.append(substitute)
        return substitute

    @contextmanager
    def patch_modules(self) -> Iterator[None]:
        """Replace the functions and classes of ``random`` and ``numpy.random`` within the context."""
        patches = [*self._patches, (random, "_urandom", draw_system_bytes)]
        originals = [(module, name, getattr(module, name)) for module, name, _ in patches]
        module_names = set(sys.modules)
        try:
            for module, name, substitute in patches:
                setattr(module, name, substitute)
            yield
        finally:
            for module, name, original in originals:
                setattr(module, name, original)
            original_by_id = {id(patch[2]): original[2] for patch, original in zip(patches, originals, strict=True)}
            for module_name in sys.modules.keys() - module_names:
                _restore_imported_names(sys.modules[module_name], original_by_id)
            draw_context.seeded_generators = None
            draw_context.brancher = None
            draw_context.entropy_source = None

    def seed_generators(self, seed: int, generators: list[Any] | None = None) -> None:
        """Make the draws of a real episode depend only on ``seed``, even if ``reset`` takes no seed.

        Args:
            generators: Those to seed. The default is every substitute.
        """
        entropy_source = PYTHON_RANDOM(f"entropy {seed}")
        draw_context.entropy_source = entropy_source
        for generator in self.substitutes if generators is None else generators:
            is_global = generator in self.global_substitutes
            generator.reseed(seed % 2**_SEED_BITS if is_global else entropy_source.getrandbits(_SEED_BITS))

    def seed_global_originals(self, seed: int) -> None:
        """Seed the global generators themselves, for a library that holds them, as scipy does."""
        entropy_source = PYTHON_RANDOM(f"original {seed}")
        for generator, _ in self._originals[: len(self.global_substitutes)]:
            generator.seed(entropy_source.getrandbits(_SEED_BITS))

    def restore_originals(self) -> bool:
        """Give each original generator its initial state, and return whether any had been drawn from."""
        was_any_used = False
        for generator, state in self._originals:
            if repr(_read_state(generator)) == repr(state):
                continue
            was_any_used = True
            if isinstance(generator, NUMPY_GENERATOR):
                generator.bit_generator.state = state
            elif isinstance(generator, NUMPY_RANDOM_STATE):
                generator.set_state(state)
            else:
                generator.setstate(state)
        return was_any_used


def _create_python_substitute(generator: random.Random) -> Any:
    """Return the substitute of one of Python's generators, with the methods and attributes of a user's subclass."""
    if type(generator).__module__ == "random":
        return BranchingRandom(0)
    substitute_class: Any = type(type(generator).__name__, (type(generator), BranchingRandom), {})
    substitute = substitute_class.__new__(substitute_class)
    vars(substitute).update(vars(generator))
    substitute.reseed(0)
    return substitute


def _restore_imported_names(module: object, original_by_id: dict[int, Any]) -> None:
    """Give the original functions to a module that imported their substitutes by name."""
    module_globals = getattr(module, "__dict__", {})
    for name, value in list(module_globals.items()):
        if id(value) in original_by_id:
            module_globals[name] = original_by_id[id(value)]


def _read_state(generator: Any) -> Any:
    """Return the state of an original generator. That of the operating system has none."""
    if isinstance(generator, NUMPY_GENERATOR):
        return generator.bit_generator.state
    if isinstance(generator, NUMPY_RANDOM_STATE):
        return generator.get_state(legacy=False)
    return None if isinstance(generator, random.SystemRandom) else generator.getstate()
