"""Subclasses of numpy's and Python's generators that branch during an enumeration, and otherwise draw as usual.

A generator that the environment seeds with a constant, within ``reset`` or ``step``, is not random. It is *pinned*: it
draws as usual, and keeps its state in an attribute, which makes that a part of the environment's state.
"""

import os
import pickle
import random
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, override

import numpy as np

from polyland.readers.gymnasium.draws import distributions
from polyland.readers.gymnasium.draws.branching import Brancher
from polyland.readers.gymnasium.signals import NotEnumerableError
from polyland.readers.gymnasium.user_code import describe_current_line

BRANCHING_ENTROPY = 0x706F6C796C616E642064726177732121
"""During an enumeration, numpy gets this as the operating system's entropy. It marks a generator as unseeded."""

_ENTROPY_BITS = 128

# The original classes, whose names are rebound while an environment runs.
NUMPY_GENERATOR = np.random.Generator
NUMPY_RANDOM_STATE = np.random.RandomState
PYTHON_RANDOM = random.Random


class _DrawContext(threading.local):
    """How the generators behave on one thread."""

    brancher: Brancher | None = None
    """Makes every draw, while it is set."""
    entropy_source: random.Random | None = None
    """Stands in for the operating system, to make unseeded generators reproducible in a real episode."""
    seeded_generators: list[tuple[Any, bytes]] | None = None
    """While it is set: each generator that is seeded, with its state just after."""
    unclaimed_entropy_location: str | None = None
    """Where entropy was requested that no branching generator has received."""


draw_context = _DrawContext()


def draw_entropy(bit_count: int) -> int:
    """Return the entropy for a generator that is created without a seed."""
    if draw_context.brancher is not None:
        draw_context.unclaimed_entropy_location = describe_current_line()
        return BRANCHING_ENTROPY
    entropy_source = draw_context.entropy_source or random.SystemRandom()
    return entropy_source.getrandbits(bit_count)


def draw_system_bytes(byte_count: int) -> bytes:
    """Return the operating system's random bytes for ``SystemRandom``, which cannot be enumerated."""
    if draw_context.brancher is not None:
        message = f"The operating system's generator, used at {describe_current_line()}, cannot be enumerated."
        draw_context.brancher.fail(NotEnumerableError(message))
    return draw_context.entropy_source.randbytes(byte_count) if draw_context.entropy_source else os.urandom(byte_count)


class _PinnableGenerator:
    """The part that all three kinds of generator share."""

    pinned_state: bytes | None = None

    def read_state(self) -> Any:
        """Return the state of the underlying generator."""
        raise NotImplementedError

    def write_state(self, state: Any) -> None:
        """Set the state of the underlying generator."""
        raise NotImplementedError

    def serialise_state(self) -> bytes:
        """Return the state of the underlying generator, in a form that is equal for equal states."""
        return pickle.dumps(self.read_state())

    def reseed(self, seed: int) -> None:
        """Give the generator a state that depends only on the 32-bit ``seed``."""
        if isinstance(self, NUMPY_GENERATOR):
            self.write_state(type(self.bit_generator)(seed).state)
        elif isinstance(self, NUMPY_RANDOM_STATE):
            NUMPY_RANDOM_STATE.seed(self, seed)
        elif isinstance(self, PYTHON_RANDOM):
            PYTHON_RANDOM.seed(self, seed)

    def record_seeding(self, is_constant: bool) -> None:
        """Pin the generator if an enumerated call has seeded it with a constant, and otherwise unpin it."""
        draw_context.unclaimed_entropy_location = None
        if draw_context.seeded_generators is not None:
            draw_context.seeded_generators.append((self, self.serialise_state()))
        if is_constant and draw_context.brancher is not None:
            self.pinned_state = self.serialise_state()
        elif self.pinned_state is not None:
            self.pinned_state = None

    def call_pinned(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Return the result of an unmodified method, which starts from the pinned state and advances it."""
        brancher = draw_context.brancher
        self.write_state(pickle.loads(self.pinned_state or b""))
        draw_context.brancher = None  # The method may call others of this generator.
        try:
            return method(self, *arguments, **keywords)
        finally:
            draw_context.brancher = brancher
            self.pinned_state = self.serialise_state()

    def __deepcopy__(self, memo: object) -> Any:
        # A copy would repeat this generator's draws, which independent branches cannot represent.
        if draw_context.brancher is not None and self.pinned_state is None:
            return _GeneratorCopy()
        duplicate: Any = type(self)(np.random.PCG64(0) if isinstance(self, NUMPY_GENERATOR) else 0)  # type: ignore[call-arg]
        duplicate.write_state(self.read_state())
        duplicate.pinned_state = self.pinned_state
        return duplicate


class _GeneratorCopy:
    """A deep copy of a branching generator, which may be held but not used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or draw_context.brancher is None:
            raise AttributeError(name)
        message = f"The call at {describe_current_line()} draws from a copy of a generator, which repeats its draws."
        draw_context.brancher.fail(NotEnumerableError(message))


class BranchingGenerator(_PinnableGenerator, np.random.Generator):
    """Replaces ``numpy.random.Generator``."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        NUMPY_GENERATOR.__init__(self, bit_generator)
        self.record_seeding(not _is_unseeded(bit_generator))

    @override
    def read_state(self) -> Any:
        return self.bit_generator.state

    @override
    def write_state(self, state: Any) -> None:
        self.bit_generator.state = state


class BranchingRandomState(_PinnableGenerator, np.random.RandomState):
    """Replaces ``numpy.random.RandomState``."""

    def __init__(self, seed: Any = None) -> None:
        NUMPY_RANDOM_STATE.__init__(self, seed)
        self.record_seeding(not _is_unseeded(seed))

    @override
    def seed(self, seed: Any = None) -> None:
        if seed is not None or draw_context.brancher is None:
            NUMPY_RANDOM_STATE.seed(self, seed)
        self.record_seeding(seed is not None)

    @override
    def read_state(self) -> Any:
        return NUMPY_RANDOM_STATE.get_state(self, legacy=False)

    @override
    def write_state(self, state: Any) -> None:
        NUMPY_RANDOM_STATE.set_state(self, state)


class BranchingRandom(_PinnableGenerator, random.Random):
    """Replaces ``random.Random``."""

    @override
    def seed(self, a: Any = None, version: int = 2) -> None:
        if a is not None:
            PYTHON_RANDOM.seed(self, a, version)
        elif draw_context.brancher is None:
            PYTHON_RANDOM.seed(self, draw_entropy(_ENTROPY_BITS))
        self.record_seeding(a is not None)

    @override
    def read_state(self) -> Any:
        return PYTHON_RANDOM.getstate(self)

    @override
    def write_state(self, state: Any) -> None:
        PYTHON_RANDOM.setstate(self, state)


def create_default_generator(seed: Any = None) -> np.random.Generator:
    """Return the branching counterpart of ``numpy.random.default_rng(seed)``."""
    if isinstance(seed, NUMPY_GENERATOR):
        return seed
    return BranchingGenerator(seed if isinstance(seed, np.random.BitGenerator) else np.random.PCG64(seed))


def _is_unseeded(seed: Any) -> bool:
    """Return whether ``seed`` is None, or a bit generator that was created without a seed during an enumeration."""
    entropy = getattr(getattr(seed, "seed_seq", None), "entropy", None)
    return seed is None or (type(entropy) is int and entropy == BRANCHING_ENTROPY)


def _override_method(generator_class: type, name: str, branching_function: Callable[..., Any] | None) -> None:
    """Make a method call ``branching_function`` during an enumeration or, if that is None, abort the enumeration."""
    original_method = getattr(generator_class, name)

    def draw_value(generator: _PinnableGenerator, /, *arguments: Any, **keywords: Any) -> Any:
        """Return one outcome of the draw."""
        brancher = draw_context.brancher
        if brancher is None:
            return original_method(generator, *arguments, **keywords)
        if generator.pinned_state is not None:
            return generator.call_pinned(original_method, *arguments, **keywords)
        if branching_function is None:
            message = f"The outcomes of {name}(), called at {describe_current_line()}, cannot be enumerated."
            brancher.fail(NotEnumerableError(message))
        return branching_function(brancher, *arguments, **keywords)

    draw_value.__name__ = name
    setattr(generator_class, name, draw_value)


def _override_methods(
    generator_class: type, function_by_name: Mapping[str, Callable[..., Any]], unchanged_names: Iterable[str]
) -> None:
    """Override every public method of a generator class, except ``unchanged_names``."""
    public_names = {name for name in dir(generator_class) if not name.startswith("_")}
    for name in public_names.union(function_by_name).difference(unchanged_names, dir(_PinnableGenerator)):
        _override_method(generator_class, name, function_by_name.get(name))


def _draw_bits(brancher: Brancher, bit_count: int) -> int:
    """Return the result of ``getrandbits``."""
    return distributions.draw_index(brancher, 1 << bit_count)


def _draw_python_uniform(brancher: Brancher, a: float, b: float) -> Any:
    """Return the result of ``random.uniform``."""
    return distributions.draw_uniform(brancher, a, b)


def _draw_python_binomial(brancher: Brancher, n: int = 1, p: float = 0.5) -> Any:
    """Return the result of ``random.binomialvariate``."""
    return distributions.draw_binomial(brancher, n, p)


_NUMPY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "binomial": distributions.draw_binomial,
    "choice": distributions.draw_choice,
    "multinomial": distributions.draw_multinomial,
    "permutation": distributions.draw_permutation,
    "random": distributions.draw_unit_uniform,
    "shuffle": distributions.shuffle_sequence,
    "uniform": distributions.draw_uniform,
}
_LEGACY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "rand": distributions.draw_unit_uniform_array,
    "randint": distributions.draw_legacy_integers,
    "random_sample": distributions.draw_unit_uniform,
}
_PYTHON_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_randbelow": distributions.draw_index,
    "binomialvariate": _draw_python_binomial,
    "getrandbits": _draw_bits,
    "random": distributions.draw_unit_uniform,
    "shuffle": distributions.shuffle_sequence,
    "uniform": _draw_python_uniform,
}

_override_methods(
    BranchingGenerator, _NUMPY_FUNCTIONS | {"integers": distributions.draw_integers}, ["bit_generator", "spawn"]
)
_override_methods(BranchingRandomState, _NUMPY_FUNCTIONS | _LEGACY_FUNCTIONS, ["seed"])
# The unchanged methods that draw are built on the overridden ones.
_override_methods(
    BranchingRandom, _PYTHON_FUNCTIONS, ["VERSION", "seed", "choice", "choices", "randint", "randrange", "sample"]
)
