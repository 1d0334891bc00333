"""Tracks the state of an instrumented environment, under the hypotheses that are not refuted yet."""

import dis
import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType, TracebackType
from typing import Any, NamedTuple

from polyland.readers.gymnasium.signals import NotEnumerableError, Restart
from polyland.readers.gymnasium.state.abstraction import LoopWalker, StepWalker
from polyland.readers.gymnasium.state.capture import CapturedState, Snapshot, StateWalker, restore_snapshot
from polyland.readers.gymnasium.state.fields import COUNTER_HYPOTHESES, FieldRegistry, Hypothesis
from polyland.readers.gymnasium.state.frozen import FrozenTables, is_large_table
from polyland.readers.gymnasium.state.object_graph import ObjectGraph, Variable
from polyland.readers.gymnasium.state.plain_data import CONTAINER_TYPES, summarise_plain_data
from polyland.readers.gymnasium.user_code import UserCode


class _ConstantTable(NamedTuple):
    """A large table that the environment holds before any episode."""

    variable: Variable
    mutable_ids: set[int]
    frozen_copy: Any


class StateTracker:
    """Each exploration runs within ``start_exploration``, which sets the attributes.

    Args:
        roots: The environment, and the global generators.
        original_graph: The objects as the user gave them.

    Attributes:
        step_walker: Holds the clock and the caches.
        initial_snapshot: The state before any episode.
    """

    step_walker: StepWalker
    initial_snapshot: Snapshot
    _graph: ObjectGraph
    _module_names: set[str]
    _plain_walker: StateWalker
    _loop_walker: LoopWalker

    def __init__(
        self, roots: list[Any], original_graph: ObjectGraph, registry: FieldRegistry, user_code: UserCode
    ) -> None:
        if original_graph.iterator_fields:
            label = original_graph.iterator_fields[0].label
            raise NotEnumerableError(f"{label} holds an iterator, whose position cannot be copied.")
        self._roots = roots
        self._registry = registry
        self._user_code = user_code
        self.frozen_tables = FrozenTables()
        self._constant_tables = []
        for variable in original_graph.variables:
            summary = summarise_plain_data(variable.value) if type(variable.value) in CONTAINER_TYPES else None
            if summary is not None and is_large_table(summary):
                frozen_copy = self.frozen_tables.freeze_table(variable.value, summary, variable.field)
                if frozen_copy is not None:
                    self._constant_tables.append(_ConstantTable(variable, summary.mutable_ids, frozen_copy))

    @contextmanager
    def start_exploration(self) -> Iterator[None]:
        """Apply the hypotheses within the context, and then undo everything that the environment has done."""
        self._registry.start_exploration()
        tables = []
        for table in self._constant_tables:
            namespace, field, _ = table.variable
            if field.hypotheses >= {Hypothesis.CONSTANT, Hypothesis.FROZEN}:
                namespace[field.name] = table.frozen_copy
                field.applied_hypotheses.add(Hypothesis.FROZEN)
                tables.append(table)

        self._module_names = set(sys.modules)
        frozen_ids = self.frozen_tables.ids
        self._graph = ObjectGraph(self._roots, self._registry, self._user_code, frozen_ids)
        constant_ids = self._graph.object_by_id
        self._plain_walker = StateWalker(self._registry, constant_ids, frozen_ids)
        self._loop_walker = LoopWalker(self._registry, constant_ids, frozen_ids)
        self.step_walker = StepWalker(self._registry, constant_ids, self.frozen_tables)
        self.initial_snapshot = self._plain_walker.capture_state(self._graph.varying_namespaces).snapshot
        try:
            for table in tables:
                # A write through another reference to the table would not reach the copy.
                other_ids = constant_ids.keys() - frozen_ids | self._plain_walker.index_by_id.keys()
                if not table.mutable_ids.isdisjoint(other_ids):
                    table.variable.field.refute(Hypothesis.FROZEN)
            yield
        finally:
            self._graph.restore()
            restore_snapshot(self.initial_snapshot)
            for table in tables:
                table.variable.namespace[table.variable.field.name] = table.variable.value

    def check_hypotheses(self) -> None:
        """Restart the exploration if the last run has changed a constant, or has caught a refutation."""
        if self._registry.needs_restart:
            raise Restart
        if self._graph.has_changed():
            self.check_constants()

    def check_constants(self) -> None:
        """Restart the exploration if anything in the constant graph has changed, even to an equal object."""
        changed_fields = list(self._graph.iterate_changed_fields())
        for field in changed_fields:
            field.discard_hypotheses(Hypothesis.CONSTANT)
        # A module that the environment has just imported may hold state.
        if changed_fields or self._has_new_user_module():
            raise Restart

    def _has_new_user_module(self) -> bool:
        """Return whether one of the user's modules has been imported during this exploration."""
        new_modules = [sys.modules.get(name) for name in sys.modules.keys() - self._module_names]
        return any(
            type(module) is ModuleType and self._user_code.includes_module(vars(module)) for module in new_modules
        )

    def capture_state(self) -> CapturedState:
        """Return the state between two steps."""
        return self.step_walker.capture_state(self._graph.varying_namespaces)

    def capture_frame(self, frame: FrameType, merge_point: Hashable) -> Hashable:
        """Return the key of the state at a merge point, or None if it cannot be compared."""
        self.check_hypotheses()
        return self._loop_walker.capture_frame(frame, merge_point, self._graph.varying_namespaces)

    def refute_by_exception(self, error: Exception) -> None:
        """Restart the exploration if a placeholder or a read-only array may have made the user's code raise ``error``.

        The suspects are the fields that a line of the traceback names or, if there are none, all that were replaced.
        """
        self.check_hypotheses()
        hypotheses = {Hypothesis.FROZEN}
        if "read-only" not in str(error):
            hypotheses |= {Hypothesis.UNREAD, Hypothesis.CACHE, *COUNTER_HYPOTHESES}
        fields = [field for field in self._registry if field.applied_hypotheses & hypotheses]
        names = set(_iterate_names_in_traceback(error.__traceback__))
        for field in [field for field in fields if field.name in names] or fields:
            field.discard_hypotheses(*field.applied_hypotheses & hypotheses)
        if fields:
            raise Restart


def _iterate_names_in_traceback(traceback: TracebackType | None) -> Iterator[str]:
    """Yield the names that the lines of a traceback use."""
    while traceback is not None:
        for instruction in dis.get_instructions(traceback.tb_frame.f_code):
            if instruction.line_number == traceback.tb_lineno and isinstance(instruction.argval, str):
                yield instruction.argval
        traceback = traceback.tb_next
