"""NK landscapes (Kauffman), with the neutral variants NKq (Newman and Engelhardt 1998) and NKp (Barnett 1998).

The random numbers are SHAKE-128 output, which no release of a library can change. The texts that are hashed, and the
way in which the words are used, are a fixed format: any change to them gives every seed another landscape.
"""

import hashlib
import threading
from contextlib import suppress
from functools import cached_property
from typing import Any, override

import numpy as np

from polyland.array_types import DigitArray, Int32Array, Int64Array, IntegerArray, UInt64Array
from polyland.defaults import DEFAULT_SAMPLES
from polyland.errors import LimitError, SettingError
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.options import MAX_LENGTH
from polyland.problems.description import NK_KIND, ProblemDescription
from polyland.problems.problem import Problem
from polyland.spaces.space import Space
from polyland.validation import parse_integer, validate_bool, validate_choice
lazy from polyland.kernels import nk as nk_kernels

MAX_TABLE_SIZE = 1 << 26
"""The maximum of n * 2^(k + 1), the number of contributions in all tables. Each takes 8 bytes."""
MAX_Q = 1_000_000
MAX_SEED = (1 << 64) - 1
INTERACTION_SCHEMES = ("random", "adjacent")

_WORD_BITS = 64
_TOTAL_BITS = 52
"""Totals are below 2^52, so that two different totals give two different floats when they are divided."""
_QUANTISED_BITS = 43
"""The bits of a word that are multiplied by ``q``, so that the product fits 63 bits."""
_UNIFORM_BITS = 53
_DEFAULT_SAMPLE_READS = 10**9
"""The default sample is reduced so that its policies read about this many entries."""
_GENERATION_LOCK = threading.Lock()
"""Keeps the threads of a pool from each generating a copy of the tables."""


class NK(Problem):
    """An NK landscape over ``n`` bits. Its fitness, from 0 to 1, is the mean of ``n`` random contributions.

    Args:
        n: The number of entries.
        k: The number of other entries that each contribution reads.
        q: For NKq: a contribution is one of ``q`` equally spaced values from 0 to 1. By default it is uniform.
        p: For NKp: the probability that a contribution is 0.
        interactions: Which other entries a contribution reads: "random" ones, or the ``k`` "adjacent" ones after it.
        seed: The same arguments give the same landscape in every release and on every machine.
        minimise: Whether lower fitness is better.

    Raises:
        SettingError: An argument is invalid.
        LimitError: The tables would exceed ``MAX_TABLE_SIZE``.

    >>> NK(n=8, k=2, q=4).contributions.shape
    (8, 8)
    """

    kind = NK_KIND

    def __init__(
        self,
        n: int = 16,
        k: int = 2,
        *,
        q: int | None = None,
        p: float = 0.0,
        interactions: str = "random",
        seed: int = 0,
        minimise: bool = False,
    ) -> None:
        self.n = _validate_parameter("n", n, 1, MAX_LENGTH)
        self.k = _validate_parameter("k", k, 0, self.n - 1)
        self.q = None if q is None else _validate_parameter("q", q, 2, MAX_Q)
        self.p = _validate_probability(p)
        self.interaction_scheme = validate_choice("interactions", interactions, INTERACTION_SCHEMES, "set")
        self.seed = _validate_parameter("seed", seed, 0, MAX_SEED)
        self.minimise = validate_bool("minimise", minimise)
        max_k = (MAX_TABLE_SIZE // self.n).bit_length() - 2
        if self.k > max_k:
            raise LimitError(
                f"The tables of nk hold n * 2^(k+1) contributions, and the limit is {MAX_TABLE_SIZE:,}. "
                f"With n={self.n}, k is at most {max_k}; got k={self.k}.",
                "set",
            )
        self.space = Space(("01",) * self.n)
        affordable_count = _DEFAULT_SAMPLE_READS // (self.n * (self.k + 1))
        rounded_count = round(affordable_count, 1 - len(str(affordable_count)))
        self.default_sample_count = min(DEFAULT_SAMPLES, rounded_count)

    @classmethod
    def from_description(cls, description: ProblemDescription) -> NK:
        """Return the problem of a stored landscape, from its ``Landscape.problem``."""
        if description.kind != NK_KIND:
            raise SettingError(f"The problem is of kind '{description.kind}', not '{NK_KIND}'.")
        parameters: dict[str, Any] = description.parameters
        return cls(**parameters, minimise=description.sign < 0)

    def __repr__(self) -> str:
        return (
            f"NK(n={self.n}, k={self.k}, q={self.q}, p={self.p}, interactions={self.interaction_scheme!r}, "
            f"seed={self.seed}, minimise={self.minimise})"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Omit the tables, which a worker generates from the parameters."""
        table_names = ("interactions", "contributions", "_cached_arrays")
        return {name: value for name, value in vars(self).items() if name not in table_names}

    @property
    def parameters(self) -> dict[str, str]:
        """The arguments that define the tables, as text. ``q`` and ``p`` are omitted at their defaults."""
        parameters = {"n": str(self.n), "k": str(self.k)}
        if self.q is not None:
            parameters["q"] = str(self.q)
        if self.p > 0:
            parameters["p"] = repr(self.p).removesuffix(".0")
        parameters["interactions"] = self.interaction_scheme
        parameters["seed"] = str(self.seed)
        return parameters

    @cached_property
    @override
    def digest(self) -> str:
        assignments = " ".join(f"{key}={value}" for key, value in self.parameters.items())
        text = f"nk {assignments} minimise={self.minimise}"
        return hashlib.sha256(text.encode()).hexdigest()

    @override
    def get_description_fields(self) -> dict[str, Any]:
        return {"parameters": self.parameters}

    @property
    def denominator(self) -> int:
        """The integer by which the sum of a policy's ``contributions`` is divided to give its fitness."""
        if self.q is None:
            return self.n << self._fraction_bits
        return self.n * (self.q - 1)

    @property
    def _fraction_bits(self) -> int:
        """The precision of a uniform contribution."""
        return _TOTAL_BITS - self.n.bit_length()

    @cached_property
    def interactions(self) -> Int32Array:
        """(n, k + 1): the entries that each contribution reads, counted from 0. Row ``i`` begins with ``i``."""
        if self.interaction_scheme == "adjacent":
            offsets = np.arange(self.k + 1)[None]
        else:
            offsets = np.array([self._draw_offsets(entry) for entry in range(self.n)])
        entries = (np.arange(self.n)[:, None] + offsets) % self.n
        interactions = entries.astype(np.int32)
        interactions.flags.writeable = False
        return interactions

    @cached_property
    def contributions(self) -> Int64Array:
        """(n, 2^(k + 1)) integers. The column is the binary number that the entries ``interactions[i]`` spell."""
        contributions = np.empty((self.n, 2 << self.k), np.int64)
        for entry in range(self.n):
            contributions[entry] = self._draw_contributions(entry)
        contributions.flags.writeable = False
        return contributions

    @property
    def arrays(self) -> nk_kernels.NKArrays:
        """The landscape in the form that kernels take."""
        with _GENERATION_LOCK:
            return self._cached_arrays

    @cached_property
    def _cached_arrays(self) -> nk_kernels.NKArrays:
        """The tables, with their reverse index."""
        read_entries = self.interactions.ravel()
        order = np.argsort(read_entries, kind="stable")
        readers, positions = np.divmod(order, self.k + 1)
        reader_offsets = np.searchsorted(read_entries[order], np.arange(self.n + 1))
        reader_masks = 1 << (self.k - positions)
        return nk_kernels.NKArrays(
            interactions=self.interactions,
            contributions=self.contributions,
            reader_offsets=reader_offsets.astype(np.int32),
            readers=readers.astype(np.int32),
            reader_masks=reader_masks.astype(np.int32),
            denominator=float(self.denominator),
        )

    def _draw_words(self, stream: str, entry: int, word_count: int) -> UInt64Array:
        """Return the first ``word_count`` random 64-bit words of the ``stream`` of ``entry``."""
        text = f"nk {stream} n={self.n} k={self.k} seed={self.seed} entry={entry}"
        data = hashlib.shake_128(text.encode()).digest(8 * word_count)
        return np.frombuffer(data, "<u8")

    def _draw_offsets(self, entry: int) -> list[int]:
        """Return 0, followed by ``k`` distinct offsets from 1 to n - 1, by a partial Fisher-Yates shuffle."""
        offsets = [0]
        swapped_offsets: dict[int, int] = {}
        for position, word in enumerate(self._draw_words("interactions", entry, self.k).tolist(), start=1):
            drawn_position = position + word % (self.n - position)
            offsets.append(swapped_offsets.get(drawn_position, drawn_position))
            swapped_offsets[drawn_position] = swapped_offsets.get(position, position)
        return offsets

    def _draw_contributions(self, entry: int) -> IntegerArray:
        """Return the (2^(k + 1),) table of ``entry``."""
        words = self._draw_words("contributions", entry, 2 << self.k)
        values: IntegerArray
        if self.q is None:
            values = words >> (_WORD_BITS - self._fraction_bits)
        else:
            fractions = words >> (_WORD_BITS - _QUANTISED_BITS)
            values = (fractions * self.q) >> _QUANTISED_BITS
        if self.p > 0:
            uniform_integers = self._draw_words("zeros", entry, words.size) >> (_WORD_BITS - _UNIFORM_BITS)
            values[uniform_integers < self.p * 2.0**_UNIFORM_BITS] = 0
        return values

    @override
    def evaluate_batch(self, policies: DigitArray, cancellation: Int64Array = NO_CANCELLATION) -> EvaluationResults:
        fitness = np.empty(len(policies))
        digits = np.require(policies, np.uint8, ["C", "W"])
        nk_kernels.evaluate_policies(self.arrays, digits, np.empty(self.n, np.int32), fitness)
        return EvaluationResults.from_fitness(fitness)

    @override
    def evaluate_index_range(
        self, first_index: int, policy_count: int, cancellation: Int64Array = NO_CANCELLATION
    ) -> tuple[IntegerArray, EvaluationResults]:
        fitness = np.empty(policy_count)
        first_policy = np.array(self.space.convert_index_to_digits(first_index), np.uint8)
        nk_kernels.evaluate_aligned_block(self.arrays, first_policy, np.empty(self.n, np.int32), fitness)
        return np.arange(policy_count + 1), EvaluationResults.from_fitness(fitness)


def _validate_parameter(name: str, value: object, minimum: int, maximum: int) -> int:
    """Return the parameter ``name`` as an integer, provided that it lies within the inclusive bounds."""
    number = parse_integer(value)
    if number is None or not minimum <= number <= maximum:
        raise SettingError(f"{name} must be an integer from {minimum} to {maximum:,}, not '{value}'.", "set")
    return number


def _validate_probability(value: object) -> float:
    """Return the parameter ``p`` as a float, provided that it lies from 0 to 1."""
    with suppress(ValueError):
        probability = float(str(value))
        if 0 <= probability <= 1:
            return probability + 0.0
    raise SettingError(f"p must be a number from 0 to 1, not '{value}'.", "set")
